"""The claim that one problem is another's dual: the links that it rests on, and the parameters that it must follow."""

from __future__ import annotations

from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, TypeAlias

import numpy as np

from svmqp.analysis.crosscheck.links import Key, Multipliers, is_formula, is_selection, listed, replaced
from svmqp.analysis.crosscheck.matching import is_variable, linkable, parts_in, proposed_links, unlinked
from svmqp.analysis.crosscheck.pairing import Pairing
from svmqp.analysis.crosscheck.parameters import varied
from svmqp.analysis.crosscheck.report import DualCheck
from svmqp.analysis.refitting import left_of
from svmqp.cones.answering import ConicAnswer, answer
from svmqp.cones.expressions import parts_of, written
from svmqp.duality.dual import LagrangeDual
from svmqp.errors import InputError
from svmqp.pipeline import solve
from svmqp.pipeline.extended import declaration_of, solution_of
from svmqp.pipeline.plain import PlainSolution, cvxpy_of, dualize, plain_solution
from svmqp.pipeline.solution import Solution
from svmqp.problems import Problem, Regression
from svmqp.problems.formulation import Dual, Formulation, Primal
from svmqp.problems.lineage import has_dual
from svmqp.runtime import Budget

if TYPE_CHECKING:
    import cvxpy as cp

Declared: TypeAlias = "Formulation | LagrangeDual | cp.Problem"
# A dual that the user did not write is probed only at the first points, which are near the optimum.
NEAR_POINTS = 2


def check_declared(
    primal: Declared, solver: str, budget: Budget, dual: Declared | None = None, multipliers: Multipliers | None = None
) -> DualCheck:
    """Without a `dual`, the primal is held against its Lagrange dual."""
    subject = repr(primal) if isinstance(primal, Formulation | LagrangeDual) else "a CVXPY problem"
    cvxpy_of(primal, "cross_check")
    claim = DualClaim(primal, dual or dualize(primal), multipliers or {}, solver, budget, None if dual else NEAR_POINTS)
    return claim.report(claim.checked(), f"{subject} against {'your' if dual else 'its Lagrange'} dual")


def check_model(problem: Problem, solver: str, budget: Budget, has_stock_w: bool) -> DualCheck:
    """A problem's `primal()` against its `dual()`. With `has_stock_w`, the two must also have w = Σαyφ(x)."""
    import cvxpy as cp

    primal, dual = declaration_of(problem, "primal"), declaration_of(problem, "dual")
    links = {}
    if primal.b is not None and dual.balance in set(dual.cvxpy.constraints):
        links[dual.balance] = primal.b
    if has_stock_w and dual._has_row_margins:
        signs = problem._coef_of(np.ones(problem.size)) / problem.coef_factor
        net = dual.alpha if dual.alpha_star is None else dual.alpha - dual.alpha_star
        links[primal.w] = problem.features.T @ cp.multiply(signs, net)
    # The stock rule reads b from the balance's multiplier, so there its sign is not free.
    claim = DualClaim(primal, dual, links, solver, budget, either_sign=not has_stock_w)
    pairing = claim.checked()
    if pairing.slips and not has_dual(problem):
        pairing.notes.append(
            f"{type(problem).__name__} overrides primal() and inherits dual(). If it is meant to be another model, "
            "write its dual(), or cross-check its primal() alone."
        )
    return claim.report(pairing, repr(problem))


