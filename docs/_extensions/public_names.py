"""What is public. The reference shows it, and the tests hold its docstrings to the rules."""

import inspect
import re
from functools import cache, cached_property
from importlib import import_module
from pkgutil import resolve_name
from typing import Any

MODULES = [
    "svmqp",
    *(f"svmqp.{name}" for name in ["kernels", "losses", "plots", "estimators", "analysis", "teaching", "widgets"]),
]
# The modules of these are otherwise private.
SINGLES = ["svmqp.analysis.fitted.problems_of", "svmqp.cli.files.read_data", "svmqp.errors.Witness"]


@cache
def public_names() -> dict[str, Any]:
    """Each public class and function, under the first of its public paths."""
    paths = [f"{module}.{name}" for module in MODULES for name in import_module(module).__all__]
    found: dict[str, Any] = {}
    for path in paths + SINGLES:
        value = resolve_name(":".join(path.rsplit(".", 1)))
        if callable(value) and value not in found.values():
            found[path] = value
    return found


def our_classes(kind: type) -> list[type]:
    """A class and its bases, but for those of other libraries."""
    return [base for base in kind.__mro__ if base.__module__.startswith("svmqp")]


def public_members(kind: type) -> dict[str, Any]:
    """The methods and properties that svmqp gives a class, inherited ones included."""
    ours = reversed(our_classes(kind))
    members = {name: value for base in ours for name, value in vars(base).items() if not name.startswith("_")}
    return {name: value for name, value in sorted(members.items()) if is_method(value) or is_property(value)}


def is_property(member: object) -> bool:
    return isinstance(member, property | cached_property)


def is_method(member: object) -> bool:
    """scikit-learn's `available_if` wraps a method in an object, as `classmethod` does."""
    return inspect.isfunction(inspect.unwrap(member))


def sections(docstring: str | None) -> dict[str, list[str]]:
    """The entries of each section of a docstring in NumPy's style. An entry is a line and those indented under it."""
    _, *parts = re.split(r"^(\w[\w ]*)\n-{3,}\n", inspect.cleandoc(docstring or ""), flags=re.MULTILINE)
    entries = (re.findall(r"^\S.*(?:\n+ .*)*", body, flags=re.MULTILINE) for body in parts[1::2])
    return dict(zip(parts[::2], entries, strict=True))


def names_in(entry: str) -> set[str]:
    """An entry may describe several names, as in `X, y`."""
    return set(re.findall(r"\w+", entry.splitlines()[0].partition(" :")[0]))


def described(docstring: str | None, *titles: str) -> set[str]:
    """The names that have an entry in these sections."""
    return {name for title in titles for entry in sections(docstring).get(title, []) for name in names_in(entry)}
