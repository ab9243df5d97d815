"""`audit`: how far a fitted classifier is from the optimum of its own problem."""

from __future__ import annotations

import contextlib
import html
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from svmqp.analysis.auditing_models import Fitted, read_model
from svmqp.errors import TooLargeError
from svmqp.inputs import Array, Data, Indices
from svmqp.pipeline import certify, solve
from svmqp.qp.certificate import ROUNDING_LIMIT, SHOWN_ROWS, Certificate, name_rows
from svmqp.qp.dual import Category
from svmqp.solution import ReadOnly, Solution

if TYPE_CHECKING:
    import pandas as pd


@dataclass(frozen=True, eq=False, repr=False)
class Audit(ReadOnly):
    """`certificate` judges the model's answer, and `optimum` is the certified one.

    The differences are ascending rows. `category_differences` is None unless α is known to be unique.
    """

    certificate: Certificate
    optimum: Solution
    category_differences: Indices | None
    prediction_differences: Indices
    notes: tuple[str, ...]
    _fitted: Fitted
    _optimal_predictions: Array

    @property
    def gap(self) -> float:
        """The model's relative duality gap. NaN with an indefinite kernel, which has no duality."""
        return self.certificate.gap if self.optimum.certificate.optimal else np.nan

    @property
    def suboptimality(self) -> float:
        """How far the model's objective lies above the optimum, relative to it."""
        if not self.optimum.certificate.optimal:
            return np.nan
        return max(self.certificate.primal_objective - self.optimum.objective, 0) / abs(self.optimum.objective)

    def to_frame(self) -> pd.DataFrame:
        """The rows whose category or prediction differs, with the model's values beside the optimum's."""
        from svmqp.analysis.comparing_table import Table

        fitted, rows = self._fitted, self.prediction_differences
        if self.category_differences is not None:
            rows = np.union1d(rows, self.category_differences)
        columns = {
            "label": fitted.problem.y,
            "model_alpha": np.abs(fitted.dual_coef),
            "optimal_alpha": self.optimum.alpha,
            "model_category": fitted.categories,
            "optimal_category": self.optimum.categories,
            "model_prediction": fitted.predictions,
            "optimal_prediction": self._optimal_predictions,
        }
        return Table({name: values[rows] for name, values in columns.items()}, index=rows).rename_axis("row")

    def _summary(self) -> pd.DataFrame:
        import pandas as pd

        def column(certificate: Certificate, b: float, categories: Array) -> dict[str, str]:
            return {
                "objective": f"{certificate.primal_objective:.10g}",
                "relative gap": f"{certificate.gap:.1e}",
                "b": f"{b:.8g}",
                "support vectors": f"{np.count_nonzero(categories != Category.ZERO.value):,}",
                "bounded": f"{np.count_nonzero(categories == Category.BOUNDED.value):,}",
            }

        fitted, optimum = self._fitted, self.optimum
        other = "optimum" if optimum.certificate.optimal else "KKT point"
        return pd.DataFrame(
            {
                "model": column(self.certificate, fitted.b, fitted.categories),
                other: column(optimum.certificate, optimum.b, optimum.categories),
            }
        )

    def _lines(self) -> tuple[str, list[str]]:
        verdict = "optimal" if self.certificate.optimal else "NOT optimal"
        verdict = verdict if self.optimum.certificate.optimal else "no optimum can be proved"
        lines = [
            f"{name} differ at {name_rows(rows.tolist())}" if len(rows) else f"{name} agree on every row"
            for name, rows in (("categories", self.category_differences), ("predictions", self.prediction_differences))
            if rows is not None
        ]
        return f"Audit of {self._fitted.name} as {self.optimum.problem!r}: {verdict}", [*lines, *self.notes]

    def __repr__(self) -> str:
        title, lines = self._lines()
        return "\n".join([title, self._summary().to_string(), *lines])

    def _repr_html_(self) -> str:
        title, lines = self._lines()
        rows = self.to_frame()
        parts = [
            f"<p><strong>{html.escape(title)}</strong></p>",
            self._summary().to_html(),
            f"<p>{'<br>'.join(map(html.escape, lines))}</p>",
            rows.to_html(max_rows=SHOWN_ROWS) if len(rows) else "",
        ]
        # The classes keep a notebook from reading dollar signs in the labels as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def audit(model: Any, X: Data, y: Data, sample_weight: Data = None, *, time_limit: float | None = None) -> Audit:
    """Hold a fitted binary SVC or NuSVC against the certified optimum. Pass the data that `fit` was given.

    The model may be at the end of a Pipeline, or the best of a search.

    >>> from sklearn.svm import SVC
    >>> X, y = [[3, 3], [4, 3], [1, 1]], [1, 1, -1]
    >>> report = audit(SVC(kernel="linear").fit(X, y), X, y)
    >>> report.certificate.optimal, report.optimum.w.round(9)
    (True, array([0.5, 0.5]))
    """
    with np.errstate(all="ignore"):
        fitted = read_model(model, X, y, sample_weight)
    problem = fitted.problem
    optimum = solve(problem, time_limit=time_limit, allow_indefinite=True)
    certificate = certify(problem, dual_coef=fitted.dual_coef, b=fitted.b)
    notes, is_unique = list(certificate.notes), False
    if optimum.certificate.optimal:
        with contextlib.suppress(TooLargeError):
            is_unique = optimum.alpha_is_unique
    else:
        notes.append("Predictions are compared with another KKT point, which need not be better.")
    if not is_unique:
        notes.append("α is not known to be unique, so the categories are not compared.")
    low, high = optimum.b_interval
    if low < high:
        notes.append(f"Every b in [{low:.8g}, {high:.8g}] is optimal. Predictions use the one nearest the model's.")
    decision = optimum.decision + (np.clip(fitted.b, low, high) - optimum.b)
    # On the boundary itself, either label is the optimum's.
    is_tie = np.abs(decision) <= np.minimum(optimum.optimum.tolerance, ROUNDING_LIMIT)
    predictions = np.where(is_tie, fitted.predictions, problem.predictions(decision))
    return Audit(
        certificate=certificate,
        optimum=optimum,
        category_differences=np.flatnonzero(fitted.categories != optimum.categories) if is_unique else None,
        prediction_differences=np.flatnonzero(fitted.predictions != predictions),
        notes=tuple(notes),
        _fitted=fitted,
        _optimal_predictions=predictions,
    )
