"""Learns a model from encoded videos, or turns them into a study."""

import dataclasses
import functools
import json
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from evjax.config.checking import nested_values
from evjax.config.settings import Settings
from evjax.errors import UserError, log
from evjax.methods.auto.label_noise import label_beliefs
from evjax.methods.concepts import recovery
from evjax.methods.fitting import fit_any_size, learns_from_windows
from evjax.methods.rounds import Study, StudyWindows, are_mostly_windows, features_of, label_matrix
from evjax.pipeline.execution.progress import progress
from evjax.pipeline.execution.runtime import Runtime
from evjax.pipeline.stages.concepts.annotation import Annotation
from evjax.pipeline.stages.concepts.scores import GIVEN_CHANNEL, ConceptScores, score_concepts
from evjax.pipeline.stages.corpus import Corpus, encode_corpus, group_numbers
from evjax.pipeline.stages.distances import SupportDistances, all_distances
from evjax.pipeline.stages.encodings import linear_outputs
from evjax.pipeline.stages.opening import TrainingSets, check_learnable
from evjax.pipeline.stages.scoring import keep_support
from evjax.pipeline.stages.windows import event_share
from evjax.records import CONCEPTS, Channels, LargeProblem, Model, Problem, TrainingVideo


class _Problems:
    """Makes the problem of any of a corpus's labelled rows, followed by all its unlabelled ones."""

    def __init__(
        self,
        corpus: Corpus,
        events: Mapping[str, str],
        settings: Settings,
        runtime: Runtime,
        concepts: ConceptScores | None = None,
    ) -> None:
        """`events` gives the words that describe each."""
        self._pyramid, self._cache = settings.pyramid, runtime.cache
        self.channels, self.metrics = _classifier_channels(corpus, concepts, settings)
        self.videos = corpus.owners[corpus.owners < len(corpus.labelled)]  # Of each labelled row.
        self.labels = label_matrix([corpus.labelled[video].clip.labels for video in self.videos], list(events))
        self.is_target, self._groups = corpus.is_target[self.videos], group_numbers(corpus.labelled)[self.videos]
        self._is_somewhere, self._near_copies = corpus.is_somewhere, corpus.near_copies
        self._are_windows = are_mostly_windows(corpus.owners[len(self.videos) :])
        self._priors = np.array(list(map(corpus.encoder.prior_weight, self.metrics)))
        text_weights = corpus.encoder.text_weights(list(events.values())) if settings.auto.names else {}
        self.name_weights = {channel: each for channel, each in text_weights.items() if channel in self.metrics}
        self._name_scores = linear_outputs(self.channels, self.name_weights) if self.name_weights else None

    def whole(self, **fields: Any) -> LargeProblem:
        """All the rows. Each `Problem` that is made of them gets these fields too."""

        def distances_to(columns: np.ndarray) -> Callable[[np.ndarray], np.ndarray]:
            measure = SupportDistances(self._of_rows(columns), self.metrics, self._pyramid)
            return lambda rows: measure(self._of_rows(rows), quiet=True)

        return LargeProblem(
            *(self.labels, self.is_target, self._groups, self._name_scores, self._is_somewhere[: len(self.videos)]),
            lambda rows: dataclasses.replace(self(rows), **fields),
            distances_to,
        )

    def _of_rows(self, rows: np.ndarray) -> Channels:
        return {name: [each[row] for row in rows.tolist()] for name, each in self.channels.items()}

    def __call__(self, rows: np.ndarray) -> Problem:
        is_target, unlabelled = self.is_target, np.arange(len(self.videos), len(self._near_copies))
        parts = [part for part in (rows[~is_target[rows]], rows[is_target[rows]], unlabelled) if len(part)]
        distances = all_distances(list(map(self._of_rows, parts)), self.metrics, self._pyramid, self._cache)
        names = None if self._name_scores is None else self._name_scores[np.concatenate(parts)]
        return Problem(
            distances,
            self.labels[:, rows],
            is_target[rows],
            self._groups[rows],
            names,
            self._priors,
            self._near_copies[unlabelled],
            self.videos[rows],
            self._is_somewhere[rows],
            self._are_windows,
            channel_features=features_of(self.metrics),
        )


def _classifier_channels(
    corpus: Corpus, concepts: ConceptScores | None, settings: Settings
) -> tuple[Channels, Mapping[str, str]]:
    """What the event classifier sees of each video, and by which metrics."""
    if not concepts:
        return corpus.channels, corpus.metrics
    is_alone = settings.concepts.alone and corpus.is_target.all()
    metrics = {name: metric for name, metric in corpus.metrics.items() if not is_alone and name != GIVEN_CHANNEL}
    channels = {name: corpus.channels[name] for name in metrics}
    return channels | {CONCEPTS: list(recovery.as_feature(concepts.cleaned)[:, None])}, metrics | {
        CONCEPTS: "euclidean"
    }


def _can_drop_source(sets: TrainingSets) -> bool:
    """A useless source can still do harm through vocabularies, which ready features do not learn from it."""
    return sets.source is not None and sets.example.has_video


