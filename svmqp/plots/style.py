"""The colours, lines, words and numbers that all pictures share."""

from collections.abc import Iterable, Sequence
from numbers import Real
from typing import Any, TypeAlias

from svmqp.kernels import Clipped, Kernel, Product, Scaled, Sum
from svmqp.problems import Problem

# Keyword arguments for Matplotlib.
Style: TypeAlias = dict[str, Any]

# From Okabe and Ito's palette, which stays distinct under every common colour blindness.
BLUE, VERMILION, GREEN, ORANGE = "#0072B2", "#D55E00", "#009E73", "#E69F00"
COLOURS = (BLUE, VERMILION, GREEN, ORANGE, "#CC79A7", "#56B4E9")
DASHES = ("-", "--", "-.", ":")
INK, GREY = "#1A1A1A", "#777777"
BOUNDARY: Style = {"color": INK, "linewidth": 1.8, "linestyle": "-"}
MARGIN: Style = {"color": INK, "linewidth": 1.0, "linestyle": "--"}
# Lines at this zorder cover all points but the free ones, so that no crowd hides them.
ABOVE_MOST = 4.5
SYMBOLS = {"nu": "ν", "epsilon": "ε", "gamma": "γ"}


def title_of(problem: Problem, *remarks: str, name: str = "") -> str:
    """The model, or the estimator's `name`, with its parameters, any remarks that are not empty, and its kernel."""
    phrases = [name or type(problem).__name__, *_settings(problem, problem._shown_parameters)]
    if (loss := getattr(problem, "loss", None)) not in (None, "hinge"):
        phrases.append(str(loss).replace("squared_hinge", "squared hinge"))
    if not (problem.intercept or name):
        phrases.append("no intercept")
    return with_kernel(", ".join([*phrases, *filter(None, remarks)]), problem.kernel)


def with_kernel(title: str, kernel: Kernel) -> str:
    """A kernel with parameters gets a line of its own."""
    if isinstance(kernel, Sum | Product | Scaled):
        return f"{title}\n{kernel!r}"
    inner = kernel.kernel if isinstance(kernel, Clipped) else kernel
    name = "clipped " * (inner is not kernel) + f"{type(inner).__name__} kernel"
    settings = ", ".join(_settings(inner, ("degree", "gamma", "coef0")))
    return f"{title}\n{name}, {settings}" if settings else f"{title}, {name}"


def _settings(owner: Problem | Kernel, names: Iterable[str]) -> list[str]:
    values = {SYMBOLS.get(name, name): getattr(owner, name, None) for name in names}
    return [f"{name} = {float(value):.4g}" for name, value in values.items() if isinstance(value, Real)]


def feature_names(given: Sequence[object] | None, width: int) -> list[str]:
    if given:
        return [*map(str, given)]
    return [f"x{subscript(k + 1)}" for k in range(width)] if width > 1 else ["x"]


def subscript(index: int) -> str:
    return str(index).translate(str.maketrans("0123456789", "₀₁₂₃₄₅₆₇₈₉"))


def number(value: float, digits: int = 3) -> str:
    return f"{value + 0.0:.{digits}g}".replace("-", "−")
