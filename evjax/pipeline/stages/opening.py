"""How every job begins: it reads its config or model and its sets, and finds mistakes before the long work starts."""

import dataclasses
from collections.abc import Collection, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any, NamedTuple, TypeAlias, Unpack

from ml_collections import ConfigDict

from evjax import config as configs
from evjax.config.checking import flatten, model_settings, nested_values
from evjax.config.effects import check_descriptions_used, idle_settings
from evjax.config.settings import Settings
from evjax.errors import UserError, and_more, log
from evjax.features.choosing import model_features, training_features
from evjax.io.sets import read_joined, read_set
from evjax.io.sets.annotation import read_descriptions
from evjax.io.sets.attaching import attach_ready
from evjax.io.sets.labels import unify_labels
from evjax.io.sets.times import check_span
from evjax.io.storage.model_file import load
from evjax.io.storage.outputs import OutputKind, Outputs
from evjax.io.video import VideoInfo
from evjax.methods.fitting import learns_from_windows
from evjax.pipeline.execution.runtime import RunOptions, Runtime
from evjax.pipeline.stages.reading import probe_all
from evjax.records import BACKGROUND, Clip, Model, VideoSet

Location = str | Path
Locations = Location | Sequence[Location]  # Several sets are joined.
Config: TypeAlias = Location | ConfigDict  # A preset's name, a config file, or a config from `evjax.config.load`.
Destinations = Iterable[tuple[Location | None, OutputKind]]  # A job's files; None for one that was not asked for.
MAX_LABELLED = 200_000  # A model holds the encodings of them all.
_MOVABLE = (".model", "ready.files")  # Settings that say where something is kept, and so may change after training.


class ModelOptions(RunOptions, total=False):
    """The options of a job that uses a model, beside those of `RunOptions`.

    Attributes:
        config: The config of the model's training, if it has features of your own or names files that have moved.
        overrides: Such places as text by dotted name, as in `{"ready.files": "sound.npz"}`.
    """

    config: Config | None
    overrides: Mapping[str, str] | None


class ModelJob(NamedTuple):
    model: Model
    settings: Settings
    sets: list[VideoSet]
    outputs: Outputs
    runtime: Runtime


class TrainingSets(NamedTuple):
    source: VideoSet | None
    target: VideoSet  # With no clips, if the events are only described.
    unlabeled: VideoSet | None
    events: tuple[str, ...]
    descriptions: Mapping[str, str] = {}  # By event.

    @property
    def given(self) -> list[VideoSet]:
        return [each for each in self[:3] if isinstance(each, VideoSet) and each.clips]

    @property
    def example(self) -> Clip:
        """A clip of the user's own."""
        return (self.target if self.target.clips or not self.unlabeled else self.unlabeled).clips[0]

    @property
    def only_described(self) -> tuple[str, ...]:
        """The events that no video is labelled with."""
        labelled = events_of(clip for videos in (self.source, self.target) if videos for clip in videos.clips)
        return tuple(event for event in self.events if event not in labelled)


def load_settings(config: Config) -> Settings:
    """Checked settings, with absolute paths so that a model finds its networks from any working directory."""

    def absolute(place: Any) -> Any:
        if isinstance(place, tuple):
            return tuple(map(absolute, place))
        return str(Path(place).expanduser().absolute()) if place and Path(place).expanduser().exists() else place

    values = flatten((config if isinstance(config, ConfigDict) else configs.load(config)).to_dict())
    return configs.to_settings(values | {name: absolute(values[name]) for name in values if name.endswith(_MOVABLE)})


def open_model(
    model: Model | Location, config: Config | None = None, overrides: Mapping[str, str] | None = None
) -> Model:
    """A model or its file, given the user's own features and pointed at whatever has moved."""
    loaded = model if isinstance(model, Model) else load(model)
    if config is None and not overrides:
        return loaded
    wanted = load_settings(config) if config is not None else model_settings(loaded.settings, loaded.custom_features)
    changed = ConfigDict(nested_values(wanted), type_safe=False)
    configs.override(changed, overrides or {})
    wanted = load_settings(changed)
    custom = tuple(each for each in wanted.features if not isinstance(each, str)) or loaded.custom_features
    values = nested_values(wanted, as_names=True) | {"method": loaded.settings["method"]}
    trained = flatten(nested_values(model_settings(loaded.settings, custom)))
    for name, value in flatten(nested_values(wanted)).items():
        if value != trained[name] and not name.endswith(_MOVABLE) and (name != "method" or name in (overrides or ())):
            raise UserError(f"the setting {name} cannot be changed here: a model keeps the settings of its training")
    return dataclasses.replace(loaded, settings=values, custom_features=custom)


