"""`Part`, the record of one fitted problem, and the checks that it was fitted on the data that is now given."""

from __future__ import annotations

import reprlib
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from typing import TYPE_CHECKING

import numpy as np

from svmqp.errors import InputError, name_rows
from svmqp.gram.rows import squared_norms
from svmqp.inputs import Array, Data, Floats, Indices, Mask, one_per_row
from svmqp.kernels import RBF
from svmqp.pipeline.solution import Solution
from svmqp.problems import Classification, NuClassification, NuRegression, Problem, Regression
from svmqp.problems.formulation import Formulation

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

Step = Callable[[Data], Data]
# A transformer's `fit_transform` and `transform` differ by this much of the largest value, if run in float32.
SAME_VALUE = 1e-4
# LIBSVM keeps kernel values in float32, so its own view of f errs by this share of the terms.
LIBSVM_ROUNDING = 4 * float(np.finfo(np.float32).eps)
# C times the weights rounds differently in each order, and a ν model's α is rescaled by a sum of them all.
SAME_BOUND = 1e-9


@dataclass(frozen=True, eq=False)
class Part:
    """One problem of a fitted model, with the model's own answer to it. `problems_of` gives them.

    Attributes
    ----------
    name
        Such as "class 0 against class 1". It is empty if the model has no other problem.
    problem
        The problem, with its weights.
    rows
        The training rows that it is made of.
    decision, b
        The model's f at those rows, and its offset.
    decision_function
        Gives the model's f at any points that the estimator takes.
    points
        Makes such points into those that `problem` takes.
    dual_coef
        The model's signed multipliers, one for each of `rows`, if it keeps any.
    w
        In their place, the weights of a `LinearSVC` or `LinearSVR`.
    solution
        In place of both, the solution of a `Classifier` or `Regressor`.
    notes
        What had to be assumed.

    Examples
    --------
    >>> from svmqp.analysis.fitted import problems_of
    >>> from svmqp.estimators import SVC
    >>> X, y = [[3, 3], [4, 3], [1, 1]], [1, 1, -1]
    >>> (part,) = problems_of(SVC(kernel="linear").fit(X, y), X, y)
    >>> part.categories.tolist()
    ['free', 'zero', 'free']
    """

    name: str
    problem: Problem
    rows: Indices = field(repr=False)
    decision: Floats = field(repr=False)
    b: float
    decision_function: Step = field(repr=False)
    points: Step = field(repr=False)
    _column: int = field(default=0, repr=False)
    dual_coef: Floats | None = field(default=None, repr=False)
    w: Floats | None = field(default=None, repr=False)
    solution: Solution | None = field(default=None, repr=False)
    _declaration: Callable[[], Problem | Formulation] | None = field(default=None, repr=False)
    notes: tuple[str, ...] = ()

    @property
    def categories(self) -> Array:
        """Whether each of `dual_coef` is "zero", "free" or "bounded"."""
        alpha, bounds = multipliers(self.problem, np.asarray(self.dual_coef))
        return np.select([alpha == 0, alpha == bounds], ["zero", "bounded"], "free")


def chain(*steps: Step) -> Step:
    """The function that applies these in turn. Unlike a lambda, it pickles."""
    return partial(_in_turn, steps)


def _in_turn(steps: tuple[Step, ...], X: Data) -> Data:
    for step in steps:
        X = step(X)
    return X


def is_ours(model: BaseEstimator) -> bool:
    return hasattr(model, "to_sklearn")


def other_data(evidence: str) -> InputError:
    return InputError(
        f"the model was not fitted on this data: {evidence}. Pass the X, y and sample_weight that fit was given, "
        "in the same order, and leave the model's parameters as they were. If it is a Pipeline's last step, pass the "
        "whole Pipeline, whose transform must give what fit_transform gave."
    )


