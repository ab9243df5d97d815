"""`smo_steps`: SMO from α = 0, with the numbers in each formula and a picture of each step."""

from collections.abc import Iterable
from dataclasses import dataclass
from fractions import Fraction
from itertools import compress, islice

import numpy as np

from svmqp.errors import InputError, TooLargeError
from svmqp.inputs import Floats
from svmqp.pipeline import solve_exactly
from svmqp.problems import HardMargin, Problem, SoftMargin
from svmqp.runtime.saving import public
from svmqp.teaching.argument.algebra import argue
from svmqp.teaching.argument.general import dual_problem
from svmqp.teaching.argument.models import cost_symbol, loss_of, model_of, require_model
from svmqp.teaching.handout import Document, Handout, whole_number
from svmqp.teaching.notation import bracket, equation, factor, listed, tex
from svmqp.teaching.paper import DASHED, DOT, INK, SOLID, WHITE, Paper, Pen
from svmqp.teaching.smo import SmoStep, take_step, usual_pair
from svmqp.teaching.worked import setting
from svmqp.teaching.worked.example import MOST_ROWS, ZERO, Example, Trial

# Each step fills most of a page, and lengthens the fractions.
MOST_STEPS = 200
# Past this a step takes a good part of a second. Only data with all the digits of a float gets there.
_MOST_DIGITS = 2000
# The room around the box, in units of its longer side.
_BORDER = 0.22
# A cap more than this many times the multipliers would shrink the step to a dot, so the box is left open.
_LARGEST_BOX = 8


@public("svmqp.teaching")
@dataclass(frozen=True, repr=False)
class SmoRun(Document):
    """What `smo_steps` returns: the steps as numbers, and their handout.

    It renders in Jupyter, and has `to_markdown` and `to_latex`. `plots.duality(run)` draws its objectives.

    Attributes
    ----------
    problem
        The problem that was given.
    steps
        One `SmoStep` for each step, in order.
    converged
        Whether the last α is optimal. The last step's b need not be, if its pair has no free multiplier; the handout
        then gives the optimal interval.

    Examples
    --------
    >>> import svmqp
    >>> run = svmqp.smo_steps(svmqp.HardMargin([[3, 3], [4, 3], [1, 1]], [1, 1, -1]))
    >>> len(run.steps), run.converged
    (1, True)
    """

    problem: HardMargin | SoftMargin
    steps: tuple[SmoStep, ...]
    converged: bool


def smo_steps(
    problem: HardMargin | SoftMargin,
    pairs: Iterable[tuple[int, int]] | None = None,
    language: str = "en",
    *,
    max_steps: int = 20,
) -> SmoRun:
    """Run the textbook's SMO in exact arithmetic from α = 0 and b = 0, and write out each step.

    The handout shows each step's errors, η, L and H, the clipping, the new b, and a picture of the box and the line.
    It numbers points from 1, and prints a fraction of more than six digits as a decimal, after ≈ if it is rounded.

    Parameters
    ----------
    problem
        A `HardMargin`, or a `SoftMargin` with the hinge loss, with an intercept and a kernel with rational values.
        It may have weights, and up to 30 rows and 30 features.
    pairs
        Up to 200 pairs (i, j) of rows, counted from 0. All are taken, and one that cannot move changes neither α
        nor b. By default each step takes, of the pairs that can make progress, the one with the largest `|Eᵢ − Eⱼ|`;
        i is the one of the two that breaks its KKT condition more.
    language
        "en" for English, or "zh" for Chinese.
    max_steps
        From 1 to 200. Without `pairs`, the run ends after so many steps, or once α is optimal or its fractions have
        2,000 digits. SMO often reaches the optimum only in the limit, and the handout then gives the exact one.

    Returns
    -------
    SmoRun
        The handout, with `steps` and `converged`.

    Raises
    ------
    InputError
        For any other model, loss or kernel, or a pair that is not two different rows of positive weight.
    TooLargeError
        For too many rows, features or pairs, or a pair that comes after the fractions have reached 2,000 digits.
    NotSeparableError
        If the data of a `HardMargin` has no hard margin.

    References
    ----------
    Platt, "Sequential Minimal Optimization: A Fast Algorithm for Training Support Vector Machines", 1998.

    Examples
    --------
    >>> import svmqp
    >>> problem = svmqp.HardMargin([[3, 3], [4, 3], [1, 1]], [1, 1, -1])
    >>> (step,) = svmqp.smo_steps(problem, pairs=[(0, 2)]).steps
    >>> step.eta, step.alpha[0], step.b
    (Fraction(8, 1), Fraction(1, 4), Fraction(-2, 1))
    """
    page = Handout(language)
    max_steps = whole_number("max_steps", max_steps, 1, MOST_STEPS)
    _require_textbook(problem)
    example = Example(problem)
    chosen = [] if pairs is None else _points_of(pairs, example)
    # It also refuses data with no hard margin and an indefinite matrix, on which SMO would mislead.
    optimum = solve_exactly(problem)
    _introduction(page, example)
    page.write("smo.usual_rule" if pairs is None else "smo.given_pairs")

    state = Trial(example, example.zeros, ZERO)
    steps: list[SmoStep] = []
    for count in range(max_steps if pairs is None else len(chosen)):
        if (pair := usual_pair(state) if pairs is None else chosen[count]) is None:
            break
        if max(value.denominator for value in state.alpha) > 10**_MOST_DIGITS:
            if pairs is None:
                break
            raise TooLargeError(
                f"after {count} steps the fractions have over {_MOST_DIGITS:,} digits. "
                "Round the data, or give fewer pairs."
            )
        before = state
        step, state = take_step(before, *pair)
        steps.append(step)
        _one_step(page, count + 1, before, step, state, *pair)
        _box(page, before, step, state, list(pair))

    _summary(page, steps)
    alpha = listed(r"\alpha", state.alpha)
    if pair := usual_pair(state):
        first, second = (example.numbers[k] for k in pair)
        best = listed(r"\alpha", np.array(optimum.alpha)[example.rows])
        page.write("smo.unfinished", alpha=alpha, first=first, second=second, objective=optimum.objective, optimum=best)
    else:
        page.write("smo.finished", alpha=alpha)
        low, high = state.b_interval
        page.write("smo.b_to_mend" if state.violations else "smo.b_holds", low=low, high=high, b=state.b)
    setting.mark_rounding(page, 1, example, [step.objective for step in steps])
    return page.finish(SmoRun, problem=problem, steps=tuple(steps), converged=pair is None)


