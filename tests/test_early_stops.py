"""A fit that a limit stops leaves a useful model, says why it stopped, and can be resumed."""

import numpy as np
import pytest
from margrave import SVC, SVR, LinearSVC, LinearSVR, NuSVC, NuSVR, OneClassSVM
from margrave._reporting import OUT_OF_ITERATIONS, OUT_OF_TIME, STALLED, warn_unless_converged
from margrave._types import Ending, SolverSpec
from numpy.testing import assert_allclose
from referee import judge
from samples import blobs, curved, scores, task, wavy
from sklearn.base import clone, is_classifier
from sklearn.dummy import DummyClassifier, DummyRegressor
from sklearn.exceptions import ConvergenceWarning

stops_early = pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")

# Where a clock stops a fit varies, so these tests assert only what holds at any such point.
LIMITS = [
    *({"max_iter": steps} for steps in (0, 1, 7, 60, 400)),
    *({"max_time": seconds} for seconds in (0, 1e-3)),
]


def uneven(rows, classes):
    """Overlapping classes, of which one holds most of the rows."""
    X, y = blobs(3 * rows, classes)
    kept = np.flatnonzero((y == 1) | (np.arange(len(y)) % 6 == 0))[:rows]
    return X[kept], y[kept]


@stops_early
@pytest.mark.parametrize("rows", [250, 3000])
@pytest.mark.parametrize("classes", [2, 6])
@pytest.mark.parametrize(
    "model",
    [SVC(C=100), SVC(kernel="linear"), NuSVC(nu=0.15), LinearSVC(loss="hinge")],
    ids=repr,
)
def test_a_stopped_classifier_is_no_worse_than_the_commonest_class(model, classes, rows):
    X, y = uneven(rows, classes)
    for limit in LIMITS:
        stopped = clone(model).set_params(**limit).fit(X, y)
        assert stopped.score(X, y) >= np.bincount(y).max() / len(y), limit


@stops_early
@pytest.mark.parametrize("rows", [120, 3000])
@pytest.mark.parametrize(
    "model",
    [SVR(C=100), SVR(kernel="linear"), NuSVR(C=100), LinearSVR(loss="squared_epsilon_insensitive")],
    ids=repr,
)
def test_a_stopped_regressor_is_no_worse_than_the_mean(model, rows):
    X, y = wavy(rows)
    for limit in LIMITS:
        # The mean's R² is zero.
        assert clone(model).set_params(**limit).fit(X, y + 40).score(X, y + 40) > -1e-12, limit


