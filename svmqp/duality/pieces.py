"""Multipliers of one row that share a cap, as the separate pieces of a loss.

A maximum of affine functions of f has multipliers z ≥ 0 with Σaz ≤ cap. They span a simplex, on which both the row's
coefficient β and the dual's objective are linear. So only the upper hull of its corners (β, objective) matters, and
each edge of that hull is one variable, whose target is the edge's slope: the f at which the loss has a kink.
"""

from __future__ import annotations

import numpy as np

from svmqp.duality.affine import selection
from svmqp.duality.separating import Lines
from svmqp.inputs import Floats


class Pieces:
    """Each of the `lines` is a simplex. Variable j adds factorsⱼ·zⱼ to β, and gainⱼ·zⱼ.

    Piece k belongs to simplex `owner[k]`. With the pieces at the shares θ of their ranges, z = start + θ @ edges.
    """

    def __init__(self, lines: Lines, factors: Floats, gain: Floats) -> None:
        A, caps, is_full, _ = lines
        counts = np.diff(A.indptr)
        simplices = np.arange(len(caps))
        # A table of the corners. It is padded with the origin or, where that is no corner, with the first one.
        place = np.arange(counts.max(initial=0) + 1)
        is_listed = place < counts[:, None]
        entry = A.indptr[:-1, None] + place * is_listed
        variable = A.indices[entry]
        amount = caps[:, None] / A.data[entry] * (is_listed | is_full[:, None])
        beta = amount * factors[variable]
        value = amount * gain[variable]

        first = np.where(beta == beta.min(axis=1, keepdims=True), value, -np.inf).argmax(axis=1)
        path = [first]
        for _ in place[1:]:
            run = beta - beta[simplices, path[-1], None]
            slopes = np.where(run > 0, (value - value[simplices, path[-1], None]) / run, -np.inf)
            # Of corners in one line, the farthest. At the hull's end there is none, and the path stays.
            run = np.where(slopes == slopes.max(axis=1, keepdims=True), run, -np.inf)
            path.append(np.where(run.max(axis=1) > 0, run.argmax(axis=1), path[-1]))
        corners = np.transpose(path)
        self.owner, step = np.nonzero(np.diff(corners))
        left, right = ((self.owner, corners[self.owner, step + k]) for k in (0, 1))

        self.target = (value[right] - value[left]) / (beta[right] - beta[left])
        # Each range is moved to touch 0, but for the one that is nearest to it.
        is_last = beta[right] == beta.max(axis=1)[self.owner]
        moved = np.clip(0, np.where(step == 0, -np.inf, beta[left]), np.where(is_last, np.inf, beta[right]))
        self.lower = beta[left] - moved
        self.upper = beta[right] - moved
        self.constants = np.append(value[simplices, first], -self.target * self.lower)

        self.start = np.bincount(variable[simplices, first], amount[simplices, first], len(gain))
        starts, ends = (selection(variable[corner], len(gain), amount[corner]) for corner in (left, right))
        self.edges = ends - starts

    def multipliers(self, beta: Floats) -> Floats:
        return np.asarray(self.start + (beta - self.lower) / (self.upper - self.lower) @ self.edges)
