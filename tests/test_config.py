import pytest

from evjax import UserError, config
from evjax.config.settings import Settings


def settings_after(**changes):
    loaded = config.load()
    config.override(loaded, changes)
    return config.to_settings(loaded.to_dict())


def test_every_preset_loads_and_the_default_is_the_declared_one():
    assert all(config.to_settings(config.load(name).to_dict()) for name in config.presets())
    assert settings_after() == Settings()


def test_typed_values():
    settings = settings_after(**{"svm.c": "10", "pyramid.aligned": "False", "pyramid.levels": "(0, 1)"})
    assert (settings.svm.c, settings.pyramid.aligned, settings.pyramid.levels) == (10.0, False, (0, 1))


@pytest.mark.parametrize(
    ("name", "value", "message"),
    [
        ("svm.C", "1", "did you mean svm.c"),
        ("svm", "1", "no setting svm"),
        ("svm.c", "0", "above 0"),
        ("svm.c", "nan", "a number"),
        ("seed", "1.5", "a whole number"),
        ("method", "akml", "one of"),
        ("pyramid.levels", "", "a list of"),
        ("pyramid.levels", "0,3", "a list of"),
        ("pyramid.aligned", "maybe", "true or false"),
    ],
)
def test_bad_values_are_named(name, value, message):
    with pytest.raises(UserError, match=message):
        settings_after(**{name: value})


def config_file(folder, line):
    path = folder / "mine.py"
    path.write_text(f"import evjax\ndef get_config():\n    c = evjax.config.load()\n    {line}\n    return c\n")
    return path


def test_a_file_states_only_what_differs(tmp_path):
    assert config.load(config_file(tmp_path, "c.svm.c = 7")).svm.c == 7
    assert config.load(config_file(tmp_path, "c = type(c)({'seed': 4})")).svm.c == Settings().svm.c


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("c.svm.cost = 7", "mine.py, line 4.*cost"),
        ("c.unlock().sead = 1", "mine.py.*did you mean seed"),
        ("c = 1", "ConfigDict"),
    ],
)
def test_mistakes_in_a_file_are_one_line(tmp_path, line, message):
    with pytest.raises(UserError, match=message) as caught:
        config.load(config_file(tmp_path, line))
    assert "\n" not in str(caught.value)
