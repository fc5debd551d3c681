"""Cross-validated search along paths that share their kernel work."""

from contextlib import nullcontext
from copy import deepcopy
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from sklearn.base import is_classifier
from sklearn.exceptions import NotFittedError
from sklearn.model_selection import check_cv
from sklearn.utils import get_tags, indexable
from sklearn.utils.metadata_routing import UNUSED, MetadataRouter
from sklearn.utils.validation import check_is_fitted

from margrave._base import BaseSVM
from margrave._estimator import Training
from margrave._grids import Axis, Edge, build_axis, candidates, rising_edges, warn_of_edges
from margrave._inputs import as_weights
from margrave._parameters import check
from margrave._persistence import Persistent
from margrave._reporting import progress_bar, report_failures, warn_unless_converged
from margrave._routing import Routed, build_router, route_fit, route_score
from margrave._scheduling import Scheduler
from margrave._scoring import (
    Outcome,
    Scoring,
    Tables,
    build_results,
    build_scoring,
    by_metric,
    choose_best,
    deciding_metric,
    tabulate,
)
from margrave._splits import Preprocessed, ScoringSet, SearchData, Split, chain, preprocess
from margrave._types import Ending, Floats

# The attributes that a search takes from its refitted model, where that has them.
_FROM_BEST = "classes_", "n_features_in_", "feature_names_in_"
# The attributes that depend on `refit`, and so may be left over from an earlier fit.
_OPTIONAL = "best_estimator_", "best_index_", "best_params_", "best_score_", "classes_", "n_iter_"


