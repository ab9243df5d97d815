"""The worked example: in fractions where a reader could follow them, otherwise in decimals."""

from svmqp.errors import IndefiniteKernelError, SvmqpError
from svmqp.pipeline import solve_exactly
from svmqp.pipeline.exactly import ExactSolution
from svmqp.problems import Problem
from svmqp.teaching import notation, sketches
from svmqp.teaching.blocks import Block
from svmqp.teaching.phrases import Wording
from svmqp.teaching.worked import recovery, setting, verification
from svmqp.teaching.worked.cases import MOST_LISTED, best, list_cases
from svmqp.teaching.worked.checked import checked_solution
from svmqp.teaching.worked.decimals import in_decimals
from svmqp.teaching.worked.example import MOST_ROWS, Example, Margin, Sample, loss_of
from svmqp.teaching.worked.guesses import list_guesses
from svmqp.teaching.worked.guessing import by_guesses
from svmqp.teaching.worked.search import by_cases
from svmqp.teaching.worked.trial import Trial


def worked_example(problem: Problem, say: Wording) -> list[Block]:
    rows, features = problem.X.shape
    if not problem.kernel.is_rational:
        return in_decimals(problem, say.phrase("decimals.irrational"), say)
    if rows > MOST_ROWS:
        return in_decimals(problem, say.phrase("decimals.many_points", count=rows, limit=MOST_ROWS), say)
    if features > MOST_ROWS and not problem.kernel.takes_gram:
        return in_decimals(problem, say.phrase("decimals.many_features", count=features, limit=MOST_ROWS), say)

    sample = Sample(problem)
    if isinstance(problem, Margin) and problem.intercept and loss_of(problem):
        sample = Example(problem)
    if notation.are_short([*sample.gram.flat, *(getattr(sample.exact, name) for name in problem.parameters)]):
        try:
            exact = solve_exactly(problem)
        except IndefiniteKernelError:
            # If more than rounding is to blame, `solve` raises the same error.
            return in_decimals(problem, say.phrase("decimals.rounded_matrix"), say)
        if notation.are_short([*exact.alpha, *exact.decision, exact.objective]):
            if not isinstance(sample, Example):
                return checked_solution(sample, exact, say)
            return _by_hand(sample, exact, say)
    return in_decimals(problem, say.phrase("decimals.long_fractions", limit=notation.MOST_DIGITS), say)


def _by_hand(example: Example, exact: ExactSolution, say: Wording) -> list[Block]:
    optimum = Trial.of(example, exact)
    if len(example.numbers) <= MOST_LISTED:
        cases = list_cases(example)
        optimum = Trial(example, best(example, cases))
        search = by_cases(optimum, cases, say)
    else:
        guesses = list_guesses(example)
        optimum = Trial(example, guesses[-1].trial.alpha) if guesses else optimum
        search = by_guesses(optimum, guesses, say)
    if not optimum.is_proved:
        raise SvmqpError("the worked example fails its own KKT check. This is a fault in svmqp: report it.")
    return [
        *setting.data(example, say),
        *sketches.sketch(example.problem, say),
        *setting.gram(example, say),
        *setting.dual(example, say),
        *search,
        *recovery.weights(optimum, say),
        *recovery.intercept(optimum, say),
        *recovery.classifier(optimum, say),
        *sketches.picture(example.problem, exact, say, support=example.rows[optimum.support]),
        *verification.kkt_check(optimum, say),
        *verification.remarks(optimum, exact.alpha_is_unique, say),
    ]
