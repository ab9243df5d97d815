"""A Gram matrix centred in feature space, which changes only b when Σβ = 0."""

from __future__ import annotations

import copy
import math
from dataclasses import replace
from functools import cached_property
from typing import Any, Self

import numpy as np

from svmqp.gram.definiteness import TestedGram
from svmqp.gram.expansion import Expansion
from svmqp.gram.operator import ROUNDING, SUM_ERROR, UNIT, Definiteness, Gram
from svmqp.gram.rows import accurate_sum, sample
from svmqp.inputs import Floats, Indices


class CentredGram(TestedGram):
    """Kᵢⱼ − uᵢ − uⱼ, with uᵢ = K(xᵢ, c) − ½K(c, c) − ½κ for a central row c.

    These are the inner products of φ − φ(c), with one more feature √κ. Without it a row next to c would be
    shorter than the rounding of its entries. `parent` may be K less any constant.
    """

    def __init__(self, parent: TestedGram, known: Definiteness | None = None) -> None:
        self.parent, self.known, self.affordable_entries = parent, known, parent.affordable_entries
        self.work, self.strictly_definite = parent.work, parent.strictly_definite
        few = sample(np.arange(parent.size))
        distances = parent.diagonal[few] + parent.diagonal[few, None] - 2 * parent.block(few, few)
        central = np.median(distances, axis=1).argmin()
        self.centre, apart = few[[central]], distances[central][distances[central] > 0]
        self.offset = (parent.diagonal[few[central]] + (np.median(apart) if len(apart) else 0.0)) / 2
        self.border = parent.block(self.centre, np.arange(parent.size))[0] - self.offset
        self.diagonal = parent.diagonal - 2 * self.border
        self.magnitude = np.sqrt(np.abs(self.diagonal))

    def block(self, rows: Indices, cols: Indices) -> Floats:
        block = self.parent.block(rows, cols)
        border = self.border.astype(block.dtype, copy=False)
        block -= border[rows, None] + border[cols]
        return block

    def plain_block(self, rows: Indices, cols: Indices) -> Floats:
        left, right = (self.parent.plain_block(self.centre, part)[0] - self.offset for part in (rows, cols))
        return np.asarray(self.parent.plain_block(rows, cols) - (left[:, None] + right))

    def product(self, cols: Indices, coef: Floats, rows: Indices | None = None) -> Floats:
        border = self.border if rows is None else self.border[rows]
        shifts = border * accurate_sum(coef) + accurate_sum(self.border[cols] * coef)
        return self.parent.product(cols, coef, rows) - shifts

    @cached_property
    def _border_error(self) -> Floats:
        """The error of uᵢ, and of the sums that it enters."""
        return self.parent.product_error(self.centre, np.ones(1)) + 2 * SUM_ERROR * np.abs(self.border)

    def product_error(self, cols: Indices, coef: Floats) -> Floats:
        sizes, errors = np.abs(coef), self._border_error
        # The subtraction rounds once more, which is a twentieth of SUM_ERROR.
        return 1.1 * self.parent.product_error(cols, coef) + errors * sizes.sum() + errors[cols] @ sizes

    def precise_product(self, cols: Indices, coef: Floats, rows: Indices) -> tuple[Floats, Floats]:
        """Σ coefⱼuⱼ comes from the parent's product at the centre."""
        values, errors = self.parent.precise_product(cols, coef, np.append(rows, self.centre))
        errors += 3 * UNIT * np.abs(values)
        total = math.fsum(coef)
        of_total = abs(total) * (self._border_error[rows] + SUM_ERROR * abs(self.offset))
        return values[:-1] - values[-1] - (self.border[rows] - self.offset) * total, errors[:-1] + errors[-1] + of_total

    def at_centre(self, coef: Floats, w: Floats) -> Any:
        return self.border @ coef

    def expansion(self, coef: Floats) -> Expansion:
        total, balanced = coef.sum(axis=0), coef.copy()
        balanced[self.centre[0]] -= total
        return replace(self.parent.expansion(balanced), constant=self.offset * total - self.border @ coef)

    def noise(self, cols: Indices, coef: Floats) -> Floats:
        sizes, border = np.abs(coef), np.abs(self.border)
        own = super().noise(cols, coef) + ROUNDING * (border * sizes.sum() + border[cols] @ sizes)
        # Supplied entries are exact, and the terms above bound their sizes.
        return np.asarray(own + self.parent.noise(cols, coef) if self.known else own)

    def first_copies(self) -> Indices:
        return self.parent.first_copies()

    def compiled(self) -> Self:
        return self._over(self.parent.compiled())

    def rough(self) -> Self:
        return self._over(self.parent.rough())

    def _over(self, parent: TestedGram) -> Self:
        if parent is self.parent:
            return self
        result = copy.copy(self)
        result.parent = parent
        return result


def centred_if_definite(gram: TestedGram) -> Gram:
    """A matrix such as −‖x − x′‖ is PSD only on Σβ = 0. Then the problem is convex, and centring shows it."""
    if gram.definiteness.negative_eigenvalue is None:
        return gram
    centred = CentredGram(gram)
    return centred if centred.definiteness.negative_eigenvalue is None else gram
