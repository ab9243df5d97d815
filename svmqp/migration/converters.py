"""What earlier releases pickled, in today's fields. Nothing is solved again.

0.1.0 had five forms of a decision function, which are one Expansion today. Each class here receives its old fields.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from enum import IntEnum
from fractions import Fraction
from types import MethodType, SimpleNamespace
from typing import Any

import numpy as np

from svmqp import kernels
from svmqp.gram.exact import ExactSum
from svmqp.gram.expansion import Expansion
from svmqp.gram.rows import minus
from svmqp.inputs import Floats, Indices, Matrix, as_matrix
from svmqp.kernels.formulas import choose_kernel
from svmqp.runtime.saving import State

# 0.1.0 fitted the other rows worse once a target was this many times their size.
HUGE_TARGET = 1e10


class Link(IntEnum):
    EXP = 0
    POWER = 1
    TANH = 2


@dataclass
class Points:
    X: Matrix
    shift: Floats


class Tiles:
    link: Link
    scale: float
    constant: float
    degree: int

    @property
    def kernel(self) -> kernels.Kernel:
        if self.link is Link.EXP:
            return kernels.RBF(self.scale / 2)
        if self.link is Link.TANH:
            return kernels.Sigmoid(self.scale, self.constant)
        return kernels.Polynomial(self.degree, self.scale, self.constant)


class Constant:
    """It was pickled only as the owner of a hyperplane's `lift`, a bound method."""

    value: float

    def feature_map(self) -> None:
        pass


class Hyperplane:
    w: Floats
    centre: Floats
    lift: Any  # None, or a kernel's bound method

    @property
    def kernel(self) -> kernels.Kernel:
        owner = kernels.Linear() if self.lift is None else self.lift.__self__
        return kernels.Constant(max(owner.value, 0)) if isinstance(owner, Constant) else owner

    def expansion(self) -> Expansion:
        return Expansion._of_weights(self.w, self.centre, None if self.lift is None else self.kernel)


class KernelSum:
    tiles: Tiles
    centre: Floats
    support: Points
    coef: Floats

    def expansion(self) -> Expansion:
        return Expansion(self.tiles.kernel, minus(self.support.X, -self.centre), self.coef)


class FunctionSum:
    function: Any  # a kernel's bound method
    support: Matrix
    coef: Floats

    def expansion(self) -> Expansion:
        return Expansion(self.function.__self__, self.support, self.coef)


class ColumnSum:
    coef: Floats

    def expansion(self) -> Expansion:
        return Expansion(kernels.Precomputed(), np.arange(len(self.coef)), self.coef)


class Predictor:
    """x ↦ (function(x) + intercept) / scale."""

    def __setstate__(self, state: State) -> None:
        function, scale = state["function"], state["scale"]
        heir: ExactSum | Expansion
        if isinstance(function, ExactSum):
            heir = replace(function, coef=function.coef / Fraction(scale), b=function.b / Fraction(scale))
        else:
            heir = function.expansion()
            heir = replace(heir, coef=heir.coef / scale, constant=state["intercept"] / scale)
        # Pickle makes an object before it reads the state, and only that says which class is the heir.
        self.__dict__.update(heir.__dict__)
        self.__class__ = type(heir)  # type: ignore[assignment]


@dataclass
class FormulaSums:
    tiles: Tiles
    vectors: Matrix
    counts: Indices
    coef: Matrix


def estimator_of_0_1(state: State) -> State:
    """It held its decision functions in `_sums`, which today's derive from the kernel."""
    if "certificates_" not in state:  # its last fit failed, and left parts of the one before
        return {name: value for name, value in state.items() if "_" not in (name[0], name[-1])}
    sums = state["_sums"]
    dropped = ("_sums", "_intercepts", "_coef", "_chunk_rows", "_scheme", "_calibrated")
    fields = {name: value for name, value in state.items() if name not in dropped}
    fields["_kernel"] = _fitted_kernel(state)
    if hasattr(sums, "function"):
        fields["_vectors"] = sums.vectors
    if isinstance(sums, Hyperplane):
        fields["_planes"] = sums.w, sums.centre, state["_intercepts"]
    if "_scheme" in state:
        return fields | _classifier_fields(state)
    # The objective over Σ|α| is a mean residual, and b has the size of a usual target.
    usual_objective = abs(state["dual_coef_"]).sum() * (abs(state["intercept_"][0]) or 1)
    if "C" in state and state["certificates_"][0].primal_objective > HUGE_TARGET * usual_objective:
        return _uncertified(fields, "a huge target hid the other rows from the relative gap")
    return fields


