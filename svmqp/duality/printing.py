"""Expressions, constraints and problems as a person would write them, in text or in LaTeX."""

from __future__ import annotations

from collections.abc import Callable, Sequence

import cvxpy as cp
import numpy as np

from svmqp.cones.expressions import parts_of
from svmqp.duality.entries import Entries
from svmqp.duality.letters import is_uniform, kind
from svmqp.duality.notation import Letter, labelled
from svmqp.duality.subscripts import WHOLE, At, Axis
from svmqp.duality.typesetting import Place, Sum, alone

# What a variable's attribute says of it.
ATTRIBUTES: dict[str, Callable[[cp.Variable], cp.Constraint]] = {
    "nonneg": lambda x: x >= 0,
    "pos": lambda x: x >= 0,
    "nonpos": lambda x: x <= 0,
    "neg": lambda x: x <= 0,
    "PSD": lambda x: x >> 0,
    "NSD": lambda x: -x >> 0,
    "symmetric": lambda x: x == x.T,
}
# The most positions that the legend lists one by one.
LISTED = 6
SIZES = (
    ("{} is a given number", "{} is given, with {} entries"),
    ("{} is a variable", "{} is a variable with {} entries"),
)


class Printer(Entries):
    """`Printer(letters, notation)` writes the formulas of one page."""

    def symbol(self, leaf: cp.Expression) -> str:
        return self.notation.letter(self.letters.letter(leaf))

    def expression(self, e: cp.Expression) -> str:
        """An array is written by its entry, or whole if it lies in the space of the features."""
        is_whole = e.ndim == 1 and self.letters.has_features(e)
        return self._everywhere(e.shape, [is_whole], lambda at: self._text(e, at))[0]

    def lines(self, e: cp.Expression) -> list[str]:
        return self.notation.broken(self.expression(e))

    def relation(self, *chain: cp.Expression | float | str) -> str:
        """Such as `relation(0, "<=", alpha, "<=", C)`. The signs are =, <=, >= and >>."""
        sides = [cp.Expression.cast_to_const(side) for side in chain[::2]]
        signs = [*(f" {self.form(str(sign))} " for sign in chain[1::2]), ""]
        shape = np.broadcast_shapes(*(side.shape for side in sides))
        is_whole = ">>" in chain[1::2] or (
            set(chain[1::2]) == {"="}
            and shape[:1] == (self.letters.width,)
            and any(map(self.letters.has_features, sides))
        )

        def written(at: At) -> str:
            return "".join(self._text(side, at) + sign for side, sign in zip(sides, signs, strict=True))

        text, indices = self._everywhere(shape, [is_whole, is_whole and len(set(shape)) == 1], written)
        return self.form("for all", text, ", ".join(indices)) if indices else text

    def constraint(self, constraint: cp.Constraint) -> str:
        match kind(constraint), constraint.args:
            case "inequality", [low, high]:
                # CVXPY turns a ≥ b around.
                return (
                    self.relation(high, ">=", low) if _weight(high) > _weight(low) else self.relation(low, "<=", high)
                )
            case "equality", [left, right]:
                return self.relation(left, "=", right)
            case (("zero" | "nonneg" | "nonpos" | "psd") as name, [u]):
                return self.relation(u, {"zero": "=", "nonneg": ">=", "nonpos": "<=", "psd": ">>"}[name], 0)
            case "soc", [t, u]:
                return self.relation(cp.norm(u, 2, axis=constraint.axis if u.ndim == 2 else None), "<=", t)
            case "expcone", [x, y, z]:
                return self.relation(x + cp.rel_entr(y, z), "<=", 0)
        arguments = [*constraint.args, *(part for part in constraint.get_data() if isinstance(part, cp.Expression))]
        listed = ", ".join(self._written(self._whole(part)) for part in arguments)
        return self.form("member", listed, self.notation.word(type(constraint).__name__))

    def constraints(self, constraints: Sequence[cp.Constraint]) -> list[str]:
        """A line for each, except that a lower and an upper bound on the same thing share one."""
        lines = []
        waiting = list(constraints)
        while waiting:
            first = waiting.pop(0)
            for position, second in enumerate(waiting):
                if chain := self._joined(first, second) or self._joined(second, first):
                    lines.append(self.relation(*chain))
                    del waiting[position]
                    break
            else:
                lines.append(self.constraint(first))
        return lines

    def _joined(self, lower: cp.Constraint, upper: cp.Constraint) -> list[cp.Expression | str]:
        if kind(lower) == kind(upper) == "inequality" and lower.args[0].is_constant():
            (low, middle), (same, high) = lower.args, upper.args
            if middle is same or (middle.shape == same.shape and self._whole(middle) == self._whole(same)):
                return [low, "<=", middle, "<=", high] if middle.variables() else []
        return []

    def rows(self, problem: cp.Problem) -> list[tuple[str, str]]:
        """Each line of a problem, with its label."""
        sense = "minimise" if isinstance(problem.objective, cp.Minimize) else "maximise"
        implied = [bound for variable in problem.variables() for bound in _implied(variable)]
        objective = labelled(sense, self.lines(problem.objective.expr))
        return objective + labelled("subject to", self.constraints(problem.constraints + implied))

    def legend(self) -> list[str]:
        return [self.notation.prose(str(sentence), *formulas) for sentence, *formulas in self.notes()]

    def notes(self) -> list[tuple[object, ...]]:
        """What each letter is that was written so far, and that the user did not give: a sentence and its formulas."""
        notes: list[tuple[object, ...]] = []
        shown = [leaf for leaf, letter in self.letters._letters.items() if letter in self._shown]
        for leaf in shown:
            if leaf in self.letters.fresh:
                size = self.form("shape", *leaf.shape) if leaf.ndim == 2 else leaf.size
                notes.append((SIZES[bool(leaf.variables())][leaf.size > 1], self.symbol(leaf), size))
            elif kind(leaf) == "constant" and is_uniform(leaf.value):
                notes.append(("{}", f"{self.symbol(leaf)} = {self.expression(cp.Constant(leaf.value.max()))}"))
        for matrix in self._row_letters.values():
            notes.append(("{} is row {} of {}", self._text(matrix, (Axis("i"), WHOLE)), "i", self.symbol(matrix)))
        return notes + [self._subset(letter) for letter in self.letters.subsets if letter in self._shown]

    def _subset(self, letter: Letter) -> tuple[object, ...]:
        name = self.notation.letter(letter)
        rows = self.letters.subsets[letter]
        for _, y, members in self.letters.classes():
            if np.array_equal(rows, members):
                sign = self.expression(cp.Constant(y.value[rows[0]]))
                return "{} holds the {} with {}", name, "i", f"{self._text(y, (Axis('i'),))} = {sign}"
        if len(rows) <= LISTED:
            return "{}", f"{name} = ({', '.join(map(str, rows))})"
        if (np.diff(rows) == 1).all():
            return "{}", f"{name} = {self.form('range', rows[0], rows[-1])}"
        return "{} lists {} positions", name, len(rows)

    def _everywhere(
        self, shape: tuple[int, ...], wholes: list[bool], write: Callable[[At], str]
    ) -> tuple[str, list[str]]:
        """What `write` gives at a general place in an array, and the indices of that place."""
        indices = [""] * len(shape)

        def deeper(at: At) -> Sum:
            k = len(at)
            if k == len(shape):
                return alone(write(at), Place.BRACKETS)
            if any(wholes[k : k + 1]) and shape[k] > 1:
                return deeper((*at, WHOLE))
            terms, indices[k] = self._for_each(shape[k], lambda axis: deeper((*at, axis)))
            return terms

        return self._written(deeper(())), list(filter(None, indices))


def _weight(side: cp.Expression) -> tuple[bool, bool]:
    """The side with the variables, or else with the data, is read first."""
    matrices = (part for part in parts_of(side) if part.ndim == 2 and min(part.shape) > 1)
    return not side.is_constant(), any(part.is_constant() for part in matrices)


def _implied(variable: cp.Variable) -> list[cp.Constraint]:
    implied = [say(variable) for name, say in ATTRIBUTES.items() if variable.attributes[name]]
    low, high = (cp.Expression.cast_to_const(end) for end in variable.bounds or (-np.inf, np.inf))
    return implied + [a <= b for a, b, end in ((low, variable, low), (variable, high, high)) if _is_bound(end)]


def _is_bound(end: cp.Expression) -> bool:
    return end.value is None or bool(np.isfinite(end.value).any())
