"""The primal problems of `LinearSVC` and `LinearSVR`, rebuilt from public attributes alone.

With f = Xw + b and the intercept's scaling s, each problem is

    minimise penalty(w, b/s) + C Σᵢ weightᵢ · slackᵢ   (or slackᵢ² for a squared loss)

where the penalty is ½‖·‖² or ‖·‖₁. So s = ∞ leaves the intercept unpenalised.
"""

from dataclasses import dataclass
from typing import Any

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from scipy.optimize import minimize
from sklearn.base import is_classifier

from margrave._diagnosis import PairDiagnosis, margin_roles, region_roles
from margrave._inputs import dense
from margrave._statistics import standard_deviation
from margrave._types import Floats

# A row counts as on the margin or the tube within this distance, in units of the targets' spread.
# The model's own `tol` will not do, since in scikit-learn it bounds no row's score.
ROLE_TOL = 1e-3


def is_joint(model: Any) -> bool:
    """Whether the model solves Crammer and Singer's one problem for all classes."""
    return getattr(model, "multi_class", None) == "crammer_singer"


def _hyperplanes(model: Any) -> tuple[Floats, Floats]:
    """w and b, with a line for each column of scores."""
    w = np.atleast_2d(dense(model.coef_))
    return w, np.broadcast_to(model.intercept_, len(w)).astype(float)


@dataclass(frozen=True)
class Problem:
    """One primal problem and its solution. Only a joint problem has several hyperplanes."""

    model: Any
    classes: tuple[Any, ...]
    w: Floats
    b: Floats
    # ±1 against the rest, the class's index in a joint problem, or the value in regression.
    targets: NDArray[Any]
    weights: Floats

    def excess(self, scores: Floats) -> Floats:
        """How far each row falls short of the margin, or lies outside the tube."""
        if not self.classes:
            return np.abs(self.targets - scores[:, 0]) - self.model.epsilon
        if not is_joint(self.model):
            return 1 - self.targets * scores[:, 0]
        is_own = self.targets[:, None] == np.arange(scores.shape[1])
        return 1 - scores[is_own] + np.where(is_own, -np.inf, scores).max(axis=1)

    def penalty(self, values: Floats) -> float:
        # A joint problem ignores the parameters `penalty` and `loss`.
        is_l1 = getattr(self.model, "penalty", "l2") == "l1" and not is_joint(self.model)
        return float(np.abs(values).sum() if is_l1 else (values**2).sum() / 2)

    def objective(self, w: Floats, b: Floats, scores: Floats, scaling: float) -> float:
        is_squared = self.model.loss.startswith("squared") and not is_joint(self.model)
        loss = self.weights @ self.excess(scores).clip(min=0) ** (2 if is_squared else 1)
        return self.penalty(w) + self.penalty(b / scaling) + float(self.model.C * loss)

    @property
    def scaling(self) -> float:
        return self.model.intercept_scaling if self.model.fit_intercept else np.inf

    def measure(self, X: Any) -> PairDiagnosis:
        scores = X @ self.w.T + self.b
        excess = self.excess(scores)
        if self.classes:
            roles = margin_roles(1 - excess, ROLE_TOL)
        else:
            roles = region_roles(excess, ROLE_TOL * standard_deviation(self.targets, self.weights))
        # A joint problem's margin is the narrowest between any two of its classes.
        normals = [self.w] if len(self.w) == 1 else (self.w - line for line in self.w)
        norm = max(float(np.linalg.norm(each, axis=1).max()) for each in normals)
        return PairDiagnosis(
            classes=self.classes,
            rows=np.arange(len(excess)),
            border="margin" if self.classes else "tube",
            primal_objective=self.objective(self.w, self.b, scores, self.scaling),
            margin=1 / norm if norm > 0 else np.inf,
            slack=excess.clip(min=0),
            roles=roles,
        )

    def intercept_bias(self, X: Any) -> float:
        """The share of the objective that a free intercept would save, estimated from below.

        In coordinates centred on the features' mean μ, the penalty on b pulls in two directions:
        it shifts all scores, and it tilts w along μ. This minimises over that plane, once with the
        penalty and once without, so that an unconverged fit does not count as biased.
        """
        if self.scaling == np.inf:
            return 0.0
        shares = self.weights / self.weights.sum()
        mean = shares @ X
        variance = (shares @ (X.power(2) if sp.issparse(X) else X**2) - mean**2).clip(min=0)
        # Dividing by the objective's rough curvature in each feature makes the tilt a Newton step.
        tilt = mean / (variance + 1 / (self.model.C * self.weights.sum()))
        tilt /= np.abs(X @ tilt - mean @ tilt).max() or 1.0
        tilted_scores, scores = X @ tilt - mean @ tilt, X @ self.w.T + self.b
        # Each hyperplane of a joint problem is pulled in proportion to its own intercept.
        pull = self.b / (np.abs(self.b).max() or 1.0) if len(self.b) > 1 else np.ones(1)

        def moved(step: Floats, scaling: float) -> float:
            shift, turn = step
            w, b = (
                self.w + turn * np.outer(pull, tilt),
                self.b + (shift - turn * mean @ tilt) * pull,
            )
            return self.objective(
                w, b, scores + np.outer(shift + turn * tilted_scores, pull), scaling
            )

        start, options = np.zeros(2), {"xtol": 1e-2, "ftol": 1e-3}
        free, penalised = (
            moved(start, scaling)
            - minimize(moved, start, (scaling,), "Powell", options=options).fun
            for scaling in (np.inf, self.scaling)
        )
        return float(free - penalised) / (moved(start, np.inf) or 1.0)


def linear_problems(model: Any, targets: NDArray[Any], weights: Floats) -> list[Problem]:
    """The model's problems. A classifier's `targets` are places in `classes_`."""
    w, b = _hyperplanes(model)
    if not is_classifier(model):
        return [Problem(model, (), w, b, targets, weights)]
    classes, factors = model.classes_.tolist(), _class_factors(model, targets, weights)[targets]
    if is_joint(model):
        if len(classes) == 2:
            # `coef_` is then the difference of the two hyperplanes, which are opposite.
            w, b = np.r_[-w, w] / 2, np.r_[-b, b] / 2
        return [Problem(model, tuple(classes), w, b, targets, weights * factors)]
    if len(classes) == 2:
        return [Problem(model, tuple(classes), w, b, 2.0 * targets - 1, weights * factors)]
    # Against the rest, only the class's own rows get its factor.
    return [
        Problem(
            model,
            (label,),
            w[[index]],
            b[[index]],
            np.where(targets == index, 1.0, -1.0),
            weights * np.where(targets == index, factors, 1.0),
        )
        for index, label in enumerate(classes)
    ]


def _class_factors(model: Any, labels: NDArray[np.intp], weights: Floats) -> Floats:
    if model.class_weight == "balanced":
        masses = np.bincount(labels, weights, len(model.classes_))
        return masses.sum() / (np.count_nonzero(masses) * np.where(masses > 0, masses, np.inf))
    return np.array([(model.class_weight or {}).get(label, 1.0) for label in model.classes_])
