"""The cross-check of any primal against any dual: certify each, compare their optima, and probe the dual."""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any

import numpy as np

from svmqp.analysis.crosscheck.links import Links
from svmqp.analysis.crosscheck.pairing import Pairing
from svmqp.cones.answering import ConicAnswer, answer
from svmqp.cones.dualizing import lagrange_dual
from svmqp.cones.naming import written
from svmqp.errors import InputError
from svmqp.runtime import Budget


def against_own_dual(primal: ConicAnswer, budget: Budget) -> Pairing:
    """A generated dual has no slip of the user's to find, so it is not probed, and only rounding can make it differ."""
    dual = lagrange_dual(primal.compiled)
    pairing = Pairing(primal, answer(dual.cvxpy, primal.solver, budget, "the dual"), budget)
    pairing.compare_optima()
    links = Links.of(primal.compiled, dual.cvxpy, dual.multipliers)
    pairing.compare_multipliers(links, np.ones(len(links.each)))
    pairing.notes.append("The dual is the Lagrange dual, generated from the primal and solved on its own.")
    if pairing.slips:
        pairing.slips.clear()
        pairing.leave_open("The two optima differ, which only rounding can cause. Standardise the data.")
    return pairing


def against(primal: ConicAnswer, dual: Any, given: Mapping[Any, Any], budget: Budget, either_sign: bool) -> Pairing:
    """`given` may hold constraints of both problems. With `either_sign` false, those of the dual keep CVXPY's sign."""
    problem = primal.compiled.problem
    forward, backward = ({key: given[key] for key in given if key in set(side.constraints)} for side in (problem, dual))
    for key in given:
        if key not in forward and key not in backward:
            raise InputError(
                f"multipliers has the key {written(key) if hasattr(key, 'args') else repr(key)}, which is no "
                "constraint of the primal. Keep each in a variable, and use that very object in both places."
            )
    links = Links.of(primal.compiled, dual, forward)
    pairing = Pairing(primal, answer(dual, primal.solver, budget, "the dual"), budget)
    back_links = Links.of(
        pairing.dual.compiled, problem, {key: backward[key] for key in backward if key not in forward}
    )
    pairing.compare_optima()
    if links.each:
        pairing.compare_multipliers(links, pairing.probe(links))
    else:
        _probe_by_guess(pairing)
    pairing.compare_variables(back_links, either_sign)
    return pairing


def _probe_by_guess(pairing: Pairing) -> None:
    """A guess may be wrong, so what it finds is a suspicion and no verdict."""
    guesses = {} if pairing.slips else pairing.guess_links()
    if not guesses:
        pairing.notes.append(
            "Only the optima were compared, and a wrong dual can have the right optimum. "
            "Give multipliers={constraint: its multiplier} to have the dual probed, and any slip named."
        )
        return
    links = Links.of(pairing.primal.compiled, pairing.dual.compiled.problem, guesses)
    taken = "; ".join(f"{variable.name()} for that of {written(key)}" for key, variable in guesses.items())
    pairing.notes.append(f"No multipliers were given, so by their optimal values we took {taken}.")
    pairing.compare_multipliers(links, pairing.probe(links))
    for slip in pairing.slips:
        pairing.leave_open(f"If so, {slip.message} Give multipliers to settle it.")
    pairing.slips.clear()
