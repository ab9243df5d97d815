"""`probability=True`, by LIBSVM's method: a sigmoid for each problem, and pairs coupled into classes.

A sigmoid is a pair (A, B), and gives the problem's +1 side the probability 1 / (1 + exp(A·f + B)).
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np
from scipy.special import expit, log_expit, softmax
from sklearn.utils import check_random_state

from svmqp.analysis.class_pairs import ClassPairs
from svmqp.errors import SvmqpError
from svmqp.estimators.multiclass import unopposed
from svmqp.estimators.subproblems import Model, Subproblem, solve_all, with_progress
from svmqp.estimators.training import Training
from svmqp.inputs import Floats, Indices, Mask

FOLDS = 5
# Coupling keeps each pair's probability this far from 0 and 1, as LIBSVM does, which makes its system regular.
LEAST_PROBABILITY = 1e-7
# The log odds for a side that is unopposed. The other side's probability is then below rounding.
CERTAIN = 40.0
# Newton's method on two parameters needs about ten steps, and is done when one promises less than this.
NEWTON_STEPS, NEWTON_GAIN = 100, 1e-14


def fit_sigmoids(
    classifier: Any,
    model: Model,
    training: Training,
    subproblems: Sequence[Subproblem],
    codes: Indices,
    weights: Floats,
) -> Floats:
    """A row of A and a row of B, with one column a problem, from its f at rows that were held out."""
    random = check_random_state(0 if classifier.random_state is None else classifier.random_state)
    # Dealing each class's weighted rows round the folds leaves some of them in every training part.
    folds = np.argsort(np.lexsort((random.random_sample(len(codes)), codes, weights > 0))) % FOLDS
    sigmoids, quiet = [], replace(model, verbose=False)
    for subproblem in with_progress(subproblems, "calibrating", model.verbose):
        assert subproblem.targets is not None
        if settled := unopposed(subproblem):
            sigmoids.append((0.0, -CERTAIN * settled.b))
            continue
        values = _held_out_values(quiet, training, subproblem, folds[subproblem.rows], classifier.n_jobs)
        sigmoids.append(fit_sigmoid(values, subproblem.targets > 0, training.weights[subproblem.rows]))
    return np.array(sigmoids).T


def _held_out_values(
    model: Model, training: Training, subproblem: Subproblem, folds: Indices, n_jobs: int | None
) -> Floats:
    """f at each row from a fit without its fold. A side's only row is never held out.

    What is left of each side takes on the side's whole weight. Otherwise b would move away from each
    held-out row's class, which at a low C outweighs the rest of f, and a feasible ν could turn infeasible.
    """
    sides = (np.asarray(subproblem.targets) > 0).astype(np.intp)
    totals, is_alone = np.bincount(sides, subproblem.weights), (np.bincount(sides) == 1)[sides]
    whole, names, parts = replace(subproblem, wants_decision=True), np.unique(folds), []
    for fold in names:
        weights = subproblem.weights * ((folds != fold) | is_alone)
        kept = np.bincount(sides, weights)
        # In one against the rest, a side of a few small classes may fall in one fold.
        parts.append(replace(whole, weights=weights * (totals / kept)[sides]) if kept.all() else whole)
    try:
        answers = solve_all(model, training.kernel, training.X, parts, n_jobs)
    except SvmqpError:
        # The whole problem was solved, so its own f stands in when a fold has no margin left.
        answers = solve_all(model, training.kernel, training.X, [whole]) * len(parts)
    values: Floats = np.array([answer.decision for answer in answers])[names.searchsorted(folds), np.arange(len(folds))]
    return values


def fit_sigmoid(values: Floats, is_positive: Mask, weights: Floats) -> tuple[float, float]:
    """Platt's fit, with A ≤ 0 so that the probability never falls as f rises.

    His targets stop short of 0 and 1 by one imagined row of the other side, which keeps A finite.
    """
    positives, negatives = np.count_nonzero(is_positive), np.count_nonzero(~is_positive)
    targets = np.where(is_positive, (positives + 1) / (positives + 2), 1 / (negatives + 2))
    weights = weights / weights.sum()
    mean, prior = weights @ values, weights @ targets
    spread, flat = np.sqrt(weights @ (values - mean) ** 2), np.log(prior / (1 - prior))
    # The loss is convex, so if it does not fall as the slope leaves 0, the best slope allowed is 0.
    if spread <= NEWTON_GAIN**0.5 * abs(mean) or weights @ ((values - mean) * (targets - prior)) <= 0:
        return 0.0, -float(flat)
    design = np.column_stack([(values - mean) / spread, np.ones(len(values))])
    slope, offset = _logistic_fit(design, targets, weights, np.array([0, flat]))
    return -max(float(slope / spread), 0), float(slope * mean / spread - offset)


def _logistic_fit(design: Floats, targets: Floats, weights: Floats, theta: Floats) -> Floats:
    def loss(theta: Floats) -> float:
        odds = design @ theta
        return -float(weights @ (targets * log_expit(odds) + (1 - targets) * log_expit(-odds)))

    for _ in range(NEWTON_STEPS):
        p = expit(design @ theta)
        gradient = design.T @ (weights * (p - targets))
        step = np.linalg.lstsq((design.T * (weights * p * (1 - p))) @ design, gradient)[0]
        before = loss(theta)
        while gradient @ step > NEWTON_GAIN and loss(theta - step) > before - gradient @ step / 4:
            step /= 2
        theta = theta - step
        if gradient @ step <= NEWTON_GAIN:
            break
    return theta


def normalised(scores: Floats, sigmoids: Floats) -> Floats:
    """Each class's own sigmoid of its score, divided by their sum."""
    return np.asarray(softmax(log_expit(-(sigmoids[0] * scores + sigmoids[1])), axis=1))


def coupled(values: Floats, sigmoids: Floats, pairs: ClassPairs, is_weightless: Mask) -> Floats:
    """The p that best explains each pair's rᵢⱼ ≈ pᵢ / (pᵢ + pⱼ): it minimises Σ (rⱼᵢpᵢ − rᵢⱼpⱼ)² with Σp = 1.

    A class of no weight is left out, or it would be given whatever the other pairs disagree about.
    """
    odds, count = -(sigmoids[0] * values + sigmoids[1]), pairs.count
    if count == 2:
        return np.asarray(expit(odds * [1, -1]))
    r = np.zeros((len(values), count, count))
    r[:, pairs.first, pairs.second] = np.clip(expit(odds), LEAST_PROBABILITY, 1 - LEAST_PROBABILITY)
    r[:, pairs.second, pairs.first] = 1 - r[:, pairs.first, pairs.second]
    kept = np.flatnonzero(~is_weightless)
    r, result = r[:, kept[:, None], kept], np.zeros((len(values), count))
    Q = -r * r.transpose(0, 2, 1)
    Q[:, np.arange(len(kept)), np.arange(len(kept))] = (r**2).sum(axis=1)
    # The optimum has Qp ∝ 1. Adding 11ᵀ keeps that direction, and makes Q regular.
    p = np.maximum(np.linalg.solve(Q + 1, np.ones(len(kept))), np.finfo(float).tiny)
    result[:, kept] = p / p.sum(axis=1, keepdims=True)
    return result
