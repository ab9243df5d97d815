"""Read a student's answer, mark it, and explain each error from the student's own figures."""

import re
import unicodedata
from collections.abc import Mapping, Set
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from numbers import Rational, Real

import numpy as np

from svmqp.errors import InputError
from svmqp.inputs import Data, Mask
from svmqp.pipeline import solve_exactly
from svmqp.runtime.saving import public
from svmqp.teaching import notation
from svmqp.teaching.blocks import Bullets, Text
from svmqp.teaching.handout import Document, Handout
from svmqp.teaching.markup import plain_text
from svmqp.teaching.worked.example import ZERO, Example, Margin, Trial, points_in
from svmqp.teaching.worked.guesses import complaint

# With fewer places, 0.3 would pass for both 1/4 and 1/3.
FEWEST_PLACES = 2
# A solver's floats are right to about this, however many digits they print.
_FINEST = Fraction(1, 10**7)

_DECIMAL = r"(?:\d{1,40}\.?\d{0,40}|\.\d{1,40})(?:e[-+]?\d{1,3})?"
_NUMBER = re.compile(rf"([-+]?) ?(?:(\d{{1,40}}) (?=\d+ ?/))?({_DECIMAL})(?: ?/ ?(-?{_DECIMAL}))?")


@public("svmqp.teaching")
@dataclass(frozen=True)
class Slip:
    """One error: its `kind`, its words, and the point that shows it, in the sheet's numbering, if one does."""

    kind: str
    text: str
    point: int | None = None


@public("svmqp.teaching")
@dataclass(frozen=True, repr=False)
class Marking(Document):
    """`correct` says that every part handed in is right; so does its truth value. `feedback` is plain text."""

    correct: bool
    slips: tuple[Slip, ...]
    feedback: str

    def __bool__(self) -> bool:
        return self.correct

    def __repr__(self) -> str:
        return self.feedback

    __str__ = __repr__


class _Entries:
    """The numbers handed in for α, w or b: their values, how they were written, and their decimal places.

    An exact number has None for its places.
    """

    def __init__(self, given: dict[str, object]) -> None:
        values, written, self.places = zip(*(_read(entry, name) for name, entry in given.items()), strict=True)
        self.values = np.array(values)
        self.written = list(written)
        self.tolerances = np.array(
            [ZERO if k is None else max(Fraction(1, 2 * 10 ** max(k, FEWEST_PLACES)), _FINEST) for k in self.places]
        )

    def match(self, values: Data, inherited: Fraction = ZERO) -> Mask:
        """Whether each is its value, rounded. `inherited` is the rounding that the values themselves carry."""
        return np.asarray(abs(self.values - values) <= self.tolerances + inherited)

    def are(self, values: Data, inherited: Fraction = ZERO) -> bool:
        return all(self.match(values, inherited))

    def are_near(self, values: Data) -> bool:
        """Whether each is its value rounded, cut short, or rounded to one place."""
        last_places = [Fraction(1, 10**places) if places else 0 for places in self.places]
        return all(self.match(values) | (abs(self.values - values) < last_places))


def _read(given: object, name: str) -> tuple[Fraction, str, int | None]:
    """A number's value, its TeX and its decimal places."""
    if isinstance(given, Rational) and not isinstance(given, bool):
        value = Fraction(int(given.numerator), int(given.denominator))
        return value, notation.tex(value), None
    found = _NUMBER.fullmatch(_plain(str(given))) if isinstance(given, str | Real | Decimal) else None
    if found is None or (found[4] and not Fraction(found[4])):
        raise InputError(f'{name} is {given!r}, which is not a number. Write it as 2, "-1/4" or 0.25.')
    sign, whole, top, bottom = found.groups()
    value = int(f"{sign}1") * (int(whole or 0) + Fraction(top) / Fraction(bottom or 1))
    if bottom or top.isdigit():
        return value, notation.tex(value), None
    return value, notation.decimal(float(sign + top), 10), max(-int(Decimal(top).as_tuple().exponent), 0)


def _read_vector(given: Data, name: str, size: int, unit: str) -> _Entries:
    """A sequence of numbers, or one text such as "(1/4, 0, 1/4)"."""
    if isinstance(given, str):
        text = _normalised(given).strip().strip("$()[]").strip()
        given = re.split("[,;、]" if re.search("[,;、]", text) else r"\s+", text)
    if isinstance(given, Mapping | Set) or not np.iterable(given):
        raise InputError(f"{name} is {given!r}; give a list of {size} numbers, one for each {unit}, in order.")
    entries = {f"{name} for {unit} {k}": entry for k, entry in enumerate(given, 1)}
    if len(entries) != size:
        raise InputError(f"{name} has {len(entries)} numbers; give {size}, one for each {unit}, with any zeros.")
    return _Entries(entries)


