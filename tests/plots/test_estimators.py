"""A fitted estimator is drawn as it is, in the user's own features."""

from fractions import Fraction

import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from sklearn import svm
from sklearn.datasets import load_iris
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

from svmqp import (
    CrammerSinger,
    HardMargin,
    InputError,
    LossRegression,
    RobustMargin,
    SoftMargin,
    kernels,
    losses,
    plots,
)
from svmqp.estimators import SVC, Classifier, Regressor
from svmqp.plots.marks import on_grid
from tests.plots.drawn import curves, legend_of, marked, named, off_the_kkt_line, texts_of
from tests.routes import THREE

X = np.random.default_rng(0).normal(size=(40, 2)) * [1, 3] + [5, 0]
Y = np.where((X - [5, 0]) @ [1, 0.3] + np.random.default_rng(1).normal(size=40) / 2 > 0, "yes", "no")
IRIS, SPECIES = load_iris(return_X_y=True)
MODELS = [
    SVC(),
    svm.SVC(kernel="linear", tol=0.5),
    svm.SVC(kernel="sigmoid", gamma=0.02),
    svm.NuSVC(nu=0.5),
    svm.LinearSVC(),
    svm.OneClassSVM(nu=0.3),
    Classifier(RobustMargin),
    make_pipeline(StandardScaler(), Classifier(RobustMargin)),
    make_pipeline(StandardScaler(), svm.SVC(kernel="linear")),
]


@pytest.mark.parametrize("model", MODELS, ids=repr)
def test_boundary_is_the_models_own(model, ax):
    table = pd.DataFrame(X, columns=["a", "b"])
    plots.boundary(model.fit(table, Y), table, Y, ax=ax)
    f = model.decision_function(pd.DataFrame(curves(ax, "boundary")[0], columns=["a", "b"]))
    assert f == pytest.approx(0, abs=2e-3) and ax.get_xlabel() == "a"
    assert sorted(marked(ax, "zero", "free", "bounded").tolist()) == sorted(X.tolist())
    if hasattr(model, "support_"):
        assert sorted(marked(ax, "free", "bounded").tolist()) == sorted(X[model.support_].tolist())


@pytest.mark.parametrize("picture", [plots.multipliers, plots.duality, plots.path, plots.hulls, plots.loss, plots.lift])
def test_every_picture_takes_an_estimator(picture):
    ax = Figure().add_subplot(projection="3d" if picture is plots.lift else None)
    assert legend_of(picture(svm.SVC(kernel="linear").fit(*THREE), *THREE, ax=ax))


def test_width_of_the_textbook_example(ax):
    plots.boundary(svm.SVC(kernel="linear", tol=1e-9).fit(*THREE), *THREE, ax=ax, width=True, alphas=True)
    assert set(texts_of(ax)) == {"2/‖w‖ = 2.83", "α = 1/4"}


@pytest.mark.parametrize("model", [svm.SVR(epsilon=0.5, tol=1e-9), svm.NuSVR(tol=1e-9)], ids=repr)
def test_regressor_has_its_tube_and_its_kkt_line(model, ax):
    data = X[:, :1], X[:, 1]
    x, f = named(plots.tube(model.fit(*data), *data, ax=ax), "f(x)").get_xydata().T
    assert f == pytest.approx(model.predict(x[:, None]))
    assert off_the_kkt_line(plots.multipliers(model, *data, ax=Figure().add_subplot())) == pytest.approx(0, abs=1e-4)


def test_many_classes_get_their_regions(ax):
    petals = IRIS[:, 2:]
    model = svm.SVC(kernel="linear").fit(petals, SPECIES)
    plots.boundary(model, petals, SPECIES, ax=ax)
    for label, point in enumerate([(1.5, 0.3), (4, 1.2), (6, 2.2)]):
        assert [named(ax, f"region {k}").get_paths()[0].contains_point(point) for k in range(3)] == list(
            np.eye(3)[label]
        )
    assert len(marked(ax, "support")) == len(model.support_)
    assert len(named(ax, "misclassified").get_offsets()) == np.sum(model.predict(petals) != SPECIES)


