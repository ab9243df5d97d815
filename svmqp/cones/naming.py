"""CVXPY's expressions and constraints as a reader would write them: the user's names, without the data."""

from __future__ import annotations

from typing import Any

import numpy as np

# The longest text for an expression, and the most entries of a constant that are shown.
LONGEST, SHOWN_ENTRIES = 100, 3


def written(item: Any) -> str:
    """An expression or a constraint on one line. A constant array is shown by its shape."""
    text = " ".join(str(_without_data(item)).split()).replace("+ -", "- ")
    return text if len(text) <= LONGEST else f"{text[: LONGEST - 1]}…"


def entry(name: str, shape: tuple[int, ...], position: int) -> str:
    """One entry of an array, such as alpha[3], by its position in CVXPY's column-major order."""
    if np.prod(shape, dtype=int) == 1:
        return name
    return f"{name}[{', '.join(map(str, np.unravel_index(position, shape, order='F')))}]"


def _without_data(item: Any) -> Any:
    import cvxpy as cp

    if isinstance(item, cp.Constant) and item.size > SHOWN_ENTRIES:
        return cp.Parameter(item.shape, name=f"‹{' × '.join(map(str, item.shape))}{' values' * (item.ndim == 1)}›")
    try:
        return item.copy([_without_data(part) for part in item.args]) if item.args else item
    except (TypeError, ValueError):  # an atom that needs its numbers
        return item
