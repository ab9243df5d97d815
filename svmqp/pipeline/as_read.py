"""Solving a formulation on the engines, where its dual is a standard dual.

The reading is not trusted. An answer counts only if the user's own constraints hold at it, their objective has the
certified value there, and so has the dual at the multipliers.
"""

from __future__ import annotations

from collections.abc import Callable
from contextlib import suppress
from dataclasses import replace
from functools import partial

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
from svmqp.gram.rows import stacked
from svmqp.inputs import Floats
from svmqp.kernels import Linear
from svmqp.pipeline.extended import declared_kind, require_readable
from svmqp.pipeline.extended_solution import ExtendedSolution, _coefficients
from svmqp.pipeline.members import members
from svmqp.pipeline.plain import PlainSolution
from svmqp.pipeline.proving import require_at_most
from svmqp.pipeline.reading import declared_on, read_model
from svmqp.pipeline.solution import Solution
from svmqp.problems import Multiclass, Problem
from svmqp.problems.formulation import Formulation
from svmqp.problems.standard_form import StandardForm
from svmqp.qp.certificate import TOLERANCE, Certificate, Violation
from svmqp.runtime import Budget

# With a kernel, the added points' rows of the Gram matrix are stored, and may have this many entries.
BORDER_ENTRIES = 20_000_000
# An entry of w that is this near a bound, relative to the largest, is on it.
ON_BOUND = 1e-11
# The convex atoms that a piecewise linear-quadratic program is made of.
PIECEWISE = cp.maximum | cp.minimum | cp.abs | cp.norm1 | cp.quad_over_lin | AffAtom

Declared = Problem | Formulation | cp.Problem


def solve_as_read(
    declared: Declared, run: Callable[[StandardForm], Solution], budget: Budget
) -> ExtendedSolution | PlainSolution:
    """A certified optimum, which is also left in the CVXPY variables and constraints. `run` solves a standard dual."""
    route = Route(declared, budget.memory)
    released: set[cp.Constraint] = set()
    while True:
        layout = route.layout(released)
        try:
            found = run(route.standard_form(layout))
        except NotCertifiedError as error:
            raise NotCertifiedError(str(error), route.answer(layout, error.solution), error.cause) from None
        except InputError as error:
            # The rows that it names are the standard dual's.
            raise (
                InputError(f"{route.name} is infeasible: {NO_OPTIMUM['infeasible']}.") if error.rows else error
            ) from None
        # An inequality that was taken as an equation does not bind if its multiplier is negative, as that of ρ ≥ 0.
        idle = {
            source for source, price in _prices(layout, found).items() if isinstance(source, Inequality) and price < 0
        }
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
        return bool(Route(problem, np.inf).layout(set()))
    return False


def _prices(layout: Layout, found: Solution) -> dict[cp.Constraint, float]:
    """The multiplier of each of the dual's sums."""
    offsets = found.problem.standard_offsets(found._offsets.b, found._offsets.width)
    sources = (layout.dual.sources[k] for k in layout.dual.sums.source)
    return dict(zip(sources, np.linalg.solve(layout.directions, offsets[: len(layout.totals)]), strict=True))


