import hashlib
import pickle
import random
from collections import Counter

import numpy as np
import pytest

import svmqp
from svmqp import HardMargin, InputError, SoftMargin, class_set, exercise, kernels, solve_exactly
from svmqp.teaching.notation import tex
from tests.teaching.printed import figures, plain


@pytest.mark.parametrize("margin", ["hard", "soft"])
@pytest.mark.parametrize(("seed", "points"), [(0, 3), (1, 3), (2, 4), (3, 5)])
def test_answer_is_tidy_unique_and_in_the_key(seed, points, margin):
    task = exercise(seed, margin=margin, points=points)
    answer = solve_exactly(task.problem)
    assert len(answer.alpha) == points
    assert answer.alpha_is_unique
    assert answer.b_interval[0] == answer.b_interval[1]
    assert max(value.denominator for value in (*answer.alpha, *answer.w, answer.b)) <= 20
    assert any(answer.slack) == (margin == "soft")
    alpha = tex(list(answer.alpha))
    assert rf"\alpha = {alpha}" in task.answer_key.to_markdown().replace("&", "")
    assert alpha not in task._repr_markdown_()
    for first, second in task.problem.X.astype(int):
        assert rf"({first},\ {second}\right)" in task.statement.to_markdown()


def test_seed_fixes_the_problem_in_every_language():
    fresh = exercise()
    assert exercise(fresh.seed).statement == fresh.statement
    assert exercise(fresh.seed, "zh").problem.X.tolist() == fresh.problem.X.tolist()


def test_seeds_give_different_problems():
    assert len({exercise(seed).statement for seed in range(8)}) == 8


def test_exercise_pickles():
    task = exercise(7, "zh")
    assert pickle.loads(pickle.dumps(task)).answer_key == task.answer_key


@pytest.mark.parametrize(
    "arguments",
    [
        {"seed": -1},
        {"seed": "7"},
        {"points": 2},
        {"points": 6},
        {"margin": "nu"},
        {"language": "de"},
        {"kernel": "rbf"},
        {"bisectable": "no"},
        {"seed": 1, "problem": HardMargin([[0], [1]], [-1, 1])},
    ],
)
def test_bad_input_names_the_argument(arguments):
    with pytest.raises(InputError, match=next(iter(arguments))):
        exercise(**arguments)


def test_hard_margin_seed_keeps_its_problem():
    """Lecturers keep seeds and not sheets. These are the points of release 0.1.0."""
    assert exercise(7).problem.X.tolist() == [[0, 3], [5, 2], [2, 1]]
    assert exercise(2, points=5).problem.X.tolist() == [[2, 1], [0, 2], [1, 4], [4, 3], [4, 1]]


def described(task):
    problem = task.problem
    return problem.X.astype(int).tolist(), problem.y.astype(int).tolist(), float(getattr(problem, "C", 0))


@pytest.mark.parametrize(
    ("options", "digest"),
    [
        ({}, "744587a6"),
        ({"bisectable": False}, "c4c2c0f2"),
        ({"points": 4}, "6e9f45f6"),
        ({"points": 5, "kernel": "polynomial"}, "8690df00"),
        ({"margin": "soft"}, "42e947d8"),
        ({"margin": "soft", "points": 4, "kernel": "polynomial"}, "f65f18dd"),
        ({"margin": "soft", "points": 5, "bisectable": False}, "508574b7"),
    ],
    ids=str,
)
def test_a_seed_keeps_its_problems(options, digest, monkeypatch):
    """Sheets that are out depend on these, so they never change. Python promises only the stream of random()."""
    monkeypatch.setattr(random.Random, "getrandbits", None)
    monkeypatch.setattr(random.Random, "_randbelow", None)
    tasks = [exercise(2027, **options), *class_set(3, 2027, **options).exercises]
    assert hashlib.sha256(repr([*map(described, tasks)]).encode()).hexdigest()[:8] == digest


def test_a_sheet_depends_on_neither_the_count_nor_the_language():
    longest = [*map(described, class_set(41, 2027).exercises)]
    assert longest[40] == ([[5, 3], [5, 5], [1, 6]], [1, 1, -1], 0.0)
    assert [*map(described, class_set(21, 2027, "zh").exercises)] == longest[:21]


@pytest.mark.parametrize("options", [{}, {"margin": "soft"}, {"margin": "soft", "points": 4}], ids=str)
def test_no_boundary_bisects_the_nearest_pair_if_so_asked(options):
    for task in (exercise(1, bisectable=False, **options), *class_set(8, 1, bisectable=False, **options).exercises):
        X, y = task.problem.X.astype(int), task.problem.y
        first, second = solve_exactly(task.problem).w
        assert all(first * dy != second * dx for p in X[y > 0] for dx, dy in p - X[y < 0])


@pytest.mark.parametrize(("kernel", "asked"), [("linear", [r"\alpha_i", "w", "b"]), ("polynomial", [r"\alpha_i", "b"])])
def test_sheet_numbers_its_tasks_and_asks_for_what_is_marked(kernel, asked):
    sheet = class_set(1, 1, "zh", kernel=kernel).sheets[0]
    tasks = [line for line in sheet.to_markdown().splitlines() if line[:1].isdigit()]
    assert [(task[:2], task.split("$")[1]) for task in tasks] == [(f"{k}.", s) for k, s in enumerate(asked, 1)]
    assert "姓名" in str(sheet) and "学号" in str(sheet) and r"\begin{enumerate}" in sheet.to_latex()


