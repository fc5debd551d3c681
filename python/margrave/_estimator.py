"""The steps of a fit that kernel machines and linear models share."""

from collections.abc import Mapping
from contextlib import nullcontext
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from margrave._inputs import as_weights, check_size, checked_rows
from margrave._parameters import RULES, Rule, check
from margrave._persistence import Persistent
from margrave._reporting import print_report, warn_of_no_margin, warn_unless_converged, watch_fit
from margrave._types import Ending, Floats, MachineSpec, Rows, SolverSpec

# (each row's place among the classes, their number), or regression targets, or nothing.
type Targets = tuple[NDArray[np.uint32], int] | Floats | None


class Training(NamedTuple):
    """A fit's input. With a callable kernel, `rows` is its matrix over the caller's `objects`."""

    rows: Rows
    objects: Any
    targets: Targets


def check_count(targets: Targets, rows: int) -> None:
    count = rows if targets is None else len(targets[0] if isinstance(targets, tuple) else targets)
    if count != rows:
        raise ValueError(
            "Found input variables with inconsistent numbers of samples: "
            f"X has {rows} and y has {count}"
        )


class Estimator(Persistent):
    _machine: ClassVar[str]
    _rules: ClassVar[Mapping[str, Rule]] = RULES
    # Whether this is `LinearSVC` or `LinearSVR`, and not a kernel machine.
    _is_linear: ClassVar[bool] = False

    tol: float
    max_iter: int
    max_time: float | None
    warm_start: bool
    n_jobs: int | None
    verbose: bool | int

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fits the model. An error or an interrupt leaves an earlier fit as it was.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows. A precomputed kernel takes their square matrix instead, and a callable
            kernel any collection.
        y : array-like of shape (n_samples,)
            The labels or the target values.
        sample_weight : array-like of shape (n_samples,), default=None
            A whole weight equals that many copies of the row. Zero or less drops the row.

        Returns
        -------
        self
        """
        owner, draft = type(self).__name__, self._draft()
        training = draft._read(X, y, sample_weight)
        sample_weight = as_weights(sample_weight, training.rows.shape[0])
        bar = watch_fit(owner, self.tol, self._is_linear) if self.verbose else nullcontext()
        with bar as watch:
            endings = draft._solve(
                training,
                sample_weight,
                self if self.warm_start else None,
                n_jobs=self.n_jobs,
                keep_checkpoint=bool(self.warm_start),
                report=self.verbose >= 2,
                watch=watch,
            )
            ending, problems = Ending.of(endings), len(endings["n_iter"])
            if watch:
                watch(problems, problems, ending.violation)
        self._commit(draft)
        print_report(owner, endings)
        has_C = "C" in self._parameter_names
        warn_unless_converged(owner, ending, self._solver_spec(), self._is_linear, has_C)
        if endings["no_margin"]:
            warn_of_no_margin(endings["no_margin"])
        return self

    def _solve(
        self, training: Training, sample_weight: Floats, earlier: Self | None, **options: Any
    ) -> dict[str, Any]:
        """Sets the fitted attributes, and returns how the solves ended.

        A warm start goes on from `earlier`, if that is fitted. `options` are for the extension.
        """
        raise NotImplementedError

    def _scores(self, X: Any) -> Floats:
        """The core's scores of each row, with a column for each decision function."""
        raise NotImplementedError

    def _solver_spec(self) -> SolverSpec:
        return SolverSpec("auto", self.tol, self.max_iter, self.max_time)

    def _check_parameters(self) -> None:
        parameters = {name: getattr(self, name) for name in self._parameter_names}
        check(type(self).__name__, parameters, self._rules)

    def _check_n_jobs(self) -> None:
        """Checks the one parameter that a prediction reads. It may have changed since the fit."""
        if self.n_jobs is not None:
            check(type(self).__name__, {"n_jobs": self.n_jobs})

    def _read(self, X: Any, y: Any, sample_weight: Any = None) -> Training:
        """Checks the parameters and the input, and notes the features and the classes."""
        self._check_parameters()
        check_size(X)
        targets = self._read_targets(y)
        rows = checked_rows(self, X, reset=True)
        check_count(targets, rows.shape[0])
        return Training(rows, None, targets)

    def _read_targets(self, y: Any) -> Targets:
        return None

    def _formulate(self, training: Training, sample_weight: Floats) -> tuple[MachineSpec, Floats]:
        """The machine to fit on these data, and each row's weight: zero for a row left out."""
        return self._machine_spec(), sample_weight

    def _folds(self, training: Training, weights: Floats) -> NDArray[np.uint8] | None:
        """Each row's calibration fold."""
        return None

    def _machine_spec(self) -> MachineSpec:
        def get(name: str, default: Any) -> Any:
            return getattr(self, name) if name in self._parameter_names else default

        return MachineSpec(
            name=self._machine,
            C=float(get("C", 1)),
            nu=float(get("nu", 0)),
            epsilon=float(get("epsilon", 0)),
            squared=get("loss", "").startswith("squared"),
            class_weights=[],
        )
