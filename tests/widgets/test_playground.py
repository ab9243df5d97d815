"""The widget's state follows its inputs, and each frame is that of the true optimum."""

import base64
import io
import json
import subprocess
import sys

import cvxpy as cp
import numpy as np
import pandas as pd
import pytest
from PIL import Image

import svmqp
from svmqp import HardMargin, InputError, SoftMargin, kernels, playground
from tests.routes import THREE

pytest.importorskip("anywidget")
XOR = [[1, -1], [-1, 1], [1, 1], [-1, -1]], [1, 1, -1, -1]


def request(widget, **inputs):
    widget._handle_msg(
        {"content": {"data": {"method": "custom", "content": {"inputs": inputs, "sender": "me"}}}, "buffers": []}
    )
    return json.loads(json.dumps(widget.frame, allow_nan=False))


def vertices(frame, name):
    low, high, size = (np.array(frame["view"][key]) for key in ("low", "high", "size"))
    shares = np.array(frame[name].replace("M", " ").split(), float).reshape(-1, 2) / size
    return low + np.column_stack([shares[:, 0], 1 - shares[:, 1]]) * (high - low)


def test_first_frame_is_the_textbook_answer():
    frame = playground(HardMargin(*THREE)).frame
    assert frame["alpha"] == pytest.approx([1 / 4, 0, 1 / 4]) and frame["categories"] == ["free", "zero", "free"]
    assert frame["facts"]["certificate"].startswith("certified") and "w within" in frame["facts"]["certificate"]
    assert frame["facts"]["primal objective"] == frame["facts"]["dual objective"] == "0.25"
    assert vertices(frame, "boundary").sum(axis=1) == pytest.approx(4, abs=0.01)
    assert np.abs(vertices(frame, "margins").sum(axis=1) - 4) == pytest.approx(2, abs=0.01)
    assert vertices(frame, "positive").sum(axis=1).min() == pytest.approx(4, abs=0.01)


@pytest.mark.parametrize("positive", ["cat", "dog"])
def test_the_key_names_the_class_of_each_sign(positive):
    widget = playground(HardMargin(THREE[0], ["cat", "cat", "dog"], positive=positive))
    names = [widget.setting["classes"][int(sign < 0)]["name"] for _, _, sign, _ in widget.points]
    assert names == ["class cat", "class cat", "class dog"]


def test_one_request_gets_one_frame_whatever_it_changes():
    widget = playground(HardMargin(*THREE))
    frame = request(widget, hard=False, C=0.1)
    assert (frame["number"], frame["for"]) == (2, "me")
    assert frame["alpha"] == pytest.approx([0.1, 0, 0.1]) and frame["facts"]["dual objective"] == "0.16"
    assert request(widget, C=0.1)["number"] == 3


def test_points_set_from_python_move_the_boundary_and_stay_in_view():
    widget = playground(HardMargin(*THREE))
    widget.points = [[30, 0, 1, 1], [10, 0, -1, 1]]
    assert [*widget.solution.w, widget.solution.b] == pytest.approx([0.1, 0, -2])
    assert vertices(widget.frame, "boundary")[:, 0] == pytest.approx(20, abs=0.01)


def test_a_kernel_mends_what_no_line_separates():
    widget = playground(HardMargin(*XOR))
    assert "no hard margin" in widget.frame["message"] and "boundary" not in widget.frame
    with pytest.raises(svmqp.NotSeparableError):
        _ = widget.solution
    assert request(widget, kernel="polynomial")["alpha"] == pytest.approx([1 / 8] * 4)


@pytest.mark.parametrize(
    "inputs",
    [{"points": []}, {"points": [[0, 0, 1, 1]]}, {"C": -1}, {"kernel": "cubic"}, {"kernel": "rbf", "gamma": 0}],
)
def test_a_state_with_no_solution_says_why_and_can_be_left(inputs):
    widget = playground(SoftMargin(*THREE))
    assert request(widget, **inputs)["message"]
    assert request(widget, **widget.setting["start"])["alpha"] == pytest.approx([1 / 4, 0, 1 / 4])


@pytest.mark.parametrize(
    ("problem", "inputs", "remedy"),
    [
        (HardMargin(*THREE), {"points": [[0, 0, -1, 1], [1, 1, 1, 0]]}, "add a point of class 1."),
        (HardMargin(*XOR), {}, "untick “hard margin”"),
        (svmqp.NuClassification(*THREE, nu=0.5), {"nu": 0.9}, "lower ν below 0.667."),
        (svmqp.NuClassification(*XOR, nu=0.5), {}, "raise ν"),
        (HardMargin(np.multiply(THREE[0], 1e30), THREE[1]), {"kernel": "polynomial", "degree": 6}, "lower the degree"),
        (SoftMargin(*XOR, kernel=kernels.Sigmoid(1, -1)), {}, "choose another kernel"),
    ],
)
def test_no_answer_is_one_sentence_about_the_controls(problem, inputs, remedy):
    message = request(playground(problem), **inputs)["message"]
    assert remedy in message and ". " not in message and "Error" not in message


