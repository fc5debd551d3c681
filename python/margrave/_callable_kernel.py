"""Kernels given as a Python function of two collections."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from margrave._inputs import count_rows, dense
from margrave._types import Floats


class CallableKernel(NamedTuple):
    """A fitted model's kernel, which prediction calls as `function(X, objects)`.

    `objects` is the training data as the caller passed it, and `columns` is each support vector's
    place among them. A model saved by 0.1.0 has only its support vectors as `objects`.
    """

    function: Callable[[Any, Any], Any]
    objects: Any
    columns: NDArray[np.int32]

    @property
    def shape(self) -> tuple[int, ...]:
        """The shape of `objects`, which may be a plain sequence."""
        return getattr(self.objects, "shape", None) or (len(self.objects),)


def call_kernel(function: Callable[[Any, Any], Any], left: Any, right: Any) -> Floats:
    """The kernel's matrix, checked, with a row for each of `left`."""
    shape = count_rows(left), count_rows(right)
    if shape[0] == 0:
        raise ValueError("X has 0 samples, and a minimum of 1 is required")
    matrix = dense(function(left, right)) if shape[1] else np.empty(shape)
    if matrix.shape != shape:
        raise ValueError(f"the kernel callable must return shape {shape}; got {matrix.shape}")
    if not np.isfinite(matrix).all():
        raise ValueError("the kernel callable returned NaN or infinity")
    return matrix
