"""Finds the SVM at the end of a pipeline or a search, and the way that rows take to it."""

from copy import copy
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.base import BaseEstimator
from sklearn.pipeline import Pipeline
from sklearn.utils import column_or_1d
from sklearn.utils.validation import check_is_fitted

from margrave._base import BaseSVM
from margrave._counterparts import is_linear


class Unwrapped(NamedTuple):
    svm: Any
    # The fitted transformers before it, in order.
    steps: list[Any]

    def transform(self, X: Any) -> Any:
        """The caller's rows, as the SVM sees them."""
        for step in self.steps:
            X = step.transform(X)
        return X


def unwrap(owner: str, model: Any) -> Unwrapped:
    """The fitted SVM that predicts for `model`, through any nesting of pipelines and searches."""
    if isinstance(model, Pipeline):
        last = unwrap(owner, model[-1])
        # "passthrough" and resamplers have no `transform`, and no part in prediction.
        steps = [step for _, step in model.steps[:-1] if hasattr(step, "transform")]
        return Unwrapped(last.svm, steps + last.steps)
    if isinstance(model, BaseEstimator) and hasattr(model, "refit"):
        check_is_fitted(model)
        if not hasattr(model, "best_estimator_"):
            raise ValueError(f"{owner} needs a search's model; fit the search with refit=True")
        return unwrap(owner, model.best_estimator_)
    if not (isinstance(model, BaseSVM) or is_linear(model)):
        is_stock = type(model).__module__.startswith("sklearn.svm")
        raise TypeError(
            f"{owner} takes a fitted Margrave SVM, or a pipeline or a search that ends in one; "
            f"got {'the stock ' if is_stock else ''}{type(model).__name__}"
            + (". Pass margrave.from_sklearn(model)." if is_stock else "")
        )
    check_is_fitted(model)
    return Unwrapped(model, [])


def without_names(svm: Any) -> Any:
    """A shallow copy that takes plain arrays, even if the SVM was fitted on a data frame."""
    svm = copy(svm)
    vars(svm).pop("feature_names_in_", None)
    return svm


def class_indices(svm: Any, y: Any) -> NDArray[np.intp]:
    """Each label's place in `classes_`."""
    if y is None:
        raise ValueError("y is None; pass the training labels")
    y = column_or_1d(y)
    if not np.isin(y, svm.classes_).all():
        raise ValueError("y has labels that the model was not fitted on; pass the training labels")
    return svm.classes_.searchsorted(y)
