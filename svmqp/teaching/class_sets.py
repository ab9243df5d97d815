"""`class_set`: a numbered sheet for each student, and the answers on one page."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import Literal

from svmqp.migration import public
from svmqp.teaching import notation
from svmqp.teaching.blocks import Block, Columns, PageBreak, table
from svmqp.teaching.document import Document
from svmqp.teaching.exercises import Exercise, KernelChoice, as_seed, question
from svmqp.teaching.homework.drawing import Brief, Profile, candidates
from svmqp.teaching.phrases import Wording, whole_number
from svmqp.teaching.worked.cases import MOST_LISTED, list_cases
from svmqp.teaching.worked.example import Example
from svmqp.teaching.worked.guesses import list_guesses
from svmqp.teaching.worked.trial import Trial

MOST_SHEETS = 300
# At most one sheet in this many has any given values of α.
_VARIETY = 20
_ANSWERS_ON_A_PAGE = 60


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
    say, brief, seed = Wording(language), Brief.of(margin, points, kernel, roomy=True), as_seed(seed)
    optima = _of_equal_difficulty(brief, count, seed)
    exercises, pages = [], []
    for number, optimum in enumerate(optima, 1):
        problem = optimum.example.problem
        sheet = say.passage("exercise.numbered", number=number) + question(problem, say)
        exercises.append(Exercise(problem, Document.of(sheet, language), seed, number))
        pages += [PageBreak(), *sheet]
    sheets = Sheets.of(pages[1:], language, _single=tuple(task.statement for task in exercises))
    return ClassSet(tuple(exercises), sheets, Document.of(_answers(optima, seed, say), language), seed)


def _of_equal_difficulty(brief: Brief, count: int, seed: int) -> list[Trial]:
    """Sort the draws by the work that they take, until one pile is high enough."""
    has_bounded = brief.margin == "soft"
    profile = Profile(2, 1) if has_bounded else Profile(min(3, brief.points - 1), 0)
    piles: defaultdict[int, list[Trial]] = defaultdict(list)
    shared: Counter[tuple[int, frozenset[Fraction]]] = Counter()
    most_shared, seen = math.ceil(count / _VARIETY), set()
    draws = candidates(brief, [profile], seed)
    while True:
        draw, screened = next(draws)
        alpha = tuple(Fraction(value).limit_denominator(brief.largest_term) for value in screened)
        values, data = frozenset(alpha), frozenset(zip(draw.X, draw.y, strict=True))
        highest = max(piles, key=lambda work: len(piles[work]), default=0)
        if data in seen or shared[highest, values] >= most_shared:
            continue
        seen.add(data)
        optimum = Trial(Example(brief.problem(draw)), alpha)
        # A point on the margin that is no support vector would make one sheet harder than the rest.
        if optimum.margins.count(Fraction(1)) > profile.free or not optimum.is_proved:
            continue
        work = len(list_cases(optimum.example) if brief.points <= MOST_LISTED else list_guesses(optimum.example))
        if work and shared[work, values] < most_shared and brief.accepts(optimum.example.problem):
            shared[work, values] += 1
            piles[work].append(optimum)
            if len(piles[work]) == count:
                return piles[work]


def _answers(optima: list[Trial], seed: int, say: Wording) -> list[Block]:
    def columns(first: int, page: list[Trial]) -> Columns:
        example = page[0].example
        cells = {
            "C": [[optimum.example.costs[0]] for optimum in page if example.loss == "hinge"],
            r"\alpha": [list(optimum.alpha) for optimum in page],
            "w": [list(optimum.example.weights(optimum.alpha)) for optimum in page if example.is_linear],
            "b": [[optimum.b] for optimum in page],
            "P = D": [[optimum.primal_objective] for optimum in page],
        }
        numbers: Columns = {say.phrase("exercise.sheet"): [str(first + k) for k in range(len(page))]}
        return numbers | {name: [*map(notation.flat, column)] for name, column in cells.items() if column}

    blocks = say.passage("exercise.answers", seed=seed)
    for start in range(0, len(optima), _ANSWERS_ON_A_PAGE):
        blocks += [PageBreak()] * bool(start)
        blocks.append(table(columns(start + 1, optima[start : start + _ANSWERS_ON_A_PAGE])))
    return blocks
