"""`prove`: a solution is finished at rising precision, until `verify`'s own test encloses its optimum."""

from __future__ import annotations

import hashlib
import json
import math
import os
from collections import defaultdict
from dataclasses import dataclass, field
from decimal import ROUND_CEILING, ROUND_FLOOR, Context
from fractions import Fraction
from functools import partial
from itertools import compress
from typing import NamedTuple

import numpy as np
from flint import arb, ctx, fmpq
from scipy import sparse

from svmqp import verify
from svmqp.errors import IndefiniteKernelError, NotCertifiedError, TooLargeError, name_rows
from svmqp.gram.exact import (
    PRECISIONS,
    PreciseGram,
    all_written,
    binary_fraction,
    described,
    rational,
    to_fractions,
    working_precision,
    written,
)
from svmqp.inputs import Array, dense
from svmqp.kernels import Linear, Precomputed
from svmqp.pipeline.answer import Answer, listing
from svmqp.pipeline.separation import not_separable
from svmqp.problems import LossRegression, NuRegression, Problem, SoftMargin, lineage
from svmqp.qp.dual import UnboundedError
from svmqp.runtime import Budget, own_threads
from svmqp.runtime.files import replacing
from svmqp.runtime.saving import public
from svmqp.solvers.rational import balanced, clipped, fill, listed, roomiest, solve_in_balls, solve_rationally
from svmqp.verify import INFINITY, MOST_ROWS, Dual, number

MOST_VALUES = 4_000_000
MOST_SECONDS = 120.0
# Once the optimum is enclosed, deciding more rows may take this long.
MORE_SECONDS = 2.0
# Measured: one kernel value in 128 bits, one operation on Fractions, and an exact elimination for each rank⁴.
BALL_SECONDS = 1.5e-6
FRACTION_SECONDS = 4e-6
ELIMINATION_SECONDS = 4e-9


@public("svmqp")
@dataclass(frozen=True, repr=False)
class Proof:
    """Proven bounds on an optimum and proven categories, as `prove` returns them. `save` writes them for others.

    Attributes
    ----------
    lower, upper
        Fractions that enclose the optimum. They agree to 20 digits at least or, for an optimum of 0, to 450 places.
    undecided
        The rows whose category is not proven. One optimal α has the solution's category at every other row.

    Examples
    --------
    >>> import pathlib, tempfile, svmqp
    >>> proof = svmqp.prove(svmqp.solve(svmqp.HardMargin([[3, 3], [4, 3], [1, 1]], [1, 1, -1])))
    >>> proof.lower <= 0.25 <= proof.upper, proof.undecided
    (True, ())
    >>> with tempfile.TemporaryDirectory() as folder:
    ...     proof.save(pathlib.Path(folder, "proof.json"))
    """

    lower: Fraction
    upper: Fraction
    undecided: tuple[int, ...]
    _title: str
    _contents: dict[str, object] = field(compare=False)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the data, the model, the claim and its witness as JSON.

        Check the file with `svmqp verify proof.json`. Or copy `svmqp/verify.py` anywhere and run
        `python verify.py proof.json`, which needs only python-flint. Status 0 means proved.

        Parameters
        ----------
        path
            The file. One that exists is replaced only once the new one is whole.

        Raises
        ------
        OSError
            If it cannot be written.
        """
        checksum = hashlib.sha256(json.dumps(self._contents, sort_keys=True).encode()).hexdigest()
        with replacing(path) as draft:
            draft.write_text(json.dumps({"format": verify.FORMAT, **self._contents, "sha256": checksum}) + "\n")

    def __repr__(self) -> str:
        lines = {name: str(self._contents[name]) for name in ("lower", "upper")}
        return listing(self._title, lines | {"undecided": name_rows(self.undecided) if self.undecided else "no rows"})


def proof_of(solution: Answer) -> Proof:
    """For the solution of a standard dual."""
    problem = solution.problem
    statement = points_of(problem) | _model_of(problem)
    with own_threads(), np.errstate(all="ignore"):
        found = finish(solution, statement, Budget(MOST_SECONDS))
    if found is None:
        message = f"{MOST_SECONDS:g} s and {PRECISIONS[-1]} bits did not enclose the optimum of {problem!r}."
        raise NotCertifiedError(f"{message} Standardise the features, lower C, or use fewer rows.", solution, "time")
    lower, upper = (
        format(Context(30, direction).divide(bound.numerator, bound.denominator), "f")
        for bound, direction in ((found.lower, ROUND_FLOOR), (found.upper, ROUND_CEILING))
    )
    undecided = np.flatnonzero(solution._row_categories != found.categories).tolist()
    claim = {"lower": lower, "upper": upper, "categories": solution._row_categories.tolist(), "undecided": undecided}
    witness = {
        "beta": list(map(str, found.beta)),
        "offsets": list(map(str, found.offsets)),
        "settled": sorted(found.settled),
        "bits": found.bits + 16,  # so that the checker's balls are the narrower, in whatever order it adds
        "is_exact": found.is_exact,
    }
    contents = claim | {"problem": statement, "witness": witness}
    return Proof(Fraction(lower), Fraction(upper), tuple(undecided), f"Proof for {problem!r}", contents)


def require_at_most(job: str, size: int, limit: int, unit: str) -> None:
    if size > limit:
        message = f"{job} takes at most {limit:,} {unit}, and this problem has {size:,}."
        raise TooLargeError(f"{message} Use solve, whose answer is certified in float64.", size, limit, unit)


def points_of(problem: Problem) -> dict[str, object]:
    """The kernel and X, as a proof holds them. A kernel that is no formula is replaced by its Gram matrix."""
    require_at_most("a proof", problem.size, MOST_ROWS, "rows")
    X = problem.X
    kernel = described(problem.kernel if X.dtype == object else problem.kernel._in_fractions(binary_fraction))
    if kernel is None:
        require_at_most("a proof", problem.size**2, MOST_VALUES, "values")
        kernel, X = {"name": "Precomputed"}, _stored_values(problem)
    elif sparse.issparse(X) and not problem.kernel.takes_gram:
        X = X[:, np.union1d(X.indices, [0])]
    require_at_most("a proof", math.prod(X.shape), MOST_VALUES, "values")
    extra = {"combinations": all_written(problem._combinations)} if len(problem._combinations) else {}
    return {"kernel": kernel, "X": all_written(dense(X)), **extra}


def _stored_values(problem: Problem) -> Array:
    """K on the rows of X."""
    count = problem.X.shape[0]
    return problem._source_gram.whole()[:count, :count]


def in_fractions(problem: Problem) -> Problem:
    """The problem on its floats' binary values, whatever its kernel."""
    if problem.X.dtype == object:
        return problem
    kernel = problem.kernel._in_fractions(binary_fraction)
    if described(kernel) is None:
        problem = problem._remade(X=_stored_values(problem))
        kernel = Precomputed()
    return problem._remade(kernel=Linear())._in_fractions(binary_fraction)._remade(kernel=kernel)


