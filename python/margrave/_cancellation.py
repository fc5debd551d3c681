"""Stopping work on other threads, which no signal reaches."""

from collections.abc import Generator
from contextlib import contextmanager
from threading import Condition
from typing import Any


class Cancellation:
    """A flag that tasks poll, and a count of the tasks that are still running."""

    def __init__(self) -> None:
        self._changed = Condition()
        self._cancelled = False
        self._running = 0

    def __reduce__(self) -> tuple[Any, ...]:
        # A copy in another process is never cancelled. joblib's backend stops those tasks.
        return Cancellation, ()

    @contextmanager
    def task(self) -> Generator[None]:
        """Marks a task as running. One that starts after `cancel` raises at once."""
        with self._changed:
            self.check()
            self._running += 1
        try:
            yield
        finally:
            with self._changed:
                self._running -= 1
                self._changed.notify_all()

    def check(self, *progress: Any) -> None:
        """Raises after `cancel`. It ignores its arguments, so that it can be a fit's `watch`."""
        if self._cancelled:
            raise InterruptedError("the search was cancelled")

    def cancel(self) -> None:
        """Tells the tasks to stop, and waits until they have."""
        with self._changed:
            self._cancelled = True
            self._changed.wait_for(lambda: self._running == 0)
