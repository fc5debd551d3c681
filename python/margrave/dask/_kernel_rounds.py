"""Kernel machines, by chunking: the client solves a working set, and the workers check the rest.

A row outside the working set has a coefficient of zero, which is optimal if the row lies outside
the margin, or inside the tube. The solver certifies the working set, and the intercept lies between
the two scores of its maximal violating pair. So on all rows, that pair's violation is at most

    the working set's violation + the most that a score is too low + the most that one is too high

where the last two are measured on the other rows, against the margin or the tube.
"""

from collections.abc import Callable
from functools import partial
from itertools import count
from math import ceil
from typing import Any

import numpy as np
from numpy.typing import NDArray

from margrave import _margrave
from margrave._base import BaseSVM
from margrave._estimator import Training
from margrave._fitted import build_predictor
from margrave._reporting import CONVERGED, OUT_OF_ITERATIONS, OUT_OF_TIME, STALLED
from margrave._types import Ending, Floats, KernelSpec
from margrave.dask._batch import Batch, Indices, largest
from margrave.dask._cluster import TASK_THREADS
from margrave.dask._job import Job

# A round may add this many violators, plus so many for each support vector. Higher values take
# fewer rounds and more of the client's memory.
NEW_ROWS = 40_000
_VIOLATORS_PER_SUPPORT = 3
# For each violator and support vector, so many of the rows nearest to violating come too. They are
# the likeliest violators of the next model.
_NEAR_SHARE = 0.5
# A working set with more rows than this for each support vector is cut back to those vectors. That
# saves memory, and costs a round if a row that left turns into a violator.
_ROWS_PER_SUPPORT = 3
# After so many rounds the working set only grows, so the rounds must end.
_DROPPING_ROUNDS = 6


def fit_kernel_machine(model: BaseSVM, job: Job, watch: Callable[..., None]) -> Ending:
    """Sets the fitted attributes of a draft."""
    kernel, (working, _) = _kernel_spec(model, job), job.first_sample()
    start, steps = None, np.zeros(1, np.int32)
    for number in count(1):
        steps_left = -1 if model.max_iter < 0 else model.max_iter - int(steps.max())
        endings = _solve(model, job, kernel, working, start, steps_left)
        steps = steps + endings["n_iter"]
        support = working.positions[model.support_]
        # Of the rows that leave, those near the margin come back with the violators.
        drops = number <= _DROPPING_ROUNDS and working.size > _ROWS_PER_SUPPORT * len(support)
        kept = working.take(np.sort(model.support_)) if drops else working
        new, outside = _find_violators(model, job, working.positions, kept.positions, number)

        inside = Ending.of(endings)
        violations = endings["violation"].clip(min=0) + outside
        status = _status(inside, float(outside.max()), job, 0 <= model.max_iter <= steps.max())
        watch(0, len(violations), violations.max())
        if status is not None:
            break
        working = job.collect([kept, *new])
        places = working.positions.searchsorted(support).astype(np.uint32)
        start = places, model._coefficients(), job.machine["C"]

    assert status is not None
    model.support_ = support.astype(np.int32 if job.dataset.size < 2**31 else np.int64)
    model.shape_fit_ = job.dataset.size, job.summary.features
    model.n_iter_ = steps if job.summary.classes is not None else int(steps[0])
    model.fit_status_, model.kkt_violation_ = status, violations
    return Ending(status, float(violations.max()), max(inside.bound, 0) + float(outside.max()))


def _kernel_spec(model: BaseSVM, job: Job) -> KernelSpec:
    """The kernel, with `gamma="scale"` taken from all rows that have weight."""
    features = job.summary.features
    rows = np.empty((0, features))
    if model.gamma == "scale":
        # Two rows of one feature can have the same features × variance as X. The core's rule for
        # gamma, and its errors, then apply as they are.
        _, (mean,), (variance,) = job.summary.of_X._replace(masses=job.class_masses).pooled()
        is_constant = np.sqrt(variance) <= 4 * np.finfo(float).eps * abs(mean)
        deviation = 0.0 if is_constant else np.fmin(np.sqrt(features * variance), 1e300)
        rows = np.array([[-deviation], [deviation]])
    return model._kernel_spec(Training(rows, None, None), np.ones(2))


