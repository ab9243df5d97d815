"""Refusing a CVXPY problem that no certificate could cover, with the term at fault named."""

from __future__ import annotations

from typing import Any

import numpy as np
from scipy import sparse
from scipy.sparse.csgraph import connected_components

from svmqp.cones.naming import written
from svmqp.errors import InputError
from svmqp.gram.definiteness import negative_eigenvalue
from svmqp.inputs import Matrix


def require_convex(problem: Any, name: str = "the problem") -> None:
    """Raise InputError unless the problem is convex by CVXPY's rules, in real, continuous variables."""
    if not problem.variables():
        raise InputError(f"{name} has no variable, so there is nothing to solve.")
    for variable in problem.variables():
        if variable.attributes["boolean"] or variable.attributes["integer"]:
            raise InputError(f"{name} is not convex: {variable.name()} must be whole. Use continuous variables.")
    for leaf in (*problem.variables(), *problem.parameters(), *problem.constants()):
        if leaf.is_complex():
            raise InputError(f"in {name}, {written(leaf)} is complex. Write its real and imaginary parts separately.")
    for part in (problem.objective, *problem.constraints):
        if fault := _fault(part):
            raise InputError(
                f"{name} is not convex by CVXPY's rules (DCP): {fault}. Check the term's sign; if it is right, write "
                "it with atoms whose curvature CVXPY knows, such as cp.sum_squares or cp.quad_form."
            )


def require_semidefinite(problem: Any, name: str) -> None:
    """cp.psd_wrap checks nothing, and with an indefinite matrix a point that meets the KKT conditions is no optimum."""
    waiting = [problem.objective, *problem.constraints]
    while waiting:
        part = waiting.pop()
        waiting += part.args
        sign = {"psd_wrap": 1, "nsd_wrap": -1}.get(type(part).__name__)
        if sign and part.is_constant() and not _is_semidefinite(sign * part.value):
            raise InputError(
                f"{name} is not convex: the {' × '.join(map(str, part.shape))} matrix in cp.{type(part).__name__} "
                "has an eigenvalue of the wrong sign. Check the matrix, or set such eigenvalues to 0."
            )


def _is_semidefinite(matrix: Matrix) -> bool:
    matrix = (matrix + matrix.T) / 2
    if sparse.issparse(matrix):
        # Blocks that share no row are tested apart, and most are single entries.
        matrix = sparse.csr_array(matrix)
        labels = connected_components(matrix, directed=False)[1]
        blocks = (np.flatnonzero(labels == label) for label in np.flatnonzero(np.bincount(labels) > 1))
        return matrix.diagonal().min() >= 0 and all(_is_semidefinite(matrix[b][:, b].toarray()) for b in blocks)
    return negative_eigenvalue(np.asarray(matrix, float)) is None


def _fault(part: Any) -> str | None:
    """What is wrong with an objective or a constraint, if anything."""
    import cvxpy as cp

    if isinstance(part, cp.FiniteSet):
        return f"{written(part.args[0])} is held to a finite set"
    if part.is_dcp():
        return None
    if isinstance(part, cp.Minimize | cp.Maximize):
        is_minimised = isinstance(part, cp.Minimize)
        place = f"the objective, which is {'minimised' if is_minimised else 'maximised'}"
        needs = ["convex" if is_minimised else "concave"]
    else:
        kinds = {cp.constraints.Inequality: ["convex", "concave"], cp.NonNeg: ["concave"]}
        place, needs = f"the constraint {written(part)}", kinds.get(type(part), ["affine"] * len(part.args))
    for side, need in zip(part.args, needs, strict=True):
        if not _is(side, need):
            return f"in {place}, the term {written(_culprit(side, need))} is not {need}"
    return f"{place} breaks them"


def _is(expression: Any, curvature: str) -> bool:
    return bool(getattr(expression, f"is_{curvature}")())


def _culprit(expression: Any, need: str) -> Any:
    """The first term of a sum that lacks the curvature, or within it the smallest part that has none at all."""
    from cvxpy.atoms.affine.add_expr import AddExpression

    for part in expression.args:
        if not (part.is_convex() or part.is_concave()) or (
            isinstance(expression, AddExpression) and not _is(part, need)
        ):
            return _culprit(part, need)
    return expression
