"""`exercise` and `class_set`: problems that can be solved by hand, with their statements, answer keys and marks.

Problems are drawn at random until their answers are tidy. Few are, so a batch is first solved in floats for each
allowed choice of support vectors. That only screens: a problem is set after `solve_exactly` has confirmed it.
Lecturers keep seeds and not sheets, so nothing may change which problems `_Brief` gives for a seed.
"""

from __future__ import annotations

import random
import re
from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from functools import cached_property
from itertools import combinations, islice, permutations, product
from numbers import Integral
from typing import TYPE_CHECKING, Literal

import numpy as np

from svmqp.errors import InputError
from svmqp.inputs import Data, Floats, Mask
from svmqp.kernels import Linear, Polynomial
from svmqp.pipeline import solve_exactly
from svmqp.problems import HardMargin, SoftMargin
from svmqp.runtime.saving import public
from svmqp.teaching import notation, sketches
from svmqp.teaching.argument.models import cost_symbol, is_weighted, loss_of, require_model
from svmqp.teaching.blocks import Bullets, PageBreak
from svmqp.teaching.derivation import Derivation
from svmqp.teaching.handout import Document, Handout, require_choice, whole_number
from svmqp.teaching.marking import SYMBOLS, Marker, Marking, normalised, parts_of
from svmqp.teaching.markup import plain_text
from svmqp.teaching.worked import setting
from svmqp.teaching.worked.cases import MOST_LISTED
from svmqp.teaching.worked.example import MOST_ROWS, Example, Margin
from svmqp.teaching.worked.guesses import list_guesses
from svmqp.teaching.worked.working import worked_example

if TYPE_CHECKING:
    import pandas as pd

    from svmqp.analysis import Table

KernelChoice = Literal["linear", "polynomial"] | Linear | Polynomial
# The points, their labels and C.
_Draw = tuple[list[tuple[int, ...]], list[int], Data]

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
# No tidy fraction is near a tie when it is rounded to this many places, and no two are rounded alike.
_PLACES = 6
_HEADINGS = {"α": "alpha", "题号": "sheet"}
_SHEET_NUMBER = re.compile(r"(?:sheet|第|#|no\.?)? ?(\d{1,9})(?:\.0*)? ?(?:号|号习题|题)?")
_RESULTS = ("correct", "score", "feedback")


@public("svmqp.teaching")
@dataclass(frozen=True, repr=False)
class Exercise:
    """A problem to set, from `exercise` or `class_set`. Jupyter shows its statement, and not its answer key.

    Attributes
    ----------
    problem
        The `HardMargin` or `SoftMargin` to solve.
    statement
        The sheet, as a `Document`.
    seed
        The seed that was given or drawn, which for a sheet is its class set's. None for a problem of your own.
    number
        Its number in a class set, from 1, or None.

    Examples
    --------
    >>> import svmqp
    >>> svmqp.exercise(seed=7)
    Exercise(seed=7, problem=HardMargin(3 × 2, kernel=Linear()))
    """

    problem: HardMargin | SoftMargin
    statement: Document
    seed: int | None
    number: int | None = None

    @cached_property
    def answer_key(self) -> Derivation:
        """The worked solution, with its picture and its KKT check."""
        page = Handout(self.statement.language)
        page.write("exercise.numbered_key" if self.number else "exercise.key", number=self.number)
        worked_example(page, self.problem)
        return page.finish(Derivation)

    def mark(self, alpha: object = None, w: object = None, b: object = None) -> Marking:
        r"""Mark one answer, and explain each error from the student's own figures.

        Every optimal α and every optimal b passes. A number is an int, a Fraction, a float, or text such as "-1/4",
        "¼", "1 1/2", "C/2" or "\\frac{1}{4}". Whole numbers and fractions must be exact. A decimal must be correctly
        rounded, to two places or more, and be within 5%: 0.33 and 0.333 pass for ⅓, and 0.3 and 0.34 do not, nor
        does 0.04 for 2/45. Digits past the seventh are not checked. A decimal comma is never read, nor is a
        raised or circled digit. "1/3 ≈ 0.33" is read as 1/3, if the two agree. In α, C is that point's own Cᵢ, which
        includes its weight, and point 1 may also have it as C1, C_1 or C₁.

        Parameters
        ----------
        alpha
            One number for each point, in the sheet's order: a sequence, or one text such as "α = (1/4, 0, C)".
        w
            One number for each coordinate, in the same way. Only a linear kernel has it.
        b
            One number. A part that is left as None is not marked: the feedback says that it is missing, and it earns no
            score. One that is empty or NaN also makes the answer not `correct`.

        Returns
        -------
        Marking
            The verdict, the score and the feedback.

        Raises
        ------
        InputError
            If no part is given, w is given under a kernel, or an entry cannot be read. It names the entry.

        Examples
        --------
        >>> import svmqp
        >>> svmqp.exercise(seed=7).mark(alpha=["1/4", -1, 0.25], w="(-1/2, 0.5)")
        Not yet correct
        - Point 2: α₂ = −1, but α ≥ 0.
        - Σᵢ αᵢ yᵢ = 1/4 + 1 − 0.25 = 1, but it must be 0.
        - w is right.
        - b is missing.
        """
        answer = {part: given for part, given in zip(SYMBOLS, (alpha, w, b), strict=True) if given is not None}
        if not answer:
            raise InputError('there is nothing to mark. Give alpha, w or b, as in mark(alpha=["1/4", 0, 0.25], b=-2).')
        if w is not None and "w" not in parts_of(self.problem):
            raise InputError(
                f"with {self.problem.kernel!r}, w lies in feature space and is not asked for. Give alpha and b."
            )
        return Marker(self.statement.language, self.problem).mark(answer)

    def _repr_markdown_(self) -> str:
        return self.statement.to_markdown()

    def __repr__(self) -> str:
        sheet = f", number={self.number}" if self.number else ""
        return f"Exercise(seed={self.seed}{sheet}, problem={self.problem!r})"


