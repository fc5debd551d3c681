"""Euclidean projections, each solved through its dual by the code that trains the machines."""

from typing import Any

import numpy as np

from margrave import _margrave
from margrave._inputs import real_array
from margrave._types import Floats

__all__ = ["box_hyperplane", "polyhedron", "simplex"]


def _vector(values: Any, name: str) -> Floats:
    vector = real_array(values, name)
    if vector.ndim != 1:
        raise ValueError(f"{name} must have one dimension; got shape {vector.shape}")
    return vector


def simplex(v: Any, total: float = 1.0) -> Floats:
    """The point nearest to v with no negative entry and the given sum.

    It is max(v - λ, 0), with λ found by bisection.

    Parameters
    ----------
    v : array-like of shape (n,)
        The point.
    total : float, default=1.0
        The sum. A negative one raises `ValueError`.

    Returns
    -------
    ndarray of shape (n,)

    Examples
    --------
    >>> from margrave.projections import simplex
    >>> simplex([1.0, 0.5, -1.0]).tolist()
    [0.75, 0.25, 0.0]
    """
    point = _vector(v, "v")
    nearest = np.empty_like(point)
    _margrave.simplex(point, total, nearest)
    return nearest


def box_hyperplane(v: Any, a: Any, lower: Any, upper: Any, total: float = 0.0) -> Floats:
    """The point nearest to v with lower ≤ x ≤ upper and a·x = total.

    It is clip(v - λa, lower, upper), with λ found by bisection. An empty set raises `ValueError`.

    Parameters
    ----------
    v : array-like of shape (n,)
        The point.
    a : float or array-like of shape (n,)
        The hyperplane's normal: any real weights.
    lower, upper : float or array-like of shape (n,)
        The box. Its bounds may be infinite.
    total : float, default=0.0
        The value of a·x.

    Returns
    -------
    ndarray of shape (n,)

    Examples
    --------
    >>> from margrave.projections import box_hyperplane
    >>> box_hyperplane([2.0, 0.0], a=[1, -1], lower=0, upper=0.8).tolist()
    [0.8, 0.8]
    """
    point = _vector(v, "v").copy()
    bounds = _vector(lower, "lower"), _vector(upper, "upper")
    _margrave.box_hyperplane(point, _vector(a, "a"), *bounds, total)
    return point


def polyhedron(v: Any, A: Any, b: Any) -> Floats:
    """The point nearest to v with A x ≤ b.

    It is v - Aᵀλ, with λ ≥ 0 found by projected gradient. An empty set raises `ValueError`.

    Parameters
    ----------
    v : array-like of shape (n,)
        The point.
    A : array-like or sparse matrix of shape (m, n)
        The constraints' normals.
    b : array-like of shape (m,)
        Their bounds.

    Returns
    -------
    ndarray of shape (n,)

    Examples
    --------
    >>> from margrave.projections import polyhedron
    >>> polyhedron([2.0, 2.0], A=[[1, 1]], b=[2]).round(9).tolist()
    [1.0, 1.0]
    """
    point, bounds = _vector(v, "v").copy(), _vector(b, "b")
    normals = np.atleast_2d(real_array(A.toarray() if hasattr(A, "toarray") else A, "A"))
    if normals.shape != (len(bounds), len(point)):
        raise ValueError(f"A must have shape {len(bounds), len(point)}; got {normals.shape}")
    _margrave.polyhedron(point, normals, bounds)
    return point
