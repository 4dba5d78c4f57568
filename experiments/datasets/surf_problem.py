"""A real adaptation problem of about the paper's size, for timing."""

from pathlib import Path

import numpy as np

from evjax.records import Problem
from experiments.datasets import archives


def amazon_to_webcam(data: Path, unlabelled: int) -> Problem:
    """All the Amazon images of Office-Caltech, and webcam images as the first split labels them."""
    study, (first, *_) = archives.office_caltech(data / "features", "amazon", "webcam")
    labelled = np.union1d(np.flatnonzero(~study.is_target), first.labelled)
    images = np.r_[labelled, first.test[:unlabelled]]
    # The root makes every kernel positive definite, so that there is one answer on which solvers can agree.
    distances = np.sqrt(study.distances[:, images][:, :, images])
    return Problem(distances, study.labels[:, labelled], study.is_target[labelled], np.arange(len(labelled)))
