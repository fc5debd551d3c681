"""X, y and the weights as aligned partitions, and passes over them."""

from collections.abc import Callable
from contextlib import AbstractContextManager
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
import scipy.sparse as sp
from dask.base import is_dask_collection

from margrave._inputs import as_rows, as_weights, count_rows
from margrave._types import SparseRows
from margrave.dask._batch import Batch
from margrave.dask._blocks import Blocks, cut_like, row_blocks
from margrave.dask._cluster import Cluster


class Dataset:
    """The training data. Nothing is persisted: each pass runs the collections' own graphs."""

    def __init__(self, X: Any, y: Any, sample_weight: Any, owner: str) -> None:
        if y is None:
            raise ValueError(f"{owner} requires y to be passed, but the target y is None.")
        columns = {"y": y}
        if not (sample_weight is None or np.isscalar(sample_weight)):
            columns["sample_weight"] = sample_weight
        blocks = {"X": row_blocks(X, "X")}
        blocks |= {name: row_blocks(_lazy(column), name) for name, column in columns.items()}

        self.cluster = Cluster()
        blocks = self._with_lengths(blocks)
        self.size = _common_size(blocks)
        of_X = blocks.pop("X")
        tasks, lengths = zip(*(pair for pair in zip(*of_X, strict=True) if pair[1]), strict=True)
        starts = np.cumsum([0, *lengths[:-1]]).tolist()
        aligned = [cut_like(column, lengths) for column in blocks.values()]
        if "sample_weight" not in columns:
            aligned.append([sample_weight] * len(tasks))
        self._partitions = list(zip(starts, lengths, tasks, *aligned, strict=True))

    def _with_lengths(self, blocks: dict[str, Blocks]) -> dict[str, Blocks]:
        """Counts the rows of the collections that do not know their lengths, in one pass."""
        unknown = {name: each for name, each in blocks.items() if np.isnan(each.lengths).any()}
        if not unknown:
            return blocks
        tasks = [(task,) for each in unknown.values() for task in each.tasks]
        with self.cluster.map(count_rows, tasks) as counts:
            for name, each in unknown.items():
                unknown[name] = Blocks(each.tasks, [next(counts) for _ in each.tasks])
        return blocks | unknown

    def map(self, function: Callable[[Batch], Any]) -> AbstractContextManager[Any]:
        """One pass: the function's result for each partition, in order."""
        return self.cluster.map(partial(_read_and_call, function), self._partitions)


def _lazy(column: Any) -> Any:
    from_array: Callable[..., Any] = da.from_array
    return column if is_dask_collection(column) else from_array(np.asanyarray(column), chunks=-1)


def _common_size(blocks: dict[str, Blocks]) -> int:
    sizes = {name: int(sum(each.lengths)) for name, each in blocks.items()}
    if len(set(sizes.values())) > 1:
        counts = " and ".join(f"{name} has {size}" for name, size in sizes.items())
        raise ValueError(f"Found input variables with inconsistent numbers of samples: {counts}")
    if sizes["X"] == 0:
        raise ValueError("X has 0 samples, while a minimum of 1 is required")
    return sizes["X"]


def _read_and_call(
    function: Callable[[Batch], Any], start: int, length: int, X: Any, y: Any, weights: Any
) -> Any:
    if count_rows(X) != length:
        raise ValueError(
            f"a partition of X has {count_rows(X)} rows where {length} were expected; "
            "X must give the same rows each time it is computed, so persist it or store it"
        )
    X = as_rows(X, keep_single=True)
    if isinstance(X, SparseRows):
        # SciPy would widen the indices to the index pointer's type, and they travel with the rows.
        starts = X.indptr.astype(np.int32) if len(X.data) < 2**31 else X.indptr
        X = sp.csr_array((X.data, X.indices, starts), shape=X.shape, copy=True)
        X.check_format()
        X.sum_duplicates()
    return function(Batch(np.arange(start, start + length), X, y, as_weights(weights, length)))
