"""One task of a search: a path of candidates, each fitted from the last and then scored."""

from collections.abc import Iterator
from copy import deepcopy
from dataclasses import dataclass, replace
from traceback import format_exc
from typing import Any, NamedTuple

import numpy as np

from margrave import _margrave
from margrave._cancellation import Cancellation
from margrave._estimator import Training
from margrave._scoring import Outcome
from margrave._splits import ScoringSet, SearchData
from margrave._types import Ending, KernelSpec, MachineSpec

# The names and values of a candidate's parameters other than gamma, which a path keeps fixed.
Step = tuple[tuple[str, float], ...]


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
    steps: list[Step]
    splits: list[int]
    n_jobs: int | None
    cancellation: Cancellation

    def run(self, data: SearchData) -> dict[tuple[Step, int], Outcome]:
        """The outcomes, by the step and the index of the split."""
        # The path turns back at the end of each split, so that every fit has a near neighbour.
        fits = [
            (step, split)
            for turn, split in enumerate(self.splits)
            for step in (self.steps[::-1] if turn % 2 else self.steps)
        ]
        # With an indefinite kernel, a start from a neighbour could end at another local optimum.
        # `max_time` is for each fit, and the extension shares it among those of a call.
        one_by_one = _is_indefinite(data.template) or data.template.max_time is not None
        groups = [[fit] for fit in fits] if one_by_one else [fits]
        with self.cancellation.task():
            return dict(item for group in groups for item in self._fit_and_score(data, group))

    def _fit_and_score(
        self, data: SearchData, fits: list[tuple[Step, int]]
    ) -> Iterator[tuple[tuple[Step, int], Outcome]]:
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
                sets = data.scoring_sets(split, fitted_on_all_rows=len(self.splits) > 1)
            # Past the C at which no slack is left, the model and its score stay as they are.
            if not (
                split == scored_split
                and data.scoring.reads_only_outputs
                and _same_model(scored_arrays, arrays)
            ):
                model._adopt(training, kernel, machine, arrays)
                scored_split, scored_arrays = split, arrays
                scored = _score(model, sets, data.scoring.raises_errors)
            yield (step, split), replace(scored, ending=Ending.of(arrays["endings"]))

    def _try_to_fit(self, data: SearchData, fits: list[tuple[Step, int]]) -> list[_Solution] | str:
        """The solutions, or the text of the error that prevented one of them."""
        try:
            return self._fit(data, fits)
        except Exception:
            if data.scoring.raises_errors:
                raise
            return format_exc()

    def _fit(self, data: SearchData, fits: list[tuple[Step, int]]) -> list[_Solution]:
        # A deep copy, so that a RandomState gives every path the same calibration folds.
        template = deepcopy(data.template)
        template.gamma, template.n_jobs = self.gamma, self.n_jobs
        X, y, weights_by_split = data.training_set(self.splits)
        training = template._read(X, y)
        models, runs = [], []
        for step, split in fits:
            model = template._draft(fitted=True)
            vars(model).update(step)
            models.append(model)
            runs.append(model._formulate(training, weights_by_split[split]))
        # Splits share a path only where the kernel and the folds do not depend on the weights.
        weights = runs[0][1]
        kernel = template._kernel_spec(training, weights)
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


def _is_indefinite(model: Any) -> bool:
    """Whether the kernel's formula allows a matrix that is not positive semidefinite."""
    return model.kernel == "sigmoid" or (model.kernel == "poly" and model.coef0 < 0)


def _score(model: Any, sets: dict[str, ScoringSet], raises_errors: bool) -> Outcome:
    outcome = Outcome()
    for part, rows in sets.items():
        try:
            returned = rows.score(model)
        except Exception:
            if raises_errors:
                raise
            outcome.score_error = format_exc()
        else:
            outcome.record(part, returned)
    return outcome


def _same_model(first: dict[str, Any], second: dict[str, Any]) -> bool:
    parts = "support", "intercept", "dual_coef", "sigmoids"
    return all(
        first[part].shape == second[part].shape
        and np.abs(first[part] - second[part]).max(initial=0)
        <= 1e-10 * np.abs(first[part]).max(initial=0)
        for part in parts
    )
