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
    """A CVXPY problem with its parts named, so that w, b and α can be read from its answer: a `Primal` or a `Dual`.

    A model's `primal()` and `dual()` make one. `subject_to`, `plus` and `with_objective` each return a new one, and
    take anything that is convex by CVXPY's rules, with variables of your own too. Each call of `primal()` or `dual()`
    makes new variables, so keep its result. `solve`, `dualize`, `derive` and `cross_check` all take a formulation.

    Parameters
    ----------
    problem
        The model.
    cvxpy
        An ordinary `cvxpy.Problem` in your units, which can also be solved by hand.
    added_constraints
        Those that `subject_to` has added, in the order of a solution's `multipliers`. Leave it out.
    is_extended
        Whether it was made by changing another formulation. Leave it out.
    origin
        The stock model's `cvxpy.Problem` that it was made from, if any. Leave it out.

    Attributes
    ----------
    kind
        "primal" or "dual". Each parameter is an attribute too.

    Examples
    --------
    >>> import svmqp
    >>> primal = svmqp.HardMargin([[1, -1], [-1, 1]], [1, -1]).primal()
    >>> svmqp.solve(primal).w.round(9)
    array([ 0.5, -0.5])
    >>> svmqp.solve(primal.subject_to(primal.w >= 0)).w.round(9)
    array([1., 0.])
    """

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
        """Whether it is a stock model's declaration, unchanged. If not, it is solved as it is written."""
        return self.origin is self.cvxpy and self.problem.is_standard

    @property
    def parts(self) -> dict[str, cp.Expression | cp.Constraint]:
        """The expressions and constraints that have been named, by their names."""
        return {name: part for name in EXPRESSIONS + CONSTRAINTS if (part := getattr(self, name, None)) is not None}

    def subject_to(self, *constraints: cp.Constraint) -> Self:
        """A new formulation with more constraints.

        Parameters
        ----------
        *constraints
            CVXPY constraints, or lists of them. A solution's `multipliers` has one entry for each.

        Raises
        ------
        InputError
            If one is no constraint, is not convex, or has a variable of another formulation.
        """
        import cvxpy as cp

        flat = [c for item in constraints for c in (item if isinstance(item, list | tuple) else [item])]
        for constraint in flat:
            if not isinstance(constraint, cp.Constraint):
                raise InputError(f"subject_to needs CVXPY constraints, such as primal.w >= 0, but got {constraint!r}.")
        return self._extended(self.cvxpy.objective.expr, *flat)

    def plus(self, penalty: cp.Expression) -> Self:
        """A new formulation with a term added to the objective.

        Parameters
        ----------
        penalty
            A scalar CVXPY expression. A dual is maximised, so there give a penalty with a minus sign.

        Raises
        ------
        InputError
            If it is no scalar, leaves the problem not convex, or has a variable of another formulation.

        Examples
        --------
        >>> import cvxpy as cp, svmqp
        >>> primal = svmqp.HardMargin([[2, 1], [-2, -1]], [1, -1]).primal()
        >>> svmqp.solve(primal.plus(cp.norm1(primal.w))).w.round(9)
        array([0.5, 0. ])
        """
        return self._extended(self.cvxpy.objective.expr + _scalar(penalty, "plus"))

    def with_objective(self, objective: cp.Expression | cp.Minimize | cp.Maximize) -> Self:
        """A new formulation with the same constraints and another objective.

        Parameters
        ----------
        objective
            A scalar CVXPY expression, which a primal minimises and a dual maximises. It may be wrapped in
            `cp.Minimize` or `cp.Maximize` accordingly.

        Raises
        ------
        InputError
            If it is no scalar, has the wrong sense or curvature, or has a variable of another formulation.
        """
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
    """A program in w and b, where f is `problem.features @ w + b`. A model's `primal()` returns one.

    Only w must be named, and w, b and the slack may be expressions. Each parameter is an attribute too.

    Parameters
    ----------
    problem
        The model: `self` inside `primal()`.
    cvxpy
        The `cvxpy.Problem`.
    w
        The weights, one for each column of `problem.features`. With many classes, a column for each class.
    b
        The intercept. Without it, f has none.
    margin
        The constraint, with one entry a row, whose multiplier is α. Without it, α is read from the loss.
    slack
        ξ, with one entry a row.
    margin_star, slack_star
        In regression, the same for the lower side of the tube, whose multiplier is `α*`.
    width
        A ν model's variable ρ or ε.
    added_constraints, is_extended, origin
        As in `Formulation`. Leave them out.

    Raises
    ------
    InputError
        If `problem` is no model, `cvxpy` no `cvxpy.Problem`, or a part not a CVXPY expression or constraint.

    Examples
    --------
    >>> import svmqp
    >>> primal = svmqp.HardMargin([[3, 3], [4, 3], [1, 1]], [1, 1, -1]).primal()
    >>> round(float(primal.cvxpy.solve("CLARABEL")), 6)
    0.25
    >>> primal.w.value.round(4), primal.margin.dual_value.round(4)  # w, and α as a multiplier
    (array([0.5, 0.5]), array([0.25, 0.  , 0.25]))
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
    """A program in the multipliers α, which is maximised. A model's `dual()` returns one.

    Each parameter is an attribute too.

    Parameters
    ----------
    problem
        The model: `self` inside `dual()`.
    cvxpy
        The `cvxpy.Problem`.
    alpha
        α, with one entry a row.
    balance
        The constraint whose multiplier is b, such as `signs @ alpha == 0`. Without an intercept there is none.
    alpha_star
        In regression, the multipliers `α*` of the lower side of the tube.
    budget
        A ν model's constraint on Σα, whose multiplier is −ρ or ε.
    pieces
        With a loss from `svmqp.losses`, one variable for each of its pieces. `alpha` is their signed sum.
    added_constraints, is_extended, origin
        As in `Formulation`. Leave them out.

    Raises
    ------
    InputError
        If `problem` is no model, `cvxpy` no `cvxpy.Problem`, or a part not a CVXPY expression or constraint.

    Examples
    --------
    >>> import svmqp
    >>> dual = svmqp.HardMargin([[3, 3], [4, 3], [1, 1]], [1, 1, -1]).dual()
    >>> round(float(dual.cvxpy.solve("CLARABEL")), 6)
    0.25
    >>> dual.alpha.value.round(4).tolist(), round(float(dual.balance.dual_value), 4)  # α, and b as a multiplier
    ([0.25, 0.0, 0.25], -2.0)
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
