"""The playground's state. The browser asks for changes of the inputs, and each is answered with a new frame."""

from __future__ import annotations

import base64
import inspect
import io
import threading
from collections.abc import Callable, Iterable
from dataclasses import replace
from pathlib import Path

import numpy as np
import pandas as pd
import traitlets
from anywidget import AnyWidget
from contourpy import contour_generator
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from svmqp.errors import IndefiniteKernelError, InputError, NotCertifiedError, NotSeparableError, ZeroMarginError
from svmqp.inputs import Data, Floats, dense
from svmqp.kernels import RBF, Linear, Polynomial
from svmqp.pipeline import solve
from svmqp.pipeline.solution import Solution
from svmqp.plots import boundary
from svmqp.plots.charges import sides_of
from svmqp.plots.marks import box, category_ranges, groups, on_grid
from svmqp.plots.panel import MOST_STRETCH
from svmqp.plots.style import feature_names, number
from svmqp.plots.subjects import Subject
from svmqp.problems import Classification, HardMargin, NuClassification, Problem, SoftMargin, SparseMargin
from svmqp.widgets.playground import MOST_POINTS

# A solve that takes longer than this gives way to the next change.
SECONDS = 5
INPUTS = ("points", "C", "nu", "hard", "kernel", "gamma", "degree")
# The plane's size in SVG units. f is computed on a grid of up to this many lines each way, in about this long.
SIZE = np.array([480, 400])
GRID_LINES, GRID_SECONDS = 90, 0.3
# The view is this many times as large as the first points' box, which leaves room to drag them.
ROOM = 1.25


