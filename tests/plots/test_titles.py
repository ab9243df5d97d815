import pytest
from matplotlib.figure import Figure

from svmqp import InputError, SoftMargin, derive, plots, solve_exactly
from svmqp.kernels import RBF, Clipped, Polynomial, Sigmoid
from tests.routes import THREE


@pytest.mark.parametrize("picture", [plots.boundary, plots.hulls, plots.path])
@pytest.mark.parametrize(
    ("kernel", "line"),
    [
        (RBF(), "RBF kernel, γ = 0.4091"),  # the variances are 14/9 and 8/9, so γ = 9/22
        (Polynomial(2, coef0=1), "Polynomial kernel, degree = 2, γ = 1, coef0 = 1"),
        (Clipped(Sigmoid(0.1)), "clipped Sigmoid kernel, γ = 0.1, coef0 = 0"),
    ],
)
def test_title_gives_the_kernels_parameters(picture, kernel, line):
    ax = picture(SoftMargin(*THREE, kernel=kernel), ax=Figure().subplots())
    assert ax.get_title().splitlines()[-1] == line


@pytest.mark.parametrize("function", [plots.boundary, derive])
def test_an_exact_solution_is_pointed_to_its_problem(function):
    with pytest.raises(InputError, match=r"Pass its \.problem"):
        function(solve_exactly(SoftMargin(*THREE)))
