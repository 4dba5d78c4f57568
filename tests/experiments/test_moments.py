"""Composes long videos from tiny generated clips, and runs the study of moments on them."""

from evjax.io.sets import read_set
from experiments.datasets import compose
from experiments.studies import moments
from tests.commands import SMALL
from tests.scenes import write_set


def test_composed_videos_are_measured_with_both_kinds_of_label(tmp_path, capsys):
    events, ordinary = (write_set(tmp_path / name, 12, seed) for name, seed in (("events", 0), ("other", 500)))
    folder = tmp_path / "composed"
    compose.main([f"--events={events}", f"--ordinary={ordinary}", f"--folder={folder}", "--minutes=0.05"])
    assert [clip.is_span for clip in read_set(folder / "truth.csv").clips].count(False) == 1
    moments.main([f"--composed={folder}", *SMALL])
    rows = [line.split(" | ")[0] for line in capsys.readouterr().out.splitlines()[-2:]]
    assert rows == ["| composed, spans", "| composed, whole"]
