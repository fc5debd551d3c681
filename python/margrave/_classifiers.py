"""`SVC` and `NuSVC`."""

from typing import Any

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state, compute_class_weight
from sklearn.utils.metaestimators import available_if

from margrave._base import BaseSVM, Training
from margrave._docs import with_shared_entries
from margrave._inputs import as_labels
from margrave._types import Floats, KernelSpec, MachineSpec

_CALIBRATION_FOLDS = 3


def _labels(training: Training) -> NDArray[np.uint32]:
    assert isinstance(training.targets, tuple)
    return training.targets[0]


def _has_probabilities(classifier: "BaseSVC") -> bool:
    if not classifier._is_calibrated:
        raise AttributeError("predict_proba is not available when probability=False")
    return True


class BaseSVC(ClassifierMixin, BaseSVM):
    probability: bool | str
    class_weight: Any
    decision_function_shape: str
    break_ties: bool
    random_state: Any

    @property
    def _is_calibrated(self) -> bool:
        # "deprecated" is scikit-learn's default from 1.9 on, and means False.
        return self.probability != "deprecated" and bool(self.probability)

    def _read_targets(self, y: Any) -> tuple[NDArray[np.uint32], int]:
        self.classes_, labels = as_labels(y, type(self).__name__)
        return labels, len(self.classes_)

    def _formulate(self, training: Training, sample_weight: Floats) -> tuple[MachineSpec, Floats]:
        labels, factors = _labels(training), np.ones(len(self.classes_))
        self.class_weight_ = factors
        if self.class_weight is None:
            return self._machine_spec(), sample_weight
        if self.class_weight == "balanced":
            masses = np.bincount(labels, sample_weight, len(factors))
            np.divide(masses.sum(), np.count_nonzero(masses) * masses, factors, where=masses > 0)
        else:
            classes = self.classes_
            factors[:] = compute_class_weight(self.class_weight, classes=classes, y=classes)
            if not np.isfinite(factors).all():
                raise ValueError("class_weight contains NaN or infinity")
        machine = self._machine_spec()
        machine["class_weights"] = factors.tolist()
        return machine, sample_weight * (factors > 0)[labels]

    def _folds(self, training: Training, weights: Floats) -> NDArray[np.uint8] | None:
        if not self._is_calibrated:
            return None
        random = check_random_state(0 if self.random_state is None else self.random_state)
        # Dealt out in turn, class by class, the rows that count are stratified.
        order = random.permutation(np.flatnonzero(weights))
        order = order[np.argsort(_labels(training)[order], kind="stable")]
        folds = np.zeros(len(weights), np.uint8)
        folds[order] = np.arange(len(order)) % _CALIBRATION_FOLDS
        return folds

    @property
    def _sign(self) -> float:
        return -1.0 if len(self.classes_) == 2 else 1.0

    def _adopt(
        self, training: Training, kernel: KernelSpec, machine: MachineSpec, arrays: dict[str, Any]
    ) -> None:
        super()._adopt(training, kernel, machine, arrays)
        self.probA_, self.probB_ = arrays["sigmoids"].T.copy()

    def decision_function(self, X: Any) -> Floats:
        """The scores of each row, accurate in float64.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray
            With two classes, of shape (n_samples,), positive for `classes_[1]`. With more, a
            column for each class ("ovr": its votes, with the scores to break ties) or for each
            pair ("ovo": positive for the pair's earlier class).
        """
        predictor, rows = self._prepare(X)
        if len(self.classes_) == 2:
            return -predictor.scores(rows, self.n_jobs).ravel()
        by_class = self.decision_function_shape == "ovr"
        return (predictor.votes if by_class else predictor.scores)(rows, self.n_jobs)

    def predict(self, X: Any) -> NDArray[Any]:
        """The class that wins the most pairs, for each row.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        if self.break_ties and self.decision_function_shape == "ovo":
            raise ValueError("break_ties must be False when decision_function_shape is 'ovo'")
        predictor, rows = self._prepare(X)
        if self.break_ties and len(self.classes_) > 2:
            return self.classes_.take(predictor.votes(rows, self.n_jobs).argmax(axis=1))
        return self.classes_.take(predictor.classes(rows, self.n_jobs))

    @available_if(_has_probabilities)
    def predict_proba(self, X: Any) -> Floats:
        """Each class's probability, for each row. Needs `probability=True`.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        predictor, rows = self._prepare(X)
        if self.probA_.size == 0:
            raise NotFittedError(
                "predict_proba is not available when fitted with probability=False"
            )
        sigmoids = np.column_stack((self.probA_, self.probB_))
        return predictor.probabilities(rows, sigmoids, self.n_jobs)

    @available_if(_has_probabilities)
    def predict_log_proba(self, X: Any) -> Floats:
        """The logarithm of `predict_proba`.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples, n_classes)
        """
        return np.log(self.predict_proba(X))


@with_shared_entries
class SVC(BaseSVC):
    """Support vector classification, one class against one.

    Parameters
    ----------
    C : float, default=1.0
        The price of slack. `float("inf")` asks for a hard margin.
    loss : {"hinge", "squared_hinge"}, default="hinge"
        Slack costs C·ξ or (C/2)·ξ². The squared problem has half this C in `LinearSVC`.
    <kernel>
    <classifier>
    <solver>

    Attributes
    ----------
    <classes>
    <attributes>

    Examples
    --------
    >>> from margrave import SVC
    >>> model = SVC(C=10).fit([[0, 0], [1, 1], [0, 1], [1, 0]], ["same", "same", "odd", "odd"])
    >>> model.predict([[0.9, 0.9], [0.1, 0.9]]).tolist()
    ['same', 'odd']
    """

    _machine = "SVC"

    def __init__(
        self,
        *,
        C: float = 1.0,
        loss: str = "hinge",
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        probability: bool = False,
        class_weight: Any = None,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        solver: str = "auto",
        tol: float = 1e-3,
        max_iter: int = -1,
        max_time: float | None = None,
        shrinking: bool = True,
        cache_size: float = 200,
        warm_start: bool = False,
        n_jobs: int | None = None,
        verbose: bool | int = False,
    ) -> None:
        self._store(locals())


@with_shared_entries
class NuSVC(BaseSVC):
    """Support vector classification with the share of support vectors as its parameter.

    Parameters
    ----------
    nu : float, default=0.5
        At least this share of the weight are support vectors, and at most this share lie
        inside the margin.
    <kernel>
    <classifier>
    <solver>

    Attributes
    ----------
    <classes>
    <attributes>

    Examples
    --------
    >>> from margrave import NuSVC
    >>> NuSVC(nu=0.5).fit([[-2], [-1], [1], [2]], [0, 0, 1, 1]).predict([[1.5]]).tolist()
    [1]
    """

    _machine = "NuSVC"

    def __init__(
        self,
        *,
        nu: float = 0.5,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
        probability: bool = False,
        class_weight: Any = None,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        solver: str = "auto",
        tol: float = 1e-3,
        max_iter: int = -1,
        max_time: float | None = None,
        shrinking: bool = True,
        cache_size: float = 200,
        warm_start: bool = False,
        n_jobs: int | None = None,
        verbose: bool | int = False,
    ) -> None:
        self._store(locals())