def _model_of(problem: Problem) -> dict[str, object]:
    if lineage.states_own_dual(problem):
        try:
            return listed(in_fractions(problem).standard_dual)
        except TypeError:  # its code needs floats, as np.sqrt does, and so those are its numbers
            return listed(problem.standard_dual)
    model = lineage.stock_parent(type(problem))
    assert model and issubclass(model, Problem)
    parameters: dict[str, object] = {name: written(getattr(problem, name)) for name in model.parameters}
    if isinstance(problem, SoftMargin | LossRegression):
        loss = problem._loss_function
        pieces = (loss if problem.X.dtype == object else loss._with_numbers(binary_fraction)).pieces
        parameters["loss"] = [{name: written(value) for name, value in vars(piece).items()} for piece in pieces]
    if "nu" not in parameters:
        parameters["intercept"] = problem.intercept
    y = getattr(problem, "signs", getattr(problem, "y", np.ones(problem.size)))
    return {
        "model": model.__name__,
        "parameters": parameters,
        "sample_weight": all_written(problem.sample_weight),
        "y": all_written(y),
    }


class Finish(NamedTuple):
    """A feasible β near the optimum, and what it proves."""

    beta: list[fmpq]
    offsets: list[fmpq]
    settled: set[int]
    bits: int
    is_exact: bool
    values: Array  # Kβ at each row, in Fractions
    lower: Fraction
    upper: Fraction
    w_error: float  # relative to ‖Σβφ‖
    offset_error: Fraction  # any offset that β allows is this near an optimal one
    categories: list[str | None]


