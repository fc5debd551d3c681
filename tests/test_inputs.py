"""Data as users hold it gives the result of clean data, or an error that names the cause."""

import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
import scipy.sparse as sp
from margrave import SVC, SVR, NuSVR, OneClassSVM
from numpy.testing import assert_allclose, assert_array_equal
from referee import judge
from samples import blobs, curved, documents, scores, task, wavy

X, y = curved()
GRID = np.round(2 * X)
EXPECTED = SVC().fit(GRID, y).decision_function(GRID)


def read_only(array):
    array = array.copy()
    array.flags.writeable = False
    return array


def unaligned(array):
    return np.frombuffer(b"\0" + array.tobytes(), offset=1).reshape(array.shape)


def wide_indices(array):
    matrix = sp.csr_matrix(array)
    matrix.indices, matrix.indptr = matrix.indices.astype(np.int64), matrix.indptr.astype(np.int64)
    return matrix


def halved_and_reversed(array):
    """CSR in which every entry stands twice, in descending order, and nothing may be written."""
    count, width = array.shape
    data, indices = (
        np.tile(array[:, ::-1] / 2, 2).ravel(),
        np.tile(np.arange(width)[::-1], 2 * count),
    )
    matrix = sp.csr_matrix((data, indices, 2 * width * np.arange(count + 1)), shape=array.shape)
    for part in (matrix.data, matrix.indices, matrix.indptr):
        part.flags.writeable = False
    return matrix


def contents(held):
    return pickle.dumps(held if sp.issparse(held) else np.array(held))


HOLDERS = [
    np.asfortranarray,
    lambda array: array.repeat(2, axis=1)[:, ::2],
    lambda array: array.astype(np.float32),
    lambda array: array.astype(np.float16),
    lambda array: array.astype(np.int8),
    lambda array: array.astype(">f8"),
    lambda array: array.astype(object),
    np.ndarray.tolist,
    read_only,
    unaligned,
    np.ma.array,
    pd.DataFrame,
    lambda array: pd.DataFrame(array, columns=list("abcd")).astype({"a": "Int64", "b": "float32"}),
    pl.DataFrame,
    sp.csr_matrix,
    sp.csr_array,
    sp.csc_array,
    sp.coo_matrix,
    sp.lil_array,
    sp.dok_array,
    sp.bsr_matrix,
    lambda array: sp.csr_matrix(array.astype(np.int8)),
    wide_indices,
    halved_and_reversed,
]


@pytest.mark.parametrize("hold", HOLDERS)
def test_any_container_gives_the_same_bits_and_is_left_unchanged(hold):
    held = hold(GRID)
    before = contents(held)
    model = SVC().fit(held, y)
    assert_allclose(model.decision_function(held), EXPECTED, rtol=0, atol=1e-12)
    assert_array_equal(model.intercept_, SVC().fit(GRID, y).intercept_)
    assert contents(held) == before


@pytest.mark.parametrize("rows", [200, 3000])
def test_float32_input_gives_the_model_of_the_same_values_in_float64(estimator, rows):
    X, y = task(estimator.__name__, rows)
    single = (X + 100).astype(np.float32)
    double = single.astype(float)
    model, expected = (estimator(tol=1e-7).fit(held, y) for held in (single, double))
    assert judge(model, double, y).violation <= 1e-7
    assert_allclose(scores(model, single), scores(expected, double), atol=1e-5)


def test_memory_maps_booleans_and_strided_weights_work(tmp_path):
    np.save(tmp_path / "X.npy", X > 0)
    weights = np.linspace(1, 2, 600)[::2]
    mapped = SVC().fit(np.load(tmp_path / "X.npy", mmap_mode="r"), y, sample_weight=weights)
    assert_array_equal(
        mapped.dual_coef_, SVC().fit(1.0 * (X > 0), y, sample_weight=weights.copy()).dual_coef_
    )


WORDS = np.where(y, "yes", "no")


