"""A DataFrame whose text stays text in each format that it is written to."""

from __future__ import annotations

import re
from collections.abc import Callable
from typing import Any

import pandas as pd

# A spreadsheet runs a cell that begins with one of these as a formula.
FORMULA_START = re.compile(r"^(?=\s*[=+\-@])")
MARKUP = re.compile(r"([\\`*_\[\]<>|$&~])")


class Table(pd.DataFrame):  # type: ignore[misc]
    @property
    def _constructor(self) -> type[Table]:
        return Table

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
        # pandas' six fixed decimals would print every gap as zero.
        defaults = {"escape": True, "na_rep": "", "float_format": "{:.6g}".format}
        return pd.DataFrame(self).to_latex(*args, **defaults | options)