@public("svmqp.teaching")
@dataclass(frozen=True, repr=False)
class Sheets(Document):
    """A class set's sheets or keys as one `Document`, each on a new page. It is also a sequence of the single ones.

    Examples
    --------
    >>> import svmqp
    >>> sheets = svmqp.class_set(2, seed=1).sheets
    >>> len(sheets), sheets[1]
    (2, Document('Sheet 2', language='en'))
    """

    _single: tuple[Document, ...]

    def __len__(self) -> int:
        return len(self._single)

    def __getitem__(self, index: int) -> Document:
        return self._single[index]

    def __iter__(self) -> Iterator[Document]:
        return iter(self._single)


def _bound(*documents: Document) -> Sheets:
    markdown = "\n---\n\n".join(each._markdown for each in documents)
    latex = "\n\\clearpage\n".join(each._latex for each in documents)
    return Sheets(documents[0].title, documents[0].language, markdown, latex, documents)


@public("svmqp.teaching")
@dataclass(frozen=True, repr=False)
class ClassSet:
    """A sheet for each student, with the answers, the worked keys and the marking. `class_set` makes it.

    Attributes
    ----------
    exercises
        An `Exercise` for each sheet. Sheet 12 is `exercises[11]`.
    sheets
        The sheets to print, as one document with a page for each.
    answer_table
        Each sheet's α, w, b and optimal value, 60 to a page.
    seed
        The one given, or the one drawn. Keep it, to make the same set when you come to mark.

    Examples
    --------
    >>> import svmqp
    >>> homework = svmqp.class_set(2, seed=1)
    >>> homework, homework.answer_keys[1]
    (ClassSet(2 sheets, seed=1), Derivation('Answer key to sheet 2', language='en'))
    """

    exercises: tuple[Exercise, ...]
    sheets: Sheets
    answer_table: Document
    seed: int

    @cached_property
    def answer_keys(self) -> Sheets:
        """The worked solution of every sheet, as one document in which each starts a page."""
        return _bound(*(task.answer_key for task in self.exercises))

    def mark(self, table: pd.DataFrame) -> Table:
        """Mark a table of answers, as a form or a spreadsheet gives it.

        Cells are read as in `Exercise.mark`, and scored by the rule in `Marking`. An empty or unreadable cell costs its
        part and no more, and so does a missing column. A cell that a spreadsheet has turned into a date is unreadable.
        The feedback quotes the first 40 characters of such a cell. A sheet may be written as 3, "No. 3" or "第3题".
        A row whose sheet is not in the set scores 0. Rows that share a sheet are each marked, and each says so.

        Parameters
        ----------
        table
            A pandas DataFrame with the columns sheet, alpha, w and b, in any letter case and with any spaces. α and
            题号 are taken too, and the sheet may be the index. Under a kernel, w is ignored.

        Returns
        -------
        Table
            A DataFrame with the same rows. It has the sheet's number and your other columns, such as names, and then
            `correct`, which needs every part, `score` from 0 to 1, and `feedback`. Students' text stays text in its
            HTML, LaTeX, Markdown and CSV.

        Raises
        ------
        InputError
            If there is no column for the sheet, none for an answer, two for the same thing, or one that is already
            called `correct`, `score` or `feedback`.

        Examples
        --------
        >>> import pandas as pd
        >>> import svmqp
        >>> answers = pd.DataFrame({"sheet": [1, 9], "alpha": "0, 0, 0", "w": "?", "b": None})
        >>> print(svmqp.class_set(2, seed=1).mark(answers).feedback[1])
        Not marked: the sheet's number must be from 1 to 2.
        """
        import pandas as pd

        from svmqp.analysis import Table

        if not isinstance(table, pd.DataFrame):
            raise InputError(f"table is a {type(table).__name__}; pass a DataFrame, as from pandas.read_csv.")
        frame = table.rename(columns=_heading)
        if "sheet" not in frame and _heading(frame.index.name) == "sheet":
            frame = frame.reset_index(names="sheet")
        names = [*frame.columns]
        if names.count("sheet") != 1 or max(map(names.count, SYMBOLS)) != 1:
            raise InputError(
                f"the table needs one column each for sheet, alpha, w and b, but has {names}. Rename them."
            )
        if taken := {name: f"my_{name}" for name in _RESULTS if name in names}:
            raise InputError(f"the marks would overwrite your columns {[*taken]}. Pass table.rename(columns={taken}).")

        page = Handout(self.sheets.language)
        numbers = [*map(_sheet_number, frame["sheet"])]
        marks = []
        for number, (_, row) in zip(numbers, frame.iterrows(), strict=True):
            if not 1 <= number <= len(self):
                marks.append((row["sheet"], False, 0.0, plain_text(page.phrase("mark.no_sheet", count=len(self)))))
                continue
            problem = self.exercises[number - 1].problem
            marker = Marker(page.language, problem)
            if numbers.count(number) > 1:
                marker.lines.append(page.phrase("mark.repeated", number=number))
            marking = marker.mark({part: row.get(part) for part in parts_of(problem)}, in_table=True)
            marks.append((number, marking.correct, marking.score, marking.feedback))
        results = pd.DataFrame(marks, frame.index, ["sheet", *_RESULTS])
        return Table(frame.drop(columns=[*SYMBOLS], errors="ignore").assign(**results))

    def __len__(self) -> int:
        return len(self.exercises)

    def __repr__(self) -> str:
        return f"ClassSet({len(self)} sheets, seed={self.seed})"


