"""Ways to use concepts, against the share of annotated videos and the detectors' noise.

python -m experiments.concepts --folders=DIR,DIR [--shares=0.1,0.25] [--noises=0,0.2]

A folder has train.csv, concepts.csv, test.csv and test_concepts.csv. Results are means over the folders. Noise
replaces that share of every video's final concept scores with uniform random ones.
"""

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import numpy as np
from absl import app, flags
from matplotlib.figure import Figure

import evjax
from evjax import ops
from evjax.io.sets import read_set
from evjax.io.sets.annotation import read_annotation
from evjax.methods.concepts import recovery
from evjax.methods.rounds import Round, Study, compare_methods, label_matrix
from evjax.pipeline.execution.runtime import Runtime
from evjax.pipeline.stages.concepts.annotation import Annotation, read_concepts
from evjax.pipeline.stages.concepts.scores import detect
from evjax.pipeline.stages.corpus import encode_corpus
from evjax.pipeline.stages.descriptors import group_numbers
from evjax.pipeline.stages.distances import all_distances
from evjax.pipeline.stages.opening import events_of
from evjax.records import Clip, Mention, Model
from evjax.report.figures import new_figure
from experiments import options

FOLDERS = flags.DEFINE_list("folders", None, "Each holds one draw of the data.", required=True)
SHARES = flags.DEFINE_list("shares", "0.1,0.15", "Smaller shares of annotated training videos to try.")
NOISES = flags.DEFINE_list("noises", "0.1,0.2", "Shares of the scores to replace.")
_DENOISERS = {
    "raw scores, first detectors": {"concepts__denoise": "none", "concepts__relearn": "false"},
    "raw scores": {"concepts__denoise": "none"},
    "robust PCA": {"concepts__denoise": "rpca"},
    "constrained": {"concepts__denoise": "constrained"},
    "constrained, first detectors": {"concepts__relearn": "false"},
    "as published": {"concepts__relearn": "false", "concepts__blend": "1"},
}
_WAYS = ("low-level features", "annotated alone", *_DENOISERS)


def thinned(annotation: Annotation, clips: list[Clip], share: float) -> Annotation:
    """Keeps the annotation of that share of each event's videos."""
    kept: dict[Path | str, Sequence[Mention]] = {}
    for event in events_of(clips):
        own = [clip for clip in clips if event in clip.labels]
        annotated = [clip.key for clip in own if clip.key in annotation.mentions]
        kept |= {key: annotation.mentions[key] for key in annotated[: round(share * len(own))]}
    return annotation._replace(mentions=kept)


def run(folder: Path) -> dict[tuple[float, float], list[float]]:
    """The MAP of each way, by share and noise."""
    settings, runtime = options.settings("lowrank"), Runtime.of()
    train, tests = read_set(folder / "train.csv"), read_set(folder / "test.csv")
    annotation, events = read_concepts(folder / "concepts.csv", [train], settings, runtime), events_of(train.clips)
    # The source's place keeps the test videos out of the vocabularies; `detect` reads no label.
    corpus = encode_corpus(train, tests, None, settings, runtime)
    assert annotation and corpus.source
    videos, is_test = corpus.labelled_videos
    labels, groups = label_matrix([video.clip.labels for video in videos], events), group_numbers(videos)

    def test_map(distances: np.ndarray, labelled: np.ndarray) -> float:
        study = Study(distances, (), events, labels, np.ones(len(videos), bool), groups)
        return compare_methods(
            study, [Round(np.flatnonzero(labelled), np.flatnonzero(is_test))], {"": settings}
        ).maps.item()

    def concept_map(scores: np.ndarray, labelled: np.ndarray) -> float:
        return test_map(np.asarray(ops.euclidean_distances(recovery.as_feature(scores)))[None], labelled)

    sets = [each.channels for each in corpus.labelled]
    low_level = test_map(all_distances(sets, corpus.metrics, settings.pyramid, runtime.cache), ~is_test)
    corpus = replace(corpus, source=None, target=corpus.source, unlabeled=corpus.target)
    full, maps = len(annotation.mentions) / len(train.clips), {}
    for share in (*map(float, SHARES.value), full):
        kept = thinned(annotation, list(train.clips), share)
        presence = kept.presence(train.clips)
        annotated = np.isin(np.arange(len(videos)), np.flatnonzero(presence.any(1)))
        ways = [options.settings("lowrank", **way) for way in _DENOISERS.values()]
        detected = [detect(corpus, kept, events, way, runtime) for way in ways]
        maps[share, 0.0] = [low_level, concept_map(detected[0].raw, annotated)]
        maps[share, 0.0] += [concept_map(each.cleaned, ~is_test) for each in detected]
        for noise in map(float, NOISES.value if share == full else ()):
            draws = np.random.default_rng(settings.seed).random((2, *detected[0].raw.shape), np.float32)
            noisy = [np.where(draws[0] < noise, draws[1], each.raw) for each in detected]
            maps[share, noise] = [low_level, concept_map(noisy[0], annotated)]
            for way, raw in zip(ways, noisy, strict=True):
                known = recovery.ScoredVideos(raw[~is_test], presence, labels[:, ~is_test], groups[~is_test])
                cleaned = recovery.clean(known, way.concepts.blend, recovery.choose_weights(known, way))
                maps[share, noise].append(concept_map(np.vstack([cleaned.scores, raw[is_test]]), ~is_test))
    return maps


def timeline_accuracy(model: Model, folder: Path) -> float:
    """The share of the annotated time for which the timeline has the right concept."""
    predictions = evjax.predict(model, folder / "test.csv", timeline=True)
    truth = read_annotation(folder / "test_concepts.csv", predictions.clips)
    right = total = 0.0
    for clip, segments in zip(predictions.clips, predictions.timelines, strict=True):
        for concept, start, end, *_ in truth.get(clip.key, ()):
            assert end is not None
            right += sum(
                max(min(end, each.end) - max(start, each.start), 0) for each in segments if each.label == concept
            )
            total += end - start
    return right / total


def draw(maps: dict[tuple[float, float], np.ndarray], model: Model) -> Figure:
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
    for axes, (title, name) in zip(
        matrices, {"Before": "concept_scores", "After": "recovered_scores"}.items(), strict=True
    ):
        axes.imshow(model.details[name][order], aspect="auto", vmin=0, vmax=1, interpolation="nearest")
        axes.set(title=f"{title} recovery", xlabel="Concept", ylabel="Training video, by event")
    return figure


def main(_: list[str]) -> None:
    folders = list(map(Path, FOLDERS.value))
    runs = list(map(run, folders))
    maps = {key: np.array([each[key] for each in runs]) for key in runs[0]}
    models = [
        evjax.train(each / "train.csv", concepts=each / "concepts.csv", config=options.config("lowrank"))
        for each in folders
    ]
    rows = [[f"{share:.0%}", f"{noise:.0%}", *map(options.spread, each.T)] for (share, noise), each in maps.items()]
    options.publish("concepts", ["Annotated", "Noise", *_WAYS], rows, draw(maps, models[0]))
    tested = [evjax.evaluate(model, folder / "test.csv").map for model, folder in zip(models, folders, strict=True)]
    print(f"MAP through train and evaluate: {options.spread(np.array(tested))}")
    print(f"Timeline accuracy: {options.spread(np.array(list(map(timeline_accuracy, models, folders))))}")


if __name__ == "__main__":
    app.run(main)
