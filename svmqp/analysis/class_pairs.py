"""One against one, as LIBSVM has it: the order of the pairs, the layout of their coefficients, and the vote."""

from __future__ import annotations

from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from svmqp.inputs import Array, Floats, Indices, Matrix, dense


class ClassPairs:
    """The pairs i < j of `count` classes in the order (0, 1), (0, 2), …, each with i as +1.

    `ranks` says where each class stands when a tie is settled. By default that is its own place.
    """

    def __init__(self, count: int, ranks: Indices | None = None) -> None:
        self.count = count
        self.ranks = np.arange(count) if ranks is None else ranks
        self.first, self.second = np.nonzero(np.arange(count)[:, None] < np.arange(count))

    def place(self, one: Indices, other: Indices) -> Indices:
        """Where the pairs of these classes stand."""
        i, j = np.minimum(one, other), np.maximum(one, other)
        return np.asarray(i * (2 * self.count - i - 3) // 2 + j - 1)

    def packed(self, values: Floats, pairs: Indices, vectors: Indices, codes: Indices) -> Floats:
        """`dual_coef_` from its entries. The column of a vector of class `codes` takes the other classes in turn."""
        own = codes[vectors]
        other = (self.first + self.second)[pairs] - own
        result = np.zeros((self.count - 1, len(codes)))
        result[other - (other > own), vectors] = values
        return result

    def unpacked(self, dual_coef: Matrix, codes: Indices) -> sparse.csc_array:
        """`dual_coef_` with one row a pair."""
        values = dense(dual_coef).T
        vectors, slots = np.nonzero(values)
        parts = (
            values[vectors, slots],
            self._own[codes[vectors], slots],
            vectors.searchsorted(np.arange(len(codes) + 1)),
        )
        return sparse.csc_array(parts, shape=(len(self.first), len(codes)))

    def winners(self, values: Floats) -> Indices:
        """The class with the most votes. A pair's f = 0 votes for its later class, and the earliest wins a draw."""
        return (self._votes(values >= self._least_win) - self.ranks / self.count).argmax(axis=1)  # type: ignore[no-any-return]

    def scores(self, values: Floats) -> Floats:
        """The votes, plus each class's summed f squeezed into (−⅓, ⅓). Here f = 0 votes for the earlier class."""
        sums = (self._sides @ values.T).T
        return self._votes(values >= 0) + sums / (3 * (np.abs(sums) + 1))  # type: ignore[no-any-return]

    @cached_property
    def _least_win(self) -> Floats:
        return np.where(self.ranks[self.first] < self.ranks[self.second], np.nextafter(0, 1), 0)

    @cached_property
    def _own(self) -> Indices:
        """One row a class: its pairs, in the order of the other class."""
        classes, slots = np.arange(self.count)[:, None], np.arange(self.count - 1)
        return self.place(classes, slots + (slots >= classes))

    @cached_property
    def _sides(self) -> sparse.csr_array:
        """One row a class and one column a pair: the class's sign in that pair."""
        signs = np.where(self.first[self._own] == np.arange(self.count)[:, None], 1.0, -1.0)
        parts = signs.ravel(), self._own.ravel(), (self.count - 1) * np.arange(self.count + 1)
        return sparse.csr_array(parts, shape=(self.count, len(self.first)))

    def _votes(self, first_wins: Array) -> Floats:
        # Class c starts with the votes of the c pairs in which it is second, and each win of a first moves one.
        return (self._sides @ first_wins.T).T + np.arange(self.count)  # type: ignore[no-any-return]


def pair_name(first: Any, second: Any) -> str:
    return f"class {first!r} against class {second!r}"


def rest_name(label: Any) -> str:
    return f"class {label!r} against the rest"
