"""A solver's raw answer against the certified optimum. Each row is judged on its own scale or on the typical one, so a
wild target, weight or feature value loosens nothing for the others."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace

import numpy as np

from svmqp.analysis.crosscheck.report import OBJECTIVE_TOLERANCE, SOLUTION_TOLERANCE, Comparison
from svmqp.cones.program import typical_size
from svmqp.cones.terms import ordinary_sum
from svmqp.inputs import Floats
from svmqp.pipeline import certify
from svmqp.pipeline.solution import Raw, Solution

# Two dual points whose objectives are this close are the same answer to these solvers.
INDISTINGUISHABLE = 1e-8


def compare_raw(optimum: Solution, primal: Raw, dual: Raw, with_alpha: bool) -> list[Comparison]:
    rows, primal, dual = optimum.problem.has_weight, _rescaled(optimum, primal), _rescaled(optimum, dual)

    def compared(
        name: str, figure: Callable[[Raw | Solution], float], error: Callable[[Solution, Raw], float]
    ) -> Comparison:
        figures = (float(figure(answer)) for answer in (optimum, primal, dual))
        tolerance = OBJECTIVE_TOLERANCE if name == "objective" else SOLUTION_TOLERANCE
        return Comparison(name, *figures, error(optimum, primal), error(optimum, dual), tolerance)  # type: ignore[call-arg]

    return [
        compared("objective", lambda answer: answer.objective, lambda _, raw: objective_error(optimum, raw.objective)),
        compared("decision values (largest)", lambda answer: np.abs(answer.decision[rows]).max(), _decision_error),
        compared("b", lambda answer: answer.b, _b_error),
        *[compared("alpha (largest)", lambda answer: np.abs(answer.alpha).max(), _alpha_error)] * with_alpha,
    ]


def objective_error(optimum: Solution, objective: float) -> float:
    """An optimum of 0 has no size, so it takes the price of missing the margin at one row."""
    size = abs(optimum.objective) or _margin(optimum) * typical_size(optimum.problem.caps, 1.0)
    return abs(objective - optimum.objective) / (size or 1.0)


def is_another_optimum(optimum: Solution, raw: Raw) -> bool:
    """Whether a raw α differs from the certified one, yet attains the true dual's optimum when made feasible."""
    if not SOLUTION_TOLERANCE < _alpha_error(optimum, _rescaled(optimum, raw)) < np.inf:
        return False
    certificate = certify(optimum.problem, dual_coef=raw.dual_coef)
    is_feasible = max(certificate.dual_feasibility, certificate.stationarity) <= OBJECTIVE_TOLERANCE
    shares = np.abs(optimum.declared_coef) * (np.abs(optimum.slack) + _margin(optimum))
    ordinary = abs(optimum.objective) * ordinary_sum(shares) / (shares.sum() or 1.0)
    return bool(is_feasible and optimum.objective - certificate.dual_objective <= INDISTINGUISHABLE * ordinary)


def _rescaled(optimum: Solution, raw: Raw) -> Raw:
    """A ν-classifier is divided by its ρ, and a solver may have found another optimal one."""
    factor = optimum.problem.scale(raw.width) / optimum.scale
    scaled = {name: factor * getattr(raw, name) for name in ("b", "alpha", "decision", "dual_coef")}
    return raw if factor == 1 else replace(raw, **scaled)


def _decision_error(optimum: Solution, raw: Raw) -> float:
    """Of f without b."""
    rows = optimum.problem.has_weight
    errors = np.abs(raw.decision - optimum.decision - _shift(optimum, raw))
    return float(np.max(errors[rows] / np.maximum(_distances(optimum), _unit(optimum))))


def _b_error(optimum: Solution, raw: Raw) -> float:
    """How far b, or a ν model's width, is outside its interval. b is measured at the data's centre, not the origin."""
    shift, (low, high) = _shift(optimum, raw), optimum.b_interval
    play, width_errors = (high - low) / 2, []
    if hasattr(optimum, "width_interval"):  # another optimal width moves b as well
        least, most = np.divide(optimum.offsets.width_interval, optimum.scale)
        play, width = max(play, (most - least) / 2), raw.width / optimum.scale
        width_errors = [least - width, width - most]
    low, high = (low - optimum.b, high - optimum.b) if play == np.inf else (-play, play)
    return float(np.max([low - shift, shift - high, *width_errors, 0]) / _unit(optimum))


def _alpha_error(optimum: Solution, raw: Raw) -> float:
    sizes = np.abs(optimum.dual_coef)
    unit = typical_size(sizes, typical_size(optimum.problem.caps, 1.0))
    return float(np.max(np.abs(raw.dual_coef - optimum.dual_coef) / np.maximum(sizes, unit)))


def _shift(optimum: Solution, raw: Raw) -> float:
    """What the raw f has more than the certified one at a typical row."""
    return float(np.median((raw.decision - optimum.decision)[optimum.problem.has_weight]))


def _distances(optimum: Solution) -> Floats:
    decision = optimum.decision[optimum.problem.has_weight]
    return np.asarray(np.abs(decision - np.median(decision)))


def _margin(optimum: Solution) -> float:
    unit = optimum.iterate.local_unit() if optimum.iterate else optimum.problem.standard_dual.unit
    return float(unit or (1.0 if hasattr(optimum, "width_interval") else abs(optimum.b)))


def _unit(optimum: Solution) -> float:
    """The size of a change in f that matters."""
    return max(typical_size(_distances(optimum), 0.0), _margin(optimum)) or 1.0
