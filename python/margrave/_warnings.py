"""Warnings that point at the user's line."""

import os
import warnings

import joblib
import sklearn

# scikit-learn and joblib stand between the user and a fit in `fit_predict`, a pipeline or a search.
# The separator keeps a neighbour such as "margrave_study.py" from matching.
_LIBRARY_FOLDERS = tuple(
    os.path.dirname(file) + os.sep for file in (__file__, sklearn.__file__, joblib.__file__)
)


def warn(message: str, category: type[Warning] = UserWarning) -> None:
    """Warns from the nearest caller outside Margrave, scikit-learn and joblib."""
    warnings.warn(message, category, skip_file_prefixes=_LIBRARY_FOLDERS)
