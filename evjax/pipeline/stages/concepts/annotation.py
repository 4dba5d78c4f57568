"""The concepts that a training set is annotated with."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import NamedTuple

import numpy as np

from evjax.config.settings import Settings
from evjax.errors import UserError, near_match
from evjax.io.sets.annotation import check_within, read_annotation, read_phrases
from evjax.io.video import VideoInfo
from evjax.pipeline.execution.runtime import Runtime
from evjax.pipeline.stages.opening import Location, TrainingSets
from evjax.pipeline.stages.reading import probe_all
from evjax.records import BACKGROUND, CONCEPTS, Clip, Mention


class Annotation(NamedTuple):
    names: tuple[str, ...]
    mentions: Mapping[Path | str, Sequence[Mention]]  # By `Clip.key`.
    are_given: bool = False  # Whether the clips bring their own scores, as the ready feature `concepts`.

    def of(self, clip: Clip) -> list[Mention]:
        """The mentions that touch a clip. Times are those of its file."""
        end = clip.end or np.inf
        return [
            each for each in self.mentions.get(clip.key, ()) if each.start < end and (each.end or np.inf) > clip.start
        ]

    def presence(self, clips: Sequence[Clip]) -> np.ndarray:
        """[clips, concepts] bool."""
        return np.array([np.isin(self.names, [each.concept for each in self.of(clip)]) for clip in clips])


def read_concepts(
    location: Location | None, phrases: Location | None, training: TrainingSets, settings: Settings, runtime: Runtime
) -> Annotation | None:
    """Reads and checks the annotation, before any long work. None means that the model will have no concepts."""
    if phrases and location:
        raise UserError("give the concepts as annotation or as phrases, not both")
    if phrases:
        return Annotation(read_phrases(Path(phrases)), {})
    sets = [each for each in (training.target, training.source) if each]
    clips, first = [clip for each in sets for clip in each.clips], sets[0]
    if location is None and not settings.concepts.alone:
        return None
    if CONCEPTS in clips[0].features or not clips[0].has_video:
        if CONCEPTS not in clips[0].features:
            raise UserError(f"{first.name}: concept scores must be in an array named features_{CONCEPTS}")
        names = first.concept_names or tuple(map(str, range(clips[0].features[CONCEPTS].shape[-1])))
        if other := next((each for each in sets if each.concept_names not in ((), names)), None):
            raise UserError(f"{other.name}: its concepts are not those of {first.name}, in the same order")
        mentions = {} if location is None else read_annotation(Path(location), clips, names)
        if stray := next((each for own in mentions.values() for each in own if each.concept not in names), None):
            hint = near_match(stray.concept, names) or "; name the columns in an array called concepts"
            raise UserError(f"{stray.place}: {first.name} has no concept {stray.concept!r}{hint}")
        return Annotation(names, mentions, are_given=True)
    if location is None:
        raise UserError("this config learns from concepts; give their annotation with --concepts")
    mentions = read_annotation(Path(location), clips)
    by_key = {clip.key: clip for clip in clips}
    infos = probe_all([by_key[key] for key in mentions], runtime)
    for (path, own), info in zip(mentions.items(), infos, strict=True):
        if isinstance(info, VideoInfo) and info.duration:  # The unreadable are reported with all the others.
            check_within(own, Path(path).name, info.duration)
    names = tuple(sorted({each.concept for own in mentions.values() for each in own} - {BACKGROUND}))
    if len(mentions) < 2 or not names:
        raise UserError(
            f"{location}: annotate concepts in at least two videos, so that each can be scored by the other"
        )
    return Annotation(names, mentions)
