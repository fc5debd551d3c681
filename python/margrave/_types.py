"""What crosses into the extension."""

from typing import NamedTuple, TypeAlias, TypedDict

import numpy as np
from numpy.typing import NDArray

Floats: TypeAlias = NDArray[np.float64]


class SparseRows(NamedTuple):
    """CSR arrays. The extension checks them, and sums duplicates in a copy of its own."""

    indptr: NDArray[np.int64]
    indices: NDArray[np.int32]
    data: Floats
    columns: int

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.indptr) - 1, self.columns


Rows: TypeAlias = Floats | SparseRows
# (name, gamma, coef0, degree)
KernelSpec: TypeAlias = tuple[str, float, float, int]

PRECOMPUTED: KernelSpec = ("precomputed", 0.0, 0.0, 0)


class MachineSpec(TypedDict):
    """Which machine to fit. With `capped`, an infeasible nu becomes the largest feasible one."""

    name: str
    C: float
    nu: float
    epsilon: float
    squared: bool
    capped: bool


class SolverSpec(NamedTuple):
    """A solve's settings. With `lipschitz`, projected gradient is the plain algorithm."""

    solver: str
    tol: float
    max_iter: int
    max_time: float | None = None
    shrinking: bool = True
    cache_size: float = 200.0
    block_size: int | None = None
    lipschitz: float | None = None
    history: bool = False
