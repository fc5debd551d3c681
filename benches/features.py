"""Times what compare.py does not, each beside its fastest peer.

    python features.py breadth kernel_matrix simplex                     on generated data
    python features.py --data FOLDER probability linear search grid   on real sets

Unset OPENBLAS_CORETYPE and OPENBLAS_L2_SIZE first: they slow the peers.
"""

import argparse
import pickle
import time
import warnings
from contextlib import suppress
from functools import partial
from itertools import product
from pathlib import Path

import margrave
import numpy as np
import pandas as pd
import sklearn.svm
from cases import Case, generated, read, read_cases
from measure import best_time
from sklearn.feature_extraction.text import TfidfTransformer
from sklearn.metrics import log_loss
from sklearn.metrics.pairwise import rbf_kernel
from sklearn.model_selection import GridSearchCV
from sklearn.preprocessing import scale

CASES = read_cases(Path(__file__).with_name("cases.toml"))
PEERS = {"scikit-learn": partial(sklearn.svm.SVC, cache_size=2000)}
with suppress(ImportError):
    import sklearnex.svm

    PEERS["intelex"] = sklearnex.svm.SVC


def race(name, ours, theirs):
    """Prints Margrave's time, and its ratio to the fastest of `theirs`, given by name."""
    peer_time, peer = min((best_time(call), peer) for peer, call in theirs.items())
    time.sleep(0.3)  # A peer's threads spin for a while.
    our_time = best_time(ours)
    print(
        f"| {name} | {our_time:.3g} | {peer} | {peer_time:.3g} | {peer_time / our_time:.1f}x |",
        flush=True,
    )


def breadth(_):
    X, y = generated(12_000)
    weights = np.random.default_rng(0).uniform(0.2, 3, len(y))
    for name, options, data in [
        ("float32", {}, (X.astype(np.float32), y)),
        ("Fortran order", {}, (np.asfortranarray(X), y)),
        ("DataFrame", {}, (pd.DataFrame(X), y)),
        ("weights", {}, (X, y, weights)),
        ("100 classes", {}, generated(12_000, classes=100)),
        ("precomputed", {"kernel": "precomputed"}, (rbf_kernel(X[:8000]), y[:8000])),
        ("sigmoid", {"kernel": "sigmoid", "gamma": 0.005}, (X, y)),
        ("tol=1e-6", {"tol": 1e-6}, (X, y)),
        ("gamma=1e-5", {"gamma": 1e-5}, (X, y)),
        ("gamma=3", {"gamma": 3}, (X, y)),
    ]:
        fits = {peer: partial(kind(**options).fit, *data) for peer, kind in PEERS.items()}
        race(f"fit, {name}", partial(margrave.SVC(**options).fit, *data), fits)

    def hard_margin_on_a_ridge():
        """The only way to the L2 loss in scikit-learn."""
        K = rbf_kernel(X[:8000])
        K[np.diag_indices_from(K)] += 1
        sklearn.svm.SVC(kernel="precomputed", C=1e9).fit(K, y[:8000])

    squared = margrave.SVC(loss="squared_hinge")
    race(
        "fit, L2 loss",
        partial(squared.fit, X[:8000], y[:8000]),
        {"scikit-learn": hard_margin_on_a_ridge},
    )
    for classes in (2, 10, 100):
        X, y = generated(6000, classes=classes)
        rows = X[: 4000 if classes < 100 else 500]
        options = {"probability": classes < 100}
        models = {peer: kind(**options).fit(X, y) for peer, kind in PEERS.items()}
        ours = margrave.SVC(**options).fit(X, y)
        for method in ("decision_function", "predict_proba" if classes < 100 else "predict"):
            calls = {peer: partial(getattr(model, method), rows) for peer, model in models.items()}
            race(f"{method}, {classes} classes", partial(getattr(ours, method), rows), calls)
        if classes == 10:
            loads = {
                peer: partial(pickle.loads, pickle.dumps(model)) for peer, model in models.items()
            }
            race("unpickle", partial(pickle.loads, pickle.dumps(ours)), loads)


