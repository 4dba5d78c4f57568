"""The whole pipeline on generated videos."""

from pathlib import Path
from typing import Any, NamedTuple

from evjax.io.storage.model_file import MODEL
from evjax.io.storage.outputs import Outputs
from evjax.pipeline.demo.videos import write_sets
from evjax.pipeline.jobs.evaluate import evaluate
from evjax.pipeline.jobs.train import train
from evjax.pipeline.outputs import kinds
from evjax.pipeline.stages.opening import Config, Location, load_settings, within
from evjax.records import Evaluation


class Demo(NamedTuple):
    target_only: Evaluation
    adapted: Evaluation
    report: Path


def demo(out: Location = "evjax-demo", *, config: Config = "default", **runtime: Any) -> Demo:
    """Renders two domains of videos into `out`, and learns from them with and without the source.

    `runtime` takes the `cache`, `workers` and `cluster` of `train`.
    """
    folder = Path(out)
    Outputs(within(folder, {"model.evjax": MODEL, **kinds.EVALUATION}))
    settings = load_settings(config)
    source, target, tests, annotation = write_sets(folder, settings.seed)
    concepts = annotation if settings.concepts.alone else None
    model = train(target, source, tests, concepts=concepts, config=config, out=folder / "model.evjax", **runtime)
    target_only = evaluate(train(target, concepts=concepts, config=config, **runtime), tests, **runtime)

    note = f"These videos are generated. Without the source, the MAP is {target_only.map:.1%}."
    return Demo(target_only, evaluate(model, tests, out=folder, note=note, **runtime), folder / "report.html")
