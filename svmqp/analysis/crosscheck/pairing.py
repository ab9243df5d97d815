"""The cross-check of any primal against any dual: certify each, compare their optima, and probe the dual."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import suppress
from itertools import islice, product
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from svmqp.analysis.crosscheck.links import Link, Multipliers, is_equation, links_of
from svmqp.analysis.crosscheck.probing import SAFETY, Certified, UnsettledError, constraints_under, doubt_of
from svmqp.analysis.crosscheck.report import (
    OBJECTIVE_TOLERANCE,
    SOLUTION_TOLERANCE,
    DualCheck,
    Match,
    Slip,
    SlipKind,
    Verdict,
)
from svmqp.analysis.crosscheck.sides import Lagrangian
from svmqp.analysis.crosscheck.survey import SAME_FACTOR, Survey, common_factor
from svmqp.cones.answering import ConicAnswer, answer
from svmqp.cones.compiling import placements
from svmqp.cones.expressions import written
from svmqp.cones.program import typical_size
from svmqp.duality.dual import LagrangeDual, lagrange_dual
from svmqp.errors import InputError
from svmqp.gram.operator import ROUNDING
from svmqp.inputs import Floats
from svmqp.pipeline import solve
from svmqp.pipeline.extended import declaration_of, solution_of
from svmqp.pipeline.plain import PlainSolution, cvxpy_of, plain_solution
from svmqp.pipeline.solution import Solution
from svmqp.problems import Problem, Regression
from svmqp.problems.formulation import Dual, Formulation, Primal
from svmqp.problems.lineage import has_dual
from svmqp.runtime import Budget

if TYPE_CHECKING:
    import cvxpy as cp

Declared: TypeAlias = "Formulation | LagrangeDual | cp.Problem"
# The most pairs of a constraint and a variable that are tried, where no multipliers are given.
MOST_GUESSES = 12


def check_declared(
    primal: Declared, solver: str, budget: Budget, dual: Declared | None = None, multipliers: Multipliers | None = None
) -> DualCheck:
    """Without a `dual`, the primal is held against its Lagrange dual."""
    subject = repr(primal) if isinstance(primal, Formulation | LagrangeDual) else "a CVXPY problem"
    pairing = Pairing(primal, solver, budget)
    if dual is None:
        pairing.against_lagrange_dual()
        return pairing.report(f"{subject} against its Lagrange dual")
    pairing.against(cvxpy_of(dual, "dual="), multipliers or _known_links(primal, dual), either_sign=True)
    return pairing.report(f"{subject} against your dual")


def check_model(problem: Problem, solver: str, budget: Budget, has_stock_w: bool) -> DualCheck:
    """A problem's `primal()` against its `dual()`. With `has_stock_w`, the two must also have w = Σαyφ(x)."""
    primal, dual = declaration_of(problem, "primal"), declaration_of(problem, "dual")
    links = _known_links(primal, dual)
    if primal.b is not None and dual.balance in set(dual.cvxpy.constraints):
        links[dual.balance] = primal.b
    pairing = Pairing(primal, solver, budget)
    # The stock rule reads b from the balance's multiplier, so there its sign is not free.
    pairing.against(dual.cvxpy, links, either_sign=not has_stock_w)
    if has_stock_w and pairing.is_certified:
        ours = primal._read(pairing.primal.final)
        theirs = dual._read(pairing.dual.final)
        sizes = abs(problem.features)
        terms = sizes @ (np.abs(theirs.coef) @ sizes)
        pairing.compare_values("w·φ(x)", ours.values, theirs.values, terms, problem._margin_unit or typical_size(terms))
    if pairing.slips and not has_dual(problem):
        pairing.notes.append(
            f"{type(problem).__name__} overrides primal() and inherits dual(). If it is meant to be another model, "
            "write its dual(), or cross-check its primal() alone."
        )
    return pairing.report(repr(problem))


