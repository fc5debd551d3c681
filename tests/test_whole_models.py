"""`to_sklearn` and `from_sklearn` on models that hold SVMs, and on to ONNX and skops."""

import pickle

import margrave
import numpy as np
import pytest
import sklearn.svm
import skops.io
from margrave import SVC, SVCCV, SVRCV, from_sklearn, to_sklearn
from numpy.testing import assert_allclose, assert_array_equal
from samples import blobs, scores
from sklearn.calibration import CalibratedClassifierCV
from sklearn.compose import TransformedTargetRegressor
from sklearn.ensemble import BaggingClassifier, StackingClassifier, VotingRegressor
from sklearn.exceptions import NotFittedError
from sklearn.feature_selection import RFE
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import FunctionTransformer, StandardScaler

X, y = blobs(90, 3)
ONE = {"Cs": 1, "gammas": 1, "cv": 2}
# Each takes the module that has the SVMs.
MODELS = {
    "pipeline": lambda svm: make_pipeline(StandardScaler(), svm.SVC(C=3)),
    "one class": lambda svm: make_pipeline(StandardScaler(), svm.OneClassSVM()),
    "search": lambda svm: GridSearchCV(svm.SVC(), {"C": [1, 3]}, cv=2),
    "search over models": lambda svm: GridSearchCV(
        Pipeline([("last", svm.SVC())]), {"last": [svm.SVC(), svm.NuSVC()]}, cv=2
    ),
    "calibrator": lambda svm: CalibratedClassifierCV(svm.SVC(), cv=2),
    "bagging": lambda svm: BaggingClassifier(svm.SVC(), 3, random_state=0),
    "stacking": lambda svm: StackingClassifier([("one", svm.NuSVC())], svm.SVC(), cv=2),
    "voting": lambda svm: VotingRegressor([("one", svm.SVR()), ("other", svm.NuSVR())]),
    "against the rest": lambda svm: OneVsRestClassifier(svm.SVC()),
    "selection": lambda svm: make_pipeline(RFE(svm.SVC(kernel="linear")), svm.SVC()),
    "scaled target": lambda svm: TransformedTargetRegressor(
        svm.SVR(), transformer=StandardScaler()
    ),
}
SEARCHES = {
    "SVCCV": lambda svm: SVCCV(preprocessing=StandardScaler(), **ONE),
    "SVRCV last": lambda svm: make_pipeline(StandardScaler(), SVRCV(epsilons=1, **ONE)),
    "SVCCV last": lambda svm: make_pipeline(
        StandardScaler(), SVCCV(preprocessing=StandardScaler(), **ONE)
    ),
    "SVCCV calibrated": lambda svm: CalibratedClassifierCV(SVCCV(**ONE), cv=2),
    "SVM in preprocessing": lambda svm: SVCCV(preprocessing=RFE(SVC(kernel="linear")), **ONE),
}
ALL = MODELS | SEARCHES


def outputs(model):
    return model.predict_proba(X) if hasattr(model, "predict_proba") else scores(model, X)


@pytest.mark.parametrize("name", ALL)
def test_an_export_has_the_scores_and_no_margrave_and_leaves_the_original(name):
    model = ALL[name](margrave).fit(X, y)
    before = pickle.dumps(model)
    exported = pickle.dumps(to_sklearn(model))
    assert b"margrave" not in exported
    assert pickle.dumps(model) == before
    assert_allclose(outputs(pickle.loads(exported)), outputs(model), atol=1e-9)


@pytest.mark.parametrize("name", MODELS)
def test_an_import_has_the_scores_and_no_stock_svm_and_leaves_the_original(name):
    model = MODELS[name](sklearn.svm).fit(X, y)
    imported = from_sklearn(model)
    assert b"sklearn.svm" not in pickle.dumps(imported)
    assert b"margrave" not in pickle.dumps(model)
    assert_allclose(outputs(imported), outputs(model), atol=1e-9)


def test_the_copy_is_independent_and_may_hold_a_lambda():
    model = make_pipeline(FunctionTransformer(lambda rows: 2 * rows), StandardScaler(), SVC())
    exported = to_sklearn(model.fit(X, y))
    assert_array_equal(exported.predict(X), model.predict(X))
    assert not np.shares_memory(exported[1].mean_, model[1].mean_)


def test_the_unfitted_svm_inside_keeps_its_parameters():
    model = CalibratedClassifierCV(SVC(C=7, kernel="poly", probability=True), cv=2).fit(X, y)
    expected = sklearn.svm.SVC(C=7, kernel="poly", probability=True)
    assert to_sklearn(model).estimator.get_params() == expected.get_params()


def test_the_searchs_method_exports_its_preprocessing_too():
    search = SEARCHES["SVM in preprocessing"](margrave).fit(X, y)
    assert b"margrave" not in pickle.dumps(search.to_sklearn())
    assert_array_equal(search.to_sklearn().predict(X), search.predict(X))


@pytest.mark.parametrize("convert", [to_sklearn, from_sklearn])
def test_a_model_must_be_fitted_and_hold_an_svm(convert):
    with pytest.raises(NotFittedError):
        convert(make_pipeline(StandardScaler(), SVC()))
    with pytest.raises(TypeError, match="holds one; got StandardScaler"):
        convert(StandardScaler().fit(X))


@pytest.mark.filterwarnings("ignore::FutureWarning", "ignore::DeprecationWarning")
@pytest.mark.parametrize(
    "name", ["pipeline", "search", "calibrator", "voting", *list(SEARCHES)[:4]]
)
def test_skl2onnx_exports_the_result(name):
    reason = "skl2onnx does not support this scikit-learn"
    to_onnx = pytest.importorskip("skl2onnx", reason=reason, exc_type=ImportError).to_onnx
    from onnxruntime import InferenceSession

    model, rows = ALL[name](margrave).fit(X, y), X.astype(np.float32)
    graph = to_onnx(to_sklearn(model), rows).SerializeToString()
    found = InferenceSession(graph, providers=["CPUExecutionProvider"]).run(None, {"X": rows})[0]
    assert_allclose(found.ravel(), model.predict(rows), atol=1e-4)


@pytest.mark.parametrize("name", ["pipeline", "bagging", "SVCCV", "SVRCV last", "SVCCV last"])
def test_skops_loads_the_result_with_nothing_extra_trusted(name):
    model = ALL[name](margrave).fit(X, y)
    loaded = skops.io.loads(skops.io.dumps(to_sklearn(model)))
    assert_allclose(outputs(loaded), outputs(model), atol=1e-9)


@pytest.mark.parametrize("name", ["search", "calibrator", "stacking"])
def test_skops_asks_to_trust_only_what_it_would_in_a_stock_model(name):
    ours, stock = (MODELS[name](library).fit(X, y) for library in (margrave, sklearn.svm))
    found, expected = (
        skops.io.get_untrusted_types(data=skops.io.dumps(each))
        for each in (to_sklearn(ours), stock)
    )
    assert found == expected
