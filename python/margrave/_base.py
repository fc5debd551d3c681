"""What the five estimators share: the fit, the fitted arrays and the way to their predictor."""

from collections.abc import Mapping
from contextlib import nullcontext
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from sklearn.utils.validation import check_is_fitted

from margrave import _margrave
from margrave._callable_kernel import CallableKernel, call_kernel
from margrave._conversion import to_stock
from margrave._fitted import Fitted, PredictorInput, build_predictor
from margrave._inputs import (
    as_weights,
    check_size,
    checked_rows,
    count_rows,
    csr,
    dense,
    full_csr,
    take_rows,
)
from margrave._kernels import resolve_gamma
from margrave._parameters import RULES, Rule, check
from margrave._persistence import Persistent
from margrave._reporting import print_report, warn_of_no_margin, warn_unless_converged, watch_fit
from margrave._types import (
    PRECOMPUTED,
    Ending,
    Floats,
    KernelSpec,
    MachineSpec,
    Rows,
    SolverSpec,
    SparseRows,
)


class Training(NamedTuple):
    """A fit's input. With a callable kernel, `rows` is its matrix over the caller's `objects`."""

    rows: Rows
    objects: Any
    targets: tuple[NDArray[np.uint32], int] | Floats | None


def _check_count(targets: tuple[NDArray[np.uint32], int] | Floats | None, rows: int) -> None:
    count = rows if targets is None else len(targets[0] if isinstance(targets, tuple) else targets)
    if count != rows:
        raise ValueError(
            "Found input variables with inconsistent numbers of samples: "
            f"X has {rows} and y has {count}"
        )


