"""Letters with their subscripts, and the running indices that those refer to."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NamedTuple

import cvxpy as cp
import numpy as np

from svmqp.duality.letters import Letters, is_signs
from svmqp.duality.notation import Letter, Text
from svmqp.duality.typesetting import Place, Sum, Term, Typesetter, alone, is_array, scaled
from svmqp.inputs import Indices


@dataclass(eq=False)
class Index:
    """A running index. It records through which list of positions, if any, each axis of a symbol was reached."""

    letter: str
    domain: str = ""
    uses: set[tuple[str, str]] = field(default_factory=set)


class Axis(NamedTuple):
    """Which part of an array is meant along one axis."""

    label: str
    is_whole: bool = False
    running: Index | None = None
    through: str = ""


WHOLE = Axis(":", True)
# The same, in a point that a kernel is given: xᵢ, also where a row of the matrix is φ(xᵢ).
POINT = Axis(":", True, through="point")
# That of an axis of length 1, which is never written.
UNIT = Axis("")
At = tuple[Axis, ...]
INDICES = "ijklmnprst"
# Positions that cannot be written as a set that an index runs over, and so are written I(i).
LIST = "list"


def wholes(at: At) -> int:
    return sum(axis.is_whole for axis in at)


class Subscripts(Typesetter):
    def __init__(self, letters: Letters, notation: Text) -> None:
        super().__init__(notation)
        self.letters = letters
        self._running: list[str] = []
        # The list of positions by which a symbol is indexed, as α is by I in Σ_{i∈I} αᵢxᵢ.
        self._domains: dict[str, str] = {}
        # What has been written, and may need a line of the legend.
        self._shown: set[Letter] = set()
        self._row_letters: dict[Letter, cp.Expression] = {}

    def _leaf(self, leaf: cp.Expression, at: At) -> Sum:
        if self.letters.is_number(leaf):
            return scaled(float(leaf.value.max()), [Term()])
        letter = self.letters.letter(leaf)
        self._shown.add(letter)
        axes = [axis for axis in at if axis is not UNIT]
        labels = self._labels(str(letter), axes)
        text = self.notation.letter(letter, *labels)
        place = _place(leaf, letter, len(axes))
        row = letter._replace(base=letter.base.lower())
        is_row = place == Place.DATA and len(axes) == 2 and not axes[0].is_whole and axes[1].label == ":"
        if is_row and len(row.base) == 1 and row not in self.letters.taken and row.base not in INDICES:
            self._row_letters[letter] = leaf
            self.letters.reserved.add(row.base)
            text = self.notation.letter(Letter("x") if row.base == "φ" else row, labels[0])
            if row.base == "φ" and axes[1] is not POINT:
                text = self.form("call", self.notation.letter(row), text)
        return alone(text, place, bool(wholes(at)), not letter.above, len(letter.base) > 1)

    def _labels(self, symbol: str, axes: list[Axis]) -> list[str]:
        for k, axis in enumerate(axes):
            if axis.running:
                axis.running.uses.add((f"{symbol} {k}", axis.through))
        return [] if all(axis.label == ":" for axis in axes) else [axis.label for axis in axes]

    def _subscripted(self, terms: Sum, at: At) -> Sum:
        """A part of something that can only be written whole."""
        text = self.form("group", self._written(terms))
        labels = self._labels(text, [axis for axis in at if axis is not UNIT])
        return (
            alone(self.notation.scripts(text, ",".join(labels)), Place.BRACKETS, bool(wholes(at))) if labels else terms
        )

    def _selected(self, e: cp.Expression, at: At) -> At:
        """Where an indexed array is read. It is empty for a key that is not made of numbers, slices and lists."""
        key = e.get_data()[-1]
        keys = [*key] if isinstance(key, tuple) else [key]
        if any(each is Ellipsis or np.ndim(each) > 1 for each in keys):
            return ()
        keys += [slice(None)] * (e.args[0].ndim - sum(each is not None for each in keys))
        axes = iter(at)
        sizes = iter(e.args[0].shape)
        inner = []
        for each in keys:
            if each is None:
                next(axes)
                continue
            size = next(sizes)
            positions = np.arange(size)[np.asarray(each) if np.ndim(each) else each]
            # Two lists pick their entries in pairs, and so share the one axis.
            axis = next(axes, at[-1]) if positions.ndim else UNIT
            if len(at) == 1 and axis.is_whole and all(map(np.ndim, keys)) and len(keys) > 1:
                return ()
            inner.append(axis if np.array_equal(positions, range(size)) else self._through(positions, axis))
        return tuple(inner)

    def _through(self, positions: Indices, axis: Axis) -> Axis:
        if positions.size == 1 or axis.label.isdigit():
            return Axis(str(positions.item(int(axis.label) if axis.label.isdigit() else 0)))
        letter = self.letters.subset(positions)
        self._shown.add(letter)
        name = self.notation.letter(letter)
        if axis.running and axis.running.domain == name:
            return axis
        is_set = not axis.through and (np.diff(positions) > 0).all()
        return axis._replace(label=name if axis is WHOLE else f"{name}({axis.label})", through=name if is_set else LIST)

    def _for_each(self, size: int, body: Callable[[Axis], Sum]) -> tuple[Sum, str]:
        """`body` at a new index, and how that is written under a Σ. The latter is empty if nothing depends on it."""
        if size == 1:
            return body(UNIT), ""
        taken = {letter.base for letter in self.letters.taken}.union(self._running)
        # i is for the rows of X, j for the features and for other points, and k for the classes.
        others = {self.letters.width, *(A.shape[0] for A in self.letters.named if A.ndim == 2)}
        first = (
            2
            if size in self.letters.class_counts
            else int(bool(self.letters.data) and size in others - self.letters.heights)
        )
        choices = [each for each in INDICES[first:] if each not in taken]
        index = Index(choices[0] if choices else "i" + "'" * len(self._running))
        self._running.append(index.letter)
        terms = body(Axis(index.letter, running=index))
        index.domain = self._domain(index)
        if index.domain:
            terms = body(Axis(index.letter, running=index))
        self._running.pop()
        return terms, self.form("in", index.letter, index.domain) if index.domain else index.letter * bool(index.uses)

    def _domain_of(self, variable: cp.Variable) -> str | None:
        return self._domains.get(f"{self.letters.letter(variable)} 0")

    def _domain(self, index: Index) -> str:
        """The set I, if x_{I(i)} can be written xᵢ with i ∈ I. Whatever stands beside it is then indexed by I too."""
        lists = {through for _, through in index.uses if through}
        beside = {symbol for symbol, through in index.uses if not through}
        lists = lists or {self._domains[symbol] for symbol in beside if symbol in self._domains}
        if not lists:
            return ""
        domain = lists.pop() if len(lists) == 1 else LIST
        if any(self._domains.get(symbol, domain) != domain or (symbol, domain) in index.uses for symbol in beside):
            domain = LIST
        self._domains |= dict.fromkeys(beside, domain)
        return "" if domain == LIST else domain

    def _across(self, operator: str, size: int, body: Callable[[Axis], Sum]) -> Sum:
        """A sum, maximum or minimum over one index."""
        terms, index = self._for_each(size, body)
        if not index or not terms:
            return scaled(size if operator == "sum" else 1, terms)
        outside = Term()
        if operator == "sum" and len(terms) == 1:
            # Numbers and scalars go before the Σ.
            number, *sides = terms[0]
            outside = Term(number, *(tuple(each for each in side if each.place <= Place.SCALAR) for side in sides))
            terms = [Term(1, *(tuple(each for each in side if each.place > Place.SCALAR) for side in sides))]
        inside = self._written(terms if len(terms) == 1 and terms[0].number > 0 else self._bracketed(terms))
        text = f"{self.notation.scripts(self.form(operator), index)} {inside}"
        return self._times([outside], alone(text, Place.SUM, is_array(terms), False, True))


def _place(leaf: cp.Expression, letter: Letter, axes: int) -> Place:
    if not axes:
        return Place.SCALAR if leaf.variables() else Place.PARAMETER
    if leaf.variables():
        return Place.VARIABLE
    if is_signs(leaf):
        return Place.SIGN
    return Place.COST if axes == 1 and letter.base.isupper() else Place.DATA
