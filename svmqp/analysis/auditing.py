"""`audit`: how far a fitted model is from the optimum of its own problem."""

from __future__ import annotations

import contextlib
from dataclasses import replace
from typing import Any

import numpy as np

from svmqp.analysis.auditing_reports import Audit, ManyClassAudit
from svmqp.analysis.class_pairs import ClassPairs
from svmqp.analysis.fitted.kernel_models import is_paired, own_values
from svmqp.analysis.fitted.parts import Part
from svmqp.analysis.fitted.reading import last_step, problems_of
from svmqp.analysis.liblinear import L1SquaredHinge, objective_at
from svmqp.errors import InputError, TooLargeError
from svmqp.inputs import Array, Data, Floats, Indices, Mask, as_time_limit
from svmqp.pipeline import certify, solve
from svmqp.pipeline.solution import Solution
from svmqp.problems import Multiclass, OneClass, Regression
from svmqp.qp.certificate import ROUNDING_LIMIT, TOLERANCE, Certificate, Violation
from svmqp.runtime import Budget

# Two regression predictions differ if they are this share of the predictions' standard deviation apart.
NOTICEABLE = 1e-3


def audit(
    model: Any, X: Data, y: Data = None, sample_weight: Data = None, *, time_limit: float | None = None
) -> Audit | ManyClassAudit:
    """Hold a fitted SVM against the certified optimum. Pass the data that `fit` was given.

    The model is ours, scikit-learn's or a loaded one. It may end a Pipeline, or be the best of a search.

    >>> from sklearn.svm import SVC
    >>> X, y = [[3, 3], [4, 3], [1, 1]], [1, 1, -1]
    >>> report = audit(SVC(kernel="linear").fit(X, y), X, y)
    >>> report.certificate.optimal, report.optimum.w.round(9)
    (True, array([0.5, 0.5]))
    """
    budget = Budget(as_time_limit(time_limit))
    svm, X, _ = last_step(model, X)
    parts, predictions, kind = problems_of(svm, X, y, sample_weight), np.asarray(svm.predict(X)), type(svm).__name__
    if parts[0].solution:
        raise InputError(
            "a Classifier or Regressor holds the certified optimum itself, so audit has nothing to compare it with. "
            "Read its certificates_, or call cross_check(model, X, y)."
        )
    if not parts[0].name:
        return _audit_part(kind, parts[0], predictions, budget)
    audits = {part.name: _audit_part(kind, part, part.problem.predictions(part.decision), budget) for part in parts}
    optimal = _optimal_classes(svm, X, parts, audits, predictions)
    return ManyClassAudit(kind, audits, np.flatnonzero(predictions != optimal), np.ravel(y), predictions, optimal)


def _audit_part(kind: str, part: Part, predictions: Array, budget: Budget) -> Audit:
    problem = part.problem
    optimum = solve(problem, time_limit=budget.seconds and budget.as_limit(), allow_indefinite=True)
    columns = {"label": getattr(problem, "y", np.ones(problem.size, int))}
    notes, category_differences = list(part.notes), None
    if part.dual_coef is None:
        certificate = _certify_weights(part, optimum)
        notes.append("The model keeps no multipliers, so its w is judged with the optimum's.")
    else:
        certificate = certify(problem, dual_coef=part.dual_coef, b=part.b)
        categories = part.categories
        columns |= {"model_alpha": np.abs(part.dual_coef), "optimal_alpha": optimum.alpha}
        columns |= {"model_category": categories, "optimal_category": optimum.categories}
        if _has_unique_alpha(optimum):
            category_differences = part.rows[categories != optimum.categories]
        else:
            notes.append("α is not known to be unique, so the categories are not compared.")
    if not optimum.certificate.optimal:
        notes.append("Predictions are compared with another KKT point, which need not be better.")
    low, high = _optimal_offsets(part, optimum)
    if low < high:
        notes.append(f"Every b in [{low:.8g}, {high:.8g}] is optimal. Predictions use the one nearest the model's.")
    optimal, differs = _compare_predictions(optimum, optimum.decision + _shift(part, optimum), predictions)
    return Audit(
        kind=kind,
        certificate=certificate,
        optimum=optimum,
        b=part.b,
        rows=part.rows,
        category_differences=category_differences,
        prediction_differences=part.rows[differs],
        notes=tuple(dict.fromkeys([*certificate.notes, *optimum.certificate.notes, *notes])),
        _columns=columns | {"model_prediction": predictions, "optimal_prediction": optimal},
    )


