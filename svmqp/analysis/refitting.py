"""Many fits of one model: their shared time limit, the folds, and a problem made anew on one of them."""

from __future__ import annotations

import inspect
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import TYPE_CHECKING, Any, TypeAlias, TypedDict, Unpack

import numpy as np
from numpy.typing import ArrayLike
from scipy import sparse

from svmqp.errors import InputError, NotCertifiedError, SvmqpError
from svmqp.inputs import Array, Data, Floats, Indices, Matrix, as_time_limit
from svmqp.kernels import Kernel
from svmqp.pipeline import solve
from svmqp.pipeline.engines import engine_for
from svmqp.pipeline.solution import Solution
from svmqp.problems import Classification, Problem, Regression
from svmqp.problems.families import Labelled
from svmqp.problems.formulation import Formulation
from svmqp.problems.lineage import states_own_dual
from svmqp.runtime import Budget, own_threads

if TYPE_CHECKING:
    from sklearn.model_selection import BaseCrossValidator

Folds: TypeAlias = "int | BaseCrossValidator | Iterable[tuple[ArrayLike, ArrayLike]]"


class Limits(TypedDict, total=False):
    memory_limit: float
    time_limit: float | None


@contextmanager
def shared_budget(time_limit: float | None, advice: str = "", **options: Any) -> Iterator[Budget]:
    """For a call of many solves. Each gets only the time that is left, so its error would misquote the user's limit."""
    with Budget(as_time_limit(time_limit), **options) as budget, own_threads(), np.errstate(all="ignore"):
        try:
            yield budget
        except NotCertifiedError as error:
            if error.cause == "time":
                error.args = (f"the time limit of {budget.seconds:g} s ran out. Raise time_limit{advice}.",)
            raise


def left_of(budget: Budget) -> Limits:
    return {"memory_limit": budget.memory, "time_limit": budget.seconds and budget.as_limit()}


@dataclass(frozen=True, eq=False)
class Fold:
    train: Indices
    test: Indices

    def weights(self, sample_weight: Floats) -> Floats:
        """The weights that fit on `train` alone. A row that is drawn twice counts twice."""
        return sample_weight * np.bincount(self.train, minlength=len(sample_weight))

    def points(self, X: Matrix, takes_gram: bool, rows: Indices) -> Matrix:
        """These rows of X, as a model that was fitted on `train` reads them."""
        return X[np.ix_(rows, self.train)] if takes_gram else X[rows]


def folds_of(cv: Folds | None, X: Data, y: Data, is_classification: bool, groups: Data = None) -> list[Fold]:
    """The folds that scikit-learn makes of `cv`: a number, a splitter, or pairs of training and test rows."""
    from sklearn.model_selection import check_cv

    remedy = "Give a number of folds, a scikit-learn splitter, or a list of (training rows, test rows)."
    try:
        splits = list(check_cv(cv, y, classifier=is_classification).split(X, y, groups))
        every = np.arange(len(y))
        folds = [Fold(*(every[np.asarray(part)] for part in split)) for split in splits]
    except (ValueError, TypeError, IndexError) as error:
        raise InputError(f"cv makes no folds of these {len(y)} rows: {str(error).rstrip('.')}. {remedy}") from None
    if not folds or not all(rows.ndim == 1 and len(rows) for fold in folds for rows in (fold.train, fold.test)):
        raise InputError(f"cv must give at least one fold, each with training rows and test rows. {remedy}")
    return folds


def folds_for(problem: Problem, cv: Folds | None, groups: Data = None) -> list[Fold]:
    if isinstance(problem, Regression):
        return folds_of(cv, problem.X, problem.y, False, groups)
    # As codes, since scikit-learn would not stratify labels such as 0.5 and 1.5.
    return folds_of(cv, problem.X, np.unique(labels_of(problem), return_inverse=True)[1], True, groups)


def labels_of(problem: Problem) -> Array:
    if not isinstance(problem, Labelled | Regression):
        raise InputError(
            f"{type(problem).__name__} has no labels to score against. "
            "Use leave_one_out, which counts the held-out rows that it accepts."
        )
    return problem.y


