"""`l1_min_c`: where the path of an L1-penalised classifier begins."""

from math import inf
from typing import Any

import numpy as np
import scipy.sparse as sp
from sklearn.utils import check_array

from margrave._estimator import check_count
from margrave._inputs import as_labels, dense
from margrave._parameters import RULES, check, one_of

# Each loss's slope at a score of zero, in absolute value.
_SLOPES = {"squared_hinge": 2.0, "log": 0.5}
_RULES = RULES | {"loss": one_of(*_SLOPES)}


def l1_min_c(
    X: Any,
    y: Any,
    *,
    loss: str = "squared_hinge",
    fit_intercept: bool = True,
    intercept_scaling: float = 1.0,
) -> float:
    """The C up to which an L1-penalised classifier without class weights is empty.

    Parameters
    ----------
    X : array-like or sparse matrix of shape (n_samples, n_features)
        The rows.
    y : array-like of shape (n_samples,)
        The labels.
    loss : {"squared_hinge", "log"}, default="squared_hinge"
        The loss of `LinearSVC`, or that of scikit-learn's `LogisticRegression`.
    fit_intercept : bool, default=True
        As in the fit.
    intercept_scaling : float, default=1.0
        As in the fit. A penalised intercept counts as a weight, and a free one does not.

    Returns
    -------
    float
        Above this C, some weight is not zero.

    Examples
    --------
    >>> from margrave import l1_min_c
    >>> l1_min_c([[-1.0], [1.0]], [0, 1])
    0.25
    """
    options = {"loss": loss, "fit_intercept": fit_intercept, "intercept_scaling": intercept_scaling}
    check("l1_min_c", options, _RULES)
    X = check_array(X, accept_sparse=["csr", "csc"], input_name="X")
    classes, labels = as_labels(y, "l1_min_c")
    count = X.shape[0]
    check_count((labels, len(classes)), count)

    # With signs s = ±1 for a class against the rest, w = 0 is optimal while C·slope·|Xᵀs| ≤ 1.
    members = sp.csr_array((np.ones(count), (labels, np.arange(count))))
    class_sums = dense(members @ X)
    totals, sign_sums = class_sums.sum(axis=0), 2 * np.bincount(labels) - count
    pulls = 2 * class_sums - totals
    if fit_intercept and intercept_scaling == inf:
        # Under either loss, the best free intercept takes their mean from the signs.
        pulls -= np.outer(sign_sums / count, totals)
    elif fit_intercept:
        pulls = np.c_[pulls, float(intercept_scaling) * sign_sums]
    largest = np.abs(pulls).max()
    if largest == 0:
        raise ValueError(
            "Ill-posed l1_min_c calculation: no feature is correlated with the labels, so every C "
            "gives zero coefficients"
        )
    return float(1 / (_SLOPES[loss] * largest))
