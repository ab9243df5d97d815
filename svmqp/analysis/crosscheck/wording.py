"""Slips, told in the user's own names."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from svmqp.analysis.crosscheck.report import Slip
from svmqp.cones.compiling import Compiled
from svmqp.cones.expressions import value_at
from svmqp.cones.multipliers import placements
from svmqp.cones.naming import entry, written
from svmqp.cones.program import Pair
from svmqp.inputs import Floats

if TYPE_CHECKING:
    from svmqp.analysis.crosscheck.probing import Probe, Prober

# The most entries or constraints that one message lists.
LISTED = 3
# Ratios that agree this closely are one factor.
SAME_FACTOR = 1e-4


def outside_cone(prober: Prober, z: Floats, place: int) -> Slip:
    links = prober.links
    link = links.each[links.owners[place]]
    about = f"the multiplier of {written(link.place.constraint)}"
    if place < prober.lagrangian.priced.cones.flat:
        fault = f"{links.told(z, [place], prober.signs)}, but {about} cannot be negative"
    else:
        fault = f"{link.name} to leave the dual cone, in which {about} must lie"
    return Slip("missing constraint", f"your dual allows {fault}: a constraint is missing, or a sign is wrong.")


def falls_without_end(prober: Prober, z: Floats, c: Floats, ray: Floats) -> Slip:
    compiled = prober.links.compiled
    falls = np.where(compiled.owners >= 0, c * ray, 0)
    column = int(np.argmin(falls if falls.min() < 0 else c * ray))
    pulls = prober.lagrangian.priced.A[:, [column]].toarray()[:, 0]
    point = _point(prober, z, np.where(pulls != 0, np.abs(pulls * z) + np.finfo(float).tiny, 0))
    verb = "falls" if compiled.sense > 0 else "rises"
    return Slip(
        "missing constraint",
        f"your dual allows {point}, where the Lagrangian {verb} without end in {_variable_entry(compiled, column)}: "
        "a constraint is missing, or too loose.",
    )


def other_value(prober: Prober, z: Floats, claimed: float, true: float) -> Slip:
    sense = prober.links.compiled.sense
    return Slip(
        "objective",
        f"at {_point(prober, z, np.abs(z) + np.finfo(float).tiny)}, your dual's objective is {sense * claimed:.8g}, "
        f"but the Lagrangian's {'minimum' if sense > 0 else 'maximum'} is {sense * true:.8g}: "
        "a term of the objective is wrong, or a constraint on the dual's other variables is.",
    )


def excluded(prober: Prober, z: Floats, culprits: list[Any], weights: Floats) -> Slip:
    culprit = " with ".join(map(written, culprits[:LISTED])) or "a variable's attribute or the objective's domain"
    return Slip(
        "extra constraint",
        f"the Lagrangian is bounded at {_point(prober, z, weights)}, which your dual excludes by {culprit}: "
        "that is extra, or too tight.",
    )


def constraints_under(compiled: Compiled, z: Floats, candidates: list[Any]) -> list[Any]:
    """The candidates that bear a real share of the multipliers z, the heaviest first."""
    program, placed = compiled.program, placements(compiled)
    strain = np.abs(z) * program.absolute.A.sum(axis=1)
    loads = {key: strain[placed[key].rows].sum() for key in candidates if key in placed}
    bearing = [key for key, load in loads.items() if load > SAME_FACTOR * max(loads.values())]
    return sorted(bearing, key=lambda key: -loads[key])[: 2 * LISTED]


def mended_objective(prober: Prober, probes: list[Probe]) -> str | None:
    """The one change of the dual's objective that would make it g at every probe, if there is one."""
    probes = [probe for probe in probes if np.isfinite(probe.claimed + probe.true)]
    if len(probes) < LISTED:
        return None
    compiled = prober.claimed.compiled
    # What the user's objective lacks, in its own sense.
    lacks = np.array([-compiled.sense * (probe.true - probe.claimed) for probe in probes])
    slack = SAME_FACTOR * np.abs(lacks) + 1e-7 * np.abs([probe.true for probe in probes])
    if (np.abs(lacks - (constant := lacks[np.argmin(slack)])) <= slack).all():
        return f"The objective would match at every probe with {constant:.6g} added."
    runs = [compiled.at(Pair(probe.v, 0 * compiled.program.b)) for probe in probes]
    objective = compiled.problem.objective.expr
    for term in (*_terms(objective), objective):
        values = np.array([value_at(term, run.variables).item() for run in runs])
        change = (values / slack) @ (lacks / slack) / ((values / slack) @ (values / slack))
        if (np.abs(lacks - change * values) <= slack).all():
            mend = "left out" if abs(1 + change) < SAME_FACTOR else f"multiplied by {1 + change:.5g}"
            return f"The objective would match at every probe with its term {written(term)} {mend}."
    return None


def common_factor(claimed: Floats, true: Floats) -> float | None:
    """k, if claimed = k · true."""
    factor = float(claimed @ true / (true @ true))
    fits = np.abs(claimed - factor * true).max() <= SAME_FACTOR * np.abs(claimed).max()
    return factor if fits and factor and np.count_nonzero(true) > 1 else None


def _terms(expression: Any) -> list[Any]:
    from cvxpy.atoms.affine.add_expr import AddExpression

    is_sum = isinstance(expression, AddExpression)
    return [term for part in expression.args for term in _terms(part)] if is_sum else [expression]


def _point(prober: Prober, z: Floats, weights: Floats) -> str:
    """The entries of z that matter most."""
    weights = weights * (abs(prober.claimed.M).sum(axis=1) > 0)  # a constant has no name
    places = np.flatnonzero(weights > SAME_FACTOR * weights.max()) if weights.any() else np.arange(len(z))
    shown = np.sort(places[np.argsort(-weights[places], kind="stable")[:LISTED]])
    return prober.links.told(z, shown, prober.signs) + ", …" * (len(places) > LISTED)


def _variable_entry(compiled: Compiled, column: int) -> str:
    if (owner := compiled.owners[column]) < 0:
        return "a variable that CVXPY added"
    variable, columns = compiled.problem.variables()[owner], np.flatnonzero(compiled.owners == owner)
    is_whole = len(columns) == variable.size  # a symmetric matrix is stored by its triangle
    return entry(variable.name(), variable.shape, column - columns[0]) if is_whole else str(variable.name())
