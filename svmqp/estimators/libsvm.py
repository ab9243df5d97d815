"""LIBSVM's model files, as svm-train writes them and svm-predict reads them."""

from __future__ import annotations

import os
from collections.abc import Callable, Collection, Iterator
from dataclasses import dataclass
from numbers import Integral, Real
from pathlib import Path
from typing import Any, TypeVar

import numpy as np
from scipy import sparse
from sklearn.base import BaseEstimator

from svmqp.analysis.class_pairs import ClassPairs
from svmqp.errors import InputError, SvmqpError, TooLargeError
from svmqp.estimators.base import BaseSVM
from svmqp.estimators.classifiers import SVC, NuSVC
from svmqp.estimators.exporting import check_parameters, kernel_parameters, require_plain_sum, sparse_container
from svmqp.estimators.outliers import OneClassSVM
from svmqp.estimators.regressors import SVR, NuSVR
from svmqp.estimators.training import takes_gram
from svmqp.inputs import LARGEST_VALUE, MOST_COLUMNS, Array, Floats, Indices, dense
from svmqp.kernels.formulas import choose_kernel
from svmqp.runtime.files import replacing

Value = TypeVar("Value")

ESTIMATORS = {"c_svc": SVC, "nu_svc": NuSVC, "one_class": OneClassSVM, "epsilon_svr": SVR, "nu_svr": NuSVR}
# The lines that go with each kernel. scikit-learn has the same names, but for "poly".
KERNELS = {
    "linear": "",
    "polynomial": "degree gamma coef0",
    "rbf": "gamma",
    "sigmoid": "gamma coef0",
    "precomputed": "",
}
# The last of these, and probA in regression, describe a spread of f that no estimator here reports.
HEADINGS = "svm_type kernel_type degree gamma coef0 nr_class total_sv rho label probA probB nr_sv prob_density_marks"
# Labels and indices are C's ints.
LARGEST_INTEGER = 2**31 - 1
# What training used and a file does not record.
UNRECORDED = ("C", "nu", "epsilon", "class_weight")
# Support vectors stay sparse if they have more cells than this, and most of those are 0.
DENSE_CELLS = 10_000_000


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
        pairs = ClassPairs(len(order))
        new_codes = np.repeat(np.argsort(order), self.counts)
        moved = np.argsort(new_codes, kind="stable")
        first, second = order[pairs.first], order[pairs.second]
        sources = pairs.place(first, second)
        # When a pair's sides change places, f and the log odds A·f + B both change sign.
        signs = np.sign(second - first)
        sigmoids = None if self.sigmoids is None else self.sigmoids[:, sources] * [abs(signs), signs]
        entries = pairs.unpacked(self.coef, self.counts)[sources].tocoo()
        coef = pairs.packed(signs[entries.row] * entries.data, entries.row, entries.col, new_codes).take(moved, axis=1)
        rho = signs * self.rho[sources]
        return Contents(self.labels[order], self.counts[order], self.vectors[moved], coef, rho, sigmoids)


def load_libsvm(
    path: str | os.PathLike[str], *, n_features: int | None = None, zero_based: bool | None = None, **parameters: object
) -> BaseSVM:
    """Read a LIBSVM model file, from svm-train or `save_libsvm`, as a fitted estimator.

    It predicts as svm-predict does: `classes_` ascends, but tied votes follow the file's order. A classifier's probA
    and probB give `predict_proba`. A file lists no training rows, so the model has no `certificates_` or `categories_`,
    and has `support_` only with a precomputed kernel. `audit` can still judge it.

    Parameters
    ----------
    path
        The file.
    n_features
        The number of columns, which a file does not record. Without it points may have any width, and what is missing
        counts as 0.
    zero_based
        Whether the file's indices count from 0. By default they do only if it uses index 0. Points that are wider than
        the file and would fit either count are then an `InputError`.
    **parameters
        Any of `C`, `nu`, `epsilon` and `class_weight`, which a file does not record. They are otherwise None:
        predictions need none, `audit` recovers them, and `fit` asks for them.

    Returns
    -------
    SVC, NuSVC, SVR, NuSVR or OneClassSVM
        The model, with every number to the last bit.

    Raises
    ------
    InputError
        If the file is no LIBSVM model, or is damaged; the message names the line. A file with no final line break
        counts as damaged, as it may have been cut short.
    TooLargeError
        If it uses an index past the limit on columns.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from svmqp.estimators import SVC, load_libsvm, save_libsvm
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "line.model")
    ...     save_libsvm(SVC(kernel="linear").fit([[0], [2]], [3, 7]), path)
    ...     loaded = load_libsvm(path)
    >>> loaded.predict([[0.9], [1.1]]).tolist(), loaded.C
    ([3, 7], None)
    """
    file = _ModelFile(_checked_path(path))
    kind = ESTIMATORS[file.kind]
    unrecorded = {name: None for name in UNRECORDED if name in kind().get_params()}
    if stray := parameters.keys() - unrecorded.keys():
        raise InputError(f"a {file.kind} file leaves only {' and '.join(unrecorded)} to be given, not {min(stray)}.")
    check_parameters(kind(**file.settings, **parameters))
    model: BaseSVM = kind(**file.settings, **unrecorded | parameters)
    contents = file.contents
    if len(contents.labels):
        model._ranks = np.argsort(contents.labels)
        contents = contents.reordered(model._ranks)
        model.classes_ = contents.labels
        model._pair_sigmoids = contents.sigmoids
        model._multiclass = "ovo"
        model._is_weightless = contents.counts == 0
    elif kind is OneClassSVM:
        model.offset_ = contents.rho
    sign = -1 if len(contents.labels) == 2 else 1  # an estimator of two classes has the second as +1
    model.dual_coef_ = sign * contents.coef + 0.0
    model.intercept_ = -sign * contents.rho + 0.0
    model.n_support_ = contents.counts.astype(np.int32)
    model._kernel = choose_kernel(model.kernel, file.settings.get("gamma", 0.0), model.degree, model.coef0)
    model._predictors = {}
    _set_vectors(model, contents.vectors, n_features, zero_based)
    model._prepare()
    return model


