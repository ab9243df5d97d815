"""Links: which expression in a dual's variables stands for which multiplier, or variable, of the primal.

A term f(u) has no row in a cone program, so it is written as f(s) with u = s. The multiplier of that equation is the
term's: minimising f(s) + ⟨z, u − s⟩ over s leaves ⟨z, u⟩ − f*(z). An affine expression is linked in the same way.
"""

from __future__ import annotations

import re
from collections import defaultdict
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from scipy import sparse

from svmqp.cones.answering import ConicAnswer, answer
from svmqp.cones.compiling import ConicRun, Placement, flattened, placements
from svmqp.cones.expressions import entry, parts_of, value_at, written
from svmqp.errors import InputError
from svmqp.inputs import Data, Floats, Indices
from svmqp.runtime import Budget

if TYPE_CHECKING:
    import cvxpy as cp

    from svmqp.cones.expressions import Part

Key: TypeAlias = "cp.Constraint | cp.Expression"
Multipliers: TypeAlias = "Mapping[Key, cp.Expression | float | Sequence[cp.Expression | float]]"
# The most items that a message lists. More links than this that differ only in their numbers are taken as one.
LISTED = 3
SELECTIONS = ("Variable", "index", "special_index", "reshape", "transpose")


@dataclass(frozen=True, eq=False)
class Link:
    """`sign` times the entries of `parts` is the multiplier. It prices these `rows` of the primal."""

    place: Placement
    parts: Sequence[cp.Expression]
    rows: Indices
    is_equation: bool
    sign: int = 1

    @property
    def name(self) -> str:
        return listed(map(written, self.parts))

    def value(self, run: ConicRun) -> Floats:
        return self.sign * flattened([value_at(part, run.variables) for part in self.parts])

    def told(self, row: int, value: float) -> str:
        """This value of one row of z in the user's names and signs, such as "alpha[3] = 140"."""
        position = int(np.argmax(self.place.from_z.indices == row))
        value *= self.sign * self.place.from_z.data[position]
        for part in self.parts:
            if position < part.size:
                break
            position -= part.size
        return f"{entry_of(part, position)} = {value + 0.0:.4g}"


@dataclass(frozen=True, eq=False)
class Recovery:
    """`source` is a formula for an `expression` of the primal, or the dual's constraint whose multiplier it is.

    The expression's entries are these `columns` of the primal.
    """

    expression: cp.Expression
    columns: Indices
    source: Key

    @property
    def is_formula(self) -> bool:
        return hasattr(self.source, "is_affine")

    def value(self, run: ConicRun) -> Floats:
        source = self.source
        return flattened([value_at(source, run.variables)] if self.is_formula else run._multiplier_parts(source))


class Split:
    """The primal, `solved` with a variable of its own for each expression that is a key of `given`, or inside one."""

    def __init__(self, primal: ConicAnswer, dual: cp.Problem, given: Multipliers, budget: Budget) -> None:
        import cvxpy as cp

        problem = primal.compiled.problem
        terms = {
            key: atoms_of(key) or [key]
            for key in given
            if isinstance(key, cp.Expression) and key.args and not key.is_constant()
        }
        ties: dict[Key, list[cp.Constraint]] = {atom: [] for atoms in terms.values() for atom in atoms}
        on_stand_ins = {atom: _on_stand_ins(atom, ties[atom]) for atom in ties}
        objective = replaced(problem.objective, on_stand_ins)
        constraints = {each: replaced(each, on_stand_ins) for each in problem.constraints}
        present = {part for whole in (objective, *constraints.values()) for part in parts_of(whole)}
        priced, recovered = [], []
        for key, value in given.items():
            if key in constraints:
                priced.append((key, [constraints[key]]))
            elif key in terms and {on_stand_ins[atom] for atom in terms[key]} <= present:
                priced.append((key, [tie for atom in terms[key] for tie in ties[atom]]))
            elif key in set(dual.constraints):
                parts = _parts(key, [each.shape for each in key.dual_variables], value, problem)
                recovered += [(parts[0] if len(parts) == 1 else _joined(parts), key)]
            elif key in set(problem.variables()):
                recovered += [(key, *_parts(key, [key.shape], value, dual))]
            else:
                raise InputError(
                    f"multipliers has the key {written(key) if hasattr(key, 'args') else repr(key)}, which is no "
                    "constraint, term or variable of the primal. Keep each in a variable, and use that very object "
                    "in both places."
                )
        added = [tie for each in ties.values() for tie in each]
        # Where ‖w‖² is linked, it is its stand-in that the multiplier determines.
        squared = {
            atom.args[0]: copy.args[0]
            for atom, copy in on_stand_ins.items()
            if atom.is_quadratic() and not atom.is_affine()
        }
        stand_ins = [squared[each] if each in squared else _on_stand_ins(each, added) for each, _ in recovered]
        problem = cp.Problem(objective, [*constraints.values(), *added])
        self.solved = answer(problem, primal.solver, budget, "the primal") if added else primal
        compiled = self.solved.compiled
        numbers = {variable: number for number, variable in enumerate(compiled.problem.variables())}
        self.recoveries = [
            Recovery(expression, np.flatnonzero(compiled.owners == numbers.get(stand_in)), source)
            for (expression, source), stand_in in zip(recovered, stand_ins, strict=True)
        ]

        placed = placements(compiled)
        # An entry of a term's argument that is constant, as a row's own class often is, needs no multiplier.
        is_varying = (compiled.program.A != 0).sum(axis=1) > 1
        loops = defaultdict(list)
        for key, group in priced:
            if not set(group) <= set(placed):
                raise InputError(
                    f"CVXPY reports no multiplier for {written(key)} that could be linked. "
                    "Leave it out of multipliers, or write it with <=, ==, >>, cp.SOC or cp.ExpCone."
                )
            parts = _parts(key, [shape for each in group for shape in placed[each].shapes], given[key], dual)
            place = Placement(group[0], sparse.vstack([placed[each].from_z for each in group], format="csr"))
            rows = place.rows[is_varying[place.rows] | (key not in terms)]
            link = Link(place, parts, rows, place.rows[0] < compiled.program.cones.zero)
            # The members of a loop, such as alpha[0] and alpha[1], differ only in their numbers.
            loops[re.sub(r"(?<![\w.])[\d.]+|^var\d+", "", link.name), link.is_equation].append(link)
        self.links = [link for loop in loops.values() for link in _as_one(loop)]