def finish(solution: Answer, statement: dict[str, object], budget: Budget) -> Finish | None:
    """The optimum to 20 digits at least, with as many categories as can be proven. None if time or bits ran out."""
    problem = solution.problem
    beta = None
    best: Finish | None = None
    gram_of = partial(PreciseGram, statement["kernel"], statement["X"], combinations=statement.get("combinations", ()))
    for bits in PRECISIONS:
        with working_precision(bits):
            gram = gram_of()
            dual = verify.state(statement, gram)
            if beta is None and not verify.is_semidefinite(gram, [v.row for v in dual.variables]):
                if bits > PRECISIONS[0] or problem.size > 500:
                    raise not_semidefinite(problem)
                continue
            if (beta := solve_in_balls(dual, gram, beta or starting_point(dual, solution), budget)) is None:
                break
            previous = best
            best = _enclosed(problem, dual, gram, beta) or best
            interior = working_set(problem, dual, beta)
            is_cheap = problem.kernel.is_rational and exact_seconds(problem, beta, len(interior)) < MORE_SECONDS / 2
            budget = budget.at_most(MORE_SECONDS) if best else budget
            if is_cheap and (best or bits == PRECISIONS[-1]):
                gram = gram_of(is_exact=True)
                if best and gram.exact_bits > verify.MOST_EXACT_BITS:
                    break
                dual = verify.state(statement, gram)
                exact = solve_or_refute(problem, dual, gram, beta, interior, budget)
                return best if exact is None else _enclosed(problem, dual, gram, exact)
        is_settled = best and best.w_error < 1e-10 and (None not in best.categories or _is_tie(previous, best))
        if is_settled or (best and ball_seconds(problem, beta, 2 * bits) > MORE_SECONDS / 2):
            break
    return best


def _is_tie(previous: Finish | None, latest: Finish) -> bool:
    """Whether twice the bits have neither moved β nor decided a row, so that more would hardly do so."""
    if previous is None or previous.categories != latest.categories:
        return False
    return bool(np.abs(np.subtract(previous.beta, latest.beta)).max() * 2**16 <= max(map(abs, latest.beta)))


def ball_seconds(problem: Problem, beta: list[fmpq] | Array, bits: int) -> float:
    """About how long the kernel's values take at this precision."""
    support = min(sum(map(bool, beta)) + problem._combinations.size, problem.size)
    return float(BALL_SECONDS * (bits / 128) * problem.size * (support + 20) * (1 + problem.X.shape[1] / 200))


def exact_seconds(problem: Problem, beta: list[fmpq] | Array, working: int) -> float:
    """About how long one exact step takes. The digits grow with the rank."""
    rank = min(working, problem.kernel.feature_count(problem.X.shape[1]))
    columns = rank + (0 if isinstance(problem.kernel, Linear) else sum(map(bool, beta)))
    count = math.prod(problem.X.shape) + problem.size * columns + working**2 * (1 + working / 40)
    return FRACTION_SECONDS * count + ELIMINATION_SECONDS * rank**4


def not_semidefinite(problem: Problem) -> IndefiniteKernelError:
    eigenvalue = min(float(np.linalg.eigvalsh(problem._source_gram.whole())[0]), 0.0)
    return IndefiniteKernelError(
        f"read exactly, the Gram matrix of {problem.kernel!r} is not shown to be positive semidefinite (its least "
        f"eigenvalue is about {eigenvalue:.3g}), as rounding often leaves a matrix of low rank. Give the kernel as a "
        "formula or its entries as whole numbers, add a small multiple of the identity, or rely on solve.",
        eigenvalue,
    )


def starting_point(dual: Dual, solution: Answer) -> list[fmpq]:
    """A feasible β like the solution's. Its f places each variable, and its coefficients settle the rest."""
    problem = solution.problem
    coef, fitted, tolerance, offsets = (
        list(map(number, np.nan_to_num(np.array(part, float)).tolist()))
        for part in (
            solution._declared_coef,
            solution._declared_decision - problem.own_terms(),
            np.zeros(problem.size) + solution._tolerance,
            problem.standard_offsets(0, solution._offsets.width),
        )
    )
    beta = []
    rows: dict[int, dict[int, fmpq]] = defaultdict(dict)  # how far each variable is from being free
    for j, v in enumerate(dual.variables):
        residual = rational(v.target - fitted[v.row] - offsets[v.group]) if v.group < len(offsets) else fmpq()
        margin = tolerance[v.row]
        end = v.upper if residual > 0 else v.lower
        amount = clipped(residual / v.ridge, v) if v.ridge else end
        beta.append(amount if abs(residual) > margin and isinstance(amount, fmpq) else clipped(fmpq(), v))
        rows[v.row][j] = abs(residual - v.ridge * beta[j]) + margin * bool(v.ridge)
    for row, distances in rows.items():
        missing = coef[row] - sum(beta[j] for j in distances)
        if abs(missing) * 2**48 > abs(coef[row]):  # less is the rounding of a bound
            fill(dual, beta, sorted(distances, key=distances.__getitem__), missing)
    # In a tube of width zero α and α* overlap, which the coefficients do not show.
    if lineage.stock_parent(type(problem)) is NuRegression:
        missing = dual.totals[0] - sum(x for v, x in zip(dual.variables, beta, strict=True) if not v.group)
        for j, k in rows.values() if missing * 2**30 > dual.totals[0] else ():
            overlap = min(missing, dual.variables[j].upper - beta[j], beta[k] - dual.variables[k].lower)
            beta[j] += overlap
            beta[k] -= overlap
            missing -= overlap
    return balanced(dual, beta, roomiest(dual, beta))


