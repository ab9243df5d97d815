"""`exercise` and `class_set`: problems that can be solved by hand, with their statements and answer keys.

Problems are drawn at random until their answers are tidy. Few are, so a batch is first solved in floats for each
allowed choice of support vectors. That only screens: a problem is set after `solve_exactly` has confirmed it.
Lecturers keep seeds and not sheets, so a seed must go on giving the same problem.
"""

import math
import random
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from itertools import permutations, product
from numbers import Integral
from typing import Literal, NamedTuple

import numpy as np

from svmqp.errors import InputError
from svmqp.inputs import Data, Floats, Mask
from svmqp.kernels import Linear, Polynomial
from svmqp.pipeline import solve_exactly
from svmqp.problems import HardMargin, SoftMargin
from svmqp.runtime.saving import public
from svmqp.teaching import marking, notation, sketches
from svmqp.teaching.blocks import Bullets, PageBreak
from svmqp.teaching.derivation import Derivation
from svmqp.teaching.handout import Document, Handout, require_choice, whole_number
from svmqp.teaching.worked.cases import MOST_LISTED, list_cases
from svmqp.teaching.worked.example import Example, Margin, Trial
from svmqp.teaching.worked.guesses import list_guesses
from svmqp.teaching.worked.setting import point_columns, polynomial_kernel
from svmqp.teaching.worked.working import worked_example

KernelChoice = Literal["linear", "polynomial"] | Linear | Polynomial

FEWEST_POINTS, MOST_POINTS = 3, 5
MOST_SHEETS = 300
# At most one sheet in this many has any given values of α.
_VARIETY = 20
_ANSWERS_ON_A_PAGE = 60
_FRESH_SEEDS = 10**9
_COSTS = "1/5 1/4 1/3 1/2 1 2"
# A polynomial kernel's values are larger, so its multipliers are smaller.
_POLYNOMIAL_COSTS = "1/20 1/10 1/8 1/5 1/4 1/2"
# The small systems solved at once, the most batches in all, and the most before the first find: 15 and 1.5 seconds.
_BATCH, _MOST_BATCHES, _MOST_BARREN = 3000, 1000, 100
# Far above the rounding in systems this small, and far below the difference between two tidy fractions.
_SCREEN = 1e-7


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
        page = Handout(self.statement.language)
        page.write("exercise.numbered_key" if self.number else "exercise.key", number=self.number)
        worked_example(page, self.problem)
        return page.finish(Derivation)

    def mark(self, alpha: object = None, w: object = None, b: object = None) -> marking.Marking:
        """Mark whichever parts are given: fractions, text such as "1/4", or decimals rounded to two places or more.

        >>> print(exercise(seed=7).mark(alpha=["1/4", -1, 0.25], w=["-1/2", 0.5]))
        Not yet correct
        - Point 2: α₂ = −1, but α ≥ 0.
        - Σᵢ αᵢ yᵢ = 1/4 + 1 − 0.25 = 1, but it must be 0.
        - w is right.
        - b was not handed in.
        """
        return marking.mark(Handout(self.statement.language), self.problem, alpha, w, b)

    def _repr_markdown_(self) -> str:
        return self.statement.to_markdown()

    def __repr__(self) -> str:
        sheet = f", number={self.number}" if self.number else ""
        return f"Exercise(seed={self.seed}{sheet}, problem={self.problem!r})"


@public("svmqp.teaching")
@dataclass(frozen=True, repr=False)
class Sheets(Document):
    """All the sheets in one document, each on its own page. It is also a sequence of the single sheets."""

    _single: tuple[Document, ...]

    def __len__(self) -> int:
        return len(self._single)

    def __getitem__(self, index: int) -> Document:
        return self._single[index]

    def __iter__(self) -> Iterator[Document]:
        return iter(self._single)


@public("svmqp.teaching")
@dataclass(frozen=True, repr=False)
class ClassSet:
    """`exercises[0]` is sheet 1."""

    exercises: tuple[Exercise, ...]
    sheets: Sheets
    answer_table: Document
    seed: int

    def __len__(self) -> int:
        return len(self.exercises)

    def __repr__(self) -> str:
        return f"ClassSet({len(self)} sheets, seed={self.seed})"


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
    page = Handout(language)
    brief = _Brief(margin, points, kernel, for_a_class=False)
    seed = _as_seed(seed)
    examples = (Example(brief.problem(draw)) for draw, _ in brief.candidates(seed))
    example = next(each for each in examples if brief.accepts(each) and (points <= MOST_LISTED or list_guesses(each)))
    page.write("exercise.title")
    return Exercise(example.problem, _question(page, example), seed)


