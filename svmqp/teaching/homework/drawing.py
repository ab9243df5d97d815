"""Draw problems at random until their answers are tidy.

Few draws are, so a batch is first solved in floats for each allowed choice of support vectors. That only
screens: a problem is set after `solve_exactly` has confirmed it.
"""

import random
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from fractions import Fraction
from itertools import permutations, product

import numpy as np

from svmqp.errors import InputError
from svmqp.inputs import Floats, Mask
from svmqp.kernels import Kernel, Linear, Polynomial
from svmqp.pipeline import solve_exactly
from svmqp.problems import HardMargin, SoftMargin
from svmqp.teaching.phrases import require_choice, whole_number
from svmqp.teaching.worked.example import Margin

FEWEST_POINTS, MOST_POINTS = 3, 5
QUADRATIC = Polynomial(2, gamma=1, coef0=1)

_COSTS = tuple(map(Fraction, ["1/5", "1/4", "1/3", "1/2", "1", "2"]))
# A polynomial kernel's values are larger, so its multipliers are smaller.
_POLYNOMIAL_COSTS = tuple(map(Fraction, ["1/20", "1/10", "1/8", "1/5", "1/4", "1/2"]))
# The small systems solved at once, the most batches in all, and the most before the first find: 15 and 1.5 seconds.
_BATCH, _MOST_BATCHES, _MOST_BARREN = 3000, 1000, 100
# Far above the rounding in systems this small, and far below the difference between two tidy fractions.
_SCREEN = 1e-7


@dataclass(frozen=True)
class Profile:
    """How many multipliers lie strictly between their bounds, and how many at C."""

    free: int
    bounded: int


@dataclass(frozen=True)
class Draw:
    X: list[tuple[int, ...]]
    y: list[int]
    C: Fraction | float


@dataclass(frozen=True)
class Brief:
    """The kind of problem to draw. Tidy means that no numerator or denominator exceeds `largest_term`."""

    margin: str
    points: int
    kernel: Kernel
    coordinates: range
    largest_term: int

    @classmethod
    def of(cls, margin: str, points: int, kernel: str | Kernel, *, roomy: bool) -> "Brief":
        """`roomy` allows the larger numbers that a whole class needs to have different answers."""
        require_choice("margin", margin, ("hard", "soft"))
        points = whole_number("points", points, FEWEST_POINTS, MOST_POINTS)
        if not isinstance(kernel, Linear | Polynomial):
            require_choice("kernel", kernel, ("linear", "polynomial"))
            kernel = Linear() if kernel == "linear" else QUADRATIC
        if isinstance(kernel, Linear):
            return cls(margin, points, kernel, *((range(8), 50) if roomy else (range(6), 20)))
        return cls(margin, points, kernel, range(-2, 3), 100 if roomy else 40)

    @property
    def is_linear(self) -> bool:
        return isinstance(self.kernel, Linear)

    @property
    def profiles(self) -> list[Profile]:
        """A hard margin has a point that is no support vector, and a soft one has a point with slack."""
        if self.margin == "hard":
            return [Profile(free, 0) for free in (2, 3) if free < self.points]
        return [Profile(free, bounded) for free in (2, 3) for bounded in (1, 2) if free + bounded <= self.points]

    def problem(self, draw: Draw) -> Margin:
        if self.margin == "hard":
            return HardMargin(draw.X, draw.y, kernel=self.kernel)
        return SoftMargin(draw.X, draw.y, C=draw.C, kernel=self.kernel)  # type: ignore[arg-type]

    def is_tidy(self, values: Iterable[Fraction]) -> bool:
        return all(max(abs(value.numerator), value.denominator) <= self.largest_term for value in values)

    def accepts(self, problem: Margin) -> bool:
        """Whether the exact answer is tidy and unique, and its boundary is of the kernel's kind."""
        answer = solve_exactly(problem)
        if self.is_linear:
            shape = answer.w
        else:
            # The terms of highest degree in f, up to constant factors.
            X, degree = problem.X.astype(int).astype(object), int(getattr(self.kernel, "degree", 1))
            shape = [answer.dual_coef @ (X[:, 0] ** k * X[:, 1] ** (degree - k)) for k in range(degree + 1)]
        numbers = (*answer.alpha, *shape * self.is_linear, answer.b, *answer.decision)
        return self.is_tidy(numbers) and any(shape) and answer.alpha_is_unique


