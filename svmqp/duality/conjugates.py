"""Norms and maxima: for each, the multiplier and its domain in t·f(u) = max over z of ⟨z, u⟩.

See Boyd and Vandenberghe, Convex Optimization, section 3.3. `costs` has the atoms whose conjugate is not 0 there.
"""

from __future__ import annotations

from collections.abc import Callable
from typing import TYPE_CHECKING

import cvxpy as cp
from cvxpy.atoms.affine.add_expr import AddExpression
from cvxpy.atoms.affine.transpose import transpose
from cvxpy.atoms.affine.unary_operators import NegExpression

from svmqp.cones.expressions import _unrounded
from svmqp.duality.adjoints import reduced
from svmqp.duality.algebra import (
    MOVES,
    REPEATS,
    SELECTIONS,
    Sum,
    data_sign,
    fingerprint,
    is_tied,
    multiple,
    operand,
    repetition,
)

if TYPE_CHECKING:
    from typing import TypeAlias

    from svmqp.cones.expressions import Part
    from svmqp.duality.lagrangian import Lagrangian

    # The domain and the cost.
    Conjugate: TypeAlias = tuple[list[cp.Constraint], cp.Expression | None]
    Entries: TypeAlias = dict[type | tuple[type, ...], Callable[[Lagrangian, cp.Expression, Sum], Conjugate | None]]


def price(L: Lagrangian, u: cp.Expression, source: Part, sign: int = 1) -> cp.Expression:
    """A multiplier a ≥ 0 for sign · u, which is at its best when it is least.

    If u is ‖v‖ − ε, then v gets a multiplier z with ‖z‖* ≤ a. So a is ‖z‖*, and needs no variable.
    """
    parts = u.args if isinstance(u, AddExpression) else [u]
    norm, *offsets = sorted(parts, key=lambda part: part.is_constant())
    is_offset = all(offset.is_constant() and offset.is_nonpos() for offset in offsets)
    if sign < 0 or not is_offset or not _is_norm(norm) or norm.shape != u.shape or norm.is_constant():
        return L.new(u, source, sign)
    start = len(L.multipliers)
    size = _dual_norm(norm, _multiplier_in(L, norm, source))
    for offset in offsets:
        L.attach(start, None, ([], cp.sum(cp.multiply(-offset, size))))
    return size


def magnitude(L: Lagrangian, u: cp.Expression, source: Part) -> cp.Expression:
    """The multiplier of u in a function that grows with each |uᵢ|, or its size. Such a conjugate needs no more."""
    if isinstance(u, MOVES):
        pieces = [magnitude(L, arg, source if len(u.args) == 1 else arg) for arg in u.args]
        z = u.copy(pieces if all(piece.is_affine() for piece in pieces) else list(map(cp.abs, pieces)))
        if len(pieces) > 1:
            L.note(source, u, z)
        return z
    if u.is_affine():
        z = L.new(u, source)
        if is_plain(u):
            L.of_sizes.add(z)
        return z
    if isinstance(u, cp.abs | NegExpression):
        return magnitude(L, u.args[0], source)
    inside = _hinged(u)
    return price(L, u if inside is None else inside, source, 1 if u.is_convex() else -1)


def _hinged(e: cp.Expression) -> cp.Expression | None:
    """The u of max(u, 0) or min(u, 0)."""
    others = [arg for arg in e.args if not arg.is_zero() or not arg.is_constant()]
    is_hinge = isinstance(e, cp.maximum | cp.minimum) and [other.shape for other in others] == [e.shape]
    return others[0] if is_hinge else None


def is_plain(u: cp.Expression) -> bool:
    """Whether its entries are those of a variable."""
    if isinstance(u, (cp.reshape, transpose, NegExpression, *SELECTIONS, *REPEATS)) or repetition(u):
        return is_plain(operand(u))
    return isinstance(u, cp.Variable) and not is_tied(u)


def _is_norm(e: cp.Expression) -> bool:
    return isinstance(e, tuple(DUAL_NORMS)) or (isinstance(e, cp.Pnorm) and e.original_p > 1)


def _multiplier_in(L: Lagrangian, norm: cp.Expression, source: Part) -> cp.Expression:
    is_spectral = isinstance(norm, cp.normNuc | cp.sigma_max)
    return L.new(norm.args[0], source) if is_spectral else magnitude(L, norm.args[0], source)


def _dual_norm(norm: cp.Expression, z: cp.Expression) -> cp.Expression:
    if isinstance(norm, cp.Pnorm):
        return _unrounded(cp.pnorm(z, norm.original_p / (norm.original_p - 1), norm.axis, norm.keepdims))
    return DUAL_NORMS[type(norm)](z, *norm.get_data() or ())


