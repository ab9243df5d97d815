"""Squares, powers and entropies: for each, the domain and the cost in t·f(u) = max over z of ⟨z, u⟩ − t·f*(z/t)."""

from __future__ import annotations

from collections.abc import Callable
from math import log2
from typing import TYPE_CHECKING

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.add_expr import AddExpression
from cvxpy.atoms.affine.binary_operators import DivExpression, MulExpression
from cvxpy.atoms.affine.unary_operators import NegExpression
from cvxpy.atoms.affine.wraps import Wrap, nsd_wrap
from cvxpy.atoms.elementwise.power import Power

from svmqp.cones.expressions import _quadratic_form, shaped
from svmqp.duality.adjoints import adjoint, along, entries, factor_in, reduced
from svmqp.duality.algebra import (
    MOVES,
    ONE,
    REPEATS,
    SELECTIONS,
    Sum,
    is_square,
    is_two_norm,
    operand,
    transposed,
)
from svmqp.duality.conjugates import is_plain, magnitude, price, within
from svmqp.gram.definiteness import ENTRY_ERROR
from svmqp.inputs import Floats, Mask

if TYPE_CHECKING:
    from svmqp.duality.conjugates import Conjugate, Entries
    from svmqp.duality.lagrangian import Lagrangian


def _entropy(z: Sum, t: Sum) -> cp.Expression:
    return cp.sum(cp.rel_entr(z.expression(), t.compact()))


def _logistic(L: Lagrangian, atom: cp.Expression, t: Sum) -> Conjugate:
    z = L.new(atom.args[0], atom, 1)
    _, cost = _on_support(lambda z, t: ([], _entropy(z, t) + _entropy(t - z, t)), Sum.of(z), t)
    return [z <= t.compact()], cost


def _exp(L: Lagrangian, atom: cp.Expression, t: Sum) -> Conjugate:
    z = L.new(atom.args[0], atom, 1)
    return _on_support(lambda z, t: ([], _entropy(z, t) - z.summed().compact()), Sum.of(z), t)


def _log_sum_exp(L: Lagrangian, atom: cp.Expression, t: Sum) -> Conjugate:
    z = L.new(atom.args[0], atom, 1)
    _, cost = _on_support(lambda z, t: ([], _entropy(z, t)), Sum.of(z), along(t, atom))
    return [cp.sum(z, atom.axis, atom.keepdims) == t.compact()], cost


def _log(L: Lagrangian, atom: cp.Expression, t: Sum) -> Conjugate | None:
    """It is concave, so t ≤ 0."""
    if type(atom) is not cp.log or not _is_divisor(t):
        return None
    weight = (-t).expression()
    return [], cp.sum(cp.rel_entr(weight, L.new(atom.args[0], atom, -1)) - weight)


def _divergence(L: Lagrangian, atom: cp.Expression, t: Sum) -> Conjugate | None:
    """t·u·log(u/c) has the cost t·c·exp(z/t − 1). The entropy is minus that for c = 1, and kl_div adds c − u."""
    u = atom.args[0]
    c = cp.Constant(1) if isinstance(atom, cp.entr) else atom.args[1]
    is_positive = c.is_constant() and not c.parameters() and (c.value > 0).all()
    if not (is_positive and u.shape == atom.shape and _is_divisor(t)):
        return None
    weight = (-t if isinstance(atom, cp.entr) else t).compact()
    ratio = L.new(u, atom) / weight
    cost = cp.exp(ratio) - 1 if isinstance(atom, cp.kl_div) else cp.exp(ratio - 1)
    return [], cp.sum(cp.multiply(cp.multiply(weight, c), cost))


def _huber(L: Lagrangian, atom: cp.Expression, t: Sum) -> Conjugate | None:
    if vanishes_now(t):
        return None
    z = magnitude(L, atom.args[0], atom)
    domain, cost = square_conjugate(Sum.of(z), t)
    return domain + within(z, (t.times(Sum.of(atom.M).reshaped(())) * 2).compact()), cost