def _known_links(primal: Declared, dual: Declared) -> dict[cp.Constraint, cp.Expression]:
    """The links that need no telling."""
    links = dual.multipliers if isinstance(dual, LagrangeDual) else {}
    if isinstance(primal, Primal) and isinstance(dual, Dual) and _has_alpha_of(dual, primal):
        links = {primal.margin: dual.alpha, primal.margin_star: dual.alpha_star}
    return {key: links[key] for key in cvxpy_of(primal, "cross_check").constraints if key in links}


def _has_alpha_of(dual: Dual, primal: Primal) -> bool:
    """A regression dual in α − α* alone has no variable for either side of the tube, nor for |r| ≤ ε."""
    if not (primal._has_row_margins and dual._has_row_margins):
        return False
    if primal.margin_star is not None:
        return dual.alpha_star is not None
    is_two_sided = isinstance(primal.problem, Regression) and not all(side.is_affine() for side in primal.margin.args)
    return dual.alpha_star is None and not is_two_sided


class Pairing:
    """A primal and a dual, both solved, and what has been found about them so far."""

    dual: ConicAnswer

    def __init__(self, declared: Declared, solver: str, budget: Budget) -> None:
        self.declared = declared
        self.budget = budget
        self.primal = answer(cvxpy_of(declared, "cross_check"), solver, budget, "the primal")
        self.matches: list[Match] = []
        self.slips: list[Slip] = []
        self.notes: list[str] = []
        self.is_settled = True

    @property
    def is_certified(self) -> bool:
        return self.primal.certificate.optimal and self.dual.certificate.optimal

    def against_lagrange_dual(self) -> None:
        """A generated dual has no slip of the user's to find, so it is not probed. Only rounding can make it differ."""
        self._require_an_optimum()
        dual = lagrange_dual(self.primal.compiled.problem)
        self._compare_optima(dual.cvxpy)
        self._compare_multipliers(links_of(self.primal.compiled, dual.cvxpy, dual.multipliers))
        self.notes.append("The dual is the Lagrange dual, generated from the primal and solved on its own.")
        if self.slips:
            self.slips.clear()
            self._leave_open("The two optima differ, which only rounding can cause. Standardise the data.")

    def against(self, dual: cp.Problem, given: Multipliers, either_sign: bool) -> None:
        """`given` may hold constraints of both problems. Without `either_sign`, those of the dual keep CVXPY's sign."""
        problem = self.primal.compiled.problem
        if strangers := [key for key in given if key not in {*problem.constraints, *dual.constraints}]:
            key = strangers[0]
            raise InputError(
                f"multipliers has the key {written(key) if hasattr(key, 'args') else repr(key)}, which is no "
                "constraint of the primal. Keep each in a variable, and use that very object in both places."
            )
        links = links_of(self.primal.compiled, dual, given)
        self._compare_optima(dual)
        back_links = links_of(self.dual.compiled, problem, given)
        if links:
            self._probe(links)
        else:
            self._probe_by_guess()
        if not self.slips:
            self._require_an_optimum()
            for link in back_links if self.is_certified else []:
                self._compare_variable(link, either_sign)

    def _require_an_optimum(self) -> None:
        if self.primal.proved and isinstance(self.declared, Formulation):
            # A model can say more, as with the witness of data that is not separable.
            solve(self.declared, time_limit=self.budget.seconds and self.budget.as_limit())
        self.primal.require_an_optimum("the primal")

    def _compare_optima(self, problem: cp.Problem) -> None:
        """CVXPY minimises both, so the dual's minimum is minus the primal's, whichever way each was written."""
        primal = self.primal
        self.dual = dual = answer(problem, primal.solver, self.budget, "the dual")
        sense = primal.compiled.sense
        if dual.compiled.sense == sense:
            self.notes.append(f"Both problems are {'min' if sense > 0 else 'max'}imised, so the dual is read negated.")
        for name, side in (("the primal", primal), ("the dual", dual)):
            if not (side.certificate.optimal or side.proved):
                why = side.why_uncertified(self.budget, name, side.certificate)
                self._leave_open(why[0].upper() + why[1:])
        ours = sense * _minimum(primal)
        theirs = -sense * _minimum(dual) + 0.0
        error = np.inf if primal.proved or dual.proved else np.nan
        allowed = OBJECTIVE_TOLERANCE
        if self.is_certified:
            size = max(primal.found.terms.objective_size, dual.found.terms.objective_size)
            error = abs(ours - theirs) / size
            allowed += self._doubt / size
        if primal.certificate.optimal and dual.proved == "infeasible":
            culprits = constraints_under(dual.compiled, dual.found.pair.z, problem.constraints)
            among = f": no point meets {' and '.join(map(written, culprits))}" if culprits else ""
            self._slip("extra constraint", f"the primal has an optimum, but your dual is infeasible{among}.")
        elif error > allowed and (primal.certificate.optimal or dual.certificate.optimal):
            self._slip("optimum", f"the primal {_outcome(primal, ours)}, but your dual {_outcome(dual, theirs)}.")
        self.matches.append(Match("objective", ours, theirs, error, OBJECTIVE_TOLERANCE))

    @property
    def _doubt(self) -> float:
        return doubt_of(self.primal.certificate) + doubt_of(self.dual.certificate)

    def _probe(self, links: list[Link]) -> None:
        if self.primal.proved or self.dual.proved == "infeasible" or not self.primal.found.pair.is_finite:
            return
        found = Survey(links, self.primal, self.dual, self.budget, is_wrong=bool(self.slips))
        self.slips[:0] = found.slips.values()
        error = max((probe.error for probe in found.probes), default=np.nan)
        self.matches.append(Match("probes of the Lagrangian", np.nan, np.nan, error, OBJECTIVE_TOLERANCE))
        self.notes += found.notes()
        if found.doubt and not found.slips:
            self._leave_open(found.doubt)
        self._compare_multipliers(found.prober.links)

    def _probe_by_guess(self) -> None:
        """Link each constraint to a variable whose optimal value is a multiplier for it. A slip is then no verdict."""
        links: list[Link] = []
        for link in islice(self._guesses(links), MOST_GUESSES if self.is_certified and not self.slips else 0):
            with suppress(UnsettledError):
                if self._is_multiplier(self.primal, link, link.value(self.dual.final), either_sign=True):
                    links.append(link)
        if not links:
            self.notes.append(
                "Only the optima were compared, and a wrong dual can have the right optimum. "
                "Give multipliers={constraint: its multiplier} to have the dual probed, and any slip named."
            )
            return
        taken = "; ".join(f"{link.name} for that of {written(link.place.constraint)}" for link in links)
        self.notes.append(f"No multipliers were given, so by their optimal values we took {taken}.")
        self._probe(links)
        for slip in self.slips:
            self._leave_open(f"If so, {slip.message} Give multipliers to settle it.")
        self.slips.clear()

    def _guesses(self, taken: list[Link]) -> Iterator[Link]:
        """Each constraint with each variable of its shape that is not 0, unless either is `taken` by then."""
        for place, variable in product(
            placements(self.primal.compiled).values(), self.dual.compiled.problem.variables()
        ):
            link = Link(place, [variable])
            is_open = not any(other.place is place or other.parts[0] is variable for other in taken)
            if is_open and [variable.shape] == place.shapes and link.value(self.dual.final).any():
                yield link

    def _compare_multipliers(self, links: list[Link]) -> None:
        """Each entry is judged on its own scale. Equal optima make a right dual's different multipliers optimal too."""
        z = self.primal.found.pair.z
        for link in links if self.is_certified else []:
            ours = link.place.from_z @ z
            theirs = link.place.from_z @ (link.place.to_z @ link.value(self.dual.final))
            match = _vector_match(link.name, ours, theirs, typical_size(z))
            if match.ok or self.slips:
                self.matches.append(match)
            else:
                self.notes.append(f"{link.name} differs from the primal's multiplier, which is not unique.")
            factor = common_factor(theirs, ours, SAME_FACTOR * np.abs(theirs).max())
            if factor and self.slips and not match.ok and np.count_nonzero(ours) > 1:
                self.notes.append(f"At the optimum, {link.name} is {factor:.5g} times the primal's multiplier.")

    def _compare_variable(self, link: Link, either_sign: bool) -> None:
        """A link the other way: a dual constraint's multiplier is a variable of the primal, as Σαy = 0 has b."""
        ours = link.value(self.primal.final)
        theirs = link.place.from_z @ self.dual.found.pair.z
        where = written(link.place.constraint)
        if either_sign and is_equation(self.dual.compiled, link) and ours @ theirs < 0:
            theirs = -theirs
            self.notes.append(f"The dual's multiplier of {where} was read as minus {link.name}.")
        match = _vector_match(link.name, ours, theirs, typical_size(self.primal.found.pair.x))
        try:
            if not match.ok:
                if self._is_multiplier(self.dual, link, ours, either_sign):
                    self.notes.append(f"{link.name} differs from the dual's multiplier, which is not unique.")
                    return
                values = f"{match.primal:.6g} in the primal, but {match.dual:.6g}"
                self._slip("multiplier", f"{link.name} is {values} by {where} in the dual.")
        except UnsettledError:
            self._leave_open(f"{link.name} differs from the dual's multiplier, and may or may not be unique.")
        self.matches.append(match)

    def _is_multiplier(self, solved: ConicAnswer, link: Link, value: Floats, either_sign: bool) -> bool:
        """Whether pricing one constraint at this value, instead of enforcing it, leaves the optimum as it is."""
        program = solved.compiled.program
        pair = solved.found.pair
        if either_sign and is_equation(solved.compiled, link) and self._is_multiplier(solved, link, -value, False):
            return True
        if _vector_match("", link.place.from_z @ pair.z, value, 0.0).ok:
            return True
        lagrangian = Lagrangian(program, np.isin(np.arange(len(program.b)), link.place.rows))
        z = (link.place.to_z @ value)[link.place.rows]
        if not np.allclose(lagrangian.priced.cones.project_dual(z), z, 0, OBJECTIVE_TOLERANCE * np.abs(z).max()):
            return False
        size = solved.found.terms.objective_size
        minimum = Certified(self.budget).minimum(lagrangian.at(z), typical_size(pair.x), size)
        return bool(_minimum(solved) - minimum.value <= OBJECTIVE_TOLERANCE * size + minimum.doubt + self._doubt)

    def compare_values(self, name: str, ours: Floats, theirs: Floats, terms: Floats, unit: float) -> None:
        """Values in which the objective is strongly convex, so that their doubt is about the root of its own.

        `terms` is the size of what was summed in each, which sets its rounding.
        """
        self.matches.append(match := _vector_match(name, ours, theirs, unit))
        sure = np.where(np.abs(ours - theirs) > SAFETY * ROUNDING * terms, theirs, ours)
        allowed = (
            SOLUTION_TOLERANCE + np.sqrt(self._doubt / self.primal.found.terms.objective_size) / SOLUTION_TOLERANCE
        )
        if _vector_match(name, ours, sure, unit).error > allowed and not self.slips:
            message = f"{name} is {match.primal:.6g} at one row by the primal, but {match.dual:.6g} by the dual."
            self._slip("multiplier", message)

    def _slip(self, kind: SlipKind, message: str) -> None:
        self.slips.append(Slip(kind, message))

    def _leave_open(self, why: str) -> None:
        self.notes.append(why)
        self.is_settled = False

    def report(self, subject: str) -> DualCheck:
        is_agreed = self.is_settled and all(match.ok for match in self.matches)
        verdict: Verdict = "disagree" if self.slips else "agree" if is_agreed else "inconclusive"
        primal: Solution | PlainSolution = plain_solution(self.primal)
        if isinstance(self.declared, Formulation) and self.primal.certificate.optimal:
            # Where it can be, the answer is read as its model's, which also brings the kernel's assumptions.
            with suppress(InputError):
                primal = solution_of(self.declared, self.primal, self.budget)
        notes = (*(f"Slip: {slip.message}" for slip in self.slips), *self.notes)
        dual = plain_solution(self.dual)
        return DualCheck(verdict, primal.solver, subject, primal, dual, tuple(self.matches), tuple(self.slips), notes)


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
