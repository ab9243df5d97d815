"""Solving an estimator's problems, here or through joblib, and keeping only what a fitted model needs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple, TypeAlias, TypeVar, cast

import numpy as np
from joblib import Parallel, delayed, effective_n_jobs

from svmqp.analysis.class_pairs import Subproblem, on_rows
from svmqp.errors import InputError, NotCertifiedError, NotSeparableError, SvmqpError, Witness
from svmqp.estimators.advice import reworded
from svmqp.gram.expansion import Expansion
from svmqp.inputs import Array, Floats, Indices, Lent, Mask, Matrix, frozen
from svmqp.kernels import Kernel
from svmqp.kernels.base import LIFTED_FEATURES
from svmqp.pipeline.engines import engine_for
from svmqp.pipeline.solution import Solution
from svmqp.pipeline.solving import solve
from svmqp.problems import Classification, Problem, SoftMargin
from svmqp.qp.certificate import TOLERANCE, Certificate
from svmqp.runtime import own_threads

Result = TypeVar("Result")
Predictor: TypeAlias = Callable[[Matrix], Floats]
# A batch is faster up to the first of these sizes and, if there are problems for several threads, up to the last.
# The second holds up to this C, where pair steps alone converge fast. It also spares a first fit the float32 loops.
LARGEST_ALONE, LARGEST_EASY, LARGEST_TOGETHER = 700, 1024, 1700
EASY_C = 3
# A classifier's f is 0 if it is this small beside its size at the support vectors: a few dozen roundings.
TIE = 1e-14
NO_ROWS = np.zeros(0, np.intp)


class Answer(NamedTuple):
    """f = Σ coef · K(support, ·) + b. `support` and `bounded` count rows of the whole training set.

    Where that sum in float64 is not the function that was certified, `predictor` is, on the problem's `rows`.
    """

    certificate: Certificate
    b: float
    support: Indices
    coef: Array
    bounded: Indices
    iterations: int = 1
    tolerance: float = 0.0  # how close to 0 f must be to be called 0
    has_stopped_early: bool = False
    predictor: Predictor | None = None
    rows: Indices | None = None


@dataclass(eq=False)
class Model:
    """How an estimator solves: `kind` is called as a problem's class is, with `settings`. It pickles."""

    kind: Callable[..., Problem]
    settings: dict[str, object]
    max_iter: int | None = None
    verbose: bool = False
    time_limit: float | None = None

    def problem(self, X: Matrix, subproblem: Subproblem, kernel: Kernel) -> Problem:
        return self.kind(Lent(X), subproblem.targets, kernel=kernel, sample_weight=subproblem.weights, **self.settings)

    def solve(self, problem: Problem, subproblem: Subproblem) -> tuple[Solution, bool]:
        """The solution, and whether it stopped at `max_iter`."""
        solver = engine_for(problem) if problem.is_standard else None
        try:
            return solve(problem, solver, allow_indefinite=True, max_iter=self.max_iter, progress=self.verbose), False
        except NotCertifiedError as error:
            if error.cause != "iterations":
                raise
            return error.solution, True

    def answer(self, problem: Problem, subproblem: Subproblem) -> Answer:
        solution, has_stopped_early = self.solve(problem, subproblem)
        support = solution.support
        # A point on a boundary must not fall on the side that rounding picks, which differs between dense and sparse.
        largest_f = np.abs(solution.decision[support]).max(initial=0)
        return Answer(
            solution.certificate,
            solution.b,
            subproblem.rows[support],
            solution.dual_coef[support],
            subproblem.rows[solution.categories == "bounded"],
            # A start that is already optimal still takes one pass to confirm.
            max(solution.raw.iterations, not has_stopped_early),
            TIE * min(largest_f, 1) if isinstance(problem, Classification) else solution._boundary_tolerance,
            has_stopped_early,
            None if _is_plain_sum(solution) else solution.predictor,
            subproblem.rows,
        )


def _is_plain_sum(solution: Solution) -> bool:
    """Whether the predictor is Σ dual_coef · K + b, so that the problems can share their kernel values."""
    predictor, coef = solution.predictor, solution.dual_coef
    if not isinstance(predictor, Expansion) or predictor.points is None:
        return False
    if not solution.problem.kernel.takes_gram:
        return True
    # Clipping a Gram matrix projects the coefficients, which spreads them over all the rows.
    change = np.bincount(predictor.points, predictor.coef, len(coef)) - coef
    return bool(np.abs(change).sum() <= TOLERANCE * np.abs(coef).sum())


