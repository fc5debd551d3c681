"""To and from scikit-learn's estimators. All knowledge of their private fields is here."""

from copy import deepcopy
from typing import Any

import numpy as np
import scipy.sparse as sp
import sklearn.svm
from sklearn.utils.validation import check_is_fitted

from margrave._base import BaseSVM, take_objects
from margrave._classifiers import SVC, BaseSVC, NuSVC
from margrave._one_class import OneClassSVM
from margrave._regressors import SVR, NuSVR
from margrave._types import PRECOMPUTED

_OURS: tuple[type[BaseSVM], ...] = (SVC, NuSVC, SVR, NuSVR, OneClassSVM)
# The fitted attributes that both libraries store as they are.
_SHARED = (
    "support_",
    "support_vectors_",
    "dual_coef_",
    "intercept_",
    "shape_fit_",
    "n_iter_",
    "fit_status_",
    "n_features_in_",
    "feature_names_in_",
    "classes_",
    "class_weight_",
)
_TRAINING_OBJECTS = "_BaseLibSVM__Xfit"


def _twin(source: Any, kind: Any) -> Any:
    """An estimator of the other library, with the parameters and attributes that both know."""
    twin = kind()
    shared = twin.get_params().keys() & source.get_params(deep=False).keys() - {"probability"}
    twin.set_params(**{name: getattr(source, name) for name in shared})
    twin.__dict__.update(
        {name: deepcopy(vars(source)[name]) for name in _SHARED if name in vars(source)}
    )
    return twin


def to_sklearn(model: Any) -> Any:
    check_is_fitted(model)
    stock = _twin(model, getattr(sklearn.svm, model._machine))
    name, stock._gamma, stock.coef0, stock.degree = model._kernel_
    stock.kernel, stock.gamma = name, stock._gamma
    if hasattr(model, "_callable_"):
        stock.kernel, objects = model._callable_
        setattr(stock, _TRAINING_OBJECTS, objects)
        stock.support_ = np.arange(len(model.support_), dtype=np.int32)
        stock.shape_fit_ = (len(model.support_), *model.shape_fit_[1:])
    stock._sparse = sp.issparse(stock.support_vectors_)
    stock._dual_coef_ = model._sign * stock.dual_coef_
    stock._intercept_ = model._sign * stock.intercept_
    stock._num_iter = np.atleast_1d(np.int32(model.n_iter_))
    stock.fit_status_ = min(model.fit_status_, 1)
    if isinstance(model, BaseSVC):
        stock._n_support = model.n_support_.copy()
        stock._probA, stock._probB = model.probA_.copy(), model.probB_.copy()
    else:
        # LIBSVM counts two classes where there are none.
        stock._n_support = model.n_support_.repeat(2)
        stock._probA, stock._probB = np.empty(0), np.empty(0)
    stock._effective_probability = stock._probA.size > 0
    if stock._effective_probability:
        stock.probability = True
    if isinstance(model, OneClassSVM):
        stock.offset_ = model.offset_
    return stock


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
    ours = _twin(model, kinds[0])
    ours.n_support_ = model.n_support_.astype(np.int32)
    if len(ours.dual_coef_.shape) == 2 and ours.dual_coef_.shape[0] != max(
        len(ours.n_support_) - 1, 1
    ):
        raise ValueError("the model has a class without weight, which scikit-learn fits wrongly")
    ours._kernel_, ours._machine_, ours._native_ = PRECOMPUTED, ours._machine_spec(), []
    if callable(model.kernel):
        ours._callable_ = (
            model.kernel,
            take_objects(getattr(model, _TRAINING_OBJECTS), ours.support_),
        )
    elif model.kernel != "precomputed":
        ours._kernel_ = model.kernel, float(model._gamma), float(model.coef0), int(model.degree)
    if model.kernel == "linear":
        ours._coef_ = model.coef_.copy()
    ours.kkt_violation_, ours.dual_objective_ = np.full((2, len(ours.intercept_)), np.nan)
    if isinstance(ours, BaseSVC):
        ours.probA_, ours.probB_ = (
            np.array(getattr(model, name, ()), float) for name in ("_probA", "_probB")
        )
        ours.probability = ours.probA_.size > 0
    return ours
