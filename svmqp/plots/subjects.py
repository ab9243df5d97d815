"""What a picture may be given."""

from __future__ import annotations

from typing import Any, TypeAlias

from svmqp.analysis.fitted import is_estimator
from svmqp.analysis.fitted.adapters import SolvedPart
from svmqp.errors import InputError
from svmqp.inputs import Data
from svmqp.pipeline import solve
from svmqp.pipeline.extended_solution import ExtendedSolution
from svmqp.pipeline.solution import Solution
from svmqp.plots.adapted import Adapted
from svmqp.plots.fits import Fit, fit_of_solution
from svmqp.plots.fitted import Fitted
from svmqp.problems import Multiclass, Problem, Regression
from svmqp.problems.formulation import Formulation

Model: TypeAlias = Solution | Problem | Formulation
# A model, or an estimator, which no type describes.
Subject: TypeAlias = Any


def read(picture: str, subject: Subject, X: Data, y: Data, sample_weight: Data, part: int | None) -> Model | Fitted:
    """A model as it is, or an estimator together with its data."""
    if is_estimator(subject):
        if X is None:
            raise InputError(f"a {type(subject).__name__} is drawn with its data. Pass the X and y that fit was given.")
        fitted = Fitted.of(subject, X, y, sample_weight, part)
        return Adapted(subject, X, y, fitted.parts) if isinstance(fitted.parts[0], SolvedPart) else fitted
    problem_of(subject, picture)
    if not (X is None and y is None and sample_weight is None and part is None):
        raise InputError(
            f"a {type(subject).__name__} holds its own data, so {picture} takes no X, y, sample_weight or part with "
            "it. Options such as ax= are given by name."
        )
    return subject  # type: ignore[no-any-return]


def problem_of(subject: Subject, picture: str) -> Problem:
    if isinstance(subject, Fitted):
        return subject.only_part(picture).problem
    if not isinstance(subject, Model):
        raise InputError(
            f"{picture} needs a Solution or a problem, such as SoftMargin(X, y), but got {type(subject).__name__}."
            + " Pass its .problem." * hasattr(subject, "problem")
        )
    return subject if isinstance(subject, Problem) else subject.problem


def has_many_functions(subject: Model | Fitted) -> bool:
    if isinstance(subject, Fitted) and len(subject.parts) > 1:
        return True
    return isinstance(problem_of(subject, "boundary"), Multiclass)


def is_extension(subject: Model | Fitted) -> bool:
    """Whether the subject says more than its problem does."""
    if isinstance(subject, Adapted):
        return is_extension(subject.solutions[0])
    if isinstance(subject, ExtendedSolution):
        return subject.is_extended or subject.problem.is_standard
    return isinstance(subject, Formulation) and (subject.is_extended or subject.problem.is_standard > subject.is_stock)


def stock_problem_of(subject: Subject, picture: str) -> Problem:
    """For a picture that solves the problem anew, or that rests on the stock KKT conditions."""
    problem = problem_of(subject, picture)
    problem.require_standard(picture)
    if is_extension(subject):
        raise InputError(
            f"{picture} draws the stock models, and this formulation is extended or written by hand. "
            "Use plots.boundary, tube or multipliers, which draw its own answer."
        )
    return problem


def solution_of(subject: Model | Fitted, picture: str) -> Solution:
    """The optimum, unless a Solution is given."""
    if isinstance(subject, Solution):
        return subject
    solution = solve(problem_of(subject, picture) if isinstance(subject, Fitted) else subject)
    assert isinstance(solution, Solution)
    return solution


def fit_of(subject: Model | Fitted, picture: str) -> Fit:
    if not isinstance(subject, Fitted) and isinstance(problem := problem_of(subject, picture), Multiclass):
        raise InputError(f"{picture} draws one function, and {type(problem).__name__} has several. Use plots.boundary.")
    return subject.fit(picture) if isinstance(subject, Fitted) else fit_of_solution(solution_of(subject, picture))


def refuse_regression(subject: Model | Fitted, picture: str) -> None:
    if isinstance(problem_of(subject, picture), Regression):
        raise InputError(f"regression separates nothing, so {picture} has nothing to draw. Use plots.tube.")
