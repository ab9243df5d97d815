"""`exercise`: a fresh problem that can be solved by hand, with its statement, its answer key and its marking."""

import random
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral
from typing import Any, Literal

from svmqp.errors import InputError
from svmqp.kernels import Linear, Polynomial
from svmqp.migration import public
from svmqp.problems import HardMargin, SoftMargin
from svmqp.teaching import notation, sketches
from svmqp.teaching.blocks import Block, Bullets, table
from svmqp.teaching.derivation import Derivation
from svmqp.teaching.document import Document
from svmqp.teaching.homework import marking
from svmqp.teaching.homework.drawing import Brief, candidates
from svmqp.teaching.phrases import Wording
from svmqp.teaching.worked.cases import MOST_LISTED
from svmqp.teaching.worked.example import Example, Margin
from svmqp.teaching.worked.guesses import list_guesses
from svmqp.teaching.worked.setting import point_columns, polynomial_kernel
from svmqp.teaching.worked.working import worked_example

KernelChoice = Literal["linear", "polynomial"] | Linear | Polynomial

_FRESH_SEEDS = 10**9


@public("svmqp.teaching")
@dataclass(frozen=True, repr=False)
class Exercise:
    """A problem to set. In Jupyter it shows its statement and keeps the answer key out of sight.

    A sheet of a class set has that set's `seed`, and its own `number`.
    """

    problem: HardMargin | SoftMargin
    statement: Document
    seed: int
    number: int | None = None

    @cached_property
    def answer_key(self) -> Derivation:
        say = Wording(self.statement.language)
        title = say.passage("exercise.numbered_key" if self.number else "exercise.key", number=self.number or 0)
        return Derivation.of(title + worked_example(self.problem, say), say.language)

    def mark(self, alpha: Any = None, w: Any = None, b: Any = None) -> marking.Marking:
        """Mark whichever parts are given: fractions, text such as "1/4", or decimals rounded to two places or more.

        >>> print(exercise(seed=7).mark(alpha=["1/4", -1, 0.25], w=["-1/2", 0.5]))
        Not yet correct
        - Point 2: α₂ = −1, but α ≥ 0.
        - Σᵢ αᵢ yᵢ = 1/4 + 1 − 0.25 = 1, but it must be 0.
        - w is right.
        - b was not handed in.
        """
        return marking.mark(self.problem, Wording(self.statement.language), alpha, w, b)

    def _repr_markdown_(self) -> str:
        return self.statement.to_markdown()

    def __repr__(self) -> str:
        sheet = f", number={self.number}" if self.number else ""
        return f"Exercise(seed={self.seed}{sheet}, problem={self.problem!r})"


def exercise(
    seed: int | None = None,
    language: str = "en",
    *,
    margin: Literal["hard", "soft"] = "hard",
    points: int = 3,
    kernel: KernelChoice = "linear",
) -> Exercise:
    """Draw 3 to 5 points of a small grid whose α, w and b are unique and are tidy fractions.

    The same seed gives the same problem in every language. With no seed a fresh one is drawn, and kept
    in `.seed`. A hard margin has a point that is no support vector; a soft one has a point with slack.
    `kernel="polynomial"` is (x·z + 1)².

    >>> homework = exercise(seed=7)
    >>> homework.statement, homework.answer_key
    (Document('Exercise', language='en'), Derivation('Answer key', language='en'))
    """
    say, brief, seed = Wording(language), Brief.of(margin, points, kernel, roomy=False), as_seed(seed)
    problems = (brief.problem(draw) for draw, _ in candidates(brief, brief.profiles, seed))
    problem = next(p for p in problems if brief.accepts(p) and (p.size <= MOST_LISTED or list_guesses(Example(p))))
    return Exercise(problem, Document.of(say.passage("exercise.title") + question(problem, say), language), seed)


def as_seed(seed: int | None) -> int:
    if seed is None:
        return random.SystemRandom().randrange(_FRESH_SEEDS)
    if not isinstance(seed, Integral) or seed < 0:
        raise InputError(f"seed is {seed!r}; pass a whole number from 0 up, or None for a fresh one.")
    return int(seed)


def question(problem: Margin, say: Wording) -> list[Block]:
    example = Example(problem)
    blocks = say.passage(f"exercise.{example.loss}", cost=notation.number(example.costs[0]))
    if not example.is_linear:
        blocks += say.passage("exercise.kernel", kernel=polynomial_kernel(example))
    tasks = [
        "dual",
        "eliminate" if problem.size <= MOST_LISTED else "guess",
        "hyperplane" if example.is_linear else "curve",
        *["slack"] * (example.loss == "hinge"),
        "check",
    ]
    listed = Bullets(tuple(say.phrase(f"exercise.task_{task}") for task in tasks))
    return [*blocks, table(point_columns(example)), *sketches.sketch(problem, say), listed]
