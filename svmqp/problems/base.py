"""What all models share: checked data, a kernel, and the way from a standard dual's answer to the model's own terms."""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable
from dataclasses import FrozenInstanceError, dataclass
from functools import cached_property
from inspect import signature
from numbers import Real
from typing import TYPE_CHECKING, Any, ClassVar, Generic, Self

import numpy as np
from scipy import sparse

from svmqp.errors import IndefiniteKernelError, InputError, ZeroMarginError
from svmqp.formulation import Dual, Geometry, Primal
from svmqp.gram.choice import BYTES_A_FEATURE, CHEAP_FEATURES, can_lift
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
    Mask,
    Matrix,
    Value,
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
from svmqp.problems import lineage
from svmqp.qp.dual import StandardDual, midpoint
from svmqp.qp.splitting import split

if TYPE_CHECKING:
    from svmqp.answer import Answer

Interval = tuple[Any, Any]


@dataclass(frozen=True)
class Offsets:
    """b with all its optimal values, and likewise the margin's width in a model where that is a variable."""

    b: Any
    b_interval: Interval
    width: Any = 0
    width_interval: Interval = (0, 0)


class Default(Generic[Value]):
    """An attribute that is computed unless the subclass's `__init__` sets it."""

    def __init__(self, compute: Callable[[Any], Value]) -> None:
        self.compute, self.__doc__ = compute, compute.__doc__

    def __get__(self, problem: Any, model: Any = None) -> Value:
        return self if problem is None else self.compute(problem)  # type: ignore[return-value]


