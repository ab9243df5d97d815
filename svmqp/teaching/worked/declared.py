"""A solver's answer in the letters of the general argument."""

from typing import Any

import sympy as sp

from svmqp.inputs import Array
from svmqp.pipeline.answer import Answer
from svmqp.teaching.argument import symbols
from svmqp.teaching.argument.models import Model


def coefficients(answer: Answer) -> Array:
    """Of each φ(xᵢ) in w, or in SVDD's centre. A ν classifier's are not divided by ρ."""
    return answer.declared_coef / answer.problem.coef_factor


def scalars(answer: Answer, model: Model) -> dict[sp.Expr, Any]:
    """b, and whichever of ρ, ε and R² the model solves for."""
    return {scalar: answer.offsets.b if scalar == symbols.b else answer.offsets.width for scalar in model.scalars}
