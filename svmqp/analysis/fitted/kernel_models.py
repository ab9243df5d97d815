"""The problems of a fitted model that keeps support vectors: LIBSVM's five kinds."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse

from svmqp.analysis.class_pairs import ClassPairs, pair_name, rest_name
from svmqp.analysis.fitted.evidence import require_answer_fits, require_same_vectors
from svmqp.analysis.fitted.loaded import find_vectors, recover_class_weights, recover_parameters
from svmqp.analysis.fitted.parts import Part, class_codes, has_both_sides, is_ours, other_data
from svmqp.analysis.liblinear import class_weights
from svmqp.errors import InputError
from svmqp.inputs import Array, Data, Floats, Indices, Matrix, as_matrix, as_vector, as_weights, dense
from svmqp.kernels import Custom, Kernel, Precomputed
from svmqp.kernels.base import call_function
from svmqp.kernels.named import choose_kernel
from svmqp.problems import EpsilonRegression, HardMargin, NuClassification, NuRegression, OneClass, Problem, SoftMargin

# The hard tube is ε-regression at any C that no multiplier reaches. This many times the largest is one.
HARD_TUBE_ROOM = 10


@dataclass(frozen=True, eq=False)
class _Share:
    """One problem's rows and targets. `sign` times the model's function `column` is the problem's f."""

    name: str
    rows: Indices
    targets: Array | None
    column: int = 0
    sign: int = 1


def kernel_parts(model: Any, X: Data, y: Data, sample_weight: Data, values: Floats) -> list[Part]:
    size, is_loaded = len(values), is_ours(model) and not hasattr(model, "certificates_")
    if not is_loaded and size != model.shape_fit_[0]:
        raise other_data(f"it saw {model.shape_fit_[0]:,} rows, and X has {size:,}")
    kernel, points, steps = _kernel_and_points(model, X)
    weights = as_weights(sample_weight, size)
    is_classifier, parameters = hasattr(model, "classes_"), model.get_params(deep=False)
    if is_classifier:
        targets: Any = class_codes(model.classes_, y, size)
    else:
        targets = as_vector(y, size, "y") if "C" in parameters else None

    support = _support(model, points, targets, weights)
    require_same_vectors(model, points, support)
    coef = _by_function(model)
    if is_classifier and "C" in parameters:  # LIBSVM's ν model ignores class weights
        if parameters["C"] is None:
            parameters["C"], class_weight = recover_class_weights(model, weights[support], values[support])
        elif is_loaded:
            class_weight = class_weights(model.class_weight, model.classes_, targets, np.ones(size))
        else:
            class_weight = model.class_weight_
        weights = weights * class_weight[targets]

    if is_classifier and len(np.unique(targets[weights > 0])) < 2:
        raise InputError("only one class has any weight, so this model solved no problem. Give two classes weight.")

    parts = []
    for share in _shares(model, targets, weights):
        rows, by_row = share.rows, np.zeros(size)
        by_row[support] = share.sign * coef[[share.column]].toarray()[0]
        dual_coef, decision = by_row[rows], share.sign * values[rows, share.column]
        settings = {name: parameters[name] for name in ("C", "nu", "epsilon") if name in parameters}
        notes: tuple[str, ...] = ()
        if is_loaded:
            settings, notes = recover_parameters(model, settings, share.targets, weights[rows], dual_coef, decision)
        if settings.get("C") == math.inf and not is_classifier:
            settings["C"] = HARD_TUBE_ROOM * (np.abs(dual_coef).max() or 1) / weights[weights > 0].min()
            notes = (f"C = inf is taken as {settings['C']:.6g}, which no multiplier reaches.",)
        data = points if len(rows) == size else points[np.ix_(rows, rows) if kernel.takes_gram else rows]
        problem = _problem(is_classifier, settings, data, share.targets, kernel, weights[rows])
        columns = (partial(_columns, columns=rows),) if kernel.takes_gram else ()
        b = share.sign * float(model.intercept_[share.column])
        part = Part(share.name, problem, rows, decision, b, dual_coef, notes=notes, steps=steps + columns)
        # A file does not say at what tolerance its model stopped.
        has_converged = not is_loaded and model.fit_status_ == 0 and _has_known_solver(model)
        require_answer_fits(part, dual_coef, model.tol if has_converged else math.inf)
        parts.append(part)
    return parts


