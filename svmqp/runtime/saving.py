"""What a class calls so that its pickles open in every later release. See docs/architecture.md."""

import sys
from collections.abc import Callable
from importlib.machinery import ModuleSpec
from pkgutil import resolve_name
from types import ModuleType
from typing import Any, TypeVar

Class = TypeVar("Class", bound=type)
State = dict[str, Any]

# The table of what has changed is on a higher floor, so it is known here only by name.
_HEIRS = "svmqp.migration.table:HEIRS"
_CONVERSIONS = "svmqp.migration.table:CONVERSIONS"


class _PublicModule(str):
    """A class's `__module__`, which Python uses for two things that must differ here.

    `pickle` writes its text, which is the public package. `inspect` and `doctest` look it up in `sys.modules`,
    where it finds the module that holds the source.
    """

    source: str

    def __hash__(self) -> int:
        return hash(self.source)

    def __eq__(self, other: object) -> bool:
        return other in (str(self), self.source)

    def __ne__(self, other: object) -> bool:
        return not self == other

    def __reduce__(self) -> tuple[type[str], tuple[str]]:
        return str, (str(self),)


def public(package: str) -> Callable[[Class], Class]:
    """Pickles name this class as a member of `package`, which exports it, so its own file is free to move."""

    def publish(kind: Class) -> Class:
        module = _PublicModule(package)
        module.source = kind.__module__
        # Python 3.13 finds the source by this number, and forgets it when the module is set.
        first_line = vars(kind).get("__firstlineno__")
        kind.__module__ = module
        kind.__firstlineno__ = first_line  # type: ignore[attr-defined]
        return kind

    return publish


def upgraded(instance: object, state: State) -> State:
    """The state that `instance` has today, from one that any release saved. Call it first in `__setstate__`."""
    conversions = resolve_name(_CONVERSIONS)
    names = (f"{kind.__module__}.{kind.__name__}" for kind in type(instance).__mro__)
    for is_outdated, converter in next((conversions[name] for name in names if name in conversions), ()):
        if is_outdated(state):
            state = _find(converter)(state)
    return state


def retired_names(module: str) -> Callable[[str], object]:
    """A `__getattr__` for this module, which answers for the names that the table lists in it."""

    def heir(name: str) -> object:
        if new_name := resolve_name(_HEIRS).get(f"{module}.{name}"):
            return _find(new_name)
        raise AttributeError(f"module {module!r} has no attribute {name!r}")

    return heir


def _find(name: str) -> Callable[[State], State]:
    """A class or a function, from its dotted name."""
    found: Callable[[State], State] = resolve_name(":".join(name.rsplit(".", 1)))
    return found


class _RetiredModules:
    """An import finder and loader. It is asked last, and so only for modules that have no file."""

    def __init__(self) -> None:
        self.old_names = resolve_name(_HEIRS)

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if any(old.startswith(f"{name}.") for old in self.old_names):
            return ModuleSpec(name, self, is_package=True)  # type: ignore[arg-type]
        return None

    def create_module(self, spec: ModuleSpec) -> None:
        """The usual empty module will do."""

    def exec_module(self, module: ModuleType) -> None:
        vars(module)["__getattr__"] = retired_names(module.__name__)


def answer_for_retired_modules() -> None:
    """Let `pickle` import the modules of earlier releases."""
    sys.meta_path.append(_RetiredModules())
