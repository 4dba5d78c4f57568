"""The `evjax` command: arguments in, one pipeline call, a message out."""

import argparse
import logging
import shlex
import sys
from collections import Counter
from collections.abc import Callable, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any, NoReturn

from absl import app, flags
from absl.flags import argparse_flags

import evjax
from evjax.errors import UserError

if TYPE_CHECKING:
    from ml_collections import ConfigDict

    from evjax.records import Model, MomentMetrics
Arguments = argparse.Namespace

_JOINED = {"metavar": "SET", "nargs": "+", "action": "extend"}
_SETS = (
    "A SET is a video, a folder whose sub-folders name the events, "
    "a CSV with path and optional label, group, start and end, or an .npz of ready features."
)


def _config(args: Arguments, name: str | None = None) -> "ConfigDict":
    config = evjax.config.load(name or args.config)
    evjax.config.override(config, args.settings)
    evjax.config.to_settings(config.to_dict())  # Refuses a bad value now, before JAX is imported.
    return config


def _model_changes(args: Arguments) -> dict[str, Any]:
    """The `config` and `overrides` of a job that uses a trained model. The job checks them against the model."""
    return {"config": None if args.config is None else evjax.config.load(args.config), "overrides": args.settings}


def _runtime(args: Arguments) -> dict[str, Any]:
    from evjax.pipeline.execution.process import configure_process

    configure_process(args.cache)
    return {"cache": args.cache, "workers": args.workers, "cluster": args.cluster}


def _moment_counts(moments: "MomentMetrics") -> str:
    return f"found {moments.found:,} of {moments.spans:,}, with {moments.false_alarms:,} false alarms"


def _demo(args: Arguments) -> int:
    options = {"config": _config(args), **_runtime(args)}
    result = evjax.demo(args.out, **options)
    print("These videos are generated, so the figures show the pipeline at work, and nothing about real footage.")
    print(f"MAP from your labels alone: {result.target_only.map:.1%}")
    print(f"MAP adapted from the source: {result.adapted.map:.1%}")
    print(f"Report: {result.report}")
    if result.moments:
        print(f"In a long video: {_moment_counts(result.moments)}.")
        print(f"Its timeline: {Path(args.out, 'moments', 'report.html')}  Its clips: {Path(args.out, 'clips')}")
    return 0


def _train(args: Arguments) -> int:
    options = {"config": _config(args), **_runtime(args)}
    model = evjax.train(
        args.target,
        args.source,
        args.unlabeled,
        concepts=args.concepts,
        phrases=args.phrases,
        descriptions=args.descriptions,
        out=args.out,
        **options,
    )
    targets = sum(video.is_target for video in model.videos)
    counts = f"{targets:,} target and {len(model.videos) - targets:,} source videos"
    counts = f"words and {counts}" if args.descriptions and model.videos else counts if model.videos else "words alone"
    skipped = f", and skipped {len(model.skipped):,} unreadable" if model.skipped else ""
    print(f"Learned {', '.join(model.events)} from {counts}{skipped}. Model: {args.out}")
    _advise(model)
    return 0


def _advise(model: "Model") -> None:
    from evjax.methods import advice

    has_network = any("fingerprint" in vocabulary for vocabulary in model.vocabularies.values())
    has_videos = any(feature in model.vocabularies for feature in model.settings["features"])
    for line in filter(
        None, [advice.pile_conclusion(model), *advice.quality_lines(model, has_network or not has_videos)]
    ):
        print(line)


def _label(args: Arguments) -> int:
    def announce(address: str) -> None:
        print(f"Label at {address}\nEach answer goes straight into {args.labels}. Ctrl-C finishes.", flush=True)

    options = {"config": _config(args), "port": args.port, "on_ready": announce, **_runtime(args)}
    browse = not args.no_browser and sys.stdout.isatty()
    done = evjax.label(*args.sets, labels=args.labels, out=args.out, source=args.source, browse=browse, **options)
    print(f"{args.labels} has {done.answers:,} answers.")
    if done.model:
        print(f"Learned {', '.join(done.model.events)}. Model: {args.out}")
        _advise(done.model)
        print("To cut out what it finds:", shlex.join(["evjax", "predict", args.out, *args.sets, "--clips", "found"]))
    elif args.out:
        print("No answer shows an event yet, so there is no model. The same command resumes.")
    return 0


