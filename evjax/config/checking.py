"""Checks values against their declarations, and freezes them into `Settings`."""

import dataclasses
import math
import numbers
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any

from ml_collections import ConfigDict

from evjax.config.settings import FEATURES, METHODS, Settings
from evjax.errors import UserError, near_match

_KINDS = {
    bool: (bool, "true or false"),
    int: (numbers.Integral, "a whole number"),
    float: (numbers.Real, "a number"),
    str: (str, "text"),
}


@dataclass(frozen=True)
class Declaration:
    """One setting, and the values that it may take."""

    name: str
    default: Any
    meaning: str
    choices: Collection[Any] = ()
    objects_with: str = ""  # An object that has this attribute may stand in for one of the choices.
    least: float = -math.inf
    above: float = -math.inf
    most: float = math.inf

    @property
    def kind(self) -> type:
        """The type of the value or, in a list, of each item."""
        return type((*self.default, "")[0] if isinstance(self.default, tuple) else self.default)

    @property
    def allowed(self) -> str:
        limits = (("at least", self.least), ("above", self.above), ("at most", self.most))
        bounds = [f"{words} {limit:,}" for words, limit in limits if math.isfinite(limit)]
        if isinstance(self.default, tuple):
            return f"a list of {', '.join(map(str, self.choices)) or 'texts'}"
        return f"one of {', '.join(self.choices)}" if self.choices else ", ".join([_KINDS[self.kind][1], *bounds])

    def refusal(self, value: Any) -> UserError:
        return UserError(f"the setting {self.name} must be {self.allowed}, not {value!r}")

    def _is_object(self, item: Any) -> bool:
        return hasattr(item, self.objects_with) and not isinstance(item, type)

    def _admits(self, item: Any) -> bool:
        if self._is_object(item):
            return True
        if not isinstance(item, _KINDS[self.kind][0]) or isinstance(item, bool) != (self.kind is bool):
            return False
        value: Any = item
        if self.choices:
            return value in self.choices
        return self.kind is str or (math.isfinite(value) and self.least <= value <= self.most and value > self.above)

    def checked(self, value: Any) -> Any:
        is_list = isinstance(self.default, tuple)
        items = tuple(value) if is_list and isinstance(value, list | tuple) else (value,)
        if not all(map(self._admits, items)) or (self.default and not items):
            raise self.refusal(value)
        typed = [item if self._is_object(item) else self.kind(item) for item in items]
        return tuple(item for at, item in enumerate(typed) if item not in typed[:at]) if is_list else typed[0]


def _declarations(section: Any, prefix: str) -> Iterator[Declaration]:
    for field in dataclasses.fields(section):
        value = getattr(section, field.name)
        if dataclasses.is_dataclass(value):
            yield from _declarations(value, f"{prefix}{field.name}.")
        else:
            yield Declaration(prefix + field.name, value, **field.metadata)


@cache
def declared() -> dict[str, Declaration]:
    return {declaration.name: declaration for declaration in _declarations(Settings(), "")}


def unknown_setting(name: str, origin: str = "") -> UserError:
    hint = near_match(name, declared()) or "; `evjax configs default` lists them"
    return UserError(f"{origin and origin + ': '}there is no setting {name}{hint}")


def flatten(values: Mapping[str, Any], origin: str = "", prefix: str = "") -> dict[str, Any]:
    """Checks nested values, and returns them by dotted name."""
    flat = {}
    for key, value in values.items():
        name = prefix + key
        if name in declared():
            flat[name] = declared()[name].checked(value)
        elif isinstance(value, Mapping):
            flat |= flatten(value, origin, f"{name}.")
        else:
            raise unknown_setting(name, origin)
    return flat


def _filled(section: Any, flat: Mapping[str, Any], prefix: str) -> Any:
    values = {
        key: _filled(old, flat, f"{prefix}{key}.") if dataclasses.is_dataclass(old) else flat.get(prefix + key, old)
        for key, old in vars(section).items()
    }
    return type(section)(**values)


def to_settings(values: Mapping[str, Any] | ConfigDict | Settings) -> Settings:
    """Checked settings from a config, or from nested or dotted values. What they leave out keeps its default."""
    if isinstance(values, Settings):
        return values
    return _filled(Settings(), flatten(values.to_dict() if isinstance(values, ConfigDict) else values), "")


def name_of(choice: Any) -> str:
    """The name of a feature or a method, whether it is given by name or as the user's own object."""
    if not (hasattr(choice, "encoder") or callable(choice)):
        return str(choice)
    return getattr(choice, "name", None) or getattr(choice, "__name__", type(choice).__name__)


def nested_values(settings: Settings, *, as_names: bool = False) -> dict[str, Any]:
    """The inverse of `to_settings`. With `as_names`, the user's own features and method become their names."""
    values = dataclasses.asdict(dataclasses.replace(settings, method="", features=()))
    if as_names:
        return values | {"method": name_of(settings.method), "features": list(map(name_of, settings.features))}
    return values | {"method": settings.method, "features": settings.features}


def model_settings(saved: Mapping[str, Any], custom_features: Sequence[Any] = ()) -> Settings:
    """A model's settings, with the user's own feature objects in place of their names. Predicting needs no method."""
    known = {name: name for name in FEATURES} | {feature.name: feature for feature in custom_features}
    if missing := [name for name in saved["features"] if name not in known]:
        raise UserError(
            f"the model needs your own feature {missing[0]!r}; give the config of its training with --config"
        )
    method = saved["method"] if saved["method"] in METHODS else Settings.method
    return to_settings({**saved, "method": method, "features": [known[name] for name in saved["features"]]})


def method_variants(settings: Settings, methods: Sequence[Any] | None = None) -> dict[str, Settings]:
    """The settings with each of these methods, or with every built-in one, by the method's name."""
    return {name_of(each): to_settings(nested_values(settings) | {"method": each}) for each in methods or METHODS}


def describe(values: Mapping[str, Any]) -> list[tuple[str, str, str]]:
    """Each setting's name, its value as one would type it, and its meaning."""
    rows = []
    for name, value in flatten(values).items():
        declaration = declared()[name]
        text = ",".join(map(name_of, value if isinstance(value, tuple) else [value]))
        choices = f" ({declaration.allowed})" if declaration.choices else ""
        rows.append((name, text.lower() if isinstance(value, bool) else text, declaration.meaning + choices))
    return rows
