"""Tasks on which design choices are made. They use only videos that are source videos in the reported tasks.

The folder of videos has hockey.csv, ut1.csv and ucf10.csv.
"""

import tempfile
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path

import numpy as np
from ml_collections import ConfigDict

from evjax.io.sets import read_set
from evjax.records import Clip
from evjax.studies import Round, Study, draw_rounds, load_study
from experiments.datasets.lists import events_of, with_event_names, write_list

_VIOLENT = ("kick", "punch", "push")
Task = list[tuple[Study, Round]]


def _study(source: list[Clip], target: list[Clip], config: ConfigDict) -> Study:
    with tempfile.TemporaryDirectory() as folder:
        source_list = write_list(Path(folder, "source.csv"), source) if source else None
        return load_study(write_list(Path(folder, "target.csv"), target), source_list, config=config)


def _mislabelled(study: Study, share: float, rng: np.random.Generator) -> Study:
    """Gives that share of the source's groups another event."""
    labels = study.labels.copy()
    for group in np.unique(study.groups[~study.is_target]):
        if rng.random() < share:
            labels[:, study.groups == group] = np.roll(
                labels[:, study.groups == group], rng.integers(1, len(labels)), 0
            )
    return replace(study, labels=labels)


def _split_by_performer(
    study: Study, performers: np.ndarray, noise: float, shots: int, rounds: int
) -> Iterator[tuple[Study, Round]]:
    """Each round gives half of the performers to the source."""
    for seed in range(rounds):
        rng = np.random.default_rng(seed)
        is_target = np.isin(performers, rng.permutation(np.unique(performers))[::2])
        divided = _mislabelled(replace(study, is_target=is_target), noise, rng)
        yield divided, draw_rounds(divided, shots, 1, seed)[0]


def tasks(folder: Path, config: ConfigDict, rounds: int) -> dict[str, Task]:
    """Each task's rounds by its name, with the study that each round splits."""
    hockey, pavement, workouts = (list(read_set(folder / f"{name}.csv").clips) for name in ("hockey", "ut1", "ucf10"))
    workouts = [clip for clip in workouts if int(clip.group[-2:]) <= 10]
    (calm,) = set(events_of(hockey)) - {"fight"}
    scuffles = [replace(clip, labels=("fight" if clip.labels[0] in _VIOLENT else calm,)) for clip in pavement]
    found: dict[str, Task] = {}
    for name, clips, noise, shots in (("ut1", pavement, 0.0, 2), ("ucf10, noisy", workouts, 0.3, 3)):
        study = _study([], clips, config)
        found[name] = list(
            _split_by_performer(study, np.array([clip.group[-2:] for clip in clips]), noise, shots, rounds)
        )
    pairs = {
        "hockey to ut1": (hockey[::4], scuffles),
        "ut1 to hockey": (scuffles, hockey[::4]),
        "unrelated to ut1": (with_event_names(workouts, events_of(pavement)), pavement),
        "unrelated to hockey": (with_event_names(workouts, events_of(hockey)), hockey[::4]),
    }
    for name, (source, target) in pairs.items():
        study = _study(source, target, config)
        found[name] = [(study, each) for each in draw_rounds(study, 3, rounds, config.seed)]
    return found
