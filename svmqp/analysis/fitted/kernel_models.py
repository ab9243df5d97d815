"""The problems of a fitted model that keeps support vectors, and what a LIBSVM file leaves out of them."""

from __future__ import annotations

import math
from collections.abc import Callable
from copy import copy
from functools import partial
from operator import itemgetter
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse

from svmqp.analysis.class_pairs import ClassPairs, on_rows, splits
from svmqp.analysis.fitted.parts import (
    SAME_VALUE,
    Part,
    Step,
    chain,
    class_codes,
    is_ours,
    other_data,
    require_answer_fits,
    tube_width,
)
from svmqp.analysis.liblinear import class_weights
from svmqp.errors import InputError, name_rows
from svmqp.inputs import Array, Data, Floats, Indices, Matrix, as_matrix, as_vector, as_weights, dense
from svmqp.kernels import Custom, Kernel, Precomputed
from svmqp.kernels.base import call_function
from svmqp.kernels.formulas import choose_kernel
from svmqp.problems import EpsilonRegression, HardMargin, NuClassification, NuRegression, OneClass, Problem, SoftMargin

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

# The hard tube is ε-regression at any C that no multiplier reaches. This many times the largest is one.
HARD_TUBE_ROOM = 10
# LIBSVM writes a feature with eight digits, and svm-scale with six.
WRITTEN_ROUNDING = 1e-5
# Points are compared through this many random projections.
PROJECTIONS = 6
# A row this far inside its margin has α at its bound at any usual tolerance. LIBSVM's default is 1e-3.
CLEARLY_INSIDE = 0.05


def is_paired(model: BaseEstimator) -> bool:
    """Whether it has one function for each pair of more than two classes."""
    return len(getattr(model, "n_support_", ())) > 2 and getattr(model, "_multiclass", "ovo") == "ovo"


def own_values(model: BaseEstimator, X: Data) -> Floats:
    """Any SVM's f at each row, with one column a problem."""
    if is_paired(model):
        model = copy(model).set_params(decision_function_shape="ovo")
    values = np.asarray(getattr(model, "decision_function", model.predict)(X))
    return values.reshape(len(values), -1)


def own_function(model: BaseEstimator, column: int | slice, X: Data) -> Floats:
    """One problem's f. A pair has its earlier class as +1, and a problem its later one."""
    return own_values(model, X)[:, column] * (-1 if is_paired(model) else 1)


def kernel_parts(model: BaseEstimator, X: Data, y: Data, sample_weight: Data, values: Floats) -> list[Part]:
    """`values` are the model's `own_values` at X."""
    size = len(values)
    is_loaded = is_ours(model) and not hasattr(model, "certificates_")
    if not is_loaded and size != model.shape_fit_[0]:
        raise other_data(f"it saw {model.shape_fit_[0]:,} rows, and X has {size:,}")
    kernel, points, to_points = _kernel_of(model, X)
    weights = as_weights(sample_weight, size)
    parameters = {name: getattr(model, name) for name in ("C", "nu", "epsilon") if name in model.get_params(deep=False)}
    is_classifier = hasattr(model, "classes_")
    if is_classifier:
        targets: Array = class_codes(model.classes_, y, size)
        if len(model.n_support_) != len(model.classes_):
            raise other_data("it has lost a class that had no weight, and scikit-learn then mislabels the others")
    else:
        targets = as_vector(y, size, "y") if "C" in parameters else np.zeros(size)
    support = _support(model, points, targets, weights)
    coef = sparse.csr_array(model.dual_coef_)
    if is_paired(model):
        coef = ClassPairs(len(model.classes_)).unpacked(coef, model.n_support_).tocsr()
    if is_classifier and "C" in parameters:  # LIBSVM's ν model ignores class weights
        if parameters["C"] is None:
            parameters["C"], class_weight = _recovered_class_weights(model, coef, weights[support], values[support])
        elif is_loaded:
            class_weight = class_weights(model.class_weight, model.classes_, targets, np.ones(size))
        else:
            class_weight = model.class_weight_
        weights = weights * class_weight[targets]
    # A file does not say at what tolerance its model stopped, and another library's may mean something else by it.
    has_converged = not is_loaded and model.fit_status_ == 0 and model.__module__.startswith(("sklearn.", "svmqp."))
    sign = -1.0 if is_paired(model) else 1.0

    def part(column: int, name: str, rows: Indices, labels: Array) -> Part:
        dual_coef = sign * np.bincount(support, coef[[column]].toarray()[0], size)[rows]
        decision = sign * values[rows, column]
        settings, notes = _settings(model, parameters, labels, weights[rows], dual_coef, decision)
        read = chain(to_points, itemgetter((slice(None), rows))) if kernel.takes_gram else to_points
        data = on_rows(points, kernel.takes_gram, rows)
        problem = _problem(is_classifier, settings, data, labels, kernel, weights[rows])
        b = sign * float(model.intercept_[column])
        function = partial(own_function, model, column)
        found = Part(name, problem, rows, decision, b, function, read, column, dual_coef, notes=notes)
        require_answer_fits(found, dual_coef, model.tol if has_converged else math.inf)
        return found

    if not is_classifier:
        return [part(0, "", np.arange(size), targets)]
    if len(np.unique(targets[weights > 0])) < 2:
        raise InputError("only one class has any weight, so this model solved no problem. Give two classes weight.")
    labels = model.classes_[targets]
    if len(model.classes_) == 2:
        return [part(0, "", np.arange(size), labels)]
    return [
        part(column, split.name, split.rows, labels[split.rows] if is_paired(model) else split.targets > 0)
        for column, split in enumerate(splits(model.classes_, targets, weights, is_paired(model)))
        if split.has_both_sides
    ]


