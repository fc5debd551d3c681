"""`LinearSVC` and `LinearSVR` reach the optimum, by the same bits every time."""

from itertools import product

import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.svm
import sweep
from linear_referee import meets_tol, objectives, primals
from margrave import SVC, LinearSVC, LinearSVR, l1_min_c
from numpy.testing import assert_allclose, assert_array_equal
from samples import blobs, documents, scores
from sklearn.base import clone, is_classifier

PENALTIES = ("l2", "l1")
FORMS = [
    *(LinearSVC(penalty, loss) for penalty, loss in product(PENALTIES, ("hinge", "squared_hinge"))),
    LinearSVC(multi_class="crammer_singer"),
    *(
        LinearSVR(penalty=penalty, loss=f"{power}epsilon_insensitive", epsilon=0.2)
        for penalty, power in product(PENALTIES, ("", "squared_"))
    ),
]
INTERCEPTS = {
    "absent": {"fit_intercept": False},
    "penalised": {"intercept_scaling": 0.3},
    "free": {"intercept_scaling": np.inf},
}
# Enough that the fit stops at `tol`, and is not solved to full precision for being small.
ROWS = 330


@pytest.fixture(params=FORMS, ids=repr)
def model(request):
    return clone(request.param)


@pytest.fixture(params=INTERCEPTS)
def intercept(request):
    return INTERCEPTS[request.param]


def targets(model, labels):
    noise = np.random.default_rng(0).normal(size=len(labels))
    return labels if is_classifier(model) else labels + 0.5 * noise


def assert_optimal(model, X, y, weights=None, tol=1e-9):
    model.set_params(tol=tol).fit(X, y, weights)
    assert model.fit_status_ == 0
    assert model.kkt_violation_.max() <= tol
    for primal in primals(model, X, y, weights):
        least = primal.objective(primal.solution())
        assert primal.objective(primal.fitted) == pytest.approx(least, rel=1e-6)


@pytest.mark.parametrize("classes", [2, 3])
def test_each_form_reaches_clarabels_optimum(model, intercept, classes):
    X, labels = blobs(ROWS, classes)
    assert_optimal(model.set_params(**intercept), X + 1, targets(model, labels))


def test_weights_and_class_weights_scale_the_slack(model, intercept):
    X, labels = blobs(ROWS + 120, 3)
    if is_classifier(model):
        model.set_params(class_weight={0: 4, 2: 0.3})
    weights = np.random.default_rng(0).choice([0, 0.01, 1, 30], len(X))
    assert_optimal(model.set_params(**intercept), X, targets(model, labels), weights)


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize("class_weight", ["balanced", {0: 5}])
def test_class_weights_follow_scikit_learns_rule(class_weight, classes):
    X, y = blobs(ROWS, classes)
    y[:100] = 1
    ours, stock = (
        kind(class_weight=class_weight, tol=1e-10).fit(X, y)
        for kind in (LinearSVC, sklearn.svm.LinearSVC)
    )
    assert_allclose(ours.coef_, stock.coef_, atol=1e-6)


def test_a_class_without_weight_still_counts_among_the_rest():
    X, y = blobs(ROWS, 3)
    plain, without = (LinearSVC(class_weight=weights).fit(X, y) for weights in (None, {0: 0}))
    assert_array_equal(without.coef_[1:], plain.coef_[1:])


def awkward(kind):
    X, labels = blobs(ROWS, 3)
    if kind == "sparse":
        X, labels = documents(ROWS, 2, vocabulary=3000)
        return X[:, ::8], labels
    if kind == "wide":
        return blobs(30, 3, width=80)
    if kind == "unscaled":
        return X * np.logspace(-3, 4, X.shape[1]) + [0, 0, 100, 0, 0, 1e4], labels
    return X.astype(np.float32), labels


@pytest.mark.parametrize("kind", ["sparse", "wide", "unscaled", "float32"])
def test_awkward_data_reach_the_optimum(model, intercept, kind):
    X, labels = awkward(kind)
    assert_optimal(model.set_params(**intercept), X, targets(model, labels))


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_an_l1_penalty_leaves_exact_zeros_where_clarabels_weights_vanish(loss):
    X, y = blobs(ROWS, 2, width=40)
    model = LinearSVC("l1", loss, C=0.02, tol=1e-9).fit(X, y)
    (primal,) = primals(model, X, y)
    assert 0 < np.count_nonzero(model.coef_) < 30
    assert_array_equal(primal.fitted == 0, np.abs(primal.solution()) < 1e-7)


