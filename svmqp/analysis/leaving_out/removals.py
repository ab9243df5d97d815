"""How the standard dual changes when one row is left out."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import numpy as np

from svmqp.errors import InputError, NotCertifiedError
from svmqp.gram.operator import ROUNDING
from svmqp.inputs import Floats, Indices
from svmqp.problems import Problem
from svmqp.qp.dual import StandardDual


@dataclass(frozen=True, eq=False)
class Removals:
    """For each of these `rows`: its variables are fixed at 0, and the groups then have these `totals`.

    All other bounds are larger by the share `growth`, as where caps are shares of the total weight.
    """

    rows: Indices
    totals: Floats
    growth: Floats

    @classmethod
    def of(cls, problem: Problem) -> Removals:
        """Those of all rows with a weight, or an InputError if one of them leaves no problem."""
        dual, rows = problem.standard_dual, np.flatnonzero(problem.has_weight)
        totals, growth = np.zeros((len(rows), len(dual.totals))), np.zeros(len(rows))
        # Rows of one class count only through their weights, and those only if a total follows from them.
        signs = getattr(problem, "signs", np.ones(problem.size))[rows]
        keys = signs * (problem.sample_weight[rows] if any(dual.totals) or problem.states_own_dual else 1)
        _, leaders, kinds = np.unique(keys, return_index=True, return_inverse=True)
        for leader in leaders:
            with naming(row := int(rows[leader])):
                smaller = without(problem, row).standard_dual
            totals[leader] = smaller.totals
            if any(dual.totals):
                growth[leader] = smaller.row_weights[0] / dual.row_weights[(dual.rows != row).argmax()] - 1
            if problem.states_own_dual and not _is_removal(smaller, dual, row, growth[leader]):
                raise InputError(
                    f"a weight of 0 at row {row} must take its variables out of {type(problem).__name__}'s standard "
                    "dual and leave the rest. Make its blocks from self.has_weight and self.costs, or use tune."
                )
        return cls(rows, totals[leaders[kinds]], growth[leaders[kinds]])

    def __len__(self) -> int:
        return len(self.rows)

    def __getitem__(self, chosen: Indices | slice) -> Removals:
        return Removals(self.rows[chosen], self.totals[chosen], self.growth[chosen])


def _is_removal(smaller: StandardDual, dual: StandardDual, row: int, growth: float) -> bool:
    rest = dual.select(np.flatnonzero(dual.rows != row))
    pairs = [(smaller.target, rest.target), (smaller.ridge, rest.ridge)]
    pairs += [(smaller.lower, (1 + growth) * rest.lower), (smaller.upper, (1 + growth) * rest.upper)]
    return np.array_equal(smaller.rows, rest.rows) and all(np.allclose(*pair, 4 * ROUNDING, 0) for pair in pairs)


def without(problem: Problem, row: int) -> Problem:
    return problem.reweighted(np.where(np.arange(problem.size) == row, 0, problem.sample_weight))


@contextmanager
def naming(row: int) -> Iterator[None]:
    """Say in any error which row had been left out."""
    try:
        yield
    except InputError as error:
        raise type(error)(f"without row {row} there is no model, so it has no held-out value: {error}") from None
    except NotCertifiedError as error:
        raise NotCertifiedError(f"without row {row}, {error}", error.solution, error.cause) from None
