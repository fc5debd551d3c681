"""A fit takes the path that suits its data, as its report shows."""

import numpy as np
import pytest
import sklearn.svm
from linear_referee import meets_tol
from margrave import SVC, SVR, LinearSVC, LinearSVR, OneClassSVM
from numpy.testing import assert_allclose
from referee import judge
from reports import fit_and_report
from samples import blobs, curved, documents, noisy, scores
from sklearn.base import clone

# Three rows, and the feature that is missing in each.
MISSING = [5, 700, 2100], [0, 3, 1]


@pytest.mark.parametrize("rows", [100, 600])
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize(
    ("solver", "steps"), [("smo", "SMO steps"), ("projected_gradient", "projected-gradient steps")]
)
def test_a_named_solver_is_the_one_that_runs(solver, steps, kernel, rows):
    report = fit_and_report(SVC(kernel=kernel, solver=solver), *curved(rows))
    methods = ["SMO steps", "projected-gradient steps", "coordinate passes", "Newton steps"]
    assert [method for method in methods if report.shows(method)] == [steps]


def test_the_work_of_one_block_is_counted_exactly():
    report = fit_and_report(SVC(), *blobs(450, 3))
    assert report.shows("one block, first in float64")
    assert (report.work["solves"], report.work["float32 entries"]) == (3, 0)
    assert report.work["block entries"] == report.work["rounds"] * 300**2


def test_the_active_set_method_finishes_an_ill_conditioned_block():
    model, data = SVC(C=1e5), curved()
    assert fit_and_report(model, *data).shows("active-set steps")
    assert judge(model, *data).violation <= model.tol


@pytest.mark.parametrize("model", [SVC(C=3e4, gamma=1), SVR(C=1e3, gamma=1)], ids=repr)
def test_many_free_variables_get_newton_steps_after_a_smaller_c(model):
    X, y = curved(2400)
    y = y ^ (np.arange(len(y)) % 7 == 0)
    report = fit_and_report(model, X, y)
    assert report.shows("factorisations")
    assert report.shows("starts from a smaller C")
    assert judge(model, X, y).violation <= model.tol
    serial = clone(model).set_params(n_jobs=1).fit(X, y)
    assert serial.dual_coef_.tobytes() == model.dual_coef_.tobytes()


def test_a_subsample_start_and_shrinking_save_kernel_entries():
    data = curved(8000)
    usual, plain = (fit_and_report(SVC(shrinking=flag), *data).work for flag in (True, False))
    assert min(usual["subsample starts"], usual["shrunk rows"]) > 0
    assert (plain["subsample starts"], plain["shrunk rows"]) == (0, 0)
    assert usual["float32 entries"] < plain["float32 entries"]


def test_a_tol_below_float32s_precision_is_reached_from_float32_rounds():
    model, data = SVC(), curved(2000)
    loose, tight = (fit_and_report(model.set_params(tol=tol), *data) for tol in (1e-3, 1e-10))
    assert tight.shows("first in float32")
    assert tight.work["float64 entries"] > loose.work["float64 entries"]
    assert judge(model, *data).violation <= 1e-10


def test_rows_that_float32_cannot_tell_apart_are_solved_in_float64():
    model, (X, y) = SVC(gamma=0.2), blobs(1000, 2)
    assert fit_and_report(model, X, y).shows("first in float32")
    X[::2, 0] += 1e6
    report = fit_and_report(model, X, y)
    assert report.shows("first in float64")
    assert not report.shows("float32 entries")
    assert judge(model, X, y).violation <= model.tol


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_a_linear_model_of_text_needs_only_coordinate_descent(loss):
    model, data = LinearSVC(loss=loss), documents(1200, vocabulary=3000)
    report = fit_and_report(model, *data)
    assert report.shows("coordinate passes")
    assert not report.shows("Newton steps")
    stock = sklearn.svm.LinearSVC(loss=loss, tol=1e-8, max_iter=10**5, random_state=0).fit(*data)
    assert_allclose(model.coef_, stock.coef_, atol=1e-3)


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_a_linear_model_of_few_features_soon_turns_to_newtons_method(loss):
    model, data = LinearSVC(loss=loss), blobs(3000, 2)
    work = fit_and_report(model, *data).work
    assert work["coordinate passes"] < work["Newton steps"] < 60
    assert meets_tol(model, *data)


