"""Which of a problem's numbers are far enough from 1 to beat a solver or float64, and what to change."""

from __future__ import annotations

import numpy as np

from svmqp.errors import name_rows
from svmqp.gram.rows import variances
from svmqp.inputs import Floats, dense
from svmqp.kernels import RBF, Linear, Polynomial, Sigmoid
from svmqp.problems.base import Problem
from svmqp.problems.families import Regression
from svmqp.qp.scales import typical

# A column is unscaled past this size, and a row's target or weight is an outlier past so many times the typical one.
LARGE = 100.0
OUTLYING = 1e4
NAMED_COLUMNS = 5
# Where γ times the data's variance is below this, every RBF value is close to 1.
FLAT_RBF = 1e-3


def columns_at_fault(problem: Problem) -> dict[int, float]:
    """The large columns of X with their sizes, the worst first; or if all are small, all.

    A size is the largest value or, where only differences between rows matter, the range.
    """
    if problem.kernel.takes_gram:
        return {}
    X = problem.X[np.flatnonzero(problem.has_weight[: problem.X.shape[0]])]
    low, high = (np.ravel(dense(end)) for end in (X.min(axis=0), X.max(axis=0)))
    is_centred = isinstance(problem.kernel, RBF) or (isinstance(problem.kernel, Linear) and problem.intercept)
    sizes = high - low if is_centred else np.maximum(high, -low)
    # One small column among others merely counts for little.
    columns = np.flatnonzero(sizes > (0 if sizes.max() < 1 / LARGE else LARGE))
    return {int(k): float(sizes[k]) for k in columns[np.argsort(-sizes[columns], kind="stable")]}


def remedies_in_data(problem: Problem, names_rows: bool = True) -> list[str]:
    """Only those that can apply. Without `names_rows`, the problem's rows are not the user's."""
    kernel = problem.kernel
    weights = problem.sample_weight[: problem.X.shape[0]]
    remedies = []
    if columns := list(columns_at_fault(problem).items()):
        names = problem.feature_names or range(problem.X.shape[1])
        named = ", ".join(f"column {names[k]!r} (size {size:.3g})" for k, size in columns[:NAMED_COLUMNS])
        more = f" and {len(columns) - NAMED_COLUMNS:,} more" * (len(columns) > NAMED_COLUMNS)
        remedies.append(f"standardise {named}{more}" + " with a StandardScaler" * (not names_rows))
    if rows := _outliers(problem.sample_weight):
        remedies.append(f"lower the weight of {name_rows(rows)}" if names_rows else "lower the largest sample_weight")
    if isinstance(problem, Regression) and (rows := _outliers(np.abs(problem.y - np.median(problem.y)))):
        remedies.append(f"check the outlying target of {name_rows(rows)}")
    if isinstance(kernel, Polynomial | Sigmoid):
        remedies.append(f"lower {'degree or ' * isinstance(kernel, Polynomial)}gamma from {float(kernel.gamma):g}")
    if isinstance(kernel, RBF) and kernel.gamma * variances(problem.X, weights).sum() < FLAT_RBF:
        remedies.append(f"raise gamma from {float(kernel.gamma):g}")
    return remedies


def remedy_for_rounding(problem: Problem, names_rows: bool = True) -> str:
    """What to change where float64 cannot settle a problem, as a sentence."""
    remedies = remedies_in_data(problem, names_rows)
    if problem.is_standard and problem.standard_dual.may_be_unbounded and not problem.standard_dual.is_hard_margin:
        remedies.append("loosen or remove a hard constraint that follows from the others, or leaves them no room")
    if "C" in problem.parameters:
        remedies.append(f"lower C from {problem.C:g}")
    elif hasattr(problem, "signs"):
        remedies.append(
            f"raise nu from {problem.nu:g}" if hasattr(problem, "nu") else "use a finite C, in a soft margin"
        )
    sentence = ", or ".join(remedies) or "use another kernel"
    return f"{sentence[0].upper()}{sentence[1:]}."


def _outliers(sizes: Floats) -> list[int]:
    return np.flatnonzero(sizes > OUTLYING * typical(sizes)).tolist()