def candidates(brief: Brief, profiles: list[Profile], seed: int) -> Iterator[tuple[Draw, Floats]]:
    """The draws that pass the screen, in the order drawn, each with its α. Too long a search raises."""
    generator, grid = random.Random(seed), tuple(product(brief.coordinates, repeat=2))
    orders = {order for p in profiles for order in permutations(("f" * p.free + "b" * p.bounded).ljust(brief.points))}
    roles = np.array(sorted(orders))
    found = 0
    for batch in range(_MOST_BATCHES):
        if batch == _MOST_BARREN and not found:
            break
        draws = [_draw(generator, brief, grid) for _ in range(_BATCH // len(roles))]
        for index, alpha in _screen(brief, draws, roles == "f", roles == "b").items():
            found += 1
            yield draws[index], alpha
    raise InputError(
        f"too few problems of {brief.points} points with {brief.kernel!r} have tidy answers. Ask for fewer sheets, "
        'or use kernel="polynomial", which is (x·z + 1)².'
    )


def _draw(generator: random.Random, brief: Brief, grid: tuple[tuple[int, ...], ...]) -> Draw:
    X = generator.sample(grid, brief.points)
    positives = generator.randrange(1, brief.points)
    C = np.inf if brief.margin == "hard" else generator.choice(_COSTS if brief.is_linear else _POLYNOMIAL_COSTS)
    return Draw(X, [1] * positives + [-1] * (brief.points - positives), C)


def _screen(brief: Brief, draws: list[Draw], free: Mask, bounded: Mask) -> dict[int, Floats]:
    """α for each draw that one of the guesses solves. Arrays are indexed by draw, guess and point."""
    n, kernel = brief.points, brief.kernel
    X = np.array([draw.X for draw in draws], float)
    y, C = np.array([[draw.y] for draw in draws]), np.array([[[float(draw.C)]] for draw in draws])
    K = X @ X.mT
    if isinstance(kernel, Polynomial):
        K = (float(kernel.gamma) * K + float(kernel.coef0)) ** kernel.degree

    # The unknowns are αy and b. A free point has f = y, and any other has its multiplier given.
    systems = np.zeros((len(draws), len(free), n + 1, n + 1))
    systems[..., :n, :n] = np.where(free[..., None], K[:, None], np.eye(n))
    systems[..., :n, n], systems[..., n, :n] = free, 1
    right = np.zeros((len(draws), len(free), n + 1, 1))
    right[..., :n, 0] = y * np.where(free, 1, np.where(bounded, C, 0))
    is_regular = np.abs(np.linalg.det(systems)) > _SCREEN**0.5
    systems[~is_regular] = np.eye(n + 1)
    solution = np.linalg.solve(systems, right)[..., 0]
    alpha, margins = y * solution[..., :n], y * (solution[..., :n] @ K + solution[..., n:])

    is_inside = (alpha > _SCREEN) & (alpha < C - _SCREEN)
    holds = np.where(free, is_inside, np.where(bounded, margins < 1 - _SCREEN, margins > 1 - _SCREEN))
    # The boundary passes between the points: through none, and with a point of each class on its own side.
    holds &= np.abs(margins) > _SCREEN
    separates = ((margins > 0) & (y > 0)).any(axis=-1) & ((margins > 0) & (y < 0)).any(axis=-1)
    found = np.nonzero(is_regular & holds.all(axis=-1) & separates)

    multiples = np.hstack([solution[found], margins[found]])[..., None] * np.arange(1, brief.largest_term + 1)
    is_whole = (np.abs(multiples - multiples.round()) < _SCREEN) & (np.abs(multiples) < brief.largest_term + 0.5)
    is_tidy = is_whole.any(axis=-1).all(axis=-1)
    return dict(zip(found[0][is_tidy].tolist(), alpha[found][is_tidy], strict=True))
