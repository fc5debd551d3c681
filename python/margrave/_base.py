"""What the five kernel machines share: the solve, the fitted arrays and their predictor."""

from time import perf_counter
from typing import Any, Self, override

import numpy as np
import scipy.sparse as sp
from sklearn.utils.validation import check_is_fitted

from margrave import _margrave
from margrave._callable_kernel import CallableKernel, call_kernel
from margrave._conversion import to_stock
from margrave._estimator import Estimator, Training, check_count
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
from margrave._types import (
    PRECOMPUTED,
    Floats,
    KernelSpec,
    MachineSpec,
    Rows,
    SolverSpec,
    SparseRows,
)


class BaseSVM(Estimator):
    # The parameters that all five have.
    kernel: Any
    degree: int
    gamma: float | str
    coef0: float
    solver: str
    shrinking: bool
    cache_size: float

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

    @override
    def _solve(
        self, training: Training, sample_weight: Floats, earlier: Self | None, **options: Any
    ) -> dict[str, Any]:
        started = perf_counter()
        machine, weights = self._formulate(training, sample_weight)
        kernel, folds = self._kernel_spec(training, weights), self._folds(training, weights)
        if earlier is not None and earlier._fitted_ is not None:
            options.update(start=earlier._start(training), checkpoint=earlier._fitted_.checkpoint)
        (arrays,) = _margrave.fit(
            training.rows,
            kernel,
            training.targets,
            [(machine, weights)],
            self._solver_spec().since(started),
            folds=folds,
            **options,
        )
        self._adopt(training, kernel, machine, arrays)
        return arrays["endings"]

    @override
    def _read(self, X: Any, y: Any, sample_weight: Any = None) -> Training:
        if self.kernel == "precomputed" and sp.issparse(X):
            raise TypeError("Sparse precomputed kernels are not supported.")
        if not callable(self.kernel):
            training = super()._read(X, y)
            is_matrix = self.kernel == "precomputed"
            return training._replace(rows=dense(training.rows)) if is_matrix else training
        self._check_parameters()
        check_size(X)
        targets = self._read_targets(y)
        # The kernel may take long, so all that can be refused without it is refused first.
        count = count_rows(X)
        if count:
            check_count(targets, count)
            unread = Training(np.empty((count, 0)), X, targets)
            run = self._formulate(unread, as_weights(sample_weight, count))
            _margrave.check_run(targets, run, count)
        return Training(call_kernel(self.kernel, X, X), X, targets)

    def _kernel_spec(self, training: Training, weights: Floats) -> KernelSpec:
        if callable(self.kernel) or self.kernel == "precomputed":
            return PRECOMPUTED
        gamma = 1.0 if self.kernel == "linear" else self.gamma
        gamma = resolve_gamma(gamma, training.rows, weights, self.n_jobs)
        return str(self.kernel), gamma, float(self.coef0), int(self.degree)

    @override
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
        self._check_n_jobs()
        predictor = fitted.predictor
        if predictor is None:
            predictor = fitted.predictor = build_predictor(self)
        if fitted.callable_kernel is not None:
            function, objects, _ = fitted.callable_kernel
            return predictor, call_kernel(function, X, objects)
        return predictor, checked_rows(self, X, reset=False)

    @override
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
