"""The answer to a formulation that was solved as written."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NoReturn

import numpy as np
from scipy.linalg import solve_triangular

from svmqp.cones.answering import ConicAnswer
from svmqp.cones.certificate import worst_residual
from svmqp.cones.compiling import ConicRun
from svmqp.cones.program import nonzero, typical_size
from svmqp.errors import NoMeaningError
from svmqp.gram.expansion import Expansion, support_of
from svmqp.gram.operator import ROUNDING
from svmqp.gram.rows import first_copies, squared_norms
from svmqp.inputs import Array, Floats, Indices, Mask, frozen
from svmqp.pipeline.answer import listing
from svmqp.pipeline.solution import Raw, Solution
from svmqp.problems import Classification, Multiclass, Regression
from svmqp.problems.base import Fields, Offsets
from svmqp.problems.formulation import Formulation
from svmqp.qp.certificate import ROUNDING_LIMIT, TOLERANCE
from svmqp.qp.dual import Category
from svmqp.runtime.saving import public
from svmqp.solvers.attempt import Attempt

# A value of f is a long sum of terms that are each the end of a refinement, and so keeps this much of their rounding.
SUMMED_ROUNDING = 64 * ROUNDING
# A squared distance in feature space below this share of K's diagonal keeps fewer than six digits.
NEAR = ROUNDING / ROUNDING_LIMIT
# Why these members have no meaning for any formulation.
NEVER = {
    "b_interval": "b is one optimal value, and whether there are others is not known",
    "width_interval": "only one optimal value is known",
    "alpha_is_unique": "that test rests on the stock KKT conditions",
}
# For each member that may have no meaning, the key under which a solution keeps the reason.
GROUPS = {
    **dict.fromkeys(("w", "b", "decision", "decision_function", "predict", "score", "predictor"), "f"),
    **dict.fromkeys(("margin_width", "radius", "squared_radius", "centre"), "f"),
    **dict.fromkeys(("alpha", "signed_alpha"), "alpha"),
    **dict.fromkeys(("slack", "on_margin", "margin_level"), "slack"),
    **dict.fromkeys(("categories", "counts", "kkt_table", "caps", "mu", "undecided"), "categories"),
    "support": "support",
    "dual_coef": "dual_coef",
}


@public("svmqp")
@dataclass(frozen=True, eq=False, repr=False, kw_only=True)
class ExtendedSolution(Solution):
    """The certified optimum of a formulation that you extended, or of a model of your own, as `solve` returns it.

    It is a `Solution`, read from the CVXPY problem as it was written. A member that has no meaning for this
    formulation raises `NoMeaningError`, which says why. That is both an `InputError` and an `AttributeError`, so
    `hasattr` works.

    - Of a primal, `alpha` holds the multipliers of the named margin or, if none is named, each row's in the loss. A
      row's category is where its α lies in the range that the primal's dual gives it.
    - Of a dual, `alpha` is the variable. There are no categories and no slack, and there is an f only if the change to
      the dual, or a primal with the same optimum, says how it follows from α.
    - `b_interval`, `width_interval` and `alpha_is_unique` never exist. Where b or the multipliers are not unique, you
      get one optimal choice.

    Attributes
    ----------
    kind
        "primal" or "dual".
    multipliers
        One for each added constraint, in order, as its `dual_value` would be.

    Examples
    --------
    >>> import svmqp
    >>> primal = svmqp.HardMargin([[1], [-1]], [1, -1]).primal()
    >>> solution = svmqp.solve(primal.subject_to(primal.b >= 1))
    >>> print(solution.kind, solution.w.round(9), round(solution.b, 9), round(solution.multipliers[0], 9))
    primal [2.] 1.0 2.0
    >>> hasattr(solution, "b_interval")
    False
    """

    kind: str
    _optimum: float
    _is_extended: bool
    multipliers: tuple[Floats | float | list[Floats], ...]
    _function_coef: Floats  # c with w = Σcᵢφ(xᵢ), which in a primal need not be αy
    _declared_excess: Floats
    _declared_slack: Floats
    _declared_caps: Floats
    _lacking: dict[str, str]  # for each group of members that has no meaning here, the reason
    _standard: Solution | None = None  # that of its standard dual, if an engine solved that

    def __getattribute__(self, name: str) -> object:
        if reason := self._lacking.get(GROUPS[name]) if name in GROUPS else NEVER.get(name):
            self._refuse(name, reason)
        return super().__getattribute__(name)

    def __post_init__(self) -> None:
        super().__post_init__()
        for multiplier in self.multipliers:
            frozen(multiplier)

    def _refuse(self, name: str, reason: str) -> NoReturn:
        model = type(self.problem).__name__
        subject = f"an extended {self.kind}" if self._is_extended else f"the {self.kind} of {model}"
        raise NoMeaningError(f"{name} does not exist for {subject}: {reason}.")

    @property
    def objective(self) -> float:
        """The optimal value of the problem as written, penalties included."""
        return self._optimum

    @cached_property
    def signed_alpha(self) -> Any:
        """αy, or in regression `α − α*`."""
        return self._vector(self._declared_coef / (self.problem.coef_factor * self._scale))

    @cached_property
    def dual_coef(self) -> Any:
        """The signed coefficients of f = Σ dual_coefᵢ K(xᵢ, ·) + b, to which more than α may add."""
        return self._vector(self._function_coef / self._scale)

    @cached_property
    def support(self) -> Indices:
        """The rows that have an α, or a term in f. Earlier releases saved a kernel's terms without saying so."""
        if "dual_coef" in self._lacking and not len(self._declared_w):
            return super().support
        return frozen(support_of(np.c_[self._declared_coef, self._function_coef]))

    @cached_property
    def caps(self) -> Any:
        """The price of each row's slack, which bounds its α. A hard margin's is infinite."""
        return self._vector(self._declared_caps / self._scale)

    @cached_property
    def mu(self) -> Any:
        """The multiplier of each ξ ≥ 0, which is `caps` − α. It exists only if every α has an upper bound."""
        if np.isinf(self.caps).any():
            self._refuse("mu", "α has no upper bound")
        return self._vector(np.where(self.categories == Category.BOUNDED, 0, self.caps - self._row_alpha))

    @cached_property
    def slack(self) -> Any:
        """The primal's ξ; in regression, `ξ + ξ*`. If none is named, the distance past where the loss begins."""
        return self._vector(self._declared_slack / self._scale)

    @cached_property
    def undecided(self) -> Indices:
        """The rows whose category is not proven. That is all of them in a cone program, which has no bound on w."""
        rows = np.arange(self.problem.size)
        return frozen(np.intersect1d(rows, self._standard.undecided) if self._standard else rows)

    @property
    def _raw_excess(self) -> Array:
        return np.asarray(self._declared_excess / self._scale)

    @cached_property
    def margin_level(self) -> float:
        """y·f on the margin or, in regression, the tube's half-width."""
        problem, rows = self.problem, self.problem.has_weight
        if isinstance(problem, Classification):
            levels = self._raw_excess + problem.signs * self.decision
        elif isinstance(problem, Regression):
            levels = np.abs(problem.y - self.decision) - self._raw_excess
        elif isinstance(problem, Multiclass):
            self._refuse("margin_level", "with many classes, the margin is not a level of one function")
        else:
            levels = self._raw_excess + self.decision
        level = np.median(levels[rows])
        doubt = 4 * (self._tolerance / self._scale + np.spacing(abs(self._raw_excess)))
        if (np.abs(levels - level) > doubt)[rows].any():
            self._refuse("margin_level", "the rows do not share one margin")
        return float(level) if abs(level) > np.median(doubt) else 0.0

    def _expansion(self, row: int) -> Expansion:
        if len(self._declared_w):
            return super()._expansion(row)
        gram = self.problem._declared_gram
        return (gram.compiled() if self._standard else gram).expansion(self._function_coef / self._scale)

    def __repr__(self) -> str:
        lines = self._lines()
        if not lines["alpha"]:
            lines["alpha"] = f"{len(self.support)} of {self.problem.size} not zero" if hasattr(self, "support") else ""
        lines["multipliers"] = ", ".join(self._shown(_flattened(each)) for each in self.multipliers)
        title = f"Solution of the {'extended ' * self._is_extended}{self.kind} of {self.problem!r}"
        return listing(title, {name: text for name, text in lines.items() if text})


