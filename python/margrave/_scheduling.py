"""Divides a search into paths, and runs them on joblib's active backend."""

from collections.abc import Iterator, Sequence
from contextlib import nullcontext
from itertools import product
from typing import Any

import numpy as np
from joblib.parallel import get_active_backend
from sklearn.utils.parallel import Parallel, delayed

from margrave import _margrave
from margrave._base import Training
from margrave._cancellation import Cancellation
from margrave._paths import Outcome, Path, SearchData, Step
from margrave._reporting import progress_bar
from margrave._types import SparseRows

# From this many stored values a row, kernel columns are worth keeping from fold to fold.
_WIDE_ROWS = 100


def evaluate(
    search: Any, data: SearchData, training: Training, steps: list[Step], gammas: list[Any]
) -> list[list[Outcome]]:
    """Each candidate's outcome on each split. The candidates run by step, and then by gamma."""
    rows, splits = training.rows, range(len(data.splits))
    values = len(rows.data) if isinstance(rows, SparseRows) else rows.size
    wide = values >= _WIDE_ROWS * rows.shape[0]
    shared = wide and _splits_can_share(data, training, gammas)
    bundles: list[Sequence[int]] = [splits] if shared else [[split] for split in splits]
    # C changes fastest along a path, so that each fit starts from its nearest neighbour.
    order = sorted(range(len(steps)), key=lambda i: (steps[i].get("epsilon", 0), steps[i]["C"]))
    # A larger gamma takes longer, and so starts sooner.
    tasks = list(product(np.argsort(-search.gammas_, kind="stable").tolist(), bundles))

    threads = _margrave.thread_count(search.n_jobs)
    # The few long paths of wide data keep the threads busier one after another.
    workers = 1 if wide else min(threads, len(tasks))
    n_jobs = search.n_jobs if wide else threads // workers
    cancellation, path_steps = Cancellation(), [steps[i] for i in order]
    paths = [Path(gammas[i], path_steps, bundle, n_jobs, cancellation) for i, bundle in tasks]

    outcomes = [[Outcome()] * len(splits) for _ in range(len(steps) * len(gammas))]
    size = {"total": len(outcomes) * len(splits), "unit": "fit"}
    with progress_bar(type(search).__name__, **size) if search.verbose else nullcontext() as bar:
        try:
            for (gamma, _), found in zip(tasks, _run(paths, data, workers), strict=True):
                for (step, split), outcome in found.items():
                    outcomes[order[step] * len(gammas) + gamma][split] = outcome
                if bar:
                    bar.update(len(found))
        finally:
            cancellation.cancel()
    return outcomes


def _splits_can_share(data: SearchData, training: Training, gammas: list[Any]) -> bool:
    """Whether a fit with no weight on the held-out rows equals a fit without those rows.

    It does not if anything is taken from the set of training rows: a callable kernel's values,
    gamma="scale", the calibration folds or the list of classes.
    """
    if training.objects is not None or "scale" in gammas:
        return False
    if not isinstance(training.targets, tuple):
        return True
    labels, classes = training.targets
    return not data.template._is_calibrated and all(
        np.bincount(labels[train], minlength=classes).all() for train, _ in data.splits
    )


def _run(
    paths: list[Path], data: SearchData, workers: int
) -> Iterator[dict[tuple[int, int], Outcome]]:
    """The results of the paths, in order, and one by one if the backend can give them so."""
    backend, _ = get_active_backend(prefer="threads")
    if type(backend).__name__ == "DaskDistributedBackend":
        # Each worker gets one copy now, so the tasks carry only a reference, and the loss of a
        # worker loses no data.
        data = backend.client.scatter(data, broadcast=True, hash=False)
    return_as = "generator" if backend.supports_return_generator else "list"
    # scikit-learn's `Parallel` carries its configuration into the tasks.
    parallel = Parallel(workers, prefer="threads", return_as=return_as, batch_size=1)
    return parallel(delayed(Path.run)(path, data) for path in paths)