def _heading(given: object) -> object:
    """Our name for a column that is marked. Any other keeps its own."""
    name = normalised(str(given)).strip(" :\ufeff")
    name = _HEADINGS.get(name, name)
    return name if name in ("sheet", *SYMBOLS) else given


def _sheet_number(cell: object) -> int:
    """0 if it holds no whole number."""
    found = _SHEET_NUMBER.fullmatch(normalised(str(cell)))
    return int(found[1]) if found else 0


def exercise(
    seed: int | None = None,
    language: str = "en",
    *,
    margin: Literal["hard", "soft"] = "hard",
    points: int = 3,
    kernel: KernelChoice = "linear",
    bisectable: bool = True,
    problem: Margin | None = None,
) -> Exercise:
    """An exercise to solve by hand, with its answer key and its marking: drawn at random, or your own.

    A drawn problem has points of a small grid in the plane, and its α, w and b are unique and are tidy fractions. A
    hard margin has a point that is no support vector. A soft one has a point with slack, and a point of each class that
    is classified correctly. The same seed and options give the same problem in every language and every later release.

    Parameters
    ----------
    seed
        A whole number from 0 up. With None a fresh one is drawn, and kept in the result's `seed`.
    language
        "en" or "zh".
    margin
        "hard" or "soft".
    points
        3, 4 or 5.
    kernel
        "linear" has whole coordinates from 0 to 5, and no numerator or denominator above 20 in its answer. "polynomial"
        is (x·z + 1)², with coordinates from −2 to 2 and terms up to 40. A `Polynomial` of your own is taken too.
    bisectable
        With False, the problem cannot be solved by bisecting the nearest pair: w is parallel to no segment that joins
        the two classes. Then a hard margin has three support vectors, even if it has only three points.
    problem
        Your own problem, in place of a seed and the four options above: a `HardMargin`, or a `SoftMargin` with the
        hinge or the squared hinge. It may have any labels, positive weights, no intercept, and any kernel that
        `solve_exactly` takes. It has up to 30 points, or 12 with a precomputed kernel, and up to 30
        features. α and b need not be unique.

    Returns
    -------
    Exercise
        The `statement`, the `answer_key` and `mark`.

    Raises
    ------
    InputError
        For an option out of range, a kernel that gives too few tidy answers, or a problem that cannot be set.
    NotSeparableError
        If your hard margin has no solution.

    Examples
    --------
    >>> import svmqp
    >>> homework = svmqp.exercise(seed=7)
    >>> homework.statement, homework.answer_key
    (Document('Exercise', language='en'), Derivation('Answer key', language='en'))
    >>> mine = svmqp.exercise(problem=svmqp.SoftMargin([[3, 3], [4, 3], [1, 1]], [1, 1, -1], C=0.1))
    >>> [mine.mark(alpha="C, 0, C", w="0.2, 0.2", b=b).correct for b in ("-2/5", "-1/5", "0")]
    [True, True, False]
    """
    page = Handout(language)
    page.write("exercise.title")
    if problem is None:
        seed = _as_seed(seed)
        problem = next(_Brief(margin, points, kernel, bisectable, for_a_class=False).problems(seed))
    elif (seed, margin, points, kernel, bisectable) != (None, "hard", 3, "linear", True):
        raise InputError("seed, margin, points, kernel and bisectable draw a problem. With problem=, leave them out.")
    else:
        _require_markable(problem)
    return Exercise(problem, _question(page, problem), seed)