def solve_all(
    model: Model, kernel: Kernel, X: Matrix, subproblems: Sequence[Subproblem], n_jobs: int | None = 1
) -> dict[Subproblem, Answer]:
    """Each subproblem's answer. Its rows are copied only when its turn comes."""
    answers = _solve_small(model, kernel, X, subproblems, n_jobs)
    others = [each for each in subproblems if each not in answers]
    if not others and not model.verbose:
        return answers
    waiting = with_progress(others, "solving", model.verbose, len(answers))
    jobs = ((model, kernel, on_rows(X, kernel.takes_gram, each.rows), each, X.shape[0]) for each in waiting)
    try:
        return answers | dict(zip(others, run_jobs(_solve, jobs, n_jobs if len(others) > 1 else 1), strict=True))
    except InputError as error:
        if error.rows:
            kernel._gram(X)  # it named rows as one problem counts them, and on all the data it names training rows
        raise


def run_jobs(function: Callable[..., Result], jobs: Iterable[tuple[object, ...]], n_jobs: int | None) -> list[Result]:
    if effective_n_jobs(n_jobs) > 1:
        return list(Parallel(n_jobs)(delayed(function)(*job) for job in jobs))
    # One after another, sharing one pool: small solves hold the GIL too much to gain from a thread each.
    with own_threads():
        return [function(*job) for job in jobs]


def with_progress(items: Sequence[Subproblem], activity: str, verbose: bool, done: int = 0) -> Iterable[Subproblem]:
    if verbose:
        from tqdm import tqdm

        items = tqdm(items, desc=activity, unit="problem", initial=done, total=done + len(items))
    return items


def _solve(model: Model, kernel: Kernel, X: Matrix, subproblem: Subproblem, training_rows: int) -> Answer:
    problem = None
    try:
        problem = model.problem(X, subproblem, kernel)
        return model.answer(problem, subproblem)
    except SvmqpError as error:
        failure = error
    if isinstance(failure, NotSeparableError):
        weights, signs = np.zeros((2, training_rows))
        weights[subproblem.rows] = failure.witness.weights
        signs[subproblem.rows] = subproblem.targets
        witness = Witness(frozen(weights), failure.witness.exact)
        failure = NotSeparableError._of(witness, signs, subproblem.labels, remedy="Use a finite C")
    raise reworded(failure, problem, subproblem.name)


def _solve_small(
    model: Model, kernel: Kernel, X: Matrix, subproblems: Sequence[Subproblem], n_jobs: int | None
) -> dict[Subproblem, Answer]:
    """The answers to those that are small soft margins, on a kernel that is semidefinite by theory."""
    is_plain = model.kind is SoftMargin and model.max_iter is model.time_limit is None
    if not (is_plain and kernel.is_always_semidefinite) or kernel.feature_count(X.shape[1]) <= LIFTED_FEATURES:
        return {}
    C = cast(float, model.settings["C"])
    largest = LARGEST_TOGETHER if len(subproblems) > 2 else LARGEST_EASY if C <= EASY_C else LARGEST_ALONE
    if not (small := [each for each in subproblems if len(each.rows) <= largest]):
        return {}
    workers = min(effective_n_jobs(n_jobs), len(small))
    shares = [small[first::workers] for first in range(workers)]
    results = run_jobs(_solve_together, ((C, kernel, X, share) for share in shares), workers)
    return {share[k]: answer for share, answers in zip(shares, results, strict=True) for k, answer in answers.items()}


def _solve_together(C: float, kernel: Kernel, X: Matrix, small: Sequence[Subproblem]) -> dict[int, Answer]:
    """By their places, the answers that one batch certifies."""
    from svmqp.pipeline.batches import solve_batch

    if (gram := kernel._gram(X)).centred() is not gram:
        return {}  # it is nearly constant, and each problem must centre it for itself
    rows, signs, weights = map(
        np.concatenate, zip(*((each.rows, each.targets, each.weights) for each in small), strict=True)
    )
    answers: dict[int, Answer] = {}
    with own_threads(), np.errstate(all="ignore"):
        for stack in solve_batch(gram, X, np.array([len(each.rows) for each in small]), rows, 1.0 * signs, C * weights):
            is_used = stack.beta != 0
            parts = zip(
                stack.certificates,
                stack.b.tolist(),
                _by_problem(stack.rows, is_used),
                _by_problem(stack.beta, is_used),
                _by_problem(stack.rows, is_used & stack.is_bounded),
                np.maximum(stack.steps, 1).tolist(),
                (TIE * np.minimum(stack.largest_f, 1)).tolist(),
                strict=True,
            )
            answers |= {k: Answer(*part) for k, part in zip(stack.members.tolist(), parts, strict=True) if part[0]}
    return answers


def _by_problem(values: Array, is_chosen: Mask) -> list[Array]:
    chosen = values[is_chosen]
    return [chosen[start:stop] for start, stop in pairwise([0, *is_chosen.sum(axis=1).cumsum().tolist()])]
