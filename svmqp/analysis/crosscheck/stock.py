"""The cross-check of a stock model: solve both declarations, and hold them against the certified optimum.

Polish would repair the answer to a wrong declaration, so the verdict rests on the solvers' raw answers.
"""

from __future__ import annotations

import contextlib
from dataclasses import replace
from typing import Literal

import numpy as np

from svmqp.analysis import aggregation
from svmqp.analysis.crosscheck.report import KINDS, OBJECTIVE_TOLERANCE, SOLUTION_TOLERANCE, Comparison, CrossCheck
from svmqp.errors import TooLargeError
from svmqp.pipeline import certify, solve
from svmqp.problems import Problem
from svmqp.runtime import Budget
from svmqp.solution import Raw, Solution
from svmqp.solvers.declared import attempt_declared

# Two dual points whose objectives are this close are the same answer to these solvers.
INDISTINGUISHABLE = 1e-8
# A solver that ends in one of these has made a claim, which is then right or wrong.
CONCLUSIVE = ("optimal", "infeasible", "unbounded")


def check_stock(problem: Problem, solver: str, time_limit: float | None, progress: bool) -> CrossCheck:
    clock = Budget(time_limit)

    def run(target: object, name: str | None) -> Solution:
        seconds = None if time_limit is None else clock.as_limit()
        return solve(target, name, time_limit=seconds, progress=progress)  # type: ignore[arg-type]

    if aggregation.fits_cvxpy(problem.gram, np.arange(problem.size), aggregation.WHOLE_ROWS, aggregation.WHOLE_ENTRIES):
        # A faulty declaration may have been built from another problem, but it answers for this one.
        primal, dual = (run(replace(getattr(problem, kind)(), problem=problem), solver) for kind in KINDS)
        return _judge(solver, dual, primal, dual, None)
    optimum = run(problem, None)
    kept = aggregation.margin_rows(optimum)
    if not aggregation.fits_cvxpy(problem.gram, kept, aggregation.MOST_ROWS, aggregation.MOST_ENTRIES):
        note = (
            f"Even the {len(kept):,} rows at the margin are too large for CVXPY, so primal and dual were "
            "not compared. The certificate alone proves the optimum."
        )
        return CrossCheck("inconclusive", solver, optimum, None, None, (), False, (note,))
    aggregate = aggregation.aggregate(optimum, kept)
    with (
        Budget(None if time_limit is None else clock.remaining, progress=progress) as budget,
        np.errstate(all="ignore"),
    ):
        raws = [
            Raw.of(problem, aggregate.lift(attempt_declared(aggregate.small, kind, solver, budget))) for kind in KINDS
        ]
    primal, dual = (
        replace(optimum, solver=solver, raw=raw, finished_by=f"{optimum.solver} and {optimum.finished_by}")
        for raw in raws
    )
    note = (
        f"By aggregation: CVXPY solved {len(kept):,} rows near the margin and {aggregate.small.size - len(kept)} "
        f"centroids of bounded rows. Its answers were compared on all {problem.size:,} rows."
    )
    return _judge(solver, optimum, primal, dual, note)


def _judge(
    solver: str, optimum: Solution, primal: Solution, dual: Solution, aggregation_note: str | None
) -> CrossCheck:
    notes = [aggregation_note] if aggregation_note else []
    is_unique = False
    with contextlib.suppress(TooLargeError):
        is_unique = optimum.alpha_is_unique
    if not is_unique:
        notes.append("α is not known to be unique, so α and the categories are not compared.")
    elif any(_is_another_optimum(optimum, solution.raw) for solution in (primal, dual)):
        notes.append("α is unique, but too ill-conditioned to compare: a solver's different α is optimal to 1e-8 too.")
        is_unique = False
    ours, first, second = (_measure(optimum, raw, is_unique) for raw in (None, primal.raw, dual.raw))
    comparisons = [
        Comparison(
            name,
            ours[name][0],
            first[name][0],
            second[name][0],
            first[name][1],
            second[name][1],
            OBJECTIVE_TOLERANCE if name == "objective" else SOLUTION_TOLERANCE,
        )
        for name in ours
    ]
    if is_unique and aggregation_note is None:
        sizes = (float(len(solution.support)) for solution in (optimum, primal, dual))
        errors = (float(np.mean(solution.categories != optimum.categories)) for solution in (primal, dual))
        comparisons.append(Comparison("categories (support vectors)", *sizes, *errors, tolerance=0))  # type: ignore[misc]
    verdict: Literal["agree", "disagree", "inconclusive"] = "agree"
    if not all(comparison.ok for comparison in comparisons):
        verdict = "disagree" if primal.raw.status in CONCLUSIVE and dual.raw.status in CONCLUSIVE else "inconclusive"
        notes.append(
            "The certified figures hold regardless. A solver that misses them has usually met badly scaled "
            "data: standardise the features, lower C, or try the other solver."
        )
    return CrossCheck(
        verdict, solver, optimum, primal, dual, tuple(comparisons), aggregation_note is not None, tuple(notes)
    )


def _is_another_optimum(optimum: Solution, raw: Raw) -> bool:
    """Whether a raw α differs from the certified one, yet attains the true dual's optimum when made feasible."""
    if not SOLUTION_TOLERANCE < _measure(optimum, raw, True)["alpha (largest)"][1] < np.inf:
        return False
    certificate = certify(optimum.problem, dual_coef=raw.dual_coef)
    is_feasible = max(certificate.dual_feasibility, certificate.stationarity) <= OBJECTIVE_TOLERANCE
    return is_feasible and optimum.objective - certificate.dual_objective <= INDISTINGUISHABLE * abs(optimum.objective)


def _measure(optimum: Solution, raw: Raw | None, with_alpha: bool) -> dict[str, tuple[float, float]]:
    """For each quantity, the figure to show and its relative error. With no `raw`, the optimum's own."""
    problem, answer = optimum.problem, raw or optimum
    rows = problem.sample_weight > 0
    reference, decision = optimum.decision[rows], answer.decision[rows]
    # Measured at the data's centre, b and the rest of f are independent, however far away the origin is.
    shift = float(np.mean(decision - reference))
    margin = problem.standard_dual.unit or (1.0 if hasattr(optimum, "width_interval") else abs(optimum.b))
    scale = max(float(np.abs(reference - reference.mean()).max()), margin) or 1.0
    play = [optimum.b_interval]
    if hasattr(optimum, "width_interval"):
        play.append(tuple(np.divide(optimum.width_interval, problem.scale(float(np.mean(optimum.width_interval))))))
    low, high = optimum.b_interval
    allowed = max(end - start for start, end in play) / 2
    outside = (
        max(low - optimum.b - shift, shift - (high - optimum.b), 0)
        if allowed == np.inf
        else max(abs(shift) - allowed, 0)
    )
    size = abs(optimum.objective) or margin * float(problem.caps[rows].min())
    result = {
        "objective": (answer.objective, abs(answer.objective - optimum.objective) / (size or 1.0)),
        "decision values (largest)": (
            float(np.abs(decision).max()),
            float(np.abs(decision - reference - shift).max()) / scale,
        ),
        "b": (answer.b, outside / scale if np.isfinite(shift) else np.nan),
    }
    if with_alpha:
        largest = float(optimum.alpha.max()) or float(problem.caps.max())
        result["alpha (largest)"] = (
            float(answer.alpha.max()),
            float(np.abs(answer.alpha - optimum.alpha).max()) / largest,
        )
    return result
