"""What a picture may be given, and the fitted function that it shows.

f always comes from the solution's or the estimator's own `decision_function`, and is never rebuilt from multipliers.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from functools import cached_property
from numbers import Integral
from typing import TYPE_CHECKING, NamedTuple, TypeAlias, cast

import numpy as np

from svmqp.analysis.fitted import Part, is_estimator, problems_of
from svmqp.analysis.fitted.parts import chain, multipliers, tube_width
from svmqp.analysis.fitted.reading import last_step
from svmqp.cones.program import nonzero
from svmqp.errors import InputError
from svmqp.inputs import Array, Data, Floats, Indices, Mask, as_array, as_matrix, column_names, dense
from svmqp.kernels import Linear
from svmqp.losses import EpsilonInsensitive, Hinge, Loss
from svmqp.pipeline import solve
from svmqp.pipeline.extended_solution import ExtendedSolution
from svmqp.pipeline.solution import Solution
from svmqp.plots.charges import Charge, sides_of, stated_charge, stock_charge, u_of
from svmqp.plots.style import feature_names, title_of
from svmqp.problems import SVDD, Classification, HardMargin, Multiclass, NuRegression, Problem, Regression, lineage
from svmqp.problems.formulation import Formulation

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

Model: TypeAlias = Solution | Problem | Formulation
Drawable: TypeAlias = "Model | BaseEstimator"

# A row this close to a margin, as a share of the size of f, is on it.
ON_MARGIN = 1e-8
# f is flat if it varies by less than this share of its size, and ‖w‖ is no more than an estimator's rounding.
FLAT, ZERO_NORM = 1e-9, 1e-14
# A model without multipliers takes the optimum's, if its f is within this share of the optimum's range of f.
SAME_ANSWER = 1e-2


class Features(NamedTuple):
    """The user's own one or two columns."""

    points: Floats
    names: list[str]


class Fit:
    """A fitted function with all that pictures show of it, whoever fitted it.

    `decision` is f at each row, and `function` is f on points like `features`. `norm` is ‖w‖, or NaN where f is not
    linear in φ(x). `alpha` has the sign of the loss's slope, and `weights` multiply each row's price. `categories` may
    also be "support", where α ≠ 0 is all that is known, or "unknown". Without a `charge`, the model's margins and KKT
    conditions are not known.
    """

    title: str
    alpha: Floats | None = None
    charge: Charge | None = None

    def __init__(
        self, problem: Problem, decision: Floats, norm: float, features: Features | None, f: Callable[[Floats], Floats]
    ) -> None:
        self.problem = problem
        self.features = features
        self.u = u_of(problem, decision)
        # A ball has no w, and under an indefinite kernel f can vary while ‖w‖² comes out at or below 0.
        varies = np.ptp(decision) > FLAT * (1 + abs(decision).max())
        if isinstance(problem, SVDD):
            norm = np.nan
        self.is_flat = bool(norm <= ZERO_NORM and not varies)
        self.norm = 0.0 if self.is_flat else norm or np.nan
        # Where w = 0, any differences in f are only rounding.
        self.decision = np.full_like(decision, np.median(decision)) if self.is_flat else decision
        self.function = (lambda points: np.full(len(points), self.decision[0])) if self.is_flat else f
        self.categories = np.full(problem.size, "unknown")
        self.weights = np.ones(problem.size) if isinstance(problem, HardMargin) else problem.sample_weight

    @cached_property
    def w(self) -> Floats | None:
        """f's gradient in the user's features, if the model is linear in them and no Pipeline has moved them."""
        if not (self.features and isinstance(self.problem.kernel, Linear) and self.norm > 0):
            return None
        points = self.features.points
        X = self.problem.X
        width = points.shape[1]
        # LinearSVC adds a constant column, for its intercept.
        if X.shape[1] > width + 1 or np.ptp(dense(X)[:, width:], axis=0).any():
            return None
        steps = 1 + abs(points).max(axis=0)
        slopes: Floats = (self.function(points[0] + np.diag(steps)) - self.function(points[:1])) / steps
        return slopes if np.array_equal(dense(X)[:, :width], points) else None

    @property
    def unit_alpha(self) -> Floats:
        """α per unit of sample weight, which puts all rows on one KKT line."""
        alpha: Floats = np.asarray(self.alpha) / np.where(self.weights > 0, self.weights, 1)
        return alpha

    @property
    def shortfalls(self) -> Floats:
        """The least change in f that would leave each row with nothing to pay, if any would."""
        low, high = self.charge.free_of_charge if self.charge else (-np.inf, np.inf)
        excess = self.u - self.u.clip(low, high)
        has_slack = (abs(excess) > ON_MARGIN * np.ptp(self.decision)) & (self.categories != "zero") & (low <= high)
        return np.where(has_slack, sides_of(self.problem) * excess, 0)

    @property
    def margin_levels(self) -> list[float]:
        """The margins are the curves f = ± each of these, in ascending order."""
        if not (self.charge and isinstance(self.problem, Classification)):
            return []
        return sorted(set(abs(1 - self.charge.knots).round(12)) - {0})