def _normalised(text: str) -> str:
    """Without the space, Unicode's normal form would turn 1½ into 11/2."""
    return unicodedata.normalize("NFKC", re.sub(r"(?<=\d)(?=[¼-¾⅐-⅞])", " ", text))


def _plain(text: str) -> str:
    text = _normalised(text).translate(str.maketrans("−–⁄E", "--/e", "$"))
    text = re.sub(r"\\[dt]?frac\{(-?\d+)\}\{(\d+)\}", r" \1/\2", text)
    return " ".join(text.split())


def mark(page: Handout, problem: Margin, alpha: object, w: object, b: object) -> Marking:
    example = Example(problem)
    if alpha is None and w is None and b is None:
        raise InputError('there is nothing to mark. Give alpha, w or b, as in mark(alpha=["1/4", 0, 0.25], b=-2).')
    if w is not None and not example.is_linear:
        raise InputError(f"with {problem.kernel!r}, w lies in feature space and is not asked for. Give alpha and b.")
    marker = _Marker(page, Trial(example, np.array(solve_exactly(problem).alpha)))
    parts = {r"\alpha": (alpha, marker.on_alpha), "w": (w, marker.on_w), "b": (b, marker.on_b)}
    lines = marker.lines
    for symbol, (given, examine) in parts.items():
        if given is not None:
            if examine(given):
                lines.append(page.phrase("mark.right", symbol=symbol))
        elif symbol != "w" or example.is_linear:
            lines.append(page.phrase("mark.absent", symbol=symbol))
    verdict = page.phrase("mark.incorrect" if marker.slips else "mark.correct")
    page.write("mark.title", verdict=verdict)
    page.show(Bullets(lines))
    feedback = "\n- ".join(map(plain_text, [verdict, *lines]))
    return page.finish(Marking, correct=not marker.slips, slips=tuple(marker.slips), feedback=feedback)


