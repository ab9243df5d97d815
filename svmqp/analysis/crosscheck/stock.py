"""The cross-check of a stock model: solve both declarations, and hold them against the certified optimum.

Polish would repair the answer to a wrong declaration, so agreement rests on the solvers' raw answers. A raw answer
that differs may only be a solver's failure, so disagreement rests on the declarations, certified as they are written.
Each row is judged on its own scale or on the typical one, so an outlier loosens nothing for the others.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from svmqp.analysis import aggregation
from svmqp.analysis.auditing import has_unique_alpha
from svmqp.analysis.crosscheck.claims import check_model
from svmqp.analysis.crosscheck.probing import SAFETY
from svmqp.analysis.crosscheck.report import (
    KINDS,
    OBJECTIVE_TOLERANCE,
    SOLUTION_TOLERANCE,
    Comparison,
    CrossCheck,
    Slip,
)
from svmqp.analysis.refitting import left_of
from svmqp.cones.program import typical_size
from svmqp.cones.terms import ordinary_sum
from svmqp.errors import InputError, NotCertifiedError
from svmqp.pipeline import certify, solve
from svmqp.pipeline.advice import OUTLYING, columns_at_fault, remedies_in_data
from svmqp.pipeline.declared import attempt_declared
from svmqp.pipeline.solution import Raw, Solution
from svmqp.problems import Problem
from svmqp.problems.formulation import Formulation
from svmqp.problems.lineage import as_model, definer, is_built_in
from svmqp.runtime import Budget

# A solver that ends in one of these has made a claim, which is then right or wrong.
CONCLUSIVE = ("optimal", "infeasible", "unbounded")
# Two dual points whose objectives are this close are the same answer to these solvers.
INDISTINGUISHABLE = 1e-8
PROBED_ROWS = 40
QUANTITIES = {
    "objective": OBJECTIVE_TOLERANCE,
    "decision values (largest)": SOLUTION_TOLERANCE,
    "b": SOLUTION_TOLERANCE,
    "alpha (largest)": SOLUTION_TOLERANCE,
}


def fits_whole(problem: Problem) -> bool:
    return aggregation.fits_cvxpy(problem.gram, problem.size, aggregation.WHOLE_ROWS, aggregation.WHOLE_ENTRIES)


def check_stock(problem: Problem, solver: str, budget: Budget, progress: bool, model: type[Problem]) -> CrossCheck:
    """In a large problem, the declarations are those of `model`, which may be a subclass."""

    def run(target: Problem | Formulation, name: str | None) -> Solution:
        return solve(target, name, progress=progress, **left_of(budget))

    notes = []
    if is_whole := fits_whole(problem):
        # Whatever the declarations say, they answer for this problem's standard dual.
        declared = problem.primal(), problem.dual()
        primal, dual = (run(replace(each, problem=problem, origin=each.cvxpy), solver) for each in declared)
        optimum = dual
        small = problem
    else:
        optimum = run(problem, None)
        kept = aggregation.margin_rows(optimum)
        if not aggregation.fits_cvxpy(problem.gram, len(kept), aggregation.MOST_ROWS, aggregation.MOST_ENTRIES):
            note = (
                f"Even the {len(kept):,} rows at the margin are too large for CVXPY, so primal and dual were "
                "not compared. The certificate alone proves the optimum."
            )
            return CrossCheck("inconclusive", solver, optimum, None, None, (), False, (note,))
        aggregate = aggregation.Aggregate(optimum, kept)
        small = aggregate.small
        attempts = (attempt_declared(small, kind, solver, budget, model) for kind in KINDS)
        by = f"{optimum.solver} and {optimum.finished_by}"
        primal, dual = (replace(optimum, solver=solver, raw=aggregate.lift(each), finished_by=by) for each in attempts)
        notes.append(
            f"By aggregation: CVXPY solved {len(kept):,} rows near the margin and {small.size - len(kept)} "
            f"centroids of the others. Its answers were compared on all {problem.size:,} rows."
        )

    comparisons = compare_raw(optimum, primal.raw, dual.raw)
    alpha = comparisons.pop()
    errors = (primal.raw, alpha.primal_error), (dual.raw, alpha.dual_error)
    if not has_unique_alpha(optimum):
        notes.append("α is not known to be unique, so α and the categories are not compared.")
    elif any(SOLUTION_TOLERANCE < error < np.inf and _is_optimal_too(optimum, raw) for raw, error in errors):
        notes.append("α is unique, but too ill-conditioned to compare: a solver's different α is optimal to 1e-8 too.")
    else:
        comparisons.append(alpha)
        if is_whole:  # the optimum is the dual's answer
            sizes = len(optimum.support), len(primal.support), len(dual.support)
            error = float(np.mean(primal.categories != optimum.categories))
            comparisons.append(Comparison("categories (support vectors)", *sizes, error, 0, 0))
    report = CrossCheck("agree", solver, optimum, primal, dual, tuple(comparisons), not is_whole, tuple(notes))
    if all(comparison.ok for comparison in comparisons):
        if all(is_built_in(definer(model, kind)) for kind in KINDS):
            return report
        # A user's declaration may have the right optimum by luck, so it is probed too, on a few of the rows.
        sample = aggregation.Aggregate(optimum, aggregation.margin_rows(optimum)[:PROBED_ROWS]).small
        probed = check_model(as_model(sample, model), "clarabel", budget, has_stock_w=True)
        return replace(report, verdict=probed.verdict, slips=probed.slips, notes=(*probed.notes, *notes))

    # Either a declaration or a solver is at fault.
    cause = "A solver stopped short of the certified optimum."
    if primal.raw.status in CONCLUSIVE and dual.raw.status in CONCLUSIVE:
        if slips := _slips(small, as_model(small, model), budget):
            told = (f"Slip: {slip.message}" for slip in slips)
            return replace(report, verdict="disagree", slips=slips, notes=(*told, *notes))
        cause = "A solver missed the certified optimum, but no fault was found in the declarations."
    remedies = remedies_in_data(problem)
    if "C" in problem.parameters and not 1 / OUTLYING <= problem.C <= OUTLYING:
        remedies.append(f"bring C = {problem.C:g} nearer to 1")
    advice = f"To help the solvers, {'; '.join(remedies) or 'try the other solver'}."
    note = f"{cause} The certified figures hold regardless. {advice}"
    return replace(
        report, verdict="inconclusive", notes=(*notes, note), columns_at_fault=tuple(columns_at_fault(problem))
    )


def _slips(problem: Problem, declaring: Problem, budget: Budget) -> tuple[Slip, ...]:
    """Held against the optimum on the same points, so that a fault of an aggregate is not laid to a declaration."""
    try:
        optimum = solve(problem, time_limit=budget.as_limit())
        declared = check_model(declaring, "clarabel", budget, has_stock_w=True)
    except (InputError, NotCertifiedError):  # rounding can take away the optimum of a badly scaled declaration
        return ()
    # The certificate may be either declaration's, and all that it proves is an interval.
    ours, theirs = optimum.certificate, declared.certificate
    objective = float(np.median([optimum.objective, theirs.dual_objective, theirs.primal_objective]))
    doubt = SAFETY * (ours.gap + ours.rounding + theirs.gap + theirs.rounding)
    if not declared.slips and theirs.optimal and _objective_error(optimum, objective) > OBJECTIVE_TOLERANCE + doubt:
        message = f"the declared optimum is {objective:.10g}, but the model's is {optimum.objective:.10g}."
        return (Slip("optimum", message),)
    return declared.slips


def compare_raw(optimum: Solution, primal: Raw, dual: Raw) -> list[Comparison]:
    """One for each of QUANTITIES."""
    raws = _rescaled(optimum, primal), _rescaled(optimum, dual)
    figures = [
        (each.objective, np.abs(each.decision[optimum.problem.has_weight]).max(), each.b, np.abs(each.alpha).max())
        for each in (optimum, *raws)
    ]
    table = np.column_stack([*figures, *(_errors(optimum, raw) for raw in raws), list(QUANTITIES.values())])
    return [Comparison(name, *row) for name, row in zip(QUANTITIES, table.tolist(), strict=True)]


def _rescaled(optimum: Solution, raw: Raw) -> Raw:
    """A ν-classifier is divided by its ρ, and a solver may have found another optimal one."""
    factor = optimum.problem._scale(raw.width) / optimum._scale
    return replace(raw, **{name: factor * getattr(raw, name) for name in ("b", "alpha", "decision", "dual_coef")})


def _errors(optimum: Solution, raw: Raw) -> tuple[float, float, float, float]:
    """The relative errors in the objective, in f without b, in b and in α."""
    rows = optimum.problem.has_weight
    decision = optimum.decision[rows]
    distances = np.abs(decision - np.median(decision))
    unit = max(typical_size(distances, 0.0), _margin(optimum)) or 1.0
    differences = raw.decision[rows] - decision
    # b is measured at a typical row, not at the origin.
    shift = np.median(differences)
    low, high = np.subtract(optimum.b_interval, optimum.b)
    outside = [low - shift, shift - high, 0]
    if hasattr(optimum, "width_interval"):  # a ν model's width has an interval too, along which b moves as well
        least, most = np.divide(optimum._offsets.width_interval, optimum._scale)
        play = np.nan_to_num((most - least) / 2, posinf=0)
        width = raw.width / optimum._scale
        outside = [min(low, -play) - shift, shift - max(high, play), least - width, width - most, 0]
    sizes = np.abs(optimum.dual_coef)
    alpha_unit = typical_size(sizes, typical_size(optimum.problem._caps))
    return (
        _objective_error(optimum, raw.objective),
        np.max(np.abs(differences - shift) / np.maximum(distances, unit)),
        np.max(outside) / unit,
        np.max(np.abs(raw.dual_coef - optimum.dual_coef) / np.maximum(sizes, alpha_unit)),
    )


def _objective_error(optimum: Solution, objective: float) -> float:
    """An optimum of 0 has no size, so it takes the price of missing the margin at one row."""
    size = abs(optimum.objective) or _margin(optimum) * typical_size(optimum.problem._caps)
    return abs(objective - optimum.objective) / (size or 1.0)


def _is_optimal_too(optimum: Solution, raw: Raw) -> bool:
    """Whether a raw α attains the true dual's optimum when it is made feasible."""
    certificate = certify(optimum.problem, dual_coef=raw.dual_coef)
    is_feasible = max(certificate.dual_feasibility, certificate.stationarity) <= OBJECTIVE_TOLERANCE
    shares = np.abs(optimum._declared_coef) * (np.abs(optimum.slack) + _margin(optimum))
    ordinary = abs(optimum.objective) * ordinary_sum(shares) / (shares.sum() or 1.0)
    return bool(is_feasible and optimum.objective - certificate.dual_objective <= INDISTINGUISHABLE * ordinary)


def _margin(optimum: Solution) -> float:
    return optimum.problem.standard_dual.unit or (1.0 if hasattr(optimum, "width_interval") else abs(optimum.b))
