"""A problem declared in CVXPY, with names for the parts that an answer is read from."""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from numbers import Real
from typing import TYPE_CHECKING, Any, ClassVar, Self
from weakref import WeakValueDictionary

import numpy as np

from svmqp.cones.expressions import as_meant, require_distinct_ids, reserve_ids, value_at
from svmqp.errors import InputError
from svmqp.inputs import Floats, Indices
from svmqp.runtime.saving import public, upgraded
from svmqp.solvers.attempt import Attempt

if TYPE_CHECKING:
    import cvxpy as cp

    from svmqp.cones.compiling import ConicRun
    from svmqp.problems.base import Problem

# The parts that a formulation can name.
EXPRESSIONS = ("w", "b", "slack", "slack_star", "width", "alpha", "alpha_star")
CONSTRAINTS = ("margin", "margin_star", "balance", "budget")
# The variables that some formulation has named, by identity. Any other variable is the user's own.
_NAMED: WeakValueDictionary[int, cp.Variable] = WeakValueDictionary()


@public("svmqp")
@dataclass(frozen=True, eq=False, repr=False)
class Formulation:
    """`cvxpy` is an ordinary cvxpy.Problem in the user's units, which can be solved by hand."""

    kind: ClassVar[str]
    problem: Problem
    cvxpy: cp.Problem
    added_constraints: tuple[cp.Constraint, ...] = field(default=(), kw_only=True)
    is_extended: bool = field(default=False, kw_only=True)
    # The stock model's declaration from which this one was made, if any.
    origin: cp.Problem | None = field(default=None, kw_only=True)

    def __post_init__(self) -> None:
        import cvxpy as cp

        if not (hasattr(self.problem, "primal") and isinstance(self.cvxpy, cp.Problem)):
            raise InputError(
                f"the {self.kind} needs the model and then its cvxpy.Problem, as in {type(self).__name__}(self, "
                f"cp.Problem(...), ...), but got {type(self.problem).__name__} and {type(self.cvxpy).__name__}."
            )
        for name, part in self.parts.items():
            wanted = "one CVXPY constraint" if name in CONSTRAINTS else "a CVXPY expression"
            if not isinstance(part, cp.Constraint if name in CONSTRAINTS else cp.Expression):
                raise InputError(f"the {self.kind}'s {name} must be {wanted}, but it is {type(part).__name__}.")
            _NAMED.update({id(variable): variable for variable in part.variables()})

    def __setstate__(self, state: dict[str, object]) -> None:
        self.__dict__.update(upgraded(self, state))
        self.__post_init__()
        reserve_ids(self.cvxpy)

    @classmethod
    def _stock(cls, problem: Problem, program: cp.Problem, *parts: object, **named: object) -> Self:
        """A declaration that describes the same problem as its model's standard dual."""
        return cls(problem, program, *parts, **named, origin=program)  # type: ignore[arg-type]

    @property
    def is_stock(self) -> bool:
        """If False, the stock formulas do not hold for it, and it is solved as written."""
        return self.origin is self.cvxpy and self.problem.is_standard

    @property
    def parts(self) -> dict[str, cp.Expression | cp.Constraint]:
        """The expressions and constraints that have been named."""
        return {name: part for name in EXPRESSIONS + CONSTRAINTS if (part := getattr(self, name, None)) is not None}

    def subject_to(self, *constraints: cp.Constraint) -> Self:
        """A new formulation with more constraints."""
        import cvxpy as cp

        flat = [c for item in constraints for c in (item if isinstance(item, list | tuple) else [item])]
        for constraint in flat:
            if not isinstance(constraint, cp.Constraint):
                raise InputError(f"subject_to needs CVXPY constraints, such as primal.w >= 0, but got {constraint!r}.")
        return self._extended(self.cvxpy.objective.expr, *flat)

    def plus(self, penalty: cp.Expression) -> Self:
        """A new formulation with a scalar term added to the objective. A dual is maximised: subtract a penalty."""
        return self._extended(self.cvxpy.objective.expr + _scalar(penalty, "plus"))

    def with_objective(self, objective: cp.Expression | cp.Minimize | cp.Maximize) -> Self:
        """A new formulation with the same constraints, in which a primal minimises this and a dual maximises it."""
        import cvxpy as cp

        sense = type(self.cvxpy.objective)
        if isinstance(objective, sense):
            objective = objective.expr
        if isinstance(objective, cp.Minimize | cp.Maximize):
            raise InputError(f"this {self.kind} has cp.{sense.__name__}. Pass that, or only the expression.")
        return self._extended(_scalar(objective, "with_objective"))

    def _extended(self, objective: cp.Expression, *constraints: cp.Constraint) -> Self:
        import cvxpy as cp

        program = cp.Problem(type(self.cvxpy.objective)(objective), [*self.cvxpy.constraints, *constraints])
        require_distinct_ids(program)
        for variable in set(program.variables()) - set(self.cvxpy.variables()):
            if id(variable) in _NAMED:
                raise InputError(
                    f"{variable.name()} is a variable of another formulation, so it would have no effect on this one. "
                    "Each call of primal() or dual() makes new variables: keep primal = problem.primal(), and take "
                    "them from that."
                )
        as_meant(program, f"the extended {self.kind}")
        return replace(self, cvxpy=program, added_constraints=self.added_constraints + constraints, is_extended=True)

    def _read(self, run: ConicRun) -> Attempt:
        """A solver's answer, with w in the coordinates of `problem.features`. What is not known is NaN."""
        raise NotImplementedError

    def _attempt(self, run: ConicRun, coef: Floats, w: Floats, b: Floats | float, width: Floats | float) -> Attempt:
        offset: Any = np.ravel(b) if w.ndim > 1 else np.ravel(b).item(0)
        values = self.problem.features @ w
        return Attempt(
            run.status, run.objective, coef, w, values, offset, np.ravel(width).item(0), run.iterations, run.seconds
        )

    @property
    def sizes(self) -> tuple[int, int]:
        """How many scalar variables and constraints were declared."""
        return sum(v.size for v in self.cvxpy.variables()), sum(c.size for c in self.cvxpy.constraints)

    def __repr__(self) -> str:
        variables, constraints = self.sizes
        name = f"{'extended ' * self.is_extended}{self.kind}"
        return f"<{name} of {self.problem!r}: {variables} variables, {constraints} constraints>"


