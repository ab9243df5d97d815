"""`to_sklearn`: scikit-learn's own estimators, holding our coefficients.

scikit-learn has no public way to set them, so the private attributes that its predictions read are all set here.
"""

from __future__ import annotations

import copy
from typing import Any

import numpy as np
from scipy import sparse
from sklearn import svm
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import LabelBinarizer

from svmqp.errors import InputError
from svmqp.estimators.kernel_choice import is_function, kernel_parameters, take_rows
from svmqp.estimators.prediction import sparse_container
from svmqp.inputs import Floats, Indices, Matrix, dense


def namesake(model: Any, **changes: Any) -> Any:
    """scikit-learn's estimator of the same name, with those of the model's parameters that it has, and its columns."""
    kind = next(getattr(svm, base.__name__) for base in type(model).__mro__ if base.__name__ in svm.__all__)
    ours = model.get_params(deep=False) | changes
    # A parameter that a file did not record is None, and keeps scikit-learn's default.
    result = kind(**{name: ours[name] for name in kind().get_params() if ours.get(name) is not None})
    return _with(result, **_copies(model, "n_features_in_", "feature_names_in_"))


def kernel_model_to_sklearn(model: Any) -> Any:
    if getattr(model, "_class_sigmoids", None) is not None:
        raise InputError(
            "scikit-learn's SVC holds a sigmoid for each pair of classes, and this model has one for each class. "
            'Fit it with multiclass="ovo", or with probability=False.'
        )
    dual_coef, intercept = dense(model.dual_coef_), model.intercept_
    if len(intercept) > 1 and model._pairs() is None:
        return _one_against_rest(model, dual_coef)
    result = _filled(model, np.arange(dual_coef.shape[1]), model.n_support_, dual_coef, intercept)
    return _with(result, **_copies(model, "classes_", "class_weight_", "offset_", "n_iter_"))


def _one_against_rest(model: Any, dual_coef: Floats) -> Any:
    if model._is_weightless.any():
        raise InputError("OneVsRestClassifier cannot keep a class of no weight from winning. Drop its rows and refit.")
    binaries = []
    for coef, b in zip(dual_coef, model.intercept_, strict=True):
        negative, positive = np.flatnonzero(coef < 0), np.flatnonzero(coef > 0)
        kept, counts = np.concatenate([negative, positive]), np.array([len(negative), len(positive)])
        binaries.append(_with(_filled(model, kept, counts, coef[None, kept], np.array([b])), classes_=np.arange(2)))
    return _with(
        OneVsRestClassifier(namesake(model)),
        estimators_=binaries,
        label_binarizer_=LabelBinarizer(sparse_output=True).fit(model.classes_),
        **_copies(model, "classes_", "n_features_in_", "feature_names_in_"),
    )


def _filled(model: Any, kept: Indices, counts: Indices, dual_coef: Floats, intercept: Floats) -> Any:
    """The namesake, with the support vectors `kept`, which come in runs of `counts`."""
    # LIBSVM's sparse code cannot hold a model with no support vectors.
    is_sparse = sparse.issparse(model.support_vectors_) and bool(len(kept))
    settings, fields = kernel_parameters(model), {}
    support = model.support_[kept] if hasattr(model, "support_") else np.arange(len(kept))
    shape = getattr(model, "shape_fit_", None) or (model.n_features_in_,) * 2
    if settings is None:
        # It calls a function on the rows that it was fitted on, and the support vectors stand for those.
        points = model._vectors if is_function(model._kernel) else model.support_vectors_
        fields = {"_BaseLibSVM__Xfit": take_rows(points, kept)}
        settings, support, shape, is_sparse = {"kernel": model._kernel}, np.arange(len(kept)), (len(kept),), False
    if callable(settings["kernel"]) or settings["kernel"] == "precomputed":
        vectors: Matrix = np.empty((0, 0))
    else:
        vectors = _narrow_indices(model.support_vectors_[kept]) if is_sparse else dense(model.support_vectors_[kept])
    sigmoids = getattr(model, "_pair_sigmoids", None)
    sign = -1 if len(counts) == 2 else 1  # inside, two classes are a pair like any other, with the first as +1
    container = _with_every_entry if is_sparse else np.array
    return _with(
        namesake(model, **settings),
        support_=support.astype(np.int32),
        support_vectors_=vectors,
        dual_coef_=container(dual_coef),
        intercept_=intercept.copy(),
        shape_fit_=shape,
        fit_status_=getattr(model, "fit_status_", 0),
        class_weight_=np.ones(len(counts)) if len(counts) > 1 else np.empty(0),
        _dual_coef_=container(sign * dual_coef),
        _intercept_=sign * intercept,
        _n_support=np.resize(counts, max(len(counts), 2)).astype(np.int32),
        _gamma=settings.get("gamma", model._gamma),
        _sparse=is_sparse,
        _probA=np.empty(0) if sigmoids is None else sigmoids[0].copy(),
        _probB=np.empty(0) if sigmoids is None else sigmoids[1].copy(),
        _effective_probability=sigmoids is not None,
        **fields,
    )


def _with_every_entry(values: Floats) -> Matrix:
    """A sparse matrix that stores its zeros too, as LIBSVM reads the stored values as a full table."""
    rows, width = values.shape
    parts = values.flatten(), np.tile(np.arange(width), rows), width * np.arange(rows + 1)
    return _narrow_indices(sparse.csr_array(parts, shape=values.shape))


def _narrow_indices(matrix: Matrix) -> Matrix:
    parts = matrix.data.copy(), matrix.indices.astype(np.int32), matrix.indptr.astype(np.int32)
    return sparse_container(parts, shape=matrix.shape)


def linear_model_to_sklearn(model: Any) -> Any:
    return _with(namesake(model), **_copies(model, "coef_", "intercept_", "classes_", "n_iter_"))


def _copies(model: Any, *names: str) -> dict[str, Any]:
    return {name: copy.deepcopy(getattr(model, name)) for name in names if hasattr(model, name)}


def _with(estimator: Any, **attributes: Any) -> Any:
    for name, value in attributes.items():
        setattr(estimator, name, value)
    return estimator
