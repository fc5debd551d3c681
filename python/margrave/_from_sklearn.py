"""`from_sklearn`."""

from typing import Any

import sklearn.svm
from sklearn.utils.validation import check_is_fitted

from margrave._base import BaseSVM
from margrave._classifiers import SVC, NuSVC
from margrave._conversion import from_stock
from margrave._one_class import OneClassSVM
from margrave._regressors import SVR, NuSVR

_OURS: tuple[type[BaseSVM], ...] = (SVC, NuSVC, SVR, NuSVR, OneClassSVM)


def from_sklearn(model: Any) -> Any:
    """A fitted scikit-learn SVM as a Margrave estimator, with the same scores, to predict faster.

    Its `kkt_violation_` and `dual_objective_` are NaN, since they need the training data.

    Parameters
    ----------
    model : estimator
        A fitted `SVC`, `NuSVC`, `SVR`, `NuSVR` or `OneClassSVM` from `sklearn.svm`.

    Returns
    -------
    estimator
        The Margrave class of the same name.

    Examples
    --------
    >>> import sklearn.svm
    >>> from margrave import from_sklearn
    >>> from_sklearn(sklearn.svm.SVC().fit([[0], [1]], [0, 1])).predict([[0.9]]).tolist()
    [1]
    """
    kinds = [kind for kind in _OURS if isinstance(model, getattr(sklearn.svm, kind._machine))]
    if not kinds:
        names = ", ".join(kind._machine for kind in _OURS)
        raise TypeError(f"from_sklearn takes one of sklearn.svm's {names}; got {type(model)}")
    check_is_fitted(model)
    return from_stock(model, kinds[0])
