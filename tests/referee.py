"""A model's optimality, recomputed in NumPy float64 from its public attributes alone.

It judges any estimator with scikit-learn's SVM attributes, and shares no code with Margrave. The
kernel matrix is made a batch of rows at a time, so memory grows only with the data.
"""

from itertools import combinations
from typing import NamedTuple

import numpy as np
import scipy.sparse as sp
from scipy.spatial.distance import cdist

UNIT_ROUNDOFF = 2.0**-53
# A batch of this many float64 entries stays in the processor's cache...
BATCH_ENTRIES = 2**17
# ...but wide rows need this many to a batch for the matrix product to run at full speed.
WIDE_BATCH_ROWS = 128
# Up to this many features, summing squared differences is as fast as a matrix product.
NARROW = 16
# How many times the rounding error of the definition a distance's shortcut may have.
CANCELLATION = 4


class Verdict(NamedTuple):
    """The worst KKT violation, and what rounding the coefficients alone can do to a score."""

    violation: float
    floor: float


class Precision(NamedTuple):
    """The relative distances within which a coefficient is on its bound, and a sum on its total."""

    bound: float
    total: float


# Not zero, since NuSVC's coefficients were divided by the margin.
FLOAT64 = Precision(bound=1e-12, total=1e-9)
# For other libraries, which may solve in float32.
FLOAT32 = Precision(bound=1e-7, total=1e-5)


def judge(model, X, y=None, sample_weight=None, precision=FLOAT64, extended=False):
    """The worst gap of any pair, intercept included; infinite if the point is infeasible.

    `extended` takes dot products in NumPy's long double. That is slow, but stays accurate where
    the terms of x·z cancel, an error that the floor does not count.
    """
    coef = dense(model.dual_coef_)
    if not (np.isfinite(coef).all() and np.isfinite(model.intercept_).all()):
        return Verdict(np.inf, 0.0)
    X = _as_rows(X)
    weights = np.ones(X.shape[0]) if sample_weight is None else np.clip(sample_weight, 0, None)
    gamma = _gamma(model, X, weights)
    if extended and model.kernel != "rbf":
        X = X.astype(np.longdouble)
    if hasattr(model, "classes_"):
        verdicts = list(_judge_pairs(model, gamma, X, y, weights, coef, precision))
        return Verdict(*map(float, np.max(verdicts, axis=0)))
    rows, beta = np.flatnonzero(weights), np.zeros(len(weights))
    beta[model.support_] = coef[0]
    if beta[weights == 0].any():
        return Verdict(np.inf, 0.0)
    fitted, floor = _expansion(model, gamma, X, rows, model.support_, coef[0])
    beta, weights = beta[rows], weights[rows]
    if type(model).__name__ == "OneClassSVM":
        total = model.nu * weights.sum()
        gap = _gap(beta, -fitted, 0, weights, total, model.intercept_[0], precision)
    else:
        gap = _regression_gap(model, beta, np.asarray(y)[rows] - fitted, weights, precision)
    return Verdict(gap, floor)


def _judge_pairs(model, gamma, X, y, weights, coef, precision):
    labels = model.classes_.searchsorted(y)
    weights, owner = weights * model.class_weight_[labels], labels[model.support_]
    # A positive score means the later class for two classes, and the earlier one for more.
    flip = -1 if len(model.classes_) == 2 else 1
    for index, (i, j) in enumerate(combinations(range(len(model.classes_)), 2)):
        rows = np.flatnonzero(((labels == i) | (labels == j)) & (weights > 0))
        sign = flip * np.where(labels[rows] == i, 1.0, -1.0)
        if abs(sign.sum()) == len(rows):  # The weights dropped a class.
            continue
        beta = np.zeros(len(labels))
        beta[model.support_] = coef[j - 1] * (owner == i) + coef[i] * (owner == j)
        support = np.flatnonzero(beta)
        fitted, floor = _expansion(model, gamma, X, rows, support, beta[support])
        beta, w, intercept = beta[rows], weights[rows], model.intercept_[index]
        if type(model).__name__ == "NuSVC":
            # Undo the division by the margin, which Σ|β| = ν·Σw reveals.
            half = model.nu * w.sum() / 2
            margin = 2 * half / np.abs(beta).sum()
            beta, level, plus = margin * beta, margin * intercept, sign > 0
            # An indefinite kernel can make the margin negative, and so can stopping within tol.
            gaps = [
                max(
                    _gap(beta[plus], score[plus], 0, w[plus], half, level, precision),
                    _gap(beta[~plus], score[~plus], -w[~plus], 0, -half, level, precision),
                )
                for score in (margin * (sign - fitted), margin * (-sign - fitted))
            ]
            yield Verdict(min(gaps), margin * floor)
        else:
            ridge, cap = _ridge_and_cap(model, model.C * w)
            box = np.where(sign > 0, 0, -cap), np.where(sign > 0, cap, 0)
            score = sign - fitted - ridge * beta
            yield Verdict(_gap(beta, score, *box, 0, intercept, precision), floor)


