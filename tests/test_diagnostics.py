"""`diagnose`."""

import numpy as np
import oracle
import pandas as pd
import pytest
import scipy.sparse as sp
import sklearn.svm
from margrave import SVC, SVCCV, SVR, NuSVC, NuSVR, OneClassSVM, diagnose, kernel_matrix
from numpy.testing import assert_allclose, assert_array_equal
from samples import blobs, curved, separable, wavy
from sklearn.datasets import load_breast_cancer
from sklearn.decomposition import PCA
from sklearn.exceptions import ConvergenceWarning
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

X, y = curved()
SIGNS = np.where(y, 1.0, -1.0)


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
@pytest.mark.parametrize("hold", [np.asarray, sp.csr_array])
def test_both_objectives_meet_at_the_optimum(loss, hold):
    weights = np.random.default_rng(0).integers(0, 3, 300)
    model = SVC(C=5, gamma=0.3, loss=loss, tol=1e-8, class_weight={True: 2}).fit(
        hold(X), y, weights
    )
    report, kept = diagnose(model, hold(X), y, weights), weights > 0
    optimum = oracle.svc(
        kernel_matrix(X[kept], gamma=0.3),
        SIGNS[kept],
        5,
        (weights * (1 + y))[kept],
        loss != "hinge",
    )
    assert report.dual_objective == pytest.approx(optimum, rel=1e-7)
    assert report.primal_objective == pytest.approx(-optimum, rel=1e-7)
    assert report.kkt_violation <= 1e-8
    with pytest.raises(ValueError, match="sample_weight"):
        diagnose(model, hold(X), y, weights == 1)


def test_an_early_stop_shows_its_gap():
    with pytest.warns(ConvergenceWarning):
        model = SVC(max_iter=30).fit(X, y)
    report = diagnose(model, X, y)
    assert report.duality_gap > 10
    assert report.kkt_violation == pytest.approx(model.kkt_violation_[0])


def test_margin_and_radius_are_the_geometric_ones():
    rows, signs = separable(80)
    model = SVC(kernel="linear", C=np.inf).fit(rows, signs)
    report, K = diagnose(model, rows, signs), rows @ rows.T
    radius_squared = -oracle.solve_qp(
        2 * K, -K.diagonal(), ([np.ones(80)], [1.0]), oracle.box(0.0, np.inf, 80)
    )[1]
    assert report.margin == pytest.approx(1 / np.linalg.norm(model.coef_))
    assert report.radius_margin == pytest.approx(radius_squared / report.margin**2 / 80, rel=1e-4)
    assert report.duality_gap == pytest.approx(0, abs=1e-8)


def test_roles_follow_slack_and_support():
    model = SVC(tol=1e-8).fit(X, y)
    report, alpha = diagnose(model, X, y), np.zeros(300)
    alpha[model.support_] = np.abs(model.dual_coef_[0])
    assert_allclose(report.slack, np.maximum(1 - SIGNS * model.decision_function(X), 0))
    assert ((report.roles == "outside") == (alpha == 0)).all()
    assert ((report.roles == "on") == ((alpha > 0) & (alpha < 1))).all()
    assert ((report.roles == "misclassified") == (model.predict(X) != y)).all()
    assert f"{(report.roles == 'inside').sum()} inside it" in str(report)


@pytest.mark.parametrize(
    "model", [SVC(tol=1e-7), NuSVC(tol=1e-7), SVC(kernel=kernel_matrix, tol=1e-7)]
)
def test_several_classes_are_reported_by_pair(model):
    rows, labels = blobs(200, 3)
    report = diagnose(model.fit(rows, labels), rows, labels)
    assert [pair.classes for pair in report.pairs] == [(0, 1), (0, 2), (1, 2)]
    assert_allclose(report.duality_gap, 0, atol=1e-4)
    assert_allclose(report.kkt_violation, model.kkt_violation_, atol=1e-9)


@pytest.mark.parametrize(
    ("gamma", "data", "advice"),
    [
        ("scale", (X, y), []),
        (1e-6, (X, y), ["nearly constant", "only the majority class"]),
        (1e3, (X, y), ["nearly the identity"]),
        ("scale", load_breast_cancer(return_X_y=True), ["standardising"]),
    ],
)
def test_advice_names_what_to_change(gamma, data, advice):
    found = diagnose(SVC(gamma=gamma).fit(*data), *data).advice
    assert len(found) == len(advice)
    assert all(words in text for words, text in zip(advice, found, strict=True))


def test_other_data_and_other_models_are_refused():
    for model in (SVC(), SVR(), make_pipeline(StandardScaler(), OneClassSVM())):
        with pytest.raises(ValueError, match="fitted on"):
            diagnose(model.fit(X, y), X[::-1], y[::-1])
    with pytest.raises(ValueError, match="needs the y"):
        diagnose(SVC().fit(X, y), X)
    with pytest.raises(TypeError, match="from_sklearn"):
        diagnose(sklearn.svm.SVC().fit(X, y), X, y)
    with pytest.raises(ValueError, match="refit=True"):
        diagnose(SVCCV(Cs=1, gammas=1, refit=False).fit(X, y), X, y)


