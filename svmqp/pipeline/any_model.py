"""`certify`, `prove` and `solve_exactly`. They rest on a standard dual, which a model states or the engines read."""

from __future__ import annotations

from dataclasses import replace
from typing import Any, cast

import numpy as np

from svmqp.errors import InputError
from svmqp.inputs import Data
from svmqp.pipeline.answer import Answer
from svmqp.pipeline.certifying import certify_coef, coef_of
from svmqp.pipeline.engines import engine_for
from svmqp.pipeline.exactly import ExactSolution, exact_optimum
from svmqp.pipeline.extended_solution import ExtendedSolution
from svmqp.pipeline.plain import PlainSolution
from svmqp.pipeline.proving import Proof, proof_of
from svmqp.pipeline.solution import Solution, form_of
from svmqp.pipeline.solving import solve
from svmqp.problems import Problem
from svmqp.problems.formulation import Formulation
from svmqp.qp.certificate import ROUNDING_LIMIT, Certificate


def certify(problem: Problem, alpha: Data = None, b: float | None = None, *, dual_coef: Data = None) -> Certificate:
    """Judge multipliers from any source, and name each KKT condition that they break, with the rows that break it.

    An α that misses its bounds or its sums by under 10⁻⁹ is first moved onto them, and is judged there. If it misses by
    more, the two objectives are those of a feasible point near it, so they still bound the optimum.
    For a fitted estimator, use `audit`.

    Parameters
    ----------
    problem
        A stock model with a standard dual, or a class that the engines take and that has no constraint on w.
    alpha
        One multiplier for each row, scaled as a solution's `alpha` is.
    b
        The intercept. By default, the one that suits w best.
    dual_coef
        In place of `alpha`, the signed coefficients of f. Regression needs these, which are `α − α*`.

    Returns
    -------
    Certificate
        A wrong answer raises nothing: `optimal` is False, and `violations` says why.

    Raises
    ------
    InputError
        If the problem is of another kind, not exactly one of `alpha` and `dual_coef` is given, that is not one finite
        number for each row, or b is not 0 in a model without an intercept.

    Examples
    --------
    >>> import svmqp
    >>> problem = svmqp.HardMargin([[3, 3], [4, 3], [1, 1]], [1, 1, -1])
    >>> svmqp.certify(problem, alpha=[0.25, 0, 0.25]).optimal
    True
    >>> for violation in svmqp.certify(problem, alpha=[0.25, 0, 0.25], b=-1.9).violations:
    ...     print(violation)
    primal feasibility is off by 0.1 at row 2
    complementarity is off by 0.1 at row 0
    """
    if not isinstance(problem, Problem):
        raise InputError(f"certify needs a problem, such as SoftMargin(X, y), but got {type(problem).__name__}.")
    if problem.is_standard:
        return certify_coef(problem, coef_of(problem, alpha, dual_coef), b)
    form = form_of(standard_solution(on_engine(problem, "certify"), "certify"))
    coef = coef_of(problem._remade(coef_factor=form.coef_factor[: problem.size]), alpha, dual_coef)
    if form.size > problem.size:
        if form._source_gram.diagonal[problem.size :].any() or len(form._totals) != 1:
            raise InputError(
                f"certify takes one multiplier for each row, and the dual of {type(problem).__name__} has more, as for "
                "constraints on w. Use solve(problem), whose answer is certified."
            )
        coef = np.append(coef, form._totals[0] * form._divisor - coef.sum())  # the origin's, for a penalised b
    certificate = certify_coef(form, coef, b)
    return certificate if form._sense > 0 else certificate._negated()


def prove(solution: Answer | PlainSolution) -> Proof:
    """Enclose the optimum to 20 digits, and prove each row's category, for someone who does not trust this package.

    The solution is finished in ball arithmetic, at 128 bits and up to 2,048, or exactly where that is quick. The proof
    is about the floats' binary values or, for an `ExactSolution`, the problem as that was read. For a `Custom` or
    `Clipped` kernel it is about the Gram matrix in float64, and for a formulation about the dual that the engines read.

    Parameters
    ----------
    solution
        From `solve` or `solve_exactly`, or the `solution` of a `NotCertifiedError`. A class of your own is solved on
        an engine if need be. A formulation or a `cvxpy.Problem` must have been.

    Returns
    -------
    Proof
        Its `save` writes a file that `svmqp verify` checks.

    Raises
    ------
    InputError
        If only a cone program can solve the problem.
    IndefiniteKernelError
        If the Gram matrix, read exactly, is not shown to be positive semidefinite.
    TooLargeError
        Beyond 4,000 rows, or 4·10⁶ values in X.
    NotCertifiedError
        If 120 s or 2,048 bits do not enclose the optimum.

    Examples
    --------
    The optimum here is 1/(1 − 1/e):

    >>> import svmqp
    >>> svmqp.prove(svmqp.solve(svmqp.SoftMargin([[0], [1]], [-1, 1], C=10, kernel=svmqp.kernels.RBF(1))))
    Proof for SoftMargin(2 × 1, C=10, kernel=RBF(gamma=1))
      lower      1.581976706869326424385002...
      upper      1.581976706869326424385002...
      undecided  no rows
    """
    if not isinstance(solution, Answer | PlainSolution):
        raise InputError(
            f"prove needs the Solution of a model with a standard dual, but got {type(solution).__name__}."
        )
    found: Any = solution
    if isinstance(solution, ExtendedSolution | PlainSolution) and not solution._standard:
        found = again_on_engine(solution, "prove")
    standard = getattr(found, "_standard", found)
    proof = proof_of(standard)
    if not standard.problem._is_read:
        return proof
    form = form_of(standard)
    differing = np.flatnonzero(getattr(solution, "categories", 0) != getattr(found, "categories", 0)).tolist()
    undecided = {row for row in (*proof.undecided, *differing) if row < form._training_rows}
    proof = replace(proof, undecided=tuple(sorted(undecided)))
    if form._sense > 0:
        return proof
    return replace(proof, lower=-proof.upper, upper=-proof.lower, _title=f"{proof._title}, with the objective negated")


