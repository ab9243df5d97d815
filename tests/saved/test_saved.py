"""What a release pickled opens in every later one. `record.py` adds a release's files."""

import copy
import json
import lzma
import numbers
import pickle
import re
import subprocess
import sys
from fractions import Fraction
from importlib import import_module
from importlib.metadata import version
from pathlib import Path

import cvxpy as cp
import joblib
import numpy as np
import pandas as pd
import pytest
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import svmqp
from svmqp import plots, verify
from svmqp.migration.table import CONVERSIONS, HEIRS
from tests.saved import samples
from tests.saved.observing import inner_names, observe_sample

FOLDER = Path(__file__).parent
RELEASES = {
    file.name[: -len(".samples.xz")]: pickle.loads(lzma.decompress(file.read_bytes()))
    for file in sorted(FOLDER.glob("*.xz"))
}
CASES = [(release, name) for release, saved in RELEASES.items() for name in saved["records"]]
# 0.1.0 fitted these kernels to all 12 rows, and in each prediction again to the 11 support vectors.
MISCERTIFIED = ("kernel object SVR", "clipped SVC")

pytestmark = pytest.mark.filterwarnings("ignore::sklearn.exceptions.InconsistentVersionWarning")


def load(name, release="0.1.0", when="used"):
    saved = RELEASES[release]
    data = saved["records"][name][when]
    for module, library in ((b"cvxpy.", "cvxpy"), (b"sklearn.", "scikit-learn"), (b"pandas", "pandas")):
        if module in data and saved["libraries"][library].split(".")[:2] != version(library).split(".")[:2]:
            pytest.skip(f"it holds objects of another version of {library}, which promises nothing for them")
    return pickle.loads(data)


def assert_keeps(seen, recorded, where):
    """Members may have been added since. None may be lost or changed."""
    if isinstance(recorded, dict):
        assert recorded.keys() <= seen.keys(), f"{where} lacks {recorded.keys() - seen.keys()}"
        for name, value in recorded.items():
            assert_keeps(seen[name], value, f"{where}.{name}")
    elif isinstance(recorded, list):
        assert len(seen) == len(recorded), where
        for pair in zip(seen, recorded, strict=True):
            assert_keeps(*pair, where)
    elif isinstance(recorded, numbers.Rational) or not isinstance(recorded, float):
        assert seen == recorded, where
    else:
        assert seen == recorded or seen == pytest.approx(recorded, rel=1e-9, abs=1e-10, nan_ok=True), where


@pytest.mark.parametrize("file", sorted(FOLDER.glob("*.pickle")), ids=lambda file: file.stem)
def test_saved_objects_open_whole(file):
    saved = pickle.loads(file.read_bytes())
    assert_allclose(saved["linear"].b_interval, [-0.4, -0.2])
    assert list(saved["linear"].kkt_table().category) == ["bounded", "zero", "bounded"]
    assert_allclose(svmqp.solve(saved["linear"].problem).w, [0.2, 0.2])
    assert_allclose(saved["quadratic"].decision_function([[2, 3]]), -6)
    assert_allclose(saved["rbf"].alpha, 1 / (1 - np.exp(-1)))
    assert list(saved["rbf"].predict([[0.4], [0.6]])) == ["no", "yes"]
    assert saved["exact"].alpha == (0.25, 0, 0.25)
    assert list(saved["classifier"].predict([[0.1], [1], [1.9]])) == ["a", "b", "c"]
    assert_allclose(saved["regressor"].predict([[4]]), 4.5)


@pytest.mark.parametrize("file", sorted(FOLDER.glob("*.json")), ids=lambda file: file.stem)
def test_saved_proofs_still_verify(file):
    assert verify.main([str(file)]) == 0
    optimum = {".linear": 3 / 16, ".rbf": 1 / (1 - np.exp(-1))}[file.suffixes[-2]]
    proof = json.loads(file.read_bytes())
    assert [Fraction(proof["lower"]), Fraction(proof["upper"])] == pytest.approx([optimum] * 2, rel=1e-15)


