"""A choice of multipliers, the primal point that it implies, and the KKT conditions that it breaks."""

from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from typing import Literal

from svmqp.pipeline.exactly import ExactSolution
from svmqp.teaching.worked.example import Example, Numbers

Category = Literal["zero", "free", "bounded"]


@dataclass(frozen=True)
class Violation:
    """Point `k` misses a bound on its multiplier, or lies nearer or further than its multiplier allows."""

    k: int
    kind: Literal["negative", "above_cap", "too_near", "too_far"]
    size: Fraction


@dataclass(frozen=True, eq=False)
class Trial:
    """Multipliers that may be wrong. Unless b is given, it is the middle of what they allow."""

    example: Example
    alpha: Numbers
    given_b: Fraction | None = None

    @classmethod
    def of(cls, example: Example, exact: ExactSolution) -> "Trial":
        return cls(example, tuple(exact.alpha[row] for row in example.rows))

    @cached_property
    def categories(self) -> tuple[Category, ...]:
        pairs = zip(self.alpha, self.example.upper, strict=True)
        return tuple("zero" if value == 0 else "bounded" if value == upper else "free" for value, upper in pairs)

    @cached_property
    def support(self) -> list[int]:
        return [k for k in self.example.indices if self.categories[k] != "zero"]

    @cached_property
    def free(self) -> list[int]:
        return [k for k in self.support if self.categories[k] == "free"]

    @cached_property
    def scores(self) -> Numbers:
        return self.example.scores(self.alpha)

    @cached_property
    def squared_norm(self) -> Fraction:
        return Fraction(self.example.signed(self.alpha) @ self.scores)

    def tight_intercept(self, k: int) -> Fraction:
        """The b at which point k meets its constraint exactly."""
        return self.example.signs[k] * (1 - self.example.ridge[k] * self.alpha[k]) - self.scores[k]

    def bounds_b_below(self, k: int) -> bool:
        """Whether a point that is not free asks for b ≥ its tight intercept, rather than b ≤."""
        return (self.alpha[k] == 0) == (self.example.signs[k] > 0)

    @cached_property
    def b_interval(self) -> tuple[Fraction, Fraction]:
        """Needs Σαy = 0. Its ends are in the wrong order if no b suits all the points."""
        if self.free:
            return (self.tight_intercept(self.free[0]),) * 2
        indices = self.example.indices
        return (
            max(self.tight_intercept(k) for k in indices if self.bounds_b_below(k)),
            min(self.tight_intercept(k) for k in indices if not self.bounds_b_below(k)),
        )

    @cached_property
    def b(self) -> Fraction:
        return Fraction(sum(self.b_interval), 2) if self.given_b is None else self.given_b

    @cached_property
    def margins(self) -> Numbers:
        return tuple(y * (score + self.b) for y, score in zip(self.example.signs, self.scores, strict=True))

    @cached_property
    def slack(self) -> Numbers:
        allowed = self.example.loss != "hard"
        return tuple(max(1 - margin, Fraction(0)) if allowed else Fraction(0) for margin in self.margins)

    @cached_property
    def penalty(self) -> Fraction:
        power = 2 if self.example.loss == "squared_hinge" else 1
        return Fraction(sum(c * s**power for c, s in zip(self.example.costs, self.slack, strict=True) if s))

    @property
    def primal_objective(self) -> Fraction:
        return self.squared_norm / 2 + self.penalty

    @cached_property
    def broken_bounds(self) -> list[Violation]:
        pairs = list(enumerate(zip(self.alpha, self.example.upper, strict=True)))
        below = [Violation(k, "negative", -value) for k, (value, _) in pairs if value < 0]
        return below + [Violation(k, "above_cap", value - upper) for k, (value, upper) in pairs if value > upper]

    @cached_property
    def misplaced(self) -> list[Violation]:
        """The points that break complementary slackness or their own constraint."""
        found = []
        for k, category in enumerate(self.categories):
            room = self.example.signs[k] * (self.b - self.tight_intercept(k))
            if room < 0 and category != "bounded":
                found.append(Violation(k, "too_near", -room))
            if room > 0 and category != "zero":
                found.append(Violation(k, "too_far", room))
        return found

    @property
    def violations(self) -> list[Violation]:
        """Margins mean nothing until the multipliers are within their bounds."""
        return self.broken_bounds or self.misplaced

    @property
    def is_proved(self) -> bool:
        """Both points are feasible and their objectives meet, which is equivalent to the KKT conditions."""
        example = self.example
        return bool(
            example.balance(self.alpha) == 0
            and not self.broken_bounds
            and all(self.margins[k] >= 1 - self.slack[k] for k in example.indices)
            and self.primal_objective == -example.objective(self.alpha)
        )
