import numpy as np
import pytest

from svmqp import InputError, NuClassification, SoftMargin, kernels, plots, tune
from svmqp.estimators import SVCCV
from tests.routes import blobs

X, Y = blobs(40)


def test_each_score_is_drawn_at_its_own_C_and_gamma(ax):
    result = tune(SoftMargin(X, Y, kernel=kernels.RBF()), C=[10, 0.01, 1], gamma=[100, 0.1], cv=2)
    plots.tuning(result, ax=ax)
    expected = result.table.pivot(index="gamma", columns="C", values="score")
    assert (ax.images[0].get_array() == expected.to_numpy()).all()
    assert [label.get_text() for label in ax.get_xticklabels()] == ["0.01", "1", "10"]
    column, row = ax.patches[0].get_center().round().astype(int)
    assert {"C": expected.columns[column], "gamma": expected.index[row]} == result.best_params


def test_one_parameter_is_a_curve_that_marks_failed_cells(ax):
    result = tune(NuClassification(X[:-9], Y[:-9], kernel=kernels.RBF()), nu=[0.3, 0.5, 1], cv=2)
    plots.tuning(result, ax=ax)
    assert np.array_equal(ax.lines[0].get_ydata().astype(float), result.table.score, equal_nan=True)
    assert "no score" in ax.get_legend_handles_labels()[1]


def test_it_takes_a_fitted_search_and_nothing_else(ax):
    assert plots.tuning(SVCCV(C=[1, 2], gamma=["scale", 1], cv=2).fit(X, Y), ax=ax).get_ylabel() == "γ"
    with pytest.raises(InputError, match="fitted SVCCV"):
        plots.tuning(SVCCV())
