"""Every machine reaches the optimum that an independent solver finds."""

import numpy as np
import oracle
import pytest
import sklearn.svm
from margrave import SVC, SVR, NuSVC, NuSVR, OneClassSVM
from numpy.testing import assert_allclose, assert_array_equal
from referee import dense, judge, kernel
from reports import fit_and_report
from samples import blobs, curved, documents, islands, noisy, scores, separable, task, wavy
from sklearn.base import is_classifier

KERNELS = [{"kernel": "linear"}, {"kernel": "poly", "coef0": 1.0}, {"kernel": "rbf"}]
LOSSES = ["hinge", "squared_hinge"]
# One size is solved as a single block, and the other in rounds.
SIZES = [60, 360]


def classes_for(C, rows):
    if np.isinf(C):
        return separable(rows)
    X, y = curved(rows)
    return X, np.where(y, 1.0, -1.0)


@pytest.mark.parametrize("options", KERNELS, ids=lambda options: options["kernel"])
def test_the_sizes_lie_on_either_side_of_one_block(options):
    reports = [fit_and_report(SVC(**options), *curved(rows)) for rows in SIZES]
    assert [report.shows("one block") for report in reports] == [True, False]


@pytest.mark.parametrize("rows", SIZES)
@pytest.mark.parametrize("C", [0.01, 1000.0, np.inf])
@pytest.mark.parametrize("options", KERNELS, ids=lambda options: options["kernel"])
@pytest.mark.parametrize("loss", LOSSES)
def test_svc_reaches_clarabels_optimum(loss, options, C, rows):
    X, y = classes_for(C, rows)
    squared = loss == "squared_hinge"
    optimum = oracle.svc(kernel(SVC(**options), X, X), y, C, squared=squared)
    for solver in ("auto", "smo", "projected_gradient"):
        model = SVC(C=C, loss=loss, solver=solver, tol=1e-8 if C != 1000 else 1e-7, **options).fit(
            X, y
        )
        assert model.dual_objective_[0] == pytest.approx(optimum, rel=1e-6)
        assert judge(model, X, y).violation <= model.tol


@pytest.mark.parametrize("rows", SIZES)
@pytest.mark.parametrize("C", [0.01, 1000.0, np.inf])
@pytest.mark.parametrize("loss", LOSSES)
def test_linear_svc_solves_the_primal(solver, loss, C, rows):
    X, y = classes_for(C, rows)
    w, _, optimum = oracle.linear_primal(X, y, C, squared=loss == "squared_hinge")
    model = SVC(kernel="linear", C=C, loss=loss, solver=solver, tol=1e-8).fit(X, y)
    slack = np.maximum(1 - y * model.decision_function(X), 0)
    cost = 0 if np.isinf(C) else C * (slack if loss == "hinge" else slack**2 / 2).sum()
    assert (model.coef_**2).sum() / 2 + cost == pytest.approx(optimum, rel=1e-6)
    assert_allclose(model.coef_[0], w, atol=1e-4)


@pytest.mark.parametrize("rows", [50, 330])
@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("name", ["linear", "rbf"])
@pytest.mark.parametrize(
    ("model", "dual"),
    [
        (SVC(C=3), lambda K, y, w: oracle.svc(K, y, 3, w)),
        (SVC(C=3, loss="squared_hinge"), lambda K, y, w: oracle.svc(K, y, 3, w, squared=True)),
        (NuSVC(nu=0.75), lambda K, y, w: oracle.nu_svc(K, y, 0.75, w)),
        (SVR(C=3), lambda K, y, w: oracle.svr(K, y, 3, 0.1, w)),
        (
            SVR(C=3, loss="squared_epsilon_insensitive"),
            lambda K, y, w: oracle.svr(K, y, 3, 0.1, w, True),
        ),
        (NuSVR(C=3, nu=0.4), lambda K, y, w: oracle.nu_svr(K, y, 3, 0.4, w)),
        (OneClassSVM(nu=0.3), lambda K, y, w: oracle.one_class(K, 0.3, w)),
    ],
    ids=lambda value: "" if callable(value) else repr(value),
)
def test_each_formulation_reaches_clarabels_optimum(model, dual, name, weighted, rows):
    X, y = wavy(rows)
    X, y = X + 2, np.sign(y - np.median(y)) if is_classifier(model) else y
    weights = np.random.default_rng(1).uniform(0.5, 3, rows) if weighted else np.ones(rows)
    model.set_params(kernel=name, gamma=0.4, tol=1e-8)
    optimum = dual(kernel(model, X, X), y, weights)
    for solver in ("auto", "smo", "projected_gradient"):
        model.set_params(solver=solver).fit(X, y, sample_weight=weights)
        assert model.dual_objective_[0] == pytest.approx(optimum, rel=1e-6)
        assert judge(model, X, y, weights).violation <= 1e-8


