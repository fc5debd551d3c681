"""What each parameter may be."""

from collections.abc import Callable, Mapping
from math import inf
from typing import Any, NamedTuple

import numpy as np

_REALS = (float, int, np.floating, np.integer)
_INTEGERS = (int, np.integer)
_FLAGS = (bool, np.bool_)
KERNEL_FUNCTIONS = ("linear", "poly", "rbf", "sigmoid")


class InvalidParameterError(ValueError, TypeError):
    """A parameter has the wrong type or value. Like scikit-learn's, it is both errors."""


class Rule(NamedTuple):
    description: str
    accepts: Callable[[Any], bool]

    def __or__(self, other: Rule) -> Rule:
        return Rule(
            f"{self.description} or {other.description}",
            lambda value: self.accepts(value) or other.accepts(value),
        )


def one_of(*names: str) -> Rule:
    return Rule(
        f"one of {', '.join(map(repr, names))}",
        lambda value: isinstance(value, str) and value in names,
    )


def _real(interval: str, holds: Callable[[Any], bool]) -> Rule:
    return Rule(f"a number in {interval}", lambda value: isinstance(value, _REALS) and holds(value))


def _integer(least: int, bits: int = 63) -> Rule:
    return Rule(
        f"an integer from {least}",
        lambda value: isinstance(value, _INTEGERS) and least <= int(value) < 2**bits,
    )


_NONE = Rule("None", lambda value: value is None)
_FLAG = Rule("a boolean", lambda value: isinstance(value, _FLAGS))
_POSITIVE = _real("(0, inf]", lambda value: value > 0)
_NOT_NEGATIVE = _real("[0, inf)", lambda value: 0 <= value < inf)

RULES: dict[str, Rule] = {
    "C": _POSITIVE,
    "accelerate": _FLAG,
    "block_size": _integer(2) | _NONE,
    "break_ties": _FLAG,
    "cache_size": _POSITIVE,
    "class_weight": one_of("balanced") | Rule("a dict", lambda v: isinstance(v, dict)) | _NONE,
    "coef0": _real("(-inf, inf)", lambda value: -inf < value < inf),
    "decision_function_shape": one_of("ovr", "ovo"),
    "degree": _integer(0, bits=31),
    "dual": _FLAG | one_of("auto"),
    "epsilon": _NOT_NEGATIVE,
    "error_score": one_of("raise") | Rule("a number", lambda value: isinstance(value, _REALS)),
    "fit_intercept": _FLAG,
    "gamma": one_of("scale", "auto") | _NOT_NEGATIVE,
    "history": _FLAG,
    "intercept_scaling": _POSITIVE,
    "kernel": one_of(*KERNEL_FUNCTIONS, "precomputed") | Rule("a callable", callable),
    "loss": one_of("hinge", "squared_hinge"),
    "max_iter": _integer(-1),
    "max_rows": _integer(1),
    "max_time": _real("[0, inf]", lambda value: value >= 0) | _NONE,
    "multi_class": one_of("ovr", "crammer_singer"),
    "n_jobs": Rule(
        "a nonzero integer", lambda v: isinstance(v, _INTEGERS) and 0 < abs(int(v)) < 2**31
    )
    | _NONE,
    "nu": _real("(0, 1]", lambda value: 0 < value <= 1),
    "penalty": one_of("l1", "l2"),
    "preprocessing": Rule(
        "a transformer, such as StandardScaler()",
        lambda v: (
            hasattr(v, "fit_transform") and hasattr(v, "transform") and not isinstance(v, type)
        ),
    )
    | _NONE,
    # scikit-learn's `get_params()` gives "deprecated" from 1.9 on. It means False.
    "probability": Rule(_FLAG.description, (_FLAG | one_of("deprecated")).accepts),
    "random_state": _integer(0, bits=32)
    | Rule("a RandomState", lambda value: isinstance(value, np.random.RandomState))
    | _NONE,
    "refit": _FLAG
    | Rule("a metric's name", lambda value: isinstance(value, str))
    | Rule("a callable", callable),
    "resolution": _integer(2),
    "return_train_score": _FLAG,
    "shrinking": _FLAG,
    "solver": one_of("auto", "smo", "projected_gradient"),
    "tol": _real("(0, inf)", lambda value: 0 < value < inf),
    "verbose": _FLAG | _integer(0),
    "warm_start": _FLAG,
}


def check(owner: str, values: Mapping[str, Any], rules: Mapping[str, Rule] = RULES) -> None:
    """Raises for the first of `values` that breaks its rule. Names without a rule pass."""
    for name, value in values.items():
        rule = rules.get(name)
        if rule is not None and not rule.accepts(value):
            raise InvalidParameterError(
                f"The {name!r} parameter of {owner} must be {rule.description}. "
                f"Got {value!r} instead."
            )