class Playground(AnyWidget):  # type: ignore[misc]
    """Set any input from Python, and the picture follows. An input that the model lacks is None.

    `points` holds a row [x₁, x₂, sign, weight] for each point, and `hard` chooses the hard margin.
    """

    _esm = Path(__file__).with_name("playground.js")
    _css = Path(__file__).with_name("playground.css")

    points = traitlets.List(traitlets.List(traitlets.CFloat(), minlen=4, maxlen=4), maxlen=MOST_POINTS)
    C = traitlets.CFloat(None, allow_none=True)
    nu = traitlets.CFloat(None, allow_none=True)
    hard = traitlets.Bool(None, allow_none=True)
    kernel = traitlets.Unicode()
    gamma = traitlets.CFloat()
    degree = traitlets.CInt()
    setting = traitlets.Dict().tag(sync=True)
    frame = traitlets.Dict().tag(sync=True)

    def __init__(self, problem: Problem) -> None:
        X = dense(problem.X)
        self._first = problem
        self._arguments = _arguments_of(problem)
        self._kernels: dict[str, Data] = {
            "linear": Linear(),
            "polynomial": Polynomial(2, coef0=1),
            "rbf": RBF().resolved(X, problem.sample_weight),
        }
        kernel = next((name for name, k in self._kernels.items() if type(k) is type(problem.kernel)), "as given")
        self._kernels[kernel] = problem.kernel
        self._view = _view_of(X)
        has_hard_limit = type(problem) in (HardMargin, SoftMargin) and getattr(problem, "loss", "hinge") == "hinge"
        super().__init__(
            points=np.c_[X, sides_of(problem), problem.sample_weight].tolist(),
            C=self._arguments.get("C", 1 if has_hard_limit else None),
            nu=self._arguments.get("nu"),
            hard=isinstance(problem, HardMargin) if has_hard_limit else None,
            kernel=kernel,
            gamma=self._kernels["rbf"].gamma,
            degree=self._kernels["polynomial"].degree,
        )
        self.setting = {
            "start": self._inputs(),
            "kernels": [kernel] if isinstance(problem, SparseMargin) else list(self._kernels),
            "classes": [{"name": group.label or "point", "colour": group.colour} for group in groups(problem)],
            "axes": feature_names(problem.feature_names, 2),
            "most": MOST_POINTS,
        }
        self._is_receiving = False
        # A kernel may answer the browser on one thread while a cell sets an input on another.
        self._turn = threading.RLock()
        self._answer()
        self.observe(self._follow, INPUTS)
        self.on_msg(self._receive)

    @property
    def problem(self) -> Problem:
        """The problem on show."""
        if not self.points:
            raise InputError("there are no points. Add some.")
        if self.kernel not in self._kernels:
            raise InputError(f"kernel must be one of {list(self._kernels)}, but it is {self.kernel!r}.")
        kernel = RBF(self.gamma) if self.kernel == "rbf" else self._kernels[self.kernel]
        if self.kernel == "polynomial":
            kernel = replace(kernel, degree=self.degree)
        first = self._first
        X, signs, weights = np.hsplit(np.array(self.points), [2, 3])
        if first.feature_names:
            X = pd.DataFrame(X, columns=first.feature_names)
        given = self._arguments | {
            "X": X,
            "kernel": kernel,
            "sample_weight": weights.ravel(),
            "C": self.C,
            "nu": self.nu,
        }
        if isinstance(first, Classification):
            given["y"] = first.classes[1 * (signs.ravel() > 0)]
        model: Callable[..., Problem] = type(first) if self.hard is None else HardMargin if self.hard else SoftMargin
        return model(**{name: given[name] for name in inspect.signature(model).parameters if name in given})

    @property
    def solution(self) -> Solution:
        """The certified solution on show. If there is none, this raises the error that says why."""
        if isinstance(self._outcome, Exception):
            raise self._outcome
        return self._outcome

    def _inputs(self) -> dict[str, object]:
        return {name: getattr(self, name) for name in INPUTS}

    def _follow(self, change: object) -> None:
        with self._turn:
            if not self._is_receiving:
                self._answer()

    def _receive(self, widget: object, request: dict[str, Data], buffers: object) -> None:
        """One request may change several inputs. It always gets one frame, because the browser waits for it."""
        with self._turn:
            self._is_receiving = True
            try:
                for name in request["inputs"].keys() & INPUTS:
                    setattr(self, name, request["inputs"][name])
            finally:
                self._is_receiving = False
                self._answer(request["sender"])

    def _answer(self, sender: object = None) -> None:
        inputs = self._inputs()
        points = np.reshape([point[:2] for point in self.points if np.isfinite(point).all()], (-1, 2))
        if (points != points.clip(*self._view)).any():
            self._view = _view_of(points)
        low, high = self._view
        self._outcome: Solution | Exception
        try:
            self._outcome = solve(self.problem, time_limit=SECONDS)
            frame = _frame_of(self._outcome, low, high)
        except Exception as error:  # a user's own model may raise anything, and Jupyter would show none of it
            self._outcome = error
            frame = {"message": self._message(error)}
        view = {"low": low.tolist(), "high": high.tolist(), "size": SIZE.tolist(), "ticks": [*map(_ticks, low, high)]}
        count = self.frame.get("number", 0) + 1
        self.frame = frame | {"view": view, "inputs": inputs, "number": count, "for": sender}

    def _message(self, error: Exception) -> str:
        """Why there is no answer, and which of the controls may bring one."""
        if not self.points:
            return "There are no points: add some."
        if isinstance(self._first, Classification):
            totals = [sum(weight for *_, sign, weight in self.points if side * sign > 0) for side in (1, -1)]
            if not min(totals):
                return f"Both classes are needed: add a point of {groups(self._first)[totals.index(0)].label}."
            most = 2 * min(totals) / sum(totals)
            if isinstance(self._first, NuClassification) and self.nu and self.nu > most:
                return f"The smaller class has too few points for this ν: add some, or lower ν below {most:.3g}."
        if isinstance(error, ZeroMarginError):
            return "At this ν the margin has no width: raise ν, move a point or choose another kernel."
        softer = "untick “hard margin” or " * bool(self.hard)
        if isinstance(error, NotSeparableError):
            return f"This kernel cannot separate the classes, so there is no hard margin: {softer}move a point."
        if isinstance(error, IndefiniteKernelError):
            return "On these points the kernel is indefinite, so there is no dual: choose another kernel."
        if isinstance(error, InputError) and error.cause == "overflow":
            return "On these points the kernel overflows: lower the degree, or choose another kernel."
        if isinstance(error, NotCertifiedError):
            softer = softer or "lower C or " * (self.C is not None)
            kernel = {"rbf": "raise γ", "polynomial": "lower the degree"}.get(self.kernel, "move a point")
            return f"No answer could be proved optimal here: {softer}{kernel}."
        return f"{type(error).__name__}: {error}"

    def _repr_mimebundle_(self, **options: object) -> tuple[dict[str, object], dict[str, object]]:
        """Where widgets cannot run, a still picture is shown."""
        data, metadata = super()._repr_mimebundle_(**options)
        if isinstance(self._outcome, Solution):
            figure = Figure(figsize=(8, 5), dpi=80, layout="compressed")
            boundary(self._outcome, ax=figure.add_subplot())
            figure.suptitle("In a running notebook, these points can be moved", fontsize="medium", style="italic")
            figure.savefig(file := io.BytesIO(), format="png", bbox_inches="tight")
            data["image/png"] = base64.b64encode(file.getvalue()).decode()
        return data, metadata

    def __repr__(self) -> str:
        return f"<Playground of {len(self.points)} points: it shows in a running notebook>"


