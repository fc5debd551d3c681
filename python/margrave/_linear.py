"""`LinearSVC` and `LinearSVR`."""

from time import perf_counter
from typing import Any, Self, override

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from margrave import _margrave
from margrave._conversion import linear_to_stock
from margrave._docs import with_shared_entries
from margrave._estimator import Estimator, Training
from margrave._inputs import checked_rows, contiguous, csr, sparse_rows
from margrave._tasks import Classifier, Regressor
from margrave._types import Floats, Rows


class BaseLinear(Estimator):
    _is_linear = True

    penalty: str
    fit_intercept: bool
    intercept_scaling: float
    coef_: Any
    intercept_: Any

    # Where a fit with `warm_start` ended, for the next to go on from. Never pickled.
    _checkpoint_: _margrave.LinearCheckpoint | None = None

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = True
        return tags

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        state.pop("_checkpoint_", None)
        return state

    @override
    def _solve(
        self, training: Training, sample_weight: Floats, earlier: Self | None, **options: Any
    ) -> dict[str, Any]:
        started = perf_counter()
        # A row whose class has no weight still counts among the rest for the other classes.
        machine, _ = self._formulate(training, sample_weight)
        scaling = float(self.intercept_scaling) if self.fit_intercept else None
        is_joint = getattr(self, "multi_class", None) == "crammer_singer"
        folds = self._folds(training, sample_weight)
        assert training.targets is not None
        arrays = _margrave.fit_linear(
            training.rows,
            training.targets,
            (machine, sample_weight),
            (self.penalty == "l1", scaling, is_joint),
            self._solver_spec().since(started),
            checkpoint=None if earlier is None else earlier._checkpoint_,
            folds=folds,
            **options,
        )
        self._adopt(arrays)
        return arrays["endings"]

    def _adopt(self, arrays: dict[str, Any]) -> None:
        """Sets the fitted state from the extension's arrays."""
        endings = arrays["endings"]
        self.coef_ = arrays["coef"].T
        self.intercept_ = arrays["intercept"] if self.fit_intercept else 0.0
        self.fit_status_, self.kkt_violation_ = endings["status"], endings["violation"]
        self.n_iter_ = int(endings["n_iter"].max())
        self._checkpoint_ = arrays["checkpoint"]

    def _prepare(self, X: Any) -> tuple[tuple[Rows, bool, Floats], Rows]:
        """The model and X, as the extension takes them. It reads the fitted arrays in place."""
        if "coef_" not in vars(self):
            check_is_fitted(self, "coef_")
        self._check_n_jobs()
        rows = checked_rows(self, X, reset=False)
        weights, by_feature = _weights(self.coef_)
        intercepts = self.intercept_
        if np.isscalar(intercepts):
            intercepts = np.full(weights.shape[by_feature], intercepts)
        return (weights, by_feature, contiguous(intercepts)), rows

    @override
    def _scores(self, X: Any) -> Floats:
        return _margrave.linear_scores(*self._prepare(X), self.n_jobs)

    def to_sklearn(self) -> Any:
        """The same fitted model as a stock scikit-learn estimator, for exporters such as ONNX.

        Returns
        -------
        estimator
            The `sklearn.svm` class of the same name, with the same scores and no probabilities.
            A parameter that scikit-learn would refuse to fit with has its default there.
        """
        return linear_to_stock(self)


def _weights(coef: Any) -> tuple[Rows, bool]:
    """`coef` in C order, and whether that took a transpose, which has a row for each feature."""
    if type(coef) is not np.ndarray:
        if sp.issparse(coef):
            return sparse_rows(coef), False
        coef = np.asarray(coef)
    if coef.ndim == 1:
        coef = coef[None]
    return (contiguous(coef.T), True) if coef.flags.f_contiguous else (contiguous(coef), False)


