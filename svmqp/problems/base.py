"""What all models share: what each must state, and the way from a standard dual's answer to the model's own terms."""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from inspect import signature
from numbers import Real
from typing import TYPE_CHECKING, Any, ClassVar, Self

import numpy as np
from scipy import sparse

from svmqp.errors import InputError, ZeroMarginError
from svmqp.gram.exact import Reader, binary_fraction, decimal_fraction, fractions
from svmqp.gram.features import FeatureGram
from svmqp.gram.operator import Definiteness, Gram
from svmqp.gram.stored import StoredGram
from svmqp.inputs import (
    Array,
    Data,
    Floats,
    Indices,
    Matrix,
    as_number,
    as_weights,
    dense,
)
from svmqp.kernels import Linear, Precomputed
from svmqp.problems import lineage
from svmqp.problems.dataset import Dataset
from svmqp.problems.formulation import Dual, Primal
from svmqp.problems.immutable import Default
from svmqp.qp.dual import StandardDual, midpoint
from svmqp.qp.splitting import split

if TYPE_CHECKING:
    from svmqp.pipeline.answer import Answer

Interval = tuple[Any, Any]


@dataclass(frozen=True)
class Offsets:
    """b with all its optimal values, and likewise the margin's width in a model where that is a variable."""

    b: Any
    b_interval: Interval
    width: Any = 0
    width_interval: Interval = (0, 0)


class Problem(Dataset):
    """An immutable SVM problem. A model adds `primal`, and is then solved as that is written.

    A stock model also has `dual` and `_standard_dual`, which opens the engines, polish and exact arithmetic to it.
    """

    # The size of a residual that matters.
    _unit: Any = 1.0

    parameters: ClassVar[tuple[str, ...]] = ()
    row_fields: ClassVar[tuple[str, ...]] = ("sample_weight",)
    # What a row is called when its `excess` is below, at and above 0.
    places: ClassVar[tuple[str, ...]] = ("outside the margin", "on the margin", "inside the margin")
    # f's coefficients, and so its w, are this many times the declared α and w.
    coef_factor: ClassVar[int] = 1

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
    def states_own_dual(self) -> bool:
        """Whether it is solved by a standard dual that a user wrote. Nothing that holds for ours is assumed of that."""
        return self.is_standard and not lineage.is_built_in(lineage.stock_parent(type(self)))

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

    def require_stock(self, user: str) -> None:
        """The same, for a `user` that knows the stock models' formulas, and not only their standard duals."""
        self.require_standard(user)
        if self.states_own_dual:
            raise InputError(f"{user} covers the stock models, and {type(self).__name__} states its own standard dual.")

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
        if (self.states_own_dual or not self.is_standard) and (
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

    @property
    def decision_shape(self) -> tuple[int, ...]:
        """The shape of f at the rows."""
        return (self.size,)

    def predictions(self, decision: Floats, tolerance: float = 0.0) -> Array:
        """From f, which is known to within `tolerance`."""
        return decision

    def score(self, predictions: Array, y: Data, sample_weight: Data) -> float:
        raise InputError(f"{type(self).__name__} has no labels to score against. Compare predict(X) with your own.")

    def excess_at_optimum(self, decision: Array, width: Any) -> Array:
        """`excess` or, where a user has stated a standard dual and left that as it was, what the dual says of it."""
        excess = self.excess(decision, width)
        if not self.states_own_dual or not lineage.is_built_in(lineage.definer(type(self), "excess") or Problem):
            return excess
        weights = np.where(self.has_weight, self.sample_weight, self.sample_weight.max())
        dual = self.sharing_points(sample_weight=weights).standard_dual
        r = dual.target - (decision - self.own_terms())[dual.rows] - self.standard_offsets(0, width)[dual.group_of]
        past = np.maximum(np.where(dual.upper > 0, r, -np.inf), np.where(dual.lower < 0, -r, -np.inf))
        stated = np.full(self.size, -np.inf, excess.dtype)
        np.maximum.at(stated, dual.rows, past)
        return np.where(stated == -np.inf, excess, stated)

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

    def uncentred(self, coef: Floats, w: Floats) -> tuple[Floats, Any]:
        """w, and what to add to b, for an answer that was found on `gram`, which may be centred."""
        return w, -self.gram.at_centre(coef, w)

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

    # The standard dual.

    @cached_property
    def standard_dual(self) -> StandardDual:
        """A stock model's `_standard_dual` gives `StandardDual.of(self.gram, blocks, totals, unit)`."""
        self.require_standard("this function")
        dual: StandardDual = self._standard_dual()  # type: ignore[attr-defined]
        name = f"{type(self).__name__}._standard_dual()"
        if not isinstance(dual, StandardDual) or dual.gram is not self.gram:
            raise InputError(f"{name} must return StandardDual.of(self.gram, ...). For another K, change the kernel.")
        if len(dual.totals) > 1 and type(self).read_offsets is Problem.read_offsets:
            raise InputError(
                f"{name} has {len(dual.totals)} sum constraints, and so as many offsets. "
                "Say how b follows from them in read_offsets and standard_offsets, as the ν models do."
            )
        if dual.may_be_unbounded and not hasattr(self, "signs"):
            raise InputError(f"{name} has hard constraints, as only a Classification may. Give its variables caps.")
        return dual

    @cached_property
    def _own_totals(self) -> tuple[Any, ...]:
        """A user's sum constraints. They decide what `gram` is, so they are read from a copy that needs no answer."""
        copy = self.altered(source_gram=self.source_gram, gram=self.source_gram, _own_totals=(0,))
        return copy.standard_dual.totals

    @Default
    def intercept(self) -> bool:
        return not self.states_own_dual or bool(self._own_totals)

    @property
    def _sums_to_zero(self) -> bool:
        return bool(self._own_totals) and not sum(self._own_totals) if self.states_own_dual else self.intercept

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

    def on_points(self, rows: Indices, X: Matrix, **fields: Any) -> Self:
        """A copy with these rows' labels and weights on other points, given as `Gram.of_means` gives them."""
        is_explicit = self.gram.feature_count < np.inf
        kernel, gram = (Linear(), FeatureGram(X)) if is_explicit else (Precomputed(), StoredGram(X, Definiteness()))
        grams = {"source_gram": gram, "gram": gram}
        return self.on_rows(rows, X=X, kernel=kernel, feature_names=None, _given={}, **grams, **fields)

    def reweighted(self, sample_weight: Data) -> Self:
        """The same problem and kernel with other weights, which are checked. It shares the Gram matrix."""
        weights, given = as_weights(sample_weight, self.size), self._given | {"sample_weight": None}
        result = self.sharing_points(sample_weight=weights, total_weight=float(weights.sum()), _given=given)
        result._require_enough_weight()
        return result

    def _require_enough_weight(self) -> None:
        """Raise an InputError if the weights leave no problem to solve."""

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
