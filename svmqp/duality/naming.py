"""The names of a dual's variables: the user's letters, and otherwise the textbook's."""

from __future__ import annotations

from collections.abc import Mapping
from itertools import count
from typing import TYPE_CHECKING

import cvxpy as cp

from svmqp.duality.algebra import has_data
from svmqp.duality.elimination import Elimination, is_copy_of
from svmqp.duality.steps import Multiplier

if TYPE_CHECKING:
    from svmqp.cones.expressions import Part


def letters_of(names: Mapping[str, object]) -> dict[Part, str]:
    """The letter of each constraint and term. A list of them, as from a loop, shares one."""
    return {
        part: letter
        for letter, named in names.items()
        for part in (named if isinstance(named, list | tuple) else [named])
        if isinstance(part, cp.Constraint) or (isinstance(part, cp.Expression) and not part.is_affine())
    }


def name_multipliers(
    result: Elimination, found: Mapping[Part, cp.Expression], primal: cp.Problem, names: Mapping[str, object]
) -> None:
    multipliers = result.steps.multipliers
    by_source = {each.source: each.variable for each in reversed(multipliers)}
    given = {}
    for part, letter in letters_of(names).items():
        z = found.get(part)
        variables = (z[0] if isinstance(z, list) else z).variables() if z is not None else []
        if part in by_source or len(variables) == 1:
            given[by_source[part] if part in by_source else variables[0]] = letter
    leaves = (*primal.variables(), *primal.parameters(), *primal.constants())
    taken = {*names, *(leaf._name for leaf in leaves)} - set(given.values())
    counters = {}
    margins = sorted(
        (each for each in multipliers if has_data(each.inner) and each.origin != "rewriting" and not is_copy_of(each)),
        key=lambda each: (each.variable in result.values, each.variable.size == 1, not _is_signed(each)),
    )
    defaults = {each.variable: "alpha" for each in margins[:1]}
    if len(margins) > 1 and _is_signed(margins[1]) and margins[1].variable.shape == margins[0].variable.shape:
        defaults[margins[1].variable] = f"{given.get(margins[0].variable, 'alpha')}_star"
    # Those that the user named choose first, and then those that stay in the dual.
    for each in sorted(multipliers, key=lambda each: (each.variable not in given, each.variable in result.values)):
        z = each.variable
        if z not in given and isinstance(copied := is_copy_of(each), cp.Variable) and copied not in result.recovery:
            z._name = copied.name()
            continue
        letter = name = given.get(z) or defaults.get(z) or _letter(each)
        while name in taken:
            name = f"{letter}_{next(counters.setdefault(letter, count(2)))}"
        taken.add(name)
        z._name = name


def _is_signed(multiplier: Multiplier) -> bool:
    return any(limit.args[-1] is multiplier.variable for limit in multiplier.domain[:1])


def _letter(multiplier: Multiplier) -> str:
    if multiplier.origin == "term":
        return "z"
    if not multiplier.domain:
        return "nu"
    return "lambda" if has_data(multiplier.inner) or len(multiplier.inner.variables()) > 1 else "mu"
