"""Show the guesses at the support vectors, with the check and the repair of each."""

import sympy as sp

from svmqp.teaching import notation
from svmqp.teaching.blocks import Block, Bullets, Text, formula
from svmqp.teaching.phrases import Wording
from svmqp.teaching.worked.example import Example
from svmqp.teaching.worked.guesses import Guess, nearest_pair, solve_guess, system
from svmqp.teaching.worked.setting import LARGEST_MATRIX
from svmqp.teaching.worked.trial import Category, Trial, Violation


def by_guesses(optimum: Trial, guesses: list[Guess], say: Wording) -> list[Block]:
    """With no guesses, the right one is read from the optimum."""
    example = optimum.example
    blocks = say.passage(f"{example.loss}.guessing")
    if not guesses:
        blocks += say.passage("guess.from_solver")
        return blocks + _attempt(Guess(optimum.categories, optimum), say)
    first, second = (example.numbers[k] for k in nearest_pair(example))
    for count, (before, guess) in enumerate(zip([None, *guesses], guesses, strict=False), 1):
        blocks += say.passage("guess.heading", count=count)
        blocks += _repair(before, guess, say) if before else say.passage("guess.first", first=first, second=second)
        blocks += _attempt(guess, say)
    return blocks


def complaint(trial: Trial, violation: Violation, shown: list[str], say: Wording, margin: str = "") -> Text:
    """What is wrong at one point. `shown` is how each multiplier is written, and `margin` how its y·f is."""
    example, k = trial.example, violation.k
    is_bound = violation in trial.broken_bounds
    key = violation.kind if is_bound else trial.categories[k]
    return say.phrase(
        f"violation.{key}",
        point=example.numbers[k],
        value=shown[k],
        cost=example.cost_name(k),
        cap=notation.number(example.upper[k]),
        margin=margin or ("" if is_bound else notation.number(trial.margins[k])),
    )


def _repair(before: Guess, guess: Guess, say: Wording) -> list[Block]:
    example = guess.trial.example
    changed = [k for k in example.indices if before.categories[k] != guess.categories[k]]
    changes = (
        say.phrase(f"guess.make_{guess.categories[k]}", point=example.numbers[k], cost=example.cost_name(k))
        for k in sorted(changed, key=lambda k: guess.categories[k] != "free")
    )
    return say.passage("guess.exchange" if guess.is_exchange else "guess.repair", changes=say.sentences(changes))


def _attempt(guess: Guess, say: Wording) -> list[Block]:
    trial, example = guess.trial, guess.trial.example

    def points(category: Category) -> Text:
        return say.numbers(example.numbers[k] for k in guess.points(category))

    blocks = say.passage(
        "guess.box" if example.loss == "hinge" else "guess.positive",
        zero=points("zero"),
        free=points("free"),
        bounded=points("bounded"),
    )
    blocks += _solution(guess, say)
    if not trial.broken_bounds:
        margins = formula(*notation.listed(r"\bigl(y_i f(x_i)\bigr)", trial.margins))
        blocks += say.passage("guess.margins", margins=margins)
    if not trial.violations:
        return blocks + say.passage("guess.right", alpha=formula(*notation.listed(r"\alpha", trial.alpha)))
    shown = [notation.number(value) for value in trial.alpha]
    complaints = Bullets(tuple(complaint(trial, violation, shown, say) for violation in trial.violations))
    return blocks + say.passage("guess.wrong", complaints=complaints)


def _solution(guess: Guess, say: Wording) -> list[Block]:
    trial, example, free = guess.trial, guess.trial.example, guess.points("free")
    if not free:
        low, high = map(notation.number, trial.b_interval)
        return say.passage("guess.all_held", low=low, high=high, b=notation.number(trial.b))
    if len(free) > LARGEST_MATRIX:
        return say.passage("guess.too_many", count=len(free) + 1)
    unknowns = [*(example.alpha[k] for k in free), sp.Symbol("b")]
    equations = [
        notation.add(notation.scaled(c, unknown.name) for c, unknown in zip(left, unknowns, strict=True) if c)
        + f" &= {notation.number(right)}"
        for *left, right in system(example, guess.categories)
    ]
    values = [*(trial.alpha[k] for k in free), trial.b]
    return [
        *say.passage("guess.system", condition=_tight(example), system=formula(*equations)),
        *say.passage(
            "guess.regular" if solve_guess(example, guess.categories) else "guess.singular",
            solution=formula(*notation.listed(notation.vector(unknowns), values)),
        ),
    ]


def _tight(example: Example) -> str:
    slack = rf" (1 - \alpha_i / (2 {example.cost_symbol}))" if example.loss == "squared_hinge" else ""
    return rf"\sum_j \alpha_j y_j K_{{ij}} + b = y_i{slack}"
