"""An estimator's state: its parameters and plain fitted arrays, pickled with a format version."""

from typing import Any

from sklearn.base import BaseEstimator

# Raise this when the state changes, and migrate older states in `__setstate__`.
FORMAT = 1
_FORMAT_KEY = "_margrave_format"


class Persistent(BaseEstimator):
    def _store(self, arguments: dict[str, Any]) -> None:
        """Keeps a constructor's arguments, given as its `locals()`."""
        self.__dict__.update(item for item in arguments.items() if item[0] != "self")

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
        self.__dict__.update(state)

    def _draft(self, *, fitted: bool = False) -> Any:
        """A shallow copy, with or without the fitted state.

        A fit works on a draft and takes its state at the end, so a failure changes nothing.
        """
        draft = object.__new__(type(self))
        state = vars(self).items()
        draft.__dict__.update(state if fitted else (item for item in state if item[0][-1] != "_"))
        return draft
