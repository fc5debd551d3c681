"""An independent look at a fitted classifier: optimality, margin, and what the data ask for."""

from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from sklearn.utils import column_or_1d
from sklearn.utils.validation import check_is_fitted

from margrave import _margrave
from margrave._callable_kernel import call_kernel
from margrave._classifiers import BaseSVC
from margrave._inputs import as_rows, as_weights, dense, take_rows
from margrave._kernels import kernel_matrix
from margrave._types import PRECOMPUTED, Floats, Rows

ROLES = OUTSIDE, ON_MARGIN, INSIDE, MISCLASSIFIED = "outside", "on", "inside", "misclassified"

_SAMPLE_ROWS = 500
# Features whose ranges differ by more than this factor count as unscaled.
_SCALE_RATIO = 100.0
# A kernel whose values, as cosines, stay this near to one or to zero tells rows apart badly.
_NEARLY = 0.01


@dataclass(frozen=True)
class PairDiagnosis:
    """One pair of classes. For `NuSVC`, the objectives are those of the equivalent `SVC`.

    Attributes
    ----------
    classes : tuple
        The two labels.
    rows : ndarray of int
        The rows of those classes, to which `slack` and `roles` refer.
    primal_objective : float
        ½‖w‖² plus the price of the slack.
    dual_objective : float
        The dual as minimised: the negative of the primal at the optimum.
    duality_gap : float
        Their sum, which bounds how far either is from its optimum.
    kkt_violation : float
        The maximal violating pair's gap, on the scale of `tol`.
    margin : float
        1/‖w‖ in feature space.
    radius_margin : float
        R²‖w‖²/n, where R is the radius of the smallest ball around the rows in feature space.
        For a hard margin, the expected error is at most of this order.
    slack : ndarray of float
        max(0, 1 - y f(x)) for each row.
    roles : ndarray of str
        For each row: "outside" the margin, "on" it within `tol`, "inside" it, or "misclassified".
    """

    classes: tuple[Any, Any]
    rows: NDArray[np.intp]
    primal_objective: float
    dual_objective: float
    duality_gap: float
    kkt_violation: float
    margin: float
    radius_margin: float
    slack: Floats
    roles: NDArray[np.str_]

    def __str__(self) -> str:
        outside, on, inside, wrong = (np.count_nonzero(self.roles == role) for role in ROLES)
        return (
            f"{self.classes[0]!r} against {self.classes[1]!r}\n"
            f"  objective      primal {self.primal_objective:.8g}, dual {self.dual_objective:.8g}\n"
            f"  duality gap    {self.duality_gap:.3g}\n"
            f"  KKT violation  {self.kkt_violation:.3g}\n"
            f"  margin         {self.margin:.4g}\n"
            f"  R^2 |w|^2 / n  {self.radius_margin:.4g}\n"
            f"  rows           {outside} outside the margin, {on} on it, {inside} inside it, "
            f"{wrong} misclassified"
        )


def _per_pair(name: str) -> Any:
    def get(report: "Diagnosis") -> Any:
        values = [getattr(pair, name) for pair in report.pairs]
        if len(values) == 1:
            return values[0]
        return np.array(values) if isinstance(values[0], float) else values

    return property(get, doc=f"`PairDiagnosis.{name}`; with several pairs, one for each.")


@dataclass(frozen=True, repr=False)
class Diagnosis:
    """The report of `diagnose`. Print it, or read its fields.

    It also has each measure of `PairDiagnosis`: the value itself for two classes, and one for
    each pair for more.

    Attributes
    ----------
    pairs : tuple of PairDiagnosis
        In the order of `intercept_`.
    advice : tuple of str
        What to change about the features or gamma, if anything.
    """

    pairs: tuple[PairDiagnosis, ...]
    advice: tuple[str, ...]

    primal_objective = _per_pair("primal_objective")
    dual_objective = _per_pair("dual_objective")
    duality_gap = _per_pair("duality_gap")
    kkt_violation = _per_pair("kkt_violation")
    margin = _per_pair("margin")
    radius_margin = _per_pair("radius_margin")
    slack = _per_pair("slack")
    roles = _per_pair("roles")

    def __repr__(self) -> str:
        return "\n".join([*map(str, self.pairs), *self.advice])


