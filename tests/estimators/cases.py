"""Small seeded data, and scikit-learn's estimator of the same name."""

import numpy as np
from scipy import sparse
from sklearn import svm

from svmqp.estimators import SVC, SVR, NuSVC, NuSVR, OneClassSVM

ALL = [SVC, NuSVC, SVR, NuSVR, OneClassSVM]
CLASSIFIERS = [SVC, NuSVC]


def blobs(classes=3, rows=60, width=4, seed=0, spread=1.0):
    random = np.random.default_rng(seed)
    y = random.permutation(np.arange(rows) % classes)
    return 1 + random.normal(size=(classes, width))[y] + spread * random.normal(size=(rows, width)), y


def data_for(kind, classes=3, **settings):
    X, y = blobs(classes, **settings)
    return (X, y) if kind in CLASSIFIERS else (X, np.sin(X[:, 0]) + X[:, 1] / 2 + y)


def peer(model):
    settings = {name: value for name, value in model.get_params().items() if name not in ("multiclass", "n_jobs")}
    return getattr(svm, type(model).__name__)(**settings | {"tol": 1e-10})


def values(model, X):
    return getattr(model, "decision_function", model.predict)(X)


def plain(array):
    return array.toarray() if sparse.issparse(array) else np.asarray(array)
