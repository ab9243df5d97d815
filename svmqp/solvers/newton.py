"""An augmented Lagrangian method with semismooth Newton steps on (w, b), for explicit features.

Each round minimises the Lagrangian, takes its proximal point as the new β, and raises the penalty σ. Variables far
from the margin are set aside, so that late steps touch few rows. A loss with a ridge is smooth, and takes one round.
"""

from __future__ import annotations

import numpy as np

from svmqp.gram.operator import ROUNDING
from svmqp.gram.rows import sample, typical_squared_norm, without_empty_columns
from svmqp.inputs import Floats, Indices, Mask, Matrix
from svmqp.qp.certificate import ROUNDING_LIMIT
from svmqp.qp.dual import StandardDual
from svmqp.qp.iterate import Iterate, iterate_at
from svmqp.qp.polish import MANY_VARIABLES, NEAR_BOUND, NEGLIGIBLE, SPARE_VARIABLES, excess_violation, nearly_bounded
from svmqp.qp.scales import W_HEADROOM, typical
from svmqp.runtime import Budget
from svmqp.runtime.jit import compiled
from svmqp.solvers import interior
from svmqp.solvers.coordinates import Descent
from svmqp.solvers.curvature import NARROW, can_factor, lagrangian_for
from svmqp.solvers.lagrangian import GROWTH, MOST_ROUNDS, Outcome, Variables
from svmqp.solvers.row_loops import add_rows

# The first penalty smooths a kink in the loss over this share of the margin.
FIRST_SMOOTHING = 0.5
# σ·Kᵢᵢ starts no higher than this.
FIRST_STIFFNESS = 30.0
# After a round of at most this many steps, σ grows twice over.
EASY_ROUND = 2
# Until σ·Kᵢᵢ·n is 1, which is where a step in β begins to matter to w, σ grows by up to this factor.
FASTEST_GROWTH = 1e8
# σ·Kᵢᵢ stays below this, beyond which the Newton system has no digits left.
STIFFEST = 1e11
# A variable stays active while its residual is within this many times the last round's mean change.
SHRINK_BAND = 0.5
# One that was set aside is looked at again if it is within this many times the largest change.
REVIEW_BAND = 2.0
# An outlying weight stiffens its own row by no more than this, which would cost the Newton system its digits.
HEAVIEST = 1e4
# Interior-point steps take over if coordinate descent, while it is still far from the optimum, needs a pass for every
# so many features to halve the violation.
FEATURES_A_PASS = 50
# Newton's matrix costs the square of a row's length, and passes grow with C·Kᵢᵢ. Fitted on real and generated data,
# coordinate descent wins on rows of this many entries, and a quarter more for each unit of C·Kᵢᵢ.
LONG_ROW = 300
# After interior-point steps, σ times the margin is this many times the mean β.
# Far higher, one row that is missing from the active set costs hundreds of factorisations.
CROSSOVER = 1e3
# The rounds then begin with the variables that are this share of the margin from it.
CROSSOVER_BAND = 0.15
# An optimum is refined on its free variables at most this often.
MOST_REFINEMENTS = 4


def cold_start(dual: StandardDual, budget: Budget) -> Iterate:
    return iterate_at(dual, dual.balanced(dual.nearest_zero), budget)


def typical_diagonal(dual: StandardDual) -> float:
    return float(typical(dual.gram.diagonal[sample(dual.rows)])[0])


def stiffness(dual: StandardDual) -> float:
    """C·Kᵢᵢ in margins, for a model that has a C and a margin."""
    if not dual.unit:
        return 0.0
    costs = np.minimum(sample(dual.upper - dual.lower) / dual.unit, 1 / sample(dual.ridge))
    return float(typical(costs[costs < np.inf])[0]) * typical_diagonal(dual)


