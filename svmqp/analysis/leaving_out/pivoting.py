"""The compiled loop that follows an optimum while some of its multipliers are driven to given values.

The optimum is piecewise linear in them. A piece ends where a basic multiplier meets a bound or another's residual
meets 0, and that variable changes roles. Nothing here is trusted: the certificate judges where it ends.
"""

from __future__ import annotations

import numpy as np

from svmqp.inputs import Array, Floats, Indices, Mask
from svmqp.runtime.jit import compiled

# A variable's role. One that is not basic is at a bound or, if the basis already spans its point, between them.
AT_LOWER, BETWEEN, AT_UPPER, BASIC, LEFT_OUT = -1, 0, 1, 2, 3
# Each step solves a system in the variables that have changed roles. Past this many, a warm solve is quicker.
MOST_SWAPS = 160
# Ties can make the path go round in circles.
MOST_STEPS = 4 * MOST_SWAPS
# A residual this much slower than the fastest is only rounding: the basis spans its point, so it must not enter.
PIVOT_TOLERANCE = 1e-7


@compiled
def _eliminate(system: Floats, size: int) -> bool:
    """Solve the system in the first `size` rows, whose right side is column `size`, in place."""
    for k in range(size):
        pivot = k
        for i in range(k + 1, size):
            if abs(system[i, k]) > abs(system[pivot, k]):
                pivot = i
        if not abs(system[pivot, k]) > 0:
            return False
        for j in range(k, size + 1):
            system[k, j], system[pivot, j] = system[pivot, j], system[k, j]
        leading = system[k, k + 1 : size + 1]
        for i in range(k + 1, size):
            factor, row = system[i, k] / system[k, k], system[i, k + 1 : size + 1]
            for j in range(len(row)):
                row[j] -= factor * leading[j]
    for k in range(size - 1, -1, -1):
        for j in range(k + 1, size):
            system[k, size] -= system[k, j] * system[j, size]
        system[k, size] /= system[k, k]
    return True


@compiled
def _fill_groups(roles: Array, residual: Floats, rates: Floats, group_of: Indices, sums: Floats) -> bool:
    """Give each sum a basic variable to keep it. While it has none, its offset moves until a residual is 0."""
    for group in range(len(sums)):
        missing, has_basic = sums[group], False
        for j in range(len(roles)):
            if group_of[j] == group:
                if roles[j] == BASIC:
                    has_basic = True
                    break
                missing -= rates[j]
        if has_basic:
            continue
        way, nearest = 1 if missing > 0 else -1, -1
        for j in range(len(roles)):
            can_move = group_of[j] == group and roles[j] != LEFT_OUT and roles[j] != way
            if can_move and (nearest < 0 or way * residual[j] > way * residual[nearest]):
                nearest = j
        if nearest < 0:
            return False
        shift, roles[nearest] = residual[nearest], BASIC
        for j in range(len(roles)):
            residual[j] -= shift * (group_of[j] == group)
    return True


@compiled
def _add_multiple(total: Floats, factor: float, vector: Floats) -> None:
    for j in range(len(total)):
        total[j] += factor * vector[j]


@compiled
def _largest(values: Floats) -> float:
    largest = 0.0
    for value in values:
        largest = max(largest, abs(value))
    return largest


@compiled
def _direction(
    tableau: Floats,
    basis_size: int,
    roles: Array,
    rates: Floats,
    drive: Floats,
    system: Floats,
    moves: Floats,
    shifts: Floats,
) -> bool:
    """Fill in the rates at which β `moves` and the residuals shift, while the roles stay as they are."""
    size = len(roles)
    swapped, outputs = np.empty(size, np.intp), np.empty(size)
    count = 0
    for j in range(size):
        swapped[count] = j
        count += (roles[j] == BASIC) != (j < basis_size)
    if count > MOST_SWAPS:
        return False
    # A swapped variable's output is now prescribed, and its input is whatever that takes.
    for a in range(count):
        j = swapped[a]
        for k in range(count):
            system[k, a] = tableau[j, swapped[k]]
        system[a, count] = (rates[j] if j < basis_size else 0.0) - drive[j]
    if not _eliminate(system, count):
        return False
    for j in range(size):
        outputs[j] = drive[j]
    for a in range(count):
        _add_multiple(outputs, system[a, count], tableau[swapped[a]])
    for j in range(size):
        moves[j] = outputs[j] if roles[j] == BASIC else rates[j]
        shifts[j] = 0.0 if roles[j] == BASIC else outputs[j]
    for a in range(count):
        j = swapped[a]
        if j < basis_size:
            shifts[j] = system[a, count]
        else:
            moves[j] = rates[j] + system[a, count]
    return True


