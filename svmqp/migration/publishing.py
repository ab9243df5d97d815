"""The name under which a class is pickled."""

from collections.abc import Callable
from typing import TypeVar

Class = TypeVar("Class", bound=type)


def public(package: str) -> Callable[[Class], Class]:
    """Pickles name this class as a member of `package`, which exports it, so its own file is free to move.

    It goes above `@dataclass`, which reads the annotations in the class's own module.
    """

    def publish(kind: Class) -> Class:
        kind.__module__ = package
        return kind

    return publish
