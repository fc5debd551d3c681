import numpy as np
import oracle
import pytest
from hypothesis import given
from hypothesis import strategies as st
from margrave.projections import box_hyperplane, polyhedron, simplex
from numpy.testing import assert_allclose
from sklearn.isotonic import isotonic_regression


def a_simplex(rng, size):
    total = rng.choice([0.1, 1, 50])
    return lambda v: simplex(v, total), ([np.ones(size)], [total]), oracle.box(0.0, np.inf, size)


def a_cut_box(rng, size):
    a, inside = rng.normal(size=size) * (rng.random(size) < 0.8), rng.normal(size=size)
    lower = inside - rng.choice([0.1, 1, np.inf], size)
    upper = [inside + rng.choice([0.1, 1, np.inf], size), np.inf, 5.0][rng.integers(3)]
    return (
        lambda v: box_hyperplane(v, a, lower, upper, a @ inside),
        ([a], [a @ inside]),
        oracle.box(lower, upper, size),
    )


def a_polyhedron(rng, size):
    A = rng.normal(size=(rng.choice([1, 5, 40, 300]), size))
    A = np.r_[A, 3 * A[:2]] * 10 ** rng.uniform(-1, 1, (len(A) + len(A[:2]), 1))
    b = A @ rng.normal(size=size) + rng.random(len(A))
    return lambda v: polyhedron(v, A, b), None, (A, b)


@pytest.mark.parametrize("make", [a_simplex, a_cut_box, a_polyhedron])
@given(seed=st.integers(0, 10**6), size=st.integers(1, 30))
def test_a_projection_is_feasible_nearest_idempotent_and_non_expansive(make, seed, size):
    rng = np.random.default_rng(seed)
    project, equalities, (G, h) = make(rng, size)
    v, other = 3 * rng.normal(size=(2, size))
    before, x = v.copy(), project(v)
    assert (v == before).all()
    assert (G @ x <= h + 1e-8).all()
    if equalities:
        assert_allclose(equalities[0] @ x, equalities[1], atol=1e-10)
    assert_allclose(x, oracle.solve_qp(np.eye(size), -v, equalities, (G, h))[0], atol=1e-4)
    assert_allclose(project(x), x, atol=1e-8)
    assert np.linalg.norm(project(other) - x) <= np.linalg.norm(other - v) + 1e-8


@pytest.mark.parametrize("scale", [1e-7, 1, 1e12])
def test_a_long_vector_matches_the_sorting_method(scale):
    v = scale * np.random.default_rng(0).normal(size=200_000)
    shifted = v - v.max()
    descending = np.sort(shifted)[::-1]
    levels = (descending.cumsum() - 1) / np.arange(1, len(v) + 1)
    assert_allclose(
        simplex(v), np.maximum(shifted - levels[descending > levels][-1], 0), atol=1e-14
    )


@pytest.mark.parametrize("trend", [-3, 0, 3])
def test_a_chain_of_order_constraints_gives_the_isotonic_regression(trend):
    size = 801
    v = np.linspace(0, trend, size) + np.random.default_rng(1).normal(size=size)
    # Row i says that xᵢ − xᵢ₊₁ ≤ 0.
    chain = np.eye(size - 1, size) - np.eye(size - 1, size, k=1)
    assert_allclose(polyhedron(v, chain, np.zeros(size - 1)), isotonic_regression(v), atol=1e-8)


@pytest.mark.parametrize(("size", "width"), [(1e20, 1.0), (1e300, 1e-300)])
def test_a_box_narrower_than_the_points_rounding_still_meets_its_total(size, width):
    x = box_hyperplane([size, size, -size], np.ones(3), 0, width, width / 2)
    assert_allclose(x, [width / 4, width / 4, 0])


def test_sets_without_an_interior_are_not_empty():
    assert_allclose(simplex([3, -1], total=0), [0, 0])
    assert_allclose(box_hyperplane([9, -9], [1, 2], 0, 1, total=3), [1, 1])
    assert_allclose(box_hyperplane([9, -9], 0, 0, 1), [1, 0])
    assert_allclose(polyhedron([3, 0], [[1, 1], [-1, -1], [0, 0]], [1, -1, 0]), [2, -1], atol=1e-9)


@pytest.mark.parametrize(
    "call",
    [
        lambda: simplex([1, 2], total=-1),
        lambda: simplex([]),
        lambda: box_hyperplane([0, 0], [1, 1], 0, 1, total=3),
        lambda: box_hyperplane([0, 0], [1, -1], [0, 2], 1),
        lambda: box_hyperplane([0, 0], 0, -np.inf, np.inf, total=1),
        lambda: polyhedron([0], [[1], [-1]], [0, -1]),
        lambda: polyhedron([0], [[1], [-1]], [0, -1e-5]),
        lambda: polyhedron([5], [[1], [-1]], [0, -1e-3]),
        lambda: polyhedron([0, 0], [[0, 0]], [-1]),
        lambda: polyhedron(
            np.zeros(5), np.random.default_rng(0).normal(size=(400, 5)), -np.ones(400)
        ),
    ],
)
def test_an_empty_set_is_refused(call):
    with pytest.raises(ValueError, match="empty"):
        call()


@pytest.mark.parametrize(
    ("call", "cause"),
    [
        (lambda: simplex([1, np.nan]), "NaN"),
        (lambda: simplex([[1, 2]]), "one dimension"),
        (lambda: box_hyperplane([1, 2, 3], [1, 1], 0, 1), "length of v"),
        (lambda: box_hyperplane([1, 2], 1, np.nan, 1), "NaN"),
        (lambda: polyhedron([1, 2], [[1, 2, 3]], [1]), "shape"),
    ],
)
def test_bad_input_names_its_cause(call, cause):
    with pytest.raises(ValueError, match=cause):
        call()
