"""`exercise`: a fresh problem that can be solved by hand, with its statement and its answer key."""

import random
from dataclasses import dataclass
from itertools import product
from numbers import Integral
from typing import Literal

from svmqp.errors import InputError, NotSeparableError
from svmqp.pipeline import solve_exactly
from svmqp.problems import HardMargin, SoftMargin
from svmqp.teaching import notation
from svmqp.teaching.blocks import table
from svmqp.teaching.cases import MOST_POINTS, list_cases
from svmqp.teaching.derivation import Derivation
from svmqp.teaching.document import Document
from svmqp.teaching.example import Example, Problem
from svmqp.teaching.phrases import Wording, require_choice
from svmqp.teaching.setting import point_columns
from svmqp.teaching.worked import worked_example

_GRID = tuple(product(range(6), repeat=2))
_COSTS = (0.25, 0.5, 1, 2)
_FEWEST_POINTS = 3
# What "tidy" means: no number of the answer has a larger numerator or denominator.
_LARGEST_TERM = 20
_FRESH_SEEDS = 10**9


@dataclass(frozen=True, repr=False)
class Exercise:
    """A problem to set. In Jupyter it shows its statement and keeps the answer key out of sight."""

    problem: HardMargin | SoftMargin
    statement: Document
    answer_key: Derivation
    seed: int

    def _repr_markdown_(self) -> str:
        return self.statement.to_markdown()

    def __repr__(self) -> str:
        return f"Exercise(seed={self.seed}, problem={self.problem!r})"


def exercise(
    seed: int | None = None,
    language: str = "en",
    *,
    margin: Literal["hard", "soft"] = "hard",
    points: int = 3,
) -> Exercise:
    """Draw 3 to 5 points of a small grid whose α, w and b are unique and are tidy fractions.

    The same seed gives the same problem in every language. With no seed a fresh one is drawn, and kept
    in `.seed`. A hard margin has a point that is no support vector; a soft one has a point with slack.

    >>> homework = exercise(seed=7)
    >>> homework.statement, homework.answer_key
    (Document('Exercise', language='en'), Derivation('Answer key', language='en'))
    """
    say = Wording(language)
    require_choice("margin", margin, ("hard", "soft"))
    if not isinstance(points, Integral) or not _FEWEST_POINTS <= points <= MOST_POINTS:
        raise InputError(f"points is {points!r}; choose a whole number from {_FEWEST_POINTS} to {MOST_POINTS}.")
    if seed is None:
        seed = random.SystemRandom().randrange(_FRESH_SEEDS)
    if not isinstance(seed, Integral) or seed < 0:
        raise InputError(f"seed is {seed!r}; pass a whole number from 0 up, or None for a fresh exercise.")

    generator = random.Random(int(seed))
    while not _is_worth_setting(problem := _draw(generator, margin, int(points))):
        pass
    example = Example.of(problem)
    statement = say.passage(
        f"exercise.{margin}", points=table(point_columns(example)), cost=notation.number(example.costs[0])
    )
    key = say.passage("exercise.key") + worked_example(problem, say)
    return Exercise(problem, Document(tuple(statement), language), Derivation(tuple(key), language), int(seed))


def _draw(generator: random.Random, margin: str, points: int) -> Problem:
    X = generator.sample(_GRID, points)
    positives = generator.randrange(1, points)
    y = [1] * positives + [-1] * (points - positives)
    return HardMargin(X, y) if margin == "hard" else SoftMargin(X, y, C=generator.choice(_COSTS))


def _is_worth_setting(problem: Problem) -> bool:
    try:
        answer = solve_exactly(problem)
    except NotSeparableError:
        return False
    numbers = (*answer.alpha, *answer.w, answer.b, *answer.decision)
    instructive = any(answer.slack) if isinstance(problem, SoftMargin) else not all(answer.alpha)
    return (
        all(max(abs(number.numerator), number.denominator) <= _LARGEST_TERM for number in numbers)
        and instructive
        and any(answer.w)
        and "free" in answer.categories
        and answer.alpha_is_unique
        and list_cases(Example.of(problem)) is not None
    )
