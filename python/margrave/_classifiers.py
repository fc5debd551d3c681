"""`SVC` and `NuSVC`."""

from typing import Any, override

from numpy.typing import NDArray

from margrave._base import BaseSVM
from margrave._docs import with_shared_entries
from margrave._estimator import Training
from margrave._tasks import Classifier
from margrave._types import Floats, KernelSpec, MachineSpec


class BaseSVC(Classifier, BaseSVM):
    decision_function_shape: str
    break_ties: bool

    @property
    @override
    def _sign(self) -> float:
        return -1.0 if len(self.classes_) == 2 else 1.0

    @override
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

    @override
    def _probabilities(self, X: Any, sigmoids: Floats) -> Floats:
        predictor, rows = self._prepare(X)
        return predictor.probabilities(rows, sigmoids, self.n_jobs)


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
    <pairs>
    <solver>
    <running>

    Attributes
    ----------
    <classes>
    <attributes>
    <features>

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
    <pairs>
    <solver>
    <running>

    Attributes
    ----------
    <classes>
    <attributes>
    <features>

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
