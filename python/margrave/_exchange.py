"""`to_sklearn` and `from_sklearn`, which convert every SVM inside a model."""

from collections.abc import Callable
from copy import deepcopy
from typing import Any

from sklearn.utils.validation import check_is_fitted

from margrave._conversion import (
    copy_parameters,
    from_stock,
    linear_from_stock,
    stock_class,
    unfitted_stock,
)
from margrave._counterparts import ESTIMATORS, is_linear
from margrave._search import BaseSearch
from margrave._substitution import copy_replacing

_OURS = (*ESTIMATORS.values(), BaseSearch)
_STOCK = tuple(map(stock_class, ESTIMATORS))


def to_sklearn(model: Any) -> Any:
    """A copy of a fitted model in which every Margrave estimator is a stock scikit-learn one.

    The copy has the same scores, and runs where Margrave is not installed. `SVCCV` and `SVRCV`
    become their refitted model. `model` is left as it was.

    Parameters
    ----------
    model : estimator
        A fitted SVM, or a fitted pipeline, search, calibrator or ensemble that holds some.

    Returns
    -------
    estimator

    Examples
    --------
    >>> from sklearn.pipeline import make_pipeline
    >>> from sklearn.preprocessing import StandardScaler
    >>> from margrave import SVC, to_sklearn
    >>> pipeline = make_pipeline(StandardScaler(), SVC()).fit([[0], [1]], [0, 1])
    >>> type(to_sklearn(pipeline)[-1]).__module__.startswith("sklearn.svm")
    True
    """
    return _convert_all("to_sklearn", model, _export)


def from_sklearn(model: Any) -> Any:
    """A copy of a fitted model in which every `sklearn.svm` estimator is a Margrave one.

    The copy has the same scores, and predicts faster. `model` is left as it was. Each converted
    `kkt_violation_` and `dual_objective_` is NaN, since they need the training data. For the same
    reason, a `LinearSVC` has no `class_weight_`.

    Parameters
    ----------
    model : estimator
        A fitted SVM, or a fitted pipeline, search, calibrator or ensemble that holds some.

    Returns
    -------
    estimator

    Examples
    --------
    >>> import sklearn.svm
    >>> from margrave import from_sklearn
    >>> from_sklearn(sklearn.svm.SVC().fit([[0], [1]], [0, 1])).predict([[0.9]]).tolist()
    [1]
    """
    return _convert_all("from_sklearn", model, _import)


def _convert_all(owner: str, model: Any, convert: Callable[[Any], Any]) -> Any:
    found = []

    def note_and_convert(svm: Any) -> Any:
        found.append(svm)
        return convert(svm)

    converted = copy_replacing(model, _OURS + _STOCK, note_and_convert)
    if not (found and hasattr(model, "fit")):
        raise TypeError(
            f"{owner} takes one of {', '.join(ESTIMATORS)}, or an estimator that holds one; "
            f"got {type(model).__name__}"
        )
    check_is_fitted(model)
    return converted


def _is_fitted(svm: Any) -> bool:
    """A fitted meta-estimator also holds unfitted SVMs: those that it made its clones from."""
    return hasattr(svm, "intercept_")


def _export(svm: Any) -> Any:
    if isinstance(svm, BaseSearch):
        model = svm._best() if hasattr(svm, "cv_results_") else svm._unfitted_model()
        return copy_replacing(model, _OURS, _export)
    if isinstance(svm, _OURS):
        return svm.to_sklearn() if _is_fitted(svm) else unfitted_stock(svm)
    return deepcopy(svm)


def _import(svm: Any) -> Any:
    for name, ours in ESTIMATORS.items():
        if isinstance(svm, stock_class(name)):
            if not _is_fitted(svm):
                return copy_parameters(svm, ours(), name)
            return (linear_from_stock if is_linear(svm) else from_stock)(svm, ours)
    return deepcopy(svm)
