"""Minimise the dual as it is done by hand: the stationary point first, then the boundary, case by case."""

import math
from collections import deque
from dataclasses import dataclass
from fractions import Fraction

import sympy as sp

from svmqp.teaching.worked.example import Example, Numbers

# With four points there are already a dozen cases, and people guess the support vectors instead.
MOST_LISTED = 3

Bound = tuple[int, Fraction]


@dataclass(frozen=True)
class Case:
    """The objective with some multipliers held at a bound and Σαy = 0 used to eliminate one more.

    `solutions` gives the unknowns where the gradient vanishes, with parameters if the system is singular.
    `point` is all of α there, with any parameter at 0. Both are None if the gradient never vanishes.
    """

    held: tuple[Bound, ...]
    unknowns: tuple[sp.Symbol, ...]
    alpha: tuple[sp.Expr, ...]
    objective: sp.Expr
    solutions: tuple[sp.Expr, ...] | None
    point: Numbers | None
    broken: tuple[Bound, ...]

    @property
    def is_feasible(self) -> bool:
        return self.point is not None and not self.broken

    @property
    def is_singular(self) -> bool:
        return any(value.free_symbols for value in self.solutions or ())


def list_cases(example: Example) -> list[Case]:
    """The case that holds nothing, then the boundary cases that it calls for.

    The first round tries every bound, as textbooks do. Later rounds try only the bounds that a case's
    stationary point breaks. That loses nothing: the objective is convex, so it does not rise on the way
    from an optimum to that point, and the way leaves the feasible set through such a bound.
    """
    every_bound = [(k, Fraction(0)) for k in example.indices]
    every_bound += [(k, upper) for k, upper in enumerate(example.upper) if upper < math.inf]
    cases: list[Case] = []
    waiting: deque[dict[int, Fraction]] = deque([{}])
    seen = set()
    while waiting:
        held = waiting.popleft()
        forced = _forced(example, held)
        if forced is None or (face := frozenset(forced.items())) in seen:
            continue
        seen.add(face)
        cases.append(case := _solve(example, held, forced))
        if not case.is_feasible:
            following = case.broken if held and case.broken else every_bound
            waiting.extend(held | {k: value} for k, value in following if k not in forced)
    return cases


def best(example: Example, cases: list[Case]) -> Numbers:
    return min((case.point for case in cases if case.point and case.is_feasible), key=example.objective)


def _forced(example: Example, held: dict[int, Fraction]) -> dict[int, Fraction] | None:
    """The held multipliers and those that the constraints then fix; None if no feasible point is left."""
    loose = [k for k in example.indices if k not in held]
    needed = -Fraction(sum(example.signs[k] * value for k, value in held.items()))
    for side in (1, -1):
        furthest = {k: example.upper[k] if example.signs[k] == side else Fraction(0) for k in loose}
        room = sum(furthest.values()) - side * needed
        if room <= 0:
            return held | furthest if room == 0 else None
    return held | {loose[0]: example.signs[loose[0]] * needed} if len(loose) == 1 else held


def _solve(example: Example, held: dict[int, Fraction], forced: dict[int, Fraction]) -> Case:
    alpha = [sp.sympify(forced.get(k, symbol)) for k, symbol in enumerate(example.alpha)]
    loose = [k for k in example.indices if k not in forced]
    if loose:
        last = loose.pop()
        alpha[last] -= example.signs[last] * example.balance(alpha)
    unknowns = tuple(example.alpha[k] for k in loose)
    objective = sp.expand(example.objective(alpha))
    gradient = [objective.diff(unknown) for unknown in unknowns]
    solutions = next(map(tuple, sp.linsolve(gradient, unknowns)), None) if unknowns else ()

    point, broken = None, []
    if solutions is not None:
        member = sp.Tuple(*solutions).xreplace(dict.fromkeys(unknowns, sp.S.Zero))
        point = tuple(Fraction(str(value.xreplace(dict(zip(unknowns, member, strict=True))))) for value in alpha)
        broken = [(k, Fraction(0)) for k, value in enumerate(point) if value < 0]
        broken += [(k, upper) for k, upper in enumerate(example.upper) if point[k] > upper]
    return Case(tuple(sorted(held.items())), unknowns, tuple(alpha), objective, solutions, point, tuple(broken))
