"""What shows that a model with support vectors was fitted on other data than it is now given."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from svmqp.analysis.fitted.parts import Part, other_data
from svmqp.errors import InputError, name_rows
from svmqp.gram import rows as row_tools
from svmqp.inputs import Floats, Indices, Matrix, as_matrix, dense
from svmqp.kernels import RBF, Linear, Polynomial
from svmqp.problems import Classification, HardMargin, NuClassification, NuRegression, OneClass, Problem

# A transformer's `fit_transform` and `transform` differ by this much of the largest value, if run in float32.
SAME_VALUE = 1e-4
# LIBSVM keeps kernel values in float32, so its own view of f errs by this share of the terms.
LIBSVM_ROUNDING = 4 * float(np.finfo(np.float32).eps)
# C times the weights rounds differently in each order, and a ν model's α is rescaled by a sum of them all.
SAME_BOUND = 1e-9


def require_same_vectors(model: Any, X: Matrix, support: Indices) -> None:
    if not (model.support_vectors_.shape[1] and len(support)):
        return
    vectors = sparse.csr_array(as_matrix(model.support_vectors_))
    vectors.resize((len(support), X.shape[1]))
    errors = dense(abs(sparse.csr_array(X[support]) - vectors).max(axis=1)).ravel()
    if len(moved := np.sort(support[errors > SAME_VALUE * abs(vectors).max()])):
        raise other_data(f"its support vectors differ from X at {name_rows(moved.tolist())}")


def bounds_of(problem: Any, dual_coef: Floats) -> Floats:
    """The bound on each |coefficient|. A ν-classifier reports α/ρ, and Σα = νS gives ρ."""
    weights: Floats = problem.sample_weight
    if isinstance(problem, HardMargin):
        return np.where(weights > 0, np.inf, 0)
    if isinstance(problem, NuClassification):
        return weights * np.abs(dual_coef).sum() / (problem.nu * weights.sum())  # type: ignore[no-any-return]
    return weights * float(getattr(problem, "C", 1))


def multipliers(problem: Problem, dual_coef: Floats) -> tuple[Floats, Floats]:
    """Each |coefficient| and its bound, made equal where only rounding parts them."""
    alpha, bounds = np.abs(dual_coef), bounds_of(problem, dual_coef)
    return np.where(np.isclose(alpha, bounds, rtol=SAME_BOUND, atol=0), bounds, alpha), bounds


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
    unit = bounds.sum() / problem.sample_weight.sum() if isinstance(problem, NuClassification) else 1
    if violation > 2 * tol * unit + _libsvm_noise(problem, dual_coef, part.decision):
        raise other_data(f"it stopped at a KKT violation below tol={tol:g}, but on this data it has {violation:.3g}")


def _violation(problem: Any, dual_coef: Floats, may_rise: Any, decision: Floats) -> float:
    """How far a row that could take a greater α lies past its margin, or a support vector short of it."""
    past: Floats
    short: Floats
    if isinstance(problem, Classification):
        past = short = 1 - problem.signs * decision
    elif isinstance(problem, OneClass):
        past = short = -decision
    else:
        residual = problem.y - decision
        past, short = np.abs(residual), np.sign(dual_coef) * residual
    highest, lowest = past.max(initial=-np.inf, where=may_rise), short.min(initial=np.inf, where=dual_coef != 0)
    if isinstance(problem, NuRegression):  # the tube's width is whatever suits best
        return float(highest - lowest) / 2
    width = getattr(problem, "epsilon", 0)
    return float(max(highest - width, width - lowest))


def _libsvm_noise(problem: Problem, dual_coef: Floats, decision: Floats) -> float:
    """The error in LIBSVM's own view of f. It does not centre the data, so this grows away from the origin."""
    kernel, squares, share = problem.kernel, row_tools.squared_norms(problem.X), LIBSVM_ROUNDING
    if isinstance(kernel, Linear):
        lengths = np.sqrt(squares)
    elif isinstance(kernel, Polynomial):
        lengths = (float(kernel.gamma) * squares + abs(float(kernel.coef0))) ** (kernel.degree / 2)
    elif isinstance(kernel, RBF):
        lengths, share = np.ones(len(squares)), share + np.spacing(float(kernel.gamma) * squares.max())
    else:
        lengths = np.maximum(problem.gram.magnitude, not kernel.is_supplied)
    return float(share * lengths.max() * (lengths @ np.abs(dual_coef)) + 8 * np.spacing(np.abs(decision).max()))
