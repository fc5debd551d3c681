"""What the five estimators share: the fit, the fitted arrays and the way to their predictor."""

from collections.abc import Mapping
from contextlib import nullcontext
from typing import Any, ClassVar, NamedTuple, Self

import numpy as np
import scipy.sparse as sp
from numpy.typing import NDArray
from sklearn.utils import _safe_indexing
from sklearn.utils.validation import check_is_fitted

from margrave import _margrave
from margrave._inputs import (
    as_rows,
    as_weights,
    checked_rows,
    contiguous,
    csr,
    dense,
    sparse_rows,
    take_rows,
)
from margrave._kernels import resolve_gamma
from margrave._parameters import RULES, Rule, check
from margrave._persistence import Persistent
from margrave._reporting import warn_of_no_margin, warn_unless_converged, watch_fit
from margrave._types import (
    PRECOMPUTED,
    Floats,
    KernelSpec,
    MachineSpec,
    Rows,
    SolverSpec,
    SparseRows,
)

# Up to this many entries, sparse hyperplanes predict faster when made dense.
_DENSE_WEIGHTS = 1 << 22


class Training(NamedTuple):
    """A fit's input. With a callable kernel, `rows` is its matrix over the caller's `objects`."""

    rows: Rows
    objects: Any
    targets: tuple[NDArray[np.uint32], int] | Floats | None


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
        training = draft._read(X, y)
        sample_weight = as_weights(sample_weight, training.rows.shape[0])
        weights = draft._weigh(training, sample_weight)
        kernel = draft._kernel_spec(training, sample_weight * (weights > 0))
        with watch_fit(owner, self.tol) if self.verbose else nullcontext() as watch:
            (arrays,) = _margrave.fit(
                training.rows,
                kernel,
                training.targets,
                [(draft._machine_spec(), weights)],
                draft._solver_spec(),
                n_jobs=self.n_jobs,
                start=self._start(training) if self.warm_start else None,
                folds=draft._folds(training, weights),
                watch=watch,
            )
            if watch:
                watch(len(arrays["status"]), len(arrays["status"]), arrays["violation"].max())
        draft._adopt(training, kernel, arrays)
        self.__dict__ = draft.__dict__
        if self.fit_status_:
            worst = self.kkt_violation_.max()
            warn_unless_converged(owner, self.fit_status_, worst, self._solver_spec())
        if arrays["degenerate"]:
            warn_of_no_margin(arrays["degenerate"])
        return self

    def _read(self, X: Any, y: Any) -> Training:
        """Checks the parameters and the input, and notes the features and the classes."""
        check(type(self).__name__, vars(self), self._rules)
        if callable(self.kernel):
            targets = self._read_targets(y)
            return Training(_call_kernel(self.kernel, X, X), X, targets)
        if self.kernel == "precomputed" and sp.issparse(X):
            raise TypeError("Sparse precomputed kernels are not supported.")
        rows = checked_rows(self, X, reset=True)
        targets = self._read_targets(y)
        if targets is not None:
            count = len(targets[0] if isinstance(targets, tuple) else targets)
            if count != rows.shape[0]:
                raise ValueError(
                    "Found input variables with inconsistent numbers of samples: "
                    f"X has {rows.shape[0]} and y has {count}"
                )
        return Training(rows, None, targets)

    def _read_targets(self, y: Any) -> tuple[NDArray[np.uint32], int] | Floats | None:
        return None

    def _weigh(self, training: Training, sample_weight: Floats) -> Floats:
        """Each row's final weight."""
        return sample_weight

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
        get = vars(self).get
        return MachineSpec(
            name=self._machine,
            C=float(get("C", 1)),
            nu=float(get("nu", 0)),
            epsilon=float(get("epsilon", 0)),
            squared=get("loss", "").startswith("squared"),
            capped=get("_capped_", False),
        )

    def _solver_spec(self) -> SolverSpec:
        limits = self.max_iter, self.max_time
        return SolverSpec(self.solver, self.tol, *limits, bool(self.shrinking), self.cache_size)

    def _start(self, training: Training) -> Any:
        """The last solution, if these look like its data. A wrong guess would only cost time."""
        if not (hasattr(self, "support_") and self._has_support_in(training.rows)):
            return None
        return self.support_.astype(np.uint32), self._coefficients(), self._machine_["C"]

    def _has_support_in(self, rows: Rows) -> bool:
        """Whether `rows` have the training data's shape, and its support vectors in place."""
        if self._kernel_ == PRECOMPUTED:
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

    def _coefficients(self) -> tuple[Floats, list[int]]:
        return self._sign * dense(self.dual_coef_), self.n_support_.tolist()

    def _adopt(self, training: Training, kernel: KernelSpec, arrays: dict[str, Any]) -> None:
        """Sets the fitted state from the extension's arrays."""
        rows, is_sparse = training.rows, isinstance(training.rows, SparseRows)
        self._kernel_, self._machine_ = kernel, self._machine_spec()
        self.support_ = arrays["support"]
        self.n_support_ = np.array(arrays["class_sizes"], dtype=np.int32)
        self.dual_coef_ = self._sign * arrays["dual_coef"] + 0.0
        self.intercept_ = self._sign * arrays["intercept"] + 0.0
        self.fit_status_ = int(arrays["status"].max())
        self.kkt_violation_, self.dual_objective_ = arrays["violation"], arrays["objective"]
        steps = np.minimum(arrays["n_iter"], 2**31 - 1).astype(np.int32)
        self.n_iter_ = steps if isinstance(training.targets, tuple) else int(steps[0])
        self.shape_fit_: tuple[int, ...] = rows.shape
        self.support_vectors_ = np.empty((0, 0))
        if kernel != PRECOMPUTED:
            self.support_vectors_ = take_rows(rows, self.support_)
        if is_sparse:
            self.dual_coef_ = _full_csr(self.dual_coef_)
        if arrays["coef"] is not None:
            values, features, starts = arrays["coef"]
            shape = len(starts) - 1, rows.shape[1]
            values *= self._sign
            coef = csr((values, features.view(np.int32), starts), shape=shape)
            self._coef_ = coef if is_sparse else coef.toarray()
        if training.objects is not None:
            self.shape_fit_ = getattr(training.objects, "shape", rows.shape[:1])
            self._callable_ = self.kernel, take_objects(training.objects, self.support_)
        self._native_: list[_margrave.Predictor] = []

    @property
    def coef_(self) -> Any:
        """The weights of the features, read-only. Only for the linear kernel."""
        if not hasattr(self, "_coef_"):
            if self.kernel == "linear":
                check_is_fitted(self)
            raise AttributeError("coef_ is only available when using a linear kernel")
        coef = self._coef_.copy() if sp.issparse(self._coef_) else self._coef_.view()
        (coef.data if sp.issparse(coef) else coef).flags.writeable = False
        return coef

    def __getstate__(self) -> dict[str, Any]:
        state = super().__getstate__()
        state.pop("_native_", None)
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "support_" in state:
            self._native_ = []

    def _prepare(self, X: Any) -> tuple[_margrave.Predictor, Rows]:
        """The predictor, built on first use, and X as it takes it."""
        state = vars(self)
        if "_native_" not in state:
            check_is_fitted(self, "_native_")
        if self.n_jobs is not None:
            check(type(self).__name__, {"n_jobs": self.n_jobs})
        if not self._native_:
            self._native_.append(self._build_predictor())
        if "_callable_" in state:
            return self._native_[0], _call_kernel(self._callable_[0], X, self._callable_[1])
        return self._native_[0], checked_rows(self, X, reset=False)

    def _build_predictor(self) -> _margrave.Predictor:
        intercepts = contiguous(self._sign * self.intercept_)
        if hasattr(self, "_coef_"):
            w = self._sign * self._coef_
            by_feature = sp.issparse(w) and w.shape[0] * w.shape[1] > _DENSE_WEIGHTS
            return _margrave.Predictor.from_hyperplanes(
                as_rows(w.T if by_feature else dense(w)), intercepts
            )
        if self._kernel_ == PRECOMPUTED:
            columns, width = self.support_.astype(np.uint32), self.shape_fit_[0]
            if hasattr(self, "_callable_"):
                columns, width = np.arange(len(columns), dtype=np.uint32), len(columns)
            return _margrave.Predictor.from_columns(
                columns, width, self._coefficients(), intercepts
            )
        vectors = self.support_vectors_
        rows = (
            sparse_rows(vectors, allow_empty=True) if sp.issparse(vectors) else contiguous(vectors)
        )
        return _margrave.Predictor.from_vectors(
            self._kernel_, rows, self._coefficients(), intercepts
        )

    def _scores(self, X: Any) -> Floats:
        """The core's scores, with a column for each pair."""
        predictor, rows = self._prepare(X)
        return predictor.scores(rows, self.n_jobs)

    def to_sklearn(self) -> Any:
        """The same fitted model as a stock scikit-learn estimator, for exporters such as ONNX.

        Returns
        -------
        estimator
            The `sklearn.svm` class of the same name, with the same scores.
        """
        from margrave._conversion import to_sklearn  # That module imports the estimators.

        return to_sklearn(self)


def take_objects(objects: Any, chosen: NDArray[Any]) -> Any:
    """The chosen items of any collection, in a collection of its kind."""
    return _safe_indexing(objects.tocsr() if sp.issparse(objects) else objects, chosen)


def _count(objects: Any) -> int:
    return objects.shape[0] if hasattr(objects, "shape") else len(objects)


def _call_kernel(kernel: Any, left: Any, right: Any) -> Floats:
    shape = _count(left), _count(right)
    if shape[0] == 0:
        raise ValueError("X has 0 samples, and a minimum of 1 is required")
    matrix = dense(kernel(left, right)) if shape[1] else np.empty(shape)
    if matrix.shape != shape:
        raise ValueError(f"the kernel callable must return shape {shape}; got {matrix.shape}")
    if not np.isfinite(matrix).all():
        raise ValueError("the kernel callable returned NaN or infinity")
    return matrix


def _full_csr(values: Floats) -> Any:
    """A CSR matrix that stores its zeros too, as scikit-learn's `dual_coef_` does."""
    lines, count = values.shape
    indices, indptr = np.tile(np.arange(count), lines), count * np.arange(lines + 1)
    return csr((values.ravel(), indices, indptr), shape=values.shape)
