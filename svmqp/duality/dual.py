"""The Lagrange dual of a convex CVXPY problem, as a textbook would write it."""

from __future__ import annotations

import re
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from functools import cached_property
from operator import itemgetter
from typing import TYPE_CHECKING

from svmqp.cones.expressions import as_meant, reserve_ids
from svmqp.duality.notation import LATEX, TEXT, with_glyphs
from svmqp.errors import InputError
from svmqp.runtime.saving import public

if TYPE_CHECKING:
    import cvxpy as cp

    from svmqp.cones.expressions import Part
    from svmqp.duality.recovered import Recovered
    from svmqp.duality.steps import Steps
    from svmqp.inputs import Floats


class Multipliers(dict["Part", "cp.Expression"]):
    """By constraint or convex term. A term may come with its sums and factors, as in C * cp.sum(hinge)."""

    __contains__ = Mapping.__contains__
    get = Mapping.get  # type: ignore[assignment]

    def __missing__(self, key: Part) -> cp.Expression:
        from cvxpy.atoms.affine.affine_atom import AffAtom

        varying = [arg for arg in key.args if not arg.is_constant()] if isinstance(key, AffAtom) else []
        if len(varying) != 1:
            raise KeyError("that is no constraint or single convex term of the primal. Pass the very same object.")
        return self[varying[0]]


@public("svmqp")
@dataclass(frozen=True, eq=False, repr=False)
class LagrangeDual:
    """The dual that `dualize` derives. `solve`, `cross_check`, `compare` and `dualize` all accept it.

    It prints the dual, the way back to the primal, and what each multiplier belongs to. If the points enter only
    through their inner products it also prints the kernel form, and otherwise the term that prevents one. Jupyter
    renders the same as mathematics. Positions count from 0, I₊ and I₋ are the rows of the two classes, [i = j] is 1
    if i = j and otherwise 0, and numbers are shown to six digits.

    Attributes
    ----------
    cvxpy
        An ordinary `cvxpy.Problem`, with your parameters still symbolic. It is maximised if the primal is minimised,
        and minimised if that is maximised. A parameter that the dual divides by, as C in `‖α‖²/4C`, breaks CVXPY's
        DPP rules, so its own `solve` warns unless you pass `ignore_dpp=True`. `svmqp.solve` does not.
    multipliers
        Expressions in the dual's variables. `multipliers[constraint]` stands for a primal constraint's `dual_value`,
        such as C − α for ξ ≥ 0. `multipliers[term]` is the multiplier of the expression inside a convex term, such as
        α for `cp.pos(1 - y * f)`. A key must be the very object that is in the primal.

    Examples
    --------
    >>> import svmqp
    >>> primal = svmqp.HardMargin([[3, 3], [4, 3], [1, 1]], [1, 1, -1]).primal()
    >>> dual = svmqp.dualize(primal)
    >>> round(svmqp.solve(dual).objective, 9)
    0.25
    >>> print(dual.multipliers[primal.margin].value.round(9) + 0, dual.recovery[primal.w].value.round(9))
    [0.25 0.   0.25] [0.5 0.5]
    """

    cvxpy: cp.Problem
    multipliers: Mapping[Part, cp.Expression]
    _formulas: Mapping[cp.Variable, cp.Expression] = field(default_factory=dict)
    _primal: cp.Problem | None = None
    _names: Mapping[str, object] = field(default_factory=dict)
    # A primal variable that is the multiplier of a dual constraint, up to this factor.
    _prices: Mapping[cp.Variable, tuple[cp.Constraint, float]] = field(default_factory=dict)
    # For each formula, what `solve` has found where its terms cancel.
    _pinned: dict[cp.Variable, dict[bytes, Floats]] = field(default_factory=dict)

    @cached_property
    def recovery(self) -> Mapping[cp.Variable, Recovered]:
        """`recovery[variable]` is the CVXPY expression for a primal variable's optimal value, if it has a formula.

        Its terms can cancel, as on raw timestamps. `svmqp.solve` then solves the primal too, and the expression has
        that value at the dual's optimum.
        """
        from svmqp.duality.recovered import Recovered

        return {x: Recovered(formula, self._pinned.setdefault(x, {})) for x, formula in self._formulas.items()}

    @cached_property
    def _steps(self) -> Steps:
        """They are not saved, so a loaded dual derives them again."""
        return lagrange_dual(self._primal, self._names)._steps

    def __getstate__(self) -> dict[str, object]:
        state = {name: getattr(self, name) for name in self.__dataclass_fields__}
        # A solved problem holds its solver, which cannot be saved.
        for name in filter(state.get, ("cvxpy", "_primal")):
            state[name] = type(self.cvxpy)(state[name].objective, state[name].constraints)
        return state | {"multipliers": dict(self.multipliers)}

    def __setstate__(self, state: dict[str, cp.Problem]) -> None:
        vars(self).update(vars(LagrangeDual(**state)), multipliers=Multipliers(state["multipliers"]))
        for problem in filter(None, (self.cvxpy, self._primal)):
            reserve_ids(problem)

    def __repr__(self) -> str:
        from svmqp.duality.statement import statement

        return statement(self, TEXT)

    def to_latex(self) -> str:
        """What `print` shows, for a paper.

        Returns
        -------
        str
            An `align*` environment, which needs the packages amsmath and amssymb. It is ASCII, so a character of a
            name that TeX's mathematics lacks, such as a Chinese one, is written as its code point: [U+6743].
        """
        from svmqp.duality.statement import statement

        return re.sub(r"(\\begin|\\end)\{aligned\}", r"\1{align*}", statement(self, LATEX))

    def _repr_latex_(self) -> str:
        """A browser has a glyph for every character."""
        from svmqp.duality.statement import statement

        return f"$${with_glyphs(statement(self, LATEX))}$$"


