"""`kernel_matrix` and `check_kernel`."""

from types import SimpleNamespace

import numpy as np
import pytest
import scipy.sparse as sp
from hypothesis import given
from hypothesis import strategies as st
from margrave import check_kernel, kernel_matrix
from numpy.testing import assert_allclose, assert_array_equal
from referee import kernel
from samples import curved, documents
from sklearn.metrics.pairwise import rbf_kernel


@given(
    name=st.sampled_from(["linear", "poly", "rbf", "sigmoid"]),
    dtype=st.sampled_from([np.float32, np.float64]),
    shape=st.tuples(
        st.integers(1, 150), st.integers(1, 300), st.sampled_from([1, 3, 17, 130, 700])
    ),
    density=st.sampled_from([1, 0.25, 0.02]),
    degree=st.integers(0, 5),
    symmetric=st.booleans(),
)
def test_the_matrix_matches_the_definition(name, dtype, shape, density, degree, symmetric):
    rng, (rows, columns, width) = np.random.default_rng(shape), shape
    X, Y = (
        (rng.normal(size=(n, width)) * (rng.random((n, width)) < density)).astype(dtype)
        for n in (rows, columns)
    )
    options = {"kernel": name, "gamma": 1 / width, "coef0": 0.5, "degree": degree}
    expected = kernel(SimpleNamespace(**options), Y if symmetric else X, Y)
    found = kernel_matrix(Y, **options) if symmetric else kernel_matrix(X, Y, **options)
    assert found.dtype == dtype
    assert_allclose(
        found, expected, rtol=0, atol=100 * np.finfo(dtype).eps * np.abs(expected).max()
    )


def test_text_matches_scikit_learn():
    X, Y = documents(200)[0], documents(700, seed=1)[0]
    assert_allclose(kernel_matrix(X, Y, gamma=0.5), rbf_kernel(X, Y, gamma=0.5), rtol=1e-13)
    assert_allclose(kernel_matrix(sp.csc_array(Y)), rbf_kernel(Y), rtol=1e-13)


@pytest.mark.parametrize(
    ("dtype", "offset"), [(np.float32, 1e3), (np.float64, 1e3), (np.float64, 1e9)]
)
def test_offsets_and_distant_clusters_do_not_cancel(dtype, offset):
    X = np.r_[curved(40)[0], curved(40)[0] + offset].astype(dtype)
    expected = kernel(SimpleNamespace(kernel="rbf", gamma=0.25), X, X)
    assert_allclose(
        kernel_matrix(X, X.copy(), gamma=0.25), expected, atol=1e3 * np.finfo(dtype).eps
    )


def test_an_rbf_matrix_is_symmetric_with_a_unit_diagonal():
    K = kernel_matrix(curved()[0], gamma="scale")
    assert_array_equal(K, K.T)
    assert_array_equal(K.diagonal(), 1)


def test_bad_input_names_its_cause():
    X = curved()[0]
    with pytest.raises(ValueError, match="4 features but Y has 2"):
        kernel_matrix(X, X[:, :2])
    with pytest.raises(ValueError, match="NaN"):
        kernel_matrix(X, X * np.nan)
    with pytest.raises(ValueError, match="overflows"):
        kernel_matrix(X.astype(np.float32), kernel="poly", degree=60, gamma=1)
    with pytest.raises(MemoryError):
        kernel_matrix(np.zeros((10**7, 1)))


def test_mercers_condition_holds_for_rbf_and_fails_for_a_sigmoid():
    X = curved()[0]
    assert check_kernel(kernel_matrix(X.astype(np.float32)))
    sigmoid = kernel_matrix(X, kernel="sigmoid", gamma=1)
    result = check_kernel(sigmoid)
    assert result.is_symmetric
    assert "fails" in str(result)
    assert result.smallest_eigenvalue == pytest.approx(np.linalg.eigvalsh(sigmoid)[0])


def test_asymmetry_is_measured_on_a_sample():
    result = check_kernel(np.eye(50) + 0.25 * np.tri(50, k=-1), max_rows=20)
    assert (bool(result), result.asymmetry, result.n_rows) == (False, 0.25, 20)