@dataclass(frozen=True, eq=False)
class DualClaim:
    """`count` and `either_sign` are as in `Pairing`."""

    primal: Declared
    dual: Declared
    multipliers: Multipliers
    solver: str
    budget: Budget
    count: int | None = None
    either_sign: bool = True

    def checked(self) -> Pairing:
        pairing = self._at_present_values()
        if not pairing.slips:
            if pairing.primal.proved and isinstance(self.primal, Formulation):
                # A model can say more, as with the witness of data that is not separable.
                solve(self.primal, **left_of(self.budget))
            pairing.primal.require_an_optimum("the primal")
        if pairing.right_up_to or not pairing.slips:
            self._vary(pairing)
        return pairing

    def _at_present_values(self) -> Pairing:
        primal = answer(cvxpy_of(self.primal, "cross_check"), self.solver, self.budget, "the primal")
        dual = answer(cvxpy_of(self.dual, "dual="), self.solver, self.budget, "the dual")

        def through(links: Multipliers) -> Pairing:
            return Pairing(primal, dual, links, self.budget, self.count, self.either_sign)

        if isinstance(self.dual, LagrangeDual) and self.dual._primal is primal.compiled.problem:
            return through({**self._known_links(self.dual, primal), **self.dual._formulas, **self.multipliers})
        given = {**self._known_links(self.dual, primal), **self.multipliers}
        priced = {key: given[key] for key in given.keys() - dual.compiled.problem.constraints if not is_formula(key)}
        if not (unlinked(dual, priced) and primal.certificate.optimal and dual.certificate.optimal):
            return through(given)

        derived = dualize(self.primal)
        proposed = proposed_links(derived, primal, dual, priced, self.budget)
        pairing = trial = through({**proposed, **given})
        taken = listed(f"{written(link)} for the multiplier of {written(key)}" for key, link in proposed.items())
        if proposed and trial.is_refuted:
            pairing = through(given)
            if not pairing.is_refuted:
                pairing.right_up_to = trial.right_up_to
                pairing.doubts.append(f"If we take {taken}, {trial.slips[0].message} To settle it, give multipliers.")
        elif proposed:
            pairing.notes.append(f"We took {taken}.")
        left = listed(map(written, unlinked(dual, priced | proposed)))
        if left and priced:
            pairing.notes.append(f"At each probe, the dual was optimised over what is not linked: {left}.")
        elif left:
            pairing.right_up_to = ""
            pairing.doubts.append(
                f"No multiplier was found for {left}, and a wrong dual can have the right optimum. Give "
                "multipliers={constraint or term: its multiplier}. "
                f"The derived dual has one for {listed(map(written, self._known_links(derived, primal)))}."
            )
        return pairing

    def _known_links(self, dual: Declared, solved: ConicAnswer) -> dict[Key, cp.Expression]:
        """The links that need no telling."""
        primal = self.primal
        links = {}
        if isinstance(dual, LagrangeDual):
            # A multiplier that was eliminated is left unpriced, which maximises over it.
            links = {key: link for key, link in dual.multipliers.items() if is_variable(link)}
        elif (
            isinstance(primal, Primal) and isinstance(dual, Dual) and primal._has_row_margins and dual._has_row_margins
        ):
            is_two_sided = isinstance(primal.problem, Regression) and not primal.margin.expr.is_affine()
            if is_two_sided or (primal.margin_star is None) != (dual.alpha_star is None):
                # α − α* alone is the multiplier of neither side of the tube, but of the values Xw in both.
                values = {
                    part for each in primal.cvxpy.constraints for part in parts_of(each) if primal.w in {*part.args}
                }
                is_plain = dual.alpha_star is None and [part.shape for part in values] == [dual.alpha.shape]
                return dict.fromkeys(values, dual.alpha) if is_plain else {}
            links = {primal.margin: dual.alpha, primal.margin_star: dual.alpha_star}
        return {key: links[key] for key in linkable(solved.compiled) if key in links}

    def _vary(self, pairing: Pairing) -> None:
        """Check again at other values of the parameters, where the primal still has an optimum."""
        ours, theirs = (side.compiled.problem.parameters() for side in (pairing.primal, pairing.dual))
        for direction in (-1, 1):
            with varied([*dict.fromkeys(ours + theirs)], direction) as changed, suppress(InputError):
                values = listed(each.name() + (" changed" if each.ndim else f" = {each.value:.4g}") for each in changed)
                again = self._at_present_values() if changed else pairing
                if again.slips or not again.primal.proved:
                    break
        else:
            pairing.doubts.append("The parameters could not be varied: the primal has no optimum near their values.")
            return
        if held := sorted(map(written, {*ours, *theirs} - {*changed})):
            pairing.notes.append(f"Not varied, as labels or a mask, or for their attributes: {listed(held)}.")
        if not changed:
            return
        pairing.matches += [replace(match, quantity=f"{match.quantity}, varied") for match in again.matches]
        pairing.doubts = pairing.doubts or [f"With {values}: {doubt}" for doubt in again.doubts]
        pairing.notes.append(f"The check was repeated with {values}.")
        if not again.right_up_to and (again.slips or again.doubts):
            pairing.right_up_to = ""
        if again.slips and (unshared := sorted(map(written, ({*ours} ^ {*theirs}) & {*changed}))):
            pairing.doubts.append(
                f"Only one of the two problems holds the Parameter {listed(unshared)}, so they match only at the "
                "present values. Use the same Parameter in both, or a number in both."
            )
        elif not pairing.right_up_to:
            pairing.slips += [replace(slip, message=f"with {values}, {slip.message}") for slip in again.slips]

    def report(self, pairing: Pairing, subject: str) -> DualCheck:
        primal: Solution | PlainSolution = plain_solution(pairing.primal)
        if isinstance(self.primal, Formulation) and primal.certificate.optimal:
            # Where it can be, the answer is read as its model's, which also brings the kernel's assumptions.
            with suppress(InputError):
                primal = solution_of(self.primal, pairing.primal, self.budget)
        if pairing.verdict == "agree" and pairing.probes:
            pairing.notes.append(f"The dual passed {pairing.probes} random probes. That is evidence, not proof.")
        if pairing.right_up_to:
            subject += f". The dual is right up to {pairing.right_up_to}"
        notes = (*(f"Slip: {slip.message}" for slip in pairing.slips), *pairing.doubts, *pairing.notes)
        duals: tuple[str, ...] = ()
        # The verdict stands even where the dual cannot be derived or printed.
        with suppress(Exception):
            duals = self._side_by_side(pairing) if pairing.slips and not self.count else ()
        found = tuple(pairing.matches), tuple(pairing.slips), notes, duals
        return DualCheck(pairing.verdict, primal.solver, subject, primal, plain_solution(pairing.dual), *found)

    def _side_by_side(self, pairing: Pairing) -> tuple[str, ...]:
        """The user's dual and the derived one, in the same letters, and what any new letters stand for."""
        import cvxpy as cp

        from svmqp.duality.letters import Letters
        from svmqp.duality.notation import TEXT
        from svmqp.duality.printing import Printer

        derived = dualize(self.primal)
        swap: dict[cp.Variable, cp.Variable] = {}
        for key, link in pairing.given.items():
            pair = [*parts_in(derived.multipliers.get(key)), *parts_in(link)]
            if len(pair) == 2 and all(map(is_selection, pair)):
                (ours,), (theirs,) = (each.variables() for each in pair)
                swap |= {ours: theirs} if ours.shape == theirs.shape else {}
        objective, *constraints = (
            replaced(part, swap) for part in (derived.cvxpy.objective, *derived.cvxpy.constraints)
        )
        duals = pairing.dual.compiled.problem, cp.Problem(objective, constraints)
        printer = Printer(Letters(derived._names, pairing.primal.compiled.problem, *duals), TEXT)
        return *(TEXT.table(printer.rows(dual)) for dual in duals), "\n".join(printer.legend())
