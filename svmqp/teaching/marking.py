"""Read a student's answer, mark it, and explain each error from the student's own figures."""

import math
import re
import reprlib
import unicodedata
from collections.abc import Mapping, Sequence, Set
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction

import numpy as np
from scipy.optimize import linprog

from svmqp.errors import InputError
from svmqp.gram.exact import echelon
from svmqp.inputs import Data, Mask
from svmqp.kernels import Linear
from svmqp.pipeline import solve_exactly
from svmqp.runtime.saving import public
from svmqp.teaching import notation
from svmqp.teaching.blocks import Bullets, Text, Verbatim
from svmqp.teaching.handout import Document, Handout
from svmqp.teaching.markup import plain_text
from svmqp.teaching.worked.example import ZERO, Example, Margin, Trial, points_in
from svmqp.teaching.worked.guesses import complaint

SYMBOLS = {"alpha": r"\alpha", "w": "w", "b": "b"}
# The slips that cost half of their part, and those that do so only after a real attempt.
_MINOR, _FOLLOWING = {"rough", "rescale"}, {"w_follows", "b_follows"}
# A solver's floats are right to about this share, however many digits they print.
_FINEST = Fraction(1, 10**7)
# Rounding may move a number by half a unit in its second place, or 0.3 would pass for both 1/4 and 1/3.
_COARSEST = Fraction(1, 200)
# Nor by more than this share, or 0.04 would pass for 2/45. Two significant digits are always enough.
_ROUGHEST = Fraction(1, 20)
# No answer is larger or has more characters, and within these nothing overflows or takes long.
_LARGEST, _LONGEST = 10**100, 20_000
_LONGEST_QUOTE = 40

# Applied before Unicode's normal form, which would join digits that stand apart: 1½ would be 11/2, and 2₁ would be 21.
_VULGAR = "[¼-¾⅐-⅞]"
_KEPT_APART = {
    r"[\u200b-\u200d\u2060\ufeff]": "",
    "[₀-₉]+": r"_\g<0>",
    rf"(?<=\d)(?={_VULGAR})": "&",
    rf"(?:[√.．]|[eE][-−+]?){_VULGAR}|{_VULGAR}[\d.．eE]": "?",
}
# Applied in order: signs, TeX's sizes and spaces, roots, fractions, a closing transpose or stop, and runs of spaces.
_SPELLINGS = {
    r"[−–—]": "-",
    "⁄": "/",
    "、": ",",
    r"\\left|\\right|\\[ ,;]|[$\s]": " ",
    r"(?:\\?sqrt|√) ?[({]([\d.]+)[)}]": r"√\1",
    r"\\[dt]?frac\{([^{}]+)\}\{([^{}]+)\}": r" \1/\2",
    r"(?<=[)\]】])(\^?\{?(t|\\top|⊤)\}?|')(?=[ .,。]*$)|[,;。] *(?=[)\]】]?$)": "",
    " +": " ",
}
# What may stand before the "=" in each part. A part with no entry takes only its own name.
_NAMES = {"alpha": r"\\?alpha|α|a", "answer": r"\w+"}
_DECIMAL = r"(?:\d{1,300}(?:\.\d{0,40})?|\.\d{1,40})(?:e[-+]?\d{1,3})?"
_NUMBER = re.compile(
    rf"(?P<sign>[-+]?) ?(?:(?P<whole>\d{{1,40}})[ &](?=\d+ ?/))?"
    rf"(?P<top>(?:{_DECIMAL} ?\*? ?)?(?:√{_DECIMAL}|c)|{_DECIMAL})(?: ?/ ?(?P<bottom>[-√]?{_DECIMAL}))?"
)


