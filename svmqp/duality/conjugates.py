"""For each atom f, the multiplier, domain and cost in t·f(u) = max over z of ⟨z, u⟩ − t·f*(z/t).

The conjugates are those of Boyd and Vandenberghe, Convex Optimization, section 3.3.
"""

from __future__ import annotations

from collections.abc import Callable
from math import log2
from typing import TYPE_CHECKING

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.add_expr import AddExpression
from cvxpy.atoms.affine.binary_operators import DivExpression, MulExpression
from cvxpy.atoms.affine.hstack import Hstack
from cvxpy.atoms.affine.promote import Promote
from cvxpy.atoms.affine.transpose import transpose
from cvxpy.atoms.affine.unary_operators import NegExpression
from cvxpy.atoms.affine.vstack import Vstack
from cvxpy.atoms.affine.wraps import Wrap, nsd_wrap
from cvxpy.atoms.elementwise.power import Power

from svmqp.cones.expressions import _quadratic_form, _unrounded, shaped, written
from svmqp.duality.adjoints import adjoint, along, entries, reduced
from svmqp.duality.algebra import (
    ONE,
    SELECTIONS,
    Sum,
    fingerprint,
    is_square,
    is_tied,
    is_two_norm,
    multiple,
    operand,
    repetition,
    transposed,
)
from svmqp.errors import InputError
from svmqp.gram.definiteness import ENTRY_ERROR
from svmqp.inputs import Floats

if TYPE_CHECKING:
    from typing import TypeAlias

    from svmqp.cones.expressions import Part
    from svmqp.duality.lagrangian import Lagrangian

    # The domain and the cost.
    Conjugate: TypeAlias = tuple[list[cp.Constraint], cp.Expression | None]

# These only move or repeat entries, so they commute with a function of each entry.
MOVES = (cp.reshape, transpose, Hstack, Vstack)
REPEATS = (Promote, cp.broadcast_to)


def add_term(L: Lagrangian, atom: cp.Expression, t: Sum) -> bool:
    """Add ⟨t, atom⟩, if the atom has an entry here."""
    start = len(L.multipliers)
    entry = next((entry for kind, entry in ENTRIES.items() if isinstance(atom, kind)), None)
    conjugate = entry and entry(L, atom, t)
    if conjugate:
        attach(L, start, t, conjugate)
    return bool(conjugate)


def attach(L: Lagrangian, position: int, t: Sum | None, conjugate: Conjugate) -> None:
    domain, cost = conjugate
    if domain or cost is not None:
        multiplier = L.multipliers[position]
        multiplier.weight = multiplier.weight if t is None else t.compact()
        multiplier.domain += domain
    if cost is not None:
        multiplier.cost = cost if multiplier.cost is None else multiplier.cost + cost
        L.constant += -Sum.of(cost).summed()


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
        attach(L, start, None, ([], cp.sum(cp.multiply(-offset, size))))
    return size


def _magnitude(L: Lagrangian, u: cp.Expression, source: Part) -> cp.Expression:
    """The multiplier of u in a function that grows with each |uᵢ|, or its size. Such a conjugate needs no more."""
    if isinstance(u, MOVES):
        pieces = [_magnitude(L, arg, source if len(u.args) == 1 else arg) for arg in u.args]
        z = u.copy(pieces if all(piece.is_affine() for piece in pieces) else list(map(cp.abs, pieces)))
        if len(pieces) > 1:
            L.note(source, u, z)
        return z
    if u.is_affine():
        z = L.new(u, source)
        if _is_plain(u):
            L.of_sizes.add(z)
        return z
    if isinstance(u, cp.abs | NegExpression):
        return _magnitude(L, u.args[0], source)
    inside = _hinged(u)
    return price(L, u if inside is None else inside, source, 1 if u.is_convex() else -1)


def _hinged(e: cp.Expression) -> cp.Expression | None:
    """The u of max(u, 0) or min(u, 0)."""
    others = [arg for arg in e.args if not arg.is_zero() or not arg.is_constant()]
    is_hinge = isinstance(e, cp.maximum | cp.minimum) and [other.shape for other in others] == [e.shape]
    return others[0] if is_hinge else None


def _is_plain(u: cp.Expression) -> bool:
    """Whether its entries are those of a variable."""
    if isinstance(u, (cp.reshape, transpose, NegExpression, *SELECTIONS, *REPEATS)) or repetition(u):
        return _is_plain(operand(u))
    return isinstance(u, cp.Variable) and not is_tied(u)


def _is_norm(e: cp.Expression) -> bool:
    return isinstance(e, tuple(DUAL_NORMS)) or (isinstance(e, cp.Pnorm) and e.original_p > 1)


