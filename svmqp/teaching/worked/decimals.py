"""The certified active set in decimals, for a problem that cannot be shown in fractions."""

import numpy as np

from svmqp.kernels import Linear
from svmqp.pipeline import solve
from svmqp.problems import Classification, Problem, Regression
from svmqp.teaching import notation, sketches
from svmqp.teaching.argument.general import weights_note
from svmqp.teaching.argument.models import model_of
from svmqp.teaching.argument.typesetting import typeset
from svmqp.teaching.blocks import Block, Columns, Text, Verbatim, formula, table
from svmqp.teaching.phrases import Wording
from svmqp.teaching.worked import declared, setting
from svmqp.teaching.worked.example import MOST_ROWS

_RESIDUALS = ("gap", "stationarity", "primal_feasibility", "dual_feasibility", "complementarity")


def in_decimals(problem: Problem, reason: Text, say: Wording) -> list[Block]:
    solution, model = solve(problem), model_of(problem)
    certificate, support = solution.certificate, solution.support
    shown = support[:MOST_ROWS]
    sides = problem.signs[shown] if isinstance(problem, Classification) else 1
    columns: Columns = {"i": [str(row + 1) for row in shown]}
    if isinstance(problem, Classification):
        columns["y_i"] = [*map(notation.sign, problem.signs[shown])]
    elif isinstance(problem, Regression):
        columns["y_i"] = [*map(notation.decimal, problem.y[shown])]
    columns[typeset(model.net)] = [*map(notation.decimal, sides * declared.coefficients(solution)[shown])]
    columns["f(x_i)" if model.side == 1 else "y_i f(x_i)"] = [
        *map(notation.decimal, sides * solution.declared_decision[shown])
    ]
    columns[say.phrase("word.case")] = [say.phrase(f"decimals.{solution.categories[row]}") for row in shown]

    kernel = (Verbatim(repr(problem.kernel)),)
    blocks = say.passage("decimals.why", reason=reason, digits=notation.DECIMAL_DIGITS, kernel=kernel)
    blocks += setting.labels(problem, say) + setting.parameters(problem, say) + weights_note(problem, say)
    blocks += say.passage("decimals.active_set", count=problem.size, support=len(support), points=table(columns))
    if len(support) > len(shown):
        blocks += say.passage("decimals.first_rows", shown=len(shown))
    blocks += sketches.picture(problem, solution, say)

    answer = [f"{typeset(name)} &= {notation.decimal(v)}" for name, v in declared.scalars(solution, model).items()]
    low, high = map(notation.decimal, solution.offsets.b_interval)
    if low != high and answer and answer[0].startswith("b"):
        answer[0] += rf" \in [{low},\ {high}]"
    if isinstance(problem.kernel, Linear) and len(solution.w) <= setting.LARGEST_MATRIX:
        vector = np.asarray(solution.w) * solution.scale / problem.coef_factor
        answer.insert(0, f"{typeset(model.vector)} &= " + notation.bracket(r",\ ".join(map(notation.decimal, vector))))
    answer += [
        f"P &= {notation.decimal(certificate.primal_objective)}",
        f"D &= {notation.decimal(certificate.dual_objective)}",
    ]
    residuals: Columns = {
        say.phrase("word.condition"): [say.phrase(f"decimals.{name}") for name in _RESIDUALS],
        say.phrase("decimals.residual"): [notation.decimal(getattr(certificate, name), 2) for name in _RESIDUALS],
    }
    return blocks + say.passage("decimals.certificate", answer=formula(*answer), residuals=table(residuals))
