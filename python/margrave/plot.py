"""Pictures of models, solves and searches. Needs matplotlib: the `plot` extra."""

from collections.abc import Mapping
from itertools import combinations
from typing import Any

import numpy as np
from sklearn.utils.validation import check_is_fitted

from margrave._classifiers import BaseSVC
from margrave._diagnostics import INSIDE, MISCLASSIFIED, ON_MARGIN, class_indices, roles_of
from margrave._dual import DualResult
from margrave._inputs import as_rows, dense, take_rows
from margrave._parameters import check, one_of

try:
    import matplotlib.pyplot as plt
    from matplotlib.axes import Axes
    from matplotlib.colors import ListedColormap
    from matplotlib.patches import Rectangle
except ImportError as error:
    raise ImportError("margrave.plot needs matplotlib: install Margrave's `plot` extra") from error

__all__ = ["convergence", "decision_regions", "search_heatmap"]

_SUPPORT_MARKS = {
    ON_MARGIN: ("o", "on the margin"),
    INSIDE: ("s", "inside the margin"),
    MISCLASSIFIED: ("X", "misclassified"),
}


def _axes(ax: Axes | None) -> Axes:
    return plt.subplots(layout="constrained")[1] if ax is None else ax


def _legend(ax: Axes, handles: list[Any], labels: list[Any]) -> None:
    """A legend under the axes, with the user's text as it is: underscores and dollars too."""
    below: dict[str, Any] = {
        "loc": "upper center",
        "bbox_to_anchor": (0.5, -0.17),
        "ncols": 2 if len(handles) < 4 else 3,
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
    model : SVC or NuSVC
        The fitted model.
    X, y
        What it was fitted on.
    ax : Axes, default=None
        Where to draw. None makes a new figure.
    resolution : int, default=300
        The points of the grid along each axis.

    Returns
    -------
    Axes
    """
    if not isinstance(model, BaseSVC):
        raise TypeError(f"decision_regions takes an SVC or a NuSVC; got {type(model).__name__}")
    labels, rows = class_indices(model, y), as_rows(X)
    if rows.shape != (model.shape_fit_[0], 2) or len(labels) != rows.shape[0]:
        raise ValueError(
            f"decision_regions needs the training rows, of two features; got shape {rows.shape}"
        )
    points = dense(take_rows(rows, np.arange(len(labels))))
    padding = 0.08 * np.where(np.ptp(points, axis=0) > 0, np.ptp(points, axis=0), 1)
    across, up = np.linspace(
        points.min(axis=0) - padding, points.max(axis=0) + padding, resolution
    ).T
    grid = np.stack(np.meshgrid(across, up), axis=-1).reshape(-1, 2)
    # The grid has no feature names, and needs none.
    unnamed = model._draft(fitted=True)
    names = unnamed.__dict__.pop("feature_names_in_", ["feature 0", "feature 1"])
    winners = class_indices(model, unnamed.predict(grid)).reshape(resolution, resolution)
    grid_scores, scores = unnamed._scores(grid), unnamed._scores(points)

    ax, count = _axes(ax), len(model.classes_)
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
        winners,
        extent=(across[0], across[-1], up[0], up[-1]),
        origin="lower",
        aspect="auto",
        interpolation="nearest",
        **shading,
    )
    margins = np.full(len(labels), np.inf)
    for index, (first, second) in enumerate(combinations(range(count), 2)):
        # A pair's lines are drawn only where one of its classes wins.
        surface = np.ma.array(
            grid_scores[:, index].reshape(winners.shape), mask=~np.isin(winners, (first, second))
        )
        if surface.count():
            ax.contour(
                across,
                up,
                surface,
                [-1, 0, 1],
                colors="0.2",
                linestyles=["--", "-", "--"],
                linewidths=[0.7, 1.2, 0.7],
            )
        for label, sign in ((first, 1), (second, -1)):
            margins = np.where(
                labels == label, np.minimum(margins, sign * scores[:, index]), margins
            )

    handles = [
        ax.scatter(
            points[labels == label, 0],
            points[labels == label, 1],
            s=12,
            color=colours[label],
            linewidths=0,
        )
        for label in range(count)
    ]
    entries = model.classes_.tolist()
    # The squared loss and the ν form put support vectors near the margin rather than on it.
    roles = roles_of(np.minimum(margins[model.support_], 1), model.tol)
    for role, (marker, entry) in _SUPPORT_MARKS.items():
        marked = points[model.support_[roles == role]]
        if len(marked):
            handles.append(
                ax.scatter(
                    marked[:, 0],
                    marked[:, 1],
                    s=55,
                    marker=marker,
                    facecolors="none",
                    edgecolors="0.1",
                    linewidths=0.7,
                )
            )
            entries.append(entry)
    _legend(ax, handles, entries)
    ax.set_xlabel(str(names[0]), parse_math=False, usetex=False)
    ax.set_ylabel(str(names[1]), parse_math=False, usetex=False)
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


def search_heatmap(search: Any, *, ax: Axes | None = None) -> Axes:
    """Draws a search's mean scores over C and gamma, and frames the best.

    Parameters
    ----------
    search : SVCCV or SVRCV
        The fitted search. For `SVRCV`, each cell shows its best epsilon.
    ax : Axes, default=None
        Where to draw. None makes a new figure.

    Returns
    -------
    Axes
    """
    check_is_fitted(search, "Cs_")
    Cs, gammas = search.Cs_, search.gammas_
    scores = np.fmax.reduce(
        search.cv_results_["mean_test_score"].reshape(len(Cs), -1, len(gammas)), axis=1
    )
    ax = _axes(ax)
    # The colours go to the better cells, which are the ones to tell apart.
    lowest, highest = np.nanquantile(scores, [0.2, 1])
    image = ax.imshow(scores, origin="lower", aspect="auto", vmin=lowest)
    for (row, column), score in np.ndenumerate(scores):
        colour = "black" if score > 0.4 * lowest + 0.6 * highest else "white"
        ax.text(
            column, row, f"{score:.4g}", ha="center", va="center", color=colour, fontsize="small"
        )
    row, column = (
        search.best_index_ * len(Cs) // len(search.cv_results_["params"]),
        search.best_index_ % len(gammas),
    )
    ax.add_patch(
        Rectangle((column - 0.5, row - 0.5), 1, 1, fill=False, edgecolor="red", linewidth=2)
    )
    ax.set_xticks(range(len(gammas)), [f"{gamma:.3g}" for gamma in gammas])
    ax.set_yticks(range(len(Cs)), [f"{C:.3g}" for C in Cs])
    ax.set(xlabel="gamma", ylabel="C")
    ax.figure.colorbar(image, ax=ax, label="mean score", extend="min")
    return ax
