"""The derived dual of a published primal has its optimum, and is no larger than the published dual."""

import numpy as np
import pytest

from svmqp import dualize
from tests.duality.literature import LITERATURE, NAMES


@pytest.mark.parametrize("name", LITERATURE)
def test_the_dual_is_right_and_as_small_as_the_papers(name):
    declare, published = LITERATURE[name]
    primal = declare()
    dual = dualize(primal, names=NAMES)
    assert dual.cvxpy.solve("CLARABEL", ignore_dpp=True) == pytest.approx(primal.solve("CLARABEL"), rel=1e-6, abs=1e-7)
    for variable, formula in dual.recovery.items():
        assert np.asarray(formula.value) == pytest.approx(variable.value, abs=2e-3)
    assert sum(variable.size for variable in dual.cvxpy.variables()) <= published
