"""Sums and typical sizes. Each reduces the last axis and keeps it with length 1, for several problems at once."""

from __future__ import annotations

import numpy as np

from svmqp.inputs import Floats

TINY = float(np.finfo(float).tiny)
# Residuals are relative to the margin or, if that is less, to this many times the mean w·φ. With the
# tolerance of 1e-9, w then keeps seven digits however little it moves f.
W_HEADROOM = 100


def total(values: Floats) -> Floats:
    return np.add.reduce(values, axis=-1, keepdims=True)


def ratio(part: Floats | float, whole: Floats | float) -> Floats:
    """part / whole, where 0 / 0 is 0."""
    return part / (whole + TINY)  # type: ignore[return-value]


def typical(sizes: Floats) -> Floats:
    """The median of all the positive entries (the lower one of two), or 0 if there are none."""
    positive = sizes[sizes > 0]
    middle = (len(positive) - 1) // 2
    return np.partition(positive, middle)[middle : middle + 1] if len(positive) else np.zeros(1)


def margin_size(stated: float, beta: Floats, squared_norm: Floats | float) -> Floats:
    """As the model states it or, where the solution sets it, about ‖w‖² / Σ|β|."""
    return np.array([stated], float) if stated else ratio(np.abs(squared_norm), total(np.abs(beta)))


def residual_scale(margin: Floats | float, beta: Floats, values: Floats) -> Floats:
    """The one scale of the residuals. With tiny features or a tiny C, w·φ is far below the margin."""
    sizes = np.abs(beta)
    return np.minimum(margin, W_HEADROOM * ratio(total(sizes * np.abs(values)), total(sizes)))
