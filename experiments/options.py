"""The flags with which every study chooses its settings."""

from absl import flags
from ml_collections import ConfigDict

import evjax

CONFIG = flags.DEFINE_string("config", None, "A preset or a config file.")
CHANGES = flags.DEFINE_multi_string("set", [], "NAME=VALUE changes one setting; may be repeated.")


def config(default: str = "default") -> ConfigDict:
    chosen = evjax.config.load(CONFIG.value or default)
    evjax.config.override(chosen, {name: value for name, _, value in (each.partition("=") for each in CHANGES.value)})
    return chosen
