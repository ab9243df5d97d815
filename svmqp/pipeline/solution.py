"""A certified answer in floats, and the solver's own that it was made from."""

from __future__ import annotations

import math
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, cast

import numpy as np

from svmqp.errors import SvmqpError
from svmqp.gram.exact import ExactSum, binary_fraction, fractions
from svmqp.gram.expansion import Expansion
from svmqp.gram.held import OUTLIER_LENGTH
from svmqp.gram.operator import ROUNDING
from svmqp.gram.rows import first_copies, sample
from svmqp.inputs import Array, Data, Floats, Indices, Matrix, dense, frozen
from svmqp.kernels import Linear
from svmqp.pipeline.answer import Answer, ReadOnly, listing
from svmqp.pipeline.certifying import iterate_of
from svmqp.problems import Problem
from svmqp.problems.standard_form import StandardForm
from svmqp.qp.certificate import TOLERANCE, Certificate
from svmqp.qp.dual import midpoint
from svmqp.qp.face import undecided_rows
from svmqp.qp.iterate import Iterate
from svmqp.qp.judging import judge
from svmqp.qp.uniqueness import movable_rows
from svmqp.runtime import own_threads
from svmqp.runtime.saving import public
from svmqp.solvers import ENGINES
from svmqp.solvers.attempt import Attempt

if TYPE_CHECKING:
    import pandas as pd


@public("svmqp")
@dataclass(frozen=True, eq=False)
class Raw(ReadOnly):
    """The requested solver's own answer, unpolished, in the user's units. NaN where it gave none.

    `decision` is its f at each row. `w` is None unless the kernel is linear; `width` is a ν model's ρ or ε.
    """

    status: str
    objective: float
    w: Floats | None = field(repr=False)
    b: float
    alpha: Floats = field(repr=False)
    iterations: int
    seconds: float
    decision: Floats = field(repr=False)
    width: float = field(repr=False)
    dual_coef: Floats | None = field(default=None, repr=False)

    @classmethod
    def _of(cls, problem: Problem, attempt: Attempt) -> Raw:
        """From an attempt on `problem.gram`."""
        scale = np.float64(problem._scale(attempt.width))
        coef = attempt.coef
        w, shift = problem.uncentred(coef, attempt.w)
        b = (attempt.b + shift) / scale
        return cls(
            status=attempt.status,
            objective=float(attempt.objective),
            w=w.T / scale if isinstance(problem.kernel, Linear) else None,
            b=b if np.ndim(b) else float(b),
            alpha=problem._orientation(coef) * coef / (problem.coef_factor * scale),
            iterations=attempt.iterations,
            seconds=attempt.seconds,
            decision=(attempt.values + problem.own_terms() + attempt.b) / scale,
            width=float(attempt.width),
            dual_coef=coef / scale,
        )


