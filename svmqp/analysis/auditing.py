"""`audit`: how far a fitted model is from the optimum of its own problem."""

from __future__ import annotations

import contextlib
from dataclasses import dataclass, replace
from functools import reduce
from typing import TYPE_CHECKING

import numpy as np

from svmqp.analysis.class_pairs import ClassPairs
from svmqp.analysis.fitted.kernel_models import is_paired, own_values
from svmqp.analysis.fitted.parts import Part
from svmqp.analysis.fitted.reading import last_step, problems_of
from svmqp.analysis.liblinear import L1SquaredHinge, objective_at
from svmqp.analysis.refitting import left_of, shared_budget
from svmqp.analysis.reports import Report, table_of
from svmqp.errors import SHOWN_ROWS, InputError, TooLargeError, name_rows
from svmqp.inputs import Array, Data, Floats, Indices
from svmqp.pipeline import certify, solve
from svmqp.pipeline.answer import ReadOnly
from svmqp.pipeline.solution import Solution
from svmqp.problems import Multiclass, OneClass, Regression
from svmqp.qp.certificate import ROUNDING_LIMIT, TOLERANCE, Certificate, Violation
from svmqp.runtime.saving import public

if TYPE_CHECKING:
    import pandas as pd
    from sklearn.base import BaseEstimator

# Two regression predictions differ if they are this share of the predictions' standard deviation apart.
NOTICEABLE = 1e-3
# From the best to the worst.
VERDICTS = ("optimal", "NOT optimal", "no optimum can be proved")


@public("svmqp.analysis")
@dataclass(frozen=True, eq=False, repr=False)
class Audit(ReadOnly, Report):
    """What `audit` found about a model with one problem. It prints as a report.

    Attributes
    ----------
    kind
        The name of the model's class.
    certificate
        The certificate of the model's α and b, with each broken KKT condition and its rows.
    optimum
        The certified `Solution`. After a Pipeline, it takes transformed points.
    b
        The model's offset.
    rows
        The training rows that the problem is made of.
    category_differences
        The rows whose category (zero, free or bounded) differs from the optimum's, ascending. None if the model keeps
        no α, or the optimal α is not known to be unique.
    prediction_differences
        The rows that the model and the optimum label differently, ascending. In regression, those whose predictions
        differ by over 0.001 of the predictions' standard deviation. If b is an interval, the optimal b nearest the
        model's is used.
    notes
        What the audit and the two certificates assumed or left out.

    Examples
    --------
    >>> import svmqp
    >>> from svmqp.estimators import SVC
    >>> X, y = [[3, 3], [4, 3], [1, 1]], [1, 1, -1]
    >>> report = svmqp.audit(SVC(kernel="linear").fit(X, y), X, y)
    >>> report.verdict, report.category_differences.tolist()
    ('optimal', [])
    """

    kind: str
    certificate: Certificate
    optimum: Solution
    b: float
    rows: Indices
    category_differences: Indices | None
    prediction_differences: Indices
    notes: tuple[str, ...]
    _columns: dict[str, Array]  # those of `to_frame`, for all the rows

    @property
    def gap(self) -> float:
        """The model's relative duality gap. NaN with an indefinite kernel, which has no duality."""
        return self.certificate.gap if self.optimum.certificate.optimal else np.nan

    @property
    def suboptimality(self) -> float:
        """How far the model's objective lies above the optimum, relative to it."""
        if not self.optimum.certificate.optimal:
            return np.nan
        excess = max(self.certificate.primal_objective - self.optimum.objective, 0)
        return excess / abs(self.optimum.objective) if self.optimum.objective else np.inf if excess else 0.0

    @property
    def verdict(self) -> str:
        """One of "optimal", "NOT optimal" and "no optimum can be proved".

        A model is optimal if its certificate is, and it predicts every training row as the optimum does.
        """
        if not self.optimum.certificate.optimal:
            return "no optimum can be proved"
        return "optimal" if self.certificate.optimal and not len(self.prediction_differences) else "NOT optimal"

    def to_frame(self) -> pd.DataFrame:
        """The rows whose category or prediction differs, with the model's values beside the optimum's."""
        return _differing(self, table_of(self._columns, self.rows))

    def _details(self) -> list[pd.DataFrame]:
        return [self.to_frame()]

    def _shown(self) -> tuple[str, pd.DataFrame, list[str]]:
        def column(certificate: Certificate, b: float, categories: Array | None) -> dict[str, str]:
            cells = {"objective": f"{certificate.primal_objective:.10g}", "relative gap": f"{certificate.gap:.1e}"}
            if categories is not None:
                cells["b"] = f"{b:.8g}"
                cells["support vectors"] = f"{np.sum(categories != 'zero'):,}"
                cells["bounded"] = f"{np.sum(categories == 'bounded'):,}"
            return cells

        optimum = self.optimum
        other = "optimum" if optimum.certificate.optimal else "KKT point"
        columns = {
            "model": column(self.certificate, self.b, self._columns.get("model_category")),
            other: column(optimum.certificate, optimum.b, self._columns.get("optimal_category")),
        }
        return f"Audit of {self.kind} as {optimum.problem!r}: {self.verdict}", table_of(columns), _findings(self)


