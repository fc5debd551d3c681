"""`LinearSVC` and `LinearSVR` in use: prediction, limits, copies and scikit-learn's tools."""

import copy
import pickle
import tracemalloc
import warnings

import joblib
import margrave
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import sklearn.svm
from linear_referee import meets_tol, objectives
from margrave import LinearSVC, LinearSVR, from_sklearn, l1_min_c, to_sklearn
from numpy.testing import assert_allclose, assert_array_equal
from samples import blobs, scores
from sklearn.base import clone, is_classifier
from sklearn.calibration import CalibratedClassifierCV
from sklearn.exceptions import ConvergenceWarning, NotFittedError
from sklearn.feature_selection import RFE, SelectFromModel
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import log_loss
from sklearn.pipeline import make_pipeline

X, y = blobs(600, 3)
STOPPED = "ignore::sklearn.exceptions.ConvergenceWarning"
MODELS = [
    LinearSVC(),
    LinearSVC(loss="hinge", dual=False, intercept_scaling=np.inf),
    LinearSVC("l1", "hinge", dual=True),
    LinearSVC("l1", fit_intercept=False),
    LinearSVC(multi_class="crammer_singer"),
    LinearSVR(dual=False),
    LinearSVR(loss="squared_epsilon_insensitive", penalty="l1", fit_intercept=False),
]


@pytest.fixture(params=MODELS, ids=repr)
def model(request):
    return clone(request.param)


@pytest.mark.parametrize("kind", [LinearSVC, LinearSVR])
def test_the_defaults_are_scikit_learns_but_for_max_iter(kind):
    stock = getattr(sklearn.svm, kind.__name__)().get_params() | {"max_iter": -1}
    assert stock.items() <= kind().get_params().items()


@pytest.mark.parametrize("hold", [np.asarray, sp.csr_array, np.float32])
@pytest.mark.parametrize("classes", [2, 3])
def test_the_scores_are_those_of_coef_and_intercept(model, classes, hold):
    model, rows = model.fit(X, y % classes), hold(X)
    expected = rows @ model.coef_.T + model.intercept_
    assert_allclose(scores(model, rows), expected.squeeze(), atol=1e-12)
    if is_classifier(model):
        winners = expected.argmax(axis=1) if classes > 2 else expected[:, 0] > 0
        assert_array_equal(model.predict(rows), winners)


@pytest.mark.parametrize("rows", [X, sp.csr_array(X)], ids=["dense", "sparse"])
@pytest.mark.parametrize(
    "store",
    [np.ascontiguousarray, np.asfortranarray, sp.csr_array, sp.coo_matrix, np.ndarray.tolist],
)
def test_prediction_follows_an_edit_in_any_layout(store, rows):
    model = LinearSVC().fit(X, y)
    before = model.decision_function(rows) - model.intercept_
    model.coef_ *= 2
    model.intercept_[:] = 1
    model.coef_ = store(model.coef_)
    assert_allclose(model.decision_function(rows), 2 * before + 1, atol=1e-12)


def test_arrays_that_do_not_match_are_refused():
    model = LinearSVC().fit(X, y)
    model.intercept_ = model.intercept_[:2]
    with pytest.raises(ValueError, match="do not match"):
        model.predict(X)


@pytest.mark.parametrize("classes", [2, 3])
def test_sparsify_and_densify_keep_the_scores(classes):
    model = LinearSVC("l1", C=0.01).fit(X, y % classes)
    coef, expected = model.coef_, model.decision_function(X)
    assert model.sparsify().coef_.nnz == np.count_nonzero(coef) < coef.size
    assert_allclose(model.decision_function(X), expected, atol=1e-12)
    assert_array_equal(model.densify().coef_, coef)


@pytest.mark.parametrize("order", ["C", "F"])
def test_numpy_copies_neither_float32_rows_nor_the_weights(order):
    rows, labels = blobs(30, 3, width=20_000)
    rows, model = rows.astype(np.float32), LinearSVC().fit(rows, labels)
    model.coef_ = np.asarray(model.coef_, order=order)
    tracemalloc.start()
    clone(model).fit(rows, labels)
    model.predict(rows)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < model.coef_.nbytes / 2


@pytest.mark.parametrize("multi_class", ["ovr", "crammer_singer"])
@pytest.mark.parametrize("classes", [2, 3])
def test_probabilities_are_about_as_good_as_logistic_regressions(classes, multi_class):
    rows, labels = blobs(3000, classes, seed=3)
    train, test = (rows[:1500], labels[:1500]), rows[1500:]
    model = LinearSVC(multi_class=multi_class, probability=True).fit(*train)
    chances, peer = model.predict_proba(test), LogisticRegression().fit(*train)
    assert_allclose(chances.sum(axis=1), 1)
    assert_allclose(np.exp(model.predict_log_proba(test)), chances)
    assert (
        log_loss(labels[1500:], chances) < log_loss(labels[1500:], peer.predict_proba(test)) + 0.05
    )
    assert_array_equal(model.coef_, LinearSVC(multi_class=multi_class).fit(*train).coef_)


