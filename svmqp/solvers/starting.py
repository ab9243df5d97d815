"""Where an engine begins: at zero, or from an earlier solution."""

from __future__ import annotations

import numpy as np

from svmqp.gram.operator import ROUNDING
from svmqp.inputs import Floats
from svmqp.qp.dual import Category, StandardDual
from svmqp.qp.iterate import Iterate, iterate_at
from svmqp.qp.merging import Merged
from svmqp.runtime import Budget
from svmqp.solvers.job import Job


def cold_start(dual: StandardDual, budget: Budget) -> Iterate:
    return iterate_at(dual, dual.balanced(np.zeros(dual.size)), budget)


def warm_start(job: Job, merged: Merged, budget: Budget) -> tuple[Iterate, float] | None:
    """A feasible iterate of `merged.dual` from the job's earlier solution, if it has one.

    Where that is the earlier solution times a factor it costs no kernel values, and comes with the factor; else with 1.
    """
    dual, whole, start = merged.dual, merged.original, job.start
    if start is None or not np.isfinite(coef := start.declared_coef).all():
        return None
    # Scaling with the caps keeps the bounded multipliers bounded, and the sums as they were.
    ends = np.where(coef > 0, whole.by_row(whole.upper), whole.by_row(whole.lower))
    is_bounded = (getattr(start, "categories", None) == Category.BOUNDED.value) & (ends != 0) & np.isfinite(ends)
    factor = float(np.median(ends[is_bounded] / coef[is_bounded])) if is_bounded.any() else 1.0
    beta = np.clip(job.problem.variables_of(np.where(is_bounded, ends, factor * coef)), whole.lower, whole.upper)
    is_multiple = np.allclose(whole.by_row(beta), factor * coef, rtol=ROUNDING, atol=0)
    feasible = dual.balanced(beta := merged.gather(beta))
    is_multiple &= bool(np.abs(feasible - beta).sum() <= 4 * ROUNDING * np.abs(beta).sum())
    if is_multiple and (scaled := earlier_iterate(job, merged, feasible, factor)):
        return scaled, factor
    return iterate_at(dual, feasible, budget), 1.0


def earlier_iterate(job: Job, merged: Merged, beta: Floats, factor: float = 1.0) -> Iterate | None:
    """β with the earlier solution's w times `factor`, if that solution has one on the same points."""
    start = job.start
    if start is None or start.iterate is None or not job.problem.has_points_of(start.problem):
        return None
    return (
        start.iterate.moved_to(merged.dual, beta, merged.rows, factor)
        if np.isfinite(start.iterate.values).all()
        else None
    )