class Regions(NamedTuple):
    """A classifier of many classes. `decision` has a column for each function, and `predict` labels `features`."""

    title: str
    labels: Array
    predicted: Array
    decision: Floats
    kept: Mask
    support: Indices
    predict: Callable[[Floats], Array]


class Subject:
    """A problem, a formulation or a Solution, as given to the picture of this name."""

    def __init__(self, picture: str, model: Model) -> None:
        if not isinstance(model, Model):
            raise InputError(
                f"{picture} needs a Solution or a problem, such as SoftMargin(X, y), but got {type(model).__name__}."
                + " Pass its .problem." * hasattr(model, "problem")
            )
        self.picture = picture
        self.model = model
        self.problem = problem = model if isinstance(model, Problem) else model.problem
        self.has_many_functions = isinstance(problem, Multiclass)
        self.features = None if problem.kernel.takes_gram else _features(problem.X, problem.feature_names)

    @cached_property
    def solution(self) -> Solution:
        """The optimum, unless a Solution is given."""
        return self.model if isinstance(self.model, Solution) else solve(self.model)

    @property
    def is_extension(self) -> bool:
        """Whether the subject says more than its problem does."""
        model = self.model
        is_standard = self.problem.is_standard
        if isinstance(model, ExtendedSolution):
            return model._is_extended or is_standard
        return isinstance(model, Formulation) and (model.is_extended or (is_standard and not model.is_stock))

    def require_stock(self) -> None:
        """For a picture that solves the problem anew, or that rests on the stock KKT conditions."""
        lineage.require_standard(self.problem, self.picture)
        if self.is_extension:
            raise InputError(
                f"{self.picture} draws the stock models, and this formulation is extended or written by hand. "
                "Use plots.boundary, tube or multipliers, which draw its own answer."
            )

    def refuse_regression(self) -> None:
        if isinstance(self.problem, Regression):
            raise InputError(f"regression separates nothing, so {self.picture} has nothing to draw. Use plots.tube.")

    def require_one_function(self) -> None:
        if self.has_many_functions:
            name = type(self.problem).__name__
            raise InputError(f"{self.picture} draws one function, and {name} has several. Use plots.boundary.")

    def fit(self) -> Fit:
        self.require_one_function()
        return _fit_of_solution(self.solution, self.features, self.solution.decision_function)

    def regions(self) -> Regions:
        solution = self.solution
        problem = cast(Multiclass, self.problem)
        title = title_of(problem, f"{len(problem.classes)} classes")
        predicted = problem._predictions(solution.decision)
        support = getattr(solution, "support", np.zeros(0, int))
        return Regions(title, problem.y, predicted, solution.decision, problem.has_weight, support, solution.predict)


class Fitted(Subject):
    """An estimator with its training data. It is drawn with its own answer, in the user's own features."""

    def __init__(self, picture: str, estimator: BaseEstimator, X: Data, y: Data, parts: list[Part]) -> None:
        super().__init__(picture, parts[0].solution or parts[0].problem)
        self.estimator = estimator
        self.X = X
        self.y = y
        self.parts = parts
        self.name = type(last_step(estimator, X)[0]).__name__
        self.has_many_functions |= len(parts) > 1
        self.features = None
        if getattr(estimator, "kernel", None) != "precomputed":
            with suppress(InputError):  # text or gaps, which a Pipeline's steps deal with
                self.features = _features(as_matrix(X, copy=False), column_names(X))

    def _like_X(self, points: Floats) -> Data:
        """Points in the form that the model was fitted on."""
        return type(self.X)(points, columns=self.X.columns) if hasattr(self.X, "iloc") else points

    def fit(self) -> Fit:
        self.require_one_function()
        (part,) = self.parts
        features = self.features and self.features._replace(points=self.features.points[part.rows])

        f = chain(self._like_X, part.decision_function)
        fit = _fit_of_solution(part.solution, features, f) if part.solution else self._fit_of_part(part, features, f)
        fit.title = f"{part.name}\n{fit.title}".lstrip()
        return fit

    def _fit_of_part(self, part: Part, features: Features | None, f: Callable[[Floats], Floats]) -> Fit:
        problem = part.problem
        decision = part.decision
        coef = part.dual_coef
        squared_norm: Data = sum(np.asarray(part.w) ** 2) if coef is None else coef @ (decision - part.b)
        fit = Fit(problem, decision, max(squared_norm, 0) ** 0.5, features, f)
        fit.title = title_of(problem, "w = 0" * fit.is_flat, name=self.name)
        epsilon = 0.0
        if coef is not None:
            fit.alpha = sides_of(problem) * coef
            fit.categories = part.categories
            if isinstance(problem, NuRegression):
                errors, alpha, bounds = np.compress(
                    problem.has_weight, [abs(fit.u), *multipliers(problem, coef)], axis=1
                )
                epsilon = tube_width(errors, alpha / bounds)
        elif problem.is_standard:
            optimum = self.solution
            if max(abs(optimum.decision - decision)) <= SAME_ANSWER * np.ptp(optimum.decision):
                fit.alpha = sides_of(problem) * optimum.dual_coef
                fit.categories = optimum.categories
        fit.charge = stock_charge(problem, fit.alpha, epsilon)
        return fit

    def regions(self) -> Regions:
        estimator = self.estimator
        labels = as_array(self.y, "y").ravel()
        kept = np.zeros(len(labels), bool)
        support = []
        for part in self.parts:
            kept[part.rows] |= part.problem.has_weight
            own = getattr(part.solution, "support", []) if part.solution else np.flatnonzero(np.asarray(part.dual_coef))
            support.append(part.rows[own])
        return Regions(
            title_of(self.problem, f"{len(estimator.classes_)} classes", name=self.name),
            labels,
            estimator.predict(self.X),
            estimator.decision_function(self.X),
            kept,
            np.concatenate(support),
            chain(self._like_X, estimator.predict),
        )