def diagnose(model: Any, X: Any, y: Any, sample_weight: Any = None) -> Diagnosis:
    """Checks a fitted classifier against its training data, from its float64 scores.

    Parameters
    ----------
    model : SVC or NuSVC
        The fitted model.
    X, y, sample_weight
        What it was fitted on.

    Returns
    -------
    Diagnosis

    Examples
    --------
    >>> from margrave import SVC, diagnose
    >>> X, y = [[-3.0], [-1.0], [1.0], [3.0]], [0, 0, 1, 1]
    >>> report = diagnose(SVC(kernel="linear").fit(X, y), X, y)
    >>> round(report.margin, 6), report.roles.tolist()
    (1.0, ['outside', 'on', 'on', 'outside'])
    """
    if not isinstance(model, BaseSVC):
        raise TypeError(f"diagnose takes a Margrave SVC or NuSVC; got {type(model).__name__}")
    scores = model._scores(X)
    labels = class_indices(model, y)
    given = model._require_fit().callable_kernel
    rows = as_rows(X) if given is None else call_kernel(given.function, X, X)
    _check_training_data(model, rows, labels)
    weights = as_weights(sample_weight, len(labels)) * model.class_weight_.clip(min=0)[labels]
    coefficients, owners = model._coefficients()[0], labels[model.support_]
    pairs = []
    for index, (first, second) in enumerate(combinations(range(len(model.classes_)), 2)):
        beta = np.zeros(len(labels))
        beta[model.support_] = np.where(
            owners == first, coefficients[second - 1], coefficients[first]
        )
        members = np.flatnonzero((labels == first) | (labels == second))
        sign = np.where(labels[members] == first, 1.0, -1.0)
        pair = _Pair(members, sign, beta[members], scores[members, index], weights[members])
        pairs.append(pair.diagnose(model, rows, index, (first, second)))
    return Diagnosis(tuple(pairs), tuple(_advise(model, rows, np.flatnonzero(weights))))


def class_indices(model: Any, y: Any) -> NDArray[np.intp]:
    """Each label's place in `classes_`."""
    check_is_fitted(model)
    y = column_or_1d(y)
    if not np.isin(y, model.classes_).all():
        raise ValueError("y has labels that the model was not fitted on")
    return model.classes_.searchsorted(y)


def roles_of(margins: Floats, tol: float) -> NDArray[np.str_]:
    """The role of each row, from y f(x)."""
    cases = [margins > 1 + tol, margins >= 1 - tol, margins > 0]
    return np.select(cases, ROLES[:3], MISCLASSIFIED)


def _check_training_data(model: Any, rows: Rows, labels: NDArray[np.intp]) -> None:
    same = len(labels) == rows.shape[0] == model.shape_fit_[0]
    owners = np.arange(len(model.classes_)).repeat(model.n_support_)
    same = same and np.array_equal(labels[model.support_], owners)
    if not (same and model._has_support_in(rows)):
        raise ValueError(
            "diagnose needs the rows and labels that the model was fitted on, in order"
        )