def _multiplier_in(L: Lagrangian, norm: cp.Expression, source: Part) -> cp.Expression:
    is_spectral = isinstance(norm, cp.normNuc | cp.sigma_max)
    return L.new(norm.args[0], source) if is_spectral else _magnitude(L, norm.args[0], source)


def _dual_norm(norm: cp.Expression, z: cp.Expression) -> cp.Expression:
    if isinstance(norm, cp.Pnorm):
        return _unrounded(cp.pnorm(z, norm.original_p / (norm.original_p - 1), norm.axis, norm.keepdims))
    return DUAL_NORMS[type(norm)](z, *norm.get_data() or ())


def _within(z: cp.Expression, limit: cp.Expression) -> list[cp.Constraint]:
    return [-limit <= z, z <= limit] if z.is_affine() else [z <= limit]


def _norm(L: Lagrangian, atom: cp.Expression, t: Sum) -> Conjugate | None:
    if not _is_norm(atom):
        return None
    z = _multiplier_in(L, atom, atom)
    return _within(z, t.compact()) if isinstance(atom, cp.abs) else [_dual_norm(atom, z) <= t.compact()], None


def _maximum(L: Lagrangian, atom: cp.Expression, t: Sum) -> Conjugate:
    """The arguments share the weight. The last, which is a constant if any is, gets what the others leave."""
    sign = 1 if isinstance(atom, cp.maximum) else -1
    t *= sign
    if (u := _hinged(atom)) is not None:
        return _hinge(L, atom, u, t, sign)
    slopes, bodies = zip(*map(multiple, atom.args), strict=True)
    if len(set(slopes)) == len(slopes) == 2 and bodies[0].is_affine() and len(set(map(fingerprint, bodies))) == 1:
        # The pinball loss max(a·u, b·u) has one multiplier, between a·t and b·t.
        z = Sum.of(L.new(bodies[0], atom))
        a, b = slopes
        L.found[atom] = [((z - t * (sign * k)) * (1 / gap)).expression() for k, gap in ((b, a - b), (a, b - a))]
        low, high = ((t * k).compact() for k in sorted((sign * a, sign * b)))
        return [low <= z.compact(), z.compact() <= high], None
    *others, last = sorted(atom.args, key=lambda arg: arg.is_constant())
    shares = [L.new(arg, atom, sign, atom.shape) for arg in others]
    taken = Sum(atom.shape, [(1, share) for share in shares])
    L.add(last, reduced((t - taken) * sign, last.shape))
    by_argument = zip([*others, last], [*shares, (t - taken).expression()], strict=True)
    if len(varying := [sign * share for arg, share in by_argument if not arg.is_constant()]) > 1:
        L.found[atom] = varying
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
        return _norm(L, cp.norm_inf(u, atom.axis, atom.keepdims), t)
    z = L.new(u, atom, sign)
    cost = _on_support(_entropy, Sum.of(z), along(t, atom))[1] if isinstance(atom, cp.log_sum_exp) else None
    return [cp.sum(z, atom.axis, atom.keepdims) == (t * sign).compact()], cost


def _entropy(z: Sum, t: Sum) -> Conjugate:
    return [], cp.sum(cp.rel_entr(z.expression(), t.compact()))


def _logistic(L: Lagrangian, atom: cp.Expression, t: Sum) -> Conjugate:
    z = L.new(atom.args[0], atom, 1)
    _, cost = _on_support(lambda z, t: ([], _entropy(z, t)[1] + _entropy(t - z, t)[1]), Sum.of(z), t)
    return [z <= t.compact()], cost


def _exp(L: Lagrangian, atom: cp.Expression, t: Sum) -> Conjugate:
    z = L.new(atom.args[0], atom, 1)
    return _on_support(lambda z, t: ([], _entropy(z, t)[1] - z.summed().compact()), Sum.of(z), t)


def _huber(L: Lagrangian, atom: cp.Expression, t: Sum) -> Conjugate | None:
    if vanishes_now(t):
        return None
    z = _magnitude(L, atom.args[0], atom)
    domain, cost = square_conjugate(Sum.of(z), t)
    return domain + _within(z, (t.times(Sum.of(atom.M).reshaped(())) * 2).compact()), cost


