"""A problem declared in CVXPY, with names for the parts that an answer is read from."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from svmqp.errors import InputError, TooLargeError
from svmqp.gram.features import FeatureGram
from svmqp.gram.operator import Gram, factor
from svmqp.inputs import Floats, Indices, Matrix, dense
from svmqp.qp.attempt import Attempt

if TYPE_CHECKING:
    import cvxpy as cp

    from svmqp.cones.compiling import ConicRun
    from svmqp.problems import Problem

# The most feature values in a declaration. CVXPY and Clarabel need about 300 bytes for each.
DECLARED_ENTRIES = 10_000_000
# A dense factor with fewer columns than this share of its rows makes a faster dual than the Gram matrix.
LOW_RANK_SHARE = 0.2
# With this few features the factor costs nothing, and it keeps the digits that squaring would lose.
FEW_FEATURES = 32


@dataclass(frozen=True, eq=False)
class Geometry:
    """The points as a declaration sees them: features L and, if already at hand, K = LLᵀ."""

    features: Matrix
    matrix: Floats | None = None

    @classmethod
    def of(cls, gram: Gram) -> Geometry:
        if not isinstance(gram, FeatureGram):
            return cls(factor(K := gram.whole()), K)
        if (size := gram.features.size) > DECLARED_ENTRIES:
            raise TooLargeError(
                f"this declaration would hold {size:,} feature values, and the limit is {DECLARED_ENTRIES:,}. Use "
                'solve(problem) or solver="newton", and cross_check(problem), which aggregates the rows first.',
                size=size,
                limit=DECLARED_ENTRIES,
                unit="feature values",
            )
        return cls(gram.features)

    def take(self, rows: Indices, scale: float = 1.0) -> Geometry:
        """Some of the points, with their features divided by `scale`."""
        matrix = None if self.matrix is None else self.matrix[np.ix_(rows, rows)] / scale**2
        return Geometry(self.features[rows] / scale, matrix)

    def squared_norm(self, alpha: cp.Expression, signs: Floats | None = None) -> cp.Expression:
        """‖Σ αᵢyᵢφ(xᵢ)‖² = Σᵢⱼ αᵢαⱼyᵢyⱼKᵢⱼ, where y is `signs` or else 1."""
        import cvxpy as cp

        rows, width = self.features.shape
        entries = self.features.size  # for a sparse matrix, the stored ones
        if width <= FEW_FEATURES or entries <= LOW_RANK_SHARE * rows**2:
            return cp.sum_squares(self.features.T @ (alpha if signs is None else cp.multiply(signs, alpha)))
        K = dense(self.features @ self.features.T) if self.matrix is None else self.matrix
        # The problem has tested definiteness already, and CVXPY's own test rejects valid matrices.
        return cp.quad_form(alpha, cp.psd_wrap(K if signs is None else K * np.outer(signs, signs)))


@dataclass(frozen=True, eq=False, repr=False)
class Formulation:
    """`cvxpy` is an ordinary cvxpy.Problem in the user's units, which can be solved by hand."""

    kind: ClassVar[str]
    problem: Problem
    cvxpy: cp.Problem
    added_constraints: tuple[cp.Constraint, ...] = field(default=(), kw_only=True)
    is_extended: bool = field(default=False, kw_only=True)

    def subject_to(self, *constraints: cp.Constraint) -> Self:
        """A new formulation with more constraints."""
        import cvxpy as cp

        flat = [c for item in constraints for c in (item if isinstance(item, list | tuple) else [item])]
        for constraint in flat:
            if not isinstance(constraint, cp.Constraint):
                raise InputError(f"subject_to needs CVXPY constraints, such as primal.w >= 0, but got {constraint!r}.")
        return self._extended(self.cvxpy.objective, flat)

    def plus(self, penalty: cp.Expression) -> Self:
        """A new formulation with a scalar term added to the objective. A dual is maximised: subtract a penalty."""
        import cvxpy as cp

        if not isinstance(penalty, cp.Expression) or not penalty.is_scalar():
            raise InputError(f"plus needs a scalar CVXPY expression, such as cp.norm1(primal.w), but got {penalty!r}.")
        objective = self.cvxpy.objective
        return self._extended(type(objective)(objective.expr + cp.sum(penalty)), [])

    def _extended(self, objective: Any, constraints: list[cp.Constraint]) -> Self:
        import cvxpy as cp

        program = cp.Problem(objective, self.cvxpy.constraints + constraints)
        if not program.is_dcp() or program.is_mixed_integer():
            raise InputError(
                "the extended problem is not convex by CVXPY's rules (DCP), so no answer could be certified. "
                "Add only convex constraints and penalties, on continuous variables. A dual is maximised, so a term "
                "added to it must be concave."
            )
        return replace(self, cvxpy=program, added_constraints=(*self.added_constraints, *constraints), is_extended=True)

    def read(self, run: ConicRun) -> Attempt:
        """A solver's answer, with w in the coordinates of `problem.features`."""
        raise NotImplementedError

    def _attempt(self, run: ConicRun, coef: Floats, w: Floats, b: float, width: float) -> Attempt:
        values = np.asarray(self.problem.features @ w)
        return Attempt(run.status, run.objective, coef, w, values, b, width, run.iterations, run.seconds)

    @property
    def sizes(self) -> tuple[int, int]:
        """How many scalar variables and constraints were declared."""
        return sum(v.size for v in self.cvxpy.variables()), sum(c.size for c in self.cvxpy.constraints)

    def __repr__(self) -> str:
        variables, constraints = self.sizes
        name = f"{'extended ' * self.is_extended}{self.kind}"
        return f"<{name} of {self.problem!r}: {variables} variables, {constraints} constraints>"