def run(start: Iterate, budget: Budget) -> Iterate:
    """An iterate near the optimum."""
    dual = start.dual
    beta = start.beta.copy()
    features, columns = without_empty_columns(dual.gram.root())
    width = features.shape[1]
    goes_inside = width > NARROW and can_factor(width, budget.memory) and interior.applies_to(dual)
    length = features.size / dual.gram.size / LONG_ROW
    has_long_rows = length > 1 and 0 < stiffness(dual) < 4 * (length - 1)
    if width > NARROW or has_long_rows:
        descent = Descent(dual, features, start.target, beta)
        has_converged = descent.run(budget, dual.size * width / FEATURES_A_PASS if goes_inside else np.inf)
        beta = descent.beta.copy()
        if has_converged or budget.is_spent:
            return _iterate(start, beta, descent.w, columns)
        goes_inside &= descent.is_far
    rounds = _Rounds(dual, features, start.target, beta, budget.memory)
    if goes_inside:
        rounds.begin_inside(budget)
        if budget.is_spent:
            return _iterate(start, beta, rounds.w, columns)
    is_done = rounds.run(budget)
    result = _iterate(start, beta, rounds.w, columns)
    is_large = dual.size > MANY_VARIABLES and np.count_nonzero(dual.is_free(beta)) > SPARE_VARIABLES
    return _refined(result, rounds, columns, budget) if is_done and is_large else result


def _refined(iterate: Iterate, rounds: _Rounds, columns: Indices | slice, budget: Budget) -> Iterate:
    """The last digits, by rounds on the clearly free variables alone. Polish would take an SVD of all their rows."""
    for _ in range(MOST_REFINEMENTS):
        near, bounds = nearly_bounded(iterate)
        excess = excess_violation(iterate)
        if not len(near) and excess <= 0:
            break
        rounds.pin(near, bounds)
        rounds.run(budget)
        refined = _iterate(iterate, rounds.all.beta, rounds.w, columns)
        if not excess_violation(refined) <= max(excess / 2, 0):
            break
        iterate = refined
    return iterate


def _iterate(start: Iterate, beta: Floats, w: Floats, columns: Indices | slice) -> Iterate:
    """The iterate at β. With many variables it takes this w if it can, which leaves polish nothing to do."""
    if not np.isfinite(beta).all():
        return start
    # Polish would mend a slight error in the sums by moving w as well.
    balanced = start.dual.balanced(beta)
    is_slight = balanced is beta or np.abs(balanced - beta).max() <= NEAR_BOUND * np.abs(beta).max()
    result = iterate_at(start.dual, (balanced if is_slight else beta).copy())
    if len(beta) > MANY_VARIABLES:
        result.adopt(w, columns)
    return result


@compiled
def _clearances(v: Variables, result: Floats) -> None:
    """How far each residual is from moving its variable off its bound. It is ≤ 0 for one that is free."""
    for k in range(len(result)):
        slope = v.residual[k] - v.ridge[k] * v.beta[k]
        result[k] = min(-slope if v.beta[k] < v.upper[k] else np.inf, slope if v.beta[k] > v.lower[k] else np.inf)


