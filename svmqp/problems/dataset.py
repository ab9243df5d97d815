"""A problem's data: weighted points and a kernel, which never change, and the forms that their Gram matrix takes."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import FrozenInstanceError, dataclass
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Self

import numpy as np
from scipy import sparse

from svmqp.errors import IndefiniteKernelError, InputError, TooLargeError
from svmqp.gram.definiteness import negative_eigenvalue
from svmqp.gram.exact import ExactGram
from svmqp.gram.operator import DENSE_ROWS, ROUNDING, Gram, factor
from svmqp.gram.rows import typical_squared_norm
from svmqp.inputs import (
    Array,
    Data,
    Floats,
    Indices,
    Mask,
    Matrix,
    Value,
    as_matrix,
    as_new_points,
    as_weights,
    column_names,
    dense,
    exact_source,
    frozen,
)
from svmqp.kernels import Kernel, Linear
from svmqp.kernels.base import BYTES_A_FEATURE, CHEAP_FEATURES, can_lift
from svmqp.problems.lineage import added_fields, definer, is_built_in
from svmqp.qp.scales import typical
from svmqp.runtime.saving import State

if TYPE_CHECKING:
    import cvxpy as cp

# The most feature values in a declaration. CVXPY and Clarabel need about 300 bytes for each.
DECLARED_ENTRIES = 10_000_000
# A dense factor with fewer columns than this share of its rows makes a faster dual than the Gram matrix.
LOW_RANK_SHARE = 0.2
# With this few features the factor costs nothing, and it keeps the digits that squaring would lose.
FEW_FEATURES = 32


class Default(Generic[Value]):
    """An attribute that is computed unless the subclass's `__init__` sets it."""

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self.compute = compute
        self.__doc__ = compute.__doc__

    def __get__(self, problem: object, model: type | None = None) -> Value:
        return self if problem is None else self.compute(problem)  # type: ignore[return-value]


