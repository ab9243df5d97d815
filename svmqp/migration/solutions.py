"""Solutions of earlier releases.

Those of 0.1.0 held an `optimum` with the standard dual's β, where today's have a coefficient for each row.
"""

from __future__ import annotations

from dataclasses import asdict, replace
from fractions import Fraction
from typing import Any

import numpy as np
from scipy import sparse

from svmqp.gram.exact import ExactSum, exact_product
from svmqp.gram.rows import minus
from svmqp.inputs import Array, Floats, Mask, Matrix
from svmqp.kernels import Linear
from svmqp.migration.converters import ColumnSum, Hyperplane, KernelSum
from svmqp.pipeline.certifying import certify_declared
from svmqp.problems import HardMargin, NuClassification, NuRegression, Regression
from svmqp.problems.lineage import as_stock
from svmqp.qp.dual import CATEGORY_NAMES
from svmqp.runtime import own_threads
from svmqp.runtime.saving import State

_RESOLVE = "it was saved by 0.1.0, which did not find them. Solve it again"


class _Variables:
    """The standard dual as 0.1.0 laid it out: blocks of variables β = sign · α, on the rows with weight."""

    def __init__(self, problem: Any) -> None:
        kept = problem.has_weight
        signs = getattr(problem, "signs", np.ones(problem.size))
        blocks = [(kept, signs)]
        if isinstance(problem, Regression):
            blocks = [(kept, signs), (kept, -signs)]
        elif isinstance(problem, NuClassification):
            blocks = [(kept & (signs > 0), signs), (kept & (signs < 0), signs)]
        self.rows = np.concatenate([np.flatnonzero(where) for where, _ in blocks])
        self.rises = np.concatenate([sign[where] > 0 for where, sign in blocks])
        # In the ν models each sign has a sum of its own.
        self.group_count = 1 + isinstance(problem, NuClassification | NuRegression)
        self.has_ridge = getattr(problem, "loss", None) == "squared_hinge"
        self.caps = problem.costs if hasattr(problem, "C") else problem.sample_weight
        if self.has_ridge or isinstance(problem, HardMargin):
            self.caps = np.full(problem.size, np.inf)

    def by_row(self, beta: Array) -> Array:
        coef = np.zeros(len(self.caps), beta.dtype)
        np.add.at(coef, self.rows, beta)
        return coef

    def movable(self, beta: Array, on_margin: Mask) -> Mask:
        """As `qp.uniqueness.movable_rows` gives it."""
        movable = np.zeros((self.group_count, 2, len(self.caps)), bool)
        groups = ~self.rises * (self.group_count - 1)
        can_grow, can_shrink = np.abs(beta) < self.caps[self.rows], beta != 0
        for way, grows in enumerate((self.rises, ~self.rises)):
            moving = np.where(grows, can_grow, can_shrink) & on_margin & (not self.has_ridge)
            movable[groups[moving], way, self.rows[moving]] = True
        return movable


def _in_floats(state: State) -> State:
    """What Solution and ExtendedSolution share."""
    problem, optimum = state["problem"], state["optimum"]
    offsets = problem.read_offsets(optimum.intervals, optimum.squared_norm, 0)
    scale = problem._scale(offsets.width)
    w = optimum.w if isinstance(problem.kernel, Linear) else np.zeros(0)
    return {name: state[name] for name in ("problem", "certificate", "solver", "raw", "finished_by")} | {
        "offsets": asdict(offsets),
        "scale": float(scale) if scale > 0 or (scale < 0 and not state["certificate"].violations) else 1.0,
        "declared_decision": optimum.decision,
        "declared_w": optimum.function.w if isinstance(optimum.function, Hyperplane) else w,
        "squared_norm": optimum.squared_norm,
        "tolerance": optimum.tolerance,
        "row_categories": optimum.categories,
        "rational_terms": (),
    }


def _as_solved(state: State) -> State:
    """A subclass was solved as its stock parent, whatever it overrode, so that is the problem which was answered."""
    return state if state["problem"].is_standard else state | {"problem": as_stock(state["problem"])}


