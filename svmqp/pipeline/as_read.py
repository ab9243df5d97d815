"""Solving a formulation on the engines, where its dual is a standard dual.

The reading is not trusted. An answer counts only if the user's own constraints hold at it, their objective has the
certified value there, and so has the dual at the multipliers.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial
from typing import Any

import cvxpy as cp
import numpy as np
from cvxpy.atoms.affine.affine_atom import AffAtom
from cvxpy.constraints import Inequality

from svmqp.cones.answering import NO_OPTIMUM
from svmqp.cones.compiling import ConicRun
from svmqp.cones.expressions import miss, parts_of, written
from svmqp.duality.dual import lagrange_dual
from svmqp.duality.layout import Layout
from svmqp.duality.reading import Reading
from svmqp.duality.recovering import primal_point
from svmqp.duality.separating import SAME, MisfitError, Separated
from svmqp.errors import InputError, NotCertifiedError, SvmqpError
from svmqp.gram.bordered import bordered
from svmqp.gram.operator import ROUNDING
from svmqp.gram.rows import stacked
from svmqp.inputs import Floats
from svmqp.kernels import Linear
from svmqp.pipeline.extended import declared_kind, require_readable
from svmqp.pipeline.extended_solution import ExtendedSolution, _coefficients
from svmqp.pipeline.members import PrimalRows
from svmqp.pipeline.plain import PlainSolution
from svmqp.pipeline.proving import require_at_most
from svmqp.pipeline.reading import declared_on, read_model
from svmqp.pipeline.solution import Solution, form_of
from svmqp.problems import Multiclass, Problem
from svmqp.problems.base import Fields
from svmqp.problems.formulation import Formulation, Primal
from svmqp.problems.standard_form import StandardForm
from svmqp.qp.certificate import TOLERANCE, Certificate, Violation
from svmqp.runtime import Budget

# With a kernel, the added points' rows of the Gram matrix are stored, and may have this many entries.
BORDER_ENTRIES = 20_000_000
# An entry of w that is this near a bound, relative to the largest, is on it.
ON_BOUND = 1e-11
# The convex atoms that a piecewise linear-quadratic program is made of.
PIECEWISE = cp.maximum | cp.minimum | cp.abs | cp.norm1 | cp.quad_over_lin | AffAtom


def solve_as_read(
    declared: Problem | Formulation | cp.Problem, run: Callable[[StandardForm], Solution], budget: Budget
) -> ExtendedSolution | PlainSolution:
    """A certified optimum, which is also left in the CVXPY variables and constraints. `run` solves a standard dual."""
    route = route_of(declared, budget.memory)
    released: set[cp.Constraint] = set()
    while True:
        layout = route.layout(released)
        try:
            found = run(route.standard_form(layout))
        except NotCertifiedError as error:
            raise NotCertifiedError(str(error), route.answer(layout, error.solution), error.cause) from None
        except InputError as error:
            if error.rows:  # they are the standard dual's, and would mislead
                raise InputError(f"{route.name} is infeasible: {NO_OPTIMUM['infeasible']}.") from None
            raise
        # An inequality that was taken as an equation does not bind if its multiplier is negative, as that of ρ ≥ 0.
        idle = {line for line, price in _prices(layout, found).items() if isinstance(line, Inequality) and price < 0}
        if not idle:
            break
        released |= idle
    solution = route.answer(layout, found)
    if not solution.certificate.optimal:
        raise NotCertifiedError(
            f"the engines solved what they read from {route.name}, but as it is written it does not confirm that "
            'answer, which is in error.solution. Use solver="clarabel".',
            solution,
            "rounding",
        )
    route.final._leave_in(route.program)
    return solution


@np.errstate(all="ignore")
def fits_engines(problem: Problem) -> bool:
    with suppress(SvmqpError):
        return bool(route_of(problem, np.inf).layout(set()))
    return False


def route_of(declared: Problem | Formulation | cp.Problem, memory: float) -> Route:
    if not isinstance(declared, Problem | Formulation):
        return Route(declared, Reading(lagrange_dual(declared, name="the problem")))
    model = declared._within(memory) if isinstance(declared, Problem) else declared.problem
    if isinstance(model, Multiclass) or getattr(declared, "kind", declared_kind(model)) == "dual":
        raise InputError(f"the engines read only a primal, with one function f. Use clarabel or osqp for {declared!r}.")
    if isinstance(declared, Primal):
        require_readable(declared, "the primal")
        return ModelRoute(model, declared, Reading(lagrange_dual(declared.cvxpy), model.features))
    try:
        return ModelRoute(model, *read_model(model))
    except InputError as error:
        raise InputError(f"the engines cannot take {type(model).__name__}: {str(error).rstrip('.')}.") from error


def _prices(layout: Layout, found: Solution) -> dict[cp.Constraint, Any]:
    """The multiplier of each of the dual's sums."""
    offsets = found.problem.standard_offsets(found._offsets.b, found._offsets.width)
    sources = (layout.dual.sources[k] for k in layout.dual.sums.source)
    return dict(zip(sources, np.linalg.solve(layout.directions, offsets[: len(layout.totals)]), strict=True))


