from collections.abc import Callable, Sequence
from typing import Any, final

import numpy as np
from numpy.typing import NDArray

from margrave._types import Floats, KernelSpec, MachineSpec, Rows, SolverSpec

__all__ = [
    "MOST_CLASSES",
    "MOST_FEATURES",
    "SIMD_LEVEL",
    "Predictor",
    "__version__",
    "box_hyperplane",
    "enclosing_radius_squared",
    "fit",
    "kernel_matrix",
    "polyhedron",
    "simplex",
    "solve_dual",
    "thread_count",
    "weighted_variance",
]

__version__: str
SIMD_LEVEL: str
MOST_CLASSES: int
MOST_FEATURES: int

@final
class Predictor:
    @staticmethod
    def from_vectors(
        kernel: KernelSpec,
        vectors: Rows,
        coefficients: tuple[Floats, list[int]],
        intercepts: Floats,
    ) -> Predictor: ...
    @staticmethod
    def from_columns(
        columns: NDArray[np.uint32],
        width: int,
        coefficients: tuple[Floats, list[int]],
        intercepts: Floats,
    ) -> Predictor: ...
    @staticmethod
    def from_hyperplanes(w: Rows, intercepts: Floats) -> Predictor: ...
    def classes(self, x: Rows, n_jobs: int | None) -> NDArray[np.uint32]: ...
    def scores(self, x: Rows, n_jobs: int | None) -> Floats: ...
    def votes(self, x: Rows, n_jobs: int | None) -> Floats: ...
    def probabilities(self, x: Rows, sigmoids: Floats, n_jobs: int | None) -> Floats: ...

def fit(
    x: Rows,
    kernel: KernelSpec,
    targets: tuple[NDArray[np.uint32], int] | Floats | None,
    runs: Sequence[tuple[MachineSpec, Floats]],
    solver: SolverSpec,
    *,
    n_jobs: int | None,
    start: tuple[NDArray[np.uint32], tuple[Floats, list[int]], float] | None = None,
    folds: NDArray[np.uint8] | None = None,
    watch: Callable[[int, int, float], None] | None = None,
) -> list[dict[str, Any]]: ...
def solve_dual(
    kernel: Rows, signs: Floats, c: float, squared: bool, solver: SolverSpec, n_jobs: int | None
) -> dict[str, Any]: ...
def kernel_matrix(
    kernel: KernelSpec,
    x: Rows,
    z: Rows | None,
    out: NDArray[np.floating[Any]],
    n_jobs: int | None,
) -> None: ...
def weighted_variance(x: Rows, weights: Floats, n_jobs: int | None) -> float: ...
def enclosing_radius_squared(
    kernel: KernelSpec, x: Rows, rows: NDArray[np.uint32], n_jobs: int | None
) -> float: ...
def simplex(point: Floats, total: float, out: Floats) -> None: ...
def box_hyperplane(
    point: Floats, weights: Floats, lower: Floats, upper: Floats, total: float
) -> None: ...
def polyhedron(point: Floats, a: Floats, b: Floats) -> None: ...
def thread_count(n_jobs: int | None) -> int: ...
