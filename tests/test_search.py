"""Warm starts, `SVCCV` and `SVRCV`."""

from functools import partial

import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from margrave import SVC, SVCCV, SVR, SVRCV, kernel_matrix
from numpy.testing import assert_allclose, assert_array_equal
from referee import judge
from samples import blobs, curved, task, wavy
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning
from sklearn.model_selection import GridSearchCV, GroupKFold, KFold, ShuffleSplit, cross_val_score

pytestmark = pytest.mark.filterwarnings("ignore:The best candidate lies on the edge")
X, y = curved(600)


def test_a_warm_start_on_a_solved_problem_takes_no_step(estimator):
    data = task(estimator.__name__, 600)
    model = estimator(warm_start=True, tol=1e-5).fit(*data)
    assert np.sum(model.set_params(tol=1e-4).fit(*data).n_iter_) == 0


@pytest.mark.parametrize("change", [{"C": 1.2}, {"tol": 1e-5}])
@pytest.mark.parametrize("data", [(X, y), blobs(900, 3)])
def test_a_warm_start_saves_steps_and_is_certified(change, data):
    warm = SVC(warm_start=True).fit(*data).set_params(**change).fit(*data)
    assert judge(warm, *data).violation <= warm.tol
    assert warm.n_iter_.sum() < SVC(**change).fit(*data).n_iter_.sum()


def test_repeated_early_stops_add_up_to_a_fit():
    model = SVC(warm_start=True, max_iter=100)
    with pytest.warns(ConvergenceWarning):
        objectives = [model.fit(X, y).dual_objective_[0] for _ in range(30)]
    assert objectives[1] < objectives[0]
    assert model.fit_status_ == 0
    assert judge(model, X, y).violation <= 1e-3


@pytest.mark.parametrize(
    "other", [(X, ~y), (X[::-1], y), (X[:200], y[:200]), (X[:, :2], y), (X, np.arange(600) % 3)]
)
def test_other_data_never_gives_a_wrong_model(other):
    assert judge(SVC(warm_start=True).fit(X, y).fit(*other), *other).violation <= 1e-3


def test_a_start_from_another_kernel_matrix_is_harmless():
    K = kernel_matrix(curved(600, seed=1)[0])
    assert (
        judge(
            SVC(kernel="precomputed", warm_start=True).fit(kernel_matrix(X), y).fit(K, y), K, y
        ).violation
        <= 1e-3
    )


GRID = {"C": [10, 0.3, 1000], "gamma": [0.01, 0.1]}
CASES = {
    "plain": ({}, {}, X, y, {}),
    "wide, several classes": ({}, {"scoring": "f1_macro"}, *blobs(450, 3, width=150), {}),
    "shared squares": ({}, {"cv": 2}, *blobs(1200, 3, width=150), {}),
    "coarse start": ({}, {"cv": 3}, *curved(4200), {}),
    "groups": (
        {},
        {"cv": GroupKFold(3), "scoring": "roc_auc"},
        X,
        y,
        {"groups": np.arange(600) % 7},
    ),
    "sparse": (
        {"class_weight": "balanced"},
        {"cv": ShuffleSplit(3, random_state=0)},
        sp.coo_array(X),
        y,
        {},
    ),
    "frame": (
        {"loss": "squared_hinge"},
        {"cv": 2},
        pd.DataFrame(X, columns=list("abcd")),
        pd.Series(np.where(y, "a", "b")),
        {},
    ),
    "linear": ({"kernel": "linear"}, {}, *blobs(600, 3), {}),
    "precomputed": ({"kernel": "precomputed"}, {}, kernel_matrix(X), y, {}),
}


@pytest.mark.parametrize("case", CASES)
def test_svccv_scores_as_a_grid_search_does(case):
    options, searching, rows, labels, extra = CASES[case]
    ours = SVCCV(Cs=GRID["C"], gammas=GRID["gamma"], **options, **searching).fit(
        rows, labels, **extra
    )
    theirs = GridSearchCV(SVC(**options), GRID, **searching).fit(rows, labels, **extra)
    assert ours.cv_results_["params"] == theirs.cv_results_["params"]
    assert_allclose(
        ours.cv_results_["mean_test_score"], theirs.cv_results_["mean_test_score"], atol=0.002
    )
    assert ours.best_score_ == ours.cv_results_["mean_test_score"].max()
    assert_array_equal(
        ours.decision_function(rows),
        SVC(**options, **ours.best_params_).fit(rows, labels).decision_function(rows),
    )


def test_svrcv_scores_as_a_grid_search_does():
    data, epsilons = wavy(), [0.5, 0.05]
    ours = SVRCV(Cs=GRID["C"], gammas=GRID["gamma"], epsilons=epsilons).fit(*data)
    theirs = GridSearchCV(SVR(), GRID | {"epsilon": epsilons}).fit(*data)
    assert ours.best_params_ == theirs.best_params_
    assert_allclose(
        ours.cv_results_["split3_test_score"], theirs.cv_results_["split3_test_score"], atol=1e-3
    )


def test_the_default_grid_holds_the_default_model_and_follows_the_scale():
    search, scaled = SVCCV().fit(X, y), SVCCV().fit(1024 * X, y)
    assert 1.0 in search.Cs_
    assert np.isclose(search.gammas_, 1 / (4 * X.var())).any()
    assert scaled.best_score_ == search.best_score_ >= cross_val_score(SVC(), X, y).mean()


