"""The argument for a formulation as it was written, put into words from the steps that `dualize` took."""

from collections.abc import Iterable

import cvxpy as cp
import numpy as np
from cvxpy.constraints import Equality, Inequality

from svmqp.cones.expressions import parts_of
from svmqp.duality.algebra import Sum
from svmqp.duality.dual import LagrangeDual
from svmqp.duality.kernel_form import KernelForm, Obstacle, kernel_form
from svmqp.duality.letters import Letters, kind
from svmqp.duality.naming import letters_of
from svmqp.duality.notation import LATEX
from svmqp.duality.printing import Printer
from svmqp.duality.stacking import Stacking
from svmqp.duality.steps import Condition, Multiplier
from svmqp.kernels import Kernel, Linear
from svmqp.pipeline import solve
from svmqp.teaching import notation
from svmqp.teaching.argument.optimality import constraints_of, domains_of, is_affine, offset_rules, slater_point
from svmqp.teaching.blocks import Math, Paragraph, Text, Verbatim
from svmqp.teaching.handout import Columns, Handout
from svmqp.teaching.worked.example import MOST_ROWS

# The atoms' conjugates, for a weight t > 0. Any other atom is shown the first.
_IDENTITIES = {
    r"t \, h(u) &= \sup_{z} \; \bigl(\langle z, u \rangle - t \, h^*(z / t)\bigr)": (),
    r"t \max(u, 0) &= \max_{0 \le z \le t} \; z u": ("maximum", "minimum"),
    r"t \lvert u \rvert &= \max_{\lvert z \rvert \le t} \; z u": ("abs",),
    r"t \lVert u \rVert_1 &= \max_{\lVert z \rVert_\infty \le t} \; \langle z, u \rangle": ("norm1",),
    r"t \lVert u \rVert_\infty &= \max_{\lVert z \rVert_1 \le t} \; \langle z, u \rangle": ("norm_inf",),
    r"t \lVert u \rVert_p &= \max_{\lVert z \rVert_q \le t} \; \langle z, u \rangle, \quad 1/p + 1/q = 1": ("pnorm",),
    r"t \, u^2 &= \max_{z} \; \bigl(z u - z^2 / (4 t)\bigr)": ("quad_over_lin", "square"),
    r"t \, u^\top Q u &= \max_{z} \; t \, (2 z^\top Q u - z^\top Q z)": ("quadform",),
}
# A solver's answer this far below its largest entry is rounding, and is printed as 0.
_NOISE = 1e-12


class _Printer(Printer):
    """Its formulas have no English in them."""

    def __init__(self, letters: Letters) -> None:
        super().__init__(letters, LATEX)
        self.form = lambda *form: (
            LATEX.form(*form).replace(r" \quad \text{for all }", r", \quad \forall ").replace(r"\text{all }", r"\forall ")
        )

    def program(self, problem: cp.Problem) -> list[str]:
        letters = r",\, ".join(map(self.symbol, problem.variables()))
        labels = {"minimise": rf"\min_{{{letters}}}", "maximise": rf"\max_{{{letters}}}", "subject to": r"\text{s.t.}"}
        return [(rf"{labels[label]} \quad " if label else "") + f"& {line}" for label, line in self.rows(problem)]

    def equation(self, left: str, right: cp.Expression) -> list[str]:
        first, *rest = self.lines(right)
        return [f"{left} &= {first}", *_aligned(rest)]


