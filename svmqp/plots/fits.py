"""A fitted function with all that pictures show of it, whoever fitted it."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from svmqp.inputs import Array, Floats, dense
from svmqp.kernels import Linear
from svmqp.losses import EpsilonInsensitive, Hinge, Loss
from svmqp.pipeline import ExtendedSolution
from svmqp.pipeline.solution import Solution
from svmqp.plots.charges import Charge, sides_of, stated_charge, stock_charge, u_of, weights_of
from svmqp.plots.words import Title, feature_name, title_of
from svmqp.problems import SVDD, Classification, Problem, Regression

# A row this close to a margin, as a share of the size of f, is on it.
ON_MARGIN = 1e-8
# f is flat if it varies by less than this share of its size.
FLAT = 1e-9


@dataclass(frozen=True, eq=False)
class Features:
    """The user's own one or two columns, f on such points, and f's gradient there if that is constant."""

    points: Floats
    names: list[str]
    function: Callable[[Floats], Floats]
    w: Floats | None


@dataclass(frozen=True, eq=False)
class Fit:
    """`decision` is f at each row, and `alpha` has the sign of the loss's slope there.

    `norm` is ‖w‖, or NaN where f is not linear in φ(x). `categories` may also be "support", where α ≠ 0 is all that
    is known, or "unknown". Without a `charge`, the model's margins and KKT conditions are not known.
    """

    problem: Problem
    title: Title
    decision: Floats
    norm: float
    features: Features | None
    alpha: Floats | None
    categories: Array
    charge: Charge | None
    # What multiplies each row's price, where that is not its sample weight.
    factors: Floats | None = None

    @property
    def is_flat(self) -> bool:
        """Whether w = 0, so that any differences in f are only rounding."""
        return self.norm == 0

    @cached_property
    def heights(self) -> Floats:
        """f at each row, without the rounding of a flat f."""
        return np.full(self.problem.size, np.median(self.decision)) if self.is_flat else self.decision

    def at(self, points: Floats) -> Floats:
        assert self.features
        return np.full(len(points), self.heights[0]) if self.is_flat else self.features.function(points)

    @cached_property
    def u(self) -> Floats:
        return u_of(self.problem, self.decision)

    @cached_property
    def unit_alpha(self) -> Floats:
        """α per unit of sample weight, which puts all rows on one KKT line."""
        assert self.alpha is not None
        return self.alpha / np.where(self.weights > 0, self.weights, 1)

    @property
    def weights(self) -> Floats:
        return weights_of(self.problem) if self.factors is None else self.factors

    @cached_property
    def shortfalls(self) -> Floats:
        """The least change in f that would leave each row with nothing to pay, if any would."""
        low, high = self.charge.free_of_charge if self.charge else (-np.inf, np.inf)
        excess = self.u - np.clip(self.u, low, high) if low <= high else 0 * self.u
        has_slack = np.abs(excess) > ON_MARGIN * np.ptp(self.decision)
        return np.where(has_slack & (self.categories != "zero"), sides_of(self.problem) * excess, 0)

    @property
    def margin_levels(self) -> list[float]:
        """The margins are the curves f = ± each of these, in ascending order."""
        if not (self.charge and isinstance(self.problem, Classification)):
            return []
        return sorted({round(abs(1 - knot), 12) for knot in self.charge.knots.tolist()} - {0})


def own_columns(problem: Problem) -> tuple[Floats, list[str]] | None:
    """X and its columns' names, if they fit in a plane."""
    width = problem.X.shape[1]
    if problem.kernel.takes_gram or width > 2:
        return None
    return dense(problem.X), [feature_name(problem.feature_names, column, width) for column in range(width)]


def fit_of_solution(solution: Solution) -> Fit:
    problem, decision, features = solution.problem, solution.decision, None
    norm = abs(2 / solution.margin_width)
    # A ball has no w, and under an indefinite kernel f can vary while ‖w‖² comes out at or below 0.
    if isinstance(problem, SVDD) or (norm == 0 and np.ptp(decision) > FLAT * (1 + np.abs(decision).max())):
        norm = np.nan
    if columns := own_columns(problem):
        is_slope = isinstance(problem.kernel, Linear) and norm > 0
        features = Features(*columns, solution.decision_function, solution.w if is_slope else None)
    remarks = ["w = 0"] * (norm == 0) + ["NOT certified"] * (not solution.certificate.optimal)
    if isinstance(solution, ExtendedSolution):
        title = title_of(problem, *[f"extended {solution.kind}"] * solution.is_extended, *remarks)
        bare = Fit(problem, title, decision, norm, features, None, np.full(problem.size, "unknown"), None)
        return _as_written(bare, solution)
    alpha = sides_of(problem) * solution.dual_coef / problem.coef_factor
    epsilon = getattr(solution, "epsilon", 0)
    charge = stated_charge(problem) if problem.states_own_dual else stock_charge(problem, alpha, epsilon)
    return Fit(problem, title_of(problem, *remarks), decision, norm, features, alpha, solution.categories, charge)


def _as_written(fit: Fit, solution: ExtendedSolution) -> Fit:
    """Add what the solution of an extended or user-written formulation bears out, and nothing else."""
    if not hasattr(solution, "support"):
        return fit
    problem, kept = fit.problem, fit.problem.has_weight
    alpha, loss = sides_of(problem) * solution.signed_alpha, _margin_loss(solution)
    fit = replace(fit, alpha=alpha, categories=getattr(solution, "categories", np.where(alpha == 0, "zero", "support")))
    if loss and hasattr(solution, "caps"):
        price = float(np.median(solution.caps[kept] / problem.sample_weight[kept]))
        if 0 < price < np.inf:
            return replace(fit, charge=Charge(loss, price), factors=(solution.caps / price).round(12))
        if price == np.inf:
            return replace(fit, charge=Charge(loss, price), factors=np.ones(problem.size))
    if problem.is_standard:
        charge = stock_charge(problem, alpha, max(getattr(solution, "margin_level", 0), 0))
        if charge.price < np.inf and charge.explains(fit.u[kept], fit.unit_alpha[kept]):
            return replace(fit, charge=charge)
    return replace(fit, charge=Charge(loss, np.nan)) if loss else fit


def _margin_loss(solution: ExtendedSolution) -> Loss | None:
    """A loss that begins where the solution's margins or its tube's edges lie."""
    level: float | None = getattr(solution, "margin_level", None)
    if level is None:
        return None
    if isinstance(solution.problem, Regression):
        return EpsilonInsensitive(level) if level >= 0 else None
    shift = round(isinstance(solution.problem, Classification) - level, 12)
    return Hinge().shifted(shift) if shift else Hinge()
