"""The private state of a fitted estimator, and the native predictor that is built from it."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
import scipy.sparse as sp

from margrave._callable_kernel import CallableKernel
from margrave._inputs import contiguous, sparse_rows
from margrave._margrave import Checkpoint, Predictor
from margrave._types import KernelSpec, MachineSpec, Rows


@dataclass(eq=False)
class Fitted:
    """What a fit records beside its public attributes. `set_params` does not change it."""

    # With gamma as a number. A callable kernel counts as precomputed.
    kernel: KernelSpec
    machine: MachineSpec
    # None unless the kernel is a callable.
    callable_kernel: CallableKernel | None
    # The public `coef_`, as an array or a CSR matrix. None unless the kernel is linear.
    coef: Any
    # A native copy of the model, built by the first prediction and never pickled.
    predictor: Predictor | None = None
    # Where a limit stopped a fit with `warm_start`, for the next to go on from. Never pickled.
    checkpoint: Checkpoint | None = None

    def to_plain(self) -> dict[str, Any]:
        """The fields in built-in containers, so that a pickle names no private class."""
        return {
            "kernel": self.kernel,
            "machine": self.machine,
            "callable_kernel": self.callable_kernel and tuple(self.callable_kernel),
            "coef": self.coef,
        }

    @classmethod
    def from_plain(cls, fields: dict[str, Any]) -> Self:
        """The inverse of `to_plain`."""
        given = fields["callable_kernel"]
        return cls(**{**fields, "callable_kernel": given and CallableKernel(*given)})


class PredictorInput:
    """A public fitted array that the native predictor holds a copy of.

    Users edit these, by assignment or in place, as in `model.dual_coef_[0] *= 2`. An edit in place
    shows here only as a read, and comparing the arrays at each prediction would double the time
    for one row. So both reading and assigning discard the predictor.
    """

    def __set_name__(self, owner: type, name: str) -> None:
        self._name = name

    def __get__(self, model: Any, owner: type | None = None) -> Any:
        if model is None:
            return self
        if self._name not in vars(model):
            raise AttributeError(f"{type(model).__name__!r} object has no attribute {self._name!r}")
        self._discard_predictor(model)
        return vars(model)[self._name]

    def __set__(self, model: Any, value: Any) -> None:
        vars(model)[self._name] = value
        self._discard_predictor(model)

    def __delete__(self, model: Any) -> None:
        del vars(model)[self._name]

    @staticmethod
    def _discard_predictor(model: Any) -> None:
        if model._fitted_ is not None:
            model._fitted_.predictor = None


def build_predictor(model: Any) -> Predictor:
    """The native predictor for a fitted estimator's arrays as they are now."""
    fitted: Fitted = model._fitted_
    columns, width = model.support_, model.shape_fit_[0]
    if fitted.callable_kernel is not None:
        columns, width = fitted.callable_kernel.columns, fitted.callable_kernel.shape[0]
    return Predictor(
        fitted.kernel,
        None if fitted.coef is None else _rows(model._sign * fitted.coef),
        model._coefficients(),
        contiguous(columns, np.uint32),
        width,
        _rows(model.support_vectors_),
        model._sign * contiguous(model.intercept_),
    )


def _rows(matrix: Any) -> Rows:
    return sparse_rows(matrix, allow_empty=True) if sp.issparse(matrix) else contiguous(matrix)
