"""A search's growing grid, its preprocessing, and the options that `GridSearchCV` has too."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
import sklearn
from margrave import SVC, SVCCV, SVR, SVRCV, kernel_matrix
from numpy.testing import assert_allclose, assert_array_equal
from samples import blobs, curved, wavy
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning, NotFittedError
from sklearn.feature_extraction.text import TfidfVectorizer
from sklearn.feature_selection import RFE, SelectKBest
from sklearn.metrics import get_scorer
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import KernelCenterer, StandardScaler

EDGE = "The best candidate lies on the edge"
pytestmark = pytest.mark.filterwarnings(f"ignore:{EDGE}")
X, y = curved(150)
CS = [0.1, 1, 10]


def assert_same_results(ours, theirs):
    """Equal in every column of scores and ranks."""
    ours, theirs = (
        {
            key: value
            for key, value in each.cv_results_.items()
            if "_test_" in key or "_train_" in key
        }
        for each in (ours, theirs)
    )
    assert ours.keys() == theirs.keys()
    for key in ours:
        assert_allclose(ours[key], theirs[key], atol=1e-6, err_msg=key)


@pytest.mark.filterwarnings(f"error:{EDGE}")
def test_a_default_grid_grows_to_a_better_model_and_scores_like_a_fixed_one():
    rows = X * [1, 1, 30, 30]
    with pytest.warns(UserWarning, match="Pass Cs with values above 256. Or pass Cs=None"):
        fixed = SVCCV(Cs=6, gammas=4).fit(rows, y)
    grown = SVCCV().fit(rows, y)
    assert grown.best_params_["C"] > 256
    assert grown.best_score_ > fixed.best_score_
    again = SVCCV(Cs=grown.Cs_, gammas=grown.gammas_).fit(rows, y)
    assert again.cv_results_["params"] == grown.cv_results_["params"]
    assert_same_results(grown, again)


@pytest.mark.parametrize(
    ("name", "power", "bound", "side"),
    [("C", 1, 10, "above"), ("C", -1, -6, "below"), ("epsilon", -1, -6, "below")],
)
def test_growth_stops_at_its_bound_with_a_warning(name, power, bound, side, capsys):
    def scorer(model, rows, values):
        return getattr(model, name) ** power

    search = SVRCV(scoring=scorer, cv=2, gammas=[1], verbose=True)
    with pytest.warns(UserWarning, match=f"Pass {name}s with values {side}.*StandardScaler"):
        search.fit(X[:20], [-1, 1] * 10)
    assert search.best_params_[name] == 4.0**bound
    fits = 2 * len(search.cv_results_["params"])
    assert f"{fits}/{fits}" in capsys.readouterr().err


@pytest.mark.filterwarnings(f"error:{EDGE}")
def test_a_flat_score_neither_grows_the_grid_nor_warns():
    search = SVCCV(scoring=lambda model, rows, labels: 1.0, cv=2).fit(X, y)
    assert (len(search.Cs_), len(search.gammas_)) == (6, 4)


@pytest.mark.filterwarnings(f"error:{EDGE}")
def test_there_is_no_warning_of_an_edge_that_nothing_lies_beyond():
    assert SVRCV(Cs=1, gammas=1, epsilons=[0, 2]).fit(*wavy(80)).best_params_["epsilon"] == 0


def test_feature_selection_finds_nothing_in_noise():
    rows, labels = np.random.default_rng(0).normal(size=(60, 3000)), np.arange(60) % 2
    leaking = make_pipeline(SelectKBest(k=30), SVCCV()).fit(rows, labels)[-1]
    assert leaking.best_score_ > 0.9
    assert SVCCV(preprocessing=SelectKBest(k=30)).fit(rows, labels).best_score_ < 0.7


def first_column_and_score(model, rows, labels):
    return rows["a"].mean() + model[-1].C * model.score(rows, labels)


WORDS = [" ".join(f"w{int(3 * value) + 9}{i}" for i, value in enumerate(row)) for row in X]
PREPROCESSING = {
    "scaler": (StandardScaler(), X * [1, 100, 1, 1], {}, None),
    "wide": (StandardScaler(), np.tile(X, 30), {}, "roc_auc"),
    "text": (TfidfVectorizer(), WORDS, {}, None),
    "kernel matrix": (KernelCenterer(), kernel_matrix(X), {"kernel": "precomputed"}, None),
    "own scorer": (
        StandardScaler(),
        pd.DataFrame(X, columns=[*"abcd"]),
        {},
        first_column_and_score,
    ),
}


@pytest.mark.parametrize("case", PREPROCESSING)
def test_preprocessing_scores_and_refits_as_a_pipeline_in_a_grid_search(case):
    step, rows, options, scoring = PREPROCESSING[case]
    shared = {"scoring": scoring, "cv": 3, "return_train_score": True}
    ours = SVCCV(Cs=CS, gammas=[0.1], preprocessing=step, **options, **shared).fit(rows, y)
    pipeline = make_pipeline(step, SVC(gamma=0.1, **options))
    theirs = GridSearchCV(pipeline, {"svc__C": CS}, **shared).fit(rows, y)
    assert_same_results(ours, theirs)
    for each in (pickle.loads(pickle.dumps(ours)), ours.best_estimator_):
        assert_allclose(each.decision_function(rows), theirs.decision_function(rows))
    assert ours.score(rows, y) == pytest.approx(theirs.score(rows, y))
    assert not any(name.endswith("_") for name in vars(step))


def test_a_transformer_that_works_in_place_changes_nothing_of_the_callers():
    rows = X + 5
    SVCCV(Cs=1, gammas=1, preprocessing=StandardScaler(copy=False)).fit(rows, y)
    assert_array_equal(rows, X + 5)


def test_the_default_gammas_follow_the_preprocessed_rows():
    assert np.isclose(
        SVCCV(Cs=1, preprocessing=StandardScaler()).fit(99 * X, y).gammas_, 1 / 4
    ).any()


def test_with_routing_the_preprocessing_gets_the_weights_that_it_requests():
    (rows, values), weights = wavy(90), np.arange(90.0) % 4
    with sklearn.config_context(enable_metadata_routing=True):
        step = StandardScaler().set_fit_request(sample_weight=True)
        ours = SVRCV(Cs=CS, gammas=[0.3], epsilons=[0.1], preprocessing=step)
        svr = SVR(gamma=0.3).set_fit_request(sample_weight=True)
        scorer = get_scorer("r2")
        theirs = GridSearchCV(make_pipeline(step, svr), {"svr__C": CS}, scoring=scorer)
        for each in (ours, scorer):
            each.set_score_request(sample_weight=True)
        for each in (ours, theirs):
            each.fit(rows, values, sample_weight=weights)
        found = [each.score(rows, values, sample_weight=weights) for each in (ours, theirs)]
    assert_same_results(ours, theirs)
    assert found[0] == pytest.approx(found[1])


def two_metrics(model, rows, labels):
    return {"f1": model.score(rows, labels), "small": -model.C}


@pytest.mark.parametrize("rows", [X, np.tile(X, 30) / 6], ids=["narrow", "wide"])
@pytest.mark.parametrize(
    ("scoring", "refit"),
    [
        (["f1", "roc_auc"], "roc_auc"),
        ({"f1": "f1", "own": lambda model, rows, labels: -model.C}, "own"),
        (two_metrics, "small"),
        (("f1", "accuracy"), False),
        (("f1", "accuracy"), lambda results: results["mean_test_f1"].argmin()),
        ("f1", False),
        ("f1", lambda results: 0),
    ],
)
def test_metrics_refit_and_train_scores_are_those_of_a_grid_search(scoring, refit, rows):
    shared = {"scoring": scoring, "refit": refit, "return_train_score": True, "cv": 3}
    # The earlier fit must leave nothing behind.
    ours = SVCCV(Cs=CS, gammas=[0.3]).fit(rows, y).set_params(**shared).fit(rows, y)
    theirs = GridSearchCV(SVC(), {"C": CS, "gamma": [0.3]}, **shared).fit(rows, y)
    assert_same_results(ours, theirs)
    for name in ("best_index_", "best_params_", "best_score_"):
        assert getattr(ours, name, None) == pytest.approx(getattr(theirs, name, None))
    if isinstance(refit, str):
        assert ours.score(rows, y) == pytest.approx(theirs.score(rows, y))
    if not refit:
        with pytest.raises(NotFittedError, match="refit=False"):
            ours.predict(rows)


def test_several_metrics_are_weighted_as_in_a_grid_search():
    shared = {"scoring": ["f1", "accuracy"], "refit": "f1"}
    searches = (
        SVCCV(Cs=CS, gammas=[0.3], **shared),
        GridSearchCV(SVC(gamma=0.3), {"C": CS}, **shared),
    )
    with warnings.catch_warnings(action="ignore"):  # scikit-learn 1.6 weights no scorer.
        assert_same_results(*(each.fit(X, y, sample_weight=1 + 4 * y) for each in searches))


def test_a_refit_that_picks_no_candidate_leaves_the_earlier_fit():
    search = SVCCV(Cs=2, gammas=1).fit(X, y)
    before = search.best_estimator_
    with pytest.raises(IndexError, match="2 candidates"):
        search.set_params(refit=lambda results: 2).fit(X, y)
    assert search.best_estimator_ is before


def test_error_score_replaces_a_failed_fit_or_lets_its_error_through():
    search = SVCCV(Cs=[1, np.inf], kernel="linear", error_score=-1, return_train_score=True)
    with pytest.warns(FitFailedWarning, match="They score -1"):
        results = search.fit(X, y).cv_results_
    assert results["mean_test_score"][1] == results["mean_train_score"][1] == -1
    with pytest.raises(ValueError, match=r"^(?!\n).*separable"):
        search.set_params(error_score="raise").fit(X, y)


def test_error_score_replaces_only_the_metric_that_fails():
    scoring = {"good": "accuracy", "bad": lambda model, rows, labels: 1 / 0}
    search = SVCCV(Cs=1, gammas=1, scoring=scoring, refit="good", error_score=0)
    with pytest.warns(UserWarning, match="(?s)Scoring failed.*ZeroDivisionError"):
        results = search.fit(X, y).cv_results_
    assert results["mean_test_bad"][0] == 0 < results["mean_test_good"][0]
    with pytest.raises(ZeroDivisionError):
        search.set_params(error_score="raise").fit(X, y)


def test_max_time_stops_each_fit_and_shows_in_the_status():
    with pytest.warns(ConvergenceWarning, match="max_time=0") as caught:
        search = SVCCV(Cs=[10, 100], gammas=1, max_time=0, cv=2).fit(*curved(1000))
    assert any("SVCCV" in str(warning.message) for warning in caught)
    assert search.fit_status_ == 2
    assert search.set_params(max_time=1e6).fit(X, y).fit_status_ == 0


def test_a_linear_search_has_the_coef_of_its_model():
    rows, labels = blobs(90, 2)
    search = SVCCV(Cs=2, kernel="linear", preprocessing=StandardScaler())
    assert not hasattr(search, "coef_")
    assert_array_equal(search.fit(rows, labels).coef_, search.best_estimator_["svm"].coef_)
    assert RFE(search, n_features_to_select=4).fit(rows, labels).support_.sum() == 4
    assert not hasattr(SVCCV(Cs=1, gammas=1).fit(rows, labels), "coef_")
