"""Tasks on which design choices are made. They use only videos that are source videos in the reported tasks.

The folder of videos has hockey.csv, ut1.csv and ucf10.csv.
"""

from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np

from evjax.config.settings import Settings
from evjax.io.sets import read_set
from evjax.methods.rounds import Round, Study
from evjax.pipeline.execution.runtime import Runtime
from evjax.pipeline.jobs.compare import study_of, study_rounds
from evjax.pipeline.stages.corpus import encode_corpus
from evjax.pipeline.stages.opening import events_of
from evjax.records import Clip, VideoSet
from experiments.lists import renamed

_VIOLENT = ("kick", "punch", "push")
Task = list[tuple[Study, Round]]


def _study(source: list[Clip], target: list[Clip], settings: Settings) -> Study:
    runtime = Runtime.of()
    corpus = encode_corpus(
        VideoSet("source", tuple(source)), VideoSet("target", tuple(target)), None, settings, runtime
    )
    return study_of(corpus, events_of(source), settings, runtime)


def _mislabelled(study: Study, share: float, rng: np.random.Generator) -> Study:
    """Gives that share of the source's groups another event."""
    labels = study.labels.copy()
    for group in np.unique(study.groups[~study.is_target]):
        if rng.random() < share:
            labels[:, study.groups == group] = np.roll(
                labels[:, study.groups == group], rng.integers(1, len(labels)), 0
            )
    return replace(study, labels=labels)


def _within(
    study: Study, performers: np.ndarray, noise: float, shots: int, rounds: int
) -> Iterator[tuple[Study, Round]]:
    """Each round gives half of the performers to the source."""
    for seed in range(rounds):
        rng = np.random.default_rng(seed)
        is_target = np.isin(performers, rng.permutation(np.unique(performers))[::2])
        divided = _mislabelled(replace(study, is_target=is_target), noise, rng)
        yield divided, study_rounds(divided, shots, 1, seed)[0]


def tasks(folder: Path, settings: Settings, rounds: int) -> dict[str, Task]:
    hockey, pavement, workouts = (list(read_set(folder / f"{name}.csv").clips) for name in ("hockey", "ut1", "ucf10"))
    workouts = [clip for clip in workouts if int(clip.group[-2:]) <= 10]
    (calm,) = set(events_of(hockey)) - {"fight"}
    scuffles = [replace(clip, labels=("fight" if clip.labels[0] in _VIOLENT else calm,)) for clip in pavement]
    found: dict[str, Task] = {}
    for name, clips, noise, shots in (("ut1", pavement, 0.0, 2), ("ucf10, noisy", workouts, 0.3, 3)):
        study = _study(clips, clips[:1], settings).of_videos(np.arange(len(clips)))
        found[name] = list(_within(study, np.array([clip.group[-2:] for clip in clips]), noise, shots, rounds))
    pairs = {
        "hockey to ut1": (hockey[::4], scuffles),
        "ut1 to hockey": (scuffles, hockey[::4]),
        "unrelated to ut1": (renamed(workouts, events_of(pavement)), pavement),
        "unrelated to hockey": (renamed(workouts, events_of(hockey)), hockey[::4]),
    }
    for name, (source, target) in pairs.items():
        study = _study(source, target, settings)
        found[name] = [(study, each) for each in study_rounds(study, 3, rounds, settings.seed)]
    return found
