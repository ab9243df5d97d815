"""CVXPY tells variables and constraints apart by a running number, which starts again in each process."""

from collections.abc import Iterator
from typing import Any

from cvxpy.lin_ops.lin_utils import ID_COUNTER

from svmqp.errors import InputError


def _numbered(program: Any) -> Iterator[Any]:
    """The constraints and variables. CVXPY's own lists leave out whatever repeats a number."""
    seen, waiting = set(), [program.objective, *program.constraints]
    yield from program.constraints
    while waiting:
        if id(node := waiting.pop()) not in seen:
            seen.add(id(node))
            waiting += node.args
            if not node.args and hasattr(node, "id"):
                yield node


def reserve_ids(program: Any) -> None:
    """Keep later variables, also those that CVXPY makes itself, from being taken for this loaded problem's."""
    ID_COUNTER.count = max([ID_COUNTER.count, *(part.id + 1 for part in _numbered(program))])


def require_distinct_ids(program: Any) -> None:
    owners: dict[int, Any] = {}
    for part in _numbered(program):
        if owners.setdefault(part.id, part) is not part:
            raise InputError(
                f"CVXPY would take {part} for another part of this problem, as one of them was copied or loaded from "
                "a pickle. Make your variables and constraints after loading, from the loaded formulation's own."
            )
