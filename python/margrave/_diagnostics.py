"""`diagnose`: an independent look at a fitted model, and at what its data ask for."""

from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from sklearn.base import is_classifier, is_regressor
from sklearn.metrics import accuracy_score, r2_score

from margrave import _advice
from margrave._callable_kernel import call_kernel
from margrave._counterparts import is_linear
from margrave._diagnosis import Diagnosis, PairDiagnosis
from margrave._inputs import as_rows, as_values, as_weights, dense, take_rows
from margrave._kernel_measures import measure_classifier, measure_one_class, measure_regressor
from margrave._linear_measures import linear_problems
from margrave._types import Floats, Rows
from margrave._unwrapping import class_indices, unwrap, without_names

# Some transformers, such as a randomised PCA, give slightly other rows in `transform` than they did
# in the fit. The rows count as the same within this share of the distance between different rows.
_SAME_ROWS = 0.3
_OTHER_DATA = "diagnose needs the rows and targets that the model was fitted on, in order"


def diagnose(model: Any, X: Any, y: Any = None, sample_weight: Any = None) -> Diagnosis:
    """Checks a fitted model against its training data, and names the usual silent failures.

    Parameters
    ----------
    model : estimator
        A fitted SVM, or a pipeline or a search that ends in one.
    X, y, sample_weight
        What it was fitted on. `OneClassSVM` needs no y.

    Returns
    -------
    Diagnosis

    Examples
    --------
    >>> from margrave import SVC, diagnose
    >>> X, y = [[-3.0], [-1.0], [1.0], [3.0]], [0, 0, 1, 1]
    >>> report = diagnose(SVC(kernel="linear").fit(X, y), X, y)
    >>> round(report.margin, 6), report.roles.tolist()
    (1.0, ['outside', 'on', 'on', 'outside'])
    """
    found = unwrap("diagnose", model)
    svm, X = found.svm, found.transform(X)
    predicted = svm.predict(X)
    targets, weights = (
        _read_targets(svm, y, len(predicted)),
        as_weights(sample_weight, len(predicted)),
    )
    if not weights.any():
        raise ValueError("diagnose needs the sample_weight that the model was fitted with")
    if is_linear(svm):
        pairs, advice = _diagnose_linear(svm, X, targets, weights)
    else:
        pairs, advice = _diagnose_kernel(svm, X, targets, weights, bool(found.steps))

    if is_classifier(svm):
        predicted = class_indices(svm, predicted)
        advice += _advice.on_one_prediction(svm, targets, predicted, weights)
        result = (
            f"training accuracy {accuracy_score(targets, predicted, sample_weight=weights):.1%}"
        )
    elif is_regressor(svm):
        advice += _advice.on_target_scale(svm, targets, predicted, weights)
        result = f"training R^2 {r2_score(targets, predicted, sample_weight=weights):.3f}"
    else:
        result = f"{np.average(predicted < 0, weights=weights):.1%} rejected"
    return Diagnosis(tuple(pairs), tuple(advice), _summarise(svm, len(predicted), result))


def _read_targets(svm: Any, y: Any, count: int) -> NDArray[Any]:
    """Each row's place in `classes_`, or its value. For one class, nothing."""
    if not (is_classifier(svm) or is_regressor(svm)):
        return np.empty(0)
    if y is None:
        raise ValueError(f"diagnose needs the y that this {type(svm).__name__} was fitted on")
    targets = class_indices(svm, y) if is_classifier(svm) else as_values(y, "diagnose")
    if len(targets) != count:
        raise ValueError(f"{_OTHER_DATA}; X has {count} rows and y has {len(targets)}")
    return targets


def _summarise(svm: Any, count: int, result: str) -> str:
    classes = f" in {len(svm.classes_)} classes" if is_classifier(svm) else ""
    parts = [result]
    if not is_linear(svm):
        parts.append(f"{len(svm.support_)} support vectors")
    if getattr(svm, "fit_status_", 0):
        parts.append(f"not converged (fit_status_ {svm.fit_status_})")
    return f"{type(svm).__name__} on {count} rows{classes}: {', '.join(parts)}."


def _diagnose_linear(
    svm: Any, X: Any, targets: NDArray[Any], weights: Floats
) -> tuple[list[PairDiagnosis], list[str]]:
    rows = as_rows(X)
    matrix, problems = (
        take_rows(rows, np.arange(len(weights))),
        linear_problems(svm, targets, weights),
    )
    bias = max(problem.intercept_bias(matrix) for problem in problems)
    advice = [*_advice.on_features(None, rows, weights), *_advice.on_intercept(svm, bias)]
    return [problem.measure(matrix) for problem in problems], advice


def _diagnose_kernel(
    svm: Any, X: Any, targets: NDArray[Any], weights: Floats, is_transformed: bool
) -> tuple[list[PairDiagnosis], list[str]]:
    fitted, scores = svm._require_fit(), svm._scores(X)
    given = fitted.callable_kernel
    rows = as_rows(X) if given is None else call_kernel(given.function, X, X)
    _check_training_data(svm, rows, targets, is_transformed)
    if not svm._has_support_in(rows):
        # The objectives rest on the support vectors' scores, so take those rows as fitted.
        scores[svm.support_] = without_names(svm)._scores(svm.support_vectors_)

    if is_classifier(svm):
        weights = weights * svm.class_weight_.clip(min=0)[targets]
        pairs = list(measure_classifier(svm, rows, scores, targets, weights))
    elif is_regressor(svm):
        pairs = [measure_regressor(svm, scores.ravel(), targets, weights)]
    else:
        pairs = [measure_one_class(svm, scores.ravel(), weights)]
    advice = list(_advice.on_features(fitted.kernel, rows, weights))
    if fitted.machine["name"] == "NuSVC":
        advice += _advice.on_nu_margin(svm, pairs)
    return pairs, advice


def _check_training_data(svm: Any, rows: Rows, targets: NDArray[Any], is_transformed: bool) -> None:
    """Raises unless the support vectors are in their places, with their labels."""
    same = rows.shape[0] == svm.shape_fit_[0]
    if same and is_classifier(svm):
        owners = np.arange(len(svm.classes_)).repeat(svm.n_support_)
        same = np.array_equal(targets[svm.support_], owners)
    if same and not svm._has_support_in(rows):
        theirs, ours = take_rows(rows, svm.support_), svm.support_vectors_
        others = take_rows(rows, np.roll(svm.support_, 1))
        same = is_transformed and _norm(theirs - ours) <= _SAME_ROWS * _norm(others - ours)
    if not same:
        hint = ". A step that resamples or cross-fits gives the SVM other rows than X transformed"
        raise ValueError(_OTHER_DATA + (hint if is_transformed else ""))


def _norm(matrix: Any) -> float:
    return float(np.linalg.norm(matrix.data if sp.issparse(matrix) else dense(matrix)))
