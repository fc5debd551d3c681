"""`SVCCV` under joblib's backends."""

import os
from pathlib import Path
from threading import Event, Thread

import joblib
import pytest
import sklearn
from margrave import SVCCV, kernel_matrix
from margrave._cancellation import Cancellation
from numpy.testing import assert_array_equal
from samples import curved

pytestmark = pytest.mark.filterwarnings("ignore:The best candidate lies on the edge")
X, y = curved(600)


def accuracy_plus_working_memory(model, rows, labels):
    return model.score(rows, labels) + sklearn.get_config()["working_memory"]


@pytest.mark.parametrize("backend", ["sequential", "threading", "loky", "multiprocessing"])
def test_a_backend_gives_the_same_scores_and_carries_the_configuration(backend):
    search = SVCCV(Cs=2, gammas=2, scoring=accuracy_plus_working_memory, n_jobs=2)
    with sklearn.config_context(working_memory=77):
        expected = search.set_params(n_jobs=1).fit(X, y).cv_results_["mean_test_score"]
        with joblib.parallel_config(backend=backend):
            found = search.set_params(n_jobs=2).fit(X, y).cv_results_["mean_test_score"]
    assert_array_equal(found, expected)
    assert_array_equal(found // 1, 77)


def test_cancelling_waits_for_a_running_task_and_refuses_a_new_one():
    cancellation, started, stopped = Cancellation(), Event(), Event()

    def task():
        with cancellation.task():
            started.set()
            try:
                while True:
                    cancellation.check()
            except InterruptedError:
                stopped.set()

    Thread(target=task).start()
    started.wait()
    cancellation.cancel()
    assert stopped.is_set()
    with pytest.raises(InterruptedError), cancellation.task():
        pass


@pytest.fixture
def dask_backend():
    from distributed import Client, LocalCluster

    cluster = LocalCluster(
        n_workers=2, threads_per_worker=1, host="127.0.0.1", dashboard_address=None
    )
    with cluster, Client(cluster):
        yield lambda: joblib.parallel_config(backend="dask")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("lose_a_worker", [False, True])
def test_dask_workers_share_the_paths_with_equal_results(dask_backend, tmp_path, lose_a_worker):
    def scorer(model, rows, labels):
        first_here = not Path(tmp_path, str(os.getpid())).exists()
        Path(tmp_path, str(os.getpid())).touch()
        if lose_a_worker and not first_here and not Path(tmp_path, "lost").exists():
            Path(tmp_path, "lost").touch()
            os._exit(1)
        return model.score(rows, labels)

    with dask_backend():
        spread = SVCCV(scoring=scorer).fit(X, y)
    assert_array_equal(
        spread.cv_results_["mean_test_score"], SVCCV().fit(X, y).cv_results_["mean_test_score"]
    )
    marks = {path.name for path in tmp_path.iterdir()}
    assert len(marks - {"lost", str(os.getpid())}) >= 2
    assert ("lost" in marks) == lose_a_worker


class CountedRows(list):
    """Rows that count how often this process serialises them."""

    sent = 0

    def __reduce__(self):
        self.sent += 1
        return list, (list(self),)


@pytest.mark.filterwarnings("ignore")
def test_dask_is_sent_the_data_once_and_the_configuration_too(dask_backend):
    rows = CountedRows(X.tolist())
    with dask_backend(), sklearn.config_context(working_memory=77):
        search = SVCCV(Cs=2, kernel=kernel_matrix, scoring=accuracy_plus_working_memory).fit(
            rows, y
        )
    assert rows.sent == 1
    assert search.best_score_ // 1 == 77
