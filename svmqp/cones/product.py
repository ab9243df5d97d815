"""The cones of a cone program, each known through the projection on it and that projection's derivative.

Every projection takes a table with one point a row.
"""

from __future__ import annotations

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import compress

import numpy as np
from scipy import sparse

from svmqp.inputs import Array, Floats, Indices, Mask, Matrix

KINDS = ("zero", "nonneg", "soc", "psd", "exp", "p3d")
# A boundary ray is named by the logarithm of a ratio of its entries. Squares overflow not far past this.
LARGEST_LOGARITHM = 150.0
# Enough halvings to take that range down to rounding.
BISECTIONS = 64
# For a real analytic f, Im f(ρ + ih) / h is f′(ρ), with no cancellation (Squire and Trapp, 1998).
COMPLEX_STEP = 1e-20

# The nearest points and, on demand, the derivative at each as a square matrix.
Projection = tuple[Floats, Callable[[], Floats]]


@dataclass(frozen=True, eq=False)
class Cones:
    """A product of cones in CVXPY's order: how many rows are equations (`zero`) and inequalities, the size of each
    second-order cone, the side of each semidefinite one, how many are exponential, and each power cone's exponent.
    """

    zero: int = 0
    nonneg: int = 0
    soc: tuple[int, ...] = ()
    psd: tuple[int, ...] = ()
    exp: int = 0
    p3d: tuple[float, ...] = ()

    @property
    def flat(self) -> int:
        """How many rows are equations or inequalities. They come first."""
        return self.zero + self.nonneg

    @cached_property
    def sizes(self) -> Indices:
        triangles = [side * (side + 1) // 2 for side in self.psd]
        return np.array([1] * self.flat + [*self.soc, *triangles] + [3] * (self.exp + len(self.p3d)), np.intp)

    @cached_property
    def _starts(self) -> Indices:
        return np.cumsum(self.sizes) - self.sizes

    @cached_property
    def _kinds(self) -> Array:
        return np.repeat(KINDS, (self.zero, self.nonneg, len(self.soc), len(self.psd), self.exp, len(self.p3d)))

    @cached_property
    def tables(self) -> list[tuple[str, Indices]]:
        """The curved cones of each kind and size, as a table with one cone's rows in each line."""
        return [
            (kind, self._starts[(self._kinds == kind) & (self.sizes == size), None] + np.arange(size))
            for kind in KINDS[2:]
            for size in np.unique(self.sizes[self._kinds == kind])
        ]

    def among(self, rows: Mask) -> Cones:
        """The product of the cones in these rows."""
        zero, nonneg, soc, psd, exp, p3d = (rows[self._starts[self._kinds == kind]].tolist() for kind in KINDS)
        sizes = tuple(compress(self.soc, soc)), tuple(compress(self.psd, psd))
        return Cones(sum(zero), sum(nonneg), *sizes, sum(exp), tuple(compress(self.p3d, p3d)))

    def largest(self, values: Array) -> Array:
        """For each row, the largest of the values in its cone. Any values past the last row stay as they are."""
        return self._pooled(values, np.max)

    def means(self, values: Floats) -> Floats:
        """The same, with the mean."""
        return self._pooled(values, np.mean)

    def _pooled(self, values: Array, pool: Callable[..., Array]) -> Array:
        pooled = values.copy()
        for _, rows in self.tables:
            pooled[rows] = pool(values[rows], axis=1, keepdims=True)
        return pooled

    def _projections(self, v: Floats) -> Iterator[tuple[Indices, Projection]]:
        on: dict[str, Callable[[Floats], Projection]] = {
            "soc": second_order,
            "psd": semidefinite,
            "exp": exponential,
            "p3d": partial(power, np.array(self.p3d)),
        }
        return ((rows, on[kind](v[rows])) for kind, rows in self.tables)

    def project_dual(self, v: Floats) -> Floats:
        """The nearest point of the dual cone, which by Moreau's identity is v + (the cone's point nearest −v)."""
        nearest = np.append(v[: self.zero], np.maximum(v[self.zero :], 0))
        for rows, (points, _) in self._projections(-v):
            nearest[rows] = v[rows] + points
        return nearest

    def derivative(self, v: Floats) -> tuple[Matrix, Matrix]:
        """The derivative J of `project_dual`, and J − J², which is zero where the cone is flat."""
        active = np.union1d(np.arange(self.zero), np.flatnonzero(v[: self.flat] > 0))
        slope = sparse.csr_array((np.ones(len(active)), (active, active)), (len(v), len(v)))
        bend = sparse.csr_array(slope.shape)
        for rows, (_, derivatives) in self._projections(-v):
            size = rows.shape[1]
            blocks = np.eye(size) - derivatives()
            places = np.repeat(rows, size), np.tile(rows, size).ravel()
            slope += sparse.csr_array((blocks.ravel(), places), slope.shape)
            bend += sparse.csr_array(((blocks - blocks @ blocks).ravel(), places), slope.shape)
        return slope, bend


def second_order(V: Floats) -> Projection:
    """On {(t, u): ‖u‖ ≤ t}."""
    t = V[:, 0]
    length = np.linalg.norm(V[:, 1:], axis=1)
    unit = V / np.where(length > 0, length, 1)[:, None]
    ray, normal = (np.insert(unit[:, 1:], 0, sign, axis=1) / np.sqrt(2) for sign in (1, -1))
    return _on_boundary(V, ray, normal, (1 + unit[:, 0]) / 2, length < t, length <= -t)


def triangle(size: int) -> tuple[int, Indices, Indices, Floats]:
    """A symmetric matrix is held as a triangle of `size` entries: its side, their rows, columns and factors."""
    side = int(np.sqrt(2 * size))
    i, j = np.tril_indices(side)
    return side, i, j, np.where(i == j, 1, np.sqrt(2))


def semidefinite(V: Floats) -> Projection:
    """On the positive semidefinite matrices."""
    side, i, j, factors = triangle(V.shape[1])
    matrices = np.zeros((len(V), side, side))
    matrices[:, i, j] = V / factors
    values, Q = np.linalg.eigh(matrices)
    kept = np.maximum(values, 0)
    points = ((Q * kept[:, None]) @ Q.mT)[:, i, j] * factors

    def derivatives() -> Floats:
        # In the eigenvectors' basis, entry (i, j) is damped by the divided difference of max(λ, 0).
        upper, lower = Q[:, i], Q[:, j]
        basis = (upper[..., i] * lower[..., j] + upper[..., j] * lower[..., i]) * np.outer(factors, factors)
        total = np.abs(values[:, i]) + np.abs(values[:, j])
        damping = (kept[:, i] + kept[:, j]) / np.where(total > 0, total, 1)
        return np.asarray((basis * damping[:, None]) @ basis.mT / 4)

    return np.where(values[:, :1] >= 0, V, points), derivatives


def exponential(V: Floats) -> Projection:
    """On the closure of {(x, y, z): y·exp(x/y) ≤ z, y > 0}, whose boundary rays are (ρ, 1, exp ρ).

    Friberg, "Projection onto the exponential cone: a univariate root-finding problem" (2023).
    """
    x, y, z = V.T
    one = np.ones(len(V))

    def frame(rho: Array) -> Array:
        e = np.exp(rho)
        return np.array([[rho, one, e], [e, (1 - rho) * e, -one]])

    def is_below(rho: Floats) -> Mask:
        e = np.exp(rho)
        return np.asarray(((rho - 1) * x + y) * e - (x - rho * y) / e < (rho * (rho - 1) + 1) * z)

    # V is a positive sum of the ray and its normal only where (ρ − 1)x + y > 0 and x − ρy > 0.
    low, high = np.where(x > 0, 1 - y / x, -np.inf), np.where(y > 0, x / y, np.inf)
    rho = _bisect(is_below, low, high)
    inside = (y > 0) & (y * np.exp(x / y) < z)
    opposite = (x > 0) & (x * np.exp(y / x - 1) <= -z)
    # The face y = 0 is flat. Beyond the range of ρ, the boundary is as flat as float64 can tell.
    is_far = (high <= -LARGEST_LOGARITHM) & (y > 0)
    is_flat = ((x <= 0) & (y <= 0) | (low >= LARGEST_LOGARITHM) | is_far) & ~inside & ~opposite
    curved = _on_curve(V, frame, rho, inside, opposite)
    return _with_face(V, curved, is_flat, np.column_stack([x < 0, is_far, z > 0]))


def power(a: Floats, V: Floats) -> Projection:
    """On {(x, y, z): xᵃ y¹⁻ᵃ ≥ |z|, x, y ≥ 0}, whose boundary rays have x/y = exp ρ."""
    xy, z = V.T[:2], V[:, 2]
    exponents = np.array([a, 1 - a])
    height = abs(z)
    sign = np.copysign(1, z)

    def frame(rho: Array) -> Array:
        ray = np.exp(np.array([1 - a, -a]) * rho)
        return np.array([[*ray, sign], [*(-exponents / ray), sign]])

    def is_below(rho: Floats) -> Mask:
        # V is (|z| − μ)·ray + μ·normal. By x, μ rises with ρ, and by y it falls.
        ray, normal = frame(rho)[:, :2]
        by_x, by_y = np.clip((height * ray - xy) / (ray - normal), 0, height)
        return np.asarray(by_x < by_y)

    # A negative entry makes the product NaN, and so the comparison false.
    inside = (xy**exponents).prod(axis=0) > height
    opposite = ((-xy / exponents) ** exponents).prod(axis=0) >= height
    far = np.full(len(V), np.inf)
    curved = _on_curve(V, frame, _bisect(is_below, -far, far), inside, opposite)
    return _with_face(V, curved, (z == 0) & ~inside, V > 0)


def _bisect(is_below: Callable[[Floats], Mask], low: Floats, high: Floats) -> Floats:
    below, above = np.clip([low, high], -LARGEST_LOGARITHM, LARGEST_LOGARITHM)
    for _ in range(BISECTIONS):
        middle: Floats = (below + above) / 2
        below, above = np.where(is_below(middle), [middle, above], [below, middle])
    return middle


def _on_curve(V: Floats, frame: Callable[[Array], Array], rho: Floats, inside: Mask, opposite: Mask) -> Projection:
    """In three dimensions. `frame(ρ)` is a boundary ray and its outward normal, and V lies in their plane."""
    moved = frame(rho + 1j * COMPLEX_STEP).mT
    lengths = np.linalg.norm(moved.real, axis=2, keepdims=True)
    axes, turns = moved.real / lengths, moved.imag / lengths
    # As ρ changes, V moves out of the plane as both axes turn, and its projection only as the ray does.
    own, other = np.abs(np.vecdot(V, axes) * np.vecdot(turns, np.cross(*axes)))
    return _on_boundary(V, axes[0], axes[1], np.nan_to_num(own / (own + other)), inside, opposite)


def _on_boundary(V: Floats, ray: Floats, normal: Floats, share: Floats, inside: Mask, opposite: Mask) -> Projection:
    """V lies in the plane of a unit ray and its unit normal. The projection follows `share` of a move across it."""
    along = np.where(opposite, 0, np.maximum(np.vecdot(V, ray), 0))

    def derivatives() -> Floats:
        identity = np.eye(V.shape[1])
        on_ray, on_normal = (axis[:, :, None] * axis[:, None] for axis in (ray, normal))
        blocks: Floats = on_ray + share[:, None, None] * (identity - on_ray - on_normal)
        blocks[opposite] = 0
        blocks[inside] = identity
        return blocks

    return np.where(inside[:, None], V, along[:, None] * ray), derivatives


def _with_face(V: Floats, curved: Projection, is_flat: Mask, kept: Mask) -> Projection:
    """Where `is_flat`, the projection keeps some entries and sets the others to zero."""
    points, derivatives = curved
    return (
        np.where(is_flat[:, None], V * kept, points),
        lambda: np.where(is_flat[:, None, None], kept[:, None] * np.eye(3), derivatives()),
    )
