"""The letter for each variable, parameter and array.

CVXPY copies an array, and sees only the result of X.T, X[mask] or y[:, None] * X. So an array is recognised by its
values, as something that is made of named ones. Any other gets a fresh letter.
"""

from __future__ import annotations

import re
from collections.abc import Iterable, Iterator, Mapping
from itertools import chain, count, product

import cvxpy as cp
import numpy as np
from scipy import sparse

from svmqp.cones.expressions import parts_of
from svmqp.duality.notation import GREEK, Letter
from svmqp.errors import InputError
from svmqp.gram.rows import row_keys
from svmqp.inputs import Indices, Matrix, dense

# Arrays that were computed in two ways, such as a sum in another order, differ by at most this share of an entry.
ROUNDING = 1e-13
SPELLED = {name: letter for letter, name in GREEK.items()} | {"lam": "λ", "lambd": "λ", "lmbda": "λ", "eps": "ε"}
MARKS = {"plus": "+", "pos": "+", "minus": "-", "neg": "-"}
DATA = ("X", "Φ")
# An array is compared with at most this many unnamed arrays and masks, as a loop can make thousands.
COMPARED = 8


class Rows(cp.Parameter):  # type: ignore[misc]
    """Stands for `whole[rows]`. CVXPY's own indexing would list every entry of a sparse matrix."""

    def __init__(self, whole: cp.Expression, rows: Indices) -> None:
        super().__init__((len(rows), *whole.shape[1:]))
        self.whole = whole
        self.rows = rows


class Identity(cp.Parameter):  # type: ignore[misc]
    """Stands for an identity matrix."""


def kind(part: object) -> str:
    return type(part).__name__.removesuffix("Approx").removesuffix("Atom").lower()


def require_names(names: Mapping[str, object] | None) -> None:
    """Raise an InputError unless each entry gives a letter to something that can have one."""
    if names is not None and not isinstance(names, Mapping):
        raise InputError(f'names must be a dict such as {{"X": X, "alpha": margin}}, but it is {type(names).__name__}.')
    for name, value in (names or {}).items():
        if not isinstance(name, str) or not name.strip():
            raise InputError(
                f'each key of names must be a letter or a word, as in {{"X": X}}, but one is {name!r:.40}.'
            )
        if any(isinstance(part, cp.Expression) and part.args and part.is_affine() for part in listed(value)):
            raise InputError(
                f"names[{name!r}] is an affine expression, which has no multiplier. Name an array, a variable, "
                "a constraint, or a convex term such as cp.pos(1 - margins)."
            )
        if not _is_cvxpy(value) and not _array(name, value).ndim:
            raise InputError(
                f"names[{name!r}] is a plain number, which cannot be told from an equal one elsewhere. "
                f"Write the problem with cp.Parameter(name={name!r}, value={value}, nonneg=True) in its place."
            )


def listed(value: object) -> list[object]:
    """What one name stands for. A list, as from a loop, shares one letter."""
    return [*value] if isinstance(value, list | tuple) else [value]


def _is_cvxpy(value: object) -> bool:
    return all(isinstance(part, cp.Expression | cp.Constraint) for part in listed(value))


def _array(name: str, value: object) -> Matrix:
    try:
        return sparse.csr_array(value, dtype=float) if sparse.issparse(value) else np.asarray(value).astype(float)
    except (TypeError, ValueError):
        raise InputError(
            f"names[{name!r}] must be an array of numbers, a constraint or a term, but it is {value!r:.40}."
        ) from None


def _read(name: str) -> Letter:
    """alpha_star_1 is α₁*. A name that does not begin with one letter stays a word."""
    found = re.fullmatch(r"([^\W\d_]+?)(_star|\*)?_?(\d*|[+-]|(?<=_)[^\W_]+?)(_star|\*)?", name)
    if found and len(base := SPELLED.get(found[1], found[1])) == 1:
        star = "*" * bool(found[2] or found[4])
        below = found[3]
        return (
            Letter(base, "", MARKS[below] + star) if below in MARKS else Letter(base, SPELLED.get(below, below), star)
        )
    return Letter(name)


def _given_name(leaf: cp.Expression) -> str | None:
    name: str | None = leaf._name
    return None if not name or re.fullmatch(r"(var|param)\d+", name) else name


def is_unnamed_variable(part: cp.Expression) -> bool:
    return isinstance(part, cp.Variable) and not _given_name(part)


