"""Cross-validated search along paths that share their kernel work."""

from contextlib import nullcontext
from itertools import product
from typing import Any, ClassVar, Self

import numpy as np
from joblib import Parallel, delayed
from numpy.typing import NDArray
from scipy.stats import rankdata
from sklearn.base import ClassifierMixin, RegressorMixin, is_classifier
from sklearn.metrics import check_scoring
from sklearn.model_selection import check_cv
from sklearn.utils.metaestimators import available_if
from sklearn.utils.validation import check_is_fitted

from margrave import _margrave
from margrave._base import BaseSVM, Training
from margrave._classifiers import SVC
from margrave._docs import with_shared_entries
from margrave._inputs import as_weights
from margrave._kernels import resolve_gamma
from margrave._parameters import check
from margrave._paths import Paths, Split
from margrave._persistence import Persistent
from margrave._regressors import SVR
from margrave._reporting import progress_bar, warn_unless_converged
from margrave._types import PRECOMPUTED, Floats

# The default grids: their size, and their ends as multiples of a unit taken from the data.
# Their steps are factors of four, and they hold the estimators' own defaults.
_DEFAULT_GRIDS = {"C": (6, 1 / 4, 256), "gamma": (4, 1 / 16, 4), "epsilon": (3, 1 / 64, 1 / 4)}
# From this many stored values a row, kernel columns are worth keeping from fold to fold.
_WIDE_ROWS = 100


def _best_has(name: str) -> Any:
    return available_if(lambda search: hasattr(search._best_or_template(), name))


