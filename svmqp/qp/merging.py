"""Copies of a point with the same target act as one variable with their caps added."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from svmqp.inputs import Floats, Indices
from svmqp.qp.dual import StandardDual
from svmqp.qp.iterate import Point


@dataclass(frozen=True, eq=False)
class Merged:
    """`dual` is the smaller problem. Each original variable takes `shares` of the one it went `into`."""

    dual: StandardDual
    original: StandardDual
    into: Indices
    shares: Floats
    rows: Indices  # the original rows that the smaller problem keeps
    row_into: Indices

    def gather(self, beta: Floats) -> Floats:
        return np.bincount(self.into, beta, self.dual.size).clip(self.dual.lower, self.dual.upper)

    def spread(self, beta: Floats) -> Floats:
        original = self.original
        bounded = (np.abs(beta) == self.dual.caps)[self.into]
        return original.signs * np.where(
            bounded, original.caps, np.minimum(np.abs(beta)[self.into] * self.shares, original.caps)
        )

    def expand(self, point: Point) -> Point:
        return Point(self.original, self.spread(point.beta), point.values[self.row_into], point.w, point.travelled)


def merge(dual: StandardDual) -> Merged | None:
    """The dual with copies merged, or None if there are none."""
    first = dual.gram.first_copies()
    is_first = first == np.arange(len(first))
    if is_first.all():
        return None
    row_into = (np.cumsum(is_first) - 1)[first]
    keys = dual.target, 2 * (row_into[dual.rows] + len(first) * dual.group_of) + (dual.signs > 0)
    order = np.lexsort(keys)
    is_new = np.ones(dual.size, bool)
    is_new[1:] = np.logical_or(*(np.diff(key[order]) != 0 for key in keys))
    into = np.empty(dual.size, np.intp)
    into[order] = np.cumsum(is_new) - 1
    leaders = order[is_new]
    # With no cap, a copy's share is its part of the penalty 1 / ridge, or else an equal one.
    weights = 1 / dual.ridge if dual.has_ridge else np.ones(dual.size) if dual.may_be_unbounded else dual.caps
    totals = np.bincount(into, weights)
    split = int(np.count_nonzero(dual.group_of[leaders] == 0))
    smaller = replace(
        dual,
        gram=dual.gram.take(np.flatnonzero(is_first)),
        rows=row_into[dual.rows[leaders]],
        signs=dual.signs[leaders],
        target=dual.target[leaders],
        caps=np.bincount(into, dual.caps),
        ridge=1 / totals if dual.has_ridge else np.zeros(len(leaders)),
        groups=(slice(0, split), slice(split, len(leaders)))[: len(dual.groups)],
    )
    return Merged(smaller, dual, into, weights / totals[into], np.flatnonzero(is_first), row_into)
