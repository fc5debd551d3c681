"""Linear models: the client solves a sample, corrected by the workers' sums over the other rows.

At the current hyperplane the workers sample the rows whose loss may bend, and sum the gradient of
the rest. With the sample weighted up to stand for all rows, the client's subproblem has the whole
problem's gradient and about its curvature. So each round gains a factor of about
√(sample / features), without a features × features matrix. A round that gains too little enlarges
the sample.

Once the steps are small, the sample is solved at its own weights. That is a step in its dual
variables alone, so the next pass certifies it: the violation on all rows is at most the solver's
own plus that of the rows whose variables were held.
"""

from collections.abc import Callable
from dataclasses import dataclass
from itertools import count
from math import inf

import numpy as np

from margrave._linear import BaseLinear
from margrave._reporting import CONVERGED, OUT_OF_ITERATIONS, OUT_OF_TIME, STALLED
from margrave._types import Ending, Floats
from margrave.dask._batch import Batch
from margrave.dask._job import Job
from margrave.dask._linear_loss import Hyperplane
from margrave.dask._linear_scan import Reply, Request, Scan, Totals
from margrave.dask._linear_subproblem import YIELD_FACTOR, Subproblem

# A sample starts with this many rows, plus so many for each feature that the penalty does not
# dominate. Higher values take fewer rounds and more of the client's memory.
SAMPLE_ROWS = 20_000
_ROWS_PER_FEATURE = 20
# The sample grows by this factor after a round that did not cut the violation by it.
_GROWTH = 2
# The violations of the first rounds show how far off the start was, and not how good the sample is.
_SETTLING_ROUNDS = 3
# A step is taken back if it raises the objective by more than this share.
_SETBACK = 1e-6
# A violation within this factor of what the solver could reach is put down to rounding.
_NEAR_THE_FLOOR = 1000


@dataclass
class _Problem:
    """One class against the rest, or a regression."""

    # What the next pass is to check, and how the solve that gave it ended.
    request: Request
    solve: Ending
    # The last hyperplane that was accepted, with what is known of it.
    best: Hyperplane
    objective: float = inf
    violation: float = inf
    bound: float = inf
    status: int | None = None


def fit_linear_model(model: BaseLinear, job: Job, watch: Callable[..., None]) -> Ending:
    """Sets the fitted attributes of a draft."""
    if job.machine["C"] == inf:
        raise ValueError("C must be finite for a linear model")
    # The objective's curvature along each feature and the intercept is about 1 + C·Σ weight·x².
    squares = job.machine["C"] * np.append(
        job.summary.column_squares, job.summary.of_X.masses.sum()
    )
    rows = SAMPLE_ROWS + _ROWS_PER_FEATURE * float((1 - 1 / (1 + squares)).sum())
    problems = _start(model, job, rows / job.dataset.size)
    for number in count(1):
        unfinished = [problem for problem in problems if problem.status is None]
        requests = [problem.request for problem in unfinished]
        scan = Scan(job.machine, requests, 1 / (1 + squares), job.scale, number)
        sample, replies = _run_pass(job, scan)
        for problem, reply in zip(unfinished, replies, strict=True):
            _advance(problem, model, job, sample, reply, number)
        done = sum(problem.status is not None for problem in problems)
        watch(done, len(problems), max(problem.violation for problem in problems))
        if done == len(problems):
            break

    endings = {
        "status": max(problem.status or CONVERGED for problem in problems),
        "violation": np.array([problem.violation for problem in problems]),
        "bound": max(problem.bound for problem in problems),
        "n_iter": np.array([number]),
    }
    coef = np.column_stack([problem.best.coef for problem in problems])
    intercept = np.array([problem.best.intercept for problem in problems])
    arrays = {"coef": coef, "intercept": intercept, "endings": endings}
    model._adopt(arrays | {"sigmoids": np.empty((0, 2)), "checkpoint": None})
    return Ending.of(endings)


def _start(model: BaseLinear, job: Job, rate: float) -> list[_Problem]:
    """The problems, each solved on the first sample."""
    classes = len(job.summary.counts)
    # With two classes the one hyperplane is the second's.
    own_classes = [None] if classes == 1 else [1] if classes == 2 else range(classes)
    (sample, chances), problems = job.first_sample(), []
    for own_class in own_classes:
        hyperplane, ending = Subproblem(model, job, own_class, sample, chances, None).step()
        request = Request(own_class, hyperplane, sample.positions, None, rate)
        problems.append(_Problem(request, ending, hyperplane))
    return problems


def _run_pass(job: Job, scan: Scan) -> tuple[Batch, list[Reply]]:
    """All sampled rows, and the replies of all partitions as one for each request."""
    batches = []
    totals: list[Totals] = []
    samples: list[list[tuple[Floats, Floats]]] = [[] for _ in scan.requests]
    with job.map(scan.run) as results:
        for batch, replies in results:
            batches.append(batch)
            own = [reply.totals for reply in replies]
            totals = [a.plus(b) for a, b in zip(totals, own, strict=True)] if totals else own
            for parts, reply in zip(samples, replies, strict=True):
                parts.append((reply.positions, reply.chances))
    return job.collect(batches), [
        Reply(total, *map(np.concatenate, zip(*parts, strict=True)))
        for total, parts in zip(totals, samples, strict=True)
    ]


def _advance(
    problem: _Problem, model: BaseLinear, job: Job, sample: Batch, reply: Reply, number: int
) -> None:
    """Judges the hyperplane that a pass has checked. Then ends the problem, or takes a step."""
    request, solve, rate = problem.request, problem.solve, problem.request.rate
    outside = float(reply.totals.extremes.sum())
    violation, bound = (YIELD_FACTOR * (max(own, 0) + outside) for own in solve[1:])
    objective = _penalty(model, request.hyperplane) + reply.totals.loss
    is_accepted = bound <= job.tol or objective <= (1 + _SETBACK) * problem.objective
    is_stalled = False
    # After a step was taken back, a pass only draws a larger sample at the best hyperplane.
    if request.previous is not request.hyperplane:
        is_slow = number > _SETTLING_ROUNDS and _GROWTH * violation >= problem.violation
        if is_slow or not is_accepted:
            is_stalled = solve.status == STALLED and outside <= _NEAR_THE_FLOOR * solve.violation
            rate *= _GROWTH
        if is_accepted:
            problem.best, problem.objective = request.hyperplane, objective
            problem.violation, problem.bound = violation, bound

    if problem.bound <= job.tol:
        problem.status = CONVERGED
    elif job.time_left == 0:
        problem.status = OUT_OF_TIME
    elif 0 <= model.max_iter <= number:
        problem.status = OUT_OF_ITERATIONS
    elif is_stalled:
        problem.status = STALLED
    elif not is_accepted:
        problem.request = request._replace(
            hyperplane=problem.best, previous=problem.best, rate=rate
        )
    else:
        rows = sample.take(sample.positions.searchsorted(reply.positions))
        anchor = problem.best, reply.totals
        subproblem = Subproblem(model, job, request.own_class, rows, reply.chances, anchor)
        hyperplane, problem.solve = subproblem.step()
        problem.request = Request(request.own_class, hyperplane, rows.positions, problem.best, rate)


def _penalty(model: BaseLinear, hyperplane: Hyperplane) -> float:
    intercept = hyperplane.intercept / model.intercept_scaling if model.fit_intercept else 0.0
    weights = np.append(hyperplane.coef, intercept)
    return float(abs(weights).sum() if model.penalty == "l1" else weights @ weights / 2)
