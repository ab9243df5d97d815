"""Checks a proof that `svmqp.prove` saved. Run `python verify.py proof.json`: status 0 means proved.

It needs only python-flint. docs/methods/proof-files.md has the format and the argument.
A number is exact (fmpq) or a ball that holds it (arb), and a comparison of balls is true only if it is certain."""

import hashlib
import json
import math
import re
import sys
from functools import lru_cache, reduce
from itertools import combinations_with_replacement as pairs
from pathlib import Path
from typing import Any, NamedTuple

from flint import arb, arb_mat, ctx, fmpq, fmpq_mat

FORMAT = "svmqp proof, version 1"
MOST_ROWS, MOST_BITS, MOST_EXACT_BITS = 4000, 4096, 2 * 10**9  # the last is of all of K
BLOCK = 125  # matrices are made in square blocks of this size
INFINITY = arb("inf")
Rows = list[int] | tuple[int, ...]


def require(holds: object, reason: str) -> None:
    if not holds:
        raise ValueError(reason)


def number(value: Any) -> fmpq:
    """A float's binary value, a whole number, or text such as "-1/3" or "0.25"."""
    if type(value) is fmpq or (type(value) in (int, float) and math.isfinite(value)):
        return value if type(value) is fmpq else fmpq(*value.as_integer_ratio())
    require(isinstance(value, str) and re.fullmatch(r"-?[0-9]+([./][0-9]+)?", value), f"{value!r:.40} is no number")
    return fmpq(value.replace(".", "")) / 10 ** len(value.partition(".")[2])


class Variable(NamedTuple):
    row: int
    group: int = 0
    target: fmpq | arb = fmpq()
    lower: fmpq | arb = fmpq()
    upper: fmpq | arb = fmpq()
    ridge: fmpq = fmpq()


class Dual(NamedTuple):
    variables: list[Variable]  # maximise D(β) = Σ targetⱼβⱼ − ½ βᵀQβ, with Q = K + diag(ridge) and lower ≤ β ≤ upper
    totals: list[fmpq]  # Σβ in each of the first groups; any other group has no sum to keep
    divisor: fmpq = fmpq(1)  # the model's objective is (D + constant) / divisor
    constant: fmpq = fmpq()


