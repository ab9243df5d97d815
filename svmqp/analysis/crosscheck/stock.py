"""The cross-check of a stock model: solve both declarations, and hold them against the certified optimum.

Polish would repair the answer to a wrong declaration, so agreement rests on the solvers' raw answers. A raw answer
that differs may only be a solver's failure, so disagreement rests on the declarations, certified as they are written.
"""

from __future__ import annotations

import contextlib
from dataclasses import replace
from typing import Any

import numpy as np

from svmqp.analysis import aggregation
from svmqp.analysis.crosscheck.declarations import check_model
from svmqp.analysis.crosscheck.measuring import compare_raw, is_another_optimum, objective_error
from svmqp.analysis.crosscheck.minimising import SAFETY
from svmqp.analysis.crosscheck.report import KINDS, OBJECTIVE_TOLERANCE, Comparison, CrossCheck, Slip
from svmqp.analysis.crosscheck.scaling import diagnose
from svmqp.errors import InputError, NotCertifiedError, TooLargeError
from svmqp.pipeline import solve
from svmqp.pipeline.solution import Raw, Solution
from svmqp.problems import Problem
from svmqp.runtime import Budget
from svmqp.solvers.declared import attempt_declared

# A solver that ends in one of these has made a claim, which is then right or wrong.
CONCLUSIVE = ("optimal", "infeasible", "unbounded")
# Certifying the declarations may take this many seconds, and this many times what the solvers took.
EXAMINING = 10


def fits_whole(problem: Problem) -> bool:
    rows = np.arange(problem.size)
    return aggregation.fits_cvxpy(problem.gram, rows, aggregation.WHOLE_ROWS, aggregation.WHOLE_ENTRIES)


def check_stock(problem: Problem, solver: str, budget: Budget, progress: bool, model: Any = None) -> CrossCheck:
    """In a large problem, the declarations may be those of `model`, a subclass."""

    def run(target: Any, name: str | None) -> Solution:
        return solve(target, name, time_limit=budget.seconds and budget.as_limit(), progress=progress)

    if not fits_whole(problem):
        return _check_aggregated(run(problem, None), solver, budget, model or type(problem))
    # Whatever the declarations say, they answer for this problem's standard dual.
    declared = (getattr(problem, kind)() for kind in KINDS)
    primal, dual = (run(replace(each, problem=problem, origin=each.cvxpy), solver) for each in declared)
    return _examined(_compared(solver, dual, primal, dual, ()), problem, problem, budget)


def _check_aggregated(optimum: Solution, solver: str, budget: Budget, model: type[Problem]) -> CrossCheck:
    problem, kept = optimum.problem, aggregation.margin_rows(optimum)
    if not aggregation.fits_cvxpy(problem.gram, kept, aggregation.MOST_ROWS, aggregation.MOST_ENTRIES):
        note = (
            f"Even the {len(kept):,} rows at the margin are too large for CVXPY, so primal and dual were "
            "not compared. The certificate alone proves the optimum."
        )
        return CrossCheck("inconclusive", solver, optimum, None, None, (), False, (note,))
    aggregate = aggregation.aggregate(optimum, kept)
    attempts = (attempt_declared(aggregate.small, kind, solver, budget, model) for kind in KINDS)
    raws = [Raw.of(problem, aggregate.lift(attempt)) for attempt in attempts]
    by = f"{optimum.solver} and {optimum.finished_by}"
    primal, dual = (replace(optimum, solver=solver, raw=raw, finished_by=by) for raw in raws)
    note = (
        f"By aggregation: CVXPY solved {len(kept):,} rows near the margin and {aggregate.small.size - len(kept)} "
        f"centroids of the others. Its answers were compared on all {problem.size:,} rows."
    )
    report = _compared(solver, optimum, primal, dual, (note,))
    return _examined(report, aggregate.small, aggregate.small.as_model(model), budget)


def _compared(
    solver: str, optimum: Solution, primal: Solution, dual: Solution, aggregation_note: tuple[str, ...]
) -> CrossCheck:
    """The verdict is "agree" if the raw answers match, and else "inconclusive" for now."""
    notes, is_unique = aggregation_note, False
    with contextlib.suppress(TooLargeError):
        is_unique = optimum.alpha_is_unique
    if not is_unique:
        notes += ("α is not known to be unique, so α and the categories are not compared.",)
    elif any(is_another_optimum(optimum, solution.raw) for solution in (primal, dual)):
        notes += ("α is unique, but too ill-conditioned to compare: a solver's different α is optimal to 1e-8 too.",)
        is_unique = False
    comparisons = compare_raw(optimum, primal.raw, dual.raw, is_unique)
    if is_unique and not aggregation_note:
        sizes = (float(len(solution.support)) for solution in (optimum, primal, dual))
        errors = (float(np.mean(solution.categories != optimum.categories)) for solution in (primal, dual))
        comparisons.append(Comparison("categories (support vectors)", *sizes, *errors, tolerance=0))  # type: ignore[misc]
    verdict: Any = "agree" if all(comparison.ok for comparison in comparisons) else "inconclusive"
    return CrossCheck(verdict, solver, optimum, primal, dual, tuple(comparisons), bool(aggregation_note), notes)


def _examined(report: CrossCheck, problem: Problem, declaring: Problem, budget: Budget) -> CrossCheck:
    """Where raw answers differ, find whether a declaration or a solver is at fault."""
    if report.ok:
        return report
    assert report.primal and report.dual
    raws, cause = (report.primal.raw, report.dual.raw), "A solver stopped short of the certified optimum."
    if all(raw.status in CONCLUSIVE for raw in raws):
        stage = budget.at_most(EXAMINING * (1 + sum(raw.seconds for raw in raws)))
        if slips := _slips(problem, declaring, stage):
            notes = (*(slip.sentence for slip in slips), *report.notes)
            return replace(report, verdict="disagree", slips=slips, notes=notes)
        cause = "A solver missed the certified optimum, but no fault was found in the declarations."
    scaling = diagnose(report.optimum.problem)
    note = f"{cause} The certified figures hold regardless. {scaling.advice}"
    return replace(report, notes=(*report.notes, note), columns_at_fault=scaling.columns)


def _slips(problem: Problem, declaring: Problem, budget: Budget) -> tuple[Slip, ...]:
    """Held against the optimum on the same points, so that a fault of an aggregate is not laid to a declaration."""
    try:
        optimum = solve(problem, time_limit=budget.as_limit())
        declared = check_model(declaring, "clarabel", budget, has_stock_w=True)
    except (InputError, NotCertifiedError):  # rounding can take away the optimum of a badly scaled declaration
        return ()
    # The certificate may be either declaration's, and all that it proves is an interval.
    ours, theirs = optimum.certificate, declared.certificate
    low, high = sorted((theirs.dual_objective, theirs.primal_objective))
    objective = min(max(optimum.objective, low), high)
    doubt = SAFETY * (ours.gap + ours.rounding + theirs.gap + theirs.rounding)
    if not declared.slips and theirs.optimal and objective_error(optimum, objective) > OBJECTIVE_TOLERANCE + doubt:
        message = f"the declared optimum is {objective:.10g}, but the model's is {optimum.objective:.10g}."
        return (Slip("optimum", message),)
    return declared.slips
