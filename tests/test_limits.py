"""What is past a limit is refused before any work, and a generous allowance costs nothing."""

import numpy as np
import pytest
import scipy.sparse as sp
from margrave import SVC, SVCCV, SVR, LinearSVC, LinearSVR, NuSVC, OneClassSVM
from numpy.testing import assert_allclose
from referee import judge
from reports import fit_and_report
from samples import blobs


class Unreadable:
    """Input that has a shape, and fails the test if its values are asked for."""

    def __init__(self, *shape):
        self.shape = shape

    def __array__(self, *arguments, **options):
        pytest.fail("the input was read")


def forbidden_kernel(A, B):
    pytest.fail("the kernel was called")


@pytest.mark.parametrize(
    "model",
    [SVC(), SVC(kernel=forbidden_kernel), SVR(), OneClassSVM(), LinearSVC(), LinearSVR(), SVCCV()],
    ids=lambda model: type(model).__name__,
)
@pytest.mark.parametrize(
    ("shape", "words"),
    [
        ((2**30 + 1, 2), "1073741825 rows, past the limit of 1073741824"),
        ((2, 2**31), "2147483648 features, past the limit of 2147483647"),
    ],
    ids=["rows", "features"],
)
def test_a_shape_past_a_limit_is_refused_before_the_input_is_read(model, shape, words):
    with pytest.raises(ValueError, match=words):
        model.fit(Unreadable(*shape), Unreadable(shape[0]))


@pytest.mark.parametrize("kind", [SVC, LinearSVC])
def test_a_view_past_a_limit_is_refused_and_not_copied(kind):
    # A copy would take 8 PB, and so raise `MemoryError`.
    rows, model = np.broadcast_to(1.0, (2**48, 4)), kind()
    with pytest.raises(ValueError, match="rows, past the limit"):
        model.fit(rows, [0, 1])
    with pytest.raises(ValueError, match="rows, past the limit"):
        model.fit(*blobs(40, 2, width=4)).predict(rows)
    with pytest.raises(ValueError, match="features, past the limit"):
        model.fit(sp.csr_array((2, 2**48)), [0, 1])


@pytest.mark.parametrize("model", [SVC(), SVC(kernel=forbidden_kernel), LinearSVC()])
def test_too_many_classes_are_refused_before_the_rows_are_read(model):
    with pytest.raises(ValueError, match="2001 classes, past the limit of 2000"):
        model.fit(Unreadable(4002, 3), np.arange(4002) // 2)


@pytest.mark.parametrize(
    ("sizes", "weights"), [([90, 10], [1, 1]), ([45, 20, 5], [1, 1, 1]), ([30, 30], [9, 1])]
)
def test_an_infeasible_nu_is_refused_before_a_callable_kernel_runs(sizes, weights):
    # The lightest class has a tenth of the weight of its pair with the heaviest, so ν ≤ 0.2.
    y = np.repeat(np.arange(len(sizes)), sizes)
    with pytest.raises(ValueError, match=r"infeasible.*nu=0\.2"):
        NuSVC(nu=0.3, kernel=forbidden_kernel).fit(np.ones((len(y), 2)), y, np.take(weights, y))


@pytest.mark.parametrize("megabytes", [1e9, 1e300])
@pytest.mark.parametrize(
    ("kernel", "classes", "path"),
    [("rbf", 2, "cached entries"), ("rbf", 3, "cached entries"), ("linear", 2, "Newton steps")],
)
def test_a_cache_size_above_the_machines_memory_is_accepted(kernel, classes, path, megabytes):
    X, y = blobs(900, classes, width=200 if kernel == "rbf" else 6)
    model = SVC(kernel=kernel, cache_size=megabytes, tol=1e-7)
    assert fit_and_report(model, X, y).shows(path)
    assert judge(model, X, y).violation <= 1e-7
    usual = SVC(kernel=kernel, tol=1e-7).fit(X, y)
    assert_allclose(model.decision_function(X), usual.decision_function(X), atol=1e-5)
