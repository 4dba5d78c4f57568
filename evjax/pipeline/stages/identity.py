"""Identifies clips by their content, and so finds where their descriptors belong in the cache.

Workers import this module, so it must not import JAX.
"""

import functools
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path

import av
import cv2

from evjax.config.settings import Settings
from evjax.errors import UnreadableVideo
from evjax.features.choosing import video_features
from evjax.io.paths import FRAME_RATE, numbered_frames
from evjax.io.storage.cache import Cache, Entry, digest, file_digest
from evjax.records import Clip

_READER_VERSION = 2  # Part of the cache key: raise it with any change to the frames that a video yields.
READER_KEY = digest(_READER_VERSION, av.__version__, av.library_versions, cv2.__version__)
Stamp = tuple[int, int]  # The size of a file or a folder of frames, and when it was last written.


@dataclass(frozen=True)
class IdentifiedClip:
    """A clip with the digest of its content, and the places where its descriptors are or will be."""

    clip: Clip
    content: str
    entries: Mapping[str, Entry]  # By feature.
    stamp: Stamp = (0, 0)  # Of the file, from before its content was read.

    @property
    def identity(self) -> tuple[str, float, float]:
        """The same for a copy of the clip under any name."""
        return self.content, self.clip.start, self.clip.end or float("inf")

    def has_changed(self) -> bool:
        path = self.clip.path
        return not path.exists() or (_stamp(path) != self.stamp and _content(path, self.clip.fps) != self.content)


def clip_of(given: Clip | IdentifiedClip) -> Clip:
    return given.clip if isinstance(given, IdentifiedClip) else given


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


def descriptor_entries(settings: Settings, cache: Cache) -> Callable[[Clip, str], dict[str, Entry]]:
    """A function from a clip and its content to the place of each feature's descriptors."""
    keys = {feature.name: key for feature in video_features(settings) if (key := feature.descriptor_key())}
    cropping = settings.crop_bars, settings.crop_bars and settings.crop_borders

    def entries(clip: Clip, content: str) -> dict[str, Entry]:
        footage = content, clip.start, clip.end, cropping, READER_KEY
        return {name: cache.entry("descriptors", *footage, key) for name, key in keys.items()}

    return entries


def identify_each(
    clips: Iterable[Clip | IdentifiedClip], settings: Settings, cache: Cache
) -> Iterator[IdentifiedClip | UnreadableVideo]:
    """Reads each file once, however many spans come from it."""
    entries_of = descriptor_entries(settings, cache)
    read = functools.lru_cache(4096)(lambda path, fps: (_stamp(path), _content(path, fps)))

    def identify(clip: Clip) -> IdentifiedClip | UnreadableVideo:
        if not clip.has_video:
            return IdentifiedClip(clip, digest(clip.features), {})
        try:
            stamp, content = read(clip.path, clip.fps)
        except UnreadableVideo as error:
            return error
        except OSError as error:
            return UnreadableVideo(clip.path, (error.strerror or str(error)).lower())
        return IdentifiedClip(clip, content, entries_of(clip, content), stamp)

    return (clip if isinstance(clip, IdentifiedClip) else identify(clip) for clip in clips)


def in_random_order(videos: Sequence[IdentifiedClip], seed: int) -> list[IdentifiedClip]:
    """Drops copies. The order depends on content alone: not on the videos' names, order or labels."""
    distinct = {video.identity: video for video in videos}
    return [distinct[identity] for identity in sorted(distinct, key=lambda identity: digest(seed, identity))]
