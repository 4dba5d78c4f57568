"""Trains concept detectors on the windows of videos, and runs them."""

import itertools
from collections.abc import Iterator, Mapping, Sequence

import numpy as np

from evjax.config.settings import Settings
from evjax.errors import UserError
from evjax.features.protocol import ExtractedClip
from evjax.io.sets.annotation import check_within
from evjax.io.storage.cache import Cache
from evjax.methods.concepts import detectors
from evjax.methods.concepts.folds import group_folds
from evjax.pipeline.execution.progress import progress
from evjax.pipeline.stages.concepts.annotation import Annotation
from evjax.pipeline.stages.corpus import group_numbers
from evjax.pipeline.stages.distances import all_distances
from evjax.pipeline.stages.encodings import ClipEncoder, by_channel
from evjax.pipeline.stages.scoring import WindowClassifier, keep_support
from evjax.records import BACKGROUND, Channels, Classifier, Concepts, Scorer, Vocabulary, window_spans

_MOST_WINDOWS, _MOST_GUESSES = 4000, 3000  # That the detectors learn from.


class ConceptWindows:
    """Cuts videos into the overlapping windows that detectors see. They see each whole, with no pyramid."""

    def __init__(self, vocabularies: Mapping[str, Vocabulary], settings: Settings, cache: Cache) -> None:
        self.settings, self.cache = settings, cache
        self.encoder = ClipEncoder(vocabularies, settings, cache, levels=(0,))

    def spans(self, video: ExtractedClip) -> np.ndarray:
        return window_spans(video.duration, self.settings.concepts.window)

    def encodings(self, videos: Sequence[ExtractedClip], chosen: np.ndarray) -> Channels:
        """The encodings of the `chosen` windows, which are numbered through all the videos."""
        shown = progress(videos, len(videos), "Encoding windows")
        windows = itertools.chain.from_iterable(self.encoder.windows(video, self.spans(video)) for video in shown)
        wanted = set(chosen.tolist())
        return by_channel([window for number, window in enumerate(windows) if number in wanted])

    def outputs(self, scorer: Scorer, videos: Sequence[ExtractedClip]) -> Iterator[np.ndarray]:
        """Yields the scorer's outputs [windows, outputs] for each video."""
        classify = WindowClassifier(scorer, self.encoder, self.settings, self.cache)
        return (classify(video, self.spans(video))[0] for video in progress(videos, len(videos), "Detecting concepts"))


class DetectorTraining:
    """Trains detectors on annotated videos, and again on guessed labels."""

    def __init__(self, videos: Sequence[ExtractedClip], annotation: Annotation, windowing: ConceptWindows) -> None:
        if len(videos) < 2:
            raise UserError("fewer than two of the annotated videos can be read")
        self._videos, self._names, self._windowing, settings = videos, annotation.names, windowing, windowing.settings
        groups, shown = group_numbers(videos), annotation.presence([video.clip for video in videos]).T
        groups = groups if groups.any() else np.arange(len(groups))
        self._folds = group_folds(groups, shown, detectors.FOLDS, settings.seed)

        labels = [_window_labels(video, windowing.spans(video), annotation) for video in videos]
        y, untimed = (np.hstack(each) for each in zip(*labels, strict=True))
        chosen = detectors.choose_windows(y, _MOST_WINDOWS, settings.seed)
        owner = np.repeat(np.arange(len(videos)), [own.shape[1] for own, _ in labels])[chosen]
        windows = detectors.Windows(y[:, chosen], untimed[:, chosen], owner, self._folds[owner])
        self._overlap = bool(np.mean(((windows.y > 0) & ~windows.untimed).sum(0) > 1) > 0.05)
        self._have_gaps = bool(np.mean((windows.y < 0).all(0)) > 0.05)

        self._channels = windowing.encodings(videos, chosen)
        self._metrics = windowing.encoder.metrics(self._channels)
        self._priors = np.array(list(map(windowing.encoder.prior_weight, self._metrics)))
        self._first = detectors.fit_detectors(self._distances(), self._priors, windows, settings)
        self.concepts = self._concepts(detectors.final(self._first), self._channels)
        self.warnings = self._first.warnings

    def held_out(self) -> Iterator[np.ndarray]:
        """The log-odds [windows, concepts] of each annotated video, from detectors that never saw its group."""
        outputs = self._windowing.outputs(
            keep_support(self._first.classifier, self._channels, self._metrics), self._videos
        )
        for each, fold in zip(outputs, self._folds, strict=True):
            yield each.reshape(len(each), -1, len(self._names))[:, fold]

    def relearn(self, videos: Sequence[ExtractedClip], recovered: np.ndarray) -> None:
        """Also learns from videos without annotation, whose scores [videos, concepts] have been recovered."""
        assert self.concepts.detectors
        settings, exclusive = self._windowing.settings, not (self._overlap or self._have_gaps)
        outputs = self._windowing.outputs(self.concepts.detectors, videos)
        y = np.hstack([detectors.guess_labels(*each, exclusive) for each in zip(outputs, recovered, strict=True)])
        chosen = detectors.choose_windows(y, _MOST_GUESSES, settings.seed)
        guessed = self._windowing.encodings(videos, chosen)
        second = detectors.relearn(self._first, self._distances(guessed), self._priors, y[:, chosen], settings)
        both = {channel: [*self._channels[channel], *guessed[channel]] for channel in self._metrics}
        self.concepts, self.warnings = self._concepts(second.classifier, both), second.warnings

    def _distances(self, *more: Channels) -> np.ndarray:
        windowing = self._windowing
        return all_distances([self._channels, *more], self._metrics, windowing.settings.pyramid, windowing.cache)

    def _concepts(self, classifier: Classifier, windows: Channels) -> Concepts:
        return Concepts(self._names, keep_support(classifier, windows, self._metrics), self._overlap, self._have_gaps)


def _window_labels(video: ExtractedClip, spans: np.ndarray, annotation: Annotation) -> tuple[np.ndarray, np.ndarray]:
    clip = video.clip
    if clip.end is None and not video.warning:  # Headers need not state the length, or state it rightly.
        check_within(annotation.mentions[clip.key], clip.name, clip.start + video.duration)
    mentions = [each for each in annotation.of(clip) if each.concept != BACKGROUND]
    return detectors.window_labels(clip.start + spans, mentions, annotation.names)
