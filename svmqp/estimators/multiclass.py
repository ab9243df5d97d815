"""Splitting classes into binary problems, and reading a class from their decision values."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate, combinations

import numpy as np

from svmqp.analysis.class_pairs import ClassPairs, pair_name, rest_name
from svmqp.errors import TooLargeError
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
        kept = weights[rows]
        return [
            Subproblem(rows, signs_of(codes[rows] == c), kept, rest_name(label), ("any other", label))
            for c, label in enumerate(classes.tolist())
        ]

    def dual_coef(self, answers: Sequence[Answer], support: Indices, codes: Indices) -> Floats:
        result = np.zeros((len(answers), len(support)))
        for row, answer in zip(result, answers, strict=True):
            row[_places(support, answer.support)] = answer.coef
        return result

    def scores(self, values: Floats) -> Floats:
        if not self.is_weightless.any():
            return values
        # A class with no weight has f = −1 everywhere, which would win wherever the others are lower still.
        return np.where(self.is_weightless, values.min(axis=1, keepdims=True) - 1, values)

    def winners(self, values: Floats) -> Indices:
        return self.scores(values).argmax(axis=1)  # type: ignore[no-any-return]


@dataclass(frozen=True, eq=False)
class Binary(OneVsRest):
    """Two classes make one problem, with the second as +1. f = 0 goes to the one of later rank."""

    ranks: Indices

    def split(self, classes: Array, codes: Indices, weights: Floats) -> list[Subproblem]:
        rows, (first, second) = np.flatnonzero(weights), classes.tolist()
        return [Subproblem(rows, signs_of(codes[rows] == 1), weights[rows], pair_name(first, second), (first, second))]

    def scores(self, values: Floats) -> Floats:
        return values[:, 0]

    def winners(self, values: Floats) -> Indices:
        return (values[:, 0] >= 0 if self.ranks[1] else values[:, 0] > 0).astype(np.intp)


class OneVsOne(ClassPairs):
    """One problem for each pair."""

    def __init__(self, count: int, ranks: Indices | None = None) -> None:
        if count > MOST_PAIRED_CLASSES:
            raise TooLargeError(
                f"y has {count:,} classes, which make {count * (count - 1) // 2:,} pairs, and the limit is "
                f'{MOST_PAIRED_CLASSES:,} classes. Use multiclass="ovr", or SVR if the labels are quantities.'
            )
        super().__init__(count, ranks)

    def split(self, classes: Array, codes: Indices, weights: Floats) -> list[Subproblem]:
        members = [np.flatnonzero((codes == c) & (weights > 0)) for c in range(self.count)]
        labels, pairs, subproblems = classes.tolist(), list(combinations(range(self.count), 2)), []
        # All pairs' rows are sorted and looked up at once, as there can be far more pairs than rows.
        sizes = [len(members[i]) + len(members[j]) for i, j in pairs]
        owners = np.arange(len(pairs)).repeat(sizes)
        rows = np.sort(
            np.concatenate([members[c] for pair in pairs for c in pair]) + owners * len(codes)
        ) - owners * len(codes)
        signs, kept = signs_of(codes[rows] == np.array(pairs)[owners, 0]), weights[rows]
        for (i, j), span in zip(pairs, map(slice, accumulate([0, *sizes]), accumulate(sizes)), strict=False):
            name = pair_name(labels[i], labels[j])
            subproblems.append(Subproblem(rows[span], signs[span], kept[span], name, (labels[j], labels[i])))
        return subproblems

    def dual_coef(self, answers: Sequence[Answer], support: Indices, codes: Indices) -> Floats:
        columns = _places(support, np.concatenate([answer.support for answer in answers]))
        pairs = np.repeat(np.arange(len(answers)), [len(answer.support) for answer in answers])
        values = np.concatenate([answer.coef for answer in answers])
        return self.packed(values, pairs, columns, codes[support])


def scheme_for(multiclass: str, is_weightless: Mask, ranks: Indices) -> OneVsOne | OneVsRest:
    if len(ranks) == 2:
        return Binary(is_weightless, ranks)
    return OneVsOne(len(ranks), ranks) if multiclass == "ovo" else OneVsRest(is_weightless)


def unopposed(subproblem: Subproblem) -> Answer | None:
    """The answer if a side has no weight: w = 0, with b at the other side's label, leaves no slack."""
    assert subproblem.targets is not None
    if len(subproblem.rows) and subproblem.targets.min() < subproblem.targets.max():
        return None
    note = f"In {subproblem.name}, a side has no weight. A constant f costs 0, and no objective is lower."
    certificate = Certificate(True, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, 0.0, basis="rational", notes=(note,))
    b = float(subproblem.targets[:1].sum())
    return Answer(np.zeros(0, np.intp), np.zeros(0), np.zeros(0, bool), b, certificate)


def signs_of(is_positive: Array) -> Array:
    # One byte a row, as every subproblem is listed before any is solved.
    return 2 * is_positive.astype(np.int8) - 1


def _places(support: Indices, rows: Indices) -> Indices:
    """Where in `support` these training rows stand."""
    order = np.argsort(support)
    return order[np.searchsorted(support, rows, sorter=order)]