def _multiple(value: Matrix, other: Matrix) -> float:
    """The number c with value = c · other, or 0 if there is none."""
    if value.shape != other.shape or not all(0 < abs(each).max() < np.inf for each in (value, other)):
        return 0.0
    if sparse.issparse(value) or sparse.issparse(other):
        value, other = sparse.csr_array(np.atleast_2d(value) if value.ndim < 2 else value), sparse.csr_array(other)
    place = np.unravel_index(abs(other).argmax(), other.shape)
    factor = float(f"{value[place] / other[place]:.15g}")
    return factor if (abs(value - factor * other) - ROUNDING * abs(value)).max() <= 0 else 0.0


def _equal_among(value: Matrix, constants: Iterable[cp.Constant]) -> cp.Constant | None:
    return next((each for each in constants if _multiple(value, each.value) == 1), None)


def _rows_within(part: Matrix, whole: Matrix) -> Indices | None:
    """Where the rows of `part` seem to lie in `whole`. Equal rows are taken in turn, as a mask would."""
    marks, wanted = (row_keys(sparse.csr_array(matrix).sorted_indices()) for matrix in (whole, part))
    remaining = enumerate(marks)
    rows = [next((row for row, mark in remaining if mark == each), -1) for each in wanted]
    if rows[-1] < 0:
        places = {mark: row for row, mark in enumerate(marks)}
        rows = [places.get(each, -1) for each in wanted]
    return np.array(rows) if min(rows) >= 0 else None


def is_signs(leaf: cp.Expression) -> bool:
    return kind(leaf) == "constant" and leaf.ndim == 1 and bool((abs(leaf.value) == 1).all())


def is_uniform(value: Matrix) -> bool:
    return 0 in value.shape or bool(value.min() == value.max())