@dataclass(frozen=True)
class _Pair:
    members: NDArray[np.intp]
    sign: Floats
    beta: Floats
    scores: Floats
    weights: Floats

    def diagnose(self, model: Any, rows: Rows, index: int, pair: tuple[int, int]) -> PairDiagnosis:
        spec: Any = model._fitted_.machine
        machine, C, nu, squared = (spec[key] for key in ("name", "C", "nu", "squared"))
        present, alpha = self.weights > 0, np.abs(self.beta)
        if machine == "NuSVC":
            masses = np.bincount(self.sign > 0, self.weights, 2)
            half = float(np.minimum(nu * masses.sum() / 2, masses.min()))
            C = alpha.sum() / (2 * half) if alpha.any() else 1.0
        price = np.where(present, C, 0.0) * self.weights
        if (alpha > price * (1 + 1e-9))[~present if squared else slice(None)].any():
            raise ValueError("diagnose needs the sample_weight that the model was fitted with")
        expansion = self.scores - model._sign * model.intercept_[index]
        slack = np.maximum(1 - self.sign * self.scores, 0)
        ridge = np.divide(1, price, out=np.zeros_like(price), where=present & squared)
        squared_norm = float(self.beta @ expansion)
        cost = slack**2 / 2 if squared else slack
        primal = squared_norm / 2 + (float(price @ cost) if np.inf > C else 0.0)
        dual = float(squared_norm / 2 + ridge @ alpha**2 / 2 - alpha.sum())

        gradient = self.sign - expansion - ridge * self.beta
        may_grow, may_shrink = present & (squared | (alpha < price * (1 - 1e-12))), alpha > 0
        rises = np.where(self.sign > 0, may_grow, may_shrink)
        falls = np.where(self.sign > 0, may_shrink, may_grow)
        groups = [self.sign > 0, self.sign < 0] if machine == "NuSVC" else [present]
        gap = max(
            gradient[group & rises].max(initial=-np.inf)
            - gradient[group & falls].min(initial=np.inf)
            for group in groups
        )
        radius = 0.0
        if present.any():
            chosen = self.members[present].astype(np.uint32)
            radius = _margrave.enclosing_radius_squared(
                model._fitted_.kernel, rows, chosen, model.n_jobs
            )
        return PairDiagnosis(
            classes=tuple(model.classes_[list(pair)].tolist()),
            rows=self.members,
            primal_objective=primal,
            dual_objective=dual,
            duality_gap=primal + dual,
            kkt_violation=max(float(gap), 0.0) / (C if machine == "NuSVC" else 1.0),
            margin=squared_norm**-0.5 if squared_norm > 0 else np.inf,
            radius_margin=radius * squared_norm / max(int(present.sum()), 1),
            slack=slack,
            roles=roles_of(
                self.sign * self.scores,
                max(model.tol, 1e-9) * (float(np.maximum(C, 1.0)) if machine == "NuSVC" else 1.0),
            ),
        )


def _advise(model: Any, rows: Rows, present: NDArray[np.intp]) -> list[str]:
    chosen = np.random.default_rng(0).permutation(present)[:_SAMPLE_ROWS]
    name, gamma, coef0, degree = model._fitted_.kernel
    if model._fitted_.kernel == PRECOMPUTED:
        return _advise_kernel(dense(rows)[np.ix_(chosen, chosen)], "the kernel's scale")
    sample, advice = take_rows(rows, chosen), []
    # Ranges, unlike deviations, do not mistake a rare indicator for a small scale.
    ranges = dense(sample.max(axis=0) - sample.min(axis=0)).ravel()
    ranges = ranges[ranges > 0]
    if (
        not sp.issparse(sample)
        and ranges.size
        and ranges.max() > _SCALE_RATIO * np.quantile(ranges, 0.25)
    ):
        advice.append(
            f"The features need standardising: their ranges run from {ranges.min():.3g} to "
            f"{ranges.max():.3g}, so the widest drown the rest. Put a StandardScaler first."
        )
    if name != "linear":
        options = {"kernel": name, "gamma": gamma, "coef0": coef0, "degree": degree}
        advice += _advise_kernel(dense(kernel_matrix(sample, **options)), f"gamma={gamma:.3g}")
    return advice


def _advise_kernel(K: Floats, subject: str) -> list[str]:
    scale = np.sqrt(np.abs(K.diagonal()).clip(min=1e-150))
    cosines = K / np.outer(scale, scale)
    np.fill_diagonal(cosines, np.nan)
    if len(K) < 3:
        return []
    if np.subtract(*np.nanquantile(cosines, [0.99, 0.01])) < _NEARLY < abs(np.nanmedian(cosines)):
        return [f"The kernel is nearly constant, so all rows look alike: {subject} is too small."]
    if np.median(np.nanmax(np.abs(cosines), axis=1)) < _NEARLY:
        return [
            f"The kernel is nearly the identity, so rows are memorised: {subject} is too large."
        ]
    return []
