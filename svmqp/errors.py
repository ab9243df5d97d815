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
    """The base of every error that svmqp raises on purpose. Each says what to do, and pickles with its attributes.

    Examples
    --------
    >>> import svmqp
    >>> try:
    ...     svmqp.solve(svmqp.HardMargin([[0], [0]], [-1, 1]))
    ... except svmqp.SvmqpError as error:
    ...     print(type(error).__name__)
    NotSeparableError
    """

    def __reduce__(self) -> tuple[object, ...]:
        # The default calls __init__ with the message alone, which would lose a required payload.
        return BaseException.__new__, (type(self), *self.args), vars(self)

    def __setstate__(self, state: State | None) -> None:
        super().__setstate__(upgraded(self, {"args": self.args, **(state or {})}))


class InputError(SvmqpError, ValueError):
    """The data or a parameter does not describe a problem that can be solved. It is also a ValueError.

    Parameters
    ----------
    message
        What is wrong, with the row or column, and what to do.
    cause
        "asymmetry" or "overflow" for a fault in kernel values, and else None. It is kept as an attribute.
    rows
        The rows of X that have such a value, or whose hard constraints contradict each other. It is kept too.

    Examples
    --------
    >>> import svmqp
    >>> svmqp.SoftMargin([[0], [float("nan")]], [-1, 1])
    Traceback (most recent call last):
    svmqp.errors.InputError: X has NaN at row 1, column 0. Replace it with a finite number or drop that row.
    """

    # For an error that 0.1.0 saved, which has neither.
    cause: Literal["asymmetry", "overflow"] | None = None
    rows: tuple[int, ...] = ()

    def __init__(
        self, message: str, cause: Literal["asymmetry", "overflow"] | None = None, rows: tuple[int, ...] = ()
    ) -> None:
        super().__init__(message)
        self.cause = cause
        self.rows = rows


class ZeroMarginError(InputError):
    """The optimum has w = 0, in a model that then decides nothing. It has the parameters of an `InputError`.

    Either ν is too small for classes that overlap, or the data of a one-class model surrounds the origin. Raise ν, or
    use an RBF kernel.

    Examples
    --------
    >>> import svmqp
    >>> svmqp.solve(svmqp.OneClass([[-1], [1]]))
    Traceback (most recent call last):
    svmqp.errors.ZeroMarginError: the margin is zero at nu = 0.5: ...
    """


class NoMeaningError(InputError, AttributeError):
    """A solution was asked for something that its formulation does not define. The message says why.

    It is an `InputError`, with the same parameters, and also an AttributeError, so that `hasattr` gives False.

    Examples
    --------
    >>> import svmqp
    >>> svmqp.solve(svmqp.SparseMargin([[2, 1], [-2, -1]], [1, -1])).b_interval
    Traceback (most recent call last):
    svmqp.errors.NoMeaningError: ...
    """


class TooLargeError(SvmqpError):
    """The job is past a stated size limit, and was refused before any large allocation.

    Parameters
    ----------
    message
        The limit, and what to do.
    size, limit
        Where the limit is on the data, how much there is and how much is allowed, and else 0. Both are attributes.
    unit
        What those count, such as "rows". It is an attribute too.

    Examples
    --------
    >>> import numpy as np, svmqp
    >>> try:
    ...     svmqp.solve_exactly(svmqp.OneClass(np.ones((3000, 1))))
    ... except svmqp.TooLargeError as error:
    ...     print(error.size, error.limit, error.unit)
    3000 2000 rows
    """

    # For an error that 0.1.0 saved, which has none of these.
    size = limit = 0
    unit = ""

    def __init__(self, message: str, size: int = 0, limit: int = 0, unit: str = "") -> None:
        super().__init__(message)
        self.size = size
        self.limit = limit
        self.unit = unit


class IndefiniteKernelError(SvmqpError):
    """The Gram matrix has a negative eigenvalue, so the problem is not convex and has no dual.

    Repair the kernel with `kernels.Clipped`, or pass `allow_indefinite=True` to `solve` for an uncertified KKT point.

    Parameters
    ----------
    message
        What was found, and what to do.
    eigenvalue
        The least eigenvalue or, with over 4,000 rows, a negative bound above it. It is kept as an attribute.

    Examples
    --------
    >>> import svmqp
    >>> try:
    ...     svmqp.solve(svmqp.OneClass([[1, 2], [2, 1]], kernel=svmqp.kernels.Precomputed()))
    ... except svmqp.IndefiniteKernelError as error:
    ...     print(round(error.eigenvalue, 9))
    -1.0
    """

    def __init__(self, message: str, eigenvalue: float) -> None:
        super().__init__(message)
        self.eigenvalue = eigenvalue


@dataclass(frozen=True, eq=False)
class Witness:
    """A point in both classes' convex hulls, which proves that no hyperplane separates them.

    Attributes
    ----------
    weights
        One for each row. They are ≥ 0, sum to 1 over each class, and give Σ weightsᵢ yᵢ φ(xᵢ) = 0. Without an
        intercept they sum to 2 over all rows, but need not sum to 1 over each class.
    exact
        Whether that was checked in rational arithmetic, and not only to rounding. It is for a linear or polynomial
        kernel if the witness has at most 200 rows, and for RBF, whose only witness is one point with both labels.

    Examples
    --------
    >>> import svmqp
    >>> try:
    ...     svmqp.solve(svmqp.HardMargin([[0], [1], [2]], ["a", "b", "a"]))
    ... except svmqp.NotSeparableError as error:
    ...     print(error.witness.weights, error.witness.exact)
    [0.5 1.  0.5] True
    """

    weights: NDArray[np.floating]
    exact: bool


class NotSeparableError(SvmqpError):
    """No hyperplane separates the classes, so the hard margin does not exist. Use `SoftMargin`, or another kernel.

    Parameters
    ----------
    message
        The rows whose weighted means coincide, and what to do.
    witness
        The proof, a `Witness`. It is kept as an attribute.

    Examples
    --------
    >>> import svmqp
    >>> svmqp.solve(svmqp.HardMargin([[0], [1], [2]], ["a", "b", "a"]))
    Traceback (most recent call last):
    svmqp.errors.NotSeparableError: no hyperplane separates the classes: a weighted mean of rows 0, 2 (label 'a')
    coincides with row 1 (label 'b'). Use SoftMargin, or a kernel that separates them.
    """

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
    """No answer could be proved optimal.

    Parameters
    ----------
    message
        How far the solver came, and what to change.
    solution
        The best answer so far, with its failed certificate. It predicts, and `solve` can go on from it as its `start`.
        It is kept as an attribute.
    cause
        "time" or "iterations" for a limit that you set, "indefinite" for the kernel, or "rounding" where float64
        cannot settle the problem: standardise the features, or lower C. It is an attribute too.

    Examples
    --------
    >>> import svmqp
    >>> try:
    ...     svmqp.solve(svmqp.SoftMargin([[0], [1], [2], [3]], [0, 1, 0, 1]), max_iter=1)
    ... except svmqp.NotCertifiedError as error:
    ...     print(error.cause, error.solution.certificate.optimal)
    iterations False
    """

    def __init__(
        self,
        message: str,
        solution: Any,  # a Solution, which is defined on a higher floor
        cause: Literal["time", "iterations", "rounding", "indefinite"] = "rounding",
    ) -> None:
        super().__init__(message)
        self.solution = solution
        self.cause = cause