def working_set(problem: Problem, dual: Dual, beta: list[fmpq]) -> list[int]:
    """The free variables, without those beyond what the rank of K lets be independent."""
    free = roomiest(dual, beta)
    most = 2 * min(problem.size, problem.kernel.feature_count(problem.X.shape[1])) + 4
    return [j for k, j in enumerate(free) if k < most or dual.variables[j].ridge]


def solve_or_refute(
    problem: Problem, dual: Dual, gram: PreciseGram, beta: list[fmpq], working: list[int], budget: Budget
) -> list[fmpq] | None:
    try:
        return solve_rationally(dual, gram, beta, working, budget)
    except UnboundedError as error:
        raise not_separable(problem, np.array([v.row for v in dual.variables]), error.ray, exact=True) from None


def _enclosed(problem: Problem, dual: Dual, gram: PreciseGram, beta: list[fmpq]) -> Finish | None:
    """What β proves, if that is 20 digits of the optimum."""
    is_exact = isinstance(gram.diagonal[0], fmpq)
    if is_enlarged := not is_exact and problem.standard_dual.is_hard_margin:
        # A hard margin must hold beyond doubt, and a slightly longer w eases every constraint.
        beta = [amount + amount / 2 ** (2 * ctx.prec // 3) for amount in beta]
    values = gram.times(dual.variables, beta)
    rounded = list(map(rational, values))
    intervals = [_offset_interval(dual, k, beta, rounded) for k in range(len(dual.totals))]
    intervals += [(fmpq(), fmpq())] * (dual.variables[-1].group == len(intervals))
    offsets = [(low + high) / 2 for low, high in intervals]  # which leave the most rows clear of their margins
    settled = set() if is_exact or is_enlarged else _active_constraints(dual, values, offsets)
    try:
        value, gap, categories = verify.enclose(dual, gram, beta, offsets, settled)
    except ValueError:  # they are dependent, and only rationals can show that they hold
        return None
    middle = rational(value)
    radius = 2 * arb(value - middle).abs_upper()
    if not (2 * gap + radius).upper() <= abs(middle) / 10**21 + fmpq(2) ** -1500:
        return None
    lower, upper = to_fractions([middle - rational(radius), middle + rational((2 * gap + radius).upper())])
    distance = (2 * gap * dual.divisor).upper().sqrt()  # ‖w − w*‖ is at most this
    squared_norm = sum(amount * values[v.row] for v, amount in zip(dual.variables, beta, strict=True))
    error = (distance / arb(squared_norm).abs_lower().sqrt()).upper()
    w_error = 0.0 if gap == 0 else float(error) if error < 1 else math.inf
    # Step 3 of docs/methods/proof-files.md: an offset errs by at most f's error, plus the worst violation it leaves.
    f_error = distance * gram.largest.sqrt() + max(arb(x - y).abs_upper() for x, y in zip(values, rounded, strict=True))
    [shift] = to_fractions([(f_error + max(0, *(low - high for low, high in intervals))).upper()])
    return Finish(
        beta, offsets, settled, ctx.prec, is_exact, to_fractions(rounded), lower, upper, w_error, shift, categories
    )


def _active_constraints(dual: Dual, values: list[arb], offsets: list[fmpq]) -> set[int]:
    """The hard variables whose residuals are 0 to half the digits. No ball shows that such a constraint holds."""
    near = arb(max(map(abs, map(rational, [*values, *offsets])))) / 2 ** (ctx.prec // 2)
    hard = ((j, v) for j, v in enumerate(dual.variables) if not v.ridge and v.upper - v.lower == INFINITY)
    return {j for j, v in hard if not abs(v.target - values[v.row] - offsets[v.group]) > near}


def _offset_interval(dual: Dual, group: int, beta: list[fmpq], values: list[fmpq]) -> tuple[fmpq, fmpq]:
    """The least and the greatest offset that β allows, made finite. They cross unless β is optimal."""
    members = [(v, amount) for v, amount in zip(dual.variables, beta, strict=True) if v.group == group]
    gradients = [rational(v.target) - values[v.row] - v.ridge * amount for v, amount in members]
    rising = compress(gradients, (amount < v.upper for v, amount in members))
    falling = compress(gradients, (amount > v.lower for v, amount in members))
    return max(rising, default=min(gradients) - 1), min(falling, default=max(gradients) + 1)
