"""Conversion to and from scikit-learn, and on to ONNX."""

import pickle
from functools import partial

import margrave
import numpy as np
import pytest
import scipy.sparse as sp
import sklearn.svm
from margrave import from_sklearn, kernel_matrix
from numpy.testing import assert_allclose, assert_array_equal
from samples import blobs, scores
from sklearn.exceptions import NotFittedError
from sklearn.linear_model import RidgeClassifier

X, y = blobs(150, 3)
DEPRECATED = "ignore:.*probability.*:FutureWarning"
EXPORTER_WARNINGS = "ignore::FutureWarning", "ignore::DeprecationWarning"
STOPPED = "ignore::sklearn.exceptions.ConvergenceWarning"

FORMS = {
    "rbf": ({}, X),
    "sparse": ({"kernel": "poly", "coef0": 1}, sp.csr_matrix(X)),
    "linear": ({"kernel": "linear"}, X),
    "sparse linear": ({"kernel": "linear"}, sp.csr_matrix(X)),
    "precomputed": ({"kernel": "precomputed"}, kernel_matrix(X)),
    "callable": ({"kernel": kernel_matrix}, X),
    "callable with a statistic": ({"kernel": partial(kernel_matrix, gamma="scale")}, X),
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


def test_only_fitted_svms_convert():
    with pytest.raises(TypeError, match="got RidgeClassifier"):
        from_sklearn(RidgeClassifier().fit(X, y))
    with pytest.raises(NotFittedError):
        margrave.LinearSVC().to_sklearn()
    with pytest.raises(NotFittedError):
        from_sklearn(sklearn.svm.SVC())
    with pytest.raises(NotFittedError):
        margrave.SVC().to_sklearn()


@pytest.mark.filterwarnings(STOPPED, "ignore:nu is too small")
@pytest.mark.parametrize("hold", [np.asarray, sp.csr_matrix])
@pytest.mark.parametrize("classes", [2, 4])
@pytest.mark.parametrize("case", ["timestamps", "stopped early", "no steps"])
def test_a_linear_export_has_the_scores_of_coef(estimator, case, classes, hold):
    rows, labels = blobs(600, classes)
    if case == "timestamps":
        rows = np.c_[rows, 1.7e9 + np.random.default_rng(0).uniform(0, 3e7, len(rows))]
    limit = {"timestamps": 5000, "stopped early": 10, "no steps": 0}[case]
    model = estimator(kernel="linear", max_iter=limit).fit(hold(rows), labels)
    if hasattr(model, "decision_function_shape"):
        model.set_params(decision_function_shape="ovo")
    stock = model.to_sklearn()
    size = (np.abs(rows) @ np.abs(sp.csr_array(model.coef_).toarray().T)).max()
    assert_allclose(scores(stock, hold(rows)), scores(model, hold(rows)), rtol=0, atol=1e-9 * size)
    assert_allclose(
        scores(from_sklearn(stock), rows), scores(model, rows), rtol=0, atol=1e-9 * size
    )


def test_a_linear_export_keeps_the_support_vectors_that_give_its_scores(estimator):
    model = estimator(kernel="linear").fit(X + 1, y)
    assert_array_equal(model.to_sklearn().support_vectors_, model.support_vectors_)


@pytest.mark.skipif("sparse_interface" not in sklearn.get_config(), reason="an older scikit-learn")
@pytest.mark.parametrize("kernel", ["linear", "rbf"])
def test_conversion_works_under_sparse_arrays(estimator, kernel):
    with sklearn.config_context(sparse_interface="sparray"):
        rows = sp.csr_array(X + 1)
        model = estimator(kernel=kernel).fit(rows, y)
        stock = model.to_sklearn()
        assert isinstance(stock.support_vectors_, sp.csr_array)
        assert_allclose(scores(stock, rows), scores(model, rows), atol=1e-9)
        assert_allclose(scores(from_sklearn(stock), rows), scores(model, rows), atol=1e-9)


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize("name", ["SVR", "NuSVR", "OneClassSVM"])
@pytest.mark.parametrize(
    ("rows", "targets"),
    [
        (sp.random(150, 5000, 0.01, "csr", random_state=0), X[:, 0]),
        (sp.eye(3, format="csr"), [0, 0.05, 0.1]),  # `SVR` has no support vectors here.
    ],
)
def test_sparse_models_without_classes_convert_both_ways(name, kernel, rows, targets):
    stock = getattr(sklearn.svm, name)(kernel=kernel).fit(rows, targets)
    model = from_sklearn(stock)
    assert model.n_support_.tolist() == [len(stock.support_)]
    assert_allclose(scores(model, rows), scores(stock, rows), atol=1e-9)
    assert_allclose(scores(model.to_sklearn(), rows), scores(stock, rows), atol=1e-9)


def test_a_subclass_converts_with_the_parameters_that_it_hides():
    class Ours(margrave.SVC):
        def __init__(self):
            super().__init__(decision_function_shape="ovo")

    class Theirs(sklearn.svm.SVC):
        def __init__(self):
            super().__init__(decision_function_shape="ovo")

    assert Ours().fit(X, y).to_sklearn().decision_function_shape == "ovo"
    assert from_sklearn(Theirs().fit(X, y)).decision_function_shape == "ovo"


def onnx_predict(model, rows):
    reason = "skl2onnx does not support this scikit-learn"
    to_onnx = pytest.importorskip("skl2onnx", reason=reason, exc_type=ImportError).to_onnx
    from onnxruntime import InferenceSession

    rows = rows.astype(np.float32)
    session = InferenceSession(
        to_onnx(model.to_sklearn(), rows).SerializeToString(), providers=["CPUExecutionProvider"]
    )
    return session.run(None, {"X": rows})[0].ravel()


@pytest.mark.filterwarnings(*EXPORTER_WARNINGS)
def test_onnx_runtime_reproduces_the_predictions(estimator):
    model, rows = estimator().fit(X, y), blobs(200, 3, seed=1)[0].astype(np.float32)
    assert_allclose(onnx_predict(model, rows), model.predict(rows), atol=1e-4)


@pytest.mark.filterwarnings(*EXPORTER_WARNINGS)
@pytest.mark.parametrize("classes", [2, 4])
def test_onnx_runtime_reads_synthetic_support_vectors(classes):
    rows, labels = blobs(200, classes)
    model = margrave.SVC(kernel="linear").fit(rows, labels)
    model.dual_coef_ *= 2  # Now they do not give `coef_`, from which the model predicts.
    assert (model.to_sklearn().support_ == -1).all()
    assert_array_equal(onnx_predict(model, rows), model.predict(rows))


@pytest.mark.filterwarnings(*EXPORTER_WARNINGS)
@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
@pytest.mark.parametrize("nu", [0.01, 0.5])
@pytest.mark.parametrize(("count", "width", "offset"), [(8, 2, 3), (200, 30, 100), (2000, 5, 3)])
def test_one_class_rows_on_the_boundary_stay_inliers_in_onnx(kernel, nu, count, width, offset):
    rows = np.random.default_rng(0).normal(offset, size=(count, width))
    model = margrave.OneClassSVM(kernel=kernel, nu=nu).fit(rows)
    exported, found = onnx_predict(model, rows), model.decision_function(rows)
    assert (exported[model.predict(rows) == 1] == 1).all()
    assert (exported[found < -1e-4 * model.offset_] == -1).all()
