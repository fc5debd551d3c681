"""`SVCCV` and `SVRCV`."""

from collections.abc import Callable
from typing import Any

import numpy as np
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.utils.metaestimators import available_if

from margrave._classifiers import SVC
from margrave._docs import with_shared_entries
from margrave._exchange import to_sklearn
from margrave._regressors import SVR
from margrave._search import BaseSearch
from margrave._types import Floats


def _estimator_has(name: str) -> Any:
    return available_if(lambda search: hasattr(search._template(), name))


def _to_sklearn(self: BaseSearch) -> Any:
    """The refitted model, preprocessing included, as stock scikit-learn estimators."""
    return to_sklearn(self)


@with_shared_entries
class SVCCV(ClassifierMixin, BaseSearch):
    """`SVC` with C and gamma chosen by cross-validation.

    Each fit starts from its neighbour and is certified on its own. The other parameters are
    those of `SVC`.

    Parameters
    ----------
    Cs : array-like or int, default=None
        The values of C, or how many to spread from 1/4 to 256. None starts with six, a
        factor of 4 apart, and may grow as far as 4⁻⁶ and 4¹⁰.
    <search>

    Attributes
    ----------
    <found>

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from margrave import SVCCV
    >>> SVCCV(Cs=[0.01, 10, 1e5], gammas=[0.1]).fit(*load_iris(return_X_y=True)).best_params_
    {'C': 10.0, 'gamma': 0.1}
    """

    _estimator = SVC
    _searched = "C", "gamma"

    def __init__(
        self,
        *,
        Cs: Any = None,
        gammas: Any = None,
        cv: Any = None,
        scoring: Any = None,
        preprocessing: Any = None,
        refit: bool | str | Callable[[dict[str, Any]], int] = True,
        error_score: float | str = np.nan,
        return_train_score: bool = False,
        loss: str = "hinge",
        kernel: Any = "rbf",
        degree: int = 3,
        coef0: float = 0.0,
        probability: bool = False,
        class_weight: Any = None,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        solver: str = "auto",
        tol: float = 1e-3,
        max_iter: int = -1,
        max_time: float | None = None,
        shrinking: bool = True,
        cache_size: float = 200,
        n_jobs: int | None = None,
        verbose: bool | int = False,
    ) -> None:
        self._store(locals())

    score = BaseSearch.score
    to_sklearn = _to_sklearn

    def decision_function(self, X: Any) -> Floats:
        """`decision_function` of the refitted model."""
        return self._best().decision_function(X)

    @_estimator_has("predict_proba")
    def predict_proba(self, X: Any) -> Floats:
        """`predict_proba` of the refitted model. Needs `probability=True`."""
        return self._best().predict_proba(X)

    @_estimator_has("predict_log_proba")
    def predict_log_proba(self, X: Any) -> Floats:
        """`predict_log_proba` of the refitted model. Needs `probability=True`."""
        return self._best().predict_log_proba(X)


@with_shared_entries
class SVRCV(RegressorMixin, BaseSearch):
    """`SVR` with C, epsilon and gamma chosen by cross-validation.

    Each fit starts from its neighbour and is certified on its own. The other parameters are
    those of `SVR`.

    Parameters
    ----------
    Cs : array-like or int, default=None
        The values of C, or how many to spread from 1/4 to 256 standard deviations of y.
        None starts with six, a factor of 4 apart, and may grow as far as 4⁻⁶ and 4¹⁰ of them.
    epsilons : array-like or int, default=None
        The values of epsilon, or how many to spread from 1/64 to 1/4 standard deviations of y.
        None starts with three, a factor of 4 apart, and may grow as far as 4⁻⁶ and 1 of them.
    <search>

    Attributes
    ----------
    epsilons_ : ndarray
        The values of epsilon that were tried.
    <found>

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from margrave import SVRCV
    >>> search = SVRCV(Cs=[0.1, 100, 1e5], gammas=[10], epsilons=[1])
    >>> search.fit(*load_diabetes(return_X_y=True)).best_params_["C"]
    100.0
    """

    _estimator = SVR
    _searched = "C", "epsilon", "gamma"

    def __init__(
        self,
        *,
        Cs: Any = None,
        epsilons: Any = None,
        gammas: Any = None,
        cv: Any = None,
        scoring: Any = None,
        preprocessing: Any = None,
        refit: bool | str | Callable[[dict[str, Any]], int] = True,
        error_score: float | str = np.nan,
        return_train_score: bool = False,
        loss: str = "epsilon_insensitive",
        kernel: Any = "rbf",
        degree: int = 3,
        coef0: float = 0.0,
        solver: str = "auto",
        tol: float = 1e-3,
        max_iter: int = -1,
        max_time: float | None = None,
        shrinking: bool = True,
        cache_size: float = 200,
        n_jobs: int | None = None,
        verbose: bool | int = False,
    ) -> None:
        self._store(locals())

    score = BaseSearch.score
    to_sklearn = _to_sklearn
