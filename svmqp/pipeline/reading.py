"""The dual of a model's own primal as numbers, at any size, and without factoring a kernel."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy import sparse

from svmqp.duality.affine import Affine, Placeholder
from svmqp.duality.dual import lagrange_dual
from svmqp.duality.reading import Reading
from svmqp.errors import InputError
from svmqp.inputs import Matrix, dense
from svmqp.pipeline.extended import declaration_of, require_readable
from svmqp.problems import Problem
from svmqp.problems.dataset import Geometry
from svmqp.problems.formulation import Primal
from svmqp.qp.certificate import TOLERANCE

NOT_LINEAR = "its primal() uses the kernel's features other than through features @ w and the 2-norm of w"


def declared_on(problem: Problem, features: Matrix) -> Primal:
    """The primal of a copy of the problem that has these features."""
    primal: Primal = declaration_of(problem._remade(geometry=Geometry(features)), "primal")
    require_readable(primal, f"the primal of {type(problem).__name__}")
    return primal


def read_model(problem: Problem) -> tuple[Primal, Reading]:
    """With a kernel, the primal is declared on the identity, and the maps of w in the squares have only `rows`.

    That stands for the kernel's features only if other features give the same dual, with w = featuresᵀ(Bz + c).
    """
    gram = problem._declared_gram
    if gram.feature_count < np.inf:
        return _read_on(problem, gram.root())
    try:
        primal, reading = _read_on(problem, Placeholder(sparse.eye_array(problem.size)))
        if reading.misfits:
            return primal, reading
        other_primal, other = _read_on(problem, np.random.default_rng(0).normal(size=(problem.size, 3)))
    except Exception as error:  # the user's code was not written for a sparse matrix, and may fail in any way
        raise InputError(f"its primal() cannot be declared without the kernel's factor ({error})") from error
    if not all(map(np.array_equal, _numbers(reading), _numbers(other))) or primal.w not in reading.dual._formulas:
        raise InputError(NOT_LINEAR)
    _over_rows(reading.map(reading.dual._formulas[primal.w]), other.map(other.dual._formulas[other_primal.w]), other)
    reading.squares = [
        replace(ours, map=_over_rows(ours.map, theirs.map, other))
        for ours, theirs in zip(reading.squares, other.squares, strict=True)
    ]
    return primal, reading


def _read_on(problem: Problem, features: Matrix) -> tuple[Primal, Reading]:
    primal = declared_on(problem, features)
    return primal, Reading(lagrange_dual(primal.cvxpy), features)


def _numbers(reading: Reading) -> list[Matrix]:
    """All of it that must not depend on the features. The first entry fixes the length of the list."""
    constraints = reading.constraints + reading.bounds
    return [
        [len(constraints), len(reading.squares), len(reading.misfits), reading.constant],
        *(reading.gain, reading.ridge, reading.kink, reading.lower, reading.upper),
        *(square.weights if np.ptp(square.weights) else square.weights[0] for square in reading.squares),
        *(part for each in constraints for part in (each.a, *sparse.find(each.A))),
    ]


def _over_rows(ours: Affine, theirs: Affine, other: Reading) -> Affine:
    """A map on the identity, once it has been confirmed on other features. If it is one of w, all of it is rows."""
    if ours.rest.shape == theirs.rest.shape and not (
        ours.rows.nnz or theirs.rows.nnz or (ours.rest != theirs.rest).nnz
    ):
        return ours
    if (ours.rest.shape[0], theirs.rest.shape[0]) == other.features.shape:
        rows = ours.rows + ours.rest
        miss = other.features.T @ (rows - theirs.rows) - dense(theirs.rest)
        if (abs(miss) <= TOLERANCE * abs(other.features.T) @ abs(rows)).all():
            return Affine(rows, sparse.csr_array(ours.rest.shape))
    raise InputError(NOT_LINEAR)
