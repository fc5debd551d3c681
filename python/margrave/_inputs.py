"""From data as users hold it to the arrays that the extension takes. Nothing is changed in place.

Plain arrays skip scikit-learn's validation, which takes longer than a small fit. The extension
checks every value either way.
"""

from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from sklearn import get_config
from sklearn.exceptions import DataConversionWarning
from sklearn.utils import assert_all_finite, check_array, column_or_1d
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import validate_data

from margrave._margrave import MOST_CLASSES, MOST_FEATURES, MOST_ROWS
from margrave._types import Floats, Reals, Rows, SparseRows
from margrave._warnings import warn

_REAL_KINDS = "fiub"


def contiguous(values: Any, dtype: Any = np.float64) -> NDArray[Any]:
    """`values` as an aligned array in C order, copied only if need be."""
    array = np.ascontiguousarray(values, dtype=dtype)
    return array if array.flags.aligned else array.copy()


def real_array(values: Any, name: str) -> Floats:
    """An array of any shape, of real numbers."""
    if np.iscomplexobj(values):
        raise ValueError(f"Complex data not supported in {name}")
    return contiguous(values)


def _is_plain(X: Any) -> bool:
    return type(X) is np.ndarray and X.ndim == 2 and X.size > 0 and X.dtype.kind in _REAL_KINDS


def check_size(X: Any) -> None:
    """Refuses input past the limits, by its shape alone."""
    shape: tuple[int, ...] = getattr(X, "shape", ())
    rows, features = (*shape, 0, 0)[:2]
    if rows > MOST_ROWS:
        raise ValueError(f"X has {rows} rows, past the limit of {MOST_ROWS}")
    if features > MOST_FEATURES:
        raise ValueError(f"X has {features} features, past the limit of {MOST_FEATURES}")


def _real_type(values: Any, keep_single: bool) -> Any:
    return np.float32 if keep_single and values.dtype == np.float32 else np.float64


def _reals(values: NDArray[Any], keep_single: bool) -> Reals:
    return contiguous(values, _real_type(values, keep_single))


def as_rows(X: Any, keep_single: bool = False) -> Rows:
    """A two-dimensional input with at least one row and one feature.

    It is in float64, or with `keep_single` in float32 if it was so.
    """
    if _is_plain(X) and X.size <= MOST_ROWS:
        return _reals(X, keep_single)
    check_size(X)
    if sp.issparse(X):
        return sparse_rows(X, keep_single=keep_single)
    if np.ma.is_masked(X):
        raise ValueError("Input X has masked entries; remove or impute those values")
    # A data frame of sparse columns comes back as a sparse matrix.
    dtypes = [np.float64, np.float32]
    X = check_array(X, accept_sparse=True, dtype=dtypes, ensure_all_finite=False, input_name="X")
    return sparse_rows(X, keep_single=keep_single) if sp.issparse(X) else _reals(X, keep_single)


def sparse_rows(X: Any, *, allow_empty: bool = False, keep_single: bool = False) -> SparseRows:
    if X.ndim != 2 or (0 in X.shape and not allow_empty):
        raise ValueError(f"X needs two dimensions, a sample and a feature; got shape {X.shape}")
    if X.dtype.kind not in _REAL_KINDS:
        raise ValueError(f"Complex data not supported; X has dtype {X.dtype}")
    if X.format != "csr":
        # SciPy's conversions sort their input in place, and trust its indices.
        X = X.copy()
        if hasattr(X, "check_format"):
            X.check_format()
        # Duplicate entries are summed, which must not wrap around as integers would.
        X = X.astype(_real_type(X, keep_single), copy=False).tocsr()
    if len(X.indptr) != X.shape[0] + 1:
        raise ValueError("the sparse matrix has a broken index pointer")
    indices = X.indices
    if indices.dtype != np.int32:
        indices = indices.clip(-1, MOST_FEATURES)
    indptr, indices = contiguous(X.indptr, np.int64), contiguous(indices, np.int32)
    return SparseRows(indptr, indices, _reals(X.data, keep_single), X.shape[1])