def _set_vectors(model: BaseSVM, vectors: sparse.csr_array, n_features: int | None, zero_based: bool | None) -> None:
    """Column k of `vectors` is the file's index k."""
    if model.kernel == "precomputed":
        model.support_ = vectors.data.astype(np.int32) - 1
        used = int(model.support_.max(initial=0)) + 1
        vectors = sparse.csr_array((0, 0))
    else:
        # svm-train passes on the indices of its data.
        model._first_index = 0 if zero_based or 0 in vectors.indices else 1
        vectors = vectors[:, model._first_index :]
        used = max(vectors.shape[1], 1)
        model._width_in_doubt = vectors.shape[1] if zero_based is None and model._first_index else None
    if n_features is not None and not (isinstance(n_features, Integral) and used <= n_features <= MOST_COLUMNS):
        raise InputError(f"n_features must be a whole number of at least {used}, as the file uses, not {n_features!r}.")
    model._takes_wider = n_features is None
    model.n_features_in_ = int(n_features or used)
    if model.kernel != "precomputed":
        vectors.resize((vectors.shape[0], model.n_features_in_))
    is_large = np.prod(vectors.shape) > max(DENSE_CELLS, 2 * vectors.nnz)
    model.support_vectors_ = sparse_container(vectors) if is_large else vectors.toarray()


