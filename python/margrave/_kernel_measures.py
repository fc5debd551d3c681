"""A kernel machine's objectives, KKT violation and roles, recomputed from its float64 scores.

Every machine is put in the one form of docs/mathematics.md. Each variable β has a sign s, a target
p and a price c, and the dual is

    minimise ½ βᵀ(K + D)β − pᵀβ   with   0 ≤ sβ ≤ c,   Σβ fixed over each group.

The hinge loss has D = 0. The squared loss has D = 1/c, and no upper bound.
"""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import combinations
from typing import Any

import numpy as np
from numpy.typing import NDArray

from margrave import _margrave
from margrave._diagnosis import PairDiagnosis, margin_roles, region_roles
from margrave._statistics import quantile, standard_deviation
from margrave._types import Floats, Rows

# A row is never told from the border by less than this, however small `tol` is.
_LEAST_TOL = 1e-9


@dataclass(frozen=True)
class _Program:
    """A solution of the program above. Each array has an entry for each variable."""

    beta: Floats
    sign: Floats
    target: Floats
    weights: Floats
    # f(x) at the variable's row, with the intercept.
    scores: Floats
    intercept: float
    C: float
    squared: bool
    # Whether the variables of each sign have a sum of their own, as in the ν machines.
    has_two_groups: bool

    @property
    def squared_norm(self) -> float:
        """‖w‖² = βᵀKβ."""
        return float(self.beta @ (self.scores - self.intercept))

    @property
    def slack(self) -> Floats:
        return np.maximum(self.sign * (self.target - self.scores), 0)

    def measure(self) -> dict[str, Any]:
        """The fields of `PairDiagnosis` that all machines compute alike."""
        present, alpha = self.weights > 0, np.abs(self.beta)
        price = np.where(present, self.C, 0.0) * self.weights
        if (alpha > price * (1 + 1e-9))[~present if self.squared else slice(None)].any():
            raise ValueError("diagnose needs the sample_weight that the model was fitted with")
        ridge = np.divide(1, price, out=np.zeros_like(price), where=present & self.squared)
        norm, cost = self.squared_norm, self.slack**2 / 2 if self.squared else self.slack
        # Σβ is zero except for one class, whose primal has the term −ρνΣw = bΣβ.
        primal = norm / 2 + self.intercept * float(self.beta.sum())
        primal += float(price @ cost) if np.inf > self.C else 0.0
        dual = float(norm / 2 + ridge @ alpha**2 / 2 - self.target @ self.beta)

        descent = self.target - (self.scores - self.intercept) - ridge * self.beta
        may_grow = present & (self.squared | (alpha < price * (1 - 1e-12)))
        rises = np.where(self.sign > 0, may_grow, alpha > 0)
        falls = np.where(self.sign > 0, alpha > 0, may_grow)
        groups = [self.sign > 0, self.sign < 0] if self.has_two_groups else [present]
        violation = max(
            descent[group & rises].max(initial=-np.inf) - descent[group & falls].min(initial=np.inf)
            for group in groups
        )
        return {
            "primal_objective": primal,
            "dual_objective": dual,
            "duality_gap": primal + dual,
            "kkt_violation": max(float(violation), 0.0),
            "margin": norm**-0.5 if norm > 0 else np.inf,
        }