class BaseSearch(Persistent):
    _estimator: ClassVar[type[BaseSVM]]
    # The searched parameters in alphabetical order, each with the name of its grid.
    _grids: ClassVar[dict[str, str]]

    kernel: Any
    cv: Any
    scoring: Any
    n_jobs: int | None
    verbose: bool | int

    def _template(self) -> Any:
        template = self._estimator()
        shared = template.get_params().keys() & vars(self).keys() - {"verbose"}
        return template.set_params(**{name: getattr(self, name) for name in shared})

    def _best_or_template(self) -> Any:
        return self.best_estimator_ if hasattr(self, "best_estimator_") else self._template()

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags = self._template().__sklearn_tags__().input_tags
        return tags

    def fit(self, X: Any, y: Any, sample_weight: Any = None, groups: Any = None) -> Self:
        """Scores every candidate on every split, and refits the best on all the data.

        Parameters
        ----------
        X : array-like or sparse matrix of shape (n_samples, n_features)
            The rows.
        y : array-like of shape (n_samples,)
            The labels or the target values.
        sample_weight : array-like of shape (n_samples,), default=None
            The weights, for the fits and for a scorer that takes them.
        groups : array-like of shape (n_samples,), default=None
            For a splitter that needs them.

        Returns
        -------
        self
        """
        check(type(self).__name__, {"verbose": self.verbose})
        draft, template = self._draft(), self._template()
        training = template._read(X, y)
        if not (hasattr(X, "shape") or callable(self.kernel)):
            X = training.rows
        y = template.classes_[training.targets[0]] if is_classifier(self) else training.targets
        weights = as_weights(sample_weight, len(y))
        grids = {name: self._grid(name, training, weights) for name in self._grids}
        cv = check_cv(self.cv, y, classifier=is_classifier(self))
        everything = np.arange(len(y))
        splits = [(everything[train], everything[test]) for train, test in cv.split(X, y, groups)]
        if not splits:
            raise ValueError("cv gave no splits")
        if isinstance(self.scoring, list | tuple | set | dict):
            raise ValueError("scoring must be one scorer, by name or as a callable")
        scorer = check_scoring(template, self.scoring)
        paths = Paths(
            template, training, X, y, None if sample_weight is None else weights, scorer, 1
        )
        scores, statuses, violations = np.moveaxis(self._search(paths, grids, splits), -1, 0)

        draft._summarise(grids, scores.reshape(-1, len(splits)))
        draft.best_estimator_ = (
            self._template().set_params(**draft.best_params_).fit(X, y, sample_weight)
        )
        for name in ("classes_", "n_features_in_", "feature_names_in_", "n_iter_"):
            if hasattr(draft.best_estimator_, name):
                setattr(draft, name, getattr(draft.best_estimator_, name))
        self.__dict__ = draft.__dict__
        warn_unless_converged(
            type(self).__name__, int(statuses.max()), violations.max(), template._solver_spec()
        )
        return self

    def _grid(self, name: str, training: Training, weights: Floats) -> Floats:
        """The values to try for one parameter."""
        given, (size, lowest, highest) = getattr(self, self._grids[name]), _DEFAULT_GRIDS[name]
        has_gamma = isinstance(self.kernel, str) and self.kernel not in ("linear", PRECOMPUTED[0])
        if given is None and name == "gamma" and not has_gamma:
            return np.ones(1)
        if given is None or isinstance(given, int | np.integer):
            size, unit = size if given is None else max(int(given), 0), 1.0
            if name == "gamma" and has_gamma:
                unit = resolve_gamma("scale", training.rows, weights, self.n_jobs)
            elif isinstance(training.targets, np.ndarray) and name != "gamma" and weights.any():
                mean = np.average(training.targets, weights=weights)
                unit = np.sqrt(np.average((training.targets - mean) ** 2, weights=weights)) or 1.0
            powers = np.linspace(np.log2(lowest), np.log2(highest), size)
            given = unit * (2**powers if size != 1 else np.ones(1))
        values = np.ravel(np.asarray(given, dtype=object)).tolist()
        if not values:
            raise ValueError(f"{self._grids[name]} must hold at least one value")
        for value in values:
            check(type(self).__name__, {name: value})
        if name == "gamma":
            values = [resolve_gamma(value, training.rows, weights, self.n_jobs) for value in values]
        return np.array(values, dtype=float)

    def _search(self, paths: Paths, grids: dict[str, Floats], splits: list[Split]) -> Floats:
        """The results by the other parameters, by gamma and by split."""
        others = {name: grid for name, grid in grids.items() if name != "gamma"}
        # C rises last, so that each fit starts from its nearest neighbour.
        steps = [dict(zip(others, values, strict=True)) for values in product(*others.values())]
        order = sorted(range(len(steps)), key=lambda i: (steps[i].get("epsilon", 0), steps[i]["C"]))
        rows = paths.training.rows
        wide = (
            rows.size if isinstance(rows, np.ndarray) else len(rows.data)
        ) >= _WIDE_ROWS * rows.shape[0]
        bundles = [splits] if wide else [[split] for split in splits]
        # A larger gamma takes longer, and so starts sooner.
        by_cost = np.argsort(-grids["gamma"], kind="stable")
        tasks = list(product(grids["gamma"][by_cost].tolist(), bundles))

        threads = _margrave.thread_count(self.n_jobs)
        # The few long paths of wide data keep the threads busier one after another.
        workers = 1 if wide else min(threads, len(tasks))
        paths.n_jobs = self.n_jobs if wide else threads // workers
        parallel = Parallel(workers, prefer="threads", return_as="generator", batch_size=1)
        fits, parts = len(steps) * len(bundles[0]), []
        total = {"total": fits * len(tasks), "unit": "fit"}
        try:
            with (
                progress_bar(type(self).__name__, **total) if self.verbose else nullcontext() as bar
            ):
                path = [steps[i] for i in order]
                for part in parallel(
                    delayed(paths.run)(gamma, path, bundle) for gamma, bundle in tasks
                ):
                    parts.append(part[np.argsort(order)])
                    if bar:
                        bar.update(fits)
        finally:
            paths.abandon()
        results = np.concatenate(parts, axis=1).reshape(len(steps), -1, len(splits), 3)
        return results[:, np.argsort(by_cost)]

    def _summarise(self, grids: dict[str, Floats], scores: Floats) -> None:
        candidates = [
            dict(zip(grids, values, strict=True))
            for values in product(*(grid.tolist() for grid in grids.values()))
        ]
        means = scores.mean(axis=1)
        if np.isnan(means).all():
            raise ValueError("the scorer returned NaN for every candidate")
        ranks = rankdata(-np.nan_to_num(means, nan=-np.inf), method="min").astype(np.int32)
        self.cv_results_ = {
            "params": candidates,
            **{f"param_{name}": np.array([each[name] for each in candidates]) for name in grids},
            **{f"split{index}_test_score": column for index, column in enumerate(scores.T)},
            "mean_test_score": means,
            "std_test_score": scores.std(axis=1),
            "rank_test_score": ranks,
        }
        self.best_index_ = int(ranks.argmin())
        self.best_params_, self.best_score_ = (
            dict(candidates[self.best_index_]),
            float(means[self.best_index_]),
        )
        self.n_splits_ = scores.shape[1]
        self.__dict__.update({f"{self._grids[name]}_": grid for name, grid in grids.items()})

    def _best(self) -> Any:
        check_is_fitted(self)
        return self.best_estimator_

    def predict(self, X: Any) -> NDArray[Any]:
        """`predict` of the refitted model."""
        return self._best().predict(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """The search's own score of the refitted model."""
        options = {} if sample_weight is None else {"sample_weight": sample_weight}
        return check_scoring(self._best(), self.scoring)(self._best(), X, y, **options)

    def to_sklearn(self) -> Any:
        """`to_sklearn` of the refitted model."""
        return self._best().to_sklearn()

    best_estimator_: Any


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
    _grids: ClassVar = {"C": "Cs", "gamma": "gammas"}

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

    @_best_has("predict_proba")
    def predict_proba(self, X: Any) -> Floats:
        """`predict_proba` of the refitted model. Needs `probability=True`."""
        return self._best().predict_proba(X)

    @_best_has("predict_log_proba")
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
    _grids: ClassVar = {"C": "Cs", "epsilon": "epsilons", "gamma": "gammas"}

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
