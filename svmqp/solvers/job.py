"""What a solver is given, and what it hands over to polish."""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

from svmqp.qp.attempt import Attempt
from svmqp.qp.iterate import Iterate
from svmqp.qp.merging import Merged
from svmqp.qp.working_set import Sweep

if TYPE_CHECKING:
    from svmqp.pipeline.solution import Solution
    from svmqp.problems import Problem


@dataclass(frozen=True, eq=False)
class Job:
    """`kind` is the declaration to run, for a solver that reads one. `start` is for those that can begin anywhere."""

    problem: Problem
    kind: str = "dual"
    start: Solution | None = None


@dataclass(frozen=True, eq=False)
class Handover:
    """The attempt, and where polish goes on from: an iterate of `merged.dual`, with any pair steps to help it."""

    attempt: Attempt
    iterate: Iterate
    merged: Merged
    sweep: Sweep | None = None
