"""Choosing a solver, and running SMO or Newton. Those are imported only when they run, as they load the compiler."""

from __future__ import annotations

import math
import time
from typing import TYPE_CHECKING

import numpy as np

from svmqp.cones.compiling import CONIC_SOLVERS
from svmqp.errors import InputError
from svmqp.gram.operator import ROUNDING
from svmqp.problems import Problem
from svmqp.qp.certificate import ROUNDING_LIMIT
from svmqp.qp.dual import Category, midpoint
from svmqp.qp.iterate import Iterate, iterate_at
from svmqp.qp.merging import Merged, merge
from svmqp.runtime import Budget
from svmqp.solvers import ENGINES
from svmqp.solvers.attempt import Attempt

if TYPE_CHECKING:
    from svmqp.pipeline.solution import Solution

# Up to here Clarabel takes a moment, and the engines' compiler need not be loaded.
CLASSROOM_ROWS = 300
# Below this many variables, looking for copies costs more than merging them could save.
MERGE_FROM = 700
# The part of the memory that kernel rows may take. Polish has the rest.
CACHE_SHARE = 0.6
# At this relative violation LIBSVM would have stopped, so the steps that polish still takes are not counted.
LIBSVM_TOLERANCE = 1e-3


def choose_solver(problem: Problem, allow_indefinite: bool) -> str:
    """The solver that suits a problem with a standard dual."""
    needs_smo = allow_indefinite and problem.gram.definiteness.negative_eigenvalue is not None
    return engine_for(problem) if problem.size > CLASSROOM_ROWS or needs_smo or problem._is_read else "clarabel"


def as_solver(name: object) -> str | None:
    if name is not None and (not isinstance(name, str) or name.lower() not in CONIC_SOLVERS + ENGINES):
        raise InputError(f"unknown solver {name!r}. Choose from {', '.join(CONIC_SOLVERS + ENGINES)}.")
    return name and name.lower()


def engine_for(problem: Problem) -> str:
    """The engine that suits a problem: Newton where the features are explicit, else SMO."""
    return "newton" if problem._source_gram.feature_count < math.inf else "smo"


def run_engine(problem: Problem, name: str, start: Solution | None, budget: Budget) -> tuple[Attempt, Iterate, Merged]:
    """The engine's answer, and the iterate of `merged.dual` at which it stopped."""
    began = time.perf_counter()
    iterate, merged = (_run_smo if name == "smo" else _run_newton)(problem, start, budget)
    budget.reserve(0.0)
    return _attempt(problem, iterate, merged, budget, time.perf_counter() - began), iterate, merged


def _run_smo(problem: Problem, start: Solution | None, budget: Budget) -> tuple[Iterate, Merged]:
    from svmqp.gram.held import CachedGram
    from svmqp.solvers import kernel_engine

    gram = problem.gram.compiled()
    if gram.is_costly:
        gram = CachedGram(gram, CACHE_SHARE * budget.memory)
        budget.memory -= gram.memory
    dual = problem.standard_dual.on(gram)
    merged = merge(dual) if dual.size > MERGE_FROM else Merged(dual)
    return kernel_engine.run(merged.dual, _warm_start(problem, start, merged, budget), budget), merged


def _run_newton(problem: Problem, start: Solution | None, budget: Budget) -> tuple[Iterate, Merged]:
    """Copies of a row do not hinder Newton's steps, so they are left as they are."""
    from svmqp.solvers import newton

    whole = Merged(problem.standard_dual)
    warm = _warm_start(problem, start, whole, budget)
    return newton.run(warm[0] if warm else newton.cold_start(whole.dual, budget), budget), whole


def _warm_start(
    problem: Problem, start: Solution | None, merged: Merged, budget: Budget
) -> tuple[Iterate, float] | None:
    """A feasible iterate of `merged.dual` from an earlier solution, if there is one.

    Where that is the earlier solution times a factor it costs no kernel values, and comes with the factor; else with 1.
    """
    if start is None or not np.isfinite(coef := start._declared_coef).all():
        return None
    whole = merged.original
    # Scaling with the caps keeps the bounded multipliers bounded, and the sums as they were.
    earlier = start._iterate
    is_high = coef == earlier.dual.by_row(earlier.dual.upper) if earlier else coef > 0
    caps = np.where(is_high, whole.by_row(whole.upper), whole.by_row(whole.lower))
    is_bounded = (getattr(start, "categories", None) == Category.BOUNDED.value) & (caps != 0) & np.isfinite(caps)
    factor = float(np.median(caps[is_bounded] / coef[is_bounded])) if is_bounded.any() else 1.0
    beta = np.clip(problem._variables_of(np.where(is_bounded, caps, factor * coef)), whole.lower, whole.upper)
    is_multiple = np.allclose(whole.by_row(beta), factor * coef, rtol=ROUNDING, atol=0)
    beta = merged.gather(beta)
    feasible = merged.dual.balanced(beta)
    is_multiple &= bool(np.abs(feasible - beta).sum() <= 4 * ROUNDING * np.abs(beta).sum())
    if is_multiple and earlier and problem._has_points_of(start.problem) and np.isfinite(earlier.values).all():
        return earlier.moved_to(merged.dual, feasible, merged.rows, factor), factor
    return iterate_at(merged.dual, feasible, budget), 1.0


def _attempt(problem: Problem, iterate: Iterate, merged: Merged, budget: Budget, seconds: float) -> Attempt:
    """An engine stops where polish becomes the faster way, and its status says if that was short of optimal."""
    if is_cut_short := budget.steps >= budget.iterations:
        iterate.balance()  # the violation means nothing while the sums are off
    dual = iterate.dual
    gradient = iterate.gradient()
    intervals = dual.offset_intervals(iterate.beta, gradient)
    violation = max(low - high for low, high in intervals) / iterate.unit()
    if is_cut_short and violation > LIBSVM_TOLERANCE:
        budget.exhaust()
    offsets = iterate.reference + [midpoint(*ends) for ends in intervals[: len(iterate.reference)]]
    named = problem.read_offsets([(offset, offset) for offset in offsets], 0, 0)
    objective = (iterate.target + gradient) @ iterate.beta / 2 + iterate.offset_cost(0 * offsets) + dual.constant
    return Attempt(
        status="user_limit" if budget.expired else "optimal" if violation <= ROUNDING_LIMIT else "handed_over",
        objective=objective / dual.objective_divisor,
        coef=merged.original.by_row(merged.spread(iterate.beta)),
        w=iterate.weights,
        values=iterate.values[merged.row_into],
        b=named.b,
        width=named.width,
        iterations=budget.steps,
        seconds=seconds,
    )