@pytest.mark.parametrize("scaling", [1, 30, np.inf])
@pytest.mark.parametrize("model", [LinearSVC(loss="hinge"), LinearSVR(C=30)], ids=repr)
def test_a_hinge_on_many_features_takes_few_interior_point_steps(model, scaling):
    X, y = noisy(700, 200)
    y, weights = 1.0 * y, np.arange(len(y)) % 5
    work = fit_and_report(model.set_params(intercept_scaling=scaling), X, y, weights).work
    assert 0 < work["interior-point steps"] < 30
    assert work["Newton steps"] < 30
    assert meets_tol(model, X, y, weights)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
def test_warm_starts_go_on_with_interior_point_steps():
    model, data = SVC(kernel="linear", warm_start=True, max_iter=5), noisy(900, 200)
    reports = []
    while not reports or (model.fit_status_ and len(reports) < 40):
        reports.append(fit_and_report(model, *data))
    assert 5 < sum(report.work["interior-point steps"] for report in reports) < 30
    assert judge(model, *data).violation <= model.tol


@pytest.mark.parametrize(
    ("model", "width"),
    [(SVC(cache_size=30), 6), (SVC(C=1e3, gamma=1, cache_size=30), 6), (SVC(cache_size=60), 150)],
    ids=["easy", "large blocks", "many columns"],
)
def test_pairs_that_outgrow_a_crowded_start_end_with_the_same_bits(model, width):
    X, _ = blobs(3000, 4, width)
    y = np.digitize(X[:, 0] + np.random.default_rng(1).normal(size=len(X)), [-1, 0, 1])
    y = y if width == 6 else np.arange(len(y)) % 4
    crowded = clone(model).set_params(n_jobs=6)
    assert int(fit_and_report(crowded, X, y).plan.split()[-5]) > 3
    assert crowded.dual_coef_.tobytes() == model.set_params(n_jobs=1).fit(X, y).dual_coef_.tobytes()


@pytest.mark.parametrize("code", [-9999, -999999, 1e9])
@pytest.mark.parametrize("width", [6, 100])
@pytest.mark.parametrize("kind", [SVC, SVR, OneClassSVM])
def test_a_missing_value_code_costs_only_its_own_rows(kind, width, code):
    model, (X, y) = kind(gamma=1 / width), blobs(2400, 2, width)
    clean = clone(model)
    usual = fit_and_report(clean, X, y)
    X[MISSING] = code
    report = fit_and_report(model, X, y)
    assert report.plan == usual.plan
    own_entries = len(MISSING[0]) * len(X)
    for entries in ("block entries", "float32 entries", "float64 entries", "exact entries"):
        assert report.work[entries] <= 1.3 * usual.work[entries] + 2 * own_entries, entries
    assert judge(model, X, y).violation <= model.tol
    # No kernel value joins such a row to another, so it keeps only its term with itself.
    own = [model.dual_coef_[0, model.support_ == row].sum() for row in MISSING[0]]
    assert_allclose(scores(model, X[MISSING[0]]), own + model.intercept_, atol=1e-9)
    others = np.delete(X, MISSING[0], axis=0)
    expected = scores(clean, others)
    assert np.abs(scores(model, others) - expected).mean() < 0.05 * expected.std()


@pytest.mark.parametrize("code", [-9999, -999999])
@pytest.mark.parametrize("model", [SVC(kernel="linear"), LinearSVC()], ids=repr)
def test_a_missing_value_code_adds_few_newton_steps(model, code):
    X, y = blobs(4000, 2)
    usual = fit_and_report(model, X, y).work["Newton steps"]
    X[MISSING] = code
    assert 0 < fit_and_report(model, X, y).work["Newton steps"] <= 2 * usual
    assert model.fit_status_ == 0
