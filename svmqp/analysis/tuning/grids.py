"""The values to try, and the cells that they make."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import product
from numbers import Real
from typing import Any

from svmqp.errors import InputError
from svmqp.inputs import as_number

# Without a grid, C takes these values, and γ these multiples of its own.
DEFAULT_C = tuple(4.0**power for power in range(-2, 6))
DEFAULT_GAMMA_FACTORS = tuple(4.0**power for power in range(-3, 3))


@dataclass(frozen=True)
class Grid:
    """Each parameter's values. Names and cells are in the order of scikit-learn's grids, so that ties fall alike."""

    values: dict[str, list[Any]]

    @classmethod
    def of(cls, **given: Any) -> Grid:
        """A parameter that is None is left out, and a single value stands for a list of one."""
        values = {name: _listed(name, given[name]) for name in sorted(given) if given[name] is not None}
        for C in values.get("C", ()):
            as_number(C, "each C", positive=True)
        return cls(values)

    @property
    def cells(self) -> list[dict[str, Any]]:
        return [dict(zip(self.values, cell, strict=True)) for cell in product(*self.values.values())]

    def lines(self, along_C: bool = True) -> list[tuple[dict[str, Any], list[int]]]:
        """The cells that differ only in C: what they share, and their places in `cells` by ascending C.

        The last come first. Grids ascend, large values take longest, and workers end together if those start early.
        """
        cells = self.cells
        if not along_C or "C" not in self.values:
            return [(cell, [place]) for place, cell in enumerate(cells)][::-1]
        lines: dict[tuple[int, ...], list[int]] = {}
        position = list(self.values).index("C")
        for place, key in enumerate(product(*(range(len(values)) for values in self.values.values()))):
            lines.setdefault(key[:position] + key[position + 1 :], []).append(place)
        ordered = (sorted(places, key=lambda place: cells[place]["C"]) for places in reversed(lines.values()))
        return [({name: value for name, value in cells[line[0]].items() if name != "C"}, line) for line in ordered]


def _listed(name: str, given: Any) -> list[Any]:
    is_many = isinstance(given, Iterable) and not isinstance(given, str) and getattr(given, "ndim", 1) > 0
    values = list(given) if is_many else [given]
    if not values:
        raise InputError(f"{name} has no values to try. Give one or more, or leave it out.")
    return [value.item() if isinstance(value, Real) and hasattr(value, "item") else value for value in values]
