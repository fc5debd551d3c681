"""Some rows of the collection: a worker's partition, or the client's working set."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from margrave._inputs import as_rows
from margrave._types import Floats, Rows
from margrave.dask._blocks import stack

type Indices = NDArray[np.int64]

# A task works on about this many values at a time, so that its float64 copies stay small.
_SPAN_VALUES = 1 << 18


class Batch(NamedTuple):
    # Each row's position in the whole collection, ascending.
    positions: Indices
    # An array or a CSR matrix, in float32 or float64.
    X: Any
    # Each row's place among the classes, or its target value.
    y: NDArray[Any]
    weights: Floats

    @property
    def size(self) -> int:
        return len(self.positions)

    @property
    def rows(self) -> Rows:
        """X as the extension takes it."""
        return as_rows(self.X, keep_single=True)

    def take(self, chosen: NDArray[Any] | slice) -> Batch:
        return Batch(self.positions[chosen], self.X[chosen], self.y[chosen], self.weights[chosen])

    def among(self, positions: Indices) -> NDArray[np.bool_]:
        """Whether each row is at one of these ascending positions."""
        first, last = positions.searchsorted(self.positions[[0, -1]])
        return np.isin(self.positions, positions[first : last + 1])

    def random(self, seed: int) -> np.random.Generator:
        """Random numbers that differ between partitions, and repeat if Dask runs a task again."""
        return np.random.default_rng([seed, int(self.positions[0])])

    def spans(self, extra_values: int = 0) -> Iterator[slice]:
        """The rows in short runs. The caller makes `extra_values` more for each row."""
        stored = self.X.nnz if sp.issparse(self.X) else self.X.size
        length = 1 + _SPAN_VALUES // (1 + stored // self.size + extra_values)
        return (slice(start, start + length) for start in range(0, self.size, length))

    def squares(self) -> Iterator[tuple[slice, Any]]:
        """Each span, with the squares of its entries in float64."""
        for span in self.spans():
            X = self.X[span].astype(np.float64)
            yield span, X.power(2) if sp.issparse(X) else np.square(X, out=X)


def join(batches: Sequence[Batch]) -> Batch:
    """All rows of batches that do not overlap."""
    joined = Batch(*(stack(field, axis=0) for field in zip(*batches, strict=True)))
    is_sorted = (np.diff(joined.positions) > 0).all()
    return joined if is_sorted else joined.take(joined.positions.argsort())


def largest(values: Floats, count: int) -> Indices:
    """The places of so many of the largest values, ascending."""
    if count >= len(values):
        return np.arange(len(values))
    return np.sort(np.argpartition(-values, count)[:count])
