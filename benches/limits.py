"""Checks the promises about time and memory, on generated data.

    python limits.py                     every check
    python limits.py deadline memory     chosen checks
    python limits.py --scale 0.02        a quick run on smaller problems, which proves little

Each line gives a figure, its limit and a verdict. Exits 1 on a failure. Needs Linux and a quiet
machine.
"""

import argparse
import multiprocessing
import signal
import sys
import warnings
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from time import perf_counter, process_time, sleep
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from cases import generated
from margrave import SVC, SVR, NuSVC, NuSVR, OneClassSVM
from margrave.projections import polyhedron
from measure import best_time, reset_peak_mb, status_mb
from sklearn.base import clone, is_classifier, is_regressor
from sklearn.isotonic import isotonic_regression
from sklearn.metrics import roc_auc_score
from sklearn.model_selection import GridSearchCV
from sklearn.utils import check_X_y

MB = 2**20


class Figure(NamedTuple):
    """A measurement, which passes if it is at most its limit."""

    label: str
    value: float
    limit: float
    unit: str


def seconds(call, *arguments):
    return best_time(partial(call, *arguments), seconds=0)


def curved(model, rows, width=20):
    """A noisy function of three features, cut into unequal classes for a classifier."""
    rng = np.random.default_rng(0)
    X = rng.normal(size=(rows, width))
    signal = X[:, 0] + X[:, 1] * X[:, 2] + 0.5 * rng.normal(size=rows)
    return X, signal > 0.5 if is_classifier(model) else signal


def clusters(rows, classes, width=16, spread=0.8):
    rng, y = np.random.default_rng(0), np.arange(rows) % classes
    return rng.normal(size=(classes, width))[y] + spread * rng.normal(size=(rows, width)), y


def estimators():
    linear = SVC(kernel="linear"), SVR(kernel="linear")
    return SVC(), SVC(probability=True), NuSVC(), SVR(), NuSVR(), OneClassSVM(), *linear


def deadline(size):
    """`max_time` holds within 20% plus 0.1 s, once the input is read."""

    def overruns(model, X, y, label):
        reading = seconds(check_X_y, X, y) + seconds(np.unique, y) * is_classifier(model)
        for max_time in (0.2, 1.0, 5.0) if len(y) >= 1_000_000 else (0.2, 1.0):
            taken = seconds(clone(model).set_params(max_time=max_time).fit, X, y) - reading
            yield Figure(f"{model}, {label}, {max_time=}", taken, 1.2 * max_time + 0.1, "s")

    for rows in (size(100_000), size(1_000_000)):
        for model in estimators():
            yield from overruns(model, *curved(model, rows), f"{rows} rows")
        for classes in (26, size(300)):
            for model in (SVC(C=10), SVC(C=10, probability=True)):
                label = f"{rows} rows, {classes} classes"
                yield from overruns(model, *clusters(rows, classes), label)


def error_over_a_constants(model, X, y):
    """The model's error as a multiple of the best constant's."""
    if is_classifier(model):
        return (model.predict(X) != y).mean() / (1 - np.bincount(y).max() / len(y))
    if is_regressor(model):
        return np.abs(model.predict(X) - y).mean() / np.abs(np.median(y) - y).mean()
    # A constant ranks a row below an outlier half of the time.
    scores = model.decision_function(np.r_[X, 2 * X])
    return (1 - roc_auc_score(np.arange(len(scores)) < len(X), scores)) / 0.5


def early_stops(size):
    """A fit that a limit stops is never worse than a constant."""
    rows = size(30_000)
    cases = [(model, *curved(model, rows), "") for model in estimators()]
    cases += [(model, *clusters(rows, 26), ", 26 classes") for model in (SVC(C=10), NuSVC())]
    for model, X, y, label in cases:
        whole = seconds(model.fit, X, y)
        limits = [{"max_iter": count} for count in (1, 10, 100, 1000)]
        limits += [{"max_time": round(share * whole, 4)} for share in (0, 0.03, 0.1, 0.3, 0.5)]
        stopped = (clone(model).set_params(**limit).fit(X, y) for limit in limits)
        errors = [error_over_a_constants(fit, X[:5000], y[:5000]) for fit in stopped]
        # The constant is fitted to the very rows that are scored, which flatters it by up to 1%.
        label = f"{model}{label}, worst at {limits[np.argmax(errors)]}"
        yield Figure(label, max(errors), 1.01, "× a constant's error")


