"""Ways to use concepts, against the share of annotated videos and the detectors' noise.

python -m experiments.studies.concepts --folders=DIR,DIR [--shares=0.1,0.25] [--noises=0,0.2]

A folder has train.csv, concepts.csv, test.csv and test_concepts.csv. Both annotations have the columns
path,concept,start,end, with times in seconds. Results are means over the folders. Noise replaces that share of every
video's final concept scores with uniform random ones.
"""

import csv
import tempfile
from collections.abc import Mapping, Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from matplotlib.figure import Figure
from ml_collections import ConfigDict

import evjax
from evjax import ops
from evjax.io.sets import table_bytes
from evjax.records import Clip, Concepts, Model
from evjax.report.figures import new_figure
from evjax.studies import Round, compare_variants, load_study
from experiments.common.command_line import Parser, changed, list_of, run
from experiments.common.results import format_mean_std, publish
from experiments.datasets.lists import events_of

Annotation = Mapping[Path, Sequence[tuple[str, str, str]]]  # By video: each mention's concept, start and end.

_DENOISERS: dict[str, dict[str, object]] = {
    "raw scores, first detectors": {"concepts.denoise": "none", "concepts.relearn": False},
    "raw scores": {"concepts.denoise": "none"},
    "robust PCA": {"concepts.denoise": "rpca"},
    "constrained": {"concepts.denoise": "constrained"},
    "constrained, first detectors": {"concepts.relearn": False},
    "as published": {"concepts.relearn": False, "concepts.blend": 1.0},
}
_WAYS = ("low-level features", "annotated alone", *_DENOISERS)


def read_annotation(path: Path) -> Annotation:
    """The mentions of each video, under its resolved path."""
    mentions: dict[Path, list[tuple[str, str, str]]] = {}
    for row in csv.DictReader(path.read_text(encoding="utf-8").splitlines()):
        mentions.setdefault((path.parent / row["path"]).resolve(), []).append(
            (row["concept"], row["start"], row["end"])
        )
    return mentions


def thinned(annotation: Annotation, clips: Sequence[Clip], share: float) -> Annotation:
    """Keeps the annotation of that share of each event's videos."""
    kept: dict[Path, Sequence[tuple[str, str, str]]] = {}
    for event in events_of(clips):
        videos = [clip.path.resolve() for clip in clips if event in clip.labels]
        annotated = [video for video in videos if video in annotation]
        kept |= {video: annotation[video] for video in annotated[: round(share * len(videos))]}
    return kept


class ConceptTask:
    """One draw of the data. Its arrays have the training videos first, and then the test videos."""

    def __init__(self, folder: Path, config: ConfigDict, scratch: Path) -> None:
        self._folder, self._config, self._scratch = folder, config, scratch
        # Giving the training videos the source's place keeps the test videos out of the vocabularies.
        study = load_study(folder / "test.csv", folder / "train.csv", config=config)
        self.is_training = ~study.is_target
        self.clips = study.clips[: self.is_training.sum()]
        self._study = replace(study, is_target=np.ones_like(study.is_target), name_scores=None, without_source=None)

    def is_annotated(self, annotation: Annotation) -> np.ndarray:
        return self.is_training & [clip.path.resolve() in annotation for clip in self._study.clips]

    def test_map(self, scores: np.ndarray | None, labelled: np.ndarray) -> float:
        """The MAP of a classifier on concept scores or, with None, on the low-level features."""
        study = self._study
        if scores is not None:  # Like a model, it compares the scores' square roots.
            distances = np.asarray(ops.euclidean_distances(np.sign(scores) * np.sqrt(abs(scores))))
            study = replace(study, distances=distances[None], channels=("concepts",), channel_priors=None)
        split = Round(np.flatnonzero(labelled), np.flatnonzero(~self.is_training))
        return compare_variants(study, [split], {"": self._config}).maps.item()

    def detect(self, annotation: Annotation, config: ConfigDict) -> tuple[Concepts, np.ndarray]:
        """Trains detectors, and returns the model's concepts and the test videos' scores."""
        rows = [(clip.path, *each) for clip in self.clips for each in annotation.get(clip.path.resolve(), ())]
        (table := self._scratch / "concepts.csv").write_bytes(table_bytes(["path", "concept", "start", "end"], rows))
        model = evjax.train(self._folder / "train.csv", concepts=table, config=config)
        assert model.concepts
        tested = evjax.predict_each(model, self._folder / "test.csv")
        return model.concepts, np.array([prediction.concept_scores for prediction in tested])

    def recover(
        self, scores: np.ndarray, names: Sequence[str], annotation: Annotation, config: ConfigDict
    ) -> np.ndarray:
        """Cleans the training videos' rows of these concept scores, by handing them to `train` as ready features."""
        videos, labels = zip(
            *((row, label) for row, clip in enumerate(self.clips) for label in clip.labels), strict=True
        )
        rows, ready, table = list(videos), self._scratch / "scores.npz", self._scratch / "concepts.csv"
        groups = self._study.groups[rows]
        np.savez(ready, features_concepts=scores[rows], concepts=names, id=rows, label=labels, group=groups)
        mentions = [
            (row, concept)
            for row, clip in enumerate(self.clips)
            for concept, _, _ in annotation.get(clip.path.resolve(), ())
            if concept in names
        ]
        table.write_bytes(table_bytes(["path", "concept"], mentions))
        concepts = evjax.train(ready, concepts=table, config=config).concepts
        assert concepts
        return np.vstack([concepts.recovered_scores, scores[~self.is_training]])


