import sys

import pytest

from experiments.common.command_line import Parser, changed, run
from experiments.studies import priors


def test_settings_are_spelt_as_for_the_command():
    args = Parser("", "default").parse(["--config.svm.c=3", "--config", "amkl", "--config.seed", "2"])
    assert (args.config.method, args.config.svm.c, args.config.seed) == ("amkl", 3, 2)
    assert args.config_flags == ["--config=amkl", "--config.svm.c=3", "--config.seed=2"]
    assert (changed(args.config, {"svm.c": 5}).svm.c, args.config.svm.c) == (5, 3)


@pytest.mark.parametrize(
    ("words", "message"),
    [([], "give --source"), (["--config.svm.cc=1"], "did you mean svm.c"), (["--config.svm.c"], "needs a value")],
)
def test_a_mistake_is_one_line(words, message, monkeypatch, capsys):
    monkeypatch.setattr(sys, "argv", ["priors", *words])
    with pytest.raises(SystemExit, match="2"):
        run(priors.main)
    (line,) = capsys.readouterr().err.splitlines()
    assert message in line