def part_time(size):
    """A fit with part of the time that it needs is nearly as accurate as a whole one."""
    for model, (X, y), shares, allowed in [
        (SVC(), curved(SVC(), size(150_000)), (0.1, 0.2, 0.3, 0.5), 0.03),
        (SVC(C=10), clusters(size(60_000), 26), (0.5,), 0.05),
    ]:
        held = len(y) // 30
        train, test = (X[held:], y[held:]), (X[:held], y[:held])
        whole = seconds(model.fit, *train)
        for share in shares:
            short = clone(model).set_params(max_time=share * whole).fit(*train)
            label = f"{len(model.classes_)} classes, {share:.0%} of the time"
            yield Figure(label, model.score(*test) - short.score(*test), allowed, "accuracy lost")


def auto_solver(size):
    """With a linear kernel, `solver="auto"` is never over 1.5x slower than "smo"."""
    for rows in (size(1000), size(3000), size(10_000)):
        for width in (16, 64, 256, 512, 800, 1024, 1025, 2000):
            rng = np.random.default_rng(0)
            X = rng.normal(size=(rows, width))
            signal = X[:, 0] + rng.normal(size=rows)
            for share in (0.5, 0.04):
                y = signal > np.quantile(signal, 1 - share)
                auto = best_time(partial(SVC(kernel="linear").fit, X, y), 0.3)
                # Once "smo" has taken as long as "auto", the check has passed.
                smo = SVC(kernel="linear", solver="smo", max_time=auto)
                ratio = auto / best_time(partial(smo.fit, X, y), 0.3)
                label = f"{rows} × {width}, {share:.0%} positive"
                label += ', "smo" cut short' if smo.fit_status_ else ""
                yield Figure(label, ratio, 1.5, '× the time of "smo"')


def outlying_cells(size):
    """A few huge cells, such as a missing-value code, cost only their own rows."""
    for model in (SVC(gamma=0.01), SVR(gamma=0.01), OneClassSVM(gamma=0.01)):
        X, y = curved(model, size(6000), width=100)
        clean = best_time(partial(model.fit, X, y))
        for count, code in ((1, 999_999_999), (5, -9999)):
            marked = X.copy()
            marked[5 + np.arange(count), 3 + np.arange(count)] = code
            ratio = best_time(partial(model.fit, marked, y)) / clean
            yield Figure(f"{model}, {count} of {code}", ratio, 2, "× the clean time")


def chain(size):
    """`polyhedron` solves a chain of 800 order constraints in a second."""
    v = np.random.default_rng(0).normal(size=size(800))
    A, results = -np.diff(np.eye(len(v)), axis=0), []
    label = f"{len(v)} variables"
    late = interrupted_after(10, lambda: results.append(polyhedron(v, A, np.zeros(len(A)))))
    if late is not None:
        yield Figure(f"{label}, unfinished", 10 + late, 1, "s")
        return
    yield Figure(label, seconds(polyhedron, v, A, np.zeros(len(A))), 1, "s")
    error = np.abs(results[0] - isotonic_regression(v)).max()
    yield Figure(label, error, 1e-6, "from the isotonic fit")


def peak_of_a_fit(make, rows, width, classes, options):
    """The fit's extra peak memory, against the bound in the manual's guarantees."""
    X, y = make(rows=rows, width=width, classes=classes)
    before, model = reset_peak_mb(), SVC(**options).fit(X, y)
    used = status_mb("VmHWM") - before
    arrays = sum(getattr(value, "nbytes", 0) for value in vars(model).values())
    bound = model.cache_size + 64 + (3 * 8 * rows * max(width, 4) + 128 * rows + arrays) / MB
    return Figure(f"{model}, {rows} × {width}, {classes} classes", used, bound, "MB")


def memory(size):
    """A fit keeps to its documented bound, and many fits leave nothing behind."""
    for case in [
        (generated, size(100_000), 10, 2, {}),
        (generated, size(1_000_000), 10, 2, {"kernel": "linear"}),
        (generated, size(20_000), 300, 2, {}),
        (generated, size(20_000), 300, 4, {"cache_size": 20}),
        (partial(clusters, spread=0.5), 3 * size(2000), 10, size(2000), {}),
    ]:
        # A new process has no freed memory that a fit could reuse unseen.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            yield process.submit(peak_of_a_fit, *case).result()
    X, y = generated(1500)

    def in_use_after(fits):
        for _ in range(fits):
            SVC().fit(X, y).predict(X)
        return status_mb("VmRSS")

    settled = in_use_after(size(100))
    yield Figure(f"growth over {size(900)} fits", in_use_after(size(900)) - settled, 5, "MB")


