"""A Gram matrix centred in feature space, which changes only b when Σβ = 0."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from svmqp.gram.definiteness import TestedGram
from svmqp.gram.expansion import Expansion
from svmqp.gram.operator import SUM_ERROR, UNIT, Definiteness, DerivedGram, Gram
from svmqp.gram.rows import accurate_sum, sample
from svmqp.inputs import Floats, Indices


class CentredGram(TestedGram, DerivedGram):
    """Kᵢⱼ − uᵢ − uⱼ, with uᵢ = K(xᵢ, c) − ½K(c, c) − ½κ for a central row c.

    These are the inner products of φ − φ(c), with one more feature √κ. Without it a row next to c would be
    shorter than the rounding of its entries. `parent` may be K less any constant.
    """

    def __init__(self, parent: TestedGram, known: Definiteness | None = None) -> None:
        super().__init__(parent)
        self.known = known
        few = sample(np.arange(parent.size))
        distances = parent.diagonal[few] + parent.diagonal[few, None] - 2 * parent.block(few, few)
        central = np.median(distances, axis=1).argmin()
        apart = distances[central][distances[central] > 0]
        self.centre = few[[central]]
        self.offset = (parent.diagonal[few[central]] + (np.median(apart) if len(apart) else 0.0)) / 2
        self.border: Floats = parent.block(self.centre, np.arange(parent.size))[0] - self.offset
        # The error of uᵢ, and of the sums that it enters.
        self._border_error: Floats = parent.product_error(self.centre, np.ones(1)) + 2 * SUM_ERROR * np.abs(self.border)
        self.diagonal = parent.diagonal - 2 * self.border
        self.magnitude = np.sqrt(np.abs(self.diagonal))

    def block(self, rows: Indices, cols: Indices) -> Floats:
        block = self.parent.block(rows, cols)
        border = self.border.astype(block.dtype, copy=False)
        block -= border[rows, None] + border[cols]
        return block

    def product(self, cols: Indices, coef: Floats, rows: Indices | None = None) -> Floats:
        border = self.border if rows is None else self.border[rows]
        shifts = border * accurate_sum(coef) + accurate_sum(self.border[cols] * coef)
        return self.parent.product(cols, coef, rows) - shifts

    def product_error(self, cols: Indices, coef: Floats) -> Floats:
        sizes = np.abs(coef)
        errors = self._border_error
        # The subtraction rounds once more, which is a twentieth of SUM_ERROR.
        return 1.1 * self.parent.product_error(cols, coef) + errors * float(sizes.sum()) + float(errors[cols] @ sizes)

    @property
    def diagonal_error(self) -> Floats:
        return self.parent.diagonal_error + 2 * self._border_error + UNIT * np.abs(self.diagonal)

    def precise_product(self, cols: Indices, coef: Floats, rows: Indices) -> tuple[Floats, Floats]:
        """Σ coefⱼuⱼ comes from the parent's product at the centre."""
        values, errors = self.parent.precise_product(cols, coef, np.append(rows, self.centre))
        errors += 3 * UNIT * np.abs(values)
        total = math.fsum(coef)
        of_total = abs(total) * (self._border_error[rows] + SUM_ERROR * abs(self.offset))
        return values[:-1] - values[-1] - (self.border[rows] - self.offset) * total, errors[:-1] + errors[-1] + of_total

    def at_centre(self, coef: Floats, w: Floats) -> Floats | float:
        return self.border @ coef

    def expansion(self, coef: Floats) -> Expansion:
        total = coef.sum(axis=0)
        balanced = coef.copy()
        balanced[self.centre[0]] -= total
        return replace(self.parent.expansion(balanced), constant=self.offset * total - self.border @ coef)

    def first_copies(self) -> Indices:
        return self.parent.first_copies()


def centred_if_definite(gram: TestedGram) -> Gram:
    """A matrix such as −‖x − x′‖ is PSD only on Σβ = 0. Then the problem is convex, and centring shows it."""
    if gram.definiteness.negative_eigenvalue is None:
        return gram
    centred = CentredGram(gram)
    return centred if centred.definiteness.negative_eigenvalue is None else gram
