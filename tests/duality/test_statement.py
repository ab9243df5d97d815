import pickle
import re
import shutil

import cvxpy as cp
import numpy as np
import pytest
from scipy import sparse

import svmqp
from svmqp import InputError, SoftMargin, dualize
from svmqp.kernels import RBF
from tests.duality.literature import LITERATURE, NAMES, X, s, t, y
from tests.duality.test_printing import compile_latex

TEXTBOOK = """\
maximise     Σᵢ αᵢ − ½‖Σᵢ αᵢyᵢxᵢ‖²
subject to   0 ≤ αᵢ ≤ C  for all i
             Σᵢ αᵢyᵢ = 0
"""


@pytest.mark.parametrize("data", [X, sparse.csr_array(X), X[:, :1] * np.arange(1, 13) + np.eye(12)])
@pytest.mark.parametrize("C", [1, 2.5])
def test_the_soft_margin_prints_as_in_the_textbook(data, C):
    page = str(dualize(SoftMargin(data, np.where(y > 0, "spam", "ham"), C=C)))
    assert page.startswith(TEXTBOOK)
    for line in (
        "w = Σᵢ αᵢyᵢxᵢ",
        "μᵢ = C − αᵢ",
        f"C = {C}",
        "Σᵢ αᵢ − ½ Σᵢ Σⱼ αᵢαⱼyᵢyⱼ K(xᵢ, xⱼ)",
        "Σᵢ αᵢyᵢ K(xᵢ, x) + b",
    ):
        assert line in page


@pytest.mark.parametrize(
    ("model", "line"),
    [
        (SoftMargin(X, y, kernel=RBF()), "w = Σᵢ αᵢyᵢφ(xᵢ)"),
        (SoftMargin(X, y, sample_weight=np.r_[0, s[1:]]), "0 ≤ αᵢ ≤ Cᵢ"),
        (SoftMargin(X, y, loss="squared_hinge"), "ξᵢ = αᵢ/(2C)"),
        (SoftMargin(X, y, intercept=False), "⟨w, φ(x)⟩ = Σᵢ αᵢyᵢ K(xᵢ, x)"),
        (svmqp.EpsilonRegression(X, t), "w = Σᵢ (αᵢ − αᵢ*)xᵢ"),
        (svmqp.SVDD(X, kernel=RBF(1)), "Σᵢ Σⱼ αᵢαⱼ K(xᵢ, xⱼ)"),
        (svmqp.SVDD(X), "Σᵢ αᵢ K(xᵢ, xᵢ) − Σᵢ Σⱼ αᵢαⱼ K(xᵢ, xⱼ)"),
        (svmqp.SparseMargin(X, y), "‖Σᵢ αᵢyᵢxᵢ‖∞ ≤ 1"),
    ],
    ids=str,
)
def test_a_model_supplies_its_letters(model, line):
    assert line in str(dualize(model))


def test_the_users_letters_come_before_the_models():
    primal = SoftMargin(X, y).primal()
    assert "w = Σᵢ λᵢtᵢzᵢ" in str(dualize(primal, {"Z": X, "t": y, "lambda": primal.margin}))


def test_a_model_of_ones_own_has_letters_for_its_parts_and_attributes():
    class Universum(svmqp.Classification):
        def __init__(self, X, y, U):
            super().__init__(X, y)
            self.U = U

        def primal(self):
            w, b = cp.Variable(self.features.shape[1]), cp.Variable()
            losses = self.costs @ cp.pos(1 - cp.multiply(self.signs, self.features @ w + b)) + cp.norm1(self.U @ w + b)
            return svmqp.Primal(self, cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + losses)), w, b)

    assert "f(x) = ⟨w, φ(x)⟩ + b = Σᵢ αᵢyᵢ K(xᵢ, x) − Σⱼ zⱼ K(uⱼ, x) + b" in str(dualize(Universum(X, y, NAMES["U"])))


@pytest.mark.parametrize(
    ("source", "line"),
    [
        ("many_tasks", "v₂ = Σ_{i∈J} αᵢ*yᵢxᵢ/4"),
        ("reduced_hulls", "Σ_{i∈I₊} αᵢ = 1"),
        ("class_costs", "μᵢ = C[i∈I₊] + 3[i∈I₋] − αᵢ"),
        ("ranking", "K(aᵢ, aⱼ)"),
    ],
)
def test_a_dual_from_the_literature_has_its_papers_line(source, line):
    (problem,) = (problem for name, (problem, _) in LITERATURE.items() if name.startswith(source))
    assert line in str(dualize(problem(), NAMES))


def test_each_feature_map_has_its_own_kernel():
    maps = {"Phi_1": X, "Phi_2": X**2, "Phi_3": X[:, :2] ** 3}
    ws = [cp.Variable(F.shape[1]) for F in maps.values()]
    margin = cp.multiply(y, sum(F @ w for F, w in zip(maps.values(), ws, strict=True))) >= 1
    page = str(dualize(cp.Problem(cp.Minimize(sum(map(cp.norm, ws))), [margin]), {"y": y, **maps}))
    assert all(f"√(Σᵢ Σⱼ αᵢαⱼyᵢyⱼ K{k}(xᵢ, xⱼ)) ≤ 1" in page for k in "₁₂₃")


def test_the_margins_one_is_not_taken_for_a_cost_of_one():
    assert "≥ 1 − ξᵢ" in str(dualize(SoftMargin(X, y, C=1)))


def test_a_loaded_dual_prints_the_same():
    dual = dualize(SoftMargin(X, y))
    assert str(pickle.loads(pickle.dumps(dual))) == str(dual)


@pytest.mark.parametrize(
    "names",
    [[X], {"C": 1.0}, {"f": cp.Variable() + 1}, {"alpha": cp.Variable() >= 0}, {"alpha": cp.pos(cp.Variable())}],
)
def test_bad_names_are_refused(names):
    with pytest.raises(InputError, match="names"):
        dualize(SoftMargin(X, y), names)


@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs TeX")
def test_duals_from_the_literature_compile_and_fit_the_page(tmp_path):
    pages = [dualize(problem(), NAMES).to_latex() for problem, _ in LITERATURE.values()]
    log = compile_latex(tmp_path, "\n\n".join(pages))
    # A line's width is estimated, to within a character.
    assert all(float(points) < 10 for points in re.findall(r"hbox \((.*)pt too wide", log))


def test_a_name_keeps_its_accents_and_in_a_browser_all_its_characters():
    dual = dualize(cp.Problem(cp.Minimize(sum(cp.Variable(name=name) ** 2 for name in ("é", "ϵ", "权")))))
    for written in (r"\acute{e}", r"\epsilon", r"U{+}6743"):
        assert written in dual.to_latex()
    assert dual.to_latex().isascii()
    assert r"\text{权}" in dual._repr_latex_()


def test_points_in_columns_are_told_how_to_get_a_kernel_form():
    w = cp.Variable(X.shape[1])
    columns = X.T.copy()
    for f in (columns.T @ w, w @ columns):
        primal = cp.Problem(cp.Minimize(cp.sum_squares(w) + cp.sum(cp.pos(1 - cp.multiply(y, f)))))
        assert "If the points are columns, name the transpose X" in str(dualize(primal, {"X": columns, "y": y}))
        assert "K(xᵢ, xⱼ)" in str(dualize(primal, {"X": columns.T, "y": y}))
