"""Pickles and copies."""

import copy
import pickle

import joblib
import margrave
import pytest
import stored_models
from margrave import _persistence, kernel_matrix
from numpy.testing import assert_allclose, assert_array_equal
from samples import blobs, scores
from sklearn.base import clone
from sklearn.metrics.pairwise import rbf_kernel

X, y = blobs(150, 3)
STORED = sorted(stored_models.FOLDER.glob("*/*.pkl"))


def test_every_released_format_has_every_stored_model():
    assert {(path.parent.name, path.stem) for path in STORED} >= {
        (f"format-{number}", name)
        for number in stored_models.RELEASED_FORMATS
        for name in stored_models.MODELS
    }


@pytest.mark.filterwarnings("ignore:The best candidate lies on the edge")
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
    # A callable may notice that its two arguments are one object, which no copy can keep.
    model = estimator(kernel=kernel).fit(X.copy(), y)
    expected = scores(model, X)
    joblib.dump(model, tmp_path / "model")
    copies = (
        pickle.loads(pickle.dumps(model)),
        copy.deepcopy(model),
        joblib.load(tmp_path / "model", mmap_mode="r"),
        clone(model).fit(X.copy(), y),
    )
    for each in copies:
        assert_array_equal(scores(each, X), expected)


def test_a_pickle_names_no_private_module():
    for model in (margrave.SVCCV(Cs=1, gammas=1), margrave.SVC(kernel=rbf_kernel)):
        assert b"margrave._" not in pickle.dumps(model.fit(X, y))


def test_a_stored_callable_model_keeps_its_scores_through_a_new_pickle_and_an_export():
    path = stored_models.FOLDER / "format-1" / "SVC-callable.pkl"
    model, rows, (expected, _) = pickle.loads(path.read_bytes())
    assert len(model.support_) < len(rows)
    for each in (pickle.loads(pickle.dumps(model)), model.to_sklearn()):
        assert_allclose(each.decision_function(rows), expected, atol=1e-9)


def test_arrays_that_do_not_match_are_refused():
    model = margrave.SVC().fit(X, y)
    model.n_support_[0] += 1
    with pytest.raises(ValueError, match="do not match"):
        model.predict(X)
