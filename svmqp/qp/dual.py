"""The standard dual, to which the stock models and every loss reduce.

    minimise ½ βᵀ(K + ridge)β − tᵀβ   subject to   lower ≤ β ≤ upper,   Σ β = total in each group.

With g = t − (K + ridge)β, a point is optimal when each group has an offset b with g ≤ b wherever β can
rise and g ≥ b wherever β can fall. The offsets are the primal's b, and g − b is each variable's residual.
The variables that are in no sum form one last group, whose offset is 0. Without an intercept, that is all of them.
A variable with neither a cap nor a ridge prices a hard constraint on its residual.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from fractions import Fraction
from functools import cached_property
from itertools import accumulate, pairwise
from operator import attrgetter
from typing import Any

import numpy as np

from svmqp.errors import InputError
from svmqp.gram.exact import ExactGram
from svmqp.gram.operator import ROUNDING, UNIT, Gram
from svmqp.inputs import Array, Floats, Indices, Mask
from svmqp.qp.certificate import TOLERANCE
from svmqp.qp.scales import typical
from svmqp.runtime.saving import public


@public("svmqp")
class Category(StrEnum):
    """Where a multiplier lies in its range. It comes from an active set, and never from a threshold.

    This does not say where the point lies: one on the margin can be in any category. Each member equals its text.

    Attributes
    ----------
    ZERO
        "zero": α is exactly 0. In a soft margin, y·f ≥ 1.
    FREE
        "free": α is strictly inside its range. In a soft margin, y·f = 1.
    BOUNDED
        "bounded": α is exactly at its cap. In a soft margin, y·f ≤ 1.

    Examples
    --------
    >>> import svmqp
    >>> solution = svmqp.solve(svmqp.HardMargin([[3, 3], [4, 3], [1, 1]], [1, 1, -1]))
    >>> solution.categories == svmqp.Category.FREE
    array([ True, False,  True])
    """

    ZERO = "zero"
    FREE = "free"
    BOUNDED = "bounded"


CATEGORY_NAMES = tuple(category.value for category in Category)
_NAMES = np.array(CATEGORY_NAMES)
# The arrays with one entry a variable.
_COLUMNS = ("rows", "block_of", "level", "shift", "lower", "upper", "ridge")


@dataclass(frozen=True)
class Block:
    """One variable for each row in `where`. A field is one number, or one for each row.

    The target is level + shift. Kept apart, a large level cannot round a small shift away.
    With `group=None` the variables are in no sum.
    """

    where: Mask
    lower: Any
    upper: Any
    level: Any = 0
    shift: Any = 0
    ridge: Any = 0
    group: int | None = 0

    def require_rows(self, size: int) -> None:
        fields = self.lower, self.upper, self.level, self.shift, self.ridge
        is_mask = isinstance(self.where, np.ndarray) and self.where.dtype == bool and self.where.shape == (size,)
        if not is_mask or not all(
            getattr(field, "shape", None) == (size,) for field in fields if hasattr(field, "__len__")
        ):
            raise InputError(
                f"a Block needs a NumPy mask over all {size} rows, and elsewhere a number or an array of {size}."
            )


@dataclass(frozen=True, eq=False)
class StandardDual:
    """Variable j belongs to row `rows[j]` of `gram`. The arrays hold floats, or Fractions.

    `totals` has an entry for each group, or for all but the last. `unit` is the size of a residual that matters, such
    as the margin's 1; it is 0 where the solution sets its own scale. The model's objective is `constant` less this
    one, over `objective_divisor`. `level_errors` bounds, for each row, the rounding in a level that was computed.

    For the certificate alone, the arrays and totals may have a first axis that counts problems of one shape.
    """

    gram: Gram
    rows: Indices
    block_of: Indices
    level: Array
    shift: Array
    lower: Array
    upper: Array
    ridge: Array
    groups: tuple[slice, ...]
    totals: tuple[Any, ...]
    unit: float = 0.0
    objective_divisor: Any = 1
    constant: Any = 0
    level_errors: Floats | None = None

    @classmethod
    def of(
        cls,
        gram: Gram,
        blocks: Sequence[Block],
        totals: tuple[Any, ...] = (),
        unit: float = 0.0,
        objective_divisor: Any = 1,
        constant: Any = 0,
    ) -> StandardDual:
        """The dual of these blocks, or an InputError if no answer to it could be certified.

        By default `unit` is the size of a typical target, of the soft variables if they have any. It is 0 if few have.
        """
        for block in blocks:
            block.require_rows(gram.size)
        if not (isinstance(totals, tuple | list) and all(abs(x) < np.inf for x in (*totals, constant)) and unit >= 0):
            raise InputError(
                "a standard dual needs a tuple of finite totals, such as (0,), a finite constant, and a unit ≥ 0."
            )
        dual = cls.unchecked(gram, blocks, tuple(totals), unit, objective_divisor, constant)
        dual._require_certifiable()
        if not unit and dual.target.any():
            sizes = np.abs(dual.target).astype(float)
            return replace(dual, unit=float(typical(sizes[~dual.is_hard])[0] or np.median(sizes)))
        return dual

    @classmethod
    def unchecked(cls, gram: Gram, blocks: Sequence[Block], totals: tuple[Any, ...], *more: Any) -> StandardDual:
        group_count = max(len(totals), 1)
        if not set(range(len(totals))) <= {block.group for block in blocks} <= {None, *range(group_count)}:
            raise InputError(f"with {len(totals)} totals, the blocks must fill the groups 0 to {group_count - 1}.")
        blocks = [replace(block, group=len(totals)) if block.group is None else block for block in blocks]
        blocks = sorted(blocks, key=attrgetter("group"))
        parts = [block.where.nonzero()[0] for block in blocks]
        ends = [0, *accumulate(map(len, parts))]
        fields, block_of = (
            np.empty((5, ends[-1]), object if isinstance(gram, ExactGram) else float),
            np.empty(ends[-1], np.intp),
        )
        for k, (block, part, span) in enumerate(zip(blocks, parts, pairwise(ends), strict=True)):
            block_of[slice(*span)], rows = k, part if len(part) < gram.size else slice(None)
            for field, value in zip(
                fields, (block.level, block.shift, block.lower, block.upper, block.ridge), strict=True
            ):
                field[slice(*span)] = value[rows] if isinstance(value, np.ndarray) else value
        stops = {block.group: end for block, end in zip(blocks, ends[1:], strict=True)}
        groups = tuple(slice(*span) for span in pairwise([0, *stops.values()]))
        level, shift, lower, upper, ridge = fields if fields.dtype != object else _as_fractions(fields)
        rows = np.concatenate(parts)
        return cls(gram, rows, block_of, level, shift, lower, upper, ridge, groups, totals, *more)

    def _require_certifiable(self) -> None:
        if any(group.start == group.stop for group in self.groups) or not np.abs(self.target).max() < np.inf:
            raise InputError("a standard dual needs a variable in each group, and a finite target for each variable.")
        if not ((self.upper - self.lower >= 0).all() and 0 <= self.ridge.min() <= self.ridge.max() < np.inf):
            raise InputError(
                "each variable of a standard dual needs a range with a number in it, and a finite ridge ≥ 0. "
                "Bring C, the weights and the loss's parameters nearer to 1."
            )
        for group, total in zip(self.groups, self.totals, strict=False):
            if max(self.lower[group].sum() - total, total - self.upper[group].sum()) > TOLERANCE * abs(total):
                raise InputError(f"the multipliers cannot sum to {float(total):g} within their bounds. Loosen those.")

    @property
    def size(self) -> int:
        return int(self.rows.shape[-1])

    @cached_property
    def target(self) -> Array:
        return self.level + self.shift

    @cached_property
    def edges(self) -> Indices:
        """Where each group starts, and where the last one ends."""
        return np.array([0, *(group.stop for group in self.groups)])

    @cached_property
    def group_of(self) -> Indices:
        return np.arange(len(self.groups)).repeat(self.edges[1:] - self.edges[:-1])

    @property
    def offset_groups(self) -> tuple[slice, ...]:
        """The groups whose offsets are listed: those with a sum or, without an intercept, the only one."""
        return self.groups[: len(self.totals) or 1]

    def offset_at(self, offsets: Floats) -> Floats:
        """Each variable's offset, which is 0 if it is in no sum."""
        zero = np.zeros((*offsets.shape[:-1], 1), offsets.dtype)
        return np.concatenate([offsets[..., : len(self.totals)], zero], axis=-1).take(self.group_of, axis=-1)

    @cached_property
    def members(self) -> Floats:
        """One column for each sum constraint, which is 1 on its variables."""
        return (self.group_of[:, None] == np.arange(len(self.totals))).astype(float)  # type: ignore[no-any-return]

    @cached_property
    def has_totals(self) -> bool:
        """Some sum is to be other than 0."""
        return any(map(np.count_nonzero, self.totals))

    @cached_property
    def total_array(self) -> Floats:
        return np.hstack(self.totals, dtype=float) if self.has_totals else np.zeros(len(self.totals))

    @cached_property
    def magnitude(self) -> Floats:
        """A bound on ‖φ‖ for each variable."""
        return self.gram.magnitude[self.rows]

    @cached_property
    def rounding(self) -> float:
        """The relative error in the bounds, ridges and totals: of a few products, or of a sum of all the weights."""
        return (50 if self.has_totals else 6) * UNIT

    @cached_property
    def has_ridge(self) -> bool:
        return bool(self.ridge.any())

    @cached_property
    def has_bounds(self) -> bool:
        return bool(self.lower.max() > -np.inf or self.upper.min() < np.inf)

    @cached_property
    def shares_rows(self) -> bool:
        """Some row has several variables, as every row has in a tube."""
        return bool(self.block_of[0] != self.block_of[-1] and np.bincount(self.rows).max() > 1)

    @cached_property
    def is_hard(self) -> Mask:
        return np.asarray((self.upper - self.lower == np.inf) & (self.ridge == 0))

    @cached_property
    def may_be_unbounded(self) -> bool:
        """Only along hard variables can the objective fall for ever."""
        return bool(self.is_hard.any())

    @cached_property
    def is_all_hard(self) -> bool:
        """Every variable that can move is hard, so none has a cap or a ridge to give β its scale."""
        return self.may_be_unbounded and bool((self.is_hard | (self.lower == self.upper)).all())

    @property
    def is_hard_margin(self) -> bool:
        return self.is_all_hard and self.has_margin and len(self.groups) == 1

    @cached_property
    def has_margin(self) -> bool:
        """Every variable prices a constraint y·f ≥ margin > 0, so scaling (w, b) up eases them all."""
        is_one_sided = np.where(self.target > 0, self.lower, self.upper) == 0
        return not self.has_ridge and not self.has_totals and bool(self.target.all() and is_one_sided.all())

    @cached_property
    def row_weights(self) -> Floats:
        """In proportion to each variable's weight in its block: its range, or else 1 / ridge, or else 1."""
        spans = self.upper - self.lower
        return np.where(spans < np.inf, spans, 1 / np.where(self.ridge > 0, self.ridge, 1))

    @property
    def nearest_zero(self) -> Floats:
        """The point of the box that is nearest to 0."""
        return np.minimum(np.maximum(self.lower, 0.0), self.upper)

    def sums(self, values: Floats) -> Floats:
        """Each constrained group's sum, along the last axis."""
        result = np.empty((*values.shape[:-1], len(self.totals)))
        for k in range(len(self.totals)):
            result[..., k] = values[..., self.groups[k]].sum(axis=-1)
        return result

    def by_row(self, beta: Array) -> Array:
        """Each row's coefficient in f: the sum of its variables."""
        if beta.dtype != object:
            return np.bincount(self.rows, beta, self.gram.size)
        result = np.zeros(self.gram.size, object)
        np.add.at(result, self.rows, beta)
        return result

    def terms(self, beta: Array) -> tuple[Indices, Array]:
        """The rows and coefficients of Σβφ, one a row and without zeros."""
        coef = self.by_row(beta) if self.shares_rows else beta
        used = (coef != 0).nonzero()[0]
        return used if self.shares_rows else self.rows[used], coef[used]

    def categories(self, coef: Array) -> Array:
        """Each row's category, by exact comparison: polish and the rational solver put β exactly on its bounds."""
        is_at_end = (coef == self.by_row(self.lower)) | (coef == self.by_row(self.upper))
        return _NAMES[(coef != 0) * (1 + is_at_end)]  # type: ignore[no-any-return]

    def select(self, variables: Indices) -> StandardDual:
        """The dual on some variables, in ascending order, with the others held at zero."""
        groups = tuple(slice(*span) for span in pairwise(variables.searchsorted(self.edges).tolist()))
        columns = (getattr(self, name)[variables] for name in _COLUMNS)
        numbers = self.totals, self.unit, self.objective_divisor, self.constant
        return StandardDual(self.gram, *columns, groups, *numbers)  # type: ignore[call-arg]

    def scaled(self, factor: float) -> StandardDual:
        """The dual at `factor` times the C."""
        if factor == 1:
            return self
        bounds: Any = {"lower": factor * self.lower, "upper": factor * self.upper}
        return replace(self, **bounds, ridge=self.ridge / factor, totals=tuple(factor * total for total in self.totals))

    def on(self, gram: Gram) -> StandardDual:
        """The same dual, on another way to evaluate the same matrix."""
        if gram is self.gram:
            return self
        result = object.__new__(StandardDual)
        result.__dict__.update(self.__dict__, gram=gram)  # with all that is cached, which is about the variables alone
        result.__dict__.pop("magnitude", None)  # but for this
        return result

    def is_free(self, beta: Array) -> Mask:
        return (beta > self.lower) & (beta < self.upper)

    def snapped(self, beta: Floats) -> Floats:
        """Scaling, or a product of C and a weight, may leave a bounded β one rounding off. This puts it back."""
        for bound in (self.lower, self.upper):
            beta = np.where(np.abs(beta - bound) <= 4 * np.spacing(np.abs(bound)), bound, beta)
        return beta

    def offset_intervals(self, beta: Array, gradient: Array, noise: Floats | None = None) -> list[tuple[Any, Any]]:
        """For each group, the least and the greatest offset that β allows. They cross unless β is optimal."""
        rising = np.where(beta < self.upper, gradient if noise is None else gradient - noise, -np.inf)
        falling = np.where(beta > self.lower, gradient if noise is None else gradient + noise, np.inf)
        limits = [np.inf] * len(self.totals) + [0]
        return [
            (rising[..., group].max(-1, initial=-limit), falling[..., group].min(-1, initial=limit))
            for group, limit in zip(self.groups, limits, strict=False)
        ]

    def violation(self, beta: Array, gradient: Array, noise: Floats | None = None) -> float:
        """By how much, beyond any noise, no offset satisfies the KKT conditions. It is ≤ 0 at an optimum."""
        return float(max(low - high for low, high in self.offset_intervals(beta, gradient, noise)))

    def levelled(self, values: Array, variables: Indices) -> Array:
        """These variables' values less their group's mean: the part that no offset can explain."""
        members = self.members[variables]
        result: Array = values - members @ ((members / np.maximum(members.sum(axis=0), 1)).T @ values)
        return result

    def fill(self, beta: Array, variables: Indices, amount: Any) -> None:
        """Add `amount` to β in place, taking the variables in turn to their bounds."""
        bounds = (self.upper if amount > 0 else self.lower)[variables]
        filled = np.cumsum(np.minimum(np.abs(bounds - beta[variables]), 2 * abs(amount)))
        count = int(np.searchsorted(filled, abs(amount), side="right"))
        amount -= (bounds[:count] - beta[variables[:count]]).sum()
        beta[variables[:count]] = bounds[:count]
        if count < len(variables):
            last = variables[count]
            beta[last] = min(max(beta[last] + amount, self.lower[last]), self.upper[last])

    def balanced(self, beta: Floats, gradient: Floats | None = None) -> Floats:
        """β with each group's sum restored: by a free variable if one has room, else where it costs least."""
        for group, total in zip(self.groups, self.totals, strict=False):
            part = beta[group]
            missing = total - part.sum()
            if abs(missing) <= ROUNDING * np.abs(part).sum():
                continue
            room = np.minimum(part - self.lower[group], self.upper[group] - part)
            if room.max() >= abs(missing):
                # The shortest of them changes w least.
                lengths = np.where(room >= abs(missing), self.gram.magnitude[self.rows[group]], np.inf)
                order = np.where(lengths <= 4 * lengths.min(), np.minimum(room, np.abs(part)), -1).argmax(
                    0, keepdims=True
                )
            else:
                gain = np.zeros(len(part)) if gradient is None else np.sign(missing) * gradient[group]
                order = np.lexsort((-gain, -room))
            beta = beta.copy()
            self.fill(beta, group.start + order, missing)
        return beta


@np.vectorize(otypes=[object])
def _as_fractions(number: Any) -> Any:
    """So that a float 0 among Fractions cannot turn a sum into a float."""
    return number if abs(number) == np.inf else Fraction(number)


def midpoint(low: Any, high: Any) -> Any:
    """The middle of an interval, or its end if it has only one."""
    if low == -np.inf:
        return 0 if high == np.inf else high
    return low if high in (low, np.inf) else (low + high) / 2


class UnboundedError(Exception):
    """The dual seems to fall for ever along `ray`, which has one entry a variable."""

    def __init__(self, ray: Array) -> None:
        super().__init__()
        self.ray = ray
