"""The condition ∂L/∂w = 0:  w = Σβφ.

With a kernel, w is that sum by definition, and what can be wrong is Kβ. With explicit features, w is a variable of
its own, and the two vectors are compared.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import TYPE_CHECKING

import numpy as np

from svmqp.gram.features import FeatureGram
from svmqp.gram.operator import ROUNDING, Gram
from svmqp.inputs import Floats, Indices, dense
from svmqp.qp.certificate import ROUNDING_LIMIT, TOLERANCE
from svmqp.qp.dual import StandardDual
from svmqp.qp.scales import TINY, typical

if TYPE_CHECKING:
    from svmqp.qp.conditions import Claim

# The finer check takes microseconds with the first many features, and is not tried beyond the second.
FEW_FEATURES, MOST_FEATURES = 32, 1000
# A singular value below this share of the largest is zero but for rounding.
RANK_TOLERANCE = 1e-11
# Kβ is updated by steps of up to four times its own size, and the plain sum has its own rounding.
UPDATE_ROUNDING = 8


@dataclass(frozen=True)
class WError:
    """‖w − Σβφ‖ and the rounding in it; then the error and the rounding relative to w or to f."""

    distance: float = 0.0
    noise: float = 0.0
    relative: float = 0.0
    rounding: float = 0.0
    notes: tuple[str, ...] = ()

    def at_distance(self, distance: float) -> WError:
        return replace(self, distance=distance)


def of_kernel_sums(dual: StandardDual, claim: Claim, terms: tuple[Indices, Floats] | None = None) -> WError:
    """Compare a few rows of Kβ, which came from the solver's own loops, with the kernel's plain definition.

    A claim about several problems needs their `terms`: the rows that any of them uses, and each one's coefficients.
    """
    cols, coef = terms or dual.terms(claim.beta)
    if not len(cols):
        return WError()
    # The row nearest the margin matters most; the last one is where a loop's remainder is.
    variables = np.array([np.abs(claim.residual).argmin() % dual.size, dual.size // 2, dual.size - 1])
    plain = dual.gram.plain_block(dual.rows[variables], cols)
    return _compared(plain * coef[..., None, :], claim.values[..., variables], claim.f_scale[..., variables])


def of_kernel_sums_in_stack(gram: Gram, rows: Indices, claim: Claim) -> WError:
    """The same for problems with different `rows`, which one run of the loops has served: on the first and the last."""
    errors = [
        _compared(
            gram.plain_block(rows[k, [0, -1]], rows[k]) * claim.beta[k],
            claim.values[k, [0, -1]],
            claim.f_scale[k, [0, -1]],
        )
        for k in (0, -1)
    ]
    return max(errors, key=lambda error: error.relative)


def _compared(terms: Floats, values: Floats, scales: Floats) -> WError:
    errors = np.abs(np.ascontiguousarray(terms).sum(axis=-1) - values)  # a pairwise sum rounds far less than BLAS
    worst = float((errors / scales).max()) / UPDATE_ROUNDING
    note = "The solver's kernel sums differ from the kernel's definition, so they prove nothing."
    return WError() if worst <= TOLERANCE else WError(relative=worst, notes=(note,))


def of_features(dual: StandardDual, gram: FeatureGram, w: Floats, noise: float, claim: Claim) -> WError:
    """The error in w, relative to w or by its effect on f, whichever is more. `noise` bounds that in Σβφ."""
    sizes, norm, unit = gram.column_sizes, float(np.linalg.norm(w)), float(claim.coarse_unit[0])
    length = float(np.linalg.norm(sizes)) or 1.0
    f_scale = max(unit, float(typical(np.abs(claim.values))[0])) + TINY
    # Where w is about 0, its rounding is compared with a w that would move f, or with one row's part in Σβφ.
    w_scale = max(norm, min(unit / length, float(typical(np.abs(claim.beta))[0]) * length)) + TINY

    error: Floats = w - gram.weights(dual.rows, claim.beta)
    f_noise = noise * length
    if max(noise / w_scale, f_noise / f_scale) > (TOLERANCE if len(w) <= FEW_FEATURES else ROUNDING_LIMIT):
        noises: Floats = 2 * ROUNDING * gram.absolute_weights(dual.by_row(claim.beta))
        # The steps that made w have spread the large features' rounding over the small ones.
        error, noises = _absorb(dual, gram, claim, error, np.maximum(noises, np.minimum(np.abs(error), noise)))
        noise, f_noise = float(np.linalg.norm(noises)), float(noises @ sizes)
    distance = float(np.linalg.norm(error))
    in_w = distance / (max(norm, noise / TOLERANCE) + TINY)
    in_f = float(np.abs(error) @ sizes) / max(f_scale, f_noise / TOLERANCE)
    return WError(distance, noise, max(in_w, in_f), max(noise / w_scale, f_noise / f_scale))


def _absorb(
    dual: StandardDual, gram: FeatureGram, claim: Claim, error: Floats, noises: Floats
) -> tuple[Floats, Floats]:
    """What is left of w − Σβφ, and of its rounding, once the free β have taken up all that they can.

    With a huge C or one huge feature, float64 cannot write β finely enough to make Σβφ equal w. But a real β
    close by does, within the span of the free points, provided that the change keeps it inside its box.
    """
    room = np.minimum(claim.beta - dual.lower, dual.upper - claim.beta)
    free = np.flatnonzero(room > 0)
    if not len(free) or len(error) > MOST_FEATURES:
        return error, noises
    free = free[np.argsort(-room[free])[: 2 * MOST_FEATURES]]
    # With a ridge, a change in β also moves its residual, which must stay within the tolerance.
    room = np.minimum(room[free], TOLERANCE * claim.unit / (dual.ridge[free] + TINY) if dual.has_ridge else np.inf)
    features = dual.levelled(dense(gram.features[dual.rows[free]]), free)
    inverse = np.linalg.pinv(features, rtol=RANK_TOLERANCE)
    if ((noises + np.abs(error)) @ np.abs(inverse) > room).any():
        return error, noises
    remainder = np.eye(len(error)) - inverse @ features
    return remainder @ error, np.abs(remainder) @ noises
