"""Fitted estimators. They held their decision functions in `_sums`, which today's derive from the kernel."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np

from svmqp.estimators.multiclass import OneVsRest
from svmqp.inputs import Data, as_matrix
from svmqp.kernels import Kernel, Precomputed
from svmqp.kernels.named import choose_kernel
from svmqp.migration.from_0_1.functions import Hyperplane, Tiles
from svmqp.migration.table import State

_DROPPED = ("_sums", "_intercepts", "_coef", "_chunk_rows", "_scheme", "_calibrated")


@dataclass
class FormulaSums:
    tiles: Tiles
    vectors: Any
    counts: Any
    coef: Any


class FunctionSums:
    function: Any
    vectors: Data


class ColumnSums:
    pass


class NoSums:
    pass


def estimator(state: State) -> State:
    if "certificates_" not in state:  # its last fit failed, and left parts of the one before
        return {name: value for name, value in state.items() if "_" not in (name[0], name[-1])}
    sums = state["_sums"]
    fields = {name: value for name, value in state.items() if name not in _DROPPED} | {
        "_kernel": _fitted_kernel(state),
        "_vectors": sums.vectors if isinstance(sums, FunctionSums) else None,
        "_planes": (sums.w, sums.centre, state["_intercepts"]) if isinstance(sums, Hyperplane) else None,
    }
    return fields | _classifier_fields(state) if "_scheme" in state else fields


def _fitted_kernel(state: State) -> Any:
    """From the functions, as the parameters may have been set again since the fit."""
    match state["_sums"]:
        case Hyperplane(kernel=kernel) | FormulaSums(tiles=Tiles(kernel=kernel)):
            return kernel
        case FunctionSums(function=Kernel() as kernel, vectors=vectors):
            # A kernel object counted as any function, and each prediction resolved it on the support vectors.
            points = as_matrix(vectors)
            return kernel.resolved(points, np.ones(points.shape[0])).__call__
        case FunctionSums(function=function):
            return function
        case ColumnSums():
            return Precomputed()
    if callable(kernel := state["kernel"]):
        return kernel.__call__ if isinstance(kernel, Kernel) else kernel
    return choose_kernel(kernel, state["_gamma"], int(state["degree"]), float(state["coef0"]))


def _classifier_fields(state: State) -> State:
    scheme, count = state["_scheme"], len(state["classes_"])
    fields = {
        "_multiclass": "ovr" if type(scheme) is OneVsRest else "ovo",
        "_is_weightless": getattr(scheme, "is_weightless", state["n_support_"] == 0),
        "_ranks": np.arange(count),
        "_pair_sigmoids": None,
        "_class_sigmoids": None,
    }
    if state["_calibrated"] is None:
        return fields
    (calibrated,) = state["_calibrated"].calibrated_classifiers_
    sigmoids = np.array([(sigmoid.a_, sigmoid.b_) for sigmoid in calibrated.calibrators]).T
    # As a pair, two classes have the other one as +1.
    return fields | ({"_pair_sigmoids": sigmoids * [[1], [-1]]} if count == 2 else {"_class_sigmoids": sigmoids})
