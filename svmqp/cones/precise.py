"""A pair and its residuals in exact arithmetic, so that iterative refinement can go past float64's rounding.

A vector is held as Σₖ digitsₖ · 2^(BITS·k), with integer digits. A matrix product is then a few integer products.
"""

from __future__ import annotations

from collections import defaultdict
from functools import cached_property

import numpy as np
from scipy import sparse

from svmqp.cones.program import ConeProgram, Pair
from svmqp.cones.terms import Terms
from svmqp.gram.operator import ROUNDING
from svmqp.inputs import Floats, Indices

# An int64 holds the sum of 2²⁷ products of two such digits, and a float has at most four.
BITS = 18
Digits = dict[int, Indices]


class PrecisePair:
    """A sum of float64 steps. `unknowns` (z, x) and `residuals` (Ax − b, Px + c + Aᵀz) are each rounded only once."""

    def __init__(self, program: ConeProgram, start: Pair) -> None:
        matrix = program.kkt_matrix
        parts = _split(matrix.data)
        pattern = (matrix.indices, matrix.indptr)
        self._matrices = {place: sparse.csr_array((parts[place], *pattern), matrix.shape) for place in parts}
        zeros = np.zeros(len(start.joined), np.int64)
        self._unknowns: Digits = defaultdict(zeros.copy)
        self._residuals: Digits = defaultdict(zeros.copy, _split(program.constants))
        self.program = program
        self.move(start.joined)

    def move(self, step: Floats) -> None:
        for place, digits in _split(step).items():
            self._unknowns[place] += digits
            for other, matrix in self._matrices.items():
                self._residuals[place + other] += matrix @ digits
        self.unknowns, self.residuals = (_rounded(each, len(step)) for each in (self._unknowns, self._residuals))

    def absorb(self, residuals: Floats) -> None:
        """Move b and c so that this part of the residuals vanishes."""
        for place, digits in _split(residuals).items():
            self._residuals[place] -= digits
        self.move(0 * self.unknowns)


class PreciseTerms(Terms):
    """Those of a precise pair after one more step. Only that step's own terms are rounded, and any curved cone's."""

    def __init__(self, start: PrecisePair, step: Floats) -> None:
        # An entry that is hardly larger than its last step has no right digit yet, and is most likely on its way to 0.
        is_zero = abs(start.unknowns + step) <= 2 * abs(step)
        self._step = np.where(is_zero, -start.unknowns, step)
        self._start = start.residuals
        super().__init__(start.program, start.program.pair_of(start.unknowns + self._step))

    @cached_property
    def residuals(self) -> Floats:
        return np.asarray(self._start + self.program.kkt_matrix @ self._step)

    @cached_property
    def rounding(self) -> Floats:
        terms = abs(self._start) + self.program.magnitudes @ abs(self._step)
        return ROUNDING * np.where(self.is_on_curve, self.sizes, terms)


def _split(values: Floats) -> Digits:
    digits = {}
    rest = values.copy()
    while 0 < (largest := abs(rest).max(initial=0)) < np.inf:
        place = (int(np.frexp(largest)[1]) - 1) // BITS
        leading = np.trunc(np.ldexp(rest, -BITS * place))
        digits[place] = leading.astype(np.int64)
        rest -= np.ldexp(leading, BITS * place)
    return digits


def _rounded(digits: Digits, size: int) -> Floats:
    """Carrying leaves each digit within half the base, so that no two of them cancel."""
    total = np.zeros(size)
    place = min(digits, default=1)
    while place <= max(digits, default=0):
        carry = (digits[place] + 2 ** (BITS - 1)) >> BITS
        digits[place] -= carry << BITS
        total += np.ldexp(digits[place], BITS * place)
        place += 1
        if np.any(carry):
            digits[place] += carry
    return total
