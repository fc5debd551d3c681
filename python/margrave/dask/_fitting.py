"""`margrave.dask.fit`."""

from contextlib import nullcontext
from typing import Any

from sklearn.utils.validation import validate_data

from margrave._base import BaseSVM
from margrave._classifiers import SVC
from margrave._linear import LinearSVC, LinearSVR
from margrave._parameters import KERNEL_FUNCTIONS
from margrave._regressors import SVR
from margrave._reporting import warn_unless_converged, watch_fit
from margrave.dask._job import Job
from margrave.dask._kernel_rounds import fit_kernel_machine
from margrave.dask._linear_rounds import fit_linear_model

# The parameters of which only some values are supported, and those values.
_SUPPORTED_VALUES: dict[str, tuple[Any, ...]] = {
    "kernel": KERNEL_FUNCTIONS,
    "multi_class": ("ovr",),
    "probability": (False,),
    "warm_start": (False,),
}


def fit[Model: SVC | SVR | LinearSVC | LinearSVR](
    estimator: Model, X: Any, y: Any, sample_weight: Any = None
) -> Model:
    """Fits an estimator to all rows of a Dask collection, on the current `distributed.Client`.

    The model is the one that `estimator.fit` gives in memory, within `tol`, and is certified on all
    rows. An error or an interrupt cancels the tasks, and leaves an earlier fit as it was.

    Parameters
    ----------
    estimator : SVC, SVR, LinearSVC or LinearSVR
        It is fitted in place. `probability`, `warm_start`, Crammer–Singer, and precomputed or
        callable kernels are not supported.
    X : Dask array or frame of shape (n_samples, n_features)
        The rows, in dense or sparse blocks of any sizes, known or not. Each pass computes X again
        unless it is persisted, and must get the same rows in the same order.
    y : Dask array or series, or array-like, of shape (n_samples,)
        The labels or the target values. They are matched with X by position, not by an index.
    sample_weight : Dask array or series, or array-like, of shape (n_samples,), default=None
        A whole weight equals that many copies of the row. Zero or less drops the row.

    Returns
    -------
    estimator
        The same estimator, fitted. `support_` holds positions in the whole collection.
    """
    _check_supported(estimator)
    owner, draft = type(estimator).__name__, estimator._draft()
    bar = watch_fit(owner, draft.tol, draft._is_linear) if draft.verbose else nullcontext(_ignore)
    with bar as watch:
        job = Job(draft, X, y, sample_weight)
        if hasattr(X, "columns"):
            validate_data(draft, X._meta, reset=True, skip_check_array=True)
        if isinstance(draft, BaseSVM):
            ending = fit_kernel_machine(draft, job, watch)
        else:
            ending = fit_linear_model(draft, job, watch)
        watch(len(draft.kkt_violation_), len(draft.kkt_violation_), ending.violation)
    estimator._commit(draft)
    if estimator.verbose >= 2:
        cluster = job.dataset.cluster
        print(
            f"{owner} passes: {cluster.passes}, rows: {job.dataset.size}, "
            f"most rows on the client: {job.most_rows_held}, "
            f"bytes sent: {cluster.bytes_sent}, bytes received: {cluster.bytes_received}"
        )
    warn_unless_converged(owner, ending, estimator._solver_spec(), estimator._is_linear)
    return estimator


def _check_supported(estimator: Any) -> None:
    if not isinstance(estimator, SVC | SVR | LinearSVC | LinearSVR):
        kind = type(estimator)
        given = (
            f"the class {estimator.__name__}"
            if kind is type
            else f"{kind.__module__}.{kind.__name__}"
        )
        raise TypeError(
            "margrave.dask.fit supports instances of Margrave's SVC, SVR, LinearSVC and LinearSVR; "
            f"got {given}"
        )
    estimator._check_parameters()
    for name, supported in _SUPPORTED_VALUES.items():
        value = getattr(estimator, name, supported[0])
        # "deprecated" is scikit-learn's default for `probability`, and means False.
        if value not in (*supported, "deprecated"):
            raise ValueError(
                f"margrave.dask.fit supports only {name}={' or '.join(map(repr, supported))}; "
                f"got {value!r}"
            )


def _ignore(*progress: Any) -> None:
    pass
