"""Solving an estimator's problems, here or through joblib, and keeping only what a fitted model needs."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from joblib import Parallel, delayed, effective_n_jobs

from svmqp.errors import NotSeparableError, SvmqpError, Witness
from svmqp.gram.expansion import Expansion
from svmqp.inputs import Array, Floats, Indices, Lent, Matrix, frozen
from svmqp.kernels import Kernel
from svmqp.pipeline.solving import engine_for, solve
from svmqp.problems import Problem
from svmqp.qp.certificate import Certificate, name_rows
from svmqp.runtime import own_threads
from svmqp.solution import Solution

# Called as a problem's class is, with X, any targets, `kernel` and `sample_weight`. It pickles.
Model = Callable[..., Solution]


def solve_model(kind: Callable[..., Problem], *data: Any, **settings: Any) -> Solution:
    problem = kind(*data, **settings)
    return solve(problem, engine_for(problem), allow_indefinite=True)


@dataclass(frozen=True, eq=False)
class Subproblem:
    """The training `rows` that have weight in one problem, with their targets and weights."""

    rows: Indices
    targets: Floats | None
    weights: Floats
    name: str = ""

    def data(self, X: Matrix, kernel: Kernel) -> Matrix:
        if len(self.rows) == X.shape[0]:
            return X
        return X[np.ix_(self.rows, self.rows)] if kernel.takes_gram else X[self.rows]


@dataclass(frozen=True, eq=False)
class Answer:
    """f = Σ coef · K(support, ·) + b. With explicit features it is also `hyperplane` + `hyperplane_b`.

    `support` counts rows of the whole training set, and `categories` has an entry for each of those.
    """

    support: Indices
    coef: Floats
    categories: Array
    b: float
    certificate: Certificate
    iterations: int = 0
    tolerance: float = 0.0  # how close to 0 f must be to be called 0
    hyperplane: Expansion | None = None
    hyperplane_b: float = 0.0

    @classmethod
    def of(cls, solution: Solution, rows: Indices) -> Answer:
        support, hyperplane, hyperplane_b = solution.support, None, 0.0
        if isinstance(plane := solution.optimum.function, Expansion) and plane.centre is not None:
            predictor = solution.predictor
            hyperplane = Expansion.of_weights(plane.coef / predictor.scale, plane.centre, plane.kernel)
            hyperplane_b = predictor.intercept / predictor.scale
        return cls(
            support=rows[support],
            coef=solution.dual_coef[support],
            categories=solution.categories[support],
            b=solution.b,
            certificate=solution.certificate,
            iterations=solution.raw.iterations,
            tolerance=solution.boundary_tolerance,
            hyperplane=hyperplane,
            hyperplane_b=hyperplane_b,
        )


def solve_all(
    model: Model, kernel: Kernel, X: Matrix, subproblems: Sequence[Subproblem], n_jobs: int | None = 1
) -> list[Answer]:
    """The answers, in order. Each problem's rows are copied only when its turn comes."""
    jobs = ((model, kernel, subproblem.data(X, kernel), subproblem, X.shape[0]) for subproblem in subproblems)
    if len(subproblems) > 1 and effective_n_jobs(n_jobs) > 1:
        return list(Parallel(n_jobs)(delayed(_solve)(*job) for job in jobs))
    # One after another, sharing one pool: small solves hold the GIL too much to gain from a thread each.
    with own_threads():
        return [_solve(*job) for job in jobs]


def _solve(model: Model, kernel: Kernel, X: Matrix, subproblem: Subproblem, training_rows: int) -> Answer:
    data = (Lent(X),) if subproblem.targets is None else (Lent(X), subproblem.targets)
    try:
        return Answer.of(model(*data, kernel=kernel, sample_weight=subproblem.weights), subproblem.rows)
    except NotSeparableError as error:
        raise _in_training_rows(error.witness, subproblem, training_rows) from None
    except SvmqpError as error:
        if subproblem.name:
            error.args = (f"{subproblem.name}: {error}",)
        raise


def _in_training_rows(witness: Witness, subproblem: Subproblem, training_rows: int) -> NotSeparableError:
    weights = np.zeros(training_rows)
    weights[subproblem.rows] = witness.weights
    first, second = (
        name_rows(subproblem.rows[(witness.weights > 0) & (subproblem.targets == sign)].tolist()) for sign in (1, -1)
    )
    return NotSeparableError(
        f"{subproblem.name}: no hyperplane separates them, as the convex hull of {first} meets that of {second}"
        f"{'' if witness.exact else ', to within rounding'}. Use a finite C, or a kernel that separates them.",
        Witness(frozen(weights), witness.exact),
    )
