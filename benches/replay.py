"""Projects the speed-up on many cores from recorded schedules, and checks the method on two.

    python replay.py                                    bundled and generated data
    python replay.py --data FOLDER                      the groups "hard" and "large", and a search
    python replay.py --data FOLDER letter search:spam   chosen groups or cases; a search on a case

Each case runs four times: on one thread, on two, and recorded with its work cut for two threads and
for `--cores`. The replay knows nothing of shared caches, memory bandwidth, clock speed or the GIL.
Exits 1 if a case of over a second is predicted worse than `--error` or gains less than `--gain`.
"""

import argparse
import sys
import warnings
from collections.abc import Callable
from pathlib import Path
from statistics import median
from time import perf_counter
from typing import Any
from unittest import mock

import margrave
import numpy as np
from cases import Case, read_cases
from margrave import _margrave
from margrave._scheduling import Scheduler
from schedule import Fork, Task, parse, serial_share, simulate

SEARCH = "search:"
WITH_DATA = "hard", "large", "search:spam"
WITHOUT_DATA = "narrow", "ten-classes", "search:digits"
# A case that takes less than this on one thread is shown, but not held to the targets.
JUDGED_SECONDS = 1.0
# The calls whose median gives the cost of a fork.
FORK_TRIALS = 5

# A call that takes its number of threads.
type Job = Callable[[int], Any]


class Recording:
    """The schedule of a job that runs on this thread, with its work cut for `threads` threads."""

    def __init__(self, threads: int) -> None:
        self._threads, self._task = threads, []

    def of(self, call: Callable[[], Any]) -> Task:
        self._resume()
        try:
            call()
        finally:
            self._pause()
        return self._task

    def run_paths(self, scheduler: Scheduler, paths: list[Any], workers: int) -> list[Any]:
        """Stands for `Scheduler._run`: a fork in which each path has a pool of its own."""
        self._pause()
        fork, results = Fork(workers, own_workers=paths[0].n_jobs), []
        for path in paths:
            inner = Recording(path.n_jobs)
            fork.tasks.append(inner.of(lambda path=path: results.append(path.run(scheduler._data))))
        self._task.append(fork)
        self._resume()
        return results

    def _resume(self) -> None:
        self._started = perf_counter()
        _margrave.restart_trace(self._threads)

    def _pause(self) -> None:
        seconds = perf_counter() - self._started
        self._task += parse(_margrave.restart_trace(None), seconds)


def record(job: Job, threads: int) -> Task:
    recording = Recording(threads)
    with (
        mock.patch.object(Scheduler, "_run", lambda *args: recording.run_paths(*args)),
        # The extension would cap a search's threads by this machine's cores.
        mock.patch.object(_margrave, "thread_count", return_value=threads),
    ):
        return recording.of(lambda: job(threads))


def seconds_of(job: Job, threads: int) -> float:
    started = perf_counter()
    job(threads)
    return perf_counter() - started


def job_of(name: str, case: Case, folder: Path) -> Job:
    X, y, *_ = case.load(folder)
    kind, params = case.estimator, case.params
    if name.startswith(SEARCH):
        kind = f"{kind}CV"
        params = {key: params[key] for key in params.keys() - {"C", "gamma", "epsilon"}}
    return lambda threads: getattr(margrave, kind)(**params, n_jobs=threads).fit(X, y)


def choose(names: list[str]) -> dict[str, Case]:
    cases = read_cases(Path(__file__).with_name("cases.toml"))
    searches = {SEARCH + n: case for n, case in cases.items() if case.estimator in ("SVC", "SVR")}
    chosen = {}
    for name in names:
        found = {n: case for n, case in cases.items() if name in (n, case.group)}
        if name in searches:
            found = {name: searches[name]}
        if not found:
            sys.exit(f"no case, group or search named {name}")
        chosen |= found
    return chosen


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("names", nargs="*")
    parser.add_argument("--data", type=Path, help="a folder of real data sets")
    parser.add_argument("--cores", type=int, default=16, help="for the projection")
    parser.add_argument("--repeat", type=int, default=1, help="take the best of so many runs")
    parser.add_argument("--error", type=float, default=0.1, help="the most, on two threads")
    parser.add_argument("--gain", type=float, default=10.0, help="the least, on --cores")
    arguments = parser.parse_args()
    if min(arguments.cores, arguments.repeat) < 1:
        parser.error("--cores and --repeat must be at least 1")
    return arguments


def main() -> int:
    args = parse_arguments()
    cases = choose(args.names or (WITH_DATA if args.data else WITHOUT_DATA))
    if not args.data and any(case.needs_files for case in cases.values()):
        sys.exit("these cases need --data")
    fork_seconds = median(_margrave.fork_seconds() for _ in range(FORK_TRIALS))
    print(f"A fork and its join cost {fork_seconds * 1e6:.0f} µs on two threads.\n")
    print("| Case | One thread, s | Two threads, s | Two, predicted, s | Error ", end="")
    print(f"| Speed-up on {args.cores}, projected | Serial share |\n|---|{'--:|' * 6}", flush=True)
    missed = []
    for name, case in cases.items():
        job, runs = job_of(name, case, args.data), []
        for _ in range(args.repeat):
            one, two = seconds_of(job, 1), seconds_of(job, 2)
            predicted = simulate(record(job, 2), 2, fork_seconds)
            schedule = record(job, args.cores)
            runs.append((one, two, predicted, simulate(schedule, args.cores, fork_seconds)))
        one, two, predicted, projected = np.min(runs, axis=0)
        error, gain = predicted / two - 1, one / projected
        print(
            f"| {name} | {one:.3g} | {two:.3g} | {predicted:.3g} | {error:+.0%} | {gain:.1f}x "
            f"| {serial_share(schedule):.1%} |",
            flush=True,
        )
        if one > JUDGED_SECONDS and (abs(error) > args.error or gain < args.gain):
            missed.append(name)
    print(f"\nOff target: {', '.join(missed) or 'none'}")
    return int(bool(missed))


if __name__ == "__main__":
    warnings.filterwarnings("ignore", "The best candidate lies on the edge")
    sys.exit(main())
