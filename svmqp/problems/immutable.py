"""Fields that are set once, and the copies that take the place of changing them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import FrozenInstanceError
from functools import cached_property
from typing import TYPE_CHECKING, Any, Generic, Self

from svmqp.inputs import (
    Value,
    frozen,
)
from svmqp.problems import lineage

if TYPE_CHECKING:
    pass


class Default(Generic[Value]):
    """An attribute that is computed unless the subclass's `__init__` sets it."""

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self.compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, problem: Any, model: Any = None) -> Value:
        return self if problem is None else self.compute(problem)  # type: ignore[return-value]


class Immutable:
    """Once `X` is set, only a user's subclass may add fields, and nobody may replace one."""

    def altered(self, **fields: Any) -> Self:
        """A copy with some fields replaced, unchecked."""
        result = object.__new__(type(self))
        result.__setstate__(self.__getstate__() | fields)
        return result

    def _set(self, **fields: Any) -> None:
        self.__dict__.update({name: frozen(value) for name, value in fields.items()})

    def __getstate__(self) -> dict[str, Any]:
        """What is cached follows from the other fields, so copies and pickles leave it out."""
        model, fields = type(self), self.__dict__.items()
        return {name: value for name, value in fields if not isinstance(getattr(model, name, None), cached_property)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._set(**state)

    def __setattr__(self, name: str, value: Any) -> None:
        owner = lineage.definer(type(self), name)
        is_open = owner is None or not lineage.is_built_in(owner) or isinstance(vars(owner)[name], Default)
        is_open = is_open and not (owner and lineage.is_built_in(type(self)))
        if "X" in self.__dict__ and (name in self.__dict__ or not is_open):
            raise FrozenInstanceError(
                f"a problem is immutable, and this one already has {name!r}. Make a new problem or, in a subclass, "
                "pass the value to super().__init__ or choose another name."
            )
        super().__setattr__(name, value)