def solve_exactly(problem: Problem | Formulation, *, time_limit: float | None = None) -> ExactSolution:
    """Find the optimum in Fractions, by an active-set method in rational arithmetic.

    Ints and Fractions are kept as given. A float is read as its shortest decimal, so 0.1 is 1/10, unless it is the
    float nearest to a simple fraction, as `1/3` is. A number that a `primal()` of your own computes is read as a
    fraction with a denominator up to 10⁶ if it is within a few roundings of one.

    Parameters
    ----------
    problem
        A stock model with a standard dual, or a class or an extended primal that the engines take. Its kernel must be
        rational: linear, polynomial, precomputed, or a sum, product or multiple of the first two.
    time_limit
        Seconds, or None for no limit.

    Returns
    -------
    ExactSolution
        The members of a solution, in Fractions.

    Raises
    ------
    InputError
        If the problem or its kernel is of another kind.
    NotSeparableError, ZeroMarginError, IndefiniteKernelError
        As from `solve`.
    TooLargeError
        Beyond 2,000 rows or 250,000 values in X, or if the rank of the Gram matrix could be over 200.
    NotCertifiedError
        If the time limit is too short.

    Examples
    --------
    >>> import svmqp
    >>> svmqp.solve_exactly(svmqp.SoftMargin([[3, 3], [4, 3], [1, 1]], [1, 1, -1], C=0.1))
    Exact solution of SoftMargin(3 × 2, C=0.1, kernel=Linear())
      objective  4/25
      w          (1/5, 1/5)
      b          -3/10, or any in [-2/5, -1/5]
      alpha      (1/10, 0, 1/10)
    """
    if isinstance(problem, Problem) and problem.is_standard:
        return exact_optimum(problem, time_limit)
    if not isinstance(problem, Problem | Formulation) or getattr(problem, "is_stock", False):
        raise InputError(f"solve_exactly needs a problem, such as HardMargin(X, y), but got {problem!r}.")
    solution = on_engine(problem, "solve_exactly", time_limit=time_limit)
    form = form_of(standard_solution(solution, "solve_exactly"))
    if form.kernel != solution.problem.kernel:
        raise InputError(
            f"solve_exactly cannot take terms in single features of {solution.problem.kernel!r}. Use solve."
        )
    exact = exact_optimum(form, time_limit)
    return replace(exact, objective=form._sense * exact.objective)


def on_engine(declared: Problem | Formulation, user: str, **limits: Any) -> ExtendedSolution:
    """The engines' solution, by which the reading is confirmed. `user` names what needs it."""
    try:
        model = declared if isinstance(declared, Problem) else declared.problem
        return cast(ExtendedSolution, solve(declared, engine_for(model), **limits))
    except InputError as error:
        error.args = (f"{user} needs a standard dual and its optimum, but {error}",)
        raise


def again_on_engine(solution: ExtendedSolution | PlainSolution, user: str) -> ExtendedSolution:
    """The same optimum, if it is that of a model's own primal. A solution does not keep any other declaration."""
    if isinstance(solution, ExtendedSolution) and not solution.problem.is_standard:
        found = on_engine(solution.problem, user)
        # b may not be unique.
        values = (each._declared_decision - each._offsets.b for each in (found, solution))
        if _are_close(found.objective, solution.objective) and _are_close(*values):
            return found
    raise InputError(
        f"{user} needs a standard dual, and this solution does not keep the extended formulation to read it from. "
        'Write that as a class with a primal(), or for prove, solve it with solver="smo".'
    )


def standard_solution(solution: ExtendedSolution, user: str) -> Solution:
    """That of the standard dual, where its w and b are the model's own."""
    standard = cast(Solution, solution._standard)
    rows = solution.problem.size
    if not _are_close(np.append(standard.decision[:rows], standard.b), np.append(solution.decision, solution.b)):
        raise InputError(
            f"{user} needs the w whose square is in the objective, and a b that is only added to f, but "
            f"{type(solution.problem).__name__} rescales or shifts them. Use solve(problem)."
        )
    return standard


def _are_close(first: Data, second: Data) -> bool:
    return bool(np.abs(first - second).max() <= ROUNDING_LIMIT * np.abs(second).max())