def atoms_of(part: Part) -> list[cp.Expression]:
    """Its outermost atoms that are not affine."""
    is_atom = hasattr(part, "is_atom_affine") and not (part.is_atom_affine() or part.is_affine())
    return [part] if is_atom else [atom for argument in part.args for atom in atoms_of(argument)]


def _on_stand_ins(part: cp.Expression, ties: list[cp.Constraint]) -> cp.Expression:
    """A copy with a new variable for each affine argument. Their equations are added to `ties`."""
    import cvxpy as cp

    if part.is_constant():
        return part
    if not part.is_affine():
        # Each entry of a maximum prices its arguments, even one that all entries share.
        is_maximum = isinstance(part, cp.maximum | cp.minimum)
        arguments = (
            each + np.zeros(part.shape) if is_maximum and each.shape != part.shape else each for each in part.args
        )
        return part.copy([_on_stand_ins(argument, ties) for argument in arguments])
    stand_in = cp.Variable(part.shape, name=f"({written(part)})")
    ties.append(part == stand_in)
    return stand_in


def replaced(part: Part, atoms: Mapping[Key, cp.Expression]) -> Part:
    """It, or a copy with other expressions in place of some."""
    if part in atoms:
        return atoms[part]
    args = [replaced(argument, atoms) for argument in part.args]
    return part if list(map(id, args)) == list(map(id, part.args)) else part.copy(args)


def _as_one(loop: list[Link]) -> list[Link]:
    if len(loop) <= LISTED:
        return loop
    place = Placement(loop[0].place.constraint, sparse.vstack([link.place.from_z for link in loop], format="csr"))
    parts = [part for link in loop for part in link.parts]
    return [Link(place, parts, np.concatenate([link.rows for link in loop]), loop[0].is_equation)]


def _parts(key: Key, shapes: list[tuple[int, ...]], given: Data, other: cp.Problem) -> list[cp.Expression]:
    """The user's expression for a key, checked. A cone, or a term of several arguments, has a part for each."""
    import cvxpy as cp

    about = f"the {'formula for' if is_formula(key) else 'multiplier of'} {written(key)}"
    parts = given if len(shapes) > 1 else [given]
    if not isinstance(parts, list | tuple) or len(parts) != len(shapes):
        raise InputError(
            f"{about} has {len(shapes)} parts, of shapes {shapes}. Give a list with an expression for each."
        )
    checked = []
    for part, shape in zip(parts, shapes, strict=True):
        try:
            part = cp.hstack(part) if isinstance(part, list | tuple) else cp.Expression.cast_to_const(part)
        except (TypeError, ValueError):
            raise InputError(f"{about} must be a CVXPY expression, but it is {part!r}.") from None
        if not (part.is_affine() or is_formula(key)):
            raise InputError(
                f"{about} must be affine, but {written(part)} is not. "
                "Leave it out, or give it a variable, as with α and α* in place of their difference."
            )
        if strangers := set(part.variables()) - set(other.variables()):
            raise InputError(f"{about} uses {strangers.pop().name()}, which is not a variable of the other problem.")
        # CVXPY flattens the matrix in a Frobenius norm.
        is_flattened = shape == (part.size,) and "reshape" in (type(each).__name__ for each in parts_of(key))
        if not is_flattened and [side for side in part.shape if side != 1] != [side for side in shape if side != 1]:
            raise InputError(f"{about} has shape {shape}, but {written(part)} has shape {part.shape}.")
        checked.append(part)
    return checked


def listed(items: Iterable[str]) -> str:
    first = [*islice(items, LISTED + 1)]
    return ", ".join(first[:LISTED] + ["…"] * (len(first) > LISTED))


def is_formula(key: object) -> bool:
    """Whether this key's value is a formula for it, and not its multiplier."""
    return type(key).__name__ == "Variable"


def is_selection(expression: cp.Expression) -> bool:
    """Whether it only picks entries of one variable."""
    return all(type(part).__name__ in SELECTIONS for part in parts_of(expression))


def entry_of(expression: cp.Expression, position: int) -> str:
    """One entry, by its position in column-major order. That of alpha[mask] is named as an entry of alpha."""
    if is_selection(expression):
        (variable,) = expression.variables()
        position = int(flattened([value_at(expression, {variable.id: np.arange(variable.size)})])[position])
        expression = variable
    is_bracketed = expression.args and expression.size > 1
    return entry(f"({written(expression)})" if is_bracketed else written(expression), expression.shape, position)


def _joined(parts: Sequence[cp.Expression]) -> cp.Expression:
    import cvxpy as cp

    return cp.hstack([cp.vec(part, order="F") for part in parts])


def linked_entries(links: list[Link], rows: Indices) -> cp.Expression:
    """These rows of z, as a CVXPY vector."""
    to_z = sparse.hstack([link.sign * link.place.to_z for link in links], format="csr")[rows]
    return to_z @ _joined([part for link in links for part in link.parts])
