"""Running series through joblib, on whatever backend is active. Small fits hold the GIL, so processes suit best."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from numbers import Integral

from svmqp.analysis.tuning.series import Allowance, Fit, Series, run
from svmqp.errors import InputError, SvmqpError
from svmqp.gram.rows import spans
from svmqp.inputs import as_time_limit
from svmqp.pipeline.solving import LEAST_MEMORY, as_memory_limit
from svmqp.runtime import own_threads, worker_count

# Processes take about a second to start. A search takes twice that from this many fits × rows, where each fit's
# fixed cost counts as some more rows.
PROCESSES_FROM, ROWS_OF_OVERHEAD = 600_000, 300


@dataclass(frozen=True, eq=False)
class Job:
    """A series, which is made only when a worker is about to be free. Its trials are these `folds`, and its Cs the
    cells at these `places`. `part` tells the problems of one model apart.
    """

    make: Callable[[], Series]
    folds: Sequence[int]
    places: Sequence[int]
    part: int = 0


def repays_processes(fits: int, rows: int) -> bool:
    return fits * (rows + ROWS_OF_OVERHEAD) >= PROCESSES_FROM


class Workers:
    """`count` of them, which share `memory_limit`.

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
        self.allowance = Allowance(memory / self.count, as_time_limit(time_limit), self.count == 1)
        self._returns = "generator" if backend.supports_return_generator else "list"

    def shares(self, folds: int, kernels: int) -> list[slice]:
        """The folds in runs, as long as they can be with work for all. With no `kernels` to share, one by one."""
        return spans(folds, math.ceil(folds / math.ceil(self.count / kernels)) if kernels else 1)

    def fits(self, jobs: Sequence[Job], progress: bool) -> Iterator[tuple[Job, int, int, Fit]]:
        """Each fit with its job, fold and place, in the order of the jobs."""
        from joblib import Parallel, delayed
        from tqdm import tqdm

        parallel = Parallel(self.count, return_as=self._returns, batch_size=1)
        total = sum(len(job.folds) * len(job.places) for job in jobs)
        with tqdm(total=total, desc="tuning", unit="fit", leave=False, disable=not progress) as bar, own_threads():
            try:
                for job, result in zip(jobs, parallel(delayed(_run)(*self._task(job)) for job in jobs), strict=True):
                    for fold, fits in zip(job.folds, result, strict=True):
                        yield from ((job, fold, *found) for found in zip(job.places, fits, strict=True))
                    bar.update(len(job.folds) * len(job.places))
            except BaseException:
                self.allowance.is_revoked = True
                raise

    def _task(self, job: Job) -> tuple[Series | list[list[Fit]], Allowance]:
        try:
            return job.make(), self.allowance
        except SvmqpError as error:
            return [[Fit.of_failure(error)] * len(job.places)] * len(job.folds), self.allowance


def _run(task: Series | list[list[Fit]], allowance: Allowance) -> list[list[Fit]]:
    """A series that could not be made has failed already, and only keeps its turn."""
    return run(task, allowance) if isinstance(task, Series) else task
