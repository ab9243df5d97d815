"""What all models share.

A model states its primal and, if it likes, its dual, as CVXPY programs. A stock model also states the standard dual

    minimise ½βᵀ(K + ridge)β − tᵀβ  over a box, subject to sum constraints,

which the fast solvers take. The answer to that is f = Σβᵢ K(xᵢ, ·) + b, where b is the multiplier of the sum.
Where a model's α, f or b is anything else, it overrides the methods under "Reading the answer".
"""

from __future__ import annotations

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property
from inspect import signature
from numbers import Real
from typing import TYPE_CHECKING, Any, ClassVar, Protocol, Self

import numpy as np
from scipy import sparse

from svmqp.errors import InputError, ZeroMarginError
from svmqp.gram.exact import Reader, binary_fraction, decimal_fraction, fractions
from svmqp.gram.held import FeatureGram, StoredGram
from svmqp.gram.operator import Definiteness, Gram
from svmqp.inputs import Array, Data, Floats, Indices, Matrix, as_number, as_weights, dense
from svmqp.kernels import Linear, Precomputed
from svmqp.problems.dataset import Dataset, Default
from svmqp.problems.formulation import Dual, Primal
from svmqp.problems.lineage import (
    added_fields,
    definer,
    is_built_in,
    overrides,
    require_standard,
    states_own_dual,
    stock_parent,
)
from svmqp.qp.dual import StandardDual, midpoint
from svmqp.qp.splitting import split

if TYPE_CHECKING:
    import cvxpy as cp

# Its ends are floats or, in a problem that is read exactly, Fractions.
Interval = tuple[Any, Any]
# Fields of a problem, or members of a solution, by name.
Fields = dict[str, object]


@dataclass(frozen=True)
class Offsets:
    """b with all its optimal values, and likewise the margin's width in a model where that is a variable."""

    b: Any  # with many classes, an array
    b_interval: Interval
    width: Any = 0
    width_interval: Interval = (0, 0)


class Optimum(Protocol):
    """What a model may ask of its solution."""

    @property
    def _offsets(self) -> Offsets: ...

    @property
    def _scale(self) -> float: ...

    @property
    def w(self) -> object: ...


