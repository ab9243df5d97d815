"""The points that the path holds on the margin, with a QR factor that follows them in and out."""

from __future__ import annotations

import numpy as np
from scipy import linalg
from scipy.linalg import blas

from svmqp.inputs import Floats


class Basis:
    """Affinely independent points. `members[0]` is the anchor, and QR has a column φ − φ(anchor) for each other.

    Working with differences removes b and the constraint Σβ = 0, and never squares the features' condition.
    """

    def __init__(self, features: Floats, anchor: int) -> None:
        self.features, self.members = features, [anchor]
        self._factorise()

    def _factorise(self) -> None:
        anchor, *others = self.members
        self.Q, self.R = np.linalg.qr((self.features[others] - self.features[anchor]).T)

    def split(self, vector: Floats) -> tuple[Floats, Floats]:
        """The vector's coordinates in Q, and what is left. Projecting twice keeps that orthogonal."""
        first = vector @ self.Q
        rest = vector - self.Q @ first
        second = rest @ self.Q
        return first + second, rest - self.Q @ second

    def combination(self, coordinates: Floats) -> Floats:
        """One coefficient a member, summing to zero, that combines their features into Q · coordinates."""
        others = blas.dtrsv(self.R, coordinates) if len(coordinates) else coordinates
        return np.concatenate([[-others.sum()], others])

    def offset(self, variable: int) -> tuple[Floats, Floats]:
        """`split` of a point as seen from the anchor."""
        return self.split(self.features[variable] - self.features[self.members[0]])

    def add(self, variable: int) -> None:
        coordinates, rest = self.offset(variable)
        size, length = len(coordinates), np.linalg.norm(rest)
        Q, R = np.empty((len(rest), size + 1), order="F"), np.zeros((size + 1, size + 1), order="F")
        Q[:, :size], Q[:, size] = self.Q, rest / length
        R[:size, :size], R[:size, size], R[size, size] = self.R, coordinates, length
        self.Q, self.R = Q, R
        self.members.append(variable)

    def remove(self, variable: int) -> None:
        place = self.members.index(variable)
        del self.members[place]
        size = len(self.members) - 1
        if not place or not size:
            return self._factorise()
        Q, R = linalg.qr_delete(self.Q, self.R, place - 1, which="col", overwrite_qr=True, check_finite=False)
        self.Q, self.R = Q[:, :size], R[:size]
        return None
