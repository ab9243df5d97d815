"""The optima and accuracies that the public data's notes list."""

import numpy as np
import pytest
from sklearn.datasets import load_svmlight_file
from sklearn.exceptions import ConvergenceWarning
from sklearn.preprocessing import MinMaxScaler, scale

from svmqp.estimators import SVC


def assert_optimum(model, objective=None, counts=None):
    (certificate,) = model.certificates_
    assert certificate.optimal
    assert objective is None or certificate.objective == pytest.approx(objective, abs=1e-7, rel=1e-10)
    assert certificate.dual_objective <= certificate.objective <= certificate.primal_objective
    assert counts is None or [(model.categories_ == name).sum() for name in ("free", "bounded")] == counts


def test_heart(heart):
    model = SVC(gamma="auto").fit(*heart)
    assert_optimum(model, 100.8772916, [25, 107])
    assert model.intercept_[0] == pytest.approx(-0.424508, abs=1e-6)


@pytest.mark.parametrize(
    ("is_scaled", "gamma", "C", "objective", "counts", "right"),
    [
        (False, 0.25, 1, 1061.5289674, None, 2677),
        (True, 0.25, 1, 507.3069895, [9, 622], 3845),
        (True, 2, 2, 595.5956593, [37, 331], 3875),
    ],
)
def test_astroparticles(shared, is_scaled, gamma, C, objective, counts, right):
    (X, y), (new, labels) = (load_svmlight_file(shared / name) for name in ("svmguide1", "svmguide1.t"))
    X, new = X.toarray(), new.toarray()
    if is_scaled:
        X, new = map(MinMaxScaler((-1, 1)).fit(X).transform, (X, new))
    model = SVC(gamma=gamma, C=C).fit(X, y)
    assert_optimum(model, objective, counts)
    assert np.count_nonzero(model.predict(new) == labels) == right


@pytest.mark.parametrize(
    ("settings", "objective", "counts", "errors"),
    [
        ({"kernel": "linear", "C": 10_000}, 1229796.4436, [3, 121], [0.270, 0.288]),
        ({"kernel": "linear", "C": 0.01}, 1.5277945, [0, 168], [0.26, 0.30]),
        ({"kernel": "poly", "degree": 4, "gamma": 1, "coef0": 1}, None, [15, 96], [0.180, 0.245]),
        ({"gamma": 1}, 86.9332806, [29, 87], [0.160, 0.218]),
    ],
)
def test_mixture(mixture, settings, objective, counts, errors):
    model = SVC(**settings).fit(mixture["X"], mixture["y"])
    assert_optimum(model, objective, counts)
    wrong = np.where(model.predict(mixture["X_grid"]) > 0, 1 - mixture["p_positive"], mixture["p_positive"])
    found = [1 - model.score(mixture["X"], mixture["y"]), mixture["density"] @ wrong]
    assert found == pytest.approx(errors, abs=5e-3 if settings.get("C") == 0.01 else 5e-4)


def test_max_iter_bounds_a_fit_that_would_take_long(shared):
    magic = np.load(shared / "magic.npz")
    with pytest.warns(ConvergenceWarning):
        model = SVC(C=1e5, max_iter=100).fit(scale(magic["X"].astype(float)), magic["y"])
    assert (model.fit_status_, model.n_iter_[0], model.certificates_[0].optimal) == (1, 100, False)
