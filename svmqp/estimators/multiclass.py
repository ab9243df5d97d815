"""Splitting classes into binary problems, and reading a class from their decision values."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
from scipy import sparse

from svmqp.errors import TooLargeError
from svmqp.estimators.functions import coefficient_matrix
from svmqp.estimators.subproblems import Answer, Subproblem
from svmqp.inputs import Array, Floats, Indices, Mask
from svmqp.qp.certificate import Certificate

# The most classes for one against one. They make half a million problems, which take many minutes.
MOST_PAIRED_CLASSES = 1000


@dataclass(frozen=True, eq=False)
class OneVsRest:
    """Problem c has class c as +1 and every other as −1."""

    is_weightless: Mask  # for each class

    def split(self, classes: Array, codes: Indices, weights: Floats) -> list[Subproblem]:
        rows = np.flatnonzero(weights)
        kept, names = weights[rows], [f"class {label!r} against the rest" for label in classes.tolist()]
        return [Subproblem(rows, _signs(codes[rows] == c), kept, name) for c, name in enumerate(names)]

    def dual_coef(self, answers: Sequence[Answer], support: Indices, codes: Indices) -> Floats:
        return np.asarray(coefficient_matrix(answers, support).toarray())

    def scores(self, values: Floats) -> Floats:
        if not self.is_weightless.any():
            return values
        # A class with no weight has f = −1 everywhere, which would win wherever the others are lower still.
        return np.where(self.is_weightless, values.min(axis=1, keepdims=True) - 1, values)

    def winners(self, values: Floats) -> Indices:
        return self.scores(values).argmax(axis=1)  # type: ignore[no-any-return]


class Binary(OneVsRest):
    """Two classes make one problem, with the second as +1."""

    def split(self, classes: Array, codes: Indices, weights: Floats) -> list[Subproblem]:
        rows = np.flatnonzero(weights)
        return [Subproblem(rows, _signs(codes[rows] == 1), weights[rows], _pair_name(*classes.tolist()))]

    def scores(self, values: Floats) -> Floats:
        return values[:, 0]

    def winners(self, values: Floats) -> Indices:
        return (values[:, 0] >= 0).astype(np.intp)


class OneVsOne:
    """One problem for each pair i < j, in the order (0, 1), (0, 2), …, with i as +1."""

    def __init__(self, count: int) -> None:
        if count > MOST_PAIRED_CLASSES:
            raise TooLargeError(
                f"y has {count:,} classes, which make {count * (count - 1) // 2:,} pairs, and the limit is "
                f'{MOST_PAIRED_CLASSES:,} classes. Use multiclass="ovr", or SVR if the labels are quantities.'
            )
        self.count = count
        pairs = np.column_stack(np.triu_indices(count, 1))
        entries = np.tile([1.0, -1.0], len(pairs)), (pairs.ravel(), np.arange(pairs.size) // 2)
        # One row a class and one column a pair: the class's sign in that pair.
        self.sides = sparse.csr_array(entries, shape=(count, len(pairs)))

    def split(self, classes: Array, codes: Indices, weights: Floats) -> list[Subproblem]:
        members = [np.flatnonzero((codes == c) & (weights > 0)) for c in range(self.count)]
        labels, subproblems = classes.tolist(), []
        for i, j in combinations(range(self.count), 2):
            rows = np.sort(np.concatenate([members[i], members[j]]))
            name = _pair_name(labels[i], labels[j])
            subproblems.append(Subproblem(rows, _signs(codes[rows] == i), weights[rows], name))
        return subproblems

    def dual_coef(self, answers: Sequence[Answer], support: Indices, codes: Indices) -> Floats:
        """LIBSVM's layout: a support vector's column lists its coefficient against each other class in turn."""
        entries = coefficient_matrix(answers, support).tocoo()
        own = codes[support][entries.col]
        other = np.add(*np.triu_indices(self.count, 1))[entries.row] - own
        result = np.zeros((self.count - 1, len(support)))
        result[other - (other > own), entries.col] = entries.data
        return result

    def scores(self, values: Floats) -> Floats:
        """The votes, plus each class's summed decision values squeezed into (−⅓, ⅓), which only settles ties."""
        sums = (self.sides @ values.T).T
        return self._votes(values) + sums / (3 * (np.abs(sums) + 1))  # type: ignore[no-any-return]

    def winners(self, values: Floats) -> Indices:
        return self._votes(values).argmax(axis=1)  # type: ignore[no-any-return]

    def _votes(self, values: Floats) -> Floats:
        # Class c starts with the votes of the c pairs in which it is second, and a value > 0 moves one.
        return (self.sides @ (values.T > 0)).T + np.arange(self.count)  # type: ignore[no-any-return]


def unopposed(subproblem: Subproblem) -> Answer | None:
    """The answer if a side has no weight: w = 0, with b at the other side's label, leaves no slack."""
    assert subproblem.targets is not None
    if len(subproblem.rows) and subproblem.targets.min() < subproblem.targets.max():
        return None
    note = f"In {subproblem.name}, a side has no weight. A constant f costs 0, and no objective is lower."
    certificate = Certificate(True, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, basis="rational", notes=(note,))
    return Answer(np.zeros(0, np.intp), np.zeros(0), np.zeros(0, str), float(subproblem.targets[:1].sum()), certificate)


def _signs(is_positive: Array) -> Array:
    # One byte a row, as every subproblem is listed before any is solved.
    return 2 * is_positive.astype(np.int8) - 1


def _pair_name(first: Any, second: Any) -> str:
    return f"class {first!r} against class {second!r}"
