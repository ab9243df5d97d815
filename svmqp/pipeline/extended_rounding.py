"""What rounding adds to w and f as they are read from a certified cone program. Its own variables are right already."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from svmqp.cones.program import typical_size
from svmqp.gram.operator import ROUNDING
from svmqp.gram.rows import squared_norms
from svmqp.inputs import Floats
from svmqp.problems import Problem
from svmqp.qp.attempt import Attempt
from svmqp.qp.scales import TINY


@dataclass(frozen=True, eq=False)
class Rounding:
    """`pulls` is each row's |α|, before its parts cancel. `residual` is the cone certificate's worst."""

    problem: Problem
    attempt: Attempt
    pulls: Floats
    residual: float

    @cached_property
    def f_terms(self) -> Floats:
        """The size of what is summed in f at each row."""
        return by_row(abs(self.problem.features) @ np.abs(self.attempt.w) + np.abs(self.attempt.b))

    @cached_property
    def _lengths(self) -> Floats:
        return np.sqrt(squared_norms(self.problem.features))

    @cached_property
    def _w_terms(self) -> float:
        """Σα‖φ‖, or 0 where there is no α."""
        return float(np.nan_to_num(self._lengths @ self.pulls))

    @property
    def in_sum(self) -> float:
        """The error to expect in Σαyφ."""
        return max(ROUNDING, self.residual) * self._w_terms

    def in_w(self) -> float:
        """That, relative to w or, where w is about 0, to the w that would move a typical point by one margin."""
        size = np.fmax(np.linalg.norm(self.attempt.w), self.problem.margin_unit / self._lengths.mean())
        return float(self.in_sum / size) if self.in_sum else 0.0

    def in_f(self, decision: Floats, is_summed: bool) -> float:
        """Relative to each row's f or to the margin. With a kernel, or a w summed from α, Kα's terms count too."""
        terms = self.f_terms + is_summed * self._w_terms * self._lengths
        errors = ROUNDING * terms + self.residual * np.median(terms)
        # Where no margin is fixed, the objective per unit of α is the size of ρ, or of R².
        unit = self.problem.margin_unit or abs(self.attempt.objective) / (np.abs(self.attempt.coef).sum() or np.inf)
        sizes = np.fmax(by_row(np.abs(decision)), np.fmax(unit, typical_size(decision, 0)))
        return float((errors / (sizes + TINY)).max())


def by_row(values: Floats) -> Floats:
    """With many classes, each row's largest."""
    return values.reshape(len(values), -1).max(axis=1)  # type: ignore[no-any-return]
