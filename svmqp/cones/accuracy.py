"""How far a certified pair's variables can be from the optimum's. A small relative gap does not say.

A pair is the exact optimum of the program whose b and c are moved by its residuals δb and δc. The optimality conditions
are monotone, so its errors Δx and Δz satisfy

    ΔxᵀPΔx  ≤  |δb|ᵀ|Δz| + |δc|ᵀ|Δx|.

With each unknown's size in place of its error, the right side is a duality gap. For ½‖w‖² it bounds ‖Δw‖², so six
digits of w take a gap of 10⁻¹²‖w‖², however large the rest of the objective is. Likewise zᵢsᵢ at the optimum is at most
the gap. So a constraint with a multiplier binds there too, which is all that pins b, or any w without a quadratic term.
"""

from __future__ import annotations

import numpy as np

from svmqp.cones.program import inverse, typical_size
from svmqp.cones.terms import SETTLED, Terms
from svmqp.inputs import Floats, Indices
from svmqp.qp.certificate import ROUNDING_LIMIT


def error_bound(terms: Terms, variables: Indices) -> float:
    """The relative error of the least certain variable or row. `variables` numbers the one each entry of x is in."""
    # The size at which each unknown would be all of some sum that it stands in. It is at least its own size.
    reach = inverse(terms.program.entries.largest_products(inverse(terms.sums)))
    by_multipliers = ROUNDING_LIMIT * np.abs(terms.pair.joined) * terms.ordinary_sums
    allowed = np.concatenate([_allowed_by_variables(terms, variables, reach), _allowed_by_sums(terms), by_multipliers])
    return ROUNDING_LIMIT * float(np.sqrt(_gap(terms, reach) / allowed[allowed > 0].min(initial=np.inf)))


def _allowed_by_variables(terms: Terms, variables: Indices, reach: Floats) -> Floats:
    """The gap that leaves each variable within ROUNDING_LIMIT of its own norm."""
    program, x, rows = terms.program, terms.pair.x, len(terms.pair.z)
    # Neither the rounding of a Gram matrix, nor an entry below the rounding of all its sums, counts as an error.
    unseen = SETTLED * np.abs(x) * (program.absolute.P @ np.abs(x))
    unseen += program.P.diagonal() * (SETTLED * reach[rows:]) ** 2
    return np.bincount(variables, ROUNDING_LIMIT**2 * x * (program.P @ x) + unseen).astype(float)


def _allowed_by_sums(terms: Terms) -> Floats:
    """The same for f at each training row, where a wild feature multiplies Δw:  (a·Δx)² ≤ Σaⱼ²/Pⱼⱼ · ΔxᵀPΔx.

    In a dual, f is in the columns, and w is the multiplier of the equation that defines Σαyx.
    """
    program, count = terms.program, len(terms.pair.z)
    squares, (rows, columns, _) = program.A.power(2), program.defining_equations
    in_rows, in_columns = squares @ program.compliance[count:], program.compliance[:count] @ squares
    # A bound on one entry says nothing of f, and nor does a definition.
    in_rows[np.diff(program.kkt_matrix.indptr)[:count] == 1] = in_rows[rows] = in_columns[columns] = 0
    return (ROUNDING_LIMIT * terms.ordinary_sums) ** 2 * inverse(np.append(in_rows, in_columns))


def _gap(terms: Terms, reach: Floats) -> float:
    """|δb|ᵀ|z| + |δc|ᵀ|x|, with rounding. No residual is free because its unknown happens to be small."""
    cones, rows = terms.program.cones, len(terms.pair.z)
    moves = np.abs(terms.residuals) + terms.noise
    is_idle = (cones.largest(np.abs(terms.pair.z)) == 0) & (np.arange(rows) >= cones.zero)
    moves[:rows][is_idle] = np.abs(cones.project_dual(terms.noise[:rows] - terms.slack))[is_idle]
    usual = typical_size(terms.shares[~terms.is_wild], 0.0) * inverse(terms.sums)
    return float((moves * ~terms.is_bent) @ np.maximum(reach, usual))
