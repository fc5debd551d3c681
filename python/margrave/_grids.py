"""The values that a search tries for one parameter."""

from typing import Any

import numpy as np

from margrave._base import Training
from margrave._kernels import resolve_gamma
from margrave._parameters import check
from margrave._types import Floats

# The default grids: their size, and their ends as multiples of a unit taken from the data.
# Their steps are factors of four, and they hold the estimators' own defaults.
_DEFAULT_GRIDS = {"C": (6, 1 / 4, 256), "gamma": (4, 1 / 16, 4), "epsilon": (3, 1 / 64, 1 / 4)}
_KERNELS_WITH_GAMMA = "poly", "rbf", "sigmoid"


def grid_values(search: Any, name: str, training: Training, weights: Floats) -> list[Any]:
    """The checked values for the parameter `name`. Those of gamma may be "scale" or "auto"."""
    given, (size, lowest, highest) = getattr(search, f"{name}s"), _DEFAULT_GRIDS[name]
    has_gamma = search.kernel in _KERNELS_WITH_GAMMA
    if given is None and name == "gamma" and not has_gamma:
        return [1.0]
    if given is None or isinstance(given, int | np.integer):
        size, unit = size if given is None else max(int(given), 0), 1.0
        if name == "gamma" and has_gamma:
            unit = resolve_gamma("scale", training.rows, weights, search.n_jobs)
        elif isinstance(training.targets, np.ndarray) and name != "gamma" and weights.any():
            mean = np.average(training.targets, weights=weights)
            unit = np.sqrt(np.average((training.targets - mean) ** 2, weights=weights)) or 1.0
        powers = np.linspace(np.log2(lowest), np.log2(highest), size)
        given = unit * (2**powers if size != 1 else np.ones(1))
    values = np.ravel(np.asarray(given, dtype=object)).tolist()
    if not values:
        raise ValueError(f"{name}s must hold at least one value")
    for value in values:
        check(type(search).__name__, {name: value})
    return values
