"""The flags with which the paper's studies choose their data."""

from pathlib import Path

from absl import app, flags

from evjax.config.settings import Settings
from evjax.methods.rounds import Round, Study
from evjax.pipeline.execution.runtime import Runtime
from evjax.pipeline.jobs.compare import study_of, study_rounds
from evjax.pipeline.jobs.train import read_labelled
from evjax.pipeline.stages.corpus import encode_corpus
from evjax.pipeline.stages.opening import checked_events
from experiments import archives

SOURCE = flags.DEFINE_string("source", None, "A labelled set: videos or ready features.")
TARGET = flags.DEFINE_string("target", None, "Another, to split into labelled and test videos.")
ARCHIVE = flags.DEFINE_string("archive", None, "Instead: the distance_matrix.zip of Duan et al., or its folder.")
KODAK = flags.DEFINE_string("kodak", None, "Instead: the folder of kodak_distances.npz and kodak_splits.npz.")
SHOTS = flags.DEFINE_integer("shots", 3, "Labelled target videos for each event.")
ROUNDS = flags.DEFINE_integer("rounds", 5, "Random splits.")


def load(settings: Settings) -> tuple[Study, list[Round]]:
    if ARCHIVE.value:
        return archives.duan_archive(Path(ARCHIVE.value))
    if KODAK.value:
        return archives.kodak(Path(KODAK.value))
    if not (SOURCE.value and TARGET.value):
        raise app.UsageError("Give --source and --target, or --archive, or --kodak.")
    source, target = read_labelled(SOURCE.value, TARGET.value)
    events, runtime = checked_events(source, target), Runtime.of()
    study = study_of(encode_corpus(source, target, None, settings, runtime), events, settings, runtime)
    return study, study_rounds(study, SHOTS.value, ROUNDS.value, settings.seed)
