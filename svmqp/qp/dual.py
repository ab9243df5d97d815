"""The standard dual, to which every model reduces.

    minimise ½ βᵀ(K + ridge)β − tᵀβ   subject to   lower ≤ β ≤ upper,   Σ β = total in each group.

With g = t − (K + ridge)β, a point is optimal when each group has an offset b with g ≤ b wherever β can
rise and g ≥ b wherever β can fall. The offsets are the primal's b, and g − b is each variable's residual.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np

from svmqp.gram.operator import Gram
from svmqp.inputs import Array, Indices, Mask


class Category(StrEnum):
    """Where a multiplier lies in its range. This says nothing on its own about where the point lies."""

    ZERO = "zero"
    FREE = "free"
    BOUNDED = "bounded"


CATEGORY_NAMES = tuple(category.value for category in Category)


def categorise(alpha: Array, caps: Array) -> Array:
    """By exact comparison: polish and the rational solver put a multiplier exactly on its bound."""
    return np.take(CATEGORY_NAMES, (alpha != 0) * (1 + (alpha == caps)))  # type: ignore[no-any-return]


@dataclass(frozen=True)
class Block:
    """Variables β = sign · α with 0 ≤ α ≤ cap, one for each row in `where`. Fields hold a value a row."""

    where: Mask
    sign: Any
    target: Any
    cap: Any
    ridge: Any = 0


@dataclass(frozen=True, eq=False)
class StandardDual:
    """Variable j belongs to row `rows[j]` of `gram`. The arrays hold floats, or Fractions."""

    gram: Gram
    rows: Indices
    signs: Array
    target: Array
    caps: Array
    ridge: Array
    groups: tuple[slice, ...]
    totals: tuple[Any, ...]

    @classmethod
    def of(cls, gram: Gram, blocks: Sequence[Block], totals: tuple[Any, ...], dtype: Any) -> StandardDual:
        """With one total, all blocks form one group; with two, each block is a group."""
        parts = [np.flatnonzero(block.where) for block in blocks]
        ends = [0]
        for part in parts:
            ends.append(ends[-1] + len(part))
        fields = np.empty((4, ends[-1]), dtype)
        for block, part, (start, stop) in zip(blocks, parts, pairwise(ends), strict=True):
            for k, value in enumerate((block.sign, block.target, block.cap, block.ridge)):
                fields[k, start:stop] = value[part] if isinstance(value, np.ndarray) else value
        groups = tuple(slice(*pair) for pair in pairwise(ends if len(totals) > 1 else [0, ends[-1]]))
        return cls(gram, np.concatenate(parts), fields[0], fields[1], fields[2], fields[3], groups, totals)

    @property
    def size(self) -> int:
        return len(self.rows)

    @cached_property
    def lower(self) -> Array:
        return np.where(self.signs > 0, 0, -self.caps)

    @cached_property
    def upper(self) -> Array:
        return np.where(self.signs > 0, self.caps, 0)

    @cached_property
    def group_of(self) -> Indices:
        result = np.zeros(self.size, np.intp)
        result[self.groups[0].stop :] = 1
        return result

    @cached_property
    def has_ridge(self) -> bool:
        return bool(self.ridge[0] > 0)

    @cached_property
    def is_paired(self) -> bool:
        """Some row has two variables, as every row does in regression."""
        return bool(np.bincount(self.rows).max() > 1)

    @cached_property
    def may_be_unbounded(self) -> bool:
        """Only with neither caps nor a ridge can the objective fall for ever: the hard margin."""
        return bool(self.caps[0] == np.inf) and not self.has_ridge

    @cached_property
    def has_unit_margin(self) -> bool:
        """Every constraint reads sign · f ≥ 1, so scaling (w, b) up moves every point off the margin."""
        return bool((self.target == self.signs).all())

    @cached_property
    def target_size(self) -> float:
        return float(np.abs(self.target).max())

    def by_row(self, beta: Array) -> Array:
        """Each row's coefficient in f: the sum of its variables."""
        if beta.dtype != object:
            return np.bincount(self.rows, beta, self.gram.size)
        result = np.zeros(self.gram.size, object)
        np.add.at(result, self.rows, beta)
        return result

    def terms(self, beta: Array) -> tuple[Indices, Array]:
        """The rows and coefficients of Σβφ, without zeros, and with a row's α and α* netted."""
        coef = self.by_row(beta) if self.is_paired else beta
        used = (coef != 0).nonzero()[0]
        return used if self.is_paired else self.rows[used], coef[used]

    def select(self, variables: Indices) -> StandardDual:
        """The dual on some variables, in ascending order, with the others held at zero."""
        ends = [0, *np.searchsorted(variables, [group.stop for group in self.groups]).tolist()]
        fields = {name: getattr(self, name)[variables] for name in ("rows", "signs", "target", "caps", "ridge")}
        return replace(self, groups=tuple(slice(*pair) for pair in pairwise(ends)), **fields)

    def offset_intervals(self, beta: Array, gradient: Array) -> list[tuple[Any, Any]]:
        """For each group, the least and the greatest offset that β allows. They cross unless β is optimal."""
        return self.extremes(*self.movable(beta, gradient))

    def violation(self, beta: Array, gradient: Array, noise: Array | None = None) -> float:
        """By how much, beyond any noise, no offset satisfies the KKT conditions. It is ≤ 0 at an optimum."""
        rising, falling = self.movable(beta, gradient)
        if noise is not None:
            rising, falling = rising - noise, falling + noise
        return float(max(top - bottom for top, bottom in self.extremes(rising, falling)))

    def is_free(self, beta: Array) -> Mask:
        return (beta > self.lower) & (beta < self.upper)

    def movable(self, beta: Array, gradient: Array) -> tuple[Array, Array]:
        """The gradient where β can rise (else −∞), and where it can fall (else +∞)."""
        return np.where(beta < self.upper, gradient, -np.inf), np.where(beta > self.lower, gradient, np.inf)

    def extremes(self, rising: Array, falling: Array) -> list[tuple[Any, Any]]:
        return [(rising[g].max(initial=-np.inf), falling[g].min(initial=np.inf)) for g in self.groups]

    def levelled(self, values: Array, variables: Indices) -> Array:
        """These variables' values less their group's mean: the part that no offset can explain."""
        members = self.group_of[variables, None] == np.arange(len(self.groups))
        result: Array = values - members @ ((members / np.maximum(members.sum(axis=0), 1)).T @ values)
        return result

    def fill(self, beta: Array, variables: Indices, amount: Any) -> Any:
        """Add `amount` to β in place, taking the variables in turn to their bounds. Returns what is left."""
        bounds = (self.upper if amount > 0 else self.lower)[variables]
        reach = np.cumsum(np.minimum(np.abs(bounds - beta[variables]), 2 * abs(amount)))
        count = int(np.searchsorted(reach, abs(amount), side="right"))
        amount -= (bounds[:count] - beta[variables[:count]]).sum()
        beta[variables[:count]] = bounds[:count]
        if count == len(variables):
            return amount
        last = variables[count]
        beta[last] = min(max(beta[last] + amount, self.lower[last]), self.upper[last])
        return 0


def midpoint(low: Any, high: Any) -> Any:
    """The middle of an interval, or its end if it has only one."""
    if low == -np.inf:
        return 0 if high == np.inf else high
    return low if high == np.inf else (low + high) / 2


class UnboundedError(Exception):
    """The dual seems to fall for ever along `ray`, which has one entry a variable."""

    def __init__(self, ray: Array) -> None:
        super().__init__()
        self.ray = ray