def solution(state: State) -> State:
    state = _as_solved(state)
    fields = _in_floats(state)
    optimum = state["optimum"]
    variables = _Variables(state["problem"])
    if isinstance(function := optimum.function, ExactSum):
        fields["rational_terms"] = tuple(term / Fraction(fields["scale"]) for term in (*function.coef, function.b))
    return fields | {
        "declared_coef": variables.by_row(optimum.beta),
        "leeway": variables.movable(optimum.beta, optimum.on_margin),
    }


def extended_solution(state: State) -> State:
    fields = _in_floats(state)
    problem = state["problem"]
    optimum = state["optimum"]
    certificate = state["certificate"]
    is_primal = state["kind"] == "primal"
    scale = fields["scale"]
    if is_primal:
        lacking = {"dual_coef": "w is no longer Σαyφ(x). Use w or decision_function"}
    else:
        lacking = {"slack": "changing the dual changes the primal's loss. Use decision, which is f at each row"}
    is_sum = not is_primal or isinstance(optimum.function, Hyperplane)
    return fields | {
        "kind": state["kind"],
        "optimum": certificate.primal_objective if is_primal else certificate.dual_objective,
        "is_extended": True,
        "multipliers": state["multipliers"],
        "declared_coef": state["_coef"],
        "function_coef": state["_coef"] if is_sum else _spread_over_rows(optimum.function, problem.X),
        "declared_excess": problem.excess(optimum.decision / scale, fields["offsets"]["width"]) * scale,
        "declared_slack": state["_slack"],
        "declared_caps": None,
        "leeway": np.zeros(0, bool),
        "lacking": lacking | {"categories": _RESOLVE},
    }


def _spread_over_rows(function: Any, X: Matrix) -> Floats:
    """A function's coefficient for each row of X. It kept copies of its rows, and not their numbers."""
    if isinstance(function, ColumnSum):
        return function.coef

    def keys(points: Matrix) -> list[tuple[Any, ...]]:
        rows = sparse.lil_array(points)
        return [tuple((j, x) for j, x in zip(*row, strict=True) if x) for row in zip(rows.rows, rows.data, strict=True)]

    is_centred = isinstance(function, KernelSum)
    place = {key: row for row, key in enumerate(keys(minus(X, function.centre) if is_centred else X))}
    rows = [place[key] for key in keys(function.support.X if is_centred else function.support)]
    return np.bincount(np.array(rows, np.intp), function.coef, X.shape[0]).astype(float)


def exact_solution(state: State) -> State:
    state = _as_solved(state)
    problem = state["problem"]
    optimum = state["optimum"]
    variables = _Variables(state["problem"])
    coef, squared_norm = variables.by_row(optimum.beta) + Fraction(0), optimum.beta @ optimum.values[variables.rows]
    offsets = problem.read_offsets(optimum.intervals, squared_norm, Fraction(0))
    return {
        "problem": problem,
        "offsets": asdict(offsets),
        "scale": Fraction(problem._scale(offsets.width)),
        "declared_coef": coef,
        "declared_decision": optimum.values + offsets.b,
        "declared_w": exact_product(problem.X.T, coef) if isinstance(problem.kernel, Linear) else coef[:0],
        "squared_norm": squared_norm,
        "tolerance": 0,
        "row_categories": np.take(CATEGORY_NAMES, (coef != 0) * (1 + (np.abs(coef) == variables.caps))),
        "leeway": variables.movable(optimum.beta, optimum.residual == 0),
        "objective": optimum.objective,
    }


def rejudged(state: State) -> State:
    """A certificate from before the bounds were proven keeps its figures, and its verdict only if that holds today."""
    certificate = state["certificate"]
    if not certificate.optimal or certificate.basis != "float64":
        return state
    with own_threads(), np.errstate(all="ignore"):
        if certify_declared(state["problem"], state["declared_coef"], state["offsets"]["b"]).optimal:
            return state
    note = "An earlier release saved this solution, and today's certificate does not hold for it. Solve it again."
    return state | {"certificate": replace(certificate, optimal=False, notes=(*certificate.notes, note))}