@public("svmqp.teaching")
@dataclass(frozen=True)
class Slip:
    """One error in an answer, as `Exercise.mark` finds it.

    Attributes
    ----------
    kind
        In α:

        - "negative", "above_cap", "lost_cap": a bound is broken.
        - "balance": Σαy ≠ 0.
        - "alpha_sign", "alpha_signed", "lost_half": it is −α, or αy, or out by a factor of 2.
        - "not_optimal", "two_intercepts", "alpha_wrong": it is feasible, but fails the KKT conditions.

        In w and b:

        - "w_sign", "w_unsigned", "w_length": it is −w, or Σαx, or a positive multiple of w.
        - "b_sign": it is −b.
        - "b_from_bounded", "b_from_zero": it was taken from a point that need not lie on the margin.
        - "rescale": w and b give the right hyperplane, on another scale.
        - "w_follows", "b_follows": it follows rightly from the student's earlier error or rounding.
        - "w_inconsistent", "b_inconsistent", "wrong": no earlier figure of the student's explains it.

        In any part:

        - "rough": it is near, but rounded too coarsely or the wrong way.
        - "missing": it was handed in empty.
    text
        What the student is told, in plain text.
    point
        The sheet's number for the point at fault, or None.

    Examples
    --------
    >>> import svmqp
    >>> svmqp.exercise(seed=7).mark(alpha="1/4, -1, 1/4").slips[0]
    Slip(kind='negative', text='Point 2: α₂ = −1, but α ≥ 0.', point=2)
    """

    kind: str
    text: str
    point: int | None = None


@public("svmqp.teaching")
@dataclass(frozen=True, repr=False)
class Marking(Document):
    """What `Exercise.mark` says of one answer. It is a `Document`, and renders in Jupyter.

    Attributes
    ----------
    correct
        Whether every part that was passed to `mark` is right, and none of them empty. It is also the truth value.
    slips
        Each `Slip`, in the order of the parts.
    feedback
        The verdict and its reasons, in plain text. It does not print the right values.
    score
        From 0 to 1, for the whole exercise. Each part that the sheet asks for has an equal share. A right part earns
        all of it. A part earns half if it is only rounded too coarsely, or follows rightly from the student's earlier
        figures, unless it is all zeros. Following counts only after a part that earned something, or an α ≠ 0 with
        Σαy = 0. Any other part, or a missing one, earns nothing. NaN if 0.2.0 saved it.

    Examples
    --------
    >>> import svmqp
    >>> marking = svmqp.exercise(seed=7).mark(alpha="1/4, 0, 1/4", w="(-1/2, 1/2)", b="1/2")
    >>> marking.correct, round(marking.score, 2), marking.slips[0].kind
    (False, 0.67, 'b_sign')
    """

    correct: bool
    slips: tuple[Slip, ...]
    feedback: str
    score: float = math.nan

    def __bool__(self) -> bool:
        return self.correct

    def __repr__(self) -> str:
        return self.feedback

    __str__ = __repr__


def normalised(text: str) -> str:
    """In lower case, with one spelling for each sign, and ASCII for full-width characters. Huge text is dropped."""
    if len(text) > _LONGEST:
        return "…"
    for spelling, usual in _KEPT_APART.items():
        text = re.sub(spelling, usual, text)
    text = "".join(map(_plain, text)).lower()
    for spelling, usual in _SPELLINGS.items():
        text = re.sub(spelling, usual, text)
    return text.strip()


def _plain(character: str) -> str:
    """Its normal form, or "?" if that would make plain digits of something else, such as ² or ②."""
    plain = unicodedata.normalize("NFKC", character)
    return "?" if re.search(r"\d", plain) and not re.match(rf"[\d₀-₉]|{_VULGAR}", character) else plain


def _quoted(cell: object) -> Verbatim:
    try:
        text = str(cell)
    except ValueError:  # Python refuses to print a huge integer
        text = "…"
    return Verbatim(text[:_LONGEST_QUOTE] + "…" * (len(text) > _LONGEST_QUOTE))