class Problem(ABC):
    """An immutable SVM problem. A model adds `primal`, and is then solved as that is written.

    A stock model also has `dual` and `_standard_dual`, which opens the engines, polish and exact arithmetic to it.
    """

    X: Matrix
    kernel: Kernel
    sample_weight: Floats
    total_weight: float
    feature_names: tuple[Any, ...] | None
    intercept: bool = True
    # The size of a residual that matters.
    _unit: Any = 1.0
    # As the user gave them: the kernel, and numbers wherever float64 would change how they are read exactly.
    _given: dict[str, Any]
    # Set by `lifted`.
    _is_lifted: bool = False

    parameters: ClassVar[tuple[str, ...]] = ()
    row_fields: ClassVar[tuple[str, ...]] = ("sample_weight",)
    # What a row is called when its `excess` is below, at and above 0.
    places: ClassVar[tuple[str, ...]] = ("outside the margin", "on the margin", "inside the margin")
    # Scaling the features leaves α as it is, and scales f by the square.
    is_scale_free: ClassVar[bool] = False
    # f's coefficients, and so its w, are this many times the declared α and w.
    coef_factor: ClassVar[int] = 1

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

    # What a model states.

    @abstractmethod
    def primal(self) -> Primal: ...

    def dual(self) -> Dual:
        raise InputError(f"{type(self).__name__} declares no dual(). Write one, or derive it with svmqp.dualize.")

    @abstractmethod
    def excess(self, decision: Array, width: Any) -> Array:
        """How far each row lies past its margin, given f there. Where positive, it is the slack."""

    @abstractmethod
    def describe_rows(self, decision: Floats, norm: float) -> tuple[Array, dict[str, Floats]]:
        """Each row's label, and the KKT table's columns that follow from f and ‖w‖."""

    # Whether the standard dual speaks for it.

    @property
    def overrides(self) -> frozenset[str]:
        """The members in which this class differs from its stock parent, such as "primal"."""
        parent = lineage.stock_parent(type(self))
        if parent is None:
            return frozenset({"primal"})
        return lineage.overrides(type(self), parent) | ({"costs"} & self.__dict__.keys())

    @property
    def is_standard(self) -> bool:
        """If False, only the model's own declaration says what it is, and it is solved as written."""
        return not self.overrides

    @property
    def has_dual(self) -> bool:
        """Whether `dual` was written for this primal, and not for a parent's or not at all."""
        order = type(self).__mro__
        primal, dual = (order.index(lineage.definer(type(self), name)) for name in ("primal", "dual"))
        return dual <= primal

    def require_standard(self, user: str) -> None:
        """Refuse a model that `user`, which rests on the standard dual, would mistake for another."""
        if not self.is_standard:
            parent = lineage.stock_parent(type(self))
            changed = ", ".join(sorted(self.overrides))
            fact = f"overrides {changed} of {parent.__name__}" if parent else "has only its own declaration"
            raise InputError(
                f"{user} covers the stock models, and {type(self).__name__} {fact}. "
                "Use solve(problem) and cross_check(problem), which take it as it is written."
            )

    def as_stock(self) -> Problem | None:
        """The stock parent on the same data and parameters, if there is one."""
        parent = lineage.stock_parent(type(self))
        return parent and self.as_model(parent)

    def as_model(self, model: type[Problem]) -> Problem:
        """A parent or a subclass on the same points, labels and parameters."""
        if model is type(self):
            return self
        result, own = object.__new__(model), lineage.added_fields(self) if lineage.is_built_in(model) else ()
        points = {name: value for name, value in self.__dict__.items() if name in ("source_gram", "gram", "geometry")}
        result.__setstate__({name: value for name, value in self.__getstate__().items() if name not in own} | points)
        return result

    # The price of slack.

    @Default
    def C(self) -> float:
        if lineage.stock_parent(type(self)):
            raise AttributeError(f"{type(self).__name__} has no C.")
        return 1.0

    @Default
    def costs(self) -> Floats:
        """Cᵢ = C · sample_weightᵢ."""
        return self.C * self.sample_weight

    def with_C(self, C: float) -> Self:
        """The same problem at another C. It shares the data, so it costs nothing to make."""
        name = type(self).__name__
        if not hasattr(self, "C"):
            raise InputError(f"{name} has no C to change. Use SoftMargin, or make the problem anew.")
        if not self.is_standard and (
            derived := set(lineage.added_fields(self)) - set(signature(type(self)).parameters)
        ):
            raise InputError(
                f"with_C cannot tell whether {name}.__init__ computed {', '.join(sorted(derived))} from C. "
                f"Call {name} again with the new C, or compute that inside primal()."
            )
        result = self.sharing_points()
        result._set_C(C)
        return result

    # How its answer is read, where that differs from the plain way.

    def predictions(self, decision: Floats, tolerance: float = 0.0) -> Array:
        """From f, which is known to within `tolerance`."""
        return decision

    def score(self, predictions: Array, y: Data, sample_weight: Data) -> float:
        raise InputError(f"{type(self).__name__} has no labels to score against. Compare predict(X) with your own.")

    def name_places(self, decision: Floats, excess: Floats, tolerance: Floats) -> Array:
        return np.select([excess < 0, excess == 0, excess > 0], self.places, "unknown")

    def orientation(self, coef: Array) -> Any:
        """The signs that turn f's coefficients into α."""
        return 1

    def coef_of(self, alpha: Floats) -> Floats:
        """f's coefficients, from α or, in regression, from α − α*."""
        return self.coef_factor * self.orientation(np.ones(self.size)) * alpha  # type: ignore[no-any-return]

    def read_offsets(self, intervals: list[Interval], squared_norm: Any, shift: Any) -> Offsets:
        """From the standard dual's optimal offsets. `shift` is what undoing the centring adds to b."""
        low, high = intervals[0]
        return Offsets(midpoint(low, high) + shift, (low + shift, high + shift))

    def standard_offsets(self, b: float, width: float) -> Floats:
        """The standard dual's offsets, for this b and width."""
        return np.array([b])

    def scale(self, width: Any) -> Any:
        """The declared problem's answer is divided by this to give the reported one."""
        return 1

    def own_terms(self, X: Matrix | None = None) -> Any:
        """What f adds to w·φ + b at each of these points, or else at each row."""
        return 0

    def uncentred(self, w: Floats, centre: Floats) -> tuple[Floats, float]:
        """w, and what to add to b, where the features were measured from `centre`."""
        return w, -float(centre @ w)

    def figures(self, answer: Answer) -> dict[str, Any]:
        """The members that only this model's solutions have."""
        return {name: getattr(self, name) for name in ("C", *self.parameters) if hasattr(self, name)}

    def variables_of(self, coef: Floats) -> Floats:
        """The standard dual's β that best gives these coefficients."""
        return split(self.standard_dual, coef)

    def declared_scale(self, coef: Floats) -> float:
        """The `scale` that reported coefficients have been divided by."""
        return 1.0

    def zero_margin_error(self) -> ZeroMarginError | None:
        """The error to raise if w = 0, for a model that then decides nothing."""
        return None

    def in_units(self, cost_scale: float, value_scale: float) -> dict[str, Any]:
        """The fields that change when α is times `cost_scale`, and f − `target_centre` over `value_scale`."""
        return {}

    def averaged(self, means: sparse.csr_array, gram: Gram) -> dict[str, Any]:
        """The fields that change when rows are replaced by these weighted means, whose Gram matrix is `gram`."""
        return {}

    @cached_property
    def target_centre(self) -> float:
        return 0.0

    # The points.

    @property
    def size(self) -> int:
        return len(self.sample_weight)

    @property
    def decision_shape(self) -> tuple[int, ...]:
        """The shape of f at the rows."""
        return (self.size,)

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
        gram = self.kernel.gram(self.X)
        if isinstance(gram, FeatureGram) or not can_lift(self.kernel, self.X, np.inf):
            return gram
        # Where the solution sets its own margin, that comes near 0 once the rows far outnumber the features.
        count = self.kernel.feature_count(self.X.shape[1])
        if self._is_lifted or (self.is_scale_free and count <= min(self.X.shape[0] / 4, CHEAP_FEATURES)):
            return FeatureGram(self.kernel.features(self.X), kernel=self.kernel)
        return gram

    @cached_property
    def gram(self) -> Gram:
        """K as solvers see it. With Σβ = 0, moving every point alike changes only b, and centring keeps digits."""
        return self.source_gram.centred() if self.intercept else self.source_gram.compacted()

    @cached_property
    def geometry(self) -> Geometry:
        self.require_definite()
        return Geometry.of(self.declared_gram)

    @property
    def declared_gram(self) -> Gram:
        """K in the declarations: as the kernel defines it, unless only centring makes it semidefinite."""
        return self.source_gram if self.source_gram.definiteness.negative_eigenvalue is None else self.gram

    @cached_property
    def standard_dual(self) -> StandardDual:
        """A stock model's `_standard_dual` gives `StandardDual.of(self.gram, blocks, totals, unit)`."""
        self.require_standard("this function")
        return self._standard_dual()  # type: ignore[attr-defined, no-any-return]

    @property
    def caps(self) -> Array:
        """The upper bound on each row's α."""
        return self.caps_at(np.zeros(self.size))

    def caps_at(self, coef: Array) -> Array:
        """The bound on each row's α on the side where these coefficients are."""
        dual = self.standard_dual
        ends = np.where(self.orientation(coef) > 0, dual.by_row(dual.upper), -dual.by_row(dual.lower))
        return ends / self.coef_factor

    @property
    def margin_unit(self) -> float:
        """The size of a residual that matters. It is 0 where the solution sets its own scale."""
        return 0.0 if self.is_scale_free else float(self._unit)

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
        if isinstance(self.gram, FeatureGram) or not can_lift(self.kernel, self.X, memory):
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

    def has_points_of(self, other: Problem) -> bool:
        """Whether the two have the same Gram matrix, in the same coordinates."""
        if self.gram is other.gram or self.kernel.is_supplied:
            return self.gram is other.gram
        if (type(self), self.kernel, self.intercept, type(self.gram)) != (
            type(other),
            other.kernel,
            other.intercept,
            type(other.gram),
        ):
            return False
        is_comparable = self.X.shape == other.X.shape and type(self.X) is type(other.X)
        return self.X is other.X or (is_comparable and not (self.X != other.X).sum())

    def new_points(self, X: Data) -> Matrix:
        """X, checked for use with this problem's decision function."""
        unit = "kernel values, one for each training row" if self.kernel.takes_gram else "features"
        return as_new_points(X, self.X.shape[1], self.feature_names, unit)

    # Copies.

    def in_fractions(self, read: Reader = decimal_fraction) -> Self:
        """A copy whose numbers are Fractions, with `gram` exact. By default 0.1 is read as 1/10."""
        self.require_standard("exact arithmetic")
        self.require_rational()

        def exact(name: str) -> Any:
            given = None if read is binary_fraction else self._given.get(name)
            value = getattr(self, name) if given is None else given
            if name in self.parameters:
                return read(value)
            return fractions(dense(value), read).reshape(getattr(self, name).shape)

        fields = {name: exact(name) for name in ("X", *self.row_fields, *self.parameters)}
        return self.altered(**fields, kernel=self.kernel.in_fractions(read), total_weight=fields["sample_weight"].sum())

    def on_rows(self, rows: Indices, **fields: Any) -> Self:
        """A copy with only these rows' labels and weights, and with `fields` replaced."""
        added = (name for name, value in lineage.added_fields(self).items() if _has_rows(value, self.size))
        return self.altered(**{name: getattr(self, name)[rows] for name in (*self.row_fields, *added)} | fields)

    def on_gram(self, rows: Indices, gram: FeatureGram | StoredGram, **fields: Any) -> Self:
        """A copy with these rows' labels and weights, on points known through features or a matrix."""
        X, kernel = (gram.features, Linear()) if isinstance(gram, FeatureGram) else (gram.K, Precomputed())
        grams = {"source_gram": gram, "gram": gram}
        return self.on_rows(rows, X=X, kernel=kernel, feature_names=None, _given={}, **grams, **fields)

    def altered(self, **fields: Any) -> Self:
        """A copy with some fields replaced, unchecked."""
        result = object.__new__(type(self))
        result.__setstate__(self.__getstate__() | fields)
        return result

    def sharing_points(self, **fields: Any) -> Self:
        """`altered`, for fields that leave the Gram matrix as it is."""
        return self.altered(source_gram=self.source_gram, gram=self.gram, **fields)

    def reweighted(self, sample_weight: Data) -> Self:
        """The same problem and kernel with other weights, which are checked. It shares the Gram matrix."""
        weights, given = as_weights(sample_weight, self.size), self._given | {"sample_weight": None}
        result = self.sharing_points(sample_weight=weights, total_weight=float(weights.sum()), _given=given)
        result._require_enough_weight()
        return result

    def _require_enough_weight(self) -> None:  # noqa: B027  (most models take any weights)
        """Raise an InputError if the weights leave no problem to solve."""

    def _set(self, **fields: Any) -> None:
        self.__dict__.update({name: frozen(value) for name, value in fields.items()})

    def _set_number(self, name: str, value: Any, remedy: str = "", positive: bool = True) -> None:
        number = as_number(value, name, positive=positive, remedy=remedy)
        self._set(**{name: number}, _given=self._given | {name: value})

    def _set_C(self, C: Any) -> None:
        self._set_number("C", C, "Larger C charges more for slack; HardMargin is the limit C = ∞.")

    def _set_nu(self, nu: Any) -> None:
        if not 0 < as_number(nu, "nu") <= 1:
            raise InputError(f"nu is a fraction of the rows, so it must lie in (0, 1], but it is {nu!r}.")
        self._set_number("nu", nu)

    def _set_intercept(self, intercept: Any) -> None:
        if not isinstance(intercept, bool | np.bool_):
            raise InputError(f"intercept must be True or False, but it is {intercept!r}.")
        self._set(intercept=bool(intercept))

    def _declared_b(self) -> Any:
        import cvxpy as cp

        return cp.Variable(name="b") if self.intercept else cp.Constant(0.0)

    def _declared_balance(self, total: Any) -> list[Any]:
        """A dual's constraint Σβ = 0. It is the condition on b, and so goes with it."""
        return [total == 0] if self.intercept else []

    def _left_out(self, alpha: Any) -> list[Any]:
        """A dual's constraint on the rows of weight 0, where α has no cap to hold it."""
        return [] if self.has_weight.all() else [alpha[~self.has_weight] == 0]

    @property
    def _balance_totals(self) -> tuple[int, ...]:
        return (0,) if self.intercept else ()

    def __getstate__(self) -> dict[str, Any]:
        """What is cached follows from the other fields, so copies and pickles leave it out."""
        model, fields = type(self), self.__dict__.items()
        return {name: value for name, value in fields if not isinstance(getattr(model, name, None), cached_property)}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self._set(**state)
        if self.X.dtype == object:
            gram = ExactGram(self.X, self.kernel, linear=isinstance(self.kernel, Linear))
            self._set(source_gram=gram, gram=gram)

    def __setattr__(self, name: str, value: Any) -> None:
        owner = lineage.definer(type(self), name)
        is_open = owner is None or not lineage.is_built_in(owner) or isinstance(vars(owner)[name], Default)
        is_open = is_open and not (owner and lineage.is_built_in(type(self)))
        if "X" in self.__dict__ and (name in self.__dict__ or not is_open):
            raise FrozenInstanceError(
                f"a problem is immutable, and this one already has {name!r}. Make a new problem or, in a subclass, "
                "pass the value to super().__init__ or choose another name."
            )
        super().__setattr__(name, value)

    @property
    def shown_parameters(self) -> tuple[str, ...]:
        """`parameters`, and the numbers that a subclass was given or has set."""
        added = (name for name, value in lineage.added_fields(self).items() if isinstance(value, Real))
        names = dict.fromkeys((*{"C"} & self.__dict__.keys(), *self.parameters, *added))
        return tuple(name for name in names if not name.startswith("_"))

    def _settings(self) -> list[str]:
        return [f"{name}={float(getattr(self, name)):g}" for name in self.shown_parameters]

    def __repr__(self) -> str:
        parts = [f"{self.size} × {self.X.shape[1]}", *self._settings(), f"kernel={self.kernel!r}"]
        return f"{type(self).__name__}({', '.join(parts + ['intercept=False'] * (not self.intercept))})"


def _has_rows(value: Any, size: int) -> bool:
    return isinstance(value, np.ndarray | sparse.csr_array | sparse.csr_matrix) and value.shape[:1] == (size,)
