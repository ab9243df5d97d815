"""The estimators for the other models, beside the peers'."""

from collections.abc import Iterator
from functools import partial

from sklearn.model_selection import GridSearchCV

from benchmarks.contest import fit_peers, peer_libraries, row, timed
from benchmarks.datasets import Datasets
from svmqp import estimators

CASES = [
    ("SVR", "housing", {}),
    ("SVC", "satellite", {"C": 10}),
    ("SVC", "letters", {"C": 10}),
    ("NuSVC", "magic", {}),
    ("OneClassSVM", "magic", {}),
]


def other_models(datasets: Datasets) -> Iterator[dict]:
    """estimators at their defaults: fit, then predict on the training rows"""
    for model, name, settings in CASES:
        X, y = datasets[name]
        seconds, ours = timed(partial(getattr(estimators, model)(**settings).fit, X, y))
        peers, gap = fit_peers(model, X, y, **settings), max(proof.gap for proof in ours.certificates_)
        yield row(f"{model} on {name}", seconds, {peer: run[0] for peer, run in peers.items()}, **{"our gap": gap})
        times = {peer: timed(partial(run[1].predict, X))[0] for peer, run in peers.items()}
        yield row("predict", timed(partial(ours.predict, X))[0], times)
    grid, spam = {"C": [1, 10, 100], "gamma": [0.003, 0.01, 0.03]}, datasets["spam"]
    libraries = {"svmqp": estimators, **peer_libraries()}
    times = {
        name: timed(partial(GridSearchCV(library.SVC(cache_size=1000), grid, cv=5).fit, *spam))[0]
        for name, library in libraries.items()
    }
    yield row("5-fold grid search on spam", times.pop("svmqp"), times)
