"""What to change in a problem that float64 cannot settle."""

from __future__ import annotations

import numpy as np

from svmqp.gram.rows import variances
from svmqp.inputs import Floats, Matrix
from svmqp.problems import Problem
from svmqp.qp.scales import typical

# Features whose spread, or offset, is this far from 1 are worth standardising; weights this far apart are wild.
UNSCALED, WILD_WEIGHT = 30, 1e6


def remedy_for_rounding(problem: Problem) -> str:
    """Only remedies that can apply: standardised data is not told to standardise, nor a ν model to lower C."""
    weights, remedies = problem.sample_weight, []
    if not problem.kernel.takes_gram and is_unscaled(problem.X, weights):
        remedies.append("standardise the features")
    if has_wild_weight(weights):
        remedies.append(f"lower the weight of row {weights.argmax()}")
    if getattr(problem.gram, "level", 0):
        remedies.append("use a larger gamma, as the kernel is nearly constant on this data")
    by_parameter = {"C": "use a lower C", "nu": "use a higher nu"}
    remedies += [by_parameter[name] for name in problem.parameters if name in by_parameter] or ["use SoftMargin"]
    sentence = ", or ".join(remedies)
    return f"{sentence[0].upper()}{sentence[1:]}."


def has_wild_weight(weights: Floats) -> bool:
    return bool(weights.max() > WILD_WEIGHT * typical(weights)[0])


def is_unscaled(X: Matrix, weights: Floats) -> bool:
    spreads, means = np.sqrt(variances(X, weights)), np.abs(X.mean(axis=0))
    varies = np.asarray(X.max(axis=0) != X.min(axis=0)) if isinstance(X, np.ndarray) else spreads > 0
    return bool(((spreads > UNSCALED) | (spreads < 1 / UNSCALED) | (means > UNSCALED * spreads))[varies].any())
