"""Runs the study of altered footage on tiny generated videos."""

import pytest

from evjax import UserError
from experiments.datasets.alterations import ALTERATIONS
from experiments.studies import footage
from tests.commands import SMALL
from tests.scenes import write_set


def test_every_alteration_gets_a_row(sets, tmp_path, capsys):
    footage.main([f"--train={sets.target}", f"--test={write_set(tmp_path, 1, 50)}", "--workers=1", *SMALL])
    rows = [line[2:-2].split(" | ") for line in capsys.readouterr().out.splitlines() if line.startswith("| ")]
    assert [row[0] for row in rows[1:]] == ["clean", *ALTERATIONS]
    assert all(0 <= float(row[1]) <= 100 for row in rows[1:])


def test_an_unknown_alteration_is_refused():
    with pytest.raises(UserError, match="no alteration is named fog"):
        footage.main(["--train=a", "--test=b", "--alterations=fog"])
