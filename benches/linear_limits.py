"""Checks the linear models' scaling and memory, and the linear kernel's hard inputs.

    python linear_limits.py                 every check
    python linear_limits.py text memory     chosen checks

The data are generated, and the output is that of limits.py. Needs Linux, 8 GB and a quiet machine.
"""

import multiprocessing
import sys
from concurrent.futures import ProcessPoolExecutor

import numpy as np
import scipy.sparse as sp
from limits import MB, Figure, clusters, main, seconds
from margrave import SVC, LinearSVC
from measure import best_time, reset_peak_mb, status_mb
from sklearn.preprocessing import normalize


def documents(rows, classes, vocabulary=200_000, words=125):
    """Rows of unit length with about 100 distinct words, drawn by Zipf's law, and noisy labels."""
    rng = np.random.default_rng(0)
    drawn = (vocabulary ** rng.random(rows * words, np.float32)).astype(np.int32) - 1
    entries = np.ones(len(drawn), np.float32), drawn, np.arange(0, len(drawn) + 1, words)
    X = sp.csr_array(entries, shape=(rows, vocabulary))
    X.sum_duplicates()
    X = normalize(X.log1p(), copy=False)
    scores = X @ rng.normal(size=(vocabulary, classes)).astype(np.float32)
    return X, (scores - scores.mean(axis=0) + 0.3 * rng.normal(size=scores.shape)).argmax(axis=1)


def text(size):
    """Time grows with the rows, and falls with the threads."""
    for classes in (2, 4):
        X, y = documents(size(1_000_000), classes)
        tenth = seconds(LinearSVC(n_jobs=2).fit, X[: len(y) // 10], y[: len(y) // 10])
        one, two = (seconds(LinearSVC(n_jobs=threads).fit, X, y) for threads in (1, 2))
        label = f"{classes} classes, {X.nnz:,} nonzeros, {two:.1f} s"
        yield Figure(f"{label}, over a tenth of the rows", two / tenth, 15, "times")
        yield Figure(f"{label}, over one thread", two / one, 1 / 1.6, "times")


def peak_of_a_fit(rows, width, classes):
    X, y = clusters(rows, classes, width, spread=8)
    X = X.astype(np.float32)
    before = reset_peak_mb()
    LinearSVC().fit(X, y)
    bound = (X.nbytes + 512 * rows + 64 * width * classes) / MB
    return Figure(f"{rows} × {width}, {classes} classes", status_mb("VmHWM") - before, bound, "MB")


def memory(size):
    """A fit of float32 data takes the data's size, and a little for each row and weight."""
    for classes in (2, 5):
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
            yield process.submit(peak_of_a_fit, size(200_000), 400, classes).result()


def linear_kernel(size):
    """Many classes predict sooner than a matrix product, and noisy wide data converge."""
    X, y = clusters(size(3080), 77, 1536, spread=4)
    model = SVC(kernel="linear").fit(X, y)
    ratio = best_time(lambda: model.predict(X)) / best_time(lambda: X @ model.coef_.T)
    yield Figure("predict, 77 classes of 1,536 features, over NumPy", ratio, 1, "times")
    rng = np.random.default_rng(0)
    X = rng.normal(size=(size(4000), 1100))
    y = X[:, 0] + rng.normal(size=len(X)) > 0
    yield Figure(f"fit, noisy {X.shape}", seconds(SVC(kernel="linear").fit, X, y), 3, "s")


if __name__ == "__main__":
    sys.exit(main({check.__name__: check for check in (text, memory, linear_kernel)}, __doc__))
