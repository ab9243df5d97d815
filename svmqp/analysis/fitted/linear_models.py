"""The problems of a fitted LinearSVC or LinearSVR."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from svmqp.analysis.class_pairs import rest_name
from svmqp.analysis.fitted.parts import Part, class_codes, has_both_sides
from svmqp.analysis.liblinear import class_weights, constant_of, linear_problem, one_against_rest_weights, with_constant
from svmqp.errors import InputError
from svmqp.inputs import Data, Floats, Matrix, as_matrix, as_weights, dense


def linear_parts(model: Any, X: Data, y: Data, sample_weight: Data, values: Floats) -> list[Part]:
    for name, usual in (("penalty", "l2"), ("multi_class", "ovr")):
        if getattr(model, name, usual) != usual:
            raise InputError(
                f"a LinearSVC with {name}={getattr(model, name)!r} does not solve one of the standard problems, so it "
                f"cannot be audited, plotted or cross-checked. Use {name}={usual!r}, or fit "
                "svmqp.estimators.LinearSVC, whose certificates_ cover this setting too."
            )
    constant = constant_of(model)
    features = _features(X, constant)
    size = features.shape[0]
    weights = as_weights(sample_weight, size)
    planes = np.atleast_2d(dense(model.coef_))
    if constant:
        planes = np.column_stack([planes, model.intercept_ / constant])
    notes = (
        (f"The intercept is penalised: the problem has a last feature of constant value {constant:g}, and no b.",)
        if constant
        else ()
    )

    def part(k: int, name: str, targets: Data, weights: Floats) -> Part:
        settings = {"loss": model.loss, "C": model.C, "epsilon": getattr(model, "epsilon", 0.0)}
        problem = linear_problem(features, targets, sample_weight=weights, **settings)
        steps = (partial(_features, constant=constant),)
        return Part(name, problem, np.arange(size), values[:, k], 0.0, w=planes[k], notes=notes, steps=steps)

    if not hasattr(model, "classes_"):
        return [part(0, "", y, weights)]
    codes = class_codes(model.classes_, y, size)
    class_weight = class_weights(model.class_weight, model.classes_, codes, weights)
    if len(model.classes_) == 2:
        return [part(0, "", model.classes_[codes], one_against_rest_weights(weights, class_weight, codes, 1))]
    return [
        part(code, rest_name(label), codes == code, weighted)
        for code, label in enumerate(model.classes_.tolist())
        if has_both_sides(codes == code, weighted := one_against_rest_weights(weights, class_weight, codes, code))
    ]


def _features(X: Data, constant: float) -> Matrix:
    return with_constant(as_matrix(X, copy=False), constant)
