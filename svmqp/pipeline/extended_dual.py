"""f from an extended stock dual.

In the stock dual, the gradient of the terms that join the rows is −y∘f. A change to each α by itself is one to the
primal's loss, and a change to a plain sum is one to its margin, so they leave f as it is. A weighted sum is part of
Σαyφ(x) or of Σαy. The gradient of what holds it is then −y∘(features @ Δw + Δb), for the change in w and b.
"""

from __future__ import annotations

from collections import Counter
from dataclasses import replace

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.add_expr import AddExpression
from cvxpy.atoms.affine.affine_atom import AffAtom
from cvxpy.constraints import Equality, Inequality
from scipy import sparse

from svmqp.cones.answering import ConicAnswer, answer
from svmqp.cones.program import nonzero
from svmqp.duality.affine import Misfit, Stack, lines_of, split
from svmqp.inputs import dense
from svmqp.problems.families import Novelty
from svmqp.problems.formulation import Dual
from svmqp.qp.certificate import ROUNDING_LIMIT, TOLERANCE
from svmqp.runtime import Budget
from svmqp.solvers.attempt import Attempt

# How a part of a dual weighs the α of different rows.
ALIKE, BY_SIGN, BY_SIZE = range(3)


def with_function(dual: Dual, found: ConicAnswer, budget: Budget) -> Attempt | None:
    """The answer with its f, or None if the extension does not say what that is."""
    if dual.origin is None:
        return None
    # CVXPY hashes terms by identity.
    stock, terms = (Counter(_terms(each.objective.expr)) for each in (dual.origin, dual.cvxpy))
    added = [term for term in terms - stock if not term.is_constant()]
    # Without labels, f = 0 is the margin itself, so there any term in α also moves the rule.
    is_novelty = isinstance(dual.problem, Novelty)
    if any(terms[term] != stock[term] for term in stock) or (added and is_novelty):
        return None
    binding = [each for each in dual.added_constraints if found.final._binds(each)]
    weighing = {part: _weighing(part) for part in added + binding}
    most = max(weighing.values(), default=ALIKE)
    if most > ALIKE and found.certificate.optimal and not is_novelty:
        variables = dual.origin.variables()
        moved = {part for part in weighing if weighing[part] > ALIKE or set(part.variables()) - set(variables)}
        if shifted := _shifted(dual, variables, moved, budget):
            return shifted
    return None if most == BY_SIZE else dual._read(found.final)


def _terms(expression: cp.Expression) -> list[cp.Expression]:
    """CVXPY keeps a sum flat."""
    return expression.args if isinstance(expression, AddExpression) else [expression]


def _weighing(part: cp.Expression | cp.Constraint) -> int:
    """Each affine expression in a constraint or in a curved term is read as a matrix. A linear term joins no rows."""
    inside: list[cp.Expression] = [cp.Constant(0)]

    def affine_part(whole: cp.Expression) -> cp.Expression:
        if whole.is_affine():
            return whole
        if isinstance(whole, AffAtom):
            return whole.copy(list(map(affine_part, whole.args)))
        args = [whole.args[1] @ whole.args[0]] if isinstance(whole, cp.QuadForm) else whole.args
        inside.extend(map(affine_part, args))
        return cp.Constant(np.zeros(whole.shape))

    if isinstance(part, cp.Constraint):
        sides = [part.expr] if isinstance(part, Inequality | Equality) else part.args
        inside.extend(map(affine_part, sides))
    else:
        affine_part(part)
    stack = Stack(part.variables())
    try:
        A = split(sparse.vstack([stack.map(each).rest for each in inside], "csr"))[0]
    except Misfit:
        return BY_SIZE
    rows = np.concatenate([np.arange(x.size) if x.size > 1 else [np.nan] for x in part.variables()])[A.indices]
    lines = lines_of(A)

    def varies(values: np.ndarray) -> np.ndarray:
        """In which lines the values differ, among the entries of vectors."""
        pairs = np.unique(np.c_[lines, values][~np.isnan(rows)], axis=0)
        return np.bincount(pairs[:, 0].astype(int), minlength=A.shape[0]) > 1

    return sum(bool((varies(rows) & varies(values)).any()) for values in (A.data, abs(A.data)))


def _shifted(
    dual: Dual, variables: list[cp.Variable], moved: set[cp.Expression | cp.Constraint], budget: Budget
) -> Attempt | None:
    """The `moved` parts get copies of α. The multiplier of α = copy is then minus their gradient, at a kink too."""
    problem = dual.problem
    copies = {id(x): cp.Variable(x.shape) for x in variables}
    ties = [x == copies[id(x)] for x in variables]
    terms, constraints = (
        [part.tree_copy(dict(copies)) if part in moved else part for part in parts]
        for parts in (_terms(dual.cvxpy.objective.expr), dual.cvxpy.constraints)
    )
    other = answer(cp.Problem(cp.Maximize(sum(terms)), constraints + ties), "clarabel", budget)
    if not other.certificate.optimal:
        return None
    # Where the features can give any values at the rows, as a kernel's can, those values say nothing of w.
    count, width = problem.features.shape
    has_few = width < count - 1 and problem._declared_gram.feature_count < np.inf
    points = np.c_[np.ones(count), dense(problem.features[:, : width * has_few])]
    alpha = dual.alpha if dual.alpha_star is None else dual.alpha - dual.alpha_star
    basis = split(Stack(variables).map(alpha).rest)[0].T @ (problem._coef_of(points.T).T)
    lengths = nonzero(np.linalg.norm(basis, axis=0))
    gradient = np.concatenate([other.final.multiplier(tie) for tie in ties])
    shift, miss, *_ = np.linalg.lstsq(basis / lengths, gradient, rcond=ROUNDING_LIMIT)
    # There is no residual unless the shift is unique.
    if not len(miss) or miss[0] > TOLERANCE**2 * (gradient @ gradient):
        return None
    attempt = dual._read(other.final)
    shift /= lengths
    w = attempt.w + (shift[1:] if has_few else 0)
    return replace(attempt, w=w, values=problem.features @ w, b=attempt.b + shift[0])
