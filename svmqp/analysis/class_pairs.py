"""A classifier's binary problems. Their order, the layout of the pairs' coefficients and the vote are LIBSVM's."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from itertools import combinations

import numpy as np
from scipy import sparse

from svmqp.inputs import Array, Floats, Indices, Mask, Matrix, dense


@dataclass(eq=False, slots=True)
class Subproblem:
    """The training `rows` of one problem, ascending, with their targets and weights. A row of no weight is held out."""

    rows: Indices
    targets: Array
    weights: Floats
    name: str = ""
    labels: tuple[object, object] = (-1, 1)  # what the targets −1 and +1 stand for

    @classmethod
    def of(cls, targets: Array, weights: Floats, name: str = "") -> Subproblem:
        """The rows that have weight."""
        rows = np.flatnonzero(weights)
        return cls(rows, targets[rows], weights[rows], name)

    @property
    def has_both_sides(self) -> bool:
        """Where one side has no weight, there is no problem to solve."""
        return len(np.unique(self.targets[self.weights > 0])) > 1


def on_rows(X: Matrix, takes_gram: bool, rows: Indices) -> Matrix:
    """The data of a problem on these distinct, ascending rows. If they are all, X is not copied."""
    if len(rows) == X.shape[0]:
        return X
    return X[np.ix_(rows, rows) if takes_gram else rows]


def splits(
    classes: Array, codes: Indices, weights: Floats, is_paired: bool, is_kept: Mask | bool = True
) -> list[Subproblem]:
    """One problem for each pair of classes, with the earlier as +1, or else one for each class against the rest.

    Two classes make one problem, with the later as +1. `codes` has each row's place in `classes`.
    """
    labels = classes.tolist()
    kept = (np.ones(len(codes), bool) & is_kept).nonzero()[0]
    # For each class, the signs of all the classes when that one is +1: a byte each, as all problems are listed at once.
    sides = 2 * np.eye(len(labels), dtype=np.int8) - 1

    def split(name: str, rows: Indices, positive: int, negative_label: object) -> Subproblem:
        return Subproblem(rows, sides[positive][codes[rows]], weights[rows], name, (negative_label, labels[positive]))

    if len(labels) == 2:
        return [split(pair_name(*labels), kept, 1, labels[0])]
    if not is_paired:
        return [split(f"class {label!r} against the rest", kept, k, "any other") for k, label in enumerate(labels)]
    members = [kept[codes[kept] == code] for code in range(len(labels))]
    return [
        split(pair_name(labels[i], labels[j]), np.sort(np.concatenate([members[i], members[j]])), i, labels[j])
        for i, j in combinations(range(len(labels)), 2)
    ]


class ClassPairs:
    """The pairs i < j of `count` classes in the order (0, 1), (0, 2), …, each with i as +1.

    `ranks` says where each class stands when a tie is settled. By default that is its own place.
    """

    def __init__(self, count: int, ranks: Indices | None = None) -> None:
        self.count = count
        self.ranks = np.arange(count) if ranks is None else ranks
        self.first, self.second = (np.arange(count)[:, None] < np.arange(count)).nonzero()

    def place(self, one: Indices, other: Indices) -> Indices:
        """Where the pairs of these classes stand."""
        i = np.minimum(one, other)
        j = np.maximum(one, other)
        return np.asarray(i * (2 * self.count - i - 3) // 2 + j - 1)

    def packed(self, values: Floats, pairs: Indices, vectors: Indices, codes: Indices) -> Floats:
        """`dual_coef_` from its entries. The column of a vector of class `codes` takes the other classes in turn."""
        own = codes[vectors]
        other = (self.first + self.second)[pairs] - own
        result = np.zeros((self.count - 1, len(codes)))
        result[other - (other > own), vectors] = values
        return result

    def unpacked(self, dual_coef: Matrix, counts: Indices) -> sparse.csc_array:
        """`dual_coef_` with one row a pair. Its vectors come class by class, in runs of these `counts`."""
        codes = np.repeat(np.arange(self.count), counts)
        values = dense(dual_coef)
        vectors, slots = values.T.nonzero()
        own = codes[vectors]
        pairs = self.place(own, slots + (slots >= own))
        starts = vectors.searchsorted(np.arange(len(codes) + 1))
        return sparse.csc_array((values[slots, vectors], pairs, starts), shape=(len(self.first), len(codes)))

    def winners(self, values: Floats) -> Indices:
        """The class with the most votes. A pair's f = 0 votes for its later class, and the earliest wins a draw."""
        best: Indices = (self._votes(values >= self._least_win) - self.ranks / self.count).argmax(axis=1)
        return best

    def scores(self, values: Floats) -> Floats:
        """The votes, plus each class's summed f squeezed into (−⅓, ⅓). Here f = 0 votes for the earlier class."""
        sums: Floats = (self._sides @ values.T).T
        squeezed: Floats = sums / (3 * (np.abs(sums) + 1))
        return self._votes(values >= 0) + squeezed

    @cached_property
    def _least_win(self) -> Floats:
        return np.where(self.ranks[self.first] < self.ranks[self.second], np.nextafter(0, 1), 0)

    @cached_property
    def _sides(self) -> sparse.csr_array:
        """One row a class and one column a pair: the class's sign in that pair."""
        classes = sparse.eye_array(self.count, format="csr")
        return classes[:, self.first] - classes[:, self.second]

    def _votes(self, first_wins: Array) -> Floats:
        # Class c starts with the votes of the c pairs in which it is second, and each win of a first moves one.
        moved: Floats = self._sides @ first_wins.T
        return moved.T + np.arange(self.count)


def pair_name(first: object, second: object) -> str:
    return f"class {first!r} against class {second!r}"
