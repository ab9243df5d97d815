"""Every feature through every interface, small and large, on awkward inputs."""

import contextlib
import io
import tempfile
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
from sklearn import svm

import svmqp
from benchmarks.contest import row, timed
from benchmarks.datasets import Datasets, mixed, text
from svmqp import SoftMargin, kernels


def _awkward(rows: int) -> Iterator[tuple]:
    X, y = mixed(rows, 12, seed=7)
    t, rng = np.sin(X[:, 0]) + X[:, 1] / 2 + y, np.random.default_rng(7)
    yield "default", "SVC", {}, X, y
    yield "linear", "SVC", {"kernel": "linear"}, X, y
    yield "polynomial", "SVC", {"kernel": "poly"}, X, y
    yield "polynomial, degree 5", "SVC", {"kernel": "poly", "degree": 5, "coef0": 1}, X, y
    yield "sigmoid", "SVC", {"kernel": "sigmoid"}, X, y
    yield "precomputed", "SVC", {"kernel": "precomputed"}, kernels.RBF()(X), y
    yield "tiny γ", "SVC", {"gamma": 1e-6}, X, y
    yield "huge γ", "SVC", {"gamma": 1e3}, X, y
    yield "C = 1e4", "SVC", {"C": 1e4}, X, y
    yield "hard margin", "SVC", {"C": np.inf}, X, X[:, 0] + X[:, 1] ** 2 > 1
    yield "1:100 classes", "SVC", {}, X, X[:, 0] + rng.standard_normal(rows) / 2 > 2.6
    yield "many duplicates", "SVC", {}, X[rng.integers(0, rows // 20, rows)], y
    yield "sparse", "SVC", {}, *text(rows, 20_000, 30, skewed=True)
    yield "five classes", "SVC", {}, *mixed(rows, 12, classes=5)
    yield "ν", "NuSVC", {}, X, y
    yield "regression", "SVR", {}, X, t
    yield "linear regression", "SVR", {"kernel": "linear"}, X, t
    yield "ν regression", "NuSVR", {}, X, t
    yield "one class", "OneClassSVM", {"nu": 0.1}, X, None


def estimators(datasets: Datasets) -> Iterator[dict]:
    """each estimator's fit beside scikit-learn's (always generated)"""
    for rows in (300, 2000, 8000):
        for case, model, settings, X, y in _awkward(rows):
            ours = timed(partial(getattr(svmqp.estimators, model)(**settings).fit, X, y))[0]
            finite = {name: 1e10 if value == np.inf else value for name, value in settings.items()}
            theirs = timed(partial(getattr(svm, model)(cache_size=1000, **finite).fit, X, y))[0]
            yield row(f"{case}, {rows}", ours, {"scikit-learn": theirs})


def _drawn(plot: Callable, subject: object) -> None:
    from matplotlib.figure import Figure

    figure = Figure()
    plot(subject, ax=figure.add_subplot(projection="3d" if plot is svmqp.plots.lift else None))
    figure.savefig(io.BytesIO(), format="png")


def _command(*arguments: object) -> None:
    from svmqp.cli import main

    with contextlib.redirect_stdout(io.StringIO()), contextlib.suppress(SystemExit):
        main(list(map(str, arguments)))


def _jobs(rows: int, folder: Path) -> dict[str, Callable]:
    X, y = mixed(rows, 2, seed=7)
    linear, rbf = SoftMargin(X, y), SoftMargin(X, y, kernel=kernels.RBF())
    solution, model, file = svmqp.solve(rbf), svm.SVC().fit(X, y), folder / "table.csv"
    np.savetxt(file, np.column_stack([X, y]), delimiter=",")
    jobs = {
        "solve, RBF": lambda: svmqp.solve(rbf),
        "kkt_table": solution.kkt_table,
        "certify": lambda: svmqp.certify(rbf, solution.alpha),
        "cross_check, linear": lambda: svmqp.cross_check(linear),
        "cross_check, RBF": lambda: svmqp.cross_check(rbf),
        "compare": lambda: svmqp.compare([linear]),
        "audit": lambda: svmqp.audit(model, X, y),
        "solve_exactly": lambda: svmqp.solve_exactly(linear),
        "regularization_path": lambda: svmqp.regularization_path(linear, C_max=10),
        "derive": lambda: svmqp.derive(linear).to_markdown(),
        "svmqp check FILE": partial(_command, "check", file),
    }
    subjects = {"boundary": solution, "multipliers": solution, "duality": rbf, "lift": linear, "hulls": linear}
    return jobs | {f"plots.{name}": partial(_drawn, getattr(svmqp.plots, name), s) for name, s in subjects.items()}


def features(datasets: Datasets) -> list[dict]:
    """seconds for each feature at 20, 200, 2,000 and 20,000 rows (always generated; blank: refused as too large)"""
    table: dict[str, dict] = {}
    with tempfile.TemporaryDirectory() as folder:
        for rows in (20, 200, 2000, 20_000):
            for name, job in _jobs(rows, Path(folder)).items():
                with contextlib.suppress(svmqp.TooLargeError):
                    table.setdefault(name, {"case": name})[rows] = timed(job)[0]
    return list(table.values())
