"""Finds the files that people mean: by a path typed in a list, by a near miss, or as the frames in a folder."""

# os.path is quicker than pathlib on long lists, and its tests never raise.
# ruff: noqa: PTH110, PTH111, PTH118, PTH122, PTH208, SIM905

import difflib
import functools
import itertools
import os
import re
import statistics
import unicodedata
from collections.abc import Sequence
from pathlib import Path, PureWindowsPath

VIDEO_EXTENSIONS = frozenset(
    ".264 .265 .360 .3g2 .3gp .3gp2 .3gpp .amv .asf .avi .dav .divx .dv .f4v .flv .gif .h264 .h265 .hevc .insv .ivf "
    ".m1v .m2t .m2ts .m2v .m4v .mjpeg .mjpg .mkv .mod .mov .mp4 .mpe .mpeg .mpg .mpv .mts .mxf .nut .ogm .ogv .qt .rm "
    ".rmvb .tod .trp .ts .vob .vro .webm .wmv .wtv .y4m".split()
)
FRAME_RATE = 25.0  # Frames a second in a folder of numbered pictures, unless its list has an `fps` column.
_PICTURE = re.compile(r"(?!\.|flow_)(.*?)(\d+)(\D*\.(?:jpe?g|png|bmp|tiff?|webp|p[pg]m))", re.IGNORECASE)
_MOST_MISSING = 0.1  # The share of a folder's numbers that may be missing. Photographs and thumbnails have more gaps.


def has_video_extension(name: str) -> bool:
    return os.path.splitext(name)[1].lower() in VIDEO_EXTENSIONS


def frame_names(names: Sequence[str]) -> list[str]:
    """The frames among a folder's files, in order: one evenly numbered series of pictures, with no video beside it.

    >>> frame_names(["f10.jpg", "f9.jpg", "notes.txt"]), frame_names(["f10.jpg", "f9.jpg", "a.mp4"])
    (['f9.jpg', 'f10.jpg'], [])
    """
    if any(has_video_extension(name) and not name.startswith(".") for name in names):
        return []
    pictures = [match for match in map(_PICTURE.fullmatch, names) if match]
    by_number = {int(match[2]): match[0] for match in pictures}
    if len(by_number) < 2 or len({(match[1], match[3]) for match in pictures}) > 1:
        return []
    numbers = sorted(by_number)
    step = statistics.median_low(later - earlier for earlier, later in itertools.pairwise(numbers))
    is_even = (numbers[-1] - numbers[0]) / step <= (1 + _MOST_MISSING) * (len(numbers) - 1)
    return [by_number[number] for number in numbers] if is_even else []


def numbered_frames(folder: Path) -> list[Path]:
    """The pictures of a folder that holds one video's frames, in order. Empty for any other path."""
    return [folder / name for name in frame_names(_entries(folder))]


def normal_form(text: str) -> str:
    """One spelling for text that looks the same: macOS stores accents apart from their letters."""
    return unicodedata.normalize("NFC", text)


class Locator:
    """Resolves paths that were written relative to one folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = os.path.realpath(folder)
        self._real_folder = functools.cache(lambda name: Path(os.path.realpath(os.path.join(self.folder, name))))
        self._stored_names = functools.cache(lambda folder: {normal_form(name): name for name in _entries(folder)})

    def locate(self, written: str) -> tuple[Path, bool]:
        """The absolute path, and whether it exists."""
        if os.path.exists(path := self._absolute(written)):
            return path, True
        path = self._absolute(self._as_stored(_with_slashes(written)))
        return path, os.path.exists(path)

    def not_found(self, written: str, kind: str = "file") -> str:
        """Says that a path is missing, and suggests an existing one that is spelt nearly the same."""
        match = self._near_match(_with_slashes(written)) or self._near_match(PureWindowsPath(written).name)
        return f"no such {kind}" + (f" (did you mean {match}?)" if match else "")

    def _absolute(self, written: str) -> Path:
        folder, name = os.path.split(written)
        return self._real_folder(folder) / name

    def _as_stored(self, written: str) -> str:
        """Respells each part of a path in the Unicode form that the file system holds it in."""
        if written.isascii():
            return written
        stored = Path(self.folder)
        for part in Path(written).parts:
            stored /= self._stored_names(stored).get(normal_form(part), part)
        return str(stored)

    def _near_match(self, written: str) -> Path | None:
        match = Path()
        for part in Path(written).parts:
            folder = self.folder / match
            closest = part if os.path.exists(folder / part) else _closest_entry(folder, part)
            if closest is None:
                return None
            match /= closest
        return match if os.path.exists(self.folder / match) else None


def _with_slashes(written: str) -> str:
    return os.path.expanduser(written.replace("\\", "/"))


def _entries(folder: Path) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except (OSError, ValueError):
        return []


def _closest_entry(folder: Path, name: str) -> str | None:
    entries = {entry.casefold(): entry for entry in _entries(folder)}
    name = name.casefold()
    stem = os.path.splitext(name)[0]
    same_stem = [entry for entry in entries if os.path.splitext(entry)[0] in (name, stem)]
    close = difflib.get_close_matches(name, same_stem or entries, n=1, cutoff=0 if same_stem else 0.8)
    return entries[close[0]] if close else None
