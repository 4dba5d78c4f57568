"""One clip's descriptors: made by a worker in one pass of decoding, and written to the cache in chunks.

Workers import this module, so it must not import JAX.
"""

import contextlib
import math
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any

import cv2

from evjax.config.settings import Settings
from evjax.errors import UnreadableVideo
from evjax.features import Extractor
from evjax.features.choosing import video_features
from evjax.features.protocol import ExtractedClip
from evjax.io.storage.archive import ArchiveWriter
from evjax.io.storage.atomic import Unwritable
from evjax.io.video import VideoReader, blamed_on_video
from evjax.pipeline.stages.identity import IdentifiedClip
from evjax.records import Descriptors

_CHUNK = 4 << 20  # Bytes of descriptors held before they are written out.


def cached(video: IdentifiedClip) -> ExtractedClip | None:
    """The clip with its duration, if the cache lacks none of its descriptors."""
    return _from_headers(video, [entry.header() for entry in video.entries.values()])


def _from_headers(video: IdentifiedClip, headers: list[dict[str, Any] | None]) -> ExtractedClip | None:
    clip = video.clip
    if not clip.has_video:
        return ExtractedClip(clip, video.content, {}, min(clip.end or math.inf, clip.feature_seconds) - clip.start)
    if not (sound := list(filter(None, headers))) or sound != headers:
        return None
    return ExtractedClip(clip, video.content, video.entries, sound[0]["duration"], sound[0]["warning"])


class _Recorder:
    """Writes one feature's descriptors in chunks."""

    def __init__(self, writer: ArchiveWriter) -> None:
        self._writer = writer
        self._held: list[Descriptors] = []
        self._bytes = self._chunks = 0
        self._parts: list[str] = []

    def add(self, descriptors: Descriptors) -> None:
        if self._bytes >= _CHUNK:
            self._flush()
        if not self._bytes:
            self._held.clear()  # One empty set is enough to give the shapes, however long nothing moves.
        if len(descriptors) or not self._held:
            self._held.append(descriptors)
            self._bytes += sum(part.nbytes for part in descriptors.parts.values())

    def close(self, reader: VideoReader) -> None:
        self._flush()
        header = {"chunks": self._chunks, "parts": self._parts, "duration": reader.duration, "warning": reader.warning}
        self._writer.add_header(header)

    def _flush(self) -> None:
        chunk = Descriptors.join(self._held)
        self._writer.add({str(self._chunks): chunk.positions})
        self._writer.add({f"{self._chunks}/{name}": part for name, part in chunk.parts.items()})
        self._held, self._bytes, self._chunks, self._parts = [], 0, self._chunks + 1, list(chunk.parts)


def _extracted(
    video: IdentifiedClip, reader: VideoReader, extractors: Sequence[Extractor]
) -> Iterator[tuple[int, Descriptors]]:
    """Runs the extractors over a clip. Yields (index of the extractor, descriptors timed by the player's clock).

    Every failure in here is the video's. The caller writes to the cache, so a failure to write is not taken for one.
    """

    def timed(index: int, descriptors: Descriptors | None) -> Iterator[tuple[int, Descriptors]]:
        if descriptors is not None:
            descriptors.positions[:, 0] = reader.restore_times(index, descriptors.positions[:, 0])
            yield index, descriptors

    with blamed_on_video(reader.path):
        for index, frame in reader.sample([extractor.view for extractor in extractors], skip_gaps=True):
            if hasattr(extractor := extractors[index], "shown_at"):
                extractor.shown_at = reader.shown_at
            yield from timed(index, extractor.push(frame))
        if video.has_changed():  # The keys are those of other content.
            raise UnreadableVideo(reader.path, "it changed during the run")
        for index, extractor in enumerate(extractors):
            yield from timed(index, extractor.finish())


def extract_descriptors(video: IdentifiedClip, settings: Settings, threads: int = 1) -> ExtractedClip:
    """Extracts the features that the cache lacks. If they cannot be written there, the result holds them itself."""
    cv2.setNumThreads(1)  # The frames are small, and every core has a worker of its own.
    try:
        return _extract_missing(video, settings, threads)
    except Unwritable:
        entries = {name: entry if entry.header() else entry.in_memory() for name, entry in video.entries.items()}
        return _extract_missing(replace(video, entries=entries), settings, threads)


def _extract_missing(video: IdentifiedClip, settings: Settings, threads: int) -> ExtractedClip:
    # Each entry is looked at once, since another run may write it at any moment.
    headers = {name: entry.header() for name, entry in video.entries.items()}
    if found := _from_headers(video, list(headers.values())):  # Another run, or a copy of the clip, came first.
        return found
    features, clip = {feature.name: feature for feature in video_features(settings)}, video.clip
    missing = {entry: features[name].extractor() for name, entry in video.entries.items() if not headers[name]}
    reader = VideoReader(
        clip.path,
        clip.start,
        clip.end,
        threads=threads,
        crop_bars=settings.crop_bars,
        crop_borders=settings.crop_borders,
        fps=clip.fps,
    )
    with contextlib.ExitStack() as stack:
        recorders = [_Recorder(stack.enter_context(entry.writing())) for entry in missing]
        for index, descriptors in _extracted(video, reader, list(filter(None, missing.values()))):
            recorders[index].add(descriptors)
        for recorder in recorders:
            recorder.close(reader)
    return ExtractedClip(clip, video.content, video.entries, reader.duration, reader.warning, is_fresh=True)
