"""scikit-learn's estimator checks, with no expected failures."""

import pytest
from margrave import SVC, SVCCV, SVR, SVRCV, LinearSVC, LinearSVR, NuSVC, NuSVR, OneClassSVM
from sklearn.preprocessing import MaxAbsScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

ESTIMATORS = [
    SVC(),
    SVC(kernel="linear"),
    SVC(kernel="precomputed"),
    SVC(loss="squared_hinge", solver="projected_gradient"),
    # The default nu is infeasible for the classes of the sample-weight checks.
    NuSVC(nu=0.3),
    SVR(),
    SVR(kernel="linear", loss="squared_epsilon_insensitive"),
    NuSVR(),
    OneClassSVM(),
    LinearSVC(),
    LinearSVC(penalty="l1", loss="hinge", intercept_scaling=float("inf")),
    LinearSVC(multi_class="crammer_singer"),
    LinearSVR(),
    LinearSVR(loss="squared_epsilon_insensitive", penalty="l1"),
    SVCCV(Cs=[1, 10], gammas=["scale"], cv=2),
    SVCCV(Cs=[1, 10], gammas=["scale"], cv=2, preprocessing=MaxAbsScaler()),
    SVRCV(Cs=[1, 10], gammas=["scale"], epsilons=[0.1], cv=2),
]


# The checks provoke warnings on purpose, and assert the ones that matter.
@pytest.mark.filterwarnings("ignore")
@parametrize_with_checks(ESTIMATORS)
def test_estimator_meets_the_check(estimator, check):
    check(estimator)