def _flattened(multiplier: Any) -> Any:
    if isinstance(multiplier, list):
        return np.concatenate([np.ravel(part) for part in multiplier])
    return np.ravel(multiplier) if np.ndim(multiplier) else multiplier


class Rows:
    """What an answer says of each training row, in the declared problem's scale.

    `attempt.w` is in the coordinates of `problem.features`. `coef` is α with f's signs, and `terms` adds what else
    holds the rows. `entries` are those of a primal's margin that are about each row.
    """

    def __init__(self, formulation: Formulation, run: ConicRun, attempt: Attempt) -> None:
        self.formulation = formulation
        self.run = run
        self.attempt = attempt
        problem = self.problem = formulation.problem
        # The stock solvers centre the points, and a declaration does not.
        self.uncentred = problem._remade(_source_gram=problem._declared_gram, gram=problem._declared_gram)
        scale = problem._scale(attempt.width)
        self.scale = float(scale) if scale > 0 else 1.0
        self.decision = attempt.values + self.uncentred.own_terms() + attempt.b
        self.excess = problem.excess(self.decision / self.scale, attempt.width) * self.scale
        self.coef = self.terms = attempt.coef
        self.entries = np.arange(problem.size)
        self.slack = self.caps = np.zeros(0)
        self.categories = np.zeros(0, str)
        self.lacking: dict[str, str] = {}

    def fields(self, squared_norm: float) -> Fields:
        """Those of an ExtendedSolution that do not depend on how it was found."""
        formulation, problem, b = self.formulation, self.problem, self.attempt.b
        if np.ndim(b):
            offsets = Offsets(b + np.zeros(self.coef.shape[1]), (b, b))
        else:
            ends = [(end, end) for end in problem.standard_offsets(b, self.attempt.width)]
            offsets = problem.read_offsets(ends, squared_norm, 0)
        multipliers = map(self.run.multiplier, formulation.added_constraints)
        return {
            "_offsets": offsets,
            "_scale": self.scale,
            "_declared_coef": self.coef,
            "_declared_decision": self.decision,
            "_declared_excess": self.excess,
            "_declared_slack": self.slack,
            "_declared_caps": self.caps,
            "_row_categories": self.categories,
            "_squared_norm": squared_norm,
            "_movable": np.zeros(0, bool),
            "kind": formulation.kind,
            "_optimum": self.run.objective,
            "_is_extended": formulation.is_extended,
            "multipliers": tuple(each if isinstance(each, list) or each.ndim else float(each) for each in multipliers),
            "_lacking": self.lacking,
        }


