"""`SVR` and `NuSVR`."""

from typing import Any

from margrave._base import BaseSVM
from margrave._docs import with_shared_entries
from margrave._tasks import Regressor


@with_shared_entries
class SVR(Regressor, BaseSVM):
    """Support vector regression.

    Where the standard deviation of y is under one, `tol` tightens by that factor.

    Parameters
    ----------
    C : float, default=1.0
        The price of slack.
    epsilon : float, default=0.1
        The half-width of the tube within which errors are free.
    loss : {"epsilon_insensitive", "squared_epsilon_insensitive"}, default="epsilon_insensitive"
        Slack costs C·ξ or (C/2)·ξ². The squared problem has half this C in `LinearSVR`.
    <kernel>
    <solver>
    <running>

    Attributes
    ----------
    <attributes>
    <features>

    Examples
    --------
    >>> from margrave import SVR
    >>> model = SVR(kernel="linear", C=100, epsilon=0).fit([[0], [1], [2]], [1, 3, 5])
    >>> model.predict([[3]]).round(6).tolist()
    [7.0]
    """

    _machine = "SVR"

    def __init__(
        self,
        *,
        C: float = 1.0,
        epsilon: float = 0.1,
        loss: str = "epsilon_insensitive",
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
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
class NuSVR(Regressor, BaseSVM):
    """Support vector regression that finds its own tube.

    Where the standard deviation of y is under one, `tol` tightens by that factor.

    Parameters
    ----------
    nu : float, default=0.5
        At most this share of the weight lies outside the tube.
    C : float, default=1.0
        The price of slack.
    <kernel>
    <solver>
    <running>

    Attributes
    ----------
    <attributes>
    <features>

    Examples
    --------
    >>> from margrave import NuSVR
    >>> NuSVR(kernel="linear", C=100).fit([[0], [1], [2]], [1, 3, 5]).coef_.round(6).tolist()
    [[2.0]]
    """

    _machine = "NuSVR"

    def __init__(
        self,
        *,
        nu: float = 0.5,
        C: float = 1.0,
        kernel: Any = "rbf",
        degree: int = 3,
        gamma: float | str = "scale",
        coef0: float = 0.0,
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
