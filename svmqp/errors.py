"""The exceptions. Each says what happened and what to do, and pickles with its payload."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, Literal

if TYPE_CHECKING:
    from svmqp.inputs import Floats
    from svmqp.solution import Solution


class SvmqpError(Exception):
    """The base of every error that svmqp raises on purpose."""

    def __reduce__(self) -> tuple[Any, ...]:
        # The default calls __init__ with the message alone, which would lose a required payload.
        return BaseException.__new__, (type(self), *self.args), vars(self)


class InputError(SvmqpError, ValueError):
    """The data or a parameter does not describe a problem that can be solved.

    A fault in kernel values has a `cause`, and the `rows` of X whose value it is.
    """

    def __init__(
        self, message: str, cause: Literal["asymmetry", "overflow"] | None = None, rows: tuple[int, ...] = ()
    ) -> None:
        super().__init__(message)
        self.cause, self.rows = cause, rows


class TooLargeError(SvmqpError):
    """The job is past a stated size limit, and was refused before any large allocation.

    Where the limit is on the data, it has `size` of some `unit`, such as "rows", and `limit` are allowed.
    """

    def __init__(self, message: str, size: int = 0, limit: int = 0, unit: str = "") -> None:
        super().__init__(message)
        self.size, self.limit, self.unit = size, limit, unit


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

    weights: Floats
    exact: bool


class NotSeparableError(SvmqpError):
    """The hard margin does not exist, as `witness` proves."""

    def __init__(self, message: str, witness: Witness) -> None:
        super().__init__(message)
        self.witness = witness


class NotCertifiedError(SvmqpError):
    """No answer could be proved optimal. `solution` is the best so far, with its failed certificate."""

    def __init__(self, message: str, solution: Solution) -> None:
        super().__init__(message)
        self.solution = solution
