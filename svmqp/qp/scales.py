"""The sizes that errors are measured against. None of them follows a single extreme row.

Each reduces the last axis and keeps it with length 1, so that several problems can be measured at once.
"""

from __future__ import annotations

from typing import Any

import numpy as np

from svmqp.inputs import Floats

TINY = float(np.finfo(float).tiny)
# Residuals are relative to the margin or, if that is less, to this many times the typical w·φ. With the
# tolerance of 1e-9, w then keeps seven digits however little it moves f.
W_HEADROOM = 100


def total(values: Floats) -> Floats:
    return np.add.reduce(values, axis=-1, keepdims=True)


def ratio(part: Any, whole: Any) -> Floats:
    """part / whole, where 0 / 0 is 0."""
    return part / (whole + TINY)  # type: ignore[no-any-return]


def typical(sizes: Floats) -> Floats:
    """The median of the positive entries (the lower one of two), or 0 if there are none."""
    if sizes.ndim == 1:
        positive = sizes[sizes > 0]
        middle = (len(positive) - 1) // 2
        return np.partition(positive, middle)[middle : middle + 1] if len(positive) else np.zeros(1)
    middles = sizes.shape[-1] - 1 - np.count_nonzero(sizes > 0, axis=-1, keepdims=True) // 2
    return np.take_along_axis(np.sort(sizes), middles, axis=-1)


def extrapolated(sizes: Floats) -> float:
    """How far the sizes would reach if they went on as densely as the first few, and a little further."""
    count = min(1 + len(sizes) // 16, 8)
    return 2 * len(sizes) / count * float(np.partition(sizes, count - 1)[count - 1]) if len(sizes) else np.inf


def coarse_unit(stated: float, beta: Floats, squared_norm: Any) -> Floats:
    """The size of the margin: as the model states it or, where the solution sets it, about ‖w‖² / Σ|β|."""
    return np.full(1, stated) if stated else ratio(np.abs(squared_norm), total(np.abs(beta)))


def fine_unit(coarse: Floats, beta: Floats, values: Floats) -> Floats:
    """The size of a residual that changes f or w noticeably. With tiny features or a tiny C, w·φ is far below 1."""
    sizes = np.abs(beta)
    return np.minimum(coarse, W_HEADROOM * ratio(total(sizes * np.abs(values)), total(sizes)))
