"""What a model file holds, and the change between its order of the classes and ascending order."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy import sparse

from svmqp.analysis.class_pairs import ClassPairs
from svmqp.estimators.classifiers import SVC, NuSVC
from svmqp.estimators.outliers import OneClassSVM
from svmqp.estimators.regressors import SVR, NuSVR
from svmqp.inputs import Floats, Indices

ESTIMATORS = {"c_svc": SVC, "nu_svc": NuSVC, "one_class": OneClassSVM, "epsilon_svr": SVR, "nu_svr": NuSVR}
# Each kernel's name in a file, with its name in scikit-learn and the lines that go with it.
KERNELS = {
    "linear": ("linear", ()),
    "polynomial": ("poly", ("degree", "gamma", "coef0")),
    "rbf": ("rbf", ("gamma",)),
    "sigmoid": ("sigmoid", ("gamma", "coef0")),
    "precomputed": ("precomputed", ()),
}
# Labels and indices are C's ints.
LARGEST_INTEGER = 2**31 - 1


@dataclass(frozen=True, eq=False)
class Contents:
    """The functions Σ coef · K(vectors, ·) − rho, one for each pair of `labels` with the first as +1.

    The vectors come in runs of `counts`. With a precomputed kernel each is its row's number, from 1, in column 0.
    A model that has no classes has no labels, one run and one function.
    """

    labels: Indices
    counts: Indices
    vectors: sparse.csr_array
    coef: Floats
    rho: Floats
    sigmoids: Floats | None

    def reordered(self, order: Indices) -> Contents:
        """The same model, with the class that stood at order[k] in place k."""
        pairs, places = ClassPairs(len(order)), np.argsort(order)
        codes = np.repeat(np.arange(len(order)), self.counts)
        moved = np.argsort(places[codes], kind="stable")
        first, second = order[pairs.first], order[pairs.second]
        sources, signs = pairs.place(first, second), np.where(first < second, 1.0, -1.0)
        entries = (sparse.diags_array(signs) @ pairs.unpacked(self.coef, codes)[sources][:, moved]).tocoo()
        # When a pair's sides change places, f and the log odds A·f + B both change sign.
        sigmoids = None if self.sigmoids is None else self.sigmoids[:, sources] * [np.ones(len(signs)), signs]
        coef, rho = (
            pairs.packed(entries.data, entries.row, entries.col, places[codes][moved]),
            signs * self.rho[sources],
        )
        return Contents(self.labels[order], self.counts[order], self.vectors[moved], coef, rho, sigmoids)
