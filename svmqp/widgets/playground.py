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
    """Make a notebook widget in which you move the points, and a certified optimum follows.

    Drag, add, relabel and remove points by mouse or keyboard, and change C, ν and the kernel. Every frame is a new
    solve in Python, shown with its gap and the proven error in w. Where widgets cannot run, the cell shows a still
    picture.

    Parameters
    ----------
    problem
        A two-class or one-class problem on two features, or its Solution. Your own models are included. Its loss,
        weights and labels are kept. The default is a soft margin on two clouds of ten points.

    Returns
    -------
    Playground
        The widget. Its `problem` and `solution` are those on show; if there is no solution, `solution` raises the
        error that says why. Setting `C`, `nu`, `hard`, `kernel` ("linear", "polynomial" or "rbf"), `gamma`, `degree`
        or `points` (a row [x₁, x₂, sign, weight] for each) solves again.

    Raises
    ------
    InputError
        For regression, many classes, a precomputed kernel, an extended formulation, or other than two features.
    TooLargeError
        For more than 300 points.
    ModuleNotFoundError
        Without anywidget, which the `playground` extra installs.

    Examples
    --------
    >>> import svmqp
    >>> widget = svmqp.playground(svmqp.SoftMargin([[3, 3], [4, 3], [1, 1]], [1, 1, -1]))
    >>> widget.C = 0.1
    >>> widget.solution.alpha.round(6).tolist()
    [0.1, 0.0, 0.1]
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
