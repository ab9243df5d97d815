"""The condition w = Σβφ, where w is a variable of its own, and how finely float64 can check it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from svmqp.gram.features import FeatureGram
from svmqp.gram.operator import ROUNDING
from svmqp.inputs import Floats, dense
from svmqp.qp.iterate import Point

# The finer check takes microseconds with the first many features, and is not tried beyond the second.
FEW_FEATURES, MOST_FEATURES = 32, 1000
# The free points are trusted to span only the directions whose singular values are above this share.
RANK_TOLERANCE = 1e-11


@dataclass(frozen=True)
class WCheck:
    """‖w − Σβφ‖ and the rounding in it; then both again, relative to w or to f, whichever shows them more."""

    distance: float = 0.0
    distance_noise: float = 0.0
    residual: float = 0.0
    rounding: float = 0.0


def check_w(point: Point, unit: float, wanted: float, needed: float) -> WCheck:
    """Looks closer if the rounding is above `needed` or, where that is cheap, above `wanted`."""
    dual, gram, w = point.dual, point.dual.gram, point.w
    if not isinstance(gram, FeatureGram) or w is None:
        return WCheck()
    sizes = gram.column_sizes
    length = float(np.linalg.norm(sizes)) or 1.0
    # Where w is about zero, compare with the w that would move a typical point by one unit.
    w_scale = max(float(np.linalg.norm(w)), unit / length)
    f_scale = max(unit, float(np.linalg.norm(point.values)) / gram.size**0.5)

    def measure(vector: Floats) -> tuple[float, float]:
        norm = float(np.linalg.norm(vector))
        return norm, max(norm / w_scale, float(np.abs(vector) @ sizes) / f_scale)

    error: Floats = w - gram.weights(dual.rows, point.beta)
    noise = point.w_noise()
    rounding = noise * max(1 / w_scale, length / f_scale)
    if rounding > (wanted if len(w) <= FEW_FEATURES else needed):
        noises: Floats = 2 * ROUNDING * (np.abs(dual.by_row(point.beta)) @ abs(gram.features))
        # The steps that made w have spread the large features' rounding over the small ones.
        error, noises = _absorb(point, gram, error, np.maximum(noises, np.minimum(np.abs(error), noise)))
        noise, rounding = measure(noises)
    distance, residual = measure(error)
    return WCheck(distance, noise, residual, rounding)


def _absorb(point: Point, gram: FeatureGram, error: Floats, noises: Floats) -> tuple[Floats, Floats]:
    """What is left of w − Σβφ, and of its rounding, once the free β have taken up all that they can.

    With a huge C or one huge feature, float64 cannot write β finely enough to make Σβφ equal w. But a real β
    close by does, within the span of the free points, provided that the change keeps it inside its box.
    """
    dual = point.dual
    room = np.minimum(point.beta - dual.lower, dual.upper - point.beta)
    free = np.flatnonzero(room > 0)
    if not len(free) or len(error) > MOST_FEATURES:
        return error, noises
    free = free[np.argsort(-room[free])[: 2 * MOST_FEATURES]]
    features = dual.levelled(dense(gram.features[dual.rows[free]]), free)
    inverse = np.linalg.pinv(features, rtol=RANK_TOLERANCE)
    if ((noises + np.abs(error)) @ np.abs(inverse) > room[free]).any():
        return error, noises
    remainder = np.eye(len(error)) - inverse @ features
    return remainder @ error, np.abs(remainder) @ noises
