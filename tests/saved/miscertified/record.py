"""Estimators that 0.1.0 and 0.2.0 called certified, though they predicted by another function.

Each file was made by running this script in a checkout of that release: `python record.py 0.1.0.pickle`.
"""

import pickle
import sys
from pathlib import Path

import numpy as np
from sklearn.datasets import load_breast_cancer

from svmqp import estimators, kernels
from svmqp.estimators import SVC, SVR

if __name__ == "__main__":
    random = np.random.default_rng(0)
    years = np.arange(1950.0, 2020)[:, None]
    trend = np.sin((years[:, 0] - 1950) / 12) + 0.2 * random.normal(size=70)
    X = random.normal(size=(40, 2))
    cancer, diagnosis = (part[::4] for part in load_breast_cancer(return_X_y=True))
    K = cancer.astype(np.float32) @ cancer.astype(np.float32).T
    models = {
        "years": SVC(kernel="poly", gamma="auto", coef0=1).fit(years, trend > 0),
        "float32": SVC(kernel="precomputed", C=10).fit(K, diagnosis),
        "scale": SVC(kernel=kernels.RBF(), C=100).fit(X, X[:, 0] > 0),
        "huge target": SVR().fit(X, np.r_[1e20, X[1:, 0]]),
    }
    if hasattr(estimators, "SVCCV"):
        models["search"] = estimators.SVCCV(C=[10], kernel="precomputed", cv=2).fit(K, diagnosis)
    Path(sys.argv[1]).write_bytes(pickle.dumps(models, protocol=4))
