"""What works with scikit-learn's estimators works, with their result, after changing the import."""

import pickle
import warnings
from array import array
from decimal import Decimal
from functools import partial

import margrave
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import sklearn.svm
from margrave import SVC, SVCCV, SVR, OneClassSVM, kernel_matrix
from numpy.testing import assert_allclose, assert_array_equal
from samples import blobs, scores
from sklearn.exceptions import ConvergenceWarning, NotFittedError

X, y = blobs(90, 3)
DAYS = y.astype("datetime64[D]")


def assert_same_fit(kind, options, rows, *arguments):
    ours, theirs = (
        each(**{"tol": 1e-8} | options).fit(rows, *arguments)
        for each in (kind, getattr(sklearn.svm, kind.__name__))
    )
    assert_allclose(scores(ours, rows), scores(theirs, rows), atol=1e-4)
    return ours, theirs


def test_scikit_learns_own_parameters_are_accepted(estimator):
    options = getattr(sklearn.svm, estimator.__name__)(tol=1e-8).get_params()
    ours, theirs = assert_same_fit(estimator, options, X, y)
    assert hasattr(ours, "predict_proba") == hasattr(theirs, "predict_proba")


@pytest.mark.parametrize("kind", [SVC, SVCCV])
def test_the_deprecated_probability_means_false(kind):
    assert not hasattr(kind(probability="deprecated").fit(X, y), "predict_proba")


@pytest.mark.parametrize(
    "options",
    [
        {"kernel": np.str_("poly"), "degree": np.uint8(2), "coef0": np.int8(1)},
        {"C": True, "max_iter": np.int8(-1), "cache_size": 0.5},
        {"gamma": np.float16(0.25), "C": np.longdouble(2), "shrinking": np.False_},
        {"class_weight": {}},
        {"kernel": "poly", "degree": 0, "coef0": 1, "class_weight": {0: 2}},
    ],
)
def test_any_kind_of_number_is_a_parameter(options):
    assert_same_fit(SVC, options, X, y)


@pytest.mark.parametrize(
    "rows",
    [
        X.astype(str),
        X.astype(bytes),
        X.astype(str).tolist(),
        pd.DataFrame(X.astype(str)),
        [[Decimal(value) for value in row] for row in X],
        tuple(array("d", row) for row in X),
        memoryview(X),
        (100 * X).astype(int).astype("timedelta64[s]"),
    ],
    ids=lambda rows: type(rows).__name__,
)
def test_rows_are_read_as_scikit_learn_reads_them(rows):
    assert_same_fit(SVC, {}, rows, y)


def test_a_frame_of_sparse_columns_can_be_predicted():
    frame = pd.DataFrame(X).astype(pd.SparseDtype(float, 0))
    ours, theirs = assert_same_fit(SVC, {}, sp.csr_matrix(X), y)
    assert_array_equal(ours.predict(frame), theirs.predict(frame))


@pytest.mark.parametrize(
    ("kind", "targets", "weights"),
    [
        (SVR, X[:, 0].astype(str), None),
        (SVR, X[:, 0].astype(object), None),
        (SVR, pd.Series(y, dtype="Int64"), None),
        (SVR, range(90), None),
        (SVC, DAYS, None),
        (SVC, tuple(y), []),
        (SVC, y, (1 + y).astype(str)),
        (SVC, y, pd.Series(1 + y, dtype="Int64")),
    ],
)
def test_targets_and_weights_are_read_as_scikit_learn_reads_them(kind, targets, weights):
    assert_same_fit(kind, {"gamma": 0.1}, X, targets, weights)


@pytest.mark.parametrize("hold", [np.asarray, np.ndarray.tolist, sp.csr_matrix])
def test_a_callable_kernel_may_take_a_statistic_from_the_training_rows(estimator, hold):
    kernel = partial(kernel_matrix, gamma="scale")
    ours, theirs = assert_same_fit(estimator, {"kernel": kernel}, hold(X), y)
    assert ours.shape_fit_ == theirs.shape_fit_


