"""`derive`: from a problem to its derivation."""

from typing import Literal

from svmqp.problems import Problem
from svmqp.runtime.saving import public
from svmqp.teaching.argument.general import general_argument
from svmqp.teaching.argument.models import model_of, require_model
from svmqp.teaching.handout import Document, Handout, require_choice
from svmqp.teaching.worked.working import worked_example


@public("svmqp.teaching")
class Derivation(Document):
    """The general argument, a worked example, or both."""


def derive(
    problem: Problem,
    language: str = "en",
    *,
    part: Literal["both", "general", "example"] = "both",
) -> Derivation:
    """Derive the dual of any stock model, with any loss, then work the problem itself.

    `language` is "en" or "zh". `part="general"` gives the argument alone and solves nothing;
    `part="example"` gives the worked example alone. A problem that cannot be shown in fractions gets its
    certified active set in decimals, with the reason. One that has no solution raises as `solve` does.

    >>> from svmqp import HardMargin
    >>> derivation = derive(HardMargin([[3, 3], [4, 3], [1, 1]], [1, 1, -1]))
    >>> derivation
    Derivation('The hard-margin support vector machine', language='en')
    >>> "$b = -2$" in derivation.to_markdown()
    True
    """
    require_model(problem, "derive")
    page = Handout(language)
    require_choice("part", part, ("both", "general", "example"))
    page.write(f"{model_of(problem).name}.title")
    if part != "example":
        general_argument(page, problem)
    if part != "general":
        page.write("data.heading")
        worked_example(page, problem)
    return page.finish(Derivation)