def open_model_job(
    model: Model | Location,
    locations: Sequence[Location],
    destinations: Destinations,
    *,
    labels: bool = False,
    **options: Unpack[ModelOptions],
) -> ModelJob:
    """Without `labels`, a missing video stays in its set, and is reported with the other unreadable ones."""
    loaded = open_model(model, options.pop("config", None), options.pop("overrides", None))
    settings, runtime = model_settings(loaded.settings, loaded.custom_features), Runtime.of(**options)  # type: ignore[misc]
    sets = [read_set(location, labels=labels, must_exist=labels) for location in locations]
    sets = attach_ready(unify_labels(sets, loaded.events) if labels else sets, settings.ready.files)
    for videos in sets:
        for feature in model_features(settings, loaded.vocabularies):
            feature.check(videos, "the model")
        if loaded.concepts and videos.concept_names not in ((), loaded.concepts.names):
            raise UserError(f"{videos.name}: its concepts are not those of the model, in the same order")
    return ModelJob(loaded, settings, sets, checked_outputs(sets, destinations, runtime, model), runtime)


def read_training_sets(
    source: Locations | None,
    target: Locations | None,
    unlabeled: Locations | None,
    settings: Settings,
    most: int = MAX_LABELLED,
    descriptions: Location | None = None,
) -> TrainingSets:
    """Reads the three roles and the descriptions, with events spelt as the target spells them."""
    if target is None and descriptions is None:
        raise UserError("give labelled videos as --target or, with no labels, --descriptions and --unlabeled videos")
    if target is None and unlabeled is None:
        raise UserError(f"{descriptions}: with no --target, add --unlabeled videos in which to look for its events")
    labelled = unify_labels([read_joined(location, most=most) for location in (target, source) if location is not None])
    sets = attach_ready(
        labelled + ([] if unlabeled is None else [read_joined(unlabeled, labels=False)]), settings.ready.files
    )
    own = sets[-1 if target is None else 0]
    for videos in (each for each in sets if each is not own):
        if videos.clips[0].has_video and not own.clips[0].has_video:
            raise UserError(f"{videos.name}: it holds videos, but {own.name} has ready features")
        for feature in training_features(settings, own.clips[0]):
            feature.check(videos, own.name)
    words = {}
    if descriptions is not None:
        check_reads_text(descriptions, settings, own.clips[0])
        check_descriptions_used(settings, descriptions)
        known = events_of(clip for videos in labelled for clip in videos.clips)
        words = read_descriptions(Path(descriptions), known, unlabeled is not None)
    has_ordinary = unlabeled is not None and learns_from_windows(settings)
    events = _checked_events(sets[: len(labelled)], most, has_ordinary, words)
    has_background = any(BACKGROUND in clip.labels for videos in labelled for clip in videos.clips)
    if len(events) == 1 and not has_background and settings.auto.pile == "closed":
        raise UserError(f"{own.name}: with auto.pile=closed, every video would be {events[0]!r}, the only event")
    return TrainingSets(
        None if source is None else sets[len(labelled) - 1],
        VideoSet(own.name, ()) if target is None else own,
        None if unlabeled is None else sets[-1],
        events,
        words,
    )


def check_reads_text(words: Location, settings: Settings, example: Clip) -> None:
    if not any(feature.reads_text for feature in training_features(settings, example)):
        raise UserError(f"{words}: words need videos and a feature that reads text, as in --config best")