class _Rounds:
    """The outer loop, which updates β in place."""

    def __init__(self, dual: StandardDual, features: Matrix, target: Floats, beta: Floats, memory: float) -> None:
        self.dual = dual
        self.diagonal = typical_squared_norm(features)
        self.lagrangian = lagrangian_for(dual, features, memory)
        self.w = self.lagrangian.z[: features.shape[1]]
        self.unit = dual.unit or self.diagonal * float(np.abs(beta).sum()) / 100
        # Each variable's σ is in proportion to its cost.
        costs = np.minimum((dual.upper - dual.lower) / self.unit, 1 / dual.ridge)
        costs[dual.is_hard] = dual.is_all_hard
        balanced = min(costs @ (dual.upper > 0), costs @ (dual.lower < 0))
        if dual.totals == (0,) and len(dual.groups) == 1 and costs.max() > balanced > 0:
            # One row outweighs all those of the other sign, so f is near its target, and its β is far below its cap.
            target = target - target[costs.argmax()]
            costs = np.minimum(costs, balanced)
        self.target = target
        # Where most weights are tiny, the others set the scale.
        usual = max(float(typical(sample(costs))[0]), min(costs.max(), 1 / self.diagonal))
        self.penalty = min(np.inf if dual.is_all_hard else usual / FIRST_SMOOTHING, FIRST_STIFFNESS / self.diagonal)
        share = np.minimum(costs / usual, HEAVIEST)
        # A hard constraint among soft rows has no cost. It may resist one row or all: it gets the geometric mean.
        if len(costless := np.flatnonzero(costs == 0)):
            # One on w alone means the same at any length.
            squares = dual.gram.diagonal[dual.rows[costless]] * (dual.group_of[costless] == len(dual.totals))
            scales = np.where(squares > 0, self.diagonal / squares, 1)
            share[costless] = scales * np.sqrt(share.sum() / len(costless))
        self.all = Variables(
            dual.rows,
            dual.group_of,
            dual.lower,
            dual.upper,
            dual.ridge,
            share,
            beta,
            target.copy(),
            np.zeros(dual.size),
        )
        self.is_active = np.ones(dual.size, bool)
        self.clearance = np.empty(dual.size)
        self.predicts = False
        self.unreviewed = 0
        # The violation that each round left, and its penalty.
        self.history: list[tuple[float, float]] = []
        self.refresh()

    def refresh(self) -> None:
        """Sum β·(x, group) over all variables afresh."""
        self.lagrangian.combination[:] = 0
        add_rows(self.lagrangian.X, *self.dual.terms(self.all.beta), self.lagrangian.combination)
        self._refresh_sums()

    def _refresh_sums(self) -> None:
        for k, total in enumerate(self.dual.totals):
            self.lagrangian.combination[len(self.w) + k] = self.all.beta[self.dual.groups[k]].sum() - total

    def pin(self, variables: Indices, values: Floats) -> None:
        """From now on, hold these variables at these values, and all that are on a bound there."""
        v = self.all
        v.beta[variables] = values
        moves = (v.lower < v.beta) & (v.beta < v.upper)
        moves[variables] = False
        self.all = v._replace(lower=np.where(moves, v.lower, v.beta), upper=np.where(moves, v.upper, v.beta))
        self.is_active = moves | (v.weight != 0)
        self.predicts = False
        self.refresh()

    def begin_inside(self, budget: Budget) -> None:
        """Begin at an interior point near the optimum, with the active set that it shows."""
        v = self.all
        interior.Interior(self.lagrangian, v).run(budget)
        self.penalty = min(CROSSOVER * float(np.abs(v.beta).mean()) / self.unit, STIFFEST / self.diagonal)
        self.history.append((self.unit, self.penalty))
        self.refresh()
        self._review(slice(None))
        self.is_active = self._near(CROSSOVER_BAND * self.unit)
        self.predicts = True

    def run(self, budget: Budget) -> bool:
        """Says whether the violation became negligible."""
        was_flat = False
        for _ in range(MOST_ROUNDS):
            outcome = self._round(NEGLIGIBLE * self.unit, budget)
            self._refresh_sums()
            self._update_unit()
            budget.report("Newton", outcome.violation / self.unit)
            is_near = outcome.is_solved and outcome.violation <= NEGLIGIBLE * self.unit / 2
            inactive = self._inactive_violation(outcome, is_near)
            if is_near and inactive <= NEGLIGIBLE * self.unit:
                return True
            is_flat = self._is_flat()
            if not np.isfinite(outcome.violation + outcome.mean_change) or (is_flat and was_flat) or budget.is_spent:
                break
            if is_flat:  # unless that is only the rounding in the running sum
                was_flat = True
                self.refresh()
            self._adjust(outcome, inactive)
        return False

    def _adjust(self, outcome: Outcome, inactive: float) -> None:
        """Choose the next round's penalty and active set."""
        violation = outcome.violation
        near = self._near(max(violation, inactive, SHRINK_BAND * outcome.mean_change))
        self.predicts = outcome.is_solved and inactive <= violation
        if self.predicts:
            growth = GROWTH**2 if outcome.steps <= EASY_ROUND else GROWTH
            if (shortfall := 1 / (self.penalty * self.diagonal * self.dual.size)) > growth:
                # With tiny costs the rounds so far have found only b, whose steps rounded w·x out of the residuals.
                growth = min(shortfall, FASTEST_GROWTH)
                self._review(slice(None))
            self.history.append((violation, self.penalty))
            self.penalty = min(self.penalty * growth, max(self.penalty, STIFFEST / self.diagonal))
            self.is_active = near
        elif outcome.is_solved:
            # Newton's steps cannot mend a violation far larger than the penalty was meant for.
            self.penalty = min([self.penalty, *(GROWTH * old for left, old in self.history if left <= inactive)])
            self.is_active |= near
        else:
            self.penalty /= GROWTH
            self._activate_all()

    def _round(self, negligible: float, budget: Budget) -> Outcome:
        """Minimise over the active variables."""
        if np.count_nonzero(self.is_active) > 0.7 * self.dual.size:
            self._activate_all()
            return self.lagrangian.minimise(self.all, self.penalty, self.predicts, negligible, budget)
        active = self.is_active.nonzero()[0]
        some = Variables._make(column.take(active) for column in self.all)
        outcome = self.lagrangian.minimise(some, self.penalty, self.predicts, negligible, budget)
        self.all.beta[active], self.all.residual[active], self.all.weight[active] = some[-3:]
        return outcome

    def _review(self, variables: Indices | slice) -> None:
        """Compute these variables' residuals afresh, and then every clearance."""
        values = self.lagrangian.values(self.all.rows[variables], self.all.group[variables], self.lagrangian.z)
        self.all.residual[variables] = self.target[variables] - values
        _clearances(self.all, self.clearance)

    def _inactive_violation(self, outcome: Outcome, is_final: bool) -> float:
        """The largest KKT violation among the variables that were set aside.

        Those far from it are looked at only at the end, and whenever the steps since have cost as much as that does.
        """
        self.unreviewed += outcome.steps * int(np.count_nonzero(self.is_active))
        is_due = ~self.is_active
        if is_final or self.unreviewed > self.dual.size:
            self.unreviewed = 0
        else:
            is_due &= self.clearance <= REVIEW_BAND * outcome.largest_change
        self._review(variables := is_due.nonzero()[0])
        return -float(self.clearance[variables].min(initial=0))

    def _activate_all(self) -> None:
        if not self.is_active.all():
            self._review((~self.is_active).nonzero()[0])
            self.is_active[:] = True

    def _near(self, band: float) -> Mask:
        """The variables within the band and, so that every offset stays determined, the nearest on each side."""
        v = self.all
        near: Mask = (self.clearance <= band) | (v.weight != 0)
        for group in self.dual.groups:
            if not v.weight[group].any():
                for can_move in (v.beta[group] < v.upper[group], v.beta[group] > v.lower[group]):
                    near[group.start + np.where(can_move, self.clearance[group], np.inf).argmin()] = True
        return near

    def _update_unit(self) -> None:
        """As `Iterate.unit`, from w alone."""
        norm = float(np.linalg.norm(self.w))
        if self.dual.unit:
            self.unit = min(self.dual.unit, W_HEADROOM * norm * self.diagonal**0.5) or self.unit
        else:
            self.unit = float(norm**2 / np.abs(self.all.beta).sum()) or self.unit

    def _is_flat(self) -> bool:
        """Whether w is lost in the rounding of Σβx, where that is invisible in f or leaves no answer."""
        dual = self.dual
        if not dual.is_all_hard and dual.unit and self.unit > ROUNDING_LIMIT * dual.unit:
            return False
        return bool(0 < np.linalg.norm(self.w) <= ROUNDING * np.abs(self.all.beta).sum() * self.diagonal**0.5)
