"""Fits on a local Dask cluster of two workers with one thread and 1 GB each.

    python benches/cluster.py linear rbf text
    python benches/cluster.py cod-rna --data FOLDER

Each case runs in a new process, which is the client and the scheduler. Up to 100 million values, it
then fits the same rows in memory, on two threads. `--scale 0.1` takes a tenth of the rows.
"""

import argparse
import io
import multiprocessing
import resource
import tempfile
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import Any

import dask
import dask.array as da
import dask.dataframe as dd
import margrave.dask
import numpy as np
import pandas as pd
import scipy.sparse as sp
from cases import Case
from distributed import Client, LocalCluster
from margrave import SVC, LinearSVC
from sklearn.base import clone
from sklearn.preprocessing import normalize

CORES = 2
PARTITION_ROWS = 100_000
VOCABULARY = 10_000
# Larger data are not fitted in memory, which would take many minutes.
MOST_COMPARED_VALUES = 10**8


def overlapping(seed: int) -> tuple[Any, Any]:
    """50 correlated float32 features, and noisy labels: over half the rows are support vectors."""
    fixed, random = np.random.default_rng(0), np.random.default_rng([1, seed])
    mixing = (np.eye(50) + 0.1 * fixed.normal(size=(50, 50))).astype(np.float32)
    X = random.standard_normal((PARTITION_ROWS, 50), np.float32) @ mixing
    return X, X @ fixed.normal(size=50) + 7 * random.normal(size=PARTITION_ROWS) > 1


def ringed(seed: int) -> tuple[Any, Any]:
    """Four features, and two classes that a sphere separates but for a little noise."""
    random = np.random.default_rng([2, seed])
    X = random.standard_normal((PARTITION_ROWS, 4), np.float32)
    return X, np.linalg.norm(X, axis=1) + 0.005 * random.normal(size=PARTITION_ROWS) > 1.8


def documents(seed: int) -> tuple[Any, Any]:
    """Sparse rows of unit length, with 40 words of 10,000 drawn by Zipf's law."""
    random, vocabulary = np.random.default_rng([3, seed]), VOCABULARY
    words = (vocabulary ** random.random((PARTITION_ROWS, 40))).astype(np.int32).ravel()
    entries = np.ones(len(words), np.float32), (np.arange(PARTITION_ROWS).repeat(40), words)
    X = normalize(sp.csr_matrix(entries, shape=(PARTITION_ROWS, vocabulary)).log1p())
    scores = X @ np.random.default_rng(0).normal(size=vocabulary)
    return X, scores + 0.3 * random.normal(size=PARTITION_ROWS) > np.median(scores)


def write_partition(generate: Callable[[int], Any], seed: int, folder: str) -> None:
    X, y = generate(seed)
    frame = pd.DataFrame(X).add_prefix("x").assign(label=y)
    frame.to_parquet(Path(folder, f"{seed:04}.parquet"), use_dictionary=False)


@contextmanager
def cluster() -> Iterator[Client]:
    options = {"host": "127.0.0.1", "dashboard_address": None, "memory_limit": "1GB"}
    with (
        LocalCluster(n_workers=CORES, threads_per_worker=1, **options) as own,
        Client(own) as client,
    ):
        yield client


def peak_megabytes() -> float:
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * 1024 / 1e6


def fit_on_cluster(client: Client, model: Any, X: Any, y: Any) -> tuple[Any, float]:
    def cpu_seconds() -> Any:
        """Those of this process, and of all workers."""
        return np.array([time.process_time(), sum(client.run(time.process_time).values())])

    model, workers = clone(model).set_params(n_jobs=CORES, verbose=2), set(client.nthreads())
    cpu, started = cpu_seconds(), time.perf_counter()
    with redirect_stdout(io.StringIO()) as report, redirect_stderr(io.StringIO()):
        margrave.dask.fit(model, X, y)
    seconds, cpu = time.perf_counter() - started, cpu_seconds() - cpu
    print(f"cluster: {seconds:.1f} s, {describe(model)}")
    print(f"  CPU s: client {cpu[0]:.1f}, workers {cpu[1]:.1f}")
    print(f"  {report.getvalue().strip()}")
    print(
        f"  peak MB: client {peak_megabytes():.0f}, "
        f"workers {max(client.run(peak_megabytes).values()):.0f}; "
        f"workers lost: {len(workers - set(client.nthreads()))}",
        flush=True,
    )
    return model, seconds


