"""Convex losses L(u), where u = 1 − y·f in classification and u = y − f in regression.

Each loss is written twice: with CVXPY's own atoms for the primal, and as a sum of pieces for the dual. The two
are independent, and the cross-check tests one against the other.

>>> loss = Hinge() + 2 * Hinge().shifted(1)
>>> loss, loss([-1, 0.5, 2])
(Hinge() + 2 * Hinge().shifted(1), array([0. , 0.5, 4. ]))
"""

from __future__ import annotations

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass, replace
from fractions import Fraction
from typing import TYPE_CHECKING, Any

import numpy as np

from svmqp.errors import InputError
from svmqp.gram.exact import Reader
from svmqp.inputs import Array, Data, as_number

if TYPE_CHECKING:
    import cvxpy as cp

__all__ = [
    "EpsilonInsensitive",
    "Hinge",
    "Huber",
    "HuberHinge",
    "Loss",
    "Mirrored",
    "Multiple",
    "Piece",
    "Pinball",
    "Quantile",
    "Reread",
    "Rescaled",
    "Shifted",
    "Squared",
    "SquaredHinge",
    "Sum",
]

HALF = Fraction(1, 2)
# Two formulas for one loss agree to this, after their rounding.
SAME_VALUE = 1e-11


@dataclass(frozen=True)
class Piece:
    """One term of a loss, in the form that its dual needs.

    It is the function::

        u ↦ max over 0 ≤ a ≤ cap of  a·(sign·u − offset) − ½·ridge·a²

    That is 0 until sign·u reaches the offset, then curves by 1/ridge until its slope is `cap`, and goes on straight.
    `piece(u)` gives its values at an array. The numbers are floats or Fractions.

    Parameters
    ----------
    sign
        +1 if it rises to the right, and −1 if to the left.
    offset
        Where it begins to rise.
    cap
        Its greatest slope, at least 0. It may be infinite if there is a ridge.
    ridge
        At least 0. With 0 it has a kink.

    Raises
    ------
    InputError
        If a number is outside its range.

    Examples
    --------
    >>> import numpy as np
    >>> from svmqp.losses import Piece
    >>> Piece(+1, offset=1, cap=2)(np.array([0.0, 1.0, 3.0]))
    array([0., 0., 4.])
    """

    sign: int
    offset: Any = 0
    cap: Any = math.inf
    ridge: Any = 0

    def __post_init__(self) -> None:
        _require(self.sign in (-1, 1), "a piece's sign", self.sign, "1 or −1")
        _require(abs(self.offset) < math.inf, "a piece's offset", self.offset, "finite")
        _require(0 <= self.ridge < math.inf, "a piece's ridge", self.ridge, "finite and ≥ 0")
        is_finite = self.cap < math.inf or self.ridge > 0
        _require(self.cap >= 0 and is_finite, "a piece's cap", self.cap, "≥ 0, and finite unless there is a ridge")

    def __call__(self, u: Data) -> Array:
        offset, cap, ridge = (
            v if np.asarray(u).dtype == object else float(v) for v in (self.offset, self.cap, self.ridge)
        )
        excess: Array = np.maximum(self.sign * u - offset, 0)
        if not ridge:
            return cap * excess
        a: Array = np.minimum(excess / ridge, cap)
        return a * (excess - ridge * a / 2)


