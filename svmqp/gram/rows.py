"""Operations on the rows of a matrix, the same for dense and sparse."""

from __future__ import annotations

from functools import partial

import numpy as np
from scipy import sparse

from svmqp.inputs import Array, Floats, Indices, Matrix, dense, frozen

# A median of this many evenly spaced rows is central enough, and costs nothing on large data.
SAMPLE_ROWS = 127
# A dense matrix with fewer entries than this share is faster to work on as a sparse one...
SPARSE_SHARE = 0.3
# ...once it is large enough to repay the conversion.
SPARSE_FROM_ENTRIES = 200_000
# A feature counts as huge from this many times the median feature's mean square.
HUGE_FEATURE = 100
# Work that is done in parts takes this many values at a time, which stay in cache.
CACHE_ENTRIES = 1 << 17
# A long sum adds this many terms plainly, and then adds those partial sums with compensation.
SUMMED_ROWS = 8


def spans(count: int, step: int) -> list[slice]:
    return [slice(start, start + step) for start in range(0, count, step)]


def strips(count: int, width: int) -> list[slice]:
    """Spans of rows of this width that about fit in cache, but are tall enough for a matrix product to be fast."""
    return spans(count, 64 + CACHE_ENTRIES // (width + 256))


def sample(X: Matrix) -> Matrix:
    return X[:: 1 + (X.shape[0] - 1) // SAMPLE_ROWS]


def centre_of(X: Matrix) -> Floats:
    """A median of each column.

    Unlike a mean it is one of the values, so subtracting it from nearby values is exact; it ignores
    outliers; and it is 0 in a column that is mostly 0, so sparse data stays sparse.
    """
    few = sample(X)
    centre = np.zeros(X.shape[1])
    columns: slice | Indices = slice(None)
    if not isinstance(X, np.ndarray):
        columns = np.flatnonzero(2 * np.bincount(few.indices, minlength=X.shape[1]) >= few.shape[0])
        few = few[:, columns].toarray()
    centre[columns] = np.sort(few, axis=0)[len(few) // 2]
    return centre


def minus(X: Matrix, centre: Floats) -> Matrix:
    """X with `centre` taken from each row."""
    if not centre.any():
        return X
    if isinstance(X, np.ndarray):
        return X - centre
    result = X - sparse.csr_array(np.ones((X.shape[0], 1))) @ sparse.csr_array(centre[None])
    result.sort_indices()
    return result


def centred(X: Matrix, centre: Floats) -> Matrix:
    """`minus(X, centre)`, as a sparse matrix if it is large and mostly zero, else as a dense one."""
    if X.shape[0] * X.shape[1] < SPARSE_FROM_ENTRIES:
        return minus(dense(X), centre)
    few = minus(sample(X), centre)
    if (few != 0).sum() > SPARSE_SHARE * few.shape[0] * few.shape[1]:
        return minus(dense(X), centre)
    if not isinstance(X, np.ndarray):
        return minus(X, centre)
    entries = np.flatnonzero(centre != X)
    starts = np.searchsorted(entries, np.arange(X.shape[0] + 1) * X.shape[1])
    columns = entries % X.shape[1]
    return sparse.csr_array((X.ravel()[entries] - centre[columns], columns, starts), shape=X.shape)


def stacked(X: Matrix, more: Matrix) -> Matrix:
    """X with more rows, in the format of `centred`."""
    if not more.shape[0]:
        return X
    X = centred(X, np.zeros(X.shape[1]))
    return (
        np.vstack([X, dense(more)]) if isinstance(X, np.ndarray) else sparse.vstack([X, sparse.csr_array(more)], "csr")
    )


def without_empty_columns(X: Matrix) -> tuple[Matrix, Indices | slice]:
    """X on the columns that a sparse matrix uses, and those columns. Hashed features leave most empty."""
    if isinstance(X, np.ndarray) or not X.nnz:
        return X, slice(None)
    is_used = np.zeros(X.shape[1], bool)
    is_used[X.indices] = True
    if is_used.all():
        return X, slice(None)
    columns = np.flatnonzero(is_used)
    places = np.cumsum(is_used, dtype=X.indices.dtype) - 1
    return sparse.csr_array((X.data, places[X.indices], X.indptr), (X.shape[0], len(columns))), columns


def row_arrays(X: Matrix) -> tuple[Array, Array, Array]:
    """Row starts, columns and values for compiled loops, always in the same types. Dense rows list no columns."""
    if isinstance(X, np.ndarray):
        parts = np.arange(X.shape[0] + 1) * X.shape[1], np.zeros(0, np.uint32), X.ravel()
    else:
        parts = X.indptr.astype(np.intp), X.indices.astype(np.int32, copy=False).view(np.uint32), X.data
    return frozen(parts[0]), frozen(parts[1]), frozen(parts[2].view())


def squared(X: Matrix) -> Matrix:
    return X * X if isinstance(X, np.ndarray) else sparse.csr_array((X.data**2, X.indices, X.indptr), X.shape)


def squared_norms(X: Matrix) -> Floats:
    norms: Floats = np.einsum("ij,ij->i", X, X) if isinstance(X, np.ndarray) else squared(X) @ np.ones(X.shape[1])
    return norms


def typical_squared_norm(X: Matrix) -> float:
    """The mean ‖x‖², less what a few huge features add. Scaling by those would drown all the others."""
    few = sample(X)
    squares = np.ones(few.shape[0]) @ squared(few) / few.shape[0]
    used = squares[squares > 0]
    if not len(used):
        return 1.0
    return float(np.minimum(used, HUGE_FEATURE * np.sort(used)[(len(used) - 1) // 2]).sum())


def accurate_sum(terms: Floats) -> Floats:
    """The sum of n terms along the first axis, to within u|sum| + 5(nu)²Σ|terms|, for the unit roundoff u.

    Adding and removing a pivot rounds each term to a grid on which they add up exactly, and leaves rests below
    5uΣ|terms| (Rump, Ogita and Oishi, "Accurate floating-point summation", 2008).
    """
    pivot = 4 * np.abs(terms).sum(axis=0)
    high = terms + pivot - pivot
    return np.asarray(high.sum(axis=0) + (terms - high).sum(axis=0))


def blocked_sum(coef: Floats, X: Matrix) -> Floats:
    """coef @ X, to within (SUMMED_ROWS + 2)·u·|coef| @ |X|, for fewer than 4·10⁷ rows."""
    if isinstance(X, np.ndarray):
        blocks = len(X) // SUMMED_ROWS
        end = blocks * SUMMED_ROWS
        parts = coef[:end].reshape(blocks, 1, SUMMED_ROWS) @ X[:end].reshape(blocks, SUMMED_ROWS, X.shape[1])
        return accurate_sum(np.vstack([parts[:, 0], coef[end:] @ X[end:]], dtype=float))
    # `accurate_sum`, on each column's stored entries.
    terms = X.data * np.repeat(coef, np.diff(X.indptr))
    by_column = partial(np.bincount, columns := X.indices.astype(np.intp), minlength=X.shape[1])
    pivots = (4 * by_column(np.abs(terms)))[columns]
    high = terms + pivots - pivots
    return np.add(by_column(high), by_column(terms - high), dtype=float)


def nonzeros(X: Matrix) -> Indices:
    """How many entries each row stores. Only those can cause rounding in an inner product."""
    return np.full(len(X), X.shape[1]) if isinstance(X, np.ndarray) else np.diff(X.indptr)


def weighted_sum(weights: Floats, X: Matrix) -> Floats:
    """weights @ X without BLAS, whose rounding depends on how many threads it has."""
    result: Floats = np.einsum("i,ij->j", weights, X) if isinstance(X, np.ndarray) else weights @ X
    return result


def variances(X: Matrix, weights: Floats) -> Floats:
    """The weighted variance of each column, unaffected by an offset."""
    shares = weights / weights.sum()
    near = minus(X, centre_of(X if weights.all() else X[weights > 0]))
    return np.asarray(np.maximum(weighted_sum(shares, squared(near)) - weighted_sum(shares, near) ** 2, 0))


def row_keys(X: Matrix) -> Floats:
    """A number for each row, which equal rows share and others almost never do."""
    direction = np.random.default_rng(0).standard_normal(X.shape[1])
    # einsum treats every row alike; BLAS may round two equal rows differently.
    keys: Floats = np.einsum("ij,j->i", X, direction) if isinstance(X, np.ndarray) else X @ direction
    return keys


def first_copies(X: Matrix) -> Indices:
    """For each row, the first row equal to it."""
    keys = row_keys(X)
    order = np.argsort(keys)
    first = np.arange(len(keys))
    is_new = np.diff(keys[order], prepend=-np.inf) != 0
    if not is_new.all():
        first[order] = np.minimum.reduceat(order, np.flatnonzero(is_new))[np.cumsum(is_new) - 1]
        copies = np.flatnonzero(first != np.arange(len(keys)))
        differing = copies[(X[copies] != X[first[copies]]).sum(axis=1) > 0]
        first[differing] = differing
    return first
