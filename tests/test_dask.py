"""`margrave.dask`, on a real cluster of two worker processes.

The samples are made small, so that a few thousand rows take several rounds.
"""

import os
import pickle
import re
import signal
import time
from pathlib import Path
from threading import Thread, main_thread
from unittest import mock

import dask.array as da
import dask.dataframe as dd
import linear_referee
import numpy as np
import pandas as pd
import pytest
import scipy.sparse as sp
import sklearn.svm
from dask import delayed
from distributed import Client, Event, LocalCluster
from margrave import SVC, SVR, LinearSVC, LinearSVR, NuSVC, OneClassSVM
from margrave.dask import _job, _kernel_rounds, _linear_rounds, fit, predict
from numpy.testing import assert_allclose, assert_array_equal
from referee import judge
from samples import blobs, curved, documents, scores, separable, wavy
from sklearn.base import clone
from sklearn.exceptions import ConvergenceWarning, NotFittedError

TIGHT = 1e-7
SQUARED = "squared_epsilon_insensitive"


@pytest.fixture(scope="module")
def client():
    # A local cluster sets OMP_NUM_THREADS in this process too, so the environment is restored.
    options = {"host": "127.0.0.1", "dashboard_address": None, "silence_logs": 100}
    # Even without a dashboard the scheduler takes an HTTP port, and warns if its default is in use.
    options["scheduler_kwargs"] = {"dashboard_address": "127.0.0.1:0"}
    with (
        mock.patch.dict(os.environ),
        LocalCluster(n_workers=2, threads_per_worker=1, **options) as cluster,
        Client(cluster) as client,
    ):
        yield client


@pytest.fixture(autouse=True)
def _small_samples(client, monkeypatch):
    monkeypatch.setattr(_job, "FIRST_ROWS", 200)
    monkeypatch.setattr(_kernel_rounds, "NEW_ROWS", 300)
    monkeypatch.setattr(_linear_rounds, "SAMPLE_ROWS", 800)


