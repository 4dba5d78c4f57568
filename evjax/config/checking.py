"""Checks values against their declarations, and freezes them into `Settings`."""

import dataclasses
import math
import numbers
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cache
from typing import Any

from evjax.config.settings import Settings
from evjax.errors import UserError, near_match

_KINDS = {
    bool: (bool, "true or false"),
    int: (numbers.Integral, "a whole number"),
    float: (numbers.Real, "a number"),
    str: (str, "text"),
}


@dataclass(frozen=True)
class Declaration:
    name: str
    default: Any
    meaning: str
    choices: tuple[Any, ...] = ()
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

    def _admits(self, item: Any) -> bool:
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
        return tuple(dict.fromkeys(map(self.kind, items))) if is_list else self.kind(value)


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


def to_settings(values: Mapping[str, Any]) -> Settings:
    """Checked settings from nested values; what they leave out keeps its default."""
    return _filled(Settings(), flatten(values), "")


def describe(values: Mapping[str, Any]) -> list[tuple[str, str, str]]:
    """Each setting's name, its value as one would type it, and its meaning."""
    rows = []
    for name, value in flatten(values).items():
        declaration = declared()[name]
        text = ",".join(map(str, value)) if isinstance(value, tuple) else str(value)
        choices = f" ({declaration.allowed})" if declaration.choices else ""
        rows.append((name, text.lower() if isinstance(value, bool) else text, declaration.meaning + choices))
    return rows
