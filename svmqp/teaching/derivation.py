"""`derive`: from a problem to its derivation."""

from __future__ import annotations

from collections.abc import Mapping
from typing import TYPE_CHECKING, Literal

from svmqp.errors import InputError
from svmqp.kernels import Linear
from svmqp.pipeline.extended import declared_kind
from svmqp.pipeline.plain import dualize, plain_problem
from svmqp.problems import Problem, lineage
from svmqp.problems.formulation import Formulation
from svmqp.runtime.saving import public
from svmqp.teaching.argument.general import general_argument
from svmqp.teaching.argument.models import model_of
from svmqp.teaching.blocks import Verbatim
from svmqp.teaching.handout import Document, Handout, require_choice
from svmqp.teaching.worked.working import worked_example

if TYPE_CHECKING:
    import cvxpy as cp

    from svmqp.duality.dual import LagrangeDual


@public("svmqp.teaching")
class Derivation(Document):
    """The general argument, a worked example, or both."""


def derive(
    problem: Problem | Formulation | cp.Problem | LagrangeDual,
    language: str = "en",
    *,
    part: Literal["both", "general", "example"] = "both",
    names: Mapping[str, object] | None = None,
) -> Derivation:
    """Derive the dual of a model, a formulation or a convex cvxpy.Problem, then work the problem itself.

    `language` is "en" or "zh". `part="general"` gives the argument alone and solves nothing;
    `part="example"` gives the worked example alone. A problem that cannot be shown in fractions gets its
    certified active set in decimals, with the reason. One that has no solution raises as `solve` does.
    Anything but a stock model is derived as it is written, with `names` as in `dualize`, and solved in decimals.
    A result of `dualize` gives the derivation that leads to it.

    >>> from svmqp import HardMargin
    >>> derivation = derive(HardMargin([[3, 3], [4, 3], [1, 1]], [1, 1, -1]))
    >>> derivation
    Derivation('The hard-margin support vector machine', language='en')
    >>> "$b = -2$" in derivation.to_markdown()
    True
    """
    page = Handout(language)
    require_choice("part", part, ("both", "general", "example"))
    if (
        names is not None
        or not (isinstance(problem, Problem) and problem.is_standard)
        or lineage.states_own_dual(problem)
    ):
        _as_written(page, problem, part, names)
        return page.finish(Derivation)
    page.write(f"{model_of(problem).name}.title")
    if part != "example":
        general_argument(page, problem)
    if part != "general":
        page.write("data.heading")
        worked_example(page, problem)
    return page.finish(Derivation)


def _as_written(page: Handout, entry: object, part: str, names: Mapping[str, object] | None) -> None:
    from svmqp.duality.dual import LagrangeDual
    from svmqp.duality.letters import require_names
    from svmqp.teaching.argument.written import WrittenArgument

    if isinstance(entry, LagrangeDual):
        if entry._primal is None:
            raise InputError("this dual was saved without its primal, so derive cannot retrace it. Pass the primal.")
        require_names(names)
        dual = dualize(entry._primal, {**entry._names, **(names or {})})
    else:
        if not (isinstance(entry, Problem | Formulation) or plain_problem(entry)):
            raise InputError(
                f"derive needs a model, a formulation or a cvxpy.Problem, not {type(entry).__name__}."
                + " Pass its .problem or, if a formulation was solved, that formulation." * hasattr(entry, "problem")
            )
        if isinstance(entry, Problem) and (declared_kind(entry) == "dual" or _has_parents_primal(entry)):
            raise InputError(
                f"{type(entry).__name__} changes its dual and inherits primal(), so derive would argue for its parent. "
                "Write its own primal()."
            )
        dual = dualize(entry, names)
    if isinstance(entry, Problem):
        page.write("written.named", name=Verbatim(type(entry).__name__))
    else:
        page.write("written.title")
    model = entry.problem if isinstance(entry, Formulation) else entry
    argument = WrittenArgument(page, dual)
    is_unvalued = part == "both" and any(parameter.value is None for parameter in argument.primal.parameters())
    example = part != "general" and not is_unvalued
    argument.write(getattr(model, "kernel", Linear()), general=part != "example", example=example)
    if is_unvalued:
        page.write("written.unvalued")


def _has_parents_primal(problem: Problem) -> bool:
    """Whether it states a standard dual of its own, and no primal to go with it."""
    return lineage.states_own_dual(problem) and "primal" not in vars(lineage.stock_parent(type(problem)))