def problem_of(entry: object, caller: str) -> Problem:
    """The problem that `entry` is, or declares with nothing changed. Anything else cannot be fitted on other rows."""
    if isinstance(entry, Problem):
        return entry
    if not isinstance(entry, Formulation):
        raise InputError(f"{caller} needs a problem, such as SoftMargin(X, y), but got {type(entry).__name__}.")
    if not entry.is_stock:
        raise InputError(
            f"{caller} cannot declare this {entry.kind} again on other rows, as it was extended or written for these. "
            "Pass a subclass of Classification or Regression whose primal() declares it."
        )
    return entry.problem


def refit(problem: Problem, start: Solution | None, **limits: Unpack[Limits]) -> Solution:
    """`solve`, from a neighbouring solution if an engine can use one. It certifies whatever a cold solve would."""
    with on_other_rows(problem):
        try:
            return solve(problem, engine_for(problem), start=start, **limits)
        except (InputError, NotCertifiedError) as error:
            # At the edge of float64 the verdict depends on the rounding along the way.
            if problem.is_standard and (start is None or error.cause != "rounding"):
                raise
        return solve(problem, engine_for(problem) if problem.is_standard else None, **limits)


def rebuilt(problem: Problem, rows: Indices, kernel: Kernel | None = None, **changes: object) -> Problem:
    """What the problem's class makes of these rows, so that all it derives from the data is derived from them alone.

    Each argument of the class is read from the attribute of that name, and cut to the rows if it has one entry a row.
    """
    kind = type(problem)
    kernel = kernel or problem._given_kernel
    known = {"X": Fold(rows, rows).points(problem.X, kernel.takes_gram, rows), "kernel": kernel, **changes}
    if isinstance(problem, Classification):
        known["positive"] = problem.classes[1]
    arguments = {}
    for name in _argument_names(kind):
        if name not in known and not hasattr(problem, name):
            raise _not_rebuilt(kind, f"it does not keep its argument {name!r}")
        arguments[name] = known[name] if name in known else _on_rows(getattr(problem, name), problem, rows)
    with on_other_rows(problem):
        result = kind(**arguments)
    for name, value in arguments.items():
        if name != "positive" and not _is_same(getattr(result, "_given_kernel" if name == "kernel" else name), value):
            raise _not_rebuilt(kind, f"it changes its argument {name!r}")
    return result


def _on_rows(value: Data, problem: Problem, rows: Indices) -> Data:
    shape = getattr(value, "shape", (len(value),) if isinstance(value, list) else ())
    if shape[:1] != (problem.size,):
        return value
    cut = (value.tocsr() if sparse.issparse(value) else np.asarray(value))[rows]
    return cut[:, rows] if shape[1:] == (problem.size,) else cut


def is_stock(problem: Problem) -> bool:
    """Whether it has a standard dual, and derives nothing from its data or C that a subclass has added."""
    return (
        problem.is_standard and not states_own_dual(problem) and type(problem).__init__.__module__.startswith("svmqp.")
    )


@contextmanager
def on_other_rows(problem: Problem) -> Iterator[None]:
    """A user's model that was written for all of its rows fails on fewer, in its own code or in CVXPY's."""
    try:
        yield
    except (ValueError, TypeError, IndexError) as error:
        if isinstance(error, SvmqpError) or is_stock(problem):
            raise
        raise _not_rebuilt(type(problem), f"it raised {type(error).__name__} ({error})") from error


def require_arguments(problem: Problem, names: Iterable[str]) -> None:
    allowed = [name for name in _argument_names(type(problem)) if name not in ("X", "y", "sample_weight", "positive")]
    for name in names:
        if name not in allowed:
            raise InputError(f"{type(problem).__name__} has no {name} to vary. It has {', '.join(allowed) or 'none'}.")


def _argument_names(kind: type[Problem]) -> list[str]:
    """Those of the class and, where it passes on **options, of its parents."""
    names = []
    for parent in (parent for parent in kind.__mro__ if "__init__" in vars(parent)):
        spec = inspect.getfullargspec(inspect.unwrap(vars(parent)["__init__"]))
        names += spec.args[1:] + spec.kwonlyargs
        if not spec.varkw:
            break
    return list(dict.fromkeys(names))


def _is_same(kept: Data, given: Data) -> bool:
    if sparse.issparse(given):
        return bool(kept.shape == given.shape and not (kept != given).sum())
    return kept is given or np.array_equal(kept, given)


def _not_rebuilt(kind: type[Problem], reason: str) -> InputError:
    return InputError(
        f"{kind.__name__} cannot be made again on other rows: {reason}. Take the data as X and y, and keep each "
        "argument of __init__ unchanged in an attribute of the same name."
    )
