"""A primal against a dual, through given links: compare their optima, probe the dual, and recover the variables."""

from __future__ import annotations

import numpy as np

from svmqp.analysis.crosscheck.links import Link, Multipliers, Recovery, Split
from svmqp.analysis.crosscheck.probing import Certified, Minimum, UnsettledError, constraints_under, doubt_of
from svmqp.analysis.crosscheck.report import OBJECTIVE_TOLERANCE, SOLUTION_TOLERANCE, Match, Slip, SlipKind, Verdict
from svmqp.analysis.crosscheck.survey import Survey
from svmqp.cones.answering import ConicAnswer
from svmqp.cones.expressions import written
from svmqp.cones.program import typical_size
from svmqp.inputs import Floats
from svmqp.runtime import Budget


class Pairing:
    """What was found about two solved problems. `doubts` say what could not be checked.

    The dual is probed at `count` points, or at all. Without `either_sign`, the multipliers of its own equations keep
    CVXPY's sign.
    """

    def __init__(
        self,
        primal: ConicAnswer,
        dual: ConicAnswer,
        given: Multipliers,
        budget: Budget,
        count: int | None,
        either_sign: bool,
    ) -> None:
        self.primal = primal
        self.dual = dual
        self.given = given
        self.budget = budget
        self.matches: list[Match] = []
        self.slips: list[Slip] = []
        self.doubts: list[str] = []
        self.notes: list[str] = []
        self.right_up_to = ""
        self.probes = 0
        self._compare_optima()
        split = Split(primal, dual.compiled.problem, given, budget)
        if split.links and not (primal.proved or dual.proved == "infeasible"):
            self._probe(split, count)
        for recovery in split.recoveries if self.is_certified and (self.right_up_to or not self.slips) else []:
            self._compare_variable(recovery, split.solved, either_sign)

    @property
    def verdict(self) -> Verdict:
        is_agreed = not self.doubts and all(match.ok for match in self.matches)
        return "disagree" if self.slips else "agree" if is_agreed else "inconclusive"

    @property
    def is_refuted(self) -> bool:
        """Whether the links have shown a slip."""
        return any(slip.kind != "optimum" for slip in self.slips)

    @property
    def is_certified(self) -> bool:
        return self.primal.certificate.optimal and self.dual.certificate.optimal

    def _compare_optima(self) -> None:
        """CVXPY minimises both, so the dual's minimum is minus the primal's, whichever way each was written."""
        primal = self.primal
        dual = self.dual
        sense = primal.compiled.sense
        if dual.compiled.sense == sense:
            self.notes.append(f"Both problems are {'min' if sense > 0 else 'max'}imised, so the dual is read negated.")
        for name, side in (("the primal", primal), ("the dual", dual)):
            if not (side.certificate.optimal or side.proved):
                why = side.why_uncertified(self.budget, name, side.certificate)
                self.doubts.append(why[0].upper() + why[1:])
        ours = sense * _minimum(primal)
        theirs = -sense * _minimum(dual) + 0.0
        error = np.inf if primal.proved or dual.proved else np.nan
        allowed = OBJECTIVE_TOLERANCE
        if self.is_certified:
            size = max(primal.found.terms.objective_size, dual.found.terms.objective_size)
            error = abs(ours - theirs) / size
            allowed += self._doubt / size
        if primal.certificate.optimal and dual.proved == "infeasible":
            culprits = constraints_under(dual.compiled, dual.found.pair.z, dual.compiled.problem.constraints)
            among = f": no point meets {' and '.join(map(written, culprits))}" if culprits else ""
            self._slip("extra constraint", f"the primal has an optimum, but your dual is infeasible{among}.")
        elif error > allowed and (primal.certificate.optimal or dual.certificate.optimal):
            self._slip("optimum", f"the primal {_outcome(primal, ours)}, but your dual {_outcome(dual, theirs)}.")
        self.matches.append(Match("objective", ours, theirs, error, OBJECTIVE_TOLERANCE))

    @property
    def _doubt(self) -> float:
        return doubt_of(self.primal.certificate) + doubt_of(self.dual.certificate)

    def _probe(self, split: Split, count: int | None) -> None:
        pair = split.solved.found.pair
        if not pair.is_finite:
            self.doubts.append("The primal has no answer around which to probe.")
            return
        survey = Survey(split, self.dual, self.budget, count)
        self.slips[:0] = survey.slips.values()
        self.right_up_to = survey.right_up_to
        self.probes = len(survey.probes)
        error = np.inf if "recovery" in survey.slips else max((probe.error for probe in survey.probes), default=np.nan)
        self.matches.append(Match("probes of the Lagrangian", np.nan, np.nan, error, OBJECTIVE_TOLERANCE))
        self.notes += survey.notes()
        if survey.doubt and not survey.slips:
            self.doubts.append(survey.doubt)
        for link in survey.prober.links if self.is_certified else []:
            self._compare_multiplier(link, pair.z)

    def _compare_multiplier(self, link: Link, z: Floats) -> None:
        """Each entry is judged on its own scale. Equal optima make a right dual's different multipliers optimal too."""
        ours = link.place.from_z @ z
        theirs = link.place.from_z @ (link.place.to_z @ link.value(self.dual.final))
        match = _vector_match(link.name, ours, theirs, typical_size(z))
        if match.ok or self.slips:
            self.matches.append(match)
        else:
            self.notes.append(f"{link.name} differs from the primal's multiplier, which is not unique.")
        factor = ours @ theirs / (ours @ ours)
        is_multiple = np.count_nonzero(ours) > 1 and _vector_match("", factor * ours, theirs, 0).ok
        if self.slips and is_multiple and not match.ok:
            self.notes.append(f"At the optimum, {link.name} is {factor:.5g} times the primal's multiplier.")

    def _compare_variable(self, recovery: Recovery, solved: ConicAnswer, either_sign: bool) -> None:
        """What the dual's optimum makes of a primal variable, by a formula or as Σαy = 0 has b, must be optimal."""
        name = written(recovery.expression)
        pair = solved.found.pair
        unit = typical_size(pair.x)
        least = Minimum(pair, _minimum(solved), doubt_of(solved.certificate) + self._doubt)
        ours = pair.x[recovery.columns]
        theirs = recovery.value(self.dual.final)
        is_free = either_sign and type(recovery.source).__name__ in ("Equality", "Zero")
        try:
            # The nearer sign comes last, and so is the one that is told.
            for values in sorted([theirs, -theirs][: 1 + is_free], key=ours.dot):
                fault = Certified(self.budget).misplaced(
                    recovery, values, solved.compiled.program, least, unit, solved.found.terms.objective_size
                )
                if not fault:
                    break
        except UnsettledError:
            self.doubts.append(f"{name} differs from what the dual makes it, and may or may not be unique.")
            return
        if fault:
            self.right_up_to = ""
            self._slip("recovery" if recovery.is_formula else "multiplier", f"the primal is optimal at {fault}.")
        if values is not theirs:
            self.notes.append(f"The dual's multiplier of {written(recovery.source)} was read as minus {name}.")
        if (match := _vector_match(name, ours, values, unit)).ok or fault:
            self.matches.append(match)
        else:
            self.notes.append(f"{name} differs from what the dual makes it, but both are optimal.")

    def _slip(self, kind: SlipKind, message: str) -> None:
        self.slips.append(Slip(kind, message))


def _outcome(solved: ConicAnswer, optimum: float) -> str:
    return f"is {solved.proved}" if solved.proved else f"has the optimum {optimum:.10g}"


def _minimum(solved: ConicAnswer) -> float:
    """The optimum of the problem as CVXPY minimises it."""
    if solved.proved:
        return np.inf if solved.proved == "infeasible" else -np.inf
    return solved.compiled.sense * solved.final.objective


def _vector_match(name: str, ours: Floats, theirs: Floats, unit: float) -> Match:
    """The entry that differs most, relative to its own size or the typical one. If all match, the largest is shown."""
    errors = np.abs(ours - theirs) / np.maximum(np.abs(ours), max(typical_size(ours, unit), SOLUTION_TOLERANCE * unit))
    shown = np.argmax(errors if errors.max() > SOLUTION_TOLERANCE else np.abs(ours))
    return Match(name, float(ours[shown]), float(theirs[shown]), float(errors.max()), SOLUTION_TOLERANCE)