def _require_textbook(problem: Problem) -> None:
    require_model(problem, "smo_steps")
    if loss_of(problem) not in ("hard", "hinge") or not problem.intercept:
        raise InputError(
            "smo_steps shows the textbook's SMO, which is for HardMargin, or SoftMargin with the hinge loss, with an "
            f'intercept. For {problem!r}, use derive, or solve with solver="smo".'
        )
    problem._require_rational()
    if max(problem.X.shape) > MOST_ROWS:
        raise TooLargeError(
            f"smo_steps works by hand on at most {MOST_ROWS} rows and {MOST_ROWS} features, and this problem is "
            f'{problem.size:,} × {problem.X.shape[1]:,}. Take fewer, or use solve with solver="smo".'
        )


def _points_of(pairs: Iterable[tuple[int, int]], example: Example) -> list[tuple[int, int]]:
    """The pairs of rows as the example's points."""
    try:
        given = [(first, second) for first, second in islice(pairs, MOST_STEPS + 1)]
    except (TypeError, ValueError):
        raise InputError(
            f"pairs must list pairs of rows, counted from 0, such as [(0, 2), (1, 2)], but it is {pairs!r}."
        ) from None
    if len(given) > MOST_STEPS:
        raise TooLargeError(f"smo_steps shows at most {MOST_STEPS} steps. Give fewer pairs.")
    for pair in given:
        for row in pair:
            if whole_number(f"a row of the pair {pair!r}", row, 0, example.problem.size - 1) not in example.rows:
                raise InputError(f"row {row} has weight 0, so its multiplier cannot move. Choose another pair.")
        if pair[0] == pair[1]:
            raise InputError(f"the pair {pair!r} names one row twice. SMO moves two different multipliers.")
    return [tuple(example.rows.searchsorted(pair)) for pair in given]


def _introduction(page: Handout, example: Example) -> None:
    page.write("smo.title")
    setting.data(page, example)
    setting.gram(page, example)
    caps = [cost_symbol(example.problem, point) for point in "ij"]
    ends = []
    for same_class, relation in ((False, r"\ne"), (True, "=")):
        low, high = _ends(example, same_class, r"\alpha_i", r"\alpha_j", *caps)
        ends.append(rf"y_i {relation} y_j: \quad & L = {low}, & & H = {high}")
    page.write(
        "smo.method",
        dual=dual_problem(argue(model_of(example.problem)), kernel=True),
        move=r"\alpha_j^{\mathrm{unc}} = \alpha_j + \frac{y_j (E_i - E_j)}{\eta},"
        r" \qquad \eta = K_{ii} + K_{jj} - 2 K_{ij}",
        ends=ends,
        follow=r"\alpha_i^{\mathrm{new}} = \alpha_i + y_i y_j (\alpha_j - \alpha_j^{\mathrm{new}})",
        intercepts=[
            r"b_i &= b - E_i - y_i K_{ii} \Delta\alpha_i - y_j K_{ij} \Delta\alpha_j",
            r"b_j &= b - E_j - y_i K_{ij} \Delta\alpha_i - y_j K_{jj} \Delta\alpha_j",
        ],
    )


def _ends(example: Example, same_class: bool, *letters: object) -> tuple[str, str]:
    """L and H, from αᵢ, αⱼ, Cᵢ and Cⱼ in letters or in numbers."""
    alpha_i, alpha_j, C_i, C_j = map(tex, letters)
    total = tex(alpha_j, "+" if same_class else "-", alpha_i)
    if example.loss == "hard":
        return ("0", total) if same_class else (rf"\max\left(0,\ {total}\right)", r"\infty")
    low, high = (f"{total} - {C_i}", total) if same_class else (total, f"{C_i} + {total}")
    return rf"\max\left(0,\ {low}\right)", rf"\min\left({C_j},\ {high}\right)"


