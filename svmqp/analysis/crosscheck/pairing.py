"""A solved primal beside a solved dual: each comparison of the two, and the verdict."""

from __future__ import annotations

from typing import Any

import numpy as np

from svmqp.analysis.crosscheck import wording
from svmqp.analysis.crosscheck.links import Link, Links
from svmqp.analysis.crosscheck.minimising import SAFETY, Certified, UnsettledError, doubt_of
from svmqp.analysis.crosscheck.report import OBJECTIVE_TOLERANCE, SOLUTION_TOLERANCE, DualCheck, Match, Slip, Verdict
from svmqp.analysis.crosscheck.survey import Survey, survey
from svmqp.cones.answering import ConicAnswer
from svmqp.cones.lagrangian import Lagrangian
from svmqp.cones.multipliers import placements
from svmqp.cones.naming import written
from svmqp.cones.program import typical_size
from svmqp.cones.terms import Terms
from svmqp.gram.operator import ROUNDING
from svmqp.inputs import Floats
from svmqp.pipeline.plain import PlainSolution
from svmqp.runtime import Budget

# The most pairs of a constraint and a variable that are tried, where no multipliers are given.
MOST_GUESSES = 12


class Pairing:
    """A primal and a dual, both solved, and what has been found about them so far."""

    def __init__(self, primal: ConicAnswer, dual: ConicAnswer, budget: Budget) -> None:
        self.primal, self.dual, self.budget = primal, dual, budget
        self.matches: list[Match] = []
        self.slips: list[Slip] = []
        self.notes: list[str] = []
        self.is_settled = True

    @property
    def is_certified(self) -> bool:
        return self.primal.certificate.optimal and self.dual.certificate.optimal

    def compare_optima(self) -> None:
        """CVXPY minimises both, so the dual's minimum is minus the primal's, whichever way each was written."""
        primal, dual, sense = self.primal, self.dual, self.primal.compiled.sense
        if dual.compiled.sense == sense:
            self.notes.append(f"Both problems are {'min' if sense > 0 else 'max'}imised, so the dual is read negated.")
        ours, theirs = primal.final.objective, -sense * dual.compiled.sense * dual.final.objective
        for name, side in (("the primal", primal), ("the dual", dual)):
            if not (side.certificate.optimal or side.proved):
                why = side.why_uncertified(self.budget, name, side.certificate)
                self.leave_open(why[0].upper() + why[1:])
        if dual.proved:
            theirs = sense * (np.inf if dual.proved == "unbounded" else -np.inf)
            if primal.certificate.optimal:
                self.slips.append(_no_optimum(dual, ours))
        if primal.proved:
            ours = sense * (np.inf if primal.proved == "infeasible" else -np.inf)
            if dual.certificate.optimal:
                self.slips.append(
                    Slip("optimum", f"the primal is {primal.proved}, but your dual has the optimum {theirs:.10g}.")
                )
        error = np.inf if primal.proved or dual.proved else np.nan
        if self.is_certified:
            size = max(Terms(side.compiled.program, side.found.pair).objective_size for side in (primal, dual))
            doubt = sum(doubt_of(side.compiled.program, side.found) for side in (primal, dual))
            error = abs(ours - theirs) / size
            if error > OBJECTIVE_TOLERANCE + doubt / size:
                self.slips.append(
                    Slip("optimum", f"the primal's optimum is {ours:.10g}, but your dual's is {theirs + 0.0:.10g}.")
                )
        self.matches.append(Match("objective", ours, theirs, error, OBJECTIVE_TOLERANCE))

    def probe(self, links: Links) -> Floats:
        """Returns the sign with which each link was read."""
        if self.primal.proved or self.dual.proved == "infeasible" or not self.primal.found.pair.is_finite:
            return np.ones(len(links.each))
        found = survey(links, self.primal, self.dual, self.budget, is_wrong=bool(self.slips))
        self.slips[:0] = found.slips.values()
        error = max((probe.error for probe in found.probes), default=np.nan)
        self.matches.append(Match("probes of the Lagrangian", np.nan, np.nan, error, OBJECTIVE_TOLERANCE))
        self.notes += _probing_notes(links, found)
        if found.suspicion and not found.slips:
            self.leave_open(f"It seems, but could not be proved, that {found.suspicion.message}")
        elif not (found.is_conclusive or found.slips):
            self.leave_open("Too few probes could be settled. Standardise the data, and remove any wild value.")
        return found.signs

    def compare_multipliers(self, links: Links, signs: Floats) -> None:
        """Each entry is judged on its own scale. Equal optima make a right dual's different multipliers optimal too."""
        if not self.is_certified:
            return
        for link, sign in zip(links.each, signs, strict=True):
            ours = link.place.from_z @ self.primal.found.pair.z
            theirs = sign * link.place.from_z @ (link.place.to_z @ link.value(self.dual.final))
            match = vector_match(link.name, ours, theirs, typical_size(self.primal.found.pair.z))
            if match.ok or self.slips:
                self.matches.append(match)
            else:
                self.notes.append(f"{link.name} differs from the primal's multiplier, which is not unique.")
            if not match.ok and self.slips and (factor := wording.common_factor(theirs, ours)):
                self.notes.append(f"At the optimum, {link.name} is {factor:.5g} times the primal's multiplier.")

    def compare_variables(self, links: Links, either_sign: bool) -> None:
        """Links the other way: a dual constraint's multiplier is a variable of the primal, as Σαy = 0 has b."""
        if not self.is_certified or self.slips:
            return
        for link in links.each:
            ours, theirs = link.value(self.primal.final), link.place.from_z @ self.dual.found.pair.z
            signs = (1, -1) if either_sign and links.is_equation(link) else (1,)
            unit = typical_size(self.primal.found.pair.x)
            match = min((vector_match(link.name, ours, sign * theirs, unit) for sign in signs), key=lambda m: m.error)
            if match.ok and not vector_match(link.name, ours, theirs, unit).ok:
                self.notes.append(f"The dual's multiplier of {written(link.place.constraint)} is minus {link.name}.")
            try:
                if not match.ok and any(_is_optimal_multiplier(self.dual, link, s * ours, self.budget) for s in signs):
                    self.notes.append(f"{link.name} differs from the dual's multiplier, which is not unique.")
                    continue
            except UnsettledError:
                self.leave_open(f"{link.name} differs from the dual's multiplier, and may or may not be unique.")
            else:
                if not match.ok:
                    where = written(link.place.constraint)
                    message = (
                        f"{link.name} is {match.primal:.6g} in the primal, but {match.dual:.6g} by {where} in the dual."
                    )
                    self.slips.append(Slip("multiplier", message))
            self.matches.append(match)

    def compare_values(self, name: str, ours: Floats, theirs: Floats, terms: Floats, unit: float) -> None:
        """Values in which the objective is strongly convex, so that their doubt is about the root of its own.

        `terms` is the size of what was summed in each, which sets its rounding.
        """
        size = Terms(self.primal.compiled.program, self.primal.found.pair).objective_size
        doubt = sum(doubt_of(side.compiled.program, side.found) for side in (self.primal, self.dual)) / size
        self.matches.append(match := vector_match(name, ours, theirs, unit))
        sure = np.where(np.abs(ours - theirs) > SAFETY * ROUNDING * terms, theirs, ours)
        error = vector_match(name, ours, sure, unit).error
        if error > SOLUTION_TOLERANCE + np.sqrt(doubt) / SOLUTION_TOLERANCE and not self.slips:
            message = f"{name} is {match.primal:.6g} at one row by the primal, but {match.dual:.6g} by the dual."
            self.slips.append(Slip("multiplier", message))

    def guess_links(self) -> dict[Any, Any]:
        """Link each constraint to a variable of the dual whose optimal value is an optimal multiplier for it."""
        guesses: dict[Any, Any] = {}
        if not self.is_certified:
            return guesses
        tries, variables = MOST_GUESSES, self.dual.compiled.problem.variables()
        for constraint, place in placements(self.primal.compiled).items():
            ours = place.from_z @ self.primal.found.pair.z
            signs = (1, -1) if place.rows[0] < self.primal.compiled.program.cones.zero else (1,)
            for variable, sign in ((v, s) for v in variables if [v.shape] == place.shapes for s in signs):
                link = Link(place, (variable,))
                if (theirs := sign * link.value(self.dual.final)).any() and ours.any():
                    fits = vector_match("", ours, theirs, 0.0).ok
                    if not fits and (tries := tries - 1) >= 0:
                        try:
                            fits = _is_optimal_multiplier(self.primal, link, theirs, self.budget)
                        except UnsettledError:
                            continue
                    if fits:
                        guesses[constraint] = variable
                        variables = [other for other in variables if other is not variable]
                        break
        return guesses

    def leave_open(self, why: str) -> None:
        self.notes.append(why)
        self.is_settled = False

    def report(self, title: str) -> DualCheck:
        verdict: Verdict = "agree" if self.is_settled and all(match.ok for match in self.matches) else "inconclusive"
        primal, dual = PlainSolution.of(self.primal), PlainSolution.of(self.dual)
        notes = (*(slip.sentence for slip in self.slips), *self.notes)
        verdict = "disagree" if self.slips else verdict
        return DualCheck(verdict, primal.solver, title, primal, dual, tuple(self.matches), tuple(self.slips), notes)


