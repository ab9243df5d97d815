"""The time and memory allowed to one solve, and its progress bar."""

from __future__ import annotations

import copy
import math
import time
from contextvars import ContextVar

DEFAULT_MEMORY = 1e9
# Reaching the certified tolerance from a cold start takes about this many tenfold cuts of the violation.
DIGITS = 10
# Seconds that stand for no time at all, and for no limit.
MOMENT = 1e-6
AGES = 1e9

_running: ContextVar[Budget | None] = ContextVar("running", default=None)


def is_out_of_time() -> bool:
    """Whether the solve now running has used up its time. For work that is done on demand, and so gets no budget."""
    budget = _running.get()
    return budget is not None and budget.expired and not budget.is_out_of_iterations


class Budget:
    """Long loops ask `expired` and stop with what they have; they call `report` as they go."""

    def __init__(
        self,
        seconds: float | None = None,
        memory: float = DEFAULT_MEMORY,
        progress: bool = False,
        iterations: float = math.inf,
    ):
        self.seconds = seconds
        self.memory = memory
        self.iterations = iterations
        self.is_out_of_iterations = False
        self.steps = 0
        self._reserved = 0.0
        self._deadline = math.inf if seconds is None else time.perf_counter() + seconds
        self._bar = None
        if progress:
            from tqdm import tqdm

            layout = "{desc}: {bar} {n:.1f}/{total} digits [{elapsed}]"
            self._bar = tqdm(total=DIGITS, desc="solving", bar_format=layout, leave=False, miniters=0)

    @property
    def remaining(self) -> float:
        return self._deadline - time.perf_counter()

    @property
    def expired(self) -> bool:
        if 0 < self.remaining <= self._reserved:
            self.expire()
        return self.remaining <= 0

    @property
    def is_spent(self) -> bool:
        """Whether an engine must stop, for want of time or of steps."""
        return self.expired or self.steps >= self.iterations

    def allows(self, steps: int) -> int:
        """As many of these steps as are left."""
        return int(min(steps, self.iterations - self.steps))

    def count(self, steps: int) -> None:
        self.steps += steps

    def reserve(self, seconds: float) -> None:
        """Expire this much early, since finishing the best answer so far will take as long."""
        self._reserved = seconds

    def as_limit(self) -> float:
        """The time left, as the positive, finite number that a solver's own option must be."""
        return min(max(self.remaining, MOMENT), AGES)

    def at_most(self, seconds: float) -> Budget:
        """This budget, for a stage that may take only so long."""
        stage = copy.copy(self)
        stage._deadline = min(self._deadline, time.perf_counter() + seconds)
        return stage

    def expire(self) -> None:
        """End the solve early, when the time left is needed to certify what it has."""
        self._deadline = -math.inf

    def exhaust(self) -> None:
        """End the solve because a solver has used all its iterations."""
        self.is_out_of_iterations = True
        self.expire()

    def report(self, stage: str, violation: float = 1.0) -> None:
        if self._bar is not None:
            digits = min(DIGITS, -math.log10(violation)) if violation > 0 else DIGITS
            self._bar.set_description_str(stage, refresh=False)
            self._bar.update(max(0.0, digits - self._bar.n))

    def __enter__(self) -> Budget:
        self._token = _running.set(self)
        return self

    def __exit__(self, *_: object) -> None:
        _running.reset(self._token)
        if self._bar is not None:
            self._bar.close()
