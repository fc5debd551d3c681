"""Divides a search into paths, and runs them on joblib's active backend."""

from collections.abc import Iterator
from itertools import product
from typing import Any

import numpy as np
from joblib.parallel import get_active_backend
from sklearn.utils.parallel import Parallel, delayed

from margrave import _margrave
from margrave._cancellation import Cancellation
from margrave._estimator import Training
from margrave._grids import Axis
from margrave._paths import Path, Step
from margrave._scoring import Outcome
from margrave._splits import SearchData
from margrave._types import SparseRows


class Scheduler:
    """Fits and scores a grid's candidates. As the grid grows, it fits only the new ones."""

    def __init__(self, data: SearchData, training: Training, axes: list[Axis], bar: Any) -> None:
        *self._step_axes, self._gamma_axis = axes
        self._bar, self._n_jobs = bar, data.template.n_jobs
        rows, self._splits = training.rows, list(range(len(data.splits)))
        values = len(rows.data) if isinstance(rows, SparseRows) else rows.size
        # The extension keeps the kernel columns of such rows, which then serve from fold to fold.
        self._is_wide = values >= _margrave.CACHED_ROW_VALUES * rows.shape[0]
        shared = self._is_wide and _splits_can_share(data, training, self._gamma_axis.values)
        self._bundles = [self._splits] if shared else [[split] for split in self._splits]
        # By gamma, step and split.
        self._outcomes: dict[tuple[Any, Step, int], Outcome] = {}

        self._backend, _ = get_active_backend(prefer="threads")
        self._data = data
        if type(self._backend).__name__ == "DaskDistributedBackend":
            # Each worker gets one copy now, so the tasks carry only a reference, and the loss of
            # a worker loses no data.
            self._data = self._backend.client.scatter(data, broadcast=True, hash=False)

    def evaluate(self) -> list[list[Outcome]]:
        """Each candidate's outcome on each split. The candidates run by step, and then by gamma."""
        steps = list(product(*([(a.name, value) for value in a.values] for a in self._step_axes)))
        tasks = self._pending_tasks(steps)
        threads = _margrave.thread_count(self._n_jobs)
        # The few long paths of wide data keep the threads busier one after another.
        workers = 1 if self._is_wide else min(threads, len(tasks))
        n_jobs = self._n_jobs if self._is_wide else threads // workers
        cancellation = Cancellation()
        paths = [Path(*task, n_jobs, cancellation) for task in tasks]
        if self._bar is not None:
            self._bar.total += sum(len(path.steps) * len(path.splits) for path in paths)
        try:
            for path, found in zip(paths, self._run(paths, workers), strict=True):
                for (step, split), outcome in found.items():
                    self._outcomes[path.gamma, step, split] = outcome
                if self._bar is not None:
                    self._bar.update(len(found))
        finally:
            cancellation.cancel()
        return [
            [self._outcomes[gamma, step, split] for split in self._splits]
            for step, gamma in product(steps, self._gamma_axis.values)
        ]

    def _pending_tasks(self, steps: list[Step]) -> list[tuple[Any, list[Step], list[int]]]:
        """The gamma, the steps and the splits of each path that has yet to run."""
        # C changes fastest along a path, so that each fit starts from its nearest neighbour.
        steps = sorted(set(steps), key=lambda step: step[::-1])
        # A larger gamma takes longer, and so starts sooner.
        numbers = dict(zip(self._gamma_axis.values, self._gamma_axis.numbers, strict=True))
        tasks = []
        for gamma in sorted(numbers, key=numbers.__getitem__, reverse=True):
            if pending := [step for step in steps if (gamma, step, 0) not in self._outcomes]:
                tasks += [(gamma, pending, bundle) for bundle in self._bundles]
        return tasks

    def _run(self, paths: list[Path], workers: int) -> Iterator[dict[tuple[Step, int], Outcome]]:
        """The results of the paths, in order, and one by one if the backend can give them so."""
        return_as = "generator" if self._backend.supports_return_generator else "list"
        # scikit-learn's `Parallel` carries its configuration into the tasks.
        parallel = Parallel(workers, prefer="threads", return_as=return_as, batch_size=1)
        return parallel(delayed(Path.run)(path, self._data) for path in paths)


def _splits_can_share(data: SearchData, training: Training, gammas: list[Any]) -> bool:
    """Whether a fit with no weight on the held-out rows equals a fit without those rows.

    It does not if anything is taken from the set of training rows: the preprocessing, a callable
    kernel's values, gamma="scale", the calibration folds or the list of classes.
    """
    if data.preprocessed or training.objects is not None or "scale" in gammas:
        return False
    if not isinstance(training.targets, tuple):
        return True
    labels, classes = training.targets
    return not data.template._is_calibrated and all(
        np.bincount(labels[train], minlength=classes).all() for train, _ in data.splits
    )
