"""`solve` for a plain CVXPY problem, which belongs to no model, and `dualize` for anything that can be declared."""

from __future__ import annotations

import sys
from collections.abc import Mapping
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any

import numpy as np

from svmqp.cones.answering import ConicAnswer, answer
from svmqp.cones.compiling import CONIC_SOLVERS, ConicRun
from svmqp.duality.dual import LagrangeDual, lagrange_dual
from svmqp.errors import InputError
from svmqp.inputs import Floats
from svmqp.kernels import Linear
from svmqp.pipeline.extended import declaration_of
from svmqp.pipeline.solution import Solution
from svmqp.problems import Problem
from svmqp.problems.formulation import Formulation, Primal
from svmqp.problems.lineage import added_fields
from svmqp.qp.certificate import Certificate
from svmqp.runtime import Budget
from svmqp.runtime.saving import public

if TYPE_CHECKING:
    import cvxpy as cp


@public("svmqp")
@dataclass(frozen=True, eq=False, repr=False)
class PlainSolution:
    """The certified optimum of a `cvxpy.Problem`, as `solve` returns it.

    It keeps its numbers when a later solve overwrites the variables' own.

    Attributes
    ----------
    objective
        The optimal value of the problem as it was written.
    certificate
        The KKT residuals and the bounds on the optimum that were checked.
    solver
        The solver that ran, such as "clarabel", or an engine where the problem's dual is a standard dual.
    finished_by
        The step that made this answer from the solver's, such as "refinement".
    raw
        The solver's own answer, before that step.

    Examples
    --------
    >>> import cvxpy as cp
    >>> import svmqp
    >>> x = cp.Variable()
    >>> floor = x >= 3
    >>> solution = svmqp.solve(cp.Problem(cp.Minimize(x**2), [floor]))
    >>> print(round(solution.objective, 9), solution.value(x).round(9), solution.multiplier(floor).round(9))
    9.0 3.0 6.0
    """

    objective: float
    certificate: Certificate
    solver: str
    finished_by: str
    raw: ConicRun
    _final: ConicRun
    # The solution of its standard dual, if an engine solved that.
    _standard: Solution | None = None

    def value(self, variable: cp.Variable) -> Floats:
        """A variable's optimal value.

        Parameters
        ----------
        variable
            A variable of the problem that was solved.

        Returns
        -------
        numpy.ndarray
            An array of the variable's shape.

        Raises
        ------
        InputError
            If the variable is not in that problem.
        """
        if getattr(variable, "id", None) not in self._final.variables and self._final.variables:
            raise InputError(f"{variable} is not a variable of the problem that was solved.")
        return self._final.value(variable)

    def multiplier(self, constraint: cp.Constraint) -> Any:
        """A constraint's optimal multiplier, as its `dual_value` would be.

        Parameters
        ----------
        constraint
            The very object that is among the problem's constraints.

        Returns
        -------
        numpy.ndarray or list
            An array or, for a cone such as `cp.SOC`, a list with one for each argument.

        Raises
        ------
        InputError
            If the constraint is not in that problem.
        """
        if getattr(constraint, "id", None) not in self._final.multipliers and self._final.variables:
            raise InputError("that is not a constraint of the problem that was solved. Pass the very same object.")
        return self._final.multiplier(constraint)

    def __repr__(self) -> str:
        certificate = self.certificate
        proof = "certified" if certificate.optimal else "NOT certified"
        lines = [
            f"objective    {self.objective:.10g} ({proof}, {certificate.basis}, relative gap {certificate.gap:.1e})",
            f"solver       {self.solver}, finished by {self.finished_by}",
            *(f"note         {note}" for note in certificate.notes),
        ]
        return "\n  ".join(["Solution of a CVXPY problem", *lines])


def plain_solution(found: ConicAnswer) -> PlainSolution:
    return PlainSolution(found.final.objective, found.certificate, found.solver, found.found.by, found.raw, found.final)


def plain_problem(item: object) -> cp.Problem | None:
    """The cvxpy.Problem that `item` is or, as a result of `dualize`, holds. For anything else, None."""
    if isinstance(item, LagrangeDual):
        return item.cvxpy
    # Whoever holds such a problem has imported CVXPY, and nobody else should wait for it.
    cvxpy = sys.modules.get("cvxpy")
    return item if cvxpy is not None and isinstance(item, cvxpy.Problem) else None


def conic_solver(solver: object) -> str:
    """The name of a solver that reads CVXPY. By default it is Clarabel."""
    name = "clarabel" if solver is None else str(solver).lower()
    if name not in CONIC_SOLVERS:
        raise InputError(f"unknown solver {solver!r} for a CVXPY problem. Choose from {', '.join(CONIC_SOLVERS)}.")
    return name


def solve_plain(problem: cp.Problem, solver: str | None, budget: Budget, name: str = "the problem") -> PlainSolution:
    """A certified optimum, which is also left in the problem's variables and constraints, or an error."""
    found = answer(problem, conic_solver(solver), budget, name)
    found.require_an_optimum(name)
    solution = plain_solution(found)
    found.conclude(budget, name, solution, solution.certificate)
    return solution


def pin_recovery(dual: LagrangeDual, solution: PlainSolution, budget: Budget) -> None:
    """Where a formula cancels at the dual's optimum, take its variable from the primal's. It is unique there."""
    if lost := [x for x, formula in dual.recovery.items() if formula.cancels()]:
        name = "the primal, which is needed as the terms of a recovery formula cancel,"
        found = answer(dual._primal, "clarabel", budget, name)
        found.require_certified(budget, name, solution, found.certificate)
        for x in lost:
            dual.recovery[x].pin(found.final.value(x))