def _predict(args: Arguments) -> int:
    names = {"out": "Predictions", "timeline": "Timeline", "report": "Report"}
    names |= {"clips": "Clips", "subtitles": "Subtitles", "sort": "Links"}
    if not (outputs := {name: place for name in names if (place := getattr(args, name))}):
        raise UserError("say what to write: --out CSV, or any other output (see evjax predict --help)")
    options = {**_model_changes(args), **_runtime(args)}
    read = Counter(not each.unreadable for each in evjax.predict_each(args.model, *args.sets, **outputs, **options))
    places = "  ".join(f"{names[name]}: {place}" for name, place in outputs.items())
    print(f"Scored {read[True]:,} of {read.total():,} videos. {places}")
    return 1 if read[False] else 0


def _evaluate(args: Arguments) -> int:
    options = {**_model_changes(args), **_runtime(args)}
    evaluation = evjax.evaluate(args.model, args.set, out=args.out, **options)
    count = len(evaluation.measured)
    interval = "" if evaluation.map_interval is None else " ({:.1%} to {:.1%})".format(*evaluation.map_interval)
    print(f"MAP {evaluation.map:.1%}{interval}, accuracy {evaluation.accuracy:.1%} on {count:,} videos")
    if moments := evaluation.moments:
        print(f"Moments: {_moment_counts(moments)}; AP {moments.ap:.1%}, F1 {moments.f1:.1%}")
    print(f"Report: {Path(args.out, 'report.html')}")
    return 0


def _compare(args: Arguments) -> int:
    configs = {name: _config(args, name) for name in args.config or ["default"]}
    options = {"config": configs, "shots": args.shots, "rounds": args.rounds, **_runtime(args)}
    methods = args.methods and args.methods.replace(",", " ").split()
    comparison = evjax.compare(args.target, args.source, methods=methods, out=args.out, **options)
    for method, maps in zip(comparison.methods, 100 * comparison.maps, strict=True):
        print(f"{method:{max(map(len, comparison.methods))}}  MAP {maps.mean():5.1f} ± {maps.std():.1f}")
    print(f"Results: {args.out}")
    return 0


def _extract(args: Arguments) -> int:
    options = {"config": _config(args), **_runtime(args)}
    extracted = evjax.extract(*args.sets, **options)
    print(f"The cache has the features of {extracted.videos:,} videos.")
    return 1 if extracted.unreadable else 0


def _audit(args: Arguments) -> int:
    doubts = evjax.audit(args.model, out=args.out)
    print(f"{sum(each.doubt > 0.5 for each in doubts):,} of {len(doubts):,} source labels look wrong. List: {args.out}")
    return 0


def _suggest(args: Arguments) -> int:
    options = {**_model_changes(args), **_runtime(args)}
    suggestions = evjax.suggest(args.model, args.set, count=args.count, out=args.out, **options)
    print(f"Fill in the label column of these {len(suggestions):,}, and train again with --target YOURS {args.out}")
    return 0


def _search_text(args: Arguments) -> int:
    options = {"config": _config(args, args.config or "best"), **_runtime(args)}
    found = evjax.search_text(args.text, args.inputs[0], count=args.count, out=args.out, **options)
    for clip, score in found.matches[:10]:
        print(f"{score:5.2f}  {clip.name}  {clip.start:g} to {clip.end:g} s")
    print(f"Searched {found.searched:,} videos. Results: {args.out}")
    return 1 if found.unreadable else 0


def _search(args: Arguments) -> int:
    if len(args.inputs or ()) != (3 if args.text is None else 1):
        raise UserError('search takes either --text "WORDS" SET, or MODEL QUERY SET (see evjax search --help)')
    if args.text is not None:
        return _search_text(args)
    options = {**_model_changes(args), **_runtime(args)}
    found = evjax.search(*args.inputs, count=args.count, out=args.out, **options)
    for match in found.matches[:10]:
        print(f"{match.distance:.3f}  {match.clip.name}")
    print(f"Searched {found.searched:,} videos. Results: {args.out}")
    return 1 if found.unreadable else 0