def _multiple(total: Floats, w: Floats, error: float) -> float:
    """The t > 0 with w = t·total, where total is known to within `error`, or else 0."""
    if np.linalg.norm(total - w) <= error:
        return 1.0
    length = np.linalg.norm(total)
    factor = np.linalg.norm(w) / length
    return float(factor) if np.linalg.norm(total - w / factor) <= min(error, TOLERANCE * length) else 0.0


def cone_solution(rows: Rows, found: ConicAnswer, raw: Attempt, sizes: Floats, has_own_w: bool) -> ExtendedSolution:
    """`sizes` are those of the numbers that each row's α is made from. `has_own_w` is False if w was summed from α
    afterwards, and was no variable of a certified program."""
    problem, w, certificate = rows.problem, rows.attempt.w, found.certificate
    features = problem.features
    is_factored = problem._declared_gram.feature_count == np.inf
    lengths = np.sqrt(squared_norms(features))
    w_terms = float(np.nan_to_num(lengths @ sizes))
    error_in_sum = max(ROUNDING, worst_residual(certificate)) * w_terms
    factor = _multiple(features.T @ rows.terms, w, 16 * error_in_sum)
    function_coef = (factor or 1) * rows.terms
    if is_factored and not factor and np.isfinite(w).all():
        function_coef = _coefficients(features, w)
    elif not factor:
        rows.lacking["dual_coef"] = "w is not known to be a sum of the training rows. Use w or decision_function"
    f_terms = by_row(abs(features) @ abs(w) + abs(rows.attempt.b))

    # The cone program's certificate, with what rounding adds as w and f are read from it.
    errors = [certificate.rounding]
    doubt = 0.0
    if np.isfinite(w).all():
        # With a kernel, or a w summed from α, the terms of Kα count too.
        terms = f_terms + (is_factored or not has_own_w) * (factor or 1) * w_terms * lengths
        # Where no margin is fixed, the objective per unit of α is the size of ρ, or of R².
        margin = problem._margin_unit or abs(rows.attempt.objective) / (abs(rows.coef).sum() or np.inf)
        f_sizes = np.fmax(by_row(rows.decision), np.fmax(margin, typical_size(rows.decision, 0)))
        in_f = ROUNDING * terms + worst_residual(certificate) * np.median(terms)
        errors.append((in_f / (f_sizes + np.finfo(float).tiny)).max())
        # A w of about 0 is measured against the w that would move a typical point by one margin.
        w_size = np.fmax(np.linalg.norm(w), problem._margin_unit / lengths.mean()) or np.inf
        if not has_own_w:
            errors.append(error_in_sum / w_size)
        if is_factored:
            # An error E in K moves ‖w‖² by αᵀEα. Near copies with a huge C show it only at new points.
            lost = np.nan_to_num(_factor_errors(rows, found, lengths))
            errors.append(float(lost @ lost * (factor or 1) ** 2 / w_size**2))
            doubt = abs(lost).sum() ** 2 * (factor or 1)
    definiteness = problem.gram.definiteness
    rounding = float(max(errors) if certificate.optimal else errors[0])
    return ExtendedSolution(
        problem=problem,
        _declared_w=w[:0] if is_factored else w,
        _function_coef=function_coef,
        _tolerance=TOLERANCE * typical_size(rows.decision - np.median(rows.decision), 0) + SUMMED_ROUNDING * f_terms,
        certificate=replace(
            certificate,
            optimal=certificate.optimal and rounding <= ROUNDING_LIMIT and not definiteness.is_unfinished,
            primal_objective=float(certificate.primal_objective + doubt),
            dual_objective=float(certificate.dual_objective - doubt),
            rounding=rounding,
            notes=tuple(filter(None, [*certificate.notes, definiteness.note])),
        ),
        solver=found.solver,
        raw=Raw._of(rows.uncentred, raw),
        finished_by=found.found.by,
        **rows.fields(float(np.sum(w * w))),  # type: ignore[arg-type]
    )


