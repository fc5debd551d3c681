"""`OneClassSVM`."""

from typing import Any, Self, override

import numpy as np
from numpy.typing import NDArray
from sklearn.base import OutlierMixin

from margrave._base import BaseSVM
from margrave._docs import with_shared_entries
from margrave._inputs import contiguous
from margrave._types import Floats

_INLIER_THEN_OUTLIER = np.array([1, -1], dtype=np.intp)


@with_shared_entries
class OneClassSVM(OutlierMixin, BaseSVM):
    """Novelty detection: a boundary around most of the data.

    Rows on the boundary are inliers. Where nu times the total weight is under one, `tol`
    tightens by that factor.

    Parameters
    ----------
    nu : float, default=0.5
        At most this share of the training weight is rejected.
    <kernel>
    <solver>
    <running>

    Attributes
    ----------
    offset_ : ndarray of shape (1,)
        `score_samples` less `decision_function`.
    <attributes>
    <features>

    Examples
    --------
    >>> from margrave import OneClassSVM
    >>> OneClassSVM(nu=0.1).fit([[0.0], [0.1], [0.2]]).predict([[0.0], [5.0]]).tolist()
    [1, -1]
    """

    _machine = "OneClassSVM"

    def __init__(
        self,
        *,
        nu: float = 0.5,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        solver: str = "auto",
        tol: float = 1e-3,
        max_iter: int = -1,
        max_time: float | None = None,
        shrinking: bool = True,
        cache_size: float = 200,
        warm_start: bool = False,
        n_jobs: int | None = None,
        verbose: bool | int = False,
    ) -> None:
        self._store(locals())

    @override
    def fit(self, X: Any, y: Any = None, sample_weight: Any = None) -> Self:
        """Finds the boundary. An error or an interrupt leaves an earlier fit as it was.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.
        y : ignored
            Present for pipelines.
        sample_weight : array-like of shape (n_samples,), default=None
            A whole weight equals that many copies of the row. Zero or less drops the row.

        Returns
        -------
        self
        """
        return super().fit(X, None, sample_weight)

    @property
    def offset_(self) -> Floats:
        """`score_samples` less `decision_function`."""
        # Read past `PredictorInput`, or each call of `score_samples` would rebuild the predictor.
        self._require_fit()
        return np.negative(vars(self)["intercept_"])

    @offset_.setter
    def offset_(self, offset: Any) -> None:
        self.intercept_ = -contiguous(offset)

    def decision_function(self, X: Any) -> Floats:
        """Each row's signed score: positive inside the boundary.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        return self._scores(X).ravel()

    def score_samples(self, X: Any) -> Floats:
        """Each row's score without the intercept.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        return self.decision_function(X) + self.offset_

    def predict(self, X: Any) -> NDArray[np.intp]:
        """+1 for each inlier and -1 for each outlier.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        predictor, rows = self._prepare(X)
        return _INLIER_THEN_OUTLIER.take(predictor.classes(rows, self.n_jobs))
