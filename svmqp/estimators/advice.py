"""Errors and warnings in an estimator's own terms, with the remedies that suit its data and parameters."""

from __future__ import annotations

import copy
import sys
import warnings

from sklearn.exceptions import ConvergenceWarning

from svmqp.errors import NotCertifiedError, SvmqpError, ZeroMarginError
from svmqp.inputs import Matrix
from svmqp.kernels import RBF, Linear
from svmqp.pipeline.advice import LARGE, remedy_for_rounding
from svmqp.problems import NuClassification, OneClass, Problem


class IndefiniteKernelWarning(UserWarning):
    """The kernel is indefinite on the data, so an estimator's fit is a KKT point that cannot be certified.

    LIBSVM's fit is such a point too, though maybe another one. The sigmoid kernel is mostly indefinite. For a certified
    fit, wrap it in `svmqp.kernels.Clipped`.

    Examples
    --------
    >>> import warnings
    >>> from svmqp.estimators import SVC, IndefiniteKernelWarning
    >>> with warnings.catch_warnings():
    ...     warnings.simplefilter("ignore", IndefiniteKernelWarning)
    ...     model = SVC(kernel="sigmoid", gamma=1).fit([[1], [2], [3], [4]], [0, 0, 1, 1])
    >>> model.certificates_[0].optimal
    False
    """


def warn_of_indefinite(count: int, problems: int) -> None:
    where = f" in {count:,} of the {problems:,} problems" * (problems > 1)
    _warn(
        f"The kernel is indefinite on this data{where}, so the fit is a KKT point, as LIBSVM's is, and is not "
        'certified optimal. For a certified fit use kernel="rbf", or wrap the kernel in svmqp.kernels.Clipped.',
        IndefiniteKernelWarning,
    )


def warn_of_early_stop(opening: str, features: Matrix | None) -> None:
    """It opens with scikit-learn's words, which programs filter on."""
    if features is None or not 1 / LARGE < features.max() - features.min() < LARGE:
        opening += "  Consider pre-processing your data with StandardScaler or MinMaxScaler."
    message = f"{opening} The fit is not optimal, and certificates_ says by how much. Raise max_iter, or lower C."
    _warn(message, ConvergenceWarning)


def _warn(message: str, category: type[Warning]) -> None:
    """Warn at the line that called into svmqp."""
    frame = sys._getframe()
    level = 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("svmqp."):
        frame = frame.f_back
        level += 1
    warnings.warn(message, category, stacklevel=level)


def reworded(error: SvmqpError, problem: Problem | None, name: str) -> SvmqpError:
    """A copy of the error that names its binary problem, and advises only what an estimator can be told."""
    message = str(error)
    if isinstance(error, NotCertifiedError):
        message = _not_certified(error)
    elif isinstance(error, ZeroMarginError) and isinstance(problem, NuClassification | OneClass):
        message = _zero_margin(problem)
    result = copy.copy(error)
    result.args = (f"{name}: {message}" if name else message,)
    return result


def _not_certified(error: NotCertifiedError) -> str:
    problem, gap = error.solution.problem, error.solution.certificate.gap
    if error.cause == "time":
        return f"the time limit ran out at a relative gap of {gap:.1e}. Raise time_limit."
    if error.cause == "indefinite":
        return (
            'the kernel is indefinite on this data, and no KKT point was found. Use kernel="rbf", or wrap the kernel '
            "in svmqp.kernels.Clipped, or use a finite and lower C."
        )
    remedy = remedy_for_rounding(problem, names_rows=False)
    return f"float64 cannot settle this problem, which ends at a relative gap of {gap:.1e}. {remedy}"


def _zero_margin(problem: NuClassification | OneClass) -> str:
    opening = f"the margin is zero at nu = {problem.nu:g}, so w = 0 and the model would decide nothing"
    flexible = "raise gamma" if isinstance(problem.kernel, RBF) else 'use kernel="rbf"'
    if isinstance(problem, NuClassification):
        return f"{opening}: the classes overlap in more than that share of the rows. Raise nu, {flexible}, or use SVC."
    centred = ", as it does in centred data" * isinstance(problem.kernel, Linear)
    return f"{opening}: the origin of feature space lies amid the points{centred}. Leave them uncentred, or {flexible}."
