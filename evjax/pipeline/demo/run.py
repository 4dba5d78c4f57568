"""The whole pipeline on generated videos."""

from pathlib import Path
from typing import Any, NamedTuple

from evjax.io.storage.model_file import MODEL
from evjax.io.storage.outputs import Outputs
from evjax.methods.fitting import learns_from_windows
from evjax.pipeline.demo.videos import write_long_video, write_sets
from evjax.pipeline.jobs.evaluate import evaluate
from evjax.pipeline.jobs.predict import predict
from evjax.pipeline.jobs.train import train
from evjax.pipeline.outputs import kinds
from evjax.pipeline.stages.opening import Config, Location, load_settings, within
from evjax.records import Evaluation, MomentMetrics


class Demo(NamedTuple):
    target_only: Evaluation
    adapted: Evaluation
    report: Path
    moments: MomentMetrics | None = None  # Of the long video; None for a method that does not learn from windows.


def demo(out: Location = "evjax-demo", *, config: Config = "default", **runtime: Any) -> Demo:
    """Renders two domains of videos into `out`, and learns from them with and without the source.

    It then finds the events in a long video, and exports them as clips. `runtime` takes the `cache`,
    `workers` and `cluster` of `train`.
    """
    folder = Path(out)
    Outputs(within(folder, {"model.evjax": MODEL, **kinds.EVALUATION}))
    settings = load_settings(config)
    source, target, tests, annotation = write_sets(folder, settings.seed)
    concepts = annotation if settings.concepts.alone else None
    model = train(target, source, tests, concepts=concepts, config=config, out=folder / "model.evjax", **runtime)
    target_only = evaluate(train(target, concepts=concepts, config=config, **runtime), tests, **runtime)

    note = f"These videos are generated. Without the source, the MAP is {target_only.map:.1%}."
    found = Demo(target_only, evaluate(model, tests, out=folder, note=note, **runtime), folder / "report.html")
    if concepts or not learns_from_windows(settings):
        return found

    video, truth = write_long_video(folder, settings.seed)
    finder = train(target, source, video, config=config, **runtime)
    predict(finder, video, clips=folder / "clips", **runtime)
    scanned = evaluate(finder, truth, out=folder / "moments", note="This video is generated.", **runtime)
    return found._replace(moments=scanned.moments)
