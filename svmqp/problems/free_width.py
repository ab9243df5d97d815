"""What the two ν models share: the width of the margin or the tube is a variable, so there are two sums."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any, ClassVar

import numpy as np

from svmqp.inputs import Floats
from svmqp.problems.base import Interval, Offsets, Problem
from svmqp.qp.dual import midpoint

if TYPE_CHECKING:
    from svmqp.pipeline.answer import Answer


class FreeWidth(Problem):
    """The two groups' offsets are b ± width_sign · width."""

    width_sign: ClassVar[int]

    def read_offsets(self, intervals: list[Interval], squared_norm: Any, shift: Any) -> Offsets:
        """b and the width at the intervals' midpoints; the optimal b at that width; all optimal widths."""
        middles = [midpoint(*interval) for interval in intervals]
        b, width = (middles[0] + middles[1]) / 2 + shift, self.width_sign * (middles[0] - middles[1]) / 2
        below = max(low - middle for (low, _), middle in zip(intervals, middles, strict=True))
        above = min(high - middle for (_, high), middle in zip(intervals, middles, strict=True))
        least, most = sorted(self.width_sign * (intervals[0][k] - intervals[1][1 - k]) / 2 for k in (0, 1))
        return Offsets(b, (b + below, b + above), width, (least, most))

    def standard_offsets(self, b: float, width: float) -> Floats:
        return b + self.width_sign * width * np.array([1.0, -1.0])  # type: ignore[no-any-return]

    def figures(self, answer: Answer) -> dict[str, Any]:
        return super().figures(answer) | {
            "width_interval": tuple(max(end, 0.0) for end in answer.offsets.width_interval)
        }