class Loss(ABC):
    """The base of convex losses L(u), where u = 1 − y·f in classification and u = y − f in regression.

    Pass one as the `loss` of `SoftMargin` or `LossRegression`. `loss(u)` gives its values. `a + b`, `2 * a`, `a / 2`,
    `a.shifted(t)` and `a.mirrored()` are losses too.

    A subclass states the loss twice: `expression` for the primal, and `pieces` for the dual. A problem compares the two
    at and between the kinks, and raises an `InputError` if they differ. A loss that is no sum of pieces, such as the
    logistic one, goes in a `primal()` of your own.

    Examples
    --------
    >>> import cvxpy as cp, svmqp
    >>> from svmqp.losses import Loss, Piece
    >>> class Expectile(Loss):
    ...     pieces = Piece(+1, ridge=1 / 6), Piece(-1, ridge=1 / 2)
    ...
    ...     def expression(self, u):
    ...         return 3 * cp.square(cp.pos(u)) + cp.square(cp.neg(u))
    >>> Expectile()([-1, 2]).round(9)
    array([ 1., 12.])
    >>> round(svmqp.solve(svmqp.LossRegression([[0], [0]], [0, 4], Expectile())).b, 9)
    3.0
    """

    # NumPy's numbers then leave `np.float64(2) * loss` to `__rmul__`.
    __array_ufunc__ = None

    @property
    @abstractmethod
    def pieces(self) -> tuple[Piece, ...]:
        """The pieces whose sum is this loss."""

    @abstractmethod
    def expression(self, u: cp.Expression) -> cp.Expression:
        """L at each entry, in CVXPY's own atoms.

        Parameters
        ----------
        u
            A CVXPY expression.
        """

    def __call__(self, u: Data) -> Array:
        """L at each entry.

        Parameters
        ----------
        u
            A number or an array. Fractions give Fractions.
        """
        values = np.asarray(u)
        values = values if values.dtype == object else values.astype(float)
        return sum((piece(values) for piece in self.pieces), np.zeros_like(values))

    def shifted(self, by: float) -> Loss:
        """The loss u ↦ L(u − by).

        Parameters
        ----------
        by
            How far it is moved to the right.
        """
        return Shifted(self, by)

    def mirrored(self) -> Loss:
        """The loss u ↦ L(−u)."""
        return Mirrored(self)

    def __add__(self, other: Loss) -> Loss:
        if isinstance(other, int) and other == 0:  # where sum() starts
            return self
        if not isinstance(other, Loss):
            raise InputError(f"only a loss can be added to a loss, but got {other!r}. To move a loss, use shifted.")
        return Sum(self, other)

    def __mul__(self, factor: float) -> Loss:
        return Multiple(factor, self)

    __radd__, __rmul__ = __add__, __mul__

    def __truediv__(self, divisor: float) -> Loss:
        as_number(divisor, "the divisor of a loss", positive=True)
        return Multiple(Fraction(1) / divisor, self)

    def __neg__(self) -> Loss:
        return Multiple(-1, self)

    def __sub__(self, other: Loss) -> Loss:
        return self + -other

    def _with_numbers(self, read: Reader | type[float]) -> Loss:
        """This loss with each of its numbers read as a Fraction, or as a float."""

        def reread(piece: Piece) -> Piece:
            cap = read(piece.cap) if piece.cap < math.inf else math.inf
            return Piece(piece.sign, read(piece.offset), cap, read(piece.ridge))

        return Reread(self, tuple(map(reread, self.pieces)))

    def _require_consistent(self) -> None:
        """The engines solve for `pieces` alone, so those of a user's class are held against its `expression`."""
        import cvxpy as cp

        name = type(self).__name__
        if not isinstance(self.pieces, tuple) or not all(isinstance(piece, Piece) for piece in self.pieces):
            raise InputError(f"{name}.pieces must be a tuple of losses.Piece, but it is {self.pieces!r}.")
        # Between these points, the pieces' sum is a quadratic.
        kinks = [p.sign * p.offset for p in self.pieces]
        kinks += [p.sign * (p.offset + p.cap * p.ridge) for p in self.pieces if p.cap < math.inf]
        far = 1 + max(map(abs, kinks), default=0)
        knots = np.unique(np.array([0, *kinks, *(far * k for k in (-1e3, -2, 2, 1e3))], dtype=float))
        u = np.linspace(knots[:-1], knots[1:], 6).ravel()
        ours = self(u)
        theirs = np.asarray(self.expression(cp.Constant(u)).value)
        if theirs.shape != u.shape:
            raise InputError(f"{name}.expression(u) must give the loss at each entry of u, and not their sum.")
        if len(wrong := np.flatnonzero(~np.isclose(ours, theirs, rtol=SAME_VALUE, atol=SAME_VALUE * np.median(ours)))):
            k = wrong[np.abs(u[wrong]).argmin()]
            raise InputError(
                f"{name} is two different losses: at u = {u[k]:g} its pieces give {ours[k]:.12g}, and its expression "
                f"{theirs[k]:.12g}. Correct one of them."
            )

    def __repr__(self) -> str:
        return f"{type(self).__name__}()"


