"""Puts Margrave's classes in `sklearn.svm`, and takes them out again.

Only the public names change. scikit-learn's pickles name the private module that defines its
classes, so they still open as stock models.
"""

from typing import Any

import sklearn.svm

from margrave._counterparts import COUNTERPARTS

# What `sklearn.svm` held before the patch. Empty while there is no patch.
_displaced: dict[str, Any] = {}


def patch_sklearn() -> None:
    """Makes `sklearn.svm`'s names Margrave's, for all code that imports them from now on.

    A module that has already run `from sklearn.svm import SVC` keeps the stock class, so call
    this before other imports. A second call changes nothing.

    Examples
    --------
    >>> import margrave
    >>> margrave.patch_sklearn()
    >>> from sklearn.svm import SVC
    >>> SVC is margrave.SVC
    True
    >>> margrave.unpatch_sklearn()
    """
    for name, ours in COUNTERPARTS.items():
        _displaced.setdefault(name, getattr(sklearn.svm, name))
        setattr(sklearn.svm, name, ours)


def unpatch_sklearn() -> None:
    """Undoes `patch_sklearn`. Models made and names imported under the patch stay Margrave's."""
    while _displaced:
        setattr(sklearn.svm, *_displaced.popitem())
