"""The docstring entries that the estimators share."""

_ENTRIES = {
    "kernel": """\
kernel : {"rbf", "linear", "poly", "sigmoid", "precomputed"} or callable, default="rbf"
    A callable gets the rows to score and all training rows, as the caller's own objects, and
    returns their matrix.
degree : int, default=3
    The power of the polynomial kernel.
gamma : {"scale", "auto"} or float, default="scale"
    The kernel's scale. "scale" is 1 / (n_features * X.var()), with rows counted by their
    weight, and "auto" is 1 / n_features.
coef0 : float, default=0.0
    The constant of the polynomial and sigmoid kernels.""",
    "solver": """\
solver : {"auto", "smo", "projected_gradient"}, default="auto"
    The method for each block. All reach the same optimum.
tol : float, default=1e-3
    The largest KKT violation that counts as optimal, checked in float64 on all rows.
max_iter : int, default=-1
    The most solver steps for one binary problem, or -1 for no limit.
max_time : float, default=None
    The seconds after which the fit returns the best model that it has seen.
shrinking : bool, default=True
    Whether settled rows are set aside while solving.
cache_size : float, default=200
    The megabytes for kept kernel columns, shared by all threads.
warm_start : bool, default=False
    Whether a fit on the same data starts from the last solution.""",
    "running": """\
n_jobs : int, default=None
    The threads to use. None is every core that the process may use, and -2 all but one.
    The result does not depend on it.
verbose : bool or int, default=False
    Whether to show a progress bar. From 2, the plan and the work counted are printed too.""",
    "classifier": """\
probability : bool, default=False
    Whether to calibrate `predict_proba`, by Platt scaling on out-of-fold scores.
class_weight : dict or "balanced", default=None
    A factor on the price of each class's slack. "balanced" equalises the classes' weights. It
    does not change the base rates of `predict_proba`.
random_state : int or RandomState, default=None
    Shuffles the calibration folds. None is a fixed seed.""",
    "pairs": """\
decision_function_shape : {"ovr", "ovo"}, default="ovr"
    Whether `decision_function` has a column for each class or for each pair of classes.
break_ties : bool, default=False
    Whether the scores, rather than the order of the classes, settle a tie of votes.""",
    "attributes": """\
support_ : ndarray of shape (n_SV,)
    The support vectors' rows in the training data.
support_vectors_ : ndarray or CSR matrix of shape (n_SV, n_features)
    The support vectors. Empty for a precomputed or callable kernel.
n_support_ : ndarray of shape (n_classes,) or (1,)
    The support vectors of each class.
dual_coef_ : ndarray or CSR matrix of shape (n_classes - 1, n_SV) or (1, n_SV)
    Their coefficients, in scikit-learn's layout.
intercept_ : ndarray of shape (n_pairs,) or (1,)
    The constants of the decision functions.
coef_ : ndarray or CSR matrix of shape (n_pairs, n_features) or (1, n_features)
    The weights of the features. Only for the linear kernel.
fit_status_ : int
    0 if certified; else 1 (out of iterations), 2 (out of time) or 3 (out of precision).
kkt_violation_ : ndarray of shape (n_pairs,) or (1,)
    The violation reached, on the scale of `tol`.
dual_objective_ : ndarray of shape (n_pairs,) or (1,)
    The dual objective, as minimised: the negative of the primal at the optimum.
n_iter_ : ndarray of shape (n_pairs,), or int without classes
    The solver steps taken.
shape_fit_ : tuple
    The shape of the training data.""",
    "features": """\
n_features_in_ : int
    The number of features.
feature_names_in_ : ndarray of shape (n_features_in_,)
    The names of the features, if X had them.""",
    "linear": """\
C : float, default=1.0
    The price of slack, which costs C·ξ, or C·ξ² under a squared loss.
penalty : {"l2", "l1"}, default="l2"
    The weights cost ½Σw² or Σ|w|. "l1" makes many of them exactly zero.
fit_intercept : bool, default=True
    Whether the scores have a constant.
intercept_scaling : float, default=1
    The intercept b is penalised like a weight of b / intercept_scaling, so `float("inf")` leaves
    it free.
dual : "auto" or bool, default="auto"
    A hint that changes nothing: the fit picks its own method.
tol : float, default=1e-4
    The largest KKT violation that counts as optimal, checked in float64 on all rows.
max_iter : int, default=-1
    The most passes and Newton steps for one problem, or -1 for no limit.
max_time : float, default=None
    The seconds after which the fit returns the model that it has reached.
warm_start : bool, default=False
    Whether a fit starts where the last one ended. A pickle does not keep that state.""",
    "linear attributes": """\
fit_status_ : int
    0 if certified; else 1 (out of iterations), 2 (out of time) or 3 (out of precision).
kkt_violation_ : ndarray of shape (n_problems,)
    The violation reached, on the scale of `tol`. One against the rest with three or more classes
    has a problem for each class, and any other model has one.
n_iter_ : int
    The most passes and Newton steps that a problem took.""",
    "search": """\
gammas : array-like or int, default=None
    The values of gamma, or how many to spread from 1/16 to 4 times gamma="scale". None starts
    with four, a factor of 4 apart, and may grow as far as 4⁻⁷ and 4⁸ times it.
cv : int, splitter or iterable of splits, default=None
    As in `GridSearchCV`. None is five folds, stratified for classes.
scoring : str, callable, list, tuple or dict, default=None
    One metric or several, as in `GridSearchCV`. None is the estimator's own `score`.
preprocessing : transformer, default=None
    Fitted on each split's training rows, and on all rows as the first step of the refitted model.
refit : bool, str or callable, default=True
    Whether to fit the best candidate on all the data. With several metrics, the name of the one
    that decides. A callable gets `cv_results_` and returns the best candidate's index.
error_score : float or "raise", default=nan
    The score of a fit or a scorer that fails. "raise" lets the error through.
return_train_score : bool, default=False
    Whether `cv_results_` also has the scores on the training rows.
max_time : float, default=None
    The seconds for each single fit. With a limit, no fit starts from its neighbour.
n_jobs : int, default=None
    The threads to use. Under `joblib.parallel_config`, the paths go to that backend.
verbose : bool, default=False
    Whether to show a progress bar.""",
    "found": """\
best_estimator_ : estimator
    The best candidate, refitted on all the data. Prediction goes through it. With
    `preprocessing`, it is a `Pipeline` with the steps "preprocessing" and "svm".
coef_, fit_status_
    Those of the refitted SVM. `coef_` weighs the features that `preprocessing` gives.
best_params_ : dict
    Its searched parameters.
best_score_ : float
    Its mean score over the splits.
best_index_ : int
    Its place in `cv_results_`.
cv_results_ : dict
    The parameters and scores of all candidates, in `GridSearchCV`'s layout.
Cs_, gammas_ : ndarray
    The values that were tried. A gamma of "scale" or "auto" is shown as its value on all rows.
n_splits_ : int
    The number of splits.""",
    "classes": """\
classes_ : ndarray of shape (n_classes,)
    The labels, sorted.
class_weight_ : ndarray of shape (n_classes,)
    Each class's factor.
probA_, probB_ : ndarray of shape (n_pairs,)
    Platt's slope and offset for each pair. Empty without `probability`.""",
}


def with_shared_entries[Class: type](cls: Class) -> Class:
    """Replaces each line `<name>` of the docstring by those shared entries."""
    lines = []
    for line in (cls.__doc__ or "").splitlines():
        entry = _ENTRIES.get(line.strip()[1:-1]) if line.strip().startswith("<") else None
        indent = line[: line.find("<")]
        lines += [indent + part for part in entry.splitlines()] if entry else [line]
    cls.__doc__ = "\n".join(lines)
    return cls
