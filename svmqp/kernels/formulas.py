"""The kernels given by a formula."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections import Counter
from dataclasses import dataclass
from fractions import Fraction
from itertools import combinations_with_replacement, product
from numbers import Integral
from typing import Any, ClassVar, Literal

import numpy as np

from svmqp.errors import InputError, TooLargeError
from svmqp.gram import rows as row_tools
from svmqp.gram.exact import Reader, decimal_fraction, exact_product
from svmqp.gram.features import FeatureGram
from svmqp.gram.operator import Definiteness, Gram
from svmqp.gram.tiled import TiledGram, require_no_overflow
from svmqp.gram.tiles import Link, Tiles
from svmqp.inputs import Array, Data, Floats, Matrix, as_array, as_matrix, as_number, dense
from svmqp.kernels.base import Kernel

# A polynomial with this few monomials is solved on its explicit features, which is faster and keeps digits.
# With many rows for each, more monomials still pay.
FEW_MONOMIALS, ROWS_A_MONOMIAL = 64, 40
LIFTED_FEATURES, LIFTED_ENTRIES = 500, 20_000_000
# The most that `feature_map` writes out: features for one point, and numbers in all (800 MB).
MAPPED_FEATURES, MAPPED_ENTRIES = 100_000, 100_000_000


@dataclass(frozen=True)
class Linear(Kernel):
    """K(x, x′) = x·x′."""

    is_rational: ClassVar[bool] = True

    @property
    def is_always_semidefinite(self) -> bool:
        return True

    def block(self, A: Matrix, B: Matrix) -> Floats:
        return dense(A @ B.T)

    def gram(self, X: Matrix) -> Gram:
        return FeatureGram(X)

    def exact_block(self, X: Array, rows: Array, cols: Array) -> Array:
        return exact_product(X[rows], X[cols].T)


class _Tiled(Kernel):
    @abstractmethod
    def tiles(self) -> Tiles: ...

    def block(self, A: Matrix, B: Matrix) -> Floats:
        gram = TiledGram(B, self.tiles())
        points = gram.tiles.points(row_tools.centred(A, gram.centre))
        return gram.tiles.block(points, np.arange(A.shape[0]), gram.points, np.arange(B.shape[0]))

    def gram(self, X: Matrix) -> Gram:
        gram = TiledGram(X, self.tiles())
        if self.is_always_semidefinite:
            gram.definiteness = Definiteness()
        return gram


@dataclass(frozen=True, repr=False)
class RBF(_Tiled):
    """K(x, x′) = exp(−γ‖x − x′‖²). A problem resolves "scale" to 1 / Σ (weighted feature variances)."""

    gamma: float | Literal["scale"] = "scale"

    def __post_init__(self) -> None:
        if not (isinstance(self.gamma, str) and self.gamma == "scale"):
            as_number(self.gamma, "gamma", positive=True, remedy='Give such a number, or "scale".')

    @property
    def is_always_semidefinite(self) -> bool:
        return True

    def resolved(self, X: Matrix, weights: Floats) -> RBF:
        if self.gamma != "scale":
            return self
        spread = float(row_tools.variances(X, weights).sum())
        return RBF(1 / spread if spread > 0 else 1.0)

    def tiles(self) -> Tiles:
        return Tiles(Link.EXP, 2 * float(self.gamma))

    def block(self, A: Matrix, B: Matrix) -> Floats:
        """Outside a problem, "scale" is resolved on B, which stands for the training rows."""
        return _Tiled.block(self.resolved(B, np.ones(B.shape[0])), A, B)


@dataclass(frozen=True, repr=False)
class Sigmoid(_Tiled):
    """K(x, x′) = tanh(γ x·x′ + coef0). It is often indefinite; see `Clipped`."""

    gamma: float = 1
    coef0: float = 0

    def __post_init__(self) -> None:
        as_number(self.gamma, "gamma", positive=True)
        as_number(self.coef0, "coef0")

    def tiles(self) -> Tiles:
        return Tiles(Link.TANH, float(self.gamma), float(self.coef0))


@dataclass(frozen=True, repr=False)
class Polynomial(_Tiled):
    """K(x, x′) = (γ x·x′ + coef0)^degree."""

    degree: int
    gamma: float | Fraction = 1
    coef0: float | Fraction = 0
    is_rational: ClassVar[bool] = True

    def __post_init__(self) -> None:
        if not isinstance(self.degree, Integral) or self.degree < 1:
            raise InputError(f"degree must be a whole number of at least 1, but it is {self.degree!r}.")
        as_number(self.gamma, "gamma", positive=True)
        as_number(self.coef0, "coef0")

    def tiles(self) -> Tiles:
        return Tiles(Link.POWER, float(self.gamma), float(self.coef0), int(self.degree))

    @property
    def is_always_semidefinite(self) -> bool:
        return self.coef0 >= 0

    def feature_count(self, dimension: int) -> int:
        """The length of φ(x) for x of this dimension."""
        return math.comb(dimension + (self.coef0 != 0) + self.degree - 1, self.degree)

    def gram(self, X: Matrix) -> Gram:
        count = self.feature_count(X.shape[1])
        most = min(max(FEW_MONOMIALS, X.shape[0] // ROWS_A_MONOMIAL), LIFTED_FEATURES, LIFTED_ENTRIES // X.shape[0])
        if self.coef0 < 0 or count > most:
            return super().gram(X)
        require_no_overflow(float(self.gamma) * row_tools.squared_norms(X) + float(self.coef0), self.degree)
        return FeatureGram(self.feature_map(X), lift=self.feature_map)

    def in_fractions(self, read: Reader) -> Polynomial:
        return Polynomial(self.degree, read(self.gamma), read(self.coef0))

    def exact_block(self, X: Array, rows: Array, cols: Array) -> Array:
        inner: Any = exact_product(X[rows], X[cols].T)
        block: Array = (self.gamma * inner + self.coef0) ** int(self.degree)
        return block

    def feature_map(self, X: Data, *, merge: bool = True) -> Array:
        """φ with φ(x)·φ(x′) = K(x, x′), for one point or for each row. SymPy input gives SymPy output.

        With `merge=False`, x₁x₂ and x₂x₁ stay two features instead of one with the factor √2.

        >>> Polynomial(2).feature_map([1, 2]).round(3)
        array([1.   , 2.828, 4.   ])
        >>> import sympy
        >>> Polynomial(2).feature_map(sympy.symbols("a b"))
        array([a**2, sqrt(2)*a*b, b**2], dtype=object)
        """
        if self.coef0 < 0:
            raise InputError(f"with coef0 = {self.coef0} < 0 there is no real feature map. Use coef0 ≥ 0.")
        points = X if hasattr(X, "toarray") else as_array(X, "X")
        if points.ndim == 1:
            return np.asarray(self.feature_map(points[None], merge=merge)[0])
        width = points.shape[-1] + (self.coef0 != 0) if points.ndim else 0
        count = math.comb(width + self.degree - 1, self.degree) if merge else width**self.degree
        if count > MAPPED_FEATURES or count * math.prod(points.shape[:1]) > MAPPED_ENTRIES:
            raise TooLargeError(f"this feature map has {count:,} features a point. Call the kernel instead.")
        root: Any = math.sqrt
        if points.dtype == object and any(hasattr(item, "free_symbols") for item in points.flat):
            import sympy

            root = lambda number: sympy.sqrt(decimal_fraction(number))  # noqa: E731
        else:
            points = dense(as_matrix(points, copy=False))
        # (γ x·x′ + r)^d = (z·z′)^d for z = (√r, √γ x), and that expands by the multinomial theorem.
        z = np.vstack([np.full(len(points), root(self.coef0))] * int(self.coef0 != 0) + [points.T * root(self.gamma)])
        choose: Any = combinations_with_replacement if merge else lambda items, k: product(items, repeat=k)
        terms = list(choose(range(width), self.degree))
        features: Array = np.array([root(_orderings(term) if merge else 1) for term in terms])[:, None]
        for factors in np.array(terms).T:
            features = features * z[factors]
        return np.ascontiguousarray(features.T)


def _orderings(term: tuple[int, ...]) -> int:
    return math.factorial(len(term)) // math.prod(map(math.factorial, Counter(term).values()))