@public("svmqp")
@dataclass(frozen=True, eq=False, repr=False)
class Primal(Formulation):
    """f is `problem.features` @ w + b, and only w must be named. The multiplier of `margin` is α.

    Regression has a second constraint and slack, for α*. `width` is the variable ρ or ε of a ν model.
    """

    kind: ClassVar[str] = "primal"
    w: cp.Variable
    b: cp.Variable = None
    margin: cp.Constraint = None
    slack: cp.Variable | None = None
    margin_star: cp.Constraint | None = None
    slack_star: cp.Variable | None = None
    width: cp.Variable | None = None

    def __post_init__(self) -> None:
        import cvxpy as cp

        if isinstance(self.b, Real):
            object.__setattr__(self, "b", cp.Constant(float(self.b)))
        super().__post_init__()

    @property
    def _has_row_margins(self) -> bool:
        """Whether `margin` has the shape of f at the rows, and so gives each its α."""
        return self.margin is not None and len(self.margin.dual_variables) == 1 and _fits(self.margin, self.problem)

    def _read(self, run: ConicRun, entries: Indices | slice = slice(None)) -> Attempt:
        """`entries` are those of the margin that are about each row."""
        problem = self.problem
        alpha = np.full(problem._decision_shape, np.nan)
        if self._has_row_margins:
            star = 0 if self.margin_star is None else run.multiplier(self.margin_star)
            alpha = np.reshape(run.multiplier(self.margin) - star, alpha.shape)[entries]
        w = problem.coef_factor * np.reshape(_value(self.w, run), (-1, *alpha.shape[1:]))
        return self._attempt(run, problem._coef_of(alpha), w, _value(self.b, run), _value(self.width, run))


@public("svmqp")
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

    @property
    def _has_row_margins(self) -> bool:
        return _fits(self.alpha, self.problem)

    def _read(self, run: ConicRun) -> Attempt:
        """By the stock rule, w = Σαyφ."""
        problem = self.problem
        alpha = np.full(problem._decision_shape, np.nan)
        if self._has_row_margins:
            alpha = np.reshape(_value(self.alpha, run) - _value(self.alpha_star, run), alpha.shape)
        coef = problem._coef_of(alpha)
        b, budget = (0.0 if part is None else run.multiplier(part) for part in (self.balance, self.budget))
        return self._attempt(run, coef, problem.features.T @ coef, b, getattr(problem, "_width_sign", 0) * budget)


def _value(part: cp.Expression | None, run: ConicRun) -> Floats | float:
    return 0.0 if part is None else value_at(part, run.variables)


def _fits(part: cp.Expression | cp.Constraint, problem: Problem) -> bool:
    """Whether it has the shape of f at the rows. A column counts as a vector."""
    return part.shape in (problem._decision_shape, (*problem._decision_shape, 1))


def _scalar(expression: cp.Expression, user: str) -> cp.Expression:
    import cvxpy as cp

    if not isinstance(expression, cp.Expression) or not expression.is_scalar():
        raise InputError(f"{user} needs a scalar CVXPY expression, such as cp.norm1(primal.w), but got {expression!r}.")
    return cp.sum(expression) if expression.ndim else expression