@dataclass(frozen=True, repr=False)
class _Formula(Loss):
    """One of ours: a dataclass whose fields are numbers and other losses."""

    def _require_consistent(self) -> None:
        for part in self.__dict__.values():
            if isinstance(part, Loss):
                part._require_consistent()
        if type(self).__module__ != __name__:
            super()._require_consistent()

    def _with_numbers(self, read: Reader | type[float]) -> Loss:
        parts = {name: getattr(self, name) for name in self.__dataclass_fields__}.items()
        return replace(self, **{name: v._with_numbers(read) if isinstance(v, Loss) else read(v) for name, v in parts})

    def __repr__(self) -> str:
        numbers = (f"{float(getattr(self, name)):g}" for name in self.__dataclass_fields__)
        return f"{type(self).__name__}({', '.join(numbers)})"


def _require(holds: bool, name: str, value: object, rule: str) -> None:
    if not holds:
        raise InputError(f"{name} must be {rule}, but it is {value!r}.")


class Hinge(_Formula):
    """max(0, u): the soft margin's own loss.

    Examples
    --------
    >>> from svmqp.losses import Hinge
    >>> Hinge()([-1, 0.5, 2])
    array([0. , 0.5, 2. ])
    """

    pieces = (Piece(+1, cap=1),)

    def expression(self, u: cp.Expression) -> cp.Expression:
        import cvxpy as cp

        return cp.pos(u)


class SquaredHinge(_Formula):
    """max(0, u)². It is smooth, and leaves α no upper bound.

    Examples
    --------
    >>> from svmqp.losses import SquaredHinge
    >>> SquaredHinge()([-1, 0.5, 2])
    array([0.  , 0.25, 4.  ])
    """

    pieces = (Piece(+1, ridge=HALF),)

    def expression(self, u: cp.Expression) -> cp.Expression:
        import cvxpy as cp

        return cp.square(cp.pos(u))


class Squared(_Formula):
    """u²: ridge regression or, in classification, the least-squares SVM. Nearly every row is a support vector.

    Examples
    --------
    >>> from svmqp.losses import Squared
    >>> Squared()([-1, 0.5, 2])
    array([1.  , 0.25, 4.  ])
    """

    pieces = Piece(+1, ridge=HALF), Piece(-1, ridge=HALF)

    def expression(self, u: cp.Expression) -> cp.Expression:
        import cvxpy as cp

        return cp.square(u)


@dataclass(frozen=True, repr=False)
class HuberHinge(_Formula):
    """The hinge with its corner rounded: 0 below 0, u²/(2δ) up to δ, and then u − δ/2.

    Parameters
    ----------
    delta
        The width δ > 0 of the curved stretch.

    Raises
    ------
    InputError
        If δ is not positive.

    Examples
    --------
    >>> from svmqp.losses import HuberHinge
    >>> HuberHinge(1)([-1, 0.5, 2])
    array([0.   , 0.125, 1.5  ])
    """

    delta: float = 1

    def __post_init__(self) -> None:
        as_number(self.delta, "delta", positive=True, remedy="The limit δ = 0 is Hinge().")

    @property
    def pieces(self) -> tuple[Piece, ...]:
        return (Piece(+1, cap=1, ridge=self.delta),)

    def expression(self, u: cp.Expression) -> cp.Expression:
        import cvxpy as cp

        return cp.huber(cp.pos(u), float(self.delta)) / (2 * float(self.delta))


@dataclass(frozen=True, repr=False)
class Huber(_Formula):
    """u²/2 within ±δ, and then `δ(|u| − δ/2)`: least squares that gives an outlier a bounded influence.

    Parameters
    ----------
    delta
        The residual δ > 0 beyond which it is straight.

    Raises
    ------
    InputError
        If δ is not positive.

    Examples
    --------
    >>> from svmqp.losses import Huber
    >>> Huber(1)([-3, 0.5, 2])
    array([2.5  , 0.125, 1.5  ])
    """

    delta: float = 1

    def __post_init__(self) -> None:
        as_number(self.delta, "delta", positive=True, remedy="For |u|, use EpsilonInsensitive(0).")

    @property
    def pieces(self) -> tuple[Piece, ...]:
        return Piece(+1, cap=self.delta, ridge=1), Piece(-1, cap=self.delta, ridge=1)

    def expression(self, u: cp.Expression) -> cp.Expression:
        import cvxpy as cp

        return cp.huber(u, float(self.delta)) / 2