def _power(L: Lagrangian, atom: cp.Expression, t: Sum) -> Conjugate | None:
    """t·uᵖ has the cost (p − 1)·t·(z/tp)^q, where 1/p + 1/q = 1."""
    u = atom.args[0]
    if is_square(atom):
        return _squares(L, atom, t)
    p = None if atom.p.parameters() else float(atom.p.value)
    if p is None or p in (0, 1) or not t.is_constant or _may_vanish(t):
        return None
    # CVXPY holds u at or above 0, unless p is a power of 2.
    is_even = p > 1 and log2(p).is_integer()
    if p < 1:
        z = L.new(u, atom, -1)
    elif is_even or u.is_affine() or u.is_nonneg():
        z = _magnitude(L, u, atom)
    else:
        z = price(L, u, atom)
    if p > 1 and z.is_affine():
        z = cp.pos(z) if u.is_affine() and not is_even else cp.abs(z)
        L.sizes.append(z)
    q = p / (p - 1)
    c, size = (-t if 0 < p < 1 else t).as_term()
    c, size = (c, size) if c > 0 else (-c, -size)
    cost = _unrounded(cp.power(z, q))
    if size is not ONE:
        cost = cp.multiply(_unrounded(cp.power(size, 1 - q)), cost)
    return [], np.sign(p) * abs(p - 1) * c * abs(c * p) ** -q * cp.sum(cost)


def _quad_over_lin(L: Lagrangian, atom: cp.Expression, t: Sum) -> Conjugate | None:
    u, divisor = atom.args
    if divisor.is_constant():
        return _squares(L, atom, along(t, atom).times(Sum.of(divisor).reshaped(()).reciprocal()))
    if atom.shape or (t.is_constant and _may_vanish(t)):
        return None
    z = _magnitude(L, u, atom)
    bound = L.new(divisor, divisor, -1)
    L.least[bound] = cp.quad_over_lin(z, 4 * t.compact())
    return [L.least[bound] <= bound], None


def _squares(L: Lagrangian, atom: cp.Expression, t: Sum) -> Conjugate:
    start = len(L.multipliers)
    _add_squares(L, atom.args[0], t, atom)
    if len(L.multipliers) == start:
        L.note(atom, atom.args[0], cp.multiply((t * 2).compact(), atom.args[0]))
    return [], None


def _add_squares(L: Lagrangian, u: cp.Expression, t: Sum, source: cp.Expression) -> None:
    """Add Σ t·u². It stays in the Lagrangian if u is a variable, up to a factor and a constant."""
    start = len(L.multipliers)
    varying = [arg for arg in u.args if not arg.is_constant()]
    if u.is_constant():
        L.add(cp.square(u), t)
    elif vanishes_now(t):
        # The cost z²/4t would divide by 0. Wolfe's form holds for every t.
        v = cp.Variable(u.shape)
        L.enter(v, cp.multiply(2 * t.compact(), u), source, [])
        weight = Sum.of(v).times(t) * 2
        u = L.affine(u)
        L.add(u, weight)
        attach(L, start, t, ([], cp.sum(cp.multiply(t.compact(), cp.square(v)))))
    elif isinstance(u, cp.Variable) and (_is_plain(u) or t.is_uniform):
        L.slopes.setdefault(u, [])
        L.curvatures[u] += t
    elif isinstance(u, cp.abs) or (isinstance(u, NegExpression) and _is_plain(u)):
        _add_squares(L, u.args[0], t, source)
    elif is_two_norm(u):
        _add_squares(L, u.args[0], along(t, u), source)
    elif isinstance(u, MOVES) or (u.args and _is_plain(u)):
        for part, weight in adjoint(u, t):
            _add_squares(L, part, weight, source)
    elif isinstance(u, cp.multiply | DivExpression) and (_is_plain(varying[0]) or not u.is_affine()):
        factor = Sum.of(u.args[varying[0] is u.args[0]]).spread(u.shape)
        c, e = factor.as_term()
        squared = Sum(u.shape, [(c * c, e if e is ONE else cp.square(e))])
        weight = t.times(squared if isinstance(u, cp.multiply) else squared.reciprocal())
        _add_squares(L, varying[0], reduced(weight, varying[0].shape), source)
    elif isinstance(u, AddExpression) and len(varying) == 1 and _is_plain(x := varying[0]):
        shift = Sum(u.shape, [term for arg in u.args if arg is not x for term in Sum.of(arg).spread(u.shape)])
        _add_squares(L, x, reduced(t, x.shape), source)
        L.add(x, reduced(t.times(shift) * 2, x.shape))
        L.add(cp.square(shift.unsigned().expression()), t)
    else:
        attach(L, start, t, square_conjugate(Sum.of(_magnitude(L, u, source)), t))


