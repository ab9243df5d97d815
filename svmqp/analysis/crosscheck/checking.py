"""`cross_check`, and the choice of its method."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING, TypedDict, Unpack, overload

import numpy as np

from svmqp.analysis.crosscheck.claims import check_declared, check_model
from svmqp.analysis.crosscheck.report import CrossCheck, CrossChecks, DualCheck
from svmqp.analysis.crosscheck.stock import check_stock, fits_whole
from svmqp.analysis.fitted.parts import Part
from svmqp.analysis.fitted.reading import is_estimator, problems_of
from svmqp.analysis.refitting import shared_budget
from svmqp.errors import InputError
from svmqp.inputs import Data
from svmqp.pipeline import solve
from svmqp.pipeline.extended import declaration_of
from svmqp.pipeline.plain import conic_solver
from svmqp.problems import Problem
from svmqp.problems.lineage import added_fields, as_stock, overrides
from svmqp.runtime import Budget

if TYPE_CHECKING:
    from sklearn.base import BaseEstimator

    from svmqp.analysis.crosscheck.claims import Declared
    from svmqp.analysis.crosscheck.links import Multipliers


class _Options(TypedDict, total=False):
    time_limit: float | None
    progress: bool


@overload
def cross_check(
    problem: Problem | Declared,
    solver: str = ...,
    *,
    dual: Declared,
    multipliers: Multipliers | None = ...,
    **options: Unpack[_Options],
) -> DualCheck: ...
@overload
def cross_check(problem: Problem, solver: str = ..., **options: Unpack[_Options]) -> CrossCheck | DualCheck: ...
@overload
def cross_check(problem: Declared, solver: str = ..., **options: Unpack[_Options]) -> DualCheck: ...
@overload
def cross_check(
    problem: BaseEstimator,
    X: Data,
    y: Data = ...,
    sample_weight: Data = ...,
    *,
    solver: str = ...,
    **options: Unpack[_Options],
) -> CrossCheck | DualCheck | CrossChecks: ...
def cross_check(
    problem: Problem | Declared | BaseEstimator,
    *arguments: Data,
    solver: str = "clarabel",
    dual: Declared | None = None,
    multipliers: Multipliers | None = None,
    time_limit: float | None = None,
    progress: bool = False,
    **data: Data,
) -> CrossCheck | DualCheck | CrossChecks:
    """Solve a primal and a dual independently, and check that each is the other's.

    It has four forms::

        cross_check(problem, solver)                    a model's own primal() against its dual()
        cross_check(primal)                             against the dual that dualize derives
        cross_check(primal, dual=, multipliers=)        against your dual
        cross_check(estimator, X, y, sample_weight)     each problem that a fitted SVM was meant to solve

    A stock model's two raw answers are held against its certified optimum. Above 800 rows with a kernel, or 100,000
    feature values without, the rows far from the margin are first replaced by centroids.

    Any other dual must have the primal's optimum, allow just the multipliers at which the Lagrangian is bounded, and
    equal its minimum there. That is probed at up to 33 seeded points, or at two for a dual that you did not pass, and
    again with each `cp.Parameter` changed by 3 to 10%. A slip is proved, but agreement is evidence. Each point costs
    four solves, so check a derivation on a few dozen rows. Your variables and parameters are left as they were.

    Parameters
    ----------
    problem
        A model, a formulation, a `cvxpy.Problem`, or a fitted estimator as `problems_of` takes it.
    *arguments, **data
        After an estimator, the `X`, `y` and `sample_weight` that it was fitted on. After anything else, the solver.
    solver
        "clarabel" or "osqp".
    dual
        Your dual, as a `cvxpy.Problem` or a formulation. If it has the primal's sense, it is read negated.
    multipliers
        What the dual's variables stand for, such as `{margin: alpha}`. Each key is the very object in the problem:

        - a constraint, a convex term or an affine expression of the primal, with its multiplier as an affine expression
          in the dual's variables. A cone or a term with several arguments takes a list;
        - a variable of the primal, with the formula that recovers it;
        - a constraint of the dual, with the primal variable that is its multiplier, as in `{balance: b}`.

        Formulations link `margin` to `alpha` by themselves. A variable of the dual that is in no link is paired with a
        multiplier of the derived dual, which counts only if the whole check then passes. One that is still left is
        optimised over or, if no multiplier was given, makes the verdict "inconclusive".
    time_limit
        Seconds for the whole check.
    progress
        Show progress on standard error.

    Returns
    -------
    CrossCheck, DualCheck or CrossChecks
        The first for a stock model, the second for any other pair, and the third for an estimator with several
        problems. Its `verdict` is "agree" if the whole check was made and passed, "disagree" if `slips` proves a
        declaration wrong, and otherwise "inconclusive", with `notes` that say what to do.

    Raises
    ------
    InputError
        If a problem is not convex by CVXPY's rules, the primal has no optimum, or a link is malformed.
    NotCertifiedError
        If a stock model's optimum cannot be certified.

    Examples
    --------
    >>> import svmqp
    >>> svmqp.cross_check(svmqp.HardMargin([[3, 3], [4, 3], [1, 1]], [1, 1, -1])).verdict
    'agree'

    The dual of min x² subject to x ≥ 1, with a formula for x:

    >>> import cvxpy as cp
    >>> x, a = cp.Variable(name="x"), cp.Variable(name="a")
    >>> bound = x >= 1
    >>> primal = cp.Problem(cp.Minimize(x**2), [bound])
    >>> dual = cp.Problem(cp.Maximize(a - a**2 / 4), [a >= 0])
    >>> svmqp.cross_check(primal, dual=dual, multipliers={bound: a, x: a / 2}).verdict
    'agree'
    """
    names = ("X", "y", "sample_weight") if is_estimator(problem) else ("solver",)
    if len(arguments) > len(names) or not set(data) <= set(names[len(arguments) :]):
        raise TypeError(f"cross_check of a {type(problem).__name__} takes {', '.join(names)} and its keyword options.")
    data |= zip(names, arguments, strict=False)
    solver = data.pop("solver", solver)
    _check_arguments(problem, solver, dual, multipliers)
    solver = conic_solver(solver)
    # A stock problem's solves each have a bar of their own.
    has_bar = progress and not (is_estimator(problem) or (dual is None and getattr(problem, "is_standard", False)))
    with shared_budget(time_limit, progress=has_bar) as budget:
        if dual is not None:
            primal = declaration_of(problem, "primal") if isinstance(problem, Problem) else problem
            return check_declared(primal, solver, budget, dual, multipliers)
        check = partial(_check_alone, solver=solver, budget=budget, progress=progress)
        if not is_estimator(problem):
            return check(problem)
        if "X" not in data:
            raise InputError("a fitted model keeps only some of its rows. Call cross_check(model, X, y).")
        reports = {part.name: _check_part(part, check) for part in problems_of(problem, **data)}
        return CrossChecks(reports) if len(reports) > 1 else reports.popitem()[1]


def _check_alone(problem: Problem | Declared, solver: str, budget: Budget, progress: bool) -> CrossCheck | DualCheck:
    if not isinstance(problem, Problem):
        return check_declared(problem, solver, budget)
    if problem.is_standard:
        return check_stock(problem, solver, budget, progress, type(problem))
    if type(problem).dual is Problem.dual:
        return check_declared(declaration_of(problem), solver, budget)
    # With only one declaration rewritten, the other is the stock model's, and so is the optimum that both must have.
    stock = as_stock(problem) if overrides(problem) in ({"primal"}, {"dual"}) else None
    if stock and not added_fields(problem) and not fits_whole(problem):
        return check_stock(stock, solver, budget, progress, type(problem))
    return check_model(problem, solver, budget, has_stock_w=stock is not None)


def _check_part(part: Part, check: Callable[[Problem | Declared], CrossCheck | DualCheck]) -> CrossCheck | DualCheck:
    """The model's own answer is only noted: `audit` judges it."""
    if part._declaration:
        return check(part._declaration())
    report = check(part.problem)
    # A model with no standard dual is checked as a plain program, whose answer has no f.
    optimum = report.optimum if isinstance(report, CrossCheck) else solve(part.problem)
    distance = np.abs(part.decision - optimum.decision).max()
    note = f"The fitted model's own decision values differ from the certified ones by up to {distance:.1e}."
    return replace(report, notes=(*report.notes, *part.notes, note))


def _check_arguments(problem: object, solver: object, dual: object, multipliers: object) -> None:
    if not isinstance(solver, str):
        raise InputError(f"the solver must be a name, but it is a {type(solver).__name__}. Give a dual as dual=.")
    if multipliers is not None and (dual is None or not isinstance(multipliers, Mapping)):
        raise InputError("multipliers goes with dual=, and is a dict such as {margin: alpha}.")
    if is_estimator(problem) and dual is not None:
        raise InputError("dual= goes with a primal, not with an estimator. Pass SoftMargin(X, y).primal() or the like.")
    if isinstance(problem, Problem) and multipliers:
        raise InputError(
            "multipliers names constraints of one formulation, and a problem makes a new one each time. "
            "Keep primal = problem.primal(), and pass that."
        )
