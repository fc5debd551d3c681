"""Cross-validated search along paths that share their kernel work."""

from copy import deepcopy
from itertools import chain, product
from typing import Any, ClassVar, Self

import numpy as np
from numpy.typing import NDArray
from scipy.stats import rankdata
from sklearn.base import ClassifierMixin, RegressorMixin, is_classifier
from sklearn.metrics import check_scoring
from sklearn.model_selection import check_cv
from sklearn.utils import indexable
from sklearn.utils.metadata_routing import UNUSED, MetadataRouter
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from margrave._base import BaseSVM
from margrave._classifiers import SVC
from margrave._docs import with_shared_entries
from margrave._grids import grid_values
from margrave._inputs import as_weights
from margrave._kernels import resolve_gamma
from margrave._parameters import check
from margrave._paths import SearchData, Split
from margrave._persistence import Persistent
from margrave._regressors import SVR
from margrave._reporting import report_failures, warn_unless_converged
from margrave._routing import build_router, route_fit, route_score
from margrave._scheduling import evaluate
from margrave._types import Floats

# The attributes that a search takes from its refitted model, where that has them.
_FROM_BEST = {"classes_", "n_features_in_", "feature_names_in_", "n_iter_"}


def _estimator_has(name: str) -> Any:
    return available_if(lambda search: hasattr(search._template(), name))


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
    n_jobs: int | None
    verbose: bool | int

    best_estimator_: Any
    gammas_: Floats

    def _template(self) -> Any:
        """An estimator with the parameters that are not searched."""
        shared = set(self._estimator._parameter_names) & set(self._parameter_names) - {"verbose"}
        return self._estimator(**{name: getattr(self, name) for name in shared})

    def _scorer(self) -> Any:
        if isinstance(self.scoring, list | tuple | set | dict):
            raise ValueError("scoring must be one scorer, by name or as a callable")
        return check_scoring(self._template(), self.scoring)

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags = self._template().__sklearn_tags__().input_tags
        return tags

    def get_metadata_routing(self) -> MetadataRouter:
        """The routes to the fits, the splitter and the scorer, as in `GridSearchCV`.

        The search's `set_fit_request` and `set_score_request` stand for those of the estimator
        inside a `GridSearchCV`.
        """
        # `super()` is this search as a plain estimator, whose routing is just its own requests.
        return build_router(self, super(), self._scorer())

    def fit(
        self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None, **params: Any
    ) -> Self:
        """Scores every candidate on every split, and refits the best on all the data.

        A candidate whose fit or score fails gets a score of NaN, with a warning.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.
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
        check(owner, {"verbose": self.verbose})
        training, scorer = template._read(X, y), self._scorer()
        routed = route_fit(
            self, scorer, {"sample_weight": sample_weight, "groups": groups, **params}
        )
        weights = as_weights(routed.sample_weight, training.rows.shape[0])
        grids = {name: grid_values(self, name, training, weights) for name in self._searched}
        # Each split resolves gamma="scale" for itself. The number reported is the refit's.
        gammas = grids.pop("gamma")
        draft.gammas_ = np.array(
            [resolve_gamma(gamma, training.rows, weights, self.n_jobs) for gamma in gammas]
        )
        draft.__dict__.update({f"{name}s_": np.array(grid, float) for name, grid in grids.items()})
        steps = [
            dict(zip(grids, map(float, each), strict=True)) for each in product(*grids.values())
        ]

        # Nested lists become an array once, and a kernel matrix must be one to be cut both ways.
        as_array = self.kernel == "precomputed" or not (
            hasattr(X, "shape") or callable(self.kernel)
        )
        rows, y = indexable(training.rows if as_array else X, y)
        splits = self._splits(rows, y, len(weights), routed.split)
        by_outputs = not callable(self.scoring)
        data = SearchData(
            self._template(), rows, y, weights, splits, scorer, routed.score, by_outputs
        )
        outcomes = evaluate(draft, data, training, steps, gammas)
        scores = np.array([[outcome.score for outcome in candidate] for candidate in outcomes])
        fits = list(chain.from_iterable(outcomes))
        report_failures([fit.fit_error for fit in fits], [fit.score_error for fit in fits], scores)

        draft._summarise(
            [{**step, "gamma": gamma} for step, gamma in product(steps, draft.gammas_.tolist())],
            scores,
        )
        best = draft.best_estimator_ = deepcopy(self._template()).set_params(**draft.best_params_)
        best.fit(X, y, routed.sample_weight)
        draft.__dict__.update({name: vars(best)[name] for name in _FROM_BEST & vars(best).keys()})
        self._commit(draft)
        status, violation = max(fit.status for fit in fits), max(fit.violation for fit in fits)
        warn_unless_converged(owner, status, violation, template._solver_spec())
        return self

    def _splits(self, X: Any, y: Any, count: int, params: dict[str, Any]) -> list[Split]:
        """The training and test rows of each split, as indices."""
        cv, every = check_cv(self.cv, y, classifier=is_classifier(self)), np.arange(count)
        splits = [(every[train], every[test]) for train, test in cv.split(X, y, **params)]
        if not splits:
            raise ValueError("cv gave no splits")
        return splits

    def _summarise(self, candidates: list[dict[str, float]], scores: Floats) -> None:
        """Sets `cv_results_` and the best candidate, from a row of scores for each candidate."""
        means = scores.mean(axis=1)
        ranks = rankdata(-np.nan_to_num(means, nan=-np.inf), method="min").astype(np.int32)
        self.cv_results_ = {
            "params": candidates,
            **{
                f"param_{name}": np.array([each[name] for each in candidates])
                for name in self._searched
            },
            **{f"split{index}_test_score": column for index, column in enumerate(scores.T)},
            "mean_test_score": means,
            "std_test_score": scores.std(axis=1),
            "rank_test_score": ranks,
        }
        self.best_index_ = int(ranks.argmin())
        self.best_params_ = dict(candidates[self.best_index_])
        self.best_score_ = float(means[self.best_index_])
        self.n_splits_ = scores.shape[1]

    def _best(self) -> Any:
        check_is_fitted(self, "best_estimator_")
        return self.best_estimator_

    def predict(self, X: Any) -> NDArray[Any]:
        """`predict` of the refitted model."""
        return self._best().predict(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None, **params: Any) -> float:
        """The search's own score of the refitted model."""
        params = route_score(self, {"sample_weight": sample_weight, **params})
        return self._scorer()(self._best(), X, y, **params)

    def to_sklearn(self) -> Any:
        """`to_sklearn` of the refitted model."""
        return self._best().to_sklearn()


