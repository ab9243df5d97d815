"""CVXPY's expressions and constraints as a reader would write them: the user's names, without the data."""

from __future__ import annotations

import re
from typing import Any

import numpy as np

# The longest text for an expression, and the most entries of a constant that are shown.
LONGEST, SHOWN_ENTRIES = 100, 3
# Atoms that CVXPY adds by itself, or that only pass a value on.
UNSEEN = ("Promote", "broadcast_to", "psd_wrap", "nsd_wrap")
# From CVXPY's way of printing to the way in which it is typed.
SPELLINGS = {
    r", None, False\)": ")",
    r"\bSum\(": "sum(",
    r"\bPnorm(Approx)?\(": "norm(",
    r"\bPower(Approx)?\(": "power(",
    r"(?<=\d)\.0\b": "",
    r" \+ -0(?= >> 0)": "",
    r"\+ -": "- ",
}


def written(item: Any) -> str:
    """An expression or a constraint on one line. A constant array is shown by its shape."""
    text = " ".join(str(_simplified(item)).split())
    for pattern, spelling in SPELLINGS.items():
        text = re.sub(pattern, spelling, text)
    return text if len(text) <= LONGEST else f"{text[: LONGEST - 1]}…"


def entry(name: str, shape: tuple[int, ...], position: int) -> str:
    """One entry of an array, such as alpha[3], by its position in CVXPY's column-major order."""
    if np.prod(shape, dtype=int) == 1:
        return name
    return f"{name}[{', '.join(map(str, np.unravel_index(position, shape, order='F')))}]"


def _simplified(item: Any) -> Any:
    """A copy that prints briefly, as some of its parts are replaced by variables named for them."""
    import cvxpy as cp

    kind, parts = type(item).__name__, [_simplified(part) for part in item.args]
    if kind == "Constant" and item.size > SHOWN_ENTRIES:
        name = f"‹{' × '.join(map(str, item.shape))}{' values' * (item.ndim == 1)}›"
    elif kind in UNSEEN:
        name = f"({parts[0]})" if type(parts[0]).__name__ == "AddExpression" else str(parts[0])
    elif kind == "quad_over_lin" and item.args[1].is_constant() and item.args[1].value == 1:
        name = f"sum_squares({parts[0]})"
    elif kind == "QuadForm":
        name = f"quad_form({parts[0]}, {parts[1]})"
    else:
        try:
            return item.copy(parts) if parts else item
        except (TypeError, ValueError):  # an atom that needs its numbers
            return item
    return cp.Variable(item.shape, name=name)
