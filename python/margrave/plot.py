"""Pictures of models, solves and searches. Needs matplotlib: the `plot` extra."""

from collections.abc import Mapping
from typing import Any

import numpy as np
from sklearn.base import is_classifier
from sklearn.pipeline import Pipeline
from sklearn.utils.validation import check_is_fitted

from margrave._diagnosis import INSIDE, MISCLASSIFIED, ON
from margrave._dual import DualResult
from margrave._parameters import check, one_of
from margrave._regions import survey
from margrave._scoring import deciding_metric
from margrave._search import BaseSearch
from margrave._unwrapping import unwrap

try:
    import matplotlib.pyplot as plt
    from matplotlib.axes import Axes
    from matplotlib.colors import ListedColormap
    from matplotlib.patches import Rectangle
except ImportError as error:
    raise ImportError("margrave.plot needs matplotlib: install Margrave's `plot` extra") from error

__all__ = ["convergence", "decision_regions", "search_heatmap"]

_SUPPORT_MARKS = {
    ON: ("o", "on the margin"),
    INSIDE: ("s", "inside the margin"),
    MISCLASSIFIED: ("X", "misclassified"),
}


def _axes(ax: Axes | None) -> Axes:
    if ax is None:
        return plt.subplots(layout="constrained")[1]
    if not isinstance(ax, Axes):
        raise TypeError(
            "ax must be one matplotlib Axes, such as plt.subplots()[1], or None; "
            f"got {type(ax).__name__}"
        )
    return ax


def _legend(ax: Axes, handles: list[Any], labels: list[Any]) -> None:
    """A legend under the axes, with the user's text as it is: underscores and dollars too."""
    below: dict[str, Any] = {
        "loc": "upper center",
        "bbox_to_anchor": (0.5, -0.17),
        "ncols": 2 if len(handles) < 4 else 3 if len(handles) < 13 else 6,
    }
    legend = ax.legend(handles, ["entry"] * len(handles), fontsize="small", frameon=False, **below)
    for text, label in zip(legend.get_texts(), labels, strict=True):
        text.set(text=str(label), parse_math=False, usetex=False)


def decision_regions(
    model: Any, X: Any, y: Any, *, ax: Axes | None = None, resolution: int = 300
) -> Axes:
    """Draws a classifier of two features: its regions, its margins and its support vectors by role.

    Parameters
    ----------
    model : estimator
        A fitted `SVC`, `NuSVC` or `LinearSVC`, or a pipeline or a search that ends in one.
    X, y
        What it was fitted on. If X has more than two features and the pipeline reduces them to
        two, the picture shows those.
    ax : Axes, default=None
        Where to draw. None makes a new figure.
    resolution : int, default=300
        The points of the grid along each axis.

    Returns
    -------
    Axes
    """
    check("decision_regions", {"resolution": resolution})
    found = unwrap("decision_regions", model)
    if not is_classifier(found.svm):
        raise TypeError(
            "decision_regions takes a classifier: an SVC, a NuSVC or a LinearSVC; "
            f"got {type(found.svm).__name__}"
        )
    regions = survey(found, X, y, resolution)
    across, up, points = regions.across, regions.up, regions.points

    ax, count = _axes(ax), len(found.svm.classes_)
    colours = (
        plt.get_cmap("tab10")(range(count))
        if count <= 10
        else plt.get_cmap("turbo", count)(range(count))
    )
    shading: dict[str, Any] = {
        "cmap": ListedColormap(colours),
        "vmin": -0.5,
        "vmax": count - 0.5,
        "alpha": 0.15,
    }
    ax.imshow(
        regions.winners,
        extent=(across[0], across[-1], up[0], up[-1]),
        origin="lower",
        aspect="auto",
        interpolation="nearest",
        **shading,
    )
    for surface, levels in regions.contours:
        styles = ["--" if level else "-" for level in levels]
        widths = [0.7 if level else 1.2 for level in levels]
        ax.contour(across, up, surface, levels, colors="0.2", linestyles=styles, linewidths=widths)

    handles = [
        ax.scatter(members[:, 0], members[:, 1], s=12, color=colours[label], linewidths=0)
        for label, members in enumerate(points[regions.labels == each] for each in range(count))
    ]
    entries = found.svm.classes_.tolist()
    outline: dict[str, Any] = {
        "s": 55,
        "facecolors": "none",
        "edgecolors": "0.1",
        "linewidths": 0.7,
    }
    for role, (marker, entry) in _SUPPORT_MARKS.items():
        marked = points[regions.roles == role]
        if len(marked):
            handles.append(ax.scatter(marked[:, 0], marked[:, 1], marker=marker, **outline))
            entries.append(entry)
    _legend(ax, handles, entries)
    ax.set_xlabel(regions.names[0], parse_math=False, usetex=False)
    ax.set_ylabel(regions.names[1], parse_math=False, usetex=False)
    return ax


