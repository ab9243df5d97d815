"""The kernels given by a formula, and their names in scikit-learn."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass
from fractions import Fraction
from itertools import combinations_with_replacement, product
from numbers import Integral
from typing import Literal

import numpy as np

from svmqp.errors import InputError, TooLargeError
from svmqp.gram.computed import ComputedGram, FormulaGram
from svmqp.gram.exact import Reader, decimal_fraction
from svmqp.gram.held import FeatureGram
from svmqp.gram.operator import Gram
from svmqp.gram.rows import CACHE_ENTRIES, spans, variances
from svmqp.gram.tiles import Formula, Link
from svmqp.inputs import Array, Data, Floats, Matrix, as_array, as_matrix, as_number, dense
from svmqp.kernels.base import Kernel
from svmqp.kernels.supplied import Precomputed
from svmqp.runtime.saving import public

# The most that `feature_map` writes out: features for one point, and numbers in all (800 MB).
MAPPED_FEATURES, MAPPED_ENTRIES = 100_000, 100_000_000


class FormulaKernel(Kernel):
    def __init_subclass__(cls) -> None:
        if cls.__module__ != __name__ and (changed := {"definition", "block", "__call__"} & cls.__dict__.keys()):
            raise InputError(
                f"{cls.__name__} overrides {min(changed)}, but the solvers would still use its parent's formula. "
                "Put the function in kernels.Custom instead."
            )

    @property
    @abstractmethod
    def _formula(self) -> Formula: ...

    def block(self, A: Matrix, B: Matrix) -> Floats:
        return self._operator(B).values(A)

    def _operator(self, X: Matrix) -> ComputedGram:
        return FormulaGram(self, X, self._formula)


@public("svmqp.kernels")
@dataclass(frozen=True)
class Linear(FormulaKernel):
    """K(x, x′) = x·x′, the default kernel. Only with it does a solution have `w`. Sparse data stays sparse.

    Examples
    --------
    >>> from svmqp.kernels import Linear
    >>> Linear()([[1, 2]], [[3, 4], [1, 0]])
    array([[11.,  1.]])
    """

    is_rational = True
    is_always_semidefinite = True

    def block(self, A: Matrix, B: Matrix) -> Floats:
        return dense(A @ B.T)

    @property
    def _formula(self) -> Formula:
        return Formula(Link.POWER, 1.0)

    def _gram(self, X: Matrix, memory: float = math.inf) -> Gram:
        return FeatureGram(X)

    def feature_count(self, dimension: int) -> float:
        return dimension

    def features(self, X: Matrix) -> Matrix:
        return X


@public("svmqp.kernels")
@dataclass(frozen=True, repr=False)
class Constant(FormulaKernel):
    """K(x, x′) = value, which is what `kernel + 1` adds.

    Without an intercept it acts as a penalised b. With one, Σβ is fixed, and so adding it moves no multiplier.

    Parameters
    ----------
    value
        At least 0.

    Raises
    ------
    InputError
        If the value is negative or not finite.

    Examples
    --------
    >>> from svmqp.kernels import Linear
    >>> Linear() + 1
    Linear() + Constant(value=1)
    """

    value: float | Fraction
    _feature_roundings = 2
    is_rational = True
    is_always_semidefinite = True

    def __post_init__(self) -> None:
        if as_number(self.value, "a constant kernel") < 0:
            raise InputError(f"a constant kernel must be ≥ 0 to be positive semidefinite, but it is {self.value!r}.")

    @property
    def _formula(self) -> Formula:
        return Formula(Link.POWER, 0.0, float(self.value))

    def feature_count(self, dimension: int) -> float:
        return 1

    def features(self, X: Matrix) -> Matrix:
        return np.full((X.shape[0], 1), math.sqrt(self.value))

    def _in_fractions(self, read: Reader) -> Constant:
        return Constant(read(self.value))


@public("svmqp.kernels")
@dataclass(frozen=True, repr=False)
class RBF(FormulaKernel):
    """The Gaussian kernel K(x, x′) = exp(−γ‖x − x′‖²). It can separate any distinct points.

    Parameters
    ----------
    gamma
        γ > 0, which is 1/(2σ²) for a width σ. "scale" is 1 / Σ (weighted feature variances). A problem fixes that
        once, on its training rows, also inside a combination, and shows it in `problem.kernel`. Called directly,
        `RBF()(A, B)` fixes it on B. Inside a function of your own it would differ from call to call, so give a number.

    Raises
    ------
    InputError
        If γ is neither a positive number nor "scale".

    Examples
    --------
    >>> import svmqp
    >>> svmqp.kernels.RBF(1)([[0]], [[0], [1]]).round(4)
    array([[1.    , 0.3679]])
    >>> svmqp.SoftMargin([[0], [4]], [0, 1], kernel=svmqp.kernels.RBF()).kernel
    RBF(gamma=0.25)
    """

    gamma: float | Literal["scale"] = "scale"
    is_always_semidefinite = True

    def __post_init__(self) -> None:
        if not (isinstance(self.gamma, str) and self.gamma == "scale"):
            as_number(self.gamma, "gamma", positive=True, remedy='Give such a number, or "scale".')

    @property
    def is_resolved(self) -> bool:
        return self.gamma != "scale"

    def resolved(self, X: Matrix, weights: Floats) -> RBF:
        if self.is_resolved:
            return self
        spread = float(variances(X, weights).sum())
        return RBF(1 / spread if spread > 0 else 1.0)

    def diagonal(self, X: Matrix) -> Floats:
        return np.ones(X.shape[0])

    @property
    def _formula(self) -> Formula:
        return Formula(Link.EXP, 2 * float(self.gamma))


@public("svmqp.kernels")
@dataclass(frozen=True, repr=False)
class Sigmoid(FormulaKernel):
    """K(x, x′) = tanh(γ x·x′ + coef0).

    Its Gram matrix is often indefinite, and `solve` then raises `IndefiniteKernelError`. `Clipped` repairs that.

    Parameters
    ----------
    gamma
        γ > 0.
    coef0
        Any finite number.

    Raises
    ------
    InputError
        If a parameter is outside its range.

    Examples
    --------
    >>> from svmqp.kernels import Sigmoid
    >>> Sigmoid(0.5)([[1]], [[0], [2]]).round(4)
    array([[0.    , 0.7616]])
    """

    gamma: float = 1
    coef0: float = 0

    def __post_init__(self) -> None:
        as_number(self.gamma, "gamma", positive=True)
        as_number(self.coef0, "coef0")

    @property
    def _formula(self) -> Formula:
        return Formula(Link.TANH, float(self.gamma), float(self.coef0))


@public("svmqp.kernels")
@dataclass(frozen=True, repr=False)
class Polynomial(FormulaKernel):
    """K(x, x′) = (γ x·x′ + coef0)^degree. Its features are the monomials of that degree or, with coef0 > 0, up to it.

    Parameters
    ----------
    degree
        A whole number of at least 1.
    gamma
        γ > 0.
    coef0
        Any finite number. Below 0 the kernel may be indefinite, and has no feature map.

    Raises
    ------
    InputError
        If a parameter is outside its range.

    Examples
    --------
    >>> from svmqp.kernels import Polynomial
    >>> Polynomial(2)([[1, 2]], [[3, 4]])
    array([[121.]])
    """

    degree: int
    gamma: float | Fraction = 1
    coef0: float | Fraction = 0
    is_rational = True

    def __post_init__(self) -> None:
        if not isinstance(self.degree, Integral) or self.degree < 1:
            raise InputError(f"degree must be a whole number of at least 1, but it is {self.degree!r}.")
        as_number(self.gamma, "gamma", positive=True)
        as_number(self.coef0, "coef0")

    @property
    def is_always_semidefinite(self) -> bool:
        return self.coef0 >= 0

    @property
    def _feature_roundings(self) -> int:
        return 3 * int(self.degree) + 3

    @property
    def _formula(self) -> Formula:
        return Formula(Link.POWER, float(self.gamma), float(self.coef0), int(self.degree))

    def feature_count(self, dimension: int) -> float:
        return math.inf if self.coef0 < 0 else math.comb(dimension + (self.coef0 != 0) + self.degree - 1, self.degree)

    def features(self, X: Matrix) -> Matrix:
        return self._monomials(X, math.sqrt, merge=True)

    def _in_fractions(self, read: Reader) -> Polynomial:
        return Polynomial(self.degree, read(self.gamma), read(self.coef0))

    def feature_map(self, X: Data, *, merge: bool = True) -> Array:
        """φ with φ(x)·φ(x′) = K(x, x′), for one point or for each row.

        Parameters
        ----------
        X
            One point, or points as rows. SymPy symbols give SymPy expressions.
        merge
            If False, x₁x₂ and x₂x₁ stay two features, in place of one with the factor √2.

        Raises
        ------
        InputError
            If coef0 < 0, or X is not valid.
        TooLargeError
            Beyond 100,000 features a point, or 10⁸ values.

        Examples
        --------
        >>> import sympy
        >>> from svmqp.kernels import Polynomial
        >>> Polynomial(2).feature_map([1, 2]).round(3)
        array([1.   , 2.828, 4.   ])
        >>> Polynomial(2).feature_map(sympy.symbols("a b"))
        array([a**2, sqrt(2)*a*b, b**2], dtype=object)
        """
        if self.coef0 < 0:
            raise InputError(f"with coef0 = {self.coef0} < 0 there is no real feature map. Use coef0 ≥ 0.")
        points = X if hasattr(X, "toarray") else as_array(X, "X")
        if points.ndim == 1:
            return np.asarray(self.feature_map(points[None], merge=merge)[0])
        width = points.shape[-1] if points.ndim else 0
        count = self.feature_count(width) if merge else (width + (self.coef0 != 0)) ** self.degree
        if count > MAPPED_FEATURES or count * math.prod(points.shape[:1]) > MAPPED_ENTRIES:
            raise TooLargeError(f"this feature map has {count:,} features a point. Call the kernel instead.")
        if points.dtype == object and any(hasattr(item, "free_symbols") for item in points.flat):
            import sympy

            return self._monomials(points, lambda number: sympy.sqrt(decimal_fraction(number)), merge)
        return self._monomials(as_matrix(points, copy=False), math.sqrt, merge)

    def _monomials(self, X: Matrix, root: Callable[[float | Fraction], float], merge: bool) -> Array:
        """(γ x·x′ + r)^d = (z·z′)^d for z = (√r, √γ x), and that expands by the multinomial theorem."""
        constants = [root(self.coef0)] * int(self.coef0 != 0)
        places = range(len(constants) + X.shape[1])
        terms = list(
            combinations_with_replacement(places, self.degree) if merge else product(places, repeat=self.degree)
        )
        weights = np.array([root(_orderings(term) if merge else 1) for term in terms])
        factors = np.array(terms).T
        features = np.empty((X.shape[0], len(terms)), X.dtype)
        for span in spans(X.shape[0], 16 + CACHE_ENTRIES // 4 // len(terms)):
            points = dense(X[span]).T * root(self.gamma)
            monomials = weights[:, None]
            z = np.vstack([*(np.full(points.shape[1], constant) for constant in constants), points])
            for chosen in factors:
                monomials = monomials * z[chosen]
            features[span] = monomials.T
        return features


def _orderings(term: tuple[int, ...]) -> int:
    return math.factorial(len(term)) // math.prod(map(math.factorial, Counter(term).values()))


def choose_kernel(name: object, gamma: float, degree: int, coef0: float) -> Kernel:
    """A function's values are computed once for all subproblems, so it counts as precomputed.

    At γ = 0 or degree 0 a formula is constant. Σβ is fixed, so a negative constant may as well be 0.
    """
    if name == "linear":
        return Linear()
    if name == "rbf":
        return RBF(gamma) if gamma else Constant(1.0)
    if name == "poly":
        return Polynomial(degree, gamma, coef0) if gamma and degree else Constant(max(coef0**degree, 0.0))
    if name == "sigmoid":
        return Sigmoid(gamma, coef0) if gamma else Constant(max(math.tanh(coef0), 0.0))
    return Precomputed()
