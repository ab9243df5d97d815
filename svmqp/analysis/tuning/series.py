"""The fits that share a kernel: each fold in turn, at each C in turn."""

from __future__ import annotations

import math
import time
from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from svmqp.analysis.refitting import refit
from svmqp.errors import NotCertifiedError, SvmqpError
from svmqp.inputs import Array, Floats, Indices, Matrix
from svmqp.pipeline.solving import LEAST_MEMORY
from svmqp.problems import Problem
from svmqp.runtime import own_threads
from svmqp.runtime.threads import as_one_of_many

# The part of a worker's memory that kernel values may take. Each solve has the rest.
HELD_SHARE = 0.7
# One fit evaluates about half of a cheap kernel's matrix, and gains little from reading it. This many repay holding it.
HELD_FROM_FITS = 8


@dataclass(frozen=True, eq=False)
class Trial:
    """One fold: a fit with these `weights`, read at the problem's `rows` and then at other `points`."""

    weights: Floats | None = None
    rows: Indices = field(default_factory=lambda: np.zeros(0, np.intp))
    points: Matrix | None = None


@dataclass(frozen=True, eq=False)
class Fit:
    """A certified fit's f and predictions where its trial reads it, or else the `error`."""

    decision: Floats | None = None
    predictions: Array | None = None
    gap: float = math.nan
    support: float = math.nan
    seconds: float = 0.0
    error: str = ""

    @classmethod
    def of_failure(cls, error: SvmqpError, seconds: float = 0.0) -> Fit:
        gap = error.solution.certificate.gap if isinstance(error, NotCertifiedError) else math.nan
        return cls(gap=gap, seconds=seconds, error=f"{type(error).__name__}: {error}")


@dataclass(frozen=True, eq=False)
class Series:
    """`Cs` ascend, and None stands for the problem as it is. It pickles, so any worker can run it."""

    problem: Problem
    trials: Sequence[Trial]
    Cs: Sequence[float | None]


@dataclass
class Allowance:
    """What a worker may spend: bytes, and seconds on each fit. A worker on a thread also sees it revoked."""

    memory: float
    seconds: float | None
    has_all_cores: bool
    is_revoked: bool = False


def run(series: Series, allowance: Allowance) -> list[list[Fit]]:
    """For each trial, the fit at each C."""
    with own_threads(), nullcontext() if allowance.has_all_cores else as_one_of_many():
        try:
            problem, memory = _holding_kernel(series, allowance.memory)
        except SvmqpError as error:
            return [[Fit.of_failure(error)] * len(series.Cs) for _ in series.trials]
        limits = {"memory_limit": memory, "time_limit": allowance.seconds}
        return [list(_along_C(problem, trial, series.Cs, limits, allowance)) for trial in series.trials]


def _holding_kernel(series: Series, memory: float) -> tuple[Problem, float]:
    """A copy of the problem that keeps the kernel values that its fits need, and the memory that this leaves."""
    from svmqp.gram.held import held

    if not series.problem.is_standard:
        return series.problem, memory
    problem = series.problem.within(memory)
    gram, fits = problem.gram, len(series.trials) * len(series.Cs)
    if gram.is_held or fits < (2 if gram.is_costly else HELD_FROM_FITS):
        return problem, memory
    gram, taken = held(gram, min(HELD_SHARE * memory, memory - LEAST_MEMORY))
    return problem.altered(source_gram=problem.source_gram, gram=gram), memory - taken


def _along_C(
    problem: Problem, trial: Trial, Cs: Sequence[float | None], limits: dict[str, Any], allowance: Allowance
) -> Iterator[Fit]:
    solution = None
    for C in Cs:
        if allowance.is_revoked:
            return
        began = time.perf_counter()
        try:
            model = problem if trial.weights is None else problem.reweighted(trial.weights)
            model = model if C is None else model.with_C(C)
            solution = refit(model, solution, **limits)
            decision = solution.decision[trial.rows]
            if trial.points is not None:
                decision = np.concatenate([decision, solution.decision_function(trial.points)])
        except SvmqpError as error:
            yield Fit.of_failure(error, time.perf_counter() - began)
        else:
            support, gap = len(solution.support) if hasattr(solution, "support") else math.nan, solution.certificate.gap
            yield Fit(decision, model.predictions(decision), gap, support, time.perf_counter() - began)
