"""Solving an estimator's problems, here or through joblib, and keeping only what a fitted model needs."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, TypeVar

import numpy as np
from joblib import Parallel, delayed, effective_n_jobs

from svmqp.errors import InputError, NotCertifiedError, NotSeparableError, SvmqpError
from svmqp.estimators.advice import not_separable, reworded
from svmqp.gram.choice import LIFTED_FEATURES
from svmqp.gram.expansion import Expansion
from svmqp.inputs import Floats, Indices, Lent, Mask, Matrix
from svmqp.kernels import Kernel
from svmqp.pipeline.solution import Solution
from svmqp.pipeline.solving import solve
from svmqp.problems import Classification, Problem, SoftMargin
from svmqp.qp.certificate import Certificate
from svmqp.runtime import own_threads
from svmqp.solvers.table import engine_for

Item = TypeVar("Item")
# A batch is faster up to the first of these sizes and, if there are problems for several threads, up to the second.
LARGEST_ALONE, LARGEST_TOGETHER = 700, 1500
# A classifier's f is 0 if it is this small beside its size at the support vectors: a few dozen roundings.
TIE = 1e-14


@dataclass(frozen=True, eq=False)
class Model:
    """How an estimator solves: `kind` is called as a problem's class is, with `settings`. It pickles."""

    kind: Callable[..., Problem]
    settings: dict[str, Any]
    max_iter: int | None = None
    verbose: bool = False

    def problem(self, X: Matrix, subproblem: Subproblem, kernel: Kernel) -> Problem:
        data = (Lent(X),) if subproblem.targets is None else (Lent(X), subproblem.targets)
        return self.kind(*data, kernel=kernel, sample_weight=subproblem.weights, **self.settings)

    def answer(self, problem: Problem, subproblem: Subproblem) -> Answer:
        try:
            return Answer.of(self.solve(problem), subproblem)
        except NotCertifiedError as error:
            if error.cause != "iterations":
                raise
            return Answer.of(error.solution, subproblem, has_stopped_early=True)

    def solve(self, problem: Problem) -> Solution:
        return solve(problem, engine_for(problem), allow_indefinite=True, max_iter=self.max_iter, progress=self.verbose)


@dataclass(frozen=True, eq=False)
class Subproblem:
    """The training `rows` of one problem, with their targets and weights. A row of no weight is held out."""

    rows: Indices
    targets: Floats | None
    weights: Floats
    name: str = ""
    labels: tuple[Any, Any] = (-1, 1)  # what the targets −1 and +1 stand for
    wants_decision: bool = False

    def data(self, X: Matrix, kernel: Kernel) -> Matrix:
        if len(self.rows) == X.shape[0]:
            return X
        return X[np.ix_(self.rows, self.rows)] if kernel.takes_gram else X[self.rows]


@dataclass(frozen=True, eq=False)
class Plane:
    """f = (φ(x) − centre)·w + intercept, where φ is the kernel's feature map."""

    w: Floats
    centre: Floats
    intercept: float


@dataclass(frozen=True, eq=False)
class Answer:
    """f = Σ coef · K(support, ·) + b. With explicit features it is also `plane`.

    `support` counts rows of the whole training set, and `is_bounded` has an entry for each of those.
    """

    support: Indices
    coef: Floats
    is_bounded: Mask
    b: float
    certificate: Certificate
    iterations: int = 1
    has_stopped_early: bool = False
    tolerance: float = 0.0  # how close to 0 f must be to be called 0
    plane: Plane | None = None
    decision: Floats | None = None  # f at the subproblem's rows, if it wants them

    @classmethod
    def of(cls, solution: Solution, subproblem: Subproblem, has_stopped_early: bool = False) -> Answer:
        support = solution.support
        return cls(
            support=subproblem.rows[support],
            coef=solution.dual_coef[support],
            is_bounded=solution.categories[support] == "bounded",
            b=solution.b,
            certificate=solution.certificate,
            # A start that is already optimal still takes one pass to confirm.
            iterations=max(solution.raw.iterations, not has_stopped_early),
            has_stopped_early=has_stopped_early,
            tolerance=_tolerance(solution),
            plane=_plane(solution),
            decision=solution.decision if subproblem.wants_decision else None,
        )


def solve_all(
    model: Model, kernel: Kernel, X: Matrix, subproblems: Sequence[Subproblem], n_jobs: int | None = 1
) -> list[Answer]:
    """The answers, in order. Each problem's rows are copied only when its turn comes."""
    settled = _solve_small(model, kernel, X, subproblems, n_jobs)
    others = [each for k, each in enumerate(subproblems) if k not in settled]
    rest = iter(_solve_each(model, kernel, X, others, n_jobs, len(settled)))
    return [settled.get(k) or next(rest) for k in range(len(subproblems))]


