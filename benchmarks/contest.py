"""Timing, the peers, and their true gaps."""

import logging
import time
import warnings
from collections.abc import Callable
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import svm

import svmqp

# A run is repeated, and its best time kept, until it has had this many seconds or this many turns.
ENOUGH_SECONDS, MOST_TURNS = 1.5, 50


def timed(run: Callable[[], Any]) -> tuple[float, Any]:
    """The best time and the last result. A first turn that may include compilation never stands alone."""
    times: list[float] = []
    time.sleep(0.2)  # the last contestant's idle threads stop spinning
    while len(times) < MOST_TURNS and (sum(times) < ENOUGH_SECONDS or (len(times) < 2 and times[0] < 10)):
        began = time.perf_counter()
        with warnings.catch_warnings(action="ignore"):
            result = run()
        times.append(time.perf_counter() - began)
    return min(times), result


def peer_libraries() -> dict[str, Any]:
    try:
        from sklearnex import svm as onedal
    except ImportError:
        return {"LIBSVM": svm}
    logging.getLogger("sklearnex").setLevel(logging.ERROR)
    return {"LIBSVM": svm, "oneDAL": onedal}


def formats(X: Any) -> list:
    """The forms in which a peer may prefer the data."""
    if sparse.issparse(X):
        return [sparse.csr_matrix(X)]
    return [X, sparse.csr_matrix(X)] if np.count_nonzero(X) < X.size / 4 else [X]


def fit_peers(model: str, X: Any, y: Any, **settings: Any) -> dict[str, tuple[float, Any, Any]]:
    """For each library that has this model: its best time over the formats, the fit, and the format."""
    results = {}
    for name, library in peer_libraries().items():
        if hasattr(library, model):
            make, tries = getattr(library, model), formats(X)
            # LIBSVM is several times slower on mostly-zero data in dense form, so that is not tried.
            runs = [
                (*timed(lambda data=data, make=make: make(cache_size=1000, **settings).fit(data, y)), data)
                for data in (tries[-1:] if name == "LIBSVM" else tries)
            ]
            results[name] = min(runs, key=lambda run: run[0])
    return results


def true_gap(problem: Any, model: Any) -> float:
    """The relative gap of a fitted peer's own multipliers and intercept."""
    coef = np.zeros(problem.size)
    coef[model.support_] = sparse.csr_array(model.dual_coef_).toarray()[0]
    return svmqp.certify(problem, dual_coef=coef, b=float(np.ravel(model.intercept_)[0])).gap


def row(case: str, ours: float, peers: dict[str, float], **more: Any) -> dict[str, Any]:
    return {"case": case, "svmqp": ours, **peers, "ratio": min(peers.values()) / ours, **more}


def with_mean(rows: list[dict[str, Any]]) -> list[dict[str, Any]]:
    return [*rows, {"case": "geometric mean", "ratio": float(np.exp(np.mean([np.log(r["ratio"]) for r in rows])))}]
