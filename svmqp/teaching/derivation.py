"""`derive`: from a problem to its derivation."""

from typing import Literal

from svmqp.errors import InputError
from svmqp.problems import HardMargin, SoftMargin
from svmqp.teaching.argument.general import general_argument
from svmqp.teaching.document import Document
from svmqp.teaching.phrases import Wording, require_choice
from svmqp.teaching.worked.example import is_weighted, loss_of
from svmqp.teaching.worked.working import worked_example


class Derivation(Document):
    """The general argument, a worked example, or both."""


def derive(
    problem: HardMargin | SoftMargin,
    language: str = "en",
    *,
    part: Literal["both", "general", "example"] = "both",
) -> Derivation:
    """Derive the dual of a problem's model, then solve the problem as it is done by hand.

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
    if not isinstance(problem, HardMargin | SoftMargin) or not loss_of(problem):
        raise InputError(
            "derive covers two-class problems: pass HardMargin(X, y) or SoftMargin(X, y), "
            f"not {type(problem).__name__}." + " Pass its .problem." * hasattr(problem, "problem")
        )
    problem.require_standard("derive")
    say = Wording(language)
    require_choice("part", part, ("both", "general", "example"))
    loss = loss_of(problem)
    blocks = say.passage(f"{loss}.title")
    if part != "example":
        blocks += general_argument(loss, is_weighted(problem), say)
    if part != "general":
        blocks += say.passage("data.heading") + worked_example(problem, say)
    return Derivation.of(blocks, language)
