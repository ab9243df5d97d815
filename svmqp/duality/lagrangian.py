"""The Lagrangian of a convex problem, by one pass down its expression tree.

Every convex atom is a maximum of affine functions: t·f(u) = max over z of ⟨z, u⟩ − t·f*(z/t). So a weight t passes
from the root to the leaves, as in reverse-mode differentiation, and each atom on the way gets a multiplier z. What
arrives at a variable is its coefficient. Only a square of a variable stays as it is, to be minimised.
"""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Hashable
from operator import add
from typing import TYPE_CHECKING

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.affine_atom import AffAtom
from cvxpy.constraints import PSD, Equality, Inequality
from cvxpy.constraints.cones import Cone
from cvxpy.reductions.dcp2cone.canonicalizers import CANON_METHODS

from svmqp.cones.expressions import _unrounded, shaped, written
from svmqp.duality import conjugates, costs
from svmqp.duality.adjoints import adjoint, entries, reduced, scattered
from svmqp.duality.algebra import ONE, Sum, data_sign, is_tied, number, reshaped, transposed
from svmqp.duality.steps import Multiplier, Origin
from svmqp.errors import InputError
from svmqp.inputs import Mask

if TYPE_CHECKING:
    from svmqp.cones.expressions import Part
    from svmqp.duality.algebra import Shape, Term
    from svmqp.duality.conjugates import Conjugate

ENTRIES = conjugates.ENTRIES | costs.ENTRIES