def _on_support(conjugate: Callable[[Sum, Sum], Conjugate], z: Sum, t: Sum) -> Conjugate:
    """A cost that divides by t is taken where t is not 0. Elsewhere z must be 0."""
    is_kept = support(t).ravel(order="F") if t.is_constant else np.True_
    if is_kept.all():
        return conjugate(z, t)
    kept = np.flatnonzero(is_kept)
    domain, cost = conjugate(entries(z, kept), entries(t, kept)) if len(kept) else ([], None)
    rest = entries(z, np.flatnonzero(~is_kept)).expression()
    return [*domain, rest == 0 if rest.is_affine() else rest <= 0], cost


def square_conjugate(z: Sum, t: Sum) -> Conjugate:
    """Σ z²/4t."""
    return _on_support(_quotients, z, t)


def _quotients(z: Sum, t: Sum) -> Conjugate:
    top = z.unsigned().expression()
    if t.is_uniform:
        return [], cp.quad_over_lin(top, t.compact()) / 4
    if t.is_constant:
        return [], cp.sum(cp.square(top) / t.expression()) / 4
    # No atom divides entry by entry, so a bound r ≥ z²/4t is written as ‖(z, t − r)‖ ≤ t + r.
    r = cp.Variable(top.size, "r")
    weight = t.reshaped(r.shape).expression()
    sides = [cp.vec(top, order="F"), weight - r]
    return [
        cp.norm(cp.vstack(sides if top.is_affine() else list(map(cp.abs, sides))), 2, axis=0) <= weight + r
    ], cp.sum(r)


def support(t: Sum) -> Floats:
    """Where a constant weight is not 0 for every value of the parameters."""
    return sum((_pattern(e) for _, e in t), np.zeros(t.shape)) > 0


def _pattern(e: cp.Expression) -> Floats:
    if not e.parameters():
        return abs(e.value) if e.ndim == 2 and hasattr(e, "positions") else abs(shaped(e.value, e.shape))
    if isinstance(e, (MulExpression, *MOVES, *REPEATS, *SELECTIONS)):
        return shaped(e.numeric(list(map(_pattern, e.args))), e.shape)
    return np.ones(e.shape)


def vanishes_now(t: Sum) -> bool:
    """Whether the parameters' present values make a constant weight 0 somewhere."""
    if not t.is_constant or not any(e.parameters() for _, e in t):
        return False
    return bool((support(t) & (shaped(t.expression().value, t.shape) == 0)).any())


def _may_vanish(t: Sum) -> bool:
    return vanishes_now(t) or not support(t).all()


def _quad_form(L: Lagrangian, atom: cp.Expression, t: Sum) -> Conjugate:
    """t·uᵀPu = max over v of 2t·vᵀPu − t·vᵀPv, as in Wolfe's dual, which needs no inverse."""
    u, given = atom.args
    if not t.is_constant:
        if given.parameters():
            raise InputError(
                f"the dual of {written(atom)} needs a factor of its matrix, which is a parameter. "
                "Make the factor the parameter, and use cp.sum_squares."
            )
        L.add(
            _quadratic_form(u, given, "the primal", False) if abs(given.value).max() else cp.Constant(0.0), t.summed()
        )
        return [], None
    P = given.args[0] if isinstance(given, Wrap) else given
    if P.parameters():
        is_symmetric, is_convex = P.is_symmetric(), atom.is_convex()
    else:
        is_symmetric = abs(P.value - P.value.T).max() <= ENTRY_ERROR * abs(P.value).max()
        is_convex = P.value.trace() >= 0
    P = P if is_symmetric else (P + transposed(P)) / 2
    v = cp.Variable(u.shape)
    L.enter(v, 2 * t.compact() * (P @ u if u.shape else P[0, 0] * u), atom, [])
    weight = Sum.of(v).reshaped((u.size,)).mapped(P.__matmul__, (u.size,)).reshaped(u.shape).times(t.summed()) * 2
    L.note(atom, u, weight.expression())
    L.add(L.affine(u), weight)
    return [], cp.multiply(t.compact(), cp.QuadForm(v, (cp.psd_wrap if is_convex else nsd_wrap)(P)))


DUAL_NORMS = {
    cp.abs: cp.abs,
    cp.norm1: cp.norm_inf,
    cp.norm_inf: cp.norm1,
    cp.normNuc: cp.sigma_max,
    cp.sigma_max: cp.normNuc,
}
ENTRIES: dict[type | tuple[type, ...], Callable[[Lagrangian, cp.Expression, Sum], Conjugate | None]] = {
    cp.quad_over_lin: _quad_over_lin,
    Power: _power,
    (cp.maximum, cp.minimum): _maximum,
    (cp.Pnorm, *DUAL_NORMS): _norm,
    (cp.max, cp.min, cp.log_sum_exp): _largest,
    type(cp.huber(0)): _huber,
    cp.QuadForm: _quad_form,
    cp.logistic: _logistic,
    cp.exp: _exp,
}