def test_a_scorer_can_use_probabilities():
    search = SVCCV(Cs=[0.01, 10], gammas=1, scoring="neg_log_loss", probability=True).fit(X, y)
    assert search.best_params_["C"] == 10
    assert search.score(X, y) == pytest.approx(
        np.log(search.predict_proba(X)[range(600), 1 * y]).mean()
    )


def test_an_early_stop_inside_the_search_warns():
    with pytest.warns(ConvergenceWarning) as caught:
        SVCCV(Cs=2, gammas=1, max_iter=3).fit(X, y)
    assert any("SVCCV" in str(warning.message) for warning in caught)


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"Cs": []}, "Cs must"),
        ({"Cs": [1, -1]}, "'C' parameter"),
        ({"gammas": [np.nan]}, "'gamma' parameter"),
        ({"scoring": ["f1"]}, r"refit must be one of \['f1'\]"),
        ({"refit": None}, "'refit' parameter"),
        ({"error_score": "ignore"}, "'error_score' parameter"),
        ({"preprocessing": "scale"}, "must be a transformer"),
        ({"max_time": -1}, "'max_time' parameter"),
    ],
)
def test_a_bad_grid_names_its_cause(options, cause):
    with pytest.raises(ValueError, match=cause):
        SVCCV(**options).fit(X, y)


def test_the_threads_do_not_change_the_results():
    one, many = (
        SVCCV(n_jobs=n_jobs, scoring="roc_auc").fit(X, y).cv_results_["mean_test_score"]
        for n_jobs in (1, 3)
    )
    assert_array_equal(one, many)


def split_scores(search):
    return [search.cv_results_[f"split{index}_test_score"] for index in range(search.n_splits_)]


def mean_score(model, rows, labels):
    """A scorer that any change to the model moves."""
    return np.abs(model.decision_function(rows)).mean()


TRAINING_ROWS_MATTER = {
    "scale": ({}, "scale", {}),
    "statistic": ({"kernel": partial(kernel_matrix, gamma="scale")}, 1.0, {}),
    "sigmoid": ({"kernel": "sigmoid"}, 0.5, {}),
    "indefinite poly": ({"kernel": "poly", "coef0": -1}, 0.02, {}),
    "calibration": (
        {"probability": True, "random_state": np.random.RandomState(0)},
        0.01,
        {"scoring": "neg_log_loss", "cv": ShuffleSplit(3, random_state=0)},
    ),
    "a class in one fold": ({"decision_function_shape": "ovo"}, 0.01, {"cv": KFold(3)}),
}


@pytest.mark.parametrize("width", [4, 120])
@pytest.mark.parametrize("case", TRAINING_ROWS_MATTER)
def test_a_split_is_fitted_as_if_the_other_rows_did_not_exist(case, width):
    options, gamma, searching = TRAINING_ROWS_MATTER[case]
    rows, labels = blobs(240, 3, width=width)
    rows *= np.linspace(0.5, 2, 240)[:, None]
    if case == "a class in one fold":
        labels[:10] = 3
    searching = {"scoring": mean_score, "cv": 3} | searching
    ours = SVCCV(Cs=[1, 30], gammas=[gamma], **options, **searching).fit(rows, labels)
    theirs = GridSearchCV(SVC(**options), {"C": [1, 30], "gamma": [gamma]}, **searching)
    assert_allclose(split_scores(ours), split_scores(theirs.fit(rows, labels)), rtol=1e-6)


def test_a_scorer_gets_each_candidate_and_the_callers_own_targets():
    def scorer(model, rows, labels):
        return model.C + labels.index.min()

    rows, labels = X[:20] + 9 * y[:20, None], pd.Series(y[:20], index=range(100, 120))
    ours = SVCCV(Cs=[100, 200], gammas=[0.1], scoring=scorer, cv=2).fit(rows, labels)
    theirs = GridSearchCV(SVC(), {"C": [100, 200]}, scoring=scorer, cv=2).fit(rows, labels)
    assert_array_equal(split_scores(ours), split_scores(theirs))


@pytest.mark.parametrize("width", [4, 100])
def test_a_failing_candidate_scores_nan_and_warns(width):
    rows, Cs = np.tile(X[:200], width // 4), [1, np.inf, 0.01]
    found = []
    for search in (SVCCV(Cs=Cs, kernel="linear"), GridSearchCV(SVC(kernel="linear"), {"C": Cs})):
        with (
            pytest.warns(
                FitFailedWarning, match="(?s)5 fits failed out of a total of 15.*separable"
            ),
            pytest.warns(UserWarning, match="One or more of the test scores are non-finite"),
        ):
            found.append(search.fit(rows, y[:200]).cv_results_)
    assert np.isnan(found[0]["mean_test_score"][1])
    for key in ("mean_test_score", "rank_test_score"):
        assert_allclose(found[0][key], found[1][key])


def test_a_failing_scorer_gives_nan_and_warns():
    def scorer(model, rows, labels):
        return 1 / int(model.C - 1)

    with (
        pytest.warns(UserWarning, match="(?s)Scoring failed.*ZeroDivisionError"),
        pytest.warns(UserWarning, match="non-finite"),
    ):
        search = SVCCV(Cs=[1, 2], gammas=1, scoring=scorer).fit(X, y)
    assert_array_equal(search.cv_results_["mean_test_score"], [np.nan, 1])
    assert search.best_index_ == 1


def test_a_search_in_which_every_fit_fails_raises_with_the_cause():
    with pytest.raises(ValueError, match=r"(?s)All the 5 fits failed.*not separable"):
        SVCCV(Cs=[np.inf], kernel="linear").fit(X, y)
