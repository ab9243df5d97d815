"""An iterate on explicit features, where w is a vector of its own."""

from __future__ import annotations

import math
from dataclasses import replace
from functools import partial

import numpy as np

from svmqp.gram.held import FeatureGram
from svmqp.gram.operator import ROUNDING, UNIT
from svmqp.gram.rows import nonzeros, sample
from svmqp.inputs import Floats, Indices, dense
from svmqp.qp.bounds import OUTWARD, Claim, imbalance, transfers
from svmqp.qp.certificate import ROUNDING_LIMIT, TOLERANCE
from svmqp.qp.dual import StandardDual
from svmqp.qp.iterate.base import Iterate
from svmqp.qp.scales import ratio, total, typical
from svmqp.qp.uniqueness import RANK_TOLERANCE
from svmqp.qp.working_set import FeatureWorkingSet, WorkingSet

# Beyond this many features, the free multipliers are not asked to take up the rounding in w.
MOST_FEATURES = 1000
# Two w are the same if they, and their effects on f, differ by less than the certificate can see.
SAME_W = TOLERANCE / 4
# Least squares on the free rows is dense up to this many values. Beyond, at most so many products give two digits.
DENSE_ENTRIES, MOST_PRODUCTS = 1e6, 200


class FeatureIterate(Iterate):
    """w is a variable of its own. On unscaled data Σβφ cancels and loses half its digits, so steps are added to w."""

    w: Floats
    _row_noise: Floats | None

    def __init__(self, dual: StandardDual, beta: Floats) -> None:
        super().__init__(dual, beta)
        self.refresh()

    @property
    def gram(self) -> FeatureGram:
        return self.dual.gram  # type: ignore[return-value]

    def set_w(self, w: Floats) -> None:
        self.w, self.values = w, self.gram.features @ w if w.any() else np.zeros(self.gram.size)
        self._row_noise = None

    def replace_w(self, w: Floats) -> None:
        self.set_w(w)
        self.flatten()

    def settle_w(self) -> None:
        dual, w = self.dual, self.w
        free = np.flatnonzero(dual.is_free(self.beta))
        residuals = dual.levelled(self.gradient()[free], free)
        radius = self.w_noise() + SAME_W * np.linalg.norm(w)
        if residuals.any() and np.abs(residuals).max() <= 2 * radius * self.gram.magnitude[dual.rows[free]].max():
            change = self._least_change(free, residuals)
            if np.linalg.norm(change) <= self.w_noise() or self.adopt(w + change, slice(None)):
                w = w + change
        self.replace_w(w)

    def _least_change(self, variables: Indices, residuals: Floats) -> Floats:
        """The change in w that best cancels these residuals, with the offsets' help."""
        from scipy.sparse.linalg import LinearOperator, lsqr

        X = self.gram.root(self.dual.rows[variables])
        level = partial(self.dual.levelled, variables=variables)
        if X.shape[0] * X.shape[1] <= DENSE_ENTRIES:
            return np.linalg.lstsq(level(dense(X)), residuals)[0]
        system = LinearOperator(X.shape, lambda w: level(X @ w), lambda r: level(r) @ X, dtype=float)
        size = np.abs(residuals).max()
        return np.asarray(size * lsqr(system, residuals / size, atol=1e-3, btol=1e-2, iter_lim=MOST_PRODUCTS)[0])

    def adopt(self, w: Floats, columns: Indices | slice) -> bool:
        """It is worth having, as the rounding in Σβφ moves every residual."""
        part = w
        w = np.zeros(len(self.w))
        w[columns] = part
        error = np.abs(w - self.w)
        sizes = self.gram.column_sizes
        noise = self.w_noise() / 2
        in_w = np.linalg.norm(error) <= max(SAME_W * np.linalg.norm(w), noise)
        in_f = error @ sizes <= max(SAME_W * self.coarse_unit(), noise * np.linalg.norm(sizes))
        if in_w and in_f:
            self.set_w(w)
        return bool(in_w and in_f)

    def refresh(self) -> None:
        self.set_w(self.gram.weights(*self.dual.terms(self.beta)))
        self.path_length = 0.0

    def _add(self, rows: Indices, step: Floats) -> None:
        self.set_w(self.w + self.gram.weights(rows, step))

    def _scale(self, rows: Indices | slice, times: float) -> None:
        super()._scale(rows, times)
        self.set_w(times * self.w)

    def move_with(self, variables: Indices, beta: Floats, w: Floats, path_length: float) -> None:
        """Set β on some variables, and the w that the steps to it have made."""
        self.beta[variables] = beta
        if self._is_due_for_refresh(path_length):
            self.refresh()
        else:
            self.set_w(w)
        self.flatten()

    def flatten(self) -> None:
        """Make w zero if each entry is only rounding. Where w = 0 is optimal, steps would shrink that for ever."""
        if self.is_flat():
            noises = 2 * ROUNDING * self.gram.absolute_weights(self.dual.by_row(self.beta))
            if (np.abs(self.w) <= noises).all():
                self.set_w(np.zeros(len(self.w)))

    def round_off(self, variables: Indices, beta: Floats) -> None:
        self.beta[variables] = beta

    def _product_noise(self) -> Floats:
        if self._row_noise is None:
            self._row_noise = ROUNDING * self.gram.absolute_values(self.w)
        return self._row_noise

    def row_noise(self) -> Floats:
        if not self.is_flat():
            return self._product_noise()
        # A w that is only the rounding of Σβφ cannot tell targets apart that differ by less than it moves f.
        blur: Floats = np.minimum(self.w_noise() * self.gram.magnitude, ROUNDING * self.dual.unit)
        return self._product_noise() + blur

    def squared_norm(self) -> float:
        return float(self.w @ self.w)

    def is_flat(self, factor: float = 1.0) -> bool:
        limit = math.sqrt(self.squared_norm()) / factor
        unit = self.dual.unit
        if limit > self.w_noise() or limit > self._usual_w_noise():
            return False
        # With a huge C the rounding in Σβφ can exceed a w that is plain to see in f.
        return not unit or bool(np.abs(self.w) @ self.gram.column_sizes <= ROUNDING_LIMIT * unit)

    def is_zero(self) -> bool:
        return self.is_flat()

    def is_past_float64(self) -> bool:
        return False

    def claim(self, offsets: Floats) -> Claim:
        dual, gram = self.dual, self.gram
        terms = len(self.w) if isinstance(gram.features, np.ndarray) else nonzeros(gram.features)
        rows, coef = dual.terms(self.beta)
        mismatch = float(np.linalg.norm(self.w - gram.weights(rows, coef)))
        relative_error = gram.feature_error + ROUNDING + len(rows) * UNIT
        error = float(np.abs(self.beta) @ (relative_error * dual.magnitude + gram.centre_error.sum()))
        claim = self._claim(offsets, self.values, terms + 1, mismatch + error)
        return replace(
            claim,
            stationarity=float(ratio(mismatch, max(claim.norm[0], 2 * error / TOLERANCE))),
            f_error=float(claim.distance[0] * typical(sample(dual.magnitude))[0]),
        )

    def precise_claim(self, offsets: Floats, claim: Claim) -> Claim:
        values = self.values.copy()
        roundings = nonzeros(self.gram.features) + 1
        for row in np.unique(self.dual.rows[claim.matters & (np.abs(claim.residual) <= ROUNDING_LIMIT)]):
            values[row] = math.fsum(dense(self.gram.features[[row]])[0] * self.w)
            roundings[row] = 1
        return self._absorbed(self._claim(offsets, values, roundings, claim.distance))

    def _claim(self, offsets: Floats, values: Floats, roundings: Indices | int, distance: Floats | float) -> Claim:
        """No term of a row's w·φ has passed through more than its `roundings`, but for the last of the sum."""
        gram, rows = self.gram, self.dual.rows
        errors = (roundings * UNIT + gram.feature_error) / ROUNDING * self._product_noise()
        errors += UNIT * np.abs(values) + gram.centre_error @ np.abs(self.w)
        return Claim.of(self.dual, self.beta, offsets, values[rows], errors[rows], self.targets(), distance, self.w)

    def _absorbed(self, claim: Claim) -> Claim:
        """The claim once the free β have taken up all that they can of w − Σβφ, and of the errors in the sums.

        With a huge C or one huge feature, float64 cannot write β finely enough to make Σβφ equal w. But a real β
        close by does, within the span of the free points, provided that the change keeps it inside its box.
        """
        dual = self.dual
        gram = self.gram
        width = len(self.w)
        room = np.minimum(self.beta - dual.lower, dual.upper - self.beta)
        free = np.argsort(-room)[: min(2 * MOST_FEATURES, np.count_nonzero(room > 1e3 * claim.beta_error.sum()))]
        sizes = dual.by_row(np.abs(self.beta))
        weights, errors = gram.precise_weights(dual.by_row(self.beta))
        errors += np.abs(self.w - weights) + gram.centre_error * sizes.sum()
        errors += (gram.feature_error + ROUNDING + dual.rounding) * gram.absolute_weights(sizes)
        points = gram.features[sample(dual.rows)]
        distance = np.sqrt(total(errors**2))
        claim = replace(claim, distance=distance, f_error=float(np.median(abs(points) @ errors)))
        if not len(free) or width > MOST_FEATURES:
            return claim

        # Each sum is one more feature, of the typical length.
        length = float(typical(dual.magnitude[free])[0]) or 1.0
        A = np.hstack([dense(gram.features[dual.rows[free]]), length * dual.members[free]])
        errors = np.append(errors, length * imbalance(dual, self.beta))
        inverse = np.linalg.pinv(A, rtol=RANK_TOLERANCE)
        changes = np.zeros(dual.size)
        changes[free] = OUTWARD * errors @ np.abs(inverse)
        if not (4 * changes <= room).all():
            return claim
        remainder = np.eye(len(errors)) - (inverse @ A).T
        rounding = ((len(free) + 2) * UNIT + gram.feature_error) * changes[free] @ np.abs(A) + UNIT * errors
        rounding[:width] += gram.centre_error * changes.sum()
        left = np.abs(remainder) @ errors + rounding
        return replace(
            claim,
            residual_error=claim.residual_error + dual.ridge * changes,
            beta_error=claim.beta_error + changes,
            transfers=transfers(dual, self.beta, np.abs(claim.residual) + claim.residual_error, left[width:] / length),
            distance=np.sqrt(total(left[:width] ** 2)),
            f_error=float(np.median(np.abs(points @ remainder[:width]) @ errors + abs(points) @ rounding[:width])),
        )

    def working_set(self, variables: Indices, gradient: Floats, noise: Floats, careful: bool) -> WorkingSet:
        return FeatureWorkingSet(self, variables, gradient, noise, careful)

    @property
    def weights(self) -> Floats:
        return self.w

    def largest_working_set(self, memory: float) -> int:
        block = super().largest_working_set(memory)
        width = len(self.w)
        return max(block, int(memory) // (64 * width)) if width < block / 8 else block
