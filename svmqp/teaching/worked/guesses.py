"""Solve the dual as people do: guess the support vectors, solve that system, verify, and repair the guess."""

from collections import deque
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction
from itertools import product

import numpy as np

from svmqp.gram.exact import echelon
from svmqp.inputs import Array
from svmqp.teaching.worked.example import Example
from svmqp.teaching.worked.trial import Category, Trial

Categories = tuple[Category, ...]

# Nobody would work through more guesses. The other two limits keep the search to a fraction of a second.
MOST_GUESSES = 6
_MOST_SYSTEMS = 300
_WORST_FEW = 3

_REPAIRS: dict[str, Category] = {"negative": "zero", "above_cap": "bounded", "too_near": "free", "too_far": "free"}


@dataclass(frozen=True)
class Guess:
    """A category for each point, and what its equations give. `is_exchange` says that the plain repair failed."""

    categories: Categories
    trial: Trial
    is_exchange: bool = False

    def points(self, category: Category) -> list[int]:
        return [k for k, own in enumerate(self.categories) if own == category]


def nearest_pair(example: Example) -> tuple[int, int]:
    """The two points of opposite classes that lie nearest in feature space, as a sketch would show."""
    pairs = [(j, k) for j, k in product(example.indices, repeat=2) if j < k and example.signs[j] != example.signs[k]]
    return min(pairs, key=lambda pair: example.squared_distance(*pair))


def list_guesses(example: Example) -> list[Guess]:
    """The shortest chain of repairs from the nearest pair to the optimum; empty if none is found soon."""
    pair = nearest_pair(example)
    # Two points that coincide cannot both lie on the margin.
    role: Category = "bounded" if example.loss == "hinge" and not example.squared_distance(*pair) else "free"
    start: Categories = tuple(role if k in pair else "zero" for k in example.indices)
    trial = solve_guess(example, start)
    waiting, seen = deque([[Guess(start, trial)]] if trial else []), {start}
    while waiting:
        chain = waiting.popleft()
        if not chain[-1].trial.violations:
            return chain
        if len(chain) < MOST_GUESSES and len(seen) < _MOST_SYSTEMS:
            waiting.extend([*chain, guess] for guess in _repairs(chain[-1], seen))
    return []


def system(example: Example, categories: Categories) -> Array:
    """The augmented matrix for the free multipliers and b: each free point is tight, and then Σαy = 0."""
    free = [k for k in example.indices if categories[k] == "free"]
    held, y = _held(example, categories), example.signs
    scores = example.scores(held)
    rows = [
        [*(y[j] * (example.gram[k, j] + example.ridge[k] * (j == k)) for j in free), 1, y[k] - scores[k]] for k in free
    ]
    return np.array([*rows, [*(y[j] for j in free), 0, -example.balance(held)]], dtype=object)


def solve_guess(example: Example, categories: Categories) -> Trial | None:
    """None unless the guess's equations fix the multipliers."""
    alpha = _held(example, categories)
    free = [k for k in example.indices if categories[k] == "free"]
    if not free:
        return None if example.balance(alpha) else Trial(example, tuple(alpha))
    reduced, pivots = echelon(system(example, categories))
    if pivots.tolist() != list(range(len(free) + 1)):
        return None
    *values, b = reduced[:, -1]
    for k, value in zip(free, values, strict=True):
        alpha[k] = value
    return Trial(example, tuple(alpha), b)


def _held(example: Example, categories: Categories) -> list[Fraction]:
    return [example.upper[k] if categories[k] == "bounded" else Fraction(0) for k in example.indices]


def _repairs(guess: Guess, seen: set[Categories]) -> Iterator[Guess]:
    """The new guesses that mend one of the worst violations, the worst two, or all. It adds them to `seen`."""
    example = guess.trial.example
    worst = sorted(guess.trial.violations, key=lambda violation: -violation.size)
    bounds: list[Category] = ["zero", "bounded"] if example.loss == "hinge" else ["zero"]

    def changed(changes: dict[int, Category]) -> Categories:
        return tuple(changes.get(k, category) for k, category in enumerate(guess.categories))

    for violations in [*([violation] for violation in worst[:_WORST_FEW]), worst[:2], worst]:
        changes = {violation.k: _REPAIRS[violation.kind] for violation in violations}
        options = [changes]
        if is_singular := solve_guess(example, changed(changes)) is None:
            # The margin has no room for one more point, so some multiplier must go to a bound.
            leaving = [*guess.points("free"), *changes] if list(changes.values()) == ["free"] else []
            options = [changes | {k: bound} for k in leaving for bound in bounds]
        for categories in map(changed, options):
            if categories not in seen and (trial := solve_guess(example, categories)):
                seen.add(categories)
                yield Guess(categories, trial, is_singular)
