"""What all models share: checked data, a kernel, and the copies that solvers work on."""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import FrozenInstanceError
from functools import cached_property
from typing import Any, ClassVar, Self

from svmqp.errors import IndefiniteKernelError, InputError, TooLargeError
from svmqp.formulation import Dual, Geometry, Primal
from svmqp.gram.definiteness import negative_eigenvalue
from svmqp.gram.exact import ExactGram, Reader, binary_fraction, decimal_fraction, fractions
from svmqp.gram.features import FeatureGram
from svmqp.gram.operator import DENSE_ROWS, Gram
from svmqp.gram.stored import StoredGram
from svmqp.inputs import (
    Array,
    Data,
    Floats,
    Indices,
    Matrix,
    as_matrix,
    as_new_points,
    as_number,
    as_weights,
    column_names,
    dense,
    exact_source,
    frozen,
)
from svmqp.kernels import Kernel, Linear, Precomputed
from svmqp.qp.dual import Block, StandardDual

# The most feature values in a declaration. CVXPY and Clarabel need about 300 bytes for each.
DECLARED_ENTRIES = 10_000_000
# Everything here follows from the other fields, so copies and pickles leave it out.
_DERIVED = ("gram", "geometry", "standard_dual")
PLACES = ("outside the margin", "on the margin", "inside the margin")