@public("svmqp.analysis")
@dataclass(frozen=True, eq=False, repr=False)
class ManyClassAudit(ReadOnly, Report):
    """What `audit` found about a model with several binary problems. It speaks for the worst of them.

    Attributes
    ----------
    kind
        The name of the model's class.
    parts
        Each problem's `Audit`, by name. Their row numbers refer to the whole training set.
    prediction_differences
        The rows that the model puts in another class than the optima do, by the same vote.

    Examples
    --------
    >>> import svmqp
    >>> from svmqp.estimators import SVC
    >>> X, y = [[0], [1], [3]], [0, 1, 2]
    >>> list(svmqp.audit(SVC().fit(X, y), X, y).parts)
    ['class 0 against class 1', 'class 0 against class 2', 'class 1 against class 2']
    """

    kind: str
    parts: dict[str, Audit]
    prediction_differences: Indices
    _labels: Array
    _predictions: Array
    _optimal_predictions: Array

    @property
    def worst(self) -> Audit:
        """The audit with the worst verdict and, of those, the greatest gap."""
        return self.parts[self._worst_first()[0]]

    @property
    def certificate(self) -> Certificate:
        """The worst problem's certificate. So if it is optimal, all are."""
        return self.worst.certificate

    @property
    def optimum(self) -> Solution:
        """The worst problem's certified solution."""
        return self.worst.optimum

    @property
    def verdict(self) -> str:
        """The worst problem's verdict, but not "optimal" if the vote differs at any row."""
        verdict = self.worst.verdict
        return "NOT optimal" if verdict == "optimal" and len(self.prediction_differences) else verdict

    @property
    def gap(self) -> float:
        """The greatest of the problems' relative duality gaps."""
        return float(np.max([part.gap for part in self.parts.values()]))

    @property
    def suboptimality(self) -> float:
        """The most by which a problem's objective lies above its optimum, relative to it."""
        return float(np.max([part.suboptimality for part in self.parts.values()]))

    @property
    def category_differences(self) -> Indices | None:
        """The rows whose category differs in some problem with a unique α. None if there is no such problem."""
        known = [part.category_differences for part in self.parts.values() if part.category_differences is not None]
        return reduce(np.union1d, known) if known else None

    @property
    def notes(self) -> tuple[str, ...]:
        """The problems' notes. One that holds for them all is given once."""
        owners: dict[str, list[str]] = {}
        for name, part in self.parts.items():
            for note in part.notes:
                owners.setdefault(note, []).append(name)
        return tuple(
            note if len(names) == len(self.parts) else f"{_some(names)}: {note}" for note, names in owners.items()
        )

    def to_frame(self) -> pd.DataFrame:
        """The rows whose prediction differs, or whose category does in some problem. `parts` has their multipliers."""
        table = table_of({"label": self._labels, "model_prediction": self._predictions})
        table["optimal_prediction"] = self._optimal_predictions
        if self.category_differences is not None:
            table["category_differs"] = table.index.isin(self.category_differences)
        return _differing(self, table)

    def _details(self) -> list[pd.DataFrame]:
        return [self.to_frame()]

    def _worst_first(self) -> list[str]:
        badness = {name: (VERDICTS.index(part.verdict), part.certificate.gap) for name, part in self.parts.items()}
        return sorted(badness, key=badness.__getitem__, reverse=True)

    def _shown(self) -> tuple[str, pd.DataFrame, list[str]]:
        def row(part: Audit) -> list[str]:
            objectives = f"{part.certificate.primal_objective:.10g}", f"{part.optimum.objective:.10g}"
            return [*objectives, f"{part.gap:.1e}", part.verdict]

        names = self._worst_first()[:SHOWN_ROWS]
        rows = [row(self.parts[name]) for name in names]
        hidden = len(self.parts) - len(names)
        return (
            f"Audit of {self.kind} as {len(self.parts):,} binary problems: {self.verdict}",
            table_of(rows, names, ["objective", "optimum", "relative gap", "verdict"]),
            ([f"and {hidden:,} more, none of them worse"] if hidden else []) + _findings(self),
        )


