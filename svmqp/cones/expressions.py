"""The user's own CVXPY expressions: their names, their convexity, and their values at an answer.

CVXPY alters some problems as it compiles them. So `as_meant` first rewrites what it would alter, and `miss` holds the
answer against the problem as it was written.
"""

from __future__ import annotations

import re
from collections.abc import Callable, Iterator, Mapping
from functools import partial
from itertools import product
from typing import TYPE_CHECKING

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import splu
from scipy.special import rel_entr

from svmqp.cones.program import nonzero
from svmqp.errors import InputError
from svmqp.gram.definiteness import ENTRY_ERROR, negative_eigenvalue
from svmqp.gram.operator import DENSE_ROWS, ROUNDING, factor
from svmqp.inputs import Floats, Matrix, dense
from svmqp.qp.certificate import ROUNDING_LIMIT, TOLERANCE

if TYPE_CHECKING:
    from typing import TypeAlias

    import cvxpy as cp

    Part: TypeAlias = cp.Expression | cp.Constraint | cp.Minimize | cp.Maximize

# The longest text for an expression, and the most entries of a constant that are shown.
LONGEST, SHOWN_ENTRIES = 100, 3
# Atoms that CVXPY adds by itself, or that only pass a value on.
UNSEEN = ("Promote", "broadcast_to", "psd_wrap", "nsd_wrap")
# From CVXPY's way of printing to the way in which it is typed.
SPELLINGS = {
    r", None, False\)": ")",
    r"\bSum\(": "sum(",
    r"\bPnorm(Approx)?\(": "norm(",
    r"\bPower(Approx)?\(": "power(",
    r"(?<=\d)\.0\b": "",
    r" \+ -0(?= >> 0)": "",
    r"\+ -": "- ",
}
# What cannot be evaluated at an answer without solving another problem, by class, with its name and the remedy.
UNSUPPORTED = {
    "indicator": "cp.transforms.indicator. Put its constraints among the problem's",
    "perspective": "cp.perspective. Write it with cp.quad_over_lin, cp.rel_entr or a cone constraint",
    "partialproblem": "partial_optimize. Put its variables and constraints in the problem itself",
    "suppfunc": "a support function. Write its dual form, which svmqp.dualize derives",
}
# A cone mixes its entries, so a tiny one carries the rounding of the others. Each counts as at least this share of the
# largest variable there, which at the tolerance is the 10⁻¹¹ that refinement may take for a zero.
CONE_FLOOR = 1e-2
# These divide by an argument, and are 0 where both are.
QUOTIENTS = ("quad_over_lin", "rel_entr", "kl_div")


def parts_of(whole: Part | cp.Problem) -> Iterator[Part]:
    """It and every expression within it."""
    yield whole
    for part in whole.args:
        yield from parts_of(part)


def with_args(part: Part, args: list[Part]) -> Part:
    """A copy with these arguments, or the part itself if they are its own."""
    return part if list(map(id, args)) == list(map(id, part.args)) else part.copy(args)


def as_meant(problem: cp.Problem, name: str = "the problem") -> cp.Problem:
    """The same problem, in the same variables, in a form that CVXPY compiles faithfully.

    It is an InputError unless it is convex by CVXPY's rules, in real, continuous variables.
    """
    import cvxpy as cp

    if not problem.variables():
        raise InputError(f"{name} has no variable, so there is nothing to solve.")
    constraints = [_rewritten(constraint, name, False) for constraint in problem.constraints]
    meant = cp.Problem(_rewritten(problem.objective, name, True), constraints)
    for part in (meant.objective, *constraints):
        if not part.is_dcp():
            raise InputError(
                f"{name} is not convex by CVXPY's rules (DCP): {_fault(part)}. Check the term's sign; if it is right, "
                "write it with atoms whose curvature CVXPY knows, such as cp.sum_squares or cp.quad_form."
            )
    return meant


