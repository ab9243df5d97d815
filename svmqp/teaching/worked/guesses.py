"""Solve the dual as people do: guess the support vectors, solve that system, verify, and repair the guess."""

from collections import deque
from collections.abc import Iterator
from itertools import combinations
from typing import NamedTuple

import numpy as np

from svmqp.gram.exact import echelon
from svmqp.inputs import Array
from svmqp.teaching.argument.models import cost_symbol
from svmqp.teaching.blocks import Bullets, Math, Text
from svmqp.teaching.handout import Handout
from svmqp.teaching.notation import equation, listed, scaled, tex, unaligned
from svmqp.teaching.worked.example import Example, Trial, Violation, points_in
from svmqp.teaching.worked.setting import LARGEST_MATRIX

# "zero", "free" or "bounded" for each point.
Categories = tuple[str, ...]

# Nobody would work through more guesses. The other two limits keep the search to about a second.
MOST_GUESSES = 6
_MOST_SYSTEMS = 300
_WORST_FEW = 3

# A multiplier goes to the bound that it breaks. Any other point at fault goes on the margin.
_REPAIRS = {"negative": "zero", "above_cap": "bounded"}


class Guess(NamedTuple):
    """A category for each point, and what its equations give. `is_exchange` says that the plain repair failed."""

    categories: Categories
    trial: Trial
    is_exchange: bool = False


def list_guesses(example: Example) -> list[Guess]:
    """The shortest chain of repairs from the nearest pair to the optimum; empty if none is found soon."""
    pair = _nearest_pair(example)
    # Two points that coincide cannot both lie on the margin.
    role = "bounded" if example.loss == "hinge" and not example.squared_distance(*pair) else "free"
    start = tuple(role if k in pair else "zero" for k in range(len(example.rows)))
    trial = _solve(example, start)
    waiting = deque([[Guess(start, trial)]] if trial else [])
    seen = {start}
    while waiting:
        chain = waiting.popleft()
        if not chain[-1].trial.violations:
            return chain
        if len(chain) < MOST_GUESSES and len(seen) < _MOST_SYSTEMS:
            waiting.extend([*chain, guess] for guess in _repairs(example, chain[-1], seen))
    return []


def _nearest_pair(example: Example) -> tuple[int, int]:
    """The two points of opposite classes that lie nearest in feature space, as a sketch would show."""
    y = example.signs
    pairs = [(j, k) for j, k in combinations(range(len(y)), 2) if y[j] != y[k]]
    return min(pairs, key=lambda pair: example.squared_distance(*pair))


def _held(example: Example, categories: Categories) -> Array:
    return np.where(np.array(categories) == "bounded", example.upper, example.zeros)


def _system(example: Example, categories: Categories) -> Array:
    """The augmented matrix for the free multipliers and b: each free point is tight, and then Σαy = 0."""
    y = example.signs
    free = points_in(categories, "free")
    held = _held(example, categories)
    matrix = (example.gram + np.diag(example.ridge))[np.ix_(free, free)] * y[free]
    tight = np.c_[matrix, [1] * len(free), (y - example.scores(held))[free]]
    return np.vstack([tight, [*y[free], 0, -y @ held]])


def _solve(example: Example, categories: Categories) -> Trial | None:
    """None unless the guess's equations fix the multipliers."""
    alpha = _held(example, categories)
    free = points_in(categories, "free")
    if not free:
        return None if example.signs @ alpha else Trial(example, alpha)
    reduced, pivots = echelon(_system(example, categories))
    if list(pivots) != list(range(len(free) + 1)):
        return None
    alpha[free] = reduced[:-1, -1]
    return Trial(example, alpha, reduced[-1, -1])


