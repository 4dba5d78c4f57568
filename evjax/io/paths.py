"""Finds the files that people mean: by a path typed in a list, by a near miss, or under a folder."""

# os.path is quicker than pathlib on long lists, and its tests never raise.
# ruff: noqa: PTH110, PTH111, PTH112, PTH118, PTH122, PTH208, SIM905

import difflib
import functools
import os
import unicodedata
from collections.abc import Iterator
from pathlib import Path, PureWindowsPath

from evjax.errors import UserError

VIDEO_EXTENSIONS = frozenset(
    ".264 .265 .3g2 .3gp .asf .avi .dav .divx .dv .f4v .flv .gif .h264 .h265 .hevc .ivf .m1v .m2t .m2ts .m2v .m4v "
    ".mjpeg .mjpg .mkv .mod .mov .mp4 .mpe .mpeg .mpg .mts .mxf .nut .ogv .qt .rm .rmvb .tod .ts .vob .webm .wmv .wtv "
    ".y4m".split()
)
_LITTER = frozenset({"__macosx", "@eadir", "#recycle", "$recycle.bin", "system volume information", "lost+found"})


class Locator:
    """Resolves paths that were written relative to one folder."""

    def __init__(self, folder: Path) -> None:
        self.folder = os.path.realpath(folder)
        self._real_folder = functools.cache(lambda name: Path(os.path.realpath(os.path.join(self.folder, name))))

    def locate(self, written: str) -> tuple[Path, bool]:
        """The absolute path, and whether it exists."""
        for spelling in _spellings(written):
            path = self._absolute(spelling)
            if os.path.exists(path):
                return path, True
        return self._absolute(_with_slashes(written)), False

    def not_found(self, written: str, kind: str = "file") -> str:
        """Says that a path is missing, and suggests an existing one that is spelt nearly the same."""
        match = self._near_match(_with_slashes(written)) or self._near_match(PureWindowsPath(written).name)
        return f"no such {kind}" + (f" (did you mean {match}?)" if match else "")

    def _absolute(self, written: str) -> Path:
        folder, name = os.path.split(written)
        return self._real_folder(folder) / name

    def _near_match(self, written: str) -> Path | None:
        match = Path()
        for part in Path(written).parts:
            folder = self.folder / match
            closest = part if os.path.exists(folder / part) else _closest_entry(folder, part)
            if closest is None:
                return None
            match /= closest
        return match if os.path.exists(self.folder / match) else None


def find_videos(folder: Path, _within: tuple[str, ...] = ()) -> Iterator[tuple[str, ...]]:
    """Yields the parts of each video's path below `folder`, sorted. Links to folders are followed, but not in loops."""
    real = os.path.realpath(folder)
    if real in _within:
        return
    try:
        entries = sorted(os.scandir(folder), key=lambda entry: entry.name)
    except OSError as error:
        raise UserError(f"{folder}: cannot be read ({error.strerror})") from error
    for entry in entries:
        if _is_litter(entry.name):
            continue
        if os.path.isdir(entry):
            yield from ((entry.name, *parts) for parts in find_videos(folder / entry.name, (*_within, real)))
        elif os.path.splitext(entry.name)[1].lower() in VIDEO_EXTENSIONS:
            yield (entry.name,)


def sub_folders(folder: Path) -> list[str]:
    return sorted(name for name in os.listdir(folder) if os.path.isdir(folder / name) and not _is_litter(name))


def _is_litter(name: str) -> bool:
    return name.startswith(".") or name.lower() in _LITTER


def _with_slashes(written: str) -> str:
    return os.path.expanduser(written.replace("\\", "/"))


def _spellings(written: str) -> Iterator[str]:
    yield written
    # macOS stores accents apart from their letters, where keyboards join them.
    spellings = (unicodedata.normalize(form, _with_slashes(written)) for form in ("NFC", "NFD"))
    yield from (spelling for spelling in spellings if spelling != written)


def _closest_entry(folder: Path, name: str) -> str | None:
    try:
        entries = {entry.casefold(): entry for entry in sorted(os.listdir(folder))}
    except OSError:
        return None
    name = name.casefold()
    stem = os.path.splitext(name)[0]
    same_stem = [entry for entry in entries if os.path.splitext(entry)[0] in (name, stem)]
    close = difflib.get_close_matches(name, same_stem or entries, n=1, cutoff=0 if same_stem else 0.8)
    return entries[close[0]] if close else None
