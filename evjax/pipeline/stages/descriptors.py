"""One clip's descriptors: made by a worker in one pass of decoding, and read back from the cache in chunks.

Workers import this module, so it must not import JAX.
"""

import contextlib
import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import av
import cv2
import numpy as np

from evjax.config.settings import Settings
from evjax.errors import UnreadableVideo
from evjax.features import FEATURES
from evjax.features import Extractor
from evjax.io.storage.archive import ArchiveWriter
from evjax.io.storage.cache import Cache, Entry, digest, file_digest
from evjax.io.paths import FRAME_RATE, numbered_frames
from evjax.io.video import VideoReader, blamed_on_video
from evjax.records import Clip, Descriptors

_READER_VERSION = 2  # Part of the cache key: raise it with any change to the frames that a video yields.
READER_KEY = digest(_READER_VERSION, av.__version__, av.library_versions, cv2.__version__)
_CHUNK = 4 << 20  # Bytes of descriptors held before they are written out.

Stamp = tuple[int, int]  # The size of a file or a folder of frames, and when it was last written.


@dataclass(frozen=True)
class Located:
    """A clip, and where its descriptors are or will be."""

    clip: Clip
    content: str
    entries: Mapping[str, Entry]  # By feature.
    stamp: Stamp = (0, 0)  # Of the file, from before its content was read.

    @property
    def identity(self) -> tuple[str, float, float]:
        """The same for a copy of the clip under any name."""
        return self.content, self.clip.start, self.clip.end or float("inf")


@dataclass(frozen=True)
class Described:
    """A clip whose descriptors are in the cache."""

    located: Located
    duration: float
    warning: str | None

    @property
    def clip(self) -> Clip:
        return self.located.clip

    @property
    def content(self) -> str:
        return self.located.content

    def chunks(self, feature: str) -> Iterator[Descriptors]:
        with self.located.entries[feature].reading() as archive:
            header = archive.header()
            for chunk in range(header["chunks"]):
                parts = {part: archive[f"{chunk}/{part}"] for part in header["parts"]}
                yield Descriptors(archive[str(chunk)], parts)


def group_numbers(videos: Sequence[Located | Described]) -> np.ndarray:
    """Videos belong together when a chain of shared groups and shared files joins them."""
    leader: dict[str, str] = {}

    def find(key: str) -> str:
        while leader.setdefault(key, key) != key:
            leader[key] = key = leader[leader[key]]
        return key

    for video in videos:
        if video.clip.group:
            leader[find(video.content)] = find(f"group {video.clip.group}")
    numbers: dict[str, int] = {}
    return np.array([numbers.setdefault(find(video.content), len(numbers)) for video in videos])


def _stamp(path: Path) -> Stamp:
    statuses = [each.stat() for each in [path, *(numbered_frames(path) if path.is_dir() else [])]]
    return sum(status.st_size for status in statuses), max(status.st_mtime_ns for status in statuses)


def _content(path: Path, fps: float | None) -> str:
    """A digest of a video file, or of a folder's pictures in order and the rate at which they are shown."""
    if path.is_file():
        return file_digest(path)
    if not path.is_dir():
        raise UnreadableVideo(path, "not a plain file")
    if not (pictures := numbered_frames(path)):
        raise UnreadableVideo(path, "a folder with no numbered pictures, not a video")
    return digest(list(map(file_digest, pictures)), float(fps or FRAME_RATE))


def _identify(path: Path, fps: float | None) -> tuple[Stamp, str]:
    return _stamp(path), _content(path, fps)


def _has_changed(video: Located) -> bool:
    path = video.clip.path
    return not path.exists() or (_stamp(path) != video.stamp and _content(path, video.clip.fps) != video.content)


def locate(
    clip: Clip,
    settings: Settings,
    cache: Cache,
    identify: Callable[[Path, float | None], tuple[Stamp, str]] = _identify,
) -> Located:
    if clip.features:
        return Located(clip, digest(clip.features), {})
    try:
        stamp, content = identify(clip.path, clip.fps)
    except OSError as error:
        raise UnreadableVideo(clip.path, (error.strerror or str(error)).lower()) from None
    shared = content, clip.start, clip.end, settings.crop_bars, READER_KEY
    entries = {}
    for name in settings.features:
        # Descriptors outlast a change of vocabulary or network.
        section = {
            key: value for key, value in vars(getattr(settings, name)).items() if key not in ("encoding", "model")
        }
        entries[name] = cache.entry(
            "descriptors", *shared, FEATURES[name].cached_as or name, FEATURES[name].version, section
        )
    return Located(clip, content, entries, stamp)


def clip_of(given: Clip | Located) -> Clip:
    return given.clip if isinstance(given, Located) else given


def locate_each(
    clips: Iterable[Clip | Located], settings: Settings, cache: Cache
) -> Iterator[Located | UnreadableVideo]:
    identify = functools.lru_cache(4096)(_identify)  # Many spans may come from one long file.
    for clip in clips:
        try:
            yield clip if isinstance(clip, Located) else locate(clip, settings, cache, identify)
        except UnreadableVideo as error:
            yield error


def cached(located: Located) -> Described | None:
    if located.clip.features:
        return Described(located, 0.0, None)
    headers = [entry.header() for entry in located.entries.values()]
    sound = [header for header in headers if header]
    return Described(located, sound[0]["duration"], sound[0]["warning"]) if sound == headers else None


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
    located: Located, reader: VideoReader, extractors: Sequence[Extractor]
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
            yield from timed(index, extractors[index].push(frame))
        if _has_changed(located):  # The keys are those of other content.
            raise UnreadableVideo(reader.path, "it changed during the run")
        for index, extractor in enumerate(extractors):
            yield from timed(index, extractor.finish())


def describe(located: Located, settings: Settings, threads: int = 1) -> Described:
    """Extracts the features that the cache lacks."""
    cv2.setNumThreads(1)  # The frames are small, and every core has a worker of its own.
    if found := cached(located):  # Another run, or a copy of the clip, came first.
        return found
    missing = {entry: name for name, entry in located.entries.items() if not entry.header()}
    extractors = [FEATURES[name].extractor(getattr(settings, name)) for name in missing.values()]
    clip = located.clip
    reader = VideoReader(clip.path, clip.start, clip.end, threads=threads, crop_bars=settings.crop_bars, fps=clip.fps)
    with contextlib.ExitStack() as stack:
        recorders = [_Recorder(stack.enter_context(entry.writing())) for entry in missing]
        for index, descriptors in _extracted(located, reader, extractors):
            recorders[index].add(descriptors)
        for recorder in recorders:
            recorder.close(reader)
    return Described(located, reader.duration, reader.warning)
