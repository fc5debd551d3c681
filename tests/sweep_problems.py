"""The sweep's problems. A family and a seed determine the data, the estimator and its history.

Most problems are plain: they have the round parameters and tidy scales that people use, where sums
come out whole and scores tie exactly. The rest take parameters and scales from wide ranges. Some
plain problems are also clean, since noise and weights leave free variables, and some faults show
only where there are none.
"""

from dataclasses import dataclass
from typing import Any

import margrave
import numpy as np
import scipy.sparse as sp
from sklearn.base import is_classifier

STYLES = {"clean": 2.5, "plain": 3.5, "wild": 4}
# The solver takes up to this many variables as one block, and more in rounds.
ONE_BLOCK = 320
CLASSIFIER_LOSSES = ("hinge", "squared_hinge")
REGRESSOR_LOSSES = ("epsilon_insensitive", "squared_epsilon_insensitive")
# Each estimator's share of the draws, and its own choices. It also takes those of `_parameters`
# that it has.
KERNEL_MACHINES = {
    margrave.SVC: (3, {"loss": CLASSIFIER_LOSSES, "class_weight": (None, None, "balanced")}),
    margrave.NuSVC: (3, {}),
    margrave.SVR: (1.5, {"loss": REGRESSOR_LOSSES}),
    margrave.NuSVR: (1.5, {}),
    margrave.OneClassSVM: (1, {}),
}
LINEAR_CHOICES = {
    "penalty": ("l2", "l2", "l1"),
    "fit_intercept": (True, True, True, False),
    "intercept_scaling": (1.0, 1.0, 100.0, np.inf, np.inf),
}
LINEAR_CLASSIFIER_CHOICES = {
    "loss": CLASSIFIER_LOSSES,
    "class_weight": (None, None, "balanced"),
    "multi_class": ("ovr", "ovr", "ovr", "crammer_singer"),
}
LINEAR_MODELS = {
    margrave.LinearSVC: (2, LINEAR_CHOICES | LINEAR_CLASSIFIER_CHOICES),
    margrave.LinearSVR: (1, LINEAR_CHOICES | {"loss": REGRESSOR_LOSSES}),
}


@dataclass(frozen=True)
class Family:
    """Sizes and ranges, set so that the average problem is cheap and the limits are still met."""

    estimators: dict[type, tuple[float, dict[str, tuple]]]
    # The share of each range of rows. Within a range, the logarithm is uniform.
    rows: dict[tuple[int, int], float]
    log_C: tuple[float, float]
    log_scale: float
    max_time: float
    # The most values in a wide dense X.
    cells: int = 2_000_000


FAMILIES = {
    "small": Family(
        KERNEL_MACHINES,
        {(6, 60): 4, (60, ONE_BLOCK): 3, (ONE_BLOCK, 800): 3},
        (-6, 10),
        6,
        max_time=1,
    ),
    "large": Family(KERNEL_MACHINES, {(800, 5000): 2, (5000, 20_000): 1}, (-4, 4), 2, max_time=10),
    # Clarabel solves each of these too, which limits their size.
    "linear": Family(
        LINEAR_MODELS,
        {(6, 60): 4, (60, ONE_BLOCK): 3, (ONE_BLOCK, 800): 3},
        (-6, 8),
        6,
        max_time=1,
        cells=20_000,
    ),
}


@dataclass(frozen=True)
class Problem:
    model: Any
    X: Any
    y: np.ndarray
    weights: np.ndarray | None
    # The parameters that differ in each earlier fit, from which the last is warm-started.
    history: list[dict[str, Any]]


def draw(family_name, seed):
    """The problem of this family and seed, with an unfitted model."""
    family = FAMILIES[family_name]
    rng = np.random.default_rng([seed, *family_name.encode()])
    style = _pick_by_share(rng, STYLES)
    plain, clean = style != "wild", style == "clean"
    kind = _pick_by_share(rng, {kind: share for kind, (share, _) in family.estimators.items()})
    model = kind()
    accepted, (_, choices) = model.get_params(), family.estimators[kind]

    def parameters():
        drawn = _parameters(rng, family, plain)
        drawn |= {name: _pick(rng, *values) for name, values in choices.items()}
        return {name: value for name, value in drawn.items() if name in accepted}

    model.set_params(**parameters())
    count = _row_count(rng, family, style)
    X, signal = _clean_rows(rng, count) if clean else _rows(rng, family, count)
    y = _labels(rng, signal) if is_classifier(model) else _targets(rng, signal)
    weights = None
    if not clean:
        X, weights = _distort(rng, family, X, plain), _weights(rng, len(y), plain)
    order = _order(rng, X, y)
    history = _history(rng, parameters) if "warm_start" in accepted else []
    if history:
        model.set_params(warm_start=True)
    return Problem(model, X[order], y[order], weights, history)


