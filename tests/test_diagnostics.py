"""`diagnose`, and the pictures."""

import io

import matplotlib.pyplot as plt
import numpy as np
import oracle
import pandas as pd
import pytest
import scipy.sparse as sp
from margrave import SVC, SVCCV, SVR, SVRCV, NuSVC, diagnose, kernel_matrix, plot, solve_dual
from numpy.testing import assert_allclose
from samples import blobs, curved, separable, wavy
from sklearn.datasets import load_breast_cancer
from sklearn.exceptions import ConvergenceWarning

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
        (1e-6, (X, y), ["nearly constant"]),
        (1e3, (X, y), ["nearly the identity"]),
        ("scale", load_breast_cancer(return_X_y=True), ["standardising"]),
    ],
)
def test_advice_names_what_to_change(gamma, data, advice):
    found = diagnose(SVC(gamma=gamma).fit(*data), *data).advice
    assert len(found) == len(advice)
    assert all(words in text for words, text in zip(advice, found, strict=True))


def test_other_data_and_other_models_are_refused():
    with pytest.raises(ValueError, match="fitted on"):
        diagnose(SVC().fit(X, y), X[::-1], y[::-1])
    with pytest.raises(TypeError, match="SVC or NuSVC"):
        diagnose(SVR().fit(X, SIGNS), X, SIGNS)


def test_matplotlib_is_imported_only_with_the_plots(run_python):
    output = run_python("""
        import sys, margrave
        print("matplotlib" in sys.modules, margrave.plot.convergence.__name__)
    """)
    assert output == "False convergence"


@pytest.fixture
def ax():
    yield plt.subplots()[1]
    plt.close("all")


def legend(ax):
    ax.figure.savefig(io.BytesIO(), format="png")
    return [text.get_text() for text in ax.get_legend().get_texts()]


@pytest.mark.parametrize("names", [["_low", r"$\bad{$"], ["_low", r"$\bad{$", "<b>"]])
def test_regions_mark_every_support_vector_and_keep_text_as_text(ax, names):
    rows, labels = blobs(150, len(names), width=2, seed=3)
    frame, labels = pd.DataFrame(rows, columns=[r"$\cost{$", "b"]), np.array(names)[labels]
    model = SVC().fit(frame, labels)
    assert plot.decision_regions(model, frame, labels, ax=ax, resolution=40) is ax
    assert legend(ax)[: len(names)] == sorted(names)
    assert ax.get_xlabel() == r"$\cost{$"
    marks = [
        len(drawn.get_offsets())
        for drawn in ax.collections
        if type(drawn).__name__ == "PathCollection"
    ]
    assert sum(marks[len(names) :]) == len(model.support_)


@pytest.mark.parametrize("quantity", ["violation", "objective"])
def test_convergence_draws_a_line_for_each_solve(ax, quantity):
    results = {
        name: solve_dual(kernel_matrix(X), SIGNS, solver=name, history=True)
        for name in ("smo", "projected_gradient")
    }
    assert legend(plot.convergence(results, quantity=quantity, ax=ax)) == list(results)
    assert ax.lines[0].get_xdata()[-1] == results["smo"].n_iter
    with pytest.raises(ValueError, match="history=True"):
        plot.convergence(solve_dual(kernel_matrix(X), SIGNS), ax=ax)


@pytest.mark.parametrize(
    ("search", "data"), [(SVCCV(Cs=3, gammas=2), (X, y)), (SVRCV(Cs=3, gammas=2), wavy())]
)
def test_the_heat_map_frames_the_best_cell(ax, search, data):
    plot.search_heatmap(search.fit(*data), ax=ax)
    column, row = np.add(ax.patches[0].get_xy(), 0.5).astype(int)
    assert ax.images[0].get_array()[row, column] == search.best_score_
    assert (search.Cs_[row], search.gammas_[column]) == (
        search.best_params_["C"],
        search.best_params_["gamma"],
    )