@stops_early
@pytest.mark.parametrize(
    ("model", "data"),
    [
        (SVC(), curved(800)),
        (SVC(), curved(4000)),
        (SVC(decision_function_shape="ovo"), blobs(1500, 5)),
        (SVC(kernel="linear"), blobs(200, 2)),
        (SVC(kernel="linear"), blobs(1500, 2)),
        (SVC(kernel="linear", decision_function_shape="ovo"), blobs(1500, 5)),
        (NuSVC(decision_function_shape="ovo"), blobs(900, 3)),
        (SVR(), wavy(600)),
        (SVR(kernel="linear"), wavy(600)),
        (NuSVR(), wavy(600)),
        (OneClassSVM(), curved(800)),
    ],
    ids=lambda value: f"{len(value[1])} rows" if isinstance(value, tuple) else repr(value),
)
@pytest.mark.parametrize("parts", [2, 8])
def test_repeated_warm_starts_reach_the_cold_fits_optimum(model, data, parts):
    cold = clone(model).fit(*data)
    steps = max(int(np.max(cold.n_iter_)) // parts, 1)
    warm = clone(cold).set_params(warm_start=True, max_iter=steps)
    assert warm.fit(*data).fit_status_ == 1
    assert any(warm.fit(*data).fit_status_ == 0 for _ in range(5 * parts))
    assert np.max(warm.n_iter_) <= steps
    assert judge(warm, *data).violation <= warm.tol
    assert_allclose(warm.dual_objective_, cold.dual_objective_, rtol=1e-5)
    assert_allclose(scores(warm, data[0]), scores(cold, data[0]), atol=10 * warm.tol)


@stops_early
@pytest.mark.parametrize("classes", [2, 6])
def test_half_the_steps_give_nearly_the_whole_fits_accuracy(classes):
    X, y = blobs(9000, classes)
    whole = SVC(C=10).fit(X, y)
    half = SVC(C=10, max_iter=int(whole.n_iter_.min()) // 2).fit(X, y)
    assert half.fit_status_ == 1
    assert half.score(X, y) > whole.score(X, y) - 0.05


@stops_early
def test_a_stopped_one_class_model_rejects_about_nu_of_the_rows():
    X, _ = curved(3000)
    for limit in LIMITS:
        rejected = (OneClassSVM(nu=0.2, **limit).fit(X).predict(X) < 0).mean()
        assert rejected == pytest.approx(0.2, abs=0.12), limit


def warning_of(model, *data):
    with pytest.warns(ConvergenceWarning) as caught:
        model.fit(*data)
    (warning,) = caught
    return str(warning.message)


@pytest.mark.parametrize("model", [SVC(probability=True), NuSVC(), NuSVR(), SVR()], ids=repr)
def test_a_limit_too_short_to_begin_on_all_rows_fits_a_sample(model):
    X, y = task(type(model).__name__, 1_000_000)
    with pytest.warns(ConvergenceWarning, match="ran out of time"):
        model.set_params(max_time=0).fit(X, y)
    X, y = X[:3000], y[:3000]
    constant = DummyClassifier() if is_classifier(model) else DummyRegressor()
    assert model.score(X, y) >= constant.fit(X, y).score(X, y) - 0.01
    assert model.fit_status_ == OUT_OF_TIME
    assert np.isinf(model.kkt_violation_).all()


@pytest.mark.parametrize(
    ("options", "cause", "remedy"),
    [
        ({"max_iter": 1, "max_time": 1000}, "terminated early (max_iter=1)", "raise max_iter"),
        ({"max_iter": 10**6, "max_time": 0}, "ran out of time (max_time=0)", "raise max_time"),
        ({"max_iter": 10**7, "max_time": 1000, "tol": 1e-300}, "float64's rounding", "raise tol"),
    ],
    ids=["steps", "time", "rounding"],
)
@pytest.mark.parametrize("kind", [SVC, NuSVC, SVR, NuSVR, OneClassSVM, LinearSVC, LinearSVR])
def test_a_warning_names_the_limit_that_was_met_and_no_other(kind, options, cause, remedy):
    # One Newton step can solve a squared hinge.
    model = kind(**options, **{"loss": "hinge"} if kind is LinearSVC else {})
    message = warning_of(model, *task(kind.__name__))
    assert cause in message
    assert f"a KKT violation of {model.kkt_violation_.max():.3g}, " in message
    remedies = ["raise max_iter", "raise max_time", "raise tol"]
    assert [each for each in remedies if each in message] == [remedy]
    assert ("lower C" in message) == ("C" in model.get_params())


def test_a_violation_under_tol_that_is_not_certified_is_put_down_to_rounding():
    model, (X, y) = SVC(kernel="linear"), curved()
    message = warning_of(model, X + 1e7, y)
    assert model.fit_status_ == 3
    assert model.kkt_violation_[0] < model.tol
    assert "rounding errors may hide" in message


def test_a_violation_is_not_called_exact_without_the_time_to_measure_it():
    # The start has 100,000 support vectors, so its scores would take 2·10¹⁰ kernel values.
    message = warning_of(OneClassSVM(max_time=0), curved(200_000)[0])
    assert "an estimate from a sample of the rows" in message or "no time to measure" in message


@pytest.mark.parametrize(
    ("status", "violation", "bound", "words"),
    [
        (OUT_OF_TIME, 0.25, 0.26, "of 0.25"),
        (OUT_OF_TIME, 0.25, np.inf, "of 0.25, an estimate from a sample of the rows"),
        (OUT_OF_TIME, 1e-4, np.inf, "of 0.0001, an estimate from a sample of the rows"),
        (OUT_OF_TIME, np.inf, np.inf, "that there was no time to measure"),
        (OUT_OF_ITERATIONS, 0.25, 0.26, "of 0.25"),
        (STALLED, 9e-4, 0.02, "of 0.0009, but rounding errors may hide one of up to 0.02"),
    ],
)
def test_a_warning_says_how_well_the_violation_is_known(status, violation, bound, words):
    with pytest.warns(ConvergenceWarning) as caught:
        warn_unless_converged("SVC", Ending(status, violation, bound), SolverSpec("auto", 1e-3, 9))
    assert f"a KKT violation {words}, so tol=0.001 is not certified" in str(caught[0].message)
