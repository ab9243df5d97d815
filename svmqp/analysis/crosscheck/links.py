"""Links: which expression in a dual's variables stands for the multiplier of which primal constraint."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from svmqp.cones.compiling import Compiled, ConicRun
from svmqp.cones.expressions import value_at
from svmqp.cones.multipliers import Placement, flattened, placements
from svmqp.cones.naming import entry, written
from svmqp.errors import InputError
from svmqp.inputs import Floats, Mask


@dataclass(frozen=True, eq=False)
class Link:
    """`parts` has one expression or, for a cone, one for each of its arguments."""

    place: Placement
    parts: tuple[Any, ...]

    @property
    def name(self) -> str:
        return ", ".join(map(written, self.parts))

    def entry_name(self, position: int) -> str:
        for part in self.parts:
            if position < part.size:
                break
            position -= part.size
        is_bare = type(part).__name__ in ("Variable", "index") or part.size == 1
        return entry(written(part) if is_bare else f"({written(part)})", part.shape, position)

    def value(self, run: ConicRun) -> Floats:
        return flattened([value_at(part, run.variables) for part in self.parts])


@dataclass(frozen=True, eq=False)
class Links:
    """Links to the constraints of one problem. Here z has an entry for each of its linked rows only."""

    compiled: Compiled
    each: tuple[Link, ...]

    @classmethod
    def of(cls, compiled: Compiled, other: Any, given: Mapping[Any, Any]) -> Links:
        """`given` maps constraints of `compiled` to expressions in the variables of the cvxpy.Problem `other`."""
        placed = placements(compiled)
        for constraint in given:
            if constraint not in placed:
                raise InputError(
                    f"CVXPY reports no multiplier for {written(constraint)} that could be linked. "
                    "Leave it out of multipliers, or write it with <=, ==, >>, cp.SOC or cp.ExpCone."
                )
        return cls(compiled, tuple(Link(placed[key], _parts(placed[key], other, given[key])) for key in given))

    @cached_property
    def rows(self) -> Mask:
        rows = np.zeros(len(self.compiled.program.b), bool)
        for link in self.each:
            rows[link.place.rows] = True
        return rows

    @cached_property
    def owners(self) -> Any:
        """For each entry of z, the position of its link."""
        owners = np.zeros(len(self.rows), np.intp)
        for number, link in enumerate(self.each):
            owners[link.place.rows] = number
        return owners[self.rows]

    @cached_property
    def expression(self) -> Any:
        """z, as a CVXPY vector."""
        import cvxpy as cp

        to_z = sparse.hstack([link.place.to_z for link in self.each], format="csr")[np.flatnonzero(self.rows)]
        return to_z @ cp.hstack([cp.vec(part, order="F") for link in self.each for part in link.parts])

    def is_equation(self, link: Link) -> bool:
        return bool(link.place.rows[0] < self.compiled.program.cones.zero)

    def multiplier(self, link: Link, z: Floats) -> Floats:
        return np.asarray(link.place.from_z[:, np.flatnonzero(self.rows)] @ z)

    def told(self, z: Floats, places: Any, signs: Floats) -> str:
        """Some entries of z in the user's names and signs, such as "alpha[3] = 140"."""
        texts = []
        for place in places:
            link = self.each[self.owners[place]]
            position = int(np.argmax(link.place.from_z.indices == np.flatnonzero(self.rows)[place]))
            texts.append(f"{link.entry_name(position)} = {self.multiplier(link, signs * z)[position] + 0.0:.4g}")
        return ", ".join(texts)


def _parts(place: Placement, other: Any, given: Any) -> tuple[Any, ...]:
    """The user's expression for a multiplier, checked, and in the multiplier's own shapes."""
    import cvxpy as cp

    about, shapes = f"the multiplier of {written(place.constraint)}", place.shapes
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
        if part.size == 1 < np.prod(shape) and part.is_constant():
            part = cp.Constant(np.full(shape, part.value))
        if [side for side in part.shape if side != 1] != [side for side in shape if side != 1]:
            raise InputError(f"{about} has shape {shape}, but {written(part)} has shape {part.shape}.")
        checked.append(part)
    return tuple(checked)