class _ModelFile:
    """`kind` is the file's svm_type, and `settings` the estimator's parameters that it records."""

    def __init__(self, path: Path) -> None:
        self._path = path
        self._header: dict[str, tuple[int, list[str]]] = {}
        self._line: int | None = None  # where a ValueError was found
        try:
            lines = path.read_text(encoding="utf-8-sig").split("\n")
            self._read(iter([(number, line.split()) for number, line in enumerate(lines, 1) if line.strip()]))
            if lines[-1].strip():
                raise ValueError("there is no line break at its end, so the file may be cut short")
        except UnicodeDecodeError:
            raise InputError(
                f"{path} is not plain text, as a LIBSVM model is. Unpack it, or save it as UTF-8."
            ) from None
        except SvmqpError:
            raise
        except ValueError as fault:
            place = f" at line {self._line:,}" if self._line else ""
            raise InputError(f"{path} is damaged{place}: {fault!s:.120}. Copy or save the model again.") from None

    def _read(self, lines: Iterator[tuple[int, list[str]]]) -> None:
        self._read_header(lines)
        self.kind = self._choice("svm_type", ESTIMATORS)
        kernel = self._choice("kernel_type", KERNELS)
        self.settings: dict[str, Any] = {"kernel": kernel.removesuffix("nomial")}
        for name in KERNELS[kernel].split():
            (self.settings[name],) = self._values(name, 1, _count if name == "degree" else _number)
            if name == "gamma" and self.settings[name] < 0:
                raise ValueError("gamma is negative")

        (classes,) = self._values("nr_class", 1, _count)
        has_classes = self.kind.endswith("svc")
        if classes < 2 or (classes > 2 and not has_classes):
            wanted = "two or more classes, so train it on more" if has_classes else "nr_class 2"
            raise InputError(f"{self._path} has nr_class {classes}, and a {self.kind} model needs {wanted}.")
        (total,) = counts = self._values("total_sv", 1, _count)
        rho = self._values("rho", classes * (classes - 1) // 2, _number)
        labels = []
        sigmoids = None
        if has_classes:
            labels = self._values("label", classes, _integer)
            if len(set(labels)) < classes:
                raise ValueError("a label stands twice")
            counts = self._values("nr_sv", classes, _count)
            if sum(counts) != total:
                raise ValueError(f"these add up to {sum(counts)}, not total_sv {total}")
            if self._header.keys() & {"probA", "probB"}:
                sigmoids = np.array([self._values(name, len(rho), _number) for name in ("probA", "probB")])
                self.settings["probability"] = True

        coef, vectors = self._read_vectors(lines, classes - 1)
        if len(coef) != total:
            raise ValueError(f"it has {len(coef):,} support vectors, and total_sv is {total:,}")
        self.contents = Contents(np.array(labels), np.array(counts), vectors, coef.T.copy(), np.array(rho), sigmoids)

    def _read_header(self, lines: Iterator[tuple[int, list[str]]]) -> None:
        for self._line, (heading, *words) in lines:
            if heading == "SV" and not words:
                return
            if heading == "solver_type":
                raise InputError(f"{self._path} is a model of LIBLINEAR, not of LIBSVM. Load it with LIBLINEAR.")
            if heading in HEADINGS.split() and heading not in self._header:
                self._header[heading] = self._line, words
            elif self._header:
                raise ValueError(f"{heading[:20]!r} is an unknown or repeated heading")
            else:
                raise InputError(
                    f"{self._path} is not a LIBSVM model: those begin with svm_type, and it begins with "
                    f"{heading[:20]!r}. Pass the file that svm-train wrote, not the data."
                )
        raise ValueError("it ends before the line SV")

    def _read_vectors(self, lines: Iterator[tuple[int, list[str]]], depth: int) -> tuple[Floats, sparse.csr_array]:
        """One row a vector: its `depth` coefficients, and its values by index."""
        coef, starts = [], [0]
        columns: list[int] = []
        values: list[float] = []
        for self._line, words in lines:
            coef.append(_counted(words[:depth], depth, _number))
            entries = [word.partition(":") for word in words[depth:]]
            indices = [_count(entry[0]) for entry in entries]
            values += [_number(entry[2]) for entry in entries]
            if indices != sorted(set(indices)):
                raise ValueError("the indices do not ascend")
            is_row = indices == [0] and values[-1].is_integer() and 1 <= values[-1] <= LARGEST_INTEGER
            if self.settings["kernel"] == "precomputed" and not is_row:
                raise ValueError("a precomputed kernel's support vector must be 0:row, counted from 1")
            columns += indices
            starts.append(len(columns))
        if (highest := max(columns, default=0)) >= MOST_COLUMNS:
            raise TooLargeError(f"{self._path} uses the index {highest:,}, and the limit is {MOST_COLUMNS:,} columns.")
        vectors = sparse.csr_array((values, columns, starts), shape=(len(coef), highest + 1), dtype=float)
        return np.reshape(coef, (-1, depth)), vectors

    def _choice(self, heading: str, choices: Collection[str]) -> str:
        (word,) = self._values(heading, 1, str)
        if word not in choices:
            raise ValueError(f"{word[:20]!r} is none of {', '.join(choices)}")
        return word

    def _values(self, heading: str, count: int, read: Callable[[str], Value]) -> list[Value]:
        self._line, words = self._header.get(heading, (None, []))
        if not self._line:
            raise ValueError(f"it has no line {heading}")
        return _counted(words, count, read)


def _counted(words: list[str], count: int, read: Callable[[str], Value]) -> list[Value]:
    if len(words) != count:
        raise ValueError(f"there are {len(words):,} values, where {count:,} belong")
    return list(map(read, words))


def _number(word: str) -> float:
    if not abs(value := float(word)) <= LARGEST_VALUE:
        raise ValueError(f"{word} is out of range")
    return value


def _integer(word: str, least: int = -LARGEST_INTEGER - 1) -> int:
    if not least <= (value := int(word)) <= LARGEST_INTEGER:
        raise ValueError(f"{word} is out of range")
    return value


def _count(word: str) -> int:
    return _integer(word, 0)


def _checked_path(path: object) -> Path:
    if not isinstance(path, str | os.PathLike):
        raise InputError(
            f"path must be a file's name, but got {type(path).__name__}. "
            "Call load_libsvm(path) or save_libsvm(model, path)."
        )
    return Path(path)


def save_libsvm(model: BaseEstimator, path: str | os.PathLike[str]) -> None:
    """Write a fitted model as the file that LIBSVM's svm-predict reads, with every digit.

    Parameters
    ----------
    model
        Our `SVC`, `NuSVC`, `SVR`, `NuSVR` or `OneClassSVM`, or a search whose best model is one. Of a `Pipeline` pass
        the last step, and scale the points as it did.
    path
        The file. An old one is replaced only once the new one is whole.

    Raises
    ------
    InputError
        If the format cannot hold the model: its labels are not 32-bit integers, LIBSVM has no name for its kernel, or
        it has many classes with `multiclass="ovr"` or `break_ties=True`. Also if Σ dual_coef·K + b in float64 is not
        the certified function, as in `SVC.to_sklearn`.

    Examples
    --------
    >>> import pathlib, tempfile
    >>> from svmqp.estimators import SVC, save_libsvm
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     path = pathlib.Path(folder, "line.model")
    ...     save_libsvm(SVC(kernel="linear").fit([[0], [2]], [3, 7]), path)
    ...     path.read_text().splitlines()[:3]
    ['svm_type c_svc', 'kernel_type linear', 'nr_class 2']
    """
    path = _checked_path(path)
    model = getattr(model, "best_estimator_", model)
    header = _model_lines(model)
    require_plain_sum(model, "A LIBSVM file")
    contents = _contents(model)
    header |= {"nr_class": max(len(contents.labels), 2), "total_sv": contents.coef.shape[1], "rho": contents.rho}
    if len(contents.labels):
        header["label"] = contents.labels
        if contents.sigmoids is not None:
            header["probA"], header["probB"] = contents.sigmoids
        header["nr_sv"] = contents.counts
    first_index = 0 if header["kernel_type"] == "precomputed" else model._first_index
    with replacing(path) as draft, open(draft, "w", encoding="ascii", newline="\n") as file:
        for name, values in header.items():
            print(name, *np.ravel(values).tolist(), file=file)  # the shortest decimals that read back the same
        print("SV", file=file)
        for words in _vector_lines(contents, first_index):
            print(" ".join(words), "", file=file)


def _model_lines(model: BaseEstimator) -> dict[str, Any]:
    kind = next((name for name, estimator in ESTIMATORS.items() if isinstance(model, estimator)), None)
    if kind is None:
        raise InputError(
            "a LIBSVM file holds one SVC, NuSVC, SVR, NuSVR or OneClassSVM of svmqp.estimators, and nothing before it, "
            f"but got {type(model).__module__.partition('.')[0]}'s {type(model).__name__}. Pass such a model: of a "
            'Pipeline its last step, and for a linear model one with kernel="linear".'
        )
    if not model.__sklearn_is_fitted__():
        raise InputError(f"this {type(model).__name__} is not fitted. Call fit(X, y) first.")
    settings = kernel_parameters(model)
    name = settings.pop("kernel")
    if not isinstance(name, str):
        raise InputError(
            f"a LIBSVM file cannot hold the kernel {name!r}, only a linear, polynomial, RBF, sigmoid or "
            'precomputed one. Fit on its Gram matrix with kernel="precomputed", or pickle the model.'
        )
    return {"svm_type": kind, "kernel_type": name.replace("poly", "polynomial"), **settings}


def _contents(model: BaseSVM) -> Contents:
    coef = dense(model.dual_coef_)
    rho = -model.intercept_
    vectors = sparse.csr_array(model.support_[:, None] + 1 if takes_gram(model._kernel) else model.support_vectors_)
    if not hasattr(model, "classes_"):
        return Contents(np.zeros(0, np.intp), model.n_support_, vectors, coef, rho, None)
    if len(model.classes_) == 2:
        coef, rho = -coef, -rho
    elif model._pairs is None or model._class_sigmoids is not None:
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


def _vector_lines(contents: Contents, first_index: int) -> Iterator[list[str]]:
    vectors = contents.vectors.tolil()
    # The format has no line for the number of columns, so the first vector mentions the last one.
    last = vectors.shape[1] - 1
    padding = [] if last in contents.vectors.indices else [f"{last + first_index}:0"]
    for coef, columns, values in zip(contents.coef.T.tolist(), vectors.rows, vectors.data, strict=True):
        entries = [f"{column + first_index}:{value}" for column, value in zip(columns, values, strict=True)]
        yield [*map(str, coef), *entries, *padding]
        padding = []
