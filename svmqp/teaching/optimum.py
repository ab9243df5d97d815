"""The primal solution that optimal multipliers imply, and the exact check of both."""

from dataclasses import dataclass
from functools import cached_property

import sympy as sp

from svmqp.teaching.example import Example, Numbers


@dataclass(frozen=True)
class Optimum:
    example: Example
    alpha: Numbers

    @cached_property
    def support(self) -> list[int]:
        return [k for k in self.example.indices if self.alpha[k] > 0]

    @cached_property
    def free(self) -> list[int]:
        return [k for k in self.support if self.alpha[k] < self.example.upper[k]]

    @cached_property
    def scores(self) -> Numbers:
        """f(xᵢ) − b at each point."""
        return tuple(self.example.gram * self.example.signed(self.alpha))

    @cached_property
    def squared_norm(self) -> sp.Rational:
        return self.example.signed(self.alpha).dot(self.scores)

    def tight_intercept(self, k: int) -> sp.Rational:
        """The b at which point k meets its constraint exactly."""
        return self.example.signs[k] * (1 - self.example.ridge[k] * self.alpha[k]) - self.scores[k]

    def bounds_b_below(self, k: int) -> bool:
        """Whether a point that is not free asks for b ≥ its tight intercept, rather than b ≤."""
        return bool((self.alpha[k] == 0) == (self.example.signs[k] > 0))

    @cached_property
    def b_interval(self) -> tuple[sp.Rational, sp.Rational]:
        if self.free:
            return (self.tight_intercept(self.free[0]),) * 2
        below, above = sp.sift(self.example.indices, self.bounds_b_below, binary=True)
        return max(map(self.tight_intercept, below)), min(map(self.tight_intercept, above))

    @cached_property
    def b(self) -> sp.Rational:
        return sum(self.b_interval) / 2

    @cached_property
    def margins(self) -> Numbers:
        return tuple(y * (score + self.b) for y, score in zip(self.example.signs, self.scores, strict=True))

    @cached_property
    def slack(self) -> Numbers:
        allowed = self.example.loss != "hard"
        return tuple(max(1 - margin, sp.S.Zero) if allowed else sp.S.Zero for margin in self.margins)

    @cached_property
    def penalty(self) -> sp.Rational:
        power = 2 if self.example.loss == "squared_hinge" else 1
        return sp.Add(*(c * s**power for c, s in zip(self.example.costs, self.slack, strict=True) if s))

    @property
    def primal_objective(self) -> sp.Rational:
        return self.squared_norm / 2 + self.penalty

    @property
    def is_proved(self) -> bool:
        """Both points are feasible and their objectives meet, which is equivalent to the KKT conditions."""
        example = self.example
        return bool(
            example.balance(self.alpha) == 0
            and all(0 <= self.alpha[k] <= example.upper[k] for k in example.indices)
            and all(self.margins[k] >= 1 - self.slack[k] for k in example.indices)
            and self.primal_objective == -example.objective(self.alpha)
        )
