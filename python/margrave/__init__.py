"""Support vector machines with scikit-learn's interface, on a Rust core, certified in float64."""

from importlib import import_module
from types import ModuleType

# First, so that threadpoolctl knows the extension before it can come across it.
from margrave import _threads  # noqa: F401  # isort: skip
from margrave import projections
from margrave._classifiers import SVC, NuSVC
from margrave._diagnostics import Diagnosis, PairDiagnosis, diagnose
from margrave._dual import DualResult, History, solve_dual
from margrave._from_sklearn import from_sklearn
from margrave._kernels import KernelCheck, check_kernel, kernel_matrix
from margrave._margrave import SIMD_LEVEL, __version__
from margrave._one_class import OneClassSVM
from margrave._regressors import SVR, NuSVR
from margrave._search import SVCCV, SVRCV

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
    "NuSVC",
    "NuSVR",
    "OneClassSVM",
    "PairDiagnosis",
    "__version__",
    "check_kernel",
    "diagnose",
    "from_sklearn",
    "kernel_matrix",
    "projections",
    "solve_dual",
]

# Pickles name these classes by their public path, so that private modules are free to move.
for _estimator in (SVC, NuSVC, SVR, NuSVR, OneClassSVM, SVCCV, SVRCV):
    _estimator.__module__ = __name__


def __getattr__(name: str) -> ModuleType:
    # `margrave.plot` needs matplotlib, and so is imported on first use.
    if name == "plot":
        return import_module("margrave.plot")
    raise AttributeError(f"module 'margrave' has no attribute {name!r}")
