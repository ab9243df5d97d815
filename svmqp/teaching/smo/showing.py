"""Put SMO's steps into words, with the numbers in each formula."""

import math

from svmqp.teaching import notation
from svmqp.teaching.blocks import Block, Columns, formula, table
from svmqp.teaching.notation import factor, number
from svmqp.teaching.phrases import Wording
from svmqp.teaching.smo.box import box_picture
from svmqp.teaching.smo.steps import SmoStep, errors, usual_pair
from svmqp.teaching.worked import setting
from svmqp.teaching.worked.example import Example, is_weighted
from svmqp.teaching.worked.trial import Trial

_NEW, _UNCLIPPED = r"^{\mathrm{new}}", r"^{\mathrm{unc}}"


def introduction(example: Example, say: Wording) -> list[Block]:
    blocks = say.passage("smo.title") + setting.data(example, say) + setting.gram(example, say)
    unlike, alike = (_ends(example, same, r"\alpha_i", r"\alpha_j", *_cap_names(example, "i", "j")) for same in (0, 1))
    return blocks + say.passage(
        "smo.method",
        move=formula(
            rf"\alpha_j{_UNCLIPPED} = \alpha_j + \frac{{y_j (E_i - E_j)}}{{\eta}},"
            r" \qquad \eta = K_{ii} + K_{jj} - 2 K_{ij}"
        ),
        ends=formula(
            rf"y_i \ne y_j: \quad & L = {unlike[0]}, & & H = {unlike[1]}",
            rf"y_i = y_j: \quad & L = {alike[0]}, & & H = {alike[1]}",
        ),
        follow=formula(rf"\alpha_i{_NEW} = \alpha_i + y_i y_j (\alpha_j - \alpha_j{_NEW})"),
        intercepts=formula(
            r"b_i &= b - E_i - y_i K_{ii} \Delta\alpha_i - y_j K_{ij} \Delta\alpha_j",
            r"b_j &= b - E_j - y_i K_{ij} \Delta\alpha_i - y_j K_{jj} \Delta\alpha_j",
        ),
    )


def one_step(count: int, before: Trial, step: SmoStep, after: Trial, say: Wording) -> list[Block]:
    example = before.example
    i, j = (example.numbers.index(row + 1) for row in step.pair)
    p, q, K, y = example.numbers[i], example.numbers[j], example.gram, example.signs
    old, E = before.alpha, errors(before)
    low, high = _ends(
        example, y[i] == y[j], number(old[i]), number(old[j]), *(number(example.upper[k]) for k in (i, j))
    )
    blocks = say.passage(
        "smo.step",
        count=count,
        first=p,
        second=q,
        errors=formula(*notation.listed("E", E)),
        working=formula(
            rf"\eta &= {number(K[i, i])} + {number(K[j, j])} - 2 \cdot {factor(K[i, j])} = {number(step.eta)}",
            f"L &= {_worked(low, step.low)}",
            f"H &= {_worked(high, step.high)}",
        ),
    )
    if step.eta:
        move = rf"{number(old[j])} + \frac{{{factor(y[j])} \left({number(E[i])} - {factor(E[j])}\right)}}"
        move = rf"\alpha_{{{q}}}{_UNCLIPPED} = {move}{{{number(step.eta)}}} = {number(step.unclipped)}"
        outcome = "below" if step.unclipped < step.low else "above" if step.unclipped > step.high else "within"
        blocks += say.passage(f"smo.{outcome}", unclipped=formula(move))
    else:
        blocks += say.passage("smo.flat")

    def intercept(k: int, value: notation.Number) -> list[str]:
        terms = [before.b, -E[k], *(y[m] * K[m, k] * (old[m] - after.alpha[m]) for m in (i, j))]
        return notation.equation(f"b_{{{example.numbers[k]}}}", [*map(number, terms)], f"= {number(value)}")

    follow = (
        rf"{number(old[i])} {'+' if y[i] == y[j] else '-'} \left({number(old[j])} - {number(after.alpha[j])}\right)"
    )
    blocks.append(
        formula(
            rf"\alpha_{{{q}}}{_NEW} &= {number(after.alpha[j])}",
            rf"\alpha_{{{p}}}{_NEW} &= {follow} = {number(after.alpha[i])}",
            *intercept(i, step.intercepts[0]),
            *intercept(j, step.intercepts[1]),
        )
    )
    free = [example.numbers[k] for k in (i, j) if k in after.free]
    sentences = [
        say.phrase("smo.b_free", point=free[0], b=number(step.b))
        if free
        else say.phrase("smo.b_mean", b=number(step.b)),
        say.phrase("smo.stuck" if after.alpha == old else "smo.rise", objective=number(step.objective)),
    ]
    blocks += say.passage("smo.after", outcome=say.sentences(sentences))
    return [*blocks, box_picture(before, step, i, j, say)]


def conclusion(steps: list[SmoStep], last: Trial, optimum: Trial, say: Wording) -> list[Block]:
    example = last.example
    columns: Columns = {
        say.phrase("smo.column_step"): [str(count) for count in range(1, len(steps) + 1)],
        "(i, j)": [notation.vector(row + 1 for row in step.pair) for step in steps],
        r"(\alpha_i, \alpha_j)": [notation.vector(step.alpha[row] for row in step.pair) for step in steps],
        "b": [number(step.b) for step in steps],
        "D": [number(step.objective) for step in steps],
    }
    blocks = say.passage("smo.summary", steps=table(columns)) if steps else []
    alpha = formula(*notation.listed(r"\alpha", last.alpha))
    if pair := usual_pair(last):
        first, second = (example.numbers[k] for k in pair)
        return blocks + say.passage(
            "smo.unfinished",
            alpha=alpha,
            first=first,
            second=second,
            objective=number(optimum.primal_objective),
            optimum=formula(*notation.listed(r"\alpha", optimum.alpha)),
        )
    blocks += say.passage("smo.finished", alpha=alpha)
    if last.violations:
        low, high = map(number, last.b_interval)
        return blocks + say.passage("smo.b_to_mend", low=low, high=high)
    return blocks + say.passage("smo.b_holds", b=number(last.b))


def _cap_names(example: Example, *points: str) -> list[str]:
    return [f"C_{point}" if is_weighted(example.problem) else "C" for point in points]


def _ends(example: Example, same_sign: int, first: str, second: str, cap: str, own_cap: str) -> tuple[str, str]:
    """L and H, in letters or in numbers."""
    total = f"{second} {'+' if same_sign else '-'} {first}"
    if example.upper[0] == math.inf:
        return ("0", total) if same_sign else (rf"\max\left(0,\ {total}\right)", r"\infty")
    low, high = (f"{total} - {cap}", total) if same_sign else (total, f"{cap} + {total}")
    return rf"\max\left(0,\ {low}\right)", rf"\min\left({own_cap},\ {high}\right)"


def _worked(working: str, value: notation.Number) -> str:
    return working if working == number(value) else f"{working} = {number(value)}"