@compiled
def _follow(
    tableau: Floats,
    basis_size: int,
    box: Floats,
    group_of: Indices,
    roles: Array,
    beta: Floats,
    residual: Floats,
    rates: Floats,
    drive: Floats,
    sums: Floats,
    growth: float,
    system: Floats,
) -> bool:
    lower, upper, beta_slack, residual_slack = box[0], box[1], box[2], box[3]
    size, left = len(beta), 1.0
    moves, shifts = np.empty(size), np.empty(size)
    for j in range(basis_size):
        rates[j] *= roles[j] != BASIC
    for _ in range(MOST_STEPS):
        if not _fill_groups(roles, residual, rates, group_of, sums):
            return False
        if not _direction(tableau, basis_size, roles, rates, drive, system, moves, shifts):
            return False
        noise = PIVOT_TOLERANCE * _largest(shifts)
        length, blocker, role = left, -1, BASIC
        now, end = 1 + growth * (1 - left), 1 + growth
        for j in range(size):
            room, side = np.inf, BASIC
            if roles[j] == BASIC:
                reached = beta[j] + left * moves[j]
                if reached > end * upper[j] + beta_slack[j]:
                    room, side = (now * upper[j] - beta[j]) / (moves[j] - growth * upper[j]), AT_UPPER
                elif reached < end * lower[j] - beta_slack[j]:
                    room, side = (now * lower[j] - beta[j]) / (moves[j] - growth * lower[j]), AT_LOWER
            elif roles[j] != LEFT_OUT:
                reached = residual[j] + left * shifts[j]
                if abs(reached) > residual_slack[j] and roles[j] * reached <= 0 and abs(shifts[j]) > noise:
                    room = -residual[j] / shifts[j]
            if room < length:
                length, blocker, role = max(room, 0.0), j, side
        _add_multiple(beta, length, moves)
        _add_multiple(residual, length, shifts)
        if blocker < 0:
            return True
        left, roles[blocker] = left - length, role
        if role != BASIC:
            rate = growth * (upper[blocker] if role == AT_UPPER else lower[blocker])
            if blocker >= basis_size:
                _add_multiple(drive, rate - rates[blocker], tableau[blocker])
            rates[blocker] = rate
    return False


@compiled
def follow_all(
    tableau: Floats,
    basis_size: int,
    box: Floats,
    group_of: Indices,
    roles: Array,
    beta: Floats,
    residual: Floats,
    rates: Floats,
    drive: Floats,
    sums: Floats,
    growth: Floats,
    arrived: Mask,
) -> None:
    """Follow one path for each row of the arrays from `roles` on, and update those in place.

    `box` has the lower and upper bounds, and how far a multiplier and a residual may err before they block.
    Over a path each bound grows by the share `growth`, each group's total by `sums`, and each variable that is not
    basic by its `rates`. `drive` is what all that does to the tableau's outputs.
    """
    system = np.empty((MOST_SWAPS, MOST_SWAPS + 1))
    for k in range(len(beta)):
        arrived[k] = _follow(
            tableau,
            basis_size,
            box,
            group_of,
            roles[k],
            beta[k],
            residual[k],
            rates[k],
            drive[k],
            sums[k],
            growth[k],
            system,
        )


@compiled
def correct_all(tableau: Floats, basis_size: int, roles: Array, beta: Floats, drive: Floats) -> None:
    """Add to each β what its `drive` asks of the variables that are now basic."""
    system, size = np.empty((MOST_SWAPS, MOST_SWAPS + 1)), len(tableau)
    rates, moves, shifts = np.zeros(size), np.empty(size), np.empty(size)
    for k in range(len(beta)):
        if _direction(tableau, basis_size, roles[k], rates, drive[k], system, moves, shifts):
            _add_multiple(beta[k], 1.0, moves)
