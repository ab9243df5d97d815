"""DataFrames whose text stays text in each format that they are written to. It imports pandas."""

from __future__ import annotations

import math
import re
from collections.abc import Callable, Iterable

import numpy as np
import pandas as pd

from svmqp.analysis.reports import score_decimals
from svmqp.duality.notation import GREEK
from svmqp.qp.dual import CATEGORY_NAMES
from svmqp.runtime.saving import public

# A spreadsheet runs a cell that begins with one of these as a formula, unless it is a plain number.
FORMULA_START = re.compile(r"^(?=\s*[=+\-@])(?! *[+-]([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)? *\Z)")
MARKUP = re.compile(r"([\\`*_\[\]<>|$&~])")
# pdfLaTeX has these signs, and Greek letters, only in formulas.
SYMBOLS = {"×": "times", "·": "cdot", "≤": "le", "≥": "ge", "≠": "ne", "≈": "approx", "∞": "infty", "‖": "Vert"}
SYMBOLS |= {"±": "pm", "ℓ": "ell", "→": "to", "…": "ldots", **GREEK}
LATEX = {
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    **{sign: f"{{{sign}}}" for sign in "[]*"},  # after a line break these would be read as its options
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    **{sign: f"${sign}$" for sign in "<>|"},
    **{sign: f"${name}$" for sign, name in zip("−′", "-'", strict=True)},
    **{sign: f"$^{name}$" for sign, name in zip("⁰¹²³⁴⁵⁶⁷⁸⁹⁻", "0123456789-", strict=True)},
    **{sign: f"$_{name}$" for sign, name in zip("₀₁₂₃₄₅₆₇₈₉ᵢⱼₖ", "0123456789ijk", strict=True)},
    **{sign: f"$\\{name}$" for sign, name in SYMBOLS.items()},
}

# The columns of a comparison.
SCORE_COLUMNS = ("score", "score_std")
COLUMNS = (
    *("problem", "formulation", "solver", "rows", "features", "variables", "constraints", "status", "certified"),
    *("raw_objective", "objective", "gap", "w_error", *SCORE_COLUMNS, "iterations", "seconds", "margin_width"),
    *("support", *CATEGORY_NAMES, "finished_by", "notes", "error"),
)
# These may be missing, and "Int64" keeps the others whole.
COUNTS = ("rows", "features", "variables", "constraints", "iterations", "support", *CATEGORY_NAMES)
# How a paper would print a comparison.
HEADINGS = {
    "problem": "Model",
    "raw_objective": "Raw objective",
    "seconds": "Time (s)",
    "margin_width": "Margin",
    "support": "SVs",
    "score_std": "Spread",
}
# What the whole table shows, which fits a page. Columns that the user has added or selected are all shown.
ROUTE, FIGURES = ("problem", "formulation", "solver"), ("score", "objective", "support", "seconds")
WHOLE = {*ROUTE, "objective", "status", "certified", "raw_objective", "gap", "finished_by", "error"}
DIGITS = {"seconds": 2, "gap": 2, "w_error": 2, "margin_width": 3}
SOLVER_NAMES: dict[object, str] = {"clarabel": "Clarabel", "osqp": "OSQP", "smo": "SMO", "newton": "Newton"}
MISSING = "---"
# An article's line holds about this many characters. A column of figures takes at most the first share of it, and a
# model's name gets at least the second.
LINE, COLUMN_SHARE, NARROWEST = 66, 0.18, 0.29


def _no_formula(text: str) -> str:
    return FORMULA_START.sub("'", text)


def latex_text(text: str) -> str:
    return "".join(LATEX.get(sign, sign) for sign in " ".join(text.split()))


def latex_number(value: float, digits: int = 6) -> str:
    """With this many significant digits, or all of a whole number's."""
    if math.isinf(value):
        return rf"${'-' * (value < 0)}\infty$"
    if isinstance(value, int) or 10**digits <= abs(value) < 1e6:
        return f"${value:.0f}$"
    mantissa, _, exponent = f"{value:.{digits}g}".partition("e")
    return rf"${mantissa} \times 10^{{{int(exponent)}}}$" if exponent else f"${mantissa}$"


