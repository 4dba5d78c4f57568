"""Settings, and the config files that choose them."""

from evjax.config.checking import describe, to_settings
from evjax.config.loading import defaults, load, override, presets

__all__ = ["defaults", "describe", "load", "override", "presets", "to_settings"]
