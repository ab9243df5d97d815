"""What the regression models share."""

from __future__ import annotations

from functools import cached_property
from typing import Any, ClassVar

import numpy as np
from scipy import sparse

from svmqp.gram.operator import Gram
from svmqp.gram.rows import centre_of
from svmqp.inputs import Array, Data, Floats, as_vector, as_weights, exact_source
from svmqp.kernels import Kernel
from svmqp.migration import public
from svmqp.problems.penalised import Penalised
from svmqp.qp.scales import typical

# In ordinary data, all but a hundredth of the targets lie within this many typical distances of their median.
TAIL_LENGTH = 16


@public("svmqp")
class Regression(Penalised):
    """A row's coefficient in f is positive where y lies above f, and its α is the size of that.

    A subclass needs only `primal`. Without `C`, that is 1.
    """

    y: Floats
    row_fields: ClassVar[tuple[str, ...]] = ("sample_weight", "y")
    places: ClassVar[tuple[str, ...]] = ("inside the tube", "on the tube", "outside the tube")

    def __init__(
        self, X: Data, y: Data, C: float | None = None, kernel: Kernel | None = None, sample_weight: Data = None
    ) -> None:
        super().__init__(X, kernel, sample_weight)
        if C is not None or not hasattr(self, "C"):
            self._set_C(C)
        self._set(y=as_vector(y, self.size, "y"), _given=self._given | {"y": exact_source(y)})

    @cached_property
    def target_centre(self) -> float:
        return float(centre_of(self.y[self.has_weight, None].astype(float))[0]) if self.intercept else 0.0

    @property
    def _unit(self) -> float:
        """The typical distance of a target from their median, which a few wild ones do not change."""
        return float(typical(self._distances)[0]) or abs(self.target_centre) or 1.0

    @cached_property
    def _distances(self) -> Floats:
        return np.asarray(np.abs(self.y[self.has_weight].astype(float) - self.target_centre))

    @property
    def _solving_unit(self) -> float:
        """Where most targets nearly coincide, as around a peak, the others set the scale if C lets f follow them."""
        distances, unit = self._distances, self._unit
        far = max(len(distances) - 3 - len(distances) // 100, 0)
        wider = max(float(np.partition(distances, far)[far]) / TAIL_LENGTH, float(getattr(self, "epsilon", 0)))
        if wider <= unit or self.X.dtype == object:
            return unit
        return max(unit, min(wider, self.C * float(typical(self.gram.diagonal)[0])))

    def orientation(self, coef: Array) -> Any:
        return np.where(coef < 0, -1, 1)

    def excess(self, decision: Array, width: Any) -> Array:
        return np.abs(self.y - decision) - width  # type: ignore[no-any-return]

    def score(self, predictions: Array, y: Data, sample_weight: Data) -> float:
        """R². If y is constant, that is 1 for a perfect fit and else 0."""
        targets, weights = as_vector(y, len(predictions), "y"), as_weights(sample_weight, len(predictions))
        error, spread = (weights @ (targets - fit) ** 2 for fit in (predictions, np.average(targets, weights=weights)))
        return float(1 - error / spread if spread else not error)

    def describe_rows(self, decision: Floats, norm: float) -> tuple[Array, dict[str, Floats]]:
        return self.y, {"prediction": decision, "residual": self.y - decision}

    def in_units(self, cost_scale: float, value_scale: float) -> dict[str, Any]:
        return super().in_units(cost_scale, value_scale) | {"y": (self.y - self.target_centre) / value_scale}

    def averaged(self, means: sparse.csr_array, gram: Gram) -> dict[str, Any]:
        return {"y": self.target_centre + means @ (self.y - self.target_centre)}
