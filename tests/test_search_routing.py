"""Weights, groups and other metadata reach the parts of a search as in `GridSearchCV`."""

import warnings

import numpy as np
import pytest
import sklearn
import sklearn.svm
from margrave import SVC, SVCCV, SVR, SVRCV
from numpy.testing import assert_allclose
from samples import curved, scores
from sklearn.base import clone
from sklearn.exceptions import UnsetMetadataPassedError
from sklearn.metrics import get_scorer, make_scorer
from sklearn.model_selection import GridSearchCV, GroupKFold, cross_val_score
from sklearn.pipeline import make_pipeline

pytestmark = pytest.mark.filterwarnings("ignore:The best candidate lies on the edge")
X, y = curved(200)
y = y.astype(int)
WEIGHTS, GROUPS = np.where(y, 10.0, 1.0), np.arange(200) % 9
CS = [0.05, 1, 100]


@pytest.fixture
def _routing():
    with sklearn.config_context(enable_metadata_routing=True):
        yield


@pytest.fixture(params=["SVCCV", "SVRCV"])
def searches(request):
    """Builds our search and the equivalent `GridSearchCV`."""

    def build(**options):
        if request.param == "SVCCV":
            ours, single = SVCCV(Cs=CS, gammas=[0.1], **options), SVC(gamma=0.1)
        else:
            ours, single = SVRCV(Cs=CS, gammas=[0.1], epsilons=[0.1], **options), SVR(gamma=0.1)
        return ours, GridSearchCV(single, {"C": CS}, **options)

    return build


def assert_same_search(ours, theirs):
    assert_allclose(*(each.cv_results_["mean_test_score"] for each in (ours, theirs)), atol=1e-6)
    assert_allclose(scores(ours, X), scores(theirs, X))


def error(truth, predicted):
    return np.abs(truth - predicted).mean()


def weighing_scorer(model, rows, truth, sample_weight=None):
    return -np.average(np.abs(truth - model.predict(rows)), weights=sample_weight)


@pytest.mark.parametrize(
    ("scoring", "takes_weights"),
    [
        (None, True),
        ("neg_mean_squared_error", True),
        (weighing_scorer, True),
        (make_scorer(error, greater_is_better=False), False),
        (lambda model, rows, truth: model.score(rows, truth), False),
    ],
)
def test_without_routing_a_scorer_is_weighted_or_warned_of(searches, scoring, takes_weights):
    ours, theirs = searches(scoring=scoring, cv=GroupKFold(3))
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        ours.fit(X, y, sample_weight=WEIGHTS, groups=GROUPS)
    with warnings.catch_warnings(action="ignore"):
        theirs.fit(X, y, sample_weight=WEIGHTS, groups=GROUPS)
    assert_same_search(ours, theirs)
    weighted = takes_weights and not sklearn.__version__.startswith("1.6.")
    assert any("does not support sample_weight" in str(each.message) for each in caught) != weighted


def test_other_metadata_needs_routing():
    with pytest.raises(TypeError, match="enable_metadata_routing"):
        SVCCV().fit(X, y, costs=WEIGHTS)


@pytest.mark.usefixtures("_routing")
@pytest.mark.parametrize("scoring", [None, "neg_mean_squared_error"])
@pytest.mark.parametrize(
    ("for_fit", "for_score"), [(True, True), (True, False), (False, True), ("one", "other")]
)
def test_with_routing_weights_go_where_they_are_requested(searches, scoring, for_fit, for_score):
    scorer = scoring and get_scorer(scoring).set_score_request(sample_weight=for_score)
    ours, theirs = searches(scoring=scorer)
    for each in (ours, theirs.estimator):
        each.set_fit_request(sample_weight=for_fit).set_score_request(sample_weight=for_score)
    params = {"one": WEIGHTS, "other": 1.0 + GROUPS} if for_fit == "one" else {}
    params = params or {"sample_weight": WEIGHTS}
    ours = clone(ours).fit(X, y, **params)
    assert_same_search(ours, theirs.fit(X, y, **params))
    params = {name: params[name] for name in params if for_score and name != "one"}
    assert ours.score(X, y, **params) == pytest.approx(theirs.score(X, y, **params))


def outcome(model, **params):
    """The scores after a fit, or the error for a request that was never set."""
    try:
        return scores(model.fit(X, y, **params), X).round(2).tolist()
    except UnsetMetadataPassedError:
        return "unset"


@pytest.mark.usefixtures("_routing")
@pytest.mark.parametrize("scoring", [None, "neg_mean_squared_error"])
def test_a_scorer_without_a_request_is_treated_alike(searches, scoring):
    ours, theirs = searches(scoring=scoring)
    theirs.estimator.set_fit_request(sample_weight=True)
    assert outcome(ours, sample_weight=WEIGHTS) == outcome(theirs, sample_weight=WEIGHTS)


@pytest.mark.usefixtures("_routing")
def test_an_estimator_without_a_request_is_treated_as_scikit_learns():
    ours, theirs = (make_pipeline(kind(gamma=0.1, tol=1e-8)) for kind in (SVC, sklearn.svm.SVC))
    assert outcome(ours, sample_weight=WEIGHTS) == outcome(theirs, sample_weight=WEIGHTS)


@pytest.mark.usefixtures("_routing")
def test_a_scorer_gets_its_own_metadata_for_the_test_rows(searches):
    def cost(truth, predicted, costs, factor):
        return factor * np.abs(truth - predicted) @ costs

    scorer = make_scorer(cost, greater_is_better=False).set_score_request(costs=True, factor=True)
    assert_same_search(
        *(each.fit(X, y, costs=WEIGHTS, factor=0.01) for each in searches(scoring=scorer))
    )


@pytest.mark.usefixtures("_routing")
def test_a_nested_search_is_routed_its_groups(searches):
    ours, theirs = (
        cross_val_score(make_pipeline(each), X, y, cv=2, params={"groups": GROUPS})
        for each in searches(cv=GroupKFold(3))
    )
    assert_allclose(ours, theirs)


def test_a_scorer_may_be_annotated_with_names_that_only_a_type_checker_imports():
    def scorer(model: Regressor, rows, truth, sample_weight=None):  # noqa: F821
        return weighing_scorer(model, rows, truth, sample_weight)

    found, expected = (
        SVRCV(Cs=1, gammas=1, scoring=each).fit(X, y, WEIGHTS) for each in (scorer, weighing_scorer)
    )
    assert found.best_score_ == expected.best_score_
