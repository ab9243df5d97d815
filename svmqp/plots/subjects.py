"""What a picture may be given, and the names that it shows."""

from __future__ import annotations

from typing import Any, TypeAlias

from svmqp.errors import InputError
from svmqp.formulation import Formulation
from svmqp.kernels import Clipped, Kernel
from svmqp.pipeline import solve
from svmqp.problems import Problem, Regression
from svmqp.solution import Solution

Subject: TypeAlias = Solution | Problem | Formulation
SYMBOLS = {"nu": "ν", "epsilon": "ε", "gamma": "γ"}
KERNEL_PARAMETERS = ("degree", "gamma", "coef0")


def problem_of(subject: Any, picture: str) -> Problem:
    if isinstance(subject, Formulation) and subject.is_extended:
        raise InputError(f"{picture} draws the built-in models, and this formulation is extended. Pass its .problem.")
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


def title_of(solution: Solution) -> str:
    problem = solution.problem
    settings = _settings(problem, problem.parameters) + ["squared hinge"] * problem.standard_dual.has_ridge
    remarks = ["w = 0"] * (not solution.optimum.squared_norm) + ["NOT certified"] * (not solution.certificate.optimal)
    return with_kernel(", ".join([type(problem).__name__, *settings, *remarks]), problem.kernel)


def with_kernel(title: str, kernel: Kernel) -> str:
    """A kernel with parameters gets a line of its own, so that the title fits over narrow Axes."""
    inner = kernel.kernel if isinstance(kernel, Clipped) else kernel
    name = "clipped " * (inner is not kernel) + f"{type(inner).__name__} kernel"
    settings = _settings(inner, KERNEL_PARAMETERS)
    return title + ("\n" if settings else ", ") + ", ".join([name, *settings])


def _settings(owner: Problem | Kernel, names: tuple[str, ...]) -> list[str]:
    return [f"{SYMBOLS.get(name, name)} = {float(getattr(owner, name)):.4g}" for name in names if hasattr(owner, name)]


def feature_name(problem: Problem, column: int) -> str:
    if problem.feature_names:
        return str(problem.feature_names[column])
    return f"x{subscript(column + 1)}" if problem.X.shape[1] > 1 else "x"


def subscript(number: int) -> str:
    return str(number).translate(str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉"))
