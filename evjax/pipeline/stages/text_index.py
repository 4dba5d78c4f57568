"""The index that makes a search by text quick: the embeddings of all a set's windows, in one cache entry.

A clip is known by its file's path, size and time of writing, so a later search reads no video and hashes nothing.
"""

import contextlib
import hashlib
import stat
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import numpy as np

from evjax.config.settings import Settings
from evjax.errors import UserError
from evjax.features.choosing import video_features
from evjax.features.protocol import ExtractedClip, TrainingSample
from evjax.io.paths import numbered_frames
from evjax.methods.rounds import numbered
from evjax.methods.text_ranking import Windows
from evjax.pipeline.execution.progress import progress
from evjax.pipeline.execution.runtime import Runtime
from evjax.pipeline.stages.encodings import ClipEncoder
from evjax.pipeline.stages.identity import READER_KEY
from evjax.pipeline.stages.reading import ReadProblems, extract_all, read_on_cluster
from evjax.records import Clip, VideoSet

_VERSION = 1  # Part of the cache key: raise it with any change to the windows or to the entry.
_LONGEST_WHOLE, _WINDOW = 16.0, 4.0  # Seconds in a clip that is still one window, and in a window of a longer one.


class IndexedClip(NamedTuple):
    content: str  # A digest of the file, from when it was indexed.
    spans: np.ndarray  # [windows, 2], in seconds from the start of the file. Blank windows are left out.
    embeddings: np.ndarray  # [windows, d]


class TextIndex:
    """Embeds a set's videos, and texts, with the first of the config's features that reads text."""

    def __init__(self, videos: VideoSet, settings: Settings, runtime: Runtime) -> None:
        readers = [pair for pair in zip(settings.features, video_features(settings), strict=True) if pair[1].reads_text]
        if not readers:
            raise UserError("none of the config's features reads text; search with --config best")
        choice, self._feature = readers[0]
        self._feature.check(videos, "a search by text")
        self._videos, self._runtime, self._settings = videos, runtime, replace(settings, features=(choice,))
        # A feature that reads text is pretrained, and so has nothing to learn from a sample.
        vocabulary = self._feature.fit(TrainingSample(videos.name, (), (videos.clips,), settings.seed, runtime.cache))
        self._encoder = ClipEncoder({self._feature.name: vocabulary}, self._settings, runtime.cache, levels=(0,))

    def text_weights(self, text: str) -> tuple[str, np.ndarray]:
        """The channel that can be compared with text, and the text's weights [d] in it."""
        channel, (weights,) = next(iter(self._encoder.text_weights([text]).items()))
        return channel, weights

    def update(self, channel: str, problems: ReadProblems) -> dict[int, IndexedClip]:
        """The set's readable clips, by their place in it. Only those that are new or have changed are read."""
        clips, place = self._videos.clips, str(Path(self._videos.name).resolve())
        entry = self._runtime.cache.entry("indexes", place, channel, self._encoder_key(), _VERSION)
        known, stamps = _unpacked(entry.load()), list(map(_stamp, clips))
        new = {stamp: clip for stamp, clip in zip(stamps, clips, strict=True) if stamp not in known}
        added = self._embed(new, channel, problems) if new else {}
        is_stale = bool(added) or not known.keys() <= set(stamps)
        known |= added
        if is_stale and (current := {stamp: known[stamp] for stamp in stamps if stamp in known}):
            entry.store(_packed(current))
        return {number: known[stamp] for number, stamp in enumerate(stamps) if stamp in known}

    def _encoder_key(self) -> list[str]:
        """The key of the encodings of a clip with no content, which changes whenever every clip's key would."""
        reading = self._settings.crop_bars, self._settings.crop_borders, READER_KEY, self._feature.descriptor_key()
        entries = {self._feature.name: self._runtime.cache.entry("descriptors", reading)}
        return self._encoder.key(ExtractedClip(Clip("", Path()), "", entries, 0))

    def _embed(self, clips: dict[bytes, Clip], channel: str, problems: ReadProblems) -> dict[bytes, IndexedClip]:
        wanted, embedded = list(clips.values()), {}
        read_on_cluster(wanted, self._settings, self._runtime)
        with extract_all(wanted, len(wanted), self._settings, self._runtime) as outcomes:
            prepared = self._encoder.prepared(outcomes, lambda video: video.duration <= _LONGEST_WHOLE)
            for stamp, outcome in zip(clips, progress(prepared, len(wanted), "Indexing videos"), strict=True):
                for video in problems.readable([outcome]):
                    spans = _spans(video.duration)
                    rows = np.array([each[channel].mean(0) for each in self._encoder.windows(video, spans)])
                    is_shown = rows.any(1)
                    embedded[stamp] = IndexedClip(video.content, video.clip.start + spans[is_shown], rows[is_shown])
        return embedded


def joined_windows(indexed: dict[int, IndexedClip], clips: Sequence[Clip]) -> Windows:
    """The windows of all the indexed clips. `clips` are those of the whole set."""
    _, spans, embeddings = zip(*indexed.values(), strict=True)
    files, counts = numbered(str(clips[number].path) for number in indexed), list(map(len, spans))
    owners = np.repeat(files, counts), np.repeat(list(indexed), counts)
    return Windows(*owners, np.concatenate(spans), np.concatenate(embeddings))


def _spans(duration: float) -> np.ndarray:
    """Windows that tile a clip. The last takes in any remainder that is too short to stand alone."""
    count = 1 if duration <= _LONGEST_WHOLE else round(duration / _WINDOW)
    edges = np.append(_WINDOW * np.arange(count), duration)
    return np.column_stack([edges[:-1], edges[1:]])


def _stamp(clip: Clip) -> bytes:
    """A digest of a clip's place and span, and of the sizes and times of its files."""
    statuses = []
    with contextlib.suppress(OSError, ValueError):  # Reading the clip will say what is wrong with it.
        statuses.append(clip.path.stat())
        if stat.S_ISDIR(statuses[0].st_mode):
            statuses += [picture.stat() for picture in numbered_frames(clip.path)]
    facts = str(clip.path), clip.start, clip.end, clip.fps, [(each.st_size, each.st_mtime_ns) for each in statuses]
    return hashlib.sha256(ascii(facts).encode()).hexdigest()[:32].encode()


def _packed(indexed: dict[bytes, IndexedClip]) -> dict[str, np.ndarray]:
    contents, spans, embeddings = zip(*indexed.values(), strict=True)
    return {
        "stamps": np.array(list(indexed)),
        "contents": np.array(contents),
        "edges": np.cumsum([0, *map(len, spans)]),
        "spans": np.concatenate(spans),
        "embeddings": np.concatenate(embeddings),
    }


def _unpacked(stored: dict[str, np.ndarray] | None) -> dict[bytes, IndexedClip]:
    if stored is None:
        return {}
    stamps, contents, edges = (stored[name].tolist() for name in ("stamps", "contents", "edges"))
    return {
        stamp: IndexedClip(content, stored["spans"][first:last], stored["embeddings"][first:last])
        for stamp, content, first, last in zip(stamps, contents, edges[:-1], edges[1:], strict=True)
    }
