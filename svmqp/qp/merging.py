"""Copies of a point in the same block, with the same target, act as one variable with their weights added."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from svmqp.inputs import Floats, Indices, Mask
from svmqp.qp.dual import StandardDual
from svmqp.qp.iterate import Iterate


@dataclass(frozen=True, eq=False)
class Merged:
    """`dual` is the problem that a solver sees. This base is for one with no copies, where it is the original."""

    dual: StandardDual
    original: StandardDual

    @property
    def rows(self) -> Indices | slice:
        """The original rows that `dual` keeps."""
        return slice(None)

    @property
    def row_into(self) -> Indices | slice:
        """For each original row, the row of `dual` that it went into."""
        return slice(None)

    def gather(self, beta: Floats) -> Floats:
        return beta

    def spread(self, beta: Floats) -> Floats:
        return beta

    def expand(self, iterate: Iterate) -> Iterate:
        """The iterate in the original problem."""
        return iterate


@dataclass(frozen=True, eq=False)
class MergedCopies(Merged):
    """Each original variable takes `shares` of the one that it went `into`."""

    into: Indices
    shares: Floats
    is_first: Mask
    places: Indices

    @property
    def row_into(self) -> Indices:
        return self.places

    @property
    def rows(self) -> Indices:
        return np.flatnonzero(self.is_first)

    def gather(self, beta: Floats) -> Floats:
        return np.bincount(self.into, beta, self.dual.size).clip(self.dual.lower, self.dual.upper)

    def spread(self, beta: Floats) -> Floats:
        lower, upper = self.original.lower, self.original.upper
        inside = np.clip(beta[self.into] * self.shares, lower, upper)
        at_lower, at_upper = (beta == self.dual.lower)[self.into], (beta == self.dual.upper)[self.into]
        return np.where(at_lower, lower, np.where(at_upper, upper, inside))

    def expand(self, iterate: Iterate) -> Iterate:
        result = iterate.moved_to(self.original, self.spread(iterate.beta), self.row_into)
        result.recentre()
        return result


def merge(dual: StandardDual) -> MergedCopies | None:
    """The dual with copies merged, or None if there are none."""
    first = dual.gram.first_copies()
    is_first = first == np.arange(len(first))
    if is_first.all():
        return None
    row_into = (np.cumsum(is_first) - 1)[first]
    # Within a block, a row of the other class has the mirrored range.
    kinds = 2 * (row_into[dual.rows] + len(first) * dual.block_of) + (dual.upper > -dual.lower)
    keys = dual.shift, dual.level, kinds
    order = np.lexsort(keys)
    is_new = np.ones(dual.size, bool)
    is_new[1:] = np.any([np.diff(key[order]) != 0 for key in keys], axis=0)
    into = np.empty(dual.size, np.intp)
    into[order] = np.cumsum(is_new) - 1
    leaders = order[is_new]
    shares = dual.row_weights / np.bincount(into, dual.row_weights)[into]
    # The leaders are in order of block, which is all that `select` needs to find the groups.
    smaller = replace(
        dual.select(leaders),
        gram=dual.gram.take(np.flatnonzero(is_first)),
        rows=row_into[dual.rows[leaders]],
        lower=np.bincount(into, dual.lower),
        upper=np.bincount(into, dual.upper),
        ridge=(dual.ridge * shares)[leaders],
    )
    return MergedCopies(smaller, dual, into, shares, is_first, row_into)