def _factor_errors(rows: Rows, found: ConicAnswer, lengths: Floats) -> Floats:
    """What a kernel's factor has lost of each point adds this to w. For exact copies it cancels, for near ones not."""
    K = rows.problem.geometry.matrix()
    # A point's lost part is the root of the error in its Kᵢᵢ.
    lost = np.sqrt(abs(abs(K.diagonal()) - lengths**2) + ROUNDING * abs(K.diagonal()))
    if np.isnan(rows.terms).any():
        # Without α, the multipliers of all that is more than a bound stand for it.
        is_more: Mask = (found.compiled.program.A != 0).sum(axis=1) > 1
        return found.found.pair.z[is_more] * float(lost.max())
    firsts = first_copies(rows.problem.X)
    # A copy's α may belong to a near copy instead, which the factor could not tell from it.
    is_near = (1 - NEAR) * np.add.outer(K.diagonal(), K.diagonal()) <= 2 * K
    has_near_copy = (is_near & np.not_equal.outer(firsts, firsts)).any(axis=1)
    merged = np.zeros_like(rows.terms)
    np.add.at(merged, np.where(has_near_copy, np.arange(len(K)), firsts), rows.terms)
    return by_row(merged) * lost


def by_row(values: Floats) -> Floats:
    """Each row's size. With many classes, it is that of its largest entry."""
    return np.asarray(abs(values).reshape(len(values), -1).max(axis=1))


def _coefficients(L: Floats, w: Floats) -> Floats:
    """c with Σcᵢφ(xᵢ) = w, for the pivoted Cholesky factor L. On its pivot rows, LLᵀ is K without truncation."""
    coef = np.zeros((len(L), *w.shape[1:]))
    if L.any():
        last = L.shape[1] - 1 - np.argmax(L[:, ::-1] != 0, axis=1)
        shares = abs(L) / nonzero(np.linalg.norm(L, axis=1))[:, None]
        pivots = np.argmax(shares * (last[:, None] == np.arange(L.shape[1])), axis=0)
        coef[pivots] = solve_triangular(L[pivots].T, w, check_finite=False)
    return coef
