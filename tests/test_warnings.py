"""A warning points at the user's line, however many calls lie between."""

import os
from pathlib import Path

import margrave
import numpy as np
import pytest
from margrave import SVC, SVCCV, SVR, LinearSVC, LinearSVR, NuSVC, NuSVR, OneClassSVM, solve_dual
from samples import curved
from sklearn.exceptions import ConvergenceWarning, DataConversionWarning, FitFailedWarning
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

X, y = curved()


def assert_warns_at_its_line(call, category, match):
    """`call` is a function of one line. Its other warnings must point there too."""
    with pytest.warns(Warning, match=".") as caught:
        call()
    assert any(each.category is category and match in str(each.message) for each in caught)
    line = call.__code__.co_filename, call.__code__.co_firstlineno
    assert {(each.filename, each.lineno) for each in caught} == {line}


def search(**options):
    return SVCCV(**{"Cs": [1], "gammas": [1], "cv": 2} | options)


def rising(model, rows, labels):
    return model.C


def failing(model, rows, labels):
    raise ValueError("no score")


@pytest.mark.parametrize("kind", [SVC, NuSVC, SVR, NuSVR, OneClassSVM, LinearSVC, LinearSVR])
def test_an_unfinished_fit_warns_at_the_call(kind):
    model = kind(max_iter=1, tol=1e-12)
    assert_warns_at_its_line(lambda: model.fit(X, y), ConvergenceWarning, "terminated early")


@pytest.mark.parametrize(
    "call",
    [
        lambda: OneClassSVM(max_iter=1).fit_predict(X),
        lambda: make_pipeline(StandardScaler(), SVC(max_iter=1)).fit(X, y),
        lambda: GridSearchCV(SVC(max_iter=1), {"C": [1]}, cv=2).fit(X, y),
        lambda: search(max_iter=1).fit(X, y),
        lambda: solve_dual(X @ X.T, np.where(y, 1, -1), max_iter=1),
    ],
    ids=["fit_predict", "Pipeline", "GridSearchCV", "SVCCV", "solve_dual"],
)
def test_an_unfinished_solve_inside_another_call_warns_at_that_call(call):
    assert_warns_at_its_line(call, ConvergenceWarning, "terminated early")


@pytest.mark.parametrize(
    ("call", "category", "match"),
    [
        (lambda: NuSVC(nu=0.01, kernel="linear").fit(X, y), UserWarning, "margin vanishes"),
        (lambda: SVC().fit(X, y[:, None]), DataConversionWarning, "column-vector y"),
        (lambda: SVR().fit(X, y[:, None].tolist()), DataConversionWarning, "column-vector y"),
        (lambda: search(Cs=[1, 2], scoring=rising).fit(X, y), UserWarning, "on the edge"),
        (lambda: search(scoring=rising).fit(X, y, 1.0), UserWarning, "not support sample_weight"),
        (lambda: search(scoring=failing).fit(X, y), UserWarning, "Scoring failed"),
        (lambda: search(kernel="linear", Cs=[1, np.inf]).fit(X, y), FitFailedWarning, "failed"),
    ],
)
def test_the_other_warnings_point_at_the_call(call, category, match):
    assert_warns_at_its_line(call, category, match)


def test_a_file_whose_name_starts_like_the_package_is_the_users():
    neighbour = f"{Path(margrave.__file__).parent}_study{os.sep}fit.py"
    call = eval(compile("lambda: SVC(max_iter=1).fit(X, y)", neighbour, "eval"))
    assert_warns_at_its_line(call, ConvergenceWarning, "terminated early")
