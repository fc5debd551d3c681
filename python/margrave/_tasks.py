"""What it takes to be a classifier or a regressor, for kernel machines and linear models alike."""

from typing import Any, override

import numpy as np
from numpy.typing import NDArray
from sklearn.base import ClassifierMixin, RegressorMixin
from sklearn.exceptions import NotFittedError
from sklearn.utils import check_random_state, compute_class_weight
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from margrave._estimator import Estimator, Training
from margrave._inputs import as_labels, as_values
from margrave._parameters import RULES, one_of
from margrave._types import Floats, MachineSpec

_CALIBRATION_FOLDS = 3


def _labels(training: Training) -> NDArray[np.uint32]:
    assert isinstance(training.targets, tuple)
    return training.targets[0]


def _has_probabilities(classifier: Classifier) -> bool:
    if not classifier._is_calibrated:
        raise AttributeError("predict_proba is not available when probability=False")
    return True


class Classifier(ClassifierMixin, Estimator):
    probability: bool | str
    class_weight: Any
    random_state: Any
    probA_: Floats
    probB_: Floats

    @property
    def _is_calibrated(self) -> bool:
        # "deprecated" is scikit-learn's default from 1.9 on, and means False.
        return self.probability != "deprecated" and bool(self.probability)

    @override
    def _read_targets(self, y: Any) -> tuple[NDArray[np.uint32], int]:
        self.classes_, labels = as_labels(y, type(self).__name__)
        return labels, len(self.classes_)

    @override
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

    @override
    def _folds(self, training: Training, weights: Floats) -> NDArray[np.uint8] | None:
        if not self._is_calibrated:
            return None
        random = check_random_state(0 if self.random_state is None else self.random_state)
        # Dealt out in turn, class by class, the rows that count are stratified.
        order = random.permutation(np.flatnonzero(weights))
        # NumPy sorts 16-bit keys in linear time, and they hold any allowed number of classes.
        order = order[np.argsort(_labels(training).astype(np.uint16)[order], kind="stable")]
        folds = np.zeros(len(weights), np.uint8)
        folds[order] = np.arange(len(order)) % _CALIBRATION_FOLDS
        return folds

    def _probabilities(self, X: Any, sigmoids: Floats) -> Floats:
        """The classes' probabilities, given a row of Platt's slope and offset for each score."""
        raise NotImplementedError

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
        if "probA_" not in vars(self):
            check_is_fitted(self, "probA_")
        if self.probA_.size == 0:
            raise NotFittedError(
                "predict_proba is not available when fitted with probability=False"
            )
        return self._probabilities(X, np.column_stack((self.probA_, self.probB_)))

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


class Regressor(RegressorMixin, Estimator):
    _rules = RULES | {"loss": one_of("epsilon_insensitive", "squared_epsilon_insensitive")}

    @override
    def _read_targets(self, y: Any) -> Floats:
        return as_values(y, type(self).__name__)

    def predict(self, X: Any) -> Floats:
        """The value of each row, accurate in float64.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.

        Returns
        -------
        ndarray of shape (n_samples,)
        """
        return self._scores(X).ravel()
