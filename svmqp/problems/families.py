"""What each family of models shares: classifiers, regressions, novelty detection, the ν models and the loss models."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import ClassVar, Self

import numpy as np
from scipy import sparse

from svmqp.errors import InputError
from svmqp.gram.exact import Reader, decimal_fraction
from svmqp.gram.operator import Gram
from svmqp.gram.rows import centre_of
from svmqp.inputs import Array, Data, Floats, as_classes, as_vector, as_weights, exact_source, one_per_row
from svmqp.kernels import Kernel
from svmqp.losses import Loss, Piece
from svmqp.problems.base import Fields, Interval, Offsets, Optimum, Problem
from svmqp.problems.formulation import Dual, Primal
from svmqp.qp.dual import Block, StandardDual, midpoint
from svmqp.qp.scales import typical
from svmqp.runtime.saving import public

# In ordinary data, all but a hundredth of the targets lie within this many typical distances of their median.
TAIL_LENGTH = 16


class Labelled(Problem):
    """`y` holds the user's labels, and `classes` the distinct ones."""

    y: Array
    classes: Array

    @abstractmethod
    def _leads(self, decision: Array) -> Array:
        """Each row's functional margin, given f there."""

    def excess(self, decision: Array, width: float) -> Array:
        return 1 - self._leads(decision)

    def _score(self, predictions: Array, y: Data, sample_weight: Data) -> float:
        labels = one_per_row(y, len(predictions), "y")
        if len(unknown := np.flatnonzero(np.all([labels != label for label in self.classes], axis=0))):
            raise InputError(
                f"y has the label {labels.tolist()[unknown[0]]!r} at row {unknown[0]}, but the model knows only "
                f"{self.classes.tolist()}. Use the same labels as in training."
            )
        return float(np.average(predictions == labels, weights=as_weights(sample_weight, len(labels))))

    def _name_places(self, decision: Floats, excess: Floats, tolerance: Floats) -> Array:
        margins = self._leads(decision)
        wrong = np.where(margins < 0, "misclassified", super()._name_places(decision, excess, tolerance))
        return np.where(np.abs(margins) <= tolerance, "on the boundary", wrong)