def _one_step(page: Handout, count: int, before: Trial, step: SmoStep, after: Trial, i: int, j: int) -> None:
    example = before.example
    K = example.gram
    y = example.signs
    numbers = example.numbers
    old = before.alpha
    new = after.alpha
    E = before.errors
    low, high = _ends(example, y[i] == y[j], old[i], old[j], *example.upper[[i, j]])
    working = [
        tex(r"\eta &=", K[i, i], "+", K[j, j], r"- 2 \cdot", factor(K[i, j]), "=", step.eta),
        _worked("L", low, step.low),
        _worked("H", high, step.high),
    ]
    page.write("smo.step", count=count, first=numbers[i], second=numbers[j], errors=listed("E", E), working=working)
    slope = tex(factor(y[j]), bracket(tex(E[i], "-", factor(E[j]))))
    move = tex(old[j], rf"+ \frac{{{slope}}}{{{tex(step.eta)}}}")
    outcome = "below" if step.unclipped < step.low else "above" if step.unclipped > step.high else "within"
    unclipped = tex(rf"{example.alpha[j]}^{{\mathrm{{unc}}}} =", move, "=", step.unclipped)
    page.write(f"smo.{outcome}" if step.eta else "smo.flat", unclipped=unclipped)

    if old[j] == new[j]:
        page.write("smo.stuck", point=numbers[j], b=step.b, objective=step.objective)
        return
    follow = tex(old[i], "+" if y[i] == y[j] else "-", bracket(tex(old[j], "-", new[j])))
    lines = [
        tex(rf"{example.alpha[j]}^{{\mathrm{{new}}}} &=", new[j]),
        tex(rf"{example.alpha[i]}^{{\mathrm{{new}}}} &=", follow, "=", new[i]),
    ]
    for k in (i, j):
        changes = (y * K[k] * (old - new))[[i, j]]
        lines += equation(f"b_{{{numbers[k]}}}", [before.b, -E[k], *changes], after.intercepts[k])
    page.write("smo.update", update=lines)
    free = [numbers[k] for k in (i, j) if k in after.free]
    intercept = page.phrase("smo.b_free" if free else "smo.b_mean", point=free[:1], b=step.b)
    page.write("smo.rise", intercept=intercept, objective=step.objective)


def _worked(name: str, working: str, value: object) -> str:
    return tex(name, "&=", working) if working == tex(value) else tex(name, "&=", working, "=", value)


def _box(page: Handout, before: Trial, step: SmoStep, after: Trial, pair: list[int]) -> None:
    """The box of the bounds, the line of the equality constraint, and the move along it."""
    example = before.example
    start, end, caps = (values[pair].astype(float) for values in (before.alpha, after.alpha, example.upper))
    slope = -example.signs[pair].prod()

    def on_line(alpha_j: float | Fraction) -> Floats:
        return np.array([start[0] + slope * (alpha_j - start[1]), alpha_j], float)

    largest = max(*start, *end) or min(*caps, 1.0)
    sides = np.where(caps <= _LARGEST_BOX * largest, caps, 1.5 * largest)
    # The unclipped point is followed no further than one side of the box.
    is_clipped = 0 < abs(step.unclipped - after.alpha[pair[1]]) <= max(sides)
    unclipped = on_line(step.unclipped) if is_clipped else end
    low = np.minimum(unclipped, 0) - _BORDER * max(sides)
    high = np.maximum(unclipped, sides) + _BORDER * max(sides)

    right, top = np.minimum(caps, high)
    outline = [(0, top), (0, 0), (right, 0), (right, top)]
    paper = Paper(low, high, [*map(tex, example.alpha[pair])], square=True, height=115, shaded=outline)
    paper.line(outline[:3], SOLID)
    for corner in compress([(right, 0), (0, top)], caps < high):
        paper.line([corner, (right, top)], SOLID)
    paper.contours(lambda at: (at - start) @ [slope, -1], {0.0: DASHED})
    paper.arrow(start, end)
    caption = page.phrase("smo.box")
    if is_clipped:
        paper.square(unclipped)
        caption = page.sentences(caption, page.phrase("smo.box_unclipped"))
    paper.disc(start, Pen(INK, 0.8, WHITE))
    paper.disc(end, DOT)
    paper.label(on_line(step.low), "L = H" if step.low == step.high else "L")
    if step.low < step.high and all(on_line(step.high) <= high):
        paper.label(on_line(step.high), "H")
    page.show(paper.figure(caption))


def _summary(page: Handout, steps: list[SmoStep]) -> None:
    columns = {
        page.phrase("smo.column_step"): range(1, len(steps) + 1),
        "(i, j)": [np.add(step.pair, 1) for step in steps],
        r"(\alpha_i, \alpha_j)": [[step.alpha[row] for row in step.pair] for step in steps],
        "b": [step.b for step in steps],
        "D": [step.objective for step in steps],
    }
    if steps:
        page.write("smo.summary", steps=columns)
