"""The derivation of a formulation as it is written."""

import pickle
import re
from pathlib import Path

import cvxpy as cp
import numpy as np
import pytest

from svmqp import CrammerSinger, HardMargin, InputError, RobustMargin, SoftMargin, SparseMargin, derive, dualize, solve
from svmqp.duality import printing
from svmqp.teaching import Document
from svmqp.teaching.argument.optimality import offset_rules
from svmqp.teaching.handout import read_wording
from tests.duality.literature import LITERATURE, NAMES
from tests.problems.own_models import Hinge
from tests.teaching.test_export import HOSTILE, compile_latex

X = np.array([[3.0, 3], [4, 3], [1, 1], [2, 3], [0, 2], [2.5, 2]])
y = np.array([1.0, 1, -1, -1, -1, 1])
U = np.array([[2.0, 2], [3, 1], [1, 3.5]])
LETTERS = {"X": X, "y": y, "U": U}
w, b, xi = cp.Variable(2, name="w"), cp.Variable(name="b"), cp.Variable(6, name="xi")
C, C_plus, C_minus, C_u = (cp.Parameter(name=name, nonneg=True, value=2) for name in ("C", "C_plus", "C_minus", "C_u"))
MARGINS = cp.multiply(y, X @ w + b)
HALF = cp.sum_squares(w) / 2


def soft(objective):
    return cp.Problem(cp.Minimize(objective), [1 - xi <= MARGINS, xi >= 0])


BALANCE = "Σ_iα_iy_i=0"
W = "w=Σ_iα_iy_ix_i"
OFFSET = "b=y_i-⟨x_i,w⟩"
# Each question, what its answer must say, and what it must not.
EXAM = {
    "squared slack with b²/2": (
        soft(HALF + cp.square(b) / 2 + C / 2 * cp.sum_squares(xi)),
        [W, "b=Σ_iα_iy_i", r"ξ_i=\fracα_iC", "isredundant", r"\frac12CΣ_iα_i^2"],
        ["aconstraintofthedual", r"α_i\leC"],
    ),
    "a C for each class": (
        soft(HALF + C_plus * cp.sum(xi[y > 0]) + C_minus * cp.sum(xi[y < 0])),
        [W, BALANCE, OFFSET, r"α_j\leC^+,\forallj\inI_+", r"α_j\leC^-,\forallj\inI_-"],
        [],
    ),
    "the 1-norm": (
        soft(cp.norm1(w) + C * cp.sum(xi)),
        [BALANCE, OFFSET, r"‖Σ_iα_iy_ix_i‖_\infty\le1", "0<α_i<C", "nokernelform"],
        ["issubstituted", "K(x_i,x_j)"],
    ),
    "a Universum term": (
        cp.Problem(cp.Minimize(HALF + C * cp.sum(cp.pos(1 - MARGINS)) + C_u * cp.sum(cp.pos(cp.abs(U @ w + b) - 0.1)))),
        [f"{W}-Σ_", "Σ_iα_iy_i-Σ_", OFFSET, r"\rvert\leC_u", "K(x_i,x_j)", "K(x_i,u_"],
        ["nokernelform"],
    ),
}


def bare(document):
    text = re.sub(r"\\(left|right|quad|,)|[{}&$\s]", "", str(document))
    for name, sign in {"alpha": "α", "xi": "ξ", "sum": "Σ", "langle": "⟨", "rangle": "⟩"}.items():
        text = text.replace(f"\\{name}", sign)
    return re.sub(r"\\[lr]Vert", "‖", text)


@pytest.mark.parametrize("question", EXAM)
def test_an_exam_question_gets_its_model_answer(question):
    problem, present, absent = EXAM[question]
    text = bare(derive(problem, names=LETTERS))
    assert [each for each in [*present, "sostrongdualityholds"] if each not in text] == []
    assert [each for each in absent if each in text] == []
    assert re.search(r"p\^\*=([\d.]+)", text)[1] == re.search(r"d\^\*=([\d.]+)", text)[1]


def test_a_variant_is_never_given_the_stock_argument():
    primal = SoftMargin(X, y).primal()
    assert "aconstraintofthedual:\\beginaligned" + BALANCE in bare(derive(primal, part="general"))
    text = bare(derive(primal.plus(cp.square(primal.b) / 2), part="general"))
    assert "b=Σ_iα_iy_i" in text
    assert BALANCE not in text.replace("b-" + BALANCE, "")


