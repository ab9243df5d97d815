"""A certified answer, with its parts named."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import TYPE_CHECKING, Any

import numpy as np

from svmqp.inputs import Array, Data, Floats, Indices, Mask, Matrix, frozen
from svmqp.kernels import Linear
from svmqp.problems import OneClass, Problem
from svmqp.qp.certificate import Certificate
from svmqp.qp.dual import CATEGORY_NAMES, Category, midpoint
from svmqp.qp.uniqueness import is_unique

if TYPE_CHECKING:
    import pandas as pd


class ReadOnly:
    """Keeps a frozen dataclass's arrays read-only, also after pickling."""

    def __post_init__(self) -> None:
        for value in vars(self).values():
            frozen(value)

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        self.__post_init__()


@dataclass(frozen=True, eq=False)
class Raw(ReadOnly):
    """The requested solver's own answer, unpolished, in the user's units. NaN where it gave none.

    `decision` is its f at each row. `w` is None unless the kernel is linear; `width` is a ν model's ρ or ε.
    """

    status: str
    objective: float
    w: Floats | None = field(repr=False)
    b: float
    alpha: Floats = field(repr=False)
    iterations: int
    seconds: float
    decision: Floats = field(repr=False)
    width: float = field(repr=False)
    dual_coef: Floats | None = field(default=None, repr=False)


@dataclass(frozen=True, eq=False)
class Optimum(ReadOnly):
    """The standard dual's answer, in the declared problem's scale and the user's coordinates."""

    beta: Floats
    on_margin: Mask  # for each variable
    categories: Array
    decision: Floats  # f at each row
    tolerance: Floats  # how close to a value f must be, at each row, to be called equal to it
    squared_norm: float
    w: Floats | None
    intervals: list[tuple[float, float]]  # each group's optimal offsets
    # f = function + intercept. Without a function, it is the Gram matrix's expansion of β.
    intercept: float
    function: Callable[[Matrix], Floats] | None
    compiled: bool = False
    # The float64 point's Kβ and the steps behind it, for a later solve to start from.
    values: Floats | None = None
    travelled: float = 0.0


def split_offsets(problem: Problem, offsets: Any) -> tuple[Any, Any]:
    """b, and a ν model's ρ or ε, from the groups' offsets."""
    return (offsets[0] + offsets[-1]) / 2, problem.width_sign * (offsets[0] - offsets[-1]) / 2


def name_offsets(
    problem: Problem, intervals: list[tuple[Any, Any]]
) -> tuple[Any, Any, tuple[Any, Any], tuple[Any, Any]]:
    """b and the width at the intervals' midpoints; the optimal b at that width; all optimal widths."""
    middles = [midpoint(*interval) for interval in intervals]
    b, width = split_offsets(problem, middles)
    if len(intervals) == 1:
        return b, width, intervals[0], (width, width)
    below = max(low - middle for (low, _), middle in zip(intervals, middles, strict=True))
    above = min(high - middle for (_, high), middle in zip(intervals, middles, strict=True))
    ends = sorted(split_offsets(problem, (intervals[0][k], intervals[1][1 - k]))[1] for k in (0, 1))
    return b, width, (b + below, b + above), (ends[0], ends[1])


def require_linear(problem: Problem) -> None:
    if not isinstance(problem.kernel, Linear):
        raise AttributeError(
            f"w exists only for the linear kernel: with {problem.kernel!r} it lies in feature space. "
            "Use dual_coef or decision_function."
        )


