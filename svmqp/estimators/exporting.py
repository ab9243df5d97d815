"""`to_sklearn`, and every other use of scikit-learn's private parts.

It has no public way to set a model's coefficients, or to check parameters. The tests fail if those parts change.
"""

from __future__ import annotations

import copy
from numbers import Integral
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse
from sklearn import get_config, svm
from sklearn.base import BaseEstimator
from sklearn.multiclass import OneVsRestClassifier
from sklearn.preprocessing import LabelBinarizer
from sklearn.utils._param_validation import Interval, StrOptions, validate_parameter_constraints

from svmqp.errors import InputError
from svmqp.estimators.training import as_input_errors, is_function, take_rows
from svmqp.inputs import Floats, Indices, Matrix, as_matrix, dense
from svmqp.kernels import RBF, Constant, Kernel, Linear, Polynomial, Precomputed, Sigmoid

if TYPE_CHECKING:
    from svmqp.estimators.base import BaseSVM

KERNEL_NAMES: dict[type, str] = {
    Linear: "linear",
    Polynomial: "poly",
    RBF: "rbf",
    Sigmoid: "sigmoid",
    Precomputed: "precomputed",
}
# Read once, as a program may put our classes in their place.
NAMESAKES: dict[str, type[BaseEstimator]] = {name: getattr(svm, name) for name in svm.__all__}
# The parameters that the namesakes lack, are about to drop, or do not check.
OWN_RULES = {
    "multiclass": [StrOptions({"ovo", "ovr"})],
    "n_jobs": [Interval(Integral, None, 0, closed="neither"), Interval(Integral, 0, None, closed="neither"), None],
    "probability": ["boolean", StrOptions({"deprecated"})],
    "epsilon": svm.SVR._parameter_constraints["epsilon"],
}
OWN_DEFAULTS = {"multiclass": "ovo", "n_jobs": None}
# An export's f may differ from the certified one by this share: a tenth of what LIBSVM's own stopping rule allows.
EXPORT_ERROR = 1e-4
# It is tried at about this many support vectors.
TRIED_POINTS = 100


def check_parameters(estimator: BaseEstimator) -> None:
    namesake = _namesake_class(estimator)
    defaults = namesake.__init__.__kwdefaults__ | OWN_DEFAULTS
    # A test takes a microsecond or two for each rule, and a default needs none.
    given = {k: v for k, v in vars(estimator).items() if type(v) is not type(defaults.get(k, ...)) or v != defaults[k]}
    with as_input_errors():
        validate_parameter_constraints(namesake._parameter_constraints | OWN_RULES, given, type(estimator).__name__)


def sparse_container(matrix: Matrix) -> Matrix:
    """The sparse type that scikit-learn is set to return."""
    return (sparse.csr_array if get_config().get("sparse_interface") == "sparray" else sparse.csr_matrix)(matrix)


def kernel_parameters(model: BaseSVM) -> dict[str, object]:
    """A fitted model's kernel in scikit-learn's terms. One that it has no name for stays a function."""
    kernel = model._kernel
    if isinstance(kernel, Constant):
        return {"kernel": "poly", "degree": 1, "gamma": 0.0, "coef0": float(kernel.value)}
    if type(kernel) not in KERNEL_NAMES:
        return {"kernel": kernel}
    kinds = {"degree": int, "gamma": float, "coef0": float}
    numbers = {name: kind(getattr(kernel, name)) for name, kind in kinds.items() if hasattr(kernel, name)}
    return {"kernel": KERNEL_NAMES[type(kernel)], **numbers}


def require_plain_sum(model: BaseSVM, export: str) -> None:
    """scikit-learn and LIBSVM compute Σ dual_coef · K + b in float64, which must then be the certified function."""
    kernel = model._kernel
    if isinstance(kernel, Kernel) and not kernel.is_supplied:
        is_carried = not hasattr(model, "certificates_") or not len(model.support_) or _sum_agrees(model, kernel)
        cause = "that sum cancels in float64. Standardise the features, or lower C"
    else:
        is_carried = not model._predictors
        cause = "its Gram matrix was clipped, or that sum cancels. Compute the kernel in float64, on scaled features"
    if not is_carried:
        raise InputError(
            f"{export} cannot carry this {type(model).__name__}. It would predict by the sum over the support "
            f"vectors, which is not the certified function: {cause}. A pickle keeps the model whole."
        )


