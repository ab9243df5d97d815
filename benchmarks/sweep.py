"""Every feature through every interface, small and large, on awkward inputs."""

import contextlib
import io
import tempfile
import time
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd
from scipy.io import savemat
from sklearn import svm

import svmqp
from benchmarks.contest import row, timed
from benchmarks.datasets import Datasets, mixed, text
from svmqp import SoftMargin, kernels, losses
from svmqp.teaching.exercises import MOST_SHEETS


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

    with contextlib.redirect_stdout(io.StringIO()) as report, contextlib.redirect_stderr(report):
        if main(list(map(str, arguments))):
            raise RuntimeError(report.getvalue())


def _solving(X: np.ndarray, y: np.ndarray) -> dict[str, Callable]:
    rbf, t = kernels.RBF(), np.sin(X[:, 0]) + X[:, 1] / 2 + y
    three_classes = y + (X[:, 0] > 1)
    problems = {
        "RBF": SoftMargin(X, y, kernel=rbf),
        "pinball loss": SoftMargin(X, y, loss=losses.Pinball()),
        "Huber hinge, RBF": SoftMargin(X, y, kernel=rbf, loss=losses.HuberHinge()),
        "quantile loss, RBF": svmqp.LossRegression(X, t, losses.Quantile(0.9), kernel=rbf),
        "SVDD, RBF": svmqp.SVDD(X, nu=0.1, kernel=rbf),
        "SparseMargin": svmqp.SparseMargin(X, y),
        "RobustMargin": svmqp.RobustMargin(X, y),
        "CrammerSinger": svmqp.CrammerSinger(X, three_classes),
    }
    return {f"solve, {name}": partial(svmqp.solve, problem) for name, problem in problems.items()} | {
        "Classifier(SparseMargin)": partial(svmqp.estimators.Classifier(svmqp.SparseMargin).fit, X, three_classes),
        "solve_exactly": partial(svmqp.solve_exactly, SoftMargin(X, y)),
        "regularization_path": partial(svmqp.regularization_path, SoftMargin(X, y), C_max=10),
    }


def _checking(X: np.ndarray, y: np.ndarray) -> dict[str, Callable]:
    linear, rbf = SoftMargin(X, y), SoftMargin(X, y, kernel=kernels.RBF())
    solution, model = svmqp.solve(rbf), svmqp.estimators.SVC().fit(X, y)
    primal, dual = linear.primal(), linear.dual()
    return {
        "kkt_table": solution.kkt_table,
        "certify": lambda: svmqp.certify(rbf, solution.alpha),
        "cross_check, linear": lambda: svmqp.cross_check(linear),
        "cross_check, RBF": lambda: svmqp.cross_check(rbf),
        "cross_check, dual=": lambda: svmqp.cross_check(
            primal.cvxpy, dual=dual.cvxpy, multipliers={primal.margin: dual.alpha}
        ),
        "dualize and solve": lambda: svmqp.solve(svmqp.dualize(primal)),
        "audit": partial(svmqp.audit, model.to_sklearn(), X, y),
    }


def _choosing(X: np.ndarray, y: np.ndarray) -> dict[str, Callable]:
    linear, rbf = SoftMargin(X, y), SoftMargin(X, y, kernel=kernels.RBF())
    grid = {"C": [0.1, 1], "gamma": [0.1, 1], "cv": 3}
    return {
        "compare": lambda: svmqp.compare([linear], progress=False),
        "compare, cv=5": lambda: svmqp.compare([linear], formulations="dual", solvers="clarabel", cv=5, progress=False),
        "leave_one_out, RBF": lambda: svmqp.leave_one_out(rbf),
        "tune, 12 fits": lambda: svmqp.tune(rbf, **grid),
        "SVCCV, 12 fits": lambda: svmqp.estimators.SVCCV(**grid).fit(X, y),
    }


def _files(X: np.ndarray, y: np.ndarray, folder: Path) -> dict[str, Callable]:
    table = pd.DataFrame({"u": X[:, 0], "v": X[:, 1], "class": y})
    table.to_csv(folder / "data.csv", index=False)
    table.to_excel(folder / "data.xlsx", index=False)
    attributes = "@attribute u real\n@attribute v real\n@attribute class {0,1}"
    (folder / "data.arff").write_text(f"@relation data\n{attributes}\n@data\n{table.to_csv(index=False, header=False)}")
    savemat(folder / "data.mat", {"X": X, "y": y})
    np.savez(folder / "data.npz", X=X, y=y)
    model = svmqp.estimators.SVC().fit(X, y)

    def through_libsvm() -> None:
        svmqp.estimators.save_libsvm(model, folder / "model")
        svmqp.estimators.load_libsvm(folder / "model")

    checks = {f"svmqp check {file.name}": partial(_command, "check", file) for file in sorted(folder.glob("data.*"))}
    return checks | {"save_libsvm and load_libsvm": through_libsvm, "to_sklearn": model.to_sklearn}


def _showing(X: np.ndarray, y: np.ndarray) -> dict[str, Callable]:
    linear, rbf = SoftMargin(X, y), SoftMargin(X, y, kernel=kernels.RBF())
    solution = svmqp.solve(rbf)
    subjects = {"boundary": solution, "multipliers": solution, "duality": rbf, "lift": linear, "hulls": linear}
    homework = {"class_set, one sheet a row": lambda: svmqp.class_set(len(X), seed=1).sheets.to_latex()}
    return {
        "derive": lambda: svmqp.derive(linear).to_markdown(),
        "smo_steps": lambda: svmqp.smo_steps(SoftMargin(X.round(1), y)).to_latex(),
        **(homework if len(X) <= MOST_SHEETS else {}),
        **{f"plots.{name}": partial(_drawn, getattr(svmqp.plots, name), s) for name, s in subjects.items()},
    }


def _seconds(rows: int) -> Iterator[tuple[str, float]]:
    X, y = mixed(rows, 2, seed=7)
    with tempfile.TemporaryDirectory() as folder:
        jobs = _solving(X, y) | _checking(X, y) | _choosing(X, y) | _files(X, y, Path(folder)) | _showing(X, y)
        for name, job in jobs.items():
            began = time.perf_counter()
            with contextlib.suppress(svmqp.TooLargeError):
                job()
                yield name, time.perf_counter() - began


def features(datasets: Datasets) -> list[dict]:
    """seconds for one run of each feature, by rows (always generated; blank: refused as too large)"""
    table: dict[str, dict] = {}
    list(_seconds(400))  # imports, and compilation of the engines, which start above 300 rows
    for rows in (20, 200, 2000, 20_000):
        for name, seconds in _seconds(rows):
            table.setdefault(name, {"case": name})[rows] = seconds
    return list(table.values())
