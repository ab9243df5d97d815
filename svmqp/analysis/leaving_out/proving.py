"""Many held-out problems before the certificate at once."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from svmqp.analysis.leaving_out.removals import Removals
from svmqp.analysis.leaving_out.tableau import Candidates
from svmqp.inputs import Floats, Mask
from svmqp.problems import Problem
from svmqp.qp import stacks, stationarity
from svmqp.qp.conditions import Claim
from svmqp.qp.dual import midpoint
from svmqp.qp.iterate import Iterate
from svmqp.qp.judging import weigh
from svmqp.qp.scales import total


@dataclass(frozen=True, eq=False)
class HeldOut:
    """For each removal: f at its row, and what the certificate found."""

    decision: Floats
    gap: Floats
    rounding: Floats
    is_certified: Mask


def prove(problem: Problem, iterate: Iterate, whole: Claim, removals: Removals, found: Candidates) -> HeldOut:
    """`iterate` is the optimum on all rows, and `whole` its claim."""
    dual, beta, factor = iterate.dual, found.beta, 1 + removals.growth[:, None]
    is_own, values = dual.rows == removals.rows[:, None], found.values.take(dual.rows, axis=1)
    lower, upper = (np.where(is_own, 0, factor * bound) for bound in (dual.lower, dual.upper))
    gradient = iterate.target - values - dual.ridge * beta
    intervals: Floats = np.zeros((len(beta), 1, 2))
    if dual.totals:
        intervals = stacks.offset_intervals(beta, gradient, lower, upper, dual.edges[:-1])
    offsets = np.array([[midpoint(*ends) for ends in each] for each in intervals.tolist()])

    sizes = np.abs(dual.by_row(iterate.beta)) * factor.max() + found.change
    used = np.flatnonzero(sizes)
    claim = replace(
        whole,
        beta=beta,
        offset=offsets.take(dual.group_of, axis=1) if len(dual.groups) > 1 else offsets,
        values=values,
        noise=np.maximum(whole.noise, iterate.noise(dual.gram.noise(used, sizes[used]))),
        squared_norm=total(beta * values),
        lower=lower,
        upper=upper,
        totals=removals.totals,
    )
    active = np.flatnonzero(beta.any(axis=0))
    w_error = stationarity.of_kernel_sums(dual, claim, (dual.rows[active], beta[:, active]))
    offset_cost = total((offsets + iterate.reference)[:, : len(dual.totals)] * removals.totals)
    verdict = weigh(claim, w_error, beta, offset_cost, dual.target if dual.has_margin else None)

    ends = (intervals + iterate.reference[:, None]).tolist()
    widths = [
        problem.read_offsets(each, norm, 0).width for each, norm in zip(ends, claim.squared_norm[:, 0], strict=True)
    ]
    scales = np.array([problem.scale(width) for width in widths], float)
    own_values = found.values[np.arange(len(beta)), removals.rows] + (offsets + iterate.reference).mean(axis=1)
    decision = (own_values + np.broadcast_to(problem.own_terms(), problem.size)[removals.rows]) / scales
    is_certified = verdict.holds[:, 0] & stacks.is_feasible(claim) & found.arrived & (scales > 0)
    return HeldOut(decision, verdict.relative_gap[:, 0], verdict.rounding[:, 0], is_certified)