def _sum_agrees(model: BaseSVM, kernel: Kernel) -> bool:
    vectors = as_matrix(model.support_vectors_, copy=False)
    points = vectors[:: 1 + vectors.shape[0] // TRIED_POINTS]
    certified = model._values(points, model._functions)
    exported = (model._by_problem() @ kernel.block(vectors, points)).T + model.intercept_
    allowed = EXPORT_ERROR * (abs(certified) + np.median(abs(certified), axis=0)) + 10 * model._tolerance
    return bool((abs(exported - certified) <= allowed).all())


def kernel_model_to_sklearn(model: BaseSVM) -> BaseEstimator:
    require_plain_sum(model, "to_sklearn")
    if getattr(model, "_class_sigmoids", None) is not None:
        raise InputError(
            "scikit-learn's SVC holds a sigmoid for each pair of classes, and this model has one for each class. "
            'Fit it with multiclass="ovo", or with probability=False.'
        )
    if model._width_in_doubt and model.n_features_in_ > model._width_in_doubt:
        raise InputError("this model's file does not say which column is its index 1. Load it with zero_based given.")
    dual_coef = dense(model.dual_coef_)
    if len(model.intercept_) > 1 and model._pairs is None:
        return _one_against_rest(model, dual_coef)
    result = _filled(model, _namesake_class(model), np.arange(dual_coef.shape[1]), dual_coef, model.intercept_)
    return _copied(model, result, "classes_", "class_weight_", "offset_", "n_iter_")


def linear_model_to_sklearn(model: BaseEstimator) -> BaseEstimator:
    return _copied(model, _like(model, _namesake_class(model)), "coef_", "intercept_", "classes_", "n_iter_")


def _one_against_rest(model: BaseSVM, dual_coef: Floats) -> OneVsRestClassifier:
    """Each class's f is held by an SVR. From an SVC in that place, skl2onnx would take −f."""
    if model._is_weightless.any():
        raise InputError("OneVsRestClassifier cannot keep a class of no weight from winning. Drop its rows and refit.")
    result = OneVsRestClassifier(_like(model, _namesake_class(model)))
    result.label_binarizer_ = LabelBinarizer(sparse_output=True).fit(model.classes_)
    result.estimators_ = []
    for coef, b in zip(dual_coef, model.intercept_[:, None], strict=True):
        function = _filled(model, svm.SVR, np.flatnonzero(coef), coef[None, coef != 0], b)
        function.decision_function = function.predict
        if function.kernel == "linear":  # skl2onnx would take its coef_ for that of several targets
            vars(function).update(kernel="poly", degree=1, coef0=0.0, _gamma=1.0)
        result.estimators_.append(function)
    return _copied(model, result, "classes_")


def _filled(
    model: BaseSVM, kind: type[BaseEstimator], kept: Indices, dual_coef: Floats, intercept: Floats
) -> BaseEstimator:
    """A `kind` with the model's support vectors `kept`, and these coefficients."""
    settings = kernel_parameters(model)
    if isinstance(model.kernel, str) and isinstance(model.gamma, str) and settings.get("gamma"):
        del settings["gamma"]  # its rule stays, beside what that gave
    result = _like(model, kind, **settings)
    result.support_ = (model.support_[kept] if hasattr(model, "support_") else kept).astype(np.int32)
    result.shape_fit_ = getattr(model, "shape_fit_", None) or (model.n_features_in_,) * 2
    vectors = np.empty((0, 0))
    if callable(result.kernel):
        # It calls a function on the rows that it was fitted on, and the support vectors stand for those.
        points = model._vectors if is_function(model._kernel) else model.support_vectors_
        result._BaseLibSVM__Xfit = take_rows(points, kept)
        result.support_ = np.arange(len(kept), dtype=np.int32)
        result.shape_fit_ = kept.shape
    elif result.kernel != "precomputed" and len(kept):
        vectors = model.support_vectors_[kept]
    result._sparse = sparse.issparse(vectors)
    result.support_vectors_ = _narrow_indices(vectors) if result._sparse else vectors

    is_classifier = issubclass(kind, svm.SVC | svm.NuSVC)
    counts = model.n_support_ if is_classifier else [len(kept)] * 2
    # Inside, two classes are a pair like any other, with the first as +1.
    sign = -1 if is_classifier and len(counts) == 2 else 1
    container = _with_every_entry if result._sparse else np.array
    result.dual_coef_ = container(dual_coef)
    result._dual_coef_ = container(sign * dual_coef)
    result.intercept_ = intercept.copy()
    result._intercept_ = sign * intercept
    result._n_support = np.array(counts, np.int32)
    result._gamma = model._gamma
    result.class_weight_ = np.ones(len(counts) * is_classifier)
    result.fit_status_ = getattr(model, "fit_status_", 0)
    result._probA = getattr(model, "probA_", np.empty(0))
    result._probB = getattr(model, "probB_", np.empty(0))
    result._effective_probability = bool(len(result._probA))
    return _copied(model, result)


def _with_every_entry(values: Floats) -> Matrix:
    """A sparse matrix that stores its zeros too, as LIBSVM reads the stored values as a full table."""
    matrix = sparse_container(np.ones(values.shape))
    matrix.data = values.flatten()
    return matrix


def _narrow_indices(matrix: Matrix) -> Matrix:
    matrix.indices = matrix.indices.astype(np.int32)
    matrix.indptr = matrix.indptr.astype(np.int32)
    return matrix


def _namesake_class(model: BaseEstimator) -> type[BaseEstimator]:
    return next(NAMESAKES[base.__name__] for base in type(model).__mro__ if base.__name__ in NAMESAKES)


def _like(model: BaseEstimator, kind: type[BaseEstimator], **changes: object) -> BaseEstimator:
    """A `kind` with the model's parameters. One that a file did not record is None, and keeps its default."""
    ours = model.get_params(deep=False) | changes
    return kind(**{name: ours[name] for name in kind().get_params() if ours.get(name) is not None})


def _copied(model: BaseEstimator, result: BaseEstimator, *names: str) -> BaseEstimator:
    """`result`, with the model's columns and those of these attributes that it has."""
    for name in vars(model).keys() & {"n_features_in_", "feature_names_in_", *names}:
        setattr(result, name, copy.deepcopy(getattr(model, name)))
    return result