def _rewritten(part: Part, name: str, is_term: bool) -> Part:
    """`is_term` says that only affine atoms lie between this part and the objective."""
    import cvxpy as cp

    if remedy := UNSUPPORTED.get(type(part).__name__.lower().removesuffix("atom")):
        raise InputError(f"{name} cannot be certified, as it uses {remedy}.")
    if isinstance(part, cp.FiniteSet):
        raise InputError(f"{name} is not convex: {written(part.args[0])} is held to a finite set. Use an interval.")
    if isinstance(part, cp.Variable) and (part.attributes["boolean"] or part.attributes["integer"]):
        raise InputError(f"{name} is not convex: {part.name()} must be whole. Use continuous variables.")
    if not part.args and part.is_complex():
        raise InputError(f"in {name}, {written(part)} is complex. Write its real and imaginary parts separately.")
    is_affine = not isinstance(part, cp.atoms.atom.Atom) or isinstance(part, cp.atoms.affine.affine_atom.AffAtom)
    args = [_rewritten(arg, name, is_term and is_affine) for arg in part.args]
    if isinstance(part, cp.QuadForm) and args[1].value is not None and 0 < abs(args[1].value).max() < np.inf:
        return _quadratic_form(args[0], args[1], name, is_term)
    return _unrounded(with_args(part, args))


def _unrounded(atom: Part) -> Part:
    """power, pnorm and geo_mean round an exponent to a fraction. Their parent classes use power cones, and do not.

    Those also suit any p-norm better than a chain of second-order cones, whose last links are tiny.
    """
    if getattr(atom, "approx_error", 0) or (type(atom).__name__ == "PnormApprox" and atom.p != 2):
        return type(atom).__bases__[0](*atom.args, *atom.get_data())
    return atom


def _quadratic_form(x: cp.Expression, given: cp.Expression, name: str, is_term: bool) -> cp.Expression:
    """xᵀMx depends only on M's symmetric part, whose definiteness is tested relative to its size.

    CVXPY's own test is absolute, and cp.psd_wrap has none. Anywhere but in a term of the objective, CVXPY would factor
    the matrix and drop its small pivots.
    """
    import cvxpy as cp

    sign = -1 if given.value.trace() < 0 else 1
    matrix = sign / 2 * given.value + sign / 2 * given.value.T
    if not _is_semidefinite(matrix):
        atom = type(given).__name__ if type(given).__name__ in UNSEEN else "quad_form"
        raise InputError(
            f"{name} is not convex: the {x.size} × {x.size} matrix in cp.{atom} has eigenvalues of both signs, beyond "
            "its rounding. Check the matrix, or set those of the wrong sign to 0."
        )
    if (is_term and x.is_affine()) or x.size > DENSE_ROWS:
        form = cp.quad_form(x, cp.psd_wrap(cp.Constant(matrix)))
    else:
        form = cp.sum_squares(sparse.csr_array(factor(dense(matrix)).T) @ x)
    return form if sign > 0 else -form


def _is_semidefinite(matrix: Matrix) -> bool:
    if 10 * matrix.size > np.prod(matrix.shape):
        return negative_eigenvalue(dense(matrix)) is None
    # It is sparse. Without row exchanges, the pivots have the signs of the eigenvalues (Sylvester's law of inertia).
    padded = matrix + sparse.diags_array(ENTRY_ERROR * abs(matrix.diagonal()) + np.finfo(float).tiny)
    return bool(splu(padded.tocsc(), "MMD_AT_PLUS_A", diag_pivot_thresh=0).U.diagonal().min() > 0)


def _fault(part: Part) -> str:
    """Where an objective or a constraint breaks CVXPY's rules."""
    import cvxpy as cp

    places = {cp.Minimize: "the objective, which is minimised", cp.Maximize: "the objective, which is maximised"}
    place = places.get(type(part), f"the constraint {written(part)}")
    needs = {
        cp.Minimize: ["convex"],
        cp.Maximize: ["concave"],
        cp.NonNeg: ["concave"],
        cp.constraints.Inequality: ["convex", "concave"],
    }
    for side, need in zip(part.args, needs.get(type(part), ["affine"] * len(part.args)), strict=True):
        if not _is(side, need):
            return f"in {place}, the term {written(_culprit(side, need))} is not {need}"
    return f"{place} breaks them"


def _is(expression: cp.Expression, curvature: str) -> bool:
    return bool(getattr(expression, f"is_{curvature}")())


def _culprit(expression: cp.Expression, need: str) -> cp.Expression:
    """The first term of a sum that lacks the curvature, or within it the smallest part that has none at all."""
    for part in expression.args:
        if not part.is_dcp() or (type(expression).__name__ == "AddExpression" and not _is(part, need)):
            return _culprit(part, need)
    return expression


