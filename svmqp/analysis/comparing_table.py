"""`compare`'s table, whose LaTeX is what a paper would print of it."""

from __future__ import annotations

import re
from typing import Any

import pandas as pd

from svmqp.analysis.tables import Table, latex_number, latex_text
from svmqp.migration import public

HEADINGS = {
    "problem": "Model",
    "raw_objective": "Raw objective",
    "seconds": "Time (s)",
    "margin_width": "Margin",
    "support": "SVs",
    "score_std": "Spread",
}
# What the whole table shows, which fits a page. Columns that the user has selected are all shown.
ROUTE, FIGURES = ("problem", "formulation", "solver"), ("score", "objective", "support", "seconds")
WHOLE = {*ROUTE, "status", "certified", "raw_objective", "gap", "finished_by", "error"}
DIGITS = {"seconds": 2, "gap": 2, "margin_width": 3}
SOLVER_NAMES = {"clarabel": "Clarabel", "osqp": "OSQP", "smo": "SMO", "newton": "Newton"}
MISSING = "---"
# An article's line holds about this many characters of a table, of which the gap beside a column takes some.
LINE, GAP, NARROWEST = 66, 2.5, 18
# The mean width of a character.
EMS = 0.5


@public("svmqp.analysis")
class ComparisonTable(Table):
    def to_latex(self, buf: Any = None, *, columns: Any = None, **options: Any) -> Any:
        """A booktabs table. It takes pandas' options; with any that format cells, the cells are left to those."""
        if {"formatters", "float_format", "escape", "header"} & set(options) or self.columns.nlevels > 1:
            return super().to_latex(buf, columns=columns, **options)
        is_whole = columns is None and set(self.columns) >= WHOLE
        names = self._for_a_paper() if is_whole else list(self.columns if columns is None else columns)
        missing, has_spread = options.pop("na_rep", MISSING), "score_std" in (self.columns if is_whole else names)
        cells = {name: [_written(name, value, missing) for value in self[name].tolist()] for name in names}
        if "score" in cells and has_spread:
            pairs = zip(self["score"], self["score_std"], strict=True)
            cells["score"] = [
                missing if pd.isna(mean + spread) else rf"${mean:.3f} \pm {spread:.3f}$" for mean, spread in pairs
            ]
            cells.pop("score_std", None)
        if is_whole:
            cells["objective"] = [
                cell if is_good else "failed"
                for cell, is_good in zip(cells["objective"], self["certified"], strict=True)
            ]
        if is_whole and names[1] in ROUTE and not options.get("index"):
            _head_groups(cells)
        elif "problem" in cells:
            others = (max(map(_width, [HEADINGS.get(name, name), *cells[name]])) for name in set(cells) - {"problem"})
            room = max(LINE - sum(width + GAP for width in others), NARROWEST)
            cells["problem"] = [_wrapped(model, room) for model in cells["problem"]]
        headings = [HEADINGS.get(name) or latex_text(str(name).replace("_", " ").capitalize()) for name in cells]
        has_index = not pd.api.types.is_integer_dtype(self.index) or self.index.name is not None
        frame = pd.DataFrame(cells, self.index).set_axis(headings, axis=1)
        frame = frame.rename(index=lambda label: latex_text(str(label))).rename_axis([None] * self.index.nlevels)
        is_number = [self[name].dtype.kind in "iuf" for name in cells]
        layout = "l" * self.index.nlevels * options.setdefault("index", has_index) + "".join("lr"[k] for k in is_number)
        return frame.to_latex(buf, **{"escape": False, "column_format": f"@{{}}{layout}@{{}}"} | options)

    def _for_a_paper(self) -> list[str]:
        varying = [name for name in ROUTE[1:] if self[name].nunique() > 1]
        figures = [name for name in FIGURES if name == "objective" or (name in self and self[name].notna().any())]
        return ["problem", *varying, *figures]


def _written(column: str, value: Any, missing: str) -> str:
    if pd.isna(value):
        return missing
    if isinstance(value, bool):
        return "yes" if value else "no"
    if not isinstance(value, int | float):
        return latex_text(SOLVER_NAMES.get(value, value) if column == "solver" else str(value))
    return f"${value:.3f}$" if column in ("score", "score_std") else latex_number(value, DIGITS.get(column, 6))


def _head_groups(cells: dict[str, list[str]]) -> None:
    """Give each model's name a line of its own, above its routes."""
    models = cells.pop("problem")
    first = next(iter(cells.values()))
    for row, model in enumerate(models):
        first[row] = rf"\quad {first[row]}"
        if not row or model != models[row - 1]:
            heading = rf"\multicolumn{{{len(cells)}}}{{@{{}}l@{{}}}}{{{_wrapped(model, LINE - GAP * 3)}}} \\"
            first[row] = "\\addlinespace\n" * bool(row) + f"{heading}\n{first[row]}"


def _wrapped(text: str, room: float) -> str:
    if _width(text) <= room:
        return text
    return rf"\parbox[t]{{{room * EMS:.1f}em}}{{\raggedright\strut {text}\strut}}".replace("(", r"\allowbreak(")


def _width(cell: str) -> int:
    """About how many characters a cell prints."""
    return len(re.sub(r"[${}^]", "", re.sub(r"\\[a-zA-Z]+", "x", cell)))
