"""A classifier's regions, boundaries and support vectors on a plane, ready to draw."""

from collections.abc import Iterator
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from margrave._counterparts import is_linear
from margrave._diagnosis import OUTSIDE, margin_roles
from margrave._inputs import as_rows, dense, take_rows
from margrave._linear_measures import ROLE_TOL, is_joint, linear_problems
from margrave._types import Floats
from margrave._unwrapping import Unwrapped, class_indices, without_names

# The room around the rows, as a share of their range.
_PADDING = 0.08
# With more classes than this, the pairs' margins would hide the regions, and are left out.
_CLASSES_WITH_MARGINS = 5


class Regions(NamedTuple):
    names: list[str]
    # The training rows in the plane, with their places in `classes_` and their roles.
    points: Floats
    labels: NDArray[np.intp]
    roles: NDArray[np.str_]
    # The grid's coordinates, and the class predicted at each of its points.
    across: Floats
    up: Floats
    winners: NDArray[np.intp]
    # Masked scores on the grid, each with its levels to draw: 0 is a boundary, ±1 a margin.
    contours: Iterator[tuple[Any, list[int]]]


def survey(model: Unwrapped, X: Any, y: Any, resolution: int) -> Regions:
    labels, seen = class_indices(model.svm, y), model.transform(X)
    shape = np.shape(X)
    if len(shape) != 2 or shape[1] != 2:
        # Perhaps the steps reduce the features to two. The plane is then the SVM's own.
        model, X, shape = Unwrapped(model.svm, []), seen, np.shape(seen)
    count = getattr(model.svm, "shape_fit_", shape)[0]
    if shape != (count, 2) or len(labels) != count:
        raise ValueError(
            f"decision_regions needs the {count} training rows and their labels, with two "
            f"features; got shape {shape} and {len(labels)} labels. For more features, fit a "
            "pipeline that reduces them, such as make_pipeline(PCA(2), SVC())."
        )
    points = dense(take_rows(as_rows(X), np.arange(count)))
    padding = _PADDING * np.where(np.ptp(points, axis=0) > 0, np.ptp(points, axis=0), 1)
    lowest, highest = points.min(axis=0) - padding, points.max(axis=0) + padding
    across, up = np.linspace(lowest, highest, resolution).T
    grid = np.stack(np.meshgrid(across, up), axis=-1).reshape(-1, 2)

    first = model.steps[0] if model.steps else model.svm
    names = getattr(X, "columns", getattr(first, "feature_names_in_", ["feature 0", "feature 1"]))
    if not model.steps:
        model = Unwrapped(without_names(model.svm), [])
    elif hasattr(X, "columns"):
        # A step may pick its columns by name. Both pandas and polars take such a dict.
        grid = type(X)(dict(zip(names, grid.T, strict=True)))
    grid, seen = model.transform(grid), seen if model.steps else points
    winners = class_indices(model.svm, model.svm.predict(grid)).reshape(resolution, resolution)
    roles = (_linear_roles if is_linear(model.svm) else _kernel_roles)(model.svm, seen, labels)
    contours = _contours(model.svm, grid, winners)
    return Regions(list(map(str, names)), points, labels, roles, across, up, winners, contours)


def _kernel_roles(svm: Any, X: Any, labels: NDArray[np.intp]) -> NDArray[np.str_]:
    """Each support vector's role in the pair in which it fares worst."""
    margins, scores = np.full(len(labels), np.inf), svm._scores(X)
    for index, pair in enumerate(combinations(range(len(svm.classes_)), 2)):
        for label, sign in zip(pair, (1, -1), strict=True):
            members = labels == label
            margins[members] = np.minimum(margins[members], sign * scores[members, index])
    # The squared loss and the ν form put support vectors near the margin rather than on it.
    roles = margin_roles(np.minimum(margins, 1), svm.tol)
    return np.where(np.isin(np.arange(len(labels)), svm.support_), roles, OUTSIDE)


def _linear_roles(svm: Any, X: Any, labels: NDArray[np.intp]) -> NDArray[np.str_]:
    """Each row's role in its own class's problem. Against the rest, an error is `predict`'s."""
    problems = linear_problems(svm, labels, np.ones(len(labels)))
    matrix = take_rows(as_rows(X), np.arange(len(labels)))
    margins = np.array([1 - each.excess(matrix @ each.w.T + each.b) for each in problems])
    own = margins[labels if len(problems) > 1 else 0, np.arange(len(labels))]
    is_right = class_indices(svm, svm.predict(X)) == labels
    return margin_roles(np.where(is_right, own.clip(min=ROLE_TOL), 0), ROLE_TOL)


def _contours(svm: Any, grid: Any, winners: NDArray[np.intp]) -> Iterator[tuple[Any, list[int]]]:
    """The lines of each pair of classes, where one of the two wins."""

    def where_winning(scores: Floats, classes: tuple[int, ...]) -> Any:
        return np.ma.array(scores.reshape(winners.shape), mask=~np.isin(winners, classes))

    count, present = len(svm.classes_), set(np.unique(winners).tolist())
    has_class_scores = is_linear(svm) and count > 2
    scores = (svm.decision_function(grid) if is_linear(svm) else svm._scores(grid)).T
    scores = np.atleast_2d(scores)
    # Against the rest, classes meet where their scores are equal, but each has its own margin.
    is_against_rest = has_class_scores and not is_joint(svm)
    levels = [0] if is_against_rest or count > _CLASSES_WITH_MARGINS else [-1, 0, 1]
    for index, pair in enumerate(combinations(range(count), 2)):
        if present.intersection(pair):
            surface = scores[pair[0]] - scores[pair[1]] if has_class_scores else scores[index]
            yield where_winning(surface, pair), levels
    if is_against_rest:
        for label in present:
            yield where_winning(scores[label], (label,)), [1]
