"""`load_libsvm`."""

from __future__ import annotations

import os
from dataclasses import dataclass
from numbers import Integral
from pathlib import Path
from typing import Any

import numpy as np
from scipy import sparse

from svmqp.errors import InputError
from svmqp.estimators.checks import check_parameters
from svmqp.estimators.libsvm.contents import ESTIMATORS, KERNELS
from svmqp.estimators.libsvm.parsing import ModelFile
from svmqp.estimators.prediction import sparse_container
from svmqp.inputs import MOST_COLUMNS, Floats, Indices, Matrix
from svmqp.kernels import Kernel
from svmqp.kernels.named import choose_kernel

# What training used and a file does not record.
UNRECORDED = ("C", "nu", "epsilon", "class_weight")
# Support vectors stay sparse if they have more cells than this, and most of those are 0.
DENSE_CELLS = 10_000_000


@dataclass(frozen=True, eq=False)
class Stored:
    """A file's model in an estimator's terms. `support` is known only with a precomputed kernel."""

    kernel: Kernel
    gamma: float
    width: int
    takes_wider: bool
    vectors: Matrix
    support: Indices | None
    counts: Indices
    dual_coef: Floats
    intercept: Floats
    classes: Indices
    ranks: Indices
    sigmoids: Floats | None


def load_libsvm(
    path: str | os.PathLike[str], *, n_features: int | None = None, zero_based: bool = False, **parameters: Any
) -> Any:
    """The estimator that a LIBSVM model file holds. It predicts as svm-predict does, and has no certificates.

    A file records no `C`, `nu`, `epsilon` or `class_weight`. They are None unless given here, and `audit` then
    recovers them. Nor does it record the number of columns, so without `n_features` wider points are accepted too.
    Indices count from 1, unless the file uses index 0 or `zero_based` is set.
    """
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"path must be a file's name, but got {type(path).__name__}.")
    try:
        file = ModelFile(os.fspath(path), Path(path).read_text(encoding="utf-8-sig"))
    except UnicodeDecodeError:
        raise InputError(f"{path} is not plain text, as a LIBSVM model is. Unpack it, or save it as UTF-8.") from None
    stored, kind = _stored(file, n_features, zero_based), ESTIMATORS[file.kind]
    unrecorded = [name for name in UNRECORDED if name in kind().get_params()]
    if stray := [name for name in parameters if name not in unrecorded]:
        raise InputError(f"a {file.kind} file leaves only {' and '.join(unrecorded)} to be given, not {stray[0]}.")
    settings = {"kernel": KERNELS[file.kernel][0], **file.settings}
    if stored.sigmoids is not None:
        settings["probability"] = True
    check_parameters(kind(**settings, **parameters))
    model = kind(**settings, **dict.fromkeys(unrecorded) | parameters)
    model._adopt(stored)
    return model


def _stored(file: ModelFile, n_features: int | None, zero_based: bool) -> Stored:
    order = np.argsort(file.contents.labels)
    contents = file.contents.reordered(order) if len(order) else file.contents
    settings: dict[str, Any] = {"gamma": 0.0, "degree": 3, "coef0": 0.0} | file.settings
    kernel = choose_kernel(KERNELS[file.kernel][0], settings["gamma"], settings["degree"], settings["coef0"])
    vectors, support = contents.vectors, None
    if kernel.takes_gram:
        support = vectors.data.astype(np.intp) - 1
        width, vectors = _width(int(support.max(initial=0)) + 1, n_features), np.empty((0, 0))
    else:
        # Indices count from 1, unless the data's did from 0, which svm-train passes on.
        columns = vectors.indices - (0 if zero_based or 0 in vectors.indices else 1)
        width = _width(int(columns.max(initial=0)) + 1, n_features)
        vectors = sparse.csr_array((vectors.data, columns, vectors.indptr), shape=(vectors.shape[0], width))
        is_large = vectors.shape[0] * width > max(DENSE_CELLS, 2 * vectors.nnz)
        vectors = sparse_container(vectors) if is_large else vectors.toarray()
    sign = -1 if len(order) == 2 else 1  # an estimator of two classes has the second as +1
    return Stored(
        kernel=kernel,
        gamma=settings["gamma"],
        width=width,
        takes_wider=n_features is None,
        vectors=vectors,
        support=support,
        counts=contents.counts,
        dual_coef=sign * contents.coef + 0.0,
        intercept=-sign * contents.rho + 0.0,
        classes=contents.labels,
        ranks=order,
        sigmoids=contents.sigmoids,
    )


def _width(used: int, n_features: Any) -> int:
    if n_features is not None and not (isinstance(n_features, Integral) and used <= int(n_features) <= MOST_COLUMNS):
        raise InputError(f"n_features must be a whole number of at least {used}, as the file uses, not {n_features!r}.")
    return int(n_features or used)
