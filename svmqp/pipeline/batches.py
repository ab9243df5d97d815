"""Many small soft margins on rows of one Gram matrix, solved and certified together.

One against one makes thousands of problems that each take less time than a call of NumPy. So they are stacked, and
the one certificate is applied along the stack. Any that it does not pass is left for `solve`.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from svmqp.gram.operator import DENSE_ROWS, ROUNDING, Gram
from svmqp.gram.rows import CACHE_ENTRIES, spans
from svmqp.inputs import Floats, Indices, Mask
from svmqp.qp import stacks, stationarity
from svmqp.qp.certificate import CONDITIONS, Certificate
from svmqp.qp.conditions import Claim
from svmqp.qp.judging import weigh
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
    gram, order, starts = gram.compiled(), np.argsort(sizes, kind="stable"), np.cumsum(sizes) - sizes
    whole = gram.whole() if gram.size <= DENSE_ROWS and gram.size**2 <= sizes @ sizes else None
    unit_noise = gram.noise(np.arange(gram.size), 1 / (gram.size * gram.magnitude))
    while len(order):
        count = min(
            int(sizes[order].searchsorted(PADDING * sizes[order[0]], "right")), 1 + STACK_VARIABLES // sizes[order[0]]
        )
        members, order = order[:count], order[count:]
        places = np.arange(sizes[members[-1]])
        is_real = places < sizes[members, None]
        entries = starts[members, None] + places * is_real
        yield _solve(gram, whole, unit_noise, members, rows[entries], signs[entries], caps[entries] * is_real)


def _solve(
    gram: Gram, whole: Floats | None, unit_noise: Floats, members: Indices, rows: Indices, signs: Floats, caps: Floats
) -> Stack:
    lower, upper = np.minimum(signs * caps, 0), np.maximum(signs * caps, 0)
    (beta, values), steps = np.zeros((2, *rows.shape)), np.zeros(len(rows), np.intp)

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

    spread(work, spans(len(rows), 1 + CACHE_ENTRIES // rows.shape[1] ** 2))
    # As in an iterate, targets are measured from the one nearest b.
    reference = np.where(_offset(signs - values, beta, lower, upper) > 0, 1.0, -1.0)
    offset = _offset(signs - reference - values, beta, lower, upper)
    noise = total(gram.magnitude[rows] * np.abs(beta)) * unit_noise[rows] + 2 * ROUNDING * np.abs(signs - reference)
    claim = Claim(
        beta=beta,
        offset=offset,
        values=values,
        noise=noise,
        squared_norm=total(beta * values),
        target=signs - reference,
        lower=lower,
        upper=upper,
        ridge=np.zeros(rows.shape[1]),
        diagonal=gram.diagonal[rows],
        members=np.ones((rows.shape[1], 1)),
        totals=np.zeros(1),
        unit=1.0,
    )
    certificates = _certificates(claim, signs, stationarity.of_kernel_sums_in_stack(gram, rows, claim))
    return Stack(
        members,
        rows,
        beta,
        np.abs(beta) == caps,
        (offset + reference)[:, 0],
        np.abs((values + offset + reference) * (beta != 0)).max(axis=1),
        steps,
        certificates,
    )


@compiled
def _blocks(K: Floats, rows: Indices) -> Floats:
    blocks = np.empty((len(rows), rows.shape[1], rows.shape[1]))
    for k, each in enumerate(rows):
        for i, row in enumerate(each):
            for j, column in enumerate(each):
                blocks[k, i, j] = K[np.uintp(row), np.uintp(column)]
    return blocks


def _offset(gradient: Floats, beta: Floats, lower: Floats, upper: Floats) -> Floats:
    """The middle of each problem's interval for b."""
    return stacks.offset_intervals(beta, gradient, lower, upper, np.zeros(1, np.intp)).mean(axis=-1)  # type: ignore[no-any-return]


def _certificates(claim: Claim, margins: Floats, w_error: stationarity.WError) -> list[Certificate | None]:
    """None wherever polish would still have had work to do."""
    beta, verdict = claim.beta, weigh(claim, w_error, claim.beta, 0.0, margins)
    errors = np.array([verdict.errors[name].max(axis=1) for name in CONDITIONS])
    room, sizes = np.minimum(beta - claim.lower, claim.upper - beta), np.abs(beta)
    is_clear = ((room == 0) | (room > NEAR_BOUND * sizes.max(axis=1, keepdims=True))).all(axis=1)
    is_done = verdict.holds[:, 0] & is_clear & stacks.is_feasible(claim)
    is_done &= verdict.errors["complementarity"].max(axis=1) <= NEGLIGIBLE
    figures = np.vstack(
        [verdict.primal.T, (verdict.primal - verdict.gap).T, verdict.relative_gap.T, errors, verdict.rounding.T]
    )
    return [
        Certificate(True, *each) if done else None
        for done, each in zip(is_done.tolist(), figures.T.tolist(), strict=True)
    ]
