"""To and from scikit-learn's estimators. The knowledge of their private fields is here.

Its kernel machines predict from `_dual_coef_` and `_intercept_`, which have LIBSVM's signs.
Exporters read the public `dual_coef_` and `intercept_`.
"""

from copy import deepcopy
from typing import Any

import numpy as np
import scipy.sparse as sp
import sklearn.svm._classes
from sklearn.base import clone, is_classifier, is_outlier_detector
from sklearn.utils.validation import check_is_fitted

from margrave._callable_kernel import CallableKernel
from margrave._expansion import dual_weights, float32_error, reproduces_weights, weights_as_vectors
from margrave._fitted import Fitted
from margrave._inputs import contiguous, csr, dense, full_csr
from margrave._types import PRECOMPUTED

# The fitted attributes that both libraries store as they are, where they have them.
_SHARED = {
    "support_",
    "support_vectors_",
    "shape_fit_",
    "n_iter_",
    "fit_status_",
    "n_features_in_",
    "feature_names_in_",
    "classes_",
    "class_weight_",
}
_SHARED_BY_LINEAR_MODELS = {
    "coef_",
    "intercept_",
    "n_iter_",
    "n_features_in_",
    "feature_names_in_",
    "classes_",
}
_TRAINING_OBJECTS = "_BaseLibSVM__Xfit"


def stock_class(name: str) -> Any:
    """scikit-learn's own class, from the module that defines it, which no patch touches."""
    return getattr(sklearn.svm._classes, name)


def copy_parameters(source: Any, twin: Any, name: str) -> Any:
    """Gives a new `twin` the parameters that both libraries' classes called `name` have."""
    for parameter in stock_class(name)().get_params().keys() & twin.get_params().keys():
        value = getattr(source, parameter)
        # Each library has its own default for "no probabilities", and warns of or shows another.
        if parameter != "probability" or value not in (False, "deprecated"):
            setattr(twin, parameter, value)
    return twin


def unfitted_stock(model: Any) -> Any:
    """The `sklearn.svm` estimator with a model's parameters, or the nearest that it can fit."""
    default = stock_class(model._machine)()
    stock = copy_parameters(model, clone(default), model._machine)
    if not model._is_linear:
        return stock
    if stock.max_iter < 0:
        stock.max_iter = default.max_iter
    if stock.intercept_scaling == np.inf:
        stock.intercept_scaling = default.intercept_scaling
    # LIBLINEAR has an L1 penalty only in the primal, and an unsquared loss only in the dual.
    is_l1, is_squared = getattr(stock, "penalty", "l2") == "l1", stock.loss.startswith("squared")
    if is_l1:
        stock.loss = default.loss
    if (is_l1 or not is_squared) and stock.dual == is_l1:
        stock.dual = default.dual
    return stock


def _copy_fitted(source: Any, twin: Any, names: set[str] = _SHARED) -> None:
    for name in names & vars(source).keys():
        setattr(twin, name, deepcopy(getattr(source, name)))


def to_stock(model: Any) -> Any:
    """The `sklearn.svm` estimator that has a fitted kernel machine's scores."""
    fitted: Fitted = model._require_fit()
    stock = unfitted_stock(model)
    _copy_fitted(model, stock)
    stock.kernel, stock._gamma, stock.coef0, stock.degree = fitted.kernel
    stock.gamma = stock._gamma
    if fitted.callable_kernel is not None:
        stock.kernel, objects, columns = fitted.callable_kernel
        setattr(stock, _TRAINING_OBJECTS, objects)
        stock.support_, stock.shape_fit_ = columns.copy(), fitted.callable_kernel.shape

    vectors, sizes = stock.support_vectors_, np.array(model.n_support_, np.int32)
    coefficients = dense(model.dual_coef_).copy()
    if fitted.coef is not None and not reproduces_weights(
        vectors, coefficients, sizes, fitted.coef
    ):
        vectors, coefficients, sizes = weights_as_vectors(fitted.coef, len(sizes))
        stock.support_ = np.full(vectors.shape[0], -1, np.int32)
    stock._sparse = sp.issparse(vectors)
    stock.support_vectors_ = _libsvm_csr(vectors) if stock._sparse else contiguous(vectors)
    stock.dual_coef_ = full_csr(coefficients) if stock._sparse else coefficients
    stock.intercept_ = contiguous(model.intercept_).copy()
    stock._dual_coef_ = model._sign * stock.dual_coef_
    stock._intercept_ = model._sign * stock.intercept_
    stock._num_iter = np.atleast_1d(np.int32(model.n_iter_))
    stock.fit_status_ = min(model.fit_status_, 1)
    if is_classifier(model):
        stock._n_support = sizes
        stock._probA, stock._probB = model.probA_.copy(), model.probB_.copy()
    else:
        # LIBSVM counts two classes where there are none.
        stock._n_support = sizes.repeat(2)
        stock._probA, stock._probB = np.empty(0), np.empty(0)
    stock._effective_probability = stock._probA.size > 0
    if is_classifier(model):
        # The fit decides, not a later `set_params`.
        stock.probability = stock._effective_probability or type(stock)().probability
    if is_outlier_detector(model):
        stock.offset_ = model.offset_
        if fitted.kernel != PRECOMPUTED:
            # Rows on the boundary score just above zero. ONNX computes in float32, whose rounding
            # would reject half of them, so the intercept that it reads allows for that rounding.
            rows = model.support_vectors_
            stock.intercept_ += float32_error(fitted.kernel, vectors, coefficients[0], rows)
    return stock