def miss(problem: cp.Problem, values: Mapping[int, Floats], objective: float | None = None) -> float:
    """By how much a point breaks a constraint as it was written, or does not have the given `objective`.

    Each is relative to its own terms. CVXPY writes u² ≤ t as ‖(1 − t, 2u)‖ ≤ 1 + t, which loses a tiny t. An answer can
    then be optimal for the cone program to the last digit, and still break the constraint that was written.
    """
    claims = [] if objective is None else [problem.objective.expr == objective]
    return float(np.max([_relative_excess(each, values) for each in problem.constraints + claims], initial=0))


@np.errstate(all="ignore")
def _relative_excess(constraint: cp.Constraint, values: Mapping[int, Floats]) -> float:
    """The size of its terms is how far it moves for a relative change in the variables and all that they make."""
    from cvxpy.constraints.cones import Cone

    excess = _excess(constraint, values, np.asarray)
    if (excess <= 0).all():
        return 0.0
    length = ROUNDING_LIMIT
    floor = 0.0
    if isinstance(constraint, Cone):
        # A power cone is infinitely steep at its edge, so there a longer step would understate the terms.
        length = TOLERANCE
        floor = CONE_FLOOR * max((abs(value_at(each, values)).max() for each in constraint.variables()), default=0)
    size = np.nan_to_num(abs(excess), posinf=0)
    # Moves that are all alike may cancel, and random ones may too. At a kink only one direction shows.
    for spread, step in product((0, 2), (length, -length)):
        moved = partial(nudged, np.random.default_rng(0), step, spread, floor)
        size = np.maximum(size, np.nan_to_num(abs(_excess(constraint, values, moved) - excess) / length, posinf=0))
        if (excess <= ROUNDING * size).all():  # more moves could only lower it
            break
    return float(np.max(excess / nonzero(size)))


def nudged(rng: np.random.Generator, step: float, spread: int, floor: float, part: Floats) -> Floats:
    """Each entry moved by `step` of itself and the floor: all alike at a spread of 0, and either way at random at 2."""
    return part + step * rng.uniform(1 - spread, 1, part.shape) * (part + floor)


def _excess(constraint: cp.Constraint, values: Mapping[int, Floats], moved: Callable[[Floats], Floats]) -> Floats:
    """Numbers that are all at most 0 where the constraint holds, by the definition of its kind."""
    args = [shaped(value_at(arg, values, moved), arg.shape) for arg in constraint.args]
    parts: list[Floats | float]
    match type(constraint).__name__, args:
        case "Inequality", [left, right]:
            parts = [left - right]
        case "Equality", [left, right]:
            parts = [abs(left - right)]
        case "Zero", [x]:
            parts = [abs(x)]
        case "NonNeg", [x]:
            parts = [-x]
        case "NonPos", [x]:
            parts = [x]
        case "PSD", [M]:
            parts = [-np.linalg.eigvalsh(M + M.mT)]
        case "SOC", [t, X]:
            parts = [np.linalg.norm(np.atleast_1d(X), axis=constraint.axis) - t]
        case "RSOC", [t, u, X]:
            parts = [-t, -u, np.sum(X**2, axis=constraint.axis) - 2 * t * u]
        case "ExpCone", [x, y, z]:
            # The first form is steep where y is tiny, and the second where z is.
            parts = [-y, -z, np.fmin(y * np.exp(x / y) - z, x + rel_entr(abs(y), abs(z)))]
        case "PowCone3D", [x, y, z]:
            a = constraint.alpha.value
            parts = [-x, -y, abs(z) - abs(x) ** a * abs(y) ** (1 - a)]
        case "PowConeND", [W, z]:
            parts = [-W, abs(z) - np.prod(abs(W) ** constraint.alpha.value, axis=constraint.axis)]
        case _:  # such as RelEntrConeQuad, which is defined as what CVXPY makes of it
            parts = [0.0]
    return np.concatenate(parts, axis=None)


