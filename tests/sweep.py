"""Seeded small problems of every awkward kind, each judged by the referee.

`python tests/sweep.py 5000` runs that many and prints how they ended.
"""

import sys
import time
import warnings
from collections import Counter

import margrave
import numpy as np
from referee import judge
from sklearn.exceptions import ConvergenceWarning

FAULTS = ("false claim", "silent stop", "not finite")
# The refusals that a draw can earn.
REFUSALS = ("dual is unbounded", "nu is infeasible", "same class")


def draw(seed):
    """An unfitted estimator, and X, y and the weights for it."""
    rng = np.random.default_rng(seed)
    rows, width = int(np.exp(rng.uniform(np.log(6), np.log(800)))), int(rng.integers(1, 13))
    X = rng.normal(size=(rows, width))
    signal = (
        X[:, 0]
        + X[:, -1] * X[:, 0] * rng.integers(2)
        + rng.choice([0, 0.3, 2]) * rng.normal(size=rows)
    )
    if rng.random() < 0.25:
        X = X[:, : max(width // 2, 1)] @ rng.normal(size=(max(width // 2, 1), width))
    if rng.random() < 0.25:
        X[rng.integers(rows, size=rows // 3)] = X[rng.integers(rows, size=rows // 3)]
    if rng.random() < 0.5:
        X *= 10 ** rng.uniform(-6, 6, size=rng.choice([1, width]))
    if rng.random() < 0.25:
        X += 10 ** rng.uniform(0, 6) * rng.normal(size=width)
    weights = [
        None,
        None,
        rng.integers(0, 4, rows) + (np.arange(rows) == 0),
        10 ** rng.uniform(-2, 2, rows),
    ]

    name = rng.choice(["SVC", "SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM"])
    losses = (
        ["hinge", "squared_hinge"]
        if name == "SVC"
        else ["epsilon_insensitive", "squared_epsilon_insensitive"]
    )
    choices = {
        "kernel": str(rng.choice(["linear", "poly", "rbf", "sigmoid"])),
        "solver": str(rng.choice(["auto", "smo", "projected_gradient"])),
        "gamma": ["scale", "scale", 10 ** rng.uniform(-3, 2)][rng.integers(3)],
        "degree": int(rng.integers(2, 5)),
        "coef0": float(rng.choice([0, 1])),
        "C": 10 ** rng.uniform(-6, 10),
        "nu": rng.uniform(0.01, 0.9),
        "epsilon": float(rng.choice([0, 0.1, 1])),
        "loss": str(rng.choice(losses)),
        "tol": float(rng.choice([1e-3, 1e-3, 1e-6])),
    }
    model = getattr(margrave, name)()
    model.set_params(**{key: choices[key] for key in model.get_params().keys() & choices.keys()})
    if name.endswith("SVC"):
        signal = signal.argsort().argsort() * rng.choice([2, 2, 3]) // rows
    return model, X, signal, weights[rng.integers(4)]


def ending(seed):
    """How the fit of a draw ends, in words."""
    model, X, y, weights = draw(seed)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always", ConvergenceWarning)
        warnings.filterwarnings("ignore", "nu is too small")
        try:
            model.fit(X, y, sample_weight=weights)
        except ValueError as error:
            for refusal in REFUSALS:
                if refusal in str(error):
                    return f"refused: {refusal}"
            raise
    if not np.isfinite(getattr(model, "decision_function", model.predict)(X)).all():
        return "not finite"
    verdict = judge(model, X, y, weights)
    if model.fit_status_ == 0:
        # The referee's own float64 arithmetic is good to a few floors.
        return "certified" if verdict.violation <= model.tol + 4 * verdict.floor else "false claim"
    if not caught:
        return "silent stop"
    return "warned, floor above tol/100" if verdict.floor > model.tol / 100 else "warned needlessly"


if __name__ == "__main__":
    endings, slowest = Counter(), 0.0
    for seed in range(int(sys.argv[1])):
        start = time.perf_counter()
        endings[result := ending(seed)] += 1
        slowest = max(slowest, time.perf_counter() - start)
        if result in (*FAULTS, "warned needlessly"):
            print(f"seed {seed}: {result}", flush=True)
    print(*(f"{count:6} {name}" for name, count in endings.most_common()), sep="\n")
    print(f"slowest: {slowest:.2f} s")
    sys.exit(any(fault in endings for fault in FAULTS))