def folder_maps(
    folder: Path, config: ConfigDict, shares: Sequence[float], noises: Sequence[float], scratch: Path
) -> dict[tuple[float, float], list[float]]:
    """The MAP of each way, by share and noise."""
    task, annotation = ConceptTask(folder, config, scratch), read_annotation(folder / "concepts.csv")
    low_level, ways = task.test_map(None, task.is_training), [changed(config, way) for way in _DENOISERS.values()]
    full, maps = len(annotation) / len(task.clips), {}
    for share in (*shares, full):
        kept = thinned(annotation, task.clips, share)
        detected = [task.detect(kept, way) for way in ways]
        raw = [np.vstack([concepts.training_scores, tested]) for concepts, tested in detected]
        cleaned = [np.vstack([concepts.recovered_scores, tested]) for concepts, tested in detected]
        by_noise = {0.0: (raw[0], cleaned)}
        for noise in noises if share == full else ():
            draws, names = (
                np.random.default_rng(config.seed).random((2, *raw[0].shape), np.float32),
                detected[0][0].names,
            )
            noisy = [np.where(draws[0] < noise, draws[1], scores) for scores in raw]
            by_noise[noise] = noisy[0], [task.recover(x, names, kept, way) for x, way in zip(noisy, ways, strict=True)]
        for noise, (first_scores, recovered) in by_noise.items():
            maps[share, noise] = [low_level, task.test_map(first_scores, task.is_annotated(kept))]
            maps[share, noise] += [task.test_map(scores, task.is_training) for scores in recovered]
    return maps


def timeline_accuracy(model: Model, folder: Path) -> float:
    """The share of the annotated time for which the timeline has the right concept."""
    truth, right, total = read_annotation(folder / "test_concepts.csv"), 0.0, 0.0
    for prediction in evjax.predict_each(model, folder / "test.csv", timeline=True):
        for concept, *times in truth.get(prediction.clip.path.resolve(), ()):
            start, end = map(float, times)
            found = (segment for segment in prediction.timeline if segment.label == concept)
            right += sum(max(min(end, segment.end) - max(start, segment.start), 0) for segment in found)
            total += end - start
    return right / total


def draw(maps: dict[tuple[float, float], np.ndarray], model: Model) -> Figure:
    """Plots MAP against the share and the noise, above one model's scores before and after recovery."""
    figure = new_figure(10, 8)
    (by_share, by_noise), matrices = figure.subplots(2, 2)
    full = max(share for share, _ in maps)
    for axes, label, points in (
        (by_share, "Share of annotated videos", {share: maps[share, noise] for share, noise in maps if not noise}),
        (
            by_noise,
            "Share of scores replaced by noise",
            {noise: maps[share, noise] for share, noise in maps if share == full},
        ),
    ):
        axes.plot(list(points), [100 * each.mean(0) for each in points.values()], marker="o", label=_WAYS)
        axes.set(xlabel=label, ylabel="MAP %")
    by_share.legend(frameon=False)
    order = sorted(range(len(model.videos)), key=lambda row: model.videos[row].labels)
    assert model.concepts
    stages = {"Before": model.concepts.training_scores, "After": model.concepts.recovered_scores}
    for axes, (title, scores) in zip(matrices, stages.items(), strict=True):
        axes.imshow(scores[order], aspect="auto", vmin=0, vmax=1, interpolation="nearest")
        axes.set(title=f"{title} recovery", xlabel="Concept", ylabel="Training video, by event")
    return figure


def main(words: Sequence[str]) -> None:
    parser = Parser(__doc__, "lowrank", publishes=True)
    parser.add_argument("--folders", type=list_of(Path), required=True, help="each holds one draw of the data")
    parser.add_argument("--shares", type=list_of(float), default="0.1,0.15", help="smaller annotated shares to try")
    parser.add_argument("--noises", type=list_of(float), default="0.1,0.2", help="shares of the scores to replace")
    args = parser.parse(words)
    folders = args.folders
    with tempfile.TemporaryDirectory() as scratch:
        runs = [folder_maps(folder, args.config, args.shares, args.noises, Path(scratch)) for folder in folders]
    maps = {key: np.array([each[key] for each in runs]) for key in runs[0]}
    models = [evjax.train(each / "train.csv", concepts=each / "concepts.csv", config=args.config) for each in folders]
    rows = [[f"{share:.0%}", f"{noise:.0%}", *map(format_mean_std, each.T)] for (share, noise), each in maps.items()]
    publish(args.out / "concepts", ["Annotated", "Noise", *_WAYS], rows, draw(maps, models[0]))
    tested = [evjax.evaluate(model, folder / "test.csv").map for model, folder in zip(models, folders, strict=True)]
    print(f"MAP through train and evaluate: {format_mean_std(np.array(tested))}")
    print(f"Timeline accuracy: {format_mean_std(np.array(list(map(timeline_accuracy, models, folders))))}")


if __name__ == "__main__":
    run(main)
