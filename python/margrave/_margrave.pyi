from collections.abc import Callable, Sequence
from typing import Any, final

import numpy as np
from numpy.typing import NDArray

from margrave._types import Floats, KernelSpec, MachineSpec, Rows, SolverSpec

__all__ = [
    "CACHED_ROW_VALUES",
    "MOST_CLASSES",
    "MOST_FEATURES",
    "MOST_ROWS",
    "SIMD_LEVEL",
    "Checkpoint",
    "LinearCheckpoint",
    "Predictor",
    "__version__",
    "box_hyperplane",
    "check_run",
    "enclosing_radius_squared",
    "fit",
    "fit_linear",
    "fork_seconds",
    "kernel_matrix",
    "linear_classes",
    "linear_scores",
    "panic_for_test",
    "polyhedron",
    "restart_trace",
    "scale_gamma",
    "simplex",
    "solve_dual",
    "thread_count",
]

__version__: str
SIMD_LEVEL: str
CACHED_ROW_VALUES: int
MOST_CLASSES: int
MOST_FEATURES: int
MOST_ROWS: int

@final
class Checkpoint: ...

@final
class LinearCheckpoint: ...

@final
class Predictor:
    def __new__(
        cls,
        kernel: KernelSpec,
        coef: Rows | None,
        coefficients: tuple[Floats, list[int]],
        support: NDArray[np.uint32],
        width: int,
        vectors: Rows,
        intercepts: Floats,
    ) -> Predictor: ...
    def classes(self, x: Rows, n_jobs: int | None) -> NDArray[np.uint32]: ...
    def scores(self, x: Rows, n_jobs: int | None) -> Floats: ...
    def votes(self, x: Rows, n_jobs: int | None) -> Floats: ...
    def probabilities(self, x: Rows, slopes_and_offsets: Floats, n_jobs: int | None) -> Floats: ...

def check_run(
    targets_spec: tuple[NDArray[np.uint32], int] | Floats | None,
    run: tuple[MachineSpec, Floats],
    rows: int,
) -> None: ...
def fit(
    x: Rows,
    kernel: KernelSpec,
    y: tuple[NDArray[np.uint32], int] | Floats | None,
    runs: Sequence[tuple[MachineSpec, Floats]],
    solver: SolverSpec,
    *,
    n_jobs: int | None,
    start: tuple[NDArray[np.uint32], tuple[Floats, list[int]], float] | None = None,
    checkpoint: Checkpoint | None = None,
    keep_checkpoint: bool = False,
    folds: NDArray[np.uint8] | None = None,
    watch: Callable[[int, int, float], None] | None = None,
    report: bool = False,
) -> list[dict[str, Any]]: ...
def fit_linear(
    x: Rows,
    y: tuple[NDArray[np.uint32], int] | Floats,
    machine: tuple[MachineSpec, Floats],
    choices: tuple[bool, float | None, bool],
    solver: SolverSpec,
    *,
    n_jobs: int | None,
    checkpoint: LinearCheckpoint | None = None,
    keep_checkpoint: bool = False,
    folds: NDArray[np.uint8] | None = None,
    watch: Callable[[int, int, float], None] | None = None,
    report: bool = False,
) -> dict[str, Any]: ...
def linear_classes(
    model: tuple[Rows, bool, Floats], x: Rows, n_jobs: int | None
) -> NDArray[np.uint32]: ...
def linear_scores(
    model: tuple[Rows, bool, Floats],
    x: Rows,
    n_jobs: int | None,
    slopes_and_offsets: Floats | None = None,
) -> Floats: ...
def panic_for_test(work: int) -> None: ...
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
def scale_gamma(x: Rows, weights: Floats, n_jobs: int | None) -> float: ...
def enclosing_radius_squared(
    kernel: KernelSpec, x: Rows, rows: NDArray[np.uint32], n_jobs: int | None
) -> float: ...
def simplex(point: Floats, total: float, out: Floats) -> None: ...
def box_hyperplane(
    point: Floats, weights: Floats, lower: Floats, upper: Floats, total: float
) -> None: ...
def polyhedron(point: Floats, a: Floats, b: Floats) -> None: ...
def fork_seconds() -> float: ...
def restart_trace(threads: int | None) -> list[tuple[float, int]]: ...
def thread_count(n_jobs: int | None) -> int: ...
