"""Times whole commands, stage by stage, on round 0 of a task, beginning with an empty cache.

python -m experiments.jobs --task=DIR [--config=NAME] [--videos=FILE,FILE]
python -m experiments.jobs --model=FILE --videos=FILE

A config that needs concepts takes the label of every other source clip as one.
"""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from absl import app, flags

import evjax
from evjax.io.sets import read_set
from evjax.io.sets.tables import table_bytes
from evjax.io.video import probe
from experiments import lists
from experiments.commands import decoding_floor, timed

TASK = flags.DEFINE_string("task", None, "A folder of lists, as for experiments.tasks.")
CONFIG = flags.DEFINE_string("config", "default", "A preset or a config file.")
MODEL = flags.DEFINE_string("model", None, "For --videos, in place of the task's model.")
VIDEOS = flags.DEFINE_list("videos", [], "Long or large videos, whose timelines are timed one by one.")


def row(name: str, *words: object, decoded: Sequence[Path] = ()) -> None:
    run = timed(*words)
    stages = sorted(run.stages.items(), key=lambda stage: -stage[1])
    shown = ", ".join(f"{stage} {seconds:.1f}" for stage, seconds in stages if seconds > max(run.seconds / 20, 0.05))
    floor = f"{decoding_floor(decoded):.1f}" if decoded else ""
    print(f"| {name} | {run.seconds:.1f} | {floor} | {run.gigabytes:.2f} | {shown} |", flush=True)


def time_task(task: Path, model: Path, folder: Path) -> None:
    source, target, tests = (task / f"{name}.csv" for name in ("source", "target0", "test0"))
    others, own, unseen = (list(read_set(each).clips) for each in (source, target, tests))
    cache = "--cache", folder / "cache"
    learn = "--config", CONFIG.value, "--source", source, *cache
    train = ["train", *learn, "--out", model]
    if evjax.config.load(CONFIG.value).concepts.alone:
        mentions = [(clip.path, clip.labels[0]) for clip in others[::2]]
        (folder / "concepts.csv").write_bytes(table_bytes(["path", "concept"], mentions))
        train += ["--concepts", folder / "concepts.csv"]
    out = "--out", folder / "predictions.csv", *cache

    row("`train`, empty cache", *train, "--target", target, decoded=[clip.path for clip in others + own])
    row("`predict`, none cached", "predict", model, tests, *out, decoded=[clip.path for clip in unseen])
    row("`predict`, all cached", "predict", model, tests, *out)
    row("`evaluate`, all cached", "evaluate", model, tests, "--out", folder, *cache)
    pool = lists.write(folder / "pool.csv", own + unseen)
    row("`compare`, all cached", "compare", *learn, "--target", pool, "--out", folder)
    row("`train`, one more label", *train, "--target", lists.write(folder / "more.csv", own + unseen[:1]))
    # One more byte makes it a video that the cache has not seen.
    (new := folder / unseen[1].path.name).write_bytes(unseen[1].path.read_bytes() + b"\0")
    row("`predict`, one new clip", "predict", model, new, *out)


def main(_: list[str]) -> None:
    print("| Job | Seconds | Decoding alone | GB | Stages, seconds |\n|---|--:|--:|--:|---|")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if TASK.value:
            time_task(Path(TASK.value), folder / "model.evjax", folder)
            row("`--help`", "--help")
        for video in map(Path, VIDEOS.value):
            width, height, seconds = probe(video)
            outputs = "--out", folder / "predictions.csv", "--timeline", folder / "timeline.csv"
            words = "predict", MODEL.value or folder / "model.evjax", video, *outputs, "--cache", folder / "cache"
            row(f"`predict --timeline`, {seconds:,.0f} s at {width} x {height}", *words, decoded=[video])


if __name__ == "__main__":
    app.run(main)
