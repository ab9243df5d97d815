"""What every search over a grid needs: its cells, workers for its fits, and the table of their scores."""

from __future__ import annotations

import math
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import product
from numbers import Integral
from typing import TYPE_CHECKING, Any, NamedTuple, TypeAlias

import numpy as np

from svmqp.analysis.reports import table_of
from svmqp.errors import InputError, NotCertifiedError, SvmqpError
from svmqp.gram.rows import spans
from svmqp.inputs import Data, Floats, as_number, as_time_limit
from svmqp.pipeline.solving import LEAST_MEMORY, as_memory_limit
from svmqp.problems import Problem
from svmqp.runtime import own_threads, worker_count
from svmqp.runtime.threads import as_one_of_many

if TYPE_CHECKING:
    import pandas as pd

Scoring: TypeAlias = str | Callable[..., float] | None
# Without a grid, C takes these values, and γ these multiples of its own.
DEFAULT_C = tuple(4.0**power for power in range(-2, 6))
DEFAULT_GAMMA_FACTORS = tuple(4.0**power for power in range(-3, 3))
# Processes take about a second to start. A search takes twice that from this many fits × rows, where each fit's
# fixed cost counts as some more rows.
PROCESSES_FROM, ROWS_OF_OVERHEAD = 600_000, 300
# The part of a worker's memory that kernel values may take. Each solve has the rest.
HELD_SHARE = 0.7
# One fit evaluates about half of a cheap kernel's matrix, and gains little from reading it. This many repay holding it.
HELD_FROM_FITS = 8


@dataclass(frozen=True)
class Grid:
    """Each parameter's values. Names and cells are in the order of scikit-learn's grids, so that ties fall alike."""

    values: dict[str, list[Any]]

    @classmethod
    def of(cls, **given: object) -> Grid:
        """A parameter that is None is left out."""
        values = {name: _listed(name, given[name]) for name in sorted(given) if given[name] is not None}
        for C in values.get("C", ()):
            as_number(C, "each C", positive=True)
        return cls(values)

    @property
    def cells(self) -> list[dict[str, Any]]:
        return [dict(zip(self.values, cell, strict=True)) for cell in product(*self.values.values())]

    def lines(self) -> list[list[int]]:
        """The places of the cells that differ only in C, by ascending C. Each fit can start from the one before.

        The last come first. Grids ascend, large values take longest, and workers end together if those start early.
        """
        places = np.arange(len(self.cells)).reshape([len(values) for values in self.values.values()])
        Cs = self.values.get("C", [0])
        if "C" in self.values:
            places = np.moveaxis(places, list(self.values).index("C"), -1)
        return list(places.reshape(-1, len(Cs))[::-1, np.argsort(Cs)].tolist())


def as_list(given: Data) -> list[Data]:
    """A single value stands for a list of one."""
    return list(given) if np.iterable(given) and not isinstance(given, str) else [given]


def _listed(name: str, given: object) -> list[object]:
    if not (values := as_list(given)):
        raise InputError(f"{name} has no values to try. Give one or more, or leave it out.")
    return [value.item() if isinstance(value, np.number) else value for value in values]


class Fit(NamedTuple):
    """One cell on one fold: the score of a certified fit, or else the `error`."""

    cell: int
    fold: int
    seconds: float
    score: float = math.nan
    gap: float = math.nan
    support: float = math.nan
    error: str = ""

    @classmethod
    def failed(cls, cell: int, fold: int, seconds: float, error: SvmqpError) -> Fit:
        gap = error.solution.certificate.gap if isinstance(error, NotCertifiedError) else math.nan
        return cls(cell, fold, seconds, gap=gap, error=f"fold {fold}: {described(error)}")


def described(error: SvmqpError) -> str:
    return f"{type(error).__name__}: {error}"