@with_shared_entries
class LinearSVC(Classifier, BaseLinear):
    """Linear support vector classification, with one hyperplane for each class.

    Parameters
    ----------
    loss : {"squared_hinge", "hinge"}, default="squared_hinge"
        Whether slack is squared. Both work with both penalties.
    multi_class : {"ovr", "crammer_singer"}, default="ovr"
        Whether each class is fitted against the rest, or all at once. "crammer_singer" always has
        the hinge and the L2 penalty.
    <linear>
    <classifier>
    <running>

    Attributes
    ----------
    coef_ : ndarray of shape (n_classes, n_features), or (1, n_features) for two classes
        The weights of the features, in Fortran order.
    intercept_ : ndarray of shape (n_classes,) or (1,)
        The constants of the decision functions, or 0.0 without `fit_intercept`.
    classes_ : ndarray of shape (n_classes,)
        The labels, sorted.
    class_weight_ : ndarray of shape (n_classes,)
        Each class's factor.
    probA_, probB_ : ndarray of shape (n_classes,) or (1,)
        Platt's slope and offset for each hyperplane. Empty without `probability`.
    <linear attributes>
    <features>

    Examples
    --------
    >>> from margrave import LinearSVC
    >>> X, y = [[-1, 1], [-1, -1], [1, 1], [1, -1]], ["no", "no", "yes", "yes"]
    >>> model = LinearSVC(penalty="l1").fit(X, y)
    >>> model.coef_.round(3).tolist(), model.predict([[3, 0]]).tolist()
    ([[0.875, 0.0]], ['yes'])
    """

    _machine = "LinearSVC"

    def __init__(
        self,
        penalty: str = "l2",
        loss: str = "squared_hinge",
        *,
        dual: bool | str = "auto",
        tol: float = 1e-4,
        C: float = 1.0,
        multi_class: str = "ovr",
        fit_intercept: bool = True,
        intercept_scaling: float = 1,
        class_weight: Any = None,
        probability: bool = False,
        random_state: Any = None,
        max_iter: int = -1,
        max_time: float | None = None,
        warm_start: bool = False,
        n_jobs: int | None = None,
        verbose: bool | int = 0,
    ) -> None:
        self._store(locals())

    @override
    def _adopt(self, arrays: dict[str, Any]) -> None:
        super()._adopt(arrays)
        self.probA_, self.probB_ = arrays["sigmoids"].T.copy()

    def decision_function(self, X: Any) -> Floats:
        """The scores of each row, accurate in float64.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
            With two classes, of shape (n_samples,) and positive for `classes_[1]`.
        """
        scores = self._scores(X)
        return scores.ravel() if scores.shape[1] == 1 else scores

    def predict(self, X: Any) -> NDArray[Any]:
        """The class with the highest score, for each row.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        places = _margrave.linear_classes(*self._prepare(X), self.n_jobs)
        return self.classes_.take(places)

    @override
    def _probabilities(self, X: Any, sigmoids: Floats) -> Floats:
        return _margrave.linear_scores(*self._prepare(X), self.n_jobs, sigmoids)

    def sparsify(self) -> Self:
        """Makes `coef_` a CSR matrix, which is smaller if most weights are zero.

        Returns
        -------
        self
        """
        check_is_fitted(self, msg="Estimator, %(name)s, must be fitted before sparsifying.")
        self.coef_ = csr(self.coef_)
        return self

    def densify(self) -> Self:
        """Makes `coef_` an array again, as it is after a fit.

        Returns
        -------
        self
        """
        check_is_fitted(self, msg="Estimator, %(name)s, must be fitted before densifying.")
        if sp.issparse(self.coef_):
            self.coef_ = self.coef_.toarray(order="F")
        return self


@with_shared_entries
class LinearSVR(Regressor, BaseLinear):
    """Linear support vector regression.

    Where the standard deviation of y is under one, `tol` tightens by that factor.

    Parameters
    ----------
    epsilon : float, default=0.0
        The half-width of the tube within which errors are free.
    loss : {"epsilon_insensitive", "squared_epsilon_insensitive"}, default="epsilon_insensitive"
        Whether slack is squared. Both work with both penalties.
    <linear>
    random_state : int or RandomState, default=None
        A hint that changes nothing: the fit is deterministic.
    <running>

    Attributes
    ----------
    coef_ : ndarray of shape (n_features,)
        The weights of the features.
    intercept_ : ndarray of shape (1,)
        The constant, or 0.0 without `fit_intercept`.
    <linear attributes>
    <features>

    Examples
    --------
    >>> from margrave import LinearSVR
    >>> model = LinearSVR(C=100).fit([[0], [1], [2]], [1, 3, 5])
    >>> model.predict([[3]]).round(3).tolist()
    [7.0]
    """

    _machine = "LinearSVR"

    def __init__(
        self,
        *,
        epsilon: float = 0.0,
        tol: float = 1e-4,
        C: float = 1.0,
        loss: str = "epsilon_insensitive",
        penalty: str = "l2",
        fit_intercept: bool = True,
        intercept_scaling: float = 1.0,
        dual: bool | str = "auto",
        random_state: Any = None,
        max_iter: int = -1,
        max_time: float | None = None,
        warm_start: bool = False,
        n_jobs: int | None = None,
        verbose: bool | int = 0,
    ) -> None:
        self._store(locals())

    @override
    def _adopt(self, arrays: dict[str, Any]) -> None:
        super()._adopt(arrays)
        self.coef_ = self.coef_.ravel()
