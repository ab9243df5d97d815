"""The certified active set in decimals, for a problem that cannot be shown in fractions."""

from svmqp.kernels import Linear
from svmqp.pipeline import solve
from svmqp.problems import SoftMargin
from svmqp.teaching import notation
from svmqp.teaching.blocks import Block, Columns, Text, Verbatim, formula, table
from svmqp.teaching.phrases import Wording
from svmqp.teaching.worked.example import MOST_ROWS, Margin, is_weighted
from svmqp.teaching.worked.setting import LARGEST_MATRIX, labels

_RESIDUALS = ("gap", "stationarity", "primal_feasibility", "dual_feasibility", "complementarity")


def in_decimals(problem: Margin, reason: Text, say: Wording) -> list[Block]:
    solution = solve(problem)
    certificate, support = solution.certificate, solution.support
    shown = support[:MOST_ROWS]
    margins = solution.kkt_table()["functional_margin"].to_numpy()
    columns: Columns = {
        "i": [str(row + 1) for row in shown],
        "y_i": [notation.sign(problem.signs[row]) for row in shown],
        r"\alpha_i": [notation.decimal(solution.alpha[row]) for row in shown],
        "y_i f(x_i)": [notation.decimal(margins[row]) for row in shown],
        say.phrase("word.case"): [say.phrase(f"decimals.{solution.categories[row]}") for row in shown],
    }
    blocks = say.passage(
        "decimals.why",
        reason=reason,
        digits=notation.DECIMAL_DIGITS,
        kernel=(Verbatim(repr(problem.kernel)),),
    )
    blocks += labels(problem, say)
    if isinstance(problem, SoftMargin):
        blocks += say.passage("data.cost", cost=notation.decimal(float(problem.C)))
        blocks += say.passage("general.weighted") if is_weighted(problem) else []
    blocks += say.passage(
        "decimals.active_set",
        count=len(problem.signs),
        support=len(support),
        points=table(columns),
    )
    if len(support) > len(shown):
        blocks += say.passage("decimals.first_rows", shown=len(shown))

    low, high = map(notation.decimal, solution.b_interval)
    answer = [f"b &= {notation.decimal(solution.b)}" + ("" if low == high else rf" \in [{low},\ {high}]")]
    if isinstance(problem.kernel, Linear) and len(solution.w) <= LARGEST_MATRIX:
        answer.insert(0, "w &= " + notation.bracket(r",\ ".join(map(notation.decimal, solution.w))))
    answer += [
        f"P &= {notation.decimal(certificate.primal_objective)}",
        f"D &= {notation.decimal(certificate.dual_objective)}",
    ]
    residuals: Columns = {
        say.phrase("decimals.condition"): [say.phrase(f"decimals.{name}") for name in _RESIDUALS],
        say.phrase("decimals.residual"): [notation.decimal(getattr(certificate, name), 2) for name in _RESIDUALS],
    }
    return blocks + say.passage("decimals.certificate", answer=formula(*answer), residuals=table(residuals))
