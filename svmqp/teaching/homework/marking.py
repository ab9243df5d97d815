"""Mark an answer, and explain each error from the student's own figures."""

from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from typing import Any

import numpy as np

from svmqp.errors import InputError
from svmqp.migration import public
from svmqp.pipeline import solve_exactly
from svmqp.teaching import notation
from svmqp.teaching.blocks import Bullets, Text
from svmqp.teaching.document import Document
from svmqp.teaching.homework.entries import FEWEST_PLACES, Entry, read_entries, read_entry
from svmqp.teaching.markup import plain
from svmqp.teaching.phrases import Value, Wording
from svmqp.teaching.worked.example import Example, Margin, Numbers
from svmqp.teaching.worked.guessing import complaint
from svmqp.teaching.worked.trial import Trial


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


@dataclass(frozen=True)
class _Remark:
    kind: str
    text: Text
    point: int | None = None


def mark(problem: Margin, say: Wording, alpha: Any, w: Any, b: Any) -> Marking:
    example = Example(problem)
    if alpha is None and w is None and b is None:
        raise InputError('there is nothing to mark. Give alpha, w or b, as in mark(alpha=["1/4", 0, 0.25], b=-2).')
    if w is not None and not example.is_linear:
        raise InputError(f"with {problem.kernel!r}, w lies in feature space and is not asked for. Give alpha and b.")
    script = _Script(
        Trial.of(example, solve_exactly(problem)),
        say,
        alpha=[] if alpha is None else read_entries(alpha, "alpha", problem.size, "point"),
        w=[] if w is None else read_entries(w, "w", problem.X.shape[1], "coordinate"),
        b=[] if b is None else [read_entry(b, "b")],
    )
    parts = {r"\alpha": (script.alpha, script.on_alpha), "w": (script.w, script.on_w), "b": (script.b, script.on_b)}
    remarks, lines = [], []
    for symbol, (entries, examine) in parts.items():
        if entries:
            remarks += (found := list(examine()))
            lines += [remark.text for remark in found] or [say.phrase("mark.right", symbol=symbol)]
        elif symbol != "w" or example.is_linear:
            lines.append(say.phrase("mark.absent", symbol=symbol))
    verdict = "mark.incorrect" if remarks else "mark.correct"
    return Marking.of(
        [*say.passage("mark.title", verdict=say.phrase(verdict)), Bullets(tuple(lines))],
        say.language,
        correct=not remarks,
        slips=tuple(Slip(remark.kind, plain.text(remark.text), remark.point) for remark in remarks),
        feedback="\n- ".join(map(plain.text, [say.phrase(verdict), *lines])),
    )


