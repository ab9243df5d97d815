"""Sequences of multipliers that lead to a solution: a solver's own steps, or the straight way."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Protocol, runtime_checkable

import numpy as np

from svmqp.errors import InputError, NotCertifiedError
from svmqp.inputs import Data, Floats, as_matrix, dense
from svmqp.pipeline import solve
from svmqp.pipeline.solution import Raw, Solution
from svmqp.plots.charges import sides_of
from svmqp.problems import Classification, HardMargin, NuClassification, Problem, Regression
from svmqp.solvers.table import ENGINES

# Each stop costs a product with the Gram matrix. There are as many as this number of its entries allows.
STOPS, STOP_ENTRIES = (11, 101), 1e9
MOST_RUNS = 40


@runtime_checkable
class Steps(Protocol):
    """What `smo_steps` returns. Each step has its `alpha`."""

    @property
    def problem(self) -> Problem: ...

    @property
    def steps(self) -> Sequence[Any]: ...


@dataclass(frozen=True, eq=False)
class Iterates:
    """One row of `dual_coef` for each of `places`, which are measured on an axis called `name`."""

    places: Floats
    dual_coef: Floats
    name: str
    short_name: str
    are_steps: bool = True


def iterates_of(solution: Solution, steps: Steps | None, solver: str | None, given: Data) -> Iterates:
    if sum(source is not None for source in (steps, solver, given)) > 1:
        raise InputError("duality draws one sequence of steps. Give only one of smo_steps, solver= and iterates=.")
    problem = solution.problem
    if steps is not None:
        alphas = [np.zeros(problem.size), *(step.alpha for step in steps.steps)]
        return _counted(problem, np.array(alphas, float), "SMO step")
    if given is not None:
        return _counted(problem, dense(as_matrix(given, "iterates")), "step")
    return _straight(solution) if solver is None else _of_engine(solution, solver)


def _of_engine(solution: Solution, solver: str) -> Iterates:
    """The engine's own answers, unpolished, when it is stopped after 0, 1, 2, … steps."""
    if solver not in ENGINES:
        raise InputError(f"solver must be one of the engines, {' or '.join(ENGINES)}, but it is {solver!r}.")
    total = solve(solution.problem, solver).raw.iterations
    # Each stop is a new run, so a long one is sampled, most closely at its start.
    stops = np.arange(total + 1)
    if total > (most := min(MOST_RUNS, _stop_count(solution))):
        stops = np.unique(np.round(np.geomspace(1, total + 1, most)) - 1)
    runs = {raw.iterations: raw.dual_coef for raw in (_stopped(solution.problem, solver, int(k)) for k in stops)}
    name = {"smo": "SMO step", "newton": "Newton step"}[solver]
    return Iterates(np.array(list(runs), float), np.array(list(runs.values())), name, name)


def _stopped(problem: Problem, solver: str, steps: int) -> Raw:
    try:
        return solve(problem, solver, max_iter=steps).raw
    except NotCertifiedError as error:
        return error.solution.raw


def _counted(problem: Problem, alphas: Floats, name: str) -> Iterates:
    if alphas.shape[1] != problem.size:
        raise InputError(
            f"each row of iterates needs one multiplier for each of the {problem.size:,} points, "
            f"but has {alphas.shape[1]:,}."
        )
    return Iterates(np.arange(len(alphas), dtype=float), np.array([problem.coef_of(a) for a in alphas]), name, name)


def _stop_count(solution: Solution) -> int:
    return int(np.clip(STOP_ENTRIES / solution.problem.size**2, *STOPS))


def _straight(solution: Solution) -> Iterates:
    shares = np.linspace(0, 1, _stop_count(solution))
    coef = np.outer(1 - shares, _start(solution)) + np.outer(shares, solution.dual_coef)
    return Iterates(shares, coef, "share of the way from a feasible start to the solution", "share of the way", False)


def _start(solution: Solution) -> Floats:
    """0 where that is feasible and has a primal value. Otherwise a share of each class's total, spread evenly."""
    problem, weights = solution.problem, solution.problem.sample_weight
    is_even = isinstance(problem, HardMargin | NuClassification)
    if isinstance(problem, Regression) or (isinstance(problem, Classification) and not is_even):
        return np.zeros(problem.size)
    signs = sides_of(problem)
    classes = (signs > 0).astype(np.intp)
    even = (
        signs
        * weights
        * np.bincount(classes, np.abs(solution.dual_coef))[classes]
        / np.bincount(classes, weights)[classes]
    )
    if not isinstance(problem, HardMargin):
        return np.asarray(even)
    # Half the length that is best for the dual along this direction.
    squared_norm = even @ problem.gram.product(np.arange(problem.size), even)
    return np.asarray(even * np.abs(even).sum() / (2 * squared_norm))
