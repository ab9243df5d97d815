"""All of a fitted model's decision functions at once, less their intercepts: one column a function."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from scipy import sparse

from svmqp.estimators.kernel_choice import call_kernel, count_rows, take_rows
from svmqp.estimators.subproblems import Answer
from svmqp.gram.expansion import Expansion
from svmqp.inputs import Data, Floats, Indices


def coefficient_matrix(answers: Sequence[Answer], support: Indices) -> sparse.csr_array:
    """One row an answer, and one column for each of the training rows in `support`."""
    order = np.argsort(support)
    columns = order[np.searchsorted(support, np.concatenate([answer.support for answer in answers]), sorter=order)]
    starts = np.cumsum([0, *(len(answer.support) for answer in answers)])
    values = np.concatenate([answer.coef for answer in answers])
    return sparse.csr_array((values, columns, starts), shape=(len(answers), len(support)))


def stack_hyperplanes(answers: Sequence[Answer]) -> tuple[Expansion, Floats] | None:
    """The hyperplanes about one centre, and their intercepts. None if some answer has no explicit features."""
    planes = [answer.hyperplane for answer in answers if answer.hyperplane]
    if not planes or any(len(answer.support) and not answer.hyperplane for answer in answers):
        return None
    centre = planes[0].centre
    w, intercepts = np.zeros((len(centre), len(answers))), np.array([answer.b for answer in answers])
    for k, answer in enumerate(answers):
        if plane := answer.hyperplane:
            w[:, k], intercepts[k] = plane.coef, answer.hyperplane_b + (centre - plane.centre) @ plane.coef
    return Expansion.of_weights(w, centre, planes[0].kernel), intercepts


@dataclass(frozen=True, eq=False)
class FunctionSums:
    """Sums of a user's kernel function against the support vectors, which may be any objects."""

    function: Any
    vectors: Data
    coef: sparse.csr_array

    def __call__(self, X: Data) -> Floats:
        return np.asarray(self.coef @ call_kernel(self.function, X, self.vectors).T).T


@dataclass(frozen=True)
class NoSums:
    """Without support vectors, each function is its intercept."""

    functions: int

    def __call__(self, X: Data) -> Floats:
        return np.zeros((count_rows(X), self.functions))


def chunk_of(X: Data, start: int, stop: int) -> Data:
    is_matrix = isinstance(X, np.ndarray | sparse.csr_array)
    return X[start:stop] if is_matrix else take_rows(X, np.arange(start, min(stop, count_rows(X))))
