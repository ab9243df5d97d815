"""What every answer to a model has, whether in floats or in Fractions: the optimum, with its parts named."""

from __future__ import annotations

from dataclasses import Field, dataclass, field, fields
from functools import cached_property
from typing import Any

import numpy as np

from svmqp.gram.exact import binary_fraction
from svmqp.gram.expansion import support_of
from svmqp.inputs import Array, Indices, Mask, frozen
from svmqp.kernels import Linear
from svmqp.problems import Problem
from svmqp.problems.base import Offsets
from svmqp.qp.dual import CATEGORY_NAMES
from svmqp.qp.uniqueness import is_unique
from svmqp.runtime.saving import State, upgraded
from svmqp.solvers.rational import is_exactly_unique

# The members that only some models have: what each is, and which models have it.
MODEL_MEMBERS = {
    "C": ("The price of slack, given or found", "models with a C, and NuClassification"),
    "epsilon": ("The tube's half-width, given or found", "regression"),
    "rho": ("The margin ρ, by which w, b, α and ξ have been divided", "NuClassification"),
    "width_interval": ("Every optimal ρ or ε", "NuClassification and NuRegression"),
    "radius": ("The ball's radius R", "SVDD"),
    "squared_radius": ("R²", "SVDD"),
    "centre": ("The ball's centre", "SVDD with the linear kernel"),
}


class ReadOnly:
    """Keeps a frozen dataclass's arrays read-only. Its pickle holds its fields, and nothing derived from them.

    A field's metadata may give the name that it is "saved" under, or False. It may also name its "inner"
    class, which is then saved as a dict.
    """

    def __post_init__(self) -> None:
        for value in self.__dict__.values():
            frozen(value)

    def __getstate__(self) -> State:
        state = {}
        for name, each in self._saved_fields().items():
            value = getattr(self, each.name)
            state[name] = dict(vars(value)) if "inner" in each.metadata else value
        return state

    def __setstate__(self, state: State) -> None:
        state = {name.lstrip("_"): value for name, value in upgraded(self, state).items()}
        for name, each in self._saved_fields().items():
            if name in state:
                inner = each.metadata.get("inner")
                self.__dict__[each.name] = inner(**state[name]) if inner else state[name]
        self.__post_init__()

    def _saved_fields(self) -> dict[str, Field[object]]:
        """By their names in a pickle, which do not say whether a field is private."""
        named = {each.metadata.get("saved", each.name.lstrip("_")): each for each in fields(self)}  # type: ignore[arg-type]
        return {name: each for name, each in named.items() if name}


def require_linear(problem: Problem) -> None:
    if not isinstance(problem.kernel, Linear):
        raise AttributeError(
            f"w exists only for the linear kernel: with {problem.kernel!r} it lies in feature space. "
            "Use dual_coef or decision_function."
        )


def _model_member(name: str) -> Any:
    meaning, models = MODEL_MEMBERS[name]

    def read(answer: Answer) -> Any:
        if name not in answer._figures:
            raise AttributeError(f"{name} is not part of a {type(answer.problem).__name__} problem, only of {models}.")
        return answer._figures[name]

    return property(read, doc=f"{meaning}. It exists only for {models}.")


