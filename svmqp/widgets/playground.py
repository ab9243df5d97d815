"""`playground`: points to drag, with a certified solve after every change."""

from __future__ import annotations

from importlib.util import find_spec
from typing import TYPE_CHECKING

import numpy as np

from svmqp.errors import InputError, TooLargeError
from svmqp.plots.subjects import Model, Subject
from svmqp.problems import Problem, SoftMargin

if TYPE_CHECKING:
    from svmqp.widgets.widget import Playground

# More points than this cannot be told apart or solved for between two frames.
MOST_POINTS = 300


def playground(problem: Model | None = None) -> Playground:
    """A notebook widget: drag, add and remove points, change C and the kernel, and watch the optimum follow.

    `problem` is a two-class or one-class model on two features. The widget's `problem` and `solution` are the
    ones on show.
    """
    if find_spec("anywidget") is None:
        raise ModuleNotFoundError(
            'the playground needs anywidget. Run pip install ".[playground]" in the project\'s folder, or '
            "pip install anywidget, and restart Jupyter.",
            name="anywidget",
        )
    from svmqp.widgets.widget import Playground

    return Playground(_two_clouds() if problem is None else _checked(problem))


def _two_clouds() -> Problem:
    y = np.repeat([1, -1], 10)
    return SoftMargin(np.random.default_rng(4).normal(size=(20, 2)) + np.outer(y, [1.2, 0.8]), y)


def _checked(model: Model) -> Problem:
    subject = Subject("playground", model)
    subject.refuse_regression()
    subject.require_one_function()
    problem = subject.problem
    if subject.is_extension:
        raise InputError("an extended formulation is tied to its points, so they cannot move. Use plots.boundary.")
    if problem.kernel.takes_gram:
        raise InputError("a precomputed kernel has no points to move. Give the features and a kernel instead.")
    if problem.X.shape[1] != 2:
        raise InputError(f"the playground needs two features, but X has {problem.X.shape[1]}. Choose two columns.")
    if problem.size > MOST_POINTS:
        raise TooLargeError(
            f"the playground takes up to {MOST_POINTS} points, and this problem has {problem.size:,}. "
            "Use a sample, or plots.boundary.",
            size=problem.size,
            limit=MOST_POINTS,
            unit="rows",
        )
    return problem
