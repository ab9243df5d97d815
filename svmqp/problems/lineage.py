"""What a subclass changes of the stock model that it descends from."""

from __future__ import annotations

from functools import lru_cache
from inspect import get_annotations
from typing import Any

# A subclass may replace these and still be the same optimisation problem: they only name or show things.
HARMLESS = {"parameters", "places", "predictions", "score", "figures", "describe_rows", "name_places", "_settings"}


def is_built_in(model: type) -> bool:
    return model.__module__.partition(".")[0] == "svmqp"


def definer(model: type, name: str) -> type | None:
    """The class from which `model` has this member."""
    return next((parent for parent in model.__mro__ if name in vars(parent)), None)


@lru_cache
def stock_parent(model: type) -> Any:
    """The nearest class that vouches for a standard dual: a built-in one, or one that states its own. Or None."""
    if definer(model, "_standard_dual") is None:
        return None
    vouching = (parent for parent in model.__mro__ if is_built_in(parent) or "_standard_dual" in vars(parent))
    return next(parent for parent in vouching if definer(parent, "_standard_dual"))


@lru_cache
def overrides(model: type, parent: type) -> frozenset[str]:
    """The members of `parent` that `model` replaces. Its declarations may read any of them."""
    names = {name for each in model.__mro__ if each not in parent.__mro__ for name in vars(each)} - HARMLESS
    known = (name for name in names if not name.startswith(("__", "_abc")) and definer(parent, name))
    return frozenset(name for name in known if definer(model, name) is not definer(parent, name))


def added_fields(problem: object) -> dict[str, Any]:
    """The attributes that a subclass has set beside the built-in ones, without what it has only cached."""
    model = type(problem)
    declared = {name for parent in filter(is_built_in, model.__mro__) for name in get_annotations(parent)}
    return {
        name: value
        for name, value in vars(problem).items()
        if name not in declared and (name == "costs" or not hasattr(getattr(model, name, None), "__get__"))
    }
