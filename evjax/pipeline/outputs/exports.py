"""What `predict` exports: clips of the moments, subtitles, and folders of links.

Workers import this module, so it must not import JAX.
"""

import os
from collections import Counter, defaultdict
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from evjax.errors import UnreadableVideo, UserError, log
from evjax.io.storage.atomic import blamed_on
from evjax.io.storage.export_folder import ExportFolder, distinct, safe_name
from evjax.io.video import write_excerpt
from evjax.pipeline.execution.progress import progress
from evjax.pipeline.execution.runtime import Runtime
from evjax.pipeline.execution.workers import Task, run_tasks
from evjax.records import BACKGROUND, Clip, Prediction, Segment, VideoSet

# SubRip has no escapes, and players take these for markup. Each becomes a sign that looks like it.
_INERT = str.maketrans("<>{}\\", "\u2039\u203a\uff5b\uff5d\uff3c")


class Exports:
    """Checks the folders before any long work, gathers the predictions, and writes the files at the end."""

    def __init__(
        self, sets: Sequence[VideoSet], clips: str | Path | None, subtitles: str | Path | None, sort: str | Path | None
    ) -> None:
        given = {"clips": clips, "subtitles": subtitles, "sort": sort}
        self._folders = {kind: ExportFolder(Path(place), kind) for kind, place in given.items() if place is not None}
        self._moments: list[tuple[Clip, Segment]] = []
        self._labels: dict[tuple[str, Path], None] = {}
        for videos in sets if self._folders else ():
            if not videos.clips[0].has_video:
                raise UserError(f"{videos.name}: it holds ready features, so there is no video to export")
            for folder in (self._folders[kind].folder for kind in ("clips", "sort") if kind in self._folders):
                if folder.resolve().is_relative_to(Path(videos.name).resolve()):
                    raise UserError(f"{folder}: it is inside {videos.name}, whose videos it would join; name another")
        if "subtitles" in self._folders:
            self._subtitle_names = _subtitle_names([clip.path for videos in sets for clip in videos.clips])
            self._folders["subtitles"].check(self._subtitle_names.values())

    @property
    def needs_moments(self) -> bool:
        return not self._folders.keys().isdisjoint(("clips", "subtitles"))

    def add(self, prediction: Prediction) -> None:
        if self._folders and not prediction.unreadable:
            self._labels[prediction.label, prediction.clip.path] = None
            self._moments += [(prediction.clip, each) for each in prediction.timeline if each.label != BACKGROUND]

    def write(self, runtime: Runtime) -> None:
        makers = {
            "clips": lambda drafts: self._clips(runtime, drafts),
            "subtitles": self._subtitles,
            "sort": self._links,
        }
        for kind, folder in self._folders.items():
            with folder.drafts() as drafts:
                folder.replace(makers[kind](drafts))

    def _clips(self, runtime: Runtime, drafts: Path) -> dict[Path, Path]:
        """Each event's folder has its moments, numbered from the surest as the timeline ranks them."""
        moments = sorted(self._moments, key=lambda pair: -pair[1].score)
        folders, ranks = _label_folders([moment.label for _, moment in moments]), Counter[str]()
        files, digits = dict[Path, Path](), max(len(str(len(moments))), 3)
        for number, (clip, (start, _, label, _)) in enumerate(moments):
            ranks[label] += 1
            name = f"{ranks[label]:0{digits}}_{safe_name(clip.path.stem)}_{int(start // 60)}m{int(start % 60):02}s.mp4"
            files[folders[label] / name] = drafts / f"{number}.mp4"
        tasks = [
            Task(clip.path, partial(_cut, clip, moment, draft.absolute()))
            for (clip, moment), draft in zip(moments, files.values(), strict=True)
        ]
        outcomes = progress(run_tasks(tasks, runtime.workers), len(tasks), "Cutting clips")
        for place, outcome in zip(list(files), outcomes, strict=True):
            if isinstance(outcome, UnreadableVideo):
                log.warning("left out the clip %s, from %s", place, outcome)
                del files[place]
        return files

    def _subtitles(self, drafts: Path) -> dict[Path, Path]:
        by_video = defaultdict(list)
        for clip, moment in self._moments:
            by_video[clip.path].append(moment)
        files = {}
        for number, video in enumerate(dict.fromkeys(path for _, path in self._labels)):
            files[self._subtitle_names[video]] = draft = drafts / str(number)
            draft.write_bytes(subtitles(sorted(by_video[video])))
        return files

    def _links(self, drafts: Path) -> dict[Path, Path]:
        folders = _label_folders([label for label, _ in self._labels])
        names = distinct(folders[label] / path.name for label, path in self._labels)
        for number, (_, video) in enumerate(self._labels):
            (drafts / str(number)).symlink_to(video, video.is_dir())
        return {name: drafts / str(number) for number, name in enumerate(names)}


def _cut(clip: Clip, moment: Segment, draft: Path) -> None:
    with blamed_on(draft.parents[1]):
        write_excerpt(clip.path, moment.start, moment.end, clip.fps, draft)


def _label_folders(labels: Sequence[str]) -> dict[str, Path]:
    """A label that is already a safe name keeps it, whichever other label would have become the same."""
    ordered = sorted(set(labels), key=lambda label: (safe_name(label) != label, label))
    return dict(zip(ordered, distinct(Path(safe_name(label)) for label in ordered), strict=True))


def _subtitle_names(videos: Sequence[Path]) -> dict[Path, Path]:
    """The files are laid out as the videos are, and named as players expect: `a/b.mp4` has `a/b.srt`."""
    paths = list(dict.fromkeys(videos))
    root, stems = os.path.commonpath([path.parent for path in paths]), Counter(path.with_suffix("") for path in paths)
    names = (path.with_name(f"{path.name if stems[path.with_suffix('')] > 1 else path.stem}.srt") for path in paths)
    return dict(zip(paths, distinct(name.relative_to(root) for name in names), strict=True))


def subtitles(moments: Sequence[Segment]) -> bytes:
    """A SubRip file with a caption for each moment.

    >>> subtitles([Segment(61.5, 3723.0, "fall", 0.934)]).decode().splitlines()
    ['1', '00:01:01,500 --> 01:02:03,000', 'fall (0.93)', '']
    """

    def time(seconds: float) -> str:
        whole, milliseconds = divmod(round(1000 * seconds), 1000)
        return f"{whole // 3600:02}:{whole // 60 % 60:02}:{whole % 60:02},{milliseconds:03}"

    return "".join(
        f"{number}\n{time(start)} --> {time(end)}\n{' '.join(label.translate(_INERT).split())} ({score:.2f})\n\n"
        for number, (start, end, label, score) in enumerate(moments, start=1)
    ).encode(errors="replace")