def checked_outputs(
    sets: Sequence[VideoSet], destinations: Destinations, runtime: Runtime, model: object = None
) -> Outputs:
    """Refuses an output that would destroy something, and then a row whose span lies far outside its video."""
    clips = [clip for each in sets if not each.is_streamed for clip in each.clips]
    inputs = [name for each in sets for name in each.parts or [each.name]] + [model] * isinstance(model, Location)
    outputs = Outputs([(Path(place), kind) for place, kind in destinations if place is not None], map(Path, inputs))  # type: ignore[arg-type]
    videos = {(clip.path, clip.fps): clip for clip in clips if clip.place and clip.has_video}
    infos = dict(zip(videos, probe_all(list(videos.values()), runtime), strict=True))
    for clip in (clip for clip in clips if clip.place):
        info = infos.get((clip.path, clip.fps))  # A video that does not open is reported with the others.
        duration = info.duration if isinstance(info, VideoInfo) else None if clip.has_video else clip.feature_seconds
        check_span(clip.place, clip.start, clip.end, clip.name, duration)
    return outputs


def within(folder: Location | None, kinds: Mapping[str, OutputKind]) -> list[tuple[Path, OutputKind]]:
    """The files of these names in an output folder."""
    return [] if folder is None else [(Path(folder, name), kind) for name, kind in kinds.items()]


def report_idle_settings(settings: Settings, methods: Sequence[Any], sets: TrainingSets, **has: object) -> None:
    """Tells the user of each changed setting that can have no effect. `has` is what else the job was given."""
    clip = sets.example
    has = {"videos": clip.has_video, "ready features": clip.features, "source": sets.source} | has
    has["text"] = any(feature.reads_text for feature in training_features(settings, clip))
    has["unlabelled videos"] = sets.unlabeled or has.get("comparison")
    for line in idle_settings(settings, methods, [name for name, value in has.items() if value]):
        log.warning(line)


def events_of(clips: Iterable[Clip]) -> tuple[str, ...]:
    return tuple(sorted({label for clip in clips for label in clip.labels} - {BACKGROUND}))


def check_labelled(videos: VideoSet) -> None:
    if bare := [clip for clip in videos.clips if not clip.labels]:
        raise UserError(
            f"{videos.name}: {bare[0].name}{and_more(len(bare))} has no label; "
            "put each video in a folder named after its event, or fill in the list's label column"
        )


def check_learnable(
    name: str, clips: Sequence[Clip], events: Sequence[str], has_ordinary: bool = False, described: Collection[str] = ()
) -> None:
    """Every event needs a video that shows it, and one that does not.

    Unlabelled videos can show what is ordinary, and hold examples of the `described` events.
    """
    if not events:
        raise UserError(f"{name}: every video is labelled {BACKGROUND!r}, so there is no event to learn")
    for event in (event for event in events if not (has_ordinary and event in described)):
        shown = sum(event in clip.labels for clip in clips)
        if not shown:
            raise UserError(f"{name}: the event {event!r} has no training video")
        if shown == len(clips) and not has_ordinary:
            raise UserError(
                f"{name}: every video shows the single event {event!r}; add another event, {BACKGROUND!r} videos, "
                "or, with the method auto, --unlabeled ones"
            )


def _checked_events(
    labelled: Sequence[VideoSet], most: int, has_ordinary: bool, described: Collection[str]
) -> tuple[str, ...]:
    """The events of the target, the source and the descriptions."""
    clips = [clip for videos in labelled for clip in videos.clips]
    if len(clips) > most:
        raise UserError(
            f"{labelled[-1].name}: {len(clips):,} labelled videos are past the limit of {most:,}; sample them"
        )
    events = tuple(sorted({*events_of(clips), *described}))
    for videos in labelled:
        check_labelled(videos)
        if untaught := [folder for folder in videos.empty_folders if folder not in (*events, BACKGROUND)]:
            raise UserError(
                f"{videos.name}: the event {untaught[0]!r} has no training video; fill or remove its folder"
            )
    if labelled:
        check_learnable(labelled[0].name, clips, events, has_ordinary, described)
    for videos, other in zip(labelled, labelled[::-1], strict=True):
        if lacking := sorted(set(events_of(other.clips)) - set(events_of(videos.clips)) - set(described)):
            log.warning("%s has no video of %s; only %s teaches it", videos.name, ", ".join(lacking), other.name)
    return events