class Route:
    """From a CVXPY problem to its standard dual, and back."""

    name = "the problem"
    # The latest answer, by CVXPY id and as the dual's z.
    final: ConicRun
    z: Floats

    def __init__(self, program: cp.Problem, reading: Reading) -> None:
        self.program = program
        self.reading = reading
        self.count = reading.features.shape[0]
        self.sense = -1 if isinstance(program.objective, cp.Maximize) else 1

    def layout(self, released: set[cp.Constraint]) -> Layout:
        try:
            return self._laid_out(Separated(self.reading, released))
        except MisfitError as error:
            raise InputError(
                f"the engines cannot take {self.name}, as {self._obstacle(*error.args)}. They need a multiple of ‖w‖², "
                "piecewise linear-quadratic losses of single rows, and linear constraints on w; clarabel does not."
            ) from None

    def _laid_out(self, dual: Separated) -> Layout:
        return Layout(dual, self.reading.features)

    def _obstacle(self, misfit: cp.Expression | cp.Constraint | None) -> str:
        """In the primal's words, what the misfit in its dual comes from."""
        program = self.program
        parts = (part for whole in (program.objective, *program.constraints) for part in parts_of(whole))
        atoms = (part for part in parts if isinstance(part, cp.atoms.atom.Atom) and not part.is_constant())
        curved = (atom for atom in atoms if not isinstance(atom, PIECEWISE) and not atom.is_quadratic())
        recovered = (each for value in self.reading.dual._formulas.values() for each in value.constants())
        if misfit is None or not any(constant.ndim == 2 for constant in recovered):
            return f"its objective {written(program.objective.expr)} has no multiple of ‖w‖²"
        held = set(misfit.variables())
        multipliers = [each for each in self.reading.dual._steps.multipliers if each.variable in held]
        # The one with the fewest entries is what ties the rows together.
        sources = [each.source for each in sorted(multipliers, key=lambda each: -each.variable.size)]
        return f"it has {written(next(curved, sources[-1] if sources else misfit))}"

    def standard_form(self, layout: Layout) -> StandardForm:
        factors = np.ones(self.count + layout.points.shape[0])
        factors[layout.point_of[layout.leaders]] = abs(layout.factors[layout.leaders])
        return StandardForm._of(
            **self._points(layout),
            sample_weight=np.ones(len(factors)),
            coef_factor=layout.dual.divisor * factors,
            _training_rows=self.count,
            _variables=layout.places,
            _table=layout.table,
            _totals=layout.totals,
            _constant=layout.constant,
            _divisor=layout.dual.divisor,
            _sense=self.sense,
        )

    def _points(self, layout: Layout) -> Fields:
        return {"X": stacked(layout.features, layout.points), "kernel": Linear()}

    def _w(self, layout: Layout, found: Solution) -> Floats:
        return _on_bounds(found._declared_w, layout)

    def answer(self, layout: Layout, found: Solution) -> ExtendedSolution | PlainSolution:
        """The engines' solution in the user's variables, with a certificate that holds only if those confirm it."""
        form, raw = form_of(found), found.raw
        beta = form._variables_of(found._declared_coef) if found._iterate is None else found._iterate.beta
        self.z = layout.multipliers(form._unscaled(beta))
        prices = _prices(layout, found) | dict.fromkeys(layout.dual.released, 0.0)
        known: dict[cp.Variable, Any] = {
            x: factor * prices[line] for x, (line, factor) in self.reading.dual._prices.items() if line in prices
        }
        known[layout.dual.w] = self._w(layout, found)[: layout.dual.w.size]
        variables, multipliers = primal_point(self.program, self.reading, self.z, known)
        run = ConicRun(raw.status, self.sense * raw.objective, {}, {}, raw.iterations, raw.seconds)
        self.final = final = replace(
            run, objective=self.sense * found.objective, variables=variables, multipliers=multipliers
        )
        certificate = self._certificate(layout, found)
        return PlainSolution(final.objective, certificate, found.solver, found.finished_by, run, final, found)

    def _certificate(self, layout: Layout, found: Solution) -> Certificate:
        certificate = found.certificate
        # The dual's numbers were computed from the user's in float64.
        spare = SAME * (abs(found.objective) + abs(self.reading.constant) + abs(layout.constant))
        w_error = certificate.w_error and certificate.w_error + ON_BOUND * layout.points.shape[0] ** 0.5
        if w_error and layout.dual.bias:
            w_error *= np.sqrt(found._squared_norm / _squared_norm(layout, found))
        if certificate.optimal:
            is_dual = not found._rational_terms and layout.dual.confirms(self.z, found._squared_norm, found.objective)
            size = self._miss(_squared_norm(layout, found)) if is_dual else np.inf
            if not size <= TOLERANCE + certificate.gap:
                certificate = certificate.with_violation(Violation("primal_feasibility", (), size))
                spare = np.inf
                w_error = None
        lower, upper = certificate.dual_objective - spare, certificate.primal_objective + spare
        certificate = replace(certificate, dual_objective=lower, primal_objective=upper, w_error=w_error)
        return certificate if self.sense > 0 else certificate._negated()

    def _miss(self, squared_norm: float) -> float:
        """By how much the answer fails the problem as it was written."""
        return miss(self.program, self.final.variables, self.final.objective)


