"""A model's optimality, recomputed in plain NumPy float64 from its public attributes."""

from dataclasses import dataclass
from itertools import combinations

import numpy as np
import scipy.sparse as sp
from scipy.spatial.distance import cdist

# A coefficient this near its bound, relatively, is on it. NuSVC's were divided by the margin.
ON_BOUND = 1e-12


@dataclass
class Verdict:
    violation: float
    # What rounding the coefficients alone can do to a gradient.
    floor: float


def dense(matrix):
    return np.asarray(matrix.toarray() if sp.issparse(matrix) else matrix, dtype=float)


def kernel(model, X, Z, training=None, weights=None):
    """The model's kernel between X and Z, by its definition."""
    X, Z = dense(X), dense(Z)
    gamma = model.gamma
    if gamma == "auto":
        gamma = 1 / X.shape[1]
    elif gamma == "scale":
        training = X if training is None else dense(training)
        weights = np.ones(len(training)) if weights is None else weights
        mean = np.average(training.mean(axis=1), weights=weights)
        variance = np.average(((training - mean) ** 2).mean(axis=1), weights=weights)
        gamma = 1 / (X.shape[1] * variance) if variance else 1.0
    if model.kernel == "rbf":
        return np.exp(-gamma * cdist(X, Z, "sqeuclidean"))
    products = X @ Z.T
    if model.kernel == "poly":
        return (gamma * products + model.coef0) ** model.degree
    return np.tanh(gamma * products + model.coef0) if model.kernel == "sigmoid" else products


def judge(model, X, y=None, sample_weight=None):
    """The worst gap of any pair, intercept included; infinite if the point is infeasible."""
    count = X.shape[0]
    weights = np.ones(count) if sample_weight is None else np.clip(sample_weight, 0, None)
    if model.kernel == "precomputed":
        K = X[:, model.support_]
    else:
        K = kernel(model, X, X[model.support_], weights=weights)
    if hasattr(model, "classes_"):
        verdicts = list(_judge_pairs(model, K, y, weights))
        return Verdict(max(v.violation for v in verdicts), max(v.floor for v in verdicts))
    coef, beta = dense(model.dual_coef_)[0], np.zeros(count)
    beta[model.support_] = coef
    fitted, intercept = K @ coef, model.intercept_[0]
    floor = 2.0**-53 * (np.abs(K) @ np.abs(coef))[weights > 0].max()
    if type(model).__name__ == "OneClassSVM":
        total = model.nu * weights.sum()
        return Verdict(_gap(beta, -fitted, 0, weights, total, intercept), floor)
    score, cap = y - fitted, np.where(weights > 0, model.C, 0) * weights
    above, below = beta.clip(min=0), beta.clip(max=0)
    if type(model).__name__ == "NuSVR":
        half = model.C * model.nu * weights.sum() / 2
        # With a tube of width zero the two sums are slack, and the problem is an SVR's.
        if above.sum() < half * (1 - 1e-9):
            return Verdict(_gap(beta, score, -cap, cap, 0, intercept) / 2, floor)
        gaps = _gap(above, score, 0, cap, half), _gap(below, score, -cap, 0, -half)
        return Verdict(max(gaps), floor)
    ridge, cap = _ridge_and_cap(model, cap)
    scores = score - model.epsilon - ridge * above, score + model.epsilon - ridge * below
    both, zeros = np.r_[above, below], np.zeros(count)
    gap = _gap(both, np.concatenate(scores), np.r_[zeros, -cap], np.r_[cap, zeros], 0, intercept)
    return Verdict(gap, floor)


def _judge_pairs(model, K, y, weights):
    labels, coef = model.classes_.searchsorted(y), dense(model.dual_coef_)
    weights, owner = weights * model.class_weight_[labels], labels[model.support_]
    flip = -1 if len(model.classes_) == 2 else 1
    for index, (i, j) in enumerate(combinations(range(len(model.classes_)), 2)):
        line = coef[j - 1] * (owner == i) + coef[i] * (owner == j)
        rows = np.isin(labels, (i, j)) & (weights > 0)
        if len(set(labels[rows])) < 2:
            continue
        beta = np.zeros(len(labels))
        beta[model.support_] = line
        beta, w, intercept = beta[rows], weights[rows], model.intercept_[index]
        sign = flip * np.where(labels[rows] == i, 1.0, -1.0)
        score, floor = sign - K[rows] @ line, 2.0**-53 * (np.abs(K[rows]) @ np.abs(line)).max()
        if type(model).__name__ == "NuSVC":
            half = model.nu * w.sum() / 2
            margin = 2 * half / np.abs(beta).sum()
            beta, plus = margin * beta, sign > 0
            gaps = []
            # An indefinite kernel can make the margin negative.
            for side in (1, -1):
                scaled, level = margin * (score + (side - 1) * sign), margin * intercept
                positive = _gap(beta[plus], scaled[plus], 0, w[plus], half, level)
                gaps.append(
                    max(positive, _gap(beta[~plus], scaled[~plus], -w[~plus], 0, -half, level))
                )
            yield Verdict(min(gaps), margin * floor)
        else:
            ridge, cap = _ridge_and_cap(model, model.C * w)
            box = np.where(sign > 0, 0, -cap), np.where(sign > 0, cap, 0)
            yield Verdict(_gap(beta, score - ridge * beta, *box, 0, intercept), floor)


def _ridge_and_cap(model, cap):
    if not getattr(model, "loss", "").startswith("squared"):
        return 0.0, cap
    return np.divide(1, cap, out=np.zeros_like(cap), where=cap > 0), np.where(cap > 0, np.inf, 0)


def _gap(beta, score, lower, upper, total, level=None):
    slack = ON_BOUND * np.abs(beta)
    outside = (beta < lower - slack).any() or (beta > upper + slack).any()
    if outside or abs(beta.sum() - total) > 1e-9 * np.abs(beta).sum():
        return np.inf
    top = score[beta < upper - slack].max(initial=-np.inf if level is None else level)
    bottom = score[beta > lower + slack].min(initial=np.inf if level is None else level)
    return max(float(top - bottom), 0.0)