@pytest.mark.parametrize(("release", "name"), CASES)
def test_sample_gives_what_its_release_read_from_it(release, name):
    record, used = RELEASES[release]["records"][name], load(name, release)
    again = pickle.dumps(used)
    assert not inner_names(again)
    for item in (used, pickle.loads(again), *[load(name, release, "fresh")] * (record["fresh"] != record["used"])):
        recorded = copy.deepcopy(record["seen"])
        if release == "0.1.0" and name in MISCERTIFIED:
            for certificate in recorded["certificates_"]:
                certificate["optimal"] = False
                del certificate["notes"]
        if name == "exercise" and "answer_key" not in vars(item):  # so today's code writes it, in today's layout
            numbers_in = re.compile(r"b = (\S+?)[,.$\s]").findall
            assert set(numbers_in(recorded.pop("answer_key")["to_markdown"])) <= set(
                numbers_in(item.answer_key.to_markdown())
            )
        assert_keeps(observe_sample(name, item, samples.new_points(name)), recorded, name)


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_an_estimator_that_predicts_by_another_function_is_not_called_certified(release):
    pytest.importorskip("pandas", "3", "they hold objects of pandas 3")
    models = pickle.loads((FOLDER / "miscertified" / f"{release}.pickle").read_bytes())
    sound = {"scale", "huge target"} if release == "0.2.0" else set()
    for name, model in pickle.loads(pickle.dumps(models)).items():
        (certificate,) = model.certificates_
        assert (certificate.optimal, "Fit it again" not in repr(certificate)) == (name in sound,) * 2, name
        assert len(model.predict(np.ones((3, getattr(model, "n_features_in_", 2))))) == 3


@pytest.mark.parametrize("release", ["0.1.0", "0.2.0"])
def test_a_wrong_solution_opens_whole_and_is_not_called_certified(release):
    solutions = pickle.loads((FOLDER / "miscertified" / f"{release}.solutions.pickle").read_bytes())
    for name, old in pickle.loads(pickle.dumps(solutions)).items():
        points = old.problem.X[1:] + 0.5
        is_right = np.allclose(old.decision_function(points), svmqp.solve(old.problem).decision_function(points))
        assert is_right == ((release, name) == ("0.2.0", "huge target"))
        assert (old.certificate.optimal, "NOT certified" not in repr(old)) == (is_right, is_right)


@pytest.mark.parametrize("model", samples.MODELS)
def test_old_objects_can_be_used_further(model):
    old, exact = load(f"{model} weighted"), load(f"{model} exact")
    for new in (svmqp.solve(old.problem, "newton", start=old), svmqp.solve(load(f"{model} primal"))):
        assert type(new) is svmqp.Solution
        assert_allclose(new.w, np.array(exact.w, float), atol=1e-9)
    assert svmqp.solve_exactly(load(f"{model} problem")).objective == exact.objective
    assert svmqp.certify(old.problem, dual_coef=old.dual_coef, b=old.b).optimal
    dual = load(f"{model} dual")
    assert svmqp.solve(dual).objective == pytest.approx(svmqp.solve(dual.problem).objective, rel=1e-9)


def test_old_extensions_can_be_solved_and_extended():
    extension, solution = load("nu extension"), load("nu extended primal")
    assert_allclose(svmqp.solve(extension).w, solution.w, atol=1e-7)
    assert svmqp.solve(extension.subject_to(extension.w[0] == 0)).w[0] == pytest.approx(0, abs=1e-9)
    assert svmqp.solve(solution.problem, "smo", start=solution).certificate.optimal
    with pytest.raises(svmqp.NoMeaningError, match="Solve it again"):
        solution.kkt_table()