def class_codes(classes: Array, y: Data, size: int) -> Indices:
    """Each row's place in the model's classes."""
    try:
        found, codes = np.unique(one_per_row(y, size, "y"), return_inverse=True)
    except TypeError:
        raise other_data("y mixes labels of different types") from None
    if found.tolist() != classes.tolist():
        raise other_data(f"its classes are {reprlib.repr(classes.tolist())}, and y has {reprlib.repr(found.tolist())}")
    return codes


def multipliers(problem: Problem, dual_coef: Floats) -> tuple[Floats, Floats]:
    """Each |coefficient| and its bound, made equal where only rounding parts them."""
    alpha = np.abs(dual_coef)
    bounds = problem._caps / problem._declared_scale(dual_coef)
    return np.where(np.isclose(alpha, bounds, rtol=SAME_BOUND, atol=0), bounds, alpha), bounds


def tube_width(errors: Floats, shares: Floats) -> float:
    """Free vectors lie on the tube. Without any, it passes between the bounded rows and the others."""
    if (is_free := (shares > 0) & (shares < 1)).any():
        return float(np.median(errors[is_free]))
    inside = errors.max(initial=0, where=shares == 0)
    return float(inside + errors.min(initial=np.inf, where=shares > 0)) / 2 if shares.any() else float(inside)


def require_answer_fits(part: Part, dual_coef: Floats, tol: float) -> None:
    """The coefficients have the labels' signs and keep their bounds, and f meets the stopping rule `tol`."""
    problem = part.problem
    if isinstance(problem, NuClassification) and (dual_coef * problem.signs <= 0).all():
        raise InputError(
            "every α of this model is negative. Either y has its classes swapped, or the margin is zero at this nu "
            "and the model was divided by a ρ below zero, which makes it meaningless. Check y, or raise nu."
        )
    if isinstance(problem, Classification) and len(flipped := part.rows[dual_coef * problem.signs < 0]):
        raise other_data(f"its support vectors' labels differ from y at {name_rows(flipped.tolist())}")
    alpha, bounds = multipliers(problem, dual_coef)
    if len(over := part.rows[alpha > bounds]):
        raise other_data(f"its α exceeds the bound that C and the weights set, at {name_rows(over.tolist())}")
    # With a precomputed kernel and rows of no weight, scikit-learn predicts wrongly from right coefficients.
    views = [part.decision, *([problem.X @ dual_coef + part.b] if problem.kernel.takes_gram else [])]
    violation = min(_violation(problem, dual_coef, alpha < bounds, decision) for decision in views)
    # A ν-classifier stops before it divides by ρ.
    unit = 1 / problem._declared_scale(dual_coef)
    if violation > 2 * tol * unit + _libsvm_noise(problem, dual_coef, part.decision):
        raise other_data(f"it stopped at a KKT violation below tol={tol:g}, but on this data it has {violation:.3g}")


def _violation(problem: Problem, dual_coef: Floats, may_rise: Mask, decision: Floats) -> float:
    """How far a row that could take a greater α lies past its margin, or a support vector short of it."""
    past = short = problem.excess(decision, 0)
    if isinstance(problem, Regression):
        past = np.abs(problem.y - decision)
        short = np.sign(dual_coef) * (problem.y - decision)
    highest = past.max(initial=-np.inf, where=may_rise)
    lowest = short.min(initial=np.inf, where=dual_coef != 0)
    # A ν-regression's tube is as wide as suits it best.
    width = (highest + lowest) / 2 if isinstance(problem, NuRegression) else getattr(problem, "epsilon", 0)
    return float(max(highest - width, width - lowest))


def _libsvm_noise(problem: Problem, dual_coef: Floats, decision: Floats) -> float:
    """The error in LIBSVM's own view of f. It does not centre the data, so this grows away from the origin."""
    kernel = problem.kernel
    lengths = np.maximum(problem._source_gram.magnitude, not kernel.is_supplied)
    share = LIBSVM_ROUNDING
    if isinstance(kernel, RBF):
        share += np.spacing(float(kernel.gamma) * squared_norms(problem.X).max())
    return float(share * lengths.max() * (lengths @ np.abs(dual_coef)) + 8 * np.spacing(np.abs(decision).max()))