@pytest.mark.parametrize("hold", [np.asarray, sp.csr_array])
@pytest.mark.parametrize(
    "model",
    [SVR(C=3), SVR(loss="squared_epsilon_insensitive"), NuSVR(nu=0.3), NuSVR(nu=1), OneClassSVM()],
)
def test_the_objectives_meet_in_regression_and_for_one_class(model, hold):
    (rows, values), weights = wavy(), np.random.default_rng(0).integers(0, 3, 300)
    model.set_params(tol=1e-8).fit(hold(rows), values, weights)
    report = diagnose(model, hold(rows), values, weights)
    assert report.primal_objective == pytest.approx(-report.dual_objective, rel=1e-7)
    assert report.kkt_violation <= 1e-8
    is_support = np.isin(np.arange(300), model.support_)
    assert is_support[(report.roles == "outside") & (weights > 0)].all()
    assert not is_support[report.roles == "inside"].any()
    if not isinstance(model, NuSVR):
        assert report.dual_objective == pytest.approx(model.dual_objective_[0], rel=1e-7)


@pytest.mark.parametrize("kind", [SVR, OneClassSVM])
def test_an_early_stop_shows_without_classes_too(kind):
    with pytest.warns(ConvergenceWarning):
        model = kind(max_iter=10).fit(*wavy())
    report = diagnose(model, *wavy())
    assert report.kkt_violation == pytest.approx(model.kkt_violation_[0])
    assert "not converged" in report.summary


@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(StandardScaler(), "passthrough", make_pipeline(SVC(gamma=0.3))),
        GridSearchCV(make_pipeline(StandardScaler(), SVC(gamma=0.3)), {"svc__C": [1]}),
        SVCCV(Cs=[1], gammas=[0.3], preprocessing=StandardScaler()),
        make_pipeline(StandardScaler(), SVCCV(Cs=[1], gammas=[0.3])),
    ],
)
def test_a_pipeline_or_a_search_gets_the_report_of_its_svm(model):
    frame = pd.DataFrame(X * [1, 1e4, 1, 1], columns=list("abcd"))
    rows = StandardScaler().fit_transform(frame)
    expected = diagnose(SVC(gamma=0.3).fit(rows, y), rows, y)
    assert str(diagnose(model.fit(frame, y), frame, y)) == str(expected)


def test_a_step_may_transform_a_little_differently_than_it_fitted():
    rows, labels = blobs(200, 2, width=40)
    reduce = PCA(5, svd_solver="randomized", iterated_power=3, random_state=0)
    model = make_pipeline(reduce, SVC()).fit(rows, labels)
    assert not np.allclose(reduce.transform(rows)[model[-1].support_], model[-1].support_vectors_)
    found = diagnose(model, rows, labels).dual_objective
    assert found == pytest.approx(model[-1].dual_objective_[0])


def test_the_report_opens_with_the_summary_and_the_advice_and_fits_one_screen():
    rows, labels = blobs(260, 26)
    rows, labels = rows * [1e4, 1, 1, 1, 1, 1], np.char.add(labels.astype(str), "long\n" * 40)
    report = diagnose(SVC().fit(rows, labels), rows, labels)
    lines = str(report).splitlines()
    assert lines[0].startswith("SVC on 260 rows in 26 classes: training accuracy")
    assert lines[2].startswith("  - The features need standardising")
    assert len(lines) <= 24
    assert max(map(len, lines)) <= 100
    assert len(report.pairs) == 325


@pytest.mark.parametrize(
    ("model", "scale", "advice"),
    [
        (SVR(), 1, []),
        (SVR(), 1e5, ["C=1 is too small", "epsilon=0.1 is tiny"]),
        (SVR(C=1e5, epsilon=1e4), 1e5, []),
        (SVR(loss="squared_epsilon_insensitive", epsilon=0), 1e5, []),
        (NuSVR(), 1e5, ["C=1 is too small"]),
        (SVR(), 1e-2, ["epsilon=0.1 is too large"]),
        (NuSVR(), 1e-6, ["C=1 is very large"]),
    ],
)
def test_advice_compares_c_and_epsilon_with_the_targets_scale(model, scale, advice):
    rows, values = wavy(100)
    found = diagnose(model.fit(rows, scale * values), rows, scale * values).advice
    assert all(map(str.startswith, found, advice, strict=True))


def test_advice_names_a_vanished_nu_margin():
    with pytest.warns(UserWarning, match="margin vanishes"):
        model = NuSVC(nu=0.1, kernel="linear").fit(X, y)
    report = diagnose(model, X, y)
    assert any("margin has vanished" in text for text in report.advice)
    assert_array_equal(report.roles == "misclassified", SIGNS * model.decision_function(X) <= 0)
    assert diagnose(NuSVC(nu=0.005).fit(*separable(400)), *separable(400)).advice == ()