def _libsvm_csr(matrix: Any) -> Any:
    """A CSR copy with sorted 32-bit indices, the only kind that LIBSVM reads."""
    matrix = matrix.tocsr().sorted_indices()
    indices, indptr = matrix.indices.astype(np.int32), matrix.indptr.astype(np.int32)
    return csr((contiguous(matrix.data), indices, indptr), shape=matrix.shape)


def from_stock(stock: Any, kind: Any) -> Any:
    """The kernel machine of class `kind` that has a fitted `sklearn.svm` estimator's scores."""
    model = copy_parameters(stock, kind(), kind._machine)
    _copy_fitted(stock, model)
    if is_classifier(model):
        model.n_support_ = stock.n_support_.astype(np.int32)
        if stock._dual_coef_.shape[0] != len(model.classes_) - 1:
            raise ValueError(
                "the model has a class without weight, which scikit-learn fits wrongly"
            )
        model.probA_, model.probB_ = np.array(stock._probA, float), np.array(stock._probB, float)
        model.probability = model.probA_.size > 0
    else:
        # After a sparse fit without classes, scikit-learn's own `n_support_` is uninitialised.
        model.n_support_ = np.array([len(stock.support_)], np.int32)
    model.dual_coef_ = model._sign * stock._dual_coef_
    model.intercept_ = model._sign * stock._intercept_
    model.kkt_violation_, model.dual_objective_ = np.full((2, len(model.intercept_)), np.nan)

    kernel, callable_kernel, coef = PRECOMPUTED, None, None
    if callable(stock.kernel):
        objects = getattr(stock, _TRAINING_OBJECTS)
        callable_kernel = CallableKernel(stock.kernel, objects, model.support_)
    elif stock.kernel != "precomputed":
        kernel = str(stock.kernel), float(stock._gamma), float(stock.coef0), int(stock.degree)
    if stock.kernel == "linear":
        coef = dual_weights(model.support_vectors_, dense(model.dual_coef_), model.n_support_)
    model._fitted_ = Fitted(kernel, model._machine_spec(), callable_kernel, coef)
    return model


def linear_to_stock(model: Any) -> Any:
    """The `sklearn.svm` estimator that has a fitted linear model's scores."""
    check_is_fitted(model)
    stock = unfitted_stock(model)
    _copy_fitted(model, stock, _SHARED_BY_LINEAR_MODELS)
    return stock


def linear_from_stock(stock: Any, kind: Any) -> Any:
    """The linear model of class `kind` that has a fitted `sklearn.svm` estimator's scores."""
    model = copy_parameters(stock, kind(), kind._machine)
    _copy_fitted(stock, model, _SHARED_BY_LINEAR_MODELS)
    # scikit-learn warns of no convergence on this same condition.
    model.fit_status_ = int(stock.n_iter_ >= stock.max_iter)
    problems = 1
    if is_classifier(model):
        model.probA_, model.probB_ = np.empty((2, 0))
        problems = stock.coef_.shape[0] if stock.multi_class == "ovr" else 1
    model.kkt_violation_ = np.full(problems, np.nan)
    return model