def _some(names: list[str]) -> str:
    return names[0] + f", and {len(names) - 1:,} more" * (len(names) > 1)


def _findings(report: Audit | ManyClassAudit) -> list[str]:
    differences = {"categories": report.category_differences, "predictions": report.prediction_differences}
    lines = [
        f"{name} differ at {name_rows(rows.tolist())}" if len(rows) else f"{name} agree on every row"
        for name, rows in differences.items()
        if rows is not None
    ]
    return [*lines, *report.notes]


def _differing(report: Audit | ManyClassAudit, table: pd.DataFrame) -> pd.DataFrame:
    rows = report.prediction_differences
    if report.category_differences is not None:
        rows = np.union1d(rows, report.category_differences)
    return table.loc[rows].rename_axis("row")


def audit(
    model: BaseEstimator, X: Data, y: Data = None, sample_weight: Data = None, *, time_limit: float | None = None
) -> Audit | ManyClassAudit:
    """Measure how far a fitted SVM is from the optimum of the problem that it was meant to solve.

    "Optimal" means within 10⁻⁹. At its default `tol` scikit-learn's SVC seldom is, so read the gap and the rows.

    `LinearSVC` and `LinearSVR` are held to their own objectives, with a constant feature in place of b. They keep no
    multipliers, so their w is judged beside the optimum's α. An indefinite kernel has no provable optimum, and the
    model is then compared with another KKT point. For a loaded LIBSVM file, the support vectors are found in X by
    value, and any parameter that `load_libsvm` was not given is recovered from the coefficients, with a note.

    Parameters
    ----------
    model
        A fitted `SVC`, `NuSVC`, `SVR`, `NuSVR`, `OneClassSVM`, `LinearSVC` or `LinearSVR`: ours, scikit-learn's or a
        loaded one. It may be in a `OneVsRestClassifier`, end a `Pipeline`, or be the best of a search.
    X, y, sample_weight
        The data that `fit` was given, in the same order. `OneClassSVM` needs no y.
    time_limit
        Seconds for all the solves together.

    Returns
    -------
    Audit or ManyClassAudit
        The latter if the model has several binary problems.

    Raises
    ------
    InputError
        If the model is of another kind, is not fitted, or was shown to be fitted on other data: the shape, the classes
        or the support vectors differ, an α exceeds its bound, or it breaks its own stopping rule.
    NotCertifiedError
        If an optimum cannot be certified, or time runs out.

    Examples
    --------
    >>> import svmqp
    >>> from sklearn.svm import SVC
    >>> X, y = [[3, 3], [4, 3], [1, 1]], [1, 1, -1]
    >>> report = svmqp.audit(SVC(kernel="linear").fit(X, y), X, y)
    >>> report.certificate.optimal, report.optimum.w.round(9)
    (True, array([0.5, 0.5]))
    """
    svm, X, _ = last_step(model, X)
    parts = problems_of(svm, X, y, sample_weight)
    predictions = np.asarray(svm.predict(X))
    kind = type(svm).__name__
    if parts[0].solution:
        raise InputError(
            "a Classifier or Regressor holds the certified optimum itself, so audit has nothing to compare it with. "
            "Read its certificates_, or call cross_check(model, X, y)."
        )
    audits = {}
    functions = {}
    with shared_budget(time_limit) as budget:
        optima = [solve(part.problem, allow_indefinite=True, **left_of(budget)) for part in parts]
    for part, optimum in zip(parts, optima, strict=True):
        decision = optimum.decision_function(part.points(X))
        if part.problem.intercept:  # of the optimal offsets, the one nearest to the model's is taken
            decision += np.clip(part.b, *optimum.b_interval) - optimum.b
        if not part.name:
            return _audit_part(kind, part, optimum, decision, predictions)
        audits[part.name] = _audit_part(
            kind, part, optimum, decision[part.rows], part.problem._predictions(part.decision)
        )
        functions[part._column] = decision
    optimal = _optimal_classes(svm, own_values(svm, X), functions, predictions)
    return ManyClassAudit(kind, audits, np.flatnonzero(predictions != optimal), np.ravel(y), predictions, optimal)