def class_set(
    count: int,
    seed: int | None = None,
    language: str = "en",
    *,
    margin: Literal["hard", "soft"] = "hard",
    points: int = 3,
    kernel: KernelChoice = "linear",
) -> ClassSet:
    """Draw `count` different exercises of equal difficulty, of which at most one in 20 share their values of α.

    All have as many free, bounded and zero multipliers, and their keys take as many cases or guesses.

    >>> homework = class_set(4, seed=1, margin="soft", points=4)
    >>> homework.exercises[3].statement, homework.answer_table
    (Document('Sheet 4', language='en'), Document('Answers', language='en'))
    """
    count = whole_number("count", count, 1, MOST_SHEETS)
    booklet = Handout(language)
    brief = _Brief(margin, points, kernel, for_a_class=True)
    seed = _as_seed(seed)
    optima = _of_equal_difficulty(brief, count, seed)
    exercises = []
    for number, optimum in enumerate(optima, 1):
        page = Handout(language)
        page.write("exercise.numbered", number=number)
        exercises.append(Exercise(optimum.example.problem, _question(page, optimum.example), seed, number))
        booklet.blocks += [*page.blocks, PageBreak()]
    booklet.blocks.pop()
    sheets = booklet.finish(Sheets, _single=tuple(task.statement for task in exercises))
    return ClassSet(tuple(exercises), sheets, _answers(Handout(language), optima, seed), seed)


def _as_seed(seed: int | None) -> int:
    if seed is None:
        return random.SystemRandom().randrange(_FRESH_SEEDS)
    if not isinstance(seed, Integral) or seed < 0:
        raise InputError(f"seed is {seed!r}; pass a whole number from 0 up, or None for a fresh one.")
    return int(seed)


def _question(page: Handout, example: Example) -> Document:
    page.write(f"exercise.{example.loss}", cost=example.upper[0])
    if not example.is_linear:
        page.write("exercise.kernel", kernel=polynomial_kernel(example))
    page.show(point_columns(example))
    sketches.sketch(page, example.problem)
    tasks = [
        "dual",
        "eliminate" if len(example.rows) <= MOST_LISTED else "guess",
        "hyperplane" if example.is_linear else "curve",
        *["slack"] * (example.loss == "hinge"),
        "check",
    ]
    page.show(Bullets([page.phrase(f"exercise.task_{task}") for task in tasks]))
    return page.finish(Document)


def _answers(page: Handout, optima: list[Trial], seed: int) -> Document:
    def flat(values: Iterable[Fraction]) -> str:
        """Fractions stay on the line, so that the table is low."""
        return "(" + r",\ ".join(map(str, values)) + ")"

    rows = []
    for number, optimum in enumerate(optima, 1):
        example = optimum.example
        alpha = optimum.alpha
        row: dict[object, object] = {page.phrase("exercise.sheet"): number}
        if example.loss == "hinge":
            row["C"] = example.upper[0]
        row[r"\alpha"] = flat(alpha)
        if example.is_linear:
            row["w"] = flat(example.weights(alpha))
        rows.append(row | {"b": optimum.b, "P = D": -example.objective(alpha)})
    page.write("exercise.answers", seed=seed)
    for start in range(0, len(rows), _ANSWERS_ON_A_PAGE):
        if start:
            page.show(PageBreak())
        page.show({name: [str(row[name]) for row in rows[start : start + _ANSWERS_ON_A_PAGE]] for name in rows[0]})
    return page.finish(Document)


class _Draw(NamedTuple):
    X: list[tuple[int, ...]]
    y: list[int]
    C: Data


