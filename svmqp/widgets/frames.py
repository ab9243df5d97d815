"""One solution as the numbers and SVG paths that the browser draws."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from contourpy import contour_generator
from matplotlib.ticker import MaxNLocator

from svmqp.inputs import Floats
from svmqp.pipeline.solution import Solution
from svmqp.plots.coordinates import box
from svmqp.plots.fits import fit_of_solution
from svmqp.plots.marks import category_ranges
from svmqp.plots.panel import MOST_STRETCH
from svmqp.plots.words import number

# The plane's size in SVG units, and the spacing there of the grid on which f is computed.
SIZE, SPACING = np.array([480, 400]), 5
# The view is this many times as large as the first points' box, which leaves room to drag them.
ROOM = 1.25


@dataclass(frozen=True, eq=False)
class View:
    """The box of the plane that is on show."""

    low: Floats
    high: Floats

    @classmethod
    def round(cls, points: Floats) -> View:
        low, high = box(points)
        scales = (high - low) / SIZE
        if scales.max() <= MOST_STRETCH * scales.min():
            scales[:] = scales.max()
        return cls((low + high - ROOM * scales * SIZE) / 2, (low + high + ROOM * scales * SIZE) / 2)

    def holding(self, points: Floats) -> View:
        """This view, unless it would hide a point."""
        points = points[np.isfinite(points).all(axis=1)]
        return self if ((self.low <= points) & (points <= self.high)).all() else View.round(points)

    @cached_property
    def grid(self) -> tuple[Floats, Floats, Floats]:
        """The grid's columns and rows in SVG units, where y runs downwards, and its points in the plane."""
        across, down = (np.linspace(0, side, side // SPACING + 1) for side in SIZE)
        shares = np.stack(np.meshgrid(across / SIZE[0], 1 - down / SIZE[1]), axis=-1).reshape(-1, 2)
        return across, down, self.low + shares * (self.high - self.low)

    def to_json(self) -> dict[str, Any]:
        return {"low": self.low.tolist(), "high": self.high.tolist(), "size": SIZE.tolist(), "ticks": self._ticks}

    @cached_property
    def _ticks(self) -> list[list[tuple[float, str]]]:
        locator = MaxNLocator(7, steps=[1, 2, 5, 10])
        return [
            [(float(t), f"{t + 0.0:.8g}".replace("-", "−")) for t in locator.tick_values(low, high) if low < t < high]
            for low, high in zip(self.low, self.high, strict=True)
        ]


def frame_of(solution: Solution, view: View) -> dict[str, Any]:
    across, down, points = view.grid
    fit = fit_of_solution(solution)
    f = fit.at(points).reshape(len(down), len(across))
    curves: Any = contour_generator(across, down, f, line_type="Separate", fill_type="OuterOffset")
    levels, charge, certificate = fit.margin_levels, fit.charge, solution.certificate
    areas, offsets = curves.filled(0, np.inf)
    outlines = [line for area, ends in zip(areas, offsets, strict=True) for line in np.split(area, ends[1:-1])]
    facts = {
        "primal objective": f"{certificate.primal_objective:.9g}",
        "dual objective": f"{certificate.dual_objective:.9g}",
        "certified gap": f"{certificate.gap:.0e}",
    }
    if levels:
        width = "∞, as w = 0" if fit.is_flat else number(levels[-1] * solution.margin_width)
        facts[f"margin, {number(2 * levels[-1])}/‖w‖"] = width
    cap = charge.price * charge.slopes[1] if charge else np.inf
    return {
        "positive": _path(outlines),
        "boundary": _path(curves.lines(0)),
        "margins": _path([line for level in levels for sign in (-1, 1) for line in curves.lines(sign * level)]),
        "categories": fit.categories.tolist(),
        "alpha": None if fit.alpha is None else fit.alpha.tolist(),
        "cap": cap if cap < np.inf and (fit.weights == 1).all() else None,
        "ranges": category_ranges(fit),
        "facts": facts,
    }


def _path(lines: list[Any]) -> str:
    return "".join("M" + " ".join(map(str, np.round(line, 1).ravel().tolist())) for line in lines)