@public("svmqp.analysis")
class Table(pd.DataFrame):  # type: ignore[misc]
    """A pandas DataFrame whose text stays text in CSV, Excel, Markdown and LaTeX. Each `to_frame` here returns one.

    Examples
    --------
    >>> from svmqp.analysis import Table
    >>> Table({"label": ["=1+1", "-1"]}).to_csv(index=False).split()
    ['label', "'=1+1", '-1']
    """

    @property
    def _constructor(self) -> type[Table]:
        return type(self)

    def _with_text(self, change: Callable[[str], str]) -> pd.DataFrame:
        def changed(cell: object) -> object:
            return change(cell) if isinstance(cell, str) else cell

        frame = pd.DataFrame(self).rename(index=changed, columns=changed)
        return frame.apply(lambda column: column if pd.api.types.is_numeric_dtype(column) else column.map(changed))

    def to_csv(self, *args: object, **options: object) -> object:
        """As in pandas, with an apostrophe before any text that a spreadsheet would run as a formula.

        Parameters
        ----------
        *args, **options
            As in pandas.
        """
        return self._with_text(_no_formula).to_csv(*args, **options)

    def to_excel(self, *args: object, **options: object) -> object:
        """As in pandas, with the same apostrophes as `to_csv`.

        Parameters
        ----------
        *args, **options
            As in pandas.
        """
        return self._with_text(_no_formula).to_excel(*args, **options)

    def to_markdown(self, *args: object, **options: object) -> object:
        """As in pandas, with markup escaped. It needs the package tabulate.

        Parameters
        ----------
        *args, **options
            As in pandas.
        """
        frame = self._with_text(lambda text: MARKUP.sub(r"\\\1", " ".join(text.split())))
        return frame.astype(object).where(frame.notna(), None).to_markdown(*args, **options)

    def to_latex(self, buf: object = None, *, columns: Iterable[str] | None = None, **options: object) -> object:
        # pandas' six fixed decimals would print every gap as zero, and its escapes leave out <, > and Greek letters.
        """As in pandas, with text escaped, Greek letters and signs as formulas, and six significant digits.

        Parameters
        ----------
        buf
            Where to write. By default the text is returned.
        columns
            The columns to print.
        **options
            As in pandas. With `escape`, the text is left to pandas.
        """
        table = self if columns is None else self[list(columns)]
        frame = pd.DataFrame(table) if "escape" in options else table._with_text(latex_text)
        number = "{:.6g}".format if options.get("escape") else latex_number
        return frame.to_latex(buf, **{"escape": False, "na_rep": "", "float_format": number} | options)


