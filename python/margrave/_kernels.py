"""Kernel matrices: computing one, and checking one."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from margrave import _margrave
from margrave._inputs import as_rows, dense
from margrave._parameters import KERNEL_FUNCTIONS, RULES, check, one_of
from margrave._types import Floats, KernelSpec, Rows

_MATRIX_RULES = RULES | {"kernel": one_of(*KERNEL_FUNCTIONS)}


def resolve_gamma(gamma: Any, rows: Rows, weights: Floats, n_jobs: int | None) -> float:
    """The number that `gamma` stands for on these rows."""
    if gamma == "auto":
        return 1 / rows.shape[1]
    if gamma != "scale":
        return float(gamma)
    return _margrave.scale_gamma(rows, weights, n_jobs)


def kernel_matrix(
    X: Any,
    Y: Any = None,
    *,
    kernel: str = "rbf",
    gamma: float | str | None = None,
    degree: int = 3,
    coef0: float = 0.0,
    n_jobs: int | None = None,
) -> NDArray[np.floating[Any]]:
    """The kernel's value for each row of X and each row of Y.

    Parameters
    ----------
    X, Y : array-like or sparse matrix of shape (n_rows, n_features)
        The rows. Y defaults to X.
    kernel : {"rbf", "linear", "poly", "sigmoid"}, default="rbf"
        The function.
    gamma : float, "auto" or "scale", default=None
        None and "auto" are 1 / n_features, as in `sklearn.metrics.pairwise`. "scale" is the
        estimators' default, taken from Y, which plays the training rows.
    degree : int, default=3
        The power of the polynomial kernel.
    coef0 : float, default=0.0
        The constant of the polynomial and sigmoid kernels.
    n_jobs : int, default=None
        The threads to use. None is every core that the process may use.

    Returns
    -------
    ndarray of shape (len(X), len(Y))
        In float32 if all input is float32, and otherwise in float64.

    Examples
    --------
    >>> from margrave import kernel_matrix
    >>> kernel_matrix([[0.0], [1.0]], gamma=1.0).round(3)
    array([[1.   , 0.368],
           [0.368, 1.   ]])
    """
    gamma = "auto" if gamma is None else gamma
    options = {"kernel": kernel, "gamma": gamma, "degree": degree, "coef0": coef0, "n_jobs": n_jobs}
    check("kernel_matrix", options, _MATRIX_RULES)
    rows = as_rows(X, keep_single=True)
    columns = rows if Y is None or Y is X else as_rows(Y, keep_single=True)
    gamma = resolve_gamma(gamma, columns, np.ones(columns.shape[0]), n_jobs)
    spec: KernelSpec = (kernel, gamma, float(coef0), int(degree))
    single = _is_single(X) and (Y is None or _is_single(Y))
    out = np.empty((rows.shape[0], columns.shape[0]), np.float32 if single else np.float64)
    _margrave.kernel_matrix(spec, rows, None if columns is rows else columns, out.ravel(), n_jobs)
    if columns is rows and kernel == "rbf":
        np.fill_diagonal(out, 1)
    return out


def _is_single(X: Any) -> bool:
    return (X.dtype if hasattr(X, "dtype") else np.asarray(X).dtype) == np.float32


@dataclass(frozen=True)
class KernelCheck:
    """The result of `check_kernel`. It is true if the matrix passed.

    Attributes
    ----------
    is_symmetric : bool
        Whether the asymmetry is within rounding.
    is_positive_semidefinite : bool
        Whether the smallest eigenvalue is zero or more, within rounding.
    asymmetry : float
        The largest |K[i, j] - K[j, i]|.
    smallest_eigenvalue, largest_eigenvalue : float
        Those of (K + K.T) / 2.
    n_rows : int
        The rows examined.
    """

    is_symmetric: bool
    is_positive_semidefinite: bool
    asymmetry: float
    smallest_eigenvalue: float
    largest_eigenvalue: float
    n_rows: int

    def __bool__(self) -> bool:
        return self.is_symmetric and self.is_positive_semidefinite

    def __str__(self) -> str:
        return (
            f"Mercer's condition {'holds' if self else 'fails'} on {self.n_rows} rows: asymmetry "
            f"{self.asymmetry:.3g}, eigenvalues from {self.smallest_eigenvalue:.3g} to "
            f"{self.largest_eigenvalue:.3g}"
        )


def check_kernel(K: Any, *, max_rows: int = 1000) -> KernelCheck:
    """Tests Mercer's condition, that a kernel matrix is symmetric and positive semidefinite.

    A failure on the sample is a proof. A pass speaks only for the rows examined.

    Parameters
    ----------
    K : array-like of shape (n_rows, n_rows)
        The kernel's values on a sample.
    max_rows : int, default=1000
        A larger matrix is examined on this many of its rows, drawn with a fixed seed.

    Returns
    -------
    KernelCheck

    Examples
    --------
    >>> from margrave import check_kernel
    >>> result = check_kernel([[1.0, 2.0], [2.0, 1.0]])
    >>> bool(result), round(result.smallest_eigenvalue, 6)
    (False, -1.0)
    """
    check("check_kernel", {"max_rows": max_rows})
    K = K.tocsr() if hasattr(K, "tocsr") else np.asarray(K)
    if K.ndim != 2 or K.shape[0] != K.shape[1]:
        raise ValueError(f"K must be a square matrix; got shape {K.shape}")
    epsilon = float(np.finfo(np.float32 if K.dtype == np.float32 else np.float64).eps)
    if K.shape[0] > max_rows:
        chosen = np.sort(np.random.default_rng(0).choice(K.shape[0], max_rows, replace=False))
        K = K[np.ix_(chosen, chosen)]
    sample = dense(as_rows(K.toarray() if hasattr(K, "toarray") else K))
    if not np.isfinite(sample).all():
        raise ValueError("K contains NaN or infinity")
    asymmetry = float(np.abs(sample - sample.T).max())
    smallest, largest = np.linalg.eigvalsh(sample / 2 + sample.T / 2)[[0, -1]].tolist()
    rounding = 64 * epsilon * float(np.abs(sample).max())
    return KernelCheck(
        is_symmetric=asymmetry <= rounding,
        is_positive_semidefinite=smallest >= -len(sample) * rounding,
        asymmetry=asymmetry,
        smallest_eigenvalue=smallest,
        largest_eigenvalue=largest,
        n_rows=len(sample),
    )
