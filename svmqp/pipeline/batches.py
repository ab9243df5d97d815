"""Many small soft margins on rows of one Gram matrix, solved and certified together.

One against one makes thousands of problems that each take less time than a call of NumPy. So they are stacked, and
the one certificate is applied along the stack. Any that it does not pass is left for `solve`.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from svmqp.gram.operator import DENSE_ROWS, UNIT, Gram
from svmqp.gram.rows import CACHE_ENTRIES, spans
from svmqp.inputs import Floats, Indices, Mask
from svmqp.pipeline.finishing import DOUBTFUL_ROUNDING, FEW_ON_MARGIN
from svmqp.qp.bounds import Targets
from svmqp.qp.certificate import TOLERANCE, Certificate
from svmqp.qp.dual import StandardDual
from svmqp.qp.judging import judge_stack
from svmqp.qp.polish import NEAR_BOUND, NEGLIGIBLE
from svmqp.qp.scales import total
from svmqp.runtime import spread
from svmqp.runtime.jit import compiled
from svmqp.solvers.pairs import solve_stack

# Problems are padded to the size of the largest in their stack, which is at most this many times their own.
PADDING = 1.2
# A stack has about this many variables.
STACK_VARIABLES = 1 << 15


@dataclass(frozen=True, eq=False)
class Stack:
    """Problems `members`, one a row of each array. A padding variable has a cap of 0."""

    members: Indices
    rows: Indices
    beta: Floats
    is_bounded: Mask
    b: Floats
    largest_f: Floats  # in size, among the support vectors
    steps: Indices
    certificates: list[Certificate | None]


def solve_batch(gram: Gram, sizes: Indices, rows: Indices, signs: Floats, caps: Floats) -> Iterator[Stack]:
    """The problems have `sizes`, and their rows, labels and caps stand one after another."""
    gram = gram.compiled()
    order = np.argsort(sizes, kind="stable")
    starts = np.cumsum(sizes) - sizes
    whole = gram.whole() if gram.size <= DENSE_ROWS and gram.size**2 <= sizes @ sizes else None
    while len(order):
        count = min(
            int(sizes[order].searchsorted(PADDING * sizes[order[0]], "right")), 1 + STACK_VARIABLES // sizes[order[0]]
        )
        members, order = order[:count], order[count:]
        places = np.arange(sizes[members[-1]])
        is_real = places < sizes[members, None]
        entries = starts[members, None] + places * is_real
        yield _solve(gram, whole, members, rows[entries], signs[entries], caps[entries] * is_real)


def _solve(gram: Gram, whole: Floats | None, members: Indices, rows: Indices, signs: Floats, caps: Floats) -> Stack:
    lower = np.minimum(signs * caps, 0)
    upper = np.maximum(signs * caps, 0)
    (beta, values), steps = np.zeros((2, *rows.shape)), np.zeros(len(rows), np.intp)

    is_doubtful = np.zeros(len(rows), bool)

    def work(span: slice) -> None:
        part = rows[span]
        if whole is None:
            K = (
                gram.block(part[0], part[0])[None]
                if len(part) == 1
                else np.array([gram.block(each, each) for each in part])
            )
        else:
            K = _blocks(whole, part)
        solve_stack(K, signs[span], lower[span], upper[span], beta[span], steps[span])
        values[span] = (K @ beta[span, :, None])[..., 0]
        is_free = (lower[span] < beta[span]) & (beta[span] < upper[span])
        is_doubtful[span] = _has_near_copies(K, signs[span] - values[span], is_free, caps[span] > 0)

    spread(work, spans(len(rows), 1 + CACHE_ENTRIES // rows.shape[1] ** 2))
    zeros = np.zeros(rows.shape[1])
    dual = StandardDual(gram, rows, 0 * rows, signs, zeros, lower, upper, zeros, (slice(0, len(zeros)),), (0,), 1.0)
    # As in an iterate, targets are measured from the one nearest b.
    reference = np.where(sum(dual.offset_intervals(beta, signs - values)[0]) > 0, 1.0, -1.0)[:, None]
    # The entries' errors are bounded for each row's largest multiplier, and BLAS may round once for each term.
    largest = np.zeros(gram.size)
    np.maximum.at(largest, rows.ravel(), np.abs(beta).ravel())
    errors = gram.product_error(used := largest.nonzero()[0], largest[used])[rows]
    errors += (
        UNIT * np.count_nonzero(beta, axis=1, keepdims=True) * total(np.abs(beta) * dual.magnitude) * dual.magnitude
    )
    verdict, intervals = judge_stack(dual, beta, values, errors, Targets(signs - reference, 0.0, reference))

    # Polish would still have work to do on a residual that is not negligible, or on a β that is nearly on a bound.
    room = np.minimum(beta - lower, upper - beta)
    is_clear = (room == 0) | (room > NEAR_BOUND * np.abs(beta).max(axis=1, keepdims=True))
    is_done = (is_clear & (verdict.errors["complementarity"] <= NEGLIGIBLE)).all(axis=1)
    is_done &= ~is_doubtful & (verdict.rounding[:, 0] <= DOUBTFUL_ROUNDING)
    certificates = [
        certificate if certificate.optimal and done else None
        for certificate, done in zip(verdict.certificates(), is_done, strict=True)
    ]
    b = intervals.mean(axis=-1)
    largest_f = np.abs((values + b) * (beta != 0)).max(axis=1)
    return Stack(members, rows, beta, np.abs(beta) == caps, b[:, 0], largest_f, steps, certificates)


def _has_near_copies(K: Floats, gradient: Floats, is_free: Mask, is_real: Mask) -> Mask:
    """Whether two of a few points on the margin nearly coincide. `solve` then settles their categories."""
    problems = np.arange(len(K))[:, None]
    b = gradient[problems, is_free.argmax(axis=1)[:, None]]
    on_margin = is_real & (np.abs(gradient - b) <= TOLERANCE)
    counts = np.count_nonzero(on_margin, axis=1)
    chosen = np.argsort(~on_margin, axis=1, kind="stable")[:, : counts.max(where=counts <= FEW_ON_MARGIN, initial=0)]
    block = K[problems[..., None], chosen[:, :, None], chosen[:, None]]
    squares = np.einsum("kii->ki", block)
    sums = squares[:, :, None] + squares[:, None]
    is_near = np.tril(sums - 2 * block < NEAR_BOUND * sums, -1).any(axis=2)
    return np.asarray((is_near & on_margin[problems, chosen]).any(axis=1) & (counts <= FEW_ON_MARGIN))


@compiled
def _blocks(K: Floats, rows: Indices) -> Floats:
    blocks = np.empty((len(rows), rows.shape[1], rows.shape[1]))
    for k, each in enumerate(rows):
        for i, row in enumerate(each):
            for j, column in enumerate(each):
                blocks[k, i, j] = K[np.uintp(row), np.uintp(column)]
    return blocks
