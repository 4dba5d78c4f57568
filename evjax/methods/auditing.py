"""Ranks the source's labels by how likely each is to be wrong."""

import numpy as np

from evjax.records import BACKGROUND, Doubt, Model


def doubtful_labels(model: Model) -> list[Doubt] | None:
    """Every source label, the most doubtful first; None for a model with no source."""
    if model.details.label_beliefs is None:
        return None
    classes, doubts = (*model.events, BACKGROUND), []
    for video, beliefs in zip(model.videos, model.details.label_beliefs, strict=True):
        likely = classes[np.where(np.isin(classes, video.labels), -1, beliefs).argmax()]
        for label in () if video.is_target else video.labels:
            doubts.append(
                Doubt(video.name, label, likely, max(1 - float(beliefs[classes.index(label)]), 0), video.start)
            )
    return sorted(doubts, key=lambda each: -each.doubt)