def _parameters(rng, family, plain):
    shared = {
        "kernel": _pick(rng, "linear", "linear", "poly", "rbf", "rbf", "sigmoid"),
        "solver": _pick(rng, "auto", "auto", "smo", "smo", "projected_gradient"),
        "degree": _pick(rng, 2, 3, 4),
        "coef0": _pick(rng, 0.0, 1.0),
        "epsilon": _pick(rng, 0.0, 0.1, 1.0),
        "tol": _pick(rng, 1e-3, 1e-3, 1e-6),
        "shrinking": rng.random() < 0.9,
        "cache_size": _pick(rng, 200, 200, 200, 1),
        "max_time": family.max_time,
        "n_jobs": 1,
    }
    if plain:
        return shared | {
            "C": _pick(rng, 0.1, 1.0, 1.0, 10.0, 10.0, 100.0),
            "nu": _pick(rng, 0.5, 0.5, 0.25, 0.1),
            "gamma": _pick(rng, "scale", "scale", "auto", 0.1, 1.0),
        }
    return shared | {
        "C": 10 ** rng.uniform(*family.log_C),
        "nu": rng.uniform(0.01, 0.9),
        "gamma": _pick(rng, "scale", "scale", 10 ** rng.uniform(-3, 2)),
    }


def _history(rng, parameters):
    """No earlier fit, or fits that stop early, or a fit with one parameter changed."""
    kind = _pick_by_share(rng, {"cold": 8, "early stops": 1, "another parameter": 1})
    if kind == "early stops":
        return [{"max_iter": _log_uniform(rng, 1, 1000)}] * _pick(rng, 1, 2, 3)
    if kind == "another parameter":
        other = parameters()
        names = {"C", "nu", "epsilon", "gamma", "kernel", "loss", "multi_class", *LINEAR_CHOICES}
        name = _pick(rng, *sorted(other.keys() & names))
        return [{name: other[name]}]
    return []


def _row_count(rng, family, style):
    ranges = family.rows
    if style == "clean":  # These are cheap, so all can be large enough for rounds.
        ranges = {(low, high): share for (low, high), share in ranges.items() if low >= ONE_BLOCK}
    count = _log_uniform(rng, *_pick_by_share(rng, ranges))
    if style == "wild":
        return count
    # With a multiple of 40 rows, ν·n/2 is whole for each round ν, and a class may then have no
    # free variable to pin its level.
    step = 40 if count >= 40 else 4
    return step * round(count / step)


def _clean_rows(rng, count):
    """A cloud in a few dimensions, and its first feature with little or no noise."""
    X = rng.normal(size=(count, rng.integers(2, 7)))
    return X, X[:, 0] + _pick(rng, 0, 0, 0.3) * rng.normal(size=count)


