"""Errors and warnings in an estimator's own terms, with the remedies that suit its data and parameters."""

from __future__ import annotations

import copy
import sys
import warnings

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from svmqp.errors import NotCertifiedError, SvmqpError, ZeroMarginError
from svmqp.gram import rows as row_tools
from svmqp.inputs import Matrix
from svmqp.kernels import RBF, Linear, Polynomial, Sigmoid
from svmqp.pipeline.advice import has_wild_weight, is_unscaled
from svmqp.problems import HardMargin, NuClassification, OneClass, Problem

# Where γ times the data's variance is below this, every RBF value is close to 1.
FLAT_RBF = 1e-3


class IndefiniteKernelWarning(UserWarning):
    """The kernel is indefinite, so the fit is a KKT point that cannot be certified."""


def warn_of_indefinite(count: int, problems: int) -> None:
    where = f" in {count:,} of the {problems:,} problems" * (problems > 1)
    _warn(
        f"The kernel is indefinite on this data{where}, so the fit is a KKT point, as LIBSVM's is, and is not "
        'certified optimal. For a certified fit use kernel="rbf", or wrap the kernel in svmqp.kernels.Clipped.',
        IndefiniteKernelWarning,
    )


def warn_of_early_stop(opening: str, features: Matrix | None) -> None:
    """It opens with scikit-learn's words, which programs filter on."""
    if features is None or is_unscaled(features, np.ones(features.shape[0])):
        opening += "  Consider pre-processing your data with StandardScaler or MinMaxScaler."
    message = f"{opening} The fit is not optimal, and certificates_ says by how much. Raise max_iter, or lower C."
    _warn(message, ConvergenceWarning)


def _warn(message: str, category: type[Warning]) -> None:
    """Warn at the line that called into svmqp."""
    frame, level = sys._getframe(), 1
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
    remedies = ['use kernel="rbf"', "wrap the kernel in svmqp.kernels.Clipped"]
    opening = "the kernel is indefinite on this data, and no KKT point was found"
    if error.cause != "indefinite":
        remedies = _remedies_for_rounding(problem)
        opening = f"float64 cannot settle this problem, which ends at a relative gap of {gap:.1e}"
    if isinstance(problem, NuClassification):
        remedies.append(f"raise nu from {problem.nu:g}")
    elif not isinstance(problem, OneClass):
        remedies.append("use a finite C" if isinstance(problem, HardMargin) else f"lower C from {problem.C:g}")
    advice = ", or ".join(remedies) or "use another kernel"
    return f"{opening}. {advice[0].upper()}{advice[1:]}."


def _remedies_for_rounding(problem: Problem) -> list[str]:
    kernel, weights = problem.kernel, problem.sample_weight
    remedies = []
    if not kernel.takes_gram and is_unscaled(problem.X, weights):
        remedies.append("standardise the features, with a StandardScaler before this step in a Pipeline")
    if has_wild_weight(weights):
        remedies.append("lower the largest sample_weight or class_weight")
    if isinstance(kernel, Polynomial):
        remedies.append("lower degree or gamma")
    if isinstance(kernel, Sigmoid):
        remedies.append(f"lower gamma from {float(kernel.gamma):g}")
    if isinstance(kernel, RBF) and kernel.gamma * row_tools.variances(problem.X, weights).sum() < FLAT_RBF:
        remedies.append(f"raise gamma from {float(kernel.gamma):g}")
    return remedies


def _zero_margin(problem: NuClassification | OneClass) -> str:
    opening = f"the margin is zero at nu = {problem.nu:g}, so w = 0 and the model would decide nothing"
    flexible = "raise gamma" if isinstance(problem.kernel, RBF) else 'use kernel="rbf"'
    if isinstance(problem, NuClassification):
        return f"{opening}: the classes overlap in more than that share of the rows. Raise nu, {flexible}, or use SVC."
    centred = ", as it does in centred data" * isinstance(problem.kernel, Linear)
    return f"{opening}: the origin of feature space lies amid the points{centred}. Leave them uncentred, or {flexible}."
