"""Warm starts, `SVCCV` and `SVRCV`."""

import os
from pathlib import Path

import joblib
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
from margrave import SVC, SVCCV, SVR, SVRCV, kernel_matrix
from numpy.testing import assert_allclose, assert_array_equal
from referee import judge
from samples import blobs, curved, task, wavy
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV, GroupKFold, ShuffleSplit, cross_val_score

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
        ({"scoring": ["f1"]}, "one scorer"),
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


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("lose_a_worker", [False, True])
def test_dask_workers_share_the_paths_with_equal_results(tmp_path, lose_a_worker):
    from distributed import Client, LocalCluster

    def scorer(model, rows, labels):
        first_here = not Path(tmp_path, str(os.getpid())).exists()
        Path(tmp_path, str(os.getpid())).touch()
        if lose_a_worker and not first_here and not Path(tmp_path, "lost").exists():
            Path(tmp_path, "lost").touch()
            os._exit(1)
        return model.score(rows, labels)

    cluster = LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    )
    with cluster, Client(cluster), joblib.parallel_config(backend="dask"):
        spread = SVCCV(scoring=scorer).fit(X, y)
    assert_array_equal(
        spread.cv_results_["mean_test_score"], SVCCV().fit(X, y).cv_results_["mean_test_score"]
    )
    marks = {path.name for path in tmp_path.iterdir()}
    assert len(marks - {"lost", str(os.getpid())}) >= 2
    assert ("lost" in marks) == lose_a_worker