def _each(function: Callable[[cp.Expression], cp.Expression], z: cp.Expression) -> cp.Expression:
    """The multiplier of a cone or a maximum is a list."""
    return list(map(function, z)) if isinstance(z, list) else function(z)


def lagrange_dual(
    problem: cp.Problem, names: Mapping[str, object] | None = None, name: str = "the primal"
) -> LagrangeDual:
    """`names` gives letters to arrays, and to the multipliers of constraints and terms. `name` is for errors."""
    import cvxpy as cp

    from svmqp.duality.algebra import Sum, reshaped
    from svmqp.duality.elimination import Elimination
    from svmqp.duality.lagrangian import Lagrangian
    from svmqp.duality.letters import require_names
    from svmqp.duality.naming import letters_of, name_multipliers
    from svmqp.duality.stacking import Stacking

    require_names(names)
    names = dict(names or {})
    as_meant(problem, name)
    letters = letters_of(names)
    stacking = Stacking(problem, letters)
    L = Lagrangian(stacking.problem)
    # CVXPY's rules accept a convex value in place of a variable only where less of it is better.
    result = Elimination(L, L.least)
    if L.least and not result.problem.is_dcp():
        result = Elimination(L, {})

    given: dict[cp.Variable, str] = {}
    unsolved = Multipliers(L.found)
    for part, letter in letters.items():
        z = unsolved.get(stacking.places.get(part, [part])[0])
        if z is None:
            raise InputError(
                f"names[{letter!r}] is no constraint or convex term of {name} with a multiplier. "
                "Pass the very same object."
            )
        given |= dict.fromkeys((z[0] if isinstance(z, list) else z).variables()[:1], letter)
    name_multipliers(result, given, problem, names)

    values = result.values | result.recovery
    found = {key: _each(lambda e: Sum.of(e, values).expression(), z) for key, z in L.found.items() if z is not None}
    # The multiplier of a square is known only if its variable is.
    found = {key: z for key, z in found.items() if isinstance(z, list) or L.slopes.keys().isdisjoint(z.variables())}
    stacked = Multipliers(found)
    for old, (new, position) in stacking.places.items():
        if new in found or (position is None and new in stacked):
            z = stacked[new] if position is None else _each(itemgetter(position), stacked[new])
            found[old] = reshaped(z, old.shape) if isinstance(old, cp.Constraint) and position is not None else z
    multipliers = Multipliers(found)
    recovery = {x: Sum.of(x, values).expression() for x in problem.variables() if x in result.recovery}
    dual_problem = result.problem
    if isinstance(problem.objective, cp.Maximize):
        dual_problem = cp.Problem(cp.Minimize((-result.objective).expression()), dual_problem.constraints)
    dual = LagrangeDual(dual_problem, multipliers, recovery, problem, names, result.prices)
    vars(dual)["_steps"] = result.steps
    return dual
