"""Lists of clips that the studies make."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from evjax.io.sets.tables import table_bytes
from evjax.pipeline.stages.opening import events_of
from evjax.records import Clip


def write(path: Path, clips: Sequence[Clip]) -> Path:
    rows = [[clip.path, label, clip.group] for clip in clips for label in clip.labels]
    path.write_bytes(table_bytes(["path", "label", "group"], rows))
    return path


def shuffled(clips: Sequence[Clip]) -> list[Clip]:
    order = np.random.default_rng(0).permutation(len(clips))
    return [replace(clip, labels=clips[other].labels) for clip, other in zip(clips, order, strict=True)]


def renamed(clips: Sequence[Clip], events: Sequence[str]) -> list[Clip]:
    """Footage of other things, under these events' names."""
    own = events_of(clips)
    return [replace(clip, labels=(events[own.index(clip.labels[0]) % len(events)],)) for clip in clips]
