"""What a LIBSVM file leaves out, recovered from the training data: the support vectors' rows, C, ν and ε."""

from __future__ import annotations

from typing import Any

import numpy as np

from svmqp.analysis.class_pairs import ClassPairs
from svmqp.analysis.fitted.parts import other_data
from svmqp.inputs import Array, Floats, Indices, Matrix, dense

# LIBSVM writes a feature with eight digits, and svm-scale with six.
WRITTEN_ROUNDING = 1e-5
# Points are compared through this many random projections.
PROJECTIONS = 6
# A row this far inside its margin has α at its bound at any usual tolerance. LIBSVM's default is 1e-3.
CLEARLY_INSIDE = 0.05


def find_vectors(model: Any, X: Matrix, targets: Array | None, weights: Floats) -> Indices:
    """The row that each support vector copies. Of equal rows, a greater coefficient takes the one that needs it."""
    vectors, coef = model.support_vectors_, dense(model.dual_coef_)
    probes = np.random.default_rng(0).uniform(1, 2, (X.shape[1], PROJECTIONS))
    marks, wanted = X @ probes, vectors @ probes[: vectors.shape[1]]
    reach = WRITTEN_ROUNDING * (abs(vectors) @ probes[: vectors.shape[1]])
    order = np.argsort(marks[:, 0], kind="stable")
    starts = marks[order, 0].searchsorted(wanted[:, 0] - reach[:, 0], "left")
    stops = marks[order, 0].searchsorted(wanted[:, 0] + reach[:, 0], "right")
    codes = np.repeat(np.arange(len(model.n_support_)), model.n_support_)
    support, is_open = np.zeros(len(codes), np.intp), weights > 0
    for k in np.argsort(-np.abs(coef).max(axis=0, initial=0), kind="stable"):
        rows = order[starts[k] : stops[k]]
        rows = rows[is_open[rows] & (np.abs(marks[rows] - wanted[k]) <= reach[k]).all(axis=1)]
        need = np.zeros(len(rows))
        if targets is not None and hasattr(model, "classes_"):
            rows = rows[targets[rows] == codes[k]]
            need = need[: len(rows)]
        elif targets is not None:
            need = np.sign(coef[0, k]) * targets[rows]
        if not len(rows):
            raise other_data(f"its support vector {k} is none of the rows of X, or has another label in y")
        distance = np.abs(marks[rows] - wanted[k]).max(axis=1)
        # Copies of one row may differ in their projections' last digits.
        is_farther = distance > distance.min() + 1e-8 * reach[k].max()
        support[k] = rows[np.lexsort((-weights[rows], -need, is_farther))[0]]
        is_open[support[k]] = False
    return support


def recover_class_weights(model: Any, weights: Floats, values: Floats) -> tuple[float, Floats]:
    """C and the class weights of a soft margin, from its support vectors' sample weights and f.

    A class with a vector inside the margin shows its bound. Any bound that no α exceeds suits the others.
    """
    count = len(model.classes_)
    codes, pairs = np.repeat(np.arange(count), model.n_support_), ClassPairs(count)
    entries = pairs.unpacked(model.dual_coef_, codes).tocoo()
    sizes = np.abs(entries.data) / weights[entries.col]
    is_inside = np.sign(entries.data) * values[entries.col, entries.row] < 1 - CLEARLY_INSIDE
    largest, shows_bound = np.zeros(count), np.zeros(count, bool)
    np.maximum.at(largest, codes[entries.col], sizes)
    shows_bound[codes[entries.col[is_inside]]] = True
    bounds = np.where(shows_bound, largest, largest.max())
    return float(bounds.min()), bounds / bounds.min()


def recover_parameters(
    model: Any, settings: dict[str, Any], targets: Any, weights: Floats, dual_coef: Floats, decision: Floats
) -> tuple[dict[str, float], tuple[str, ...]]:
    """`settings` with each None replaced by what the answer implies, and a note of it."""
    alpha, settings = np.abs(dual_coef), dict(settings)
    unknown = [name for name in settings if getattr(model, name) is None]
    shares = np.divide(alpha, weights, out=np.zeros(len(alpha)), where=weights > 0)
    bound = settings.get("C") or (1.0 if targets is None else float(shares.max()) or 1.0)
    if "C" in unknown:
        settings["C"] = bound
    if "nu" in unknown:
        settings["nu"] = min(float(alpha.sum() / (bound * weights.sum())), 1.0)
    if "epsilon" in unknown:
        settings["epsilon"] = tube_width(np.abs(targets - decision)[weights > 0], shares[weights > 0] / bound)
    if not unknown:
        return settings, ()
    found = ", ".join(f"{name} = {settings[name]:.8g}" for name in unknown)
    if "C" in unknown and hasattr(model, "classes_"):
        found += " and any class weights"
    return settings, (f"A LIBSVM file records no parameters: {found} come from its coefficients, not from you.",)


def tube_width(errors: Floats, shares: Floats) -> float:
    """Free vectors lie on the tube. Without any, it passes between the bounded rows and the others."""
    if (is_free := (shares > 0) & (shares < 1)).any():
        return float(np.median(errors[is_free]))
    inside = errors.max(initial=0, where=shares == 0)
    return float(inside + errors.min(initial=np.inf, where=shares > 0)) / 2 if shares.any() else float(inside)