@pytest.mark.parametrize(
    "labels",
    [
        WORDS,
        WORDS.astype(object),
        WORDS.tolist(),
        pd.Series(WORDS),
        pd.Series(WORDS, dtype="category"),
        pl.Series(WORDS),
        7.0 * y - 3,
        y.astype(np.uint8),
        pd.Series(y, dtype="boolean"),
    ],
)
def test_any_label_type_comes_back_as_it_went_in(labels):
    model = SVC().fit(GRID, labels)
    assert_array_equal(model.decision_function(GRID), EXPECTED)
    assert (model.predict(GRID) == np.asarray(labels)).mean() > 0.75


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
@pytest.mark.parametrize("rows", [300, 1100])
def test_wide_sparse_rows_give_the_model_of_dense_ones(kernel, rows):
    sparse, labels = documents(rows, classes=3, vocabulary=3000)
    one, other = (
        SVC(kernel=kernel).fit(sparse, labels),
        SVC(kernel=kernel).fit(sparse.toarray(), labels),
    )
    assert_array_equal(one.dual_coef_.toarray(), other.dual_coef_)
    unseen = sp.vstack(
        [documents(50, vocabulary=3000, seed=1)[0], sp.csr_matrix((1, 3000))]
    ).tocsr()
    assert_allclose(
        one.decision_function(unseen.toarray()), other.decision_function(unseen), atol=1e-10
    )
    assert one.predict(unseen[-1]) == other.predict(np.zeros((1, 3000)))


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_hashed_features_are_never_made_dense(kernel):
    narrow, labels = documents(3000, classes=3)
    wide = sp.csr_matrix((narrow.data, narrow.indices * 800, narrow.indptr), shape=(3000, 2**24))
    models = [SVC(kernel=kernel, gamma=1.0, tol=1e-7).fit(rows, labels) for rows in (narrow, wide)]
    assert_allclose(
        models[1].decision_function(wide[:99]), models[0].decision_function(narrow[:99]), atol=1e-5
    )


@pytest.mark.parametrize("hold", [np.asarray, sp.csr_matrix])
@pytest.mark.parametrize(("dtype", "offset"), [(np.float64, 1e9), (np.float32, 1e4)])
def test_an_offset_gives_the_model_of_the_centred_values(hold, dtype, offset):
    shifted = (X + offset).astype(dtype)
    centred = shifted.astype(float) - offset
    model = SVC(gamma=0.25, tol=1e-7)
    assert_allclose(
        model.fit(hold(shifted), y).decision_function(hold(shifted)),
        model.fit(centred, y).decision_function(centred),
        atol=1e-5,
    )


def test_far_apart_clusters_keep_their_inner_distances():
    rows = np.r_[X, X + 1e8]
    both = SVC(gamma=0.25, tol=1e-7).fit(rows, np.r_[y, y])
    alone = SVC(gamma=0.25, tol=1e-7).fit(X, y).decision_function(X)
    assert_allclose(both.decision_function(rows), np.r_[alone, alone], atol=1e-5)
    assert_array_equal(both.predict(rows), np.r_[alone, alone] > 0)


@pytest.mark.parametrize("kind", [SVR, NuSVR])
def test_a_small_regression_is_the_scaled_model(kind):
    rows, values = wavy()
    scaled = {"C": 1e-4} | ({"epsilon": 1e-5} if kind is SVR else {})
    assert_allclose(
        kind(**scaled).fit(rows, 1e-4 * values).predict(rows),
        1e-4 * kind().fit(rows, values).predict(rows),
        atol=5e-7,
    )


def test_shifted_targets_give_the_shifted_model():
    rows, values = wavy()
    shifted = (values + 1e5).astype(np.float32)
    assert_allclose(
        SVR().fit(rows, shifted).predict(rows) - 1e5,
        SVR().fit(rows, shifted - 1e5).predict(rows),
        atol=3e-3,
    )


@pytest.mark.parametrize("kernel", ["linear", "rbf", lambda a, b: a @ b.T])
@pytest.mark.parametrize("hold", [np.asarray, sp.csr_matrix])
def test_targets_inside_the_tube_give_a_constant(kernel, hold):
    model = SVR(kernel=kernel, epsilon=1).fit(hold(X), 5 + 0.5 * y)
    assert len(model.support_) == 0
    assert_allclose(model.predict(hold(X)), 5.25)


@pytest.mark.parametrize("nu", [1e-6, 1e-3, 0.1, 0.5])
def test_one_class_rejects_at_most_a_share_nu(nu):
    rows = np.random.default_rng(0).random((2000, 3))
    assert (OneClassSVM(nu=nu).fit(rows).predict(rows) == -1).mean() <= nu


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("nu", [0.5, 1.0])
def test_identical_rows_are_inliers(kernel, nu):
    rows = np.full((20, 3), 0.7)
    assert (OneClassSVM(kernel=kernel, nu=nu).fit(rows).predict(rows) == 1).all()
    assert np.isfinite(OneClassSVM(kernel=kernel, nu=nu).fit(X + 1).decision_function(X)).all()


def test_a_callable_gets_the_users_objects():
    words = ["ab", "abab", "aab", "abb", "abba", "cd", "cdcd", "ccd", "cdd", "dc"]
    calls = []

    def shared_letters(left, right):
        calls.append((left, right))
        return [[len(set(a) & set(b)) for b in right] for a in left]

    model, new = SVC(kernel=shared_letters).fit(words, [0] * 5 + [1] * 5), ["ba", "ddc"]
    assert model.predict(new).tolist() == [0, 1]
    assert calls[0][0] is words
    assert calls[1][0] is new
    assert calls[1][1] is words


