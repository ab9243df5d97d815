"""The titles, names and numbers that pictures show."""

from __future__ import annotations

from fractions import Fraction

import numpy as np

from svmqp.kernels import Clipped, Kernel
from svmqp.problems import Problem
from svmqp.solution import Solution

SYMBOLS = {"nu": "ν", "epsilon": "ε", "gamma": "γ"}
KERNEL_PARAMETERS = ("degree", "gamma", "coef0")
# A value within rounding of a fraction with a denominator up to this is shown as that fraction.
LARGEST_DENOMINATOR = 30


def title_of(solution: Solution) -> list[list[str]]:
    problem = solution.problem
    settings = _settings(problem, problem.parameters)
    if (loss := getattr(problem, "loss", "hinge")) != "hinge":
        settings.append(loss.replace("_", " ") if isinstance(loss, str) else repr(loss))
    remarks = ["w = 0"] * is_flat(solution) + ["NOT certified"] * (not solution.certificate.optimal)
    return with_kernel([type(problem).__name__, *settings, *remarks], problem.kernel)


def is_flat(solution: Solution) -> bool:
    """Whether w = 0, so that any differences in f are only rounding."""
    return solution.margin_width == np.inf


def with_kernel(phrases: list[str], kernel: Kernel) -> list[list[str]]:
    """A title's lines. A kernel with parameters gets a line of its own."""
    inner = kernel.kernel if isinstance(kernel, Clipped) else kernel
    name = "clipped " * (inner is not kernel) + f"{type(inner).__name__} kernel"
    settings = _settings(inner, KERNEL_PARAMETERS)
    return [phrases, [name, *settings]] if settings else [[*phrases, name]]


def _settings(owner: Problem | Kernel, names: tuple[str, ...]) -> list[str]:
    return [f"{SYMBOLS.get(name, name)} = {float(getattr(owner, name)):.4g}" for name in names if hasattr(owner, name)]


def feature_name(problem: Problem, column: int) -> str:
    if problem.feature_names:
        return str(problem.feature_names[column])
    return f"x{subscript(column + 1)}" if problem.X.shape[1] > 1 else "x"


def subscript(index: int) -> str:
    return str(index).translate(str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉"))


def number(value: float) -> str:
    return f"{value + 0.0:.3g}".replace("-", "−")


def fraction_or_number(value: float) -> str:
    fraction = Fraction(value).limit_denominator(LARGEST_DENOMINATOR)
    is_simple = abs(value) < 100 and abs(fraction - value) <= 1e-12 * abs(value)
    return str(fraction).replace("-", "−") if is_simple else number(value)
