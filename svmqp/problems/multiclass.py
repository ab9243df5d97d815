"""What the models with one function for each class share."""

from __future__ import annotations

from typing import ClassVar

import numpy as np

from svmqp.inputs import Array, Data, Floats, as_classes
from svmqp.kernels import Kernel
from svmqp.problems.families import Labelled
from svmqp.runtime.saving import public


@public("svmqp")
class Multiclass(Labelled):
    """f has a column for each of `classes`, and the largest wins. `members` is 1 at each row's own class, else 0.

    A subclass needs only `primal`, with w of shape (features, classes). Its margin has f's shape, and the multiplier
    at (i, k) is αᵢₖ. In a solution, the entry at a row's own class is the sum of its others.
    """

    members: Floats
    row_fields: ClassVar[tuple[str, ...]] = ("sample_weight", "members")

    def __init__(
        self, X: Data, y: Data, kernel: Kernel | None = None, sample_weight: Data = None, *, C: float | None = None
    ) -> None:
        super().__init__(X, kernel, sample_weight)
        if C is not None:
            self._set_C(C)
        labels, classes = as_classes(y, self.size)
        self._set(y=labels, classes=classes, members=(labels[:, None] == classes).astype(float))

    @property
    def _decision_shape(self) -> tuple[int, ...]:
        return self.members.shape

    def _orientation(self, coef: Array) -> Floats:
        return 2 * self.members - 1

    def _coef_of(self, alpha: Floats) -> Floats:
        others = alpha * (1 - self.members)
        return np.asarray(self.members * others.sum(axis=1, keepdims=True) - others)

    def _leads(self, decision: Floats) -> Floats:
        """By how much each row's own class beats the best of the others."""
        return np.asarray(decision[self.members == 1] - np.where(self.members, -np.inf, decision).max(axis=1))

    def _predictions(self, decision: Floats, tolerance: float = 0.0) -> Array:
        return np.asarray(self.classes[decision.argmax(axis=1)])

    def describe_rows(self, decision: Floats, norm: float) -> tuple[Array, dict[str, Floats]]:
        return self.y, {"functional_margin": self._leads(decision)}