def test_random_state_shuffles_the_calibration_folds():
    default, same, other = (
        LinearSVC(probability=True, random_state=seed).fit(X, y).probA_ for seed in (None, 0, 1)
    )
    assert_array_equal(default, same)
    assert (default != other).all()


def test_probabilities_need_a_fit_that_asked_for_them():
    model = LinearSVC().fit(X, y)
    assert not hasattr(model, "predict_proba")
    with pytest.raises(NotFittedError, match="probability=False"):
        model.set_params(probability=True).predict_proba(X)


@pytest.mark.parametrize(
    ("limit", "status"), [({"max_iter": 0}, 1), ({"max_iter": 1}, 1), ({"max_time": 0}, 2)]
)
def test_an_early_stop_warns_and_is_never_worse_than_a_constant(model, limit, status):
    rows, labels = X * np.logspace(-2, 3, 6) + 50, np.where(np.arange(600) < 200, 1, y)
    with pytest.warns(ConvergenceWarning, match="is not certified"):
        model.set_params(fit_intercept=True, **limit).fit(rows, labels)
    assert model.fit_status_ == status
    if is_classifier(model):
        assert model.score(rows, labels) >= np.mean(labels == 1)
    else:
        power = 2 if model.loss.startswith("squared") else 1
        constant = np.mean(labels) if power == 2 else np.median(labels)
        ours, least = (
            np.mean(np.abs(labels - f) ** power) for f in (model.predict(rows), constant)
        )
        assert ours <= least * (1 + 1e-12)


@pytest.mark.filterwarnings(STOPPED)
@pytest.mark.parametrize("max_iter", [1, 3])
def test_repeated_warm_starts_finish(model, max_iter):
    needed = clone(model).fit(X, y).n_iter_
    model.set_params(max_iter=max_iter, warm_start=True)
    assert any(model.fit(X, y).fit_status_ == 0 for _ in range(10 * needed))
    assert model.n_iter_ <= max_iter
    assert meets_tol(model, X, y)


def test_a_warm_start_on_the_same_problem_takes_no_step(model):
    coef = model.set_params(warm_start=True).fit(X, y).coef_
    assert model.fit(X, y).n_iter_ == 0
    assert_array_equal(model.coef_, coef)


@pytest.mark.parametrize(
    ("changes", "rows", "labels"),
    [
        ({"C": 0.01}, X, y),
        ({"C": 30}, X, y),
        ({"penalty": "l1", "intercept_scaling": 5}, X, y),
        ({}, -X, y),
        ({}, X[:400, :3], y[:400]),
        ({}, X, y % 2),
    ],
    ids=["lower C", "higher C", "penalty", "other rows", "other shape", "other classes"],
)
def test_a_warm_start_on_another_problem_reaches_its_optimum(model, changes, rows, labels):
    model.set_params(warm_start=True, tol=1e-8).fit(X, y).set_params(**changes).fit(rows, labels)
    cold = clone(model).fit(rows, labels)
    assert_allclose(objectives(model, rows, labels), objectives(cold, rows, labels), rtol=1e-6)


def test_an_error_keeps_the_earlier_fit(model):
    before = scores(model.set_params(warm_start=True).fit(X, y), X)
    with pytest.raises(ValueError, match="NaN"):
        model.fit(np.full((600, 2), np.nan), y + 1)
    assert_array_equal(scores(model, X), before)
    assert model.fit(X, y).n_iter_ == 0


def test_ctrl_c_stops_a_fit_and_keeps_the_earlier_one(run_python):
    output = run_python("""
        import os, signal, threading
        from samples import blobs
        from margrave import LinearSVC
        X, y = blobs(100, 3)
        model, many = LinearSVC("l1", "hinge").fit(X, y), blobs(40_000, 2000, width=50)
        before = model.decision_function(X)
        signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
        threading.Timer(0.3, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            model.fit(*many)
        except KeyboardInterrupt:
            print((model.decision_function(X) == before).all())
    """)
    assert output == "True"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"penalty": "l0"}, "'penalty' parameter of LinearSVC"),
        ({"loss": "epsilon_insensitive"}, "'loss' parameter"),
        ({"dual": "yes"}, "'dual' parameter"),
        ({"multi_class": "ovo"}, "'multi_class' parameter"),
        ({"fit_intercept": 1}, "'fit_intercept' parameter"),
        ({"intercept_scaling": 0}, "'intercept_scaling' parameter"),
        ({"intercept_scaling": 1e200}, "intercept_scaling must be"),
        ({"C": np.inf}, "C must be finite"),
    ],
)
def test_a_bad_parameter_is_named(options, words):
    with pytest.raises(ValueError, match=words):
        LinearSVC(**options).fit(X, y)