class Lagrangian:
    """constant + Σ over the variables x of Σ curvature · x² + ⟨slope, x⟩, for the minimised problem."""

    def __init__(self, problem: cp.Problem) -> None:
        self.constant: list[Term] = []
        self.slopes: dict[cp.Variable, list[Term]] = {}
        self.curvatures: dict[cp.Variable, list[Term]] = defaultdict(list)
        self.multipliers: list[Multiplier] = []
        # The multiplier of each constraint and term: a list for a cone or a maximum, and None if it has none.
        self.found: dict[Part, cp.Expression] = {}
        self.nonneg: set[cp.Variable] = set()
        # The multipliers of terms that grow with the size of a plain variable, whatever its sign.
        self.of_sizes: set[cp.Variable] = set()
        # Multipliers that only bound a function of others, with that function.
        self.least: dict[cp.Variable, cp.Expression] = {}
        # The multiplier of each max(u, 0) and min(u, 0) so far, by its u and its sign.
        self.hinges: dict[Hashable, Multiplier] = {}
        self._origin: Origin | None = None
        sense = 1 if isinstance(problem.objective, cp.Minimize) else -1
        self.add(problem.objective.expr, Sum(problem.objective.expr.shape, [(sense, ONE)]))
        for constraint in problem.constraints:
            self.price(constraint)
        self._origin = "attribute"
        for variable in list(self.slopes):
            for constraint in variable.domain:
                self.price(constraint)

    def add(self, e: cp.Expression, t: Sum) -> None:
        """Add ⟨t, e⟩."""
        if e.is_constant():
            self.constant += t.times(Sum.of(e)).summed()
        elif isinstance(e, cp.Variable):
            self.slopes.setdefault(e, []).extend(_projected(t, e))
        elif isinstance(e, AffAtom):
            for part, weight in adjoint(e, t):
                self.add(part, weight)
        else:
            start = len(self.multipliers)
            entry = next((entry for kind, entry in ENTRIES.items() if isinstance(e, kind)), None)
            if entry and (conjugate := entry(self, e, t)):
                self.attach(start, t, conjugate)
            else:
                self.rewrite(e, t)

    def attach(self, position: int, t: Sum | None, conjugate: Conjugate) -> None:
        """Give a multiplier the domain and the cost of a term of weight t."""
        domain, cost = conjugate
        if not domain and cost is None:
            return
        multiplier = self.multipliers[position]
        multiplier.domain += domain
        if t is not None:
            multiplier.weight = t.compact()
        if cost is not None:
            multiplier.cost = cost if multiplier.cost is None else multiplier.cost + cost
            self.constant += -Sum.of(cost).summed()

    def new(self, u: cp.Expression, source: Part, sign: int = 0, shape: Shape | None = None) -> cp.Variable:
        """A multiplier z, with ⟨z, u⟩ added. With a sign, z is at least 0 and ⟨z, sign · u⟩ is added."""
        z = cp.Variable(u.shape if shape is None else shape, symmetric=isinstance(source, PSD))
        self.enter(z, -u if sign < 0 else u, source, [z >= 0] if sign else [])
        self.note(source, u, -z if sign < 0 else z)
        if sign:
            self.nonneg.add(z)
        self.add(u, reduced(Sum.of(z) * (sign or 1), u.shape))
        return z

    def enter(self, z: cp.Variable, inner: cp.Expression, source: Part, domain: list[cp.Constraint]) -> None:
        origin = self._origin or ("constraint" if isinstance(source, cp.Constraint) else "term")
        self.multipliers.append(Multiplier(z, source, origin, inner, domain))

    def note(self, source: Part, u: cp.Expression, z: cp.Expression) -> None:
        """z is the multiplier of each atom from the source down to u."""
        atoms = []
        parts = [source]
        while len(parts) == 1 and parts[0] is not u:
            atoms += [] if isinstance(parts[0], AffAtom | cp.Constraint) else parts
            parts = [arg for arg in parts[0].args if not arg.is_constant()]
        if len(parts) == 1:
            for atom in atoms:
                self.record(atom, z)

    def record(self, atom: cp.Expression, z: cp.Expression) -> None:
        """A term that is used twice has the sum of its multipliers."""
        if (earlier := self.found.get(atom)) is not None:
            z = list(map(add, earlier, z)) if isinstance(z, list) else earlier + z
        self.found[atom] = z

    def price(self, constraint: cp.Constraint) -> None:
        if constraint in self.found:
            return
        if isinstance(constraint, Equality | cp.Zero):
            # Books price y·f = 1 − e as they do y·f ≥ 1 − ξ, so that w = Σαyx in both.
            is_turned = data_sign(constraint.expr) > 0
            z = -self.new(-constraint.expr, constraint) if is_turned else self.new(constraint.expr, constraint)
        elif isinstance(constraint, Inequality):
            z = self._price_inequality(constraint)
        elif isinstance(constraint, cp.NonPos | cp.NonNeg):
            z = conjugates.price(self, constraint.expr, constraint, -1 if isinstance(constraint, cp.NonNeg) else 1)
        elif isinstance(constraint, cp.SOC):
            z = self._price_second_order(constraint)
        else:
            z = self._price_cone(constraint)
        self.found[constraint] = z

    def _price_inequality(self, constraint: Inequality) -> cp.Expression:
        left, right = constraint.args
        is_void = np.broadcast_to(_is_at(left, -np.inf) | _is_at(right, np.inf), constraint.shape)
        if is_void.all():
            return cp.Constant(np.zeros(constraint.shape))
        if is_void.any():
            positions = np.flatnonzero(~is_void.ravel(order="F"))
            u = entries(Sum.of(constraint.expr), positions).expression()
            return scattered(Sum.of(self.new(u, constraint, 1)), positions, constraint.shape).expression()
        is_ball = isinstance(left, cp.quad_over_lin) and not left.shape and number(left.args[1]) == 1
        if is_ball and not right.shape and (radius := max(number(right) or 0, 0) ** 0.5):
            # As ‖u‖ ≤ r it leaves no variable of its own in the dual.
            norm = cp.pnorm(reshaped(left.args[0], (left.args[0].size,)))
            return conjugates.price(self, norm - radius, constraint) / (2 * radius)
        return conjugates.price(self, constraint.expr, constraint)

    def _price_second_order(self, constraint: cp.SOC) -> list[cp.Expression]:
        t, u = constraint.args
        z = self.new(-u, constraint)
        norm = cp.pnorm(z, 2, constraint.axis if u.ndim == 2 else None)
        size = self.new(reshaped(t, norm.shape), constraint, -1)
        self.multipliers[-1].domain.append(norm <= size)
        if t.is_constant():
            self.least[size] = norm
        return [reshaped(size, t.shape), z]

    def _price_cone(self, constraint: Cone) -> cp.Expression | list[cp.Expression] | None:
        """It gives None for the cones whose multiplier CVXPY does not report."""
        if isinstance(constraint, cp.RelEntrConeQuad | cp.OpRelEntrConeQuad):
            from cvxpy.reductions.cone2cone.approx import ApproxCone2Cone

            first, others = ApproxCone2Cone.CANON_METHODS[type(constraint)](constraint, constraint.args)
            self._price_rewriting([first, *others])
            return None
        start = len(self.multipliers)
        z = [self.new(-arg, constraint) for arg in constraint.args]
        self.multipliers[start].domain.append(constraint._dual_cone(*z))
        return z[0] if len(z) == 1 else z if isinstance(constraint, cp.ExpCone | cp.PowCone3D) else None

    def affine(self, u: cp.Expression) -> cp.Expression:
        """An argument in which an atom is monotone, or a variable that bounds it."""
        if u.is_affine():
            return u
        bound = cp.Variable(u.shape, "t")
        self._price_rewriting([u <= bound if u.is_convex() else u >= bound])
        return bound

    def rewrite(self, atom: cp.Expression, t: Sum) -> None:
        """Any other atom, through CVXPY's own rewriting into cones."""
        atom = _unrounded(atom)
        is_symbolic = any(isinstance(each, cp.Expression) and each.parameters() for each in atom.get_data() or ())
        if is_symbolic or type(atom) not in CANON_METHODS:
            raise InputError(f"the dual of {written(atom)} depends on a parameter's value. Put a number in its place.")
        graph, constraints = CANON_METHODS[type(atom)](atom, list(map(self.affine, atom.args)))
        self.add(graph, t.reshaped(graph.shape))
        self._price_rewriting(constraints)

    def _price_rewriting(self, constraints: list[cp.Constraint]) -> None:
        outer, self._origin = self._origin, "rewriting"
        for constraint in constraints:
            self.price(constraint)
        self._origin = outer


def _is_at(e: cp.Expression, value: float) -> Mask:
    return shaped(e.value, e.shape) == value if isinstance(e, cp.Constant) else np.array(False)


def _projected(t: Sum, x: cp.Variable) -> Sum:
    """The part of a weight that a symmetric, diagonal or sparse variable can feel."""
    if x.attributes["diag"] or x.sparse_idx is not None:
        pattern = np.zeros(x.shape)
        pattern[x.sparse_idx or np.diag_indices(len(pattern))] = 1
        return t.times(Sum.of(cp.Constant(pattern)))
    if not is_tied(x):
        return t
    return (t + t.mapped(transposed if x.ndim == 2 else lambda z: cp.swapaxes(z, -1, -2), t.shape, True)) * 0.5
