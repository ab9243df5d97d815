"""The argument for a formulation as it was written, put into words from the steps that `dualize` took."""

from collections.abc import Iterable

import cvxpy as cp
import numpy as np
from cvxpy.constraints import Equality, Inequality

from svmqp.duality.algebra import Sum
from svmqp.duality.dual import LagrangeDual
from svmqp.duality.kernel_form import KernelForm, Obstacle, kernel_form
from svmqp.duality.letters import Letters, kind
from svmqp.duality.naming import letters_of
from svmqp.duality.stacking import Stacking
from svmqp.duality.steps import Condition, Multiplier
from svmqp.kernels import Kernel, Linear
from svmqp.pipeline import solve
from svmqp.teaching import notation
from svmqp.teaching.argument.formulas import Formulas, aligned, at_one_entry, identity, inner, square, without_sign
from svmqp.teaching.argument.optimality import offset_rules, slater_limits, slater_point
from svmqp.teaching.blocks import Math, Paragraph, Text
from svmqp.teaching.handout import Columns, Handout
from svmqp.teaching.worked.example import MOST_ROWS

# A solver's answer this far below its largest entry is rounding, and is printed as 0.
_NOISE = 1e-12


class WrittenArgument:
    """The sections of one page. The argument is that for the minimised primal."""

    def __init__(self, page: Handout, dual: LagrangeDual) -> None:
        self.page = page
        self.dual = dual
        self.steps = steps = dual._steps
        self.primal = Stacking(dual._primal, letters_of(dual._names)).problem
        self.is_maximised = isinstance(self.primal.objective, cp.Maximize)
        # They get a prime if the user has a matrix of that name.
        functions = [cp.Parameter(name=name) for name in "LD"]
        conditions = {each.variable: each for each in steps.conditions}
        others = [dual.cvxpy, *conditions, *(each.variable for each in steps.multipliers), *functions]
        self.show = show = Formulas(Letters(dual._names, self.primal, others))
        self.L, self.D = map(show.symbol, functions)
        self.variables = show.ordered(self.primal.variables())
        self.conditions = [conditions[x] for x in show.ordered(conditions)]
        own = [each for each in steps.multipliers if each.origin != "rewriting"]
        # The ordinary multipliers of constraints, and those that come from a term's conjugate.
        self.priced = [each for each in own if isinstance(each.source, cp.Constraint) and each.cost is None]
        self.replaced = [each for each in own if each not in self.priced]
        self.identities = dict(identity(each) for each in self.replaced if isinstance(each.source, cp.Expression))

    def write(self, kernel: Kernel, *, general: bool, example: bool) -> None:
        """`kernel` is that of the model, in whose features the formulation is written."""
        page = self.page
        if general:
            page.write("general.heading")
        page.write("written.primal", primal=self.show.program(self.primal, self.variables))
        if not isinstance(kernel, Linear):
            page.write("written.features", kernel=notation.kernel(kernel))
        place = len(page.blocks)
        if general:
            self._lagrangian()
            self._dual_function()
        dual = self.show.program(self.dual.cvxpy, self.dual.cvxpy.variables())
        page.write("written.dual" if general else "written.stated", dual=dual)
        if general:
            self._strong_duality()
            self._kkt()
            self._recovery()
            self._kernels()
        if example:
            self._numbers()
        # Only now is it known which letters need explaining.
        notes = (
            page.phrase(f"legend.{sentence}", **dict(zip("abc", formulas, strict=False)))
            for sentence, *formulas in self.show.notes()
        )
        if legend := page.clauses(*notes):
            page.blocks.insert(place, Paragraph(page.phrase("written.legend", notes=legend)))

    def _listing(self, formulas: Iterable[str]) -> Text:
        return self.page.listing(Math(at_one_entry(formula)) for formula in formulas)

    def _table(self, multipliers: list[Multiplier], heading: str = "written.constraint") -> Columns:
        show = self.show
        phrase = self.page.phrase
        return {
            phrase(heading): [show.source(each) for each in multipliers],
            phrase("written.multiplier"): [show.symbol(each.variable) for each in multipliers],
            phrase("written.range"): [self._listing(show.constraints(each.domain)) for each in multipliers],
        }

    def _signed(self, problem: cp.Problem) -> cp.Expression:
        return (-Sum.of(problem.objective.expr)).expression() if self.is_maximised else problem.objective.expr

    def _lagrangian(self) -> None:
        page = self.page
        multipliers = self.steps.multipliers
        page.write("written.lagrangian")
        if self.is_maximised:
            page.write("written.maximised")
        if self.priced:
            name = self.L + "_0" * (len(self.priced) < len(multipliers))
            ordinary = sum((inner(each.variable, each.inner) for each in self.priced), self._signed(self.primal))
            page.write("written.priced", table=self._table(self.priced), lagrangian=self.show.equation(name, ordinary))
        if self.identities:
            terms = [each for each in self.replaced if isinstance(each.source, cp.Expression)]
            page.write("written.terms", identities=list(self.identities), table=self._table(terms, "written.term"))
        if balls := [each for each in self.replaced if isinstance(each.source, cp.Constraint)]:
            page.write("written.ball", table=self._table(balls))
        if rewritten := [each for each in multipliers if each.origin == "rewriting"]:
            page.write("written.rewritten", table=self._table(rewritten))
        squares = [square(each) for each in self.conditions if each.curvature is not None]
        linear = [inner(each.variable, each.slope) for each in self.conditions]
        grouped = self.show.equation(self.L, sum([*squares, *linear, self.steps.constant]))
        page.write("written.weak", grouped=grouped, L=self.L, D=self.D)

    def _dual_function(self) -> None:
        for each in self.conditions:
            self._condition(each)
        curved = [each for each in self.conditions if each.curvature is not None]
        lines = self.show.equation(self.D, self._signed(self.dual.cvxpy))
        if curved and all(each.value is not None for each in curved):
            # At its least, t·x² + slope·x is −t·x².
            lines[0] = lines[0].removeprefix(self.D)
            lines[:0] = self.show.equation(self.D, sum((-square(each) for each in curved), self.steps.constant))
        self.page.write("written.substitution", substitution=lines)

    def _condition(self, condition: Condition) -> None:
        write = self.page.write
        show = self.show
        x = condition.variable
        lines = [self._stationary(condition)]
        if condition.curvature is not None and condition.value is not None:
            lines.append(r"\Longrightarrow \quad " + show.part(x == condition.value))
        words = {"x": show.expression(x), "L": self.L, "D": self.D, "condition": aligned(lines)}
        for z, value in condition.solved:
            if not Sum.of(value):
                write("written.idle", z=show.expression(z), **words)
        if condition.curvature is None:
            write("written.linear", **words)
        else:
            is_strict = x in self.dual._formulas and not condition.constraints
            write(
                "written.substituted" if is_strict else "written.degenerate", t=show.part(condition.curvature), **words
            )
        constraints = aligned(show.constraints(condition.constraints))
        if solved := show.equations((z, value) for z, value in condition.solved if Sum.of(value)):
            key = "represents" if condition.value is not None else "leaves" if constraints else "eliminates"
            write(f"written.{key}", solved=self._listing(solved), constraints=constraints)
        elif constraints:
            write("written.becomes", constraints=constraints)

    def _stationary(self, condition: Condition) -> str:
        x = condition.variable
        gradient = Sum.of(condition.slope)
        if condition.curvature is not None:
            gradient = Sum.of(2 * cp.multiply(condition.curvature, x)) + gradient
        # One relation, so that both sides are written by their entries or both whole.
        left, right = self.show.part(x == gradient.expression()).split(" = ", 1)
        slope, *subset = right.split(r", \ ")
        return r", \ ".join([rf"\frac{{\partial {self.L}}}{{\partial {left}}} = {slope} = 0", *subset])

    def _strong_duality(self) -> None:
        phrase = self.page.phrase
        if self.is_maximised:
            self.page.write("written.restored")
        strict, affine = slater_limits(self.primal)
        slacks = [x for x in self.variables if not self.show.letters.has_features(x)]
        if not strict and not affine:
            reason = phrase("written.unconstrained")
        elif point := slater_point(self.variables, slacks, strict, affine):
            values = (notation.tex(self.show.expression(x), "=", value) for x, value in point.items())
            reason = phrase("written.witness", point=self._listing(values))
        else:
            reason = phrase("written.if_strict" if strict else "written.if_feasible")
        self.page.write("written.strong", reason=reason)

    def _kkt(self) -> None:
        show = self.show
        products: dict[cp.Constraint, cp.Expression] = {}
        for each in self.priced:
            if isinstance(each.source, Inequality):
                products[each.source] = cp.multiply(each.variable, without_sign(each.inner))
            elif not isinstance(each.source, Equality):
                products[each.source] = products.get(each.source, 0) + inner(each.variable, each.inner)
        parts = {
            "stationarity": list(map(self._stationary, self.conditions)),
            "primal_feasibility": show.limits(self.primal),
            "dual_feasibility": show.constraints([limit for each in self.steps.multipliers for limit in each.domain]),
            "complementarity": show.equations((product, 0) for product in products.values()),
        }
        self.page.write("written.kkt")
        for name, lines in parts.items():
            if lines:
                self.page.write(f"written.{name}", lines=aligned(lines))
        if len(self.priced) < len(self.steps.multipliers):
            attained = aligned(self.identities.values())
            self.page.write("written.attained" if attained else "written.maximal", L=self.L, attained=attained)

    def _recovery(self) -> None:
        page = self.page
        show = self.show
        recovery = self.dual._formulas
        page.write("written.recovery")
        if recovery:
            page.write("written.formulas", formulas=aligned(show.equations(recovery.items())))
        for rule in offset_rules(self.steps):
            strict = (line.replace(r"\le ", "< ").replace(r"\ge ", "> ") for line in show.constraints(rule.strict))
            # An inequality is always written by its entries.
            solved = at_one_entry(show.relation(rule.left, "<=", rule.right)).replace(r"\le ", "= ")
            equation = r", \qquad ".join([*(f"{show.expression(slack)} = 0" for slack in rule.slacks), solved])
            key = "written.tight" if rule.strict else "written.always_tight"
            page.write(
                key, x=self._listing(map(show.symbol, rule.unknowns)), where=self._listing(strict), equation=equation
            )
        if others := [x for x in self.variables if x not in recovery]:
            prices = ((x, *self.dual._prices[x]) for x in others if x in self.dual._prices)
            listed = page.clauses(
                *(
                    page.phrase("written.price", x=show.part(x / c), constraint=show.part(limit))
                    for x, limit, c in prices
                )
            )
            ending = listed and page.phrase("written.prices", prices=listed)
            page.write("written.open", variables=self._listing(map(show.symbol, others)), prices=ending)

    def _kernels(self) -> None:
        write = self.page.write
        show = self.show
        form = kernel_form(self.dual.cvxpy, self.primal, self.dual._formulas, show.letters)
        if isinstance(form, Obstacle):
            write("written.no_kernel", part=aligned([show.part(form.part)]))
            if form.unnamed is not None:
                write("written.unnamed", matrix=show.symbol(form.unnamed))
        elif isinstance(form, KernelForm):
            write("written.kernel")
            if form.combinations:
                write("written.combinations", combinations=aligned(show.equations(form.combinations.items())))
            leaves = (leaf for x in self.dual.cvxpy.variables() for leaf in form.combinations.get(x, x).variables())
            program = show.program(form.problem, [leaf for leaf in leaves if kind(leaf) == "variable"])
            write(
                "written.kernel_dual",
                matrices=self._listing(map(show.symbol, form.matrices)),
                K=show.kernel,
                kernel_dual=program,
            )
            if form.functions:
                write("written.functions", functions=aligned(show.equations(each[:2] for each in form.functions)))

    def _numbers(self) -> None:
        """The two problems are solved apart, so that equal objectives are a check of the derivation."""
        lines = {}
        for name, problem in {"primal": self.primal, "dual": self.dual.cvxpy}.items():
            solution = solve(problem)
            values = {x: solution.value(x) for x in self.show.ordered(problem.variables())}
            noise = _NOISE * max((abs(value).max() for value in values.values()), default=0)
            lines[name] = [notation.tex(f"{name[0]}^* &=", solution.objective)]
            for x, value in values.items():
                entries = list(np.where(abs(value) > noise, value, 0).ravel()[:MOST_ROWS])
                lines[name] += notation.listed(self.show.symbol(x), entries + [r"\dots"] * (x.size > MOST_ROWS))
        self.page.write("written.numbers", **lines, digits=notation.DECIMAL_DIGITS, shown=MOST_ROWS)