@pytest.mark.parametrize("classes", [2, 3])
def test_the_objective_is_that_of_scikit_learns_converged_fit(model, classes):
    X, labels = blobs(ROWS, classes)
    y = targets(model, labels)
    stock = model.set_params(C=0.1, tol=1e-8).fit(X, y).to_sklearn()
    model.set_params(loss=stock.loss, penalty=getattr(stock, "penalty", "l2")).fit(X, y)
    stock.set_params(max_iter=10**6, random_state=0).fit(X, y)
    assert_allclose(objectives(model, X, y), objectives(stock, X, y), rtol=1e-6)
    assert (model.coef_.shape, model.intercept_.shape) == (
        stock.coef_.shape,
        stock.intercept_.shape,
    )


@pytest.mark.parametrize(("loss", "C"), [("hinge", 1), ("squared_hinge", 2)])
def test_with_a_free_intercept_it_is_the_kernel_machine(loss, C):
    X, y = blobs(ROWS, 2)
    linear = LinearSVC(loss=loss, intercept_scaling=np.inf, tol=1e-9).fit(X + 5, y)
    kernel = SVC(kernel="linear", loss=loss, C=C, tol=1e-9).fit(X + 5, y)
    assert_allclose(scores(linear, X + 5), scores(kernel, X + 5), atol=1e-6)


@pytest.mark.parametrize("classes", [2, 3])
def test_threads_and_hints_do_not_change_a_bit(model, classes):
    X, labels = blobs(4000, classes, width=20)
    y = targets(model, labels)
    one = clone(model).set_params(n_jobs=1).fit(X, y)
    many = model.set_params(n_jobs=3, dual=True, random_state=5).fit(X, y)
    assert_array_equal(many.coef_, one.coef_)
    assert_array_equal(scores(many, X), scores(one, X))


@pytest.mark.parametrize("density", [0.05, 0.7])
def test_dense_and_sparse_rows_give_the_same_bits(model, density):
    X, labels = blobs(ROWS, 3, width=40)
    X *= np.random.default_rng(0).random(X.shape) < density
    y = targets(model, labels)
    dense, sparse = (clone(model).fit(rows, y) for rows in (X, sp.csr_array(X)))
    assert_array_equal(sparse.coef_, dense.coef_)
    assert_array_equal(sparse.intercept_, dense.intercept_)


@pytest.mark.parametrize("hold", [np.asarray, sp.csc_array])
@pytest.mark.parametrize("classes", [2, 3])
def test_the_first_weight_appears_at_l1_min_c(intercept, classes, hold):
    X, y = blobs(100, classes)
    X, y[:20] = hold(X + 2), 0
    least = l1_min_c(X, y, **intercept)
    below, above = (
        LinearSVC("l1", C=factor * least, tol=1e-9, **intercept).fit(X, y)
        for factor in (0.99, 1.01)
    )
    assert not below.coef_.any()
    assert above.coef_.any()


@pytest.mark.parametrize("loss", ["squared_hinge", "log"])
@pytest.mark.parametrize("scaling", [1, 1000])
def test_l1_min_c_is_scikit_learns(loss, scaling):
    X, y = blobs(100, 3)
    options = {"loss": loss, "intercept_scaling": scaling}
    assert l1_min_c(X, y, **options) == pytest.approx(sklearn.svm.l1_min_c(X, y, **options))


def test_the_referee_notices_a_model_that_is_off(model, intercept):
    X, labels = blobs(60, 3)
    y = targets(model, labels)
    assert meets_tol(model.set_params(**intercept).fit(X, y), X, y)
    model.coef_ *= 1.03
    assert not meets_tol(model, X, y)


def test_a_slice_of_the_sweep_has_no_fault_and_no_needless_warning():
    endings = sweep.run("linear", range(300), max_time=2)
    unwanted = (*sweep.FAULTS, "warned needlessly")
    assert {name: endings[name] for name in unwanted if name in endings} == {}
    assert len(endings["certified"]) > 0.9 * 300
