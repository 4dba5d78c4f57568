"""Finds the user's mistakes before the long work starts."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from evjax.config.effects import idle_settings
from evjax.config.settings import Settings
from evjax.errors import UnreadableVideo, UserError, and_more
from evjax.io.times import check_span
from evjax.io.video import VideoInfo
from evjax.pipeline.describing import Located, locate_each
from evjax.pipeline.progress import log, progress
from evjax.pipeline.reading import probe_all
from evjax.pipeline.runtime import Runtime
from evjax.records import BACKGROUND, Clip, VideoSet

MAX_LABELLED = 200_000  # A model holds the encodings of them all.


def check_labelled(videos: VideoSet) -> None:
    if bare := [clip for clip in videos.clips if not clip.labels]:
        raise UserError(
            f"{videos.name}: {bare[0].name}{and_more(len(bare))} has no label; "
            "put each video in a folder named after its event, or fill in the list's label column"
        )


def events_of(clips: Sequence[Clip]) -> tuple[str, ...]:
    return tuple(sorted({label for clip in clips for label in clip.labels} - {BACKGROUND}))


def check_learnable(name: str, clips: Sequence[Clip], events: Sequence[str]) -> None:
    """Every event needs a video that shows it, and one that does not."""
    if not events:
        raise UserError(f"{name}: every video is labelled {BACKGROUND!r}, so there is no event to learn")
    for event in events:
        shown = sum(event in clip.labels for clip in clips)
        if not shown:
            raise UserError(f"{name}: the event {event!r} has no training video")
        if shown == len(clips):
            raise UserError(
                f"{name}: every video shows the single event {event!r}; add another event, or {BACKGROUND!r} videos"
            )


def checked_events(source: VideoSet | None, target: VideoSet, most: int = MAX_LABELLED) -> tuple[str, ...]:
    """The events of both domains."""
    clips = (*(source.clips if source else ()), *target.clips)
    if len(clips) > most:
        raise UserError(
            f"{(source or target).name}: {len(clips):,} labelled videos are past the limit of {most:,}; "
            "use a sample of them"
        )
    events = events_of(clips)
    for each in filter(None, (target, source)):
        if untaught := [folder for folder in each.empty_folders if folder not in (*events, BACKGROUND)]:
            raise UserError(f"{each.name}: the event {untaught[0]!r} has no training video; fill or remove its folder")
    check_learnable(target.name, clips, events)
    for one, other in ((source, target), (target, source)):
        if one and other and (alone := sorted(set(events) - set(events_of(other.clips)))):
            log.warning("%s has no video of %s; only %s teaches it", other.name, ", ".join(alone), one.name)
    return events


def check_same_kind(sets: Sequence[VideoSet], shapes: Mapping[str, tuple[int, ...]], owner: str) -> None:
    """Each set must have the ready features that `owner` has or, when that has none, must be videos."""
    for videos in sets:
        features = videos.clips[0].features
        if bool(features) != bool(shapes):
            kinds = ("ready features", "videos")[:: 1 if features else -1]
            raise UserError(f"{videos.name}: it holds {kinds[0]}, but {owner} has {kinds[1]}")
        for name, shape in shapes.items():
            if name not in features:
                raise UserError(f"{videos.name}: it lacks features_{name}, which {owner} has")
            if features[name].shape != shape:
                found = features[name].shape
                raise UserError(f"{videos.name}: features_{name} has (volumes, d) = {found}, but {owner} has {shape}")


def check_spans(sets: Sequence[VideoSet | None], runtime: Runtime) -> None:
    """Refuses a row whose span lies far outside its video. Videos that do not open are reported with the others."""
    spans = [clip for each in sets if each and not each.clips[0].features for clip in each.clips if clip.place]
    videos = {(clip.path, clip.fps): clip for clip in spans}
    infos = dict(zip(videos, probe_all(list(videos.values()), runtime), strict=True))
    for clip in spans:
        if isinstance(info := infos[clip.path, clip.fps], VideoInfo):
            check_span(clip.place, clip.start, clip.end, clip.name, info.duration)


def report_idle_settings(
    settings: Settings, methods: Sequence[str], target: VideoSet, given: Mapping[str, object]
) -> None:
    """`given` maps each input that `idle_settings` knows to its value, or to None."""
    kind = "ready features" if target.clips[0].features else "videos"
    for line in idle_settings(settings, methods, [kind, *(name for name, value in given.items() if value)]):
        log.warning(line)


def input_files(sets: Sequence[VideoSet]) -> list[Path]:
    videos = (clip.path for each in sets if not each.clips[0].features for clip in each.clips)
    return [*(Path(name) for each in sets for name in each.parts or [each.name]), *dict.fromkeys(videos)]


def located_clips(
    videos: VideoSet, settings: Settings, runtime: Runtime, skip: Callable[[UnreadableVideo], None]
) -> list[Located]:
    """The clips whose files can be read at all. `skip` is told of the others."""
    clips, located = progress(videos.clips, len(videos.clips), f"Checking {videos.name}"), []
    for video in locate_each(clips, settings, runtime.cache):
        if isinstance(video, Located):
            located.append(video)
        else:
            skip(video)
    return located


def unopenable(videos: Sequence[Located], runtime: Runtime) -> list[UnreadableVideo]:
    """Opens each video that the cache does not know."""
    unknown = {
        video.clip.path: video.clip
        for video in videos
        if not all(each.path.exists() for each in video.entries.values())
    }
    return [each for each in probe_all(list(unknown.values()), runtime) if isinstance(each, UnreadableVideo)]


def refuse(errors: Sequence[UnreadableVideo | str]) -> None:
    """One error names them all."""
    if errors:
        raise UserError("; ".join(dict.fromkeys(map(str, errors))))