def read(picture: str, given: Drawable, X: Data, y: Data, sample_weight: Data, part: int | None) -> Subject:
    """A model as it is, or an estimator together with its data."""
    name = type(given).__name__
    if not is_estimator(given):
        subject = Subject(picture, given)
        if any(argument is not None for argument in (X, y, sample_weight, part)):
            raise InputError(
                f"a {name} holds its own data, so {picture} takes no X, y, sample_weight or part with it. "
                "Options such as ax= are given by name."
            )
        return subject
    if X is None:
        raise InputError(f"a {name} is drawn with its data. Pass the X and y that fit was given.")
    parts = problems_of(given, X, y, sample_weight)
    names = "; ".join(f"{k} is {each.name}" for k, each in enumerate(parts[:6])) + "; and so on" * (len(parts) > 6)
    choices = f"{len(parts)} problems: {names}" if len(parts) > 1 else "one problem, part 0"
    if part is not None:
        if not (isinstance(part, Integral) and 0 <= part < len(parts)):
            raise InputError(f"part is {part!r}, but this model has {choices}.")
        parts = [parts[part]]
    elif len(parts) > 1 and picture != "boundary":
        raise InputError(f"{picture} draws one problem, so choose it with part=. This model has {choices}.")
    return Fitted(picture, given, X, y, parts)


def _features(X: Data, names: tuple[object, ...] | None) -> Features | None:
    width = X.shape[1]
    return Features(dense(X), feature_names(names, width)) if width <= 2 else None


def _fit_of_solution(solution: Solution, features: Features | None, f: Callable[[Floats], Floats]) -> Fit:
    problem = solution.problem
    fit = Fit(problem, solution.decision, abs(2 / solution.margin_width), features, f)
    extension = ""
    if isinstance(solution, ExtendedSolution):
        extension = f"extended {solution.kind}" * solution._is_extended
        if hasattr(solution, "support"):
            _add_as_written(fit, solution)
    else:
        fit.alpha = sides_of(problem) * solution.dual_coef / problem.coef_factor
        fit.categories = solution.categories
        epsilon = getattr(solution, "epsilon", 0)
        fit.charge = (
            stated_charge(problem) if lineage.states_own_dual(problem) else stock_charge(problem, fit.alpha, epsilon)
        )
    fit.title = title_of(
        problem, extension, "w = 0" * fit.is_flat, "NOT certified" * (not solution.certificate.optimal)
    )
    return fit


def _add_as_written(fit: Fit, solution: ExtendedSolution) -> None:
    """Add what the solution of an extended or user-written formulation bears out, and nothing else."""
    problem = fit.problem
    kept = problem.has_weight
    fit.alpha = alpha = sides_of(problem) * solution.signed_alpha
    fit.categories = getattr(solution, "categories", np.where(alpha == 0, "zero", "support"))
    level = getattr(solution, "margin_level", None)
    if loss := _margin_loss(problem, level):
        fit.charge = Charge.of(loss, np.nan)
        price = np.median(solution.caps[kept] / problem.sample_weight[kept]) if hasattr(solution, "caps") else 0
        # Other losses than this one have caps too.
        if price == np.inf and solution.on_margin[alpha != 0].all():
            fit.charge = Charge.of(loss, price)
            fit.weights = np.ones(problem.size)
            return
        if 0 < price < np.inf and Charge.of(loss).explains(fit.u[kept], (alpha / nonzero(solution.caps))[kept]):
            fit.charge = Charge.of(loss, price)
            fit.weights = (solution.caps / price).round(12)
            return
    if problem.is_standard:
        charge = stock_charge(problem, alpha, max(level or 0, 0))
        if charge.price < np.inf and charge.explains(fit.u[kept], fit.unit_alpha[kept]):
            fit.charge = charge


def _margin_loss(problem: Problem, level: float | None) -> Loss | None:
    """A loss that begins where the margins or the tube's edges lie."""
    if level is None:
        return None
    if isinstance(problem, Regression):
        return EpsilonInsensitive(level) if level >= 0 else None
    shift = round(isinstance(problem, Classification) - level, 12)
    return Hinge().shifted(shift) if shift else Hinge()
