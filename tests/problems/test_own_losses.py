import pickle

import cvxpy as cp
import numpy as np
import pytest
from pytest import approx

import svmqp
from svmqp import InputError, LossRegression, SoftMargin, kernels, losses, plots, solve
from svmqp.losses import Piece

X = np.random.default_rng(0).standard_normal((25, 2)).round(1)
TARGETS = (X @ [1, -2] + np.random.default_rng(1).standard_normal(25)).round(1)


class Leaning(losses.Loss):
    """Not a dataclass, and with a field that is no number."""

    def __init__(self, slope=3, name="leaning"):
        self.slope, self.name = slope, name

    @property
    def pieces(self):
        return Piece(+1, 0.5, cap=self.slope), Piece(-1, ridge=0.5)

    def expression(self, u):
        return self.slope * cp.pos(u - 0.5) + cp.square(cp.neg(u))


SAME = 3 * losses.Hinge().shifted(0.5) + losses.SquaredHinge().mirrored()


@pytest.mark.parametrize("build", [lambda loss: loss, lambda loss: 2 * loss.shifted(0.25) + losses.Hinge()])
@pytest.mark.parametrize(("model", "y"), [(LossRegression, TARGETS), (SoftMargin, TARGETS > 0)])
def test_a_subclass_of_loss_gets_all_that_the_hinge_has(model, y, build):
    problem, stock = (model(X, y, loss=build(loss), kernel=kernels.Polynomial(2)) for loss in (Leaning(), SAME))
    exact = pickle.loads(pickle.dumps(svmqp.solve_exactly(problem)))
    assert exact.decision == svmqp.solve_exactly(stock).decision
    for solver in ("clarabel", "osqp", "smo", "newton"):
        assert solve(problem, solver).decision == approx(np.array(exact.decision, float), abs=1e-8)
    assert svmqp.cross_check(problem).ok
    assert "Leaning()" in repr(solve(problem))
    assert svmqp.derive(problem).to_markdown()
    assert plots.loss(solve(problem)).lines


@pytest.mark.parametrize(
    ("members", "words"),
    [
        ({"pieces": (Piece(+1, 0.5, cap=3),)}, "two different losses"),
        ({"pieces": (Piece(+1, 0.5, cap=3.000001), Piece(-1, ridge=0.5))}, "two different losses"),
        ({"pieces": (Piece(+1, 0.5, cap=3), Piece(-1, cap=100, ridge=0.5))}, "two different losses"),
        ({"pieces": Piece(+1, cap=1)}, "tuple"),
        ({"expression": lambda self, u: cp.sum(cp.pos(u))}, "each entry"),
    ],
)
def test_a_loss_whose_two_forms_differ_is_refused(members, words):
    with pytest.raises(InputError, match=words):
        LossRegression(X, TARGETS, losses.Hinge() + type("Mine", (Leaning,), members)())


def test_a_subclass_of_a_stock_loss_is_checked_too():
    steeper = type("Steeper", (losses.Hinge,), {"expression": lambda self, u: 2 * cp.pos(u)})
    with pytest.raises(InputError, match="two different losses"):
        SoftMargin(X, TARGETS > 0, loss=steeper())


@pytest.mark.parametrize("fields", [(2, 0, 1), (1, np.nan, 1), (1, 0, -1), (1, 0, np.inf), (1, 0, 1, -1)])
def test_a_piece_is_convex_and_finite(fields):
    with pytest.raises(InputError, match="a piece's"):
        Piece(*fields)
