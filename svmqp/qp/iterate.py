"""A point β of the standard dual, with Kβ computed in float64 from the data."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from svmqp.gram.features import FeatureGram
from svmqp.gram.operator import ROUNDING
from svmqp.inputs import Floats, Indices
from svmqp.qp.dual import StandardDual, midpoint


@dataclass(eq=False)
class Point:
    """`values` is f − b at each row. No solver supplies it: `at` and `move` compute it.

    With explicit features, `w` is a variable of its own and `values` comes from it. On unscaled data Σβφ
    cancels and loses half its digits, so steps are added to w, which then refines β's answer.
    """

    dual: StandardDual
    beta: Floats
    values: Floats
    w: Floats | None = None
    travelled: float = 0.0  # Σ|steps| since Kβ was computed afresh, which sets the rounding they left

    @classmethod
    def at(cls, dual: StandardDual, beta: Floats) -> Point:
        gram, (rows, coef) = dual.gram, dual.terms(beta)
        if isinstance(gram, FeatureGram):
            w = gram.weights(rows, coef)
            return cls(dual, beta, gram.features @ w, w)
        return cls(dual, beta, gram.product(rows, coef) if len(rows) else np.zeros(gram.size))

    def copy(self) -> Point:
        return Point(self.dual, self.beta.copy(), self.values, self.w, self.travelled)

    def move(self, variables: Indices, beta: Floats, w: Floats | None = None, path: float = 0.0) -> None:
        """Set β on some variables. A caller that tracked w itself passes it, with the length of its path."""
        gram, change = self.dual.gram, np.zeros(self.dual.size)
        change[variables] = beta - self.beta[variables]
        self.beta[variables] = beta
        rows, step = self.dual.terms(change)
        self.travelled += max(path, float(np.abs(step).sum()))
        if self.travelled > 4 * np.abs(self.dual.terms(self.beta)[1]).sum():
            vars(self).update(vars(Point.at(self.dual, self.beta)))
        elif isinstance(gram, FeatureGram) and self.w is not None:
            self.w = self.w + gram.weights(rows, step) if w is None else w
            self.values = gram.features @ self.w
        elif len(rows):
            self.values = self.values + gram.product(rows, step)

    def gradient(self) -> Floats:
        gradient: Floats = self.dual.target - self.values[self.dual.rows]
        return gradient - self.dual.ridge * self.beta if self.dual.has_ridge else gradient

    def violation(self) -> float:
        """By how much no offset satisfies the KKT conditions, relative to `unit()`."""
        return self.dual.violation(self.beta, self.gradient()) / self.unit()

    def row_noise(self) -> Floats:
        """The rounding error to expect in `values`, and in comparing them with the targets."""
        gram = self.dual.gram
        if isinstance(gram, FeatureGram) and self.w is not None:
            noise = gram.noise_of(self.w)
        else:
            noise = gram.noise(*self.dual.terms(self.beta))
            if self.dual.is_paired:  # α − α* can be written only as finely as they are
                noise = noise + ROUNDING * np.abs(self.beta).max() * np.abs(gram.diagonal)
        return noise + 2 * ROUNDING * self.dual.target_size

    def noise(self) -> Floats:
        """The rounding error to expect in `gradient()`."""
        return self.row_noise()[self.dual.rows]

    def squared_norm(self) -> float:
        """‖w‖²."""
        return float(self.beta @ self.values[self.dual.rows] if self.w is None else self.w @ self.w)

    def w_noise(self) -> float:
        """The rounding error to expect in the vector Σβφ."""
        return 2 * ROUNDING * float(self.dual.gram.magnitude[self.dual.rows] @ np.abs(self.beta))

    def is_flat(self) -> bool:
        """Whether w is zero but for rounding."""
        return abs(self.squared_norm()) <= self.w_noise() ** 2 / (1 if self.w is not None else 4 * ROUNDING)

    def unit(self) -> float:
        """The natural size of a residual: the targets', or else that of the margin, about ‖w‖² / Σα."""
        if self.dual.target_size:
            return self.dual.target_size
        size = float(np.abs(self.beta).sum())
        return (abs(self.squared_norm()) / size if size else 0.0) or 1.0

    def offsets(self, gradient: Floats, noise: Floats) -> tuple[Floats, list[tuple[float, float]]]:
        """Each group's offset b, and the interval of optimal offsets, a single point if any β is free."""
        dual, intervals = self.dual, []
        free = (self.beta != dual.lower) & (self.beta != dual.upper)
        for k, group in enumerate(dual.groups):
            if free[group].any():
                errors = noise[group][free[group]] + np.finfo(float).tiny
                trust = (errors.min() / errors) ** 2
                low = high = trust @ gradient[group][free[group]] / trust.sum()
            else:
                low, high = dual.offset_intervals(self.beta, gradient)[k]
                if high - low <= 2 * noise[group][np.abs(gradient[group] - low).argmin()]:
                    low = high = midpoint(low, high)
            intervals.append((float(low), float(high)))
        return np.array([midpoint(*interval) for interval in intervals], float), intervals

    def balance(self) -> None:
        """Restore each group's sum, if it is off by more than rounding."""
        beta = balanced(self.dual, self.beta, self.gradient())
        if len(changed := np.flatnonzero(beta != self.beta)):
            self.move(changed, beta[changed])


def balanced(dual: StandardDual, beta: Floats, gradient: Floats | None = None) -> Floats:
    """β with each group's sum restored: by the free variables if they have room, else where it costs least."""
    for group, total in zip(dual.groups, dual.totals, strict=True):
        part = beta[group]
        missing = total - part.sum()
        if abs(missing) <= ROUNDING * np.abs(part).sum():
            continue
        room = np.minimum(part - dual.lower[group], dual.upper[group] - part)
        if room.max() >= abs(missing):
            order = np.array([room.argmax()])
        else:
            gain = np.zeros(len(part)) if gradient is None else np.sign(missing) * gradient[group]
            order = np.lexsort((-gain, -room))
        beta = beta.copy()
        dual.fill(beta, group.start + order, missing)
    return beta
