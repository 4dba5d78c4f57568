"""A user of `evjax.ops` never needs a name from one of its modules."""

import importlib
import inspect
import pkgutil
import re
import typing

import pytest

from evjax import ops

MODULES = [importlib.import_module(found.name) for found in pkgutil.walk_packages(ops.__path__, "evjax.ops.")]
DEFINED = {
    name: value
    for module in MODULES
    for name, value in vars(module).items()
    if callable(value) and getattr(value, "__module__", None) == module.__name__
}
PUBLIC = [name for name in ops.__all__ if callable(getattr(ops, name))]


def with_methods(name):
    value = getattr(ops, name)
    members = vars(value).items() if isinstance(value, type) else ()
    return [value, *(member for key, member in members if inspect.isfunction(member) and not key.startswith("_"))]


@pytest.mark.parametrize("name", PUBLIC)
def test_the_types_of_results_and_of_their_fields_are_exported(name):
    hints = [hint for value in with_methods(name) for hint in typing.get_type_hints(inspect.unwrap(value)).values()]
    types = {part.__name__ for hint in hints for part in (hint, *typing.get_args(hint)) if part in DEFINED.values()}
    assert types <= set(ops.__all__)


@pytest.mark.parametrize("name", PUBLIC)
def test_what_a_docstring_mentions_is_exported(name):
    text = "\n".join(value.__doc__ or "" for value in with_methods(name))
    code = " ".join(re.findall(r"`[^`]+`|>>> .*", text))
    # A name counts if it is called, or stands alone in backticks.
    mentioned = set(re.findall(r"(?<![.\w])\w+(?=\()|(?<=`)\w+(?=[`.])", code))
    assert mentioned & DEFINED.keys() <= set(ops.__all__)