class _Marker:
    """It takes α, w and b in that order. Each `on_` method notes the slips in its part, and says if there are none.

    `own` holds the student's α, or else the right one. `scores` are w·xᵢ by the student's w, or else by that α.
    `rounding` and `score_rounding` bound how far Σ|αᵢ| and each score are from what the student meant.
    """

    def __init__(self, page: Handout, optimum: Trial) -> None:
        self.page = page
        self.example = optimum.example
        self.optimum = self.own = optimum
        self.scores = optimum.scores
        self.rounding = self.score_rounding = ZERO
        self.has_alpha = self.has_working = self.uses_decimals = False
        self.lines: list[Text] = []
        self.slips: list[Slip] = []

    def note(self, kind: str, k: int | None = None, text: Text = (), **values: object) -> None:
        """A slip at point k, in the words of its kind unless `text` is given."""
        point = None if k is None else self.example.numbers[k]
        self.lines.append(text or self.page.phrase(f"mark.{kind}", point=point, places=FEWEST_PLACES, **values))
        self.slips.append(Slip(kind, plain_text(self.lines[-1]), point))

    def like_theirs(self, value: Fraction) -> str:
        """A number that follows from the student's, in decimals if they are."""
        return notation.decimal(value, 4) if self.uses_decimals else notation.tex(value)

    def on_alpha(self, given: object) -> bool:
        example = self.example
        right = self.optimum.alpha
        alpha = _read_vector(given, "alpha", len(right), "point")
        self.has_alpha = self.has_working = True
        self.uses_decimals = any(alpha.places)
        # A decimal that rounds to the right value or to C stands for it.
        is_right = alpha.match(right)
        meant = np.select([is_right, alpha.match(example.upper)], [right, example.upper], alpha.values)
        self.own = Trial(example, meant)
        self.scores = self.own.scores
        self.rounding = sum(alpha.tolerances[~is_right], ZERO)
        self.score_rounding = self.rounding * abs(example.gram).max()
        if all(is_right):
            return True
        if alpha.are_near(right) and all(is_right[right == 0]):
            self.note("rough", symbol=r"\alpha", value=alpha.written)
        else:
            self._wrong_alpha(alpha)
        return False

    def _wrong_alpha(self, alpha: _Entries) -> None:
        example = self.example
        right = self.optimum.alpha
        own = self.own
        y = example.signs
        for violation in sorted(own.broken_bounds):
            self.note(violation.kind, violation.k, complaint(self.page, example, violation, alpha.written, ""))
        if alpha.are(y * right) or alpha.are(-y * right):
            self.note("alpha_signed")
            return
        if alpha.are(-right):
            self.note("alpha_sign")
        if any(own.alpha > example.upper):
            self.note("lost_cap")
        if abs(y @ own.alpha) > self.rounding:
            terms = [
                "-" * (y[k] * value < 0) + alpha.written[k].lstrip("-") for k, value in enumerate(alpha.values) if value
            ]
            self.note("balance", terms=notation.add(terms), total=self.like_theirs(y @ own.alpha))
        elif not own.broken_bounds:
            self._not_optimal(alpha)
            if alpha.are(2 * right) or alpha.are(right / 2):
                self.note("lost_half")

    def _not_optimal(self, alpha: _Entries) -> None:
        page = self.page
        own = self.own
        worst = max(own.misplaced, key=lambda violation: violation.size, default=None)
        if worst is None:
            self.note("alpha_wrong", value=alpha.written)
        elif worst.kind == "free":
            one, two = map(self.like_theirs, own.intercepts[[own.free[0], worst.k]])
            self.note("two_intercepts", worst.k, other=self.example.numbers[own.free[0]], one=one, two=two)
        else:
            words = complaint(page, self.example, worst, alpha.written, self.like_theirs(own.margins[worst.k]))
            self.note(
                "not_optimal", worst.k, page.sentences(words, page.phrase("mark.basis", b=self.like_theirs(own.b)))
            )

    def on_w(self, given: object) -> bool:
        example = self.example
        right = example.weights(self.optimum.alpha)
        implied = example.weights(self.own.alpha)
        w = _read_vector(given, "w", len(right), "coordinate")
        inherited = self.rounding * abs(example.points).max()
        self.scores = self.optimum.scores
        self.score_rounding = ZERO
        if not (is_right := w.are(right)):
            self.scores = example.points @ w.values
            self.score_rounding = max(abs(example.points) @ w.tolerances)
            if w.are_near(right) and all(w.match(right)[right == 0]):
                self.note("rough", symbol="w", value=w.written)
            elif w.are(-right):
                self.note("w_sign", value=w.written)
            elif w.are(implied, inherited):
                self.note("w_follows", value=w.written)
            elif w.are(self.own.alpha @ example.points, inherited):
                self.note("w_unsigned", value=w.written)
            elif self.has_alpha:
                self.note("w_inconsistent", value=w.written, implied=[*map(self.like_theirs, implied)])
            else:
                self._unexplained("w", w)
        self.has_working = True
        self.uses_decimals |= any(w.places)
        return is_right

    def on_b(self, given: object) -> bool:
        example = self.example
        optimum = self.optimum
        own = self.own
        b = _Entries({"b": given})
        if b.are(optimum.b):
            return True
        self.uses_decimals |= any(b.places)
        # The points that this b puts on the margin, by the student's own figures.
        is_source = b.match(example.signs - self.scores, self.score_rounding)
        sources = np.where(is_source, own.categories, "")
        free, bounded, zero = (points_in(sources, category) for category in ("free", "bounded", "zero"))
        missed = np.flatnonzero((own.alpha > 0) & (own.alpha < example.upper) & ~is_source)
        is_from_bounded = bounded and not free
        if is_from_bounded:
            self.note("b_from_bounded", bounded[0], value=b.written)
        if b.are(-optimum.b):
            self.note("b_sign", value=b.written)
        elif is_from_bounded:
            pass
        elif free and (any(self.scores != optimum.scores) or own.free != optimum.free):
            self.note("b_follows", free[0], value=b.written)
        elif zero:
            self.note("b_from_zero", zero[0], value=b.written)
        elif b.are_near(optimum.b):
            self.note("rough", symbol="b", value=b.written)
        elif self.has_working and len(missed):
            margins = example.signs * (self.scores + b.values)
            self.note("b_inconsistent", missed[0], value=b.written, margin=self.like_theirs(margins[missed[0]]))
        else:
            self._unexplained("b", b)
        return False

    def _unexplained(self, symbol: str, entries: _Entries) -> None:
        text = self.page.phrase("mark.wrong", symbol=symbol, value=entries.written)
        self.note(
            "wrong", text=text if self.has_alpha else self.page.sentences(text, self.page.phrase("mark.ask_for_alpha"))
        )
