"""Writes lists of clips, and gives clips other labels."""

from collections.abc import Iterable, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np

from evjax import UserError
from evjax.io.sets import table_bytes
from evjax.records import BACKGROUND, Clip


def events_of(clips: Iterable[Clip]) -> list[str]:
    """The events that the clips show, sorted as a model sorts them."""
    return sorted({label for clip in clips for label in clip.labels} - {BACKGROUND})


def write_list(path: Path, clips: Sequence[Clip]) -> Path:
    """Writes the clips as a CSV list that evjax reads, and returns its path."""
    rows = [[clip.path, label, clip.group, clip.start or "", clip.end or ""] for clip in clips for label in clip.labels]
    path.write_bytes(table_bytes(["path", "label", "group", "start", "end"], rows))
    return path


def task_rounds(task: Path) -> list[tuple[Path, Path]]:
    """The lists `target<k>.csv` and `test<k>.csv` of each round in a task's folder."""
    if not (targets := sorted(task.glob("target*.csv"))):
        raise UserError(f"{task}: a task's folder needs target0.csv and test0.csv")
    return [(target, target.with_name(target.name.replace("target", "test"))) for target in targets]


def with_shuffled_labels(clips: Sequence[Clip]) -> list[Clip]:
    """The same clips, each with the labels of a random one."""
    order = np.random.default_rng(0).permutation(len(clips))
    return [replace(clip, labels=clips[other].labels) for clip, other in zip(clips, order, strict=True)]


def with_event_names(clips: Sequence[Clip], events: Sequence[str]) -> list[Clip]:
    """Footage of other things, under these events' names."""
    shown = events_of(clips)
    return [replace(clip, labels=(events[shown.index(clip.labels[0]) % len(events)],)) for clip in clips]
