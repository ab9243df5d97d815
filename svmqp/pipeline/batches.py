"""Many small soft margins on rows of one Gram matrix, solved and certified together.

One against one makes thousands of problems that each take less time than a call of NumPy. So they are stacked, and
the one certificate is applied along the stack. Any that it does not pass is left for `solve`.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from svmqp.gram.operator import DENSE_ROWS, STRIP_ENTRIES, UNIT, Gram
from svmqp.gram.rows import CACHE_ENTRIES, spans
from svmqp.inputs import Floats, Indices, Mask, Matrix
from svmqp.pipeline.finishing import DOUBTFUL_ROUNDING, FEW_ON_MARGIN, FEW_VALUES, are_nearly_dependent
from svmqp.qp.bounds import Targets
from svmqp.qp.certificate import TOLERANCE, Certificate
from svmqp.qp.dual import StandardDual, midpoint
from svmqp.qp.judging import judge_stack
from svmqp.qp.polish import NEAR_BOUND, NEGLIGIBLE
from svmqp.qp.scales import total
from svmqp.runtime import spread
from svmqp.runtime.jit import compiled
from svmqp.solvers.pairs import STEPS_A_VARIABLE, solve_stack

# Problems are padded to the size of the largest in their stack, which is at most this many times their own.
PADDING = 1.2
# A stack has about this many variables.
STACK_VARIABLES = 1 << 15
# A block of fewer rows is quicker to copy from the whole matrix than to compute.
GATHERED_ROWS = 128
# There is no polish to fall back on cheaply, so a problem gets this many more steps, to this violation.
LEAST_STEPS = 5000
STACK_TOLERANCE = 1e-14
# Problems of over twice this size are solved by working sets. The first is a sample of about this size.
FIRST_VARIABLES = 192
# A working set has the variables within this share of the violation from moving, and is solved to a smaller share.
BAND, SHARE = 0.3, 0.05
# Below this violation it is nearly the right one, and is solved to the end.
SETTLED = 0.3
MOST_ROUNDS = 20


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


def solve_batch(gram: Gram, X: Matrix, sizes: Indices, rows: Indices, signs: Floats, caps: Floats) -> Iterator[Stack]:
    """`gram` is of the points X. The problems have `sizes`, and their rows, labels and caps stand one after another."""
    gram = gram.compiled()
    order = np.argsort(sizes, kind="stable")
    starts = np.cumsum(sizes) - sizes
    is_gathered = gram.size**2 < sizes @ sizes and (gram.is_costly or sizes.mean() < GATHERED_ROWS)
    whole = gram.whole() if is_gathered and gram.size <= DENSE_ROWS else None
    while len(order):
        count = min(
            int(sizes[order].searchsorted(PADDING * sizes[order[0]], "right")), 1 + STACK_VARIABLES // sizes[order[0]]
        )
        members, order = order[:count], order[count:]
        places = np.arange(sizes[members[-1]])
        is_real = places < sizes[members, None]
        entries = starts[members, None] + places * is_real
        yield _judge(_Descent(gram, whole, rows[entries], signs[entries], caps[entries] * is_real), X, members)


class _Descent:
    """SMO on a stack. `values` is Kβ. `whole` is the Gram matrix, if blocks are to be copied from it."""

    def __init__(self, gram: Gram, whole: Floats | None, rows: Indices, signs: Floats, caps: Floats) -> None:
        self.gram, self.whole, self.rows, self.signs = gram, whole, rows, signs
        self.lower = np.minimum(signs * caps, 0)
        self.upper = np.maximum(signs * caps, 0)
        self.beta, self.values = np.zeros((2, *rows.shape))
        self.steps = np.zeros(len(rows), np.intp)
        count, size = rows.shape
        self.limit = STEPS_A_VARIABLE * size + LEAST_STEPS
        if size <= 2 * FIRST_VARIABLES or gram.is_costly or count * size**2 <= STRIP_ENTRIES:
            spread(self._at_once, spans(count, CACHE_ENTRIES // size**2 or 1))
        else:
            spread(self._by_working_sets, range(count))

    def blocks(self, rows: Indices) -> Floats:
        if self.whole is None:
            parts = [self.gram.block(each, each) for each in rows]
            return parts[0][None] if len(parts) == 1 else np.array(parts)
        K = np.empty((*rows.shape, rows.shape[1]))
        _gather(self.whole, rows, K)
        return K

    def _improve(self, problems: slice | int, variables: slice | Indices, tolerance: float) -> Floats:
        """Take pair steps on these variables, and return their blocks of K."""
        part = problems, variables
        K = self.blocks(self.rows[part])
        size = K.shape[1]
        beta = self.beta[part]
        problem = self.signs[part] - self.values[part], self.lower[part], self.upper[part], np.zeros(size)
        self.steps[problems] += solve_stack(
            K, beta, *problem, np.array([0, size]), tolerance, 0.0, self.limit
        ).squeeze()
        self.beta[part] = beta
        return K

    def _at_once(self, span: slice) -> None:
        K = self._improve(span, slice(None), STACK_TOLERANCE)
        self.values[span] = (K @ self.beta[span, :, None])[..., 0]

    def _by_working_sets(self, k: int) -> None:
        """Most rows of a large problem are far from the margin, and need no kernel values but for f."""
        rows, beta = self.rows[k], self.beta[k]
        working = self.signs[k].argsort(kind="stable")[:: len(rows) // FIRST_VARIABLES]
        violation = 2.0
        for _ in range(MOST_ROUNDS):
            self._improve(k, working[None], STACK_TOLERANCE if violation < SETTLED else SHARE * violation)
            support = beta.nonzero()[0]
            self.values[k] = self.gram.product(rows[support], beta[support], rows) if len(support) else 0
            gradient = self.signs[k] - self.values[k]
            rising = np.where(beta < self.upper[k], gradient, -np.inf)
            falling = np.where(beta > self.lower[k], gradient, np.inf)
            b = midpoint(rising[working].max(), falling[working].min())
            violations = np.array([rising - b, b - falling])
            violation = violations.max()
            if not violation > NEGLIGIBLE / 100 or self.steps[k] > self.limit:
                return
            # The free variables stay. Others come from both sides, so that they have partners.
            count = min(len(support) + FIRST_VARIABLES // 2, len(rows) - 1)
            least = np.maximum(np.partition(violations, -count)[:, -count, None], -BAND * violation)
            working = ((violations >= least).any(axis=0) | (violations > -np.inf).all(axis=0)).nonzero()[0]


def _judge(descent: _Descent, X: Matrix, members: Indices) -> Stack:
    gram, rows, signs = descent.gram, descent.rows, descent.signs
    beta, values, lower, upper = descent.beta, descent.values, descent.lower, descent.upper
    caps = upper - lower
    zeros = np.zeros(rows.shape[1])
    dual = StandardDual(gram, rows, 0 * rows, signs, zeros, lower, upper, zeros, (slice(0, len(zeros)),), (0,), 1.0)
    # As in an iterate, targets are measured from the one nearest b.
    reference = np.where(sum(dual.offset_intervals(beta, signs - values)[0]) > 0, 1.0, -1.0)[:, None]
    # The entries' errors are bounded for each row's largest multiplier, and BLAS may round once for each term.
    largest = np.zeros(gram.size)
    np.maximum.at(largest, rows.ravel(), np.abs(beta).ravel())
    errors = gram.product_error(used := largest.nonzero()[0], largest[used])[rows]
    errors += UNIT * total(beta != 0) * total(np.abs(beta) * dual.magnitude) * dual.magnitude
    verdict, intervals = judge_stack(dual, beta, values, errors, Targets(signs - reference, 0.0, reference))

    # Polish would still have work to do on a residual that is not negligible, or on a β that is nearly on a bound.
    room = np.minimum(beta - lower, upper - beta)
    is_clear = (room == 0) | (room > NEAR_BOUND * np.abs(beta).max(axis=1, keepdims=True))
    is_done = (is_clear & (verdict.errors["complementarity"] <= NEGLIGIBLE)).all(axis=1)
    is_done &= verdict.rounding[:, 0] <= DOUBTFUL_ROUNDING
    # `solve` settles the categories of a small problem whose points on the margin are nearly dependent.
    on_margin = (caps > 0) & (np.abs(verdict.claim.residual) <= TOLERANCE)
    is_small = (caps > 0).sum(axis=1) * (X.size / gram.size) <= FEW_VALUES
    counts = on_margin.sum(axis=1) * (is_small & room.any(axis=1))
    for count in set(counts[(counts > 1) & (counts <= FEW_ON_MARGIN)].tolist()):
        alike = counts == count
        is_done[alike] &= ~are_nearly_dependent(
            descent.blocks, X, rows[alike][on_margin[alike]].reshape(-1, count), True
        )
    certificates = [
        certificate if certificate.optimal and done else None
        for certificate, done in zip(verdict.certificates(), is_done, strict=True)
    ]
    b = intervals.sum(axis=-1) / 2
    largest_f = np.abs((values + b) * (beta != 0)).max(axis=1)
    return Stack(members, rows, beta, np.abs(beta) == caps, b[:, 0], largest_f, descent.steps, certificates)


@compiled
def _gather(K: Floats, rows: Indices, blocks: Floats) -> None:
    for k in range(len(rows)):
        for i in range(rows.shape[1]):
            for j in range(rows.shape[1]):
                blocks[k, i, j] = K[np.uintp(rows[k, i]), np.uintp(rows[k, j])]
