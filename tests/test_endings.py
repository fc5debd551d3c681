"""Every fit ends, and says truthfully how."""

import numpy as np
import pytest
import sweep
from margrave import SVC, SVR, NuSVC, OneClassSVM
from numpy.testing import assert_allclose
from referee import judge
from reports import fit_and_report
from samples import curved, scores, task
from scipy.optimize import linprog
from sklearn.datasets import load_breast_cancer, make_classification
from sklearn.exceptions import ConvergenceWarning

X, y = curved()


def least_hinge_sum(X, y):
    signs, count = np.where(y, 1.0, -1.0), len(y)
    costs = np.r_[np.zeros(X.shape[1] + 1), np.ones(count)]
    bounds = [(None, None)] * (X.shape[1] + 1) + [(0, None)] * count
    return linprog(
        costs, np.c_[-signs[:, None] * X, -signs, -np.eye(count)], -np.ones(count), bounds=bounds
    ).fun


def hinge_sum(model, X, y):
    return np.maximum(1 - np.where(y, 1, -1) * model.decision_function(X), 0).sum()


def test_xor_has_no_hard_linear_margin(solver):
    with pytest.raises(ValueError, match=r"not separable.*finite C"):
        SVC(kernel="linear", C=np.inf, solver=solver).fit(
            [[0, 0], [1, 1], [0, 1], [1, 0]], [0, 0, 1, 1]
        )


@pytest.mark.parametrize("kernel", ["linear", "poly", "rbf"])
@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_contradicting_rows_have_no_hard_margin(solver, kernel, loss):
    with pytest.raises(ValueError, match="not separable"):
        SVC(kernel=kernel, C=np.inf, loss=loss, solver=solver).fit(
            np.r_[X, X[:5]], np.r_[y, ~y[:5]]
        )


def test_many_overlapping_rows_have_no_hard_linear_margin():
    with pytest.raises(ValueError, match="not separable"):
        SVC(kernel="linear", C=np.inf).fit(*curved(20_000))


def test_noisy_targets_have_no_hard_tube():
    with pytest.raises(ValueError, match="finite C"):
        SVR(kernel="linear", C=np.inf).fit(X, y)


@pytest.mark.filterwarnings("ignore::sklearn.exceptions.ConvergenceWarning")
@pytest.mark.parametrize(
    ("rows", "scale", "C"), [(50, 1, 1e10), (300, 1, 1e10), (50, 1e4, 1e10), (300, 1e4, 1e10)]
)
def test_a_huge_C_gives_the_linear_programs_hinge_sum(solver, rows, scale, C):
    model = SVC(kernel="linear", C=C, solver=solver).fit(scale * X[:rows], y[:rows])
    assert hinge_sum(model, scale * X[:rows], y[:rows]) == pytest.approx(
        least_hinge_sum(X[:rows], y[:rows]), rel=1e-4
    )


@pytest.mark.parametrize("data", [(100 * X, y), (1000 * X, y), load_breast_cancer(return_X_y=True)])
def test_unscaled_linear_problems_take_few_steps(data):
    model = SVC(kernel="linear").fit(*data)
    assert judge(model, *data).violation <= model.tol
    assert model.n_iter_[0] < 20_000


def test_nearly_parallel_rows_are_told_apart():
    rows = [[1, 99999], [2, 99999]]
    assert SVC(kernel="poly", degree=2, gamma=0.5).fit(rows, [0, 1]).predict(rows).tolist() == [
        0,
        1,
    ]


def test_a_linear_one_class_fit_converges_at_a_tight_tol(solver):
    rows, _ = make_classification(random_state=42)
    assert (
        judge(OneClassSVM(kernel="linear", tol=1e-7, solver=solver).fit(rows), rows).violation
        <= 1e-7
    )


@pytest.mark.parametrize("rows", [100, 400])
def test_an_unreachable_tol_stalls_near_the_floor(estimator, solver, rows):
    data = task(estimator.__name__, rows)
    with pytest.warns(ConvergenceWarning, match=r"stalled.*violation of \d"):
        model = estimator(tol=1e-300, solver=solver).fit(*data)
    assert model.fit_status_ == 3
    assert judge(model, *data).violation < 1e-10


