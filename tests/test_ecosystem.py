"""The estimators inside scikit-learn's own tools, against its estimators in the same place."""

import margrave
import numpy as np
import pandas as pd
import pytest
import sklearn
import sklearn.svm
from numpy.testing import assert_allclose, assert_array_equal
from samples import blobs, wavy
from sklearn.calibration import CalibratedClassifierCV
from sklearn.ensemble import BaggingClassifier, StackingClassifier
from sklearn.feature_selection import RFE
from sklearn.model_selection import GridSearchCV
from sklearn.multiclass import OneVsRestClassifier
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

X, y = blobs(240, 3)
TOOLS = {
    "pipeline": lambda kind: make_pipeline(StandardScaler(), kind()),
    "grid search": lambda kind: GridSearchCV(kind(), {"gamma": [0.01, 3]}, cv=3),
    "feature elimination": lambda kind: RFE(kind(kernel="linear"), n_features_to_select=3),
    "one against the rest": lambda kind: OneVsRestClassifier(kind()),
    "bagging": lambda kind: BaggingClassifier(
        kind(gamma=0.1), 5, random_state=0, bootstrap=False, max_features=4
    ),
    "stacking": lambda kind: StackingClassifier([("one", kind()), ("other", kind(gamma=1))], cv=3),
    "calibration": lambda kind: CalibratedClassifierCV(kind(), cv=3),
}


@pytest.mark.parametrize("name", ["SVC", "NuSVC"])
@pytest.mark.parametrize("tool", TOOLS)
def test_classifiers_work_in_a_tool_as_scikit_learns_do(tool, name):
    ours, theirs = (
        TOOLS[tool](getattr(library, name)).fit(X, y).predict(X)
        for library in (margrave, sklearn.svm)
    )
    assert (ours == theirs).mean() > 0.99


@pytest.mark.parametrize("name", ["SVR", "NuSVR"])
@pytest.mark.parametrize("tool", ["pipeline", "grid search", "feature elimination"])
def test_regressors_work_in_a_tool_as_scikit_learns_do(tool, name):
    rows, values = wavy()
    ours, theirs = (
        TOOLS[tool](getattr(library, name)).fit(rows, values).predict(rows)
        for library in (margrave, sklearn.svm)
    )
    assert_allclose(ours, theirs, atol=0.02)


def test_bagging_works_over_a_callable_kernel():
    bags = [
        BaggingClassifier(margrave.SVC(kernel=kernel, gamma="auto"), 5, random_state=0).fit(X, y)
        for kernel in ("rbf", margrave.kernel_matrix)
    ]
    assert_array_equal(bags[0].predict(X), bags[1].predict(X))


def test_weights_can_be_routed_through_a_pipeline(estimator):
    weights = np.linspace(0.5, 2, 240)
    with sklearn.config_context(enable_metadata_routing=True):
        routed = make_pipeline(estimator().set_fit_request(sample_weight=True)).fit(
            X, y, sample_weight=weights
        )
    assert_array_equal(routed[0].dual_coef_, estimator().fit(X, y, weights).dual_coef_)


def test_feature_names_are_kept_and_checked(estimator):
    frame = pd.DataFrame(X, columns=list("abcdef"))
    model = estimator().fit(frame, y)
    assert model.feature_names_in_.tolist() == list("abcdef")
    with pytest.raises(ValueError, match="same order"):
        model.predict(frame[list("fedcba")])
    assert not hasattr(model.fit(X, y), "feature_names_in_")


def test_every_parameter_of_scikit_learn_is_here_with_its_default(estimator):
    stock = getattr(sklearn.svm, estimator.__name__)().get_params()
    stock.pop("probability", None)
    assert stock.items() <= estimator().get_params().items()
