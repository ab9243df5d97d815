"""Copies of a point that differ only in weight act as one variable, with their weights added."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from svmqp.gram.operator import ROUNDING
from svmqp.inputs import Floats, Indices
from svmqp.qp.dual import StandardDual
from svmqp.qp.iterate import Iterate


class Merged:
    """`dual` is the problem that a solver sees. In this base nothing is merged, and it is the original."""

    # The original rows that `dual` keeps, and for each original row the one that it went into.
    rows: Indices | slice = slice(None)
    row_into: Indices | slice = slice(None)
    # Each original variable takes a share of the one that it went into.
    into: Indices | slice = slice(None)
    shares: Floats | float = 1.0

    def __init__(self, original: StandardDual) -> None:
        self.dual = self.original = original

    def gather(self, beta: Floats) -> Floats:
        """β of `dual`, from that of the original."""
        return beta

    def spread(self, beta: Floats) -> Floats:
        """β of the original, from that of `dual`."""
        return beta

    def expand(self, iterate: Iterate) -> Iterate:
        """The iterate in the original problem."""
        return iterate


class MergedCopies(Merged):
    """`first` is each row's first copy."""

    into: Indices

    def __init__(self, original: StandardDual, first: Indices) -> None:
        self.original = original
        is_first = first == np.arange(len(first))
        self.rows = np.flatnonzero(is_first)
        self.row_into = (np.cumsum(is_first) - 1)[first]
        rows = self.row_into[original.rows]
        self.into, leaders = _alike(original, rows)
        self.shares = np.nan_to_num(original.row_weights / np.bincount(self.into, original.row_weights)[self.into])
        # The leaders are in order of block, which is all that `select` needs to find the groups.
        self.dual = replace(
            original.select(leaders),
            gram=original.gram.take(self.rows),
            rows=rows[leaders],
            lower=np.bincount(self.into, original.lower),
            upper=np.bincount(self.into, original.upper),
            ridge=(original.ridge * self.shares)[leaders],
        )

    def gather(self, beta: Floats) -> Floats:
        return np.bincount(self.into, beta).clip(self.dual.lower, self.dual.upper)

    def spread(self, beta: Floats) -> Floats:
        lower, upper = self.original.lower, self.original.upper
        inside = np.clip(beta[self.into] * self.shares, lower, upper)
        at_lower, at_upper = (beta == self.dual.lower)[self.into], (beta == self.dual.upper)[self.into]
        return np.where(at_lower, lower, np.where(at_upper, upper, inside))

    def expand(self, iterate: Iterate) -> Iterate:
        result = iterate.moved_to(self.original, self.spread(iterate.beta), self.row_into)
        result.recentre()
        return result


def merge(dual: StandardDual) -> Merged:
    first = dual.gram.first_copies()
    return Merged(dual) if (first == np.arange(len(first))).all() else MergedCopies(dual, first)


def _alike(dual: StandardDual, points: Indices) -> tuple[Indices, Indices]:
    """Number the sets of variables that can act as one. Returns each variable's set, and each set's first variable.

    They have the same block, point and target, and their bounds and 1 / ridge are in proportion to their weights.
    """
    # Within a block, a row of the other class has the mirrored range.
    keys = dual.shift, dual.level, 2 * (points + dual.gram.size * dual.block_of) + (dual.upper > -dual.lower)
    order = np.lexsort(keys)
    repeats = 1 + np.flatnonzero(np.all([np.diff(key[order]) == 0 for key in keys], axis=0))
    pairs = order[[repeats - 1, repeats]]
    weights = dual.row_weights[pairs]
    shapes = np.array([dual.lower[pairs] / weights, dual.upper[pairs] / weights, dual.ridge[pairs] * weights])
    is_new = np.ones(dual.size, bool)
    is_new[repeats] = ~np.isclose(shapes[:, 0], shapes[:, 1], rtol=4 * ROUNDING, atol=0).all(axis=0)
    into = np.empty(dual.size, np.intp)
    into[order] = np.cumsum(is_new) - 1
    return into, order[is_new]
