"""Errors and warnings in an estimator's own terms, with the remedies that suit its data and parameters."""

from __future__ import annotations

import copy
import sys
import warnings
from collections.abc import Sequence
from typing import TYPE_CHECKING, Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning

from svmqp.errors import NotCertifiedError, NotSeparableError, SvmqpError, Witness, ZeroMarginError
from svmqp.gram import rows as row_tools
from svmqp.inputs import Matrix, frozen
from svmqp.kernels import RBF, Linear, Polynomial, Sigmoid
from svmqp.pipeline.advice import has_wild_weight, is_unscaled
from svmqp.problems import HardMargin, NuClassification, OneClass, Problem

if TYPE_CHECKING:
    from svmqp.estimators.subproblems import Answer, Subproblem

# Where γ times the data's variance is below this, every RBF value is close to 1.
FLAT_RBF = 1e-3


class IndefiniteKernelWarning(UserWarning):
    """The kernel is indefinite, so the fit is a KKT point that cannot be certified."""


def warn_of_unproved(estimator: Any, answers: Sequence[Answer], features: Matrix | None) -> None:
    """One warning a fit for each reason why some answer has no proof."""
    if any(answer.has_stopped_early for answer in answers):
        warn_of_early_stop(f"Solver terminated early (max_iter={estimator.max_iter}).", features)
    if count := sum(not (answer.certificate.optimal or answer.has_stopped_early) for answer in answers):
        where = f" in {count:,} of the {len(answers):,} problems" * (len(answers) > 1)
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
    frame: Any = sys._getframe()
    level = 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("svmqp."):
        frame, level = frame.f_back, level + 1
    warnings.warn(message, category, stacklevel=level)


def reworded(error: SvmqpError, problem: Problem | None, name: str) -> SvmqpError:
    """A copy of the error that names its binary problem, and advises only what an estimator can be told."""
    message = str(error)
    if isinstance(error, NotCertifiedError):
        message = _not_certified(error, problem)
    elif isinstance(error, ZeroMarginError):
        message = _zero_margin(problem)
    result = copy.copy(error)
    result.args = (f"{name}: {message}" if name else message,)
    return result


def not_separable(witness: Witness, subproblem: Subproblem, training_rows: int) -> NotSeparableError:
    weights = np.zeros(training_rows)
    weights[subproblem.rows] = witness.weights
    signs = np.zeros(training_rows)
    signs[subproblem.rows] = subproblem.targets
    in_training_rows = Witness(frozen(weights), witness.exact)
    return NotSeparableError.of(in_training_rows, signs, subproblem.labels, remedy="Use a finite C")


def _not_certified(error: NotCertifiedError, problem: Problem | None) -> str:
    certificate = error.solution.certificate
    if error.cause == "indefinite":
        first = "Use a finite C" if isinstance(problem, HardMargin) else "Lower C"
        return (
            "the kernel is indefinite on this data, and no KKT point was found. "
            f'{first}, use kernel="rbf", or wrap the kernel in svmqp.kernels.Clipped.'
        )
    remedies = _remedies(problem)
    advice = ", or ".join(remedies)
    return (
        f"float64 cannot settle this problem: the relative gap is {certificate.gap:.1e}, and rounding alone could "
        f"explain {certificate.rounding:.1e}. {advice[0].upper()}{advice[1:]}."
    )


def _remedies(problem: Any) -> list[str]:
    kernel, remedies = problem.kernel, []
    if not kernel.takes_gram and is_unscaled(problem.X, problem.sample_weight):
        remedies.append("standardise the features, with a StandardScaler before this step in a Pipeline")
    if has_wild_weight(problem.sample_weight):
        remedies.append("lower the largest sample_weight or class_weight")
    if isinstance(kernel, Polynomial):
        remedies.append("lower degree or gamma")
    if isinstance(kernel, Sigmoid):
        remedies.append(f"lower gamma from {float(kernel.gamma):g}")
    if (
        isinstance(kernel, RBF)
        and kernel.gamma * row_tools.variances(problem.X, problem.sample_weight).sum() < FLAT_RBF
    ):
        remedies.append(f"raise gamma from {float(kernel.gamma):g}")
    if isinstance(problem, OneClass):
        return remedies or ["use another kernel"]
    if isinstance(problem, NuClassification):
        return [*remedies, f"raise nu from {problem.nu:g}"]
    return [*remedies, "use a finite C" if isinstance(problem, HardMargin) else f"lower C from {problem.C:g}"]


def _zero_margin(problem: Any) -> str:
    opening = f"the margin is zero at nu = {problem.nu:g}, so w = 0 and the model would decide nothing"
    flexible = "raise gamma" if isinstance(problem.kernel, RBF) else 'use kernel="rbf"'
    if isinstance(problem, NuClassification):
        return f"{opening}: the classes overlap in more than that share of the rows. Raise nu, {flexible}, or use SVC."
    centred = ", as it does in centred data" * isinstance(problem.kernel, Linear)
    return f"{opening}: the origin of feature space lies amid the points{centred}. Leave them uncentred, or {flexible}."
