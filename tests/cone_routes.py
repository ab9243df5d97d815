"""Ways to have a stock problem solved as a cone program. None of them moves its optimum."""

from dataclasses import dataclass
from functools import partial

import cvxpy as cp
import numpy as np

import svmqp
from svmqp import solve
from svmqp.pipeline.answer import require_linear
from svmqp.problems.lineage import as_model


@dataclass
class Function:
    """What a route without a `Solution` says of f, in the declared problem's scale. `b` is None if it says nothing."""

    problem: object
    objective: float
    weights: np.ndarray
    b: float | None
    _scale: float = 1.0

    @property
    def w(self):
        require_linear(self.problem)
        return self.weights

    @property
    def decision(self):
        features = self.problem.features
        own = -(features**2).sum(axis=1) if isinstance(self.problem, svmqp.SVDD) else 0
        return features @ self.weights + own + (self.b or 0)


def extended_primal(problem, solver):
    """With a variable that only copies w."""
    primal = problem.primal()
    return solve(primal.subject_to(cp.Variable(primal.w.shape) == primal.w), solver)


def extended_dual(problem, solver):
    """With a bound that is looser than α ≥ 0 or, where α has either sign, with a term of 0."""
    dual = problem.dual()
    is_signed = not isinstance(dual.alpha, cp.Variable)
    return solve(dual.plus(0 * cp.sum(dual.alpha)) if is_signed else dual.subject_to(dual.alpha >= -1), solver)


def with_objective(problem, solver):
    primal = problem.primal()
    return solve(primal.with_objective(primal.cvxpy.objective.expr), solver)


def in_a_ball(problem, solver):
    """With a second-order cone that does not bind, as it bounds w by a free variable."""
    primal, radius = problem.primal(), cp.Variable()
    return solve(primal.subject_to(cp.norm(primal.w) <= radius), solver)


def squared_norm(problem, solver):
    """With ‖w‖² written as the square of a norm, which makes a second-order cone that binds."""
    primal = problem.primal()
    return solve(primal.with_objective(_with_norm(primal.cvxpy.objective.expr, primal.w)), solver)


def _with_norm(part, w):
    if type(part).__name__ == "quad_over_lin" and part.args[0] is w:
        return cp.norm(w) ** 2
    return part.copy([_with_norm(each, w) for each in part.args]) if part.args else part


def own_class(problem, solver):
    class Own(type(problem)):
        def primal(self):
            declared = super().primal()
            return svmqp.Primal(self, declared.cvxpy, **declared.parts)

    return solve(as_model(problem, Own), solver)


def plain(problem, solver):
    primal = problem.primal()
    objective = solve(primal.cvxpy, solver).objective
    return Function(problem, objective, problem.coef_factor * primal.w.value, float(primal.b.value))


def dualized(problem, solver):
    primal = problem.primal()
    dual = svmqp.dualize(primal)
    objective = solve(dual, solver).objective
    return Function(problem, objective, problem.coef_factor * dual.recovery[primal.w].value, None)


def robust(problem, solver):
    return solve(svmqp.RobustMargin(problem.X, problem.y, radius=0, **_settings(problem)), solver)


def sparse(problem, solver):
    return solve(svmqp.SparseMargin(problem.X, problem.y, l1_ratio=0, **_settings(problem)), solver)


def crammer_singer(problem, solver):
    """With two classes w₁ = −w₀, so w₁ − w₀ is the soft margin through the origin at twice the C."""
    model = svmqp.CrammerSinger(problem.X, problem.y, problem.C / 2, problem.kernel, problem.sample_weight)
    primal = model.primal()
    objective = solve(primal, solver).objective
    return Function(problem, 2 * objective, primal.w.value @ [-1, 1], 0.0)


def _settings(problem):
    return {name: getattr(problem, name) for name in ("C", "kernel", "sample_weight", "intercept")}


def _on_both_solvers(*routes):
    return {
        f"{route.__name__.replace('_', '-')}-{solver}": partial(route, solver=solver)
        for route in routes
        for solver in ("clarabel", "osqp")
    }


CONE_ROUTES = _on_both_solvers(extended_primal, extended_dual, with_objective, own_class, plain, dualized)
CONE_ROUTES |= {"in-a-ball": partial(in_a_ball, solver=None), "squared-norm": partial(squared_norm, solver=None)}
# These take only soft margins: see `extremes.pairings`.
WRITTEN_ROUTES = _on_both_solvers(robust, sparse, crammer_singer)