@dataclass(frozen=True, eq=False, repr=False)
class Primal(Formulation):
    """The multiplier of `margin` is α. Regression has a second constraint and slack, for α*.

    `width` is the variable ρ or ε of a ν model.
    """

    kind: ClassVar[str] = "primal"
    w: cp.Variable
    b: cp.Variable
    margin: cp.Constraint
    slack: cp.Variable | None = None
    margin_star: cp.Constraint | None = None
    slack_star: cp.Variable | None = None
    width: cp.Variable | None = None

    def read(self, run: ConicRun) -> Attempt:
        alpha = run.multiplier(self.margin) - (0 if self.margin_star is None else run.multiplier(self.margin_star))
        w, b = self.problem.coef_factor * run.value(self.w), float(_value(self.b, run))
        return self._attempt(
            run, self.problem.coef_of(alpha), w, b, 0.0 if self.width is None else float(run.value(self.width))
        )


@dataclass(frozen=True, eq=False, repr=False)
class Dual(Formulation):
    """The multiplier of `balance` is b; without an intercept there is none. That of `budget`, in a ν model, is −ρ or ε.

    With a loss from `svmqp.losses`, `pieces` are the variables and `alpha` is their signed sum.
    """

    kind: ClassVar[str] = "dual"
    alpha: cp.Expression
    balance: cp.Constraint | None = None
    alpha_star: cp.Variable | None = None
    budget: cp.Constraint | None = None
    pieces: tuple[cp.Variable, ...] = ()

    def read(self, run: ConicRun) -> Attempt:
        coef = self.problem.coef_of(
            _value(self.alpha, run) - (0 if self.alpha_star is None else run.value(self.alpha_star))
        )
        b = 0.0 if self.balance is None else float(run.multiplier(self.balance))
        width = 0.0 if self.budget is None else self.problem.width_sign * float(run.multiplier(self.budget))  # type: ignore[attr-defined]
        return self._attempt(run, coef, np.asarray(coef @ self.problem.features), b, width)


def _value(expression: Any, run: ConicRun) -> Floats:
    """An affine expression's value. Its variables are not set, as other formulations share them."""
    if expression.args:
        return expression.numeric([_value(part, run) for part in expression.args])  # type: ignore[no-any-return]
    return run.value(expression) if expression.variables() else np.asarray(expression.value)
