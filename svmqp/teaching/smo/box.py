"""The picture of one SMO step: the box, the line, and the move along it."""

import math

import numpy as np

from svmqp.teaching.blocks import Figure, Pen
from svmqp.teaching.paper import BLUE, DASHED, INK, SOLID, VERMILION, WHITE, Paper
from svmqp.teaching.phrases import Wording
from svmqp.teaching.smo.steps import SmoStep
from svmqp.teaching.worked.trial import Trial

# In units of the box: the room around it, and the furthest that an unclipped point is followed outside it.
_ROOM, _FURTHEST = 0.22, 1.0
# A cap more than this many times the multipliers would shrink the step to a dot, so the box is left open.
_LARGEST_BOX = 8


def box_picture(before: Trial, step: SmoStep, i: int, j: int, say: Wording) -> Figure:
    example = before.example
    start = np.array([before.alpha[i], before.alpha[j]], float)
    end = np.array([step.alpha[row] for row in step.pair], float)
    direction = np.array([-example.signs[i] * example.signs[j], 1])

    def on_line(second: float) -> list[float]:
        return [float(value) for value in start + (second - start[1]) * direction]

    caps = np.array([example.upper[i], example.upper[j]], float)
    reach = max(*start, *end) or min(*caps, 1.0)
    sides = np.where(caps <= _LARGEST_BOX * reach, caps, 1.5 * reach)
    shown = [np.zeros(2), sides]
    unclipped = np.array(on_line(float(step.unclipped)) if math.isfinite(step.unclipped) else end)
    is_clipped = step.unclipped != step.alpha[step.pair[1]] and math.isfinite(step.unclipped)
    if is_clipped := is_clipped and bool(np.abs(unclipped - end).max() <= _FURTHEST * sides.max()):
        shown.append(unclipped)
    low, high = np.min(shown, axis=0) - _ROOM * sides.max(), np.max(shown, axis=0) + _ROOM * sides.max()

    paper = Paper(low, high, (example.alpha[i].name, example.alpha[j].name), square=True, height=4)
    right, top = np.minimum(caps, high)
    paper.region([[0, 0], [right, 0], [right, top], [0, top]])
    paper.line([[0, top], [0, 0], [right, 0]], SOLID)
    for is_capped, corner in zip(caps < high, ([right, 0], [0, top]), strict=True):
        if is_capped:
            paper.line([corner, [right, top]], SOLID)
    paper.contours(lambda at: (at - start) @ [direction[0], -1], {0.0: DASHED}, 2)

    ends = {"L": on_line(float(step.low))}
    if math.isfinite(step.high) and np.all(on_line(float(step.high)) <= high):
        ends = {"L = H": ends["L"]} if step.low == step.high else ends | {"H": on_line(float(step.high))}
    paper.arrow(start, end, BLUE)
    for name, point in ends.items():
        paper.label(point, name)
    if is_clipped:
        paper.square(unclipped, Pen(VERMILION, 1, fill=WHITE))
    paper.disc(start, Pen(INK, 0.8, fill=WHITE))
    paper.disc(end, Pen(BLUE, fill=BLUE))
    return paper.figure(say.sentences([say.phrase("smo.box"), *[say.phrase("smo.box_unclipped")] * is_clipped]))
