"""`svmqp demo`: a problem small enough to solve by hand, then real data."""

from __future__ import annotations

from argparse import Namespace

import numpy as np
from sklearn.datasets import load_iris

from svmqp import kernels
from svmqp.cli.checking import check
from svmqp.cli.files import Dataset
from svmqp.cli.files.dataset import Places
from svmqp.cli.outcome import Outcome, Status

INTRODUCTION = "Each problem is solved twice, as a primal and as a dual. Both must match the certified optimum."
NEXT_STEP = "Try your own data: svmqp check FILE"


def run(options: Namespace) -> Outcome:
    outcomes = [
        check("Three points", _three_points(), kernels.Linear(), None, options),
        check("Iris flowers", _two_irises(), kernels.RBF(gamma=0.5), 1.0, options),
    ]
    leading = next((outcome for outcome in outcomes if outcome.status != Status.AGREES), outcomes[0])
    record = leading.record | {"checks": [outcome.record for outcome in outcomes]}
    report = "\n\n".join([INTRODUCTION, *(outcome.report for outcome in outcomes), NEXT_STEP])
    return Outcome(leading.status, record, report, leading.error)


def _three_points() -> Dataset:
    note = "(3, 3) and (4, 3) against (1, 1). By hand: α = (1/4, 0, 1/4), w = (1/2, 1/2), b = −2."
    return Dataset(np.array([[3, 3], [4, 3], [1, 1]]), np.array([1, 1, -1]), Places(np.arange(1, 4), "row"), (note,))


def _two_irises() -> Dataset:
    iris = load_iris()
    rows = np.flatnonzero(iris.target > 0)
    note = "The two species that overlap, from the copy that ships with scikit-learn."
    return Dataset(iris.data[rows], iris.target_names[iris.target[rows]], Places(rows + 1, "row"), (note,))
