"""Builds ConfigDicts: from the defaults, a preset, a file, or text typed on the command line."""

import runpy
import traceback
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any

from ml_collections import ConfigDict

from evjax.config.checking import declared, flatten, nested_values, unknown_setting
from evjax.config.settings import Settings
from evjax.errors import UserError, near_match

_PACKAGE = Path(__file__).resolve().parents[1]
_PRESETS = _PACKAGE / "_configs" if (_PACKAGE / "_configs").is_dir() else _PACKAGE.parent / "configs"
_SETTING = "--config."
_BOOLEANS = {"true": True, "yes": True, "1": True, "false": False, "no": False, "0": False}


def defaults() -> ConfigDict:
    """Every setting at its default, locked so that a misspelt name fails."""
    return ConfigDict(nested_values(Settings()), type_safe=False).lock()


def presets() -> dict[str, str]:
    """The name and summary of each preset."""
    files = sorted(_PRESETS.glob("*.py"))
    return {file.stem: runpy.run_path(str(file))["get_config"].__doc__.splitlines()[0] for file in files}


def load(name: str | Path = "default") -> ConfigDict:
    """Runs `get_config()` of a preset, or of a Python file."""
    known = {file.stem: file for file in _PRESETS.glob("*.py")}
    path = known.get(str(name), Path(name))
    if not path.is_file():
        hint = near_match(str(name), known) or f"; the presets are {', '.join(sorted(known))}"
        raise UserError(f"{name}: no such preset or config file{hint}")
    try:
        config = runpy.run_path(str(path)).get("get_config", lambda: None)()
    except UserError:
        raise
    except Exception as error:  # The file is the user's program, so any failure in it is theirs to mend.
        lines = [frame.lineno for frame in traceback.extract_tb(error.__traceback__) if frame.filename == str(path)]
        place = f"{path}, line {lines[-1]}" if lines else path
        raise UserError(f"{place}: {' '.join(str(error).split())}") from None
    if not isinstance(config, ConfigDict):
        raise UserError(f"{path}: a config file must define get_config(), which returns a ConfigDict")
    merged = defaults()
    merged.update_from_flattened_dict(flatten(config.to_dict(), origin=str(path)))
    return merged


def split_settings(words: Iterable[str]) -> tuple[dict[str, str], list[str]]:
    """Separates a command line into the changes that `override` takes, and the other words.

    >>> split_settings(["--config=amkl", "--config.svm.c=10", "--config.seed", "1"])
    ({'svm.c': '10', 'seed': '1'}, ['--config=amkl'])
    """
    changes, rest, remaining = {}, [], iter(words)
    for word in remaining:
        if word == "--":
            rest += [word, *remaining]
        elif word.startswith(_SETTING):
            name, equals, value = word.removeprefix(_SETTING).partition("=")
            changes[name] = value if equals else next(remaining, "--")
            if changes[name].startswith("--"):
                raise UserError(f"{word} needs a value, as in {word}=VALUE")
        else:
            rest.append(word)
    return changes, rest


def _parse(text: str, like: Any) -> Any:
    if isinstance(like, tuple):
        items = [item.strip(" '\"") for item in text.strip("()[] ").split(",")]
        return tuple(_parse(item, like[0] if like else "") for item in items if item)
    return _BOOLEANS[text.strip().lower()] if isinstance(like, bool) else type(like)(text)


def override(config: ConfigDict, changes: Mapping[str, str]) -> None:
    """Applies changes such as `{"svm.c": "10"}` in place."""
    known = declared()
    for name, text in changes.items():
        if name not in known:
            raise unknown_setting(name)
        try:
            value = _parse(text, known[name].default)
        except (KeyError, ValueError):
            raise known[name].refusal(text) from None
        config.update_from_flattened_dict({name: value})