class Letters:
    """The letters of one page. `primal` says which axes are those of the features, and `others` reserve their names."""

    def __init__(self, names: Mapping[str, object] | None, primal: object, *others: object) -> None:
        require_names(names)
        self._letters: dict[cp.Expression, Letter] = {}
        self._meanings: dict[cp.Expression, cp.Expression] = {}
        self.taken: set[Letter] = set()
        # Those that nobody named.
        self.fresh: set[cp.Expression] = set()
        # The lower-case letters that stand for the rows of matrices.
        self.reserved: set[str] = set()
        self.subsets: dict[Letter, Indices] = {}
        # The arrays that others may be made of, and those of them that have names.
        self._arrays: list[cp.Constant] = []
        self.named: list[cp.Constant] = []
        self._masks: list[Indices] = []
        own = list(parts_within(primal))
        leaves = [part for part in chain(own, parts_within(others)) if not part.args]
        for name, value in (names or {}).items():
            if not _is_cvxpy(value):
                self._name(_array(name, value), _read(name))
            elif isinstance(value, cp.Parameter | cp.Constant | cp.Variable):
                self._assign(value, _read(name))
        for leaf in filter(_given_name, leaves):
            self.letter(leaf)
        # Matrices first, as only they can show which rows a mask has.
        for leaf in leaves:
            if leaf.ndim == 2:
                self.meaning(leaf)
        # Where several masks fit a vector, it has that of the matrix after it.
        for leaf in [*reversed(own), *leaves]:
            if isinstance(meant := self.meaning(leaf), Rows) and meant.ndim == 2:
                self._masks.insert(0, meant.rows)
        products = [part.args for part in own if kind(part) == "mulexpression" and kind(part.args[1]) == "variable"]
        self._weights = [w for A, w in products if A.ndim == 2]
        met = (leaf for A, w in products for leaf in self.leaves(A) if leaf.shape[1:] == w.shape[:1])
        # The matrices whose rows are the points: those called X and, unless one of them does, the first that
        # multiplies a variable.
        self.data = [
            X for X, letter in self._letters.items() if letter.base in DATA and X.ndim == 2 and X.is_constant()
        ]
        # A symmetric one is a Gram matrix already.
        given = [X for X in met if kind(X) in ("constant", "parameter") and not X.is_symmetric()]
        if set(given).isdisjoint(self.data):
            self.data += given[:1]
        self.class_counts = {part.shape[1] for part in own if kind(part) == "variable" and part.ndim == 2}
        # The number of features. Along such an axis a vector is written whole, and along any other by its entries.
        self.width: int = self.data[0].shape[1] if self.data else 0
        self.widths = {X.shape[1] for X in self.data}

    def _name(self, array: Matrix, letter: Letter) -> None:
        """Equal entries are one number, which has no letter. Of two letters for one array, the first counts."""
        if array.shape[1:] == (1,) and letter.base not in DATA:
            array = np.ravel(dense(array))
        if not is_uniform(array) and _equal_among(array, self.named) is None:
            self._assign(cp.Constant(array), letter)

    def _assign(self, leaf: cp.Expression, letter: Letter) -> None:
        while letter in self.taken:
            letter = letter._replace(above=letter.above + "′")
        self.taken.add(letter)
        self._letters[leaf] = letter
        if isinstance(leaf, cp.Constant) and leaf.ndim in (1, 2) and not is_uniform(leaf.value):
            self.named += [leaf] * (leaf not in self.fresh)
            self._arrays += [leaf] * (len(self._arrays) < len(self.named) + COMPARED)

    def unused(self, choices: str) -> Letter:
        """The first of these letters that is still free, or else the first with a number."""
        bases = {letter.base for letter in self.taken} | self.reserved
        free = chain(
            (Letter(base) for base in choices if base not in bases), (Letter(choices[0], str(k)) for k in count(1))
        )
        return next(letter for letter in free if letter not in self.taken)

    def letter(self, leaf: cp.Expression) -> Letter:
        if leaf not in self._letters:
            name = _given_name(leaf)
            # CVXPY may hold several copies of one named constant.
            if name and kind(leaf) == "constant":
                copies = (other for other in self._letters if kind(other) == "constant" and other._name == name)
                if (same := _equal_among(leaf.value, copies)) is not None:
                    return self._letters[same]
            if not name:
                self.fresh.add(leaf)
            choices = "uvz" if leaf.variables() else "ADEBMPQ" if leaf.ndim > 1 else "cghqst"
            if is_signs(leaf):
                choices = "y" + choices
            self._assign(leaf, _read(name) if name else self.unused(choices))
        return self._letters[leaf]

    @property
    def heights(self) -> set[int]:
        """The numbers of rows. Only if the width is none of them does its length show an axis to be the features'."""
        return {*map(len, self._masks), *(X.shape[0] for X in self.data)}

    def has_features(self, e: cp.Expression) -> bool:
        """Whether it seems to have an axis of features. That decides only how it is written."""
        e = self.meaning(e)
        if self.width not in e.shape or self.width not in self.heights or kind(e) == "lifted":
            return self.width in e.shape
        if kind(e) == "mulexpression" and e.args[0].ndim == 2:
            return kind(self.meaning(e.args[0])) == "transpose"
        return e in set(self._weights + self.data) or any(map(self.has_features, e.args))

    def feature_map(self, matrix: cp.Expression) -> str:
        """k, if its rows are those of Φₖ, which has a kernel of its own."""
        letters = (self.letter(leaf) for leaf in self.leaves(matrix))
        return next((letter.below for letter in letters if letter.base == "Φ"), "")

    def point(self) -> cp.Parameter:
        """A new point, as a row. It is x, unless the user has something of that name."""
        point = cp.Parameter((1, self.width))
        self._letters[point] = self.unused("uvz") if Letter("x") in self.taken else Letter("x")
        return point

    def subset(self, rows: Indices) -> Letter:
        """The letter for a list of positions. Those of the two classes are I₊ and I₋."""
        for letter, known in self.subsets.items():
            if np.array_equal(rows, known):
                return letter
        signed = (Letter("I", sign) for sign, _, known in self.classes() if np.array_equal(rows, known))
        letter = next((each for each in signed if each not in self.taken), self.unused("IJST"))
        self.taken.add(letter)
        self.subsets[letter] = rows
        return letter

    def leaves(self, whole: object) -> Iterator[cp.Expression]:
        """The variables, parameters, numbers and arrays with letters that it is made of."""
        for leaf in (part for part in parts_within(whole) if not part.args):
            meant = leaf.whole if isinstance(leaf, Rows) else self.meaning(leaf)
            yield from [leaf] if meant is leaf else self.leaves(meant)

    def is_plain(self, matrix: cp.Expression) -> bool:
        """Whether it is a matrix with a letter, or some rows of one."""
        meant = self.meaning(matrix)
        return not (meant.whole if isinstance(meant, Rows) else meant).args

    def classes(self) -> Iterator[tuple[str, cp.Constant, Indices]]:
        """For each named vector of signs, the rows of either sign."""
        for y in self.named:
            if is_signs(y):
                yield "+", y, np.flatnonzero(y.value > 0)
                yield "-", y, np.flatnonzero(y.value < 0)

    def _is_unnamed(self, part: cp.Expression) -> bool:
        return kind(part) == "constant" and part not in self._letters and not _given_name(part)

    def is_number(self, part: cp.Expression) -> bool:
        """Whether it is a constant without a letter, whose entries are all equal."""
        return self._is_unnamed(part) and is_uniform(part.value)

    def meaning(self, part: cp.Expression) -> cp.Expression:
        """An array without a name as an expression in letters. Anything else is itself."""
        if not self._is_unnamed(part) or is_uniform(part.value):
            return part
        if part not in self._meanings:
            self._meanings[part] = self._recognised(part)
        return self._meanings[part]

    def _recognised(self, array: cp.Constant) -> cp.Expression:
        value = array.value
        if hasattr(array, "positions"):
            # The derivation's own matrix for putting entries in their places.
            is_tall = (value.sum(0) == 1).all()
            picks = sparse.csr_array(value.T if is_tall else value)
            picked = Rows(Identity(picks.shape[1:] * 2), picks.indices)
            return picked.T if is_tall else picked
        if 1 in array.shape and array.ndim == 2 and not any(array.shape == each.shape for each in self.named):
            return cp.reshape(self.meaning(cp.Constant(np.ravel(dense(value)))), array.shape, "F")
        if (same := _equal_among(value, self.named)) is not None:
            return same
        block = np.atleast_2d(value) if array.ndim == 1 else value
        for whole, candidate in self._by_row():
            if (
                candidate.shape[1:] == block.shape[1:]
                and candidate.shape != block.shape
                and (rows := _rows_within(block, candidate)) is not None
            ):
                if array.ndim == 1 and _multiple(block, candidate[rows]) == 1:
                    return cp.reshape(Rows(whole, rows), array.shape, "F")
                self._masks.insert(0, rows)
        multiples = []
        for expression, candidate in self._candidates(array.shape):
            factor = _multiple(value, candidate)
            if abs(factor) == 1:
                return factor * expression if factor < 0 else expression
            if factor:
                multiples.append(factor * expression)
        if multiples:
            return multiples[0]
        self.letter(array)
        return array

    def _by_row(self) -> Iterator[tuple[cp.Expression, Matrix]]:
        """Each array that has a letter, and what is commonly made of its rows."""
        yield from ((array, array.value) for array in self._arrays)
        vectors = [array for array in self.named if array.ndim == 1]
        for v, A in product(vectors, self.named):
            if v.size == A.shape[0]:
                yield cp.multiply(v[:, None] if A.ndim == 2 else v, A), sparse.diags_array(v.value) @ A.value
        yield from ((1 - A, 1 - A.value) for A in self.named if not sparse.issparse(A.value) and A.value.min() == 0)
        yield from ((1 / v, 1 / v.value) for v in vectors if v.value.all())
        for A in self._arrays:
            if A.ndim == 2:
                yield cp.square(cp.norm(A, axis=1)), np.ravel(sparse.csr_array(A.value).power(2).sum(1))

    def _candidates(self, shape: tuple[int, ...]) -> Iterator[tuple[cp.Expression, Matrix]]:
        for whole, value in self._by_row():
            yield whole, value
            yield whole.T, value.T
            if shape == whole.shape * 2:
                yield cp.diag(whole), sparse.diags_array(value).tocsr()
            for rows in chain((rows for _, _, rows in self.classes()), self._masks[:COMPARED]):
                if len(rows) in shape and len(rows) != whole.shape[0] and rows.max() < whole.shape[0]:
                    yield Rows(whole, rows), value[rows]
                    yield Rows(whole, rows).T, value[rows].T
        for A, v in product(self.named, repeat=2):
            if A.ndim == 2 and shape == A.shape[1:] and (v is A or v.shape == A.shape[:1]):
                combination = cp.sum(A, axis=0) if v is A else A.T @ v
                yield combination, np.ravel(combination.value)


def parts_within(item: object) -> Iterator[cp.Expression]:
    """Everything within a problem, a constraint, an expression, or a collection of them."""
    if isinstance(item, cp.Problem):
        item = [item.objective, *item.constraints]
    if hasattr(item, "args"):
        yield from parts_of(item)
    elif isinstance(item, list | tuple):
        yield from chain.from_iterable(map(parts_within, item))