class _Brief:
    """The kind of problem to draw. Tidy means that no numerator or denominator exceeds `largest_term`.

    A whole class needs larger numbers to have different answers. `profiles` are the allowed numbers of free and of
    bounded multipliers: a hard margin has a point that is no support vector, and a soft one has a point with slack.
    """

    def __init__(self, margin: str, points: int, kernel: KernelChoice, *, for_a_class: bool) -> None:
        require_choice("margin", margin, ("hard", "soft"))
        self.is_hard = margin == "hard"
        self.points = points = whole_number("points", points, FEWEST_POINTS, MOST_POINTS)
        if not isinstance(kernel, Linear | Polynomial):
            require_choice("kernel", kernel, ("linear", "polynomial"))
            kernel = Linear() if kernel == "linear" else Polynomial(2, gamma=1, coef0=1)
        self.kernel = kernel
        is_linear = isinstance(kernel, Linear)
        self.grid = tuple(product(range(8 if for_a_class else 6) if is_linear else range(-2, 3), repeat=2))
        self.largest_term = (50 if for_a_class else 20) * (1 if is_linear else 2)
        self.costs = [*map(Fraction, (_COSTS if is_linear else _POLYNOMIAL_COSTS).split())]
        if self.is_hard:
            self.profiles = [(free, 0) for free in (3, 2) if free < points]
        else:
            self.profiles = [(free, bounded) for free in (2, 3) for bounded in (1, 2) if free + bounded <= points]
        if for_a_class:
            del self.profiles[1:]

    def problem(self, draw: _Draw) -> Margin:
        X, y, C = draw
        return HardMargin(X, y, kernel=self.kernel) if self.is_hard else SoftMargin(X, y, C=C, kernel=self.kernel)

    def accepts(self, example: Example) -> bool:
        """Whether the exact answer is tidy and unique, and its boundary is of the kernel's kind."""
        answer = solve_exactly(example.problem)
        first, second = example.points.T
        degree = example.kernel_power(1)[1]
        # The terms of highest degree in f, up to constant factors. With the linear kernel they are w.
        leading = [answer.dual_coef @ (first**k * second ** (degree - k)) for k in range(degree + 1)]
        numbers = [*answer.alpha, *leading * example.is_linear, answer.b, *answer.decision]
        return notation.are_short(numbers, self.largest_term + 1) and any(leading) and answer.alpha_is_unique

    def candidates(self, seed: int) -> Iterator[tuple[_Draw, Floats]]:
        """The draws that pass the screen, in the order drawn, each with its α. Too long a search raises."""
        generator = random.Random(seed)
        patterns = (("f" * free + "b" * bounded).ljust(self.points) for free, bounded in self.profiles)
        roles = np.array(sorted({order for pattern in patterns for order in permutations(pattern)}))
        has_found = False
        for batch in range(_MOST_BATCHES):
            if batch == _MOST_BARREN and not has_found:
                break
            draws = [self._draw(generator) for _ in range(_BATCH // len(roles))]
            for index, alpha in self._screen(draws, roles == "f", roles == "b").items():
                has_found = True
                yield draws[index], alpha
        raise InputError(
            f"too few problems of {self.points} points with {self.kernel!r} have tidy answers. Ask for fewer sheets, "
            'or use kernel="polynomial", which is (x·z + 1)².'
        )

    def _draw(self, generator: random.Random) -> _Draw:
        X = generator.sample(self.grid, self.points)
        positives = generator.randrange(1, self.points)
        C = np.inf if self.is_hard else generator.choice(self.costs)
        return _Draw(X, [1] * positives + [-1] * (self.points - positives), C)

    def _screen(self, draws: list[_Draw], free: Mask, bounded: Mask) -> dict[int, Floats]:
        """α for each draw that one of the guesses solves. Arrays are indexed by draw, guess and point."""
        n = self.points
        kernel = self.kernel
        X, y, C = (np.array(column, float) for column in zip(*draws, strict=True))
        y = y[:, None]
        C = C[:, None, None]
        K = X @ X.mT
        if isinstance(kernel, Polynomial):
            K = (float(kernel.gamma) * K + float(kernel.coef0)) ** kernel.degree

        # The unknowns are αy and b. A free point has f = y, and any other has its multiplier given.
        right = np.zeros((len(draws), len(free), n + 1))
        right[..., :n] = y * np.where(bounded, C, free)
        systems = np.zeros((*right.shape, n + 1))
        systems[..., :n, :n] = np.where(free[..., None], K[:, None], np.eye(n))
        systems[..., :n, n] = free
        systems[..., n, :n] = 1
        is_regular = abs(np.linalg.det(systems)) > _SCREEN**0.5
        systems[~is_regular] = np.eye(n + 1)
        solution = np.linalg.solve(systems, right[..., None])[..., 0]
        alpha = y * solution[..., :n]
        margins = y * (solution[..., :n] @ K + solution[..., n:])

        is_inside = (alpha > _SCREEN) & (alpha < C - _SCREEN)
        holds = np.where(free, is_inside, np.where(bounded, margins < 1 - _SCREEN, margins > 1 - _SCREEN))
        # The boundary passes between the points: through none, and with a point of each class on its own side.
        holds &= abs(margins) > _SCREEN
        separates = np.ptp(y * (margins > 0), axis=-1) == 2
        found = np.nonzero(is_regular & holds.all(axis=-1) & separates)

        multiples = np.c_[solution[found], margins[found]][..., None] * np.arange(1, self.largest_term + 1)
        is_whole = (abs(multiples - multiples.round()) < _SCREEN) & (abs(multiples) < self.largest_term + 0.5)
        is_tidy = is_whole.any(axis=-1).all(axis=-1)
        return dict(zip(found[0][is_tidy], alpha[found][is_tidy], strict=True))


def _of_equal_difficulty(brief: _Brief, count: int, seed: int) -> list[Trial]:
    """Sort the draws by the work that they take, until one pile is high enough."""
    piles: defaultdict[int, list[Trial]] = defaultdict(list)
    shared: Counter[tuple[int, frozenset[Fraction]]] = Counter()
    most_shared = math.ceil(count / _VARIETY)
    seen = set()
    draws = brief.candidates(seed)
    while True:
        draw, screened = next(draws)
        alpha = np.array([Fraction(value).limit_denominator(brief.largest_term) for value in screened])
        values = frozenset(alpha)
        data = frozenset(zip(draw.X, draw.y, strict=True))
        highest = max(piles, key=lambda work: len(piles[work]), default=0)
        if data in seen or shared[highest, values] >= most_shared:
            continue
        seen.add(data)
        example = Example(brief.problem(draw))
        optimum = Trial(example, alpha)
        # A point on the margin that is no support vector would make one sheet harder than the rest.
        if sum(optimum.margins == 1) > len(optimum.free) or optimum.violations or example.signs @ alpha:
            continue
        work = len(list_cases(example) if brief.points <= MOST_LISTED else list_guesses(example))
        if work and shared[work, values] < most_shared and brief.accepts(example):
            shared[work, values] += 1
            piles[work].append(optimum)
            if len(piles[work]) == count:
                return piles[work]