class BaseSearch(Persistent):
    _estimator: ClassVar[type[BaseSVM]]
    # The searched parameters, in alphabetical order, which puts gamma last. The grid of "C" is
    # the parameter `Cs`, and so on.
    _searched: ClassVar[tuple[str, ...]]
    # With metadata routing, the fits take the weights by default, and `groups` is the splitter's.
    __metadata_request__fit: ClassVar = {"sample_weight": True, "groups": UNUSED}

    kernel: Any
    cv: Any
    scoring: Any
    preprocessing: Any
    refit: Any
    error_score: float | str
    n_jobs: int | None
    verbose: bool | int

    best_estimator_: Any
    best_params_: dict[str, float]

    def _template(self) -> Any:
        """An estimator with the parameters that are not searched."""
        shared = set(self._estimator._parameter_names) & set(self._parameter_names) - {"verbose"}
        return self._estimator(**{name: getattr(self, name) for name in shared})

    def _unfitted_model(self) -> Any:
        """The template, behind the preprocessing if there is any."""
        return chain(self.preprocessing, self._template())

    def _scoring(self, *, raises_errors: bool = True) -> Scoring:
        return build_scoring(self, self._template(), raises_errors=raises_errors)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags = get_tags(self._unfitted_model()).input_tags
        return tags

    def get_metadata_routing(self) -> MetadataRouter:
        """The routes to the fits, the preprocessing, the splitter and the scorer.

        The search's `set_fit_request` and `set_score_request` stand for those of the estimator
        inside a `GridSearchCV`.
        """
        # `super()` is this search as a plain estimator, whose routing is just its own requests.
        return build_router(self, super(), self._scoring().scorer)

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, **params: Any
    ) -> Self:
        """Scores every candidate on every split, and refits the best on all the data.

        A default grid grows while the best candidate lies on its edge and the score still rises.
        If the search ends so on any grid, it warns.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows, or whatever `preprocessing` takes.
        y : array-like of shape (n_samples,)
            The labels or the target values.
        sample_weight : array-like of shape (n_samples,), default=None
            The weights. They reach the fits and the scorer as they do in `GridSearchCV`.
        groups : array-like of shape (n_samples,), default=None
            For a splitter that needs them.
        **params
            Other metadata, if scikit-learn's metadata routing is enabled.

        Returns
        -------
        self
        """
        owner, draft, template = type(self).__name__, self._draft(), self._template()
        own = "preprocessing", "refit", "error_score", "return_train_score", "verbose"
        check(owner, {name: getattr(self, name) for name in own})
        scoring = self._scoring(raises_errors=self.error_score == "raise")
        if scoring.metrics:
            deciding_metric(self.refit, scoring.metrics)  # A wrong `refit` raises before any fit.
        metadata = {"sample_weight": sample_weight, "groups": groups, **params}
        routed = route_fit(self, scoring.scorer, metadata)

        # All rows, as the refit will see them, give the units of the default grids.
        whole = Preprocessed(None, X)
        if self.preprocessing is not None:
            # A transformer that works in place must not change the rows before they are split.
            whole = preprocess(self.preprocessing, deepcopy(X), y, routed.preprocessing)
        training = template._read(whole.rows, y)
        data = self._split(X, y, training, scoring, routed)
        axes = [build_axis(self, name, training, data.sample_weight) for name in self._searched]
        fits, tables, edges = self._explore(data, training, axes)
        means = np.concatenate([tables[key].mean(axis=1) for key in tables if key[0] == "test"])
        errors = [fit.fit_error for fit in fits], [fit.score_error for fit in fits]
        report_failures(*errors, means, self.error_score)

        draft._summarise(axes, tables)
        if self.refit:
            draft._refit(whole, y, routed.sample_weight)
        for name in _OPTIONAL:
            self.__dict__.pop(name, None)
        self._commit(draft)
        worst = Ending(*map(max, zip(*(fit.ending for fit in fits), strict=True)))
        warn_unless_converged(owner, worst, template._solver_spec())
        warn_of_edges(owner, edges)
        return self

    def _split(
        self, X: Any, y: Any, training: Training, scoring: Scoring, routed: Routed
    ) -> SearchData:
        """Cuts the splits, and fits the preprocessing on each."""
        weights = as_weights(routed.sample_weight, training.rows.shape[0])
        is_pairwise = get_tags(self).input_tags.pairwise
        if is_pairwise:
            X = np.asarray(X)  # Only an array can be cut both ways.
        elif self.preprocessing is None and not (hasattr(X, "shape") or callable(self.kernel)):
            X = training.rows  # Nested lists become an array once, not once for each path.
        X, y = indexable(X, y)
        cv, every = check_cv(self.cv, y, classifier=is_classifier(self)), np.arange(len(weights))
        splits = [
            Split(every[train], every[test]) for train, test in cv.split(X, y, **routed.split)
        ]
        if not splits:
            raise ValueError("cv gave no splits")
        data = SearchData(
            self._template(), X, y, weights, splits, is_pairwise, scoring, routed.score
        )
        if self.preprocessing is not None:
            data.preprocess_splits(self.preprocessing, routed.preprocessing)
        return data

    def _explore(
        self, data: SearchData, training: Training, axes: list[Axis]
    ) -> tuple[list[Outcome], Tables, list[Edge]]:
        """Scores the grid, and grows `axes` in place at each edge toward which the score rises.

        Returns every fit's outcome, the scores, and the rising edges that could not grow.
        """
        owner = type(self).__name__
        with progress_bar(owner, total=0, unit="fit") if self.verbose else nullcontext() as bar:
            scheduler = Scheduler(data, training, axes, bar)
            while True:
                outcomes = scheduler.evaluate()
                tables = tabulate(outcomes, data.scoring, self.error_score)
                metric = self._deciding_metric(tables)
                edges = rising_edges(axes, tables["test", metric]) if metric else []
                grown = [axis.grow(upward) for axis, upward in edges]
                if not any(grown):
                    return [fit for row in outcomes for fit in row], tables, edges

    def _deciding_metric(self, tables: Tables) -> str | None:
        return deciding_metric(self.refit, [metric for part, metric in tables if part == "test"])

    def _summarise(self, axes: list[Axis], tables: Tables) -> None:
        """Sets the grids, `cv_results_` and the best candidate."""
        self.__dict__.update({f"{axis.name}s_": np.array(axis.numbers) for axis in axes})
        self.n_splits_ = next(iter(tables.values())).shape[1]
        self.cv_results_ = build_results(candidates(axes), tables)
        self.__dict__.update(
            choose_best(self.cv_results_, self.refit, self._deciding_metric(tables))
        )

    def _refit(self, whole: Preprocessed, y: Any, sample_weight: Floats | None) -> None:
        svm = deepcopy(self._template()).set_params(**self.best_params_)
        svm.fit(whole.rows, y, sample_weight)
        best = self.best_estimator_ = chain(whole.transformer, svm)
        self.__dict__.update(
            {name: getattr(best, name) for name in _FROM_BEST if hasattr(best, name)}
        )
        self.n_iter_ = svm.n_iter_

    def _best(self) -> Any:
        check_is_fitted(self, "cv_results_")
        if not hasattr(self, "best_estimator_"):
            raise NotFittedError(
                f"This {type(self).__name__} was fitted with refit=False, so it has scores but no "
                "model. Fit it with refit=True, or with the name of the metric that decides."
            )
        return self.best_estimator_

    def _best_steps(self) -> tuple[Any, Any]:
        """The refitted transformer, or None, and the refitted SVM."""
        best = self._best()
        return (None, best) if isinstance(best, BaseSVM) else (best[0], best[1])

    @property
    def coef_(self) -> Any:
        """`coef_` of the refitted SVM. Only for the linear kernel."""
        return self._best_steps()[1].coef_

    @property
    def fit_status_(self) -> int:
        """`fit_status_` of the refitted SVM."""
        return self._best_steps()[1].fit_status_

    def predict(self, X: Any) -> NDArray[Any]:
        """`predict` of the refitted model."""
        return self._best().predict(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> float:
        """The search's own score of the refitted model: among several, the one `refit` names."""
        transformer, svm = self._best_steps()
        params = route_score(self, {"sample_weight": sample_weight, **params})
        scores = by_metric(ScoringSet(self._scoring(), transformer, X, y, params).score(svm))
        metric = deciding_metric(self.refit, list(scores))
        if metric is None:
            raise ValueError(f"score needs refit to name one of the metrics {sorted(scores)}")
        return scores[metric]
