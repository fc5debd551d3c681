"""The values that a search tries, and how a default grid grows toward better scores."""

from dataclasses import dataclass
from itertools import product
from typing import Any, NamedTuple

import numpy as np

from margrave._estimator import Training
from margrave._kernels import resolve_gamma
from margrave._parameters import check
from margrave._statistics import standard_deviation
from margrave._types import Floats
from margrave._warnings import warn

# The ratio of neighbouring values in a default grid.
_STEP = 4.0
# A score "rises" toward an edge if it gains more there than this share of its standard error over
# the splits. A smaller share would spend fits, the slowest of the grid, on gains within the noise.
_LEAST_GAIN = 0.1
_KERNELS_WITH_GAMMA = "poly", "rbf", "sigmoid"


class _Default(NamedTuple):
    """A default grid's ends, as powers of `_STEP` times a unit that is taken from the data."""

    start: tuple[int, int]
    bounds: tuple[int, int]


_DEFAULTS = {
    "C": _Default(start=(-1, 4), bounds=(-6, 10)),
    "epsilon": _Default(start=(-3, -1), bounds=(-6, 0)),
    "gamma": _Default(start=(-2, 1), bounds=(-7, 8)),
}


@dataclass
class Axis:
    """The values of one parameter."""

    name: str
    # As the estimator takes them. A gamma may be "scale" or "auto", which each split resolves.
    values: list[Any]
    # As they are reported, with such a gamma resolved on all rows.
    numbers: list[float]
    # The range within which a default grid may grow. None for a grid that the user chose.
    bounds: tuple[float, float] | None

    def grow(self, upward: bool) -> bool:
        """Adds a value at one end, if the bounds allow it, and says whether they did."""
        value = self.numbers[-1] * _STEP if upward else self.numbers[0] / _STEP
        if self.bounds is None or not self.bounds[0] <= value <= self.bounds[1]:
            return False
        place = len(self.values) if upward else 0
        self.values.insert(place, value)
        self.numbers.insert(place, value)
        return True


class Edge(NamedTuple):
    """One end of an axis."""

    axis: Axis
    upward: bool


def build_axis(search: Any, name: str, training: Training, weights: Floats) -> Axis:
    """The checked values of the parameter `name`, from the search's `Cs`, `gammas` and so on."""
    given, bounds = getattr(search, f"{name}s"), None
    if given is None and name == "gamma" and search.kernel not in _KERNELS_WITH_GAMMA:
        given = [1.0]
    elif given is None or isinstance(given, int | np.integer):
        unit, (lowest, highest) = _unit(search, name, training, weights), _DEFAULTS[name].start
        size = highest - lowest + 1 if given is None else max(int(given), 0)
        if given is None:
            least, most = _DEFAULTS[name].bounds
            bounds = unit * _STEP**least, unit * _STEP**most
        given = unit * (_STEP ** np.linspace(lowest, highest, size) if size != 1 else np.ones(1))
    values = np.ravel(np.asarray(given, dtype=object)).tolist()
    if not values:
        raise ValueError(f"{name}s must hold at least one value")
    for value in values:
        check(type(search).__name__, {name: value})
    if name != "gamma":
        values = [float(value) for value in values]
        return Axis(name, values, list(values), bounds)
    numbers = [resolve_gamma(value, training.rows, weights, search.n_jobs) for value in values]
    return Axis(name, values, numbers, bounds)


def _unit(search: Any, name: str, training: Training, weights: Floats) -> float:
    """gamma="scale" for gamma, the target's standard deviation in regression, and otherwise 1."""
    if name == "gamma":
        has_gamma = search.kernel in _KERNELS_WITH_GAMMA
        return resolve_gamma("scale", training.rows, weights, search.n_jobs) if has_gamma else 1.0
    if isinstance(training.targets, np.ndarray) and weights.any():
        return standard_deviation(training.targets, weights) or 1.0
    return 1.0


def candidates(axes: list[Axis]) -> list[dict[str, float]]:
    """Each candidate's parameters, in `GridSearchCV`'s order: the last axis changes fastest."""
    names = [axis.name for axis in axes]
    grid = product(*(axis.numbers for axis in axes))
    return [dict(zip(names, numbers, strict=True)) for numbers in grid]


def rising_edges(axes: list[Axis], scores: Floats) -> list[Edge]:
    """The edges on which the best candidate lies, where it clearly beats all those off that edge.

    `scores` has a row for each of `candidates(axes)`, and a column for each split.
    """
    means = scores.mean(axis=1)
    is_scored = np.isfinite(means)
    if not is_scored.any():
        return []
    best = np.where(is_scored, means, -np.inf).argmax()
    least_gain = _LEAST_GAIN * scores[best].std() / np.sqrt(scores.shape[1])
    grid, edges = candidates(axes), []
    for axis in axes:
        numbers = np.array([candidate[axis.name] for candidate in grid])
        rivals = means[is_scored & (numbers != numbers[best])]
        # No value lies beyond zero or infinity.
        is_edge = numbers[best] in (numbers.min(), numbers.max()) and 0 < numbers[best] < np.inf
        if is_edge and rivals.size and means[best] - rivals.max() > least_gain:
            edges.append(Edge(axis, upward=bool(numbers[best] == numbers.max())))
    return edges


def warn_of_edges(owner: str, edges: list[Edge]) -> None:
    if not edges:
        return
    sentences = [f"The best candidate lies on the edge of {owner}'s grid, and the score is rising."]
    for axis, upward in edges:
        end, side = (max(axis.numbers), "above") if upward else (min(axis.numbers), "below")
        sentences.append(f"Pass {axis.name}s with values {side} {end:.3g}.")
        if axis.bounds is None:
            sentences.append(f"Or pass {axis.name}s=None, for a grid that grows by itself.")
    if any(axis.bounds for axis, _ in edges):
        sentences.append(
            "The default grid has grown to its bound, which unscaled features often cause: "
            "try preprocessing=StandardScaler()."
        )
    warn(" ".join(sentences))