class Problem(Dataset):
    """What every model has. It is immutable, keeps its own copy of the data, and pickles.

    A model adds `primal`, and is then solved as that is written. A stock model also has `dual` and `_standard_dual`,
    which opens the engines, polish and exact arithmetic to it.

    Attributes
    ----------
    X, kernel, sample_weight, total_weight, feature_names
        The data, as `Classification` describes it.
    parameters
        The names of the model's numbers, such as "C".
    row_fields
        The names of the fields that have one entry a row.
    coef_factor
        How many times the declared α and w the coefficients of f are.
    """

    parameters: ClassVar[tuple[str, ...]] = ()
    coef_factor: ClassVar[int] = 1
    # Whether its standard dual was read from a formulation.
    _is_read: ClassVar[bool] = False
    # What a row is called when its `excess` is below, at and above 0.
    _places: ClassVar[tuple[str, ...]] = ("outside the margin", "on the margin", "inside the margin")

    # The three statements of the problem.

    @abstractmethod
    def primal(self) -> Primal:
        """The program in w and b, as a `Primal` with new CVXPY variables."""

    def dual(self) -> Dual:
        """The program in α, as a `Dual` with new CVXPY variables.

        Raises
        ------
        InputError
            If the model declares none. `dualize` derives it from the primal.
        """
        raise InputError(f"{type(self).__name__} declares no dual(). Write one, or derive it with svmqp.dualize.")

    @cached_property
    def standard_dual(self) -> StandardDual:
        """The model's `_standard_dual()`, which gives `StandardDual.of(self.gram, blocks, totals)`, once checked."""
        require_standard(self, "this function")
        dual = self._standard_dual()  # type: ignore[attr-defined]
        name = f"{type(self).__name__}._standard_dual()"
        if not isinstance(dual, StandardDual) or dual.gram is not self.gram:
            raise InputError(f"{name} must return StandardDual.of(self.gram, ...). For another K, change the kernel.")
        if len(dual.totals) > 1 and type(self).read_offsets is Problem.read_offsets:
            raise InputError(
                f"{name} has {len(dual.totals)} sum constraints, and so as many offsets. "
                "Say how b follows from them in read_offsets and standard_offsets, as the ν models do."
            )
        return dual

    @property
    def is_standard(self) -> bool:
        """Whether the model states a standard dual. If False, it is solved as it is written.

        That is so for a model with only a `primal()`, and for a subclass of a stock model that overrides `primal`,
        `dual` or anything that they read.
        """
        return not overrides(self)

    # The price of slack.

    @Default
    def C(self) -> float:
        """The price of slack. A stock model without one, such as `HardMargin`, raises an AttributeError."""
        if stock_parent(type(self)):
            raise AttributeError(f"{type(self).__name__} has no C.")
        return 1.0

    @Default
    def costs(self) -> Floats:
        """Cᵢ = C · sample_weightᵢ."""
        return self.C * self.sample_weight

    def with_C(self, C: float) -> Self:
        """The same problem at another C. It shares the data, so it costs nothing to make.

        Parameters
        ----------
        C
            The new price of slack, greater than 0.

        Raises
        ------
        InputError
            If the model has no C, or is a subclass whose `__init__` may have computed other attributes from C.
        """
        name = type(self).__name__
        if not hasattr(self, "C"):
            raise InputError(f"{name} has no C to change. Use SoftMargin, or make the problem anew.")
        is_own = states_own_dual(self) or not self.is_standard
        if is_own and (derived := added_fields(self).keys() - signature(type(self)).parameters):
            raise InputError(
                f"with_C cannot tell whether {name}.__init__ computed {', '.join(sorted(derived))} from C. "
                f"Call {name} again with the new C, or compute that inside primal()."
            )
        result = self._remade(gram=self.gram)
        result._set_C(C)
        return result

    # The intercept b, whose condition in the dual is Σβ = 0.

    @Default
    def intercept(self) -> bool:
        """Whether f has a b."""
        return not states_own_dual(self) or self._own_totals[0] is not None

    @property
    def _sums_to_zero(self) -> bool:
        if not states_own_dual(self):
            return self.intercept
        return None not in self._own_totals and sum(filter(None, self._own_totals)) == 0

    @cached_property
    def _own_totals(self) -> tuple[float | None, ...]:
        """Each group's total, or None. They decide what `gram` is, so they are read from a copy that has one."""
        dual = self._remade(gram=self._source_gram, _own_totals=(0,)).standard_dual
        return (*dual.totals, None)[: len(dual.groups)]

    def _declared_b(self) -> cp.Expression:
        import cvxpy as cp

        return cp.Variable(name="b") if self.intercept else cp.Constant(0.0)

    def _declared_balance(self, total: cp.Expression) -> list[cp.Constraint]:
        return [total == 0] if self.intercept else []

    @property
    def _balance_totals(self) -> tuple[int, ...]:
        return (0,) if self.intercept else ()

    def _left_out(self, alpha: cp.Expression) -> list[cp.Constraint]:
        """A dual's constraint on the rows of weight 0, where α has no cap to hold it."""
        return [] if self.has_weight.all() else [alpha[~self.has_weight] == 0]

    # Reading the answer: f and b.

    @property
    def _decision_shape(self) -> tuple[int, ...]:
        """The shape of f at the rows."""
        return (self.size,)

    def own_terms(self, X: Matrix | None = None) -> Array | int:
        """What f adds to w·φ + b. It is 0 but for `SVDD`.

        Parameters
        ----------
        X
            Checked points. By default, the training rows.
        """
        return 0

    def uncentred(self, coef: Floats, w: Floats) -> tuple[Floats, Any]:
        """w, and what to add to b, for an answer that was found on `gram`, which may be centred.

        Parameters
        ----------
        coef
            The coefficient of each row in f.
        w
            The weights of the centred features, or an empty array if those are not explicit.
        """
        return w, -self.gram.at_centre(coef, w)

    def read_offsets(self, intervals: list[Interval], squared_norm: Any, shift: Any) -> Offsets:
        """b and any width, each with all its optimal values, from the multipliers of the standard dual's sums.

        Parameters
        ----------
        intervals
            The least and the greatest optimal multiplier of each sum constraint.
        squared_norm
            ‖w‖².
        shift
            What undoing the centring adds to b.
        """
        low, high = intervals[0]
        return Offsets(midpoint(low, high) + shift, (low + shift, high + shift))

    def standard_offsets(self, b: float, width: float) -> Floats:
        """The multipliers of the standard dual's sums: the reverse of `read_offsets`.

        Parameters
        ----------
        b
            The intercept.
        width
            A ν model's ρ or ε, and else 0.
        """
        return np.array([b])

    def _scale(self, width: float) -> float:
        """The declared problem's answer is divided by this to give the reported one."""
        return 1

    def _declared_scale(self, coef: Floats) -> float:
        """The same number, from the reported coefficients."""
        return 1.0

    def _predictions(self, decision: Floats, tolerance: float = 0.0) -> Array:
        """From f, which is known to within `tolerance`."""
        return decision

    def _score(self, predictions: Array, y: Data, sample_weight: Data) -> float:
        raise InputError(f"{type(self).__name__} has no labels to score against. Compare predict(X) with your own.")

    def figures(self, answer: Optimum) -> Fields:
        """The members that only this model's solutions have, by name.

        Parameters
        ----------
        answer
            The solution.
        """
        return {name: getattr(self, name) for name in ("C", *self.parameters) if hasattr(self, name)}

    def _zero_margin_error(self) -> ZeroMarginError | None:
        """The error to raise if w = 0, for a model that then decides nothing."""
        return None

    # Reading the answer: α.

    def _orientation(self, coef: Array) -> Array | int:
        """The signs that turn f's coefficients into α."""
        return 1

    def _coef_of(self, alpha: Floats) -> Floats:
        """f's coefficients, from α or, in regression, from α − α*."""
        return self.coef_factor * self._orientation(np.ones(self.size)) * alpha

    def _variables_of(self, coef: Floats) -> Floats:
        """The standard dual's β that best gives these coefficients."""
        return split(self.standard_dual, coef)

    def _caps_at(self, coef: Array) -> Array:
        """The upper bound on each row's α, on the side where these coefficients are."""
        dual = self.standard_dual
        ends = np.where(self._orientation(coef) > 0, dual.by_row(dual.upper), -dual.by_row(dual.lower))
        return ends / self.coef_factor

    @property
    def _caps(self) -> Array:
        return self._caps_at(np.zeros(self.size))

    # Reading the answer: the rows of the KKT table.

    @abstractmethod
    def excess(self, decision: Array, width: float) -> Array:
        """How far each row lies past its margin. Where that is positive, it is the slack.

        Parameters
        ----------
        decision
            f at each row.
        width
            A ν model's ρ or ε, and else 0.
        """

    @abstractmethod
    def describe_rows(self, decision: Floats, norm: float) -> tuple[Array, dict[str, Floats]]:
        """Each row's label, and the model's own columns of `kkt_table()` by name.

        Parameters
        ----------
        decision
            f at each row.
        norm
            ‖w‖.
        """

    def _name_places(self, decision: Floats, excess: Floats, tolerance: Floats) -> Array:
        return np.select([excess < 0, excess == 0, excess > 0], self._places, "unknown")

    def _excess_at_optimum(self, decision: Array, width: float) -> Array:
        """`excess` or, where a user has stated a standard dual and left that as it was, what the dual says of it."""
        excess = self.excess(decision, width)
        if not (states_own_dual(self) and is_built_in(definer(type(self), "excess"))):
            return excess
        # Rows of weight 0 have no variables, and so are given some weight here.
        weights = np.where(self.has_weight, self.sample_weight, self.sample_weight.max())
        dual = self._remade(sample_weight=weights).standard_dual
        r = dual.target - (decision - self.own_terms())[dual.rows] - dual.offset_at(self.standard_offsets(0, width))
        # A variable that may be positive charges a positive residual, and likewise a negative one.
        past = np.maximum(np.where(dual.upper > 0, r, -np.inf), np.where(dual.lower < 0, -r, -np.inf))
        stated = np.full(self.size, -np.inf, excess.dtype)
        np.maximum.at(stated, dual.rows, past)
        return np.where(stated == -np.inf, excess, stated)

    # Units. The conic solvers are given a copy whose numbers are near 1.

    @property
    def _target_centre(self) -> float:
        return 0.0

    @property
    def _margin_unit(self) -> float:
        """The size of a residual that matters. It is 0 where the solution sets its own scale."""
        return 0.0 if self._is_scale_free else 1.0

    @property
    def _solving_unit(self) -> float:
        """The standard dual's `unit`."""
        return self._margin_unit

    def in_units(self, cost_scale: float, value_scale: float) -> Fields:
        """The fields that change, by name, in the rescaled copy that a conic solver is given.

        Parameters
        ----------
        cost_scale
            α is multiplied by this.
        value_scale
            f, measured from the targets' centre, is divided by this.
        """
        return {}

    # The same model on other data.

    def averaged(self, means: sparse.csr_array, gram: Gram) -> Fields:
        """The fields that change, by name, when rows are replaced by weighted means of rows.

        Parameters
        ----------
        means
            Each of its rows holds the weights of one mean.
        gram
            The Gram matrix of the means.
        """
        return {}

    def _on_points(self, rows: Indices, X: Matrix, **fields: object) -> Self:
        """A copy with these rows' labels and weights on other points, given as `Gram.of_means` gives them."""
        is_explicit = self.gram.feature_count < np.inf
        kernel = Linear() if is_explicit else Precomputed()
        gram = FeatureGram(X) if is_explicit else StoredGram(X, Definiteness())
        return self._remade(
            rows, X=X, kernel=kernel, _source_gram=gram, gram=gram, feature_names=None, _given={}, **fields
        )

    def _reweighted(self, sample_weight: Data) -> Self:
        """A copy with other weights, which are checked."""
        weights = as_weights(sample_weight, self.size)
        given = self._given | {"sample_weight": None}
        result = self._remade(gram=self.gram, sample_weight=weights, total_weight=float(weights.sum()), _given=given)
        result._require_enough_weight()
        return result

    def _in_fractions(self, read: Reader = decimal_fraction) -> Self:
        """A copy whose numbers are Fractions, with `gram` exact. By default 0.1 is read as 1/10."""
        require_standard(self, "exact arithmetic")
        self._require_rational()

        def number(name: str) -> Data:
            given = None if read is binary_fraction else self._given.get(name)
            return getattr(self, name) if given is None else given

        arrays = {
            name: fractions(dense(number(name)), read).reshape(getattr(self, name).shape)
            for name in ("X", *self.row_fields)
        }
        parameters = {name: read(number(name)) for name in self.parameters}
        kernel = self.kernel._in_fractions(read)
        return self._remade(None, **arrays, **parameters, kernel=kernel, total_weight=arrays["sample_weight"].sum())

    # Checking and showing the parameters.

    def _require_enough_weight(self) -> None:
        """Raise an InputError if the weights leave no problem to solve."""

    def _set_number(self, name: str, value: object, remedy: str = "", positive: bool = True) -> None:
        number = as_number(value, name, positive=positive, remedy=remedy)
        self._set(**{name: number}, _given=self._given | {name: value})

    def _set_C(self, C: object) -> None:
        self._set_number("C", C, "Larger C charges more for slack; HardMargin is the limit C = ∞.")

    def _set_nu(self, nu: object) -> None:
        if not 0 < as_number(nu, "nu") <= 1:
            raise InputError(f"nu is a fraction of the rows, so it must lie in (0, 1], but it is {nu!r}.")
        self._set_number("nu", nu)

    def _set_intercept(self, intercept: object) -> None:
        if not isinstance(intercept, bool | np.bool_):
            raise InputError(f"intercept must be True or False, but it is {intercept!r}.")
        self._set(intercept=bool(intercept))

    @property
    def _shown_parameters(self) -> tuple[str, ...]:
        """`parameters`, and the numbers that a subclass was given or has set."""
        added = (name for name, value in added_fields(self).items() if isinstance(value, Real))
        names = dict.fromkeys((*vars(self).keys() & {"C"}, *self.parameters, *added))
        return tuple(name for name in names if not name.startswith("_"))

    def _settings(self) -> list[str]:
        return [f"{name}={float(getattr(self, name)):g}" for name in self._shown_parameters]

    def __repr__(self) -> str:
        settings = ", ".join([f"{self.size} × {self.X.shape[1]}", *self._settings(), f"kernel={self.kernel!r}"])
        return f"{type(self).__name__}({settings}{'' if self.intercept else ', intercept=False'})"
