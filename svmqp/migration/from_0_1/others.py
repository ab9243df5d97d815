"""Formulations, the clipped kernel, errors and reports: each has gained a field or regrouped some."""

import numpy as np

from svmqp.migration.table import State


def formulation(state: State) -> State:
    return state | {"origin": None if state["is_extended"] else state["cvxpy"]}


def clipped(state: State) -> State:
    spectrum = state["spectrum"]
    return state | {"spectrum": (spectrum.X, spectrum.values, spectrum.vectors)}


def input_error(state: State) -> State:
    return {"cause": None, "rows": ()} | state


def too_large_error(state: State) -> State:
    return {"size": 0, "limit": 0, "unit": ""} | state


def not_certified_error(state: State) -> State:
    """Only the message recorded the cause, and that release's words can no longer change."""
    openings = {"the time limit": "time", "the kernel is indefinite": "indefinite"}
    causes = (cause for words, cause in openings.items() if state["args"][0].startswith(words))
    return state | {"cause": next(causes, "rounding")}


def audit(state: State) -> State:
    fitted, optimum = state["_fitted"], state["optimum"]
    columns = {
        "label": fitted.problem.y,
        "model_alpha": np.abs(fitted.dual_coef),
        "optimal_alpha": optimum.alpha,
        "model_category": fitted.categories,
        "optimal_category": optimum.categories,
        "model_prediction": fitted.predictions,
        "optimal_prediction": state["_optimal_predictions"],
    }
    kept = {name: value for name, value in state.items() if not name.startswith("_")}
    return kept | {"kind": fitted.name, "b": fitted.b, "rows": np.arange(optimum.problem.size), "_columns": columns}


def path(state: State) -> State:
    return {"problem": state["problem"], "trace": state["trace"].__getstate__()}