def _audit_part(kind: str, part: Part, optimum: Solution, decision: Floats, predictions: Array) -> Audit:
    """`decision` is the optimum's f at the part's rows, and `predictions` are the model's."""
    problem = part.problem
    columns = {"label": getattr(problem, "y", np.ones(problem.size, int))}
    notes = list(part.notes)
    category_differences = None
    if part.dual_coef is None:
        certificate = _certify_weights(part, optimum)
        notes.append("The model keeps no multipliers, so its w is judged with the optimum's.")
    else:
        certificate = certify(problem, dual_coef=part.dual_coef, b=part.b)
        is_same = _is_near(part.dual_coef, optimum.dual_coef) and _is_near(part.decision, decision)
        if is_same and not certificate.optimal:  # the model holds f to more digits than its rounded multipliers do
            certificate = optimum.certificate
        columns |= {"model_alpha": np.abs(part.dual_coef), "optimal_alpha": optimum.alpha}
        columns |= {"model_category": part.categories, "optimal_category": optimum.categories}
        if has_unique_alpha(optimum):
            category_differences = part.rows[part.categories != optimum.categories]
        else:
            notes.append("α is not known to be unique, so the categories are not compared.")
    if not optimum.certificate.optimal:
        notes.append("Predictions are compared with another KKT point, which need not be better.")
    if problem.intercept and np.less(*optimum.b_interval):
        interval = "[{:.8g}, {:.8g}]".format(*optimum.b_interval)
        notes.append(f"Every b in {interval} is optimal. Predictions use the one nearest the model's.")

    if isinstance(problem, Regression):
        optimal = decision
        differs = ~np.isclose(predictions, optimal, TOLERANCE, NOTICEABLE * optimal.std() + optimum._boundary_tolerance)
    else:
        # On the boundary itself, either label is the optimum's. Elsewhere f is measured against the margin or ρ.
        unit = abs(optimum.b) if isinstance(problem, OneClass) else 1
        lead = np.ptp(np.sort(decision)[:, -2:], axis=1) if isinstance(problem, Multiclass) else np.abs(decision)
        optimal = np.where(lead <= TOLERANCE * unit, predictions, problem._predictions(decision))
        differs = optimal != predictions
    if certificate.optimal and differs.any():
        notes.append("The model's coefficients are optimal, but it does not predict as the optimum does.")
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


def has_unique_alpha(optimum: Solution) -> bool:
    """Whether α is known to be unique."""
    with contextlib.suppress(TooLargeError):
        return optimum.certificate.optimal and optimum.alpha_is_unique
    return False


def _is_near(values: Floats, optimal: Floats) -> bool:
    return np.allclose(values, optimal, TOLERANCE, TOLERANCE * np.median(np.abs(optimal)))


def _certify_weights(part: Part, optimum: Solution) -> Certificate:
    """The certificate of the model's w beside the optimum's α. That α is feasible, and its Σαyx is the optimal w."""
    assert part.w is not None
    objective = objective_at(part.problem, part.w)
    gap = max(objective - optimum.certificate.dual_objective, 0) / (objective or 1)
    # The error in w and the estimate of the objective are those of the optimum's w.
    certificate = replace(optimum.certificate, primal_objective=objective, gap=gap, w_error=None, objective=None)
    allowed = max(TOLERANCE, certificate.rounding)
    if isinstance(part.problem, L1SquaredHinge):  # other w may be optimal too, so only the gap can tell
        return replace(certificate, optimal=gap <= allowed)
    distance = float(np.linalg.norm(part.w - optimum.w) / (max(map(np.linalg.norm, (optimum.w, part.w))) or 1))
    certificate = replace(certificate, optimal=certificate.optimal and gap <= ROUNDING_LIMIT)
    if distance <= allowed:
        return certificate
    return certificate.with_violation(Violation("stationarity", (), distance))


def _optimal_classes(svm: BaseEstimator, own: Floats, functions: dict[int, Floats], predictions: Array) -> Array:
    """The class of each row, when the columns of the model's `own` values are replaced by the optimal functions."""
    values = own.copy()
    pairs = ClassPairs(len(svm.classes_), getattr(svm, "_ranks", None)) if is_paired(svm) else None
    for column, decision in functions.items():
        np.copyto(values[:, column], -decision if pairs else decision, where=np.abs(decision) > TOLERANCE)

    def winners(values: Floats) -> Indices:
        if pairs and not svm.break_ties:
            return pairs.winners(values)
        return np.asarray((pairs.scores(values) if pairs else values).argmax(axis=1))

    best = winners(values)
    return np.where(best == winners(own), predictions, svm.classes_[best])
