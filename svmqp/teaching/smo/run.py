"""`smo_steps`: SMO from α = 0, step by step."""

from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from itertools import islice
from typing import Any

from svmqp.errors import InputError, TooLargeError
from svmqp.migration import public
from svmqp.pipeline import solve_exactly
from svmqp.problems import HardMargin, SoftMargin
from svmqp.teaching.document import Document
from svmqp.teaching.phrases import Wording, whole_number
from svmqp.teaching.smo import showing
from svmqp.teaching.smo.steps import SmoStep, take_step, usual_pair
from svmqp.teaching.worked.example import MOST_ROWS, Example, loss_of, require_model
from svmqp.teaching.worked.trial import Trial

# Each step fills most of a page, and lengthens the fractions.
MOST_STEPS = 200
# Past this a step takes a good part of a second. Only data with all the digits of a float gets there.
_MOST_DIGITS = 2000


@public("svmqp.teaching")
@dataclass(frozen=True, repr=False)
class SmoRun(Document):
    """The steps and their handout. `converged` says that the last α is optimal."""

    problem: HardMargin | SoftMargin
    steps: tuple[SmoStep, ...]
    converged: bool


def smo_steps(
    problem: HardMargin | SoftMargin,
    pairs: Iterable[tuple[int, int]] | None = None,
    language: str = "en",
    *,
    max_steps: int = 20,
) -> SmoRun:
    """Run the textbook's SMO in fractions from α = 0 and b = 0, on `pairs` of rows, counted from 0.

    With no `pairs`, each step takes the pair with the largest |Eᵢ − Eⱼ| that can make progress, until α is
    optimal or `max_steps` are taken.

    >>> from svmqp import HardMargin
    >>> (step,) = smo_steps(HardMargin([[3, 3], [4, 3], [1, 1]], [1, 1, -1]), pairs=[(0, 2)]).steps
    >>> step.eta, step.alpha[0], step.b
    (Fraction(8, 1), Fraction(1, 4), Fraction(-2, 1))
    """
    say = Wording(language)
    max_steps = whole_number("max_steps", max_steps, 1, MOST_STEPS)
    _require_textbook(problem)
    example = Example(problem)
    chosen = None if pairs is None else _points_of(pairs, example)
    # It also refuses data with no hard margin and an indefinite matrix, on which SMO would mislead.
    optimum = Trial.of(example, solve_exactly(problem))

    state = Trial(example, (Fraction(0),) * len(example.numbers), Fraction(0))
    blocks = showing.introduction(example, say) + say.passage("smo.usual_rule" if chosen is None else "smo.given_pairs")
    steps: list[SmoStep] = []
    for count in range(max_steps if chosen is None else len(chosen)):
        if (pair := usual_pair(state) if chosen is None else chosen[count]) is None:
            break
        if max(value.denominator for value in state.alpha) > 10**_MOST_DIGITS:
            if chosen is None:
                break
            raise TooLargeError(
                f"after {count} steps the fractions have over {_MOST_DIGITS:,} digits. "
                "Round the data, or give fewer pairs."
            )
        before, (step, state) = state, take_step(state, *pair)
        steps.append(step)
        blocks += showing.one_step(count + 1, before, step, state, say)
    blocks += showing.conclusion(steps, state, optimum, say)
    return SmoRun.of(blocks, language, problem=problem, steps=tuple(steps), converged=usual_pair(state) is None)


def _require_textbook(problem: Any) -> None:
    require_model(problem, "smo_steps")
    if loss_of(problem) not in ("hard", "hinge") or not problem.intercept:
        raise InputError(
            "smo_steps shows the textbook's SMO, which is for HardMargin, or SoftMargin with the hinge loss, with an "
            f'intercept. For {problem!r}, use derive, or solve with solver="smo".'
        )
    problem.require_rational()
    if problem.size > MOST_ROWS or problem.X.shape[1] > MOST_ROWS:
        raise TooLargeError(
            f"smo_steps works by hand on at most {MOST_ROWS} rows and {MOST_ROWS} features, and this problem is "
            f'{problem.size:,} × {problem.X.shape[1]:,}. Take fewer, or use solve with solver="smo".'
        )


def _points_of(pairs: Any, example: Example) -> list[tuple[int, int]]:
    """The pairs of rows as the example's points."""
    form = "pairs must list pairs of rows, counted from 0, such as [(0, 2), (1, 2)]"
    try:
        listed = [(first, second) for first, second in islice(pairs, MOST_STEPS + 1)]
    except (TypeError, ValueError):
        raise InputError(f"{form}, but it is {pairs!r}.") from None
    if len(listed) > MOST_STEPS:
        raise TooLargeError(f"smo_steps shows at most {MOST_STEPS} steps. Give fewer pairs.")
    for pair in listed:
        rows = [whole_number(f"a row of the pair {pair!r}", row, 0, example.problem.size - 1) for row in pair]
        if rows[0] == rows[1]:
            raise InputError(f"the pair {pair!r} names one row twice. SMO moves two different multipliers.")
        if absent := [row for row in rows if row + 1 not in example.numbers]:
            raise InputError(f"row {absent[0]} has weight 0, so its multiplier cannot move. Choose another pair.")
    return [(example.numbers.index(first + 1), example.numbers.index(second + 1)) for first, second in listed]
