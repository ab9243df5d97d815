"""The five forms of a decision function, which are one Expansion today. Each class receives its old fields."""

from __future__ import annotations

from dataclasses import dataclass, replace
from enum import IntEnum
from fractions import Fraction
from typing import Any

import numpy as np

from svmqp import kernels
from svmqp.gram.exact import ExactSum
from svmqp.gram.expansion import Expansion
from svmqp.gram.rows import minus
from svmqp.inputs import Floats, Matrix
from svmqp.migration.table import State


class Link(IntEnum):
    EXP = 0
    POWER = 1
    TANH = 2


@dataclass
class Points:
    X: Matrix
    shift: Floats


class Tiles:
    link: Link
    scale: float
    constant: float
    degree: int

    @property
    def kernel(self) -> kernels.Kernel:
        if self.link is Link.EXP:
            return kernels.RBF(self.scale / 2)
        if self.link is Link.TANH:
            return kernels.Sigmoid(self.scale, self.constant)
        return kernels.Polynomial(self.degree, self.scale, self.constant)


class CompiledTiles(Tiles):
    pass


class Constant:
    """It was pickled only as the owner of a hyperplane's `lift`, a bound method."""

    value: float

    def feature_map(self) -> None:
        pass


class Hyperplane:
    w: Floats
    centre: Floats
    lift: Any

    @property
    def kernel(self) -> kernels.Kernel:
        owner = kernels.Linear() if self.lift is None else self.lift.__self__
        return kernels.Constant(max(owner.value, 0)) if isinstance(owner, Constant) else owner

    def expansion(self) -> Expansion:
        return Expansion.of_weights(self.w, self.centre, None if self.lift is None else self.kernel)


class KernelSum:
    tiles: Tiles
    centre: Floats
    support: Points
    coef: Floats

    def expansion(self) -> Expansion:
        points, is_compiled = minus(self.support.X, -self.centre), isinstance(self.tiles, CompiledTiles)
        return Expansion(self.tiles.kernel, points, self.coef, compiled=is_compiled)


class FunctionSum:
    function: Any  # a kernel's bound method
    support: Matrix
    coef: Floats

    def expansion(self) -> Expansion:
        return Expansion(self.function.__self__, self.support, self.coef, compiled=False)


class ColumnSum:
    coef: Floats

    def expansion(self) -> Expansion:
        return Expansion(kernels.Precomputed(), np.arange(len(self.coef)), self.coef)


class Predictor:
    """x ↦ (function(x) + intercept) / scale."""

    def __setstate__(self, state: State) -> None:
        function, intercept, scale = state["function"], state["intercept"], state["scale"]
        heir: ExactSum | Expansion
        if isinstance(function, ExactSum):
            heir = replace(function, coef=function.coef / Fraction(scale), b=function.b / Fraction(scale))
        else:
            heir = function.expansion()
            heir = replace(heir, coef=heir.coef / scale, constant=intercept / scale)
        # Pickle makes an object before it reads the state, and only that says which class is the heir.
        self.__dict__.update(heir.__dict__)
        self.__class__ = type(heir)  # type: ignore[assignment]
