"""What the rounds of any fit share: the data, the problem, the limits and the first sample."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from math import ceil
from time import monotonic
from typing import Any

import numpy as np
from numpy.typing import NDArray

from margrave import _margrave
from margrave._estimator import Estimator, Targets, Training
from margrave._inputs import as_labels, as_values
from margrave._tasks import Classifier
from margrave._types import Floats, SolverSpec
from margrave.dask._batch import Batch, join
from margrave.dask._dataset import Dataset
from margrave.dask._summary import Moments, score_scale, summarise

# The rows of the first sample. A larger one takes longer to solve, and can save a round.
FIRST_ROWS = 20_000
# The least share of the first sample that goes evenly to the classes, however rare they are.
_EVEN_SHARE = 0.2


class Job:
    """One fit. Making it reads the data once, and sets the draft's features and classes."""

    def __init__(self, draft: Estimator, X: Any, y: Any, sample_weight: Any) -> None:
        self._started = monotonic()
        self._solver = draft._solver_spec()
        self._owner = type(draft).__name__
        self.dataset = Dataset(X, y, sample_weight, self._owner)
        self.summary = summarise(self.dataset, self._owner, isinstance(draft, Classifier))
        draft.n_features_in_ = self.summary.features
        if self.summary.classes is not None:
            draft.classes_ = self.summary.classes

        # One row for each class, with the class's whole weight, gets the same class weights and
        # the same errors as all rows would.
        count = len(self.summary.counts)
        targets = self.targets(np.arange(count))
        stand_ins = Training(np.empty((count, 0)), None, targets)
        self.machine, self.class_masses = draft._formulate(stand_ins, self.summary.of_X.masses)
        _margrave.check_run(targets, (self.machine, self.class_masses), count)

        self.scale = score_scale(self.summary.of_y)
        # The largest violation that is certified.
        self.tol = draft.tol * min(self.scale, 1.0)
        self.most_rows_held = 0

    def targets(self, y: NDArray[Any]) -> Targets:
        """A batch's y as the extension takes it."""
        classes = self.summary.classes
        return y.astype(np.float64) if classes is None else (y.astype(np.uint32), len(classes))

    def map(self, function: Callable[[Batch], Any]) -> AbstractContextManager[Any]:
        """One pass, in which the function sees y as places among the classes, or as floats."""
        return self.dataset.map(partial(_with_targets, function, self._owner, self.summary.classes))

    def collect(self, batches: list[Batch]) -> Batch:
        """The client's new working set."""
        batch = join(batches)
        self.most_rows_held = max(self.most_rows_held, batch.size)
        return batch

    def first_sample(self) -> tuple[Batch, Floats]:
        """A stratified random sample of the rows with weight, and each one's chance to be in it."""
        counts = self.summary.counts
        even = _EVEN_SHARE / (len(counts) * counts.clip(min=1))
        rates = FIRST_ROWS * np.maximum(1 / counts.sum(), even)
        with self.map(partial(_sample_classes, rates)) as results:
            batches, chances = zip(*results, strict=True)
        return self.collect(list(batches)), np.concatenate(chances)

    @property
    def time_left(self) -> float | None:
        limit = self._solver.max_time
        return None if limit is None else max(limit - (monotonic() - self._started), 0.0)

    def solver(self, tol: float, targets: Targets, weights: Floats, max_iter: int) -> SolverSpec:
        """The settings that solve a working set to a violation of `tol`, in the time left."""
        if isinstance(targets, np.ndarray):
            # The core tightens tol by the spread of the targets that it sees. Undo that.
            tol /= min(score_scale(Moments(weights, targets, np.zeros(len(weights)))), 1.0)
        return self._solver._replace(tol=tol, max_iter=max_iter, max_time=self.time_left)


def _with_targets(
    function: Callable[[Batch], Any], owner: str, classes: NDArray[Any] | None, batch: Batch
) -> Any:
    if classes is None:
        return function(batch._replace(y=as_values(batch.y, owner)))
    own_classes, places = as_labels(batch.y, owner)
    return function(batch._replace(y=classes.searchsorted(own_classes)[places]))


def _sample_classes(rates: Floats, batch: Batch) -> tuple[Batch, Floats]:
    groups = batch.y if len(rates) > 1 else np.zeros(batch.size, int)
    random, chances = batch.random(0), np.zeros(batch.size)
    for group in np.unique(groups[batch.weights > 0]):
        members = np.flatnonzero((groups == group) & (batch.weights > 0))
        count = min(ceil(rates[group] * len(members)), len(members))
        chances[random.choice(members, count, replace=False)] = count / len(members)
    return batch.take(chances > 0), chances[chances > 0]