class ModelRoute(Route):
    """The same for a model's primal, whose features may stand for a kernel."""

    def __init__(self, model: Problem, primal: Primal, reading: Reading) -> None:
        super().__init__(primal.cvxpy, reading)
        self.model = model
        self.primal = primal
        self.name = f"the {'extended ' * primal.is_extended}primal of {type(model).__name__}"
        self.has_kernel = model._declared_gram.feature_count == np.inf
        # A class with a kernel is declared on the identity, so that its w holds the values of f.
        self.is_on_identity = self.has_kernel and primal.problem is not model

    def _laid_out(self, dual: Separated) -> Layout:
        if self.primal.w is not dual.w:
            raise InputError(f"the engines need the variable that {self.name} squares to be the w that it names.")
        features = self.reading.features
        if self.has_kernel and dual.rest.nnz:
            dual.express_by_rows(partial(_coefficients, features))
        return Layout(dual, features if isinstance(self.model.kernel, Linear) or dual.rest.nnz else None)

    def _points(self, layout: Layout) -> Fields:
        model, added = self.model, layout.points.shape[0]
        signs = np.append(model.signs, np.ones(added)).astype(int) if hasattr(model, "signs") else None
        fields = {"_title": "the extended primal of " * self.primal.is_extended + repr(model), "_signs": signs}
        if layout.is_explicit:
            return fields | super()._points(layout)
        require_at_most("a kernel with constraints on f", self.count * added, BORDER_ENTRIES, "added kernel values")
        A = layout.points.toarray()
        kernel = model.kernel + layout.dual.bias if layout.dual.bias else model.kernel
        gram = bordered(kernel._gram(model.X) if layout.dual.bias else model._source_gram, A)
        return fields | {"X": model.X, "kernel": kernel, "_combinations": A, "_source_gram": gram}

    def _w(self, layout: Layout, found: Solution) -> Floats:
        if layout.is_explicit:
            return super()._w(layout, found)
        if self.is_on_identity:
            b = found._offsets.b + layout.dual.bias * _coef_sum(layout, found)
            return np.where(found._squared_norm, found._declared_decision - b, 0)[: self.count]
        return found._declared_w if len(found._declared_w) else self._coef(layout, found) @ self.reading.features

    def _coef(self, layout: Layout, found: Solution) -> Floats:
        """The coefficients of the training rows in w."""
        coef, added = np.split(found._declared_coef, [self.count])
        if layout.is_explicit and added.any():
            return np.asarray(layout.dual.w_map.rows @ np.append(self.z, 1) * layout.dual.divisor)
        return coef if layout.is_explicit else coef + added @ layout.points

    def answer(self, layout: Layout, found: Solution) -> ExtendedSolution:
        plain = super().answer(layout, found)
        factor, raw = self.model.coef_factor, found.raw
        rows = PrimalRows(self.primal, self.reading, self.final, self.z, ROUNDING)  # z is exactly on its bounds
        fields: Any = rows.fields(factor**2 * _squared_norm(layout, found))
        if not self.has_kernel and (layout.dual.w_map.rest @ np.append(self.z, 1)).any():
            rows.lacking["dual_coef"] = "w is not a sum of the training rows alone. Use w or decision_function"
        scale = rows.scale
        by_row = {name: getattr(raw, name)[: self.count] / scale for name in ("alpha", "decision", "dual_coef")}
        raw_w = (
            raw.w[: layout.dual.w.size] / scale if raw.w is not None and isinstance(self.model.kernel, Linear) else None
        )
        return ExtendedSolution(
            **fields,
            problem=self.model,
            certificate=plain.certificate,
            solver=found.solver,
            raw=replace(raw, objective=plain.raw.objective, w=raw_w, b=raw.b / scale, **by_row),
            finished_by=found.finished_by,
            _declared_w=np.zeros(0) if self.has_kernel else factor * self.final.value(self.primal.w).ravel(),
            _function_coef=factor * self._coef(layout, found),
            _tolerance=found._tolerance[: self.count],
            _standard=found,
        )

    def _miss(self, squared_norm: float) -> float:
        if not self.is_on_identity:
            return super()._miss(squared_norm)
        # One feature, along w, gives both f and ‖w‖ their true values.
        final, w = self.final, self.primal.w
        norm = np.sqrt(squared_norm)
        along = declared_on(self.model, final.value(w).reshape(-1, 1) / (norm or 1)).cvxpy
        pairs = zip(along.variables(), self.program.variables(), strict=True)
        point = {ours.id: norm if theirs is w else final.value(theirs) for ours, theirs in pairs}
        return max(miss(self.program, final.variables), miss(cp.Problem(along.objective), point, final.objective))


