"""Gives videos the ready features whose ids are their paths."""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

from evjax.errors import UserError, and_more
from evjax.io.paths import Locator, normal_form
from evjax.io.sets.reading import read_set
from evjax.records import Clip, VideoSet


def attach_ready(sets: Sequence[VideoSet], files: Sequence[str]) -> list[VideoSet]:
    """The sets, with each video's arrays from these .npz files. A set that is itself ready features stays as it is.

    An id is a path as its set gives it, or relative to the .npz or to the current folder.
    """
    if not files:
        return list(sets)
    rows: dict[Path | str, list[Clip]] = {}
    for file in files:
        if Path(file).suffix.lower() != ".npz":
            raise UserError(f"{file}: the setting ready.files takes .npz files")
        locators = Locator(Path(file).parent), Locator(Path())
        for row in read_set(file, labels=False).clips:
            keys: set[Path | str] = {normal_form(row.name), *(locator.locate(row.name)[0] for locator in locators)}
            for key in keys:
                rows.setdefault(key, []).append(row)

    def attached(videos: VideoSet) -> VideoSet:
        found = [rows.get(clip.path) or rows.get(normal_form(clip.name), []) for clip in videos.clips]
        arrays = [{name: array for row in matches for name, array in row.features.items()} for matches in found]
        names = set().union(*arrays)
        if lacking := [clip for clip, each in zip(videos.clips, arrays, strict=True) if not each or set(each) != names]:
            raise UserError(
                f"{', '.join(files)}: no id is the path of {lacking[0].name}{and_more(len(lacking))}; "
                "give its features with --config.ready.files"
            )
        if any(len({row.feature_rate for row in matches}) > 1 for matches in found):
            raise UserError(f"{', '.join(files)}: the features of one video must share one rate")
        clips = zip(videos.clips, arrays, found, strict=True)
        joined = (replace(clip, features=each, feature_rate=matches[0].feature_rate) for clip, each, matches in clips)
        return replace(videos, clips=tuple(joined))

    return [attached(videos) if videos.clips[0].has_video else videos for videos in sets]