def _regression_gap(model, beta, residual, weights, precision):
    """Each row has two variables: one for lying above the tube, and one for lying below it."""
    above, below = beta.clip(min=0), beta.clip(max=0)
    cap, intercept = model.C * weights, model.intercept_[0]
    if type(model).__name__ == "NuSVR":
        half = model.C * model.nu * weights.sum() / 2
        # With a tube of width zero the two sums are slack, and the problem is an SVR's.
        if above.sum() < half * (1 - precision.total):
            return _gap(beta, residual, -cap, cap, 0, intercept, precision) / 2
        # The tube's width is not public, so neither side's level is known.
        return max(
            _gap(above, residual, 0, cap, half, None, precision),
            _gap(below, residual, -cap, 0, -half, None, precision),
        )
    ridge, cap = _ridge_and_cap(model, cap)
    score = np.r_[
        residual - model.epsilon - ridge * above, residual + model.epsilon - ridge * below
    ]
    zeros = np.zeros(len(beta))
    box = np.r_[zeros, -cap], np.r_[cap, zeros]
    return _gap(np.r_[above, below], score, *box, 0, intercept, precision)


def _ridge_and_cap(model, cap):
    """A squared loss trades the upper bound C for 1/C on the kernel's diagonal."""
    squared = getattr(model, "loss", "").startswith("squared")
    return (1 / cap, np.full_like(cap, np.inf)) if squared else (0.0, cap)


def _gap(beta, score, lower, upper, total, level, precision):
    """The highest score of a variable that can rise, less the lowest of one that can fall.

    `level` is the model's multiplier of Σβ = total, if known. It must lie between the two.
    """
    slack = precision.bound * np.abs(beta)
    inside = ((beta >= lower - slack) & (beta <= upper + slack)).all()
    balanced = abs(beta.sum() - total) <= precision.total * np.abs(beta).sum()
    if not (inside and balanced) or np.isnan(score).any():
        return np.inf
    top = score[beta < upper - slack].max(initial=-np.inf if level is None else level)
    bottom = score[beta > lower + slack].min(initial=np.inf if level is None else level)
    return max(float(top - bottom), 0.0)


def _expansion(model, gamma, X, rows, support, beta):
    """Σⱼ βⱼ Kᵢⱼ over `support` for each of `rows`, and the floor, 2⁻⁵³ maxᵢ Σⱼ |βⱼ Kᵢⱼ|."""
    if len(support) == 0:
        return np.zeros(len(rows)), 0.0
    if model.kernel == "precomputed":
        blocks = (X[np.ix_(batch, support)] for batch in _batches(rows, len(support)))
        return _sum_blocks(blocks, beta)
    Z, fitted = X[support], None
    if model.kernel == "linear" and len(rows) * len(support) > 8 * BATCH_ENTRIES:
        # w = Σⱼ βⱼ zⱼ gives the scores without K. The floor is then taken over the rows with the
        # highest bounds on it, which can only understate it and so make a verdict stricter.
        w = (Z.T @ beta.astype(np.longdouble)).astype(float)
        fitted = (X @ w)[rows]
        bounds = (abs(X) @ (abs(Z).T @ np.abs(beta)))[rows]
        rows = rows[bounds.argsort()[-WIDE_BATCH_ROWS:]]
    against = _kernel_against(model, gamma, Z)
    least = WIDE_BATCH_ROWS if X.shape[1] > NARROW else 1
    blocks = (against(X[batch]) for batch in _batches(rows, len(support), least))
    sums, floor = _sum_blocks(blocks, beta)
    return sums if fitted is None else fitted, floor


