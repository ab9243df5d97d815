"""Minimise the dual of two or three points by hand: the stationary point first, then the boundary, case by case."""

from collections import deque
from fractions import Fraction

import numpy as np
import sympy as sp

from svmqp.inputs import Array
from svmqp.teaching import notation
from svmqp.teaching.blocks import Text
from svmqp.teaching.handout import Columns, Handout
from svmqp.teaching.notation import add, equation, tex
from svmqp.teaching.worked.example import ZERO, Example

# With four points there are already a dozen cases, and people guess the support vectors instead.
MOST_LISTED = 3

# Some multipliers, each with its value.
Held = dict[int, Fraction]


class Case:
    """The objective with some multipliers held at a bound, and Σαy = 0 used to eliminate one more.

    `solutions` gives the unknowns where the gradient vanishes, with parameters if the system is singular, and is
    None if it never vanishes. `point` is all of α there, with any parameter at 0, and `broken` the bounds it breaks.
    """

    def __init__(self, example: Example, held: Held, forced: Held) -> None:
        self.held = held
        self.alpha = alpha = np.array([forced.get(k, symbol) for k, symbol in enumerate(example.alpha)])
        loose = [k for k in range(len(alpha)) if k not in forced]
        if loose:
            last = loose.pop()
            alpha[last] -= example.signs[last] * (example.signs @ alpha)
        self.unknowns = unknowns = list(example.alpha[loose])
        self.objective = sp.expand(example.objective(alpha))
        self.gradient = [self.objective.diff(unknown) for unknown in unknowns]
        self.solutions = next(iter(sp.linsolve(self.gradient, unknowns)), None) if unknowns else ()
        self.broken = []
        if self.solutions is not None:
            general = sp.Tuple(*alpha).subs(zip(unknowns, self.solutions, strict=True))
            self.is_singular = bool(general.free_symbols)
            self.point = point = np.array([Fraction(value) for value in general.subs(dict.fromkeys(unknowns, 0))])
            self.broken = [(k, bound) for k, bound in _bounds(example) if (point[k] > bound if bound else point[k] < 0)]
        self.is_feasible = self.solutions is not None and not self.broken


def list_cases(example: Example) -> list[Case]:
    """The case that holds nothing, then the boundary cases that it calls for.

    The first round tries every bound, as textbooks do. Later rounds try only the bounds that a case's
    stationary point breaks. That loses nothing: the objective is convex, so it does not rise on the way
    from an optimum to that point, and the way leaves the feasible set through such a bound.
    """
    cases = []
    waiting: deque[Held] = deque([{}])
    seen = []
    while waiting:
        held = waiting.popleft()
        forced = _forced(example, held)
        if forced is None or forced in seen:
            continue
        seen.append(forced)
        cases.append(case := Case(example, held, forced))
        if not case.is_feasible:
            following = case.broken if held and case.broken else _bounds(example)
            waiting.extend(held | {k: value} for k, value in following if k not in forced)
    return cases


def _bounds(example: Example) -> list[tuple[int, Fraction]]:
    return [(k, bound) for k, bound in [*enumerate(example.zeros), *enumerate(example.upper)] if bound < np.inf]


def _forced(example: Example, held: Held) -> Held | None:
    """The held multipliers and those that the constraints then fix; None if no feasible point is left."""
    y = example.signs
    loose = [k for k in range(len(y)) if k not in held]
    needed = -sum(y[k] * value for k, value in held.items())
    for side in (1, -1):
        furthest = {k: example.upper[k] if y[k] == side else ZERO for k in loose}
        spare = sum(furthest.values()) - side * needed
        if spare <= 0:
            return held | furthest if spare == 0 else None
    return held | {k: y[k] * needed for k in loose} if len(loose) == 1 else held


def by_cases(page: Handout, example: Example) -> Array:
    """Show the cases, and return the optimal α."""
    interior, *boundary = cases = list_cases(example)
    page.write(
        "search.eliminate",
        eliminated=tex(example.alpha[-1], "=", add(notation.terms(interior.alpha[-1], example.alpha))),
        reduced=equation(
            f"s({', '.join(map(tex, interior.unknowns))})", notation.terms(interior.objective, example.alpha)
        ),
    )
    _stationary_point(page, example, interior)
    if boundary:
        page.write("search.boundary", cases=_columns(page, example, boundary))
    if not all(case.is_feasible for case in boundary):
        page.write("search.deeper")
    alpha = min((case.point for case in cases if case.is_feasible), key=example.objective)
    outcome = "search.least" if boundary else "search.interior"
    page.write(outcome, value=example.objective(alpha), alpha=tex(r"\alpha =", alpha))
    return alpha


def _stationary_point(page: Handout, example: Example, case: Case) -> None:
    gradient = []
    for unknown, slope in zip(case.unknowns, case.gradient, strict=True):
        gradient += equation(rf"\frac{{\partial s}}{{\partial {unknown}}}", notation.terms(slope, example.alpha), 0)
    page.write("search.gradient", gradient=gradient)
    if case.solutions is None:
        page.write("search.inconsistent")
        return
    if case.is_singular:
        family = [
            tex(unknown, "&=", add(notation.terms(value, example.alpha)))
            for unknown, value in zip(case.unknowns, case.solutions, strict=True)
            if value != unknown
        ]
        page.write("search.singular", family=family)
    *others, last = case.point
    page.write(
        "search.member" if case.is_singular else "search.stationary",
        point=tex(case.unknowns, "=", others),
        last=tex(example.alpha[-1], "=", last),
    )
    if case.broken:
        page.write("search.infeasible", bounds=_broken(example, case))


def _columns(page: Handout, example: Example, cases: list[Case]) -> Columns:
    def held(case: Case) -> str:
        return r",\ ".join(tex(example.alpha[k], "=", value) for k, value in sorted(case.held.items()))

    def place(case: Case) -> Text:
        if case.solutions is None:
            return page.phrase("word.none")
        return page.phrase("search.one_of_many" if case.is_singular else "search.one", point=case.point)

    def outcome(case: Case) -> str | Text:
        if case.is_feasible:
            return tex("s =", example.objective(case.point))
        return page.phrase("search.breaks" if case.broken else "search.unbounded", bounds=_broken(example, case))

    return {
        page.phrase("word.case"): map(held, cases),
        "s": [add(notation.terms(case.objective, example.alpha)) for case in cases],
        page.phrase("search.minimiser"): map(place, cases),
        page.phrase("word.outcome"): map(outcome, cases),
    }


def _broken(example: Example, case: Case) -> str:
    return r",\ ".join(tex(example.alpha[k], r"\le" if bound else r"\ge", bound) for k, bound in case.broken)
