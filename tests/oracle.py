"""The textbook duals and the linear primal, solved by Clarabel, an interior-point solver."""

import clarabel
import numpy as np
import scipy.sparse as sp


def run_clarabel(P, q, rows, sides, cones):
    """Clarabel's result for ½xᵀPx + qᵀx, with sides − rows·x in the cones. P is a triangle."""
    settings = clarabel.DefaultSettings()
    settings.verbose, settings.max_step_fraction = False, 0.9
    settings.tol_gap_abs = settings.tol_gap_rel = settings.tol_feas = 1e-10
    P, rows = sp.csc_matrix(P), sp.csc_matrix(rows)
    return clarabel.DefaultSolver(P, q, rows, sides, cones, settings).solve()


def solve_qp(P, q, equalities=None, inequalities=None):
    """The x and the value that minimise ½xᵀPx + qᵀx, given pairs (A, b) and (G, h) for = and <=."""
    A, b = equalities or (np.empty((0, len(q))), np.empty(0))
    G, h = inequalities or (np.empty((0, len(q))), np.empty(0))
    G, h = np.asarray(G)[np.isfinite(h)], np.asarray(h)[np.isfinite(h)]
    cones = [clarabel.ZeroConeT(len(b)), clarabel.NonnegativeConeT(len(h))]
    solution = run_clarabel(np.triu(P), q, np.vstack([A, G]), np.r_[b, h], cones)
    assert "Solved" in str(solution.status), solution.status
    return np.array(solution.x), solution.obj_val


def box(lower, upper, count):
    """The inequalities lower <= x <= upper."""
    sides = np.r_[np.broadcast_to(upper, count), -np.broadcast_to(lower, count)]
    return np.vstack([np.eye(count), -np.eye(count)]), sides


def _dual(Q, q, equalities, cap, squared=False):
    if squared:
        Q, cap = Q + np.diag(1 / cap), np.inf
    return solve_qp(Q, q, equalities, box(0.0, cap, len(q)))[1]


def svc(K, y, C, weights=1.0, squared=False):
    cap = C * weights * np.ones(len(y))
    return _dual(np.outer(y, y) * K, -np.ones(len(y)), ([y], [0.0]), cap, squared)


def nu_svc(K, y, nu, weights):
    sums = [y, np.ones(len(y))], [0.0, nu * weights.sum()]
    return _dual(np.outer(y, y) * K, np.zeros(len(y)), sums, weights)


def _two_sided(K):
    return np.block([[K, -K], [-K, K]]), np.repeat([1.0, -1.0], len(K))


def svr(K, y, C, epsilon, weights, squared=False):
    Q, sides = _two_sided(K)
    return _dual(
        Q, epsilon - sides * np.r_[y, y], ([sides], [0.0]), C * np.r_[weights, weights], squared
    )


def nu_svr(K, y, C, nu, weights):
    Q, sides = _two_sided(K)
    sums = [sides, np.ones(len(sides))], [0.0, C * nu * weights.sum()]
    return _dual(Q, -sides * np.r_[y, y], sums, C * np.r_[weights, weights])


def one_class(K, nu, weights):
    return _dual(K, np.zeros(len(K)), ([np.ones(len(K))], [nu * weights.sum()]), weights)


def linear_primal(X, y, C, squared=False):
    """w, b and the primal objective, over the variables (w, b, slack)."""
    count, width = X.shape
    finite = np.isfinite(C)
    P = np.diag(np.r_[np.ones(width), 0, np.full(count, C if squared and finite else 0)])
    q = np.r_[np.zeros(width + 1), np.full(count, C if finite and not squared else 0.0)]
    margins = np.c_[-y[:, None] * X, -y, -np.eye(count) * finite]
    slack = np.c_[np.zeros((count, width + 1)), -np.eye(count)]
    sides = np.r_[-np.ones(count), np.zeros(count)]
    x, value = solve_qp(
        P + np.diag(np.r_[np.zeros(width + 1), np.full(count, float(not finite))]),
        q,
        None,
        (np.vstack([margins, slack]), sides),
    )
    return x[:width], x[width], value