class Scoreboard:
    """From one fit for each cell and fold: `scores`, with one row a cell, and each cell's first error, if any."""

    def __init__(self, grid: Grid, fits: Iterable[Fit], scoring: str = "") -> None:
        self.grid = grid
        self._scoring = scoring
        columns = zip(Fit._fields, zip(*sorted(fits), strict=True), strict=True)
        self._fits = {name: np.reshape(column, (len(grid.cells), -1)) for name, column in columns}
        self.scores: Floats = self._fits["score"]
        self.errors: list[str] = [next(filter(None, errors), "") for errors in self._fits["error"].tolist()]

    @property
    def _means(self) -> Floats:
        return np.where(np.equal(self.errors, ""), self.scores.mean(axis=1), np.nan)

    @property
    def best(self) -> int:
        """The first cell with the highest mean score."""
        if np.isnan(self._means).all():
            reason = next(filter(None, self.errors), "each has a fold whose score is NaN.")
            raise InputError(f"no cell of the grid has a score on every fold. The first fault: {reason}")
        return int(np.nanargmax(self._means))

    def table(self) -> pd.DataFrame:
        cells = self.grid.cells
        losses = -self._means
        columns = {
            **{name: [cell[name] for cell in cells] for name in self.grid.values},
            "score": self._means,
            "score_std": self.scores.std(axis=1),
            **({"scoring": [self._scoring] * len(cells)} if self._scoring else {}),
            "rank": 1 + np.sort(losses).searchsorted(losses),  # NaN sorts last
            "certified": np.equal(self.errors, ""),
            "gap": np.fmax.reduce(self._fits["gap"], axis=1),
            "support": self._fits["support"].mean(axis=1),
            "seconds": self._fits["seconds"].sum(axis=1),
            "error": self.errors,
        }
        return table_of(columns)


def repays_processes(fits: int, rows: int) -> bool:
    return fits * (rows + ROWS_OF_OVERHEAD) >= PROCESSES_FROM


class Workers:
    """`count` of joblib's, on whatever backend is active. Each has `memory` bytes, and `time_limit` for each fit.

    Without `n_jobs`, a search that `is_long` has as many as a solve would have threads, and any other runs here.
    """

    def __init__(
        self, n_jobs: int | None, memory_limit: float, time_limit: float | None, is_long: bool = False
    ) -> None:
        from joblib.parallel import get_active_backend

        if n_jobs is not None and (not isinstance(n_jobs, Integral) or not n_jobs):
            raise InputError(f"n_jobs must be a whole number other than 0, or None, but it is {n_jobs!r}.")
        memory = as_memory_limit(memory_limit)
        backend, configured = get_active_backend()
        with own_threads():
            wanted = n_jobs or configured or (worker_count() if is_long else 1)
        self.count = min(int(backend.effective_n_jobs(wanted)), int(memory // LEAST_MEMORY))
        self.is_by_default = not (n_jobs or configured)
        self.memory = memory / self.count
        self.time_limit = as_time_limit(time_limit)
        self._returns = "generator" if backend.supports_return_generator else "list"

    def shares(self, folds: int, lines: int) -> list[range]:
        """The folds in runs, as long as they can be while these many lines of the grid give work to all."""
        return [range(folds)[span] for span in spans(folds, math.ceil(folds / math.ceil(self.count / lines)))]

    def run(
        self, tasks: Sequence[Callable[[], Iterable[Fit]]], total: int, progress: bool, patience: float = 0
    ) -> Iterator[Fit]:
        """The `total` fits that the tasks make. A task must pickle. For `patience` seconds they run here."""
        from tqdm import tqdm

        with tqdm(total=total, desc="tuning", unit="fit", leave=False, disable=not progress) as bar:
            for fits in self._batches(list(tasks), time.perf_counter() + patience):
                bar.update(len(fits))
                yield from fits

    def _batches(self, tasks: list[Callable[[], Iterable[Fit]]], deadline: float) -> Iterator[list[Fit]]:
        from joblib import Parallel, delayed

        half = len(tasks) / 2
        while tasks and (self.count == 1 or time.perf_counter() < deadline or len(tasks) < half):
            with own_threads():
                fits = list(tasks.pop(0)())
            yield fits
        if tasks:
            yield from Parallel(self.count, return_as=self._returns, batch_size=1)(map(delayed(_do), tasks))


def _do(task: Callable[[], Iterable[Fit]]) -> list[Fit]:
    with own_threads(), as_one_of_many():
        return list(task())


def holding_kernel(problem: Problem, fits: int, memory: float) -> tuple[Problem, float]:
    """A copy of the problem that keeps the kernel values that this many fits need, and the memory that this leaves."""
    from svmqp.gram.held import held

    if not problem.is_standard:
        return problem, memory
    problem = problem._within(memory)
    if problem.gram.is_held or fits < (2 if problem.gram.is_costly else HELD_FROM_FITS):
        return problem, memory
    gram, taken = held(problem.gram, min(HELD_SHARE * memory, memory - LEAST_MEMORY))
    return problem._remade(gram=gram), memory - taken
