"""Pickles, and conversion to and from scikit-learn."""

import copy
import pickle

import joblib
import margrave
import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.svm
import stored_models
from margrave import _persistence, from_sklearn, kernel_matrix
from numpy.testing import assert_allclose, assert_array_equal
from samples import blobs, scores
from sklearn.base import clone
from sklearn.exceptions import NotFittedError

X, y = blobs(150, 3)
STORED = sorted(stored_models.FOLDER.glob("*/*.pkl"))
DEPRECATED = "ignore:.*probability.*:FutureWarning"


def test_every_format_has_every_stored_model():
    formats = range(1, _persistence.FORMAT + 1)
    assert {path.parent.name for path in STORED} == {f"format-{number}" for number in formats}
    assert {path.stem for path in STORED} == set(stored_models.MODELS)


@pytest.mark.parametrize("path", STORED, ids=lambda path: f"{path.parent.name}/{path.stem}")
def test_a_stored_model_opens_whole(path):
    model, rows, expected = pickle.loads(path.read_bytes())
    for found, stored in zip(stored_models.outputs(model, rows), expected, strict=True):
        assert_allclose(found, stored, atol=1e-9)
    assert vars(clone(model).fit(rows, stored_models.y)).keys() == vars(model).keys()


def test_a_newer_format_is_refused(monkeypatch):
    with monkeypatch.context() as later:
        later.setattr(_persistence, "FORMAT", _persistence.FORMAT + 1)
        saved = pickle.dumps(margrave.SVC().fit(X, y))
    with pytest.raises(ValueError, match="newer Margrave"):
        pickle.loads(saved)


@pytest.mark.parametrize("kernel", ["linear", "rbf", kernel_matrix])
def test_copies_of_a_used_model_give_the_same_bits(estimator, kernel, tmp_path):
    model = estimator(kernel=kernel).fit(X, y)
    expected = scores(model, X)
    joblib.dump(model, tmp_path / "model")
    copies = (
        pickle.loads(pickle.dumps(model)),
        copy.deepcopy(model),
        joblib.load(tmp_path / "model", mmap_mode="r"),
        clone(model).fit(X, y),
    )
    for each in copies:
        assert_array_equal(scores(each, X), expected)


def test_a_pickle_names_no_private_module():
    assert b"margrave._" not in pickle.dumps(margrave.SVCCV(Cs=1, gammas=1).fit(X, y))


def test_arrays_that_do_not_match_are_refused():
    model = margrave.SVC().fit(X, y)
    model.n_support_[0] += 1
    with pytest.raises(ValueError, match="do not match"):
        model.predict(X)


FORMS = {
    "rbf": ({}, X),
    "sparse": ({"kernel": "poly", "coef0": 1}, sp.csr_matrix(X)),
    "linear": ({"kernel": "linear"}, X),
    "sparse linear": ({"kernel": "linear"}, sp.csr_matrix(X)),
    "precomputed": ({"kernel": "precomputed"}, kernel_matrix(X)),
    "callable": ({"kernel": kernel_matrix}, X),
}


@pytest.mark.parametrize("labels", [y, y % 2], ids=["three", "two"])
@pytest.mark.parametrize("form", FORMS)
def test_conversion_keeps_the_scores_both_ways(estimator, form, labels):
    options, rows = FORMS[form]
    rows = rows + 1 if form == "linear" else rows
    options = options | ({"nu": 0.6} if estimator is margrave.NuSVC else {})
    stock_kind = getattr(sklearn.svm, estimator.__name__)
    ours, theirs = estimator(**options).fit(rows, labels), stock_kind(**options).fit(rows, labels)
    assert type(ours.to_sklearn()) is stock_kind
    assert type(from_sklearn(theirs)) is estimator
    assert_allclose(
        scores(pickle.loads(pickle.dumps(ours.to_sklearn())), rows), scores(ours, rows), atol=1e-9
    )
    assert_allclose(
        scores(pickle.loads(pickle.dumps(from_sklearn(theirs))), rows),
        scores(theirs, rows),
        atol=1e-9,
    )


@pytest.mark.filterwarnings(DEPRECATED)
@pytest.mark.parametrize("labels", [y, y % 2], ids=["three", "two"])
def test_conversion_keeps_probabilities_within_libsvms_own_tolerance(labels):
    ours = margrave.SVC(probability=True).fit(X, labels)
    theirs = sklearn.svm.SVC(probability=True, random_state=0).fit(X, labels)
    assert_allclose(ours.to_sklearn().predict_proba(X), ours.predict_proba(X), atol=0.01)
    assert_allclose(from_sklearn(theirs).predict_proba(X), theirs.predict_proba(X), atol=0.01)


def test_only_fitted_kernel_machines_convert():
    with pytest.raises(TypeError, match="LinearSVC"):
        from_sklearn(sklearn.svm.LinearSVC().fit(X, y))
    with pytest.raises(NotFittedError):
        from_sklearn(sklearn.svm.SVC())
    with pytest.raises(NotFittedError):
        margrave.SVC().to_sklearn()


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")
def test_onnx_runtime_reproduces_the_predictions(estimator):
    from onnxruntime import InferenceSession

    reason = "skl2onnx does not support this scikit-learn"
    to_onnx = pytest.importorskip("skl2onnx", reason=reason, exc_type=ImportError).to_onnx

    model, rows = estimator().fit(X, y), blobs(200, 3, seed=1)[0].astype(np.float32)
    session = InferenceSession(
        to_onnx(model.to_sklearn(), rows).SerializeToString(), providers=["CPUExecutionProvider"]
    )
    assert_allclose(session.run(None, {"X": rows})[0].ravel(), model.predict(rows), atol=1e-4)
