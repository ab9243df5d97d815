"""The nearest point of each curved cone. Every function takes a table with one point a row."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from svmqp.inputs import Floats, Mask

# A boundary ray is named by the logarithm of a ratio of its entries. Squares overflow not far past this.
LARGEST_LOGARITHM = 150.0
# Enough halvings to take that range down to rounding.
BISECTIONS = 64


@dataclass(frozen=True, eq=False)
class Projection:
    """The nearest points and, on demand, the derivative at each as a square matrix."""

    points: Floats
    derivatives: Callable[[], Floats]


def second_order(V: Floats) -> Projection:
    """On {(t, u): ‖u‖ ≤ t}."""
    t, length = V[:, :1], np.linalg.norm(V[:, 1:], axis=1, keepdims=True)
    length_or_one = np.where(length > 0, length, 1)
    ray, normal = (np.hstack([np.full_like(t, sign), V[:, 1:] / length_or_one]) / np.sqrt(2) for sign in (1, -1))
    return _on_boundary(V, ray, normal, (1 + t / length_or_one)[:, 0] / 2, (length < t)[:, 0], (length <= -t)[:, 0])


def semidefinite(V: Floats) -> Projection:
    """On the positive semidefinite matrices, each given as its triangle with the off-diagonal times √2."""
    side = int(np.sqrt(2 * V.shape[1]))
    i, j = np.tril_indices(side)
    weights = np.where(i == j, 1, np.sqrt(2))
    matrices = np.zeros((len(V), side, side))
    matrices[:, i, j] = V / weights
    values, Q = np.linalg.eigh(matrices)
    kept = np.maximum(values, 0)
    points = ((Q * kept[:, None]) @ Q.mT)[:, i, j] * weights

    def derivatives() -> Floats:
        # In the eigenvectors' basis, entry (i, j) is damped by the divided difference of max(λ, 0).
        basis = (Q[:, i][:, :, i] * Q[:, j][:, :, j] + Q[:, i][:, :, j] * Q[:, j][:, :, i]) * np.outer(weights, weights)
        total = np.abs(values[:, i]) + np.abs(values[:, j])
        damping = (kept[:, i] + kept[:, j]) / np.where(total > 0, total, 1)
        return np.asarray((basis * damping[:, None]) @ basis.mT / 4)

    return Projection(np.where(values[:, :1] >= 0, V, points), derivatives)


def exponential(V: Floats) -> Projection:
    """On the closure of {(x, y, z): y·exp(x/y) ≤ z, y > 0}, whose boundary rays are (ρ, 1, exp ρ)."""
    x, y, z = V.T
    one, zero = np.ones(len(V)), np.zeros(len(V))

    def frame(rho: Floats) -> Floats:
        e = np.exp(rho)
        return np.array([[rho, one, e], [e, (1 - rho) * e, -one], [one, zero, e], [e, -rho * e, zero]])

    # V is a positive sum of the ray and its normal only where (ρ − 1)x + y > 0 and x − ρy > 0.
    low, high = np.where(x > 0, 1 - y / x, -np.inf), np.where(y > 0, x / y, np.inf)
    inside, opposite = (y > 0) & (y * np.exp(x / y) < z), (x > 0) & (x * np.exp(y / x - 1) <= -z)
    curved = _on_curve(V, frame, low, high, inside, opposite)
    # The face y = 0 is flat. Beyond the range of ρ, the boundary is as flat as float64 can tell.
    is_far = (high <= -LARGEST_LOGARITHM) & (y > 0) & ~inside
    is_flat = (((x <= 0) & (y <= 0)) | (low >= LARGEST_LOGARITHM) | is_far) & ~inside & ~opposite
    return _with_face(V, curved, is_flat, np.column_stack([x < 0, is_far, z > 0]))


def power(a: Floats, V: Floats) -> Projection:
    """On {(x, y, z): xᵃ y¹⁻ᵃ ≥ |z|, x, y ≥ 0}, whose boundary rays have x/y = exp ρ."""
    x, y, z = V.T
    sign, zero = np.where(z < 0, -1.0, 1.0), np.zeros(len(V))

    def frame(rho: Floats) -> Floats:
        p, q, c = np.exp((1 - a) * rho), np.exp(-a * rho), a * (1 - a)
        return np.array([[p, q, sign], [-a / p, (a - 1) / q, sign], [(1 - a) * p, -a * q, zero], [c / p, -c / q, zero]])

    # Each of the point's x and y grows with the share r of |z| that it keeps; r is where they reach the boundary.
    def sides(r: Floats) -> list[Floats]:
        pulls = ((u, 4 * weight * r * (np.abs(z) - r)) for u, weight in ((x, a), (y, 1 - a)))
        roots = ((u, pull, np.abs(u) + np.sqrt(u * u + pull)) for u, pull in pulls)
        return [np.where(u >= 0, root, pull / root) / 2 for u, pull, root in roots]

    first, second = sides(_bisect(lambda r: np.power(sides(r), [a, 1 - a]).prod(axis=0) > r, zero, np.abs(z)))
    guess = np.nan_to_num(np.log(first / second))
    inside = (x > 0) & (y > 0) & (x**a * y ** (1 - a) > np.abs(z))
    opposite = (x <= 0) & (y <= 0) & ((-x / a) ** a * (-y / (1 - a)) ** (1 - a) >= np.abs(z))
    curved = _on_curve(V, frame, guess, guess, inside, opposite)
    return _with_face(V, curved, (z == 0) & ~inside, np.column_stack([x > 0, y > 0, z != 0]))


def _bisect(is_below: Callable[[Floats], Mask], low: Floats, high: Floats) -> Floats:
    for _ in range(BISECTIONS):
        middle = (low + high) / 2
        below = is_below(middle)
        low, high = np.where(below, middle, low), np.where(below, high, middle)
    return (low + high) / 2


def _on_curve(
    V: Floats, frame: Callable[[Floats], Floats], low: Floats, high: Floats, inside: Mask, opposite: Mask
) -> Projection:
    """In three dimensions. `frame(ρ)` is a boundary ray, its outward normal, and their derivatives in ρ."""

    def is_below(rho: Floats) -> Mask:
        ray, normal, turn, _ = frame(rho)
        across = ray[[1, 2, 0]] * normal[[2, 0, 1]] - ray[[2, 0, 1]] * normal[[1, 2, 0]]  # np.cross is slow
        return np.asarray(np.sign((across * V.T).sum(axis=0)) * (across * turn).sum(axis=0) > 0)

    low, high = np.clip([low, high], -LARGEST_LOGARITHM, LARGEST_LOGARITHM)
    ray, normal, ray_turn, normal_turn = frame(_bisect(is_below, low, high)).transpose(0, 2, 1)
    across = np.cross(ray, normal)
    # As ρ changes, V moves across by both terms, and its projection by the first alone.
    own, other = (
        np.abs(np.vecdot(V, axis) / np.vecdot(axis, axis) * np.vecdot(turn, across))
        for axis, turn in ((ray, ray_turn), (normal, normal_turn))
    )
    ray, normal = (axis / np.linalg.norm(axis, axis=1, keepdims=True) for axis in (ray, normal))
    return _on_boundary(V, ray, normal, np.nan_to_num(own / (own + other)), inside, opposite)


def _on_boundary(V: Floats, ray: Floats, normal: Floats, share: Floats, inside: Mask, opposite: Mask) -> Projection:
    """V lies in the plane of a unit ray and its unit normal. The projection follows `share` of a move across it."""
    along = np.where(opposite, 0, np.maximum(np.vecdot(V, ray), 0))

    def derivatives() -> Floats:
        identity = np.eye(V.shape[1])
        on_ray, on_normal = (axis[:, :, None] * axis[:, None] for axis in (ray, normal))
        blocks = on_ray + share[:, None, None] * (identity - on_ray - on_normal)
        blocks[opposite], blocks[inside] = 0, identity
        return np.asarray(blocks)

    return Projection(np.where(inside[:, None], V, along[:, None] * ray), derivatives)


def _with_face(V: Floats, curved: Projection, is_flat: Mask, kept: Mask) -> Projection:
    """Where `is_flat`, the projection keeps some entries and sets the others to zero."""
    return Projection(
        np.where(is_flat[:, None], V * kept, curved.points),
        lambda: np.where(is_flat[:, None, None], kept[:, None] * np.eye(3), curved.derivatives()),
    )
