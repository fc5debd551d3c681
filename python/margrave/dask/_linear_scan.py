"""A worker's part in a linear fit: it checks a hyperplane, samples rows, and sums the rest."""

from collections.abc import Sequence
from math import ceil
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp

from margrave._types import Floats, MachineSpec
from margrave.dask._batch import Batch, Indices, largest
from margrave.dask._cluster import TASK_THREADS
from margrave.dask._linear_loss import Hyperplane, Loss

# The next step is expected to move the scores by about this share of the last.
_NEXT_STEP = 0.1
# Rows nearer than this to the bend of a hinge, relative to the scores' size, are equally important.
_ON_THE_BEND = 1e-12


class Request(NamedTuple):
    """What the client asks about one problem."""

    own_class: int | None
    hyperplane: Hyperplane
    # The rows that were solved for it. The rest kept their dual variables from `previous`.
    solved: Indices
    previous: Hyperplane | None
    # The share of the rows to sample.
    rate: float


class Totals(NamedTuple):
    """What some partitions add up to, at one problem's hyperplane."""

    loss: float
    largest_residual: float
    # The most that an unsolved row's score is too low, and too high.
    extremes: Floats
    # Σ|β| and Σ|β|x over the rows left out of the sample: a line for β > 0, and one for β < 0.
    masses: Floats
    sums: Any

    def plus(self, other: Totals) -> Totals:
        return Totals(
            self.loss + other.loss,
            max(self.largest_residual, other.largest_residual),
            np.maximum(self.extremes, other.extremes),
            self.masses + other.masses,
            self.sums + other.sums,
        )


class Reply(NamedTuple):
    totals: Totals
    # The sampled rows, and the chance that each had.
    positions: Indices
    chances: Floats


class Scan(NamedTuple):
    """The task of one pass, for all problems that are not finished."""

    machine: MachineSpec
    requests: Sequence[Request]
    # The inverse of each feature's curvature, and of the intercept's, if all rows had a loss.
    inverse_curvatures: Floats
    # The natural size of the scores.
    scale: float
    seed: int

    def run(self, batch: Batch) -> tuple[Batch, list[Reply]]:
        """The rows that any problem sampled, and a reply to each request."""
        # A row's leverage is high if few others have its features, and could stand in for it.
        of_features, of_intercept = self.inverse_curvatures[:-1], self.inverse_curvatures[-1]
        leverages = np.hstack([squares @ of_features for _, squares in batch.squares()])
        leverages += of_intercept
        # With the same draws, the problems tend to sample the same rows.
        draws = 1 - batch.random(self.seed).random(batch.size)
        replies = [self._reply(request, batch, leverages, draws) for request in self.requests]
        sampled = np.unique(np.concatenate([reply.positions for reply in replies]))
        return batch.take(sampled - batch.positions[0]), replies

    def _reply(self, request: Request, batch: Batch, leverages: Floats, draws: Floats) -> Reply:
        loss = Loss.of(batch, self.machine, request.own_class)
        scores = request.hyperplane.scores(batch, TASK_THREADS)
        before = None if request.previous is None else request.previous.scores(batch, TASK_THREADS)
        importances = loss.prices * leverages * self._curvatures(loss, before, scores)
        chosen, chances = _priority_sample(importances, draws, ceil(request.rate * batch.size))
        duals = loss.duals(scores)
        duals[chosen] = 0
        totals = Totals(
            loss.total(scores),
            float(abs(loss.residuals(scores)).max()),
            loss.extremes(before, scores, ~batch.among(request.solved)),
            *sums_by_sign(batch, duals),
        )
        return Reply(totals, batch.positions[chosen], chances)

    def _curvatures(self, loss: Loss, before: Floats | None, scores: Floats) -> Floats:
        """In proportion to how much each row's loss may bend over the next step."""
        distances = loss.distances(scores) + _ON_THE_BEND * self.scale
        if not loss.squared:
            # Each doubling of the distance gets as many rows, which suits a step of any length.
            return self.scale / distances
        last_step = self.scale if before is None else float(abs(scores - before).mean())
        reach = _NEXT_STEP * last_step + _ON_THE_BEND * self.scale
        return np.where(loss.residuals(scores) != 0, 1.0, reach / (reach + distances))


def _priority_sample(importances: Floats, draws: Floats, count: int) -> tuple[Indices, Floats]:
    """So many rows, with chances in proportion to their importance, and those chances.

    The rows of highest priority, importance/draw, are taken. The priority that a row had to beat
    gives its chance, and dividing by the chances makes any sum over the sample unbiased.
    """
    priorities = importances / draws
    chosen = largest(priorities, min(count, int(np.count_nonzero(priorities))))
    priorities[chosen] = 0
    return chosen, importances[chosen] / importances[chosen].clip(min=priorities.max())


def sums_by_sign(batch: Batch, duals: Floats) -> tuple[Floats, Any]:
    """Σ|β| and Σ|β|x in float64, with a line for β > 0 and one for β < 0."""
    parts = np.stack([duals, -duals]).clip(min=0)
    if sp.issparse(batch.X):
        return parts.sum(axis=1), sp.csr_array(parts) @ batch.X
    return parts.sum(axis=1), sum(parts[:, span] @ batch.X[span] for span in batch.spans())
