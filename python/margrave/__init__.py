"""Support vector machines with scikit-learn's interface, on a Rust core, certified in float64."""

from importlib import import_module
from types import ModuleType

# First, so that threadpoolctl knows the extension before it can come across it.
from margrave import _threads  # noqa: F401  # isort: skip
from margrave import projections
from margrave._classifiers import SVC, NuSVC
from margrave._diagnosis import Diagnosis, PairDiagnosis
from margrave._diagnostics import diagnose
from margrave._dual import DualResult, History, solve_dual
from margrave._exchange import from_sklearn, to_sklearn
from margrave._kernels import KernelCheck, check_kernel, kernel_matrix
from margrave._l1_min_c import l1_min_c
from margrave._linear import LinearSVC, LinearSVR
from margrave._margrave import SIMD_LEVEL, __version__
from margrave._one_class import OneClassSVM
from margrave._patching import patch_sklearn, unpatch_sklearn
from margrave._regressors import SVR, NuSVR
from margrave._search_estimators import SVCCV, SVRCV

__all__ = [
    "SIMD_LEVEL",
    "SVC",
    "SVCCV",
    "SVR",
    "SVRCV",
    "Diagnosis",
    "DualResult",
    "History",
    "KernelCheck",
    "LinearSVC",
    "LinearSVR",
    "NuSVC",
    "NuSVR",
    "OneClassSVM",
    "PairDiagnosis",
    "__version__",
    "check_kernel",
    "diagnose",
    "from_sklearn",
    "kernel_matrix",
    "l1_min_c",
    "patch_sklearn",
    "projections",
    "solve_dual",
    "to_sklearn",
    "unpatch_sklearn",
]

# Pickles name these classes by their public path, so that private modules are free to move.
for _estimator in (SVC, NuSVC, SVR, NuSVR, OneClassSVM, LinearSVC, LinearSVR, SVCCV, SVRCV):
    _estimator.__module__ = __name__


def __getattr__(name: str) -> ModuleType:
    # These need optional packages, and so are imported on first use.
    if name in ("dask", "plot"):
        return import_module(f"margrave.{name}")
    raise AttributeError(f"module 'margrave' has no attribute {name!r}")