@public("svmqp")
@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class Solution(Answer):
    """`solver` is the solver that was asked, `raw` its own answer, and `finished_by` what made this one."""

    certificate: Certificate
    solver: str
    raw: Raw
    finished_by: str
    # Where Σ coef·K cancels in all of float64's digits, the coefficients as Fractions, with b last.
    _rational_terms: tuple[Any, ...] = ()
    # For a later solve to start from.
    _iterate: Iterate | None = field(default=None, metadata={"saved": False})

    @classmethod
    def _of(cls, problem: Problem, iterate: Iterate, solver: str, raw: Raw, finished_by: str = "polish") -> Solution:
        """Judge an iterate of the problem's standard dual, and name its parts."""
        dual = iterate.dual
        row_noise = iterate.row_noise()
        noise = iterate.noise(row_noise)
        intervals = iterate.offset_intervals(iterate.gradient(), noise)
        offsets = np.array([midpoint(*interval) for interval in intervals], float)
        certificate, claim = judge(iterate, offsets, noise)

        coef = dual.by_row(iterate.beta)
        squared_norm = 0.0 if iterate.is_flat() else max(iterate.squared_norm(), 0.0)
        w, shift = problem.uncentred(coef, iterate.weights)
        ends = [(low + base, high + base) for (low, high), base in zip(intervals, iterate.reference, strict=True)]
        named = problem.read_offsets(ends, squared_norm, shift)
        centred_b = (offsets + iterate.reference).mean()
        decision = iterate.values + problem.own_terms() + centred_b
        # The free rows are on the margin by definition, so their error shows what "on" can mean here.
        achieved = max(certificate.complementarity, certificate.primal_feasibility) + certificate.rounding
        slack = 2 * min(achieved, TOLERANCE) * float(np.fmax(iterate.unit(), 0))
        is_active = (np.abs(claim.residual) <= 2 * noise + slack) | dual.is_free(iterate.beta)
        # An unfinished answer to a ν problem may lack a positive margin. So may a KKT point of an indefinite
        # one, and there we divide all the same, as LIBSVM does.
        scale = problem._scale(named.width)
        return cls(
            problem=problem,
            _offsets=named,
            _scale=float(scale) if scale > 0 or (scale < 0 and not certificate.violations) else 1.0,
            _declared_coef=coef,
            _declared_decision=decision,
            _declared_w=w,
            _squared_norm=squared_norm,
            _tolerance=slack
            + 2 * row_noise
            + 4 * ROUNDING * (np.abs(decision) + abs(centred_b) + np.abs(dual.shift).max()),
            _row_categories=dual.categories(coef),
            _movable=movable_rows(dual, iterate.beta, is_active),
            certificate=certificate,
            solver=solver,
            raw=raw,
            finished_by=finished_by,
            _iterate=iterate.on(problem.standard_dual),
        )

    @property
    def objective(self) -> float:
        """The optimum, which lies between the certificate's two bounds."""
        estimate = self.certificate.objective
        return self.certificate.primal_objective if estimate is None else estimate

    @cached_property
    def undecided(self) -> Indices:
        """The rows whose category is not proven. One optimal α has the categories of all the others."""
        from svmqp.pipeline.proving import ball_seconds, proof_of

        with own_threads(), np.errstate(all="ignore"):
            rows = np.zeros(0, np.intp) if self._is_rational else self._undecided_in_floats()
        if len(rows) and self.certificate.optimal and ball_seconds(self.problem, self._declared_coef, 128) < 1:
            with suppress(SvmqpError):  # what has no proof in balls keeps the answer from floats
                rows = min(rows, np.array(proof_of(self).undecided, np.intp), key=len)
        return frozen(rows)

    def _undecided_in_floats(self) -> Indices:
        problem = self.problem
        if problem.gram.definiteness.negative_eigenvalue is not None or not np.isfinite(self.decision).all():
            return np.flatnonzero(problem.has_weight)
        iterate = self._iterate or iterate_of(problem, self._declared_coef)
        dual = iterate.dual
        if not ((dual.lower <= iterate.beta) & (iterate.beta <= dual.upper)).all():
            return np.flatnonzero(problem.has_weight)
        offsets = iterate.offsets(iterate.noise())
        copies = np.append(first_copies(problem.X), np.arange(problem.X.shape[0], problem.size))
        claim = iterate.claim(offsets)
        if (is_undecided := undecided_rows(claim, copies)).any():
            is_undecided = min(is_undecided, undecided_rows(iterate.precise_claim(offsets, claim), copies), key=np.sum)
        return np.flatnonzero(is_undecided | (dual.categories(dual.by_row(iterate.beta)) != self.categories))

    @property
    def _is_rational(self) -> bool:
        return self.certificate.basis == "rational"

    @property
    def margin_width(self) -> float:
        """2/‖w‖, which is infinite when w = 0."""
        return 2 * self._scale / math.sqrt(self._squared_norm) if self._squared_norm else math.inf

    @cached_property
    def predictor(self) -> Callable[[Matrix], Floats]:
        """f on checked points, less the problem's `own_terms`. It keeps no training rows but the support vectors."""
        problem = self.problem
        if self._rational_terms:
            return self._rational_predictor()
        row = self._anchor()
        point = problem.X[row : row + 1]
        function = self._expansion(row)
        constant = self.decision[row] - (function(point) + problem.own_terms(point) / self._scale)[0]
        return replace(function, constant=function.constant + constant)

    def _anchor(self) -> int:
        """The row that f is measured from: on the margin, where its digits matter, unless those are outliers."""
        norm = math.sqrt(np.nan_to_num(self._squared_norm))
        errors = self._tolerance + ROUNDING * norm * self.problem.gram.magnitude
        errors[np.isnan(errors)] = np.inf
        suits = (self._excess == 0) & (errors <= OUTLIER_LENGTH * np.median(sample(errors)))
        return int(np.where(suits | (not suits.any()), errors, np.inf).argmin())

    def _expansion(self, row: int) -> Expansion:
        """w·φ(x), up to a constant."""
        problem, gram = self.problem, self.problem.gram
        if len(self._declared_w) != gram.feature_count:
            return (gram.compiled() if self.solver in ENGINES else gram).expansion(self._declared_coef / self._scale)
        kernel = problem.kernel
        w = self._declared_w - problem.uncentred(self._declared_coef, 0 * self._declared_w)[0]
        origin = kernel.features(problem.X[[row]])[0] if isinstance(problem.X, np.ndarray) else gram.centre_vector(w)
        return Expansion._of_weights(w / self._scale, origin, None if isinstance(kernel, Linear) else kernel)

    def _rational_predictor(self) -> ExactSum:
        problem, (*coef, b) = self.problem, self._rational_terms
        points = fractions(dense(problem.X[self.support]), binary_fraction)
        return ExactSum(problem.kernel._in_fractions(binary_fraction), self.support, points, np.array(coef), b)

    def decision_function(self, X: Data) -> Floats:
        """f at each row of X. With a precomputed kernel, X holds kernel values against the training rows."""
        points = self.problem._new_points(X)
        return self.problem.own_terms(points) + self.predictor(points)

    def predict(self, X: Data) -> Array:
        """The user's labels; in regression f itself; without labels, +1 for an inlier and else −1."""
        return self.problem._predictions(self.decision_function(X), self._boundary_tolerance)

    def score(self, X: Data, y: Data, sample_weight: Data = None) -> float:
        """The accuracy on these rows or, in regression, R²."""
        return self.problem._score(self.predict(X), y, sample_weight)

    @cached_property
    def _boundary_tolerance(self) -> float:
        """How close to 0 f must be to be called 0."""
        return float(np.median(self._tolerance[~np.isnan(self._tolerance)]))

    @property
    def _row_alpha(self) -> Floats:
        """With many classes a row's total, which is its largest entry."""
        return self.alpha.reshape(self.problem.size, -1).max(axis=1)  # type: ignore[no-any-return]

    def kkt_table(self) -> pd.DataFrame:
        """One row a point. `category` is where α lies, and `place` where the point lies: separate facts.

        If some categories are not proven, a last column `undecided` marks their rows.
        """
        import pandas as pd

        problem = self.problem
        labels, columns = problem.describe_rows(self.decision, 2 / self.margin_width)
        places = problem._name_places(self.decision, self._excess, self._tolerance / abs(self._scale))
        table = {
            "label": labels,
            "alpha": self._row_alpha,
            "mu": getattr(self, "mu", np.nan),
            "slack": self.slack,
            **columns,
        }
        frame = pd.DataFrame(table | {"category": self.categories, "place": places})
        return frame.assign(undecided=frame.index.isin(self.undecided)) if len(self.undecided) else frame

    def _lines(self) -> dict[str, str]:
        certificate = self.certificate
        return {
            "objective": f"{self.objective:.10g} ({certificate.summary})",
            **self._figure_lines(),
            "alpha": ", ".join(f"{count} {name}" for name, count in getattr(self, "counts", {}).items()),
            "solver": f"{self.solver}, finished by {self.finished_by}",
            **({"note": " ".join(certificate.notes)} if certificate.notes else {}),
        }

    def __repr__(self) -> str:
        return listing(f"Solution of {self.problem!r}", self._lines())


def form_of(solution: Answer) -> StandardForm:
    """The problem of a solution to a dual that was read from a formulation."""
    return cast(StandardForm, solution.problem)