def _sum_blocks(blocks, beta):
    sums, mass = [], 0.0
    for K in blocks:
        # NumPy sums a row pairwise. A matrix product's running sum would be off by many floors
        # where the terms are sorted by sign.
        terms = np.multiply(K, beta, order="C")
        sums.append(terms.sum(axis=1))
        mass = max(mass, np.abs(terms, out=terms).sum(axis=1).max())
    return np.concatenate(sums), UNIT_ROUNDOFF * mass


def kernel(model, X, Z):
    """The model's kernel matrix between X and Z, were it trained on X."""
    X, Z = dense(X), dense(Z)
    return _kernel_against(model, _gamma(model, X, np.ones(len(X))), Z)(X)


def _kernel_against(model, gamma, Z):
    """A function from rows to their kernel values with the rows of Z."""
    if model.kernel == "rbf":
        distances = _squared_distances_to(Z, gamma)
        return lambda X: np.exp(-gamma * distances(X))
    products = _products_with(Z)
    if model.kernel == "poly":
        return lambda X: _power(gamma * products(X) + model.coef0, model.degree)
    if model.kernel == "sigmoid":
        return lambda X: np.tanh(gamma * products(X) + model.coef0)
    return products


def _power(base, degree):
    """`base**degree`, which NumPy computes many times more slowly for a negative base."""
    magnitude = np.abs(base) ** degree
    return np.copysign(magnitude, base) if degree % 2 else magnitude


def _products_with(Z):
    transposed = Z.T.tocsr() if sp.issparse(Z) else Z.T
    return lambda X: dense(X @ transposed)


def _squared_distances_to(Z, gamma):
    """A function from rows to ‖x − z‖², accurate enough for exp(−γ‖x − z‖²) at any offset."""
    if Z.shape[1] <= NARROW:
        return lambda X: cdist(X, Z, "sqeuclidean")
    centre = None if sp.issparse(Z) else np.median(Z, axis=0)

    def centred(X):
        return X if centre is None else X - centre

    products, z_norms = _products_with(-2 * centred(Z)), _squared_norms(centred(Z))
    stored = Z.nnz // Z.shape[0] + 1 if sp.issparse(Z) else Z.shape[1]

    def distances(X):
        # ‖x‖² + ‖z‖² − 2x·z is fast, but its error grows with the norms, while the definition
        # leaves the kernel an error in proportion to ‖x − z‖² + 1/γ. Entries for which the first
        # is much the larger are recomputed by the definition.
        norms = _squared_norms(centred(X))[:, None] + z_norms
        squares = products(centred(X)) + norms
        if gamma * norms.max() > CANCELLATION:
            cancelled = np.argwhere(norms > CANCELLATION * (squares + 1 / gamma))
            for pairs in _batches(cancelled, stored):
                i, j = pairs.T
                squares[i, j] = _squared_norms(X[i] - Z[j])
        return squares

    return distances


def _gamma(model, X, weights):
    if model.kernel in ("linear", "precomputed"):
        return None
    width = X.shape[1]
    if model.gamma != "scale":
        return 1 / width if model.gamma == "auto" else model.gamma
    mean = np.average(X.sum(axis=1), weights=weights) / width
    if sp.issparse(X):
        deviations = sp.csr_array((X.data - mean, X.indices, X.indptr), shape=X.shape)
        squares = _squared_norms(deviations) + (width - np.diff(X.indptr)) * mean**2
    else:
        squares = np.concatenate([_squared_norms(rows - mean) for rows in _batches(X, width)])
    spread = np.average(squares, weights=weights)
    return 1 / spread if spread else 1.0


def _squared_norms(X):
    return (X * X).sum(axis=1)


def _batches(items, entries_each, least=1):
    step = max(BATCH_ENTRIES // entries_each, least)
    return (items[start : start + step] for start in range(0, len(items), step))


def _as_rows(X):
    """X in float64: as a CSR array without duplicates if it is sparse and wide, or else dense."""
    if not sp.issparse(X) or X.shape[1] <= NARROW or 4 * X.nnz > X.shape[0] * X.shape[1]:
        return dense(X)
    X = sp.csr_array(X, dtype=float, copy=True)
    X.sum_duplicates()
    return X


def dense(matrix):
    return np.asarray(matrix.toarray() if sp.issparse(matrix) else matrix, dtype=float)
