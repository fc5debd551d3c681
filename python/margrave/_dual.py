"""The classifier's dual, solved in the open."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy.sparse.linalg import eigsh

from margrave import _margrave
from margrave._inputs import as_rows, as_values, dense
from margrave._parameters import check
from margrave._reporting import CONVERGED, warn_unless_converged
from margrave._types import Ending, Floats, SolverSpec

# The plain algorithm may need more steps than anyone would wait for.
_PLAIN_STEPS = 100_000
# Up to this size, all eigenvalues cost less than the set-up of an iteration for one.
_SMALL_MATRIX = 200


@dataclass(frozen=True)
class History:
    """The course of a solve, from its start.

    It has an entry for each step if all rows form one block, and otherwise for each block.

    Attributes
    ----------
    n_iter : ndarray of int
        The steps taken so far.
    objective : ndarray of float
        The dual objective.
    violation : ndarray of float
        The KKT violation, over the rows that are not set aside.
    """

    n_iter: NDArray[np.int64]
    objective: Floats
    violation: Floats


@dataclass(frozen=True)
class DualResult:
    """The result of `solve_dual`. The decision function is `K @ (alpha * y) + intercept`.

    Attributes
    ----------
    alpha : ndarray of shape (n_samples,)
        The dual variables, none negative.
    intercept : float
        The constant of the decision function.
    objective : float
        The dual objective, as minimised.
    violation : float
        The KKT violation over all rows, in float64.
    n_iter : int
        The steps taken.
    converged : bool
        Whether the violation is certified to be within `tol`.
    history : History or None
        Present on request.
    """

    alpha: Floats
    intercept: float
    objective: float
    violation: float
    n_iter: int
    converged: bool
    history: History | None


def solve_dual(
    K: Any,
    y: Any,
    C: float = 1.0,
    *,
    loss: str = "hinge",
    solver: str = "auto",
    tol: float = 1e-3,
    max_iter: int | None = None,
    block_size: int | None = None,
    accelerate: bool = True,
    history: bool = False,
    n_jobs: int | None = None,
) -> DualResult:
    """Solves the dual of a two-class SVM, with the code behind `SVC.fit`.

    With `solver="projected_gradient"`, `block_size=len(y)` and `accelerate=False`, this is the
    textbook algorithm: from α = 0, steps of 1/L with L = ‖Q‖₂, plus 1/C for the squared loss.

    Parameters
    ----------
    K : array-like of shape (n_samples, n_samples)
        The kernel matrix.
    y : array-like of shape (n_samples,)
        The labels, -1 or +1.
    C : float, default=1.0
        The price of slack. `float("inf")` asks for a hard margin.
    loss : {"hinge", "squared_hinge"}, default="hinge"
        Slack costs C·ξ or (C/2)·ξ².
    solver : {"auto", "smo", "projected_gradient"}, default="auto"
        The method for each block.
    tol : float, default=1e-3
        The largest KKT violation that counts as optimal.
    max_iter : int, default=None
        The most steps, or -1 for no limit. None is 100,000 for the textbook algorithm and no
        limit otherwise. Stopping short gives a `ConvergenceWarning`.
    block_size : int, default=None
        The variables solved together. `len(y)` or more solves all at once, in float64.
    accelerate : bool, default=True
        Whether projected gradient uses momentum, restarts and an adaptive step.
    history : bool, default=False
        Whether to record the objective and the violation along the way.
    n_jobs : int, default=None
        The threads to use. None is every core that the process may use.

    Returns
    -------
    DualResult

    Examples
    --------
    >>> from margrave import solve_dual
    >>> result = solve_dual([[1.0, -1.0], [-1.0, 1.0]], [1, -1], solver="projected_gradient")
    >>> result.alpha.round(3).tolist(), result.converged
    ([0.5, 0.5], True)
    """
    plain = solver == "projected_gradient" and not accelerate
    if max_iter is None:
        max_iter = _PLAIN_STEPS if plain else -1
    check("solve_dual", locals())
    matrix, signs = (
        dense(as_rows(dense(K) if hasattr(K, "toarray") else K)),
        as_values(y, "solve_dual"),
    )
    squared = loss == "squared_hinge"
    lipschitz = (_spectral_norm(matrix) + squared / C or 1.0) if plain else None
    spec = SolverSpec(
        solver, tol, max_iter, block_size=block_size, lipschitz=lipschitz, history=bool(history)
    )
    found = _margrave.solve_dual(matrix, signs, C, squared, spec, n_jobs)
    warn_unless_converged("solve_dual", Ending.of(found), spec)
    return DualResult(
        alpha=np.abs(found["beta"]),
        intercept=found["intercept"],
        objective=found["objective"],
        violation=found["violation"],
        n_iter=found["n_iter"],
        converged=found["status"] == CONVERGED,
        history=History(*found["history"]) if history else None,
    )


def _spectral_norm(K: Floats) -> float:
    """‖K‖₂, which is ‖Q‖₂ too. Zero for a matrix that the extension is about to refuse."""
    if K.shape[0] != K.shape[1] or not np.isfinite(K).all() or not K.any():
        return 0.0
    if len(K) <= _SMALL_MATRIX:
        return float(np.abs(np.linalg.eigvalsh(K)).max())
    start = np.random.default_rng(0).normal(size=len(K))
    return float(abs(eigsh(K, k=1, v0=start, return_eigenvectors=False)[0]))