@public("svmqp")
class Classification(Labelled):
    """The base of two-class models. To write your own, subclass it and give it a `primal()`.

    That alone gives `solve`, `predict`, `score`, `dualize`, `derive`, `cross_check`, `compare` and the plots. If the
    primal's dual is a quadratic over a box, the engines solve it. Anything else that is convex is solved as a cone
    program.

    - `primal()` builds a `cvxpy.Problem` from `features`, `signs` and `costs`, and returns it in a `Primal`.
    - Predictions use f = `features @ w + b`. So transform X before the model sees it, and not inside `primal()`.
    - With a kernel, `features` is a factor L of K = LLᵀ. Single entries of w depend on that factor, so constrain its
      norm, or the values of f. Give other points, such as a Universum, as rows of weight 0.
    - For more parameters, write an `__init__` that calls this one and keeps each in an attribute of the same name.
    - `dual()` is optional, and returns a `Dual`. `cross_check` then tests it against the primal.

    A problem is immutable, keeps its own copy of the data, and pickles.

    Parameters
    ----------
    X
        The points, one a row: a list of rows, a NumPy array, a pandas frame or a SciPy sparse matrix. It is copied.
    y
        One of two labels for each row, of any sortable type.
    kernel
        K(x, x′) = φ(x)·φ(x′), from `svmqp.kernels`. The default is `Linear()`, for which φ(x) = x.
    sample_weight
        A weight sᵢ ≥ 0 for each row, 1 by default. Weight 2 equals a repeated row, and 0 leaves the row out.
    C
        The price of the loss, greater than 0, and 1 if it is not given. `costs` holds C·sᵢ.
    positive
        The label that is +1. By default it is the one that sorts last.

    Attributes
    ----------
    X, y
        The points, in float64, and the labels.
    classes
        The negative and the positive label. `predict` gives the negative one at f = 0.
    signs
        −1 or +1 for each row.
    kernel, sample_weight
        As given, after checking. A γ of "scale" has become a number.
    feature_names
        The columns of a frame, which are checked at prediction, or None.
    total_weight
        The sum of the weights.

    Raises
    ------
    InputError
        If the data or a parameter is not valid, or y does not have exactly two classes with weight.

    Examples
    --------
    >>> import cvxpy as cp, svmqp
    >>> class MaxNorm(svmqp.Classification):
    ...     def primal(self):
    ...         n, d = self.features.shape
    ...         w, b, slack = cp.Variable(d), cp.Variable(), cp.Variable(n)
    ...         margin = cp.multiply(self.signs, self.features @ w + b) >= 1 - slack
    ...         objective = cp.Minimize(cp.norm_inf(w) + self.costs @ slack)
    ...         return svmqp.Primal(self, cp.Problem(objective, [margin, slack >= 0]), w, b, margin, slack)
    >>> solution = svmqp.solve(MaxNorm([[3, 1], [-3, -1]], ["yes", "no"], C=10))
    >>> solution.w.round(9), solution.predict([[0, 2]]).tolist()
    (array([0.25, 0.25]), ['yes'])
    """

    signs: Floats
    row_fields: ClassVar[tuple[str, ...]] = ("sample_weight", "signs")

    def __init__(
        self,
        X: Data,
        y: Data,
        kernel: Kernel | None = None,
        sample_weight: Data = None,
        *,
        C: float | None = None,
        positive: Data = None,
    ) -> None:
        Problem.__init__(self, X, kernel, sample_weight)
        if C is not None:
            self._set_C(C)
        labels, classes = as_classes(y, self.size)
        names = classes.tolist()
        if len(names) > 2:
            raise InputError(
                f"y has {len(names)} classes ({', '.join(map(repr, names[:5]))}{', ...' if names[5:] else ''}), but "
                "this problem separates exactly two. "
                "Keep two, or use svmqp.estimators.SVC for many classes or EpsilonRegression for numbers."
            )
        if positive is not None and (np.ndim(positive) or positive not in names):
            raise InputError(f"positive must be one of the two labels {names}, but it is {positive!r}.")
        if positive == names[0]:
            classes = classes[[1, 0]]
        self._set(y=labels, classes=classes, signs=np.where(labels == classes[1], 1.0, -1.0))
        Classification._require_enough_weight(self)

    def _require_enough_weight(self) -> None:
        if not (weights := self._class_weights).all():
            raise InputError(
                f"class {self.classes.tolist()[weights.argmin()]!r} has no weight: all its rows have sample_weight 0, "
                "which leaves one class. Give some of them a positive weight."
            )

    @property
    def _class_weights(self) -> Floats:
        return np.bincount(self.signs > 0, self.sample_weight, 2).astype(float)

    def _orientation(self, coef: Array) -> Array:
        return self.signs

    def _leads(self, decision: Array) -> Array:
        return self.signs * decision

    def _predictions(self, decision: Floats, tolerance: float = 0.0) -> Array:
        return self.classes[(decision > 0).astype(np.intp)]

    def describe_rows(self, decision: Floats, norm: float) -> tuple[Array, dict[str, Floats]]:
        return self.y, margin_columns(self.signs * decision, norm)


def margin_columns(margins: Floats, norm: float) -> dict[str, Floats]:
    """With w = 0 there is no hyperplane, and so no distance to it."""
    distances = np.abs(margins) / norm if norm else np.full(len(margins), np.nan)
    return {"functional_margin": margins + 0.0, "distance": distances}