@public("svmqp.analysis")
class ComparisonTable(Table):
    """The `Table` that `compare` returns, with one row for each route. Its columns are:

    `problem`, `formulation`, `solver`
        The route.
    `rows`, `features`, `variables`, `constraints`
        The size of the data and of the declaration.
    `status`, `raw_objective`, `iterations`
        The solver's own report. The status is "failed" if the route gave no answer. A row can be certified although the
        solver stopped short or was wrong.
    `certified`, `objective`, `gap`, `w_error`, `finished_by`
        The final answer, and what found it. `objective` is missing unless it is certified.
    `score`, `score_std`, `scoring`
        With `cv`, the mean score and its standard deviation over the folds. With `test`, the score and its standard
        error, which for a scorer is the jackknife's over 40 groups of rows. `scoring` names any scorer.
    `seconds`
        One run of declaring, solving and certifying, without imports or compilation.
    `margin_width`, `support`
        2/‖w‖, and the number of support vectors.
    `zero`, `free`, `bounded`
        The counts of the categories. They may differ between routes where α is not unique.
    `notes`, `error`
        What the certificate assumes, and why the route failed or has no score.

    Examples
    --------
    >>> import svmqp
    >>> table = svmqp.compare(svmqp.HardMargin([[0], [2]], [-1, 1]), solvers="clarabel")
    >>> table["certified"].tolist(), "toprule" in table.to_latex()
    ([True, True], True)
    """

    def to_latex(self, buf: object = None, *, columns: Iterable[str] | None = None, **options: object) -> object:
        """A table that fits the page of an article, and needs only `booktabs`.

        It shows the model, the route if there are several, the score ± its spread, the objective, the number of support
        vectors, the time, and any column that you have added. To print others, select them.

        Parameters
        ----------
        buf
            Where to write. By default the text is returned.
        columns
            The columns to print.
        **options
            As in pandas, such as `caption` and `label`. With any that format cells, the cells are left to those.
        """
        if {"formatters", "float_format", "escape", "header"} & set(options) or self.columns.nlevels > 1:
            return super().to_latex(buf, columns=columns, **options)
        table = self if columns is None else self[list(columns)]
        if options.pop("index", self.index.name is not None or self.index.dtype.kind != "i"):
            table = table.drop(columns=self.index.names, errors="ignore").reset_index()
        missing = str(options.pop("na_rep", MISSING))
        cells = {name: [_written(name, value, missing) for value in table[name].tolist()] for name in table}
        if "score" in cells and "score_std" in cells:
            del cells["score_std"]
            pairs = zip(table["score"], table["score_std"], strict=True)
            cells["score"] = [missing if pd.isna(mean) else _score(mean, std) for mean, std in pairs]
        headings = HEADINGS
        # One scoring for all rows is the heading of their scores.
        if "score" in cells and len(set(cells.get("scoring", ()))) == 1:
            headings = HEADINGS | {"score": cells.pop("scoring")[0]}
        is_whole = columns is None and set(table) >= WHOLE
        routes = [name for name in ROUTE[1:] if is_whole and table[name].nunique() > 1]
        if is_whole:
            cells["objective"] = list(np.where(table["certified"], cells["objective"], "failed"))
            figures = [name for name in FIGURES if set(cells.get(name, ())) - {missing}]
            added = [name for name in cells if name not in COLUMNS]
            cells = {name: cells[name] for name in ["problem", *routes, *figures, *added]}
        if routes:
            _head_groups(cells)
        elif "problem" in cells:
            share = max(1 - COLUMN_SHARE * (len(cells) - 1), NARROWEST)
            cells["problem"] = [_wrapped(model, share) for model in cells["problem"]]
        layout = "".join("r" if table[name].dtype.kind in "iuf" else "l" for name in cells)
        frame = pd.DataFrame(cells).rename(
            columns=lambda name: headings.get(name) or latex_text(str(name).replace("_", " ").capitalize())
        )
        return frame.to_latex(
            buf, **{"escape": False, "index": False, "column_format": f"@{{}}{layout}@{{}}"} | options
        )


def _score(mean: float, spread: float = math.nan) -> str:
    decimals = score_decimals(mean, 3)
    return f"${mean:.{decimals}f}" + ("$" if pd.isna(spread) else rf" \pm {spread:.{decimals}f}$")


def _written(column: str, value: object, missing: str) -> str:
    if pd.isna(value):
        return missing
    if isinstance(value, bool):
        return "yes" if value else "no"
    if not isinstance(value, int | float):
        return latex_text(str(SOLVER_NAMES.get(value, value) if column == "solver" else value))
    return _score(value) if column in SCORE_COLUMNS else latex_number(value, DIGITS.get(column, 6))


def _head_groups(cells: dict[str, list[str]]) -> None:
    """Give each model's name a line of its own, above its routes."""
    models = cells.pop("problem")
    first = next(iter(cells.values()))
    for row, model in enumerate(models):
        first[row] = rf"\quad {first[row]}"
        if not row or model != models[row - 1]:
            heading = rf"\multicolumn{{{len(cells)}}}{{@{{}}l@{{}}}}{{{_wrapped(model, 0.9)}}} \\"
            first[row] = "\\addlinespace\n" * bool(row) + f"{heading}\n{first[row]}"


def _wrapped(text: str, share: float) -> str:
    """Text that takes at most this share of the line."""
    if len(text) <= share * LINE:
        return text
    return rf"\parbox[t]{{{share:.2f}\linewidth}}{{\raggedright\strut {text}\strut}}".replace("(", r"\allowbreak(")
