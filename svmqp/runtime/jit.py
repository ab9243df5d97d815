"""Compilation by Numba. Importing this module imports Numba, so the classroom path must not."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any, TypeVar

import numba

Function = TypeVar("Function", bound=Callable[..., Any])


def compiled(function: Function, freedoms: tuple[str, ...] = ("contract", "nsz")) -> Function:
    """Compile on first use, without the GIL, and keep the result on disk wherever a folder is writable."""
    options = {"nogil": True, "error_model": "numpy", "fastmath": set(freedoms)}
    try:
        result: Function = numba.njit(cache=True, **options)(function)
    except RuntimeError:  # no folder is writable
        result = numba.njit(**options)(function)
    return result


def compiled_sums(function: Function) -> Function:
    """Like `compiled`, and free to reorder floating-point sums, which lets them vectorise."""
    return compiled(function, ("contract", "nsz", "reassoc"))
