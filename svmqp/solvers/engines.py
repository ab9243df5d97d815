"""Running SMO or Newton on a problem. They are imported only here, as they load the compiler."""

from __future__ import annotations

import time

from svmqp.gram.operator import Gram
from svmqp.qp.attempt import Attempt
from svmqp.qp.certificate import ROUNDING_LIMIT
from svmqp.qp.dual import midpoint
from svmqp.qp.iterate import Iterate
from svmqp.qp.merging import Merged, merge
from svmqp.qp.polish import NEGLIGIBLE
from svmqp.qp.working_set import Sweep
from svmqp.runtime import Budget
from svmqp.solvers.job import Handover, Job
from svmqp.solvers.starting import cold_start, earlier_iterate, warm_start

# Below this many variables, looking for copies costs more than merging them could save.
MERGE_FROM = 700
# Copies do not hinder Newton's steps, so below this share of the rows they cost it less than merging would.
FEW_COPIES = 0.25
# The part of the memory that kernel rows may take. Polish has the rest.
CACHE_SHARE = 0.6
# At this relative violation LIBSVM would have stopped, so the steps that polish still takes are not counted.
CONVERGED = 1e-3


def run_smo(job: Job, budget: Budget) -> Handover:
    from svmqp.gram.cached import CachedGram
    from svmqp.solvers import kernel_engine, smo

    began, gram = time.perf_counter(), job.problem.gram.compiled()
    if gram.is_costly:
        gram = CachedGram(gram, CACHE_SHARE * budget.memory)
        budget.take_memory(gram.memory)
    merged = _merged(job, gram)
    iterate = kernel_engine.run(merged.dual, warm_start(job, merged, budget), NEGLIGIBLE, budget)
    return _hand_over(job, iterate, merged, began, budget, smo.sweep)


def run_newton(job: Job, budget: Budget) -> Handover:
    from svmqp.solvers import newton

    began, gram = time.perf_counter(), job.problem.gram.compiled()
    dual = job.problem.standard_dual
    # A smooth loss takes so few steps that merging would save less than it costs.
    is_worth_merging = dual.size > MERGE_FROM and not dual.ridge.all() and gram.copy_share() >= FEW_COPIES
    merged = _merged(job, gram) if is_worth_merging else Merged(dual, dual)
    start = warm[0] if (warm := warm_start(job, merged, budget)) else cold_start(merged.dual, budget)
    iterate = newton.run_newton(start, earlier_iterate(job, merged, start.beta), NEGLIGIBLE, budget)
    return _hand_over(job, iterate, merged, began, budget)


def _merged(job: Job, gram: Gram) -> Merged:
    whole = job.problem.standard_dual
    dual = whole.on(gram)
    return (merge(dual) if dual.size > MERGE_FROM else None) or Merged(dual, dual)


def _hand_over(
    job: Job, iterate: Iterate, merged: Merged, began: float, budget: Budget, sweep: Sweep | None = None
) -> Handover:
    """An engine stops where polish becomes the faster way, and its status says if that was short of optimal."""
    steps = budget.steps
    budget.reserve(0.0)
    if steps >= budget.iterations:
        iterate.balance()  # the violation means nothing while the sums are off
    dual, gradient = iterate.dual, iterate.gradient()
    intervals = dual.offset_intervals(iterate.beta, gradient)
    violation = max(low - high for low, high in intervals) / iterate.unit()
    if steps >= budget.iterations and violation > CONVERGED:
        budget.exhaust()
    status = "user_limit" if budget.expired else "optimal" if violation <= ROUNDING_LIMIT else "handed_over"
    offsets = iterate.reference + [midpoint(*ends) for ends in intervals]
    named = job.problem.read_offsets([(offset, offset) for offset in offsets], 0, 0)
    objective = (
        (iterate.target + gradient) @ iterate.beta / 2 + iterate.offset_cost(0 * offsets)
    ) / dual.objective_divisor
    coef, values = merged.original.by_row(merged.spread(iterate.beta)), iterate.values[merged.row_into]
    seconds = time.perf_counter() - began
    attempt = Attempt(status, objective, coef, iterate.weights, values, named.b, named.width, steps, seconds)
    return Handover(attempt, iterate, merged, sweep)
