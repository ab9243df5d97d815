"""Residuals in exact arithmetic, and the bound on the variables that rests on them."""

from fractions import Fraction

import numpy as np
import pytest
from scipy import sparse

from svmqp.cones.certificate import judge, variable_error
from svmqp.cones.interior import interior_candidates
from svmqp.cones.precise import PrecisePair
from svmqp.cones.product import Cones
from svmqp.cones.program import ConeProgram, Pair
from svmqp.cones.terms import Terms
from svmqp.runtime import Budget

pytestmark = pytest.mark.filterwarnings("ignore::RuntimeWarning")  # `solve` silences these
exactly = np.vectorize(Fraction, otypes=[object])


def program(curvature, c, A, b, **cones):
    P, A = sparse.csc_array(np.diag(np.array(curvature, float))), sparse.csc_array(np.array(A, float))
    return ConeProgram(P, np.array(c, float), 0.0, A, np.array(b, float), Cones(**cones or {"nonneg": len(b)}))


@pytest.mark.parametrize("seed", range(5))
def test_residuals_are_the_exact_ones_rounded_however_much_cancels(seed):
    rng = np.random.default_rng(seed)

    def wild(*shape):
        return rng.standard_normal(shape) * 10.0 ** rng.integers(-40, 40, shape)

    given, large, small = program(np.abs(wild(4)), wild(4), wild(6, 4), wild(6)), wild(10), 1e-60 * wild(10)
    point, total = PrecisePair(given, given.pair_of(large)), exactly(large)
    for step in (small, -large):
        point.move(step)
        total += exactly(step)
        residuals = exactly(given.kkt_matrix.toarray()) @ total + exactly(np.append(-given.b, given.c))
        assert point.residuals == pytest.approx(residuals.astype(float), rel=5e-16, abs=0)
    assert point.unknowns == pytest.approx(small, rel=5e-16, abs=0)


@pytest.mark.parametrize(("error", "is_right"), [(0, True), (1e-5, False)])
def test_a_quadratic_term_that_the_objective_hides_is_still_held_to_its_own_size(error, is_right):
    # min ½w² + t  subject to  w/16 + t ≥ 1,  t ≥ 1 − 2⁻¹⁰. So w = 2⁻⁶, and w/16 is a thousandth of its row.
    hidden = program([1, 0], [0, 1], [[-1 / 16, -1], [0, -1]], [-1, 2.0**-10 - 1])
    w = 2.0**-6 * (1 + error)
    pair = Pair(np.array([w, 1 - 2.0**-10]), np.array([16 * w, 1 - 16 * w]))
    bound = variable_error(Terms(hidden, pair), np.arange(2))
    assert bound >= error and (bound <= 1e-5) == is_right


def test_a_small_gap_does_not_bound_w():
    # min ½w² + t  subject to  10⁻⁹w + t ≥ 1,  t ≥ 1. So w = 0, but the KKT conditions in float64 pass 5·10⁻¹⁰.
    hidden = program([1, 0], [0, 1], [[-1e-9, -1], [0, -1]], [-1, -1])
    pair = Pair(np.array([5e-10, 1]), np.array([0.5, 0.5]))
    assert judge(Terms(hidden, pair)).optimal and variable_error(Terms(hidden, pair), np.arange(2)) > 1


def test_a_multiplier_below_rounding_must_be_resolved():
    # min u + 10⁻²⁰t  subject to  u, t ≥ 1. The gap's rounding is larger than the whole term in t.
    light = program([0, 0], [1, 1e-20], [[-1, 0], [0, -1]], [-1, -1])
    assert variable_error(Terms(light, Pair(np.ones(2), np.array([1, 1e-20]))), np.zeros(2, int)) > 1e-6


@pytest.mark.parametrize("unit", [1e-12, 1, 1e12])
def test_interior_point_method_projects_on_a_ball_in_any_units(unit):
    # min ½‖x − (3, 4)·unit‖²  subject to  ‖x‖ ≤ unit.
    ball = program([1, 1], [-3 * unit, -4 * unit], [[0, 0], [-1, 0], [0, -1]], [unit, 0, 0], soc=(3,))
    found = next(terms for terms in interior_candidates(ball, Budget()) if judge(terms).optimal)
    assert found.pair.x == pytest.approx([0.6 * unit, 0.8 * unit], rel=1e-8, abs=0)