def test_old_reports_and_models_can_be_used_further():
    path, model = load("rbf path"), load("rbf SVC")
    assert_allclose(path.at(2).alpha, svmqp.solve(path.problem.with_C(2)).alpha, atol=1e-9)
    assert path.at(2).finished_by == "path"
    assert svmqp.audit(model, samples.X, samples.MANY).certificate.optimal
    assert_allclose(model.to_sklearn().decision_function(samples.NEW), model.decision_function(samples.NEW))
    assert list(load("unfitted").fit(*samples.THREE).predict([[0, 0], [5, 5]])) == [-1, 1]
    assert not hasattr(load("failed fit"), "intercept_")
    homework = load("exercise")
    assert homework.mark(w=svmqp.solve_exactly(homework.problem).w)
    sheets = load("class set", "0.2.0")
    exact = svmqp.solve_exactly(sheets.exercises[1].problem)
    assert sheets.mark(pd.DataFrame([{"sheet": 2, "alpha": exact.alpha, "w": exact.w, "b": exact.b}])).correct.all()
    assert (load("out of time").cause, load("bad input").rows, load("too large").limit) == ("time", (), 0)
    for name in ("audit", "cross-check", "soft exact", "nu weighted", "tube extended dual"):
        assert "(12 × 2" in repr(load(name))


def test_an_old_document_sets_its_formulas_in_latex_without_numbers():
    document = load("derivation")
    formulas, text = document.to_markdown().split("$$")[1::2], document.to_latex()
    assert formulas and all(formula.strip() in text for formula in formulas)
    assert "\\tag" not in text


@pytest.mark.parametrize(
    ("draw", "name"),
    [
        (plots.boundary, "features solution"),
        (plots.boundary, "rbf extended primal"),
        (plots.multipliers, "nu weighted"),
        (plots.hulls, "hard weighted"),
        (plots.duality, "linear solution"),
        (plots.path, "linear path"),
    ],
)
def test_old_objects_can_be_drawn(draw, name):
    assert draw(load(name), ax=Figure().subplots()).has_data()


def test_a_fresh_interpreter_opens_them_and_solves_a_formulation(tmp_path):
    load("soft primal"), load("pipeline"), load("table")  # or skip
    # Formulations made at the start of a process have the very numbers that CVXPY gives out in the next one.
    script = """
import lzma, pickle, sys
records = pickle.loads(lzma.open(sys.argv[1]).read())["records"]
assert "svmqp" not in sys.modules
primal = pickle.loads(records["hard primal"]["fresh"])
import cvxpy, svmqp
added = [cvxpy.Variable() for _ in range(200)]
extended = primal.plus(sum(cvxpy.square(t - 1) for t in added))
assert len(extended.cvxpy.variables()) == 202
opened = [pickle.loads(record["used"]) for record in records.values()]
print(svmqp.solve(extended).objective)
"""
    run = subprocess.run(
        [sys.executable, "-c", script, FOLDER / "0.1.0.samples.xz"],
        cwd=FOLDER.parents[1],
        capture_output=True,
        text=True,
    )
    assert run.returncode == 0, run.stderr
    assert float(run.stdout) == pytest.approx(float(load("hard exact").objective))


def test_joblib_opens_an_old_file():
    assert_allclose(joblib.load(FOLDER / "0.1.0.pickle")["regressor"].predict([[4]]), 4.5)


def test_a_variable_with_the_number_of_a_loaded_one_is_refused():
    primal = load("soft primal")
    with pytest.raises(svmqp.InputError, match="after loading"):
        primal.subject_to(cp.Variable(var_id=primal.b.id) >= 1)


def test_each_name_in_the_table_leads_to_its_heir():
    def find(name):
        module, _, member = name.rpartition(".")
        return getattr(import_module(module), member)

    for old, heir in HEIRS.items():
        assert find(old) is find(heir), old
    for name, conversions in CONVERSIONS.items():
        assert f"{find(name).__module__}.{find(name).__name__}" == name
        assert all(callable(find(converter)) for _, converter in conversions)


def test_retired_modules_answer_for_nothing_else():
    assert not hasattr(import_module("svmqp.kernels.tiles"), "spans")
    with pytest.raises(ModuleNotFoundError):
        import_module("svmqp.solving.naming")
