"""`save_libsvm`."""

from __future__ import annotations

import os
from collections.abc import Iterable, Iterator
from itertools import pairwise
from numbers import Real
from typing import Any

import numpy as np
from scipy import sparse

from svmqp.errors import InputError
from svmqp.estimators.kernel_choice import kernel_parameters
from svmqp.estimators.libsvm.contents import ESTIMATORS, KERNELS, LARGEST_INTEGER, Contents
from svmqp.inputs import Array, Indices, dense
from svmqp.runtime.files import replacing


def save_libsvm(model: Any, path: str | os.PathLike[str]) -> None:
    """Write a fitted SVC, NuSVC, SVR, NuSVR or OneClassSVM as LIBSVM's model file, with every digit.

    The file at `path` is replaced only once the new one is whole.
    """
    if not isinstance(path, str | os.PathLike):
        raise InputError(f"path must be a file's name, but got {type(path).__name__}. Call save_libsvm(model, path).")
    model = getattr(model, "best_estimator_", model)
    kind = next((name for name, estimator in ESTIMATORS.items() if isinstance(model, estimator)), None)
    if kind is None:
        raise InputError(
            "a LIBSVM file holds one SVC, NuSVC, SVR, NuSVR or OneClassSVM of svmqp.estimators, and nothing before it, "
            f"but got {type(model).__module__.partition('.')[0]}'s {type(model).__name__}. Pass such a model: of a "
            'Pipeline its last step, and for a linear model one with kernel="linear".'
        )
    if not model.__sklearn_is_fitted__():
        raise InputError(f"this {type(model).__name__} is not fitted. Call fit(X, y) first.")
    header, contents = {"svm_type": [kind]} | _kernel_lines(model), _contents(model)
    header |= {"nr_class": [max(len(contents.labels), 2)], "total_sv": [contents.coef.shape[1]], "rho": contents.rho}
    if len(contents.labels):
        sigmoids = {} if contents.sigmoids is None else dict(zip(("probA", "probB"), contents.sigmoids, strict=True))
        header |= {"label": contents.labels, **sigmoids, "nr_sv": contents.counts}
    with replacing(path) as draft, open(draft, "w", encoding="ascii", newline="\n") as file:
        file.writelines(f"{name} {_words(values)}\n" for name, values in header.items())
        file.write("SV\n")
        file.writelines(_vector_lines(contents, header["kernel_type"] == ["precomputed"]))


def _kernel_lines(model: Any) -> dict[str, Any]:
    settings = kernel_parameters(model)
    if settings is None:
        raise InputError(
            f"a LIBSVM file cannot hold the kernel {model._kernel!r}, only a linear, polynomial, RBF, sigmoid or "
            'precomputed one. Fit on its Gram matrix with kernel="precomputed", or pickle the model.'
        )
    name, lines = next((name, lines) for name, (ours, lines) in KERNELS.items() if ours == settings["kernel"])
    settings = {"gamma": model._gamma} | settings
    return {"kernel_type": [name]} | {line: [settings[line]] for line in lines}


def _contents(model: Any) -> Contents:
    coef, rho = dense(model.dual_coef_), -model.intercept_
    vectors = sparse.csr_array(model.support_[:, None] + 1.0 if model._kernel.takes_gram else model.support_vectors_)
    if not hasattr(model, "classes_"):
        return Contents(np.zeros(0, np.intp), model.n_support_, vectors, coef, rho, None)
    if len(model.classes_) == 2:
        coef, rho = -coef, -rho
    elif model._pairs() is None or model._class_sigmoids is not None:
        raise InputError(
            "a LIBSVM file holds a function and a sigmoid for each pair of classes, and this model has them for each "
            'class. Fit it with multiclass="ovo".'
        )
    elif model.break_ties:
        raise InputError("a LIBSVM file cannot ask for break_ties. Call set_params(break_ties=False) first.")
    contents = Contents(_whole_labels(model.classes_), model.n_support_, vectors, coef, rho, model._pair_sigmoids)
    return contents.reordered(np.argsort(model._ranks))


def _whole_labels(classes: Array) -> Indices:
    for label in classes.tolist():
        if not (isinstance(label, Real) and label % 1 == 0 and -LARGEST_INTEGER - 1 <= float(label) <= LARGEST_INTEGER):
            raise InputError(
                f"a LIBSVM file's labels are 32-bit integers, and this model has the label {label!r}. "
                "Fit it on integer labels, such as those of LabelEncoder."
            )
    return classes.astype(np.intp)


def _vector_lines(contents: Contents, is_precomputed: bool) -> Iterator[str]:
    vectors = contents.vectors.sorted_indices()
    width = vectors.shape[1]
    # The format has no line for the number of columns, so the first vector mentions the last one.
    last = [] if width - 1 in vectors.indices else [f"{width}:0"]
    for coef, (start, stop) in zip(contents.coef.T, pairwise(vectors.indptr), strict=True):
        entries = zip(vectors.indices[start:stop].tolist(), vectors.data[start:stop].tolist(), strict=True)
        words = [f"0:{value:.0f}" if is_precomputed else f"{column + 1}:{value!r}" for column, value in entries]
        yield " ".join([_words(coef), *words, *last, "\n"])
        last = []


def _words(values: Iterable[Any]) -> str:
    """Python writes the shortest decimal that reads back as the same float."""
    return " ".join(map(str, np.asarray(values).tolist()))