def class_set(
    count: int,
    seed: int | None = None,
    language: str = "en",
    *,
    margin: Literal["hard", "soft"] = "hard",
    points: int = 3,
    kernel: KernelChoice = "linear",
    bisectable: bool = True,
) -> ClassSet:
    """A different exercise for each student, all equally hard, with their answers and a way to mark them all.

    Sheet k depends only on the seed, the options and k. So a larger `count` adds sheets and changes none, and neither
    the language nor a later release changes a problem.

    All sheets have the same numbers of free, bounded and zero multipliers, and their keys take the same number of
    boundary cases or guesses. Only the free points lie on the margin. No two sheets have the same points, and at most
    one in 20, rounded up, share their values of α in any order: that is 3 of 60. For that, a linear kernel has
    coordinates from 0 to 7 and terms up to 50 in its answer, and a polynomial has terms up to 100.

    Parameters
    ----------
    count
        The number of sheets, from 1 to 300.
    seed, language, margin, points, kernel
        As in `exercise`.
    bisectable
        As in `exercise`. Every sheet of the default hard margin with three points can be solved by bisecting the
        nearest pair; with False, none can.

    Returns
    -------
    ClassSet
        The `sheets`, the `answer_table`, the worked `answer_keys` and `mark`.

    Raises
    ------
    InputError
        For an option out of range, or a kernel that gives too few tidy answers.

    Examples
    --------
    >>> import svmqp
    >>> homework = svmqp.class_set(4, seed=1, margin="soft", points=4)
    >>> homework.sheets[3], homework.answer_table
    (Document('Sheet 4', language='en'), Document('Answers', language='en'))
    >>> svmqp.class_set(5, seed=1, margin="soft", points=4).sheets[3] == homework.sheets[3]
    True
    """
    count = whole_number("count", count, 1, MOST_SHEETS)
    seed = _as_seed(seed)
    problems = [*islice(_Brief(margin, points, kernel, bisectable, for_a_class=True).problems(seed), count)]
    exercises = []
    for number, problem in enumerate(problems, 1):
        page = Handout(language)
        page.write("exercise.numbered", number=number)
        exercises.append(Exercise(problem, _question(page, problem), seed, number))
    sheets = _bound(*(task.statement for task in exercises))
    return ClassSet(tuple(exercises), sheets, _answers(Handout(language), problems, seed), seed)


