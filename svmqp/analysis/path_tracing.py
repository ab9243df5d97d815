"""Following the pivots from C = 0, and recording the optimum wherever its slope changes."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from svmqp.analysis.path_pivoting import WIDEST_TIE, Pivoting
from svmqp.errors import TooLargeError
from svmqp.gram.operator import factor
from svmqp.inputs import Floats, Indices, Mask, dense
from svmqp.pipeline.answer import ReadOnly
from svmqp.problems import SoftMargin
from svmqp.qp.merging import merge
from svmqp.runtime import Budget

# A path takes a few pivots a row, and its table of α has an entry for each pivot and row.
PATH_ROWS, PATH_PIVOTS = 2000, 25_000


@dataclass(frozen=True, eq=False)
class Trace(ReadOnly):
    """The optimum at each knot `C`, and who is on a bound along each stretch between two knots.

    Columns are the standard dual's variables. `w` is None unless the path was followed on explicit features.
    The last stretch goes on to `end`.
    """

    C: Floats
    alpha: Floats
    w: Floats | None
    offsets: Floats  # both ends of b's interval, in the standard dual's coordinates
    is_zero: Mask
    is_bounded: Mask
    end: float


def trace(problem: SoftMargin, C_max: float, budget: Budget) -> Trace:
    """The path of a problem given at C = 1, up to C_max or to where float64 runs out of digits."""
    whole = problem.standard_dual
    merged = merge(whole)
    dual = merged.dual if merged else whole
    is_explicit = dual.gram.feature_count <= PATH_ROWS
    features = dense(dual.gram.root(dual.rows)) if is_explicit else factor(dual.gram.block(dual.rows, dual.rows))
    record = _Record(Pivoting(dual, features, is_explicit))
    end = record.follow(C_max, budget)

    into: Indices = merged.into if merged else np.arange(dual.size)
    C, alpha = np.array(record.C), np.array(record.alpha)[:, into] * (merged.shares if merged else 1)
    is_zero, is_bounded = np.array(record.is_zero)[:, into], np.array(record.is_bounded)[:, into]
    caps = C[:, None] * (whole.upper - whole.lower)
    np.minimum(alpha, caps, out=alpha)
    for ends in (slice(None, -1), slice(1, None)):
        np.copyto(alpha[ends], 0, where=is_zero)
        np.copyto(alpha[ends], caps[ends], where=is_bounded)
    w = np.array(record.w) if is_explicit else None
    return Trace(C, alpha, w, np.array(record.offsets), is_zero, is_bounded, end)


class _Record:
    def __init__(self, state: Pivoting) -> None:
        self.state = state
        self.C: list[float] = []
        self.alpha: list[Floats] = []
        self.w: list[Floats] = []
        self.offsets: list[tuple[float, float]] = []
        self.is_zero: list[Mask] = []
        self.is_bounded: list[Mask] = []

    def _knot(self, states: Floats) -> None:
        state = self.state
        # Near-copies can trade their α within one rounding of C.
        self.C.append(max(state.C, np.nextafter(self.C[-1], np.inf)) if self.C else 0.0)
        self.alpha.append(state.alpha.copy())
        self.offsets.append(state.b_interval(states))
        if state.is_explicit:
            self.w.append(state.w)

    def _stretch(self, states: Floats) -> None:
        self.is_zero.append(states == 0)
        self.is_bounded.append(states > 0)
        self._knot(states)

    def _has_moved(self) -> bool:
        """If not, the stretch since the last knot is a tie that rounding split in two."""
        state = self.state
        changes = 1 - self.C[-1] / state.C, np.abs(state.alpha - self.alpha[-1]).max() / state.alpha.max()
        return bool(max(changes) > WIDEST_TIE)

    def follow(self, C_max: float, budget: Budget) -> float:
        """Record the path, and return the C up to which it holds."""
        state = self.state
        for _ in range(PATH_PIVOTS):
            if budget.expired:
                break
            if not self.C:
                if not state.improve_start():
                    self._knot(state.states)
                continue
            length, variable = state.next_pivot()
            if length > 0:
                states = state.states
                step = min(length, state.next_kink(states))
                if state.C + step >= C_max * (1 - WIDEST_TIE):
                    # A stretch without end is recorded up to a round distance, and read on from there.
                    state.advance(C_max - state.C if C_max < np.inf else state.C or 1.0)
                    state.C = C_max if C_max < np.inf else state.C
                    self._stretch(states)
                    return C_max
                state.advance(step)
                if self._has_moved():
                    self._stretch(states)
                if not state.has_digits:
                    return self.C[-1]
                if step < length:
                    continue
            state.pivot(variable)
        limit = f"time_limit = {budget.seconds:g} s" if budget.expired else f"{PATH_PIVOTS:,} pivots"
        raise TooLargeError(
            f"the path reached only C = {state.C:.3g} within the limit of {limit}. "
            "Lower C_max, or call solve(problem.with_C(C), start=earlier) for the values of C that you need."
        )
