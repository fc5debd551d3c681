"""What crosses into the extension."""

from time import perf_counter
from typing import Any, NamedTuple, Self, TypedDict

import numpy as np
from numpy.typing import NDArray

type Floats = NDArray[np.float64]
# In float64 or float32.
type Reals = NDArray[np.floating[Any]]


class SparseRows(NamedTuple):
    """CSR arrays. The extension checks them, and sums duplicates in a copy of its own."""

    indptr: NDArray[np.int64]
    indices: NDArray[np.int32]
    data: Reals
    columns: int

    @property
    def shape(self) -> tuple[int, int]:
        return len(self.indptr) - 1, self.columns


type Rows = Reals | SparseRows
# (name, gamma, coef0, degree)
type KernelSpec = tuple[str, float, float, int]

PRECOMPUTED: KernelSpec = ("precomputed", 0.0, 0.0, 0)


class MachineSpec(TypedDict):
    """Which machine to fit. `class_weights` has a factor for each class, or is empty."""

    name: str
    C: float
    nu: float
    epsilon: float
    squared: bool
    class_weights: list[float]


class Ending(NamedTuple):
    """How one or more solves ended: the worst of each measure."""

    status: int = 0
    violation: float = 0.0
    # The violation with all that rounding may hide. Infinite if the violation is an estimate.
    bound: float = 0.0

    @classmethod
    def of(cls, endings: dict[str, Any]) -> Ending:
        """From the extension's dict."""
        return cls(endings["status"], float(np.max(endings["violation"])), endings["bound"])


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

    def since(self, started: float) -> Self:
        """These settings, with the time that is left of a limit that began at `started`."""
        if self.max_time is None:
            return self
        return self._replace(max_time=max(self.max_time - (perf_counter() - started), 0.0))
