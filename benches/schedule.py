"""A job as a tree of forks and joins, and the time that it would take on any number of workers.

The simulation is greedy list scheduling: no worker is idle while a task may start. As in rayon, a
worker stays with its own fork while that has tasks, and otherwise steals from the oldest fork.
"""

from collections import deque
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from heapq import heappop, heappush
from itertools import count
from math import log2

# The codes of src/runtime/trace.rs. A positive one opens a fork with so many lanes.
TASK_BEGINS, TASK_ENDS, JOIN = 0, -1, -2

# One after another: seconds of serial work, and forks.
type Task = list[float | Fork]


@dataclass(slots=True)
class Fork:
    # The most tasks that may run at a time.
    lanes: int
    tasks: list[Task] = field(default_factory=list)
    # The workers that each task has to itself, or None if it shares those of the job.
    own_workers: int | None = None


def parse(events: Iterable[tuple[float, int]], seconds: float) -> Task:
    """The tree of a recording that lasted so many seconds."""
    tasks: list[Task] = [[]]
    forks: list[Fork] = []
    last = 0.0
    for time, code in events:
        # The time between two tasks of a fork is the recording's own, and is left out.
        if code > 0:
            forks.append(Fork(code))
            tasks[-1] += time - last, forks[-1]
        elif code == TASK_BEGINS:
            tasks.append([])
            forks[-1].tasks.append(tasks[-1])
        elif code == TASK_ENDS:
            tasks.pop().append(time - last)
        elif code == JOIN:
            forks.pop()
        last = time
    if forks:
        raise ValueError("the recording ends inside a fork, so one of its tasks failed")
    return [*tasks[0], seconds - last]


def serial_parts(task: Task) -> Iterator[float | Fork]:
    """The task's steps, with each fork of one lane replaced by the steps of its tasks."""
    for step in task:
        if isinstance(step, Fork) and step.lanes == 1:
            for inner in step.tasks:
                yield from serial_parts(inner)
        else:
            yield step


def serial_share(task: Task) -> float:
    """The share of the work that is outside every fork of two lanes or more."""
    serial = sum(step for step in serial_parts(task) if not isinstance(step, Fork))
    return serial / simulate(task, workers=1)


@dataclass(slots=True)
class _Strand:
    """A task that has begun."""

    steps: Iterator[float | Fork]
    fork: _OpenFork | None


@dataclass(slots=True, eq=False)
class _OpenFork:
    """A fork that has not joined, and the strand that goes on when it has."""

    owner: _Strand
    lanes: int
    waiting: deque[Task]
    running: int = 0


def simulate(job: Task, workers: int, fork_seconds: float = 0.0) -> float:
    """The job's time on so many workers. A fork and its join cost `fork_seconds` on two."""
    # The strands that have a worker, by the time at which they take their next step.
    busy: list[tuple[float, int, _Strand]] = []
    # The forks with tasks that have not begun, oldest first.
    offers: list[_OpenFork] = []
    order = count()

    def resume(strand: _Strand, time: float) -> None:
        heappush(busy, (time, next(order), strand))

    def hand_out(own: _OpenFork, time: float) -> None:
        for fork in own, *offers:
            while fork.waiting and fork.running < fork.lanes and len(busy) < workers:
                fork.running += 1
                resume(_Strand(_steps(fork.waiting.popleft(), workers, fork_seconds), fork), time)
                if not fork.waiting:
                    offers.remove(fork)

    resume(_Strand(_steps(job, workers, fork_seconds), None), 0.0)
    while True:
        now, _, strand = heappop(busy)
        match next(strand.steps, None), strand.fork:
            case None, None:
                return now
            case None, fork:
                fork.running -= 1
                if fork.running or fork.waiting:
                    hand_out(fork, now)
                else:
                    resume(fork.owner, now)
            case Fork(lanes, tasks), _:
                offers.append(_OpenFork(strand, lanes, deque(tasks)))
                hand_out(offers[-1], now)
            case seconds, _:
                resume(strand, now + seconds)


def _steps(task: Task, workers: int, fork_seconds: float) -> Iterator[float | Fork]:
    """The task's steps, with each fork's cost before it."""
    for step in task:
        if not isinstance(step, Fork):
            yield step
        elif step.tasks:
            # rayon spreads a fork by halving it, so n workers are reached in log₂ n steals.
            yield fork_seconds * log2(min(step.lanes, workers))
            if step.own_workers is None:
                yield step
            else:
                own = min(step.own_workers, workers)
                yield Fork(step.lanes, [[simulate(each, own, fork_seconds)] for each in step.tasks])