def _power(L: Lagrangian, atom: cp.Expression, t: Sum) -> Conjugate | None:
    """t·uᵖ has the cost (p − 1)·t·(z/tp)^q, where 1/p + 1/q = 1."""
    u = atom.args[0]
    if is_square(atom):
        return _squares(L, atom, t)
    if atom.p.parameters() or not _is_divisor(t):
        return None
    p = float(atom.p.value)
    if p in (0, 1):
        return None
    # CVXPY holds u at or above 0, unless p is a power of 2.
    is_even = p > 1 and log2(p).is_integer()
    if p < 1:
        z = L.new(u, atom, -1)
    elif is_even or u.is_affine() or u.is_nonneg():
        z = magnitude(L, u, atom)
    else:
        z = price(L, u, atom)
    if p > 1 and z.is_affine():
        # Even a z ≥ 0 needs this, as a solver leaves it a rounding below 0, where its power is NaN.
        z = cp.pos(z) if u.is_affine() and not is_even else cp.abs(z)
    q = p / (p - 1)
    c, size = (-t if 0 < p < 1 else t).as_term()
    c, size = (c, size) if c > 0 else (-c, -size)
    # Unlike cp.power, this rounds no exponent.
    cost = Power(z, q)
    if size is not ONE:
        cost = cp.multiply(Power(size, 1 - q), cost)
    return [], np.sign(p) * abs(p - 1) * c * abs(c * p) ** -q * cp.sum(cost)


def _quad_over_lin(L: Lagrangian, atom: cp.Expression, t: Sum) -> Conjugate | None:
    u, divisor = atom.args
    if divisor.is_constant():
        return _squares(L, atom, along(t, atom).times(Sum.of(divisor).reshaped(()).reciprocal()))
    if atom.shape or (t.is_constant and not _is_divisor(t)):
        return None
    z = magnitude(L, u, atom)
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
        # The cost z²/4t would divide by 0. The cone form holds for every t.
        L.rewrite(cp.square(u), t)
    elif isinstance(u, cp.Variable) and (is_plain(u) or t.is_uniform):
        L.slopes.setdefault(u, [])
        L.curvatures[u] += t
    elif isinstance(u, cp.abs) or (isinstance(u, NegExpression) and is_plain(u)):
        _add_squares(L, u.args[0], t, source)
    elif is_two_norm(u):
        _add_squares(L, u.args[0], along(t, u), source)
    elif isinstance(u, MOVES) or (u.args and is_plain(u)):
        for part, weight in adjoint(u, t):
            _add_squares(L, part, weight, source)
    elif isinstance(u, cp.multiply | DivExpression) and (is_plain(x := operand(u)) or not u.is_affine()):
        c, e = factor_in(u).as_term()
        squared = Sum(u.shape, [(c * c, e if e is ONE else cp.square(e))])
        _add_squares(L, x, reduced(t.times(squared), x.shape), source)
    elif isinstance(u, AddExpression) and len(varying) == 1 and is_plain(x := varying[0]):
        shift = Sum.of(u).where(lambda _, e: e.is_constant())
        _add_squares(L, x, reduced(t, x.shape), source)
        L.add(x, reduced(t.times(shift) * 2, x.shape))
        L.add(cp.square(shift.unsigned().expression()), t)
    else:
        L.attach(start, t, square_conjugate(Sum.of(magnitude(L, u, source)), t))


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
    columns = cp.vstack(sides if top.is_affine() else list(map(cp.abs, sides)))
    return [cp.norm(columns, 2, axis=0) <= weight + r], cp.sum(r)


def support(t: Sum) -> Mask:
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


def _is_divisor(t: Sum) -> bool:
    """Whether a weight is constant, and nowhere 0."""
    return t.is_constant and not vanishes_now(t) and bool(support(t).all())


def _quad_form(L: Lagrangian, atom: cp.Expression, t: Sum) -> Conjugate:
    """t·uᵀPu = max over v of 2t·vᵀPu − t·vᵀPv, as in Wolfe's dual, which needs no inverse."""
    u, given = atom.args
    if not given.parameters() and (given.value != 0).sum() == np.count_nonzero(diagonal := given.value.diagonal()):
        # A diagonal matrix only weights the squares.
        return _squares(L, atom, Sum.of(cp.Constant(diagonal)).reshaped(u.shape).times(t.summed()))
    if not u.is_affine():
        L.add(atom.copy([L.affine(u), given]), t)
        return [], None
    if not t.is_constant:
        if given.parameters():
            # A parameter has no factor, so the matrix is inverted.
            return [], cp.matrix_frac(L.new(u, atom), t.compact() * (given + given.T) * 2)
        L.add(_quadratic_form(u, given, "the primal", False), t.summed())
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
    L.add(u, weight)
    return [], cp.multiply(t.compact(), cp.QuadForm(v, (cp.psd_wrap if is_convex else nsd_wrap)(P)))


ENTRIES: Entries = {
    cp.quad_over_lin: _quad_over_lin,
    Power: _power,
    type(cp.huber(0)): _huber,
    cp.QuadForm: _quad_form,
    cp.logistic: _logistic,
    cp.exp: _exp,
    cp.log: _log,
    (cp.entr, cp.rel_entr, cp.kl_div): _divergence,
    cp.log_sum_exp: _log_sum_exp,
}
