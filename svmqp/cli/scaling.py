"""--standardize: each feature with mean 0 and standard deviation 1."""

from __future__ import annotations

from dataclasses import replace

from scipy import sparse

from svmqp import kernels
from svmqp.cli.files import Dataset
from svmqp.errors import InputError, TooLargeError
from svmqp.inputs import dense

# Centring fills in a sparse matrix's zeros. This many values take 160 MB.
MOST_CENTRED = 20_000_000


def standardized(data: Dataset, kernel: kernels.Kernel) -> Dataset:
    from sklearn.preprocessing import StandardScaler

    if kernel.takes_gram:
        raise InputError("--standardize is for features, but --kernel precomputed reads kernel values. Leave it out.")
    size = data.X.shape[0] * data.X.shape[1]
    if not sparse.issparse(data.X) or size <= MOST_CENTRED:
        X = StandardScaler().fit_transform(dense(data.X))
        note = "Standardised each feature to mean 0 and standard deviation 1. w and b are in those units."
    elif isinstance(kernel, kernels.Linear | kernels.RBF):
        X = StandardScaler(with_mean=False).fit_transform(data.X)
        note = "Standardised each feature to standard deviation 1, and kept it sparse: centring would change only b."
    else:
        raise TooLargeError(
            f"centred, the sparse features would be {size:,} values, and the limit is {MOST_CENTRED:,}. Leave out "
            "--standardize, or use --kernel linear or rbf with no --clip, which need no centring."
        )
    return replace(data, X=X, notes=(*data.notes, note))
