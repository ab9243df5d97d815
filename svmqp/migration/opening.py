"""The three places where `pickle.loads` meets the table: a module that is gone, a name that is gone, and a state."""

import sys
from collections.abc import Callable
from functools import cache
from importlib import import_module
from importlib.machinery import ModuleSpec
from types import ModuleType
from typing import Any

from svmqp.migration.table import CONVERSIONS, HEIRS, State

_MODULES = {name.rpartition(".")[0] for name in HEIRS}
_PACKAGES = {module.rpartition(".")[0] for module in _MODULES}


def _find(name: str) -> Any:
    module, _, member = name.rpartition(".")
    return getattr(import_module(module), member)


def retired_names(module: str) -> Callable[[str], Any]:
    """A `__getattr__` for this module, which answers for the names that the table lists in it."""

    def heir(name: str) -> Any:
        if f"{module}.{name}" not in HEIRS:
            raise AttributeError(f"module {module!r} has no attribute {name!r}")
        return _find(HEIRS[f"{module}.{name}"])

    return heir


class _RetiredModules:
    """An import finder and loader. It is asked last, and so only for modules that have no file."""

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        loader: Any = self
        return ModuleSpec(name, loader, is_package=name in _PACKAGES) if name in _MODULES | _PACKAGES else None

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        module.__getattr__ = retired_names(module.__name__)  # type: ignore[method-assign]


@cache
def answer_for_retired_modules() -> None:
    sys.meta_path.append(_RetiredModules())


def upgraded(instance: object, state: State) -> State:
    """The state that `instance` has today, from one that any release saved. Call it first in `__setstate__`."""
    names = (f"{kind.__module__}.{kind.__name__}" for kind in type(instance).__mro__)
    for is_outdated, converter in next((CONVERSIONS[name] for name in names if name in CONVERSIONS), ()):
        if is_outdated(state):
            state = _find(converter)(state)
    return state