class Problem(ABC):
    """An immutable SVM problem. A model adds `primal`, `dual` and `_blocks`, and says how to read f."""

    X: Matrix
    kernel: Kernel
    sample_weight: Floats
    total_weight: float
    feature_names: tuple[Any, ...] | None
    # Numbers as the user gave them, wherever float64 would change how they are read exactly.
    _given: dict[str, Any]

    parameters: ClassVar[tuple[str, ...]] = ()
    row_fields: ClassVar[tuple[str, ...]] = ("sample_weight",)
    # Σβ = 0, so that moving every point alike changes only b.
    is_translation_invariant: ClassVar[bool] = True
    # A ν model has a second offset: its groups' offsets are b ± width_sign · (its variable `width_name`).
    width_name: ClassVar[str | None] = None
    width_sign: ClassVar[int] = 1
    places: ClassVar[tuple[str, ...]] = PLACES
    # The standard dual's targets are measured from here.
    target_centre: float = 0

    def __init__(self, X: Data, kernel: Kernel | None, sample_weight: Data) -> None:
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
            _given={"X": exact_source(X), "sample_weight": exact_source(sample_weight)},
        )
        if kernel.is_supplied:
            _ = self.gram  # a bad matrix or function is bad input, so it is reported here

    @abstractmethod
    def primal(self) -> Primal: ...

    @abstractmethod
    def dual(self) -> Dual: ...

    @abstractmethod
    def _blocks(self) -> tuple[list[Block], tuple[float, ...]]:
        """The standard dual's variables, and each group's total."""

    @property
    @abstractmethod
    def caps(self) -> Floats:
        """The upper bound on each row's α in the declared dual."""

    @abstractmethod
    def excess(self, decision: Floats, width: float) -> Floats:
        """How far each row lies past its margin, given f there. Where positive, it is the slack."""

    @abstractmethod
    def describe_rows(self, decision: Floats, norm: float) -> tuple[Array, dict[str, Floats]]:
        """Each row's label, and the KKT table's columns that follow from f and ‖w‖."""

    def predictions(self, decision: Floats) -> Array:
        return decision

    def scale(self, width: float) -> float:
        """The declared problem's answer is divided by this to give the reported one."""
        return 1

    def zero_margin_error(self) -> InputError | None:
        """The error to raise if w = 0, for a model that then decides nothing."""
        return None

    def in_units(self, cost_scale: float, value_scale: float) -> dict[str, Any]:
        """The fields that change when α is multiplied by `cost_scale` and f divided by `value_scale`."""
        return {}

    @property
    def size(self) -> int:
        return len(self.sample_weight)

    @property
    def features(self) -> Matrix:
        """φ(xᵢ) as rows: X for the linear kernel, and otherwise a factor L of K = LLᵀ."""
        return self.geometry.features

    @cached_property
    def gram(self) -> Gram:
        gram = self.kernel.gram(self.X)
        return gram.compacted(self.is_translation_invariant) if isinstance(gram, FeatureGram) else gram

    @cached_property
    def geometry(self) -> Geometry:
        gram = self.gram
        if not isinstance(gram, FeatureGram):
            K = gram.whole()
            self.require_definite()
            return Geometry.of_matrix(K)
        if gram.features.size > DECLARED_ENTRIES:
            raise TooLargeError(
                f"this declaration would hold {gram.features.size:,} feature values, and the limit is "
                f'{DECLARED_ENTRIES:,}. Use solve(problem) or solver="newton", and cross_check(problem), '
                "which aggregates the rows first."
            )
        return Geometry(self.X if gram.lift is None else gram.lift(self.X))

    @cached_property
    def standard_dual(self) -> StandardDual:
        return StandardDual.of(self.gram, *self._blocks(), self.sample_weight.dtype)

    def require_definite(self) -> None:
        if (eigenvalue := self.gram.definiteness.negative_eigenvalue) is not None:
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

    def has_points_of(self, other: Problem) -> bool:
        """Whether the two have the same Gram matrix, in the same coordinates."""
        if self.kernel.is_supplied:
            return self.gram is other.gram
        if (self.kernel, self.is_translation_invariant) != (other.kernel, other.is_translation_invariant):
            return False
        is_comparable = self.X.shape == other.X.shape and type(self.X) is type(other.X)
        return self.X is other.X or (is_comparable and not (self.X != other.X).sum())

    def new_points(self, X: Data) -> Matrix:
        """X, checked for use with this problem's decision function."""
        unit = "kernel values, one for each training row" if self.kernel.takes_gram else "features"
        return as_new_points(X, self.X.shape[1], self.feature_names, unit)

    def in_fractions(self, read: Reader = decimal_fraction) -> Self:
        """A copy whose numbers are Fractions, with `gram` exact. By default 0.1 is read as 1/10."""
        self.require_rational()

        def exact(name: str) -> Any:
            given = None if read is binary_fraction else self._given.get(name)
            value = getattr(self, name) if given is None else given
            if name in self.parameters:
                return read(value)
            return fractions(dense(value), read).reshape(getattr(self, name).shape)

        fields = {name: exact(name) for name in ("X", *self.row_fields, *self.parameters)}
        kernel = self.kernel.in_fractions(read)
        gram = ExactGram(fields["X"], kernel, linear=isinstance(kernel, Linear))
        total = fields["sample_weight"].sum()
        return self.altered(**fields, kernel=kernel, gram=gram, total_weight=total, target_centre=0)

    def on_rows(self, rows: Indices, **fields: Any) -> Self:
        """A copy with only these rows' labels and weights, and with `fields` replaced."""
        return self.altered(**{name: getattr(self, name)[rows] for name in self.row_fields} | fields)

    def on_gram(self, rows: Indices, gram: FeatureGram | StoredGram, **fields: Any) -> Self:
        """A copy with these rows' labels and weights, on points known through features or a matrix."""
        X, kernel = (gram.features, Linear()) if isinstance(gram, FeatureGram) else (gram.K, Precomputed())
        return self.on_rows(rows, X=X, kernel=kernel, gram=gram, feature_names=None, _given={}, **fields)

    def altered(self, **fields: Any) -> Self:
        """A copy with some fields replaced, unchecked."""
        result = object.__new__(type(self))
        result._set(**self.__getstate__() | fields)
        return result

    def _set(self, **fields: Any) -> None:
        vars(self).update({name: frozen(value) for name, value in fields.items()})

    def _set_number(self, name: str, value: Any, remedy: str = "", positive: bool = True) -> None:
        number = as_number(value, name, positive=positive, remedy=remedy)
        self._set(**{name: number}, _given=self._given | {name: value})

    def _set_nu(self, nu: Any) -> None:
        if not 0 < as_number(nu, "nu") <= 1:
            raise InputError(f"nu is a fraction of the rows, so it must lie in (0, 1], but it is {nu!r}.")
        self._set_number("nu", nu)

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name not in _DERIVED}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._set(**state)

    def __setattr__(self, name: str, value: Any) -> None:
        if "X" in vars(self) and hasattr(self, name):
            raise FrozenInstanceError(f"a problem is immutable: make a new one instead of setting {name!r}")
        super().__setattr__(name, value)

    def _settings(self) -> list[str]:
        return [f"{name}={float(getattr(self, name)):g}" for name in self.parameters]

    def __repr__(self) -> str:
        parts = [f"{self.size} × {self.X.shape[1]}", *self._settings(), f"kernel={self.kernel!r}"]
        return f"{type(self).__name__}({', '.join(parts)})"


class Penalised(Problem):
    """A model that charges Cᵢ = C · sample_weightᵢ for slack."""

    C: float

    @property
    def costs(self) -> Floats:
        return self.C * self.sample_weight

    @property
    def caps(self) -> Floats:
        return self.costs

    def with_C(self, C: float) -> Self:
        """The same problem at another C. It shares the data, so it costs nothing to make."""
        result = self.altered(gram=self.gram)
        result._set_C(C)
        return result

    def _set_C(self, C: float) -> None:
        self._set_number("C", C, "Larger C charges more for slack; HardMargin is the limit C = ∞.")

    def in_units(self, cost_scale: float, value_scale: float) -> dict[str, Any]:
        return super().in_units(cost_scale, value_scale) | {"C": self.C * cost_scale}
