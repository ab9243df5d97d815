"""Compiled products with chosen rows of a matrix, dense or sparse, that copy none of them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from svmqp.gram.rows import row_arrays
from svmqp.inputs import Array, Floats, Indices, Matrix
from svmqp.runtime.jit import compiled, compiled_sums


class Rows(NamedTuple):
    """Row starts, columns and values, as `row_arrays` gives them."""

    starts: Array
    columns: Array
    values: Array
    width: int

    @classmethod
    def of(cls, features: Matrix) -> Rows:
        return cls(*row_arrays(features), features.shape[1])


@compiled
def _sparse_products(X: Rows, rows: Indices, w: Floats, offset: float, result: Floats) -> None:
    # Reordered, these sums would be vectorised with gathers, which are slower on short rows.
    for k in range(len(rows)):
        total = offset
        for p in range(np.uintp(X.starts[rows[k]]), np.uintp(X.starts[rows[k] + 1])):
            total += X.values[p] * w[np.uintp(X.columns[p])]
        result[k] = total


@compiled_sums
def _dense_products(X: Rows, rows: Indices, w: Floats, offset: float, result: Floats) -> None:
    for k in range(len(rows)):
        total = 0.0
        first = np.uintp(rows[k] * X.width)
        for column in range(np.uintp(X.width)):
            total += X.values[first + column] * w[column]
        result[k] = total + offset


@compiled
def multiply(X: Rows, rows: Indices, edges: Indices, z: Floats, result: Floats) -> None:
    """w·x + b at each of these rows, where z is w and then any offsets. `edges` divide the rows into groups."""
    for group in range(len(edges) - 1):
        some, part = rows[edges[group] : edges[group + 1]], result[edges[group] : edges[group + 1]]
        offset = z[X.width + group] if X.width + group < len(z) else 0.0
        if len(X.columns):
            _sparse_products(X, some, z, offset, part)
        else:
            _dense_products(X, some, z, offset, part)


@compiled
def add_rows(X: Rows, rows: Indices, coef: Floats, result: Floats) -> float:
    """Add Σ coef·x to the result. Returns Σ coef."""
    total = 0.0
    for k in range(len(rows)):
        row, weight = rows[k], coef[k]
        total += weight
        if len(X.columns):
            for p in range(np.uintp(X.starts[row]), np.uintp(X.starts[row + 1])):
                result[np.uintp(X.columns[p])] += weight * X.values[p]
        else:
            first = np.uintp(row * X.width)
            for column in range(np.uintp(X.width)):
                result[column] += weight * X.values[first + column]
    return total
