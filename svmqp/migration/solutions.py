"""Solutions of earlier releases.

Those of 0.1.0 held an `optimum` with the standard dual's β, where today's have a coefficient for each row.
"""

from __future__ import annotations

from dataclasses import asdict, replace
from fractions import Fraction
from typing import Any

import numpy as np
from scipy import sparse

from svmqp.gram.exact import ExactSum
from svmqp.gram.rows import minus
from svmqp.inputs import Array, Floats, Matrix
from svmqp.kernels import Linear
from svmqp.migration.converters import ColumnSum, Hyperplane, KernelSum
from svmqp.pipeline.certifying import certify_declared
from svmqp.pipeline.exactly import named_exactly
from svmqp.problems import Problem
from svmqp.problems.lineage import as_stock
from svmqp.qp.uniqueness import movable_rows
from svmqp.runtime import own_threads
from svmqp.runtime.saving import State

_RESOLVE = "it was saved by 0.1.0, which did not find them. Solve it again"


def _in_todays_layout(problem: Problem, values: Array) -> Array:
    """0.1.0 had today's variables, but always two for a row of a tube. At width zero those are one today."""
    return np.asarray(values.reshape(-1, problem.standard_dual.size).sum(axis=0))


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
    problem, optimum = state["problem"], state["optimum"]
    dual = problem.standard_dual
    beta, on_margin = (_in_todays_layout(problem, values) for values in (optimum.beta, optimum.on_margin))
    if isinstance(function := optimum.function, ExactSum):
        fields["rational_terms"] = tuple(term / Fraction(fields["scale"]) for term in (*function.coef, function.b))
    return fields | {"declared_coef": dual.by_row(beta), "leeway": movable_rows(dual, beta, on_margin > 0)}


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
    problem, optimum = _as_solved(state)["problem"], state["optimum"]
    return named_exactly(problem, _in_todays_layout(problem, optimum.beta), optimum.values).__getstate__()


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
