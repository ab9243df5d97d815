"""What the models without labels share."""

from __future__ import annotations

from typing import Any, ClassVar

import numpy as np

from svmqp.inputs import Array, Data, Floats
from svmqp.kernels import Kernel
from svmqp.problems.base import Problem


class Novelty(Problem):
    """f ≥ 0 marks an inlier (+1), and at most a fraction ν of the weight has f < 0 (−1)."""

    nu: float
    parameters: ClassVar[tuple[str, ...]] = ("nu",)
    places: ClassVar[tuple[str, ...]] = ("inlier", "on the boundary", "outlier")
    is_scale_free: ClassVar[bool] = True

    def __init__(self, X: Data, nu: float = 0.5, kernel: Kernel | None = None, sample_weight: Data = None):
        super().__init__(X, kernel, sample_weight)
        self._set_nu(nu)

    def excess(self, decision: Array, width: Any) -> Array:
        return -decision

    def predictions(self, decision: Floats, tolerance: float = 0.0) -> Array:
        """The free rows lie on the boundary itself, and are inliers whichever way f was rounded."""
        return np.where(decision >= -tolerance, 1, -1)