def _repairs(example: Example, guess: Guess, seen: set[Categories]) -> Iterator[Guess]:
    """The new guesses that mend one of the worst violations, the worst two, or all. It adds them to `seen`."""
    worst = sorted(guess.trial.violations, key=lambda violation: -violation.size)
    bounds = ["zero", "bounded"] if example.loss == "hinge" else ["zero"]

    def changed(changes: dict[int, str]) -> Categories:
        return tuple(changes.get(k, category) for k, category in enumerate(guess.categories))

    for violations in [*zip(worst[:_WORST_FEW]), worst[:2], worst]:
        changes = {k: _REPAIRS.get(kind, "free") for k, kind, _ in violations}
        options = [changes]
        if is_singular := _solve(example, changed(changes)) is None:
            # The margin has no room for one more point, so some multiplier must go to a bound.
            leaving = [*points_in(guess.categories, "free"), *changes] if list(changes.values()) == ["free"] else []
            options = [changes | {k: bound} for k in leaving for bound in bounds]
        for categories in map(changed, options):
            if categories not in seen and (trial := _solve(example, categories)):
                seen.add(categories)
                yield Guess(categories, trial, is_singular)


def by_guesses(page: Handout, example: Example, optimum: Trial) -> Array:
    """Show the guesses, and return the α that they end at. If there are too many, the last is read from `optimum`."""
    page.write(f"{example.loss}.guessing")
    guesses = list_guesses(example)
    if not guesses:
        page.write("guess.from_solver")
        _attempt(page, tuple(optimum.categories), optimum)
        return optimum.alpha
    for count, (categories, trial, is_exchange) in enumerate(guesses):
        page.write("guess.heading", count=count + 1)
        if count:
            changed = np.where(np.array(categories) != guesses[count - 1].categories, categories, "")
            changes = (
                page.phrase(f"guess.make_{name}", multipliers=page.listing(map(Math, map(tex, example.alpha[points]))))
                for name in ("free", "zero", "bounded")
                if (points := points_in(changed, name))
            )
            page.write("guess.exchange" if is_exchange else "guess.repair", changes=page.sentences(*changes))
        else:
            j, k = _nearest_pair(example)
            page.write("guess.first", first=example.numbers[j], second=example.numbers[k])
        _attempt(page, categories, trial)
    return trial.alpha


def complaint(page: Handout, example: Example, violation: Violation, alpha: Array | list[str], margin: object) -> Text:
    """What is wrong at one point, whose y·f is `margin`."""
    k, kind, _ = violation
    point = example.numbers[k]
    cost = cost_symbol(example.problem, f"{{{point}}}")
    return page.phrase(f"violation.{kind}", point=point, value=alpha[k], cost=cost, cap=example.upper[k], margin=margin)


def _attempt(page: Handout, categories: Categories, trial: Trial) -> None:
    example = trial.example
    points = {
        name: page.listing(str(example.numbers[k]) for k in points_in(categories, name))
        for name in ("zero", "free", "bounded")
    }
    page.write("guess.box" if example.loss == "hinge" else "guess.positive", **points)
    _equations(page, example, categories, trial)
    if not trial.broken_bounds:
        page.write("guess.margins", margins=listed(r"\bigl(y_i f(x_i)\bigr)", trial.margins))
    if complaints := [complaint(page, example, each, trial.alpha, trial.margins[each.k]) for each in trial.violations]:
        page.write("guess.wrong", complaints=Bullets(complaints))
    else:
        page.write("guess.right", alpha=listed(r"\alpha", trial.alpha))


def _equations(page: Handout, example: Example, categories: Categories, trial: Trial) -> None:
    free = points_in(categories, "free")
    if not free:
        low, high = trial.b_interval
        page.write("guess.all_held", low=low, high=high, b=trial.b)
    elif len(free) > LARGEST_MATRIX:
        page.write("guess.too_many", count=len(free) + 1)
    else:
        unknowns = [*map(tex, example.alpha[free]), "b"]
        system = []
        for *left, right in _system(example, categories):
            summands = (scaled(c, unknown) for c, unknown in zip(left, unknowns, strict=True) if c)
            system += unaligned(equation("{}", summands, right))
        slack = rf" (1 - \alpha_i / (2 {cost_symbol(example.problem)}))" if example.loss == "squared_hinge" else ""
        page.write("guess.system", condition=rf"\sum_j \alpha_j y_j K_{{ij}} + b = y_i{slack}", system=system)
        solution = listed(tex(unknowns), [*trial.alpha[free], trial.b])
        page.write("guess.regular" if _solve(example, categories) else "guess.singular", solution=solution)
