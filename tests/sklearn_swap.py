"""A pytest plugin that runs the installed scikit-learn's own SVM tests on Margrave's classes.

`test_sklearn_suite.py` starts it in a process of its own.
"""

import margrave
import pytest
import sklearn.svm._bounds

PRIVATE = "reads or writes scikit-learn's private fields"
DEPRECATION = "expects the deprecation of `probability`, which Margrave keeps"
COMBINATION = "expects a refusal of this penalty, loss and `dual`, which Margrave fits"
EXCLUDED = {
    "test_tweak_params": PRIVATE,
    "test_gamma_scale": PRIVATE,
    "test_svc_raises_error_internal_representation": PRIVATE,
    "test_probability_raises_futurewarning": DEPRECATION,
    "test_svc_nusvc_probA_probB_deprecated": DEPRECATION,
    "test_svr_errors": "its kernel is invalid: it returns a 1 × 1 matrix for two rows",
    "test_svc_ovr_tie_breaking[42-NuSVC]": "needs a tie that LIBSVM's own step path rounds into",
    "test_bad_input": "expects a model fitted on dense rows to refuse sparse ones",
    "test_linearsvc_parameters[42-True-l1-hinge]": COMBINATION,
    "test_linearsvc_parameters[42-True-l1-squared_hinge]": COMBINATION,
    "test_linearsvc_parameters[42-False-l1-hinge]": COMBINATION,
    "test_linearsvc_parameters[42-False-l2-hinge]": COMBINATION,
}

margrave.patch_sklearn()
# The tests import this function from its private module, which the patch leaves alone.
sklearn.svm._bounds.l1_min_c = margrave.l1_min_c


def pytest_collection_modifyitems(items):
    for item in items:
        if reason := EXCLUDED.get(item.name) or EXCLUDED.get(item.originalname):
            item.add_marker(pytest.mark.skip(reason=reason))
