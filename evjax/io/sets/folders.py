"""Finds the videos under a folder, whose first-level sub-folders name the events."""

# os.path is quicker than pathlib on large folders, and its tests never raise.
# ruff: noqa: PTH112, PTH114, PTH118
import os
from collections import defaultdict, deque
from dataclasses import dataclass, field
from pathlib import Path

from evjax.errors import UserError
from evjax.io.paths import frame_names, has_video_extension

Parts = tuple[str, ...]  # A path below the folder.
_LITTER = {"__macosx", "@eadir", "#recycle", "$recycle.bin", "system volume information", "lost+found"}
_LITTER |= {"thumbs.db", "desktop.ini"}
_SPLITS = {"train", "training", "val", "valid", "validation", "dev", "test", "testing"}


@dataclass
class FolderContents:
    videos: dict[Parts, str] = field(default_factory=dict)  # Each video's first-level sub-folder, or "".
    sub_folders: list[str] = field(default_factory=list)
    passed_over: list[Parts] = field(default_factory=list)  # Files that are neither videos nor system litter.


def walk(root: Path, most: int) -> FolderContents:
    """Lists a folder, or stops once it has found more than `most` videos. A folder of numbered frames is one video.

    Links are followed last, and never to a folder that has been reached by its own name. So folders that link to each
    other are each walked once, while an outside folder that two events link to shows both events.
    """
    contents, real_root = FolderContents(), Path(os.path.realpath(root))
    named = set(map(str, real_root.parents))
    linked: set[tuple[str, str]] = set()
    queue: deque[tuple[Parts, bool]] = deque([((), False)])
    while queue and len(contents.videos) <= most:
        parts, is_linked = queue.popleft()
        real = os.path.realpath(root.joinpath(*parts))
        if real in named or (is_linked and (parts[0], real) in linked):
            continue
        if is_linked:
            linked.add((parts[0], real))
        else:
            named.add(real)
        for name in _add_files(contents, root, parts):
            if not os.path.islink(os.path.join(real, name)) and not is_linked:
                queue.appendleft(((*parts, name), False))
            else:
                queue.append(((*parts, name), bool(parts)))
    contents.videos = dict(sorted(contents.videos.items()))
    return contents


def _add_files(contents: FolderContents, root: Path, parts: Parts) -> list[str]:
    """Notes the files of one folder, and returns the names of its sub-folders."""
    folder = root.joinpath(*parts)
    try:
        entries = [entry for entry in os.scandir(folder) if not _is_litter(entry.name)]
    except OSError as error:
        raise UserError(f"{folder}: cannot be read ({error.strerror})") from error
    folders = sorted(entry.name for entry in entries if os.path.isdir(entry))
    files = sorted({entry.name for entry in entries}.difference(folders))
    event = parts[0] if parts else ""
    if not parts:
        contents.sub_folders = folders
    if not folders and frame_names(files):
        contents.videos[parts] = event
        return []
    for name in files:
        if has_video_extension(name):
            contents.videos[(*parts, name)] = event
        else:
            contents.passed_over.append((*parts, name))
    return folders


def _is_litter(name: str) -> bool:
    return name.startswith(".") or name.lower() in _LITTER or name.lower().endswith(".srt")


def check_names_events(name: str, contents: FolderContents) -> None:
    """Refuses a folder whose sub-folders are splits, such as `train` and `val`, with the events one level down."""
    inner: dict[str, set[str]] = defaultdict(set)
    for parts, outer in contents.videos.items():
        if outer:
            inner[outer].add(parts[1].casefold() if len(parts) > 2 else "")
    nested = [outer for outer, names in inner.items() if len(names - {""}) > 1]
    are_alike = len(nested) == len(inner) > 1 and all(names == inner[nested[0]] for names in inner.values())
    if nested and (are_alike or _SPLITS.issuperset(map(str.casefold, inner))):
        first = next((outer for outer in nested if outer.casefold().startswith("train")), nested[0])
        raise UserError(
            f"{name}: its sub-folders ({', '.join(list(inner)[:4])}) hold the same folders, so they do not look like "
            f"events; give {os.path.join(name, first)} instead or, if they are the events, a list with path and label"
        )