@with_shared_entries
class SVCCV(ClassifierMixin, BaseSearch):
    """`SVC` with C and gamma chosen by cross-validation.

    Each fit starts from its neighbour and is certified on its own. The other parameters are
    those of `SVC`.

    Parameters
    ----------
    Cs : array-like or int, default=None
        The values of C, or how many to spread from 1/4 to 256. None is six.
    <search>

    Attributes
    ----------
    <found>

    Examples
    --------
    >>> from sklearn.datasets import load_iris
    >>> from margrave import SVCCV
    >>> SVCCV(Cs=[0.01, 10], gammas=[0.1]).fit(*load_iris(return_X_y=True)).best_params_
    {'C': 10.0, 'gamma': 0.1}
    """

    _estimator = SVC
    _searched = "C", "gamma"

    def __init__(
        self,
        *,
        Cs: Any = None,
        gammas: Any = None,
        cv: Any = None,
        scoring: Any = None,
        loss: str = "hinge",
        kernel: Any = "rbf",
        degree: int = 3,
        coef0: float = 0.0,
        probability: bool = False,
        class_weight: Any = None,
        decision_function_shape: str = "ovr",
        break_ties: bool = False,
        random_state: Any = None,
        solver: str = "auto",
        tol: float = 1e-3,
        max_iter: int = -1,
        shrinking: bool = True,
        cache_size: float = 200,
        n_jobs: int | None = None,
        verbose: bool | int = False,
    ) -> None:
        self._store(locals())

    score = BaseSearch.score

    def decision_function(self, X: Any) -> Floats:
        """`decision_function` of the refitted model."""
        return self._best().decision_function(X)

    @_estimator_has("predict_proba")
    def predict_proba(self, X: Any) -> Floats:
        """`predict_proba` of the refitted model. Needs `probability=True`."""
        return self._best().predict_proba(X)

    @_estimator_has("predict_log_proba")
    def predict_log_proba(self, X: Any) -> Floats:
        """`predict_log_proba` of the refitted model. Needs `probability=True`."""
        return self._best().predict_log_proba(X)


@with_shared_entries
class SVRCV(RegressorMixin, BaseSearch):
    """`SVR` with C, epsilon and gamma chosen by cross-validation.

    Each fit starts from its neighbour and is certified on its own. The other parameters are
    those of `SVR`.

    Parameters
    ----------
    Cs : array-like or int, default=None
        The values of C, or how many to spread from 1/4 to 256 standard deviations of y.
        None is six.
    epsilons : array-like or int, default=None
        The values of epsilon, or how many to spread from 1/64 to 1/4 standard deviations of y.
        None is three.
    <search>

    Attributes
    ----------
    epsilons_ : ndarray
        The values of epsilon that were tried.
    <found>

    Examples
    --------
    >>> from sklearn.datasets import load_diabetes
    >>> from margrave import SVRCV
    >>> search = SVRCV(Cs=[0.1, 100], gammas=[10], epsilons=[1])
    >>> search.fit(*load_diabetes(return_X_y=True)).best_params_["C"]
    100.0
    """

    _estimator = SVR
    _searched = "C", "epsilon", "gamma"

    def __init__(
        self,
        *,
        Cs: Any = None,
        epsilons: Any = None,
        gammas: Any = None,
        cv: Any = None,
        scoring: Any = None,
        loss: str = "epsilon_insensitive",
        kernel: Any = "rbf",
        degree: int = 3,
        coef0: float = 0.0,
        solver: str = "auto",
        tol: float = 1e-3,
        max_iter: int = -1,
        shrinking: bool = True,
        cache_size: float = 200,
        n_jobs: int | None = None,
        verbose: bool | int = False,
    ) -> None:
        self._store(locals())

    score = BaseSearch.score
