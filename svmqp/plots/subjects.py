"""What a picture may be given."""

from __future__ import annotations

from typing import Any, TypeAlias

from svmqp.errors import InputError
from svmqp.formulation import Formulation
from svmqp.pipeline import solve
from svmqp.pipeline.extended_solution import ExtendedSolution
from svmqp.problems import Problem, Regression
from svmqp.solution import Solution

Subject: TypeAlias = Solution | Problem | Formulation


def problem_of(subject: Any, picture: str) -> Problem:
    if isinstance(subject, ExtendedSolution) or (isinstance(subject, Formulation) and subject.is_extended):
        raise InputError(f"{picture} draws the built-in models, and this formulation is extended.")
    if not isinstance(subject, Subject):
        raise InputError(
            f"{picture} needs a Solution or a problem, such as SoftMargin(X, y), but got {type(subject).__name__}."
            + " Pass its .problem." * hasattr(subject, "problem")
        )
    return subject if isinstance(subject, Problem) else subject.problem


def solution_of(subject: Subject, picture: str) -> Solution:
    problem_of(subject, picture)
    solution = subject if isinstance(subject, Solution) else solve(subject)
    assert isinstance(solution, Solution)
    return solution


def refuse_regression(subject: Subject, picture: str) -> None:
    if isinstance(problem_of(subject, picture), Regression):
        raise InputError(f"regression separates nothing, so {picture} has nothing to draw. Use plots.tube.")