def lazy(array, parts=3):
    return da.from_array(array, (-(-array.shape[0] // parts), *array.shape[1:]), asarray=False)


def assert_is_the_fit_in_memory(model, X, y, weights=None):
    expected = clone(model).set_params(verbose=0).fit(X, y, weights)
    assert model.fit_status_ == 0
    assert model.kkt_violation_.max() <= model.tol
    assert vars(model).keys() == vars(expected).keys()
    if isinstance(model, SVC | SVR):
        # The referee takes the rows from X by `support_`, and works out gamma for itself.
        if getattr(model, "class_weight", None):
            weights = weights * (model.class_weight_[y] > 0)
        verdict = judge(model, X, y, weights)
        assert verdict.violation <= model.kkt_violation_.max() + 100 * verdict.floor
        assert_allclose(model.dual_objective_, expected.dual_objective_, rtol=1e-6)
        assert model.shape_fit_ == X.shape
    else:
        found, best = (linear_referee.objectives(m, X, y, weights) for m in (model, expected))
        assert_allclose(found, best, rtol=1e-6)
        assert linear_referee.meets_tol(model, X, y, weights)
        assert model.coef_.shape == expected.coef_.shape


def report_of(model, X, y, capsys):
    fit(model.set_params(verbose=2), X, y)
    figures = re.findall(r"(\w[a-z ]*): (\d+)", capsys.readouterr().out.partition(" ")[2])
    return {name: int(value) for name, value in figures}


@pytest.mark.parametrize(
    ("model", "data"),
    [
        (SVC(C=10), curved(2000)),
        (SVC(kernel="poly", gamma="auto", loss="squared_hinge"), curved(1000)),
        (SVC(kernel="linear", C=np.inf), separable(2000)),
        (SVC(class_weight="balanced"), blobs(1500, 4)),
        (SVC(class_weight={0: 3, 2: 0}), blobs(1000, 4)),
        (SVR(epsilon=0.4), wavy(2000)),
        (SVR(loss=SQUARED, epsilon=4e-4), (wavy(1000)[0], wavy(1000)[1] / 1000)),
        (LinearSVC(class_weight="balanced"), blobs(5000, 2)),
        # The class without weight has an objective of ½, with all other rows on its margin. Each
        # may add its weight times the violation, so six digits need a smaller tol.
        (LinearSVC(loss="hinge", class_weight={0: 3, 2: 0}, tol=1e-10), blobs(5000, 3)),
        (LinearSVC(penalty="l1", C=0.01, intercept_scaling=np.inf), blobs(5000, 3)),
        (LinearSVC(penalty="l1", loss="hinge", fit_intercept=False), blobs(5000, 2)),
        (LinearSVR(epsilon=0.3, intercept_scaling=0.1), wavy(5000)),
        (LinearSVR(loss=SQUARED, epsilon=0.3), wavy(5000)),
    ],
    ids=lambda value: "" if isinstance(value, tuple) else " ".join(repr(value).split()),
)
def test_weighted_rows_sorted_by_their_target_give_the_fit_in_memory(model, data):
    X, y = (array[data[1].argsort()] for array in data)
    weights = np.random.default_rng(0).choice([-1, 0, 0.5, 1, 1, 3], len(y))
    model = clone(model).set_params(tol=min(model.tol, TIGHT))
    assert fit(model, lazy(X), lazy(y, 2), lazy(weights, 4)) is model
    assert_is_the_fit_in_memory(model, X, y, weights)


@pytest.mark.parametrize("model", [SVC(), LinearSVC(), LinearSVC(loss="hinge")], ids=repr)
def test_sparse_text_gives_the_fit_in_memory(model):
    X, y = documents(600, classes=3)
    model = fit(clone(model).set_params(tol=TIGHT), lazy(X), y)
    assert_is_the_fit_in_memory(model, X, y)


def test_rare_sparse_features_are_fitted_from_a_sample(capsys):
    X, y = documents(8000, vocabulary=40)
    rare = sp.random(8000, 20, density=0.0005, random_state=0) * 5
    X, model = sp.hstack([X, rare], format="csr").astype(np.float32), LinearSVC(tol=TIGHT)
    assert report_of(model, lazy(X), y, capsys)["most rows on the client"] < 8000
    assert_is_the_fit_in_memory(model, X, y)


def test_a_class_of_one_row_is_fitted():
    X, y = blobs(2000, 2)
    y[1234] = 7
    assert_is_the_fit_in_memory(fit(SVC(tol=TIGHT), lazy(X), y), X, y)


@pytest.mark.parametrize("model", [SVC(tol=TIGHT), LinearSVC(tol=TIGHT)], ids=repr)
def test_unknown_sizes_empty_blocks_and_split_columns_change_nothing(model):
    X, y = curved(1500)
    keep = (np.arange(1500) >= 500) & (X[:, 0] < 1)
    rows = da.from_array(X.astype(np.float32), (500, 3))[da.from_array(keep, 500)]
    labels = da.from_array(y, 750)[da.from_array(keep, 750)]
    model, X = fit(clone(model), rows, labels), X.astype(np.float32)[keep]
    assert_is_the_fit_in_memory(model, X, y[keep])
    assert_array_equal(predict(model, rows).compute(), model.predict(X))


def test_a_filtered_parquet_frame_gives_a_model_with_its_names_and_labels(tmp_path):
    X, y = blobs(1200, 3)
    table = pd.DataFrame(X).add_prefix("x").assign(y=np.array(["a", "bb", "ccc"])[y], n=range(1200))
    dd.from_pandas(table, npartitions=4).to_parquet(tmp_path)
    frame, table, names = dd.read_parquet(tmp_path), table[table.n >= 400], list(table)[:6]
    frame = frame[frame.n >= 400]
    model = fit(SVC(tol=TIGHT), frame[names], frame.y, frame.n / 1000)
    expected = SVC(tol=TIGHT).fit(table[names], table.y, table.n / 1000)
    assert_array_equal(model.feature_names_in_, names)
    assert_array_equal(model.support_, expected.support_)
    assert_array_equal(predict(model, frame[names]).compute(), expected.predict(table[names]))
    with pytest.raises(ValueError, match="feature names should match"):
        predict(model, frame[names[::-1]])


@pytest.mark.parametrize(
    ("model", "data"),
    [(SVC(C=10), separable(50_000)), (LinearSVC(), blobs(50_000, 2))],
    ids=["SVC", "LinearSVC"],
)
def test_the_client_holds_few_rows_and_takes_few_passes(model, data, capsys):
    report = report_of(clone(model), *map(lazy, data), capsys)
    assert report["rows"] == 50_000
    assert report["most rows on the client"] < 0.05 * 50_000
    assert report["passes"] <= 15


def test_a_model_is_ordinary_and_the_same_in_each_fit():
    X, y = curved(1500)
    first, second = (fit(SVC(), lazy(X), y) for _ in range(2))
    assert_array_equal(first.dual_coef_, second.dual_coef_)
    assert_array_equal(first.support_vectors_, X[first.support_])
    assert_array_equal(scores(pickle.loads(pickle.dumps(first)), X), scores(first, X))
    assert_allclose(scores(first.to_sklearn(), X), scores(first, X), atol=1e-9)


@pytest.mark.parametrize(
    ("model", "method"),
    [
        (SVC(), "predict"),
        (SVC(decision_function_shape="ovo"), "decision_function"),
        (LinearSVC(probability=True), "predict_proba"),
        (LinearSVR(), "predict"),
        (OneClassSVM(), "score_samples"),
    ],
)
def test_predictions_are_those_in_memory_of_the_model_as_it_was(model, method):
    X, y = blobs(200, 4)
    model = clone(model).fit(X, y)
    found, expected = predict(model, lazy(X), method), getattr(model, method)(X)
    model.fit(X[:50], y[:50])
    assert (found.shape, found.dtype) == (expected.shape, expected.dtype)
    assert_allclose(found.compute(), expected, rtol=1e-12)


def test_predicting_computes_nothing_until_it_is_asked_to():
    X, y = curved(100)
    broken = da.from_delayed(delayed(divmod)(1, 0), X.shape, float)
    result = predict(SVC().fit(X, y), broken)
    with pytest.raises(ZeroDivisionError):
        result.compute()


def test_predict_refuses_at_once_what_cannot_work():
    X, y = curved(100)
    model = SVC().fit(X, y)
    with pytest.raises(NotFittedError):
        predict(SVC(), lazy(X))
    with pytest.raises(ValueError, match="method must be one of"):
        predict(model, lazy(X), "fit")
    with pytest.raises(AttributeError, match="predict_proba"):
        predict(model, lazy(X), "predict_proba")
    with pytest.raises(ValueError, match="3 features"):
        predict(model, lazy(X[:, :3]))
    with pytest.raises(TypeError, match="supports Margrave's"):
        predict(model.to_sklearn(), lazy(X))


@pytest.mark.parametrize(
    ("model", "message"),
    [
        (NuSVC(), "SVC, SVR, LinearSVC and LinearSVR; got margrave.NuSVC"),
        (sklearn.svm.SVC(), "SVC, SVR, LinearSVC and LinearSVR; got sklearn"),
        (SVC, "got the class SVC"),
        (SVC(probability=True), "only probability=False"),
        (SVC(kernel="precomputed"), "only kernel='linear' or"),
        (SVR(kernel=np.dot), "only kernel='linear' or"),
        (SVR(warm_start=True), "only warm_start=False"),
        (LinearSVC(multi_class="crammer_singer"), "only multi_class='ovr'"),
        (LinearSVC(C=-1), "'C' parameter"),
        (LinearSVC(C=np.inf), "C must be finite"),
    ],
)
def test_what_is_not_supported_is_refused(model, message):
    with pytest.raises((TypeError, ValueError), match=message):
        fit(model, *map(lazy, curved(100)))


def spoiled(array, value):
    array = array.astype(float)
    array[-1] = value
    return lazy(array)


@pytest.mark.parametrize("kind", [SVC, LinearSVR])
def test_bad_input_is_named_and_leaves_an_earlier_fit(kind):
    X, y = curved(300)
    model = kind().fit(X, y)
    before = pickle.dumps(model)
    for arguments, message in [
        ((spoiled(X, np.nan), y), "Input X contains NaN"),
        ((spoiled(X, np.inf), y), "Input X contains infinity"),
        ((lazy(X), spoiled(y, np.nan)), "Input y contains NaN"),
        ((lazy(X), y, spoiled(y, np.nan)), "sample_weight contains NaN"),
        ((lazy(X), y, 0), "all samples have zero or negative weights"),
        ((lazy(X), lazy(y[1:])), "X has 300 and y has 299"),
        ((lazy(X), None), "requires y"),
        ((lazy(X)[:0], y[:0]), "0 samples"),
        ((lazy(y), y), "X needs two dimensions"),
        ((X, y), "X must be a Dask array or frame"),
    ]:
        with pytest.raises((TypeError, ValueError), match=message):
            fit(model, *arguments)
        assert pickle.dumps(model) == before


def test_one_class_is_refused():
    with pytest.raises(ValueError, match="number of classes has to be greater than one"):
        fit(SVC(), lazy(curved(100)[0]), np.ones(100))


@pytest.mark.parametrize("kind", [SVC, LinearSVC])
@pytest.mark.parametrize(
    ("limit", "status"), [({"max_iter": 1}, 1), ({"max_time": 0}, 2), ({"tol": 1e-18}, 3)]
)
def test_a_limit_leaves_a_usable_model_and_a_warning(kind, limit, status):
    X, y = blobs(1500, 2)
    with pytest.warns(ConvergenceWarning, match="is not certified") as caught:
        model = fit(kind(**limit), lazy(X), y)
    assert caught.pop(ConvergenceWarning).filename == __file__
    assert model.fit_status_ == status
    assert model.kkt_violation_.max() > model.tol
    assert model.score(X, y) >= 0.5


def test_verbose_shows_a_bar(capsys):
    fit(SVC(verbose=True), *map(lazy, curved(500)))
    printed = capsys.readouterr()
    assert "SVC: 100%" in printed.err
    assert printed.out == ""


def test_an_interrupt_cancels_the_tasks_and_leaves_the_estimator(client):
    X, y = curved(400)
    started, released, model = Event(), Event(), SVC()

    def wait(block):
        started.set()
        released.wait(60)
        return block

    def interrupt():
        started.wait(60)
        signal.pthread_kill(main_thread().ident, signal.SIGINT)

    Thread(target=interrupt).start()
    try:
        # The traceback keeps the futures alive, so only cancelling them can clear the scheduler.
        with pytest.raises(KeyboardInterrupt) as _traceback:
            fit(model, lazy(X, 20).map_blocks(wait, meta=X[:0]), y)
        for _ in range(1000):
            if not (left := client.cluster.scheduler.tasks):
                break
            time.sleep(0.01)
        assert not left
    finally:
        released.set()
    assert vars(model) == vars(SVC())


@pytest.mark.parametrize("kind", [SVC, LinearSVC])
def test_a_worker_that_is_killed_midway_changes_nothing(kind, client, tmp_path):
    X, y = curved(3000)

    def die_in_the_third_pass(block, block_id=None):
        if block_id[0] == 2:
            with Path(tmp_path, "reads").open("a") as reads:
                print(os.getpid(), file=reads, flush=True)
                if len(Path(reads.name).read_text().split()) == 3:
                    os._exit(1)
        return block

    client.wait_for_workers(2)
    model = fit(kind(tol=TIGHT), lazy(X).map_blocks(die_in_the_third_pass, meta=X[:0]), y)
    readers = Path(tmp_path, "reads").read_text().split()
    assert len(readers) > 3
    assert readers[2] not in readers[3:]
    assert_is_the_fit_in_memory(model, X, y)
    client.wait_for_workers(2)


def test_dask_is_imported_on_first_use_and_a_fit_asks_for_a_client(run_python):
    code = """
        import sys, margrave, pytest
        assert "dask" not in sys.modules
        fit = margrave.dask.fit
        import dask.array as da
        with pytest.raises(RuntimeError) as error:
            fit(margrave.SVC(), da.ones((2, 1)), [0, 1])
        print(error.value)
    """
    assert "create a distributed.Client" in run_python(code)
