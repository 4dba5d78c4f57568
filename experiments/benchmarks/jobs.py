"""Times whole commands, stage by stage, on round 0 of a task, beginning with an empty cache.

python -m experiments.benchmarks.jobs --task=DIR [--config=NAME] [--videos=FILE,FILE]
python -m experiments.benchmarks.jobs --model=FILE --videos=FILE

A config that needs concepts takes the label of every other source clip as one.
"""

import tempfile
from collections.abc import Sequence
from pathlib import Path

from evjax.io.sets import read_set, table_bytes
from evjax.io.video import probe
from experiments.benchmarks.commands import decoding_floor, time_command
from experiments.common.command_line import Arguments, Parser, list_of, run
from experiments.datasets.lists import write_list


def print_row(name: str, *words: object, decoded: Sequence[Path] = ()) -> None:
    """Times one command and prints its row, with the time to decode the `decoded` videos alone."""
    took = time_command(*words)
    stages = sorted(took.stages.items(), key=lambda stage: -stage[1])
    shown = ", ".join(f"{stage} {seconds:.1f}" for stage, seconds in stages if seconds > max(took.seconds / 20, 0.05))
    floor = f"{decoding_floor(decoded):.1f}" if decoded else ""
    print(f"| {name} | {took.seconds:.1f} | {floor} | {took.gigabytes:.2f} | {shown} |", flush=True)


def time_task(args: Arguments, model: Path, folder: Path) -> None:
    """Prints a row for each job that a user would run on the task, in that order."""
    source, target, tests = (args.task / f"{name}.csv" for name in ("source", "target0", "test0"))
    source_clips, target_clips, unseen = (list(read_set(each).clips) for each in (source, target, tests))
    cache = "--cache", folder / "cache"
    learn = *args.config_flags, "--source", source, *cache
    train = ["train", *learn, "--out", model]
    if args.config.concepts.alone:
        mentions = [(clip.path, clip.labels[0]) for clip in source_clips[::2]]
        (folder / "concepts.csv").write_bytes(table_bytes(["path", "concept"], mentions))
        train += ["--concepts", folder / "concepts.csv"]
    out = "--out", folder / "predictions.csv", *cache

    print_row(
        "`train`, empty cache", *train, "--target", target, decoded=[clip.path for clip in source_clips + target_clips]
    )
    print_row("`predict`, none cached", "predict", model, tests, *out, decoded=[clip.path for clip in unseen])
    print_row("`predict`, all cached", "predict", model, tests, *out)
    print_row("`evaluate`, all cached", "evaluate", model, tests, "--out", folder / "evaluation", *cache)
    # `compare` learns no concepts, so with such a config it compares the other features.
    pool = write_list(folder / "pool.csv", target_clips + unseen)
    print_row(
        "`compare`, all cached",
        "compare",
        *learn,
        "--config.concepts.alone=false",
        "--target",
        pool,
        "--out",
        folder / "comparison",
    )
    print_row("`train`, one more label", *train, "--target", write_list(folder / "more.csv", target_clips + unseen[:1]))
    # One more byte makes it a video that the cache has not seen.
    (new := folder / unseen[1].path.name).write_bytes(unseen[1].path.read_bytes() + b"\0")
    print_row("`predict`, one new clip", "predict", model, new, *out)


def main(words: Sequence[str]) -> None:
    parser = Parser(__doc__, "default")
    parser.add_argument("--task", type=Path, help="a folder of lists, as for experiments.studies.tasks")
    parser.add_argument("--model", help="for --videos, in place of the task's model")
    parser.add_argument(
        "--videos", type=list_of(Path), default=[], help="long or large videos, whose timelines are timed"
    )
    args = parser.parse(words)
    if not (args.task or (args.model and args.videos)):
        parser.error("give --task, or --model and --videos")
    print("| Job | Seconds | Decoding alone | GB | Stages, seconds |\n|---|--:|--:|--:|---|")
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        if args.task:
            time_task(args, folder / "model.evjax", folder)
            print_row("`--help`", "--help")
        for video in args.videos:
            width, height, seconds = probe(video)
            outputs = "--out", folder / "predictions.csv", "--timeline", folder / "timeline.csv"
            command = "predict", args.model or folder / "model.evjax", video, *outputs, "--cache", folder / "cache"
            print_row(f"`predict --timeline`, {seconds:,.0f} s at {width} x {height}", *command, decoded=[video])


if __name__ == "__main__":
    run(main)
