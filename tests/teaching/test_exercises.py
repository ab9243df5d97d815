import pickle
from collections import Counter

import pytest

from svmqp import InputError, class_set, exercise, kernels, solve_exactly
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
    ],
)
def test_bad_input_names_the_argument(arguments):
    with pytest.raises(InputError, match=next(iter(arguments))):
        exercise(**arguments)


def test_hard_margin_seed_keeps_its_problem():
    """Lecturers keep seeds and not sheets. These are the points of release 0.1.0."""
    assert exercise(7).problem.X.tolist() == [[0, 3], [5, 2], [2, 1]]
    assert exercise(2, points=5).problem.X.tolist() == [[2, 1], [0, 2], [1, 4], [4, 3], [4, 1]]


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
    assert again.exercises[2].answer_key.title == "Answer key to sheet 3"


@pytest.mark.parametrize("count", [0, 301, 2.5, True])
def test_bad_count_is_refused(count):
    with pytest.raises(InputError, match="count"):
        class_set(count)


def test_kernel_with_no_tidy_answers_is_refused():
    with pytest.raises(InputError, match="tidy"):
        exercise(0, points=5, kernel=kernels.Polynomial(5, 0.37, 1))
