"""`solve`: the choice of solver, and the promise that the result is certified or an error."""

from __future__ import annotations

import math
from numbers import Integral
from typing import TYPE_CHECKING, Literal, TypedDict, Unpack, overload

import numpy as np

from svmqp.cones.compiling import CONIC_SOLVERS
from svmqp.duality.dual import LagrangeDual
from svmqp.errors import InputError, NotCertifiedError, SvmqpError, TooLargeError
from svmqp.inputs import as_number, as_time_limit
from svmqp.pipeline.advice import remedy_for_rounding
from svmqp.pipeline.declared import attempt_declared
from svmqp.pipeline.engines import CLASSROOM_ROWS, as_solver, choose_solver, engine_for, run_engine
from svmqp.pipeline.extended import declaration_of, solve_extended
from svmqp.pipeline.extended_solution import ExtendedSolution
from svmqp.pipeline.finishing import finish, finish_from
from svmqp.pipeline.plain import PlainSolution, pin_recovery, plain_problem, solve_plain
from svmqp.pipeline.separation import require_no_contradiction
from svmqp.pipeline.solution import Solution
from svmqp.problems import CrammerSinger, Problem, RobustMargin, SparseMargin
from svmqp.problems.formulation import Formulation
from svmqp.problems.lineage import has_dual
from svmqp.qp.certificate import ROUNDING_LIMIT, W_LIMIT
from svmqp.runtime import DEFAULT_MEMORY, Budget, own_threads
from svmqp.solvers import ENGINES

if TYPE_CHECKING:
    import cvxpy as cp

# Below this, the fixed buffers would take most of the budget.
LEAST_MEMORY = 2e7

# Parting a row's coefficient among its variables takes memory as the square of their number.
WARM_BLOCKS = 8


class Options(TypedDict, total=False):
    """The keywords of `solve`."""

    start: Solution | None
    time_limit: float | None
    memory_limit: float
    max_iter: int | None
    progress: bool
    allow_indefinite: bool