def _as_seed(seed: int | None) -> int:
    if seed is None:
        return random.SystemRandom().randrange(_FRESH_SEEDS)
    if not isinstance(seed, Integral) or seed < 0:
        raise InputError(
            f"seed is {seed!r}; pass a whole number from 0 up, or None for a fresh one. "
            "To set a problem of your own, call exercise(problem=...)."
        )
    return int(seed)


def _require_markable(problem: Margin) -> None:
    require_model(problem, "exercise")
    if not loss_of(problem):
        raise InputError(
            f"exercise sets a HardMargin, or a SoftMargin with the hinge or the squared hinge, not {problem!r}. "
            "For that, derive gives a worked solution, and certify judges an answer."
        )
    most = setting.LARGEST_MATRIX if problem.kernel.takes_gram else MOST_ROWS
    if problem.size > most or problem.X.shape[1] > MOST_ROWS:
        raise InputError(f"{problem!r} is too large: a sheet has room for {most} points and {MOST_ROWS} features.")
    if not problem.sample_weight.all():
        raise InputError("exercise cannot set rows whose sample_weight is 0, as they have no part in it. Remove them.")
    solve_exactly(problem)


def _question(page: Handout, problem: Margin) -> Document:
    example = Example(problem)
    page.write(f"exercise.{example.loss}", cost=cost_symbol(problem), x="x" if example.is_linear else r"\varphi(x)")
    start = len(page.blocks)
    if example.loss != "hard" and not is_weighted(problem):
        page.write("exercise.cost", cost=example.exact.C)
    if not problem.intercept:
        page.write("general.no_intercept")
    setting.labels(page, problem)
    page.show(setting.point_columns(example))
    if problem.kernel.takes_gram:
        setting.gram(page, example)
    elif not example.is_linear:
        page.write("exercise.kernel", kernel=notation.kernel(example.kernel))
    setting.mark_rounding(page, start, example, [])
    sketches.sketch(page, problem)
    tasks = [page.phrase(f"exercise.task_{part}", count=problem.size) for part in parts_of(problem)]
    page.write("exercise.tasks", tasks=Bullets(tasks, is_numbered=True))
    return page.finish(Document)


def _answers(page: Handout, problems: list[Margin], seed: int) -> Document:
    def flat(values: Iterable[Fraction]) -> str:
        """Fractions stay on the line, so that the table is low."""
        return "(" + r",\ ".join(map(str, values)) + ")"

    rows = []
    for number, answer in enumerate(map(solve_exactly, problems), 1):
        row: dict[object, object] = {page.phrase("exercise.sheet"): number}
        if isinstance(answer.problem, SoftMargin):
            row["C"] = answer.problem.C
        row[r"\alpha"] = flat(answer.alpha)
        if isinstance(answer.problem.kernel, Linear):
            row["w"] = flat(answer.w)
        rows.append(row | {"b": answer.b, "P = D": answer.objective})
    page.write("exercise.answers", seed=seed)
    for start in range(0, len(rows), _ANSWERS_ON_A_PAGE):
        if start:
            page.show(PageBreak())
        page.show({name: [str(row[name]) for row in rows[start : start + _ANSWERS_ON_A_PAGE]] for name in rows[0]})
    return page.finish(Document)


def _uniform(seed: int) -> Iterator[float]:
    """Numbers in [0, 1), from the only method whose stream Python promises to keep. Each call gives two."""
    generator = random.Random(seed)
    while True:
        both = generator.random()
        yield both
        yield both * 2**27 % 1


def _below(limit: int, stream: Iterator[float]) -> int:
    while (number := int(next(stream) * 2 ** limit.bit_length())) >= limit:
        pass
    return number


