"""One problem of a fitted estimator, and the checks of the data that every kind of estimator needs."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from svmqp.errors import InputError
from svmqp.inputs import Array, Data, Floats, Indices, as_array
from svmqp.problems import Problem


@dataclass(frozen=True, eq=False)
class Part:
    """`problem` is made of the training `rows`, and the rest is the model's own answer to it.

    `name` is empty if the model has no other problem. `decision` is the model's f at those rows. LinearSVC and
    LinearSVR keep no multipliers, so they have `w` in place of `dual_coef`. `notes` lists what had to be assumed.
    """

    name: str
    problem: Problem
    rows: Indices = field(repr=False)
    decision: Floats = field(repr=False)
    b: float
    dual_coef: Floats | None = field(default=None, repr=False)
    w: Floats | None = field(default=None, repr=False)
    notes: tuple[str, ...] = ()
    steps: tuple[Callable[[Data], Data], ...] = field(default=(), repr=False)

    def declaration(self) -> Any:
        """What the model was meant to solve."""
        return self.problem

    def points(self, X: Data) -> Data:
        """Points as the estimator takes them, made into points as `problem` takes them."""
        for step in self.steps:
            X = step(X)
        return X


def other_data(evidence: str) -> InputError:
    return InputError(
        f"the model was not fitted on this data: {evidence}. Pass the X, y and sample_weight that fit was given, "
        "in the same order, and leave the model's parameters as they were. If it is a Pipeline's last step, pass the "
        "whole Pipeline, whose transform must give what fit_transform gave."
    )


def class_codes(classes: Array, y: Data, size: int) -> Indices:
    """Each row's place in the model's classes."""
    labels = as_array(y, "y").ravel()
    if len(labels) != size:
        raise InputError(f"X has {size} rows, but y has {len(labels)}. Their lengths must be equal.")
    try:
        found, codes = np.unique(labels, return_inverse=True)
    except TypeError:
        raise other_data("y mixes labels of different types") from None
    if found.tolist() != classes.tolist():
        raise other_data(f"its classes are {_listed(classes)}, and those of y are {_listed(found)}")
    return codes


def has_both_sides(is_positive: Array, weights: Floats) -> bool:
    """Where one side has no weight, there is no problem to solve."""
    return bool(weights[is_positive].any() and weights[~is_positive].any())


def is_ours(model: Any) -> bool:
    return hasattr(model, "to_sklearn")


def _listed(classes: Array) -> str:
    return f"{classes[:10].tolist()}" + " and more" * (len(classes) > 10)
