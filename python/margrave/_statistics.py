"""Statistics of weighted values."""

import numpy as np

from margrave._types import Floats


def standard_deviation(values: Floats, weights: Floats) -> float:
    mean = np.average(values, weights=weights)
    return float(np.sqrt(np.average((values - mean) ** 2, weights=weights)))


def quantile(values: Floats, weights: Floats, share: float) -> float:
    """The least value that has this share of the weight at or under it."""
    order = np.argsort(values)
    masses = weights[order].cumsum()
    return float(values[order[masses.searchsorted(share * masses[-1])]])
