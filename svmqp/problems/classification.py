"""What the classifiers share, and those of two classes."""

from __future__ import annotations

from abc import abstractmethod
from typing import Any, ClassVar, Self

import numpy as np

from svmqp.errors import InputError
from svmqp.inputs import Array, Data, Floats, Indices, as_labels, as_weights, one_per_row
from svmqp.kernels import Kernel
from svmqp.migration import public
from svmqp.problems.base import Problem


class Labelled(Problem):
    """`y` holds the user's labels, and `classes` the distinct ones."""

    y: Array
    classes: Array

    @abstractmethod
    def leads(self, decision: Array) -> Array:
        """Each row's functional margin, given f there."""

    def on_rows(self, rows: Indices, **fields: Any) -> Self:
        return super().on_rows(rows, **{"y": self.y[rows]} | fields)

    def excess(self, decision: Array, width: Any) -> Array:
        return 1 - self.leads(decision)

    def score(self, predictions: Array, y: Data, sample_weight: Data) -> float:
        labels = one_per_row(y, len(predictions), "y")
        if len(unknown := np.flatnonzero(np.all([labels != label for label in self.classes], axis=0))):
            raise InputError(
                f"y has the label {labels.tolist()[unknown[0]]!r} at row {unknown[0]}, but the model knows only "
                f"{self.classes.tolist()}. Use the same labels as in training."
            )
        return float(np.average(predictions == labels, weights=as_weights(sample_weight, len(labels))))

    def name_places(self, decision: Floats, excess: Floats, tolerance: Floats) -> Array:
        margins = self.leads(decision)
        wrong = np.where(margins < 0, "misclassified", super().name_places(decision, excess, tolerance))
        return np.where(np.abs(margins) <= tolerance, "on the boundary", wrong)


@public("svmqp")
class Classification(Labelled):
    """`classes` holds the negative and the positive label, and `signs` −1 and +1 for them.

    The positive class is `positive`, or else the one that sorts last. A subclass needs only `primal`.
    Without `C`, that is 1.
    """

    signs: Floats
    row_fields: ClassVar[tuple[str, ...]] = ("sample_weight", "signs")

    def __init__(
        self,
        X: Data,
        y: Data,
        kernel: Kernel | None = None,
        sample_weight: Data = None,
        *,
        C: float | None = None,
        positive: Any = None,
    ) -> None:
        Problem.__init__(self, X, kernel, sample_weight)
        if C is not None:
            self._set_C(C)
        labels, classes, signs = as_labels(y, self.size)
        if positive is not None:
            if np.ndim(positive) or positive not in classes.tolist():
                raise InputError(f"positive must be one of the two labels {classes.tolist()}, but it is {positive!r}.")
            if positive == classes.tolist()[0]:
                classes, signs = classes[::-1].copy(), -signs
        self._set(y=labels, classes=classes, signs=signs)
        if sample_weight is not None:
            Classification._require_enough_weight(self)

    def _require_enough_weight(self) -> None:
        for label, weight in zip(self.classes.tolist(), self.class_weights, strict=True):
            if weight == 0:
                raise InputError(
                    f"class {label!r} has no weight: all its rows have sample_weight 0, which leaves "
                    "one class. Give some of them a positive weight."
                )

    @property
    def class_weights(self) -> Floats:
        return np.bincount(self.signs > 0, self.sample_weight, 2).astype(float)

    def orientation(self, coef: Array) -> Any:
        return self.signs

    def leads(self, decision: Array) -> Array:
        return self.signs * decision

    def predictions(self, decision: Floats, tolerance: float = 0.0) -> Array:
        return self.classes[(decision > 0).astype(np.intp)]

    def describe_rows(self, decision: Floats, norm: float) -> tuple[Array, dict[str, Floats]]:
        return self.y, margin_columns(self.signs * decision, norm)


def margin_columns(margins: Floats, norm: float) -> dict[str, Floats]:
    """With w = 0 there is no hyperplane, and so no distance to it."""
    distances = np.abs(margins) / norm if norm else np.full(len(margins), np.nan)
    return {"functional_margin": margins + 0.0, "distance": distances}
