"""The subproblem on a working set: the variables near the margin, with all that steps on them need."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from typing import TYPE_CHECKING

import numpy as np

from svmqp.gram.rows import without_empty_columns
from svmqp.inputs import Floats, Indices, dense
from svmqp.qp.dual import StandardDual, UnboundedError
from svmqp.qp.steps import Face, step_by_cholesky, step_by_svd
from svmqp.runtime import Budget

if TYPE_CHECKING:
    from svmqp.qp.iterate.base import Iterate
    from svmqp.qp.iterate.features import FeatureIterate

# Cheap pair steps on a block: (dual, K, β, gradient, tolerance). It updates β and the gradient in place.
Sweep = Callable[[StandardDual, Floats, Floats, Floats, float], None]
# An SVD of this many multiplications takes about a millisecond, so its accuracy is always worth having.
CHEAP_SVD = 1e6
# Pair steps that cut the violation by this factor are doing better than a factorisation would.
FAST_CONVERGENCE = 30


class WorkingSet(ABC):
    """`dual` holds the chosen variables; all others stay where they are."""

    def __init__(self, iterate: Iterate, variables: Indices, gradient: Floats, noise: Floats) -> None:
        self.iterate, self.variables = iterate, variables
        self.dual = iterate.dual.select(variables)
        self.beta, self.gradient, self.noise = iterate.beta[variables], gradient[variables], noise[variables]

    def descend(self, members: Indices, budget: Budget) -> None:
        """Move to the optimum of the face where only `members` vary, or of a face of that."""
        dual = self.dual
        parts = self.beta, dual.lower, dual.upper, dual.members, self.gradient, dual.ridge, self.noise
        face = Face(*(part[members] for part in parts))
        try:
            self._step(face, members, budget)
        except UnboundedError as error:
            ray = np.zeros(self.iterate.dual.size)
            ray[self.variables[members]] = error.ray
            raise UnboundedError(ray) from None
        self.gradient[members] -= face.ridge * (face.beta - self.beta[members])
        self.beta[members] = face.beta

    def sweep(self, sweep: Sweep, tolerance: float) -> bool:
        """Take pair steps, if the block of K is at hand. Says whether they converge fast."""
        return False

    @abstractmethod
    def _step(self, face: Face, members: Indices, budget: Budget) -> None:
        """Move `face.beta`, and take K times the step from the gradient."""

    @abstractmethod
    def commit(self) -> None:
        """Move the iterate to the result."""


class KernelWorkingSet(WorkingSet):
    def __init__(self, iterate: Iterate, variables: Indices, gradient: Floats, noise: Floats) -> None:
        super().__init__(iterate, variables, gradient, noise)
        self.K = iterate.dual.gram.block(self.dual.rows, self.dual.rows)

    def sweep(self, sweep: Sweep, tolerance: float) -> bool:
        before = self.dual.violation(self.beta, self.gradient)
        sweep(self.dual, self.K, self.beta, self.gradient, tolerance)
        return self.dual.violation(self.beta, self.gradient) < before / FAST_CONVERGENCE

    def _step(self, face: Face, members: Indices, budget: Budget) -> None:
        step_by_cholesky(face, self.K.take(members, 0).take(members, 1), budget)
        step = np.zeros(len(self.K))
        step[members] = face.beta - self.beta[members]
        self.gradient -= self.K @ step

    def commit(self) -> None:
        self.iterate.move(self.variables, self.beta)


class FeatureWorkingSet(WorkingSet):
    """Tracks w. It takes the SVD where that is cheap or `careful` asks for it, else the faster Cholesky."""

    iterate: FeatureIterate

    def __init__(self, iterate: FeatureIterate, variables: Indices, gradient: Floats, noise: Floats, careful: bool):
        super().__init__(iterate, variables, gradient, noise)
        self.features = iterate.gram.root(self.dual.rows)
        self.w, self.path_length, self.careful = iterate.w.copy(), 0.0, careful

    def _step(self, face: Face, members: Indices, budget: Budget) -> None:
        features, used = without_empty_columns(self.features[members])
        count, width = features.shape
        svd_cost = count * width * min(count, width)
        change = np.zeros(len(self.w))
        affordable = 32 * count * width < budget.memory
        if affordable and (self.careful or svd_cost < max(CHEAP_SVD, count**2 * (count / 3 + width) / 12)):
            change[used], length = step_by_svd(face, dense(features), budget)
        else:
            features = dense(features) if affordable and width < 4 * count else features
            step = step_by_cholesky(face, np.ascontiguousarray(dense(features @ features.T)), budget)
            change[used], length = step @ features, float(np.abs(step).sum())
        self.w += change
        self.path_length += length
        self.gradient -= self.features @ change

    def commit(self) -> None:
        self.iterate.move_with(self.variables, self.beta, self.w, self.path_length)
