"""Each loss with an RBF kernel, beside the hinge or the tube, and least squares beside scikit-learn's KernelRidge."""

from collections.abc import Iterator
from functools import partial
from itertools import product
from typing import Any

import numpy as np
from sklearn.kernel_ridge import KernelRidge

from benchmarks.contest import row, timed
from benchmarks.datasets import Datasets
from benchmarks.fitting import scale
from svmqp import LossRegression, SoftMargin, kernels, losses, solve

HINGE, SQUARED_HINGE, HUBER, QUANTILE = losses.Hinge(), losses.SquaredHinge(), losses.Huber(1), losses.Quantile(0.9)
CLASSIFICATION = SoftMargin, [HINGE, losses.Pinball(0.3), losses.HuberHinge(0.5), SQUARED_HINGE, HINGE + SQUARED_HINGE]
REGRESSION = LossRegression, [losses.EpsilonInsensitive(0.1), QUANTILE, HUBER, HUBER + QUANTILE]
# KernelRidge holds the whole matrix, and more than one copy of it.
RIDGE_ROWS = 2000, 8000


def _fit(model: Any, X: Any, y: Any, loss: losses.Loss, **settings: Any) -> None:
    solve(model(X, y, loss=loss, kernel=kernels.RBF(scale(X)), **settings))


def kernel_losses(datasets: Datasets) -> Iterator[dict]:
    """RBF fits at C = 1; the peer is the first loss on the same data, or KernelRidge"""
    for name, (model, each) in (("spam", CLASSIFICATION), ("magic", CLASSIFICATION), ("housing", REGRESSION)):
        X, y = datasets[name]
        first, *others = (timed(partial(_fit, model, X, y, loss))[0] for loss in each)
        for loss, seconds in zip(each[1:], others, strict=True):
            yield row(f"{name}, {loss}", seconds, {"peer": first})
    for count, C in product(RIDGE_ROWS, (1, 1000)):
        rows = np.random.default_rng(0).permutation(len(y))[:count]
        ours = timed(partial(_fit, LossRegression, X[rows], y[rows], losses.Squared(), C=C, intercept=False))[0]
        ridge = KernelRidge(alpha=0.5 / C, kernel="rbf", gamma=scale(X[rows]))
        theirs = timed(partial(ridge.fit, X[rows], y[rows]))[0]
        yield row(f"housing, {count} rows, Squared(), C = {C}", ours, {"peer": theirs})
