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
    """What `derive` returns: the general argument, a worked example, or both.

    It renders in Jupyter. `to_markdown` and `to_latex` export it, with the equations numbered alike.

    Attributes
    ----------
    title
        Its heading, as plain text.
    language
        "en" or "zh".

    Examples
    --------
    >>> import svmqp
    >>> derivation = svmqp.derive(svmqp.SoftMargin([[0], [2]], [-1, 1]), part="general")
    >>> derivation.title
    'The soft-margin support vector machine'
    >>> "### The Lagrangian" in derivation.to_markdown()
    True
    """


def derive(
    problem: Problem | Formulation | cp.Problem | LagrangeDual,
    language: str = "en",
    *,
    part: Literal["both", "general", "example"] = "both",
    names: Mapping[str, object] | None = None,
) -> Derivation:
    """Write a handout that derives a problem's dual, and then works the problem itself.

    For a stock model the argument runs from the margin to the primal, the Lagrangian, weak duality, the dual
    function, the dual, strong duality, kernels and the KKT cases. The example gives the data, the Gram matrix, α,
    the primal solution, a figure and a KKT check. Anything else is derived as it is written.

    Parameters
    ----------
    problem
        A stock model, with any loss, kernel and weights: `HardMargin`, `SoftMargin`, `NuClassification`,
        `OneClass`, `SVDD`, `EpsilonRegression`, `NuRegression` or `LossRegression`. Or else a formulation, a convex
        `cvxpy.Problem`, a model with its own `primal()`, or a result of `dualize`.
    language
        "en" for English, or "zh" for Chinese.
    part
        "general" gives the argument alone, and solves nothing. "example" gives the worked example alone. "both"
        gives one after the other, but leaves out the example if a `cvxpy.Parameter` has no value.
    names
        Letters for arrays and multipliers, as in `dualize`. With it, a stock model too is derived as it is written.

    Returns
    -------
    Derivation
        It renders in Jupyter, and has `to_markdown` and `to_latex`.

    Raises
    ------
    InputError
        If `problem` is none of these or is not convex, if a class changes its parent's dual and not its primal, or
        if `language` or `part` is unknown.
    SvmqpError
        Whatever `solve` raises, such as `NotSeparableError`, if the example has no solution.

    Notes
    -----
    A stock model's points are numbered from 1, so point 1 is row 0. Rows of weight 0 are left out, and the others
    keep their numbers. The class that sorts last is y = +1, unless the model was given `positive`.

    The example is worked in exact arithmetic, on numbers read as `solve_exactly` reads them: 0.1 is 1/10, and
    `C=1/3` is ⅓. A fraction of more than six digits is printed as a decimal, after ≈ if it is rounded.
    With more than 30 points or features, kernel values of more than 100 digits, or a kernel without rational values
    such as RBF, the example shows the first 30 support vectors and the certificate from `solve` instead.

    The text says when a system is singular, α is not unique or b is an interval. Where α is not unique, it may
    differ from that of `solve_exactly`. A ν classifier's numbers are those of its printed dual, whereas `solve`
    divides them by ρ. A matrix of more than 12 points is not printed. The figure shows one or two features as they
    are, and otherwise f at each point; it draws at most 200 points, and numbers up to 15.

    In a problem derived as it is written, entries are counted from 0, and a number keeps a letter only as a named
    `cvxpy.Parameter`. Strong duality is asserted only if there is no constraint, or if zeros and large slacks meet
    Slater's condition; otherwise it is assumed, and the page says so. The example solves the primal and the dual
    apart, and your variables keep the values, as with `solve`.

    Examples
    --------
    >>> import svmqp
    >>> derivation = svmqp.derive(svmqp.HardMargin([[3, 3], [4, 3], [1, 1]], [1, 1, -1]))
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