def compare_in_memory(fitted: Any, cluster_seconds: float, X: Any, y: Any) -> None:
    model = clone(fitted).set_params(verbose=0)
    cpu, started = time.process_time(), time.perf_counter()
    model.fit(X, y)
    seconds, cpu = time.perf_counter() - started, time.process_time() - cpu
    print(f"in memory: {seconds:.1f} s, {cpu:.1f} CPU s, {describe(model)}")
    difference = abs(objective(fitted, X, y) / objective(model, X, y) - 1)
    print(f"  time ratio {cluster_seconds / seconds:.2f}, objectives differ by {difference:.1e}")


def describe(model: Any) -> str:
    text = f"status {model.fit_status_}, violation {model.kkt_violation_.max():.1e}"
    if isinstance(model, SVC):
        return f"{text}, {len(model.support_)} support vectors"
    return f"{text}, {model.loss}"


def objective(model: Any, X: Any, y: Any) -> float:
    if isinstance(model, SVC):
        return model.dual_objective_[0]
    slack = (1 - np.where(y, 1, -1) * model.decision_function(X)).clip(min=0)
    loss = slack @ slack if model.loss == "squared_hinge" else slack.sum()
    return ((model.coef_**2).sum() + model.intercept_[0] ** 2) / 2 + model.C * loss


def generated(generate: Callable[[int], Any], partitions: int) -> tuple[Any, Any]:
    blocks, labels = zip(*map(generate, range(partitions)), strict=True)
    X = sp.vstack(blocks) if sp.issparse(blocks[0]) else np.vstack(blocks)
    return X, np.concatenate(labels)


def from_parquet(models: list[Any], generate: Callable[[int], Any], partitions: int) -> None:
    with tempfile.TemporaryDirectory() as folder, cluster() as client:
        write = dask.delayed(write_partition)
        dask.compute(*(write(generate, seed, folder) for seed in range(partitions)))
        frame = dd.read_parquet(folder)
        X, y = frame.drop(columns="label"), frame["label"]
        fits = [fit_on_cluster(client, model, X, y) for model in models]
    if partitions * PARTITION_ROWS * len(X.columns) > MOST_COMPARED_VALUES:
        return
    X, y = generated(generate, partitions)
    for model, seconds in fits:
        del model.feature_names_in_
        compare_in_memory(model, seconds, X, y)


def linear(scale: float, data: Path) -> None:
    from_parquet([LinearSVC(), LinearSVC(loss="hinge")], overlapping, round(200 * scale))


def rbf(scale: float, data: Path) -> None:
    from_parquet([SVC(C=10)], ringed, round(50 * scale))


def text(scale: float, data: Path) -> None:
    partitions = round(10 * scale)
    with cluster() as client:
        pairs = [dask.delayed(documents)(seed) for seed in range(partitions)]
        shape, meta = (PARTITION_ROWS, VOCABULARY), sp.csr_matrix((0, 0), dtype=np.float32)
        X = da.concatenate([da.from_delayed(pair[0], shape, meta=meta) for pair in pairs])
        y = da.concatenate([da.from_delayed(pair[1], shape[:1], bool) for pair in pairs])
        fit = fit_on_cluster(client, LinearSVC(), *client.persist([X, y]))
    compare_in_memory(*fit, *generated(documents, partitions))


def cod_rna(scale: float, data: Path) -> None:
    X, y, *_ = Case("binary", "cod_rna", round(300_000 * scale), scale="standard").load(data)
    with cluster() as client:
        lazy = da.from_array(X, chunks=(len(y) // 8, -1)), da.from_array(y, chunks=len(y) // 8)
        fit = fit_on_cluster(client, SVC(C=10), *lazy)
    compare_in_memory(*fit, X, y)


CASES = {"linear": linear, "rbf": rbf, "text": text, "cod-rna": cod_rna}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("cases", nargs="+", choices=CASES)
    parser.add_argument("--data", type=Path, help="the folder that holds cod_rna.npz")
    parser.add_argument("--scale", type=float, default=1.0)
    arguments = parser.parse_args()
    if "cod-rna" in arguments.cases and arguments.data is None:
        parser.error("cod-rna needs --data")
    for name in arguments.cases:
        print(f"== {name}", flush=True)
        process = multiprocessing.get_context("spawn").Process(
            target=CASES[name], args=(arguments.scale, arguments.data)
        )
        process.start()
        process.join()
        if process.exitcode:
            raise SystemExit(process.exitcode)
