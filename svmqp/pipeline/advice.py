"""What to change in a problem that float64 cannot settle."""

from __future__ import annotations

import numpy as np

from svmqp.gram.rows import variances
from svmqp.problems import Problem
from svmqp.qp.scales import typical

# Features whose spread, or offset, is this far from 1 are worth standardising; weights this far apart are wild.
UNSCALED, WILD_WEIGHT = 30, 1e6


def remedy_for_rounding(problem: Problem) -> str:
    """Only remedies that can apply: standardised data is not told to standardise, nor a ν model to lower C."""
    weights, remedies = problem.sample_weight, []
    if not problem.kernel.takes_gram and _is_unscaled(problem):
        remedies.append("standardise the features")
    if weights.max() > WILD_WEIGHT * typical(weights)[0]:
        remedies.append(f"lower the weight of row {weights.argmax()}")
    by_parameter = {"C": "use a lower C", "nu": "use a higher nu"}
    remedies += [by_parameter[name] for name in problem.parameters if name in by_parameter] or ["use SoftMargin"]
    sentence = ", or ".join(remedies)
    return f"{sentence[0].upper()}{sentence[1:]}."


def _is_unscaled(problem: Problem) -> bool:
    spreads, means = np.sqrt(variances(problem.X, problem.sample_weight)), np.abs(problem.X.mean(axis=0))
    varies = (
        np.asarray(problem.X.max(axis=0) != problem.X.min(axis=0)) if isinstance(problem.X, np.ndarray) else spreads > 0
    )
    return bool(((spreads > UNSCALED) | (spreads < 1 / UNSCALED) | (means > UNSCALED * spreads))[varies].any())
