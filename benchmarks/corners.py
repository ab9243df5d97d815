"""The shapes of problem on which some solver of ours has the most trouble."""

import contextlib
from collections.abc import Iterator
from functools import partial
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import svm
from sklearn.datasets import make_blobs

import svmqp
from benchmarks.contest import row, timed
from benchmarks.datasets import Datasets, indicators, mixed


def word_counts(rows: int, width: int, words: int) -> tuple:
    """Raw counts of words that follow Zipf's law, in texts of varied length, with 10% wrong labels."""
    rng = np.random.default_rng(0)
    owners = np.repeat(np.arange(rows, dtype=np.int32), 5 + rng.geometric(1 / words, rows))
    columns = (width ** rng.random(len(owners)) - 1).astype(np.int32)
    X = sparse.csr_matrix((np.ones(len(owners)), (owners, columns)), (rows, width))
    score = X @ rng.standard_normal(width)
    return X, (score > np.median(score)) ^ (rng.random(rows) < 0.1)


def cases(datasets: Datasets) -> Iterator[tuple]:
    """Each has a name, our estimator's name, its settings, the data, and the peer if that is not its namesake."""
    rng, housing = np.random.default_rng(0), datasets["housing"][0][::27]
    housing = (housing - housing.mean(axis=0)) / housing.std(axis=0)
    yield "one class, polynomial", "OneClassSVM", {"kernel": "poly", "nu": 0.05}, (housing,)
    yield "ν, random labels", "NuSVC", {}, (rng.standard_normal((2000, 2)), rng.random(2000) < 0.5)
    yield "200 blobs", "SVC", {}, make_blobs(2000, centers=200, random_state=0)
    yield "26 classes", "SVC", {"C": 10}, tuple(part[:8000] for part in datasets["letters"])
    yield "no signal, 10% positive", "SVC", {}, (rng.standard_normal((10_000, 2)), rng.random(10_000) < 0.1)
    for name in ("magic", "spam"):
        X, y = datasets[name]
        rows = rng.permutation(len(y))[:4000]
        yield (
            f"C = 2¹⁵, {name}",
            "SVC",
            {"C": 2.0**15, "gamma": 2.0**-5 if name == "magic" else 2.0**-9},
            (X[rows], y[rows]),
        )
    yield "C = 2¹⁵, generated", "SVC", {"C": 2.0**15}, mixed(4000, 4, noise=0.3)
    hinge = partial(svm.LinearSVC, loss="hinge", random_state=0)
    yield "word counts, C = 100", "SVC", {"kernel": "linear", "C": 100}, word_counts(10_000, 20_000, 100), hinge(C=100)
    yield "3,000 × 180", "SVC", {"kernel": "linear"}, indicators(3000, 180, 45, 0.5), hinge()


def to_verdict(estimator: Any, *data: Any) -> str:
    with contextlib.suppress(svmqp.SvmqpError):
        estimator.fit(*data)
        return "certified"
    return "error"


def corners(datasets: Datasets) -> Iterator[dict]:
    """awkward shapes beside scikit-learn's default fit"""
    for case, model, settings, data, *peer in cases(datasets):
        ours, verdict = timed(partial(to_verdict, getattr(svmqp.estimators, model)(**settings), *data))
        theirs = peer[0] if peer else getattr(svm, model)(cache_size=1000, **settings)
        yield row(case, ours, {"scikit-learn": timed(partial(theirs.fit, *data))[0]}, verdict=verdict)
