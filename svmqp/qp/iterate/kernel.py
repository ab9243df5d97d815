"""An iterate where w exists only as Σβφ."""

from __future__ import annotations

import time
from dataclasses import replace

import numpy as np

from svmqp.gram.operator import ROUNDING, UNIT
from svmqp.gram.rows import sample
from svmqp.gram.tiles import NUMPY
from svmqp.inputs import Array, Floats, Indices
from svmqp.qp.bounds import Claim
from svmqp.qp.certificate import ROUNDING_LIMIT, TOLERANCE
from svmqp.qp.dual import StandardDual
from svmqp.qp.iterate.base import Iterate
from svmqp.qp.scales import ratio
from svmqp.qp.working_set import KernelWorkingSet, WorkingSet
from svmqp.runtime import Budget

# Under a time limit, this many kernel values are timed before a larger sum is begun.
TRIAL_ENTRIES = 30_000_000


class KernelIterate(Iterate):
    """w is Σβφ but for the rounding of β's steps, and `values` is Kβ."""

    # Proven bounds on the error in `values`, and on ‖w − Σβφ‖.
    errors: Floats
    drift: float

    def __init__(self, dual: StandardDual, beta: Floats) -> None:
        super().__init__(dual, beta)
        self.refresh()

    def refresh(self) -> None:
        self.values = self.errors = np.zeros(self.dual.gram.size)
        self.path_length = self.drift = 0.0
        if len((terms := self.dual.terms(self.beta))[0]):
            self._add(*terms)

    def _add(self, rows: Indices, step: Floats) -> None:
        gram = self.dual.gram
        self.values = self.values + gram.product(rows, step)
        self.errors = self.errors + gram.product_error(rows, step) + UNIT * np.abs(self.values)
        self.drift += ROUNDING * float(gram.magnitude[rows] @ np.abs(step)) + self.dual.shares_rows * self.w_noise()

    def _scale(self, rows: Indices | slice, times: float) -> None:
        dual = self.dual
        # Joining or parting the copies of a point rounds their sum once for each of them.
        copies = 0 if isinstance(rows, slice) else np.bincount(rows)[rows][dual.rows]
        super()._scale(rows, times)
        self.errors = times * self.errors[rows] + UNIT * np.abs(self.values)
        self.drift = times * self.drift + UNIT * float((copies * dual.magnitude) @ np.abs(self.beta))
        self.drift += 4 * self.w_noise()  # for putting β back on its bounds and its sums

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

    def is_flat(self, factor: float = 1.0) -> bool:
        limit = abs(self.squared_norm()) * 4 * ROUNDING / factor
        return limit <= self.w_noise() ** 2 and limit <= self._usual_w_noise() ** 2

    def is_zero(self) -> bool:
        return False  # a kernel shows only ‖w‖², whose rounding leaves w itself at 1e-8

    def is_past_float64(self) -> bool:
        return is_past_float64(self.dual, self.beta, self.coarse_unit())

    def claim(self, offsets: Floats) -> Claim:
        claim = self._claim(offsets, self.values, self.errors, self.drift)
        return replace(claim, stationarity=kernel_mismatch(claim, self.values[self.dual.rows], self.unit()))

    def precise_claim(self, offsets: Floats, claim: Claim) -> Claim:
        dual = self.dual
        rows = np.unique(dual.rows[claim.matters])
        values = self.values.copy()
        errors = self.errors + 2 * self.drift * dual.gram.magnitude
        values[rows], errors[rows] = dual.gram.precise_product(*dual.terms(self.beta), rows)
        return self._claim(offsets, values, errors, 0.0)

    def _claim(self, offsets: Floats, values: Floats, errors: Floats, drift: float) -> Claim:
        rows = self.dual.rows
        # The function that predicts has each row's coefficient rounded, so it is that much further from w.
        distance = 2 * drift + self.w_noise() / 2
        return Claim.of(self.dual, self.beta, offsets, values[rows], errors[rows], self.targets(), distance)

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
        self.values = np.full(dual.gram.size, np.nan)
        self.errors = self.values.copy()
        self.path_length = self.drift = 0.0
        self.values[few] = dual.gram.product(*dual.terms(self.beta), few)

    def recentre(self) -> None:
        pass

    def offset_intervals(self, gradient: Floats, noise: Floats) -> list[tuple[float, float]]:
        """The offsets that leave as large a share of the known rows on each side as the sums ask for."""
        dual = self.dual
        offsets = np.zeros(len(dual.offset_groups))
        for k, (group, total) in enumerate(zip(dual.groups, dual.totals, strict=False)):
            share = (dual.upper[group].sum() - total) / (dual.upper - dual.lower)[group].sum()
            offsets[k] = np.nanquantile(gradient[group], np.clip(share, 0, 1) if np.isfinite(share) else 0.5)
        return [(offset, offset) for offset in offsets.tolist()]


def kernel_mismatch(claim: Claim, values: Floats, scale: Floats | float) -> float:
    """Compare a few of `values`, which came from the solver's own loops, with the kernel's plain definition.

    The bounds on rounding assume that those loops are right. Of a stack, the first problem is tried.
    """
    dual = claim.dual
    parts: tuple[Array, ...] = dual.rows, claim.beta, values, claim.residual, claim.residual_error
    rows, beta, values, residual, errors = (part if part.ndim == 1 else part[0] for part in parts)
    # The row nearest the margin matters most; the last one is where a loop's remainder is.
    tried = np.array([np.abs(residual).argmin(), dual.size // 2, dual.size - 1])
    used = beta.nonzero()[0]
    terms = dual.gram.on(NUMPY).block(rows[used], rows[tried]).T * beta[used]
    # Each side has its own rounding. A pairwise sum has far less than BLAS's.
    differences = np.abs(np.ascontiguousarray(terms).sum(axis=1) - values[tried])
    rounding = 4 * (errors[tried] + claim.distance.flat[0] * dual.gram.magnitude[rows[tried]])
    worst = float(ratio(differences, np.maximum(np.asarray(scale).flat[0], rounding / TOLERANCE)).max())
    return 0.0 if worst <= TOLERANCE else worst


def kernel_iterate(dual: StandardDual, beta: Floats, budget: Budget | None) -> KernelIterate:
    """If Kβ cannot be computed within the budget, that expires."""
    if budget is None or _can_multiply(dual, beta, budget):
        return KernelIterate(dual, beta)
    budget.expire()
    return SampledIterate(dual, beta)


def _can_multiply(dual: StandardDual, beta: Floats, budget: Budget) -> bool:
    if budget.seconds is None:
        return True
    gram = dual.gram
    (rows, coef) = dual.terms(beta)
    if len(rows) < 4 * (count := 1 + TRIAL_ENTRIES // gram.size):
        return True
    gram.product(rows[:1], coef[:1])  # compiles, if need be
    began = time.perf_counter()
    gram.product(rows[:count], coef[:count])
    return (time.perf_counter() - began) * len(rows) / count < budget.remaining


def is_past_float64(dual: StandardDual, beta: Floats, unit: float) -> bool:
    """Whether Kβ is so much rounding on a typical support vector that no β of this size can be certified."""
    rows, coef = dual.terms(beta)
    size = dual.gram.magnitude[rows] @ np.abs(coef)
    residuals = max(unit * np.abs(coef).sum(), dual.ridge @ beta**2 if dual.has_ridge else 0)
    return bool(ROUNDING * size**2 > 4 * ROUNDING_LIMIT * residuals)
