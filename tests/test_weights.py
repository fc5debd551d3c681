"""A weight of zero means absent, and a whole weight means repeated."""

import numpy as np
import pytest
import sklearn.svm
from margrave import SVC, NuSVC
from numpy.testing import assert_allclose, assert_array_equal
from referee import judge
from samples import curved, scores, task
from sklearn.datasets import load_iris
from sklearn.metrics.pairwise import rbf_kernel

X, y = curved()
COUNTS = np.random.default_rng(0).integers(0, 4, len(y))


@pytest.mark.parametrize("kernel", ["rbf", "poly"])
def test_whole_weights_equal_repeated_rows(estimator, kernel):
    rows, targets = task(estimator.__name__)
    model = estimator(kernel=kernel, coef0=1, tol=1e-8)
    weighted = scores(model.fit(rows, targets, sample_weight=COUNTS), rows)
    repeated = scores(model.fit(rows.repeat(COUNTS, axis=0), targets.repeat(COUNTS)), rows)
    assert_allclose(weighted, repeated, atol=1e-5)


@pytest.mark.parametrize("weight", [0, -1])
def test_an_outlier_without_weight_changes_nothing(estimator, weight):
    rows, targets = task(estimator.__name__)
    absent = estimator().fit(
        np.r_[[rows[0] * 1e6], rows], np.r_[targets[:1], targets], np.r_[weight, np.ones(300)]
    )
    plain = estimator().fit(rows, targets)
    assert_array_equal(absent.support_, plain.support_ + 1)
    assert_allclose(scores(absent, rows), scores(plain, rows), atol=1e-9)


@pytest.mark.parametrize("kernel", ["precomputed", rbf_kernel])
def test_zero_weights_drop_rows_of_a_given_kernel(estimator, kernel):
    rows, targets = task(estimator.__name__)
    given, kept = rbf_kernel(rows) if kernel == "precomputed" else rows, np.flatnonzero(COUNTS)
    model = estimator(kernel=kernel, tol=1e-8).fit(given, targets, sample_weight=COUNTS > 0)
    expected = estimator(gamma="auto", tol=1e-8).fit(rows[kept], targets[kept])
    assert_array_equal(model.support_, kept[expected.support_])
    assert_allclose(scores(model, given), scores(expected, rows), atol=1e-6)


@pytest.mark.parametrize("kind", [SVC, NuSVC])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("absent", [0, 1, 2])
def test_a_class_without_weight_keeps_its_place_and_is_never_predicted(kind, kernel, absent):
    rows, labels = load_iris(return_X_y=True)
    kept = labels != absent
    model = kind(kernel=kernel, probability=True).fit(rows, labels, sample_weight=kept)
    assert model.classes_.tolist() == [0, 1, 2]
    assert model.decision_function(rows).shape == (150, 3)
    assert model.n_support_[absent] == 0
    assert_array_equal(
        model.predict(rows), kind(kernel=kernel).fit(rows[kept], labels[kept]).predict(rows)
    )
    assert model.predict_proba(rows)[:, absent].max() < 1e-6


def test_balanced_class_weights_count_the_sample_weights():
    model = SVC(class_weight="balanced", tol=1e-8)
    weighted = model.fit(X, y, sample_weight=COUNTS * (1 + 2 * y)).decision_function(X)
    copies = COUNTS * (1 + 2 * y)
    assert_allclose(
        weighted,
        model.fit(X.repeat(copies, axis=0), y.repeat(copies)).decision_function(X),
        atol=1e-5,
    )


@pytest.mark.parametrize("class_weight", ["balanced", {0: 3, 1: 0.5}, {1: 2}])
def test_unweighted_class_weights_equal_scikit_learns(class_weight):
    labels = (X[:, 0] > 0.7).astype(int)
    ours, theirs = (
        kind(class_weight=class_weight, tol=1e-8).fit(X, labels) for kind in (SVC, sklearn.svm.SVC)
    )
    assert_allclose(ours.class_weight_, theirs.class_weight_)
    assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-5)


def test_nu_svc_applies_class_weights_as_row_weights():
    by_class = NuSVC(gamma=0.25, class_weight={True: 2}).fit(X, y)
    by_row = NuSVC(gamma=0.25).fit(X, y, sample_weight=1 + y)
    assert_array_equal(by_class.decision_function(X), by_row.decision_function(X))
    assert judge(by_class, X, y).violation <= 1e-3


def test_a_heavier_class_is_predicted_more_even_past_the_feasible_nu():
    shares = [
        NuSVC(class_weight={True: weight}).fit(X, y).predict(X).mean() for weight in (1, 2, 5, 1000)
    ]
    assert shares == sorted(set(shares))


def test_an_infeasible_nu_is_refused_with_the_largest_valid_one():
    labels = np.arange(300) < 30
    with pytest.raises(ValueError, match=r"infeasible.*nu=0\.2"):
        NuSVC(nu=0.21).fit(X, labels)
    assert np.isfinite(NuSVC(nu=0.2).fit(X, labels).decision_function(X)).all()