def _cache(args: Arguments) -> int:
    folder, sizes = evjax.cache_sizes(args.cache)
    for kind, size in sizes.items():
        print(f"{kind:14}{size / 1e6:12,.1f} MB")
    if args.clear:
        evjax.clear_cache(args.cache)
    print(f"{'Cleared' if args.clear else 'In all':14}{sum(sizes.values()) / 1e6:12,.1f} MB in {folder}")
    from evjax.io.storage.eviction import LIMIT_VARIABLE, size_limit

    print(f"{'Its limit':14}{size_limit() / 1e6:12,.1f} MB, which {LIMIT_VARIABLE} sets")
    return 0


def _configs(args: Arguments) -> int:
    args.config = args.name or args.config
    if args.config is None and not args.settings:
        rows = list(evjax.config.presets().items())
    else:
        args.config = args.config or "default"
        settings = evjax.config.describe(_config(args).to_dict())
        rows = [(f"{name} = {value}", meaning) for name, value, meaning in settings]
    width = max(len(left) for left, _ in rows)
    print("\n".join(f"{left:{width}}  {right}" for left, right in rows))
    return 0


class _Parser(argparse_flags.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(**{**options, "inherited_absl_flags": None, "allow_abbrev": False})

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"evjax: {message} (see {self.prog} --help)\n")


def _parser() -> _Parser:
    parser = _Parser(prog="evjax", description="Recognise events in videos from very few labels.", epilog=_SETS)
    commands = parser.add_subparsers(metavar="COMMAND", required=True)

    def command(job: Callable[[Arguments], int], summary: str, *, learns: bool = False) -> Callable[..., Any]:
        sub = commands.add_parser(job.__name__.strip("_"), help=summary, description=summary, epilog=_SETS)
        sub.set_defaults(job=job)
        if learns:
            default = None if job is _configs else "default"
            hint = "a preset or a config file; change one setting with --config.NAME=VALUE"
            if job is _compare:
                sub.add_argument(
                    "--config", action="append", metavar="NAME|FILE", help=f"{hint}; repeat it for a sweep"
                )
            else:
                sub.add_argument("--config", default=default, metavar="NAME|FILE", help=hint)
        elif job in (_predict, _evaluate, _suggest, _search):
            hint = "the config of the training, if it has features of your own, or names files that have moved"
            sub.add_argument("--config", metavar="NAME|FILE", help=hint)
        if job is not _configs:
            sub.add_argument("--cache", metavar="DIR", help="default: $EVJAX_CACHE, or else ~/.cache/evjax")
        if job not in (_configs, _cache):
            hint = "the address or scheduler file of a Dask cluster, whose workers do the reading"
            sub.add_argument("--cluster", metavar="ADDRESS|FILE", help=hint)
            sub.add_argument("--workers", type=int, metavar="N", help="processes that read videos; default: one a core")
        return sub.add_argument

    add = command(_demo, "Generate some videos, and run the whole pipeline on them.", learns=True)
    add("--out", default="evjax-demo", metavar="DIR", help="for the videos, model and report; default: %(default)s")

    add = command(_label, "Label moments on a page in your browser, while a model learns from them.", learns=True)
    add("sets", nargs="+", metavar="SET", help="the unsorted videos")
    add("--labels", required=True, metavar="CSV", help="the list that gets each answer; its rows so far are kept")
    add("--out", metavar="MODEL", help="the model file to write, when you finish")
    add("--source", **_JOINED, help="plentiful, loosely labelled videos from elsewhere")
    add("--port", type=int, default=0, metavar="N", help="on this machine's loopback address; default: any free one")
    add("--no-browser", action="store_true", help="only print the page's address")

    add = command(_train, "Learn the events from labelled videos, or from words and unlabelled ones.", learns=True)
    add("--target", **_JOINED, help="your own labelled videos, about three for each event")
    add("--source", **_JOINED, help="plentiful, loosely labelled videos from elsewhere")
    add("--unlabeled", **_JOINED, help="more videos like your own; their labels are never read")
    add("--concepts", metavar="CSV", help="path,concept,start,end for some of the labelled videos")
    add("--phrases", metavar="FILE", help="instead, one concept on each line, with no annotation; needs --config best")
    hint = "label,description, in place of the events' names or even of their labelled videos; needs --config best"
    add("--descriptions", metavar="CSV", help=hint)
    add("--out", required=True, metavar="MODEL", help="the model file to write")

    add = command(_predict, "Score videos for every event.")
    add("model", metavar="MODEL")
    add("sets", nargs="+", metavar="SET")
    add("--out", metavar="CSV", help="one row for each video: path, label and the scores")
    add("--timeline", metavar="CSV", help="what happens when: path, start, end, label and score")
    add("--report", metavar="HTML", help="a page of the surest and the least sure videos of each label")
    add("--clips", metavar="DIR", help="each found moment as a video with its sound, in a folder for each event")
    add("--subtitles", metavar="DIR", help="a subtitle file for each video, with a caption at each moment")
    add("--sort", metavar="DIR", help="links to the videos, in a folder for each label; no original is moved")
    add = command(_evaluate, "Measure a model on labelled videos.")
    add("model", metavar="MODEL")
    add("set", metavar="SET")
    add("--out", required=True, metavar="DIR", help="for metrics.json, predictions.csv and report.html")

    add = command(_compare, "Run every method over random rounds of a labelled target set.", learns=True)
    add("--source", **_JOINED, help="plentiful, loosely labelled videos from elsewhere")
    add("--target", required=True, **_JOINED, help="your own labelled videos; each round tests on most of them")
    add(
        "--out", required=True, metavar="DIR", help="for metrics.json, results.csv, splits.csv, map.png and report.html"
    )
    add("--shots", type=int, default=3, metavar="K", help="labelled target videos an event; default: %(default)s")
    add("--rounds", type=int, default=5, metavar="N", help="random splits; default: %(default)s")
    add("--methods", metavar="A,B", help="default: all or, in a sweep, each config's own")

    add = command(_extract, "Fill the cache with the videos' features, for later jobs with this config.", learns=True)
    add("sets", nargs="+", metavar="SET")

    add = command(_audit, "List the source videos, likeliest wrong label first.")
    add("model", metavar="MODEL")
    add("--out", required=True, metavar="CSV", help="path, label, likely_label and doubt")

    add = command(_suggest, "Pick the videos that are most worth labelling next.")
    add("model", metavar="MODEL")
    add("set", metavar="SET")
    add("--count", type=int, default=10, metavar="N", help="default: %(default)s")
    add("--out", required=True, metavar="CSV", help="a list whose label column is left for you to fill")

    add = command(_search, "Find the moments that fit a text, or the videos nearest to a query video.")
    commands.choices["search"].usage = "%(prog)s (--text WORDS SET | MODEL QUERY SET) --out DIR [options]"
    # One argument each, and not a list, so that flags may come between them.
    add("inputs", action="append", metavar="MODEL", help="left out with --text").required = False
    add("inputs", action="append", metavar="QUERY", help="one video or a list of one; left out too").required = False
    add("inputs", action="append", metavar="SET").required = False
    add("--text", metavar="WORDS", help="what to look for, in English; needs no model, and downloads best's network")
    add("--count", type=int, default=10, metavar="N", help="default: %(default)s")
    add("--out", required=True, metavar="DIR", help="for results.csv and report.html")

    add = command(_cache, "Show how much room the cache takes.")
    add("--clear", action="store_true", help="and delete it; models do not need it")

    add = command(_configs, "List the presets, or show the value and meaning of each setting in one.", learns=True)
    add("name", nargs="?", metavar="NAME", help="a preset or a config file")
    return parser


