"""What the pages show. The pipeline fills these in."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from evjax.records import Filmstrip, Prediction


class Card(NamedTuple):
    prediction: Prediction
    score: float
    film: Filmstrip | None = None


class Shelf(NamedTuple):
    """One event's videos."""

    event: str
    videos: int
    rows: Mapping[str, Sequence[Card]]  # By heading.


class Weights(NamedTuple):
    title: str
    rows: Sequence[str]  # Events, or one name for them all.
    columns: Sequence[str]
    values: np.ndarray  # [rows, columns]
