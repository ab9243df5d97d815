"""SVR and NuSVR."""

from __future__ import annotations

import contextlib
import math
from abc import ABC, abstractmethod
from typing import Self

import numpy as np
from sklearn.base import RegressorMixin

from svmqp.errors import InputError, NotCertifiedError
from svmqp.estimators.base import BaseSVM
from svmqp.estimators.subproblems import Model, Subproblem
from svmqp.estimators.training import KernelFunction
from svmqp.inputs import Data, Floats, as_vector
from svmqp.pipeline.solution import Solution
from svmqp.problems import EpsilonRegression, NuRegression, Problem
from svmqp.runtime.saving import public

# Multiples of the natural size of α to try as C for a hard tube. Past the last, float64 certifies nothing.
HARD_TUBE_STEPS = (1e2, 1e4, 1e6, 1e8, 1e10)


class _Regressor(RegressorMixin, BaseSVM, ABC):  # type: ignore[misc]
    @abstractmethod
    def _model(self) -> Model: ...

    def fit(self, X: Data, y: Data, sample_weight: Data = None) -> Self:
        """Solve and certify the problem."""
        training = self._begin(X, y, sample_weight)
        self._fit_single(self._model(), training, as_vector(training.y, len(training.weights), "y"))
        return self

    def predict(self, X: Data) -> Floats:
        return self._evaluate(X)[:, 0]


@public("svmqp.estimators")
class SVR(_Regressor):
    """ε-regression, with the parameters and fitted attributes of `sklearn.svm.SVR`.

    It adds `certificates_` and `categories_`. With `C=math.inf` every target must lie in the tube.
    `tol`, `shrinking` and `cache_size` change nothing.

    >>> SVR(kernel="linear", C=10, epsilon=0.5).fit([[0], [1], [2]], [0, 2, 4]).coef_.round(9)
    array([[1.5]])
    """

    def __init__(
        self,
        *,
        kernel: str | KernelFunction = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        tol: float = 1e-3,
        C: float = 1.0,
        epsilon: float = 0.1,
        shrinking: bool = True,
        cache_size: float = 200,
        verbose: bool | int = False,
        max_iter: int = -1,
    ) -> None:
        self._keep_parameters(locals())

    def _model(self) -> Model:
        if math.isinf(self.C):
            return self._model_of(EpsilonRegression, _HardTube, epsilon=self.epsilon)
        return self._model_of(EpsilonRegression, C=self.C, epsilon=self.epsilon)


@public("svmqp.estimators")
class NuSVR(_Regressor):
    """ν-regression, with the parameters and fitted attributes of `sklearn.svm.NuSVR`. It adds what `SVR` adds."""

    def __init__(
        self,
        *,
        nu: float = 0.5,
        C: float = 1.0,
        kernel: str | KernelFunction = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        shrinking: bool = True,
        tol: float = 1e-3,
        cache_size: float = 200,
        verbose: bool | int = False,
        max_iter: int = -1,
    ) -> None:
        self._keep_parameters(locals())

    def _model(self) -> Model:
        if math.isinf(self.C):
            raise InputError("NuSVR needs a finite C, as the tube's width costs νC. For a hard tube use SVR.")
        return self._model_of(NuRegression, C=self.C, nu=self.nu)


class _HardTube(Model):
    def solve(self, problem: Problem, subproblem: Subproblem) -> tuple[Solution, bool]:
        """An optimum with no multiplier at C is optimal at every greater C, and so at C = ∞."""
        natural = (np.ptp(subproblem.targets) or 1) / (np.abs(problem.gram.diagonal).mean() or 1)
        with contextlib.suppress(NotCertifiedError):
            for step in HARD_TUBE_STEPS:
                solution, has_stopped_early = super().solve(problem.with_C(natural * step), subproblem)
                if has_stopped_early or not solution.counts["bounded"]:
                    return solution, has_stopped_early
        raise InputError(
            f"C = inf needs every target within epsilon = {self.settings['epsilon']:g} of the function, and no such "
            "function was found in float64. Use a finite C, a larger epsilon or a more flexible kernel."
        )
