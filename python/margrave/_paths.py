"""One task of a search: a path of candidates, each fitted from the last and then scored."""

from collections.abc import Iterator, Sequence
from copy import deepcopy
from dataclasses import dataclass
from traceback import format_exc
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from sklearn.utils import _safe_indexing

from margrave import _margrave
from margrave._base import Training
from margrave._cancellation import Cancellation
from margrave._inputs import count_rows
from margrave._reporting import CONVERGED
from margrave._types import Floats, KernelSpec, MachineSpec

# A candidate's parameters other than gamma, which is the same all along a path.
Step = dict[str, float]
Split = tuple[NDArray[np.intp], NDArray[np.intp]]


@dataclass(eq=False)
class SearchData:
    """What all tasks of one search have in common. A worker needs to receive it only once."""

    # An estimator with the parameters that are not searched.
    template: Any
    X: Any
    y: Any
    sample_weight: Floats
    splits: list[Split]
    scorer: Any
    score_params: dict[str, Any]
    # Whether equal models have equal scores. A user's scorer might read a model's C.
    scores_by_outputs: bool


class Outcome(NamedTuple):
    """The result of one candidate on one split. After either error, the score is NaN."""

    score: float = np.nan
    status: int = CONVERGED
    violation: float = 0.0
    fit_error: str | None = None
    score_error: str | None = None


class _Solution(NamedTuple):
    """An estimator that has read its data, with all that its `_adopt` needs."""

    model: Any
    training: Training
    kernel: KernelSpec
    machine: MachineSpec
    arrays: dict[str, Any]


