"""`probability=True`, by LIBSVM's method: a sigmoid for each problem, and pairs coupled into classes.

A sigmoid is a pair (A, B), and gives the problem's +1 side the probability 1 / (1 + exp(A·f + B)).

Platt, "Probabilistic outputs for support vector machines" (1999), and Wu, Lin and Weng, "Probability estimates for
multi-class classification by pairwise coupling" (2004).
"""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize
from scipy.special import expit, log_expit, logit, softmax

from svmqp.analysis.class_pairs import ClassPairs, Subproblem, on_rows
from svmqp.errors import SvmqpError
from svmqp.estimators.subproblems import Model, run_jobs
from svmqp.estimators.training import Training
from svmqp.inputs import Floats, Mask, Matrix
from svmqp.kernels import Kernel
from svmqp.runtime import own_threads

FOLDS = 5
# Coupling keeps each pair's probability this far from 0 and 1, as LIBSVM does, which makes its system regular.
LEAST_PROBABILITY = 1e-7
# Values of f that spread by less than this share of their size differ only by rounding.
LEAST_SPREAD = 1e-7


def calibrate(
    model: Model, training: Training, subproblem: Subproblem, random: np.random.RandomState, n_jobs: int | None
) -> tuple[float, float]:
    """A problem's sigmoid, from its f at each row in a fit without that row's fold. A side's only row stays in.

    What is left of each side takes on the side's whole weight. Otherwise b would move away from each
    held-out row's class, which at a low C outweighs the rest of f, and a feasible ν could turn infeasible.
    """
    is_positive = subproblem.targets > 0
    sides = is_positive.astype(np.intp)
    # Dealing each side's rows round the folds leaves some of them in every training part.
    folds = np.argsort(np.lexsort((random.random_sample(len(sides)), sides))) % FOLDS
    is_alone = np.bincount(sides)[sides] == 1
    X = on_rows(training.X, training.kernel.takes_gram, subproblem.rows)
    jobs = []
    for fold in range(folds.max() + 1):
        weights = subproblem.weights * ((folds != fold) | is_alone)
        weights *= (np.bincount(sides, subproblem.weights) / np.bincount(sides, weights))[sides]
        jobs.append((replace(model, verbose=False), training.kernel, X, replace(subproblem, weights=weights)))
    values = np.choose(folds, run_jobs(_decision, jobs, n_jobs))
    is_known = ~np.isnan(values)
    weights = training.weights[subproblem.rows]
    if len(set(sides[is_known])) < 2:
        return fit_sigmoid(np.zeros(len(sides)), is_positive, weights)  # nothing shows that f has any skill
    return fit_sigmoid(values[is_known], is_positive[is_known], weights[is_known])


def _decision(model: Model, kernel: Kernel, X: Matrix, subproblem: Subproblem) -> Floats | float:
    """f at each row, or NaN if the fold cannot be solved, as when it has no margin left."""
    try:
        solution, _ = model.solve(model.problem(X, subproblem, kernel), subproblem)
    except SvmqpError:
        return np.nan
    return np.asarray(solution.decision)


def fit_sigmoid(values: Floats, is_positive: Mask, weights: Floats) -> tuple[float, float]:
    """Platt's fit, with A ≤ 0 so that the probability never falls as f rises.

    His targets stop short of 0 and 1 by one imagined row of the other side, which keeps A finite.
    """
    targets = np.where(is_positive, 1 - 1 / (is_positive.sum() + 2), 1 / ((~is_positive).sum() + 2))
    weights = weights / weights.sum()
    mean = weights @ values
    spread = np.sqrt(weights @ (values - mean) ** 2)
    scale = 1 / spread if spread > LEAST_SPREAD * abs(mean) else 0
    design = np.column_stack([scale * (values - mean), np.ones(len(values))])

    def loss_and_gradient(line: Floats) -> tuple[Floats, Floats]:
        odds = design @ line
        return weights @ (np.logaddexp(0, odds) - targets * odds), (weights * (expit(odds) - targets)) @ design

    start = [0, logit(weights @ targets)]
    with own_threads():  # BLAS's own would spin on these tiny products
        slope, offset = minimize(loss_and_gradient, start, jac=True, bounds=[(0, None), (None, None)], tol=1e-14).x
    return -slope * scale, slope * scale * mean - offset


def normalised(scores: Floats, sigmoids: Floats) -> Floats:
    """Each class's own sigmoid of its score, divided by their sum."""
    return np.asarray(softmax(log_expit(-(sigmoids[0] * scores + sigmoids[1])), axis=1))


def coupled(values: Floats, sigmoids: Floats, pairs: ClassPairs, is_weightless: Mask) -> Floats:
    """The p that best explains each pair's rᵢⱼ ≈ pᵢ / (pᵢ + pⱼ): it minimises Σ (rⱼᵢpᵢ − rᵢⱼpⱼ)² with Σp = 1.

    A class of no weight is left out, or it would be given whatever the other pairs disagree about.
    """
    wins = np.clip(expit(-(sigmoids[0] * values + sigmoids[1])), LEAST_PROBABILITY, 1 - LEAST_PROBABILITY)
    r = np.zeros((len(values), pairs.count, pairs.count))
    r[:, pairs.first, pairs.second] = wins
    r[:, pairs.second, pairs.first] = 1 - wins
    kept = np.flatnonzero(~is_weightless)
    r = r[:, kept[:, None], kept]
    Q = np.eye(len(kept)) * (r**2).sum(axis=1, keepdims=True) - r * r.mT
    # The optimum has Qp ∝ 1. Adding 11ᵀ keeps that direction, and makes Q regular.
    p = np.zeros((len(values), pairs.count))
    p[:, kept] = np.maximum(np.linalg.solve(Q + 1, np.ones(len(kept))), np.finfo(float).tiny)
    return np.asarray(p / p.sum(axis=1, keepdims=True))