def test_a_callable_kernels_collection_need_not_be_indexable():
    def kernel(left, right):
        return kernel_matrix(list(left), list(right))

    assert_same_fit(SVC, {"kernel": kernel}, dict(enumerate(X)).values(), y)


@pytest.mark.parametrize("name", ["SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM", "SVCCV", "SVRCV"])
def test_a_subclass_keeps_attributes_of_its_own(name):
    kind = getattr(margrave, name)
    names = {
        "history",
        "history_",
        "loss",
        "nu",
        "epsilon",
        "max_time",
    } - kind().get_params().keys()

    class Logged(kind):
        def fit(self, X, y):
            for each in names:
                setattr(self, each, ["mine"])
            return super().fit(X, y)

    model = Logged().fit(X, y).fit(X, y)
    assert all(getattr(model, each) == ["mine"] for each in names)
    assert_array_equal(scores(model, X), scores(kind().fit(X, y), X))


def test_a_subclass_may_have_parameters_and_a_kernel_of_its_own():
    class Counting(SVC):
        def __init__(self, block_size="large"):
            super().__init__(kernel=self.count)
            self.block_size, self.calls = block_size, 0

        def count(self, left, right):
            self.calls += 1
            return kernel_matrix(left, right)

    assert Counting().fit(X, y).calls == 1


def test_a_subclass_is_not_fitted_by_an_attribute_of_its_own():
    model = SVC()
    model.history_ = []
    with pytest.raises(NotFittedError):
        model.predict(X)


def assign(name, change):
    return lambda model: setattr(model, name, change(getattr(model, name)))


def in_place(name):
    return lambda model: getattr(model, name).__imul__(2)


@pytest.mark.parametrize(
    "edit",
    [
        assign("intercept_", lambda values: values + 0.3),
        assign("intercept_", lambda values: [0] * len(values)),
        assign("dual_coef_", lambda values: 2 * values),
        assign("support_vectors_", lambda values: 2 * values),
        *map(in_place, ["intercept_", "dual_coef_", "support_vectors_"]),
    ],
)
@pytest.mark.parametrize("hold", [np.asarray, sp.csr_matrix])
def test_an_edit_acts_the_same_before_and_after_a_prediction(estimator, edit, hold):
    fresh, used = (estimator().fit(hold(X), y) for _ in range(2))
    before = scores(used, X)
    edit(fresh)
    edit(used)
    assert not np.allclose(scores(used, X), before)
    assert_array_equal(scores(used, X), scores(fresh, X))
    assert_array_equal(scores(pickle.loads(pickle.dumps(used)), X), scores(used, X))
    assert_allclose(scores(used.to_sklearn(), hold(X)), scores(used, X), atol=1e-9)


def test_an_assigned_offset_moves_the_boundary_and_not_the_raw_scores():
    model = OneClassSVM().fit(X)
    raw = model.score_samples(X)
    model.offset_ = np.quantile(raw, 0.1)
    assert_allclose(model.score_samples(X), raw)
    assert (model.predict(X) == -1).sum() == 9


def test_predicting_builds_the_native_predictor_once(estimator):
    model = estimator().fit(X, y)
    model.predict(X)
    built = model._fitted_.predictor
    for name in ("predict", "decision_function", "score_samples"):
        getattr(model, name, model.predict)(X[:1])
    assert model._fitted_.predictor is built is not None


def test_a_filter_for_scikit_learns_convergence_warning_catches_ours():
    with pytest.warns(ConvergenceWarning) as theirs:
        sklearn.svm.SVC(max_iter=2).fit(X, y)
    with warnings.catch_warnings(record=True) as ours:
        warnings.simplefilter("always")
        SVC(max_iter=2).fit(X, y)
    assert str(ours[0].message).startswith(str(theirs[0].message))
