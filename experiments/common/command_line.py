"""Reads a program's flags, with settings spelt `--config.a.b=v` as for the `evjax` command."""

import argparse
import copy
import sys
from collections.abc import Callable, Mapping, Sequence
from pathlib import Path
from typing import Any, NoReturn, TypeVar

from ml_collections import ConfigDict

import evjax

T = TypeVar("T")
Arguments = argparse.Namespace


class Parser(argparse.ArgumentParser):
    """The parser of one program.

    Args:
        description: The program's docstring.
        preset: The default of `--config`. Without one, the program takes no settings.
        publishes: Whether it writes a table and a figure, and so takes `--out`.
    """

    def __init__(self, description: str | None, preset: str | None = None, *, publishes: bool = False) -> None:
        super().__init__(
            description=description, formatter_class=argparse.RawDescriptionHelpFormatter, allow_abbrev=False
        )
        self._has_settings = preset is not None
        if preset:
            hint = "a preset or a config file; change one setting with --config.NAME=VALUE; default: %(default)s"
            self.add_argument("--config", dest="config_name", default=preset, metavar="NAME|FILE", help=hint)
        if publishes:
            self.add_argument("--out", type=Path, default="results", help="the folder for the table and the figure")

    def parse(self, words: Sequence[str]) -> Arguments:
        """Returns the flags. With a preset, `config` is the changed config, and `config_flags` repeat it as words."""
        if not self._has_settings:
            return self.parse_args(words)
        changes, rest = evjax.config.split_settings(words)
        args = self.parse_args(rest)
        args.config = evjax.config.load(args.config_name)
        evjax.config.override(args.config, changes)
        evjax.config.to_settings(args.config)  # Refuses a bad value before any long work.
        args.config_flags = [f"--config={args.config_name}", *(f"--config.{a}={b}" for a, b in changes.items())]
        return args


def list_of(kind: Callable[[str], T]) -> Callable[[str], list[T]]:
    """The type of a flag whose values are separated by commas."""

    def comma_separated(text: str) -> list[T]:
        return [kind(item) for item in text.split(",") if item]

    return comma_separated


def changed(config: ConfigDict, changes: Mapping[str, Any]) -> ConfigDict:
    """A copy of a config, with other values for these dotted names."""
    variant = copy.deepcopy(config)
    variant.update_from_flattened_dict(changes)
    return variant


def method_variants(config: ConfigDict, methods: Sequence[str] | None = None) -> dict[str, ConfigDict]:
    """The config with each of these methods, or with every built-in one, by the method's name."""
    return {method: changed(config, {"method": method}) for method in methods or evjax.config.METHODS}


def run(main: Callable[[Sequence[str]], int | None]) -> NoReturn:
    """Runs a program on the process's arguments, and reports a user's mistake in one line."""
    try:
        sys.exit(main(sys.argv[1:]))
    except evjax.UserError as error:
        print(error, file=sys.stderr)
        sys.exit(2)