def _kernel_of(model: BaseEstimator, X: Data) -> tuple[Kernel, Matrix, Step]:
    """The kernel, X as it takes them, and what makes other points so."""
    checked = partial(as_matrix, copy=False)
    if is_ours(model):
        kernel = model._kernel
    elif isinstance(model.kernel, Kernel):  # scikit-learn calls it with all the training rows, unweighted
        kernel = model.kernel.resolved(checked(X), np.ones(model.shape_fit_[0]))
    elif callable(model.kernel):
        kernel = model.kernel
    else:  # what "scale" or "auto" became has no public name
        kernel = choose_kernel(model.kernel, float(model._gamma), model.degree, model.coef0)
    if isinstance(kernel, Kernel):
        # A repaired kernel was repaired on all the rows, so a pair must not repair it again.
        is_function = kernel.is_supplied and not isinstance(kernel, Precomputed | Custom)
        return Custom(kernel.block) if is_function else kernel, checked(X), checked
    if isinstance(X, np.ndarray) and X.ndim == 2 and X.dtype == np.float64:
        return Custom(kernel), checked(X), checked
    # The function may read anything, such as text or float32. A model predicts from a copy of its rows, and NumPy
    # rounds X @ X.T otherwise than the product with a copy.
    return Precomputed(), _against(kernel, copy(X), X), partial(_against, kernel, copy(X))


def _against(function: Callable[[Data, Data], Data], training: Data, X: Data) -> Floats:
    return dense(as_matrix(call_function(function, X, training), "the kernel function's result", copy=False))


def _vector_classes(model: BaseEstimator) -> Indices:
    return np.repeat(np.arange(len(model.n_support_)), model.n_support_)


def _support(model: BaseEstimator, X: Matrix, targets: Array, weights: Floats) -> Indices:
    """The row of each support vector."""
    if not hasattr(model, "support_"):
        return _find_vectors(model, X, targets, weights)
    # scikit-learn counts only the rows of positive sample weight. svmqp's estimators count them all.
    counted = np.arange(len(weights)) if is_ours(model) else np.flatnonzero(weights)
    if model.support_.max(initial=0) >= len(counted):
        raise other_data("it has support vectors past the last row that has weight")
    support: Indices = counted[model.support_]
    if all(model.support_vectors_.shape):
        vectors = sparse.csr_array(model.support_vectors_)
        errors = dense(abs(sparse.csr_array(X[support]) - vectors).max(axis=1)).ravel()
        if len(moved := np.sort(support[errors > SAME_VALUE * abs(vectors).max()])):
            raise other_data(f"its support vectors differ from X at {name_rows(moved.tolist())}")
    return support


