"""An iterate where w exists only as Σβφ."""

from __future__ import annotations

import math
import time
from typing import TYPE_CHECKING, Self

import numpy as np

from svmqp.gram.operator import ROUNDING
from svmqp.gram.rows import sample
from svmqp.inputs import Floats, Indices
from svmqp.qp import stationarity
from svmqp.qp.certificate import ROUNDING_LIMIT
from svmqp.qp.dual import StandardDual
from svmqp.qp.iterate.base import Iterate
from svmqp.qp.stationarity import WError
from svmqp.qp.working_set import KernelWorkingSet, WorkingSet
from svmqp.runtime import Budget

if TYPE_CHECKING:
    from svmqp.qp.conditions import Claim

# Under a time limit, this many kernel values are timed before a larger sum is begun.
TRIAL_ENTRIES = 30_000_000


class KernelIterate(Iterate):
    """w is Σβφ by definition, and `values` is Kβ."""

    def __init__(self, dual: StandardDual, beta: Floats) -> None:
        super().__init__(dual, beta)
        self.refresh()

    def refresh(self) -> None:
        gram, (rows, coef) = self.dual.gram, self.dual.terms(self.beta)
        self.values, self.path_length = gram.product(rows, coef) if len(rows) else np.zeros(gram.size), 0.0

    def _add(self, rows: Indices, step: Floats) -> None:
        self.values = self.values + self.dual.gram.product(rows, step)

    def round_off(self, variables: Indices, beta: Floats) -> None:
        self.move(variables, beta)

    def row_noise(self) -> Floats:
        dual = self.dual
        if not dual.shares_rows:
            return dual.gram.noise(*dual.terms(self.beta))
        # A row's sum can be written only as finely as its parts, and that moves its own f most.
        parts = dual.by_row(np.abs(self.beta))
        return dual.gram.noise(*dual.terms(self.beta)) + ROUNDING * parts * np.abs(dual.gram.diagonal)

    def squared_norm(self) -> float:
        return float(self.beta @ self.values[self.dual.rows])

    squared_sum = squared_norm

    def is_flat(self, leeway: float = 1.0) -> bool:
        limit = abs(self.squared_norm()) * 4 * ROUNDING / leeway
        return limit <= self.w_noise() ** 2 and limit <= self._usual_w_noise() ** 2

    def is_zero(self) -> bool:
        return False  # a kernel shows only ‖w‖², whose rounding leaves w itself at 1e-8

    def is_past_float64(self) -> bool:
        return is_past_float64(self.dual, self.beta, self.coarse_unit())

    def w_error(self, claim: Claim) -> WError:
        return stationarity.of_kernel_sums(self.dual, claim)

    def distance_to(self, other: Self) -> float:
        return math.sqrt(max(float((self.beta - other.beta) @ (self.values - other.values)[self.dual.rows]), 0))

    def working_set(self, variables: Indices, gradient: Floats, noise: Floats, careful: bool) -> WorkingSet:
        return KernelWorkingSet(self, variables, gradient, noise)

    # There is no w but Σβφ, so no other can be taken.

    def adopt(self, w: Floats, columns: Indices | slice) -> bool:
        return True

    def replace_w(self, w: Floats) -> None:
        pass

    def settle_w(self) -> None:
        pass

    @property
    def weights(self) -> Floats:
        return np.zeros(0)


class SampledIterate(KernelIterate):
    """A point at which there was no time to compute Kβ. It is known on a few rows, which give b, and else NaN."""

    def refresh(self) -> None:
        dual = self.dual
        few = np.concatenate([sample(dual.rows[group]) for group in dual.groups])
        self.values, self.path_length = np.full(dual.gram.size, np.nan), 0.0
        self.values[few] = dual.gram.product(*dual.terms(self.beta), few)

    def recentre(self) -> None:
        pass

    def offset_intervals(self, gradient: Floats, noise: Floats) -> list[tuple[float, float]]:
        """The offsets that leave as large a share of the known rows on each side as the sums ask for."""
        dual, offsets = self.dual, np.zeros(len(self.dual.groups))
        for k, (group, total) in enumerate(zip(dual.groups, dual.totals, strict=False)):
            share = (dual.upper[group].sum() - total) / (dual.upper - dual.lower)[group].sum()
            offsets[k] = np.nanquantile(gradient[group], np.clip(share, 0, 1) if np.isfinite(share) else 0.5)
        return [(offset, offset) for offset in offsets.tolist()]


def kernel_iterate(dual: StandardDual, beta: Floats, budget: Budget | None) -> KernelIterate:
    """If Kβ cannot be computed within the budget, that expires."""
    if budget is None or _can_multiply(dual, beta, budget):
        return KernelIterate(dual, beta)
    budget.expire()
    return SampledIterate(dual, beta)


def _can_multiply(dual: StandardDual, beta: Floats, budget: Budget) -> bool:
    if budget.seconds is None:
        return True
    gram, (rows, coef) = dual.gram, dual.terms(beta)
    if len(rows) < 4 * (count := 1 + TRIAL_ENTRIES // gram.size):
        return True
    gram.product(rows[:1], coef[:1])  # compiles, if need be
    began = time.perf_counter()
    gram.product(rows[:count], coef[:count])
    return (time.perf_counter() - began) * len(rows) / count < budget.remaining


def is_past_float64(dual: StandardDual, beta: Floats, unit: float) -> bool:
    """Whether Kβ is so much rounding on a typical support vector that no β of this size can be certified."""
    rows, coef = dual.terms(beta)
    reach = dual.gram.magnitude[rows] @ np.abs(coef)
    residuals = max(unit * np.abs(coef).sum(), dual.ridge @ beta**2 if dual.has_ridge else 0)
    return bool(ROUNDING * reach**2 > 4 * ROUNDING_LIMIT * residuals)
