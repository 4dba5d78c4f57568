"""Filmstrips of the videos that a report shows. Workers import this module, so it must not import JAX."""

import functools
from collections.abc import Sequence
from concurrent.futures import Future
from typing import NamedTuple

import numpy as np

from evjax.io.storage.cache import Cache, Entry
from evjax.io.video import VideoReader, blamed_on_video
from evjax.io.video.filmstrips import filmstrip
from evjax.pipeline.execution.progress import progress
from evjax.pipeline.execution.runtime import Runtime
from evjax.pipeline.execution.workers import Task, finished, run_tasks
from evjax.pipeline.stages.identity import READER_KEY
from evjax.records import BACKGROUND, Clip, Filmstrip, Prediction, Segment

_SECONDS, _FRAMES, _SIDE = 2.4, 8, 96


class Shot(NamedTuple):
    """What to take a filmstrip of."""

    clip: Clip
    content: str
    start: float  # Seconds from the start of the file.
    seconds: float
    frames: int = _FRAMES
    side: int = _SIDE
    crops: tuple[bool, bool] = (False, False)  # Whether bars are cut off, and whether borders are.


def ranked_moments(prediction: Prediction) -> list[Segment]:
    """The segments of a timeline in which something happens, the surest first."""
    return sorted((each for each in prediction.timeline if each.label != BACKGROUND), key=lambda each: -each.score)


def highlight(prediction: Prediction, event: str) -> Shot:
    """The strongest evidence; or else the best moment, of this event if it has one; or else the middle."""
    moments = sorted(ranked_moments(prediction), key=lambda each: each.label != event)
    if best := prediction.evidence or moments:
        return shot_around(prediction, best[0].start, best[0].end)
    return shot_around(prediction, prediction.clip.start, prediction.clip.start + prediction.duration)


def shot_around(prediction: Prediction, first: float, last: float) -> Shot:
    """A preview that is centred on a stretch of the file, as far as the clip allows."""
    clip, seconds = prediction.clip, min(prediction.duration, _SECONDS)
    start = np.clip((first + last - seconds) / 2, clip.start, clip.start + prediction.duration - seconds)
    return Shot(clip, prediction.content, max(float(start), 0), seconds)


def _entry(shot: Shot, cache: Cache) -> Entry:
    return cache.entry("previews", shot[1:], READER_KEY)


def take_shot(shot: Shot, cache: Cache) -> Filmstrip:
    """One filmstrip, made in this process unless it is cached."""

    def compute() -> dict[str, np.ndarray]:
        clip, end = shot.clip, shot.start + shot.seconds
        with blamed_on_video(clip.path):
            bars, borders = shot.crops
            reader = VideoReader(clip.path, shot.start, end, crop_bars=bars, crop_borders=borders, fps=clip.fps)
            strip = filmstrip(reader, shot.seconds, shot.frames, shot.side)
        return {"jpeg": np.frombuffer(strip.jpeg, np.uint8), "aspect": np.array(strip.aspect)}

    found = _entry(shot, cache).arrays(compute)
    return Filmstrip(found["jpeg"].tobytes(), shot.frames, float(found["aspect"]), shot.seconds)


def filmstrips(shots: Sequence[Shot], runtime: Runtime) -> dict[Shot, Filmstrip]:
    """A shot that cannot be taken is left out; the report does without it."""

    def task(shot: Shot) -> Task[Filmstrip] | Future:
        take = functools.partial(take_shot, shot, runtime.cache)
        return finished(take()) if _entry(shot, runtime.cache).header() else Task(shot.clip.path, take)

    wanted = [shot for shot in dict.fromkeys(shots) if shot.clip.has_video]
    taken = progress(run_tasks(map(task, wanted), min(runtime.workers, 1 + len(wanted) // 16)), len(wanted), "Previews")
    return {shot: strip for shot, strip in zip(wanted, taken, strict=True) if isinstance(strip, Filmstrip)}
