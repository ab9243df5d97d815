"""The models that charge C for each unit of a row's loss."""

from __future__ import annotations

from abc import abstractmethod
from typing import Any, Self

import numpy as np

from svmqp.errors import InputError
from svmqp.gram.exact import Reader, decimal_fraction
from svmqp.inputs import Array
from svmqp.losses import Loss, Piece
from svmqp.problems.base import Problem
from svmqp.problems.formulation import Dual, Primal
from svmqp.qp.dual import Block, StandardDual


class Penalised(Problem):
    """A model that charges Cᵢ = C · sample_weightᵢ."""

    @property
    def _solving_unit(self) -> float:
        """The standard dual's `unit`."""
        return float(self._unit)

    def in_units(self, cost_scale: float, value_scale: float) -> dict[str, Any]:
        return super().in_units(cost_scale, value_scale) | {"C": self.C * cost_scale}


class LossModel(Penalised):
    """minimise ½‖w‖² + Σ Cᵢ L(uᵢ),  where  uᵢ = sideᵢ · (levelᵢ − f(xᵢ)).

    That is 1 − y·f in classification, and y − f in regression.
    """

    loss: Any = None

    @property
    def loss_function(self) -> Loss:
        """L, however `loss` was given."""
        return self.loss  # type: ignore[no-any-return]

    @property
    @abstractmethod
    def _sides_and_levels(self) -> tuple[Any, Array]: ...

    def _set_loss(self, loss: Any, names: str = "") -> None:
        if not isinstance(loss, Loss):
            raise InputError(
                f"loss must be {names}an object from svmqp.losses, such as losses.Huber(1) with its brackets, "
                f"but it is {loss!r}."
            )
        loss.require_consistent()
        if not loss.pieces:
            raise InputError(
                f"the loss {loss!r} is 0 everywhere, so the data would not matter. Use a positive multiple."
            )
        self._set(loss=loss)

    def argument(self, decision: Array) -> Array:
        """u at each row, given f there."""
        sides, levels = self._sides_and_levels
        return sides * (levels - decision)  # type: ignore[no-any-return]

    def excess(self, decision: Array, width: Any) -> Array:
        u = self.argument(decision)
        return np.max([piece.sign * u - piece.offset for piece in self._pieces], axis=0)  # type: ignore[no-any-return]

    @property
    def _pieces(self) -> Any:
        pieces = self.loss_function.pieces
        if self.X.dtype == object:
            return pieces
        return [Piece(piece.sign, float(piece.offset), float(piece.cap), float(piece.ridge)) for piece in pieces]

    def primal(self) -> Primal:
        """minimise ½‖w‖² + Σ Cᵢ L(uᵢ)  subject to  uᵢ = sideᵢ(levelᵢ − w·φ(xᵢ) − b),  whose multiplier is αᵢ."""
        import cvxpy as cp

        (n, d), (sides, levels) = self.features.shape, self._sides_and_levels
        w, b, u = cp.Variable(d, name="w"), self._declared_b(), cp.Variable(n, name="u")
        margin = cp.multiply(sides, levels - (self.features @ w + b)) == u
        objective = cp.Minimize(cp.sum_squares(w) / 2 + self.costs @ self.loss_function.expression(u))
        return Primal.stock(self, cp.Problem(objective, [margin]), w, b, margin)

    def dual(self) -> Dual:
        """maximise Σ levelᵢβᵢ − ½ βᵀKβ − Σ over pieces and rows of (offset·aᵢ + ridge·aᵢ²/(2Cᵢ)),

        with  βᵢ = sideᵢαᵢ  and  α = Σ sign·a,  subject to  Σβᵢ = 0  and  0 ≤ aᵢ ≤ cap·Cᵢ.
        """
        import cvxpy as cp

        (sides, levels), costs, kept = self._sides_and_levels, self.costs, self.has_weight
        pieces = tuple(cp.Variable(self.size, name=f"a{k + 1}") for k in range(len(self._pieces)))
        alpha = sum(piece.sign * a for piece, a in zip(self._pieces, pieces, strict=True))
        beta, constraints = cp.multiply(sides, alpha), []
        value = levels @ beta - self.geometry.squared_norm(beta) / 2
        for piece, a in zip(self._pieces, pieces, strict=True):
            value -= piece.offset * cp.sum(a)
            if piece.ridge:
                value -= piece.ridge / (2 * np.where(kept, costs, 1)) @ cp.square(a)
            constraints += [a >= 0, a <= piece.cap * costs] if piece.cap < np.inf else [a >= 0, *self._left_out(a)]
        balance = self._declared_balance(cp.sum(beta))
        return Dual.stock(
            self, cp.Problem(cp.Maximize(value), [*balance, *constraints]), alpha, *balance, pieces=pieces
        )

    def _standard_dual(self) -> StandardDual:
        (sides, levels), kept = self._sides_and_levels, self.has_weight
        costs, blocks = self.costs if kept.all() else np.where(kept, self.costs, 1), []
        for kink, low, high, ridge in _ranges(self._pieces):
            lower, upper = (np.where(sides > 0, first, -second) * costs for first, second in ((low, high), (high, low)))
            blocks.append(Block(kept, lower, upper, levels, -sides * kink if kink else 0, ridge and ridge / costs))
        return StandardDual.of(self.gram, blocks, self._balance_totals, self._solving_unit)

    def in_fractions(self, read: Reader = decimal_fraction) -> Self:
        result = super().in_fractions(read)
        return result.altered(loss=self.loss.with_numbers(read)) if isinstance(self.loss, Loss) else result


def _ranges(pieces: Any) -> list[tuple[Any, Any, Any, Any]]:
    """The pieces as (kink, least multiplier, greatest, ridge), with those that can share a variable joined.

    So the quantile loss has one variable a row, between q − 1 and q, and its K is no larger than the hinge's.
    """
    ranges: list[tuple[Any, Any, Any, Any]] = []
    for piece in pieces:
        kink, (low, high) = piece.sign * piece.offset, (0, piece.cap) if piece.sign > 0 else (-piece.cap, 0)
        for k, (other_kink, least, most, ridge) in enumerate(ranges):
            if (kink, piece.ridge) == (other_kink, ridge) and not (ridge and ((low and least) or (high and most))):
                ranges[k] = kink, least + low, most + high, ridge
                break
        else:
            ranges.append((kink, low, high, piece.ridge))
    return ranges
