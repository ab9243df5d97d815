"""The values that each parameter may take, and scikit-learn's complaints as InputErrors."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from numbers import Integral, Real
from typing import Any

import numpy as np

from svmqp.errors import InputError

Rule = tuple[Callable[[Any], bool], str]


def _number(holds: Callable[[Any], bool], wanted: str, kind: type = Real) -> Rule:
    return lambda value: isinstance(value, kind) and holds(value), wanted


def _instance(kind: Any, wanted: str) -> Rule:
    return lambda value: isinstance(value, kind), wanted


def _word(*words: str) -> Rule:
    return lambda value: isinstance(value, str) and value in words, " or ".join(map(repr, words))


def _either(*rules: Rule) -> Rule:
    return lambda value: any(holds(value) for holds, _ in rules), " or ".join(wanted for _, wanted in rules)


_NONE = _instance(type(None), "None")
_FLAG = _instance(bool | np.bool_, "True or False")
_COUNT = _number(lambda value: value >= 0, "a whole number ≥ 0", Integral)
_POSITIVE = _number(lambda value: 0 < value < math.inf, "a finite number greater than 0")
_NOT_NEGATIVE = _number(lambda value: 0 <= value < math.inf, "a finite number ≥ 0")
_RULES: dict[str, Rule] = {
    "C": _number(lambda value: value > 0, "a number greater than 0"),
    "nu": _number(lambda value: 0 < value <= 1, "a number in (0, 1]"),
    "epsilon": _NOT_NEGATIVE,
    "kernel": _either(_word("linear", "poly", "rbf", "sigmoid", "precomputed"), (callable, "a function")),
    "degree": _COUNT,
    "gamma": _either(_word("scale", "auto"), _NOT_NEGATIVE),
    "coef0": _number(math.isfinite, "a finite number"),
    "shrinking": _FLAG,
    "probability": _either(_FLAG, _word("deprecated")),
    "tol": _POSITIVE,
    "cache_size": _POSITIVE,
    "class_weight": _either(_word("balanced"), _instance(dict, "a dict"), _NONE),
    "verbose": _either(_FLAG, _COUNT),
    "max_iter": _number(lambda value: value >= -1, "a whole number ≥ -1", Integral),
    "decision_function_shape": _word("ovr", "ovo"),
    "break_ties": _FLAG,
    "random_state": _either(_COUNT, _instance(np.random.RandomState, "a RandomState"), _NONE),
    "multiclass": _word("ovo", "ovr"),
    "n_jobs": _either(_number(lambda value: value != 0, "a whole number other than 0", Integral), _NONE),
}
_LINEAR_RULES = _RULES | {
    "C": _POSITIVE,
    "max_iter": _COUNT,
    "penalty": _word("l1", "l2"),
    "dual": _either(_FLAG, _word("auto")),
    "multi_class": _word("ovr", "crammer_singer"),
    "fit_intercept": _FLAG,
    "intercept_scaling": _POSITIVE,
}


def check_parameters(estimator: object) -> None:
    rules = _RULES
    if hasattr(estimator, "intercept_scaling"):
        loss = "epsilon_insensitive" if hasattr(estimator, "epsilon") else "hinge"
        rules = _LINEAR_RULES | {"loss": _word(loss, f"squared_{loss}")}
    for name, value in vars(estimator).items():
        if name in rules and not rules[name][0](value):
            raise InputError(
                f"The {name!r} parameter of {type(estimator).__name__} must be {rules[name][1]}, but it is {value!r}."
            )


@contextmanager
def as_input_errors() -> Iterator[None]:
    """Keep scikit-learn's words, which callers match on, and raise our type, which is also a ValueError."""
    try:
        yield
    except ValueError as error:
        raise InputError(str(error)) from None