def _has_unique_alpha(optimum: Solution) -> bool:
    with contextlib.suppress(TooLargeError):
        return optimum.certificate.optimal and optimum.alpha_is_unique
    return False


def _optimal_offsets(part: Part, optimum: Solution) -> tuple[float, float]:
    return optimum.b_interval if part.problem.intercept else (0.0, 0.0)


def _shift(part: Part, optimum: Solution) -> float:
    """From the optimum's b to the optimal b nearest the model's."""
    return float(np.clip(part.b, *_optimal_offsets(part, optimum)) - optimum.b) if part.problem.intercept else 0.0


def _compare_predictions(optimum: Solution, decision: Floats, predictions: Array) -> tuple[Array, Mask]:
    """What the optimum predicts, and where that is not what the model does."""
    problem = optimum.problem
    if isinstance(problem, Regression):
        least = NOTICEABLE * decision.std() + TOLERANCE * np.abs(decision)
        return decision, np.abs(predictions - decision) > least
    # On the boundary itself, either label is the optimum's. Elsewhere f is measured against the margin or ρ.
    unit = abs(optimum.b) if isinstance(problem, OneClass) else 1
    lead = np.diff(np.sort(decision)[:, -2:])[:, 0] if isinstance(problem, Multiclass) else np.abs(decision)
    optimal = np.where(lead <= TOLERANCE * unit, predictions, problem.predictions(decision))
    return optimal, optimal != predictions


def _certify_weights(part: Part, optimum: Solution) -> Certificate:
    """The certificate of the model's w beside the optimum's α. That α is feasible, and its Σαyx is the optimal w."""
    assert part.w is not None
    objective = objective_at(part.problem, part.w)
    proof = optimum.certificate
    gap = max(objective - proof.dual_objective, 0) / (objective or 1)
    if isinstance(part.problem, L1SquaredHinge):  # other w may be optimal too, so only the gap can tell
        return replace(proof, primal_objective=objective, gap=gap, optimal=gap <= max(TOLERANCE, proof.rounding))
    distance = float(np.linalg.norm(part.w - optimum.w) / (max(map(np.linalg.norm, (optimum.w, part.w))) or 1))
    certificate = replace(proof, primal_objective=objective, gap=gap, optimal=proof.optimal and gap <= ROUNDING_LIMIT)
    if distance <= max(TOLERANCE, proof.rounding):
        return certificate
    return certificate.with_violation(Violation("stationarity", (), distance))


def _optimal_classes(svm: Any, X: Data, parts: list[Part], audits: dict[str, Audit], predictions: Array) -> Array:
    """The class of each row, when each of the model's functions is replaced by the optimal one."""
    labels, own = svm.classes_.tolist(), own_values(svm, X)
    pairs = ClassPairs(len(labels), getattr(svm, "_ranks", None)) if is_paired(svm) else None
    values = own.copy()
    for part in parts:
        optimum, k = audits[part.name].optimum, part.column
        decision = (optimum.decision_function(part.points(X)) + _shift(part, optimum)) * (-1 if pairs else 1)
        values[:, k] = np.where(np.abs(decision) <= TOLERANCE, own[:, k], decision)

    def winners(values: Floats) -> Indices:
        if pairs and not svm.break_ties:
            return pairs.winners(values)
        return (pairs.scores(values) if pairs else values).argmax(axis=1)  # type: ignore[no-any-return]

    best = winners(values)
    return np.where(best == winners(own), predictions, svm.classes_[best])