def within(z: cp.Expression, limit: cp.Expression) -> list[cp.Constraint]:
    return [-limit <= z, z <= limit] if z.is_affine() else [z <= limit]


def _norm(L: Lagrangian, atom: cp.Expression, t: Sum) -> Conjugate | None:
    if not _is_norm(atom):
        return None
    z = _multiplier_in(L, atom, atom)
    return within(z, t.compact()) if isinstance(atom, cp.abs) else [_dual_norm(atom, z) <= t.compact()], None


def _maximum(L: Lagrangian, atom: cp.Expression, t: Sum) -> Conjugate:
    """The arguments share the weight. The last, which is a constant if any is, gets what the others leave."""
    sign = 1 if isinstance(atom, cp.maximum) else -1
    t *= sign
    if (u := _hinged(atom)) is not None:
        return _hinge(L, atom, u, t, sign)
    slopes, bodies = zip(*map(multiple, atom.args), strict=True)
    if len(set(slopes)) == len(slopes) == 2 and bodies[0].is_affine() and len(set(map(fingerprint, bodies))) == 1:
        # The pinball loss max(a·u, b·u) has one multiplier, between a·t and b·t.
        # Its u is turned to fall with the data, as 1 − y·f does, so that w = Σαyx.
        turn = -1 if data_sign(bodies[0]) > 0 else 1
        z = Sum.of(L.new(-bodies[0] if turn < 0 else bodies[0], atom))
        a, b = (turn * slope for slope in slopes)
        L.record(atom, [((z - t * (sign * k)) * (1 / gap)).expression() for k, gap in ((b, a - b), (a, b - a))])
        low, high = ((t * k).compact() for k in sorted((sign * a, sign * b)))
        return [low <= z.compact(), z.compact() <= high], None
    *others, last = sorted(atom.args, key=lambda arg: arg.is_constant())
    shares = [L.new(arg, atom, sign, atom.shape) for arg in others]
    taken = Sum(atom.shape, [(1, share) for share in shares])
    L.add(last, reduced((t - taken) * sign, last.shape))
    by_argument = zip([*others, last], [*shares, (t - taken).expression()], strict=True)
    if len(varying := [sign * share for arg, share in by_argument if not arg.is_constant()]) > 1:
        L.record(atom, varying)
    return [taken.expression() <= t.compact()], None


def _hinge(L: Lagrangian, atom: cp.Expression, u: cp.Expression, t: Sum, sign: int) -> Conjugate:
    """The two sides of a kink at u = 0, as in τ·pos(u) + (1 − τ)·neg(u), share one multiplier."""
    other = L.hinges.pop((fingerprint(u), -sign), None)
    if other is None or atom in L.found or len(L.found[other.source].variables()) > 1:
        start = len(L.multipliers)
        z = price(L, u, atom, sign)
        if u.is_affine():
            L.hinges[fingerprint(u), sign] = L.multipliers[start]
        return [z <= t.compact()], None
    z = other.variable
    other.domain[0] = -t.compact() <= z
    L.nonneg.remove(z)
    L.found[other.source] = -sign * cp.pos(z)
    L.found[atom] = sign * cp.neg(z)
    return [], None


def _largest(L: Lagrangian, atom: cp.Expression, t: Sum) -> Conjugate:
    sign = -1 if isinstance(atom, cp.min) else 1
    u = atom.args[0]
    if isinstance(atom, cp.max) and not u.is_affine() and u.is_nonneg():
        return [cp.norm1(magnitude(L, u, atom), atom.axis, atom.keepdims) <= t.compact()], None
    return [cp.sum(L.new(u, atom, sign), atom.axis, atom.keepdims) == (t * sign).compact()], None


def _largest_few(L: Lagrangian, atom: cp.Expression, t: Sum) -> Conjugate | None:
    """The sum of the k largest losses is a norm of them."""
    u = atom.args[0]
    if atom.shape or u.is_affine() or not u.is_nonneg():
        return None
    z = magnitude(L, u, atom)
    return [*within(z, t.compact()), cp.norm1(z) <= (t * atom.k).compact()], None


DUAL_NORMS = {
    cp.abs: cp.abs,
    cp.norm1: cp.norm_inf,
    cp.norm_inf: cp.norm1,
    cp.normNuc: cp.sigma_max,
    cp.sigma_max: cp.normNuc,
}
ENTRIES: Entries = {
    (cp.maximum, cp.minimum): _maximum,
    (cp.max, cp.min): _largest,
    cp.sum_largest: _largest_few,
    (cp.Pnorm, *DUAL_NORMS): _norm,
}
