"""Generated adaptation problems, shaped like the real ones: overlapping events, and a shift between the domains."""

import numpy as np
from scipy.spatial.distance import cdist

from evjax.records import Problem


def two_domains(source: int, target: int, unlabelled: int, events: int, channels: int, seed: int = 0) -> Problem:
    """Each channel is a noisy view, of its own dimension, of one latent description of the videos."""
    rng = np.random.default_rng(seed)
    labelled, videos = source + target, source + target + unlabelled
    event = np.concatenate([rng.permutation(count) % events for count in (source, target, unlabelled)])
    in_target = np.arange(videos) >= source
    latent = 0.6 * rng.normal(size=(events, 16))[event] + rng.normal(size=(videos, 16))
    distances = []
    for channel in range(channels):
        width = 32 * (channel + 1)
        view = latent @ rng.normal(size=(16, width)) / 4 + 0.7 * rng.normal(size=(videos, width))
        view += in_target[:, None] * rng.uniform(0.3, 0.8) * rng.normal(size=width)
        distances.append(cdist(view, view))
    labels = np.where(event[:labelled] == np.arange(events)[:, None], 1, -1)
    return Problem(np.array(distances, np.float32), labels, in_target[:labelled], np.arange(labelled))
