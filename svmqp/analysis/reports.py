"""How a report is shown, as text and in a notebook."""

from __future__ import annotations

import html
import math
from abc import ABC, abstractmethod
from typing import TYPE_CHECKING

from svmqp.errors import SHOWN_ROWS

if TYPE_CHECKING:
    import pandas as pd


class Report(ABC):
    @abstractmethod
    def _shown(self) -> tuple[str, pd.DataFrame, list[str]]:
        """A title, a table and the lines below it."""

    def _details(self) -> list[pd.DataFrame]:
        """Tables that only a notebook has room for."""
        return []

    def _panels(self) -> dict[str, str]:
        """Blocks of text by their headings, which a notebook sets side by side."""
        return {}

    def __repr__(self) -> str:
        title, table, lines = self._shown()
        panels = (f"\n{heading}:\n{text}" for heading, text in self._panels().items() if text)
        return "\n".join([title, *([table.to_string()] if len(table) else []), *lines, *panels])

    def _repr_html_(self) -> str:
        title, table, lines = self._shown()
        panels = "".join(
            f"<div><strong>{heading}</strong><pre>{html.escape(text)}</pre></div>"
            for heading, text in self._panels().items()
            if text
        )
        parts = [
            f"<p><strong>{html.escape(title)}</strong></p>",
            table.to_html() if len(table) else "",
            f"<p>{'<br>'.join(map(html.escape, lines))}</p>",
            f'<div style="display: flex; flex-wrap: wrap; gap: 0 3em">{panels}</div>' if panels else "",
            *(rows.to_html(max_rows=SHOWN_ROWS) for rows in self._details() if len(rows)),
        ]
        # The classes keep a notebook from reading dollar signs in the user's text as mathematics.
        return f'<div class="tex2jax_ignore mathjax_ignore">{"".join(parts)}</div>'


def table_of(*arguments: object, **options: object) -> pd.DataFrame:
    """A `Table`. Only now is pandas imported."""
    from svmqp.analysis.tables import Table

    return Table(*arguments, **options)


def score_decimals(score: float, digits: int) -> int:
    """The decimals that show this many digits of a score, which may be a tiny loss."""
    return digits - math.floor(math.log10(abs(score))) - 1 if 0 < abs(score) < 0.1 else digits