def measure_classifier(
    model: Any, rows: Rows, scores: Floats, labels: NDArray[np.intp], weights: Floats
) -> Iterator[PairDiagnosis]:
    """Each pair of classes. `scores` has a column for each, positive for its earlier class."""
    machine = model._fitted_.machine
    coefficients, owners = model._coefficients()[0], labels[model.support_]
    is_nu = machine["name"] == "NuSVC"
    for index, (first, second) in enumerate(combinations(range(len(model.classes_)), 2)):
        beta = np.zeros(len(labels))
        beta[model.support_] = np.where(
            owners == first, coefficients[second - 1], coefficients[first]
        )
        members = np.flatnonzero((labels == first) | (labels == second))
        sign = np.where(labels[members] == first, 1.0, -1.0)
        C = machine["C"]
        if is_nu:
            C = _equivalent_C(machine["nu"], beta[members], sign, weights[members])
        program = _Program(
            beta=beta[members],
            sign=sign,
            target=sign,
            weights=weights[members],
            scores=scores[members, index],
            intercept=float(model._sign * model.intercept_[index]),
            C=C,
            squared=machine["squared"],
            has_two_groups=is_nu,
        )
        # `tol` bounds a ν-classifier's violation before its scores are multiplied by this C.
        measures, scale = program.measure(), C if is_nu else 1.0
        measures["kkt_violation"] /= scale
        present, radius_squared = members[weights[members] > 0].astype(np.uint32), 0.0
        if present.size:
            kernel = model._fitted_.kernel
            radius_squared = _margrave.enclosing_radius_squared(kernel, rows, present, model.n_jobs)
        yield PairDiagnosis(
            classes=tuple(model.classes_[[first, second]].tolist()),
            rows=members,
            border="margin",
            radius_margin=radius_squared * program.squared_norm / max(present.size, 1),
            slack=program.slack,
            roles=margin_roles(sign * program.scores, max(model.tol, _LEAST_TOL) * max(scale, 1)),
            **measures,
        )


def _equivalent_C(nu: float, beta: Floats, sign: Floats, weights: Floats) -> float:
    """The C of the `SVC` with this ν-solution: each class's Σα is C times its share of νΣw."""
    masses = np.bincount(sign > 0, weights, 2)
    half = min(nu * masses.sum() / 2, masses.min())
    return float(np.abs(beta).sum() / (2 * half)) if beta.any() else 1.0


def measure_regressor(model: Any, scores: Floats, y: Floats, weights: Floats) -> PairDiagnosis:
    machine, errors, beta = model._fitted_.machine, np.abs(y - scores), _beta(model, len(y))
    epsilon, is_nu = machine["epsilon"], machine["name"] == "NuSVR"
    if is_nu:
        # The ε that minimises the primal's νεΣw + Σw·max(0, |error| − ε) leaves ν outside.
        epsilon = quantile(errors, weights, 1 - machine["nu"])
    # Each row has one variable for the top of the tube and one for the bottom.
    program = _Program(
        beta=np.r_[beta.clip(min=0), beta.clip(max=0)],
        sign=np.repeat([1.0, -1.0], len(y)),
        target=np.r_[y - epsilon, y + epsilon],
        weights=np.tile(weights, 2),
        scores=np.tile(scores, 2),
        intercept=float(model.intercept_[0]),
        C=machine["C"],
        squared=machine["squared"],
        has_two_groups=is_nu,
    )
    tol = max(model.tol, _LEAST_TOL) * min(standard_deviation(y, weights) or 1, 1)
    return PairDiagnosis(
        classes=(),
        rows=np.arange(len(y)),
        border="tube",
        slack=np.maximum(errors - epsilon, 0),
        roles=region_roles(errors - epsilon, tol),
        **program.measure(),
    )


def measure_one_class(model: Any, scores: Floats, weights: Floats) -> PairDiagnosis:
    count = len(scores)
    program = _Program(
        beta=_beta(model, count),
        sign=np.ones(count),
        target=np.zeros(count),
        weights=weights,
        scores=scores,
        intercept=float(model.intercept_[0]),
        C=1.0,
        squared=False,
        has_two_groups=False,
    )
    measures = program.measure()
    measures["margin"] *= abs(program.intercept)
    tol = max(model.tol, _LEAST_TOL) * min(program.beta.sum(), 1)
    return PairDiagnosis(
        classes=(),
        rows=np.arange(count),
        border="boundary",
        slack=program.slack,
        roles=region_roles(-scores, tol),
        **measures,
    )


def _beta(model: Any, count: int) -> Floats:
    """Each row's coefficient, in a model without classes."""
    beta = np.zeros(count)
    beta[model.support_] = model._coefficients()[0][0]
    return beta