@dataclass(frozen=True)
class Path:
    """The candidates of one gamma, to be fitted on some of the splits.

    On one split, they are fitted on its training rows, just as `GridSearchCV` would. On several,
    they are fitted on all rows, with no weight on those held out, and so share kernel values.
    """

    gamma: float | str
    steps: Sequence[Step]
    splits: Sequence[int]
    n_jobs: int | None
    cancellation: Cancellation

    def run(self, data: SearchData) -> dict[tuple[int, int], Outcome]:
        """The outcomes, by the index of the step and of the split."""
        # The path turns back at the end of each split, so that every fit has a near neighbour.
        rising = range(len(self.steps))
        fits = [
            (step, split)
            for turn, split in enumerate(self.splits)
            for step in (rising[::-1] if turn % 2 else rising)
        ]
        # With an indefinite kernel, a start from a neighbour could end at another local optimum.
        groups = [[fit] for fit in fits] if _is_indefinite(data.template) else [fits]
        with self.cancellation.task():
            return dict(item for group in groups for item in self._fit_and_score(data, group))

    def _fit_and_score(
        self, data: SearchData, fits: list[tuple[int, int]]
    ) -> Iterator[tuple[tuple[int, int], Outcome]]:
        self.cancellation.check()
        solutions = self._try_to_fit(data, fits)
        if isinstance(solutions, str):
            if len(fits) == 1:
                yield fits[0], Outcome(fit_error=solutions)
                return
            # One failure ends a whole path. Fitting each candidate alone tells which ones fail.
            for fit in fits:
                yield from self._fit_and_score(data, [fit])
            return
        scored_split, scored_arrays, scored = -1, solutions[0].arrays, Outcome()
        for step, split in fits:
            self.cancellation.check()
            model, training, kernel, machine, arrays = solutions.pop(0)
            if split != scored_split:
                held_out = self._held_out(data, split)
            # Past the C at which no slack is left, the model and its score stay as they are.
            if not (
                split == scored_split
                and data.scores_by_outputs
                and _same_model(scored_arrays, arrays)
            ):
                model._adopt(training, kernel, machine, arrays)
                scored_split, scored_arrays = split, arrays
                scored = _score(data.scorer, model, *held_out)
            status, violation = int(arrays["status"].max()), float(arrays["violation"].max())
            yield (step, split), scored._replace(status=status, violation=violation)

    def _try_to_fit(self, data: SearchData, fits: list[tuple[int, int]]) -> list[_Solution] | str:
        """The solutions, or the text of the error that prevented one of them."""
        try:
            return self._fit(data, fits)
        except Exception:
            return format_exc()

    def _fit(self, data: SearchData, fits: list[tuple[int, int]]) -> list[_Solution]:
        # A deep copy, so that a RandomState gives every path the same calibration folds.
        template = deepcopy(data.template)
        template.gamma, template.n_jobs = self.gamma, self.n_jobs
        X, y, weights_by_split = self._training_data(data)
        training = template._read(X, y)
        models, runs = [], []
        for step, split in fits:
            model = template._draft(fitted=True)
            vars(model).update(self.steps[step])
            models.append(model)
            runs.append(model._formulate(training, weights_by_split[split]))
        # Splits share a path only where the kernel and the folds do not depend on the weights.
        sample_weight, weights = weights_by_split[fits[0][1]], runs[0][1]
        kernel = template._kernel_spec(training, sample_weight * (weights > 0))
        found = _margrave.fit(
            training.rows,
            kernel,
            training.targets,
            runs,
            template._solver_spec(),
            n_jobs=self.n_jobs,
            folds=template._folds(training, weights),
            watch=self.cancellation.check,
        )
        return [
            _Solution(model, training, kernel, machine, arrays)
            for model, (machine, _), arrays in zip(models, runs, found, strict=True)
        ]

    def _training_data(self, data: SearchData) -> tuple[Any, Any, dict[int, Floats]]:
        """The rows and targets to fit on, and their weights for each split."""
        if len(self.splits) == 1:
            train = data.splits[self.splits[0]][0]
            weights = {self.splits[0]: data.sample_weight[train]}
            return self._rows(data, train), _safe_indexing(data.y, train), weights
        count = len(data.sample_weight)
        weights = {
            split: data.sample_weight * np.bincount(data.splits[split][0], minlength=count)
            for split in self.splits
        }
        return data.X, data.y, weights

    def _held_out(self, data: SearchData, split: int) -> tuple[Any, Any, dict[str, Any]]:
        """A split's test rows, their targets, and their share of the scorer's arguments."""
        test, count = data.splits[split][1], len(data.sample_weight)
        params = {
            name: _safe_indexing(value, test) if _has_rows(value, count) else value
            for name, value in data.score_params.items()
        }
        return self._rows(data, test), _safe_indexing(data.y, test), params

    def _rows(self, data: SearchData, chosen: NDArray[np.intp]) -> Any:
        """Rows of X. Those of a kernel matrix keep the columns of the rows being fitted."""
        if data.template.kernel == "precomputed" and len(self.splits) == 1:
            return data.X[np.ix_(chosen, data.splits[self.splits[0]][0])]
        return _safe_indexing(data.X, chosen)


def _is_indefinite(model: Any) -> bool:
    """Whether the kernel's formula allows a matrix that is not positive semidefinite."""
    return model.kernel == "sigmoid" or (model.kernel == "poly" and model.coef0 < 0)


def _has_rows(value: Any, count: int) -> bool:
    """Whether a scorer's argument has an entry for each of `count` rows."""
    is_array = isinstance(value, list | tuple) or len(getattr(value, "shape", ())) > 0
    return is_array and count_rows(value) == count


def _score(scorer: Any, model: Any, X: Any, y: Any, params: dict[str, Any]) -> Outcome:
    try:
        score = scorer(model, X, y, **params)
    except Exception:
        return Outcome(score_error=format_exc())
    return Outcome(float(np.asarray(score).item()))


def _same_model(first: dict[str, Any], second: dict[str, Any]) -> bool:
    parts = "support", "intercept", "dual_coef", "sigmoids"
    return all(
        first[part].shape == second[part].shape
        and np.abs(first[part] - second[part]).max(initial=0)
        <= 1e-10 * np.abs(first[part]).max(initial=0)
        for part in parts
    )