def convergence(
    results: DualResult | Mapping[Any, DualResult],
    *,
    quantity: str = "violation",
    ax: Axes | None = None,
) -> Axes:
    """Draws the histories of solves side by side, on logarithmic axes.

    Parameters
    ----------
    results : DualResult or mapping of label to DualResult
        From `solve_dual(..., history=True)`.
    quantity : {"violation", "objective"}, default="violation"
        "objective" is drawn as its excess over the lowest that any of the solves reached.
    ax : Axes, default=None
        Where to draw. None makes a new figure.

    Returns
    -------
    Axes
    """
    check("convergence", {"quantity": quantity}, {"quantity": one_of("violation", "objective")})
    named = results if isinstance(results, Mapping) else {"solve": results}
    for result in named.values():
        if not isinstance(result, DualResult):
            raise TypeError(
                "convergence takes a result of solve_dual(..., history=True), or a dict of labels "
                f"to such results; got {type(result).__name__}"
            )
    histories = [result.history for result in named.values() if result.history is not None]
    if not histories or len(histories) < len(named):
        raise ValueError("convergence needs results of solve_dual(..., history=True)")
    lowest = min(history.objective.min() for history in histories)
    ax, handles = _axes(ax), []
    for history in histories:
        values = history.violation if quantity == "violation" else history.objective - lowest
        handles += ax.plot(history.n_iter, np.where(values > 0, values, np.nan), linewidth=1.2)
    ax.set_xscale("symlog", linthresh=1, linscale=0.3)
    ax.set_yscale("log")
    ax.set(
        xlabel="steps",
        xlim=(0, None),
        ylabel="KKT violation" if quantity == "violation" else "objective above the best",
    )
    ax.grid(alpha=0.3)
    _legend(ax, handles, list(named))
    return ax


def search_heatmap(search: Any, *, metric: str | None = None, ax: Axes | None = None) -> Axes:
    """Draws a search's mean scores over C and gamma, and frames the best.

    Parameters
    ----------
    search : SVCCV or SVRCV
        The fitted search, or a pipeline that ends in it. For `SVRCV`, the picture shows the best
        candidate's epsilon, and its title gives that value.
    metric : str, default=None
        Which of several metrics to show. None is the one that `refit` names.
    ax : Axes, default=None
        Where to draw. None makes a new figure.

    Returns
    -------
    Axes
    """
    while isinstance(search, Pipeline):
        search = search[-1]
    if not isinstance(search, BaseSearch):
        raise TypeError(
            "search_heatmap takes a fitted SVCCV or SVRCV, or a pipeline that ends in one; "
            f"got {type(search).__name__}"
        )
    check_is_fitted(search)
    results, Cs, gammas = search.cv_results_, search.Cs_, search.gammas_
    metrics = [key.removeprefix("mean_test_") for key in results if key.startswith("mean_test_")]
    metric = deciding_metric(search.refit, metrics) if metric is None else metric
    check("search_heatmap", {"metric": metric}, {"metric": one_of(*metrics)})
    cube = results[f"mean_test_{metric}"].reshape(len(Cs), -1, len(gammas))
    best = getattr(search, "best_index_", results[f"rank_test_{metric}"].argmin())
    best_row, layer, best_column = np.unravel_index(best, cube.shape)
    scores = np.ma.masked_invalid(cube[:, layer])
    if not scores.count():
        raise ValueError("search_heatmap needs a finite score, and every candidate here failed")

    ax = _axes(ax)
    # The colours go to the better cells, which are the ones to tell apart.
    lowest, highest = np.quantile(scores.compressed(), [0.2, 1])
    image = ax.imshow(scores, origin="lower", aspect="auto", vmin=lowest)
    is_crowded = len(gammas) > 6
    for (row, column), score in np.ndenumerate(cube[:, layer]):
        # A failed candidate's cell is blank.
        is_dark = -np.inf < score <= 0.4 * lowest + 0.6 * highest
        ax.text(
            column,
            row,
            f"{score:.4g}",
            ha="center",
            va="center",
            color="white" if is_dark else "black",
            fontsize=min(8.5, 55 / len(gammas)),
        )
    corner = float(best_column) - 0.5, float(best_row) - 0.5
    ax.add_patch(Rectangle(corner, 1, 1, fill=False, edgecolor="red", linewidth=2, clip_on=False))
    labels = [f"{gamma:.3g}" for gamma in gammas]
    ax.set_xticks(range(len(gammas)), labels, rotation=45 if is_crowded else 0)
    ax.set_yticks(range(len(Cs)), [f"{C:.4g}" for C in Cs])
    ax.set(xlabel="gamma", ylabel="C")
    if hasattr(search, "epsilons_"):
        ax.set_title(f"epsilon = {search.epsilons_[layer]:.3g}")
    colour_bar = ax.figure.colorbar(image, ax=ax, extend="min")
    colour_bar.set_label(f"mean {metric}", parse_math=False, usetex=False)
    return ax