def _has_known_solver(model: Any) -> bool:
    return type(model).__module__.partition(".")[0] in ("sklearn", "svmqp")


def _kernel_and_points(model: Any, X: Data) -> tuple[Kernel, Matrix, tuple[Any, ...]]:
    """The kernel, X as it takes them, and the steps that make such points."""
    if is_ours(model):
        kernel = model._kernel
    elif isinstance(model.kernel, Kernel):  # scikit-learn calls it with all the training rows, unweighted
        kernel = model.kernel.resolved(as_matrix(X, copy=False), np.ones(model.shape_fit_[0]))
    elif callable(model.kernel):
        kernel = model.kernel
    else:  # what "scale" or "auto" became has no public name
        kernel = choose_kernel(model.kernel, float(model._gamma), model.degree, model.coef0)
    if isinstance(kernel, Kernel):
        # A repaired kernel was repaired on all the rows, so a pair must not repair it again.
        is_function = kernel.is_supplied and not isinstance(kernel, Precomputed | Custom)
        return Custom(kernel.block) if is_function else kernel, as_matrix(X, copy=False), ()
    if isinstance(X, np.ndarray) and X.ndim == 2 and X.dtype.kind == "f":
        return Custom(kernel), as_matrix(X, copy=False), ()
    # The function may read anything, such as text or named columns.
    return Precomputed(), _against(kernel, X, X), (partial(_against, kernel, X),)


def _against(function: Any, training: Data, X: Data) -> Floats:
    return dense(as_matrix(call_function(function, X, training), "the kernel function's result", copy=False))


def _columns(X: Data, columns: Indices) -> Matrix:
    return as_matrix(X, copy=False)[:, columns]


def _support(model: Any, points: Matrix, targets: Array | None, weights: Floats) -> Indices:
    """The row of each support vector."""
    if not hasattr(model, "support_"):
        return find_vectors(model, points, targets, weights)
    # scikit-learn counts only the rows of positive sample weight. svmqp's estimators count them all.
    counted = np.arange(len(weights)) if is_ours(model) else np.flatnonzero(weights)
    if model.support_.max(initial=0) >= len(counted):
        raise other_data("it has support vectors past the last row that has weight")
    rows: Indices = counted[model.support_]
    return rows


def is_paired(model: Any) -> bool:
    return (
        len(getattr(model, "classes_", ())) > 2
        and hasattr(model, "dual_coef_")
        and getattr(model, "_multiclass", "ovo") == "ovo"
    )


def _by_function(model: Any) -> sparse.csr_array:
    """The coefficients, with one row a problem."""
    if not is_paired(model):
        return sparse.csr_array(model.dual_coef_)
    count = len(model.classes_)
    if len(model.n_support_) != count:
        raise other_data("it has lost a class that had no weight, and scikit-learn then mislabels the others")
    return ClassPairs(count).unpacked(model.dual_coef_, np.repeat(np.arange(count), model.n_support_)).tocsr()


def _shares(model: Any, targets: Any, weights: Floats) -> Iterator[_Share]:
    everything = np.arange(len(weights))
    if not hasattr(model, "classes_"):
        yield _Share("", everything, targets)
    elif len(labels := model.classes_.tolist()) == 2:
        yield _Share("", everything, model.classes_[targets])
    elif is_paired(model):
        for column, (i, j) in enumerate(zip(*np.triu_indices(len(labels), 1), strict=True)):
            rows = np.flatnonzero((targets == i) | (targets == j))
            if has_both_sides(targets[rows] == i, weights[rows]):
                # A problem has its later class as +1, and a pair its earlier one.
                yield _Share(pair_name(labels[i], labels[j]), rows, model.classes_[targets[rows]], column, -1)
    else:
        for column, label in enumerate(labels):
            if has_both_sides(targets == column, weights):
                yield _Share(rest_name(label), everything, targets == column, column)


def _problem(
    is_classifier: bool, settings: dict[str, Any], X: Matrix, y: Array | None, kernel: Kernel, weights: Floats
) -> Problem:
    shared: dict[str, Any] = {"kernel": kernel, "sample_weight": weights}
    if y is None:
        return OneClass(X, **settings, **shared)
    if settings.get("C") == math.inf:
        return HardMargin(X, y, **shared)
    kinds: Any = (SoftMargin, NuClassification) if is_classifier else (EpsilonRegression, NuRegression)
    problem: Problem = kinds["nu" in settings](X, y, **settings, **shared)
    return problem
