"""The standard dual restricted to the variables near the margin, with all that steps on them need."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np

from svmqp.gram.features import FeatureGram
from svmqp.gram.rows import without_empty_columns
from svmqp.inputs import Array, Floats, Indices, dense
from svmqp.qp.dual import StandardDual, UnboundedError
from svmqp.qp.iterate import Point
from svmqp.qp.steps import Face, step_by_cholesky, step_by_svd
from svmqp.runtime import Budget

# Cheap pair steps on a block: (dual, K, β, gradient, tolerance). It updates β and the gradient in place.
Sweep = Callable[[StandardDual, Floats, Floats, Floats, float], None]
# An SVD of this many multiplications takes about a millisecond, so its accuracy is always worth having.
CHEAP_SVD = 1e6
# A sweep that cuts the violation by this factor is doing better than a factorisation would.
CLOSING_IN = 30


class Patch(ABC):
    """`dual` holds the chosen variables; all others stay where they are."""

    def __init__(self, point: Point, variables: Indices, gradient: Floats, noise: Floats) -> None:
        self.point, self.variables = point, variables
        self.dual = point.dual.select(variables)
        self.beta, self.gradient, self.noise = point.beta[variables], gradient[variables], noise[variables]

    def descend(self, members: Indices, budget: Budget) -> None:
        """Move to the optimum of the face where only `members` vary, or of a face of that."""
        dual = self.dual
        parts: tuple[Array, ...] = (
            self.beta,
            dual.lower,
            dual.upper,
            dual.group_of,
            self.gradient,
            dual.ridge,
            self.noise,
        )
        face = Face(*(part[members] for part in parts))
        try:
            self._step(face, members, budget)
        except UnboundedError as error:
            ray = np.zeros(self.point.dual.size)
            ray[self.variables[members]] = error.ray
            raise UnboundedError(ray) from None
        self.gradient[members] -= face.ridge * (face.beta - self.beta[members])
        self.beta[members] = face.beta

    def sweep(self, sweep: Sweep, tolerance: float) -> bool:
        """Take cheap steps, if this patch can. Says whether they are closing in fast."""
        return False

    @abstractmethod
    def _step(self, face: Face, members: Indices, budget: Budget) -> None:
        """Move `face.beta`, and take K times the step from the gradient."""

    @abstractmethod
    def commit(self) -> None:
        """Write the result into the point."""


class MatrixPatch(Patch):
    def __init__(self, point: Point, variables: Indices, gradient: Floats, noise: Floats) -> None:
        super().__init__(point, variables, gradient, noise)
        self.K = point.dual.gram.block(self.dual.rows, self.dual.rows)

    def sweep(self, sweep: Sweep, tolerance: float) -> bool:
        before = self.dual.violation(self.beta, self.gradient)
        sweep(self.dual, self.K, self.beta, self.gradient, tolerance)
        return self.dual.violation(self.beta, self.gradient) < before / CLOSING_IN

    def _step(self, face: Face, members: Indices, budget: Budget) -> None:
        step_by_cholesky(face, self.K.take(members, 0).take(members, 1), budget)
        step = np.zeros(len(self.K))
        step[members] = face.beta - self.beta[members]
        self.gradient -= self.K @ step

    def commit(self) -> None:
        self.point.move(self.variables, self.beta)


class FeaturePatch(Patch):
    """Tracks w. It takes the SVD where that is cheap or `careful` asks for it, else the faster Cholesky."""

    def __init__(self, point: Point, variables: Indices, gradient: Floats, noise: Floats, careful: bool):
        super().__init__(point, variables, gradient, noise)
        assert isinstance(point.dual.gram, FeatureGram) and point.w is not None
        self.features = point.dual.gram.features[self.dual.rows]
        self.w, self.path, self.careful = point.w.copy(), 0.0, careful

    def _step(self, face: Face, members: Indices, budget: Budget) -> None:
        features, used = without_empty_columns(self.features[members])
        count, width = features.shape
        svd_cost = count * width * min(count, width)
        change = np.zeros(len(self.w))
        affordable = 32 * count * width < budget.memory
        if affordable and (self.careful or svd_cost < max(CHEAP_SVD, count**2 * (count / 3 + width) / 12)):
            change[used], path = step_by_svd(face, dense(features), budget)
        else:
            features = dense(features) if affordable and width < 4 * count else features
            step = step_by_cholesky(face, np.ascontiguousarray(dense(features @ features.T)), budget)
            change[used], path = step @ features, float(np.abs(step).sum())
        self.w += change
        self.path += path
        self.gradient -= self.features @ change

    def commit(self) -> None:
        self.point.move(self.variables, self.beta, self.w, self.path)