def interrupted_after(wait, call):
    """How long the call goes on after a Ctrl-C at `wait` seconds; None if it ends before that."""
    signal.signal(signal.SIGALRM, signal.default_int_handler)
    start = perf_counter()
    try:
        signal.setitimer(signal.ITIMER_REAL, wait)
        call()
        signal.setitimer(signal.ITIMER_REAL, 0)
    except KeyboardInterrupt:
        late = perf_counter() - start - wait
        if late < 0:  # The user's own Ctrl-C.
            raise
        return late
    finally:
        signal.setitimer(signal.ITIMER_REAL, 0)
    return None


def unsorted_sparse(rows, width=100_000, per_row=1000):
    """A CSR matrix whose rows list their columns in no order, so that a fit must sort them."""
    rng = np.random.default_rng(0)
    columns = rng.integers(width, size=rows * per_row, dtype=np.int32)
    arrays = rng.random(len(columns)), columns, per_row * np.arange(rows + 1)
    return sp.csr_matrix(arrays, shape=(rows, width)), np.arange(rows) % 2


def long_calls(size):
    for rows, width, model in [
        (300_000, 10, SVC(C=1e3)),
        (40_000, 1000, SVC()),
        (60_000, 600, SVC(kernel="linear")),
        (8000, 6, SVC(C=1e8)),
        (100_000, 10, SVC(probability=True)),
        (3_000_000, 10, SVC()),
        (3_000_000, 10, SVC(kernel="linear")),
        (3_000_000, 10, SVR()),
        (3_000_000, 10, NuSVR()),
    ]:
        data = curved(model, size(rows), width)
        yield f"{model}.fit, {size(rows)} × {width}", partial(model.fit, *data)
    yield "SVC().fit, unsorted sparse rows", partial(SVC().fit, *unsorted_sparse(size(40_000)))
    for classes, methods, options in [
        (size(1500), ("predict", "decision_function"), {}),
        (size(300), ("predict_proba",), {"probability": True}),
    ]:
        X, y = clusters(3 * classes, classes, width=10, spread=0.5)
        yield f"{SVC(**options)}.fit, {classes} classes", partial(SVC(**options).fit, X, y)
        model, rows = SVC(**options).fit(X, y), np.resize(X, (size(22_500), 10))
        for method in methods:
            yield f"{method}, {classes} classes", partial(getattr(model, method), rows)


def interrupt(size):
    """Ctrl-C stops any phase of a call within 0.2 s."""
    for label, call in long_calls(size):
        delays = {}
        for wait in (0.01, 0.05, 0.15, 0.3, 0.7, 1.5, 3):
            if (late := interrupted_after(wait, call)) is None:
                break
            delays[wait] = late
        if delays:
            worst = max(delays, key=delays.get)
            yield Figure(f"{label}, worst at {worst} s", delays[worst], 0.2, "s")
        else:
            print(f"  ----  {label}: ended before the first interrupt")


def threads(size):
    """Idle threads leave their cores, and those of a fit do not slow a parallel search."""
    X, y = curved(SVC(), size(20_000))
    SVC().fit(X, y)
    before = process_time()
    sleep(1)
    yield Figure("busy in the second after a fit", process_time() - before, 0.02, "s")
    threaded, serial = (
        best_time(partial(GridSearchCV(model, {"C": [0.3, 1, 3, 10]}, n_jobs=-1).fit, X, y), 15)
        for model in (SVC(), SVC(n_jobs=1))
    )
    yield Figure("GridSearchCV(n_jobs=-1)", threaded / serial, 1.1, "× that over SVC(n_jobs=1)")


CHECKS = {
    check.__name__: check
    for check in (
        deadline,
        early_stops,
        part_time,
        auto_solver,
        outlying_cells,
        chain,
        memory,
        interrupt,
        threads,
    )
}


def main(checks, description):
    """Runs the checks that the command line names, and returns the exit status."""
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("names", nargs="*", help=", ".join(checks))
    parser.add_argument("--scale", type=float, default=1, help="a factor on the problems' sizes")
    arguments = parser.parse_args()
    if unknown := set(arguments.names) - set(checks):
        parser.error(f"no check named {', '.join(sorted(unknown))}")
    failures = 0
    for name in arguments.names or checks:
        print(f"{name}: {checks[name].__doc__}", flush=True)
        for label, value, limit, unit in checks[name](lambda n: max(round(arguments.scale * n), 3)):
            passed = value <= limit
            failures += not passed
            verdict = "pass" if passed else "FAIL"
            print(f"  {verdict}  {label}: {value:.4g} {unit} (at most {limit:.4g})", flush=True)
    print(f"{failures} failed")
    return int(failures > 0)


if __name__ == "__main__":
    warnings.simplefilter("ignore", UserWarning)  # Early stops warn, and are the point here.
    sys.exit(main(CHECKS, __doc__))