def _find_vectors(model: BaseEstimator, X: Matrix, targets: Array, weights: Floats) -> Indices:
    """The row that each support vector copies. Of equal rows, a greater coefficient takes the one that needs it."""
    from scipy.spatial import KDTree

    vectors = model.support_vectors_
    coef = dense(model.dual_coef_)
    directions = np.random.default_rng(0).uniform(1, 2, (max(X.shape[1], vectors.shape[1]), PROJECTIONS))
    projected = X @ directions[: X.shape[1]]
    wanted = vectors @ directions[: vectors.shape[1]]
    radii = WRITTEN_ROUNDING * (abs(vectors) @ directions[: vectors.shape[1]]).max(axis=1)
    tree = KDTree(projected)
    codes = _vector_classes(model)
    support = np.zeros(len(codes), np.intp)
    is_open = weights > 0
    for k in np.argsort(-np.abs(coef).max(axis=0, initial=0), kind="stable"):
        rows = np.array(tree.query_ball_point(wanted[k], radii[k], np.inf, return_sorted=True), np.intp)
        rows = rows[is_open[rows] & (targets[rows] == codes[k] if hasattr(model, "classes_") else True)]
        if not len(rows):
            raise other_data(f"its support vector {k} is none of the rows of X, or has another label in y")
        distance = np.abs(projected[rows] - wanted[k]).max(axis=1)
        # Copies of one row may differ in their projections' last digits.
        is_farther = distance > distance.min() + 1e-8 * radii[k]
        support[k] = rows[np.lexsort((-weights[rows], -coef[0, k] * targets[rows], is_farther))[0]]
        is_open[support[k]] = False
    return support


def _recovered_class_weights(
    model: BaseEstimator, coef: sparse.csr_array, weights: Floats, values: Floats
) -> tuple[float, Floats]:
    """C and the class weights of a soft margin, from its support vectors' sample weights and f.

    A class with a vector inside the margin shows its bound. Any bound that no α exceeds suits the others.
    """
    entries = coef.tocoo()
    codes = _vector_classes(model)[entries.col]
    is_inside = np.sign(entries.data) * values[entries.col, entries.row] < 1 - CLEARLY_INSIDE
    largest = np.zeros(len(model.classes_))
    np.maximum.at(largest, codes, np.abs(entries.data) / weights[entries.col])
    bounds = np.where(np.bincount(codes, is_inside, len(largest)), largest, largest.max())
    return float(bounds.min()), bounds / bounds.min()


def _settings(
    model: BaseEstimator, given: dict[str, float], y: Array, weights: Floats, dual_coef: Floats, decision: Floats
) -> tuple[dict[str, float], tuple[str, ...]]:
    """C, ν and ε, with any that the model leaves open taken from its answer, and a note of that."""
    settings = dict(given)
    has_weight = weights > 0
    shares = np.abs(dual_coef[has_weight]) / weights[has_weight]
    largest = float(shares.max()) or 1.0
    if given.get("C") == math.inf and "epsilon" in given:
        settings["C"] = HARD_TUBE_ROOM * largest
        return settings, (f"C = inf is taken as {settings['C']:.6g}, which no multiplier reaches.",)
    if not (unknown := [name for name in given if getattr(model, name) is None]):
        return settings, ()
    bound = given.get("C") or (1.0 if hasattr(model, "offset_") else largest)
    if "C" in unknown:
        settings["C"] = bound
    if "nu" in unknown:
        settings["nu"] = min(float(np.abs(dual_coef).sum() / (bound * weights.sum())), 1.0)
    if "epsilon" in unknown:
        settings["epsilon"] = tube_width(np.abs(y - decision)[has_weight], shares / bound)
    found = ", ".join(f"{name} = {settings[name]:.8g}" for name in unknown)
    if "C" in unknown and hasattr(model, "classes_"):
        found += " and any class weights"
    return settings, (f"A LIBSVM file records no parameters: {found} come from its coefficients, not from you.",)


def _problem(
    is_classifier: bool, settings: dict[str, float], X: Matrix, y: Array, kernel: Kernel, weights: Floats
) -> Problem:
    if not is_classifier and "C" not in settings:
        return OneClass(X, settings["nu"], kernel, weights)
    if settings.get("C") == math.inf:
        return HardMargin(X, y, kernel, weights)
    kinds: tuple[Callable[..., Problem], ...]
    kinds = (SoftMargin, NuClassification) if is_classifier else (EpsilonRegression, NuRegression)
    return kinds["nu" in settings](X, y, **settings, kernel=kernel, sample_weight=weights)