class BaseSVM(Persistent):
    _machine: ClassVar[str]
    _rules: ClassVar[Mapping[str, Rule]] = RULES

    # The parameters that all five have.
    kernel: Any
    degree: int
    gamma: float | str
    coef0: float
    solver: str
    tol: float
    max_iter: int
    max_time: float | None
    shrinking: bool
    cache_size: float
    warm_start: bool
    n_jobs: int | None
    verbose: bool | int

    # None until a fit succeeds.
    _fitted_: Fitted | None = None
    support_ = PredictorInput()
    support_vectors_ = PredictorInput()
    n_support_ = PredictorInput()
    dual_coef_ = PredictorInput()
    intercept_ = PredictorInput()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.pairwise = self.kernel == "precomputed"
        tags.input_tags.sparse = self.kernel != "precomputed"
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None) -> Self:
        """Fits the model. An error or an interrupt leaves an earlier fit as it was.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows; their square kernel matrix if the kernel is precomputed; any collection
            if it is a callable.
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
        machine, weights = draft._formulate(training, sample_weight)
        kernel = draft._kernel_spec(training, weights)
        with watch_fit(owner, self.tol) if self.verbose else nullcontext() as watch:
            (arrays,) = _margrave.fit(
                training.rows,
                kernel,
                training.targets,
                [(machine, weights)],
                draft._solver_spec(),
                n_jobs=self.n_jobs,
                start=self._start(training) if self.warm_start else None,
                checkpoint=self._fitted_.checkpoint if self.warm_start and self._fitted_ else None,
                keep_checkpoint=bool(self.warm_start),
                report=self.verbose >= 2,
                folds=draft._folds(training, weights),
                watch=watch,
            )
            endings = arrays["endings"]
            ending, problems = Ending.of(endings), len(endings["n_iter"])
            if watch:
                watch(problems, problems, ending.violation)
        draft._adopt(training, kernel, machine, arrays)
        self._commit(draft)
        print_report(owner, endings)
        warn_unless_converged(owner, ending, self._solver_spec())
        if endings["no_margin"]:
            warn_of_no_margin(endings["no_margin"])
        return self

    def _read(self, X: Any, y: Any, sample_weight: Any = None) -> Training:
        """Checks the parameters and the input, and notes the features and the classes."""
        parameters = {name: getattr(self, name) for name in self._parameter_names}
        check(type(self).__name__, parameters, self._rules)
        if self.kernel == "precomputed" and sp.issparse(X):
            raise TypeError("Sparse precomputed kernels are not supported.")
        check_size(X)
        targets = self._read_targets(y)
        if not callable(self.kernel):
            rows = checked_rows(self, X, reset=True)
            _check_count(targets, rows.shape[0])
            return Training(dense(rows) if self.kernel == "precomputed" else rows, None, targets)
        # The kernel may take long, so all that can be refused without it is refused first.
        count = count_rows(X)
        if count:
            _check_count(targets, count)
            unread = Training(np.empty((count, 0)), X, targets)
            run = self._formulate(unread, as_weights(sample_weight, count))
            _margrave.check_run(targets, run, count)
        return Training(call_kernel(self.kernel, X, X), X, targets)

    def _read_targets(self, y: Any) -> tuple[NDArray[np.uint32], int] | Floats | None:
        return None

    def _formulate(self, training: Training, sample_weight: Floats) -> tuple[MachineSpec, Floats]:
        """The machine to fit on these data, and each row's weight: zero for a row left out."""
        return self._machine_spec(), sample_weight

    def _folds(self, training: Training, weights: Floats) -> NDArray[np.uint8] | None:
        """Each row's calibration fold."""
        return None

    def _kernel_spec(self, training: Training, weights: Floats) -> KernelSpec:
        if callable(self.kernel) or self.kernel == "precomputed":
            return PRECOMPUTED
        gamma = 1.0 if self.kernel == "linear" else self.gamma
        gamma = resolve_gamma(gamma, training.rows, weights, self.n_jobs)
        return str(self.kernel), gamma, float(self.coef0), int(self.degree)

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

    def _solver_spec(self) -> SolverSpec:
        limits = self.max_iter, self.max_time
        return SolverSpec(self.solver, self.tol, *limits, bool(self.shrinking), self.cache_size)

    def _start(self, training: Training) -> Any:
        """The last solution, if these look like its data. A wrong guess would only cost time."""
        if self._fitted_ is None or not self._has_support_in(training.rows):
            return None
        return self.support_.astype(np.uint32), self._coefficients(), self._fitted_.machine["C"]

    def _has_support_in(self, rows: Rows) -> bool:
        """Whether `rows` have the training data's shape, and its support vectors in place."""
        if self._require_fit().kernel == PRECOMPUTED:
            return self.shape_fit_[0] == rows.shape[0]
        if self.shape_fit_ != rows.shape:
            return False
        theirs, ours = take_rows(rows, self.support_), self.support_vectors_
        if sp.issparse(theirs) or sp.issparse(ours):
            return (sp.csr_array(theirs) != sp.csr_array(ours)).nnz == 0
        return np.array_equal(theirs, ours)

    @property
    def _sign(self) -> float:
        """From the core's scores, positive for a pair's earlier class, to the public ones."""
        return 1.0

    def _signed(self, values: Floats) -> Floats:
        """The core's values with the public sign. Those of many classes are not copied."""
        return values if self._sign > 0 else 0.0 - values

    def _coefficients(self) -> tuple[Floats, list[int]]:
        return self._signed(dense(self.dual_coef_)), np.asarray(self.n_support_).tolist()

    def _adopt(
        self, training: Training, kernel: KernelSpec, machine: MachineSpec, arrays: dict[str, Any]
    ) -> None:
        """Sets the fitted state from the extension's arrays."""
        rows, is_sparse = training.rows, isinstance(training.rows, SparseRows)
        self.support_ = arrays["support"]
        self.n_support_ = np.array(arrays["class_sizes"], dtype=np.int32)
        self.dual_coef_ = self._signed(arrays["dual_coef"])
        self.intercept_ = self._signed(arrays["intercept"])
        endings, steps = arrays["endings"], arrays["endings"]["n_iter"]
        self.fit_status_ = endings["status"]
        self.kkt_violation_, self.dual_objective_ = endings["violation"], endings["objective"]
        self.n_iter_ = steps if isinstance(training.targets, tuple) else int(steps[0])
        self.shape_fit_: tuple[int, ...] = rows.shape
        self.support_vectors_ = np.empty((0, 0))
        if kernel != PRECOMPUTED:
            self.support_vectors_ = take_rows(rows, self.support_)
        if is_sparse:
            self.dual_coef_ = full_csr(self.dual_coef_)
        coef = callable_kernel = None
        if isinstance(arrays["coef"], tuple):
            values, features, starts = arrays["coef"]
            shape = len(starts) - 1, rows.shape[1]
            coef = csr((self._signed(values), features.view(np.int32), starts), shape=shape)
        elif arrays["coef"] is not None:
            coef = self._signed(arrays["coef"])
        if training.objects is not None:
            callable_kernel = CallableKernel(self.kernel, training.objects, self.support_)
            self.shape_fit_ = callable_kernel.shape
        self._fitted_ = Fitted(kernel, machine, callable_kernel, coef, None, arrays["checkpoint"])

    def _require_fit(self) -> Fitted:
        """The private fitted state. Without one, this raises `NotFittedError`."""
        if self._fitted_ is None:
            check_is_fitted(self, "support_")
        assert self._fitted_ is not None
        return self._fitted_

    @property
    def coef_(self) -> Any:
        """The weights of the features, read-only. Only for the linear kernel."""
        # Before a fit, the parameter decides which of the two errors applies.
        if self.kernel == "linear":
            self._require_fit()
        if self._fitted_ is None or self._fitted_.coef is None:
            raise AttributeError("coef_ is only available when using a linear kernel")
        stored = self._fitted_.coef
        coef = stored.copy() if sp.issparse(stored) else stored.view()
        (coef.data if sp.issparse(coef) else coef).flags.writeable = False
        return coef

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        if self._fitted_ is not None:
            state["_fitted_"] = self._fitted_.to_plain()
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if self._fitted_ is not None:
            self._fitted_ = Fitted.from_plain(vars(self)["_fitted_"])

    def _prepare(self, X: Any) -> tuple[_margrave.Predictor, Rows]:
        """The predictor, built on first use, and X as it takes it."""
        fitted = self._require_fit()
        if self.n_jobs is not None:
            check(type(self).__name__, {"n_jobs": self.n_jobs})
        predictor = fitted.predictor
        if predictor is None:
            predictor = fitted.predictor = build_predictor(self)
        if fitted.callable_kernel is not None:
            function, objects, _ = fitted.callable_kernel
            return predictor, call_kernel(function, X, objects)
        return predictor, checked_rows(self, X, reset=False)

    def _scores(self, X: Any) -> Floats:
        """The core's scores, with a column for each pair."""
        predictor, rows = self._prepare(X)
        return predictor.scores(rows, self.n_jobs)

    def to_sklearn(self) -> Any:
        """The same fitted model as a stock scikit-learn estimator, for exporters such as ONNX.

        Returns
        -------
        estimator
            The `sklearn.svm` class of the same name, with the same scores. If a linear model's
            support vectors do not give its `coef_`, the rows of `coef_` take their place.
        """
        return to_stock(self)
