"""What a user's subclass changes of the stock model that it descends from, and so how it may be solved."""

from __future__ import annotations

from functools import lru_cache
from inspect import get_annotations
from typing import TYPE_CHECKING

from svmqp.errors import InputError

if TYPE_CHECKING:
    from svmqp.problems.base import Problem

# A subclass may replace these and still be the same optimisation problem: they only name or show things.
HARMLESS = {"parameters", "_places", "_predictions", "_score", "figures", "describe_rows", "_name_places", "_settings"}


def is_built_in(model: type | None) -> bool:
    return model is not None and model.__module__.partition(".")[0] == "svmqp"


def definer(model: type, name: str) -> type | None:
    """The class from which `model` has this member."""
    return next((parent for parent in model.__mro__ if name in vars(parent)), None)


@lru_cache
def stock_parent(model: type) -> type | None:
    """The nearest class that vouches for a standard dual: a built-in one, or one that states its own."""
    parents = (parent for parent in model.__mro__ if definer(parent, "_standard_dual"))
    return next((parent for parent in parents if is_built_in(parent) or "_standard_dual" in vars(parent)), None)


@lru_cache
def _replaced(model: type) -> frozenset[str]:
    if (parent := stock_parent(model)) is None:
        return frozenset({"primal"})
    names = (name for name in dir(parent) if not name.startswith(("__", "_abc")))
    return frozenset(name for name in names if definer(model, name) is not definer(parent, name)) - HARMLESS


def overrides(problem: object) -> frozenset[str]:
    """The members in which a problem differs from its stock parent, whose declarations may read any of them."""
    model: type = type(problem)
    return _replaced(model) | (vars(problem).keys() & {"costs"} if stock_parent(model) else set())


def added_fields(problem: object) -> dict[str, object]:
    """The attributes that a subclass has set beside the built-in ones, without what it has only cached."""
    model = type(problem)
    declared = {name for parent in filter(is_built_in, model.__mro__) for name in get_annotations(parent)}
    return {
        name: value
        for name, value in vars(problem).items()
        if name not in declared and (name == "costs" or not hasattr(getattr(model, name, None), "__get__"))
    }


def states_own_dual(problem: Problem) -> bool:
    """Whether it is solved by a standard dual that a user wrote, or that was read. Nothing of ours is assumed of it."""
    return problem.is_standard and (problem._is_read or not is_built_in(stock_parent(type(problem))))


def has_dual(problem: Problem) -> bool:
    """Whether `dual` was written for this primal, and not for a parent's or not at all."""
    return "dual" in next(names for names in map(vars, type(problem).__mro__) if names.keys() & {"primal", "dual"})


def require_standard(problem: Problem, user: str) -> None:
    """Refuse a model that `user`, which rests on the standard dual, would mistake for another."""
    if changed := ", ".join(sorted(overrides(problem))):
        parent = stock_parent(type(problem))
        fact = f"overrides {changed} of {parent.__name__}" if parent else "has only its own declaration"
        raise InputError(
            f"{user} covers the stock models, and {type(problem).__name__} {fact}. "
            "Use solve(problem) and cross_check(problem), which take it as it is written."
        )


def require_stock(problem: Problem, user: str) -> None:
    """The same, for a `user` that knows the stock models' formulas, and not only their standard duals."""
    require_standard(problem, user)
    if states_own_dual(problem):
        raise InputError(f"{user} covers the stock models, and {type(problem).__name__} states its own standard dual.")


def as_model(problem: Problem, model: type) -> Problem:
    """A parent or a subclass on the same points, labels and parameters."""
    if model is type(problem):
        return problem
    own = added_fields(problem) if is_built_in(model) else ()
    result: Problem = object.__new__(model)
    result.__setstate__({name: value for name, value in vars(problem._remade()).items() if name not in own})
    return result


def as_stock(problem: Problem) -> Problem | None:
    """The stock parent on the same data and parameters, if there is one."""
    parent = stock_parent(type(problem))
    return as_model(problem, parent) if parent else None