@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Answer(ReadOnly):
    """The fields are the declared problem's, and the members are those divided by `scale`, which is mostly 1.

    Every array has one entry for each input row, in input order.
    """

    problem: Problem
    _offsets: Offsets = field(metadata={"inner": Offsets})
    _scale: Any
    _declared_coef: Array
    _declared_decision: Array
    _declared_w: Array  # in the kernel's explicit features; empty if they were not used
    _squared_norm: Any
    _tolerance: Any  # how close to a value f must be, at each row, to be called equal to it
    _row_categories: Array
    _movable: Mask = field(metadata={"saved": "leeway"})  # see `qp.uniqueness.movable_rows`

    @property
    def _rows(self) -> slice:
        """The rows that are reported."""
        return slice(None)

    def _vector(self, values: Array) -> Any:
        """The form in which a vector is handed out."""
        return frozen(values + 0.0)

    def _number(self, value: Any) -> Any:
        return self._vector(value) if np.ndim(value) else float(value)

    @cached_property
    def w(self) -> Any:
        """The weights of f = w·x + b. Only the linear kernel has them. With many classes, each class has a row."""
        require_linear(self.problem)
        return self._vector(self._declared_w.T / self._scale)

    @property
    def b(self) -> Any:
        """The intercept: the midpoint of `b_interval`, or its one finite end."""
        return self._number(self._offsets.b / self._scale)

    @property
    def b_interval(self) -> tuple[Any, Any]:
        """Every optimal b. It is a single point unless no multiplier is free."""
        low, high = self._offsets.b_interval
        return self._number(low / self._scale), self._number(high / self._scale)

    @cached_property
    def dual_coef(self) -> Any:
        """The signed coefficients of f = Σ dual_coefᵢ K(xᵢ, ·) + b: αy, or in regression `α − α*`."""
        return self._vector(self._declared_coef / self._scale)

    @property
    def _alpha(self) -> Array:
        problem, coef = self.problem, self._declared_coef
        return problem._orientation(coef) * coef / (problem.coef_factor * abs(self._scale))  # type: ignore[no-any-return]

    @cached_property
    def alpha(self) -> Any:
        """Each row's multiplier. In regression it is the size of `dual_coef`.

        One is negative only where a classifier's loss also charges for lying outside the margin, as `Pinball` does.
        """
        return self._vector(self._alpha)

    @cached_property
    def mu(self) -> Any:
        """The multipliers of ξ ≥ 0, which are Cᵢ − αᵢ. They do not exist where α has no upper bound."""
        caps = self.problem._caps_at(self._declared_coef)
        if (caps == np.inf).any():
            raise AttributeError("mu = C − α does not exist here: α has no upper bound in this model.")
        return self._vector(caps / abs(self._scale) - self._alpha)

    @property
    def categories(self) -> Array:
        """Where each row's α lies in its range: "zero", "free" or "bounded". See `Category`."""
        return self._row_categories[self._rows]

    @cached_property
    def support(self) -> Indices:
        """The support vectors: the rows with a term in f, in ascending order."""
        return frozen(support_of(self._declared_coef[self._rows]))

    @property
    def counts(self) -> dict[str, int]:
        """How many rows are in each category."""
        return {name: int(np.count_nonzero(self.categories == name)) for name in CATEGORY_NAMES}

    @cached_property
    def decision(self) -> Any:
        """f at each training row."""
        return self._vector(self._declared_decision / self._scale)

    @property
    def _raw_excess(self) -> Array:
        return self.problem._excess_at_optimum(self._declared_decision / self._scale, self._offsets.width)

    @cached_property
    def _excess(self) -> Array:
        excess = self._raw_excess
        return np.where(np.abs(excess) <= self._tolerance / abs(self._scale), 0 * excess, excess)

    @cached_property
    def slack(self) -> Any:
        """ξ: how far each row lies past its margin, which is where its loss begins. It is exactly 0 on the margin."""
        return self._vector(np.maximum(self._excess, 0 * self._excess))

    @cached_property
    def on_margin(self) -> Mask:
        """Whether each row lies on its margin. A tie that only rounding breaks counts, unless the answer is exact."""
        return frozen(self._excess[self._rows] == 0)  # type: ignore[no-any-return]

    @cached_property
    def _figures(self) -> dict[str, Any]:
        return self.problem.figures(self)

    C, epsilon, rho, width_interval, radius, squared_radius, centre = map(_model_member, MODEL_MEMBERS)

    @property
    def _is_rational(self) -> bool:
        return True

    @cached_property
    def alpha_is_unique(self) -> bool:
        """Whether no other α is optimal. If one is, as with repeated rows, solvers may differ in α and categories.

        A small linear program decides it, or rational arithmetic for an exact answer.
        """
        problem = self.problem
        if not self._is_rational:
            return is_unique(problem.standard_dual, self._movable)
        exact = problem if problem.X.dtype == object else problem._in_fractions(binary_fraction)
        return is_exactly_unique(exact.standard_dual, self._movable)

    def _shown(self, value: Any) -> str:
        if np.ndim(value):
            return np.array2string(value, precision=6, threshold=8, suppress_small=True)
        return f"{value:.8g}"

    def _figure_lines(self) -> dict[str, str]:
        """w, b and the model's own variables, for a repr."""

        def among(value: Any, interval: tuple[Any, Any]) -> str:
            low, high = map(self._shown, interval)
            return self._shown(value) + f", or any in [{low}, {high}]" * bool(interval[0] < interval[1])

        names = [name for name in ("centre", "w") if hasattr(self, name)][:1]
        lines = {name: self._shown(getattr(self, name)) for name in names}
        if not hasattr(self, "b"):
            return lines
        lines["b"] = among(self.b, getattr(self, "b_interval", (0, 0)))
        for name in ("rho", "epsilon", "radius"):
            if name in self._figures and name not in self.problem.parameters and self._figures[name]:
                lines[name] = among(self._figures[name], getattr(self, "width_interval", (0, 0)))
        return lines


def listing(title: str, lines: dict[str, str]) -> str:
    width = max(map(len, lines)) + 2
    texts = {name: text.replace("\n", "\n  " + " " * width) for name, text in lines.items()}
    return "\n".join([title, *(f"  {name:<{width}}{text}" for name, text in texts.items())])
