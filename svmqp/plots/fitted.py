"""A fitted estimator as pictures show it: its own answer, in the user's own features."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any

import numpy as np

from svmqp.analysis.fitted import Part, problems_of
from svmqp.analysis.fitted.evidence import multipliers
from svmqp.analysis.fitted.loaded import tube_width
from svmqp.analysis.fitted.reading import last_step
from svmqp.errors import InputError
from svmqp.gram.expansion import Expansion
from svmqp.inputs import Array, Data, Floats, Indices, as_matrix, column_names, dense
from svmqp.kernels import Linear
from svmqp.pipeline import solve
from svmqp.plots.charges import sides_of, stock_charge
from svmqp.plots.fits import FLAT, Features, Fit
from svmqp.plots.words import feature_name, title_of
from svmqp.problems import Multiclass, NuRegression

# A model without multipliers takes the optimum's, if its f is within this share of the optimum's range of f.
SAME_ANSWER = 1e-2


@dataclass(frozen=True, eq=False)
class Fitted:
    """An estimator with its training data, and the problems of it that are to be drawn."""

    model: Any
    X: Data
    y: Data
    parts: list[Part]

    @classmethod
    def of(cls, model: Any, X: Data, y: Data, sample_weight: Data, part: int | None) -> Fitted:
        parts = problems_of(model, X, y, sample_weight)
        return cls(model, X, y, [parts[index] for index in chosen(parts, part)])

    def only_part(self, picture: str) -> Part:
        if len(self.parts) > 1:
            raise InputError(
                f"{picture} draws one problem, so choose it with part=. This model has {_listed(self.parts)}."
            )
        return self.parts[0]

    @cached_property
    def name(self) -> str:
        return type(last_step(self.model, self.X)[0]).__name__

    @cached_property
    def columns(self) -> tuple[Floats, list[str]] | None:
        """X and its columns' names, if they are one or two columns of numbers."""
        shape = np.shape(self.X) if not isinstance(self.X, list) or np.ndim(self.X[0]) else ()
        if len(shape) != 2 or shape[1] > 2 or getattr(self.model, "kernel", None) == "precomputed":
            return None
        try:
            points = dense(as_matrix(self.X))
        except InputError:  # text or gaps, which a Pipeline's steps deal with
            return None
        return points, [feature_name(column_names(self.X), column, shape[1]) for column in range(shape[1])]

    def like_X(self, points: Floats) -> Data:
        """Points in the form that the model was fitted on."""
        return type(self.X)(points, columns=self.X.columns) if hasattr(self.X, "iloc") else points

    def only_function(self, picture: str) -> Part:
        if isinstance((part := self.only_part(picture)).problem, Multiclass):
            raise InputError(f"{picture} draws one function, and this model has one a class. Use plots.boundary.")
        return part

    def features(self, part: Part, function: Callable[[Any], Floats], w: Floats | None) -> Features | None:
        """`function` is f on the part's own points."""
        if not self.columns:
            return None
        points, names = self.columns
        return Features(points[part.rows], names, lambda at: function(as_matrix(part.points(self.like_X(at)))), w)

    def fit(self, picture: str) -> Fit:
        part = self.only_function(picture)
        problem, decision = part.problem, part.decision
        function, alpha, categories, squared_norm = _by_weights(part) if part.dual_coef is None else _by_vectors(part)
        is_flat = np.ptp(decision) <= FLAT * max(np.abs(decision).max(), 1) and squared_norm <= FLAT**2
        # An indefinite kernel has no feature space, and so no distances.
        norm = 0.0 if is_flat else np.sqrt(squared_norm) if squared_norm > 0 else np.nan
        epsilon = 0.0
        if isinstance(problem, NuRegression):
            sizes, bounds = (values[problem.has_weight] for values in multipliers(problem, np.asarray(part.dual_coef)))
            epsilon = tube_width(np.abs(problem.y - decision)[problem.has_weight], sizes / bounds)
        charge = stock_charge(problem, np.zeros(1) if alpha is None else alpha, epsilon)
        w = _gradient(part, self.columns[0][part.rows]) if self.columns and not is_flat else None
        features = self.features(part, function, w)
        title = [[part.name]] * bool(part.name) + title_of(problem, *["w = 0"] * bool(is_flat), name=self.name)
        return Fit(problem, title, decision, norm, features, alpha, categories, charge)

    @property
    def kept(self) -> Indices:
        """The rows that have weight in any part."""
        return np.unique(np.concatenate([part.rows[part.problem.has_weight] for part in self.parts]))

    @property
    def support(self) -> Indices:
        """The rows that are support vectors of any part."""
        rows = [part.rows[part.dual_coef != 0] for part in self.parts if part.dual_coef is not None]
        return np.unique(np.concatenate([*rows, np.zeros(0, np.intp)]))


Reading = tuple[Callable[[Any], Floats], Floats | None, Array, float]


def _by_vectors(part: Part) -> Reading:
    """f on the problem's points, α, the categories and ‖w‖², from the model's own coefficients."""
    problem, coef = part.problem, np.asarray(part.dual_coef)
    support = np.flatnonzero(coef)
    vectors = support if problem.kernel.takes_gram else problem.X[support]
    function = Expansion(problem.kernel, vectors, coef[support], constant=part.b, compiled=False)
    sizes, bounds = multipliers(problem, coef)
    categories = np.where(sizes == 0, "zero", np.where(sizes >= bounds, "bounded", "free"))
    return function, sides_of(problem) * coef, categories, float(coef @ (part.decision - part.b))


def _by_weights(part: Part) -> Reading:
    problem, w = part.problem, np.asarray(part.w)
    function, optimum = Expansion.of_weights(w, np.zeros(len(w))), solve(problem) if problem.is_standard else None
    if optimum is None or np.abs(optimum.decision - part.decision).max() > SAME_ANSWER * np.ptp(optimum.decision):
        return function, None, np.full(problem.size, "unknown"), float(w @ w)
    return function, sides_of(problem) * optimum.dual_coef, optimum.categories, float(w @ w)


def _gradient(part: Part, points: Floats) -> Floats | None:
    """w in the user's features, if the model is linear in them and no step of a Pipeline has moved them."""
    X, width = part.problem.X, points.shape[1]
    is_plain = isinstance(part.problem.kernel, Linear) and X.shape[1] <= width + (part.w is not None)
    if not (is_plain and np.array_equal(dense(X)[:, :width], points) and not np.ptp(dense(X)[:, width:], axis=0).any()):
        return None
    return np.asarray(np.asarray(part.dual_coef) @ points if part.w is None else part.w[:width])


def chosen(parts: list[Part], part: int | None) -> list[int]:
    """The one part that was asked for, or else all."""
    if part is None:
        return list(range(len(parts)))
    if not (isinstance(part, Integral) and 0 <= part < len(parts)):
        raise InputError(f"part is {part!r}, but this model has {_listed(parts)}.")
    return [int(part)]


def _listed(parts: list[Part], most: int = 6) -> str:
    if len(parts) == 1:
        return "one problem, part 0"
    names = "; ".join(f"{index} is {part.name}" for index, part in enumerate(parts[:most]))
    return f"{len(parts)} problems: {names}" + "; and so on" * (len(parts) > most)
