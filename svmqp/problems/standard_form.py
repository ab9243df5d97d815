"""The standard dual that has been read from someone's formulation, as a problem that the engines can take."""

from __future__ import annotations

from fractions import Fraction
from functools import cached_property, partial
from typing import Any, ClassVar, Self

import numpy as np

from svmqp.errors import InputError
from svmqp.gram.bordered import bordered
from svmqp.gram.exact import Reader, decimal_fraction
from svmqp.gram.operator import ROUNDING, Gram
from svmqp.inputs import Array, Floats, Indices
from svmqp.problems.base import Interval, Offsets, Problem
from svmqp.problems.families import FreeWidth
from svmqp.problems.formulation import Primal
from svmqp.qp.dual import Block, StandardDual
from svmqp.qp.scales import typical
from svmqp.runtime.saving import public

# A number that a formulation has computed is taken for a fraction with at most this denominator, if it is that close.
LARGEST_DENOMINATOR = 10**6


@public("svmqp")
class StandardForm(FreeWidth):
    """A formulation's dual in the engines' form, a quadratic over a box with sum constraints. You never make one.

    It is the `problem` of the exact solution of a formulation or of a model of your own. Its rows are the training
    rows, and then the other points that w is a sum of: one for each linear constraint on w, and the origin for a
    penalised b.

    Attributes
    ----------
    X, kernel
        The training rows and their kernel.
    coef_factor
        For each row, how many times its α its coefficient in f is.

    Examples
    --------
    >>> import svmqp
    >>> primal = svmqp.SoftMargin([[0], [2]], [-1, 1], C=10).primal()
    >>> form = svmqp.solve_exactly(primal.plus(primal.b**2 / 2)).problem
    >>> type(form).__name__, form.size
    ('StandardForm', 3)
    """

    _title = "a CVXPY problem"
    _training_rows: int
    # Each variable's point, block and sum. They are in the standard dual's own order.
    _variables: Indices
    # Each variable's lower bound, upper bound, target and ridge, for the objective ‖w‖² / (2·`_divisor`) + loss.
    _table: Array
    _totals: Array
    _constant: Any
    _divisor: Any
    # −1 if the formulation is maximised, and this is the dual of its negative.
    _sense: int
    _signs: Array | None = None
    _is_read: ClassVar[bool] = True
    coef_factor: Any  # type: ignore[misc]  # one for each row
    _width_sign: ClassVar[int] = 1

    @classmethod
    def _of(cls, **fields: object) -> Self:
        form = object.__new__(cls)
        form._set(**fields, feature_names=None, _given={})
        return form

    @property
    def _unit(self) -> float:
        """A typical target or, where b takes up what they have in common, a typical difference between them."""
        targets = self._table[2, self._variables[0] < self._training_rows].astype(float)
        spread = typical(np.abs(targets - np.median(targets)))[0] if len(self._totals) else 0
        return float(min(typical(np.abs(targets))[0], spread or np.inf))

    def _unscaled(self, beta: Floats) -> Floats:
        """β in the units of `_table`, and still exactly on its bounds."""
        dual = self.standard_dual
        return np.select([beta == dual.lower, beta == dual.upper], self._table[:2], beta / self._divisor)

    def primal(self) -> Primal:
        """Raises an `InputError`: the primal belongs to the formulation that this was read from."""
        raise InputError(f"this is the dual of {self._title}. Ask that for its primal.")

    def _standard_dual(self) -> StandardDual:
        points, block_of, group_of = self._variables
        lower, upper, target, ridge = self._table
        divisor = self._divisor
        table = np.array([lower * divisor, upper * divisor, target, ridge / divisor])
        blocks = []
        for span in np.split(np.arange(len(points)), 1 + np.flatnonzero(np.diff(block_of))):
            where = np.zeros(self.size, bool)
            where[points[span]] = True
            fields = np.zeros((4, self.size), table.dtype)
            fields[:, points[span]] = table[:, span]
            group = int(group_of[span[0]])
            in_sum = group if group < len(self._totals) else None
            blocks.append(Block(where & self.has_weight, fields[0], fields[1], fields[2], 0, fields[3], in_sum))
        totals = tuple(self._totals * divisor)
        return StandardDual.of(self.gram, blocks, totals, self._unit, divisor, self._constant * divisor)

    @cached_property
    def _source_gram(self) -> Gram:
        return bordered(self.kernel._gram(self.X), self._combinations)

    @property
    def _own_totals(self) -> tuple[float | None, ...]:
        return (*self._totals, None)[: self._variables[2, -1] + 1]

    def _within(self, memory: float) -> Self:
        return self

    def read_offsets(self, intervals: list[Interval], squared_norm: Any, shift: Any) -> Offsets:
        return (FreeWidth if len(intervals) == 2 else Problem).read_offsets(self, intervals, squared_norm, shift)

    def standard_offsets(self, b: float, width: float) -> Floats:
        return super().standard_offsets(b, width)[: len(self._totals) or 1]

    def _orientation(self, coef: Array) -> Array:
        return np.where(coef < 0, -1, 1) if self._signs is None else self._signs

    def _caps_at(self, coef: Array) -> Array:
        return np.where(np.arange(self.size) < self._training_rows, super()._caps_at(coef), 0)

    def excess(self, decision: Array, width: float) -> Array:
        """Only of a row without a loss. The standard dual says it of the others."""
        return np.asarray(0 * decision - 1)

    def describe_rows(self, decision: Floats, norm: float) -> tuple[Array, dict[str, Floats]]:
        return np.arange(self.size), {"f": decision}

    def _in_fractions(self, read: Reader = decimal_fraction) -> Self:
        def exact(values: Any, scale: float = 0.0) -> Any:
            reader = partial(_meant, scale=scale) if read is decimal_fraction else read
            numbers = [value if abs(value) == np.inf else reader(value) for value in np.ravel(values)]
            return np.array(numbers).reshape(np.shape(values))[()]

        # A target may be the difference of two larger numbers, such as y − ε.
        table = np.array([*map(exact, self._table, (0, 0, self._unit, 0))])
        numbers = {name: exact(getattr(self, name)) for name in ("_totals", "_constant", "_divisor", "coef_factor")}
        return super()._in_fractions(read)._remade(_table=table, **numbers)

    def __repr__(self) -> str:
        return self._title


def _meant(number: float, scale: float) -> Fraction:
    """As `decimal_fraction`, for a number that may have been rounded a few times, as 3 · 0.1 is."""
    simple = Fraction(number).limit_denominator(LARGEST_DENOMINATOR)
    return simple if abs(simple - number) <= 2 * ROUNDING * max(abs(number), scale) else decimal_fraction(number)