def test_parameters_set_after_a_fit_do_not_change_it(estimator):
    rows, targets = task(estimator.__name__)
    expected = scores(estimator().fit(rows, targets), rows)
    assert_array_equal(
        scores(estimator().fit(rows, targets).set_params(kernel="linear", gamma=9), rows), expected
    )


def spoilt(array, value):
    array = np.array(array, dtype=float)
    array.flat[5] = value
    return array


def with_index(index, dtype=np.int32):
    matrix = sp.csr_matrix(X)
    matrix.indices = matrix.indices.astype(dtype)
    matrix.indices[7] = index
    return matrix


def with_pointer(pointer):
    matrix = sp.csr_matrix(X)
    matrix.indptr[7] = pointer
    return matrix


BAD_FITS = [
    ({}, (spoilt(X, np.nan), y), "NaN"),
    ({"gamma": 1}, (spoilt(X, np.inf), y), "infinity"),
    ({}, (sp.csr_matrix(spoilt(X, np.nan)), y), "NaN"),
    ({}, (np.ma.masked_greater(X, 2), y), "masked"),
    ({}, (X + 1j, y), "Complex"),
    ({}, (X, spoilt(y, np.nan)), "y contains NaN"),
    ({}, (X, X[:, 0]), "continuous"),
    ({}, (X, np.where(y, "a", None)), "missing or mixed"),
    ({}, (X, y, spoilt(y, np.nan)), "sample_weight contains NaN"),
    ({}, (X, y, np.zeros(300)), "zero or negative weights"),
    ({}, (X, y, np.ones(3)), "incompatible shapes"),
    ({}, (X, np.ones(300)), "greater than one"),
    ({}, (X[:0], y[:0]), "0 sample"),
    ({}, (X, y[1:]), "inconsistent numbers"),
    ({}, (X[:, 0], y), "2D array"),
    ({}, (with_index(4), y), "out of range"),
    ({}, (with_index(-1), y), "out of range"),
    ({}, (with_index(2**32, np.int64), y), "out of range"),
    ({}, (with_pointer(10**6), y), "index pointer"),
    ({}, (1e300 * X, y), "float64's range"),
    ({}, (np.zeros((5000, 1)), np.arange(5000)), "limit of 2000"),
    ({"kernel": "poly", "degree": 300, "gamma": 10}, (X, y), "overflows"),
    ({"kernel": "precomputed"}, (X, y), "square"),
    ({"kernel": "precomputed"}, (np.triu(X @ X.T), y), "not symmetric"),
    ({"kernel": lambda a, b: np.ones((2, 2))}, (X, y), "must return shape"),
    ({"class_weight": {True: np.nan}}, (X, y), "class_weight contains NaN"),
    *(
        ({name: value}, (X, y), f"'{name}' parameter")
        for name, value in [
            ("C", 0),
            ("C", np.nan),
            ("gamma", -1),
            ("tol", 0),
            ("kernel", "gauss"),
            ("loss", "log"),
            ("solver", 1),
            ("degree", 2.5),
            ("n_jobs", 0),
            ("max_time", -1),
            ("cache_size", "big"),
        ]
    ),
]


@pytest.mark.parametrize(
    ("options", "arguments", "cause"), BAD_FITS, ids=[case[2] for case in BAD_FITS]
)
def test_a_bad_fit_names_its_cause_and_keeps_the_earlier_one(options, arguments, cause):
    rows, labels = blobs(60, 3)
    model = SVC().fit(rows, labels)
    expected = model.decision_function(rows)
    with pytest.raises(ValueError, match=cause):
        model.set_params(**options).fit(*arguments)
    assert_array_equal(model.set_params(n_jobs=None).decision_function(rows), expected)


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
@pytest.mark.parametrize(
    ("rows", "cause"),
    [
        (spoilt(X, np.nan), "NaN"),
        (sp.csr_matrix(spoilt(X, -np.inf)), "infinity"),
        (X[:, :3], "3 features"),
        (with_index(9), "out of range"),
    ],
)
def test_bad_rows_to_predict_name_their_cause(kernel, rows, cause):
    model = SVC(kernel=kernel).fit(X, y)
    for method in (model.predict, model.decision_function):
        with pytest.raises(ValueError, match=cause):
            method(rows)


def test_rows_beyond_float32_are_classified_in_float64():
    model = SVC().fit(X, y)
    assert_array_equal(model.predict(1e100 * X), np.full(300, model.intercept_[0] > 0))
