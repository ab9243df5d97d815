"""What the two-class models share."""

from __future__ import annotations

from typing import Any, ClassVar, Self

import numpy as np

from svmqp.errors import InputError
from svmqp.inputs import Array, Data, Floats, Indices, as_labels
from svmqp.kernels import Kernel
from svmqp.problems.base import PLACES, Problem


class Classification(Problem):
    """`y` holds the user's labels, `classes` the two in ascending order, and `signs` −1 and +1 for them."""

    y: Array
    classes: Array
    signs: Floats
    row_fields: ClassVar[tuple[str, ...]] = ("sample_weight", "signs")
    places: ClassVar[tuple[str, ...]] = (*PLACES, "on the boundary", "misclassified")

    def __init__(self, X: Data, y: Data, kernel: Kernel | None = None, sample_weight: Data = None) -> None:
        super().__init__(X, kernel, sample_weight)
        labels, classes, signs = as_labels(y, self.size)
        self._set(y=labels, classes=classes, signs=signs)
        if sample_weight is not None:
            for label, weight in zip(classes.tolist(), self.class_weights, strict=True):
                if weight == 0:
                    raise InputError(
                        f"class {label!r} has no weight: all its rows have sample_weight 0, which leaves "
                        "one class. Give some of them a positive weight."
                    )

    @property
    def class_weights(self) -> Floats:
        return np.bincount(self.signs > 0, self.sample_weight).astype(float)

    def on_rows(self, rows: Indices, **fields: Any) -> Self:
        return super().on_rows(rows, y=self.y[rows], **fields)

    def excess(self, decision: Floats, width: float) -> Floats:
        return 1 - self.signs * decision

    def predictions(self, decision: Floats) -> Array:
        return self.classes[(decision > 0).astype(np.intp)]

    def describe_rows(self, decision: Floats, norm: float) -> tuple[Array, dict[str, Floats]]:
        return self.y, margin_columns(self.signs * decision, norm)


def margin_columns(margins: Floats, norm: float) -> dict[str, Floats]:
    """With w = 0 there is no hyperplane, and so no distance to it."""
    distances = np.abs(margins) / norm if norm else np.full(len(margins), np.nan)
    return {"functional_margin": margins + 0.0, "distance": distances}
