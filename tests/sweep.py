"""Fits seeded problems of every awkward kind, and has the referee judge how each fit ended.

    python tests/sweep.py small 100000          seeds 0 to 99,999, of 6 to 800 rows
    python tests/sweep.py large 500 1000        seeds 500 to 999, of 800 to 20,000 rows
    python tests/sweep.py large 7 8 --max-time 600
    python tests/sweep.py linear 5000           `LinearSVC` and `LinearSVR`, of 6 to 800 rows

A run takes one core. It prints each seed worth a look, and exits 1 if any ending is a fault.
`sweep_problems.draw(family, seed)` gives a seed's problem.
"""

import argparse
import sys
import time
import warnings
from contextlib import suppress

import linear_referee
import numpy as np
from referee import judge
from samples import scores
from sklearn.exceptions import ConvergenceWarning
from sweep_problems import FAMILIES, LINEAR_MODELS, draw
from threadpoolctl import threadpool_limits

FAULTS = ("false claim", "silent stop", "not finite", "error")
# Endings that are truthful, but show the solver to be weak or slow.
WEAKNESSES = ("warned needlessly", "out of time")
# The refusals that a draw can earn.
REFUSALS = ("dual is unbounded", "nu is infeasible", "same class")
CERTIFIED, OUT_OF_TIME = 0, 2  # Values of `fit_status_`.
ROWS_SCORED = 800


class Refusal(Exception):
    """A fit raised one of the documented errors."""


def ending(problem):
    """How the problem's last fit ends, in words."""
    model, X, y, weights = problem.model, problem.X, problem.y, problem.weights
    settings = model.get_params()
    for changes in problem.history:
        model.set_params(**changes)
        with suppress(Refusal):
            fit_warns(problem)
        model.set_params(**settings)
    start = time.perf_counter()
    try:
        warned = fit_warns(problem)
    except Refusal as refusal:
        return f"refused: {refusal}"
    overdue = time.perf_counter() - start > model.max_time
    if not np.isfinite(scores(model, X[:ROWS_SCORED])).all():
        return "not finite"
    if model.fit_status_ == CERTIFIED:
        return "certified" if meets_tol(problem) else "false claim"
    if not warned:
        return "silent stop"
    # A fit that the deadline cut short may report an earlier stall as its status.
    if model.fit_status_ == OUT_OF_TIME or overdue:
        return "out of time"
    data = model, X, y, weights
    floor = linear_referee.floor(*data) if type(model) in LINEAR_MODELS else judge(*data).floor
    return "warned, floor above tol/100" if floor > model.tol / 100 else "warned needlessly"


def meets_tol(problem):
    """Whether the referee confirms the fit. It takes a more exact look before it says no."""
    model, data = problem.model, (problem.X, problem.y, problem.weights)
    if type(model) in LINEAR_MODELS:
        return linear_referee.meets_tol(model, *data)
    verdicts = (judge(model, *data, extended=extended) for extended in (False, True))
    # The referee's own float64 sums are good to a few floors.
    return any(violation <= model.tol + 4 * floor for violation, floor in verdicts)


def fit_warns(problem):
    """Fits the model, and tells whether it gave a ConvergenceWarning."""
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ConvergenceWarning)
        warnings.filterwarnings("ignore", "nu is too small")
        try:
            problem.model.fit(problem.X, problem.y, sample_weight=problem.weights)
        except ValueError as error:
            for words in REFUSALS:
                if words in str(error):
                    raise Refusal(words) from error
            raise
    return any(issubclass(warning.category, ConvergenceWarning) for warning in caught)


def run(family, seeds, max_time=None):
    """Prints the seeds worth a look, and returns the seeds of each ending."""
    endings = {}
    for seed in seeds:
        problem = draw(family, seed)
        if max_time is not None:
            problem.model.set_params(max_time=max_time)
        try:
            result, detail = ending(problem), ""
        except Exception as error:  # One broken fit should not end a long run.
            result, detail = "error", f" {error!r}"
        endings.setdefault(result, []).append(seed)
        if result in FAULTS + WEAKNESSES:
            model = " ".join(repr(problem.model).split())
            print(f"{family} {seed}: {result}{detail}: {model} on {problem.X.shape}", flush=True)
    return endings


if __name__ == "__main__":
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("family", choices=FAMILIES)
    parser.add_argument("first", type=int, nargs="?", default=0, help="the first seed")
    parser.add_argument("stop", type=int, help="one more than the last seed")
    parser.add_argument("--max-time", type=float, help="seconds for a fit, if not the family's")
    arguments = parser.parse_args()
    start = time.process_time()
    with threadpool_limits(1):
        endings = run(arguments.family, range(arguments.first, arguments.stop), arguments.max_time)
    for name in sorted(endings):
        print(f"{len(endings[name]):6} {name}")
    print(f"{time.process_time() - start:.0f} s of processor time")
    sys.exit(any(fault in endings for fault in FAULTS))