@overload
def solve(
    problem: CrammerSinger | RobustMargin | SparseMargin, solver: str | None = None, **options: Unpack[Options]
) -> ExtendedSolution: ...
@overload
def solve(problem: Problem | Formulation, solver: str | None = None, **options: Unpack[Options]) -> Solution: ...
@overload
def solve(
    problem: cp.Problem | LagrangeDual, solver: str | None = None, **options: Unpack[Options]
) -> PlainSolution: ...
def solve(
    problem: Problem | Formulation | cp.Problem | LagrangeDual,
    solver: str | None = None,
    *,
    start: Solution | None = None,
    time_limit: float | None = None,
    memory_limit: float = DEFAULT_MEMORY,
    max_iter: int | None = None,
    progress: bool = False,
    allow_indefinite: bool = False,
) -> Solution | PlainSolution:
    """Find a certified optimum, or raise an error that says why there is none. There is no tolerance to set.

    Every solver's answer is polished, by Newton steps that take it to the optimum's active set, and is then certified
    from the data. So the choice of solver changes the time and `solution.raw`, and not the result.

    Parameters
    ----------
    problem
        A model such as `SoftMargin(X, y)`, one of your own, a `Formulation`, a `LagrangeDual`, or any convex
        `cvxpy.Problem`.
    solver
        "clarabel" (interior point), which takes anything; "osqp" (ADMM), for quadratic programs; or one of svmqp's
        engines, "smo" for kernels and "newton" for explicit features. The engines take a stock model, and any
        formulation of your own whose dual is a quadratic over a box. The default is Clarabel up to 300 rows and for a
        stock `primal()` or `dual()`, and otherwise an engine if one can take it.
    start
        An earlier solution on the same rows, as at another C or γ, for an engine to begin from.
    time_limit
        Seconds. What cannot be interrupted may overrun it: importing or compiling on first use, CVXPY's reduction, and
        one factorisation. If even the starting point would take longer it raises at once, with an answer that predicts
        but has NaN for most of `decision`.
    memory_limit
        Bytes for the engines' kernel rows, feature maps and factorisations, and for the rational stage; at least
        2·10⁷. Up to three copies of X, and a few dozen vectors with an entry for each row, come on top.
    max_iter
        The solver's own steps. An engine counts pair steps, Newton steps and passes of coordinate descent together,
        and if the KKT violation is by then below 10⁻³, polish finishes.
    progress
        Show a progress bar on stderr, which counts digits of accuracy.
    allow_indefinite
        For an indefinite kernel, return SMO's KKT point as LIBSVM does. It is not certified.

    Returns
    -------
    Solution
        For a formulation or model that is solved as it is written, an `ExtendedSolution`. For a `cvxpy.Problem` or a
        `LagrangeDual`, a `PlainSolution`, and the values are left in its variables.

    Raises
    ------
    InputError
        If an argument is not valid, or the problem is not convex, is infeasible or is unbounded.
    NotSeparableError
        If a hard margin does not exist.
    ZeroMarginError
        If a ν classifier or a one-class model has w = 0.
    IndefiniteKernelError
        If the Gram matrix has a negative eigenvalue.
    NotCertifiedError
        If `time_limit` or `max_iter` ran out, or float64 cannot settle the problem. It holds the best answer so far.
    TooLargeError
        If a declaration or a dense matrix would be past its size limit. A stock model has none by default.

    Examples
    --------
    >>> import svmqp
    >>> xor = svmqp.SoftMargin([[0, 0], [1, 1], [0, 1], [1, 0]], [0, 0, 1, 1], C=10, kernel=svmqp.kernels.RBF(1))
    >>> solution = svmqp.solve(xor)
    >>> solution.predict([[0.1, 0.9]]), solution.counts, solution.certificate.optimal
    (array([1]), {'zero': 0, 'free': 4, 'bounded': 0}, True)
    >>> svmqp.solve(xor.with_C(1), start=solution).counts
    {'zero': 0, 'free': 0, 'bounded': 4}
    """
    budget = Budget(as_time_limit(time_limit), as_memory_limit(memory_limit), progress, _as_step_limit(max_iter))
    with budget, own_threads(), np.errstate(all="ignore"):
        name = as_solver(solver)
        if plain_problem(problem) is not None:
            solution = _solve_as_written(problem, name, start, budget)
            if isinstance(problem, LagrangeDual) and isinstance(solution, PlainSolution):
                pin_recovery(problem, solution, budget)
            return solution
        formulation = problem if isinstance(problem, Formulation) else None
        model = _checked(formulation.problem if formulation else problem, start)
        if not (formulation.is_stock if formulation else model.is_standard):
            return _solve_as_written(problem, name, start, budget)
        if formulation and name in ENGINES:
            raise InputError(
                f"solver {name!r} does not read CVXPY declarations of a stock model. "
                "Use clarabel or osqp, or pass the problem itself."
            )
        if not formulation:
            model = model._within(memory_limit)
        name = name or ("clarabel" if formulation else choose_solver(model, allow_indefinite))
        kind = formulation.kind if formulation else "dual" if has_dual(model) else "primal"
        return _solve_standard(model, name, kind, start, budget, allow_indefinite and name == "smo")


def _solve_standard(
    model: Problem, name: str, kind: str, start: Solution | None, budget: Budget, allow_indefinite: bool = False
) -> Solution:
    """`kind` is the declaration that a conic solver is given."""
    if not allow_indefinite:
        model._require_definite()
    if model.standard_dual.may_be_unbounded:
        require_no_contradiction(model)
    if name in CONIC_SOLVERS:
        solution = finish(model, name, attempt_declared(model, kind, name, budget), budget)
    else:
        solution = finish_from(model, name, *run_engine(model, name, start, budget), budget)
    return _certified(solution, budget, allow_indefinite)


def _solve_as_written(
    declared: Problem | Formulation | cp.Problem | LagrangeDual,
    name: str | None,
    start: Solution | PlainSolution | None,
    budget: Budget,
) -> Solution | PlainSolution:
    """On an engine if its dual allows, and else as a cone program."""
    program = plain_problem(declared)
    earlier = getattr(start, "_standard", None) or start

    def run(form: Problem) -> Solution:
        is_narrow = form.standard_dual.block_of[-1] < WARM_BLOCKS
        warm = earlier if isinstance(earlier, Solution) and earlier.problem.size == form.size and is_narrow else None
        return _solve_standard(form, name or engine_for(form), "", warm, budget)

    obstacle = None
    if name in ENGINES or (name is None and _rows_of(declared) > CLASSROOM_ROWS):
        from svmqp.pipeline.as_read import solve_as_read

        try:
            return solve_as_read(declared if program is None else program, run, budget)
        except SvmqpError as error:
            if name or (budget.expired and isinstance(error, NotCertifiedError)):
                raise
            obstacle = error
    try:
        if not isinstance(declared, Problem | Formulation):
            return solve_plain(program, name, budget)
        (declared if isinstance(declared, Problem) else declared.problem)._require_definite()
        formulation = declared if isinstance(declared, Formulation) else declaration_of(declared)
        return solve_extended(formulation, name or "clarabel", budget)
    except TooLargeError as error:
        if obstacle is None:
            raise
        if isinstance(obstacle, NotCertifiedError):
            raise obstacle from None
        limit = f"As a cone program it may have {error.limit:,} {error.unit}, and it has {error.size:,}."
        raise TooLargeError(f"{obstacle} {limit}", error.size, error.limit, error.unit) from None