class Dataset(ABC):
    """Once `X` is set, only a user's subclass may add fields, and nobody may replace one."""

    X: Matrix
    kernel: Kernel
    sample_weight: Floats
    total_weight: float
    feature_names: tuple[object, ...] | None
    # As the user gave them: the kernel, and numbers wherever float64 would change how they are read exactly.
    _given: State
    # Only in what 0.2.0 saved.
    _is_lifted: bool
    # Each row of it makes one more point, Σ aᵢφ(xᵢ). Those come after the rows of X, and count in `size`.
    _combinations: Array = np.zeros((0, 0))

    # The fields with one entry a row.
    row_fields: ClassVar[tuple[str, ...]] = ("sample_weight",)
    # Scaling the features leaves α as it is, and scales f by the square.
    _is_scale_free: ClassVar[bool] = False

    def __init__(self, X: Data, kernel: Kernel | None = None, sample_weight: Data = None) -> None:
        kernel = Linear() if kernel is None else kernel
        if not isinstance(kernel, Kernel):
            raise InputError(
                f"kernel must be an object from svmqp.kernels, such as kernels.RBF() with its brackets, but it is "
                f"{kernel!r}. Wrap a function of your own in kernels.Custom."
            )
        matrix = frozen(as_matrix(X))
        weights = as_weights(sample_weight, matrix.shape[0])
        self._set(
            X=matrix,
            sample_weight=weights,
            total_weight=float(weights.sum()),
            feature_names=None if kernel.takes_gram else column_names(X),
            kernel=kernel.resolved(matrix, weights),
            _given={"X": exact_source(X), "sample_weight": exact_source(sample_weight), "kernel": kernel},
        )
        if kernel.is_supplied:
            _ = self._source_gram  # a bad matrix or function is bad input, so it is reported here

    @property
    def size(self) -> int:
        """The number of rows."""
        return len(self.sample_weight)

    @property
    def has_weight(self) -> Mask:
        """Whether each row has a positive weight. The others are left out."""
        return self.sample_weight > 0

    @property
    def features(self) -> Matrix:
        """φ(xᵢ) as rows: X for the linear kernel, and otherwise a factor L of K = LLᵀ."""
        return self.geometry.features

    @property
    def _given_kernel(self) -> Kernel:
        """The kernel before it was resolved on these rows, so that γ may still be "scale"."""
        kernel: Kernel = self._given.get("kernel", self.kernel)
        return kernel

    def _new_points(self, X: Data) -> Matrix:
        """X, checked for use with this problem's decision function."""
        unit = "kernel values, one for each training row" if self.kernel.takes_gram else "features"
        return as_new_points(X, self.X.shape[1], self.feature_names, unit)

    # The Gram matrix.

    @cached_property
    def _source_gram(self) -> Gram:
        """K as the kernel defines it."""
        gram = self.kernel._gram(self.X)
        # Where the solution sets its own margin, that comes near 0 once the rows far outnumber the features.
        # Kβ squares the cancellation in w = Σβφ, so the features keep more digits of a small w.
        has_few = self.kernel.feature_count(self.X.shape[1]) <= min(self.size / 4, CHEAP_FEATURES)
        return gram.lifted() if self._is_scale_free and has_few and can_lift(self.kernel, self.X, np.inf) else gram

    @property
    @abstractmethod
    def _sums_to_zero(self) -> bool:
        """Whether Σβ = 0, so that moving every point alike changes only b."""

    @cached_property
    def gram(self) -> Gram:
        """K as the solvers see it: centred where the model allows, as that keeps digits."""
        return self._source_gram.centred() if self._sums_to_zero else self._source_gram.compacted()

    @property
    def _declared_gram(self) -> Gram:
        """K in the declarations: as the kernel defines it, unless only centring makes it semidefinite."""
        return self._source_gram if self._source_gram.definiteness.negative_eigenvalue is None else self.gram

    @cached_property
    def geometry(self) -> Geometry:
        """The points as a declaration sees them.

        A dual writes ΣΣ αᵢαⱼyᵢyⱼKᵢⱼ as `geometry.squared_norm(alpha, signs)`, and βᵀKβ without the signs.
        """
        self._require_definite()
        return geometry_of(self._declared_gram)

    def _require_definite(self, eigenvalue: float | None = None) -> None:
        """`eigenvalue` is a negative one that has turned up since the Gram matrix was tested."""
        if (eigenvalue := eigenvalue or self.gram.definiteness.negative_eigenvalue) is not None:
            if is_small := self.size <= DENSE_ROWS:
                eigenvalue = negative_eigenvalue(self.gram.whole()) or eigenvalue
            raise IndefiniteKernelError(
                f"the Gram matrix of {self.kernel!r} has the negative eigenvalue {eigenvalue:.3g}"
                f"{'' if is_small else ' or a lower one'}, so the "
                "problem is not convex and has no dual. Repair it with kernels.Clipped(kernel), or call "
                "solve(problem, allow_indefinite=True) for a KKT point that is not certified.",
                eigenvalue,
            )

    def _require_rational(self) -> None:
        if not self.kernel.is_rational:
            raise InputError(
                f"{self.kernel!r} has no rational values, so there is no exact answer. "
                "Use a linear, polynomial or precomputed kernel, or call solve for a certified answer."
            )

    def _has_points_of(self, other: Dataset) -> bool:
        """Whether the two have the same Gram matrix, in the same coordinates."""
        if self.gram is other.gram or self.kernel.is_supplied:
            return self.gram is other.gram
        ours, theirs = ((type(p), p.kernel, p._sums_to_zero, type(p.gram), type(p.X), p.X.shape) for p in (self, other))
        is_alike = ours == theirs and np.array_equal(self._combinations, other._combinations)
        return is_alike and (self.X is other.X or not (self.X != other.X).sum())

    # Copies take the place of changes.

    def _remade(self, rows: Indices | None = None, **fields: object) -> Self:
        """A copy with only these rows' labels and weights, and with `fields` replaced, unchecked.

        Unless the points change, it shares the forms of the Gram matrix that have been made so far.
        """
        state = self.__getstate__()
        if rows is not None:
            for name in {"y", *self.row_fields, *added_fields(self)} & state.keys():
                value = state[name]
                if isinstance(value, np.ndarray | sparse.csr_array | sparse.csr_matrix) and value.shape[:1] == (
                    self.size,
                ):
                    state[name] = value[rows]
        elif fields.keys().isdisjoint({"X", "kernel", "_source_gram"}):
            state |= {name: vars(self)[name] for name in vars(self).keys() & {"_source_gram", "gram", "geometry"}}
        result = object.__new__(type(self))
        result.__setstate__(state | fields)
        return result

    def _within(self, memory: float) -> Self:
        """This problem or, if writing out its features would take more than `memory` bytes, a copy that does not."""
        width = self.X.shape[1]
        count = self.kernel.feature_count(width)
        if self.kernel.is_supplied or not max(width, memory / (BYTES_A_FEATURE * self.size)) < count < np.inf:
            return self
        return self._remade(_source_gram=self.kernel._gram(self.X, memory))

    def _set(self, **fields: object) -> None:
        vars(self).update({name: frozen(value) for name, value in fields.items()})

    def __getstate__(self) -> State:
        """What is cached follows from the other fields, so copies and pickles leave it out."""
        fields = vars(self).items()
        return {name: v for name, v in fields if not isinstance(getattr(type(self), name, None), cached_property)}

    def __setstate__(self, state: State) -> None:
        self._set(**state)
        if self.X.dtype == object:
            gram = ExactGram(self.X, self.kernel, self._combinations)
            self._set(_source_gram=gram, gram=gram)

    def __setattr__(self, name: str, value: object) -> None:
        model = type(self)
        is_default = isinstance(getattr(model, name, None), Default) and not is_built_in(model)
        if "X" in vars(self) and (name in vars(self) or (is_built_in(definer(model, name)) and not is_default)):
            raise FrozenInstanceError(
                f"a problem is immutable, and this one already has {name!r}. Make a new problem or, in a subclass, "
                "pass the value to super().__init__ or choose another name."
            )
        super().__setattr__(name, value)