@pytest.mark.parametrize("model", [RobustMargin(X, y), Hinge(X, y), CrammerSinger(X, [0, 0, 1, 1, 2, 2])])
def test_a_model_of_ones_own_has_a_kernel_form(model):
    derivation = derive(model, part="general")
    assert type(model).__name__ in derivation.title
    assert "K(x_i,x_j)" in bare(derivation)


def test_a_class_that_changes_only_its_dual_is_not_given_its_parents_argument():
    class Smaller(SoftMargin):
        def dual(self):
            dual = super().dual()
            return dual.subject_to(cp.sum(dual.alpha) <= 1)

    with pytest.raises(InputError, match="Write its own primal"):
        derive(Smaller(X, y))


def test_a_dual_gives_the_derivation_that_leads_to_it():
    problem = EXAM["the 1-norm"][0]
    loaded = pickle.loads(pickle.dumps(dualize(problem, LETTERS)))
    assert str(derive(loaded, part="general")) == str(derive(problem, part="general", names=LETTERS))


def test_strong_duality_is_only_assumed_where_no_point_shows_it():
    inseparable = HardMargin([[0], [1], [2]], [1, -1, 1]).primal()
    no_interior = cp.Problem(cp.Minimize(b), [cp.square(b) <= 0])
    no_domain = cp.Problem(cp.Minimize(-cp.sqrt(b)), [b <= 0])
    for problem in (inseparable, no_interior, no_domain):
        text = str(derive(problem, part="general"))
        assert "assumed below" in text and "so strong duality holds." not in text


def test_each_equation_for_b_holds_at_the_optimum():
    checked = 0
    for declare, _ in LITERATURE.values():
        dual = dualize(primal := declare())
        if not (rules := list(offset_rules(dual._steps))):
            continue
        solve(primal)
        solve(dual)
        for z, value in reversed([pair for each in dual._steps.conditions for pair in each.solved]):
            z.value = value.value
        for rule in rules:
            is_inside = np.all(np.broadcast_arrays(True, *(limit.expr.value < -1e-6 for limit in rule.strict)), axis=0)
            for zero in (rule.left - rule.right, *rule.slacks):
                assert np.abs(zero.value * is_inside).max() < 1e-5
            checked += is_inside.any()
    assert checked >= 15


def test_the_parts():
    problem = cp.Problem(cp.Minimize(cp.square(b)), [b >= 3])
    assert "p^*" not in str(derive(problem, part="general"))
    example = bare(derive(problem, part="example"))
    assert "p^*=9" in example and "=6" in example and "Lagrangian" not in example
    unvalued = soft(HALF + cp.Parameter(name="C", nonneg=True) * cp.sum(xi))
    assert "no worked example" in str(derive(unvalued))
    with pytest.raises(InputError, match="value"):
        derive(unvalued, part="example")


@pytest.mark.parametrize("entry", [X, cp.Problem(cp.Maximize(HALF))])
def test_what_is_no_convex_problem_is_refused(entry):
    with pytest.raises(InputError, match=r"derive needs|convex"):
        derive(entry)


def test_every_sentence_of_the_printers_legend_has_its_wording():
    sentences = re.findall(r'"([^"\n]*\{\}[^"\n]*)"', Path(printing.__file__).read_text(encoding="utf-8"))
    assert {f"legend.{sentence}" for sentence in sentences} <= read_wording("en").keys()


@pytest.mark.parametrize(
    ("language", "engine", "package"), [("en", "pdflatex", "lmodern.sty"), ("zh", "xelatex", "ctexart.cls")]
)
def test_the_pages_compile(language, engine, package, tmp_path):
    pages = [derive(problem, language, part="general", names=LETTERS) for problem, _, _ in EXAM.values()]
    pages += [derive(SparseMargin(X, y), language, names=dict(zip(HOSTILE, (X, y), strict=True)))]
    pages += [
        derive(declare(), language, part="general", names=NAMES) for declare, _ in list(LITERATURE.values())[::10]
    ]
    body = "".join(page.to_latex(standalone=False) for page in pages)
    assert language == "en" or "for all" not in body
    compile_latex(Document("All", language, "", body).to_latex(), engine, package, tmp_path)