def _parse(argv: Sequence[str]) -> Arguments:
    parser = _parser()
    try:
        settings, rest = evjax.config.split_settings(argv[1:])
    except UserError as error:
        parser.error(str(error))
    args = parser.parse_args(rest or ["--help"])
    if settings and "config" not in args:
        parser.error(f"--config.{next(iter(settings))} cannot be set here: this command takes no settings")
    args.settings = settings
    flags.FLAGS.mark_as_parsed()
    return args


class _ToStderr(logging.Handler):
    """Looks up `sys.stderr` for each line, since a progress bar replaces it to keep lines above itself."""

    def emit(self, record: logging.LogRecord) -> None:
        print(f"evjax: {record.getMessage()}", file=sys.stderr)


def main(args: Arguments) -> int:
    log = logging.getLogger("evjax")
    log.handlers, log.propagate = [_ToStderr()], False
    log.setLevel(logging.INFO)
    logging.getLogger().setLevel(logging.WARNING)  # absl lets through every library's notes.
    try:
        return args.job(args)
    except UserError as error:
        log.error(" ".join(str(error).splitlines()))
        return 2


def run() -> None:
    """Parses `sys.argv`, runs the job, and exits with its status. `evjax.__main__` looks after the process."""
    app.run(main, sys.argv, flags_parser=_parse)
