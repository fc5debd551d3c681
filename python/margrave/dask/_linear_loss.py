"""One problem of a linear model, row by row: its loss, its dual variables and their conditions.

A row's loss is zero while its score f = wᵀx + b lies in an interval: [1, ∞) or (−∞, −1] for a
class, and [y − ε, y + ε] in regression. The *residual* r is the move of f that would reach the
interval. With the row's price c = C × weight, its loss and its dual variable β = −∂loss/∂f are

    c·|r| and c·sign(r),   or when squared,   c·r² and 2c·r.
"""

from typing import NamedTuple

import numpy as np

from margrave import _margrave
from margrave._inputs import contiguous
from margrave._types import Floats, MachineSpec
from margrave.dask._batch import Batch


class Hyperplane(NamedTuple):
    coef: Floats
    intercept: float

    def scores(self, batch: Batch, n_jobs: int | None) -> Floats:
        model = contiguous(self.coef[None]), False, np.array([self.intercept])
        return _margrave.linear_scores(model, batch.rows, n_jobs).ravel()


class Loss(NamedTuple):
    """The loss of some rows in one problem."""

    lower: Floats
    upper: Floats
    prices: Floats
    squared: bool

    @classmethod
    def of(cls, batch: Batch, machine: MachineSpec, own_class: int | None) -> Loss:
        """That of one class against the rest, or without a class that of a regression."""
        prices, squared = machine["C"] * batch.weights, machine["squared"]
        if own_class is None:
            return cls(batch.y - machine["epsilon"], batch.y + machine["epsilon"], prices, squared)
        is_own, factors = batch.y == own_class, np.clip(machine["class_weights"], 0, None)
        # With more than two classes, LIBLINEAR applies only the factor of the problem's own class.
        if len(factors):
            prices *= np.where(is_own | (len(factors) == 2), factors[batch.y], 1.0)
        return cls(np.where(is_own, 1.0, -np.inf), np.where(is_own, np.inf, -1.0), prices, squared)

    def residuals(self, scores: Floats) -> Floats:
        return np.where(self.prices > 0, scores.clip(self.lower, self.upper) - scores, 0.0)

    def total(self, scores: Floats) -> float:
        residuals = self.residuals(scores)
        return float((self.prices * (residuals**2 if self.squared else abs(residuals))).sum())

    def duals(self, scores: Floats) -> Floats:
        residuals = self.residuals(scores)
        return self.prices * (2 * residuals if self.squared else np.sign(residuals))

    def distances(self, scores: Floats) -> Floats:
        """How far each score is from the nearer end of its interval, where the loss bends."""
        return np.minimum(abs(scores - self.lower), abs(scores - self.upper))

    def extremes(self, before: Floats | None, scores: Floats, chosen: np.ndarray) -> Floats:
        """The most that a chosen row's score is too low, and too high, for its dual variable.

        The dual variables are those of the scores `before`, or zero.
        """
        lower, upper = self.lower, self.upper
        if before is not None:
            residuals = self.residuals(before)
            below, above = residuals > 0, residuals < 0
            if self.squared:
                # β is proportional to the residual, so only one score suits it.
                lower, upper = (np.where(below | above, before, end) for end in (lower, upper))
            else:
                # β is on its bound, which suits any score on the same side of the interval.
                lower = np.select([below, above], [-np.inf, self.upper], self.lower)
                upper = np.select([below, above], [self.lower, np.inf], self.upper)
        misses = (scores.clip(lower, upper) - scores)[chosen & (self.prices > 0)]
        return np.array([misses.max(initial=0), -misses.min(initial=0)])