class Route:
    """From a declaration to its standard dual, and back. A plain problem has no `model` and no `primal`."""

    def __init__(self, declared: Declared, memory: float) -> None:
        self.declared = self.program = declared
        self.model: Problem | None = None
        self.name = "the problem"
        if isinstance(declared, cp.Problem):
            self.reading = Reading(lagrange_dual(declared, name=self.name))
            return
        is_class = isinstance(declared, Problem)
        self.model = model = declared._within(memory) if is_class else declared.problem
        self.name = f"the {'' if is_class else 'extended ' * declared.is_extended}primal of {type(model).__name__}"
        if isinstance(model, Multiclass) or (declared_kind(model) if is_class else declared.kind) == "dual":
            raise InputError(
                f"the engines read only a primal, with one function f. Use clarabel or osqp for {declared!r}."
            )
        if is_class:
            try:
                self.primal, self.reading = read_model(model)
            except InputError as error:
                raise InputError(
                    f"the engines cannot take {type(model).__name__}: {str(error).rstrip('.')}."
                ) from error
        else:
            require_readable(declared, self.name)
            self.primal = declared
            self.reading = Reading(lagrange_dual(declared.cvxpy, name=self.name), model.features)
        self.program = self.primal.cvxpy

    @property
    def _has_kernel(self) -> bool:
        return self.model is not None and self.model._declared_gram.feature_count == np.inf

    @property
    def _is_on_identity(self) -> bool:
        """Whether the program has the identity for its features, so that its w holds the values of f."""
        return self._has_kernel and isinstance(self.declared, Problem)

    def layout(self, released: set[cp.Constraint]) -> Layout:
        try:
            dual = Separated(self.reading, released)
            if self.model and self.primal.w is not dual.w:
                raise InputError(f"the engines need the variable that {self.name} squares to be the w that it names.")
            is_linear = self.model is None or isinstance(self.model.kernel, Linear)
            if self._has_kernel and dual.rest.nnz:
                dual.express_by_rows(partial(_coefficients, self.reading.features))
            return Layout(dual, self.reading.features if is_linear or dual.rest.nnz else None)
        except MisfitError as error:
            raise InputError(
                f"the engines cannot take {self.name}, as {self._obstacle(*error.args)}. They need a multiple of ‖w‖², "
                "piecewise linear-quadratic losses of single rows, and linear constraints on w; clarabel does not."
            ) from None

    def _obstacle(self, misfit: cp.Expression | cp.Constraint | None) -> str:
        """In the primal's words, what the misfit in its dual comes from."""
        program = self.program
        parts = (part for whole in (program.objective, *program.constraints) for part in parts_of(whole))
        atoms = (part for part in parts if isinstance(part, cp.atoms.atom.Atom) and not part.is_constant())
        curved = (atom for atom in atoms if not isinstance(atom, PIECEWISE) and not atom.is_quadratic())
        recovered = (each for value in self.reading.dual.recovery.values() for each in value.constants())
        if misfit is None or not any(constant.ndim == 2 for constant in recovered):
            return f"its objective {written(program.objective.expr)} has no multiple of ‖w‖²"
        held = set(misfit.variables())
        multipliers = [each for each in self.reading.dual._steps.multipliers if each.variable in held]
        # The one with the fewest entries is what ties the rows together.
        sources = [each.source for each in sorted(multipliers, key=lambda each: -each.variable.size)]
        return f"it has {written(next(curved, sources[-1] if sources else misfit))}"

    def standard_form(self, layout: Layout) -> StandardForm:
        model, features = self.model, self.reading.features
        count, added = features.shape[0], layout.points.shape[0]
        if layout.is_explicit:
            points = {"X": stacked(features, layout.points), "kernel": Linear()}
        else:
            require_at_most("a kernel with constraints on f", count * added, BORDER_ENTRIES, "added kernel values")
            points = {"X": model.X, "kernel": model.kernel, "_combinations": layout.points.toarray()}
        signs = getattr(model, "signs", None)
        factors = np.ones(count + added)
        factors[layout.point_of[layout.leaders]] = abs(layout.factors[layout.leaders])
        form = StandardForm._of(
            **points,
            sample_weight=np.ones(count + added),
            coef_factor=layout.dual.divisor * factors,
            _title="a CVXPY problem" if model is None else repr(self.declared),
            _training_rows=count,
            _signs=None if signs is None else np.append(signs, np.ones(added)).astype(int),
            _variables=layout.places,
            _table=layout.table,
            _totals=np.array(layout.totals),
            _constant=layout.constant,
            _divisor=layout.dual.divisor,
            _sense=-1 if isinstance(self.program.objective, cp.Maximize) else 1,
        )
        return form if layout.is_explicit else form._remade(_source_gram=form._bordered(model._source_gram))

    def answer(self, layout: Layout, found: Solution) -> ExtendedSolution | PlainSolution:
        """The engines' solution in the user's variables, with a certificate that holds only if those confirm it."""
        form, reading, count = found.problem, self.reading, self.reading.features.shape[0]
        beta = form._variables_of(found._declared_coef) if found._iterate is None else found._iterate.beta
        z = layout.multipliers(form._unscaled(beta))
        values = (found._declared_decision - found._offsets.b)[:count]
        coef, added = np.split(found._declared_coef, [count])
        w = found._declared_w
        if layout.is_explicit:
            w = _on_bounds(w, layout)
        else:
            coef = coef + added @ layout.points
            w = values if self._is_on_identity else w if len(w) else reading.features.T @ coef

        prices = _prices(layout, found) | dict.fromkeys(layout.dual.released, 0.0)
        known = {x: factor * prices[line] for x, (line, factor) in reading.dual._prices.items() if line in prices}
        variables, multipliers = primal_point(self.program, reading, z, known | {layout.dual.w: w})
        raw = found.raw
        run = ConicRun(raw.status, form._sense * raw.objective, {}, {}, raw.iterations, raw.seconds)
        final = replace(run, objective=form._sense * found.objective, variables=variables, multipliers=multipliers)
        self.final = final
        certificate = self._certificate(layout, found, z, values)
        if self.model is None:
            return PlainSolution(final.objective, certificate, found.solver, found.finished_by, run, final, found)

        factor = self.model.coef_factor
        fields = members(self.primal, reading, final, z, factor**2 * found._squared_norm)
        if layout.is_explicit and added[np.diff(layout.points.indptr) > 0].any():
            fields["_lacking"]["dual_coef"] = "w is not a sum of the training rows alone. Use w or decision_function"
        by_row = {name: getattr(raw, name)[:count] / fields["_scale"] for name in ("alpha", "decision", "dual_coef")}
        raw_w = raw.w / fields["_scale"] if isinstance(self.model.kernel, Linear) else None
        return ExtendedSolution(
            **fields,
            problem=self.model,
            certificate=certificate,
            solver=found.solver,
            raw=replace(raw, objective=run.objective, w=raw_w, b=raw.b / fields["_scale"], **by_row),
            finished_by=found.finished_by,
            _declared_w=w[:0] if self._has_kernel else factor * w,
            _function_coef=factor * coef,
            _tolerance=found._tolerance[:count],
            _standard=found,
        )

    def _certificate(self, layout: Layout, found: Solution, z: Floats, values: Floats) -> Certificate:
        certificate = found.certificate
        # The dual's numbers were computed from the user's in float64.
        spare = SAME * (abs(found.objective) + abs(self.reading.constant) + abs(layout.constant))
        w_error = certificate.w_error and certificate.w_error + ON_BOUND * layout.points.shape[0] ** 0.5
        if certificate.optimal and not (size := self._miss(layout, found, z, values)) <= TOLERANCE + certificate.gap:
            certificate = certificate.with_violation(Violation("primal_feasibility", (), size))
            spare = np.inf
            w_error = None
        lower, upper = certificate.dual_objective - spare, certificate.primal_objective + spare
        certificate = replace(certificate, dual_objective=lower, primal_objective=upper, w_error=w_error)
        return certificate if found.problem._sense > 0 else certificate._negated()

    def _miss(self, layout: Layout, found: Solution, z: Floats, values: Floats) -> float:
        """By how much the answer fails the problem as it was written."""
        final, program = self.final, self.program
        if found._rational_terms or not layout.dual.confirms(z, found._squared_norm, found.objective):
            return np.inf
        if not self._is_on_identity:
            return miss(program, final.variables, final.objective)
        # One feature, along w, gives both f and ‖w‖ their true values.
        norm = np.sqrt(found._squared_norm)
        along = declared_on(self.model, values[:, None] / (norm or 1)).cvxpy
        pairs = zip(along.variables(), program.variables(), strict=True)
        point = {ours.id: norm if theirs is layout.dual.w else final.variables[theirs.id] for ours, theirs in pairs}
        return max(miss(program, final.variables), miss(cp.Problem(along.objective), point, final.objective))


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
