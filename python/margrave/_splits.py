"""A search's data, cut into the rows that each split is fitted on and scored on."""

from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.base import clone
from sklearn.pipeline import Pipeline
from sklearn.utils import _safe_indexing

from margrave._inputs import count_rows
from margrave._scoring import Scoring
from margrave._types import Floats

Indices = NDArray[np.intp]


class Split(NamedTuple):
    train: Indices
    test: Indices


class Preprocessed(NamedTuple):
    """A fitted copy of the search's `preprocessing`, and what it made of its training rows.

    Without preprocessing, the transformer is None and the rows are the caller's.
    """

    transformer: Any
    rows: Any


def preprocess(transformer: Any, X: Any, y: Any, params: dict[str, Any]) -> Preprocessed:
    transformer = clone(transformer)
    return Preprocessed(transformer, transformer.fit_transform(X, y, **params))


def chain(transformer: Any, svm: Any) -> Any:
    """The model that takes the caller's rows: a pipeline if there is a transformer."""
    return svm if transformer is None else Pipeline([("preprocessing", transformer), ("svm", svm)])


class ScoringSet:
    """Rows on which to score SVMs that were fitted behind `transformer`."""

    def __init__(
        self, scoring: Scoring, transformer: Any, X: Any, y: Any, params: dict[str, Any]
    ) -> None:
        # A named metric sees only predictions, so one transform serves all candidates. A user's
        # scorer might read the rows or the steps, and so gets the caller's rows and a pipeline.
        if transformer is not None and scoring.reads_only_outputs:
            transformer, X = None, transformer.transform(X)
        self._scorer, self._transformer = scoring.scorer, transformer
        self._X, self._y, self._params = X, y, params

    def score(self, svm: Any) -> Any:
        """What the scorer returns: a number, or a dict of them."""
        return self._scorer(chain(self._transformer, svm), self._X, self._y, **self._params)


@dataclass(eq=False)
class SearchData:
    """What all tasks of one search have in common. A worker needs to receive it only once."""

    # An estimator with the parameters that are not searched.
    template: Any
    X: Any
    y: Any
    sample_weight: Floats
    splits: list[Split]
    # Whether X is a square matrix, with a column for each row.
    is_pairwise: bool
    scoring: Scoring
    score_params: dict[str, Any]
    # For each split, if the search has preprocessing.
    preprocessed: list[Preprocessed] | None = None

    def preprocess_splits(self, transformer: Any, params: dict[str, Any]) -> None:
        """Fits a copy of the transformer on each split's training rows, once for all candidates."""
        self.preprocessed = [
            preprocess(transformer, *self._take(train, train), self._take_params(params, train))
            for train, _ in self.splits
        ]

    def training_set(self, splits: list[int]) -> tuple[Any, Any, dict[int, Floats]]:
        """The rows and targets that a path over these splits fits on, and each split's weights."""
        if len(splits) > 1:
            count = len(self.sample_weight)
            weights = {
                split: self.sample_weight * np.bincount(self.splits[split].train, minlength=count)
                for split in splits
            }
            return self.X, self.y, weights
        (split,) = splits
        train = self.splits[split].train
        weights = {split: self.sample_weight[train]}
        if self.preprocessed:
            return self.preprocessed[split].rows, _safe_indexing(self.y, train), weights
        return *self._take(train, train), weights

    def scoring_sets(self, split: int, fitted_on_all_rows: bool) -> dict[str, ScoringSet]:
        """A split's "test" rows, and its "train" rows if those are scored too."""
        train = self.splits[split].train
        transformer = self.preprocessed[split].transformer if self.preprocessed else None
        parts = self.splits[split]._asdict()
        return {
            part: ScoringSet(
                self.scoring,
                transformer,
                *self._take(parts[part], None if fitted_on_all_rows else train),
                self._take_params(self.score_params, parts[part]),
            )
            for part in self.scoring.parts
        }

    def _take(self, chosen: Indices, fitted_on: Indices | None) -> tuple[Any, Any]:
        """Rows and their targets. Those of a square matrix keep the columns `fitted_on`."""
        y = _safe_indexing(self.y, chosen)
        if self.is_pairwise and fitted_on is not None:
            return self.X[np.ix_(chosen, fitted_on)], y
        return _safe_indexing(self.X, chosen), y

    def _take_params(self, params: dict[str, Any], chosen: Indices) -> dict[str, Any]:
        """The chosen rows' share of some metadata."""
        return {
            name: _safe_indexing(value, chosen) if self._has_rows(value) else value
            for name, value in params.items()
        }

    def _has_rows(self, value: Any) -> bool:
        """Whether some metadata has an entry for each row."""
        is_array = isinstance(value, list | tuple) or len(getattr(value, "shape", ())) > 0
        return is_array and count_rows(value) == len(self.sample_weight)
