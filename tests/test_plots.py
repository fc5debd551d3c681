"""The pictures."""

import io

import matplotlib.pyplot as plt
import numpy as np
import pandas as pd
import pytest
import sklearn.svm
from margrave import SVC, SVCCV, SVR, SVRCV, LinearSVC, kernel_matrix, plot, solve_dual
from numpy.testing import assert_allclose, assert_array_equal
from samples import blobs, curved, wavy
from sklearn.compose import make_column_transformer
from sklearn.decomposition import PCA
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

pytestmark = pytest.mark.filterwarnings("ignore:The best candidate lies on the edge")
X, y = curved()
SIGNS = np.where(y, 1.0, -1.0)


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


def test_the_heat_map_shows_the_epsilon_in_its_title(ax):
    rows, values = wavy(100)
    pipeline = make_pipeline(StandardScaler(), SVRCV(Cs=2, gammas=2, epsilons=[3, 0.25, 2]))
    plot.search_heatmap(pipeline.fit(rows, values), ax=ax)
    results = pipeline[-1].cv_results_
    assert ax.get_title() == "epsilon = 0.25"
    shown = results["mean_test_score"][results["param_epsilon"] == 0.25]
    assert_array_equal(ax.images[0].get_array().ravel(), shown)


def test_the_heat_map_shows_the_chosen_metric_and_keeps_its_name_as_text(ax):
    name = r"$\bad{$"
    search = SVCCV(Cs=2, gammas=2, scoring={name: "f1", "auc": "roc_auc"}, refit=False).fit(X, y)
    with pytest.raises(ValueError, match=r"'metric' parameter.*'auc'"):
        plot.search_heatmap(search, ax=ax)
    plot.search_heatmap(search, metric=name, ax=ax).figure.savefig(io.BytesIO(), format="png")
    assert_array_equal(ax.images[0].get_array().ravel(), search.cv_results_[f"mean_test_{name}"])


@pytest.mark.parametrize("classes", [2, 3])
@pytest.mark.parametrize(
    "model",
    [
        make_pipeline(make_column_transformer((StandardScaler(), ["b", "a"])), SVC()),
        SVCCV(Cs=2, gammas=1, preprocessing=StandardScaler()),
        GridSearchCV(make_pipeline(StandardScaler(), SVC()), {"svc__C": [1]}),
        make_pipeline(StandardScaler(), LinearSVC()),
        LinearSVC(multi_class="crammer_singer"),
        sklearn.svm.LinearSVC(multi_class="crammer_singer", C=1e-3, max_iter=10**6),
    ],
)
def test_regions_are_the_predictions_in_the_callers_own_units(ax, model, classes):
    rows, labels = blobs(90, classes, width=2, seed=3)
    labels[:8] = labels[8:16]  # So that every model has errors to mark.
    frame = pd.DataFrame(rows * [1, 5] + [0, 2], columns=["a", "b"])
    plot.decision_regions(model.fit(frame, labels), frame, labels, ax=ax, resolution=20)
    left, right, bottom, top = ax.images[0].get_extent()
    across, up = np.meshgrid(np.linspace(left, right, 20), np.linspace(bottom, top, 20))
    expected = model.predict(pd.DataFrame({"a": across.ravel(), "b": up.ravel()}))
    assert_array_equal(ax.images[0].get_array().ravel(), expected)
    assert ax.get_ylabel() == "b"
    assert legend(ax)[-1] == "misclassified"
    assert_allclose(ax.collections[-1].get_offsets(), frame[model.predict(frame) != labels])


def test_regions_show_the_plane_that_a_pipeline_reduces_to(ax):
    model = make_pipeline(PCA(2), SVC()).fit(X, y)
    plot.decision_regions(model, X, y, ax=ax, resolution=20)
    assert_allclose(ax.collections[1].get_offsets(), model[0].transform(X)[~y])


FLAT = X[:, :2]


@pytest.mark.parametrize(
    ("draw", "error", "remedy"),
    [
        (lambda: plot.decision_regions(SVC().fit(X, y), X, y), ValueError, r"PCA\(2\)"),
        (lambda: plot.decision_regions(SVC().fit(FLAT, y), FLAT[:9], y[:9]), ValueError, "300 tr"),
        (lambda: plot.decision_regions(SVR().fit(FLAT, y), FLAT, y), TypeError, "a classifier"),
        (lambda: plot.decision_regions(sklearn.svm.SVC(), FLAT, y), TypeError, "from_sklearn"),
        (lambda: plot.decision_regions(FLAT, y, SVC()), TypeError, "fitted Margrave SVM"),
        (lambda: plot.decision_regions(SVC(), FLAT, y), NotFittedError, "fit"),
        (lambda: plot.decision_regions(SVC().fit(FLAT, y), FLAT, None), ValueError, "labels"),
        (lambda: plot.decision_regions(SVC(), FLAT, y, resolution=1), ValueError, "from 2"),
        (lambda: plot.decision_regions(SVC().fit(FLAT, y), FLAT, y, ax=[]), TypeError, "one mat"),
        (lambda: plot.convergence(SVC().fit(X, y)), TypeError, "solve_dual"),
        (lambda: plot.convergence([]), TypeError, "a dict of labels"),
        (lambda: plot.search_heatmap(GridSearchCV(SVC(), {})), TypeError, "SVCCV or SVRCV"),
        (lambda: plot.search_heatmap(SVCCV()), NotFittedError, "fit"),
    ],
)
def test_a_wrong_argument_says_what_to_pass_and_opens_no_figure(draw, error, remedy):
    figures = plt.get_fignums()
    with pytest.raises(error, match=remedy):
        draw()
    assert plt.get_fignums() == figures