@dataclass(frozen=True, eq=False, repr=False)
class Solution(ReadOnly):
    """The answer to a problem. Every array has one entry for each input row, in input order.

    `solver` is the solver that was asked, `raw` its own answer, and `finished_by` what made this one.
    """

    problem: Problem
    certificate: Certificate
    solver: str
    raw: Raw
    finished_by: str
    optimum: Optimum

    @cached_property
    def _offsets(self) -> tuple[Any, Any, tuple[Any, Any], tuple[Any, Any]]:
        return name_offsets(self.problem, self.optimum.intervals)

    @cached_property
    def _scale(self) -> float:
        # An unfinished answer to a ν problem may lack a positive margin. So may a KKT point of an indefinite
        # one, and there we divide all the same, as LIBSVM does.
        scale = self.problem.scale(self._offsets[1])
        return scale if scale > 0 or (scale < 0 and not self.certificate.violations) else 1.0

    @property
    def objective(self) -> float:
        return self.certificate.primal_objective

    @cached_property
    def w(self) -> Floats:
        require_linear(self.problem)
        assert self.optimum.w is not None
        return frozen(self.optimum.w / self._scale)

    @property
    def b(self) -> float:
        """The midpoint of `b_interval`."""
        return float(self._offsets[0] / self._scale)

    @property
    def b_interval(self) -> tuple[float, float]:
        """Every optimal b. It is a single point unless no multiplier is free."""
        low, high = self._offsets[2]
        return float(low / self._scale), float(high / self._scale)

    @cached_property
    def dual_coef(self) -> Floats:
        """The signed coefficients of f = Σ dual_coefᵢ K(xᵢ, ·) + b."""
        return frozen(self.problem.standard_dual.by_row(self.optimum.beta) / self._scale + 0.0)

    @cached_property
    def alpha(self) -> Floats:
        return frozen(np.abs(self.dual_coef))

    @cached_property
    def mu(self) -> Floats:
        """The multipliers of ξ ≥ 0: Cᵢ − αᵢ."""
        if self.problem.caps[0] == np.inf:
            raise AttributeError("mu = C − α does not exist here: α has no upper bound in this model.")
        return frozen(self.problem.caps / abs(self._scale) - self.alpha)

    @property
    def categories(self) -> Array:
        return self.optimum.categories

    @cached_property
    def support(self) -> Indices:
        return frozen(np.flatnonzero(self.categories != Category.ZERO.value))

    @property
    def counts(self) -> dict[str, int]:
        """How many rows are in each category."""
        return {name: int(np.count_nonzero(self.categories == name)) for name in CATEGORY_NAMES}

    @cached_property
    def decision(self) -> Floats:
        """f at each training row."""
        return frozen(self.optimum.decision / self._scale)

    @cached_property
    def _excess(self) -> Floats:
        excess = self.problem.excess(self.decision, self._offsets[1])
        return np.where(np.abs(excess) <= self.optimum.tolerance / abs(self._scale), 0.0, excess)

    @cached_property
    def slack(self) -> Floats:
        """ξ: how far each row lies past its margin. It is exactly 0 on the margin."""
        return frozen(np.maximum(self._excess, 0))

    @property
    def _norm(self) -> float:
        return float(np.sqrt(self.optimum.squared_norm)) / self._scale

    @property
    def margin_width(self) -> float:
        """2/‖w‖, which is infinite when w = 0."""
        return 2 / self._norm if self._norm else np.inf

    @property
    def C(self) -> float:
        """The problem's C or, in ν-classification, the C at which the soft margin has this solution."""
        return 1 / self._scale if self.problem.width_name == "rho" else self._parameter("C")

    @property
    def epsilon(self) -> float:
        """The half-width of a regression tube."""
        is_variable = self.problem.width_name == "epsilon"
        return max(float(self._offsets[1]), 0.0) if is_variable else self._parameter("epsilon")

    @property
    def width_interval(self) -> tuple[float, float]:
        """Every optimal value of a ν model's ρ or ε. The solution takes the midpoint."""
        if self.problem.width_name is None:
            raise AttributeError("width_interval exists only in NuClassification and NuRegression.")
        return max(float(self._offsets[3][0]), 0.0), max(float(self._offsets[3][1]), 0.0)

    def _parameter(self, name: str) -> float:
        if name not in self.problem.parameters:
            raise AttributeError(f"{name} is not part of a {type(self.problem).__name__} problem.")
        return float(getattr(self.problem, name))

    @cached_property
    def alpha_is_unique(self) -> bool:
        """If False, other α are optimal too, and α and the categories may differ between solvers."""
        return is_unique(self.problem.standard_dual, self.optimum.beta, self.optimum.on_margin)

    @cached_property
    def predictor(self) -> Predictor:
        """f on checked points. It pickles, and keeps no training rows but the support vectors."""
        function = self.optimum.function
        if function is None:
            gram = self.problem.gram.compiled() if self.optimum.compiled else self.problem.gram
            function = gram.expansion(self.problem.standard_dual.by_row(self.optimum.beta))
        return Predictor(function, self.optimum.intercept, self._scale)

    def decision_function(self, X: Data) -> Floats:
        """f at each row of X. With a precomputed kernel, X holds kernel values against the training rows."""
        return self.predictor(self.problem.new_points(X))

    def predict(self, X: Data) -> Array:
        """The user's labels; in regression f itself; in the one-class model +1 for an inlier, else −1."""
        return self.problem.predictions(self.decision_function(X) + self.boundary_tolerance)

    @cached_property
    def boundary_tolerance(self) -> float:
        """The one-class margin is its boundary, and f this close to 0 is on it. In other models this is 0."""
        return float(np.median(self.optimum.tolerance)) if isinstance(self.problem, OneClass) else 0.0

    def kkt_table(self) -> pd.DataFrame:
        """One row a point. `category` is where α lies, and `place` where the point lies: separate facts."""
        import pandas as pd

        problem, excess = self.problem, self._excess
        labels, columns = problem.describe_rows(self.decision, self._norm)
        place = 1 + np.sign(excess).astype(int)
        if len(problem.places) > 3:
            on_boundary = np.abs(self.decision) <= self.optimum.tolerance / abs(self._scale)
            place = np.where(on_boundary, 3, np.where(excess > 1, 4, place))
        mu = getattr(self, "mu", np.nan)
        table = {"label": labels, "alpha": self.alpha, "mu": mu, "slack": self.slack, **columns}
        return pd.DataFrame(table | {"category": self.categories, "place": np.array(problem.places)[place]})

    def __repr__(self) -> str:
        low, high = self.b_interval
        proof = "certified" if self.certificate.optimal else "NOT certified"
        lines = [
            f"Solution of {self.problem!r}",
            f"  objective  {self.objective:.10g} ({proof}, relative gap {self.certificate.gap:.1e})",
        ]
        if hasattr(self, "w"):
            lines.append(f"  w          {np.array2string(self.w, precision=6, threshold=8, suppress_small=True)}")
        lines.append(f"  b          {self.b:.8g}" + f", or any in [{low:.8g}, {high:.8g}]" * (low < high))
        if self.problem.width_name:
            low, high = self.width_interval
            choice = f", or any in [{low:.8g}, {high:.8g}]" * (low < high)
            lines.append(f"  {self.problem.width_name:<11}{midpoint(low, high):.8g}{choice}")
        lines.append(f"  alpha      {', '.join(f'{count} {name}' for name, count in self.counts.items())}")
        return "\n".join([*lines, f"  solver     {self.solver}, finished by {self.finished_by}"])


@dataclass(frozen=True, eq=False)
class Predictor:
    """x ↦ (function(x) + intercept) / scale."""

    function: Callable[[Matrix], Floats]
    intercept: float
    scale: float

    def __call__(self, X: Matrix) -> Floats:
        return (self.function(X) + self.intercept) / self.scale
