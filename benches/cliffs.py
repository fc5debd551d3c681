"""Looks for cliffs: neighbouring problems whose fit times differ far more than their work.

    python cliffs.py                      every walk, in under four minutes
    python cliffs.py rbf                  the walks of one kernel
    python cliffs.py features linear-C    one axis for every kernel, and one more walk

A walk fits SVC while one of rows, features, classes, C and gamma grows in small steps. A fit's
work is rows × support vectors × (features + 16), where 16 stands for the part of a kernel value's
cost that is the same at any width. A cliff is a step over which time ÷ work changes over 3x.
Exits 1 if there is a cliff, or if a walk or a fit ran out of time. Needs a quiet machine.
"""

import argparse
import sys
import time
import warnings
from dataclasses import dataclass, replace
from functools import partial

import numpy as np
from margrave import SVC
from measure import best_time
from sklearn.exceptions import ConvergenceWarning

CLIFF = 3
FIXED_COST_IN_FEATURES = 16
OUT_OF_TIME = 2  # A value of `fit_status_`.
# Seconds spent repeating a fit: at first, and again on both sides of a seeming cliff.
FIRST_LOOK, SECOND_LOOK = 0.03, 0.3


def steps(first, last, factor):
    """From `first` to `last` by about `factor`, in whole numbers if `first` is one."""
    values = np.geomspace(first, last, round(np.log(last / first) / np.log(factor)) + 1)
    return (np.unique(values.round().astype(int)) if isinstance(first, int) else values).tolist()


AXES = {
    "rows": steps(50, 30_000, 1.25),
    "features": steps(2, 2500, 1.25),
    "classes": steps(2, 200, 1.25),
    "C": steps(1e-3, 1e3, 1.5),
    "gamma": steps(1e-3, 30.0, 1.5),
}
WALKS = {
    f"{kernel}-{axis}": (kernel, axis)
    for kernel in ("linear", "poly", "rbf", "sigmoid")
    for axis in AXES
    if (kernel, axis) != ("linear", "gamma")
}


@dataclass(frozen=True)
class Point:
    """A problem. The defaults are the values that a walk holds still."""

    kernel: str
    rows: int = 2000
    features: int = 16
    classes: int = 2
    C: float = 1.0
    gamma: float = 1.0  # In units of 1 / features.

    def data(self):
        """Each column has its own seed, so a larger problem contains a smaller one."""
        noise, *columns = (
            np.random.default_rng(seed).normal(size=self.rows) for seed in range(self.features + 1)
        )
        X = np.column_stack(columns)
        signal = X[:, 0] + 0.5 * X[:, 0] * X[:, 1] + 0.5 * noise
        return X, signal.argsort().argsort() * self.classes // self.rows


@dataclass(frozen=True)
class Timing:
    point: Point
    seconds: float
    support: int
    finished: bool

    @property
    def seconds_per_work(self):
        width = self.point.features + FIXED_COST_IN_FEATURES
        return self.seconds / (self.point.rows * max(self.support, 1) * width)


def time_fit(point, repeat_seconds, max_time):
    gamma = point.gamma / point.features
    model = SVC(kernel=point.kernel, C=point.C, gamma=gamma, max_time=max_time)
    seconds = best_time(partial(model.fit, *point.data()), repeat_seconds)
    return Timing(point, seconds, len(model.support_), model.fit_status_ != OUT_OF_TIME)


def jump(before, after):
    ratio = after.seconds_per_work / before.seconds_per_work
    return max(ratio, 1 / ratio)


def walk(name, budget, verbose):
    """Yields a line for each cliff, and for whatever the walk had no time to measure."""
    kernel, axis = WALKS[name]
    deadline = time.perf_counter() + budget

    def describe(timing):
        return (
            f"{axis}={getattr(timing.point, axis):.5g} takes {'' if timing.finished else 'over '}"
            f"{timing.seconds:.3g} s with {timing.support} support vectors"
        )

    before = None
    for value in AXES[axis]:
        # A fit gets a third of what is left, so that a slow stretch does not hide the rest.
        max_time = (deadline - time.perf_counter()) / 3
        if max_time <= 0:
            yield f"out of time before {axis}={value:.5g}"
            return
        after = time_fit(replace(Point(kernel), **{axis: value}), FIRST_LOOK, max_time)
        if before and jump(before, after) > CLIFF:
            # A long fit's time is steady, but a short one's may have been disturbed.
            before, after = (
                time_fit(side.point, SECOND_LOOK, max_time) if side.seconds < SECOND_LOOK else side
                for side in (before, after)
            )
            if (size := jump(before, after)) > CLIFF:
                yield f"cliff of {size:.1f}x: {describe(before)}; {describe(after)}"
        if not after.finished:
            yield f"out of time: {describe(after)}"
        elif verbose:
            print(f"  {describe(after)}", flush=True)
        before = after


def main():
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("names", nargs="*", help="kernels, axes, or walks such as rbf-rows")
    parser.add_argument("--seconds", type=float, default=11, help="allowed for each walk")
    parser.add_argument("--verbose", action="store_true", help="print every step")
    arguments = parser.parse_args()
    names, aliases = set(arguments.names), {name: {name, *WALKS[name]} for name in WALKS}
    if unknown := names.difference(*aliases.values()):
        parser.error(f"no kernel, axis or walk named {', '.join(sorted(unknown))}")
    warnings.simplefilter("ignore", ConvergenceWarning)
    findings = 0
    for name in WALKS:
        if not names or names & aliases[name]:
            print(name, flush=True)
            for finding in walk(name, arguments.seconds, arguments.verbose):
                print(f"  {finding}", flush=True)
                findings += 1
    print(f"{findings} to explain")
    return int(findings > 0)


if __name__ == "__main__":
    sys.exit(main())
