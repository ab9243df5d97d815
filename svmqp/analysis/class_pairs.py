"""One against one, as LIBSVM has it: the order of the pairs, the layout of their coefficients, and the vote."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse

from svmqp.inputs import Array, Floats, Indices, Matrix


class ClassPairs:
    """The pairs i < j of `count` classes in the order (0, 1), (0, 2), …, each with i as +1.

    `ranks` says where each class stands when a tie is settled. By default that is its own place.
    """

    def __init__(self, count: int, ranks: Indices | None = None) -> None:
        self.count = count
        self.ranks = np.arange(count) if ranks is None else ranks
        self.first, self.second = np.triu_indices(count, 1)
        pairs = np.tile(np.arange(len(self.first)), 2)
        entries = np.repeat([1.0, -1.0], len(self.first)), (np.concatenate([self.first, self.second]), pairs)
        # One row a class and one column a pair: the class's sign in that pair.
        self._sides = sparse.csr_array(entries, shape=(count, len(self.first)))

    def place(self, one: Indices, other: Indices) -> Indices:
        """Where the pairs of these classes stand."""
        i, j = np.minimum(one, other), np.maximum(one, other)
        return np.asarray(i * (2 * self.count - i - 3) // 2 + j - 1)

    def packed(self, by_pair: sparse.csr_array, codes: Indices) -> Floats:
        """`dual_coef_`: the column of a vector of class `codes` lists its coefficient against each other class."""
        entries = by_pair.tocoo()
        own = codes[entries.col]
        other = (self.first + self.second)[entries.row] - own
        result = np.zeros((self.count - 1, len(codes)))
        result[other - (other > own), entries.col] = entries.data
        return result

    def unpacked(self, dual_coef: Matrix, codes: Indices) -> sparse.csr_array:
        """The inverse of `packed`: one row a pair, and one column a support vector."""
        entries = sparse.coo_array(dual_coef)
        own = codes[entries.col]
        pairs = self.place(own, entries.row + (entries.row >= own))
        return sparse.csr_array((entries.data, (pairs, entries.col)), shape=(len(self.first), len(codes)))

    def winners(self, values: Floats) -> Indices:
        """The class with the most votes. A pair's f = 0 votes for its later class, and the earliest wins a draw."""
        least = np.where(self.ranks[self.first] < self.ranks[self.second], np.nextafter(0, 1), 0)
        return (self._votes(values >= least) - self.ranks / self.count).argmax(axis=1)  # type: ignore[no-any-return]

    def scores(self, values: Floats) -> Floats:
        """The votes, plus each class's summed f squeezed into (−⅓, ⅓). Here f = 0 votes for the earlier class."""
        sums = (self._sides @ values.T).T
        return self._votes(values >= 0) + sums / (3 * (np.abs(sums) + 1))  # type: ignore[no-any-return]

    def _votes(self, first_wins: Array) -> Floats:
        # Class c starts with the votes of the c pairs in which it is second, and each win of a first moves one.
        return (self._sides @ first_wins.T).T + np.arange(self.count)  # type: ignore[no-any-return]


def pair_name(first: Any, second: Any) -> str:
    return f"class {first!r} against class {second!r}"


def rest_name(label: Any) -> str:
    return f"class {label!r} against the rest"
