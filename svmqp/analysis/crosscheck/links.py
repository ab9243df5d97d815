"""Links: which expression in a dual's variables stands for the multiplier of which primal constraint."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

import numpy as np
from scipy import sparse

from svmqp.cones.compiling import Compiled, ConicRun, Placement, flattened, placements
from svmqp.cones.expressions import entry, value_at, written
from svmqp.errors import InputError
from svmqp.inputs import Data, Floats, Indices

if TYPE_CHECKING:
    import cvxpy as cp

Multipliers: TypeAlias = "Mapping[cp.Constraint, cp.Expression | float | Sequence[cp.Expression | float]]"


@dataclass(frozen=True, eq=False)
class Link:
    """`parts` has one expression or, for a cone, one for each of its arguments. `sign` times it is the multiplier."""

    place: Placement
    parts: Sequence[cp.Expression]
    sign: int = 1

    @property
    def name(self) -> str:
        return ", ".join(map(written, self.parts))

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
        is_bare = type(part).__name__ in ("Variable", "index") or part.size == 1
        name = entry(written(part) if is_bare else f"({written(part)})", part.shape, position)
        return f"{name} = {value + 0.0:.4g}"


def is_equation(compiled: Compiled, link: Link) -> bool:
    return bool(link.place.rows[0] < compiled.program.cones.zero)


def linked_entries(links: list[Link], rows: Indices) -> cp.Expression:
    """These rows of z, as a CVXPY vector."""
    import cvxpy as cp

    to_z = sparse.hstack([link.sign * link.place.to_z for link in links], format="csr")[rows]
    return to_z @ cp.hstack([cp.vec(part, order="F") for link in links for part in link.parts])


def links_of(compiled: Compiled, other: cp.Problem, given: Multipliers) -> list[Link]:
    """Those of `given` that map a constraint of `compiled` to expressions in the variables of `other`."""
    placed = placements(compiled)
    if unplaced := [key for key in compiled.problem.constraints if key in given and key not in placed]:
        raise InputError(
            f"CVXPY reports no multiplier for {written(unplaced[0])} that could be linked. "
            "Leave it out of multipliers, or write it with <=, ==, >>, cp.SOC or cp.ExpCone."
        )
    return [Link(placed[key], _parts(placed[key], other, given[key])) for key in given if key in placed]


def _parts(place: Placement, other: cp.Problem, given: Data) -> list[cp.Expression]:
    """The user's expression for a multiplier, checked, and in the multiplier's own shapes."""
    import cvxpy as cp

    about = f"the multiplier of {written(place.constraint)}"
    shapes = place.shapes
    parts = given if len(shapes) > 1 else [given]
    if not isinstance(parts, list | tuple) or len(parts) != len(shapes):
        raise InputError(
            f"{about} has {len(shapes)} parts, of shapes {shapes}. Give a list with an expression for each."
        )
    known = {variable.id for variable in other.variables()}
    checked = []
    for part, shape in zip(parts, shapes, strict=True):
        try:
            part = cp.hstack(part) if isinstance(part, list | tuple) else cp.Expression.cast_to_const(part)
        except (TypeError, ValueError):
            raise InputError(f"{about} must be a CVXPY expression, but it is {part!r}.") from None
        if not part.is_affine():
            raise InputError(
                f"{about} must be affine, but {written(part)} is not. "
                "Leave it out, or give it a variable, as with α and α* in place of their difference."
            )
        if strangers := [variable.name() for variable in part.variables() if variable.id not in known]:
            raise InputError(f"{about} uses {strangers[0]}, which is not a variable of the other problem.")
        if [side for side in part.shape if side != 1] != [side for side in shape if side != 1]:
            raise InputError(f"{about} has shape {shape}, but {written(part)} has shape {part.shape}.")
        checked.append(part)
    return checked
