"""From a fitted classifier and its training data to the problem that it was meant to solve, and its answer."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from svmqp.errors import InputError
from svmqp.gram import rows as row_tools
from svmqp.gram.definiteness import SINGLE_ROUNDING
from svmqp.gram.operator import ROUNDING
from svmqp.inputs import Array, Data, Floats, as_labels, as_matrix, as_weights, dense
from svmqp.kernels import RBF, Custom, Linear, Polynomial, Precomputed
from svmqp.kernels.named import choose_kernel
from svmqp.problems import Classification, HardMargin, NuClassification, SoftMargin
from svmqp.qp.certificate import TOLERANCE, name_rows
from svmqp.qp.dual import categorise
from svmqp.qp.iterate import Point

# A transformer's `fit_transform` and `transform` differ by this much of the largest value, if run in float32.
SAME_VALUE = 1e-4
# LIBSVM keeps kernel values in float32, so its own view of f errs by this share of the terms.
LIBSVM_ROUNDING = 4 * SINGLE_ROUNDING


@dataclass(frozen=True, eq=False)
class Fitted:
    """A model's answer to `problem`, with one entry a row."""

    name: str
    problem: Classification
    dual_coef: Floats
    b: float
    categories: Array
    predictions: Array


def read_model(model: Any, X: Data, y: Data, sample_weight: Data) -> Fitted:
    try:
        model, X = _last_step(model, X)
        _require_binary_svc(model)
        decision, predictions = model.decision_function(X), model.predict(X)
    except InputError:
        raise
    except (ValueError, TypeError) as error:
        raise _other_data(f"it cannot read X ({error})") from error
    problem = _problem(model, X, y, sample_weight)
    coef = _dual_coef(model, problem)
    # A ν model reports β/ρ, where Σ|β| is known.
    scale = 2 * problem.standard_dual.totals[0] / np.abs(coef).sum() if problem.width_name else 1.0
    alpha = np.abs(coef) * scale
    # C times the weights rounds differently in each order.
    alpha = np.where(np.isclose(alpha, problem.caps, rtol=TOLERANCE, atol=0), problem.caps, alpha)
    if len(over := np.flatnonzero(alpha > problem.caps)):
        raise _other_data(f"its α exceeds the bound that C and the weights set, at {name_rows(over.tolist())}")
    if model.fit_status_ == 0 and type(model).__module__.partition(".")[0] in ("sklearn", "svmqp"):
        _require_converged(model.tol, problem, problem.signs * alpha, decision * scale)
    b = float(model.intercept_[0])
    return Fitted(type(model).__name__, problem, coef, b, categorise(alpha, problem.caps), predictions)


def _other_data(evidence: str) -> InputError:
    return InputError(
        f"the model was not fitted on this data: {evidence}. Pass the X, y and sample_weight that fit was given, "
        "in the same order, and leave the model's parameters as they were. If it is a Pipeline's last step, audit the "
        "whole Pipeline, whose transform must give what fit_transform gave."
    )


def _last_step(model: Any, X: Data) -> tuple[Any, Data]:
    """The classifier inside any Pipelines and searches, and X as it reaches that classifier."""
    from sklearn.base import BaseEstimator
    from sklearn.exceptions import NotFittedError
    from sklearn.pipeline import Pipeline
    from sklearn.utils.validation import check_is_fitted

    if not isinstance(model, BaseEstimator):
        raise InputError(f"audit needs a fitted SVC or NuSVC, but got {type(model).__name__}. Call audit(model, X, y).")
    try:
        check_is_fitted(model)
    except NotFittedError:
        raise InputError(f"this {type(model).__name__} is not fitted. Call fit(X, y) first.") from None
    if isinstance(model, Pipeline):
        for _, step in model.steps[:-1]:
            X = X if step in (None, "passthrough") else step.transform(X)
        return _last_step(model.steps[-1][1], X)
    if hasattr(model, "cv_results_"):
        if not hasattr(model, "best_estimator_"):
            raise InputError("this search kept no fitted model. Fit it with refit=True.")
        return _last_step(model.best_estimator_, X)
    return model, X


def _require_binary_svc(model: Any) -> None:
    from sklearn.svm import LinearSVC

    if isinstance(model, LinearSVC):
        raise InputError(
            "LinearSVC penalises the intercept, so it solves a different problem, and it keeps no multipliers. "
            'Fit SVC(kernel="linear") instead.'
        )
    if not all(hasattr(model, name) for name in ("support_", "dual_coef_", "classes_")):
        raise InputError(
            f"audit needs an SVC or NuSVC, alone or at the end of a Pipeline, but got {type(model).__name__}. "
            "For other models, pass the multipliers to certify."
        )
    if len(model.classes_) != 2:
        raise InputError(
            f"audit needs a binary model, but this multiclass one has {len(model.classes_)} classes. "
            "Fit it on two of them, and audit that."
        )