@pytest.mark.parametrize(
    ("rows", "labels", "options", "words"),
    [
        (X, y[1:], {}, "inconsistent numbers of samples"),
        (X, y, {"loss": "hinge"}, "'loss' parameter of l1_min_c"),
        (X * np.nan, y, {}, "NaN"),
        (np.ones((4, 2)), [0, 1, 0, 1], {}, "Ill-posed"),
    ],
)
def test_l1_min_c_names_bad_input(rows, labels, options, words):
    with pytest.raises(ValueError, match=words):
        l1_min_c(rows, labels, **options)


def test_verbose_shows_a_bar_and_then_the_plan(capsys):
    LinearSVC(verbose=1).fit(X, y)
    printed, bar = capsys.readouterr()
    assert (printed, "LinearSVC: 100%" in bar, "problems 3/3" in bar) == ("", True, True)
    LinearSVR(verbose=2).fit(X, y)
    assert "LinearSVR plan: " in capsys.readouterr().out


def test_copies_give_the_same_bits_and_hold_nothing_of_the_rows(model, tmp_path):
    expected = scores(model.set_params(warm_start=True).fit(X, y), X)
    saved = pickle.dumps(model)
    joblib.dump(model, tmp_path / "model")
    mapped = joblib.load(tmp_path / "model", mmap_mode="r")
    for twin in (pickle.loads(saved), copy.deepcopy(model), mapped):
        assert_array_equal(scores(twin, X), expected)
        assert_array_equal(scores(twin.fit(X, y), X), expected)
    assert len(saved) < 8 * len(X)
    assert b"margrave._" not in saved


@pytest.mark.parametrize("classes", [2, 3])
def test_an_export_has_the_same_scores_and_can_be_fitted_again(model, classes):
    frame = pd.DataFrame(X, columns=list("abcdef"))
    stock = model.fit(frame, y % classes).to_sklearn()
    assert type(stock) is getattr(sklearn.svm, type(model).__name__)
    assert not np.shares_memory(stock.coef_, model.coef_)
    for twin in (stock, from_sklearn(stock)):
        assert_allclose(scores(twin, frame), scores(model, frame), atol=1e-12)
    with warnings.catch_warnings(action="ignore", category=ConvergenceWarning):
        assert stock.fit(frame, y % classes).coef_.shape == model.coef_.shape


@pytest.mark.filterwarnings(STOPPED)
@pytest.mark.parametrize(("max_iter", "status"), [(1, 1), (1000, 0)])
def test_an_import_has_the_same_scores_parameters_and_status(max_iter, status):
    stock = sklearn.svm.LinearSVC(C=3, max_iter=max_iter).fit(X, np.array(list("abc"))[y])
    model = from_sklearn(stock.sparsify())
    assert_allclose(model.decision_function(X), stock.decision_function(X), atol=1e-12)
    assert_array_equal(model.predict(X), stock.predict(X))
    assert stock.get_params().items() <= model.get_params().items()
    assert (model.fit_status_, model.kkt_violation_.shape) == (status, (3,))


@pytest.mark.parametrize(
    "selector",
    [
        SelectFromModel(LinearSVC("l1", C=0.005)),
        RFE(LinearSVC(), n_features_to_select=2),
        RFE(LinearSVR(), n_features_to_select=2),
    ],
    ids=repr,
)
def test_selectors_find_the_features_that_matter(selector):
    rows = np.random.default_rng(0).normal(size=(600, 10))
    chosen = clone(selector).fit(rows, 1 * (rows[:, 2] > rows[:, 7])).get_support(indices=True)
    assert chosen.tolist() == [2, 7]


def test_a_calibrated_pipeline_equals_scikit_learns_and_converts():
    ours, stock = (
        make_pipeline(SelectFromModel(kind(tol=1e-9)), CalibratedClassifierCV(kind(tol=1e-9)))
        for kind in (LinearSVC, sklearn.svm.LinearSVC)
    )
    expected = stock.fit(X, y).predict_proba(X)
    exported = to_sklearn(ours.fit(X, y))
    for each in (ours, exported, from_sklearn(stock), clone(exported).fit(X, y)):
        assert_allclose(each.predict_proba(X), expected, atol=1e-5)
    assert margrave.__name__.encode() not in pickle.dumps(exported)
