"""An estimator's state: its parameters and plain fitted arrays, pickled with a format version."""

from inspect import signature
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator

# Raise this when a released state changes, and add a step to `_MIGRATIONS`.
FORMAT = 2
_FORMAT_KEY = "_margrave_format"
# scikit-learn wants these attributes absent when the training data do not define them.
_FEATURE_ATTRIBUTES = "n_features_in_", "feature_names_in_"


def _from_format_1(state: dict[str, Any]) -> None:
    """Format 1's searches had fewer parameters.

    Its estimators kept the fields of `Fitted` as attributes, and left out those that were None.
    """
    if "Cs" in state:
        state.update(preprocessing=None, max_time=None, refit=True)
        state.update(error_score=np.nan, return_train_score=False)
    if "_kernel_" not in state:  # A search, or an estimator that was never fitted.
        return
    callable_kernel = state.pop("_callable_", None)
    if callable_kernel is not None:
        # Only the support vectors were kept, so the j-th is the j-th of the objects.
        callable_kernel = (*callable_kernel, np.arange(len(state["support_"]), dtype=np.int32))
    state.pop("_capped_", None)
    machine = {key: value for key, value in state.pop("_machine_").items() if key != "capped"}
    state["_fitted_"] = {
        "kernel": state.pop("_kernel_"),
        "machine": machine | {"class_weights": list(map(float, state.get("class_weight_", ())))},
        "callable_kernel": callable_kernel,
        "coef": state.pop("_coef_", None),
    }


# Each step rewrites a state of its format, in place, as one of the next.
_MIGRATIONS = {1: _from_format_1}


class Persistent(BaseEstimator):
    # The parameters of Margrave's own class. A user's subclass may show `get_params` others.
    _parameter_names: ClassVar[tuple[str, ...]]
    # With metadata routing, scikit-learn 1.10 sends its own estimators their weights unasked.
    _auto_request_sample_weight = True

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        if cls.__module__.startswith("margrave."):
            cls._parameter_names = tuple(signature(cls.__init__).parameters)[1:]

    def _store(self, arguments: dict[str, Any]) -> None:
        """Keeps a constructor's arguments, given as its `locals()`."""
        for name in self._parameter_names:
            setattr(self, name, arguments[name])

    def __getstate__(self) -> dict[str, Any]:
        return {**vars(self), _FORMAT_KEY: FORMAT}

    def __setstate__(self, state: dict[str, Any]) -> None:
        state = dict(state)
        version = state.pop(_FORMAT_KEY)
        if version > FORMAT:
            raise ValueError(
                f"this {type(self).__name__} was saved in format {version} by a newer Margrave, "
                f"and this one reads formats up to {FORMAT}; upgrade Margrave"
            )
        for older in range(version, FORMAT):
            _MIGRATIONS[older](state)
        self.__dict__.update(state)

    def _draft(self, *, fitted: bool = False) -> Self:
        """A shallow copy, with or without the fitted attributes: those that end in "_".

        A fit works on a draft and commits it at the end, so a failure changes nothing.
        """
        draft = object.__new__(type(self))
        state = vars(self).items()
        draft.__dict__.update(state if fitted else (item for item in state if item[0][-1] != "_"))
        return draft

    def _commit(self, draft: Self) -> None:
        """Takes a draft's fitted attributes. Those that a subclass has added stay."""
        for name in _FEATURE_ATTRIBUTES:
            self.__dict__.pop(name, None)
        self.__dict__.update(item for item in vars(draft).items() if item[0][-1] == "_")
