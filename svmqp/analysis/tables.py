"""A DataFrame whose text stays text in each format that it is written to."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Callable
from typing import Any

import pandas as pd

from svmqp.migration import public

# A spreadsheet runs a cell that begins with one of these as a formula, unless it is a plain number.
FORMULA_START = re.compile(r"^(?=\s*[=+\-@])(?! *[+-]([0-9]+\.?[0-9]*|\.[0-9]+)([eE][+-]?[0-9]+)? *\Z)")
MARKUP = re.compile(r"([\\`*_\[\]<>|$&~])")
LATEX = {
    **{sign: f"\\{sign}" for sign in "&%$#_{}"},
    **{sign: f"{{{sign}}}" for sign in "[]*"},  # after a line break these would be read as its options
    "\\": r"\textbackslash{}",
    "~": r"\textasciitilde{}",
    "^": r"\textasciicircum{}",
    **{sign: f"${sign}$" for sign in "<>|"},
    **{sign: f"${name}$" for sign, name in zip("−²³₀₁₂′", ("-", "^2", "^3", "_0", "_1", "_2", "'"), strict=True)},
    **{
        sign: f"$\\{name}$"
        for sign, name in zip(
            "×·≤≥≠≈∞‖±ℓ→",
            ["times", "cdot", "le", "ge", "ne", "approx", "infty", "Vert", "pm", "ell", "to"],
            strict=True,
        )
    },
    # pdfLaTeX has Greek letters only in formulas.
    **{
        sign: "$\\" + getattr(str, "lower" if sign.islower() else "title")(name).replace("amda", "ambda") + "$"
        for sign in "αβγδεζηθικλμνξπρστυφχψωΓΔΘΛΞΠΣΦΨΩ"
        for name in unicodedata.name(sign).split()[-1:]
    },
}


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
    @property
    def _constructor(self) -> type[Table]:
        return type(self)

    def _with_text(self, change: Callable[[str], str]) -> pd.DataFrame:
        def changed(cell: Any) -> Any:
            return change(cell) if isinstance(cell, str) else cell

        frame = pd.DataFrame(self).rename(index=changed, columns=changed)
        return frame.apply(lambda column: column if pd.api.types.is_numeric_dtype(column) else column.map(changed))

    def to_csv(self, *args: Any, **options: Any) -> Any:
        return self._with_text(lambda text: FORMULA_START.sub("'", text)).to_csv(*args, **options)

    def to_markdown(self, *args: Any, **options: Any) -> Any:
        frame = self._with_text(lambda text: MARKUP.sub(r"\\\1", " ".join(text.split())))
        return frame.astype(object).where(frame.notna(), None).to_markdown(*args, **options)

    def to_latex(self, *args: Any, **options: Any) -> Any:
        # pandas' six fixed decimals would print every gap as zero, and its escapes leave out <, > and Greek letters.
        frame = pd.DataFrame(self) if "escape" in options else self._with_text(latex_text)
        if options.get("columns") is not None and "escape" not in options:
            options["columns"] = [latex_text(name) if isinstance(name, str) else name for name in options["columns"]]
        number = "{:.6g}".format if options.get("escape") else latex_number
        return frame.to_latex(*args, **{"escape": False, "na_rep": "", "float_format": number} | options)