class Gram:
    """The kernel's values on the rows of X and then on any combinations Σ aᵢφ(xᵢ) of them, exactly or in balls."""

    def __init__(self, kernel: Any, X: Any, is_exact: bool = False, combinations: Any = ()) -> None:
        self.kernel, self.matrix = kernel, (matrix := fmpq_mat if is_exact else arb_mat)
        self.X = [[x if type(x) is float and math.isfinite(x) and not is_exact else number(x) for x in r] for r in X]
        require(len({len(row) for row in X}) == 1, "the rows of X differ in length")
        for i, j in pairs(range(max(len(X), len(X[0]))), 2) if kernel["name"] == "Precomputed" else ():
            if X[i][j] != X[j][i]:  # only the symmetric part enters βᵀKβ
                self.X[i][j] = self.X[j][i] = (number(X[i][j]) + number(X[j][i])) / 2
        points = lru_cache(64)(lambda rows, X=self.X: matrix([X[i] for i in rows]))
        self.inner: Any = lambda rows, cols: points(tuple(rows)) * points(tuple(cols)).transpose()
        self.half = lru_cache(None)(lambda i: -(points((i,)) * points((i,)).transpose())[0, 0] / 2)
        self.order = list(range(len(X) + len(combinations)))
        A = matrix([list(map(number, row)) for row in combinations]).transpose()
        border = [(self.block([i], self.order[: len(X)]) * A).entries() for i in range(len(X)) if combinations]
        self.border = border + (A.transpose() * matrix(border)).tolist()  # K's columns for the combinations
        self.points = [*map(tuple, self.X), *self.order[len(X) :]]  # equal for copies
        self.diagonal = [self.block([i], [i])[0, 0] for i in self.order]
        self.largest = reduce(arb.max, map(arb, self.diagonal), arb(2) ** -MOST_BITS).upper()
        self.exact_bits = len(X) * sum(x.height_bits() for x in self.diagonal) if is_exact else 0
        self.blocks: dict[tuple[tuple[int, ...], ...], arb_mat] = {}

    def block(self, rows: Rows, cols: Rows, part: dict[str, object] | None = None) -> arb_mat:
        match (kernel := self.kernel if part is None else part), len(kernel):  # the count rules out stray fields
            case _ if max([0, *rows, *cols]) >= (n := len(self.X)):
                plain = self.block([i % n for i in rows], [j % n for j in cols]).entries()
                places = zip(plain, (sorted((i, j)) for i in rows for j in cols), strict=True)
                values: list[arb] = [x if j < n else self.border[i][j - n] for x, (i, j) in places]
            case {"name": "Linear"}, 1:
                return self.inner(rows, cols)
            case {"name": "Scaled", "factor": factor, "kernel": dict(scaled)}, 3:
                return self.block(rows, cols, scaled) * number(factor)
            case {"name": "Sum", "left": dict(left), "right": dict(right)}, 3:
                return self.block(rows, cols, left) + self.block(rows, cols, right)
            case {"name": "Product", "left": dict(left), "right": dict(right)}, 3:
                factors = (self.block(rows, cols, each).entries() for each in (left, right))
                values = list(map(math.prod, zip(*factors, strict=True)))
            case {"name": "Constant", "value": value}, 2:
                values = [number(value)] * (len(rows) * len(cols))
            case {"name": "RBF", "gamma": gamma}, 2:  # −½‖a − b‖² = a·b − ½‖a‖² − ½‖b‖²
                rest = arb_mat([[self.half(i), 1] for i in rows]) * arb_mat([[1] * len(cols), [*map(self.half, cols)]])
                values = list(map(arb.exp, ((self.inner(rows, cols) + rest) * (2 * number(gamma))).entries()))
            case {"name": "Polynomial", "degree": int(degree), "gamma": gamma, "coef0": coef0}, 4 if 0 < degree <= 1000:
                shift, xs = number(coef0), (self.inner(rows, cols) * number(gamma)).entries()  # ** is NaN around 0
                values = [y**degree if (y := x + shift) != 0 else math.prod([y] * degree) for x in xs]
            case {"name": "Sigmoid", "gamma": gamma, "coef0": coef0}, 3:
                values = [(x + number(coef0)).tanh() for x in (self.inner(rows, cols) * number(gamma)).entries()]
            case {"name": "Precomputed"}, 1 if part is None:
                values = [self.X[i][j] for i in rows for j in cols]
            case _:
                raise ValueError(f"{kernel!r:.80} is no kernel")
        return self.matrix(len(rows), len(cols), values)

    def times(self, variables: list[Variable], beta: list[fmpq | arb]) -> list[fmpq | arb]:
        """Kβ at every row. Of the blocks on and above the diagonal, only those that it needs are made."""
        coef: dict[int, fmpq | arb] = {}
        for row, amount in ((v.row, x) for v, x in zip(variables, beta, strict=True) if not x == 0):  # noqa: SIM201
            coef[row] = coef.get(row, 0) + amount
        self.order.sort(key=lambda i: not self.blocks and i not in coef)  # the first β's rows come first, for good
        parts = [tuple(self.order[start : start + BLOCK]) for start in range(0, len(self.order), BLOCK)]
        columns = {part: self.matrix([[coef.get(i, 0)] for i in part]) for part in parts}
        sums = {part: self.matrix(len(part), 1) for part in parts}
        for rows, cols in (pair for pair in pairs(parts, 2) if not coef.keys().isdisjoint(pair[0] + pair[1])):
            if (rows, cols) not in self.blocks:
                self.blocks[rows, cols] = self.block(rows, cols)
            sums[rows] += self.blocks[rows, cols] * columns[cols]
            if rows != cols:
                sums[cols] += (columns[rows].transpose() * self.blocks[rows, cols]).transpose()
        return [value for _, value in sorted(pair for p in parts for pair in zip(p, sums[p].entries(), strict=True))]

    def is_definite(self, variables: list[Variable], sums: int, floor: arb) -> bool:
        """Whether Q on these variables, plus `largest` within the first `sums` groups, has eigenvalues over `floor`."""
        spare = floor + self.largest / 2 ** (2 * ctx.prec // 3)  # must exceed all that Cholesky's UᵀU leaves over
        parts = [variables[start : start + BLOCK] for start in range(0, len(variables), BLOCK)]
        rest = {}
        for (i, left), (j, right) in pairs(enumerate(parts), 2):
            rest[i, j] = arb_mat(self.block([u.row for u in left], [v.row for v in right]))
            rest[i, j] += arb_mat([[u.group == v.group < sums for v in right] for u in left]) * self.largest
            for k in range(len(left) if i == j else 0):
                rest[i, i][k, k] += left[k].ridge - floor - spare
        for k, part in enumerate(parts):
            factor, block = [], rest[k, k]
            for c in range(len(part)):
                row = (arb_mat([[block[c, j] for j in range(len(part))]]) / block[c, c].mid().sqrt()).mid()
                if not row[0, c] > 0:
                    return False
                factor.append(row.entries())
                block = block - row.transpose() * row
            L = arb_mat(factor).transpose()
            U = {j: L.solve(rest[k, j], algorithm="approx").mid() for j in range(k, len(parts))}
            for i, j in pairs(U, 2):
                rest[i, j] -= U[i].transpose() * U[j]
        return bool(2 * sum(abs(entry) for block in rest.values() for entry in block.entries()) < spare)


def is_semidefinite(gram: Gram, rows: list[int]) -> bool:
    """By theory, or as K is definite on the distinct points or, if it is rational, on a basis of its columns."""

    def by_theory(kernel: Any) -> bool:
        parts = (by_theory(v) if isinstance(v, dict) else number(v) >= 0 for key, v in kernel.items() if key != "name")
        return kernel["name"] not in ("Precomputed", "Sigmoid") and all(parts)

    rows = list({gram.points[i]: i for i in (range(len(gram.X)) if gram.border else rows)}.values())
    if by_theory(gram.kernel) or gram.is_definite(list(map(Variable, rows)), 0, arb()):
        return True
    if gram.kernel["name"] not in ("Precomputed", "Polynomial") or len(rows) * gram.kernel.get("degree", 1) > 1000:
        return False
    echelon, rank = Gram(gram.kernel, gram.X, is_exact=True).block(rows, rows).rref()
    return gram.is_definite([Variable(rows[row.index(1)]) for row in echelon.tolist()[:rank]], 0, arb())


def state(problem: Any, gram: Gram) -> Dual:
    """The model's dual. The weights are s, with the sum S; rows of weight 0 have no variable. β = sign·α, α ≤ cap."""
    model, parameters = problem["model"], problem["parameters"]
    s, y = list(map(number, problem["sample_weight"])), list(map(number, problem["y"]))
    require(len(gram.points) == len(s) == len(y), "X, sample_weight and y differ in length")
    rows, S = [i for i in range(len(s)) if s[i] > 0], sum(s)
    C, nu, divisor = (number(parameters.get(name, 1)) for name in ("C", "nu", "divisor"))
    require(min(s) >= 0 and min(S, C, divisor) > 0 and 0 < nu <= 1, "a weight, C, nu or the divisor is out of range")
    is_classifier = model in ("HardMargin", "SoftMargin", "NuClassification")
    require(not is_classifier or {y[i] for i in rows} == {-1, 1}, "the labels must be -1 and 1")
    totals = {True: [fmpq()], False: []}[parameters.get("intercept", True)]

    def signed(i: int, sign: fmpq, cap: fmpq | arb, target: fmpq = 0, ridge: fmpq = 0, group: int = 0) -> Variable:
        return Variable(i, group, fmpq(target), *((fmpq(), cap) if sign > 0 else (-cap, fmpq())), fmpq(ridge))

    def priced(i: int, sign: object, offset: object, cap: object, ridge: object) -> Variable:
        """For the loss  max over 0 ≤ a ≤ cap of  a·(sign·u − offset) − ½·ridge·a²,  at u = 1 − y·f or y − f."""
        require(sign in (-1, 1), "a piece's sign must be -1 or 1")
        side = number(sign) * (y[i] if is_classifier else 1)
        cap = INFINITY if cap == "inf" else C * s[i] * number(cap)
        return signed(i, side, cap, y[i] - side * number(offset), number(ridge) / (C * s[i]))

    match model, sorted(parameters):
        case "HardMargin", ["intercept"]:
            return Dual([signed(i, y[i], INFINITY, y[i]) for i in rows], totals)
        case "SoftMargin" | "LossRegression", ["C", "intercept", "loss"] if 0 < len(parameters["loss"]) <= 100:
            return Dual([priced(i, **piece) for piece in parameters["loss"] for i in rows], totals)
        case "EpsilonRegression", ["C", "epsilon", "intercept"] if number(parameters["epsilon"]) >= 0:
            return Dual([priced(i, sign, parameters["epsilon"], 1, 0) for sign in (1, -1) for i in rows], totals)
        case "NuClassification", ["nu"]:  # the largest ν, once rounded, may ask a trace more than a class has
            half = min(nu * S / 2, *(sum(s[i] for i in rows if y[i] == label) for label in (-1, 1)))
            require(nu * S / 2 - half < half / 10**12, "nu is infeasible")
            return Dual([signed(i, y[i], s[i], group=int(y[i] < 0)) for i in rows], [half, -half])
        case "NuRegression", ["C", "nu"]:
            variables = [signed(i, sign, C * s[i], y[i], group=k) for k, sign in enumerate((1, -1)) for i in rows]
            return Dual(variables, [nu * C * S / 2, -nu * C * S / 2])
        case "OneClass", ["nu"]:
            return Dual([Variable(i, upper=s[i]) for i in rows], [nu * S])
        case "SVDD", ["nu"]:  # β = 2α
            return Dual([Variable(i, 0, gram.diagonal[i], upper=2 * s[i] / (nu * S)) for i in rows], [fmpq(2)], fmpq(2))
        case "StandardDual", [*more, "divisor", "totals", "variables"] if more in ([], ["constant"]):
            ends = {"inf": INFINITY, "-inf": -INFINITY}
            variables = [Variable(*v[:2], *(ends.get(x) or number(x) for x in v[2:])) for v in parameters["variables"]]
            return Dual(variables, [*map(number, parameters["totals"])], divisor, number(parameters.get("constant", 0)))
    raise ValueError(f"{model!r:.40} with {parameters!r:.80} is no model")


def enclose(dual: Dual, gram: Gram, beta: list[fmpq], offsets: list[fmpq], settled: set[int]) -> tuple[arb, arb, Any]:
    """D(β), a gap to the optimum, and each row's category in one optimal β*, or None. K must be semidefinite."""
    require(len(variables := dual.variables) == len(beta), "the witness needs one multiplier for each variable")
    values, count, floor = gram.times(variables, beta), len(dual.totals), gram.largest / 2 ** (ctx.prec // 64 * 24)
    sums, value, residuals, keys = [fmpq()] * len(offsets), dual.constant, [], list[object]()
    for j, (v, amount) in enumerate(zip(variables, beta, strict=True)):
        require(v.row in range(len(values)) and v.group in range(len(sums)) and v.ridge >= 0, "a variable is invalid")
        require(v.lower <= amount <= v.upper, f"the multiplier of row {v.row} is outside its bounds")
        gradient = v.target - values[v.row] - v.ridge * amount
        residuals.append(arb(gradient - offsets[v.group]))
        sums[v.group] += amount
        value += amount * (v.target + gradient) / 2
        keys.append(j if v.ridge else (v.group, str(v.target), gram.points[v.row]))  # copies share theirs
    require(sums[:count] == dual.totals and not any(offsets[count:]), "the multipliers do not have the model's sums")
    face = list({keys[j]: variables[j]._replace(ridge=fmpq()) for j in settled}.values())
    require(not face or gram.is_definite(face, count, floor), "the settled constraints are not proven independent")
    violation = sum((residuals[j].abs_upper() for j in settled), arb())
    gap = violation**2 / floor / 2  # half the squared change in (w, b) that makes the settled residuals 0
    blur = arb(0, (4 * gap * gram.largest).upper().sqrt())  # and what it may do to any other
    for j, v in ((j, v) for j, v in enumerate(variables) if j not in settled):
        for slope, bound in ((blur + residuals[j], v.upper), (blur - residuals[j], v.lower)):  # D's gain each way
            if not (beta[j] == bound or slope <= 0):
                violation += slope.upper()
                gap += slope.upper() * (slope.upper() / (2 * v.ridge) if v.ridge else abs(bound - beta[j]))
    distance = (2 * gap).upper().sqrt()  # ½(β − β*)ᵀQ(β − β*) ≤ gap
    error = 2 * (violation + distance * gram.largest.sqrt())  # in a residual: once from w, and once from b
    radii, copies = {}, dict[object, list[int]]()  # bounds on |β* − β|, wherever they may differ
    for j, (v, residual) in enumerate(zip(variables, residuals, strict=True)):
        if not (gap == 0 or (residual > error and beta[j] == v.upper) or (residual < -error and beta[j] == v.lower)):
            radii[j] = distance / arb(v.ridge).sqrt() if v.ridge else INFINITY
            copies.setdefault(keys[j], []).append(j)
    flat = [js for js in copies.values() if not variables[js[0]].ridge]
    face, radius = [variables[js[0]] for js in copies.values()], violation / floor
    if flat and len(face) <= MOST_ROWS and radius < max(map(abs, beta)) and gram.is_definite(face, count, floor):
        for js in flat:  # only the sum over a point's copies matters, so one with room can make the whole move
            roomy = [j for j in js if variables[j].lower < beta[j] - radius and beta[j] + radius < variables[j].upper]
            radii.update({j: 0 if roomy and j != roomy[0] else radius for j in js})
    rows: list[list[tuple[Variable, fmpq, arb | int]]] = [[] for _ in values]
    for j, v in enumerate(variables):
        rows[v.row].append((v, beta[j], radii.get(j, 0)))
    return value / dual.divisor, gap / dual.divisor, list(map(category, rows))


def category(row: list[tuple[Variable, fmpq, arb | int]]) -> str | None:
    """From a row's variables, each with its β and a radius, which is the integer 0 where β* = β."""
    coef, radius = sum(beta for _, beta, _ in row), sum(r for _, _, r in row)
    if abs(coef) > radius and any(b + r < v.upper for v, b, r in row) and any(b - r > v.lower for v, b, r in row):
        return "free"
    return None if isinstance(radius, arb) else "bounded" if coef else "zero"


def check(problem: Any, lower: str, upper: str, categories: list[str], undecided: list[int], witness: Any) -> None:
    """Raise an error with the reason, unless the witness proves the claim for the problem."""
    size = len(problem["X"]) + len(combinations := problem.get("combinations", ()))
    require(witness["bits"] in range(64, MOST_BITS + 1) and size <= MOST_ROWS, "the proof is too large")
    require(len(problem.keys() - {"combinations"}) == 6, "the problem must have the format's keys, and no more")
    with ctx.workprec(witness["bits"]):
        gram = Gram(problem["kernel"], problem["X"], witness["is_exact"], combinations)
        require(gram.exact_bits <= MOST_EXACT_BITS, "the kernel's values are too long for exact arithmetic")
        beta, offsets = (list(map(number, witness[key])) for key in ("beta", "offsets"))
        value, gap, proven = enclose(dual := state(problem, gram), gram, beta, offsets, {*witness.get("settled", ())})
        require(is_semidefinite(gram, [v.row for v in dual.variables]), "K is not proven positive semidefinite")
        require(number(str(lower)) <= value, f"the lower bound is not proven: the witness gives {arb(value)}")
        require(gap <= number(str(upper)) - value, f"the upper bound is not proven: the witness gives {value + gap}")
    require(len(categories) == len(proven) and set(undecided) <= set(range(len(proven))), "the rows do not match X")
    for i in set(range(len(proven))) - set(undecided):
        require(proven[i] and categories[i] == proven[i], f"row {i} is not proven to be {categories[i]!r:.20}")


def main(argv: list[str]) -> int:
    try:
        require(len(argv) == 1, "give the path of one proof, as in: python verify.py proof.json")
        proof, items = (json.loads(Path(argv[0]).read_bytes(), object_pairs_hook=kind) for kind in (dict, tuple))
        require(json.loads(json.dumps(proof), object_pairs_hook=tuple) == items, "a key is repeated")
        require(isinstance(proof, dict) and proof.pop("format", None) == FORMAT, f'the format is not "{FORMAT}"')
        is_intact = proof.pop("sha256") == hashlib.sha256(json.dumps(proof, sort_keys=True).encode()).hexdigest()
        check(**proof)
        require(is_intact, "the claim holds, but the file was changed after it was saved")
    except Exception as error:  # whatever is wrong with a file, it is not a proof
        fault = f"cannot be read: {error.strerror}" if isinstance(error, OSError) else f"is damaged: {error!r}"
        print("NOT proved:", error if type(error) is ValueError else f"the file {fault}", file=sys.stderr)
        return 1
    print(f"Proved: {proof['lower']} <= optimum <= {proof['upper']}, with {len(proof['undecided'])} rows undecided.")
    return 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
