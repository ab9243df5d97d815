"""Every certificate is held against a proof, on seeded problems that strain float64.

`python -m tests.pipeline.test_against_proofs FIRST LAST` runs many more seeds than the tests do.
"""

import json
import sys
import tempfile
from collections import Counter
from pathlib import Path

import numpy as np
import pytest
from flint import arb, ctx

import svmqp
from svmqp import kernels, verify
from tests.extremes import MODELS, STOCK_ROUTES, data

STRAINS = ("none", "near copies", "copies", "timestamps", "spread weights", "large C", "early stop")


def drawn(seed):
    """A problem, its route and its strain. Any 15 seeds in a row take every model, and any 7 every strain."""
    rng = np.random.default_rng(seed)
    model, strain = list(MODELS)[seed % len(MODELS)], STRAINS[seed % len(STRAINS)]
    X, y, t, weights = data(rng, rng.integers(12, 40), model)
    if "copies" in strain:
        X[4:8] = X[:4] + (strain != "copies") * 10.0 ** -rng.integers(5, 13) * rng.standard_normal(X[:4].shape)
        y[4:8] = y[:4] if model in ("hard", "nu") else y[4:8]
    if strain == "timestamps":
        X[:, -1] = 1.42e9 + 31536000 * rng.integers(0, 8, len(X))
    if strain == "spread weights":
        weights = 10.0 ** rng.uniform(-10, 2, len(X))
    kernel = kernels.RBF() if rng.random() < 0.6 else kernels.Linear()
    problem = MODELS[model](X, y, t, kernel=kernel, sample_weight=weights)
    if hasattr(problem, "C") and strain in ("large C", "near copies"):
        problem = problem.with_C(10.0 ** rng.integers(3, 10))
    if strain == "early stop":
        return problem, lambda problem: svmqp.solve(problem, "smo", max_iter=int(rng.integers(1, 9))), strain
    return problem, STOCK_ROUTES[rng.choice(list(STOCK_ROUTES))], strain


def relative_distance(solution, saved):
    """‖w − w*‖ / ‖w‖, for the w* of a saved proof's witness."""
    with ctx.workprec(saved["witness"]["bits"] + 256):
        gram = verify.Gram(saved["problem"]["kernel"], saved["problem"]["X"])
        best = np.zeros(len(gram.X), object)
        rows = [variable.row for variable in verify.state(saved["problem"], gram).variables]
        np.add.at(best, rows, [arb(verify.number(text)) for text in saved["witness"]["beta"]])
        if isinstance(solution.problem.kernel, kernels.Linear):
            own, best = solution._declared_w.astype(object), best @ solution.problem.X.astype(object)
            K = np.eye(len(own), dtype=int).astype(object)
        else:
            own = solution._declared_coef.astype(object)
            if solution._rational_terms:  # these hold more digits, but are divided by the scale
                terms = np.array([arb(verify.number(str(term))) for term in solution._rational_terms[:-1]])
                own[solution.support] = terms * solution._scale
            everything = list(range(len(own)))
            K = np.array(gram.block(everything, everything).tolist())
        squared_norm = arb(own @ K @ own)
        return float(((own - best) @ K @ (own - best) / squared_norm).abs_lower().sqrt()) if squared_norm > 0 else 0


def faults(seed):
    """What is false in one seed's answer. None if the problem is bad input, or has no optimum."""
    try:
        problem, route, _ = drawn(seed)
        solution = route(problem)
    except svmqp.NotCertifiedError as error:
        solution = error.solution
    except (svmqp.InputError, svmqp.NotSeparableError):
        return None
    proof, certificate, found = svmqp.prove(solution), solution.certificate, []
    # The proof's own interval has a width, so only a bound beyond its far end is shown to be false.
    if not (certificate.dual_objective <= proof.upper and proof.lower <= certificate.primal_objective):
        found.append(f"{float(proof.lower)!r} is outside {certificate.dual_objective, certificate.primal_objective}")
    with tempfile.TemporaryDirectory() as folder:
        proof.save(Path(folder, "proof.json"))
        saved = json.loads(Path(folder, "proof.json").read_text())
    if (
        certificate.w_error is not None
        and (distance := relative_distance(solution, saved)) > certificate.w_error + 1e-30
    ):
        found.append(f"w is off by {distance:.2e}, and w_error is {certificate.w_error:.2e}")
    if wrong := set(proof.undecided) - set(solution.undecided):
        found.append(f"the categories of rows {sorted(wrong)} are claimed, and not proven")
    return found


@pytest.mark.parametrize("seed", range(len(MODELS) * len(STRAINS)))
def test_a_certificate_claims_nothing_that_a_proof_refutes(seed):
    assert not faults(seed)


if __name__ == "__main__":
    counts = Counter()
    for seed in range(*map(int, sys.argv[1:3])):
        found = faults(seed)
        counts["no optimum" if found is None else "wrong" if found else "right"] += 1
        if found:
            print(seed, *drawn(seed)[::2], found, flush=True)
    print(dict(counts))
