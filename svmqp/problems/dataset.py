"""A problem's weighted points and kernel, and the forms that their Gram matrix takes."""

from __future__ import annotations

from abc import ABC, abstractmethod
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np

from svmqp.errors import IndefiniteKernelError, InputError
from svmqp.gram.choice import BYTES_A_FEATURE, CHEAP_FEATURES, can_lift
from svmqp.gram.definiteness import negative_eigenvalue
from svmqp.gram.exact import ExactGram
from svmqp.gram.operator import DENSE_ROWS, Gram
from svmqp.inputs import (
    Data,
    Floats,
    Mask,
    Matrix,
    as_matrix,
    as_new_points,
    as_weights,
    column_names,
    exact_source,
    frozen,
)
from svmqp.kernels import Kernel, Linear
from svmqp.problems.geometry import Geometry, geometry_of
from svmqp.problems.immutable import Immutable

if TYPE_CHECKING:
    pass


class Dataset(Immutable, ABC):
    X: Matrix
    kernel: Kernel
    sample_weight: Floats
    total_weight: float
    feature_names: tuple[Any, ...] | None
    # As the user gave them: the kernel, and numbers wherever float64 would change how they are read exactly.
    _given: dict[str, Any]
    # Set by `lifted`.
    _is_lifted: bool = False

    # Scaling the features leaves α as it is, and scales f by the square.
    is_scale_free: ClassVar[bool] = False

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
            _ = self.source_gram  # a bad matrix or function is bad input, so it is reported here

    @property
    def size(self) -> int:
        return len(self.sample_weight)

    @property
    def has_weight(self) -> Mask:
        return self.sample_weight > 0

    @property
    def features(self) -> Matrix:
        """φ(xᵢ) as rows: X for the linear kernel, and otherwise a factor L of K = LLᵀ."""
        return self.geometry.features

    @property
    def given_kernel(self) -> Kernel:
        """The kernel before it was resolved on these rows, so that γ may still be "scale"."""
        return self._given.get("kernel", self.kernel)  # type: ignore[no-any-return]

    @cached_property
    def source_gram(self) -> Gram:
        """K as the kernel defines it."""
        gram, count = self.kernel.gram(self.X), self.kernel.feature_count(self.X.shape[1])
        # Where the solution sets its own margin, that comes near 0 once the rows far outnumber the features.
        needs_digits = self._is_lifted or (self.is_scale_free and count <= min(self.size / 4, CHEAP_FEATURES))
        return gram.lifted() if needs_digits and can_lift(self.kernel, self.X, np.inf) else gram

    @property
    @abstractmethod
    def _sums_to_zero(self) -> bool:
        """Whether Σβ = 0, so that moving every point alike changes only b."""

    @cached_property
    def gram(self) -> Gram:
        """K as solvers see it: centred where the model allows, as that keeps digits."""
        return self.source_gram.centred() if self._sums_to_zero else self.source_gram.compacted()

    @cached_property
    def geometry(self) -> Geometry:
        self.require_definite()
        return geometry_of(self.declared_gram)

    @property
    def declared_gram(self) -> Gram:
        """K in the declarations: as the kernel defines it, unless only centring makes it semidefinite."""
        return self.source_gram if self.source_gram.definiteness.negative_eigenvalue is None else self.gram

    def within(self, memory: float) -> Self:
        """This problem or, if writing out its features would take more than `memory` bytes, a copy that does not."""
        width = self.X.shape[1]
        count = self.kernel.feature_count(width)
        if self.kernel.is_supplied or not max(width, memory / (BYTES_A_FEATURE * self.size)) < count < np.inf:
            return self
        return self.altered(source_gram=self.kernel.gram(self.X, memory))

    def lifted(self, memory: float) -> Self | None:
        """A copy on the kernel's explicit features, if it has few enough and this problem does not use them yet.

        Kβ squares the cancellation in w = Σβφ, so the features keep more digits of a small w.
        """
        if self.gram.feature_count < np.inf or not can_lift(self.kernel, self.X, memory):
            return None
        return self.altered(_is_lifted=True)

    def require_definite(self, eigenvalue: float | None = None) -> None:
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

    def require_rational(self) -> None:
        if not self.kernel.is_rational:
            raise InputError(
                f"{self.kernel!r} has no rational values, so there is no exact answer. "
                "Use a linear, polynomial or precomputed kernel, or call solve for a certified answer."
            )

    def has_points_of(self, other: Dataset) -> bool:
        """Whether the two have the same Gram matrix, in the same coordinates."""
        if self.gram is other.gram or self.kernel.is_supplied:
            return self.gram is other.gram
        if (type(self), self.kernel, self._sums_to_zero, type(self.gram)) != (
            type(other),
            other.kernel,
            other._sums_to_zero,
            type(other.gram),
        ):
            return False
        is_comparable = self.X.shape == other.X.shape and type(self.X) is type(other.X)
        return self.X is other.X or (is_comparable and not (self.X != other.X).sum())

    def new_points(self, X: Data) -> Matrix:
        """X, checked for use with this problem's decision function."""
        unit = "kernel values, one for each training row" if self.kernel.takes_gram else "features"
        return as_new_points(X, self.X.shape[1], self.feature_names, unit)

    def sharing_points(self, **fields: Any) -> Self:
        """`altered`, for fields that leave the Gram matrix as it is."""
        return self.altered(source_gram=self.source_gram, gram=self.gram, **fields)

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if self.X.dtype == object:
            gram = ExactGram(self.X, self.kernel, linear=isinstance(self.kernel, Linear))
            self._set(source_gram=gram, gram=gram)