class _Brief:
    """The kind of problem to draw. Tidy means that no numerator or denominator exceeds `largest_term`.

    A whole class needs larger numbers to have different answers. `profiles` are the allowed numbers of free and of
    bounded multipliers. Two free ones alone are the nearest pair, and the boundary bisects them.
    """

    def __init__(self, margin: str, points: int, kernel: KernelChoice, bisectable: bool, *, for_a_class: bool) -> None:
        require_choice("margin", margin, ("hard", "soft"))
        if bisectable not in (True, False):
            raise InputError(f"bisectable is {bisectable!r}; pass True or False.")
        self.is_hard = margin == "hard"
        self.bisectable = bisectable
        self.for_a_class = for_a_class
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
            self.profiles = [(free, 0) for free in (3, 2) if free < points] if bisectable else [(3, 0)]
        else:
            self.profiles = [(free, bounded) for free in (2, 3) for bounded in (1, 2) if free + bounded <= points]
        if for_a_class:
            del self.profiles[1:]

    def problems(self, seed: int) -> Iterator[Margin]:
        """Each is chosen from those before it alone, so it does not depend on how many follow."""
        seen: set[frozenset[tuple[int, ...]]] = set()
        shared: Counter[frozenset[float]] = Counter()
        for (X, y, C), alpha in self._candidates(seed):
            if frozenset(X) in seen or shared[frozenset(alpha)] > len(seen) // _VARIETY:
                continue
            problem = HardMargin(X, y, self.kernel) if self.is_hard else SoftMargin(X, y, C, self.kernel)
            if self._accepts(Example(problem)):
                seen.add(frozenset(X))
                shared[frozenset(alpha)] += 1
                yield problem

    def _accepts(self, example: Example) -> bool:
        """Whether the exact answer is tidy and unique, and is of the kind and the difficulty that were asked for."""
        answer = solve_exactly(example.problem)
        f = answer.decision
        first, second = example.points.T
        degree = example.kernel_power(1)[1]
        # The terms of highest degree in f, up to constant factors. With the linear kernel they are w.
        leading = [answer.dual_coef @ (first**k * second ** (degree - k)) for k in range(degree + 1)]
        numbers = [*answer.alpha, *leading * example.is_linear, answer.b, *f]
        if not (notation.are_short(numbers, self.largest_term + 1) and any(leading) and answer.alpha_is_unique):
            return False
        # w is parallel to a segment just when Cauchy and Schwarz's inequality is an equation.
        if not self.bisectable and any(
            (f[j] - f[k]) ** 2 == answer._squared_norm * example.squared_distance(j, k)
            for j, k in combinations(range(self.points), 2)
            if example.signs[j] != example.signs[k]
        ):
            return False
        # A point on the margin that is no support vector would make one sheet harder than the rest.
        if self.for_a_class and answer.on_margin.sum() > answer.counts["free"]:
            return False
        # With three points, the profile fixes the number of cases. With more, these counts are by far the commonest.
        if self.points <= MOST_LISTED:
            return True
        guesses = len(list_guesses(example))
        return guesses == (2 if self.is_hard else 3) if self.for_a_class else guesses > 0

    def _candidates(self, seed: int) -> Iterator[tuple[_Draw, Floats]]:
        """The draws that pass the screen, in the order drawn, each with its α. Too long a search raises."""
        stream = _uniform(seed)
        patterns = (("f" * free + "b" * bounded).ljust(self.points) for free, bounded in self.profiles)
        roles = np.array(sorted({order for pattern in patterns for order in permutations(pattern)}))
        has_found = False
        for batch in range(_MOST_BATCHES):
            if batch == _MOST_BARREN and not has_found:
                break
            draws = [self._draw(stream) for _ in range(_BATCH // len(roles))]
            for index, alpha in self._screen(draws, roles == "f", roles == "b").items():
                has_found = True
                yield draws[index], alpha
        raise InputError(
            f"too few problems of {self.points} points with {self.kernel!r} have tidy answers. Ask for fewer sheets, "
            'or use kernel="polynomial", which is (x·z + 1)².'
        )

    def _draw(self, stream: Iterator[float]) -> _Draw:
        X: list[tuple[int, ...]] = []
        while len(X) < self.points:
            if (point := self.grid[_below(len(self.grid), stream)]) not in X:
                X.append(point)
        positives = 1 + _below(self.points - 1, stream)
        C = np.inf if self.is_hard else self.costs[_below(len(self.costs), stream)]
        return X, [1] * positives + [-1] * (self.points - positives), C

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
        return dict(zip(found[0][is_tidy], alpha[found][is_tidy].round(_PLACES), strict=True))