def require_declarable(size: int, remedy: str) -> None:
    if size > DECLARED_ENTRIES:
        raise TooLargeError(
            f"this declaration would hold {size:,} feature values, and the limit is {DECLARED_ENTRIES:,}. {remedy}",
            size=size,
            limit=DECLARED_ENTRIES,
            unit="feature values",
        )


def geometry_of(gram: Gram) -> Geometry:
    return (Geometry if gram.feature_count < np.inf else KernelGeometry).of(gram)


@dataclass(frozen=True, eq=False)
class Geometry:
    """The points as a declaration sees them: always through features. Here those are explicit."""

    features: Matrix

    @classmethod
    def of(cls, gram: Gram) -> Self:
        features = gram.root()
        require_declarable(
            features.size,
            'A stock model can use solve(problem) or solver="newton", and cross_check(problem), which aggregates the '
            "rows first. Any other needs fewer rows.",
        )
        return cls(features)

    @property
    def X(self) -> Matrix:
        """The points as `Problem._on_points` takes them."""
        return self.features

    def matrix(self) -> Floats:
        return dense(self.features @ self.features.T)

    def take(self, rows: Indices, scale: float) -> Self:
        """Some of the points, with their features divided by `scale`."""
        return type(self)(self.features[rows] / scale)

    def typical_diagonal(self, rows: Mask) -> float:
        return typical_squared_norm(self.features[rows])

    def explicit(self, w: Floats) -> Floats:
        """A declaration's w in the kernel's explicit features. It is empty if those were not used."""
        return w

    def squared_norm(self, alpha: cp.Expression, signs: Floats | None = None) -> cp.Expression:
        """‖Σ αᵢyᵢφ(xᵢ)‖² = Σᵢⱼ αᵢαⱼyᵢyⱼKᵢⱼ, where y is `signs` or else 1."""
        import cvxpy as cp

        rows, width = self.features.shape
        entries = self.features.size  # for a sparse matrix, the stored ones
        if width <= FEW_FEATURES or entries <= LOW_RANK_SHARE * rows**2:
            return cp.sum_squares(self.features.T @ (alpha if signs is None else cp.multiply(signs, alpha)))
        K = self.matrix()
        # The problem has tested definiteness already, and CVXPY's own test rejects valid matrices.
        return cp.quad_form(alpha, cp.psd_wrap(K if signs is None else K * np.outer(signs, signs)))


@dataclass(frozen=True, eq=False)
class KernelGeometry(Geometry):
    """`features` is a pivoted Cholesky factor of `K`."""

    K: Floats

    @classmethod
    def of(cls, gram: Gram) -> Self:
        # A narrow kernel's entries are mostly below its rounding. As zeros, they leave the solver a sparse problem.
        L, lengths = factor(K := gram.whole()), np.sqrt(np.abs(K.diagonal()))[:, None]
        L[np.abs(L) < ROUNDING * lengths] = 0
        return cls(L, np.where(np.abs(K) < ROUNDING * lengths * lengths.T, 0, K))

    @property
    def X(self) -> Matrix:
        return self.K

    def matrix(self) -> Floats:
        return self.K

    def take(self, rows: Indices, scale: float) -> Self:
        return type(self)(self.features[rows] / scale, self.K[np.ix_(rows, rows)] / scale**2)

    def typical_diagonal(self, rows: Mask) -> float:
        return float(typical(self.K.diagonal()[rows])[0])

    def explicit(self, w: Floats) -> Floats:
        return w[:0]
