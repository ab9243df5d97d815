import inspect
import re

import pytest

from svmqp import HardMargin, dualize, losses, problems, solve
from tests.routes import THREE

CLASSES = [
    kind for kind in (*vars(problems).values(), *map(vars(losses).get, losses.__all__)) if isinstance(kind, type)
]


def undescribed(item):
    """The public members that have no docstring in any class of the item, and no entry in such a class's own."""
    kinds = [kind for kind in (item if isinstance(item, type) else type(item)).__mro__ if kind is not object]
    entries = re.findall(r"^(\w+(?:, \w+)*)\n    ", "\n".join(inspect.getdoc(kind) for kind in kinds), flags=re.M)
    described = set(", ".join(entries).split(", "))
    for kind in kinds:
        described |= {name for name, member in vars(kind).items() if hasattr(member, "__get__") and member.__doc__}
    return {name for name in dir(item) if not name.startswith("_")} - described


@pytest.mark.parametrize("kind", CLASSES, ids=lambda kind: kind.__name__)
def test_a_model_or_a_loss_shows_only_what_its_help_describes(kind):
    assert not undescribed(kind)


def test_a_formulation_and_an_answer_show_only_what_their_help_describes():
    problem = HardMargin(*THREE)
    solution = solve(problem)
    plain = solve(problem.primal().cvxpy)
    for item in (problem, problem.primal(), problem.dual(), solution, solution.raw, dualize(problem), plain, plain.raw):
        assert not undescribed(item), type(item)
