"""What `audit` returns, for one problem and for many classes."""

from __future__ import annotations

import html
from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import reduce
from typing import TYPE_CHECKING

import numpy as np

from svmqp.errors import SHOWN_ROWS, name_rows
from svmqp.inputs import Array, Indices
from svmqp.migration import public
from svmqp.pipeline.answer import ReadOnly
from svmqp.pipeline.solution import Solution
from svmqp.qp.certificate import Certificate

if TYPE_CHECKING:
    import pandas as pd


class _Report(ReadOnly, ABC):
    @abstractmethod
    def to_frame(self) -> pd.DataFrame: ...

    @abstractmethod
    def _summary(self) -> pd.DataFrame: ...

    @abstractmethod
    def _lines(self) -> tuple[str, list[str]]: ...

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


@public("svmqp.analysis")
@dataclass(frozen=True, eq=False, repr=False)
class Audit(_Report):
    """`certificate` judges the answer of a model of this `kind`, and `optimum` is the certified one.

    The problem is made of the training `rows`, and the differences are some of those, ascending.
    `category_differences` is None unless the model has an α and the optimal one is known to be unique.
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
        if not self.optimum.certificate.optimal:
            return "no optimum can be proved"
        return "optimal" if self.certificate.optimal else "NOT optimal"

    def to_frame(self) -> pd.DataFrame:
        """The rows whose category or prediction differs, with the model's values beside the optimum's."""
        rows = self.prediction_differences
        if self.category_differences is not None:
            rows = np.union1d(rows, self.category_differences)
        places = self.rows.searchsorted(rows)
        return _table({name: values[places] for name, values in self._columns.items()}, rows)

    def _summary(self) -> pd.DataFrame:
        import pandas as pd

        def column(certificate: Certificate, b: float, categories: Array | None) -> dict[str, str]:
            cells = {"objective": f"{certificate.primal_objective:.10g}", "relative gap": f"{certificate.gap:.1e}"}
            if categories is None:
                return cells
            counts = {"support vectors": categories != "zero", "bounded": categories == "bounded"}
            return cells | {"b": f"{b:.8g}"} | {name: f"{rows.sum():,}" for name, rows in counts.items()}

        optimum = self.optimum
        other = "optimum" if optimum.certificate.optimal else "KKT point"
        return pd.DataFrame(
            {
                "model": column(self.certificate, self.b, self._columns.get("model_category")),
                other: column(optimum.certificate, optimum.b, self._columns.get("optimal_category")),
            }
        )

    def _lines(self) -> tuple[str, list[str]]:
        title = f"Audit of {self.kind} as {self.optimum.problem!r}: {self.verdict}"
        return title, [*_differences(self.category_differences, self.prediction_differences), *self.notes]


@public("svmqp.analysis")
@dataclass(frozen=True, eq=False, repr=False)
class ManyClassAudit(_Report):
    """`parts` has the audit of each binary problem, by name. `certificate` and `optimum` are the worst one's.

    `prediction_differences` are the rows that the model, as a whole, puts in another class than the optima do.
    """

    kind: str
    parts: dict[str, Audit]
    prediction_differences: Indices
    _labels: Array
    _predictions: Array
    _optimal_predictions: Array

    @property
    def worst(self) -> Audit:
        return self.parts[self._worst_first()[0]]

    @property
    def certificate(self) -> Certificate:
        return self.worst.certificate

    @property
    def optimum(self) -> Solution:
        return self.worst.optimum

    @property
    def verdict(self) -> str:
        return self.worst.verdict

    @property
    def gap(self) -> float:
        """The greatest of the problems' relative duality gaps."""
        return float(np.max([part.gap for part in self.parts.values()]))

    @property
    def suboptimality(self) -> float:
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
        moved = self.category_differences
        rows = self.prediction_differences if moved is None else np.union1d(self.prediction_differences, moved)
        columns = {
            "label": self._labels[rows],
            "model_prediction": self._predictions[rows],
            "optimal_prediction": self._optimal_predictions[rows],
        }
        return _table(columns if moved is None else columns | {"category_differs": np.isin(rows, moved)}, rows)

    def _worst_first(self) -> list[str]:
        def badness(name: str) -> tuple[bool, bool, float]:
            part = self.parts[name]
            return not part.optimum.certificate.optimal, not part.certificate.optimal, part.certificate.gap

        return sorted(self.parts, key=badness, reverse=True)

    def _summary(self) -> pd.DataFrame:
        import pandas as pd

        def row(part: Audit) -> dict[str, str]:
            objectives = {"objective": part.certificate.primal_objective, "optimum": part.optimum.objective}
            cells = {name: f"{value:.10g}" for name, value in objectives.items()}
            return cells | {"relative gap": f"{part.gap:.1e}", "verdict": part.verdict}

        names = self._worst_first()[:SHOWN_ROWS]
        return pd.DataFrame([row(self.parts[name]) for name in names], index=names)

    def _lines(self) -> tuple[str, list[str]]:
        title = f"Audit of {self.kind} as {len(self.parts):,} binary problems: {self.verdict}"
        hidden = len(self.parts) - SHOWN_ROWS
        lines = [f"and {hidden:,} more, none of them worse"] * (hidden > 0)
        return title, [*lines, *_differences(self.category_differences, self.prediction_differences), *self.notes]


def _some(names: list[str]) -> str:
    return names[0] + f", and {len(names) - 1:,} more" * (len(names) > 1)


def _differences(categories: Indices | None, predictions: Indices) -> list[str]:
    return [
        f"{name} differ at {name_rows(rows.tolist())}" if len(rows) else f"{name} agree on every row"
        for name, rows in (("categories", categories), ("predictions", predictions))
        if rows is not None
    ]


def _table(columns: dict[str, Array], rows: Indices) -> pd.DataFrame:
    from svmqp.analysis.tables import Table

    return Table(columns, index=rows).rename_axis("row")
