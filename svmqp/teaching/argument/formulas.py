"""The formulas of a written formulation's handout, in TeX that holds no English."""

import re
from collections.abc import Iterable
from itertools import dropwhile

import cvxpy as cp
from cvxpy.atoms.atom import Atom

from svmqp.cones.expressions import parts_of
from svmqp.duality.algebra import Sum, is_square
from svmqp.duality.conjugates import _hinged
from svmqp.duality.letters import Letters, kind
from svmqp.duality.notation import LATEX
from svmqp.duality.printing import Printer
from svmqp.duality.steps import Condition, Multiplier

# By the atoms of a term, from the outside in: the term as a maximum, and where that is attained.
_ANY = r"t \, h(u) &= \sup_{z} \; \bigl(\langle z, u \rangle - t \, h^*(z / t)\bigr)", r"z \in t \, \partial h(u)"
_IDENTITIES = {
    "hinge": (
        r"t \max(0, u) &= \max_{0 \le z \le t} \; z u",
        r"u < 0 \Rightarrow z = 0, \qquad u > 0 \Rightarrow z = t",
    ),
    "abs": (r"t \lvert u \rvert &= \max_{\lvert z \rvert \le t} \; z u", r"z u = t \lvert u \rvert"),
    "hinge abs": (
        r"t \max(0, \lvert u \rvert - r) &= \max_{\lvert z \rvert \le t} \; (z u - r \lvert z \rvert), \quad r \ge 0",
        r"\lvert u \rvert < r \Rightarrow z = 0, \qquad \lvert u \rvert > r \Rightarrow \lvert z \rvert = t,"
        r" \qquad z u \ge 0",
    ),
    "norm1": (
        r"t \lVert u \rVert_1 &= \max_{\lVert z \rVert_\infty \le t} \; \langle z, u \rangle",
        r"\lvert z_j \rvert < t \Rightarrow u_j = 0, \qquad z_j u_j \ge 0",
    ),
    "pnorm": (
        r"t \lVert u \rVert_p &= \max_{\lVert z \rVert_q \le t} \; \langle z, u \rangle, \quad 1/p + 1/q = 1",
        r"\langle z, u \rangle = t \lVert u \rVert_p",
    ),
    "square": (r"t \, u^2 &= \max_{z} \; \bigl(z u - z^2 / (4 t)\bigr)", r"z = 2 t u"),
    "square hinge": (r"t \max(0, u)^2 &= \max_{z \ge 0} \; \bigl(z u - z^2 / (4 t)\bigr)", r"z = 2 t \max(0, u)"),
    "quadform": (r"t \, u^\top Q u &= \max_{z} \; t \, (2 z^\top Q u - z^\top Q z)", r"Q z = Q u"),
}


class Formulas(Printer):
    def __init__(self, letters: Letters) -> None:
        super().__init__(letters, LATEX)
        self.form = lambda *form: re.sub(r"( \\quad)? ?\\text\{(for )?all \}", _for_all, LATEX.form(*form))

    def ordered(self, variables: Iterable[cp.Variable]) -> list[cp.Variable]:
        """As in w, b, ξ."""
        return sorted(variables, key=lambda x: (not self.letters.has_features(x), x.size > 1))

    def program(self, problem: cp.Problem, variables: Iterable[cp.Variable]) -> list[str]:
        letters = r",\, ".join(map(self.symbol, variables))
        goal = "min" if isinstance(problem.objective, cp.Minimize) else "max"
        first, *rest = self.lines(problem.objective.expr)
        limits = aligned(self.limits(problem))
        limits[:1] = [rf"\text{{s.t.}} \quad {line}" for line in limits[:1]]
        return [rf"\{goal}_{{{letters}}} \quad & {first}", *(f"& {line}" for line in rest), *limits]

    def limits(self, problem: cp.Problem) -> list[str]:
        """Its constraints, with what its variables' attributes say."""
        return [line for _, line in dropwhile(lambda row: row[0] != "subject to", self.rows(problem))]

    def part(self, part: cp.Expression | cp.Constraint) -> str:
        return at_one_entry(self.constraint(part)) if isinstance(part, cp.Constraint) else self.expression(part)

    def source(self, multiplier: Multiplier) -> str:
        """Of a term whose argument is stacked from pieces, a multiplier knows only its own piece."""
        source = multiplier.source
        is_piece = isinstance(source, cp.Expression) and source.is_affine()
        return rf"h(\dots, {self.part(source)}, \dots)" if is_piece else self.part(source)

    def equation(self, left: str, right: cp.Expression) -> list[str]:
        first, *rest = self.lines(right)
        return [f"{left} &= {first}", *(f"& {line}" for line in rest)]

    def equations(self, pairs: Iterable[tuple[cp.Expression, cp.Expression]]) -> list[str]:
        return [self.relation(left, "=", right) for left, right in pairs]


def _for_all(words: re.Match[str]) -> str:
    return r", \quad \forall " if words[1] else r" \forall "


def aligned(lines: Iterable[str]) -> list[str]:
    return [f"& {piece}" for line in lines for piece in LATEX.broken(line)]


def at_one_entry(formula: str) -> str:
    """Without its "for all i". A set that i must lie in stays."""
    return re.sub(r", \\quad \\forall [a-z, ]+$", "", formula).replace(r"\quad \forall ", r"\ ")


def identity(multiplier: Multiplier) -> tuple[str, str]:
    inside = set(parts_of(multiplier.inner))
    parts = (part for part in parts_of(multiplier.source) if isinstance(part, Atom) and part not in inside)
    names = (_name(atom) for atom in parts if not (atom.is_atom_affine() or atom.is_constant()))
    return _IDENTITIES.get(" ".join(names), _ANY)


def _name(atom: cp.Expression) -> str:
    if is_square(atom) or (isinstance(atom, cp.quad_over_lin) and atom.args[1].is_constant()):
        return "square"
    return kind(atom) if _hinged(atom) is None else "hinge"


def without_sign(e: cp.Expression) -> cp.Expression:
    """Its negative, if all its terms are negative."""
    terms = Sum.of(e)
    return (-terms).expression() if all(c < 0 for c, _ in terms) else e


def inner(x: cp.Variable, e: cp.Expression) -> cp.Expression:
    size = without_sign(e)
    product = x @ size if x.ndim == 1 and x.shape == e.shape else cp.sum(cp.multiply(x, size))
    return product if size is e else -product


def square(condition: Condition) -> cp.Expression:
    t: cp.Expression = condition.curvature
    x = condition.variable
    return cp.sum(cp.multiply(t, cp.square(x))) if t.shape else t * cp.sum_squares(x)
