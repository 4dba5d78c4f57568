"""What the pages show. The pipeline fills these in."""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from evjax.records import Filmstrip, Prediction, Segment


class Card(NamedTuple):
    prediction: Prediction
    score: float
    film: Filmstrip | None = None


class Moment(NamedTuple):
    """A segment of a timeline that is shown on its own."""

    segment: Segment
    film: Filmstrip | None = None


class Timeline(NamedTuple):
    """What happens when in one video."""

    prediction: Prediction
    moments: Sequence[Moment]  # The surest of them, in time order.
    omitted: int  # How many more it has.
    truth: Sequence[Segment] = ()  # The labelled spans, if they are known.


class Shelf(NamedTuple):
    """One event's videos."""

    event: str
    videos: int
    rows: Mapping[str, Sequence[Card]]  # By heading.
    timelines: Sequence[Timeline] = ()


class Tally(NamedTuple):
    """How often one event was found."""

    event: str
    unit: str  # What is counted: `video` or `moment`.
    true: int
    found: int
    false_alarms: int


class Weights(NamedTuple):
    title: str
    rows: Sequence[str]  # Events, or one name for them all.
    columns: Sequence[str]
    values: np.ndarray  # [rows, columns]
