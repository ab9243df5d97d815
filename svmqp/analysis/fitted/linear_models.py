"""The problems of a fitted LinearSVC or LinearSVR."""

from __future__ import annotations

from functools import partial
from typing import Any

import numpy as np

from svmqp.analysis.class_pairs import rest_name
from svmqp.analysis.fitted.parts import Part, class_codes, has_both_sides
from svmqp.analysis.liblinear import (
    class_weights,
    constant_of,
    is_joint,
    linear_problem,
    one_against_rest_weights,
    settings_of,
    with_constant,
)
from svmqp.inputs import Data, Floats, Matrix, as_matrix, as_weights, dense


def linear_parts(model: Any, X: Data, y: Data, sample_weight: Data, values: Floats) -> list[Part]:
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

    def part(k: int | slice, name: str, targets: Data, weights: Floats) -> Part:
        problem = linear_problem(features, targets, sample_weight=weights, **settings_of(model))
        steps = (partial(_features, constant=constant),)
        return Part(name, problem, np.arange(size), values[:, k], 0.0, w=planes[k], notes=notes, steps=steps)

    if not hasattr(model, "classes_"):
        return [part(0, "", y, weights)]
    codes = class_codes(model.classes_, y, size)
    class_weight = class_weights(model.class_weight, model.classes_, codes, weights)
    if is_joint(model) or len(model.classes_) == 2:
        return [part(slice(None) if is_joint(model) else 0, "", model.classes_[codes], weights * class_weight[codes])]
    return [
        part(code, rest_name(label), codes == code, weighted)
        for code, label in enumerate(model.classes_.tolist())
        if has_both_sides(codes == code, weighted := one_against_rest_weights(weights, class_weight, codes, code))
    ]


def _features(X: Data, constant: float) -> Matrix:
    return with_constant(as_matrix(X, copy=False), constant)