@np.errstate(all="ignore")
def value_at(
    expression: cp.Expression, values: Mapping[int, Floats], moved: Callable[[Floats], Floats] = np.asarray
) -> Matrix:
    """Its value, without setting its variables, which other formulations share. A variable without a value is NaN.

    `moved` is applied to each variable and to each result.
    """
    if expression.is_constant():
        return expression.value
    if not expression.args:
        return moved(shaped(values.get(expression.id), expression.shape))
    args = [value_at(arg, values, moved) for arg in expression.args]
    expression = _unrounded(expression)
    try:
        value = shaped(expression.numeric(args), expression.shape)
    except np.linalg.LinAlgError:  # as matrix_frac has no value at a singular matrix
        return shaped(None, expression.shape)
    if values and not np.isfinite(value).all() and not expression.is_atom_affine():
        # The certificate has bounded how far an argument can be outside its domain, as in entr(−1e-30).
        inside = shaped(expression.numeric([np.maximum(arg, 0) for arg in args]), expression.shape)
        is_origin = (type(expression).__name__ in QUOTIENTS) & ~np.isfinite(inside)
        value = np.where(is_origin, 0, np.where(np.isfinite(value), value, inside))
    return moved(value)


def shaped(value: Matrix | None, shape: tuple[int, ...]) -> Floats:
    """A value of CVXPY's as a dense array, or NaN for None."""
    return (
        np.full(shape, np.nan)
        if value is None
        else np.reshape(value.toarray() if sparse.issparse(value) else value, shape, order="F")
    )


def _numbered(problem: cp.Problem) -> list[Part]:
    """The constraints and variables. CVXPY's own lists leave out whatever repeats a number."""
    leaves = (part for whole in (problem.objective, *problem.constraints) for part in parts_of(whole) if not part.args)
    return [*problem.constraints, *(leaf for leaf in leaves if hasattr(leaf, "id"))]


def reserve_ids(problem: cp.Problem) -> None:
    """CVXPY tells its objects apart by a running number, which starts again in each process. This keeps later
    variables, also those that CVXPY makes itself, from being taken for those of a problem that was loaded."""
    from cvxpy.lin_ops.lin_utils import ID_COUNTER

    ID_COUNTER.count = max([ID_COUNTER.count, *(part.id + 1 for part in _numbered(problem))])


def require_distinct_ids(problem: cp.Problem) -> None:
    owners: dict[int, Part] = {}
    for part in _numbered(problem):
        if owners.setdefault(part.id, part) is not part:
            raise InputError(
                f"CVXPY would take {part} for another part of this problem, as one of them was copied or loaded from "
                "a pickle. Make your variables and constraints after loading, from the loaded formulation's own."
            )


def written(item: Part) -> str:
    """An expression or a constraint on one line. A constant array is shown by its shape."""
    text = " ".join(str(_simplified(item)).split())
    for pattern, spelling in SPELLINGS.items():
        text = re.sub(pattern, spelling, text)
    return text if len(text) <= LONGEST else f"{text[: LONGEST - 1]}…"


def entry(name: str, shape: tuple[int, ...], position: int) -> str:
    """One entry of an array, such as alpha[3], by its position in CVXPY's column-major order."""
    if np.prod(shape, dtype=int) == 1:
        return name
    return f"{name}[{', '.join(map(str, np.unravel_index(position, shape, order='F')))}]"


def _operand(part: Part) -> str:
    return f"({part})" if type(part).__name__ == "AddExpression" else str(part)


def _simplified(item: Part) -> Part:
    """A copy that prints briefly, as some of its parts are replaced by variables named for them."""
    import cvxpy as cp

    kind = type(item).__name__
    parts = [_simplified(part) for part in item.args]
    if kind == "Constant" and item.size > SHOWN_ENTRIES:
        name = f"‹{' × '.join(map(str, item.shape))}{' values' * (item.ndim == 1)}›"
    elif kind in UNSEEN:
        name = _operand(parts[0])
    elif kind == "quad_over_lin" and item.args[1].is_constant() and item.args[1].value == 1:
        name = f"sum_squares({parts[0]})"
    elif kind == "special_index":
        name = f"{_operand(parts[0])}[‹{item.size} of {parts[0].size}›]"
    elif kind == "QuadForm":
        name = f"quad_form({parts[0]}, {parts[1]})"
    else:
        try:
            return item.copy(parts) if parts else item
        except (TypeError, ValueError):  # an atom that needs its numbers
            return item
    return cp.Variable(item.shape, name=name)