class WrittenArgument:
    """The sections of one page. `kernel` is that of the model, whose formulation is then written in its features."""

    def __init__(self, page: Handout, dual: LagrangeDual, kernel: Kernel) -> None:
        self.page = page
        self.dual = dual
        self.kernel = kernel
        self.steps = steps = dual._steps
        self.primal = Stacking(dual._primal, letters_of(dual._names)).problem
        self.sign = 1 if isinstance(self.primal.objective, cp.Minimize) else -1
        # They get a prime if the user has a matrix of that name.
        functions = [cp.Parameter(name=name) for name in "LD"]
        variables = [each.variable for each in (*steps.multipliers, *steps.conditions)]
        self.show = _Printer(Letters(dual._names, self.primal, dual.cvxpy, variables, functions))
        self.L, self.D = map(self.show.symbol, functions)
        self.priced = [each for each in steps.multipliers if _is_priced(each)]

    def write(self, *, general: bool, example: bool) -> None:
        page = self.page
        if general:
            page.write("general.heading")
        page.write("written.primal", primal=self.show.program(self.primal))
        if not isinstance(self.kernel, Linear):
            page.write("written.features", kernel=Verbatim(repr(self.kernel)))
        place = len(page.blocks)
        if general:
            self._lagrangian()
            self._dual_function()
        page.write("written.dual" if general else "written.stated", dual=self.show.program(self.dual.cvxpy))
        if general:
            self._strong_duality()
            self._kkt()
            self._recovery()
            self._kernels()
        if example:
            self._numbers()
        # Only now is it known which letters need explaining.
        notes = [
            page.phrase(f"legend.{sentence}", **dict(zip("abc", formulas, strict=False)))
            for sentence, *formulas in self.show.notes()
        ]
        if notes:
            page.blocks.insert(place, Paragraph(page.phrase("written.legend", notes=page.clauses(*notes))))

    def _listing(self, formulas: Iterable[str]) -> Text:
        return self.page.listing(map(Math, formulas))

    def _table(self, multipliers: list[Multiplier], heading: str) -> Columns:
        show = self.show
        phrase = self.page.phrase
        sources = (each.source for each in multipliers)
        return {
            phrase(heading): [(show.constraint if isinstance(e, cp.Constraint) else show.expression)(e) for e in sources],
            phrase("written.multiplier"): [show.expression(each.variable) for each in multipliers],
            phrase("written.range"): [
                self._listing(show.constraints(each.domain)) if each.domain else phrase("written.free")
                for each in multipliers
            ],
        }

    def _lagrangian(self) -> None:
        page = self.page
        steps = self.steps
        page.write("written.lagrangian")
        if self.sign < 0:
            page.write("written.maximised")
        terms = [each for each in steps.multipliers if each not in self.priced]
        ordinary = sum(map(_product, self.priced), self.sign * self.primal.objective.expr)
        if self.priced:
            ordinary = self.show.equation(self.L + "_0" * bool(terms), ordinary)
            page.write("written.priced", table=self._table(self.priced, "written.constraint"), lagrangian=ordinary)
        if replaced := [each for each in terms if each.origin != "rewriting"]:
            atoms = (part for each in replaced for part in parts_of(each.source) if _is_curved(part, each.inner))
            lines = {_identity(atom) for atom in atoms}
            identities = [line for line in _IDENTITIES if line in lines] or [next(iter(_IDENTITIES))]
            page.write("written.terms", identities=identities, table=self._table(replaced, "written.term"))
        if any(each.origin != "rewriting" and isinstance(each.source, cp.Constraint) for each in terms):
            page.write("written.ball")
        if rewritten := [each for each in terms if each.origin == "rewriting"]:
            page.write("written.rewritten", table=self._table(rewritten, "written.constraint"))
        squares = [_square(each) for each in steps.conditions if each.curvature is not None]
        linear = [_inner(each.slope, each.variable) for each in steps.conditions]
        grouped = self.show.equation(self.L, sum([*squares, *linear, steps.constant]))
        page.write("written.weak", grouped=grouped, L=self.L, D=self.D)

    def _dual_function(self) -> None:
        conditions = self.steps.conditions
        self.page.write("written.minimising", L=self.L, D=self.D)
        for each in sorted(conditions, key=lambda each: each.curvature is None):
            self._condition(each)
        curved = [each for each in conditions if each.curvature is not None]
        lines = self.show.equation(self.D, self.sign * self.dual.cvxpy.objective.expr)
        if curved and all(each.value is not None for each in curved):
            lines[0] = lines[0].removeprefix(self.D)
            lines[:0] = self.show.equation(self.D, self.steps.constant - sum(map(_square, curved)))
        self.page.write("written.substitution", substitution=lines)

    def _condition(self, condition: Condition) -> None:
        show = self.show
        x = condition.variable
        words = {"x": show.expression(x), "L": self.L, "D": self.D, "condition": self._stationary(condition)}
        constraints = _aligned(show.constraints(condition.constraints))
        solved = [(z, value) for z, value in condition.solved if Sum.of(value)]
        for z, value in condition.solved:
            if not Sum.of(value):
                self.page.write("written.idle", z=show.expression(z), **words)
        if condition.curvature is not None:
            t = show.expression(condition.curvature)
            if condition.value is not None:
                words["condition"] += r" \quad \Longrightarrow \quad " + show.relation(x, "=", condition.value)
            is_strict = x in self.dual.recovery and not condition.constraints
            self.page.write("written.substituted" if is_strict else "written.degenerate", t=t, **words)
        else:
            self.page.write("written.linear", **words)
        if solved:
            equations = self._listing(show.relation(z, "=", value) for z, value in solved)
            self.page.write("written.eliminates" if condition.value is None else "written.represents", solved=equations)
        if constraints:
            self.page.write("written.leaves" if solved else "written.becomes", constraints=constraints)

    def _stationary(self, condition: Condition) -> str:
        x = condition.variable
        gradient = Sum.of(condition.slope)
        if condition.curvature is not None:
            gradient = Sum.of(2 * cp.multiply(condition.curvature, x)) + gradient
        derivative = rf"\frac{{\partial {self.L}}}{{\partial {self.show.expression(x)}}}"
        return f"{derivative} = {self.show.expression(gradient.expression())} = 0"

    def _strong_duality(self) -> None:
        if self.sign < 0:
            self.page.write("written.restored")
        constraints = constraints_of(self.primal)
        is_finite = not domains_of(self.primal)
        if is_finite and not constraints:
            reason = self.page.phrase("written.unconstrained")
        elif point := slater_point(self.primal):
            values = (notation.tex(self.show.expression(x), "=", value) for x, value in point.items())
            reason = self.page.phrase("written.witness", point=self._listing(values))
        else:
            is_polyhedral = is_finite and all(map(is_affine, constraints))
            reason = self.page.phrase("written.if_feasible" if is_polyhedral else "written.if_strict")
        self.page.write("written.strong", reason=reason)

    def _kkt(self) -> None:
        show = self.show
        products: dict[cp.Constraint, cp.Expression] = {}
        for each in self.priced:
            if isinstance(each.source, Inequality):
                products[each.source] = cp.multiply(each.variable, each.inner)
            elif not isinstance(each.source, Equality):
                products[each.source] = products.get(each.source, 0) + _product(each)
        parts = {
            "stationarity": list(map(self._stationary, self.steps.conditions)),
            "primal_feasibility": [line for _, line in show.rows(self.primal)][len(show.lines(self.primal.objective.expr)) :],
            "dual_feasibility": show.constraints([limit for each in self.steps.multipliers for limit in each.domain]),
            "complementarity": [show.relation(product, "=", 0) for product in products.values()],
        }
        self.page.write("written.kkt")
        for name, lines in parts.items():
            if lines:
                self.page.write(f"written.{name}", lines=_aligned(lines))
        if len(self.priced) < len(self.steps.multipliers):
            self.page.write("written.attained", L=self.L)

    def _recovery(self) -> None:
        page = self.page
        show = self.show
        dual = self.dual
        page.write("written.recovery")
        if dual.recovery:
            formulas = [show.relation(x, "=", value) for x, value in dual.recovery.items()]
            page.write("written.formulas", formulas=_aligned(formulas))
        for rule in offset_rules(self.steps):
            strict = (line.partition(r", \quad")[0] for line in show.constraints(rule.strict))
            where = self._listing(line.replace(r"\le ", "< ").replace(r"\ge ", "> ") for line in strict)
            zeros = [f"{show.expression(slack)} = 0" for slack in rule.slacks]
            equation = r", \qquad ".join([*zeros, f"{show.expression(rule.left)} = {show.expression(rule.right)}"])
            key = "written.tight" if rule.strict else "written.always_tight"
            page.write(key, x=show.symbol(rule.unknown), where=where, equation=equation)
        if others := [x for x in self.primal.variables() if x not in dual.recovery]:
            page.write("written.open", variables=self._listing(map(show.symbol, others)))
            prices = (
                page.phrase("written.price", x=show.expression(x / factor), constraint=show.constraint(constraint))
                for x, (constraint, factor) in dual._prices.items()
                if x in set(others)
            )
            if listed := page.clauses(*prices):
                page.write("written.prices", prices=listed)

    def _kernels(self) -> None:
        show = self.show
        form = kernel_form(self.dual.cvxpy, self.primal, self.dual.recovery, show.letters)
        if isinstance(form, Obstacle):
            part = (show.constraint if isinstance(form.part, cp.Constraint) else show.expression)(form.part)
            self.page.write("written.no_kernel", part=part)
            if form.unnamed is not None:
                self.page.write("written.unnamed", matrix=show.symbol(form.unnamed))
        elif isinstance(form, KernelForm):
            self.page.write("written.kernel")
            if lines := [show.relation(z, "=", e) for z, e in form.combinations.items()]:
                self.page.write("written.combinations", combinations=_aligned(lines))
            self.page.write("written.kernel_dual", K=show.kernel, kernel_dual=show.program(form.problem))
            if lines := [show.relation(plain, "=", expanded) for plain, expanded, _ in form.functions]:
                self.page.write("written.functions", functions=_aligned(lines))

    def _numbers(self) -> None:
        """The two problems are solved apart, so that equal objectives are a check of the derivation."""
        lines = {}
        for name, problem in {"primal": self.primal, "dual": self.dual.cvxpy}.items():
            solution = solve(problem)
            values = {x: solution.value(x) for x in problem.variables()}
            noise = _NOISE * max((abs(value).max() for value in values.values()), default=0)
            lines[name] = [notation.tex(f"{name[0]}^* &=", solution.objective)]
            for x, value in values.items():
                entries = list(np.where(abs(value) > noise, value, 0).ravel()[:MOST_ROWS])
                lines[name] += notation.listed(self.show.symbol(x), entries + [r"\dots"] * (x.size > MOST_ROWS))
        self.page.write("written.numbers", **lines, digits=notation.DECIMAL_DIGITS, shown=MOST_ROWS)