def _coef_sum(layout: Layout, found: Solution) -> float:
    """The sum of the training rows' coefficients in w, where b is the weight of a constant feature."""
    if layout.is_explicit:
        return float(found._declared_w[-1] / layout.dual.bias**0.5)
    return float(found._declared_coef @ np.append(np.ones(layout.points.shape[1]), layout.points.sum(axis=1)))


def _squared_norm(layout: Layout, found: Solution) -> float:
    """‖w‖², without the part that stands for a penalised b."""
    return max(0.0, found._squared_norm - (layout.dual.bias and layout.dual.bias * _coef_sum(layout, found) ** 2))


def _on_bounds(w: Floats, layout: Layout) -> Floats:
    """An entry that a sign constraint or the 1-norm holds at 0 is exactly 0, and likewise at any other bound."""
    points, _, groups = layout.places
    place = points - layout.dual.rows.shape[1]
    units = layout.points
    is_bound = (place >= 0) & (groups == len(layout.totals))
    is_bound[is_bound] = np.diff(units.indptr)[place[is_bound]] == 1
    entries = units.indptr[place[is_bound]]
    columns = units.indices[entries]
    bounds = layout.table[2, is_bound] / units.data[entries] + 0.0
    is_near = abs(w[columns] - bounds) <= ON_BOUND * abs(w).max()
    w = w.copy()
    w[columns[is_near]] = bounds[is_near]
    return w