def test_own_sheet_states_all_that_the_answer_depends_on():
    problem = SoftMargin([[1.23457], [2]], ["<b>", "a"], 2, sample_weight=[1, 3], loss="squared_hinge", intercept=False)
    task = exercise(problem=problem)
    text = plain(task.statement)
    assert r"C_i \xi_i^2" in text and "no intercept" in text and "<b>" not in text and "3." not in text
    assert "$6$" in text and ("1.23457$" in text or "{123457}{100000}" in text)
    assert pickle.loads(pickle.dumps(task)).answer_key.title == "Answer key"


class Penalised(SoftMargin):
    def primal(self):
        raise NotImplementedError


@pytest.mark.parametrize(
    ("problem", "name"),
    [
        (svmqp.NuClassification([[0], [1]], [-1, 1]), "NuClassification"),
        (SoftMargin([[0], [1]], [-1, 1], loss=svmqp.losses.HuberHinge(1)), "HuberHinge"),
        (SoftMargin([[0], [1]], [-1, 1], kernel=kernels.RBF(1)), "RBF"),
        (SoftMargin([[0], [1], [2]], [-1, 1, 1], sample_weight=[1, 0, 1]), "sample_weight"),
        (SoftMargin(np.eye(31, 2), np.arange(31) % 2), "30 points"),
        (Penalised([[0], [1]], [-1, 1]), "Penalised"),
        ([[0], [1]], "list"),
    ],
)
def test_own_problem_that_cannot_be_marked_is_refused_by_name(problem, name):
    with pytest.raises(InputError, match=name):
        exercise(problem=problem)


def test_soft_margin_boundary_passes_between_the_points():
    for seed in range(1, 61):
        problem = exercise(seed, margin="soft", points=3 + seed % 3).problem
        margins = problem.signs.astype(int) * solve_exactly(problem).decision
        assert all(max(margins[problem.signs == sign]) > 0 for sign in (1, -1))


@pytest.mark.parametrize("margin", ["hard", "soft"])
@pytest.mark.parametrize("kernel", ["polynomial", kernels.Polynomial(2)], ids=str)
def test_polynomial_exercise_has_a_curved_boundary(margin, kernel):
    task = exercise(1, margin=margin, points=4, kernel=kernel)
    X, answer = task.problem.X.astype(int), solve_exactly(task.problem)
    assert (X.T * answer.dual_coef @ X).any() and answer.alpha_is_unique
    assert r"x_i \cdot x_j" in task.statement.to_markdown()


def test_sheet_shows_the_points_and_only_the_key_shows_the_boundary():
    task = exercise(3, margin="soft", points=4)
    ((sheet,), (_, key)) = figures(task.statement), figures(task.answer_key)
    assert {"x₁", "x₂", "x₃", "x₄"} <= {element.text for element in sheet}
    dashed = [sum("stroke-dasharray" in element.attrib for element in figure) for figure in (sheet, key)]
    assert dashed == [0, 2]


@pytest.mark.parametrize(
    "kind", [{}, {"margin": "soft"}, {"margin": "soft", "points": 4}, {"points": 5, "kernel": "polynomial"}], ids=str
)
def test_sixty_sheets_are_equally_hard_and_at_most_three_share_their_multipliers(kind):
    homework = class_set(60, seed=1, **kind)
    answers = [solve_exactly(task.problem) for task in homework.exercises]
    assert max(Counter(frozenset(answer.alpha) for answer in answers).values()) <= 3
    assert len({tuple(sorted(answer.categories)) for answer in answers}) == 1
    assert len({frozenset(zip(map(tuple, t.problem.X), t.problem.y, strict=True)) for t in homework.exercises}) == 60
    assert len({task.answer_key.to_markdown().count("#### Guess") for task in homework.exercises[::10]}) == 1

    rows = [line for line in plain(homework.answer_table).split("| | ") if line.startswith("$")]
    assert len(rows) == len(homework.sheets) == 60
    for number, (answer, row, sheet) in enumerate(zip(answers, rows, homework.sheets, strict=True), 1):
        assert row.startswith(f"${number}$") and f"({', '.join(map(str, answer.alpha))})" in row
        assert f"| ${answer.b}$ | ${answer.objective}$" in row
        assert sheet.title == f"Sheet {number}" and sheet.to_markdown() in homework.sheets.to_markdown()


def test_seed_fixes_the_class_set_and_it_pickles():
    fresh = class_set(3)
    again = pickle.loads(pickle.dumps(class_set(3, fresh.seed)))
    assert again.sheets == fresh.sheets and again.answer_table == fresh.answer_table
    assert [key.title for key in again.answer_keys] == [f"Answer key to sheet {k}" for k in (1, 2, 3)]
    assert all(str(task.answer_key) in str(again.answer_keys) for task in fresh.exercises)


@pytest.mark.parametrize("count", [0, 301, 2.5, True])
def test_bad_count_is_refused(count):
    with pytest.raises(InputError, match="count"):
        class_set(count)


def test_kernel_with_no_tidy_answers_is_refused():
    with pytest.raises(InputError, match="tidy"):
        exercise(0, points=5, kernel=kernels.Polynomial(5, 0.37, 1))
