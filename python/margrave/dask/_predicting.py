"""`margrave.dask.predict`."""

from collections.abc import Callable
from functools import partial
from typing import Any

import dask.array as da
import numpy as np
from sklearn.utils.validation import check_is_fitted

from margrave._estimator import Estimator
from margrave._inputs import count_rows
from margrave.dask._blocks import row_blocks
from margrave.dask._cluster import TASK_THREADS, lazy_calls

_METHODS = "predict", "decision_function", "predict_proba", "predict_log_proba", "score_samples"


def predict(estimator: Any, X: Any, method: str = "predict") -> da.Array:
    """A fitted estimator's predictions for a Dask collection, lazily.

    Parameters
    ----------
    estimator : estimator
        Any of Margrave's kernel machines or linear models, however it was fitted. It is copied, so
        a later change does not reach the result.
    X : Dask array or frame of shape (n_samples, n_features)
        The rows, in dense or sparse blocks of any sizes, known or not.
    method : str, default="predict"
        "predict", "decision_function", "predict_proba", "predict_log_proba" or "score_samples".

    Returns
    -------
    dask.array.Array
        What the method gives for all rows, with a block for each of X's blocks of rows.
    """
    if not isinstance(estimator, Estimator):
        raise TypeError(
            "margrave.dask.predict supports Margrave's kernel machines and linear models; "
            f"got {type(estimator).__module__}.{type(estimator).__name__}"
        )
    if method not in _METHODS:
        raise ValueError(f"method must be one of {', '.join(map(repr, _METHODS))}; got {method!r}")
    check_is_fitted(estimator)
    if callable(getattr(estimator, "kernel", None)):
        raise ValueError("margrave.dask.predict supports named and precomputed kernels only")
    blocks, model = row_blocks(X, "X"), estimator._draft(fitted=True)
    model.n_jobs = TASK_THREADS
    # One row shows the result's type and width, and raises now if X has the wrong features.
    empty = getattr(model, method)(_row_of_zeros(X, model))[:0]
    tasks, _ = lazy_calls(partial(_predict, model, method, empty), [(t,) for t in blocks.tasks])
    from_delayed: Callable[..., da.Array] = da.from_delayed
    concatenate: Callable[..., da.Array] = da.concatenate
    return concatenate(
        [
            from_delayed(task, (length, *empty.shape[1:]), meta=empty)
            for task, length in zip(tasks, blocks.lengths, strict=True)
        ]
    )


def _row_of_zeros(X: Any, model: Estimator) -> Any:
    if hasattr(X, "columns"):
        return type(X._meta)(np.zeros((1, len(X.columns))), columns=X.columns)
    return np.zeros((1, model.n_features_in_ if np.isnan(X.shape[1]) else X.shape[1]))


def _predict(model: Estimator, method: str, empty: Any, block: Any) -> Any:
    return getattr(model, method)(block) if count_rows(block) else empty
