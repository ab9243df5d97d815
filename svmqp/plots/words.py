"""The titles, names and numbers that pictures show."""

from __future__ import annotations

from fractions import Fraction
from numbers import Real
from typing import Any, TypeAlias

from svmqp.kernels import Clipped, Kernel, Product, Scaled, Sum
from svmqp.problems import Problem

# Lines of phrases, which a panel joins with commas where it has the room.
Title: TypeAlias = list[list[str]]
SYMBOLS = {"nu": "ν", "epsilon": "ε", "gamma": "γ"}
KERNEL_PARAMETERS = ("degree", "gamma", "coef0")
# A value within rounding of a fraction with a denominator up to this is shown as that fraction.
LARGEST_DENOMINATOR = 30


def title_of(problem: Problem, *remarks: str, name: str = "") -> Title:
    """The model, or the estimator's `name`, with its parameters and its kernel."""
    settings = _settings(problem, problem.shown_parameters)
    if (loss := getattr(problem, "loss", None)) not in (None, "hinge"):
        settings.append(loss.replace("_", " ") if isinstance(loss, str) else repr(loss))
    settings += ["no intercept"] * (not problem.intercept and not name)
    return with_kernel([name or type(problem).__name__, *settings, *remarks], problem.kernel)


def with_kernel(phrases: list[str], kernel: Kernel) -> Title:
    """A title's lines. A kernel with parameters gets a line of its own."""
    if isinstance(kernel, Sum | Product | Scaled):
        return [phrases, [repr(kernel)]]
    inner = kernel.kernel if isinstance(kernel, Clipped) else kernel
    name = "clipped " * (inner is not kernel) + f"{type(inner).__name__} kernel"
    settings = _settings(inner, KERNEL_PARAMETERS)
    return [phrases, [name, *settings]] if settings else [[*phrases, name]]


def _settings(owner: Problem | Kernel, names: tuple[str, ...]) -> list[str]:
    values = {SYMBOLS.get(name, name): getattr(owner, name, None) for name in names}
    return [f"{name} = {float(value):.4g}" for name, value in values.items() if isinstance(value, Real)]


def feature_name(names: tuple[Any, ...] | None, column: int, width: int) -> str:
    if names:
        return str(names[column])
    return f"x{subscript(column + 1)}" if width > 1 else "x"


def subscript(index: int) -> str:
    return str(index).translate(str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉"))


def number(value: float) -> str:
    return f"{value + 0.0:.3g}".replace("-", "−")


def fraction_or_number(value: float) -> str:
    fraction = Fraction(value).limit_denominator(LARGEST_DENOMINATOR)
    is_simple = abs(value) < 100 and abs(fraction - value) <= 1e-12 * abs(value)
    return str(fraction).replace("-", "−") if is_simple else number(value)