@pytest.mark.parametrize("width", [1, 4])
def test_many_classes_are_drawn_at_any_width(width, ax):
    plots.boundary(SVC().fit(IRIS[:, :width], SPECIES), IRIS[:, :width], SPECIES, ax=ax)
    assert legend_of(ax)[:3] == ["class 0", "class 1", "class 2"]


def test_one_of_many_problems_is_chosen_by_number(ax):
    model = SVC().fit(IRIS, SPECIES)
    with pytest.raises(InputError, match="2 is class 1 against class 2"):
        plots.multipliers(model, IRIS, SPECIES, ax=ax)
    plots.multipliers(model, IRIS, SPECIES, part=2, ax=ax)
    assert len(marked(ax, "zero", "free", "bounded")) == 100 and "class 1 against class 2" in ax.get_title()


def test_missing_or_other_data_is_refused(ax):
    model = svm.SVC().fit(X, Y)
    with pytest.raises(InputError, match="Pass the X and y"):
        plots.boundary(model, ax=ax)
    with pytest.raises(InputError, match="not fitted on this data"):
        plots.boundary(model, X + 1, Y, ax=ax)


@pytest.mark.parametrize("model", [Classifier(RobustMargin), Classifier(CrammerSinger)], ids=repr)
def test_an_adapter_of_many_classes_gets_its_regions(model, ax):
    petals = IRIS[::3, 2:], SPECIES[::3]
    plots.boundary(model.fit(*petals), *petals, ax=ax)
    for point in [(1.5, 0.3), (4, 1.2), (6, 2.2)]:
        assert named(ax, f"region {model.predict([point])[0]}").get_paths()[0].contains_point(point)
    assert len(marked(ax, "support"))
    with pytest.raises(InputError, match="not fitted on this data"):
        plots.boundary(model, petals[0], petals[1] % 2, ax=ax)


def test_an_adapter_is_drawn_as_the_model_that_it_holds(ax):
    line = X[:, :1], X[:, 1]
    model = Regressor(LossRegression, loss=losses.Quantile(0.8)).fit(*line)
    x, f = named(plots.tube(model, *line, ax=ax), "f(x)").get_xydata().T
    assert f == pytest.approx(model.predict(x[:, None]))

    def blind(X, y):
        primal = HardMargin(X, y).primal()
        return primal.subject_to(primal.w[0] == 0)

    with pytest.raises(InputError, match="extended"):
        plots.hulls(Classifier(blind).fit(*THREE), *THREE, ax=ax)


def test_a_function_that_cancels_in_floats_is_drawn_as_it_predicts(ax):
    """On raw years a cubic kernel's terms are some 10²⁰, so no sum of them in floats is the model's f."""
    years = np.arange(1950.0, 2020)[:, None]
    labels = np.sin((years[:, 0] - 1950) / 12) + 0.2 * np.random.default_rng(0).normal(size=70) > 0
    model = SVC(kernel="poly", gamma="auto", coef0=1).fit(years, labels)
    problem = SoftMargin(years, labels, kernel=kernels.Polynomial(3, 1, 1))
    for subject in ([problem], [model, years, labels]):
        ax.clear()
        x, f = named(plots.boundary(*subject, ax=ax), "f(x)").get_xydata().T
        cubic = np.polynomial.Polynomial.fit(x, f, 3)
        assert f == pytest.approx(cubic(x), abs=1e-6)
        assert np.mean((cubic(years[:, 0]) > 0) == labels) == pytest.approx(68 / 70)


def test_a_slow_function_gets_a_coarser_grid():
    def slow(points):
        return np.array([float(sum(Fraction(x) ** k for k in range(20))) for x in points[:, 0]])

    x, _, f = on_grid(slow, np.zeros(2), np.ones(2) / 2, seconds=0.05)
    assert len(f) < 100 and f == pytest.approx((1 - x**20) / (1 - x))