def _solve_small(
    model: Model, kernel: Kernel, X: Matrix, subproblems: Sequence[Subproblem], n_jobs: int | None
) -> dict[int, Answer]:
    """By their places, the answers to those that are small soft margins on a kernel that is semidefinite by theory."""
    is_plain = (
        type(model) is Model and model.kind is SoftMargin and model.settings.keys() == {"C"} and model.max_iter is None
    )
    if not (is_plain and kernel.is_always_semidefinite):
        return {}
    largest = LARGEST_TOGETHER if len(subproblems) > 2 else LARGEST_ALONE
    places = [k for k, each in enumerate(subproblems) if len(each.rows) <= largest and not each.wants_decision]
    if not places or kernel.feature_count(X.shape[1]) <= LIFTED_FEATURES:
        return {}
    workers = min(effective_n_jobs(n_jobs), len(places))
    shares = [{k: subproblems[k] for k in places[first::workers]} for first in range(workers)]
    if workers == 1:
        return _solve_together(model.settings["C"], kernel, X, shares[0])
    parts = Parallel(workers)(delayed(_solve_together)(model.settings["C"], kernel, X, share) for share in shares)
    return {k: answer for part in parts for k, answer in part.items()}


def _solve_together(C: float, kernel: Kernel, X: Matrix, subproblems: dict[int, Subproblem]) -> dict[int, Answer]:
    from svmqp.pipeline.batches import solve_batch

    if (gram := kernel.gram(X)).centred() is not gram:
        return {}  # it is nearly constant, and each problem must centre it for itself
    places, small, answers = list(subproblems), list(subproblems.values()), {}
    rows, signs, weights = (
        np.concatenate([getattr(each, name) for each in small]) for name in ("rows", "targets", "weights")
    )
    sizes, caps = np.array([len(each.rows) for each in small]), C * weights
    with own_threads(), np.errstate(all="ignore"):
        for stack in solve_batch(gram, sizes, rows, signs.astype(float), caps):
            used = stack.beta != 0
            ends = np.cumsum(np.count_nonzero(used, axis=1)).tolist()
            support, coef, is_bounded = stack.rows[used], stack.beta[used], stack.is_bounded[used]
            figures = (
                part.tolist() for part in (stack.members, stack.b, np.maximum(stack.steps, 1), _tie(stack.largest_f))
            )
            for span, certificate, member, b, steps, tolerance in zip(
                map(slice, [0, *ends], ends), stack.certificates, *figures, strict=True
            ):
                if certificate:
                    answers[places[member]] = Answer(
                        support[span], coef[span], is_bounded[span], b, certificate, steps, tolerance=tolerance
                    )
    return answers


def _solve_each(
    model: Model, kernel: Kernel, X: Matrix, subproblems: Sequence[Subproblem], n_jobs: int | None, done: int
) -> list[Answer]:
    waiting = with_progress(subproblems, "solving", model.verbose, done)
    jobs = ((model, kernel, subproblem.data(X, kernel), subproblem, X.shape[0]) for subproblem in waiting)
    try:
        if len(subproblems) > 1 and effective_n_jobs(n_jobs) > 1:
            return list(Parallel(n_jobs)(delayed(_solve)(*job) for job in jobs))
        # One after another, sharing one pool: small solves hold the GIL too much to gain from a thread each.
        with own_threads():
            return [_solve(*job) for job in jobs]
    except InputError as error:
        if not error.rows:
            raise
        failure = error
    # The kernel named rows as one problem counts them. On all the data it names the training rows.
    kernel.gram(X)
    raise failure


def with_progress(items: Sequence[Item], activity: str, verbose: bool, done: int = 0) -> Iterable[Item]:
    if not verbose:
        return items
    from tqdm import tqdm

    return tqdm(items, desc=activity, unit="problem", initial=done, total=done + len(items))  # type: ignore[no-any-return]


def _solve(model: Model, kernel: Kernel, X: Matrix, subproblem: Subproblem, training_rows: int) -> Answer:
    problem = None
    try:
        problem = model.problem(X, subproblem, kernel)
        return model.answer(problem, subproblem)
    except NotSeparableError as error:
        raise reworded(not_separable(error.witness, subproblem, training_rows), problem, subproblem.name) from None
    except SvmqpError as error:
        raise reworded(error, problem, subproblem.name) from None


def _tolerance(solution: Solution) -> float:
    """A point on a boundary must not fall on the side that rounding picks, which differs between dense and sparse."""
    if not isinstance(solution.problem, Classification):
        return solution.boundary_tolerance
    return float(_tie(np.abs(solution.decision[solution.support]).max(initial=0)))


def _tie(largest_f: Floats) -> Floats:
    return TIE * np.minimum(largest_f, 1)


def _plane(solution: Solution) -> Plane | None:
    if not len(solution.declared_w) or not isinstance(function := solution.predictor, Expansion):
        return None
    return Plane(function.coef, function.centre, float(function.constant))