def read(given: Data, name: str, size: int | None, costs: Sequence[Data] = ()) -> list[Fraction | Decimal]:
    """`size` numbers, or any count if None, from a number, a sequence, or a text such as "w = (0, -2/3)^T".

    What is meant exactly is a Fraction, and what may have been rounded is a Decimal.
    `costs` say what C stands for in each entry.
    """

    def unlabelled(text: str, index: object = "") -> str:
        label = rf"^(?:{_NAMES.get(name, name)})(?:_?\{{?{index}\}}?)?[\^*]* ?[=≈:] ?"
        return re.sub(label, "", normalised(text))

    entries = [*given] if np.iterable(given) and not isinstance(given, str | Mapping | Set) else [given]
    if isinstance(given, str):
        text = unlabelled(given).strip("()[]{}【】 ")
        # Beside a semicolon or in a single number, a comma may be a decimal comma, so it parts nothing.
        separator = ";" if ";" in text or size == 1 else "," if "," in text else " "
        entries = text.split(separator)
    unit = "point" if name == "alpha" else "coordinate"
    if size not in (None, len(entries)):
        raise InputError(
            f"{name} is {reprlib.repr(given)}, and not a list of {size} numbers; give {size}, one for each {unit}, "
            "with any zeros."
        )
    numbers: list[Fraction | Decimal] = []
    for k, entry in enumerate(entries, 1):
        try:
            is_exact = isinstance(entry, Fraction) and abs(entry) < _LARGEST
            text = "" if is_exact else unlabelled(str(entry), k)
            if name == "alpha":
                text = re.sub(rf"c_?\{{?{k}\}}?(?![\d.])", "c", text)
            numbers.append(entry if is_exact else _chain(text, costs[k - 1] if costs else None))
        except (ValueError, ZeroDivisionError):
            place = f" for {unit} {k}" * (size != 1)
            raise InputError(
                f'{name}{place} is {reprlib.repr(entry)}, which is not a number. Write it as 2, "-1/4" or 0.25.'
            ) from None
    return numbers


def _chain(text: str, C: Fraction | None) -> Fraction | Decimal:
    """A number, which may be followed by its equal or its rounding, as in 1/3 ≈ 0.33."""
    first, *rest = (_number(side, C) for side in re.split(" ?[=≈] ?", text, maxsplit=2))
    value = np.array([Fraction(first)])
    if rest and not _Entries(rest, value).are(value):
        raise ValueError(text)
    return first


def _number(text: str, C: Fraction | None) -> Fraction | Decimal:
    def product(factors: str) -> Fraction:
        """A root has the 28 digits of a Decimal."""
        found = re.findall(rf"(√?)(-?{_DECIMAL})", factors)
        value = math.prod(Fraction(Decimal(digits).sqrt() if root else digits) for root, digits in found)
        return Fraction(value * C if C and "c" in factors else value)

    if not (found := _NUMBER.fullmatch(text)) or ("c" in text and not C):
        raise ValueError(text)
    sign, whole, top, bottom = found.groups("")
    value = int(f"{sign}1") * (int(whole or 0) + product(top) / product(bottom))
    if abs(value) > _LARGEST:
        raise ValueError(text)
    return value if bottom or top.isdigit() or not re.fullmatch(_DECIMAL, top) else Decimal(sign + top)


class _Entries:
    """The numbers handed in for α, w or b: their values, their TeX, and how far rounding may have moved each.

    A solver's zeros are small beside the `right` values, or beside 1.
    """

    def __init__(self, numbers: list[Fraction | Decimal], right: Data) -> None:
        self.values = np.array([Fraction(number) for number in numbers])
        self.written = [*map(notation.tex, self.values)]
        self.tolerances = 0 * self.values
        self.last_places = 0 * self.values
        scale = min(max(abs(right)), 1) or 1
        for k, value in enumerate(self.values):
            if isinstance(number := numbers[k], Decimal):
                last_place = Fraction(10) ** int(number.as_tuple().exponent)
                rounding = min(last_place / 2, _COARSEST, abs(value) * _ROUGHEST)
                self.written[k] = notation.decimal(value, 10)
                self.tolerances[k] = max(rounding, _FINEST * max(abs(value), scale))
                # A spreadsheet writes 1 as 1.0, which says nothing of its first place.
                self.last_places[k] = last_place if value % 1 else 0

    def match(self, values: Data, inherited: Fraction = ZERO) -> Mask:
        """Whether each is its value, rounded. `inherited` is the rounding that the values themselves carry."""
        return np.asarray(abs(self.values - values) <= self.tolerances + inherited)

    def are(self, values: Data, inherited: Fraction = ZERO) -> bool:
        return all(self.match(values, inherited))

    def are_near(self, values: Data) -> bool:
        """Whether each is its value rounded, or is within a unit of its last place and a third of the value."""
        return all(self.match(values) | (abs(self.values - values) < np.minimum(self.last_places, abs(values) / 3)))


