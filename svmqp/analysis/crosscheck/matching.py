"""Links that were not given.

The derived dual says which multipliers there are, and the two optima say which of the user's variables may be which.
Such a link is only proposed. It is trusted once the whole check has passed through it.
"""

from __future__ import annotations

from itertools import product
from typing import TYPE_CHECKING

import numpy as np

from svmqp.analysis.crosscheck.links import Key, Multipliers, atoms_of, is_selection, replaced
from svmqp.analysis.crosscheck.report import SOLUTION_TOLERANCE
from svmqp.cones.answering import ConicAnswer, answer
from svmqp.cones.compiling import Compiled, placements
from svmqp.cones.expressions import parts_of, value_at
from svmqp.duality.dual import LagrangeDual
from svmqp.runtime import Budget

if TYPE_CHECKING:
    import cvxpy as cp


def linkable(primal: Compiled) -> list[Key]:
    """Its constraints and terms. Nested terms share a multiplier, so only the innermost counts."""
    problem = primal.problem
    parts = (part for whole in (problem.objective, *problem.constraints) for part in parts_of(whole))
    return [*placements(primal), *(part for part in parts if not any(map(atoms_of, part.args)) and atoms_of(part))]


def parts_in(link: object) -> list[cp.Expression]:
    """The CVXPY expressions in a value of `multipliers`."""
    return [part for part in (link if isinstance(link, list | tuple) else [link]) if hasattr(part, "variables")]


def is_variable(link: object) -> bool:
    """Whether a multiplier, or a part of it, is a variable of the dual but for its sign, and was not eliminated."""
    parts = [part.args[0] if type(part).__name__ == "NegExpression" else part for part in parts_in(link)]
    return any(map(is_selection, parts)) and all(part.is_affine() for part in parts)


def unlinked(dual: ConicAnswer, links: Multipliers) -> dict[cp.Variable, int]:
    """The dual's variables that are not wholly in these links, each with the number of its entries that are."""
    sizes = dict.fromkeys(dual.compiled.problem.variables(), 0)
    for part in (part for link in links.values() for part in parts_in(link)):
        is_indexed = any("index" in type(each).__name__ for each in parts_of(part))
        for variable in sizes.keys() & part.variables():
            sizes[variable] += part.size if is_indexed else variable.size
    return {variable: size for variable, size in sizes.items() if size < variable.size}


def proposed_links(
    derived: LagrangeDual, primal: ConicAnswer, dual: ConicAnswer, given: Multipliers, budget: Budget
) -> dict[Key, cp.Expression]:
    """Each variable that is not yet linked is paired with the nearest multiplier of its size."""
    optimum = answer(derived.cvxpy, "clarabel", budget, "the derived dual").final
    # The keys of each of the derived dual's variables, and of each multiplier that it has eliminated.
    keys_of: dict[cp.Expression, list[Key]] = {}
    for key in linkable(primal.compiled):
        if key not in given and len(parts := parts_in(derived.multipliers.get(key))) == 1:
            keys_of.setdefault(parts[0].variables()[0] if is_variable(parts) else parts[0], []).append(key)
    candidates = []
    for ours, (theirs, linked) in product(keys_of, unlinked(dual, given).items()):
        for layout in (theirs, theirs.T) if ours.size == theirs.size else ():
            wanted = np.ravel(value_at(ours, optimum.variables), "F")
            offered = np.ravel(value_at(layout, dual.final.variables), "F")
            distance = np.abs([wanted - offered, wanted + offered]).max(axis=1).min()
            distance /= np.abs(wanted).max() + SOLUTION_TOLERANCE**2
            is_own = is_variable(ours)
            # Optima need not be unique. But beside given links, a variable that is in none may be auxiliary.
            if distance <= SOLUTION_TOLERANCE or (is_own and (linked or not given)):
                candidates.append(((max(distance, SOLUTION_TOLERANCE), not is_own), ours, theirs, layout))
    proposed: dict[Key, cp.Expression] = {}
    taken: set[cp.Expression] = set()
    for _, ours, theirs, layout in sorted(candidates, key=lambda candidate: candidate[0]):
        if not {ours, theirs} & taken:
            taken |= {ours, theirs}
            swap = {ours: layout if layout.shape == ours.shape else layout.reshape(ours.shape, order="F")}
            proposed |= {key: replaced(derived.multipliers[key], swap) for key in keys_of[ours]}
    return proposed
