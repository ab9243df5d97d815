import re
from pathlib import Path

import pytest

from svmqp import HardMargin, dualize, losses, problems, solve
from tests.routes import THREE

DOCS = " ".join(page.read_text(encoding="utf-8") for page in (Path(__file__).parents[2] / "docs").glob("*.md"))
DESCRIBED = set(re.findall(r"\w+", " ".join(re.findall(r"`([^`\n]+)`", DOCS))))
CLASSES = [
    kind for kind in (*vars(problems).values(), *map(vars(losses).get, losses.__all__)) if isinstance(kind, type)
]


@pytest.mark.parametrize("kind", CLASSES, ids=lambda kind: kind.__name__)
def test_a_model_or_a_loss_shows_only_what_the_docs_describe(kind):
    assert {name for name in dir(kind) if not name.startswith("_")} <= DESCRIBED


def test_a_formulation_and_a_plain_answer_show_only_what_the_docs_describe():
    problem = HardMargin(*THREE)
    solution = solve(problem.primal().cvxpy)
    for item in (problem.primal(), problem.dual(), dualize(problem), solution, solution.raw):
        assert {name for name in dir(item) if not name.startswith("_")} <= DESCRIBED
