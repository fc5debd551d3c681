"""The client's part in a linear fit: a sample of rows and two sums, posed for the ordinary solver.

Rows whose dual variables β are held fixed add the linear term −Σβᵢf(xᵢ) to the objective. Those of
one sign act as one row at their mean, whose target is so far off that its own β stays as it is.
The solver's regression has such targets. It also covers classification: a wide tube with one edge
at ±1 is a hinge.
"""

from math import inf
from typing import NamedTuple

import numpy as np

from margrave import _margrave
from margrave._inputs import dense
from margrave._linear import BaseLinear
from margrave._types import Ending, Floats
from margrave.dask._batch import Batch
from margrave.dask._blocks import stack
from margrave.dask._job import Job
from margrave.dask._linear_loss import Hyperplane, Loss
from margrave.dask._linear_scan import Totals, sums_by_sign

# A far target or edge is this many times as far as the largest residual or score. A higher value
# holds the sums' β more firmly under a squared loss, and rounds the scores more coarsely.
_FAR = 256.0
# Under a squared loss the sums' β still yield by a 1/_FAR part of their scores' move, on each side.
YIELD_FACTOR = 1 + 2 / _FAR


class Subproblem(NamedTuple):
    model: BaseLinear
    job: Job
    own_class: int | None
    sample: Batch
    chances: Floats
    # The hyperplane at which the other rows were summed, and their totals. None at the start.
    anchor: tuple[Hyperplane, Totals] | None

    def step(self) -> tuple[Hyperplane, Ending]:
        """The next hyperplane, and how its solve ended. The bound is finite only if it is exact.

        It is exact if the sample has its own weights, so that the solution's dual variables and the
        fixed ones are together feasible for the whole problem.
        """
        is_drawn, tol = self.chances < 1, self.job.tol / 4
        if not is_drawn.any():
            return self._solve(self.chances, tol)
        # An exact solve magnifies the anchor's error by the rows that each sampled one stands for.
        estimate, ending = self._solve(self.chances, tol / float(np.mean(1 / self.chances)))
        if self.anchor is not None and self._violation(estimate, is_drawn) <= tol:
            exact, exact_ending = self._solve(np.ones(self.sample.size), tol)
            if self._violation(exact, is_drawn) <= tol:
                return exact, exact_ending
        return estimate, ending._replace(bound=inf)

    @property
    def _loss(self) -> Loss:
        return Loss.of(self.sample, self.job.machine, self.own_class)

    def _scores(self, hyperplane: Hyperplane) -> Floats:
        return hyperplane.scores(self.sample, self.model.n_jobs)

    def _violation(self, hyperplane: Hyperplane, chosen: np.ndarray) -> float:
        """The violation that these sampled rows would have if their dual variables were fixed."""
        assert self.anchor is not None
        before, scores = self._scores(self.anchor[0]), self._scores(hyperplane)
        return float(self._loss.extremes(before, scores, chosen).sum())

    def _solve(self, chances: Floats, tol: float) -> tuple[Hyperplane, Ending]:
        """Solves with each sampled row standing for 1/chance rows."""
        model, job, loss, rows = self.model, self.job, self._loss, self.sample
        before = np.zeros(rows.size) if self.anchor is None else self._scores(self.anchor[0])
        epsilon, targets = job.machine["epsilon"], rows.y
        if self.own_class is not None:
            epsilon = _FAR * max(1.0, float(abs(before).max()))
            targets = np.where(rows.y == self.own_class, 1 + epsilon, -1 - epsilon)
        X, prices = rows.X, loss.prices / chances
        if self.anchor is not None:
            far = self._far_rows(loss.duals(before) * (1 / chances - 1), epsilon)
            X, targets, prices = (
                stack([X, far.X], 0),
                np.r_[targets, far.y],
                np.r_[prices, far.weights],
            )

        machine = job.machine | {"name": "LinearSVR", "C": 1.0, "epsilon": epsilon}
        machine["class_weights"] = []
        scaling = float(model.intercept_scaling) if model.fit_intercept else None
        arrays = _margrave.fit_linear(
            rows._replace(X=X).rows,
            targets,
            (machine, prices),
            (model.penalty == "l1", scaling, False),
            job.solver(tol, targets, prices, max_iter=-1),
            n_jobs=model.n_jobs,
        )
        hyperplane = Hyperplane(arrays["coef"].ravel(), float(arrays["intercept"][0]))
        ending = Ending.of(arrays["endings"])
        if self.own_class is not None and abs(self._scores(hyperplane)).max() > epsilon:
            # The tube's far edge, which a hinge does not have, may have held a score back.
            ending = ending._replace(bound=inf)
        return hyperplane, ending

    def _far_rows(self, surplus: Floats, epsilon: float) -> Batch:
        """The rows, at most two, that give the subproblem the whole problem's gradient.

        `surplus` is what the sample's raised weights add to its dual variables at the anchor. It is
        taken back by counting it with the opposite sign.
        """
        assert self.anchor is not None
        hyperplane, totals = self.anchor
        masses, sums = sums_by_sign(self.sample, -surplus)
        masses, sums = masses + totals.masses, dense(sums) + dense(totals.sums)
        signs, present = np.array([1.0, -1.0]), np.flatnonzero(masses)
        means = sums[present] / masses[present, None]
        residual = _FAR * max(totals.largest_residual, self.job.scale)
        scores = means @ hyperplane.coef + hyperplane.intercept
        prices = masses[present] / (2 * residual if self.job.machine["squared"] else 1)
        return Batch(present, means, scores + signs[present] * (epsilon + residual), prices)