@dataclass(frozen=True, repr=False)
class Pinball(_Formula):
    """max(u, −τu): a hinge that also charges points outside the margin, whose α is then negative.

    Parameters
    ----------
    tau
        τ ≥ 0. At 0 it is the hinge.

    Raises
    ------
    InputError
        If τ is negative.

    Examples
    --------
    >>> from svmqp.losses import Pinball
    >>> Pinball(0.5)([-1, 0, 2])
    array([0.5, 0. , 2. ])
    """

    tau: float = 0.5

    def __post_init__(self) -> None:
        _require(as_number(self.tau, "tau") >= 0, "tau", self.tau, "≥ 0")

    @property
    def pieces(self) -> tuple[Piece, ...]:
        return (Piece(+1, cap=1), Piece(-1, cap=self.tau)) if self.tau else Hinge.pieces

    def expression(self, u: cp.Expression) -> cp.Expression:
        import cvxpy as cp

        return cp.maximum(u, -float(self.tau) * u)


@dataclass(frozen=True, repr=False)
class Quantile(_Formula):
    """max(qu, (q − 1)u). In regression, f estimates the q-quantile of y.

    Parameters
    ----------
    q
        Strictly between 0 and 1. 0.5 gives the median.

    Raises
    ------
    InputError
        If q is outside that range.

    Examples
    --------
    >>> from svmqp.losses import Quantile
    >>> Quantile(0.75)([-1, 0, 1])
    array([0.25, 0.  , 0.75])
    """

    q: float = 0.5

    def __post_init__(self) -> None:
        _require(0 < as_number(self.q, "q") < 1, "q", self.q, "strictly between 0 and 1, such as 0.9")

    @property
    def pieces(self) -> tuple[Piece, ...]:
        return Piece(+1, cap=self.q), Piece(-1, cap=1 - self.q)

    def expression(self, u: cp.Expression) -> cp.Expression:
        import cvxpy as cp

        return cp.maximum(float(self.q) * u, (float(self.q) - 1) * u)


@dataclass(frozen=True, repr=False)
class EpsilonInsensitive(_Formula):
    """`max(0, |u| − ε)`: the loss of `EpsilonRegression`.

    Parameters
    ----------
    epsilon
        The tube's half-width ε ≥ 0. At 0 it is the absolute error.

    Raises
    ------
    InputError
        If ε is negative.

    Examples
    --------
    >>> from svmqp.losses import EpsilonInsensitive
    >>> EpsilonInsensitive(0.5)([-1, 0.25, 2])
    array([0.5, 0. , 1.5])
    """

    epsilon: float = 0.1

    def __post_init__(self) -> None:
        _require(as_number(self.epsilon, "epsilon") >= 0, "epsilon, the tube's half-width,", self.epsilon, "≥ 0")

    @property
    def pieces(self) -> tuple[Piece, ...]:
        return Piece(+1, self.epsilon, cap=1), Piece(-1, self.epsilon, cap=1)

    def expression(self, u: cp.Expression) -> cp.Expression:
        import cvxpy as cp

        return cp.pos(cp.abs(u) - float(self.epsilon))


@dataclass(frozen=True, repr=False)
class Sum(_Formula):
    """What `left + right` gives: a loss with the pieces of both.

    Parameters
    ----------
    left, right
        The two losses.

    Examples
    --------
    >>> from svmqp.losses import Hinge, Squared
    >>> (Hinge() + Squared())([-1, 2])
    array([1., 6.])
    """

    left: Loss
    right: Loss

    @property
    def pieces(self) -> tuple[Piece, ...]:
        return self.left.pieces + self.right.pieces

    def expression(self, u: cp.Expression) -> cp.Expression:
        return self.left.expression(u) + self.right.expression(u)

    def __repr__(self) -> str:
        return f"{self.left!r} + {self.right!r}"


@dataclass(frozen=True, repr=False)
class Multiple(_Formula):
    """What `factor * loss` gives. The caps on its multipliers are `factor` times as large.

    Parameters
    ----------
    factor
        At least 0.
    loss
        The loss that is multiplied.

    Raises
    ------
    InputError
        If the factor is negative, as that would not be convex.

    Examples
    --------
    >>> from svmqp.losses import Hinge
    >>> (3 * Hinge())([-1, 2])
    array([0., 6.])
    """

    factor: float
    loss: Loss

    def __post_init__(self) -> None:
        name = "a loss's multiple"
        _require(as_number(self.factor, name) >= 0, name, self.factor, "≥ 0, or the loss would not be convex")

    @property
    def pieces(self) -> tuple[Piece, ...]:
        pieces = self.loss.pieces if self.factor else ()
        return tuple(replace(p, cap=p.cap * self.factor, ridge=p.ridge / self.factor) for p in pieces)

    def expression(self, u: cp.Expression) -> cp.Expression:
        return float(self.factor) * self.loss.expression(u) if self.factor else 0 * u

    def __repr__(self) -> str:
        return f"{float(self.factor):g} * {_bracketed(self.loss, Sum)}"