def _fitted_kernel(state: State) -> object:
    """From the functions, as the parameters may have been set again since the fit."""
    match state["_sums"]:
        case Hyperplane(kernel=kernel) | FormulaSums(tiles=Tiles(kernel=kernel)):
            return kernel
        case SimpleNamespace(function=kernels.Kernel() as kernel, vectors=vectors):
            # A kernel object counted as any function, and each prediction resolved it on the support vectors.
            return kernel.resolved(as_matrix(vectors), np.ones(len(state["support_"]))).__call__
        case SimpleNamespace(function=function):
            return function
        case SimpleNamespace(support=_):
            return kernels.Precomputed()
    if callable(kernel := state["kernel"]):
        return kernel.__call__ if isinstance(kernel, kernels.Kernel) else kernel
    return choose_kernel(kernel, state["_gamma"], int(state["degree"]), float(state["coef0"]))


def _classifier_fields(state: State) -> State:
    count = len(state["classes_"])
    fields = {
        "_multiclass": "ovr" if state["dual_coef_"].shape[0] == count else "ovo",
        "_is_weightless": getattr(state["_scheme"], "is_weightless", state["n_support_"] == 0),
        "_ranks": np.arange(count),
    }
    if state["_calibrated"] is None:
        return fields
    (calibrated,) = state["_calibrated"].calibrated_classifiers_
    sigmoids = np.array([(sigmoid.a_, sigmoid.b_) for sigmoid in calibrated.calibrators]).T
    # As a pair, two classes have the other one as +1.
    return fields | ({"_pair_sigmoids": sigmoids * [[1], [-1]]} if count == 2 else {"_class_sigmoids": sigmoids})


def estimator_of_0_2(state: State) -> State:
    """It kept no predictors, and predicts by a sum over its support vectors, which may not be what was certified."""
    state = state | {"_predictors": {}}
    was_resolved_late = isinstance(state["_kernel"], MethodType) and not getattr(state["kernel"], "is_resolved", True)
    if was_resolved_late and len(state["support_"]) < state["shape_fit_"][0]:
        return _uncertified(state, "its kernel adapts to the support vectors, and in training did so to all rows")
    for certificate in state.get("certificates_", ()):
        if "Gram matrix was clipped" in str(certificate.notes):
            return _uncertified(state, "it predicts without the clipping of its Gram matrix")
        # With a note, a side had no weight and f is constant.
        if certificate.basis == "rational" and not (certificate.notes or state.get("_planes")):
            return _uncertified(state, "it needed rational arithmetic, and predicts by a sum in float64")
    return state


def _uncertified(state: State, reason: str) -> State:
    note = f"An earlier release saved this model, and its certificate does not hold: {reason}. Fit it again."
    certificates = state["certificates_"]
    # In place, as an SVCCV holds the same list.
    certificates[:] = [replace(each, optimal=False, w_error=None, notes=(*each.notes, note)) for each in certificates]
    return state


def formulation(state: State) -> State:
    return state | {"origin": None if state["is_extended"] else state["cvxpy"]}


def clipped(state: State) -> State:
    spectrum = state["spectrum"]
    return state | {"spectrum": (spectrum.X, spectrum.values, spectrum.vectors)}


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


def document(state: State) -> State:
    """It held its blocks, and today's holds the finished text. Its formulas stay without numbers."""
    from svmqp.teaching.markup import latex_body, markdown, plain_text

    blocks = state["blocks"]
    return {
        "title": plain_text(blocks[0].text),
        "language": state["language"],
        "_markdown": markdown(blocks),
        "_latex": latex_body(blocks),
    }