@dataclass(frozen=True)
class _Script:
    """What was handed in, beside the optimum. A part that was not handed in has no entries."""

    optimum: Trial
    say: Wording
    alpha: list[Entry]
    w: list[Entry]
    b: list[Entry]

    @property
    def example(self) -> Example:
        return self.optimum.example

    @property
    def own_alpha(self) -> Numbers:
        """The student's α, or else the right one. A decimal that rounds to the right value or to C stands for it."""
        if not self.alpha:
            return self.optimum.alpha
        return tuple(
            next((value for value in (right, cap) if value < np.inf and entry.agrees(value)), entry.value)
            for entry, right, cap in zip(self.alpha, self.optimum.alpha, self.example.upper, strict=True)
        )

    @property
    def rounding(self) -> Numbers:
        """How far each of `own_alpha` may be from what the student meant."""
        return tuple(
            Fraction(0) if entry.agrees(right) else entry.tolerance
            for entry, right in zip(self.alpha, self.optimum.alpha, strict=False)
        )

    def remark(self, kind: str, k: int | None = None, **values: Value) -> _Remark:
        point = None if k is None else self.example.numbers[k]
        return _Remark(kind, self.say.phrase(f"mark.{kind}", point=point or 0, places=FEWEST_PLACES, **values), point)

    def on_alpha(self) -> Iterator[_Remark]:
        example, right, trial = self.example, self.optimum.alpha, Trial(self.example, self.own_alpha)
        if _agree(self.alpha, right):
            return
        if _are_rough(self.alpha, right):
            yield self.remark("rough", symbol=r"\alpha", value=_written(self.alpha))
            return
        shown = [entry.tex for entry in self.alpha]
        for violation in sorted(trial.broken_bounds, key=lambda violation: violation.k):
            yield _Remark(violation.kind, complaint(trial, violation, shown, self.say), example.numbers[violation.k])
        if any(_agree(self.alpha, sign * example.signed(right)) for sign in (1, -1)):
            yield self.remark("alpha_signed")
            return
        if _agree(self.alpha, [-value for value in right]):
            yield self.remark("alpha_sign")
        if any(violation.kind == "above_cap" for violation in trial.broken_bounds):
            yield self.remark("lost_cap")
        if abs(balance := example.balance(trial.alpha)) > sum(self.rounding):
            terms = [_times(sign, entry) for sign, entry in zip(example.signs, self.alpha, strict=True) if entry.value]
            yield self.remark("balance", terms=notation.add(terms), total=_like(self.alpha, balance))
        elif not trial.broken_bounds:
            yield from self._not_optimal(trial)

    def _not_optimal(self, trial: Trial) -> Iterator[_Remark]:
        example, shown = self.example, [entry.tex for entry in self.alpha]
        worst = max(trial.misplaced, key=lambda violation: violation.size, default=None)
        if worst is None:
            yield self.remark("alpha_wrong", value=_written(self.alpha))
        elif worst.k in trial.free:
            first, second = (_like(self.alpha, trial.tight_intercept(k)) for k in (trial.free[0], worst.k))
            yield self.remark("two_intercepts", worst.k, other=example.numbers[trial.free[0]], one=first, two=second)
        else:
            words = complaint(trial, worst, shown, self.say, _like(self.alpha, trial.margins[worst.k]))
            basis = self.say.phrase("mark.basis", b=_like(self.alpha, trial.b))
            yield _Remark("not_optimal", self.say.sentences([words, basis]), example.numbers[worst.k])
        if any(_agree(self.alpha, [factor * value for value in self.optimum.alpha]) for factor in (2, Fraction(1, 2))):
            yield self.remark("lost_half")

    def on_w(self) -> Iterator[_Remark]:
        example, written = self.example, _written(self.w)
        right, implied = example.weights(self.optimum.alpha), example.weights(self.own_alpha)
        inherited = sum(self.rounding, Fraction(0)) * max(abs(x) for point in example.points for x in point)
        if _agree(self.w, right):
            return
        if _are_rough(self.w, right):
            yield self.remark("rough", symbol="w", value=written)
        elif _agree(self.w, [-value for value in right]):
            yield self.remark("w_sign", value=written)
        elif self.alpha and _agree(self.w, implied, inherited):
            yield self.remark("w_follows", value=written)
        elif _agree(self.w, example.weights(example.signed(self.own_alpha).tolist()), inherited):
            yield self.remark("w_unsigned", value=written)
        elif self.alpha:
            theirs = notation.bracket(r",\ ".join(_like(self.alpha, value) for value in implied))
            yield self.remark("w_inconsistent", value=written, implied=theirs)
        else:
            yield self._unexplained("w", written)

    def on_b(self) -> Iterator[_Remark]:
        (entry,), example, trial = self.b, self.example, Trial(self.example, self.own_alpha)
        if entry.agrees(self.optimum.b):
            return
        scores, inherited = self._own_scores(trial)
        sources = [k for k in example.indices if entry.agrees(example.signs[k] - scores[k], inherited)]
        free, bounded, zero = ([k for k in sources if trial.categories[k] == c] for c in ("free", "bounded", "zero"))
        on_margin = [k for k in trial.free if 0 < trial.alpha[k] < example.upper[k]]
        found = [self.remark("b_from_bounded", k, value=entry.tex) for k in bounded[:1] if not free]
        found += [self.remark("b_sign", value=entry.tex)] * entry.agrees(-self.optimum.b)
        if found:
            yield from found
        elif free and (scores, trial.free) != (self.optimum.scores, self.optimum.free):
            yield self.remark("b_follows", free[0], value=entry.tex)
        elif zero:
            yield self.remark("b_from_zero", zero[0], value=entry.tex)
        elif entry.is_too_rough_for(self.optimum.b):
            yield self.remark("rough", symbol="b", value=entry.tex)
        elif (self.alpha or self.w) and (missed := [k for k in on_margin if k not in free]):
            margin = _like([*self.alpha, *self.w, entry], example.signs[missed[0]] * (scores[missed[0]] + entry.value))
            yield self.remark("b_inconsistent", missed[0], value=entry.tex, margin=margin)
        else:
            yield self._unexplained("b", entry.tex)

    def _unexplained(self, symbol: str, value: str) -> _Remark:
        request = [] if self.alpha else [self.say.phrase("mark.ask_for_alpha")]
        return _Remark(
            "wrong", self.say.sentences([self.say.phrase("mark.wrong", symbol=symbol, value=value), *request])
        )

    def _own_scores(self, trial: Trial) -> tuple[Numbers, Fraction]:
        """w·xᵢ by the student's w, or else by their α, and the rounding that it inherits."""
        example = self.example
        if not self.w:
            return trial.scores, sum(self.rounding, Fraction(0)) * np.abs(example.gram).max()
        if _agree(self.w, example.weights(self.optimum.alpha)):
            return self.optimum.scores, Fraction(0)
        points = np.array(example.points, dtype=object)
        return tuple(points @ [e.value for e in self.w]), max(np.abs(points) @ [e.tolerance for e in self.w])


def _agree(entries: list[Entry], values: Iterable[Fraction], inherited: Fraction = Fraction(0)) -> bool:
    return all(entry.agrees(value, inherited) for entry, value in zip(entries, values, strict=True))


def _are_rough(entries: list[Entry], values: Numbers) -> bool:
    return all(
        e.agrees(value) or (value and e.is_too_rough_for(value)) for e, value in zip(entries, values, strict=True)
    )


def _written(entries: list[Entry]) -> str:
    return notation.bracket(r",\ ".join(entry.tex for entry in entries))


def _like(entries: list[Entry], value: Fraction) -> str:
    """A number that follows from some entries, in decimals if they are."""
    return notation.decimal(float(value), 4) if any(entry.places for entry in entries) else notation.number(value)


def _times(sign: int, entry: Entry) -> str:
    return entry.tex if sign > 0 else entry.tex[1:] if entry.value < 0 else f"-{entry.tex}"
