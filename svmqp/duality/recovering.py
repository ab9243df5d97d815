"""The primal's variables and multipliers, from an optimum of its dual."""

from __future__ import annotations

import cvxpy as cp
import numpy as np
from cvxpy.constraints import Equality

from svmqp.cones.expressions import shaped, value_at
from svmqp.duality.reading import Reading
from svmqp.duality.separating import SAME
from svmqp.inputs import Floats

# Values by the id of their variable or constraint.
Values = dict[int, Floats]


def primal_point(
    program: cp.Problem, reading: Reading, z: Floats, known: dict[cp.Variable, Floats]
) -> tuple[Values, Values]:
    """The variables, of which some are `known` already, and the constraints' multipliers.

    A variable with a square has a formula. Any other is a slack: it is as near 0 as the constraints allow, and a
    constraint with a multiplier holds with equality.
    """
    dual = reading.dual
    at = {key: z[place] for key, place in reading.places.items()}
    multipliers = {each.id: shaped(value_at(dual.multipliers[each], at), each.shape) for each in program.constraints}
    known = known | {x: value_at(formula, at) for x, formula in dual._formulas.items() if x not in known}
    values = {x.id: shaped(value, x.shape) for x, value in known.items()}
    slacks = [x for x in program.variables() if x not in known]
    values |= {x.id: np.zeros(x.shape) for x in slacks}
    # A variable's own bounds come last, so that they hold exactly. Slacks that share a constraint take a second turn.
    constraints = sorted(program.constraints, key=lambda each: -len(each.variables()))
    for x in slacks + slacks[:-1]:
        point = values[x.id].flatten("F")
        for each in constraints:
            if x in set(each.variables()):
                _meet(point, x, each, values, multipliers[each.id].ravel("F"))
        values[x.id] = shaped(x.project(shaped(point, x.shape)), x.shape)
    return values, multipliers


def _meet(point: Floats, x: cp.Variable, constraint: cp.Constraint, values: Values, multiplier: Floats) -> None:
    """Move `point`, which holds x, to where the constraint allows. Each of its lines is affine in one entry of x."""

    def excess(entries: Floats) -> Floats:
        value = np.ravel(value_at(constraint.expr, values | {x.id: entries}), "F")
        return -value if isinstance(constraint, cp.NonNeg) else value

    at_zero = excess(0 * point)
    step = 2 ** np.ceil(np.log2(1 + abs(at_zero).max()))  # a shorter one would be lost in rounding
    rise = excess(step + 0 * point) - at_zero
    lines = np.flatnonzero(rise)
    entries = np.rint((excess(step * np.arange(len(point))) - at_zero)[lines] / rise[lines])
    entries = np.nan_to_num(entries).clip(0, len(point) - 1).astype(np.intp)
    roots = -at_zero[lines] / rise[lines] * step + 0.0
    is_tight = isinstance(constraint, Equality | cp.Zero) | (multiplier[lines] > SAME * multiplier.max())
    np.maximum.at(point, entries, np.where(is_tight | (rise[lines] < 0), roots, -np.inf))
    np.minimum.at(point, entries, np.where(is_tight | (rise[lines] > 0), roots, np.inf))