def _rows(rng, family, count):
    """Rows of about unit scale, and a noisy function of them."""
    kind = _pick_by_share(rng, {"cloud": 8, "clusters": 3, "grid": 3, "wide": 1, "sparse": 1.5})
    if kind == "sparse":
        X = _sparse_rows(rng, count)
        first, last = (X @ rng.normal(size=(X.shape[1], 2))).T
    else:
        # A large problem's time goes with rows² × features, so the widest have fewer rows.
        widest = min(1200, family.cells // count)
        width = _log_uniform(rng, 13, widest) if kind == "wide" else _log_uniform(rng, 1, 12)
        X = rng.normal(size=(count, width))
        if kind == "clusters":
            centres = 2 * rng.normal(size=(_pick(rng, 2, 5, 20), width))
            X = centres[rng.integers(len(centres), size=count)] + _pick(rng, 1e-4, 0.1, 1) * X
        elif kind == "grid":  # Many rows and many kernel values are exactly equal.
            X = np.round(X) if rng.random() < 0.5 else (X > 0).astype(float)
        elif rng.random() < 0.2:
            rank = max(width // 2, 1)
            X = X[:, :rank] @ rng.normal(size=(rank, width))
        first, last = X[:, 0], X[:, -1]
    noise = _pick(rng, 0, 0.3, 0.7, 2) * rng.normal(size=count)
    return X, first + _pick(rng, 0, 0, 1) * first * last + noise


def _sparse_rows(rng, count):
    """Rows like documents: a few columns are common, most are rare, and a row may be empty."""
    width = _log_uniform(rng, 20, 50_000)
    lengths = rng.poisson(_pick(rng, 2, 8, 30), count)
    rows = np.arange(count).repeat(lengths)
    columns = (width ** rng.random(len(rows))).astype(int)
    values = _pick(rng, np.ones(len(rows)), rng.random(len(rows))) / np.sqrt(lengths[rows])
    return sp.csr_matrix((values, (rows, columns)), shape=(count, width))


def _labels(rng, signal):
    """Classes cut from the signal's order: even, uneven, or with a class of one to three rows."""
    count, rare = len(signal), _pick(rng, 1, 2, 3)
    shares = {(0.5,): 5, (0.7,): 3, (0.75,): 1, (1 / 3, 2 / 3): 1, (0.25, 0.5, 0.75): 1, (0.98,): 1}
    shares |= {(1 - rare / count,): 0.5, (0.5, 1 - rare / count): 0.5}
    cuts = np.round(count * np.array(_pick_by_share(rng, shares))).clip(1, count - 1)
    return cuts.searchsorted(signal.argsort().argsort(), side="right")


def _targets(rng, signal):
    """The signal; or tied to whole numbers; or zero but for its top fiftieth."""
    spikes = np.where(signal >= np.quantile(signal, 0.98), signal, 0.0)
    return _pick(rng, signal, signal, signal, np.round(signal), np.round(signal), spikes)


def _distort(rng, family, X, plain):
    """Adds copied rows, outlying cells, scales and offsets, and picks a type."""
    count, width = X.shape
    if rng.random() < 0.2:  # The copies keep their own labels, so some contradict each other.
        source = np.arange(count)
        source[rng.integers(count, size=count // 3)] = rng.integers(count, size=count // 3)
        X = X[source]
    if not plain and rng.random() < 0.5:
        scales = 10 ** (family.log_scale * rng.uniform(-1, 1, size=_pick(rng, 1, width)))
        X = X.multiply(scales[None]).tocsr() if sp.issparse(X) else X * scales
    if not plain and not sp.issparse(X) and rng.random() < 0.25:
        X = X + 10 ** rng.uniform(0, 6) * rng.normal(size=width)
    if rng.random() < 0.08:  # Such as the code for a missing value.
        cells = X.data if sp.issparse(X) else X.flat
        cells[rng.integers(len(cells), size=_pick(rng, 1, 3))] = _pick(rng, 99, -9999, 999_999_999)
    if rng.random() < 0.1:
        X = X.astype(np.float32)
    return sp.csr_matrix(X) if rng.random() < 0.05 else X


def _order(rng, X, y):
    """The rows as drawn, or sorted by target, or sorted so that near rows are neighbours."""
    key = _pick(rng, np.arange(len(y)), np.arange(len(y)), y, X @ np.ones(X.shape[1]))
    return np.argsort(key, kind="stable")


def _weights(rng, count, plain):
    """None, or whole numbers with zeros among them, or four orders of magnitude."""
    whole = rng.integers(0, 4, count) + (np.arange(count) == 0)
    if plain:
        return _pick(rng, None, None, None, None, whole)
    return _pick(rng, None, None, whole, 10 ** rng.uniform(-2, 2, count))


def _pick(rng, *choices):
    return choices[rng.integers(len(choices))]


def _pick_by_share(rng, shares):
    ends = np.cumsum(list(shares.values()))
    return list(shares)[ends.searchsorted(rng.random() * ends[-1])]


def _log_uniform(rng, low, high):
    return round(low * (high / low) ** rng.random())