def kernel_matrix(_):
    for width in (16, 784):
        for dtype in ("float32", "float64"):
            sides = np.random.default_rng(0).normal(size=(2, 4000, width)).astype(dtype)
            name = f"kernel_matrix, 4000 × 4000, {width} features, {dtype}"
            race(
                name,
                partial(margrave.kernel_matrix, *sides),
                {"rbf_kernel": partial(rbf_kernel, *sides)},
            )


def simplex(_):
    def by_sorting(v):
        descending = np.sort(v)[::-1]
        levels = (descending.cumsum() - 1) / np.arange(1, len(v) + 1)
        return np.maximum(v - levels[np.count_nonzero(descending > levels) - 1], 0)

    v = np.random.default_rng(0).normal(size=10**6)
    race(
        "simplex, a million entries",
        partial(margrave.projections.simplex, v),
        {"NumPy, by sorting": partial(by_sorting, v)},
    )


def probability(folder):
    for case in (CASES["spam"], CASES["letter"], Case("", "mammography", 8000, scale="standard")):
        X, y, X_test, y_test = case.load(folder)
        ours, theirs = (
            kind(**case.params, probability=True, random_state=0)
            for kind in (margrave.SVC, sklearn.svm.SVC)
        )
        cost = best_time(partial(ours.fit, X, y)) / best_time(
            partial(margrave.SVC(**case.params).fit, X, y)
        )
        losses = [
            log_loss(y_test, model.predict_proba(X_test)) for model in (ours, theirs.fit(X, y))
        ]
        print(f"| {case.data} | {cost:.1f}x | {losses[0]:.4f} | {losses[1]:.4f} |", flush=True)


def linear(folder):
    X, y = read("covtype", folder)
    data = scale(X.astype(float)), y == 1
    race(
        "linear fit, covtype, 581,012 rows",
        partial(margrave.SVC(kernel="linear").fit, *data),
        {"LinearSVC": partial(sklearn.svm.LinearSVC().fit, *data)},
    )
    X, y = read("news20", folder)
    data = TfidfTransformer().fit_transform(X.astype(float)), y < 10
    for loss, C in (("hinge", 1), ("squared_hinge", 0.5)):
        ours, theirs = (
            margrave.SVC(kernel="linear", loss=loss),
            sklearn.svm.LinearSVC(loss=loss, C=C),
        )
        race(
            f"linear fit, news20 in two classes, {loss}",
            partial(ours.fit, *data),
            {"LinearSVC": partial(theirs.fit, *data)},
        )


def search(folder):
    for name in ("magic", "usps-poly"):
        X, y = CASES[name].load(folder)[:2]
        ours = margrave.SVCCV().fit(X, y)
        grid = {"C": ours.Cs_, "gamma": ours.gammas_}
        for library, kind in ({"Margrave": margrave.SVC} | PEERS).items():
            if library != "scikit-learn":
                theirs = partial(GridSearchCV(kind(), grid, n_jobs=-1).fit, X, y)
                title = f"SVCCV, {CASES[name].data}"
                race(title, partial(ours.fit, X, y), {f"GridSearchCV, {library}": theirs})


def grid(folder):
    """The slowest point of LIBSVM's usual grid, on 15,000 rows scaled to [0, 1]."""
    for data in ("magic", "cod_rna"):
        X, y = Case("", data, 15_000, scale="minmax").load(folder)[:2]
        times = {
            (C, gamma): best_time(partial(margrave.SVC(C=2.0**C, gamma=2.0**gamma).fit, X, y), 0)
            for C, gamma in product(range(-5, 16, 2), range(-15, 4, 2))
        }
        (C, gamma), whole = max(times, key=times.get), sum(times.values())
        print(
            f"| {data} | {whole:.3g} | {times[C, gamma]:.3g} | C=2^{C}, gamma=2^{gamma} |",
            flush=True,
        )


if __name__ == "__main__":
    sections = {
        run.__name__: run
        for run in (breadth, kernel_matrix, simplex, probability, linear, search, grid)
    }
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument("sections", nargs="+", choices=sections)
    parser.add_argument("--data", type=Path, default=Path(), help="a folder of real data sets")
    arguments = parser.parse_args()
    warnings.simplefilter("ignore", FutureWarning)
    for section in arguments.sections:
        sections[section](arguments.data)
