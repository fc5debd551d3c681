"""What Margrave has in place of `sklearn.svm`'s names. Patching and conversion both read this."""

from typing import Any

from margrave._classifiers import SVC, NuSVC
from margrave._l1_min_c import l1_min_c
from margrave._linear import LinearSVC, LinearSVR
from margrave._one_class import OneClassSVM
from margrave._regressors import SVR, NuSVR

COUNTERPARTS: dict[str, Any] = {
    "SVC": SVC,
    "NuSVC": NuSVC,
    "SVR": SVR,
    "NuSVR": NuSVR,
    "OneClassSVM": OneClassSVM,
    "LinearSVC": LinearSVC,
    "LinearSVR": LinearSVR,
    "l1_min_c": l1_min_c,
}
# The estimators among them. A function is patched in, but has nothing to convert.
ESTIMATORS: dict[str, Any] = {
    name: ours for name, ours in COUNTERPARTS.items() if isinstance(ours, type)
}


def is_linear(model: Any) -> bool:
    """Whether this is a `LinearSVC` or a `LinearSVR`, of either library."""
    return any(kind.__name__ in ("LinearSVC", "LinearSVR") for kind in type(model).__mro__)
