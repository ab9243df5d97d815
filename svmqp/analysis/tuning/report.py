"""What `tune` returns."""

from __future__ import annotations

from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from svmqp.analysis.tuning.grids import Grid
from svmqp.analysis.tuning.series import Fit
from svmqp.errors import InputError
from svmqp.inputs import Floats

if TYPE_CHECKING:
    import pandas as pd


class Scoreboard:
    """Each cell's score on each fold, and what its fits came to. A fold that has no score is NaN."""

    def __init__(self, grid: Grid, folds: int) -> None:
        self.grid, cells = grid, len(grid.cells)
        self.scores, self.errors = np.full((cells, folds), np.nan), [""] * cells
        self.gaps, self.support, self.seconds = np.full(cells, np.nan), np.zeros(cells), np.zeros(cells)

    def record(self, cell: int, fold: int, fits: Sequence[Fit]) -> bool:
        """Count the fits that one score rests on. Says whether all were certified."""
        for fit in fits:
            self.gaps[cell] = np.fmax(self.gaps[cell], fit.gap)
            self.support[cell] += fit.support / self.scores.shape[1]
            self.seconds[cell] += fit.seconds
            if fit.error and not self.errors[cell]:
                self.errors[cell] = f"fold {fold}: {fit.error}"
        return not any(fit.error for fit in fits)

    @property
    def means(self) -> Floats:
        return np.where([bool(error) for error in self.errors], np.nan, self.scores.mean(axis=1))

    @property
    def best(self) -> int:
        """The first cell with the highest mean score."""
        if np.isnan(means := self.means).all():
            reason = next(filter(None, self.errors), "each has a fold whose score is NaN.")
            raise InputError(f"no cell of the grid has a score on every fold. The first fault: {reason}")
        return int(np.nanargmax(means))

    def table(self) -> pd.DataFrame:
        from svmqp.analysis.tables import Table

        table = Table(self.grid.cells).assign(score=self.means, score_std=self.scores.std(axis=1))
        return table.assign(
            rank=table["score"].rank(method="min", ascending=False, na_option="bottom").astype(int),
            certified=[not error for error in self.errors],
            gap=self.gaps,
            support=self.support,
            seconds=self.seconds,
            error=self.errors,
        )
