"""Settings, and the config files that choose them."""

from evjax.config.checking import describe, to_settings
from evjax.config.loading import defaults, load, override, presets, split_settings
from evjax.config.settings import METHODS, Settings

__all__ = [
    "METHODS",
    "Settings",
    "defaults",
    "describe",
    "load",
    "override",
    "presets",
    "split_settings",
    "to_settings",
]