def test_an_answer_that_is_not_certified_is_not_drawn(monkeypatch):
    widget = playground(HardMargin(*THREE))
    monkeypatch.setattr("svmqp.widgets.widget.SECONDS", 1e-9)
    frame = request(widget, kernel="rbf")
    assert frame["message"].endswith("untick “hard margin” or raise γ.") and "boundary" not in frame


def test_the_menu_offers_no_kernel_that_the_model_refuses():
    assert playground(svmqp.SparseMargin(*THREE)).setting["kernels"] == ["linear"]


def test_where_widgets_cannot_run_there_is_a_picture():
    data, _ = playground(HardMargin(*THREE))._repr_mimebundle_()
    colours = np.array(Image.open(io.BytesIO(base64.b64decode(data["image/png"]))).convert("RGB"))
    assert (colours == (0x00, 0x72, 0xB2)).all(axis=2).any() and "application/vnd.jupyter.widget-view+json" in data
    assert "image/png" not in playground(HardMargin(*XOR))._repr_mimebundle_()[0]


X = np.random.default_rng(0).normal(size=(12, 2))
Y = np.where(X[:, 0] > 0, "yes", "no")


class NoMultipliers(svmqp.Classification):
    def primal(self):
        w, b = cp.Variable(self.features.shape[1]), cp.Variable()
        loss = cp.logistic(-cp.multiply(self.signs, self.features @ w + b))
        return svmqp.Primal(self, cp.Problem(cp.Minimize(cp.sum_squares(w) / 2 + self.costs @ loss)), w, b)


@pytest.mark.parametrize(
    "problem",
    [
        SoftMargin(pd.DataFrame(X, columns=["a", "b"]), Y, C=3, sample_weight=np.arange(12) % 3),
        SoftMargin(X, Y, loss="squared_hinge", kernel=kernels.Polynomial(3, 0.5, 2)),
        SoftMargin(X, Y, kernel=kernels.Clipped(kernels.Sigmoid(0.1))),
        svmqp.NuClassification(X, Y, nu=0.3, kernel=kernels.RBF()),
        svmqp.OneClass(X, nu=0.3, kernel=kernels.RBF(2)),
        svmqp.SVDD(X, nu=0.3),
        SoftMargin(X, Y, loss=svmqp.losses.Pinball(0.3), intercept=False, positive="no"),
        svmqp.RobustMargin(X, Y, radius=0.2),
        NoMultipliers(X, Y, C=2),
    ],
    ids=repr,
)
def test_it_starts_from_the_problem_that_it_was_given(problem):
    widget = playground(problem)
    assert repr(widget.problem) == repr(problem) and widget.problem.feature_names == problem.feature_names
    assert widget.solution.decision == pytest.approx(svmqp.solve(problem).decision)
    assert "message" not in request(widget, kernel="rbf")


@pytest.mark.parametrize(
    ("subject", "message"),
    [
        (SoftMargin([[0], [1]], [0, 1]), "two features"),
        (SoftMargin(np.eye(2), [0, 1], kernel=kernels.Precomputed()), "no points to move"),
        (svmqp.EpsilonRegression(X, X[:, 0]), "plots.tube"),
        (X, "needs a Solution or a problem"),
    ],
)
def test_what_cannot_be_played_with_is_refused(subject, message):
    with pytest.raises(InputError, match=message):
        playground(subject)


def test_an_extension_is_refused_and_not_dropped():
    primal = HardMargin(*THREE).primal()
    extended = primal.subject_to(primal.w[0] == 0)
    for subject in (extended, svmqp.solve(extended)):
        with pytest.raises(InputError, match="extended"):
            playground(subject)


def test_too_many_points_are_refused():
    with pytest.raises(svmqp.TooLargeError, match="up to 300"):
        playground(SoftMargin(np.zeros((301, 2)), np.arange(301) % 2))


def test_without_the_extra_the_error_names_it():
    program = "import sys; sys.modules['anywidget'] = None; import svmqp; svmqp.playground()"
    assert b".[playground]" in subprocess.run([sys.executable, "-c", program], capture_output=True).stderr
