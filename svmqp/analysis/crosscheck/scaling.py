"""Which of a problem's numbers are far enough from 1 to beat a solver."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from svmqp.cones.program import typical_size
from svmqp.errors import name_rows
from svmqp.inputs import Floats, Indices
from svmqp.kernels import RBF, Linear
from svmqp.problems import Problem
from svmqp.problems.base import Problem as Penalised
from svmqp.problems.families import Regression

# A column is large past this, and a row's target or weight is wild past WILD times the typical one.
LARGE, WILD = 100.0, 1e4
NAMED_COLUMNS = 5


@dataclass(frozen=True)
class Scaling:
    """`columns` are those of X that are at fault, the worst first. `advice` names them and any other cause."""

    columns: tuple[int, ...]
    advice: str


def diagnose(problem: Problem) -> Scaling:
    causes, columns = [], np.zeros(0, np.intp)
    if not problem.kernel.takes_gram:
        sizes = _column_sizes(problem)
        columns = _at_fault(sizes)
        names = problem.feature_names or range(len(sizes))
        named = ", ".join(f"column {names[k]!r} (size {sizes[k]:.3g})" for k in columns[:NAMED_COLUMNS].tolist())
        more = f" and {len(columns) - NAMED_COLUMNS:,} more" * (len(columns) > NAMED_COLUMNS)
        causes += [f"standardise {named}{more}"] * (len(columns) > 0)
    if rows := _wild_rows(problem.sample_weight):
        causes.append(f"lower the weight of {name_rows(rows)}")
    if isinstance(problem, Regression) and (
        rows := _wild_rows(np.abs(problem.y - problem._target_centre) * problem.has_weight)
    ):
        causes.append(f"check the wild target of {name_rows(rows)}")
    if isinstance(problem, Penalised) and not 1 / WILD <= (C := problem.C) <= WILD:
        causes.append(f"bring C = {C:g} nearer to 1")
    remedy = "; ".join(causes) or "try the other solver"
    return Scaling(tuple(columns.tolist()), f"To help the solvers, {remedy}.")


def _column_sizes(problem: Problem) -> Floats:
    """Each column's largest value or, where only differences between rows matter, its range."""
    X = problem.X[np.flatnonzero(problem.has_weight)]
    low, high = (np.ravel(end.toarray() if sparse.issparse(end) else end) for end in (X.min(axis=0), X.max(axis=0)))
    is_centred = isinstance(problem.kernel, RBF) or (isinstance(problem.kernel, Linear) and problem.intercept)
    return np.asarray(high - low if is_centred else np.maximum(high, -low))


def _at_fault(sizes: Floats) -> Indices:
    """The large columns; or if all are small, all. One small column among others merely counts for little."""
    order = np.argsort(-sizes, kind="stable")
    return order[sizes[order] > (0 if sizes.max() < 1 / LARGE else LARGE)]


def _wild_rows(sizes: Floats) -> list[int]:
    return np.flatnonzero(sizes > WILD * typical_size(sizes)).tolist()
