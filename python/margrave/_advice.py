"""The faults that leave a model poor without any error, each with its remedy."""

from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray

from margrave._diagnosis import PairDiagnosis, short
from margrave._inputs import dense, take_rows
from margrave._kernels import kernel_matrix
from margrave._statistics import standard_deviation
from margrave._types import PRECOMPUTED, Floats, KernelSpec, Rows

# The rows on which the features and the kernel are judged.
_SAMPLE_ROWS = 500
# Features whose ranges differ by more than this factor count as unscaled.
_SCALE_RATIO = 100.0
# A kernel whose values, as cosines, stay this near to one or to zero tells rows apart badly.
_NEARLY = 0.01
# The usual ranges of C and epsilon, in standard deviations of the target.
_USUAL_C, _USUAL_EPSILON = (0.1, 1e4), (1e-4, 0.5)
# A regressor whose predictions have less than this share of the target's spread is too flat.
_FLAT = 0.5
# A penalised intercept counts as a bias if it costs more than this share of the objective.
_BIASED = 0.03
# A ν-classifier has lost its margin if more than a share ν of the rows have this much slack, and
# the duality gap is this share of the objective. Unequal weights alone could cause the first.
_VANISHED = 0.03


def on_features(kernel: KernelSpec | None, rows: Rows, weights: Floats) -> Iterator[str]:
    """Unscaled features, and a kernel that is too wide or too narrow. None is a linear model."""
    chosen = np.random.default_rng(0).permutation(np.flatnonzero(weights))[:_SAMPLE_ROWS]
    sample = take_rows(rows, chosen)
    if kernel == PRECOMPUTED:
        yield from _on_kernel(dense(sample[:, chosen]), "the kernel's scale")
        return
    # Ranges, unlike deviations, do not mistake a rare indicator for a small scale.
    ranges = dense(sample.max(axis=0) - sample.min(axis=0)).ravel()
    ranges = ranges[ranges > 0]
    if (
        not sp.issparse(sample)
        and ranges.size
        and ranges.max() > _SCALE_RATIO * np.quantile(ranges, 0.25)
    ):
        yield (
            f"The features need standardising: their ranges run from {ranges.min():.3g} to "
            f"{ranges.max():.3g}, so the widest drown the rest. Put a StandardScaler first."
        )
    if kernel is not None and kernel[0] != "linear":
        name, gamma, coef0, degree = kernel
        K = kernel_matrix(sample, kernel=name, gamma=gamma, coef0=coef0, degree=degree)
        yield from _on_kernel(dense(K), f"gamma={gamma:.3g}")


def _on_kernel(K: Floats, subject: str) -> Iterator[str]:
    if len(K) < 3:
        return
    scale = np.sqrt(np.abs(K.diagonal()).clip(min=1e-150))
    cosines = K / np.outer(scale, scale)
    np.fill_diagonal(cosines, np.nan)
    if np.subtract(*np.nanquantile(cosines, [0.99, 0.01])) < _NEARLY < abs(np.nanmedian(cosines)):
        yield f"The kernel is nearly constant, so all rows look alike: {subject} is too small."
    elif np.median(np.nanmax(np.abs(cosines), axis=1)) < _NEARLY:
        yield f"The kernel is nearly the identity, so rows are memorised: {subject} is too large."


def on_one_prediction(
    model: Any, labels: NDArray[np.intp], predicted: NDArray[np.intp], weights: Floats
) -> Iterator[str]:
    """A classifier that gives all rows the same class."""
    winners, masses = np.unique(predicted[weights > 0]), np.bincount(labels, weights)
    if len(winners) > 1:
        return
    share = weights[labels == winners[0]].sum() / weights.sum()
    label = short(model.classes_.tolist()[winners[0]])
    kind = "the majority class" if share >= masses.max() / masses.sum() - 1e-9 else "the class"
    remedy = "Raise C" if hasattr(model, "C") else "Change nu"
    remedy += ', or set class_weight="balanced"' if model.class_weight is None else ""
    yield (
        f"The model predicts only {kind}, {label}, so its accuracy of {share:.1%} is just that "
        f"class's share. {remedy}, and judge it by balanced accuracy."
    )


def on_target_scale(model: Any, y: Floats, predicted: Floats, weights: Floats) -> Iterator[str]:
    """A regressor's C or epsilon that is far from the target's scale."""
    spread = standard_deviation(y, weights)
    if spread == 0:
        return
    scale = f"the target, whose standard deviation is {spread:.3g}"
    # The weights multiply C. With the squared loss, C does not have the target's unit.
    C, epsilon = model.C * weights[weights > 0].mean(), getattr(model, "epsilon", 0)
    if not getattr(model, "loss", "").startswith("squared"):
        remedy = f"Try C={spread * model.C / C:.2g}, or standardise y."
        if _USUAL_C[0] * spread > C and standard_deviation(predicted, weights) < _FLAT * spread:
            yield f"C={model.C:.3g} is too small for {scale}: the model is too flat. {remedy}"
        elif _USUAL_C[1] * spread < C < np.inf:
            yield f"C={model.C:.3g} is very large for {scale}: the model may fit noise. {remedy}"
    remedy = f"Try epsilon={spread / 10:.2g}, or standardise y."
    if epsilon > _USUAL_EPSILON[1] * spread:
        yield f"epsilon={epsilon:.3g} is too large for {scale}: the tube hides the signal. {remedy}"
    elif 0 < epsilon < _USUAL_EPSILON[0] * spread and hasattr(model, "support_"):
        yield (
            f"epsilon={epsilon:.3g} is tiny for {scale}: nearly all rows become support vectors, "
            f"which slows prediction. {remedy}"
        )


def on_intercept(model: Any, bias: float) -> Iterator[str]:
    """A linear model that pays for its intercept. `bias` is the share of the objective at stake."""
    if bias > _BIASED:
        yield (
            f"The penalty on the intercept biases the model: without it, the objective would be at "
            f"least {bias:.0%} lower. Centre the features"
            f"{'' if hasattr(model, 'classes_') else ' and y'}, or raise "
            f"intercept_scaling={model.intercept_scaling:g}; in Margrave, inf removes the penalty."
        )


def on_nu_margin(model: Any, pairs: Sequence[PairDiagnosis]) -> Iterator[str]:
    """A ν-classifier whose classes overlap by more than ν allows."""
    vanished = sum(
        np.mean(pair.slack > _VANISHED) > model.nu
        and pair.duality_gap > _VANISHED * pair.primal_objective
        for pair in pairs
    )
    if vanished and model.fit_status_ == 0:
        where = f" in {vanished} of {len(pairs)} pairs" if len(pairs) > 1 else ""
        yield (
            f"The margin has vanished{where}: the classes overlap by more than nu={model.nu:g} "
            "allows, so the scores are mostly noise. Raise nu, or use a more flexible kernel."
        )
