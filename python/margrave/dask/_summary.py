"""The first pass, which checks the input and measures what a fit must know of all rows."""

from functools import partial
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from sklearn.utils import assert_all_finite

from margrave._inputs import as_labels, as_values
from margrave._types import Floats
from margrave.dask._batch import Batch
from margrave.dask._dataset import Dataset


class Moments(NamedTuple):
    """The total weight, the mean and the variance of each of some groups of values."""

    masses: Floats
    means: Floats
    variances: Floats

    @np.errstate(over="ignore", invalid="ignore")
    def pooled(self, groups: NDArray[Any] | None = None, count: int = 1) -> Moments:
        """Those of unions of the groups, or of all. `groups` names the union that each joins."""
        groups = np.zeros(len(self.masses), int) if groups is None else groups
        masses = np.bincount(groups, self.masses, count).astype(np.float64)
        shares = self.masses / np.where(masses > 0, masses, 1)[groups]
        means = np.bincount(groups, shares * self.means, count).astype(np.float64)
        # The law of total variance, which does not cancel where the mean is large.
        squares = self.variances + (self.means - means[groups]) ** 2
        variances = np.bincount(groups, shares * squares, count).astype(np.float64)
        return Moments(masses, means, variances)


class Summary(NamedTuple):
    """What is known of all rows. In regression they count as one class."""

    classes: NDArray[Any] | None
    # For each class: the rows of positive weight, and the moments of X's entries and of y.
    counts: NDArray[Any]
    of_X: Moments
    of_y: Moments
    # Σᵢ weightᵢ xᵢⱼ² for each feature j.
    column_squares: Floats

    @property
    def features(self) -> int:
        return len(self.column_squares)


def summarise(dataset: Dataset, owner: str, classifies: bool) -> Summary:
    parts: list[Summary] = []
    column_squares = None
    with dataset.map(partial(_summarise_partition, owner, classifies)) as results:
        for part in results:
            if column_squares is None:
                column_squares = np.zeros(part.features)
            if part.features != len(column_squares):
                widths = f"{len(column_squares)} and {part.features}"
                raise ValueError(f"the partitions of X differ in their features: {widths}")
            column_squares += part.column_squares
            parts.append(part._replace(column_squares=np.empty(0)))
    assert column_squares is not None
    classes, groups, count = None, np.zeros(len(parts), np.uint32), 1
    if classifies:
        classes, groups = as_labels(np.hstack([np.asarray(part.classes) for part in parts]), owner)
        count = len(classes)
    counts = np.bincount(groups, np.hstack([part.counts for part in parts]), count)
    of_X = Moments(*np.hstack([part.of_X for part in parts])).pooled(groups, count)
    of_y = Moments(*np.hstack([part.of_y for part in parts])).pooled(groups, count)
    return Summary(classes, counts, of_X, of_y, column_squares)


def _summarise_partition(owner: str, classifies: bool, batch: Batch) -> Summary:
    assert_all_finite(batch.X, input_name="X")
    zeros = np.zeros(batch.size)
    if classifies:
        (classes, groups), values = as_labels(batch.y, owner), zeros
    else:
        classes, groups, values = None, zeros.astype(np.uint32), as_values(batch.y, owner)
        assert_all_finite(values, input_name="y")
    count = 1 if classes is None else len(classes)
    # Values whose squares overflow are refused later, by the solver or as gamma is resolved.
    with np.errstate(over="ignore", invalid="ignore"):
        of_rows = np.hstack([_row_moments(batch.X[span]) for span in batch.spans()])
        return Summary(
            classes,
            np.bincount(groups, batch.weights > 0, count),
            Moments(batch.weights, *of_rows).pooled(groups, count),
            Moments(batch.weights, values, zeros).pooled(groups, count),
            np.asarray(sum(batch.weights[span] @ squares for span, squares in batch.squares())),
        )


def _row_moments(X: Any) -> tuple[Floats, Floats]:
    """The mean and the variance of each row's entries."""
    X, features = X.astype(np.float64), X.shape[1]
    means = X.sum(axis=1) / features
    if not sp.issparse(X):
        X -= means[:, None]
        return means, np.einsum("ij,ij->i", X, X) / features
    stored = np.diff(X.indptr)
    X.data = (X.data - means.repeat(stored)) ** 2
    return means, (X.sum(axis=1) + (features - stored) * means**2) / features


def score_scale(targets: Moments) -> float:
    """The natural size of a regressor's scores: the targets' standard deviation.

    As in the core, a spread within the targets' own rounding counts as one.
    """
    _, (mean,), (variance,) = targets.pooled()
    spread = float(np.sqrt(variance))
    return spread if spread > 64 * np.finfo(float).eps * abs(mean) else 1.0
