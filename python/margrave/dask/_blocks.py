"""From Dask's arrays and frames to lazy blocks of whole rows."""

from collections.abc import Sequence
from itertools import pairwise
from math import nan
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from dask.base import is_dask_collection
from dask.delayed import delayed


class Blocks(NamedTuple):
    """A `Delayed` for each block of rows, in order, and its length: NaN where that is unknown."""

    tasks: list[Any]
    lengths: Sequence[float]


def row_blocks(collection: Any, name: str) -> Blocks:
    if not (is_dask_collection(collection) and hasattr(collection, "to_delayed")):
        raise TypeError(
            f"{name} must be a Dask array or frame; got {type(collection).__name__}. "
            "For data in memory, call the estimator's own method."
        )
    dimensions = getattr(collection, "ndim", None)
    if dimensions not in ((2,) if name == "X" else (1, 2)):
        needed = "two dimensions, a sample and a feature" if name == "X" else "a value for each row"
        raise ValueError(f"{name} needs {needed}; got {dimensions} dimension(s)")
    if not hasattr(collection, "chunks"):
        tasks = collection.to_delayed()
        return Blocks(tasks, [nan] * len(tasks))
    # Left unfused, the tasks that X and y have in common run once.
    grid = collection.to_delayed(optimize_graph=False).reshape(collection.numblocks[0], -1)
    return Blocks([delayed(_join_columns)(*pieces) for pieces in grid], collection.chunks[0])


def _join_columns(*pieces: Any) -> Any:
    # The arrays of the `sparse` package convert to SciPy's.
    pieces = tuple(
        piece.tocsr() if hasattr(piece, "to_scipy_sparse") else piece for piece in pieces
    )
    return pieces[0] if len(pieces) == 1 else stack(pieces, axis=1)


def stack(pieces: Sequence[Any], axis: int) -> Any:
    """Joins matrices along an axis. The result is sparse if any of them is."""
    if any(map(sp.issparse, pieces)):
        join = sp.hstack if axis else sp.vstack
        return join([sp.csr_array(piece) for piece in pieces], format="csr")
    if any(map(np.ma.is_masked, pieces)):
        return np.ma.concatenate(pieces, axis=axis)
    return np.concatenate(pieces, axis=axis)


def cut_like(blocks: Blocks, lengths: Sequence[float]) -> list[Any]:
    """The same values in blocks of other lengths, none zero. All lengths must be known."""
    edges = np.cumsum([0, *blocks.lengths], dtype=np.int64)
    wanted = np.cumsum([0, *lengths], dtype=np.int64)
    tasks = []
    for start, stop in pairwise(wanted):
        first, last = edges.searchsorted(start, "right") - 1, edges.searchsorted(stop)
        span = int(start - edges[first]), int(stop - edges[first])
        tasks.append(delayed(_join_and_cut)(*span, *blocks.tasks[first:last]))
    return tasks


def _join_and_cut(start: int, stop: int, *pieces: Any) -> Any:
    # An empty block may have another dtype, which would change that of the labels.
    arrays = [np.asanyarray(piece) for piece in pieces if len(piece)]
    return (arrays[0] if len(arrays) == 1 else stack(arrays, axis=0))[start:stop]
