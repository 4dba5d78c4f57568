"""Cuts the training videos into the rows that a method learns from. A short clip is one row, and a long video many."""

import math
from collections import Counter, defaultdict
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from evjax.config.settings import Settings
from evjax.features.protocol import ExtractedClip
from evjax.io.storage.cache import digest
from evjax.io.video import VideoInfo
from evjax.pipeline.execution.runtime import Runtime
from evjax.pipeline.stages.identity import IdentifiedClip, identify_each
from evjax.pipeline.stages.reading import probe_all
from evjax.records import BACKGROUND, Clip, Windowing

MOST_UNLABELLED = 2000  # Rows. Distances grow with the square of this, and more adds little.
MOST_LABELLED = 4000  # Rows from the long labelled videos of one domain.
_SHORTEST, _LONGEST = 0.9, 8.0  # Seconds in a window. Descriptors themselves last half a second.
_CONTEXT = 0.5  # Seconds at the edges of a span in which no descriptor is centred.
LONG_VIDEO, _USUAL = 12.0, 2.5  # Whole videos past the first length say nothing of the event's, which gets the second.
# Clips that people cut to one event vary in length: up to so many times the median, and so many seconds.
_TRIMMED_SPREAD, _LONGEST_TRIMMED = 7.0, 24.0
_MOSTLY = 0.9
_MOST_READ, _EXCERPT = 3600.0, 20.0  # Seconds of unlabelled video: in all, and in each excerpt of a long one.
_SURELY_SHORT = 100e6  # Bytes of unlabelled video, under which all of it is read.


def choose_windowing(
    target: Sequence[ExtractedClip], stated: Sequence[Clip], others: Sequence[ExtractedClip], settings: Settings
) -> Windowing | None:
    """Windows as long as the labelled events. `stated` are the target's clips before any was widened.

    `others` are a sample of the source or the pile. None if the videos have no time axis.
    """
    lengths = {clip.place: clip.end - clip.start for clip in stated if clip.end is not None}
    events = [video for video in target if video.clip.labels != (BACKGROUND,)] or target
    spans = defaultdict(list)
    for video in (video for video in events if video.clip.is_span):
        spans[video.clip.labels].append(lengths.get(video.clip.place, video.duration))
    # A long event is a run of short windows, whereas a short one is lost in a long window.
    whole = np.median([video.duration for video in events])
    if not (usual := float(min(map(np.median, spans.values()), default=whole))):
        return None
    return _windowing(usual, settings) if spans else _whole_video_windowing(usual, [*events, *others], settings)


def pile_windowing(unlabelled: Sequence[ExtractedClip], settings: Settings) -> Windowing | None:
    """With no labelled event to go by, short clips are taken to be trimmed to their events."""
    usual = float(np.median([video.duration for video in unlabelled] or [0]))
    return _whole_video_windowing(usual, unlabelled, settings) if usual else None


def _whole_video_windowing(usual: float, videos: Sequence[ExtractedClip], settings: Settings) -> Windowing:
    """Where most videos are trimmed to one event, the longer ones are too, and cutting them up raises false alarms."""
    if usual > LONG_VIDEO:
        return _windowing(_USUAL, settings)
    lengths, most = np.array([video.duration for video in videos]), min(_TRIMMED_SPREAD * usual, _LONGEST_TRIMMED)
    if settings.auto.window or np.mean(lengths <= most) < _MOSTLY or np.median(lengths) > 2 * usual:
        return _windowing(usual, settings)
    return _windowing(usual, settings)._replace(longest_clip=min(1.25 * float(lengths[lengths <= most].max()), most))


def _windowing(usual: float, settings: Settings) -> Windowing:
    seconds = settings.auto.window or float(np.clip(usual, _SHORTEST, _LONGEST))
    return Windowing(seconds, min(usual, seconds))


def event_share(clips: Sequence[Clip], runtime: Runtime) -> float:
    """The median share of a file's time that the labelled spans of events take; 0 if there are none."""
    spans = [clip for clip in clips if clip.end is not None and clip.labels != (BACKGROUND,)]
    seconds, files = Counter[object](), {clip.key: clip for clip in spans}
    for clip in spans:
        seconds[clip.key] += (clip.end or 0) - clip.start  # type: ignore[assignment]
    videos = [clip for clip in files.values() if clip.has_video]
    lengths = {key: clip.feature_seconds for key, clip in files.items()}
    infos = zip(videos, probe_all(videos, runtime), strict=True)
    lengths |= {clip.key: info.duration for clip, info in infos if isinstance(info, VideoInfo)}
    return float(np.median([seconds[key] / length for key, length in lengths.items() if length] or [0]))


def widened(clip: Clip) -> Clip:
    """A labelled span with enough of the video around it to fill a window."""
    if not clip.has_video or clip.end is None or (missing := _SHORTEST + _CONTEXT - (clip.end - clip.start)) <= 0:
        return clip
    return replace(clip, start=max(clip.start - missing / 2, 0), end=clip.end + missing / 2)


def is_long(video: ExtractedClip, windowing: Windowing | None) -> bool:
    """Whether a clip is many windows."""
    return bool(windowing and windowing.is_long(video.duration))


def training_spans(video: ExtractedClip, windowing: Windowing | None, most: int, seed: int) -> np.ndarray:
    """[rows, 2]: the whole of a short clip, or up to `most` of a long one's windows, at random."""
    if windowing is None or not windowing.is_long(video.duration):
        return np.array([[0, video.duration]])
    spans = windowing.spans(video.duration)
    if len(spans) <= most:
        return spans
    # Evenly spread windows miss less of a short event than independent draws do.
    phase = np.random.default_rng([seed, int(video.content, 16)]).random()
    return spans[((np.arange(most) + phase) * len(spans) / most).astype(int)]


def excerpts(videos: Sequence[IdentifiedClip], settings: Settings, runtime: Runtime) -> list[IdentifiedClip]:
    """The unlabelled videos or, if they last hours, excerpts from all through them, so that training reads a sample."""
    files = {video.clip.path: video for video in videos if video.clip.has_video}
    if sum(video.stamp[0] for video in files.values()) < _SURELY_SHORT:
        return list(videos)
    infos = dict(zip(files, probe_all([video.clip for video in files.values()], runtime), strict=True))
    ends = [
        video.clip.end or (info.duration if isinstance(info := infos[video.clip.path], VideoInfo) else 0)
        for video in videos
    ]
    lengths = [max(end - video.clip.start, 0) for video, end in zip(videos, ends, strict=True)]
    share, kept = _MOST_READ / max(sum(lengths), 1), list[IdentifiedClip]()
    for video, length in zip(videos, lengths, strict=True):
        if (count := math.ceil(share * length / _EXCERPT)) * _EXCERPT >= length / 2:
            kept.append(video)
            continue
        phase = int(digest(settings.seed, video.identity), 16) / 16**32
        starts = video.clip.start + (np.arange(count) + phase) * (length - _EXCERPT) / count
        clips = [replace(video.clip, start=start, end=start + _EXCERPT) for start in starts.round(2).tolist()]
        kept += [each for each in identify_each(clips, settings, runtime.cache) if isinstance(each, IdentifiedClip)]
    return kept
