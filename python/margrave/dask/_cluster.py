"""Running tasks on the workers, and counting what travels."""

import pickle
import warnings
from collections.abc import Callable, Generator, Iterator, Sequence
from contextlib import contextmanager
from itertools import batched
from typing import Any

import cloudpickle
from dask.delayed import delayed
from dask.sizeof import sizeof
from distributed import get_client

# Dask gives each task one of a worker's threads, and so one core's share of its machine.
TASK_THREADS = 1
# Results fetched in one call. More save round trips, and take more of the client's memory.
_FETCHED_TOGETHER = 16


class Cluster:
    """The current Dask client, for the length of one fit."""

    def __init__(self) -> None:
        try:
            self._client: Any = get_client()
        except ValueError as error:
            raise RuntimeError(
                "margrave.dask.fit needs a cluster; create a distributed.Client first"
            ) from error
        self.passes = self.bytes_sent = self.bytes_received = 0

    @contextmanager
    def map(
        self, function: Callable[..., Any], arguments: Sequence[tuple[Any, ...]]
    ) -> Generator[Iterator[Any]]:
        """One pass: the function's results for each tuple of lazy arguments, in their order.

        Leaving the context, also by an error or an interrupt, cancels the tasks that are left.
        """
        tasks, size = lazy_calls(function, arguments)
        self.passes += 1
        self.bytes_sent += size
        with warnings.catch_warnings():
            # Dask suggests scattering a large model, but scattered data die with their worker.
            warnings.filterwarnings("ignore", "Sending large graph")
            futures = self._client.compute(tasks, optimize_graph=False)
        try:
            yield self._fetch(futures)
        finally:
            self._client.cancel(futures)

    def _fetch(self, futures: list[Any]) -> Iterator[Any]:
        for group in batched(futures, _FETCHED_TOGETHER, strict=False):
            for result in self._client.gather(group):
                self.bytes_received += sizeof(result)
                yield result


def lazy_calls(
    function: Callable[..., Any], arguments: Sequence[tuple[Any, ...]]
) -> tuple[list[Any], int]:
    """A `Delayed` call for each tuple of arguments, and the size of the function in bytes.

    The function, with the model bound to it, is copied now and enters the graph only once.
    """
    pickled = cloudpickle.dumps(function)
    shared = delayed(_load, pure=False)(pickled)
    return [delayed(_call, pure=False)(shared, *each) for each in arguments], len(pickled)


def _load(pickled: bytes) -> Any:
    # With `pickle.loads` itself as the task, a new worker would import this package on two threads
    # at once, the task's and the one that receives tasks, and their import locks can deadlock.
    return pickle.loads(pickled)


def _call(function: Callable[..., Any], *arguments: Any) -> Any:
    return function(*arguments)