def _problem(model: Any, X: Data, y: Data, sample_weight: Data) -> Classification:
    size = X.shape[0] if hasattr(X, "shape") else len(X)
    if size != model.shape_fit_[0]:
        raise _other_data(f"it saw {model.shape_fit_[0]:,} rows, and X has {size:,}")
    _, classes, signs = as_labels(y, size)
    if classes.tolist() != model.classes_.tolist():
        raise _other_data(f"its classes are {model.classes_.tolist()}, and those of y are {classes.tolist()}")
    weights = as_weights(sample_weight, size)
    if not callable(model.kernel):
        # What "scale" or "auto" became has no public name.
        kernel = choose_kernel(model.kernel, float(model._gamma), model.degree, model.coef0)
    elif isinstance(X, np.ndarray) and X.ndim == 2 and X.dtype.kind == "f":
        kernel = Custom(model.kernel)
    else:  # the function may read anything, such as text or named columns
        kernel, X = Precomputed(), model.kernel(X, X)
    if "nu" in model.get_params(deep=False):  # LIBSVM's ν model ignores class weights
        return NuClassification(X, y, model.nu, kernel, weights)
    weights = weights * model.class_weight_[(signs > 0).astype(np.intp)]
    return HardMargin(X, y, kernel, weights) if math.inf == model.C else SoftMargin(X, y, model.C, kernel, weights)


def _dual_coef(model: Any, problem: Classification) -> Floats:
    """The model's coefficients by row, once its support vectors are found where it says they are."""
    # scikit-learn counts only the rows of positive sample weight. svmqp's estimators count them all.
    is_ignored = (problem.sample_weight == 0) & (model.class_weight_[(problem.signs > 0).astype(np.intp)] > 0)
    counted = np.arange(problem.size) if hasattr(model, "certificates_") else np.flatnonzero(~is_ignored)
    if model.support_.max(initial=0) >= len(counted):
        raise _other_data("it has support vectors among the rows of weight zero")
    rows, coef = counted[model.support_], np.zeros(problem.size)
    coef[rows] = dense(model.dual_coef_)[0]
    if model.support_vectors_.shape[1] and len(rows) and not callable(model.kernel):
        vectors = sparse.csr_array(as_matrix(model.support_vectors_))
        errors = dense(abs(sparse.csr_array(problem.X[rows]) - vectors).max(axis=1)).ravel()
        if len(moved := np.sort(rows[errors > SAME_VALUE * abs(vectors).max()])):
            raise _other_data(f"its support vectors differ from X at {name_rows(moved.tolist())}")
    if problem.width_name and (coef * problem.signs <= 0).all():
        raise InputError(
            "every α of this model is negative. Either y has its classes swapped, or the margin is zero at this nu "
            "and the model was divided by a ρ below zero, which makes it meaningless. Check y, or raise nu."
        )
    if len(flipped := np.flatnonzero(coef * problem.signs < 0)):
        raise _other_data(f"its support vectors' labels differ from y at {name_rows(flipped.tolist())}")
    return coef


def _require_converged(tol: float, problem: Classification, coef: Floats, decision: Floats) -> None:
    """A fit that converged met its stopping rule on its own data. This shows a change in any row that matters."""
    dual = problem.standard_dual
    beta = coef[dual.rows]
    # Either view of f will do: the coefficients may have been edited, or the model's predictions may be at fault.
    violation = min(
        max(low - high for low, high in dual.offset_intervals(beta, dual.target - values[dual.rows]))
        for values in (decision, Point.at(dual, beta).values)
    )
    if violation > 2 * tol + _libsvm_noise(problem, coef):
        raise _other_data(f"it stopped at a KKT violation below tol={tol:g}, but on this data it has {violation:.3g}")


def _libsvm_noise(problem: Classification, coef: Floats) -> float:
    """The error in LIBSVM's own view of f. It does not centre the data, so this grows away from the origin."""
    kernel, squares = problem.kernel, row_tools.squared_norms(problem.X)
    lengths, share = problem.gram.magnitude, LIBSVM_ROUNDING
    if isinstance(kernel, Linear):
        lengths = np.sqrt(squares)
    elif isinstance(kernel, Polynomial):
        lengths = (float(kernel.gamma) * squares + abs(float(kernel.coef0))) ** (kernel.degree / 2)
    elif isinstance(kernel, RBF):
        share += ROUNDING * float(kernel.gamma) * squares.max()
    return float(share * lengths.max() * (lengths @ np.abs(coef)))
