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
    """A solver's own answer, before polish and without a certificate, in your units. It is NaN where it gave none.

    Attributes
    ----------
    status
        The solver's word for how it ended. An engine's is "optimal", "user_limit", or "handed_over" where it stopped
        early because polish would finish sooner.
    objective
        Its objective.
    w, b
        Its weights, which are None unless the kernel is linear, and its intercept.
    alpha, dual_coef
        Its multipliers, and their signed form.
    iterations, seconds
        Its steps and its time.
    decision
        Its f at each training row.
    width
        Its ρ or ε, in a ν model.

    Examples
    --------
    >>> import svmqp
    >>> solution = svmqp.solve(svmqp.HardMargin([[3, 3], [4, 3], [1, 1]], [1, 1, -1]), "clarabel")
    >>> solution.raw.status, round(solution.raw.objective, 6)
    ('optimal', 0.25)
    >>> bool(solution.raw.alpha[1] == 0), bool(solution.alpha[1] == 0)  # an interior point never reaches a bound
    (False, True)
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
    """A certified optimum, as `solve` returns it: the function f, the multipliers, and the certificate.

    Every array has one entry for each input row, in input order. A member that the model lacks raises an AttributeError
    that says why. A solution is immutable and pickles, with its problem and so with all the training rows.

    Attributes
    ----------
    problem
        What was solved.
    certificate
        The `Certificate`.
    solver
        The solver that was asked: "clarabel", "osqp", "smo" or "newton".
    raw
        That solver's own answer, a `Raw`.
    finished_by
        What made this answer from it: "polish"; "polish from zero", if it was of no use; or "rational" or
        "ball arithmetic", where float64 proved too little.

    Examples
    --------
    >>> import svmqp
    >>> solution = svmqp.solve(svmqp.HardMargin([[3, 3], [4, 3], [1, 1]], ["yes", "yes", "no"]))
    >>> solution.w.round(9), round(solution.b, 9), solution.support
    (array([0.5, 0.5]), -2.0, array([0, 2]))
    >>> solution.predict([[0, 0], [5, 5]]).tolist()
    ['no', 'yes']
    >>> solution.kkt_table()[["label", "alpha", "category", "place"]]
      label  alpha category               place
    0   yes   0.25     free       on the margin
    1   yes   0.00     zero  outside the margin
    2    no   0.25     free       on the margin
    """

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
        """The rows whose category is not proven, ascending. One optimal α has the categories of all the others.

        Rows stay undecided where they tie, or where the points on the margin are dependent. It is computed when asked
        for: in float64 and, if that leaves rows open and the problem is small, by `prove`.
        """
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
        """2/‖w‖, the width of the band between f = −1 and f = 1. It is infinite when w = 0."""
        return 2 * self._scale / math.sqrt(self._squared_norm) if self._squared_norm else math.inf

    @cached_property
    def predictor(self) -> Callable[[Matrix], Floats]:
        """The certified f, less the problem's `own_terms`, as an `Expansion` or an `ExactSum` of checked points.

        It keeps no training rows but the support vectors. Every estimator, audit and picture uses it.
        """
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
        """f at each of some points.

        Parameters
        ----------
        X
            The points, one a row, with the columns of the training data. With a precomputed kernel, each row holds a
            point's kernel values against all the training rows.

        Raises
        ------
        InputError
            If X is no table of finite numbers, or its columns differ from those in training.
        """
        points = self.problem._new_points(X)
        return self.problem.own_terms(points) + self.predictor(points)

    def predict(self, X: Data) -> Array:
        """The label of each point; in regression f itself; and without labels, +1 for an inlier and −1 for an outlier.

        Parameters
        ----------
        X
            The points, as for `decision_function`.
        """
        return self.problem._predictions(self.decision_function(X), self._boundary_tolerance)

    def score(self, X: Data, y: Data, sample_weight: Data = None) -> float:
        """The accuracy on some rows or, in regression, R².

        Parameters
        ----------
        X
            The points, as for `decision_function`.
        y
            Their true labels or targets.
        sample_weight
            A weight for each, 1 by default.

        Raises
        ------
        InputError
            If a label did not occur in training, or the model has no labels.
        """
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
        """A pandas table with a row for each training row, from which the KKT conditions can be read.

        Its columns are `label`, `alpha`, `mu`, `slack`, `functional_margin` (y·f), `distance` (`|f|/‖w‖`), `category`
        and `place`. Regression has `prediction` and `residual` in place of the margin and the distance. If some
        categories are not proven, a last column `undecided` marks their rows.

        `category` is where α lies, and `place` is where the point lies, which is a separate fact:

        - in classification "outside the margin", "on the margin", "inside the margin", "on the boundary" or
          "misclassified";
        - in regression "inside the tube", "on the tube" or "outside the tube", or without a tube "below the fit",
          "on the fit" or "above the fit";
        - without labels "inlier", "on the boundary" or "outlier".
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