@dataclass(frozen=True, repr=False)
class Shifted(_Formula):
    """What `loss.shifted(by)` gives: u ↦ L(u − by).

    Parameters
    ----------
    loss
        The loss L.
    by
        How far it is moved to the right.

    Raises
    ------
    InputError
        If `by` is no finite number.

    Examples
    --------
    >>> from svmqp.losses import Hinge
    >>> Hinge().shifted(1)([1, 3])
    array([0., 2.])
    """

    loss: Loss
    by: float

    def __post_init__(self) -> None:
        as_number(self.by, "a loss's shift")

    @property
    def pieces(self) -> tuple[Piece, ...]:
        return tuple(replace(piece, offset=piece.offset + piece.sign * self.by) for piece in self.loss.pieces)

    def expression(self, u: cp.Expression) -> cp.Expression:
        return self.loss.expression(u - float(self.by))

    def __repr__(self) -> str:
        return f"{_bracketed(self.loss, Sum, Multiple)}.shifted({float(self.by):g})"


@dataclass(frozen=True, repr=False)
class Mirrored(_Formula):
    """What `loss.mirrored()` gives: u ↦ L(−u).

    Parameters
    ----------
    loss
        The loss L.

    Examples
    --------
    >>> from svmqp.losses import Hinge
    >>> Hinge().mirrored()([-2, 1])
    array([2., 0.])
    """

    loss: Loss

    @property
    def pieces(self) -> tuple[Piece, ...]:
        return tuple(replace(piece, sign=-piece.sign) for piece in self.loss.pieces)

    def expression(self, u: cp.Expression) -> cp.Expression:
        return self.loss.expression(-u)

    def __repr__(self) -> str:
        return f"{_bracketed(self.loss, Sum, Multiple)}.mirrored()"


@dataclass(frozen=True, repr=False)
class Rescaled(_Formula):
    """u ↦ L(unit·u) / unit: the same loss for targets in other units. The conic solvers are given one.

    Parameters
    ----------
    loss
        The loss L.
    unit
        What the targets have been divided by.

    Examples
    --------
    >>> from svmqp.losses import EpsilonInsensitive, Rescaled
    >>> Rescaled(EpsilonInsensitive(10), 10)([1, 3])
    array([0., 2.])
    """

    loss: Loss
    unit: float

    @property
    def pieces(self) -> tuple[Piece, ...]:
        return tuple(replace(p, offset=p.offset / self.unit, ridge=p.ridge / self.unit) for p in self.loss.pieces)

    def expression(self, u: cp.Expression) -> cp.Expression:
        return self.loss.expression(self.unit * u) / self.unit

    def __repr__(self) -> str:
        return f"Rescaled({self.loss!r}, {self.unit:g})"


@dataclass(frozen=True, repr=False)
class Reread(Loss):
    """A loss of your own class, with the numbers in its pieces read anew. An exact solution's problem has one.

    Parameters
    ----------
    loss
        The loss as you wrote it.
    pieces
        Its pieces, in Fractions or in floats.

    Examples
    --------
    >>> import cvxpy as cp, svmqp
    >>> class Gentle(svmqp.losses.Loss):
    ...     pieces = (svmqp.losses.Piece(+1, cap=0.1),)
    ...
    ...     def expression(self, u):
    ...         return 0.1 * cp.pos(u)
    >>> loss = svmqp.solve_exactly(svmqp.SoftMargin([[0], [2]], [-1, 1], loss=Gentle())).problem.loss
    >>> type(loss).__name__, loss.pieces[0].cap
    ('Reread', Fraction(1, 10))
    """

    loss: Loss
    pieces: tuple[Piece, ...] = ()

    def expression(self, u: cp.Expression) -> cp.Expression:
        return self.loss.expression(u)

    def __repr__(self) -> str:
        return repr(self.loss)


def _bracketed(loss: Loss, *kinds: type) -> str:
    return f"({loss!r})" if isinstance(loss, kinds) else repr(loss)