def _arguments_of(problem: Problem) -> dict[str, object]:
    """What its constructor was given, so that the same model can be made on other points."""
    known = {"positive": problem.classes.tolist()[1]} if isinstance(problem, Classification) else {}
    for name in inspect.signature(type(problem)).parameters:
        if hasattr(problem, name):
            known.setdefault(name, getattr(problem, name))
        elif name not in (*known, "C"):  # a model need not have a C
            raise InputError(
                f"the playground makes a new {type(problem).__name__} for every change, so each argument of its "
                f"constructor must be an attribute too, but {name!r} is not. Keep it as self.{name}."
            )
    return known


def _view_of(points: Floats) -> tuple[Floats, Floats]:
    """The lower and the upper corner of the box of the plane that shows these points."""
    low, high = box(points)
    scales = (high - low) / SIZE
    if max(scales) <= MOST_STRETCH * min(scales):
        scales[:] = max(scales)
    sides = ROOM * scales * SIZE
    return (low + high - sides) / 2, (low + high + sides) / 2


def _ticks(low: float, high: float) -> list[tuple[float, str]]:
    values = MaxNLocator(7, steps=[1, 2, 5, 10]).tick_values(low, high)
    return [(float(value), number(value, 12)) for value in values if low < value < high]


def _frame_of(solution: Solution, low: Floats, high: Floats) -> dict[str, object]:
    """A solution as the numbers and SVG paths that the browser draws. In SVG, y runs downwards."""
    fit = Subject("playground", solution).fit()
    f = on_grid(fit.function, low, high, GRID_LINES, GRID_SECONDS)[2]
    across, down = np.linspace(0, SIZE, len(f)).T
    curves: Data = contour_generator(across, down, f[::-1], line_type="Separate", fill_type="OuterOffset")
    outlines = [
        line for area, ends in zip(*curves.filled(0, np.inf), strict=True) for line in np.split(area, ends[1:-1])
    ]
    certificate = solution.certificate
    facts = {
        "primal objective": f"{certificate.primal_objective:.9g}",
        "dual objective": f"{certificate.dual_objective:.9g}",
        "certificate": certificate.summary,
    }
    if levels := fit.margin_levels:
        width = 2 * levels[-1]
        facts[f"margin, {number(width)}/‖w‖"] = "∞, as w = 0" if fit.is_flat else number(width / fit.norm)
    cap = fit.charge.price * fit.charge.slopes[1] if fit.charge else np.inf
    return {
        "positive": _path(outlines),
        "boundary": _path(curves.lines(0)),
        "margins": _path(line for level in levels for line in curves.lines(-level) + curves.lines(level)),
        "categories": fit.categories.tolist(),
        "alpha": None if fit.alpha is None else fit.alpha.tolist(),
        "cap": cap if cap < np.inf and all(fit.weights == 1) else None,
        "ranges": category_ranges(fit),
        "facts": facts,
    }


def _path(lines: Iterable[Floats]) -> str:
    return "".join("M" + " ".join(map(str, line.round(1).ravel().tolist())) for line in lines)