@public("svmqp")
class Regression(Problem):
    """The base of regression models. To write your own, subclass it and give it a `primal()`.

    That builds a `cvxpy.Problem` from `features`, `y` and `costs`, and returns it in a `Primal`. Predictions are
    f = `features @ w + b`. All that `Classification` says of writing a model holds here too.
    In a solution, a row's `dual_coef` is positive where y lies above f, and its `alpha` is the size of that.

    Parameters
    ----------
    X
        The points, one a row: a list of rows, a NumPy array, a pandas frame or a SciPy sparse matrix. It is copied.
    y
        The target of each row.
    C
        The price of the loss, greater than 0, and 1 if it is not given. `costs` holds C·sᵢ.
    kernel
        K(x, x′) = φ(x)·φ(x′), from `svmqp.kernels`. The default is `Linear()`, for which φ(x) = x.
    sample_weight
        A weight sᵢ ≥ 0 for each row, 1 by default. Weight 2 equals a repeated row, and 0 leaves the row out.

    Attributes
    ----------
    X, y
        The points and the targets, in float64.
    kernel, sample_weight
        As given, after checking. A γ of "scale" has become a number.
    feature_names
        The columns of a frame, which are checked at prediction, or None.
    total_weight
        The sum of the weights.

    Raises
    ------
    InputError
        If the data or a parameter is not valid. The message names the row, column or parameter.

    Examples
    --------
    >>> import cvxpy as cp, svmqp
    >>> class Lasso(svmqp.Regression):
    ...     def primal(self):
    ...         w, b = cp.Variable(self.features.shape[1]), cp.Variable()
    ...         loss = self.costs @ cp.square(self.y - self.features @ w - b)
    ...         return svmqp.Primal(self, cp.Problem(cp.Minimize(cp.norm1(w) + loss)), w, b)
    >>> svmqp.solve(Lasso([[-1, 0], [0, 1], [1, 0]], [-2, 0, 2])).w.round(9)
    array([1.75, 0.  ])
    """

    y: Floats
    row_fields: ClassVar[tuple[str, ...]] = ("sample_weight", "y")
    _places: ClassVar[tuple[str, ...]] = ("inside the tube", "on the tube", "outside the tube")

    def __init__(
        self, X: Data, y: Data, C: float | None = None, kernel: Kernel | None = None, sample_weight: Data = None
    ) -> None:
        super().__init__(X, kernel, sample_weight)
        if C is not None or not hasattr(self, "C"):
            self._set_C(C)
        self._set(y=as_vector(y, self.size, "y"), _given=self._given | {"y": exact_source(y)})

    @cached_property
    def _target_centre(self) -> float:
        return float(centre_of(self.y[self.has_weight, None].astype(float))[0]) if self.intercept else 0.0

    @property
    def _margin_unit(self) -> float:
        """The typical distance of a target from their median, which a few outliers do not change."""
        return float(typical(self._distances)[0]) or abs(self._target_centre) or 1.0

    @cached_property
    def _distances(self) -> Floats:
        return np.asarray(np.abs(self.y[self.has_weight].astype(float) - self._target_centre))

    @property
    def _solving_unit(self) -> float:
        """Where most targets nearly coincide, as around a peak, the others set the scale if C lets f follow them."""
        distances = self._distances
        unit = self._margin_unit
        far = max(len(distances) - 3 - len(distances) // 100, 0)
        wider = max(float(np.partition(distances, far)[far]) / TAIL_LENGTH, float(getattr(self, "epsilon", 0)))
        if wider <= unit or self.X.dtype == object:
            return unit
        return max(unit, min(wider, self.C * float(typical(self.gram.diagonal)[0])))

    def _orientation(self, coef: Array) -> Array:
        return np.where(coef < 0, -1, 1)

    def excess(self, decision: Array, width: float) -> Array:
        return abs(self.y - decision) - width

    def _score(self, predictions: Array, y: Data, sample_weight: Data) -> float:
        """R². If y is constant, that is 1 for a perfect fit and else 0."""
        targets = as_vector(y, len(predictions), "y")
        weights = as_weights(sample_weight, len(predictions))
        error, spread = (weights @ (targets - fit) ** 2 for fit in (predictions, np.average(targets, weights=weights)))
        return float(1 - error / spread if spread else not error)

    def describe_rows(self, decision: Floats, norm: float) -> tuple[Array, dict[str, Floats]]:
        return self.y, {"prediction": decision, "residual": self.y - decision}

    def in_units(self, cost_scale: float, value_scale: float) -> Fields:
        return {"C": self.C * cost_scale, "y": (self.y - self._target_centre) / value_scale}

    def averaged(self, means: sparse.csr_array, gram: Gram) -> Fields:
        return {"y": self._target_centre + means @ (self.y - self._target_centre)}


class Novelty(Problem):
    """f ≥ 0 marks an inlier (+1), and at most a fraction ν of the weight has f < 0 (−1)."""

    nu: float
    parameters: ClassVar[tuple[str, ...]] = ("nu",)
    _places: ClassVar[tuple[str, ...]] = ("inlier", "on the boundary", "outlier")
    _is_scale_free: ClassVar[bool] = True

    def __init__(self, X: Data, nu: float = 0.5, kernel: Kernel | None = None, sample_weight: Data = None):
        super().__init__(X, kernel, sample_weight)
        self._set_nu(nu)

    def excess(self, decision: Array, width: float) -> Array:
        return -decision

    def _predictions(self, decision: Floats, tolerance: float = 0.0) -> Array:
        """The free rows lie on the boundary itself, and are inliers whichever way f was rounded."""
        return np.where(decision >= -tolerance, 1, -1)


class FreeWidth(Problem):
    """A ν model: the width of the margin or the tube is a variable, so the standard dual has two sums.

    Their multipliers are b ± `_width_sign` · width.
    """

    _width_sign: ClassVar[int]

    def read_offsets(self, intervals: list[Interval], squared_norm: float, shift: float) -> Offsets:
        """b and the width at the intervals' midpoints, with the optimal b at that width and all optimal widths.

        Parameters
        ----------
        intervals
            The least and the greatest optimal multiplier of each of the two sum constraints.
        squared_norm
            ‖w‖², which is not needed here.
        shift
            What undoing the centring adds to b.
        """
        (low, high), (other_low, other_high) = intervals
        middle, other_middle = (midpoint(*interval) for interval in intervals)
        b = (middle + other_middle) / 2 + shift
        below = max(low - middle, other_low - other_middle)
        above = min(high - middle, other_high - other_middle)
        gaps = (middle - other_middle, low - other_high, high - other_low)
        width, *ends = (self._width_sign * gap / 2 for gap in gaps)
        return Offsets(b, (b + below, b + above), width, (min(ends), max(ends)))

    def standard_offsets(self, b: float, width: float) -> Floats:
        return np.array([b + self._width_sign * width, b - self._width_sign * width])

    def figures(self, answer: Optimum) -> Fields:
        return super().figures(answer) | {
            "width_interval": tuple(max(end, 0.0) for end in answer._offsets.width_interval)
        }


class LossModel(Problem):
    """minimise ½‖w‖² + Σ Cᵢ L(uᵢ),  where  uᵢ = sideᵢ · (levelᵢ − f(xᵢ)).

    That is 1 − y·f in classification, and y − f in regression.

    Attributes
    ----------
    loss
        A Loss, or the name of one. It is None in a model whose own parameters fix the loss.
    """

    y: Array
    loss: Data = None

    @property
    def _loss_function(self) -> Loss:
        """L, however `loss` was given."""
        loss: Loss = self.loss
        return loss

    @property
    def _sides_and_levels(self) -> tuple[Array | int, Array]:
        return (self.signs, self.signs) if isinstance(self, Classification) else (1, self.y)

    def _set_loss(self, loss: object, names: str = "") -> None:
        if not isinstance(loss, Loss):
            raise InputError(
                f"loss must be {names}an object from svmqp.losses, such as losses.Huber(1) with its brackets, "
                f"but it is {loss!r}."
            )
        loss._require_consistent()
        if not loss.pieces:
            raise InputError(
                f"the loss {loss!r} is 0 everywhere, so the data would not matter. Use a positive multiple."
            )
        self._set(loss=loss)

    @property
    def _divisible_costs(self) -> Floats:
        """Cᵢ, with 1 for the rows that are left out."""
        return np.where(self.has_weight, self.costs, 1)

    def argument(self, decision: Array) -> Array:
        """The loss's argument at each row: u = 1 − y·f in classification, and u = y − f in regression.

        Parameters
        ----------
        decision
            f at each row, such as `solution.decision`.
        """
        sides, levels = self._sides_and_levels
        return np.asarray(sides * (levels - decision))

    def excess(self, decision: Array, width: float) -> Array:
        u = self.argument(decision)
        return np.max([piece.sign * u - piece.offset for piece in self._pieces], axis=0)  # type: ignore[no-any-return]

    @property
    def _pieces(self) -> Sequence[Piece]:
        pieces = self._loss_function.pieces
        if self.X.dtype == object:
            return pieces
        return [Piece(piece.sign, float(piece.offset), float(piece.cap), float(piece.ridge)) for piece in pieces]

    def primal(self) -> Primal:
        """minimise ½‖w‖² + Σ Cᵢ L(uᵢ)  subject to  uᵢ = sideᵢ(levelᵢ − w·φ(xᵢ) − b),  whose multiplier is αᵢ.

        The level is yᵢ. The side is yᵢ too in classification, and 1 in regression.
        """
        import cvxpy as cp

        n, d = self.features.shape
        sides, levels = self._sides_and_levels
        w = cp.Variable(d, name="w")
        b = self._declared_b()
        u = cp.Variable(n, name="u")
        margin = cp.multiply(sides, levels - (self.features @ w + b)) == u
        objective = cp.Minimize(cp.sum_squares(w) / 2 + self.costs @ self._loss_function.expression(u))
        return Primal._stock(self, cp.Problem(objective, [margin]), w, b, margin)

    def dual(self) -> Dual:
        """maximise Σ levelᵢβᵢ − ½ βᵀKβ − Σ over pieces and rows of (offset·aᵢ + ridge·aᵢ²/(2Cᵢ)).

        Here βᵢ = sideᵢαᵢ and α = Σ sign·a, subject to  Σβᵢ = 0  and  0 ≤ aᵢ ≤ cap·Cᵢ.
        """
        import cvxpy as cp

        sides, levels = self._sides_and_levels
        pieces = tuple(cp.Variable(self.size, name=f"a{k + 1}") for k in range(len(self._pieces)))
        alpha = sum(piece.sign * a for piece, a in zip(self._pieces, pieces, strict=True))
        beta = cp.multiply(sides, alpha)
        constraints = []
        value = levels @ beta - self.geometry.squared_norm(beta) / 2
        for piece, a in zip(self._pieces, pieces, strict=True):
            value -= piece.offset * cp.sum(a)
            if piece.ridge:
                value -= piece.ridge / (2 * self._divisible_costs) @ cp.square(a)
            constraints += [a >= 0, a <= piece.cap * self.costs] if piece.cap < np.inf else [a >= 0, *self._left_out(a)]
        balance = self._declared_balance(cp.sum(beta))
        return Dual._stock(
            self, cp.Problem(cp.Maximize(value), [*balance, *constraints]), alpha, *balance, pieces=pieces
        )

    def _standard_dual(self) -> StandardDual:
        sides, levels = self._sides_and_levels
        costs = self._divisible_costs
        blocks = []
        for kink, low, high, ridge in _ranges(self._pieces):
            lower, upper = (np.where(sides > 0, first, -second) * costs for first, second in ((low, high), (high, low)))
            blocks.append(
                Block(self.has_weight, lower, upper, levels, -sides * kink if kink else 0, ridge and ridge / costs)
            )
        return StandardDual.of(self.gram, blocks, self._balance_totals, self._solving_unit)

    def _in_fractions(self, read: Reader = decimal_fraction) -> Self:
        result = super()._in_fractions(read)
        return result._remade(loss=self.loss._with_numbers(read)) if isinstance(self.loss, Loss) else result


def _ranges(pieces: Sequence[Piece]) -> list[tuple[float, float, float, float]]:
    """The pieces as (kink, least multiplier, greatest, ridge), with those that can share a variable joined.

    So the quantile loss has one variable a row, between q − 1 and q, and its K is no larger than the hinge's.
    """
    ranges: list[tuple[float, float, float, float]] = []
    for piece in pieces:
        kink = piece.sign * piece.offset
        low, high = (0, piece.cap) if piece.sign > 0 else (-piece.cap, 0)
        for k, (other_kink, least, most, ridge) in enumerate(ranges):
            if (kink, piece.ridge) == (other_kink, ridge) and not (ridge and ((low and least) or (high and most))):
                ranges[k] = kink, least + low, most + high, ridge
                break
        else:
            ranges.append((kink, low, high, piece.ridge))
    return ranges
