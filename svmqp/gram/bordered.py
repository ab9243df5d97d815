"""A Gram matrix with a few more points, each a weighted sum of the others in feature space."""

from __future__ import annotations

import numpy as np

from svmqp.gram.expansion import Expansion
from svmqp.gram.held import FeatureGram
from svmqp.gram.operator import SUM_ERROR, Definiteness, DerivedGram, Gram
from svmqp.gram.rows import blocked_sum, stacked
from svmqp.inputs import Floats, Indices


def bordered(gram: Gram, A: Floats) -> Gram:
    """With a point for each row of A, which combines the points of `gram`."""
    if not len(A):
        return gram
    if isinstance(gram, FeatureGram):
        return FeatureGram(stacked(gram.features, A @ gram.features), kernel=gram.kernel)
    return BorderedGram(gram, A)


class BorderedGram(DerivedGram):
    """The parent's n points, and then Σⱼ Aₖⱼφⱼ for each row k of A. A constraint on a mean of f has such a point.

    `border` holds the new points' rows of the matrix. So the parent's compiled loops still do nearly all the work.
    """

    def __init__(self, parent: Gram, A: Floats) -> None:
        super().__init__(parent)
        self.strictly_definite = False
        self.A = A
        self.count = parent.size
        terms = [(used := np.flatnonzero(line), line[used]) for line in A]
        compiled = parent.compiled()
        distinct, copy_of = np.unique(parent.first_copies(), return_inverse=True)
        sides = np.array([compiled.product(*each, distinct)[copy_of] for each in terms])
        side_errors = np.array([compiled.product_error(*each) for each in terms])
        # Each error includes the share that a later sum adds, as `product_error` asks.
        side_errors += SUM_ERROR * np.abs(sides)
        corner = np.array([blocked_sum(coef, sides.T[used]) for used, coef in terms])
        corner_errors = np.abs(A) @ side_errors.T + 2 * SUM_ERROR * np.abs(corner)
        self.border = np.hstack([sides, (corner + corner.T) / 2])
        self._errors = np.hstack([side_errors, np.maximum(corner_errors, corner_errors.T)])
        self.diagonal = np.append(parent.diagonal, corner.diagonal())
        self.magnitude = np.append(parent.magnitude, np.sqrt(np.abs(corner.diagonal()) + corner_errors.diagonal()))

    def block(self, rows: Indices, cols: Indices) -> Floats:
        block = self.parent.block(self._old(rows), self._old(cols))
        for view, ours, theirs in (block, rows, cols), (block.T, cols, rows):
            new = np.flatnonzero(ours >= self.count)
            view[new] = self.border[np.ix_(ours[new] - self.count, theirs)]
        return block

    def _old(self, rows: Indices) -> Indices:
        """The parent's last row stands in for each new one, whose values are then overwritten."""
        return np.minimum(rows, self.count - 1)

    def product(self, cols: Indices, coef: Floats, rows: Indices | None = None) -> Floats:
        rows = np.arange(self.size) if rows is None else rows
        is_old = cols < self.count
        values = self.parent.product(cols[is_old], coef[is_old], self._old(rows))
        if not is_old.all():
            values = values + blocked_sum(coef[~is_old], self.border[cols[~is_old] - self.count])[rows]
        new = np.flatnonzero(rows >= self.count)
        values[new] = blocked_sum(coef, self.border[np.ix_(rows[new] - self.count, cols)].T)
        return values

    def product_error(self, cols: Indices, coef: Floats) -> Floats:
        sizes = np.bincount(cols, np.abs(coef), self.size)
        is_old = cols < self.count
        of_old = self.parent.product_error(cols[is_old], coef[is_old])
        of_new = sizes[self.count :] @ self._errors[:, : self.count]
        # Adding the two parts rounds once more, which is a twentieth of SUM_ERROR.
        return 1.1 * np.append(of_old + of_new, self._errors @ sizes)

    @property
    def diagonal_error(self) -> Floats:
        return np.append(self.parent.diagonal_error, self._errors.diagonal(self.count))

    def expansion(self, coef: Floats) -> Expansion:
        return self.parent.expansion(coef[: self.count] + self.A.T @ coef[self.count :])

    def first_copies(self) -> Indices:
        return np.append(self.parent.first_copies(), np.arange(self.count, self.size))

    def definiteness_on(self, rows: Indices) -> Definiteness:
        return self.parent.definiteness_on(self._old(rows))