@pytest.mark.parametrize("kernel", ["linear", "rbf"])
@pytest.mark.parametrize(
    ("limit", "status", "words"),
    [({"max_iter": 2}, 1, "max_iter=2"), ({"max_time": 0}, 2, "max_time=0")],
)
def test_a_limit_leaves_a_usable_model_and_a_warning(
    estimator, solver, kernel, limit, status, words
):
    rows, targets = task(estimator.__name__)
    with pytest.warns(ConvergenceWarning, match=words):
        model = estimator(kernel=kernel, solver=solver, **limit).fit(rows, targets)
    assert model.fit_status_ == status
    assert np.max(model.n_iter_) <= 2
    assert model.kkt_violation_[0] > model.tol
    assert np.isfinite(scores(model, rows)).all()


def test_the_violation_of_an_early_stop_covers_the_rows_set_aside():
    model, data = SVC(C=10, max_iter=8000), curved(4000)
    with pytest.warns(ConvergenceWarning):
        assert fit_and_report(model, *data).shows("shrunk rows")
    assert model.kkt_violation_[0] == pytest.approx(judge(model, *data).violation, rel=1e-6)


def indefinite():
    noise = np.random.default_rng(0).normal(size=(300, 300))
    return X @ X.T + noise + noise.T


@pytest.mark.parametrize(("kernel", "rows"), [("sigmoid", 3 * X), ("precomputed", indefinite())])
def test_an_indefinite_kernel_ends_at_a_kkt_point_or_is_unbounded(solver, kernel, rows):
    options = {"kernel": kernel, "gamma": 1.0, "solver": solver}
    assert judge(SVC(**options).fit(rows, y), rows, y).violation <= 1e-3
    for open_box in ({"C": np.inf}, {"C": 100, "loss": "squared_hinge"}):
        with pytest.raises(ValueError, match=f"unbounded: the {kernel} kernel"):
            SVC(**options, **open_box).fit(rows, y)


@pytest.mark.parametrize("loss", ["hinge", "squared_hinge"])
def test_a_kernel_too_large_to_resolve_still_gives_a_good_model(loss):
    options = {"kernel": "poly", "degree": 2, "loss": loss}
    with pytest.warns(ConvergenceWarning, match="stalled"):
        drowned = SVC(gamma=1e9, **options).fit(X, y)
    assert drowned.score(X, y) >= SVC(gamma=1, **options).fit(X, y).score(X, y) - 0.02


def test_a_huge_cell_under_a_polynomial_kernel_keeps_its_tiny_coefficient():
    seeds = [8999, 35572, 71950]
    assert sweep.run("small", seeds) == {"certified": seeds}


def test_an_offset_linear_problem_is_solved_though_it_cannot_be_certified():
    rows = np.round(X * 2**10) / 2**10
    with pytest.warns(ConvergenceWarning, match="stalled"):
        offset = SVC(kernel="linear").fit(rows + 1e9, y)
    assert_allclose(offset.coef_, SVC(kernel="linear").fit(rows, y).coef_, atol=1e-3)


def test_a_nu_too_small_for_the_overlap_is_named():
    with pytest.warns(UserWarning, match="nu is too small"):
        model = NuSVC(kernel="linear", nu=0.1).fit(X, y)
    assert np.isfinite(model.decision_function(X)).all()


def test_a_gradient_step_far_longer_than_the_box_keeps_the_sum():
    X, y = curved(150)
    model = SVC(C=1e-5, kernel="poly", gamma=1e-6, solver="projected_gradient")
    assert fit_and_report(model, X, y).shows("projected-gradient steps")
    assert judge(model, X, y).violation <= model.tol


def test_a_nu_that_leaves_a_class_no_free_variable_is_certified_truly():
    # ν·n/2 = 100 is whole, so all of a class's coefficients can lie on their bounds.
    rows, labels = np.random.default_rng(6).normal(size=(400, 3)), np.arange(400) < 120
    rows[labels, 0] += 2
    model = NuSVC(nu=0.5, kernel="linear", solver="smo").fit(rows, labels)
    assert model.fit_status_ == 0
    assert judge(model, rows, labels).violation <= model.tol


SLICES = {"small": range(2500, 4000), "large": range(20, 50)}


@pytest.fixture(scope="module", params=SLICES)
def endings(request):
    """The seeds of a slice of the sweep, by how they ended."""
    return sweep.run(request.param, SLICES[request.param], max_time=2)


def test_a_slice_of_the_sweep_has_no_false_claim_or_other_fault(endings):
    assert {fault: endings[fault] for fault in sweep.FAULTS if fault in endings} == {}
    assert len(endings["certified"]) > 0.75 * sum(map(len, endings.values()))


def test_a_slice_of_the_sweep_has_no_needless_warning(endings):
    assert endings.get("warned needlessly", []) == []