def checked_rows(estimator: Any, X: Any, *, reset: bool) -> Rows:
    """`as_rows`, with the estimator's feature count and names set or checked."""
    if not (_is_plain(X) or sp.issparse(X)) or "feature_names_in_" in vars(estimator):
        # A name that is wrong says more than a count that is wrong, and a shape more than both.
        rows = as_rows(X, keep_single=True)
        validate_data(
            estimator, X if hasattr(X, "shape") else rows, reset=reset, skip_check_array=True
        )
        return rows
    rows = as_rows(X, keep_single=True)
    if reset:
        estimator.n_features_in_ = rows.shape[1]
    elif rows.shape[1] != getattr(estimator, "n_features_in_", rows.shape[1]):
        assert_all_finite(rows if isinstance(rows, np.ndarray) else rows.data, input_name="X")
        validate_data(estimator, X, reset=False, skip_check_array=True)
    return rows


def csr(*arguments: Any, **options: Any) -> Any:
    """A CSR matrix of the type that scikit-learn is set to return."""
    arrays = get_config().get("sparse_interface") == "sparray"
    return (sp.csr_array if arrays else sp.csr_matrix)(*arguments, **options)


def full_csr(values: Floats) -> Any:
    """A CSR matrix that stores its zeros too, as scikit-learn's `dual_coef_` does."""
    lines, count = values.shape
    indices, indptr = np.tile(np.arange(count), lines), count * np.arange(lines + 1)
    return csr((values.ravel(), indices, indptr), shape=values.shape)


def dense(matrix: Any) -> Floats:
    return contiguous(matrix.toarray() if sp.issparse(matrix) else matrix)


def count_rows(objects: Any) -> int:
    """The length of any collection. A sparse matrix has no `len`."""
    return objects.shape[0] if hasattr(objects, "shape") else len(objects)


def take_rows(rows: Rows, chosen: NDArray[Any]) -> Any:
    """A copy of the chosen rows in float64, as an array or a canonical CSR matrix."""
    if not isinstance(rows, SparseRows):
        return contiguous(rows.take(chosen, axis=0))
    taken = csr((rows.data, rows.indices, rows.indptr), shape=rows.shape)[chosen]
    taken.data = contiguous(taken.data)
    taken.sum_duplicates()
    return taken


def _column(y: Any, owner: str) -> NDArray[Any]:
    if y is None:
        raise ValueError(f"{owner} requires y to be passed, but the target y is None.")
    if type(y) is np.ndarray and y.ndim == 1 and y.dtype.kind in _REAL_KINDS:
        return y
    if np.ma.is_masked(y):
        raise ValueError("Input y has masked entries; remove those rows")
    column = column_or_1d(y)
    if np.asarray(y).ndim == 2:
        # The words are scikit-learn's, whose own warning would point at this file.
        warn(
            "A column-vector y was passed when a 1d array was expected. Please change the shape "
            "of y to (n_samples, ), for example using ravel().",
            DataConversionWarning,
        )
    return column


def as_values(y: Any, owner: str) -> Floats:
    """Regression targets."""
    return real_array(_column(y, owner), "y")


def as_labels(y: Any, owner: str) -> tuple[NDArray[Any], NDArray[np.uint32]]:
    """The sorted classes, and each row's place among them."""
    y = _column(y, owner)
    if y.dtype.kind == "f" and not np.isfinite(y).all():
        raise ValueError("Input y contains NaN or infinity")
    try:
        classes = np.unique(y)
    except TypeError as error:
        raise ValueError("the labels cannot be sorted: y has missing or mixed types") from error
    kind = classes.dtype.kind
    if kind not in "iubU" and not (kind == "f" and (classes == classes.round()).all()):
        check_classification_targets(classes[:20] if kind == "O" else classes.repeat(2))
    if len(classes) > MOST_CLASSES:
        raise ValueError(
            f"y has {len(classes)} classes, past the limit of {MOST_CLASSES}; "
            "are the labels row ids?"
        )
    return classes, classes.searchsorted(y).astype(np.uint32)


def as_weights(sample_weight: Any, count: int) -> Floats:
    """One weight for each row. A negative weight becomes zero, which drops its row."""
    if sample_weight is None:
        return np.ones(count)
    weights = real_array(np.asarray(sample_weight), "sample_weight")
    if np.isscalar(sample_weight):
        weights = np.full(count, weights[0])
    elif weights.shape == (0,):  # scikit-learn reads an empty list as no weights.
        weights = np.ones(count)
    if weights.shape != (count,):
        raise ValueError(
            f"sample_weight and X have incompatible shapes: {weights.shape} for {count} rows"
        )
    if not np.isfinite(weights).all():
        raise ValueError("Input sample_weight contains NaN or infinity")
    return weights.clip(min=0)
