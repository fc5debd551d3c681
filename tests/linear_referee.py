"""A linear model's optimality, judged from its public attributes alone.

It judges `LinearSVC` and `LinearSVR` of any library, and shares no code with Margrave. They keep no
dual variables, so the judge is the primal objective, against its value at Clarabel's solution.

Every loss has one form. With θ = (w, b), a row has linear *terms* cₖ − aₖᵀθ, and its slack is the
largest of them and zero. A class against the rest has one term a row, regression has one for each
side of the tube, and Crammer and Singer's problem has one for each other class.
"""

from dataclasses import dataclass

import clarabel
import numpy as np
import scipy.sparse as sp
from oracle import run_clarabel
from referee import UNIT_ROUNDOFF, dense

# The roundings that a term may have beside those of its dot product: the certificate allows 16.
ROUNDINGS = 32


@dataclass(frozen=True)
class Primal:
    """Minimise penalty(scales · θ) + Σᵢ pricesᵢ · slackᵢ, with the slack squared or not."""

    # Each row's first terms, then each row's second, and so on.
    a: sp.csr_array
    c: np.ndarray
    prices: np.ndarray
    # One for a weight, and 1 / intercept_scaling for an intercept.
    scales: np.ndarray
    is_l1: bool
    is_squared: bool
    # The model's own θ.
    fitted: np.ndarray

    def by_row(self, values):
        return values.reshape(-1, len(self.prices)).T

    def pieces(self, theta):
        """Each row's terms and zero, in rising order."""
        terms = self.by_row(self.c - self.a @ theta)
        return np.sort(np.c_[terms, np.zeros(len(terms))])

    def objective(self, theta):
        scaled, slack = self.scales * theta, self.pieces(theta)[:, -1]
        penalty = np.abs(scaled).sum() if self.is_l1 else scaled @ scaled / 2
        return penalty + self.prices @ slack ** (1 + self.is_squared)

    def rounding(self, theta):
        """A bound on each row's error in float64."""
        roundings = np.diff(self.a.indptr) + ROUNDINGS
        errors = UNIT_ROUNDOFF * roundings * (abs(self.a) @ np.abs(theta) + np.abs(self.c))
        return self.by_row(errors).max(axis=1)

    def solution(self):
        """Clarabel's θ, from the variables (θ, slack, bounds on |scales · θ| for an L1 penalty)."""
        # Each feature that occurs is scaled to a largest value of one.
        sizes = dense(abs(self.a).max(axis=0)).ravel()
        used = np.flatnonzero(sizes)
        a, scales = self.a[:, used].multiply(1 / sizes[used]), self.scales[used] / sizes[used]
        count, bounded = len(self.prices), np.flatnonzero(scales * self.is_l1)
        slack, bound = sp.eye(count), sp.eye(len(bounded))
        picked = sp.eye(len(used), format="csr")[bounded]
        blocks = [
            [-a, -sp.vstack([slack] * (len(self.c) // count)), None],
            [None, -slack, None],
            [picked, None, -bound],
            [-picked, None, -bound],
        ]
        sides = np.r_[-self.c, np.zeros(count + 2 * len(bounded))]
        curvature = np.r_[
            scales**2 * (not self.is_l1), 2 * self.prices * self.is_squared, np.zeros(len(bounded))
        ]
        slope = np.r_[np.zeros(len(used)), self.prices * (not self.is_squared), scales[bounded]]
        cones = [clarabel.NonnegativeConeT(len(sides))]
        found = run_clarabel(sp.diags(curvature), slope, sp.bmat(blocks), sides, cones)
        theta = np.zeros(len(sizes))
        theta[used] = np.nan_to_num(found.x[: len(used)]) / sizes[used]
        return theta

    def meets(self, tol):
        """Whether Clarabel's θ beats the model's by no more than a KKT violation of `tol` allows.

        Any θ is a valid witness against a claim, so an inexact one cannot make a verdict unfair.
        """
        ours, theirs = self.fitted, self.solution()
        errors, pieces = self.rounding(ours), self.pieces(ours)
        slack, reach = pieces[:, -1], tol + errors
        # A row adds to the duality gap only by what its terms are off, at most `tol` each.
        if self.is_squared:
            multipliers, gap = 2 * self.prices * (slack + reach), 2 * self.prices @ reach**2
        else:
            is_at_kink = slack - pieces[:, -2] <= reach
            multipliers, gap = self.prices, 2 * self.prices @ (reach * is_at_kink)
        # The slope may be off by `tol` along a free intercept, and along all of an L1 penalty.
        slopes = tol * np.where(self.scales == 0, 1.0, self.scales * self.is_l1)
        rounding = multipliers @ (errors + self.rounding(theirs))
        allowed = gap + slopes @ np.abs(ours - theirs) + rounding
        return self.objective(ours) <= self.objective(theirs) * (1 + 1e-12) + allowed


def primals(model, X, y, sample_weight=None):
    """The problems that a fitted model claims to solve."""
    weights = np.ones(len(y)) if sample_weight is None else np.clip(sample_weight, 0, None)
    X, theta = sp.csr_array(X, dtype=float), np.atleast_2d(dense(model.coef_))
    scales = np.ones(X.shape[1])
    if model.fit_intercept:
        X, theta = sp.hstack([X, np.ones((len(y), 1))], "csr"), np.c_[theta, model.intercept_]
        scales = np.r_[scales, 1 / model.intercept_scaling]
    is_joint = getattr(model, "multi_class", None) == "crammer_singer"
    is_l1 = getattr(model, "penalty", None) == "l1" and not is_joint
    is_squared = model.loss.startswith("squared") and not is_joint

    def primal(terms, factors, theta):
        prices = model.C * weights * factors
        kept = np.flatnonzero(prices > 0)
        a = sp.csr_array(sp.vstack([sp.csr_array(a)[kept] for a, _ in terms]))
        c = np.concatenate([np.broadcast_to(c, len(y))[kept] for _, c in terms])
        all_scales = np.resize(scales, theta.size)
        return Primal(a, c, prices[kept], all_scales, is_l1, is_squared, theta.ravel())

    def signed(signs):
        return X.multiply(signs[:, None])

    if not hasattr(model, "classes_"):
        return [primal([(X, y - model.epsilon), (-X, -y - model.epsilon)], 1.0, theta)]
    labels, count = model.classes_.searchsorted(y), len(model.classes_)
    factors = _class_factors(model, labels, weights)[labels]
    if is_joint:
        others = [(labels + step) % count for step in range(1, count)]
        terms = [
            (sp.hstack([signed(1.0 * (labels == k) - (other == k)) for k in range(count)]), 1.0)
            for other in others
        ]
        # With two classes, `coef_` is the difference of two opposite hyperplanes.
        return [primal(terms, factors, np.r_[-theta, theta] / 2 if count == 2 else theta)]
    if count == 2:
        return [primal([(signed(2.0 * labels - 1), 1.0)], factors, theta)]
    # Against the rest, only the class's own rows get its factor.
    return [
        primal(
            [(signed(2.0 * (labels == k) - 1), 1.0)], np.where(labels == k, factors, 1), theta[k]
        )
        for k in range(count)
    ]


def _class_factors(model, labels, weights):
    if model.class_weight != "balanced":
        return np.array([(model.class_weight or {}).get(label, 1.0) for label in model.classes_])
    masses = np.bincount(labels, weights)
    return masses.sum() / np.count_nonzero(masses) / np.where(masses > 0, masses, masses.sum())


def objectives(model, X, y, sample_weight=None):
    """Each problem's objective at the model's own solution."""
    return np.array([each.objective(each.fitted) for each in primals(model, X, y, sample_weight)])


def meets_tol(model, X, y, sample_weight=None):
    """Whether the model is as near the optimum as its `tol` promises."""
    return all(each.meets(model.tol) for each in primals(model, X, y, sample_weight))


def floor(model, X, y, sample_weight=None):
    """The most that rounding can do to a score."""
    return max(each.rounding(each.fitted).max() for each in primals(model, X, y, sample_weight))