def _check_pile(name: str, corpus: Corpus, events: int) -> None:
    """Each of so many events takes an example from the unlabelled rows, and needs others to stand out from."""
    if (rows := int(np.sum(corpus.owners >= len(corpus.labelled)))) < (least := 2 * events + 2):
        raise UserError(f"{name}: learning from words needs at least {least} readable clips or windows, not {rows}")


def learn_model(sets: TrainingSets, annotation: Annotation | None, settings: Settings, runtime: Runtime) -> Model:
    """Learns a classifier for every event."""
    words = {event: sets.descriptions.get(event, event) for event in sets.events}
    corpus = encode_corpus(sets, settings, runtime, in_windows=learns_from_windows(settings) and not annotation)
    has_ordinary = len(corpus.owners) > len(corpus.labelled) and learns_from_windows(settings)
    if sets.unlabeled and (sets.only_described or not sets.target.clips):
        _check_pile(sets.unlabeled.name, corpus, len(sets.only_described if sets.target.clips else sets.events))
    # With no target, the names of the source's events serve as their descriptions.
    described = sets.descriptions if sets.target.clips else words
    readable = [video.clip for video in corpus.labelled]
    check_learnable("the readable videos", readable, sets.events, has_ordinary, described)
    concepts = score_concepts(corpus, annotation, sets.events, settings, runtime) if annotation else None
    problems = _Problems(corpus, words, settings, runtime, concepts)
    share = event_share(sets.target.clips, runtime) if corpus.windowing and sets.unlabeled else 0.0
    beliefs = np.zeros((len(problems.videos), len(words) + 1), np.float32) if sets.source else None
    is_described = np.array([event in described for event in sets.events])

    def audit(rows: np.ndarray, problem: Problem) -> None:
        if beliefs is not None:
            beliefs[rows] = label_beliefs(problem)

    fit = fit_any_size(problems.whole(event_share=share, is_described=is_described), settings, audit, progress)
    if beliefs is not None and fit.details.label_beliefs is not None:
        beliefs = fit.details.label_beliefs
    if beliefs is not None:  # A long video's label is borne out if any of its windows bears it out.
        beliefs = np.maximum.reduceat(beliefs, np.flatnonzero(np.diff(problems.videos, prepend=-1)))
    warnings = [*(concepts.warnings if concepts else ()), *fit.warnings]
    drops_source = fit.rejects_source and _can_drop_source(sets) and sets.unlabeled and not concepts
    if sets.source and drops_source:
        warnings.append(f"{sets.source.name} does not help with your videos, so the model learned from yours alone")
    for line in warnings:
        log.warning(line)
    scorer, vocabularies = (
        keep_support(fit.classifier, problems.channels, problems.metrics),
        corpus.encoder.vocabularies,
    )
    details = dataclasses.replace(fit.details, label_beliefs=beliefs)
    if drops_source:
        alone = learn_model(sets._replace(source=None), None, settings, runtime)
        scorer, vocabularies = alone.scorer, alone.vocabularies
        details = dataclasses.replace(alone.details, label_beliefs=beliefs)
    elif (mixing := fit.name_mixing) is not None:
        linear = {
            channel: (mixing.T @ weights).astype(np.float32) for channel, weights in problems.name_weights.items()
        }
        scorer = dataclasses.replace(scorer, linear=linear)
    return Model(
        settings=json.loads(json.dumps(nested_values(settings, as_names=True))),  # As it will come back from a file.
        events=sets.events,
        vocabularies=vocabularies,
        scorer=scorer,
        concepts=concepts.concepts if concepts else None,
        videos=tuple(
            TrainingVideo(clip.name, video.content, clip.start, video.duration, clip.labels, clip.group, is_target)
            for video, is_target in zip(corpus.labelled, corpus.is_target.tolist(), strict=True)
            for clip in [video.clip]
        ),
        details=details,
        warnings=(*corpus.problems.damaged, *warnings),
        windowing=corpus.windowing,
        skipped=tuple(corpus.problems.skipped),
        custom_features=tuple(each for each in settings.features if not isinstance(each, str)),
    )


def make_study(sets: TrainingSets, settings: Settings, runtime: Runtime) -> tuple[Study, tuple[str, ...]]:
    """The distances between all the labelled videos, and a line for each that was skipped or damaged."""
    corpus = encode_corpus(sets, settings, runtime, in_windows=learns_from_windows(settings))
    words = {event: event for event in sets.events}
    problems = _Problems(corpus, words, settings, runtime)
    problem = problems(np.arange(len(corpus.owners)))
    alone = functools.cache(lambda: make_study(sets._replace(source=None), settings, runtime)[0])
    firsts = np.flatnonzero(np.diff(corpus.owners, prepend=-1))
    has_windows = len(firsts) < len(corpus.owners)
    study = Study(
        *(problem.distances, tuple(problems.metrics), sets.events),
        *(problem.labels[:, firsts], problem.is_target[firsts], problem.groups[firsts]),
        name_scores=problem.name_scores,
        clips=tuple(dataclasses.replace(video.clip, features={}) for video in corpus.videos),
        without_source=alone if _can_drop_source(sets) else None,
        channel_priors=problem.channel_priors,
        windows=StudyWindows(corpus.owners, corpus.is_somewhere, corpus.near_copies) if has_windows else None,
    )
    return study, (*(f"skipped {line}" for line in corpus.problems.lines), *corpus.problems.damaged)
