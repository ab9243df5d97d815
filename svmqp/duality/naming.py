"""The names of a dual's variables: the user's letters, and otherwise the textbook's."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from functools import partial
from itertools import count
from typing import TYPE_CHECKING

import cvxpy as cp
from cvxpy.constraints import Equality

from svmqp.duality.algebra import has_data
from svmqp.duality.elimination import Elimination, is_copy_of
from svmqp.duality.letters import listed
from svmqp.duality.steps import Multiplier

if TYPE_CHECKING:
    from svmqp.cones.expressions import Part


def letters_of(names: Mapping[str, object]) -> dict[Part, str]:
    """The letter of each constraint and term."""
    return {
        part: letter
        for letter, named in names.items()
        for part in listed(named)
        if isinstance(part, cp.Constraint) or (isinstance(part, cp.Expression) and not part.is_affine())
    }


def name_multipliers(
    result: Elimination, given: Mapping[cp.Variable, str], primal: cp.Problem, names: Iterable[str]
) -> None:
    """A name that is taken gets a number. Those that are `given` choose first, and then those that stay in the dual."""
    multipliers = result.steps.multipliers
    leaves = (*primal.variables(), *primal.parameters(), *primal.constants())
    taken = {*names, *(leaf._name for leaf in leaves)} - set(given.values())
    counters: dict[str, Iterator[int]] = defaultdict(partial(count, 2))
    margins = sorted(
        (each.variable for each in multipliers if _is_margin(each)),
        key=lambda z: (z in result.values, z.size == 1, z not in result.nonneg),
    )
    defaults = dict.fromkeys(margins[:1], "alpha")
    has_pair = len(margins) > 1 and margins[1] in result.nonneg and margins[1].shape == margins[0].shape
    if has_pair:
        defaults[margins[1]] = f"{given.get(margins[0], 'alpha')}_star"
    # In Wolfe's dual a copy of the variable stays, under its own name.
    kept = {each.variable for each in result.steps.conditions if each.outcome == "kept"}
    for each in multipliers:
        if (x := is_copy_of(each)) is not None and x in kept:
            defaults[each.variable] = x.name()
            taken.discard(x.name())
    for each in sorted(multipliers, key=lambda each: (each.variable not in given, each.variable in result.values)):
        z = each.variable
        letter = name = given.get(z) or defaults.get(z) or _letter(each)
        if name == "mu" and name in taken and has_pair:
            name = "mu_star"
        while name in taken:
            name = f"{letter}_{next(counters[letter])}"
        taken.add(name)
        z._name = name


def _is_margin(multiplier: Multiplier) -> bool:
    """Whether it prices more than a bound on one variable."""
    inner = multiplier.inner
    return is_copy_of(multiplier) is None and (has_data(inner) or len(inner.variables()) > 1)


def _letter(multiplier: Multiplier) -> str:
    if isinstance(multiplier.source, Equality):
        return "nu"
    # A constraint on a norm leaves the multiplier of what is inside it, which is free.
    if multiplier.origin == "term" or not multiplier.domain:
        return "z"
    return "lambda" if _is_margin(multiplier) else "mu"
