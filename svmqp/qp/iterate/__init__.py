"""A point β of the standard dual, with f computed in float64 from the data: by a kernel, or by explicit features."""

from __future__ import annotations

import math

from svmqp.inputs import Floats
from svmqp.qp.dual import StandardDual
from svmqp.qp.iterate.base import Iterate
from svmqp.qp.iterate.features import FeatureIterate
from svmqp.qp.iterate.kernel import kernel_iterate
from svmqp.runtime import Budget

__all__ = ["Iterate", "iterate_at"]


def iterate_at(dual: StandardDual, beta: Floats, budget: Budget | None = None) -> Iterate:
    return FeatureIterate(dual, beta) if dual.gram.feature_count < math.inf else kernel_iterate(dual, beta, budget)
