"""The flags that the studies share: their settings, and where their table and figure go."""

from collections.abc import Iterable, Sequence
from pathlib import Path

import numpy as np
from absl import flags
from matplotlib.figure import Figure
from ml_collections import ConfigDict

import evjax
from evjax.config.settings import Settings
from evjax.io.storage.atomic import write_files
from evjax.report.figures import png

CONFIG = flags.DEFINE_string("config", None, "A preset or a config file.")
CHANGES = flags.DEFINE_multi_string("set", [], "NAME=VALUE changes one setting; may be repeated.")
OUT = flags.DEFINE_string("out", "results", "The folder for the table and the figure.")


def config(default: str = "default", **changes: str) -> ConfigDict:
    """The flags' config. `changes` have the last word, and spell a dot as two underscores."""
    chosen = evjax.config.load(CONFIG.value or default)
    evjax.config.override(chosen, {name: value for name, _, value in (each.partition("=") for each in CHANGES.value)})
    evjax.config.override(chosen, {name.replace("__", "."): value for name, value in changes.items()})
    return chosen


def settings(default: str = "amkl", **changes: str) -> Settings:
    return evjax.config.to_settings(config(default, **changes).to_dict())


def spread(shares: np.ndarray) -> str:
    return f"{100 * shares.mean():.1f} ± {100 * shares.std():.1f}"


def publish(name: str, header: Sequence[str], rows: Iterable[Sequence[object]], figure: Figure) -> None:
    """Prints a Markdown table, and writes it and the figure."""
    table = "".join(f"| {' | '.join(map(str, row))} |\n" for row in (header, ["---"] * len(header), *rows))
    write_files({Path(OUT.value, f"{name}.md"): table.encode(), Path(OUT.value, f"{name}.png"): png(figure)})
    print(table)