def vector_match(name: str, ours: Floats, theirs: Floats, unit: float) -> Match:
    """The entry that differs most, relative to its own size or the typical one. If all match, the largest is shown."""
    errors = np.abs(ours - theirs) / np.maximum(np.abs(ours), max(typical_size(ours, unit), SOLUTION_TOLERANCE * unit))
    shown = np.argmax(errors if errors.max() > SOLUTION_TOLERANCE else np.abs(ours))
    return Match(name, float(ours[shown]), float(theirs[shown]), float(errors.max()), SOLUTION_TOLERANCE)


def _is_optimal_multiplier(solved: ConicAnswer, link: Link, value: Floats, budget: Budget) -> bool:
    """Whether pricing one constraint at this value, instead of enforcing it, leaves the optimum as it is."""
    program, pair = solved.compiled.program, solved.found.pair
    lagrangian = Lagrangian(program, np.isin(np.arange(len(program.b)), link.place.rows))
    z = (link.place.to_z @ value)[link.place.rows]
    if not np.allclose(lagrangian.priced.cones.project_dual(z), z, rtol=0, atol=OBJECTIVE_TOLERANCE * np.abs(z).max()):
        return False
    size = Terms(program, pair).objective_size
    minimum = Certified(budget).minimum(lagrangian.at(z), typical_size(pair.x), size)
    doubt = minimum.doubt + doubt_of(program, solved.found)
    return bool(program.objective(pair.x) - minimum.value <= OBJECTIVE_TOLERANCE * size + doubt)


def _no_optimum(dual: ConicAnswer, optimum: float) -> Slip:
    if dual.proved == "unbounded":
        return Slip("optimum", f"the primal's optimum is {optimum:.10g}, but your dual is unbounded.")
    culprits = wording.constraints_under(dual.compiled, dual.found.pair.z, dual.compiled.problem.constraints)
    among = f": no point meets {' and '.join(map(written, culprits))}" if culprits else ""
    return Slip("extra constraint", f"the primal has an optimum, but your dual is infeasible{among}.")


def _probing_notes(links: Links, found: Survey) -> list[str]:
    notes = [found.hint] if found.hint else []
    notes += [
        f"{link.name} was read with the opposite sign to CVXPY's, which an equation leaves free."
        for link, sign in zip(links.each, found.signs, strict=True)
        if sign < 0
    ][: wording.LISTED]
    if any(probe.is_excused for probe in found.probes):
        notes.append("The dual leaves out some valid multipliers, but for each it allows one that does the same.")
    if found.is_conclusive and not found.slips:
        left = f" ({found.unsettled} more could not be settled)" if found.unsettled else ""
        notes.append(f"The dual passed {len(found.probes)} random probes{left}. That is evidence, not proof.")
    return notes