@pytest.mark.parametrize("name", ["linear", "poly", "rbf"])
def test_scores_match_scikit_learns(estimator, name):
    X, y = task(estimator.__name__)
    # About the origin, a linear one-class machine has nothing to find.
    X = X + (estimator is OneClassSVM)
    options = {"kernel": name, "tol": 1e-8} | ({"nu": 0.893} if estimator is NuSVC else {})
    ours, theirs = (
        estimator(**options).fit(X, y),
        getattr(sklearn.svm, estimator.__name__)(**options).fit(X, y),
    )
    expected = scores(theirs, X)
    assert_allclose(scores(ours, X), expected, atol=2e-3 * np.abs(expected).max())


@pytest.mark.parametrize("classes", [2, 5])
def test_fitted_attributes_have_scikit_learns_layout_and_signs(classes):
    X, y = blobs(400, classes)
    ours, theirs = (
        kind(tol=1e-8, decision_function_shape="ovo").fit(X, y) for kind in (SVC, sklearn.svm.SVC)
    )
    assert_array_equal(ours.support_, theirs.support_)
    assert_array_equal(ours.n_support_, theirs.n_support_)
    assert_array_equal(ours.support_vectors_, theirs.support_vectors_)
    assert_allclose(ours.dual_coef_, theirs.dual_coef_, atol=1e-4)
    assert_allclose(ours.intercept_, theirs.intercept_, atol=1e-5)
    assert_array_equal(ours.predict(X), theirs.predict(X))
    for shape in ("ovo", "ovr"):
        ours.decision_function_shape = theirs.decision_function_shape = shape
        assert_allclose(ours.decision_function(X), theirs.decision_function(X), atol=1e-5)


LARGE = {
    "subsample start": (SVC(), lambda: curved(6000)),
    "large C": (SVC(C=1000), lambda: curved(3000)),
    "squared loss": (SVC(loss="squared_hinge"), lambda: curved(3000)),
    "poly": (SVC(kernel="poly", coef0=1), lambda: curved(3000)),
    "sigmoid": (SVC(kernel="sigmoid", gamma=0.05), lambda: curved(3000)),
    "distant cells": (SVC(gamma=3), lambda: islands(12_000)),
    "neighbours": (SVR(C=3, gamma=12), lambda: wavy(5000)),
    "neighbours, two sums": (NuSVR(C=3, gamma=12, nu=0.3), lambda: wavy(5000)),
    "no shrinking": (SVC(shrinking=False), lambda: curved(3000)),
    "cached columns": (SVC(), lambda: blobs(2000, 3, width=200)),
    "a cache too small": (SVC(cache_size=1), lambda: blobs(2000, 2, width=200)),
    "shared squares": (SVC(), lambda: blobs(600, 4, width=900)),
    "linear": (SVC(kernel="linear", C=50), lambda: blobs(4000, 3)),
    "linear, many features": (SVC(kernel="linear"), lambda: noisy(900, 200)),
    "linear, many features, two sums": (NuSVR(kernel="linear"), lambda: noisy(500, 200)),
    "nu": (NuSVC(nu=0.4), lambda: curved(3000)),
    "regression": (SVR(C=10), lambda: wavy(3000)),
    "nu regression": (NuSVR(), lambda: wavy(3000)),
    "one class": (OneClassSVM(nu=0.2), lambda: curved(3000)),
    "text": (SVC(C=10), lambda: documents(1200, vocabulary=3000)),
    "linear text, one block a pair": (SVC(kernel="linear", C=30), lambda: documents(700, 3, 3000)),
    "linear text": (SVC(kernel="linear"), lambda: documents(1200, vocabulary=3000)),
}