def parts_of(problem: Margin) -> list[str]:
    """What a sheet asks for."""
    return ["alpha", *["w"] * isinstance(problem.kernel, Linear), *["b"] * problem.intercept]


class Marker:
    """It takes α, w and b in that order. Each `on_` method notes the slips in its part.

    `own` holds the student's α, or else the right one. `scores` are w·xᵢ by the student's w, or else by that α.
    `rounding` and `score_rounding` bound how far Σ|αᵢ| and each score are from what the student meant. They are 0
    for figures that were accepted, so that what follows from those is held to them as they were written.
    `is_attempt` says that the student's α is not 0 and keeps any equality constraint.
    """

    def __init__(self, language: str, problem: Margin) -> None:
        self.page = Handout(language)
        self.example = Example(problem)
        self.exact = solve_exactly(problem)
        self.optimum = self.own = Trial(self.example, np.array(self.exact.alpha))
        self.alpha = self.own.alpha
        self.scores = self.own.scores
        self.rounding = self.score_rounding = self.scale = ZERO
        self.is_attempt = False
        self.handed_in: dict[str, _Entries] = {}
        self.lines: list[Text] = []
        self.slips: list[Slip] = []

    def mark(self, answer: dict[str, object], *, in_table: bool = False) -> Marking:
        """In a table, a part that cannot be read is a slip and not an error."""
        import pandas as pd

        page = self.page
        example = self.example
        parts = parts_of(example.problem)
        checks = {
            "alpha": (self.optimum.alpha, self.on_alpha),
            "w": (example.weights(self.optimum.alpha), self.on_w),
            "b": (np.array([self.exact.b]), self.on_b),
        }
        credit = dict.fromkeys(parts, 0.0)
        for part, (right, examine) in checks.items():
            symbol = SYMBOLS[part]
            given = answer.get(part)
            if pd.isna(given) is True or (isinstance(given, str) and not given.strip()):
                if part in parts:
                    self.lines.append(page.phrase("mark.absent", symbol=symbol))
                    self.slips += [Slip("missing", plain_text(self.lines[-1]))] * (part in answer)
                continue
            C = getattr(example.exact, "C", None)
            costs = [*example.exact.costs] if C and part == "alpha" else [C] * len(right)
            try:
                numbers = read(given, part, len(right), costs)
            except ValueError:
                if not in_table:
                    raise
                self.note("unreadable", symbol=symbol, cell=_quoted(given), count=len(right))
                continue
            entries = self.handed_in[part] = _Entries(numbers, right)
            earlier = len(self.slips)
            examine(entries, right)
            kinds = {slip.kind for slip in self.slips[earlier:]}
            if not kinds:
                self.lines.append(page.phrase("mark.right", symbol=symbol))
            minor = _MINOR | _FOLLOWING if self.is_attempt or any(credit.values()) else _MINOR
            credit[part] = (kinds <= minor and any(entries.values)) / 2 if kinds else 1
        score = sum(credit[part] for part in parts) / len(parts)
        verdict = page.phrase("mark.incorrect" if self.slips else "mark.correct" if score == 1 else "mark.incomplete")
        page.write("mark.title", verdict=verdict)
        page.show(Bullets(self.lines))
        feedback = "\n- ".join(map(plain_text, [verdict, *self.lines]))
        return page.finish(Marking, correct=not self.slips, slips=tuple(self.slips), feedback=feedback, score=score)

    def note(self, kind: str, k: int | None = None, text: Text = (), **values: object) -> None:
        """A slip at point k, in the words of its kind unless `text` is given."""
        point = None if k is None else self.example.numbers[k]
        self.lines.append(text or self.page.phrase(f"mark.{kind}", point=point, **values))
        self.slips.append(Slip(kind, plain_text(self.lines[-1]), point))

    def like_theirs(self, value: Fraction, unlike: Fraction | float = math.inf) -> str:
        """A number that follows from the student's, in decimals if they are, with digits to tell it from `unlike`."""
        digits = next((n for n in range(4, 18) if notation.decimal(value, n) != notation.decimal(unlike, n)), 4)
        uses_decimals = any(any(entries.tolerances) for entries in self.handed_in.values())
        return (
            notation.decimal(value, digits)
            if uses_decimals or digits > notation.DECIMAL_DIGITS
            else notation.tex(value)
        )

    def on_alpha(self, alpha: _Entries, right: Data) -> None:
        example = self.example
        y = example.signs
        # A decimal that rounds to the right value or to C stands for it.
        meant = np.select([alpha.match(right), alpha.match(example.upper)], [right, example.upper], alpha.values)
        self.own = own = Trial(example, meant)
        self.alpha = alpha.values
        self.scores = example.scores(alpha.values)
        if alpha.are(right) or (not self.exact.alpha_is_unique and self._is_another_optimum(alpha, right)):
            return
        self.rounding = alpha.tolerances.sum()
        self.score_rounding = self.rounding * abs(example.gram).max()
        is_unbalanced = example.problem.intercept and abs(y @ meant) > self.rounding
        self.is_attempt = any(meant) and not is_unbalanced
        if alpha.are_near(right):
            self.note("rough", symbol=r"\alpha", value=alpha.written)
            return
        for violation in sorted(own.broken_bounds):
            self.note(violation.kind, violation.k, complaint(self.page, example, violation, alpha.written, ""))
        if alpha.are(y * right) or alpha.are(-y * right):
            self.note("alpha_signed")
            return
        if alpha.are(-right):
            self.note("alpha_sign")
        if any(meant > example.upper):
            self.note("lost_cap")
        if is_unbalanced:
            terms = [
                "-" * (y[k] * value < 0) + alpha.written[k].lstrip("-") for k, value in enumerate(alpha.values) if value
            ]
            working = f"{notation.add(terms)} = " * (len(terms) > 1)
            self.note("balance", total=working + self.like_theirs(y @ meant))
        elif not own.broken_bounds:
            self._not_optimal(alpha)
            if alpha.are(2 * right) or alpha.are(right / 2):
                self.note("lost_half")

    def _is_another_optimum(self, alpha: _Entries, right: Data) -> bool:
        """Whether these are the rounding of some optimal α: a feasible one with the same w and Σα as `right`.

        With α = low + width·t, those are equations in 0 ≤ t ≤ 1. Elimination in fractions settles the entries that are
        meant exactly, so the linear program's tolerance is only a share of the rounding that is allowed anyway.
        """
        example = self.example
        y = example.signs
        low = np.maximum(alpha.values - alpha.tolerances, example.zeros)
        width = np.minimum(alpha.values + alpha.tolerances, example.upper) - low
        same = np.vstack([example.gram * y, y * y, y * example.problem.intercept])
        reduced, pivots = echelon(np.c_[same * width, same @ (right - low)])
        if min(width) < 0 or len(y) in pivots:
            return False
        return bool(linprog(np.zeros(len(y)), A_eq=reduced[:, :-1], b_eq=reduced[:, -1], bounds=(0, 1)).success)

    def _not_optimal(self, alpha: _Entries) -> None:
        page = self.page
        own = self.own
        worst = max(own.misplaced, key=lambda violation: violation.size, default=None)
        if worst is None or not self.example.problem.intercept:
            self.note("alpha_wrong", value=alpha.written)
        elif worst.kind == "free":
            pair = own.intercepts[[own.free[0], worst.k]]
            one, two = map(self.like_theirs, pair, pair[::-1])
            self.note("two_intercepts", worst.k, other=self.example.numbers[own.free[0]], one=one, two=two)
        else:
            words = complaint(page, self.example, worst, alpha.written, self.like_theirs(own.margins[worst.k], 1))
            self.note(
                "not_optimal", worst.k, page.sentences(words, page.phrase("mark.basis", b=self.like_theirs(own.b)))
            )

    def on_w(self, w: _Entries, right: Data) -> None:
        points = self.example.points
        self.scores = points @ w.values
        self.score_rounding = ZERO
        if w.are(right):
            return
        self.score_rounding = max(abs(points) @ w.tolerances)
        scale = w.values @ right / (right @ right or 1)
        if scale > 0 and w.are(scale * right):
            self.scale = scale
        implied = self.example.weights(self.alpha)
        inherited = self.rounding * abs(points).max()
        if w.are(-right):
            self.note("w_sign", value=w.written)
        elif w.are(implied, inherited):
            self.note("w_follows", value=w.written)
        elif w.are_near(right):
            self.note("rough", symbol="w", value=w.written)
        elif w.are(self.alpha @ points, inherited):
            self.note("w_unsigned", value=w.written)
        elif "alpha" in self.handed_in:
            self.note("w_inconsistent", value=w.written, implied=[*map(self.like_theirs, implied, w.values)])
        elif self.scale:
            self.note("w_length", value=w.written)
        else:
            self._unexplained("w", w)

    def on_b(self, b: _Entries, _: Data) -> None:
        example = self.example
        own = self.own
        ends = np.array(self.exact.b_interval)
        right = np.clip(b.values, *ends)
        if b.are(right):
            return
        if not example.problem.intercept:
            self.note("wrong", symbol="b", value=b.written)
            return
        if self.scale and b.are(np.clip(b.values, *self.scale * ends)):
            self.note("rescale", value=b.written)
            return
        # The points that give this b, by the student's own figures or, if those are right, by the unrounded ones.
        is_source = b.match(own.intercepts + own.scores - self.scores, self.score_rounding)
        is_source |= b.match(self.optimum.intercepts) & (not self.slips)
        sources = np.where(is_source, own.categories, "")
        free, bounded, zero = (points_in(sources, category) for category in ("free", "bounded", "zero"))
        missed = np.flatnonzero((own.alpha > 0) & (own.alpha < example.upper) & (example.ridge == 0) & ~is_source)
        is_from_bounded = bounded and not free
        if is_from_bounded:
            self.note("b_from_bounded", bounded[0], value=b.written)
        if b.are(np.clip(b.values, *-ends[::-1])):
            self.note("b_sign", value=b.written)
        elif is_from_bounded:
            pass
        elif free:
            self.note("b_follows", free[0], value=b.written)
        elif zero:
            self.note("b_from_zero", zero[0], value=b.written)
        elif b.are_near(right):
            self.note("rough", symbol="b", value=b.written)
        elif len(self.handed_in) > 1 and len(missed):
            margins = example.signs * (self.scores + b.values)
            self.note("b_inconsistent", missed[0], value=b.written, margin=self.like_theirs(margins[missed[0]], 1))
        else:
            self._unexplained("b", b)

    def _unexplained(self, symbol: str, entries: _Entries) -> None:
        page = self.page
        text = page.phrase("mark.wrong", symbol=symbol, value=entries.written)
        self.note(
            "wrong", text=text if "alpha" in self.handed_in else page.sentences(text, page.phrase("mark.ask_for_alpha"))
        )