def dualize(
    primal: Problem | Formulation | LagrangeDual | cp.Problem, names: Mapping[str, object] | None = None
) -> LagrangeDual:
    """Derive the Lagrange dual of a convex problem, simplified and in your letters, as a textbook would write it.

    A variable with a square is substituted, as in w = Σαyx, and a multiplier that stands alone in an equation is
    eliminated, so that C − α − μ = 0 becomes α ≤ C. Parameters stay symbolic.

    Parameters
    ----------
    primal
        A `cvxpy.Problem` that is convex by CVXPY's rules, a formulation, a model (for its `primal()`), or a dual
        that this function gave.
    names
        Letters for arrays, variables and multipliers, such as `{"X": X, "y": y, "alpha": margin}`. A multiplier is
        named by its constraint, a list of constraints, or its convex term. "alpha_star" prints as `α*`, and "w_1" as
        w₁. A model or a formulation supplies X (or Φ, with a kernel), y, the weights s, the costs C, and any array
        that a subclass has as an attribute.

    Returns
    -------
    LagrangeDual
        The dual as a CVXPY problem, as text and as LaTeX, with the way back to the primal.

    Raises
    ------
    InputError
        If the problem is not convex, if its dual depends on a parameter's value (as with one in an exponent), or if
        an entry of `names` is a plain number, an affine expression, or no part of the primal.

    Notes
    -----
    A variable prints by its own name. A number has a letter only as a named `cp.Parameter` or `cp.Constant`, since
    C = 1 cannot be told from the margin's 1. An array whose entries are all equal is a number.

    CVXPY copies arrays, so they are recognised by their values. So are multiples of a named array, `X.T`, `X[mask]`,
    `X[3]`, `y[:, None]`, `np.diag(y)`, `y[:, None] * X`, `1 / s`, `1 - Y`, `X.T @ s`, the mean of the rows and their
    squared norms. Any other array gets a fresh letter, and a line that gives its shape.

    For the kernel form, the points are the rows of the matrix named X, or else of the first that multiplies a
    variable. Beside a named X, another matrix counts as points only if it is named too. Matrices named "Phi_1",
    "Phi_2", … have a kernel each.

    Examples
    --------
    >>> import cvxpy as cp
    >>> import numpy as np
    >>> import svmqp
    >>> X, y = np.array([[3, 3], [4, 3], [1, 1]]), np.array([1, 1, -1])
    >>> C = cp.Parameter(name="C", nonneg=True, value=1)
    >>> w, b = cp.Variable(2, name="w"), cp.Variable(name="b")
    >>> hinge = cp.pos(1 - cp.multiply(y, X @ w + b))
    >>> primal = cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + C * cp.sum(hinge)))
    >>> print(svmqp.dualize(primal, names={"X": X, "y": y, "alpha": hinge}))
    maximise     Σᵢ αᵢ − ½‖Σᵢ αᵢyᵢxᵢ‖²
    subject to   0 ≤ αᵢ ≤ C  for all i
                 Σᵢ αᵢyᵢ = 0
    ...
    with         f(x) = ⟨w, φ(x)⟩ + b = Σᵢ αᵢyᵢ K(xᵢ, x) + b
    """
    declared = declaration_of(primal, "primal") if isinstance(primal, Problem) else primal
    names = {} if names is None else names
    if isinstance(declared, Formulation) and isinstance(names, Mapping):
        names = {**names, **{letter: own for letter, own in _model_letters(declared).items() if letter not in names}}
    return lagrange_dual(cvxpy_of(declared, "dualize"), names)


def _model_letters(declared: Formulation) -> dict[str, object]:
    """The textbook's letters for a model's arrays, and their own names for those that a subclass has added."""
    from svmqp.duality.letters import is_unnamed_variable

    model = declared.problem
    costs = getattr(model, "costs", ())
    # The price of slack keeps its letter even if it is the same for all rows, and so would be taken for a number.
    for leaf in declared.cvxpy.objective.constants():
        if isinstance(declared, Primal) and leaf._name is None and np.array_equal(leaf.value, costs):
            leaf._name = "C"
    arrays = {
        "X" if isinstance(model.kernel, Linear) else "Phi": model.features,
        "y": getattr(model, "signs", getattr(model, "y", None)),
        "Y": getattr(model, "members", None),
        "s": model.sample_weight,
    }
    arrays |= {name: value for name, value in added_fields(model).items() if name not in (*arrays, "costs")}
    letters = {
        name: value
        for name, value in arrays.items()
        if np.ndim(value) and np.issubdtype(getattr(value, "dtype", object), np.number)
    }
    for part, letter in {"w": "w", "b": "b", "slack": "xi", "slack_star": "xi_star"}.items():
        if part in declared.parts and is_unnamed_variable(declared.parts[part]):
            letters[letter] = declared.parts[part]
    return letters


def cvxpy_of(declared: object, user: str) -> cp.Problem:
    """The cvxpy.Problem that `declared` is or holds. `user` names what needs it."""
    problem = declared.cvxpy if isinstance(declared, Formulation) else plain_problem(declared)
    if problem is None:
        raise InputError(
            f"{user} needs a cvxpy.Problem or a formulation, such as SoftMargin(X, y).primal(), "
            f"but got {type(declared).__name__}."
        )
    return problem
