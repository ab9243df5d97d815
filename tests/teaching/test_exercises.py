import pickle

import pytest
from sympy import sympify

from svmqp import InputError, exercise, solve_exactly
from svmqp.teaching.notation import vector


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
    alpha = vector(map(sympify, answer.alpha))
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
    [{"seed": -1}, {"seed": "7"}, {"points": 2}, {"points": 6}, {"margin": "nu"}, {"language": "de"}],
)
def test_bad_input_names_the_argument(arguments):
    with pytest.raises(InputError, match=next(iter(arguments))):
        exercise(**arguments)
