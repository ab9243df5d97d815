"""The certificate of a cone program, from its data alone.

For  min ½xᵀPx + cᵀx  subject to  s = b − Ax ∈ K,  a pair (x, z) is optimal when

    g = Px + c + Aᵀz = 0,    s ∈ K,    z ∈ K*,    zᵀs = 0.

`judge` holds these and the duality gap to the tolerance. That settles the objective. `variable_error` then says how far
the variables can be from the optimum's.
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from svmqp.cones.program import ConeProgram, Pair, inverse, largest_products, nonzero, typical_size
from svmqp.cones.terms import SETTLED, Terms
from svmqp.gram.operator import ROUNDING
from svmqp.inputs import Floats, Indices
from svmqp.qp.certificate import CONDITIONS, ROUNDING_LIMIT, TOLERANCE, Certificate, Violation

BASIS = "cone program"
UNPROVED = Certificate._of_nothing(BASIS)
ESTIMATE = "The two objectives allow for residuals and rounding to first order, so they are estimates and not proven."


def judge(terms: Terms) -> Certificate:
    """The certificate of a pair, for the minimisation."""
    program, pair = terms.program, terms.pair
    if not pair.is_finite:
        return UNPROVED
    project = program.cones.project_dual
    relative = program.pair_of(terms.residuals / nonzero(terms.scales))
    g = relative.x
    s = -relative.z
    z = pair.z / nonzero(program.cones.largest(abs(pair.z)))
    # By Moreau's identity, the part of s outside K is minus the projection of −s on K*.
    outside = project(-s)
    # Complementarity is z = Π(z − s). For an inequality this says that z or s is 0.
    conditions = g, outside, z - project(z), (z != 0) * (z - project(z - s))
    residuals = {name: float(abs(each).max(initial=0)) for name, each in zip(CONDITIONS, conditions, strict=True)}
    violations = tuple(Violation(name, (), size) for name, size in residuals.items() if not size <= TOLERANCE)

    # The objectives differ by zᵀs + xᵀg, and by the cost of bringing s into K and of following g along the curvature.
    # A residual is not free because its unknown happens to be 0, so there it has the typical price.
    prices = abs(pair.joined) * terms.scales
    prices[prices == 0] = typical_size(prices, 0.0)
    gap = abs(program.cones.means(pair.z * terms.slack)).sum() + prices @ abs(np.append(outside, g))
    gap += terms.newton_decrement(terms.residuals)
    gap_rounding = abs(pair.joined) @ terms.rounding + terms.newton_decrement(terms.rounding) if gap else 0.0

    value, value_rounding = terms.optimal_value
    size = terms.objective_size
    cancellation = (terms.rounding / nonzero(terms.sizes_without_outliers))[terms.sizes > 0].max(initial=ROUNDING)
    rounding = float(max(gap_rounding / size, value_rounding / size, cancellation))
    # The data was rounded as it was compiled, so this counts float64's rounding even where the residuals are exact.
    doubt = gap + gap_rounding + ROUNDING * (terms.shares.sum() + abs(program.offset))
    return Certificate(
        optimal=bool(not violations and gap <= max(TOLERANCE * size, gap_rounding) and rounding <= ROUNDING_LIMIT),
        primal_objective=np.inf if violations else float(value + doubt),
        dual_objective=-np.inf if violations else float(value - doubt),
        gap=float(gap / size),
        rounding=rounding,
        violations=violations,
        basis=BASIS,
        notes=(ESTIMATE,),
        **residuals,
    )


def worst_residual(certificate: Certificate) -> float:
    return float(np.max([getattr(certificate, name) for name in CONDITIONS]))


def upper_bound(terms: Terms) -> float:
    """The objective at a feasible point near a pair that is not optimal, or infinity if none is found.

    A slack variable loosens every inequality that it stands in, so it is raised until they all hold.
    """
    program = terms.program
    columns = program.kkt_matrix[len(program.b) :, : len(program.b)]
    is_slack = (columns > 0).sum(axis=1) + abs(columns) @ ~program.is_inequality == 0
    columns.data = 1 / abs(columns.data)
    x = terms.pair.x + is_slack * largest_products(columns, np.maximum(-terms.slack, 0))
    feasible = Terms(program, Pair(x, terms.pair.z))
    if not judge(feasible).primal_feasibility <= SETTLED:
        return np.inf
    return float(program.objective(x) + SETTLED * (feasible.shares.sum() + abs(program.offset)))


def variable_error(terms: Terms, variables: Indices) -> float:
    """The relative error of the least certain variable or row. `variables` numbers the one each entry of x is in.

    A pair is the exact optimum of the program whose b and c are moved by its residuals δb and δc. The optimality
    conditions are monotone, so its errors satisfy  ΔxᵀPΔx ≤ |δb|ᵀ|Δz| + |δc|ᵀ|Δx|.  Those on the right are unknown,
    so `absolute_gap` uses the sizes of z and x instead. For ½‖w‖² this bounds ‖Δw‖², so six digits of w take a gap of
    10⁻¹²‖w‖², however large the rest of the objective is.
    """
    program = terms.program
    x = terms.pair.x
    count = len(terms.pair.z)
    # Each of these three is a gap that would leave something within ROUNDING_LIMIT.
    # First, each variable of the quadratic term. Neither the rounding of a Gram matrix, nor an entry below the rounding
    # of all its equations, counts as an error.
    unseen = SETTLED * abs(x) * (program.absolute.P @ abs(x))
    unseen += program.P.diagonal() * (SETTLED * _largest_values(terms)[count:]) ** 2
    by_variables = np.bincount(variables, ROUNDING_LIMIT**2 * x * (program.P @ x) + unseen)
    # Second, f at each training row, where a huge feature multiplies Δw:  (a·Δx)² ≤ Σaⱼ²/Pⱼⱼ · ΔxᵀPΔx.
    # In a dual, f is in the columns, and w is the multiplier of the equation that defines Σαyx.
    squares = program.A.power(2)
    curvatures = program.pair_of(program.inverse_curvature)
    growth = np.append((squares @ curvatures.x) * (program.counts[:count] > 1), curvatures.z @ squares)
    growth[np.append(*program.definitions[:2])] = 0
    by_rows = (ROUNDING_LIMIT * terms.sizes_without_outliers) ** 2 * inverse(growth)
    # Third, zᵢsᵢ at the optimum is at most the gap. So a constraint with a multiplier binds there too, which is all
    # that pins b, or any w without a quadratic term.
    by_multipliers = ROUNDING_LIMIT * abs(terms.pair.joined) * terms.sizes_without_outliers
    allowed = np.concatenate([by_variables, by_rows, by_multipliers])
    return ROUNDING_LIMIT * float(np.sqrt(absolute_gap(terms) / allowed[allowed > 0].min(initial=np.inf)))


def absolute_gap(terms: Terms) -> float:
    """|δb|ᵀ|z| + |δc|ᵀ|x|, with rounding. No residual is free because its unknown happens to be small."""
    cones = terms.program.cones
    count = len(terms.pair.z)
    moves = abs(terms.residuals) + terms.rounding
    is_inactive = (cones.largest(abs(terms.pair.z)) == 0) & (np.arange(count) >= cones.zero)
    moves[:count][is_inactive] = abs(cones.project_dual(terms.rounding[:count] - terms.slack))[is_inactive]
    usual = typical_size(terms.shares, 0.0) * inverse(terms.sizes)
    return float((moves * ~terms.is_on_curve) @ np.maximum(_largest_values(terms), usual))


def _largest_values(terms: Terms) -> Floats:
    """The size at which each unknown would be all of some equation that it stands in. It is at least its own size."""
    return inverse(largest_products(terms.program.magnitudes, inverse(terms.sizes)))


def rays(program: ConeProgram) -> ConeProgram:
    """Without the objective and the constants. Its solutions are the rays of this program and its dual."""
    return replace(program.feasible_set(), b=0 * program.b)


def proves_no_optimum(program: ConeProgram, ray: Pair) -> bool:
    """Whether a ray, of which either x or z is zero, is a proof by Farkas' lemma.

    z in the dual cone with Aᵀz = 0 and bᵀz < 0 adds the constraints up to 0 ≤ bᵀz: the program is infeasible.
    x that keeps every constraint, meets no curvature and has cᵀx < 0 lowers the objective for ever.
    """
    gains = np.append(program.b, program.c) * ray.joined
    falls = gains.sum() < -TOLERANCE * abs(gains).sum()
    is_straight = (abs(program.P @ ray.x) <= SETTLED * (program.absolute.P @ abs(ray.x))).all()
    return bool(falls and is_straight) and worst_residual(judge(Terms(rays(program), ray))) <= SETTLED
