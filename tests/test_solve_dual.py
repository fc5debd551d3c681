import numpy as np
import oracle
import pytest
from margrave import SVC, kernel_matrix, solve_dual
from numpy.testing import assert_allclose, assert_array_equal
from samples import curved
from sklearn.exceptions import ConvergenceWarning


def problem(rows):
    X, y = curved(rows)
    return kernel_matrix(X), np.where(y, 1.0, -1.0)


def textbook_iterates(K, y, C, squared, steps):
    Q = np.outer(y, y) * K + squared * np.eye(len(y)) / C
    L, upper, alpha = np.linalg.norm(Q, 2), np.inf if squared else C, np.zeros(len(y))
    for _ in range(steps):
        beta, (low, high) = alpha - (Q @ alpha - 1) / L, (-1e3, 1e3)
        for _ in range(100):
            middle = (low + high) / 2
            low, high = (
                (middle, high) if y @ np.clip(beta - middle * y, 0, upper) > 0 else (low, middle)
            )
        alpha = np.clip(beta - middle * y, 0, upper)
        yield alpha, alpha @ Q @ alpha / 2 - alpha.sum()


@pytest.mark.parametrize("rows", [40, 260])
@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_the_plain_algorithm_matches_numpy_iterate_for_iterate(loss, rows):
    K, y = problem(rows)
    options = {
        "solver": "projected_gradient",
        "block_size": rows,
        "accelerate": False,
        "history": True,
    }
    objectives = [0.0]
    for step, (alpha, objective) in enumerate(textbook_iterates(K, y, 0.1, loss != "hinge", 25), 1):
        with pytest.warns(ConvergenceWarning):
            result = solve_dual(K, y, 0.1, loss=loss, max_iter=step, tol=1e-12, **options)
        objectives.append(objective)
        assert (result.n_iter, result.converged) == (step, False)
        assert_allclose(result.alpha, alpha, rtol=0, atol=1e-12)
    assert_array_equal(result.history.n_iter, np.arange(26))
    assert_allclose(result.history.objective, objectives, atol=1e-10)


@pytest.mark.parametrize("block_size", [None, 2, 50, 300])
@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_any_block_size_reaches_the_optimum_downhill(solver, loss, block_size):
    K, y = problem(300)
    result = solve_dual(
        K, y, 5, loss=loss, solver=solver, tol=1e-6, block_size=block_size, history=True
    )
    assert result.converged
    assert result.objective == pytest.approx(oracle.svc(K, y, 5, squared=loss != "hinge"), rel=1e-7)
    assert (np.diff(result.history.objective) <= 1e-6 * abs(result.objective)).all()
    assert (result.history.n_iter[-1], result.history.violation[-1]) == (
        result.n_iter,
        result.violation,
    )


def test_acceleration_takes_far_fewer_steps():
    K, y = problem(200)
    plain, fast = (
        solve_dual(K, y, solver="projected_gradient", block_size=200, accelerate=flag)
        for flag in (False, True)
    )
    assert plain.converged
    assert 10 * fast.n_iter < plain.n_iter


def test_the_result_is_the_model_of_svc():
    K, y = problem(400)
    result, model = solve_dual(K, y, tol=1e-8), SVC(kernel="precomputed", tol=1e-8).fit(K, y)
    assert result.history is None
    assert_allclose(
        K @ (result.alpha * y) + result.intercept, model.decision_function(K), atol=1e-6
    )


def test_a_large_block_gives_the_same_bits_on_any_threads():
    K, y = problem(1500)
    one, two = (
        solve_dual(K, y, solver="projected_gradient", block_size=1500, n_jobs=n) for n in (1, 2)
    )
    assert_array_equal(one.alpha, two.alpha)


@pytest.mark.parametrize(
    ("K", "y", "cause"),
    [
        (np.eye(2), [0, 1], r"only -1 and \+1"),
        (np.eye(2), [1, 1], "both"),
        (np.eye(3), [1, -1], "3 rows"),
        (np.ones((2, 3)), [1, -1], "square"),
        (np.full((2, 2), np.nan), [1, -1], "NaN"),
    ],
)
def test_bad_input_names_its_cause(K, y, cause):
    with pytest.raises(ValueError, match=cause):
        solve_dual(K, y, solver="projected_gradient", accelerate=False)