def _solve(
    model: BaseSVM, job: Job, kernel: KernelSpec, working: Batch, start: Any, max_iter: int
) -> dict[str, Any]:
    """Fits the model to the working set, which may use up half of `tol`."""
    training = Training(working.rows, None, job.targets(working.y))
    (arrays,) = _margrave.fit(
        training.rows,
        kernel,
        training.targets,
        [(job.machine, working.weights)],
        job.solver(job.tol / 2, training.targets, working.weights, max_iter),
        n_jobs=model.n_jobs,
        start=start,
    )
    model._adopt(training, kernel, job.machine, arrays)
    return arrays["endings"]


def _status(inside: Ending, outside: float, job: Job, is_out_of_steps: bool) -> int | None:
    """How the fit ends, or None if it needs another round."""
    if max(inside.bound, 0) + outside <= job.tol:
        return CONVERGED
    if inside.status == OUT_OF_TIME or job.time_left == 0:
        return OUT_OF_TIME
    if inside.status == OUT_OF_ITERATIONS or is_out_of_steps:
        return OUT_OF_ITERATIONS
    # More rows cannot help once the working set holds the larger part of the violation.
    return STALLED if outside <= inside.bound else None


def _find_violators(
    model: BaseSVM, job: Job, solved: Indices, kept: Indices, seed: int
) -> tuple[list[Batch], Floats]:
    """One pass: the rows to add, and each pair's violation outside the working set."""
    rate = NEW_ROWS / job.dataset.size
    scan = partial(_scan, model, job.class_masses > 0, solved, kept, rate, seed)
    batches, extremes = [], np.zeros((2, len(model.intercept_)))
    with job.map(scan) as results:
        for batch, own_extremes in results:
            batches.append(batch)
            np.maximum(extremes, own_extremes, out=extremes)
    return batches, extremes.sum(axis=0)


def _scan(
    model: BaseSVM,
    has_weight: NDArray[np.bool_],
    solved: Indices,
    kept: Indices,
    rate: float,
    seed: int,
    batch: Batch,
) -> tuple[Batch, Floats]:
    """A partition's rows for the next working set, and the most that its scores are off.

    That is by how much one is too low and one too high, for each pair, among the rows that were not
    `solved`. The client has `kept` some rows, which need no scores.
    """
    is_kept, random = batch.among(kept), batch.random(seed)
    budget, supports = rate * batch.size, int(batch.among(np.sort(solved[model.support_])).sum())
    weighs = batch.weights > 0
    if len(has_weight) > 1:
        weighs &= has_weight[batch.y]
    batch = batch.take(weighs & ~is_kept)
    predictor, pairs = build_predictor(model), len(model.intercept_)
    extremes, violations = np.zeros((2, pairs)), np.empty(batch.size)
    if batch.size == 0:
        return batch, extremes
    is_unsolved = ~batch.among(solved)
    for span in batch.spans(extra_values=pairs):
        part = batch.take(span)
        misses = _misses(model, has_weight, part.y, predictor.scores(part.rows, TASK_THREADS))
        violations[span] = misses.max(axis=(0, 2))
        np.maximum(extremes, misses[:, is_unsolved[span]].max(axis=1, initial=0), out=extremes)

    # Where there are too many violators, a random choice is taken. The worst alone would be mostly
    # mislabelled rows, whose model says little about the boundary.
    violates = violations > 0
    room = ceil(budget + _VIOLATORS_PER_SUPPORT * supports)
    violators = np.flatnonzero(violates)
    chosen = random.choice(violators, min(room, len(violators)), replace=False)
    others = np.flatnonzero(~violates)
    near = largest(violations[others], ceil(_NEAR_SHARE * (len(chosen) + supports + budget / 4)))
    return batch.take(np.sort(np.concatenate([chosen, others[near]]))), extremes


def _misses(model: BaseSVM, has_weight: NDArray[np.bool_], y: Any, scores: Floats) -> Floats:
    """By how much each score is too low and too high, with the shape (2, rows, pairs)."""
    y = y[:, None]
    if len(has_weight) == 1:
        epsilon = model._require_fit().machine["epsilon"]
        return np.stack([y - scores, scores - y]) - epsilon
    # A pair's score is positive for its first class. A pair with an absent class has no problem.
    first, second = np.triu_indices(len(has_weight), 1)
    too_low = np.where((y == first) & has_weight[second], 1 - scores, -np.inf)
    too_high = np.where((y == second) & has_weight[first], 1 + scores, -np.inf)
    return np.stack([too_low, too_high])
