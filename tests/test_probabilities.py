import warnings

import numpy as np
import pytest
import sklearn.svm
from margrave import SVC, NuSVC
from numpy.testing import assert_allclose, assert_array_equal
from samples import blobs, curved
from sklearn.calibration import CalibratedClassifierCV
from sklearn.exceptions import NotFittedError
from sklearn.metrics import log_loss


@pytest.mark.parametrize("kind", [SVC, NuSVC])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("classes", [2, 4])
def test_probabilities_are_as_good_as_scikit_learns_and_change_no_prediction(kind, kernel, classes):
    X, y = blobs(3000, classes, width=12)
    train, test = slice(1000), slice(1000, None)
    model = kind(kernel=kernel, probability=True).fit(X[train], y[train])
    stock = CalibratedClassifierCV(
        getattr(sklearn.svm, kind.__name__)(kernel=kernel), ensemble=False
    ).fit(X[train], y[train])
    found = model.predict_proba(X[test])
    assert_allclose(found.sum(axis=1), 1)
    assert_allclose(np.exp(model.predict_log_proba(X[test])), found)
    assert log_loss(y[test], found) <= 1.02 * log_loss(y[test], stock.predict_proba(X[test]))
    assert_array_equal(
        model.decision_function(X), kind(kernel=kernel).fit(X[train], y[train]).decision_function(X)
    )


def test_coupling_solves_its_least_squares_problem():
    X, y = blobs(300, 5)
    model = SVC(probability=True, decision_function_shape="ovo").fit(X, y)
    pairwise, upper = (
        1 / (1 + np.exp(model.probA_ * model.decision_function(X) + model.probB_)),
        np.triu_indices(5, 1),
    )
    for found, wins in zip(model.predict_proba(X), pairwise, strict=True):
        r = np.zeros((5, 5))
        r[upper], r.T[upper] = wins, 1 - wins
        expected = np.linalg.solve(np.diag((r**2).sum(axis=0)) - r * r.T + 1, np.ones(5))
        assert_allclose(found, expected / expected.sum(), atol=1e-6)


def test_noise_earns_no_confidence_though_the_model_memorises_it():
    X, y = curved(1000)[0], np.random.default_rng(1).random(1000) < 0.5
    for seed in range(6):
        model = SVC(C=1e4, gamma=20, probability=True, random_state=seed).fit(X, y)
        assert np.abs(model.predict_proba(X) - 0.5).max() < 0.2


@pytest.mark.parametrize("kind", [SVC, NuSVC])
@pytest.mark.parametrize("each", [1, 2, 3])
def test_probability_rises_with_the_score_on_a_few_rows(kind, each):
    X, y = curved(2 * each)[0], np.arange(2 * each) % 2
    model, points = kind(probability=True).fit(X, y), curved(50, seed=1)[0]
    rising = model.predict_proba(points)[np.argsort(model.decision_function(points)), 1]
    assert (np.diff(rising) >= 0).all()
    assert rising[-1] > rising[0]


def test_a_class_of_one_row_has_a_probability():
    X, y = blobs(200, 2)
    model = SVC(C=10, probability=True).fit(np.r_[X, [X[0] + 9]], np.r_[y, 2])
    assert model.predict_proba([X[0] + 9])[0, 2] > 10 * np.median(model.predict_proba(X)[:, 2])


@pytest.mark.parametrize("model", [SVC(), SVC(kernel="linear"), NuSVC(nu=0.6)], ids=repr)
def test_sample_weights_move_the_base_rate_and_class_weights_do_not(model):
    X, _ = curved(3000)
    y = X[:, 0] + np.random.default_rng(1).normal(size=3000) > 2
    with warnings.catch_warnings(action="ignore", category=UserWarning):
        model.set_params(class_weight="balanced", probability=True).fit(X, y)
        assert model.predict_proba(X)[:, 1].mean() == pytest.approx(y.mean(), abs=0.01)
        weights = model.class_weight_[1 * y]
        model.set_params(class_weight=None).fit(X, y, weights)
    assert np.average(model.predict_proba(X)[:, 1], weights=weights) == pytest.approx(0.5, abs=0.05)


def test_probabilities_exist_only_on_request():
    X, y = curved()
    model = SVC().fit(X, y)
    assert not hasattr(model, "predict_proba")
    with pytest.raises(NotFittedError, match="probability=False"):
        model.set_params(probability=True).predict_proba(X)
