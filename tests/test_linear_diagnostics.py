"""`diagnose` on `LinearSVC` and `LinearSVR`."""

import numpy as np
import pytest
import scipy.sparse as sp
from margrave import SVC, LinearSVC, LinearSVR, diagnose
from numpy.testing import assert_allclose, assert_array_equal
from samples import blobs, separable, wavy
from sklearn.base import clone

EXACT = {"tol": 1e-9, "intercept_scaling": 2}


def objective(model, X, y, weights):
    return np.sum(diagnose(model, X, y, weights).primal_objective)


@pytest.mark.parametrize(
    ("model", "data"),
    [
        (LinearSVC(class_weight={0: 3}), blobs(60, 2, 2)),
        (LinearSVC(loss="hinge", class_weight={0: 3, 1: 0.5}), blobs(60, 3, 2)),
        (LinearSVC(penalty="l1", fit_intercept=False), blobs(60, 3, 2)),
        (LinearSVC(multi_class="crammer_singer"), blobs(60, 2, 2)),
        (LinearSVC(multi_class="crammer_singer", class_weight={0: 3}), blobs(60, 3, 2)),
        (LinearSVR(epsilon=0.3), wavy(60)),
        (LinearSVR(loss="squared_epsilon_insensitive"), wavy(60)),
    ],
)
def test_the_primal_objective_is_the_one_that_the_fit_minimises(model, data):
    weights = 1.0 + np.arange(60) % 3
    model = clone(model).set_params(C=0.05, **EXACT).fit(*data, weights)
    least, coef, intercept = objective(model, *data, weights), model.coef_, model.intercept_
    for factor in (0.99, 1.01):
        model.coef_, model.intercept_ = coef * factor, intercept
        assert objective(model, *data, weights) > least
        model.coef_, model.intercept_ = coef, intercept * factor
        assert objective(model, *data, weights) >= least


@pytest.mark.parametrize("hold", [np.asarray, sp.csr_array])
def test_with_a_free_intercept_the_report_is_that_of_the_kernel_machine(hold):
    X, y = blobs(100, 2, 2, seed=3)
    X, y, options = hold(X[:80] + 5), y[:80], {"C": 2, "class_weight": "balanced"}
    kernel = SVC(kernel="linear", **options).fit(X, y)
    linear = LinearSVC(loss="hinge", intercept_scaling=np.inf, tol=1e-10, **options).fit(X, y)
    found, expected = diagnose(linear, X, y), diagnose(kernel, X, y)
    assert found.primal_objective == pytest.approx(expected.primal_objective)
    assert found.margin == pytest.approx(expected.margin)
    assert_allclose(found.slack, expected.slack, atol=1e-9)
    assert_array_equal(found.roles, expected.roles)
    assert found.advice == ()
    assert "nan" not in str(found)


@pytest.mark.parametrize("hold", [np.asarray, sp.csr_matrix])
@pytest.mark.parametrize(
    ("offset", "options", "is_biased"),
    [
        (0, {}, False),
        (30, {}, True),
        (30, {"intercept_scaling": 1e4}, False),
        (30, {"intercept_scaling": np.inf}, False),
    ],
)
def test_advice_names_an_intercept_that_biases_a_classifier(offset, options, is_biased, hold):
    X, y = separable(200)
    X = hold(X - X.mean(axis=0) + offset)
    advice = diagnose(LinearSVC(**options).fit(X, y), X, y).advice
    assert any("penalty on the intercept" in text for text in advice) == is_biased


@pytest.mark.parametrize("offset", [0, 1000])
def test_advice_names_an_intercept_that_biases_a_regressor(offset):
    X, y = wavy(100)
    model = LinearSVR(**EXACT).fit(X, y + offset)
    advice = diagnose(model, X, y + offset).advice
    assert any("penalty on the intercept" in text for text in advice) == bool(offset)


def test_a_stock_model_has_the_same_report():
    X, y = blobs(60, 3, 2)
    model = LinearSVC().fit(X, y)
    assert str(diagnose(model.to_sklearn(), X, y)) == str(diagnose(model, X, y))