def _is_priced(multiplier: Multiplier) -> bool:
    """Whether it is the ordinary multiplier of one of the user's constraints."""
    return multiplier.origin != "rewriting" and isinstance(multiplier.source, cp.Constraint) and multiplier.cost is None


def _is_curved(part: cp.Expression, inner: cp.Expression) -> bool:
    """Whether it is one of the atoms that a multiplier of `inner` replaces."""
    is_atom = isinstance(part, cp.atoms.atom.Atom) and not part.is_atom_affine() and not part.is_constant()
    return is_atom and all(part is not inside for inside in parts_of(inner))


def _identity(atom: cp.Expression) -> str:
    name = "square" if kind(atom) == "power" and atom.p.value == 2 else kind(atom)
    return next((line for line, names in _IDENTITIES.items() if name in names), next(iter(_IDENTITIES)))


def _inner(u: cp.Expression, v: cp.Expression) -> cp.Expression:
    return cp.sum(cp.multiply(u, v))


def _product(multiplier: Multiplier) -> cp.Expression:
    return _inner(multiplier.variable, multiplier.inner)


def _square(condition: Condition) -> cp.Expression:
    t = condition.curvature
    x = condition.variable
    return _inner(t, cp.square(x)) if t.shape else t * cp.sum_squares(x)


def _aligned(lines: Iterable[str]) -> list[str]:
    return [f"& {line}" for line in lines]
