"""The playground's state. The browser asks for changes of the inputs, and each is answered with a new frame."""

from __future__ import annotations

import inspect
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd
import traitlets
from anywidget import AnyWidget

from svmqp.errors import InputError, NotSeparableError
from svmqp.inputs import dense
from svmqp.kernels import RBF, Kernel, Linear, Polynomial
from svmqp.pipeline import solve
from svmqp.pipeline.solution import Solution
from svmqp.plots.marks import groups
from svmqp.plots.words import feature_name
from svmqp.problems import Classification, HardMargin, Problem, SoftMargin
from svmqp.widgets.frames import View, frame_of
from svmqp.widgets.playground import MOST_POINTS

# A solve that takes longer than this gives way to the next change.
SECONDS = 5
INPUTS = ("points", "C", "nu", "hard", "kernel", "gamma", "degree")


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
        signs = problem.signs if isinstance(problem, Classification) else np.ones(problem.size)
        self._model = type(problem)
        self._arguments = _arguments_of(problem)
        self._classes = problem.classes if isinstance(problem, Classification) else None
        self._columns = problem.feature_names
        self._kernels: dict[str, Any] = {
            "linear": Linear(),
            "polynomial": Polynomial(2, coef0=1),
            "rbf": RBF().resolved(X, problem.sample_weight),
        }
        kernel = next((name for name, k in self._kernels.items() if type(k) is type(problem.kernel)), "as given")
        self._kernels[kernel] = problem.kernel
        self._view = View.round(X)
        has_hard_limit = type(problem) in (HardMargin, SoftMargin) and getattr(problem, "loss", "hinge") == "hinge"
        inputs = {
            "points": np.column_stack([X, signs, problem.sample_weight]).tolist(),
            "C": self._arguments.get("C", 1 if has_hard_limit else None),
            "nu": self._arguments.get("nu"),
            "hard": isinstance(problem, HardMargin) if has_hard_limit else None,
            "kernel": kernel,
            "gamma": self._kernels["rbf"].gamma,
            "degree": self._kernels["polynomial"].degree,
        }
        super().__init__(**inputs)
        self.setting = {
            "start": self._inputs(),
            "kernels": list(self._kernels),
            "classes": [{"name": group.label or "point", "colour": group.colour} for group in groups(problem)],
            "axes": [feature_name(problem.feature_names, column, 2) for column in (0, 1)],
            "most": MOST_POINTS,
        }
        self._is_receiving = False
        self._answer()
        self.observe(self._follow, INPUTS)
        self.on_msg(self._receive)

    @property
    def problem(self) -> Problem:
        """The problem on show."""
        if not self.points:
            raise InputError("there are no points. Click to add some.")
        rows = np.array(self.points)
        X = rows[:, :2] if self._columns is None else pd.DataFrame(rows[:, :2], columns=self._columns)
        given = self._arguments | {"X": X, "kernel": self._chosen_kernel(), "sample_weight": rows[:, 3]}
        given |= {"C": self.C, "nu": self.nu}
        if self._classes is not None:
            given["y"] = self._classes[(rows[:, 2] > 0).astype(np.intp)]
        model: Any = self._model if self.hard is None else HardMargin if self.hard else SoftMargin
        problem: Problem = model(**{name: given[name] for name in inspect.signature(model).parameters if name in given})
        return problem

    @property
    def solution(self) -> Solution:
        """The certified solution on show. If there is none, this raises the error that says why."""
        if isinstance(self._outcome, Exception):
            raise self._outcome
        return self._outcome

    def _chosen_kernel(self) -> Kernel:
        if self.kernel not in self._kernels:
            raise InputError(f"kernel must be one of {list(self._kernels)}, but it is {self.kernel!r}.")
        kernel = self._kernels[self.kernel]
        if self.kernel == "polynomial":
            kernel = replace(kernel, degree=self.degree)
        return RBF(self.gamma) if self.kernel == "rbf" else kernel

    def _inputs(self) -> dict[str, Any]:
        return {name: getattr(self, name) for name in INPUTS}

    def _follow(self, change: object) -> None:
        if not self._is_receiving:
            self._answer()

    def _receive(self, widget: object, request: dict[str, Any], buffers: object) -> None:
        """One request may change several inputs. It always gets one frame, because the browser waits for it."""
        self._is_receiving = True
        try:
            for name in request["inputs"].keys() & INPUTS:
                setattr(self, name, request["inputs"][name])
        finally:
            self._is_receiving = False
            self._answer(request["sender"])

    def _answer(self, sender: str | None = None) -> None:
        self._view = self._view.holding(np.reshape(self.points, (-1, 4))[:, :2])
        self._outcome: Solution | Exception
        try:
            self._outcome = solve(self.problem, time_limit=SECONDS)
            frame = frame_of(self._outcome, self._view)
        except Exception as error:  # a user's own model may raise anything, and Jupyter would show none of it
            self._outcome, frame = error, {"message": _message(error)}
        number = self.frame.get("number", 0) + 1
        self.frame = frame | {"view": self._view.to_json(), "inputs": self._inputs(), "number": number, "for": sender}

    def __repr__(self) -> str:
        return f"<Playground of {len(self.points)} points: it shows in a running notebook>"


def _arguments_of(problem: Problem) -> dict[str, Any]:
    """What its constructor was given, so that the same model can be made on other points."""
    parameters = inspect.signature(type(problem)).parameters
    names = [name for name in parameters if hasattr(problem, name) or name != "C"]  # a model need not have a C
    known = {"positive": problem.classes.tolist()[1]} if isinstance(problem, Classification) else {}
    if missing := [name for name in names if name not in known and not hasattr(problem, name)]:
        raise InputError(
            f"the playground makes a new {type(problem).__name__} for every change, so each argument of its "
            f"constructor must be an attribute too, but {missing[0]!r} is not. Keep it as self.{missing[0]}."
        )
    return {name: getattr(problem, name) for name in names if name not in known} | known


def _message(error: Exception) -> str:
    if isinstance(error, NotSeparableError):
        return "The classes' hulls overlap, so there is no hard margin. Move a point, or allow slack."
    return f"{type(error).__name__}: {error}"