# For each case that is there for a path: what its report must show, and what it must not.
PATHS = {
    "subsample start": (["subsample starts", "shrunk rows", "float32 entries"], []),
    "distant cells": (["problems with distant cells"], []),
    "neighbours": (["neighbourhood rounds", "blocks solved beside another"], []),
    "neighbours, two sums": (["neighbourhood rounds"], []),
    "no shrinking": (["rounds"], ["shrunk rows", "subsample starts"]),
    "cached columns": (["cached entries"], ["one block"]),
    "a cache too small": (["a cache of 1.0 MB", "cached entries"], []),
    "shared squares": (["shared class squares", "cached entries"], []),
    "linear": (["Newton steps", "factorisations"], []),
    "linear, many features": (["interior-point steps", "Newton steps"], []),
    "linear, many features, two sums": (["interior-point steps"], []),
    "text": (["cached entries"], ["one block"]),
    "linear text, one block a pair": (["one block"], ["coordinate passes"]),
    "linear text": (["coordinate passes"], ["factorisations"]),
}


@pytest.mark.parametrize("tol", [1e-3, 1e-8])
@pytest.mark.parametrize("case", LARGE)
def test_a_certified_fit_meets_tol_on_all_rows(case, tol):
    model, make = LARGE[case]
    X, y = make()
    tol = max(tol, 1e-7) if case == "large C" else tol
    report = fit_and_report(model.set_params(tol=tol), X, y)
    taken, avoided = PATHS.get(case, (["rounds"], ["one block"]))
    assert [path for path in taken + avoided if report.shows(path)] == taken
    violation = judge(model, X, y).violation
    assert violation <= tol
    ends = model.n_support_.cumsum()
    assert all((np.diff(rows) > 0).all() for rows in np.split(model.support_, ends))
    assert model.kkt_violation_.max() == pytest.approx(violation, abs=1e-3 * tol + 1e-9)


@pytest.mark.parametrize("case", LARGE)
def test_results_have_identical_bits_at_any_thread_count(case):
    model, make = LARGE[case]
    X, y = make()
    results = [
        scores(model.set_params(tol=1e-3, n_jobs=n_jobs).fit(X, y), X) for n_jobs in (1, 2, 5)
    ]
    assert_array_equal(results[0], results[1])
    assert_array_equal(results[0], results[2])


@pytest.mark.parametrize("classes", [2, 7])
@pytest.mark.parametrize("options", [*KERNELS, {"kernel": "sigmoid", "gamma": 0.01}], ids=str)
def test_predictions_are_the_votes_of_float64_scores(options, classes):
    X, y = blobs(600, classes)
    model = SVC(C=100, decision_function_shape="ovo", **options).fit(X, y)
    # Bisection between differently classified rows finds points on the boundaries.
    left, right = X[:300], X[300:]
    for _ in range(30):
        middle = (left + right) / 2
        same = (model.predict(middle) == model.predict(left))[:, None]
        left, right = np.where(same, middle, left), np.where(same, right, middle)
    points = np.vstack([X, left, right])
    first, second = np.triu_indices(classes, 1)
    earlier = (
        model.decision_function(points).reshape(len(points), -1) * (1 if classes > 2 else -1) > 0
    )
    winners = np.where(earlier, first, second)
    votes = (winners[:, :, None] == np.arange(classes)).sum(axis=1)
    assert_array_equal(model.predict(points), votes.argmax(axis=1))


@pytest.mark.parametrize("data", [blobs(900, 30), documents(300, 6, 3000)], ids=["dense", "sparse"])
def test_a_linear_kernel_predicts_the_votes_of_its_pairs(data):
    X, y = data
    model = SVC(kernel="linear", decision_function_shape="ovo").fit(X[::2], y[::2])
    first, second = np.triu_indices(len(model.classes_), 1)
    pairs = model.decision_function(X)
    assert_allclose(pairs, dense(X @ model.coef_.T) + model.intercept_, atol=1e-9)
    votes = [np.bincount(winners) for winners in np.where(pairs > 0, first, second)]
    # A tie goes to the earliest class.
    assert_array_equal(model.predict(X), [count.argmax() for count in votes])
