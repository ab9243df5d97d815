"""The exceptions. Each says what happened and what to do, and pickles with its payload."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

from svmqp.runtime.saving import State, upgraded

if TYPE_CHECKING:
    import numpy as np
    from numpy.typing import NDArray

SHOWN_ROWS = 8


def name_rows(rows: Sequence[int], unit: str = "row") -> str:
    more = f" and {len(rows) - SHOWN_ROWS:,} more" if len(rows) > SHOWN_ROWS else ""
    return f"{unit}{'s' * (len(rows) > 1)} {', '.join(map(str, rows[:SHOWN_ROWS]))}{more}"


class SvmqpError(Exception):
    """The base of every error that svmqp raises on purpose."""

    def __reduce__(self) -> tuple[object, ...]:
        # The default calls __init__ with the message alone, which would lose a required payload.
        return BaseException.__new__, (type(self), *self.args), vars(self)

    def __setstate__(self, state: State | None) -> None:
        super().__setstate__(upgraded(self, {"args": self.args, **(state or {})}))


class InputError(SvmqpError, ValueError):
    """The data or a parameter does not describe a problem that can be solved.

    A fault in kernel values has a `cause`, and the `rows` of X whose value it is.
    """

    def __init__(
        self, message: str, cause: Literal["asymmetry", "overflow"] | None = None, rows: tuple[int, ...] = ()
    ) -> None:
        super().__init__(message)
        self.cause = cause
        self.rows = rows


class ZeroMarginError(InputError):
    """The optimum has w = 0, in a model that then decides nothing."""


class NoMeaningError(InputError, AttributeError):
    """A solution was asked for something that its formulation does not define. `hasattr` gives False for it."""


class TooLargeError(SvmqpError):
    """The job is past a stated size limit, and was refused before any large allocation.

    Where the limit is on the data, it has `size` of some `unit`, such as "rows", and `limit` are allowed.
    """

    def __init__(self, message: str, size: int = 0, limit: int = 0, unit: str = "") -> None:
        super().__init__(message)
        self.size = size
        self.limit = limit
        self.unit = unit


class IndefiniteKernelError(SvmqpError):
    """The Gram matrix has a negative eigenvalue, so the problem is not convex and has no dual."""

    def __init__(self, message: str, eigenvalue: float) -> None:
        super().__init__(message)
        self.eigenvalue = eigenvalue


@dataclass(frozen=True, eq=False)
class Witness:
    """A point in both classes' convex hulls, which proves that no hyperplane separates them.

    `weights` has one entry a row, is ≥ 0, sums to 1 over each class, and gives Σ weightsᵢ yᵢ φ(xᵢ) = 0.
    `exact` says that this was checked in rational arithmetic, and not only to rounding.
    """

    weights: NDArray[np.floating]
    exact: bool


class NotSeparableError(SvmqpError):
    """The hard margin does not exist, as `witness` proves."""

    def __init__(self, message: str, witness: Witness) -> None:
        super().__init__(message)
        self.witness = witness

    @classmethod
    def _of(
        cls,
        witness: Witness,
        signs: NDArray[np.floating],
        labels: Iterable[object],
        intercept: bool = True,
        remedy: str = "Use SoftMargin",
    ) -> NotSeparableError:
        """The error in words. `signs` are −1 and +1 for the rows of `labels[0]` and `labels[1]`."""
        sides = []
        for sign, label in zip((-1, 1), labels, strict=True):
            if rows := ((witness.weights > 0) & (signs == sign)).nonzero()[0].tolist():
                sides.append(f"{'a weighted mean of ' * (len(rows) > 1)}{name_rows(rows)} (label {label!r})")
        if intercept:
            fact = f"no hyperplane separates the classes: {' coincides with '.join(sides)}"
        else:
            fact = f"no hyperplane through the origin separates the classes: {' is in line with '.join(sides)}"
            fact += " as seen from the origin" if len(sides) > 1 else " is the origin itself"
        return cls(
            f"{fact}{'' if witness.exact else ', to within rounding'}. {remedy}, or a kernel that separates them.",
            witness,
        )


class NotCertifiedError(SvmqpError):
    """No answer could be proved optimal. `solution` is the best so far, with its failed certificate."""

    def __init__(
        self,
        message: str,
        solution: Any,  # a Solution, which is defined on a higher floor
        cause: Literal["time", "iterations", "rounding", "indefinite"] = "rounding",
    ) -> None:
        super().__init__(message)
        self.solution = solution
        self.cause = cause