def _rows_of(declared: Problem | Formulation | cp.Problem | LagrangeDual) -> int:
    """Of a model or, in a plain problem, of its longest array. A derived dual counts as small."""
    if isinstance(declared, Problem | Formulation):
        return (declared if isinstance(declared, Problem) else declared.problem).size
    constants = [] if isinstance(declared, LagrangeDual) else declared.constants() + declared.parameters()
    return max((max(constant.shape, default=1) for constant in constants), default=0)


def as_memory_limit(memory_limit: float) -> float:
    if as_number(memory_limit, "memory_limit") < LEAST_MEMORY:
        raise InputError(f"memory_limit is in bytes and must be at least {LEAST_MEMORY:g}, but it is {memory_limit!r}.")
    return float(memory_limit)


def _as_step_limit(max_iter: object) -> float:
    if max_iter is None:
        return math.inf
    if not isinstance(max_iter, Integral) or max_iter < 0:
        raise InputError(f"max_iter must be a whole number ≥ 0, or None for no limit, but it is {max_iter!r}.")
    return int(max_iter)


def _checked(problem: object, start: object) -> Problem:
    if not isinstance(problem, Problem):
        raise InputError(
            f"solve needs a problem, such as SoftMargin(X, y), its primal() or dual(), or a cvxpy.Problem, "
            f"but got {type(problem).__name__}."
        )
    if start is not None and not (
        isinstance(start, Solution) and start._declared_coef.shape == problem._decision_shape
    ):
        raise InputError(f"start must be a Solution of a problem with the same {problem.size} rows.")
    return problem._in_fractions(float) if problem.X.dtype == object else problem  # type: ignore[arg-type]


def _certified(solution: Solution, budget: Budget, allow_indefinite: bool) -> Solution:
    """The solution if it keeps the promise, and else the error that says why not."""
    certificate = solution.certificate
    if certificate.optimal:
        return solution
    problem = solution.problem
    eigenvalue = None if budget.expired else problem.gram.definiteness_on(solution.support).negative_eigenvalue
    if eigenvalue is not None and not allow_indefinite:
        problem._require_definite(eigenvalue)
    is_kkt_point = not certificate.violations and certificate.rounding <= ROUNDING_LIMIT
    if is_kkt_point and allow_indefinite and (eigenvalue or problem.gram.definiteness.negative_eigenvalue):
        return solution

    def failure(cause: Literal["time", "iterations", "rounding", "indefinite"], message: str) -> NotCertifiedError:
        return NotCertifiedError(f"{message} The best answer so far is in error.solution.", solution, cause)

    gap = f"a relative gap of {certificate.gap:.1e}"
    if budget.is_out_of_iterations:
        raise failure(
            "iterations",
            f"max_iter = {budget.iterations} steps ended at {gap}. Raise it, or continue with start=error.solution.",
        )
    if budget.expired:
        raise failure(
            "time",
            f"the time limit of {budget.seconds:g} s ran out at {gap}. "
            "Raise time_limit, or continue with start=error.solution.",
        )
    if eigenvalue is not None:
        raise failure(
            "indefinite",
            "the kernel is indefinite, and SMO found no KKT point: the objective may fall without end. "
            "Use kernels.Clipped(kernel), or a bounded problem such as SoftMargin.",
        )
    broken = "".join(f", {violation}" for violation in certificate.violations)
    unproven = f"rounding alone could explain {certificate.rounding:.1e} (the limit is {ROUNDING_LIMIT:g})"
    if certificate.rounding <= ROUNDING_LIMIT and certificate.w_error:
        unproven = f"w is proven only to within {certificate.w_error:.1e} (the limit is {W_LIMIT:g})"
    raise failure(
        "rounding",
        f"float64 cannot settle this problem: it ends at {gap}{broken}, and {unproven}. {remedy_for_rounding(problem)}",
    )
