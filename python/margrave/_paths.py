"""One task of a search: a path of candidates, each fitted from the last and scored."""

import inspect
import time
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from margrave import _margrave
from margrave._base import Training, take_objects
from margrave._inputs import as_weights
from margrave._types import Floats

Step = dict[str, float]
Split = tuple[NDArray[np.intp], NDArray[np.intp]]


@dataclass
class Paths:
    """All that a worker needs to fit and score a path of candidates."""

    template: Any
    training: Training
    X: Any
    y: Any
    sample_weight: Floats | None
    scorer: Any
    n_jobs: int | None
    _abandoned: bool = False
    _running: list[None] = field(default_factory=list)

    def run(self, gamma: float, steps: Sequence[Step], splits: Sequence[Split]) -> Floats:
        """The score, status and violation of each step on each split."""
        self._running.append(None)
        try:
            self._watch(0, 0, 0.0)
            return self._walk(gamma, steps, splits)
        finally:
            self._running.pop()

    def abandon(self) -> None:
        """Stops the paths on other threads, which no signal reaches, and waits for them."""
        self._abandoned = True
        while self._running:
            time.sleep(0.002)

    def _walk(self, gamma: float, steps: Sequence[Step], splits: Sequence[Split]) -> Floats:
        template, count = self.template._draft(fitted=True), self.training.rows.shape[0]
        template.gamma, template.n_jobs = gamma, self.n_jobs
        sample_weight = as_weights(self.sample_weight, count)
        kernel = template._kernel_spec(self.training, sample_weight)
        # The path turns back at the end of each split, so that every fit has a near neighbour.
        ladder = range(len(steps))
        path = [(i, j) for j in range(len(splits)) for i in (ladder[::-1] if j % 2 else ladder)]
        models, runs = [], []
        for step, split in path:
            models.append(template._draft(fitted=True))
            vars(models[-1]).update(steps[step])
            # A row outside the training fold is a row without weight.
            weights = sample_weight * np.bincount(splits[split][0], minlength=count)
            weights = models[-1]._weigh(self.training, weights)
            runs.append((models[-1]._machine_spec(), weights))
        found = _margrave.fit(
            self.training.rows,
            kernel,
            self.training.targets,
            runs,
            template._solver_spec(),
            n_jobs=self.n_jobs,
            folds=template._folds(self.training, sample_weight),
            watch=self._watch,
        )
        tests = [self._held_out(test) for _, test in splits]
        results = np.empty((len(steps), len(splits), 3))
        last: tuple[int, dict[str, Any], float] | None = None
        for (step, split), arrays in zip(path, found, strict=True):
            self._watch(0, 0, 0.0)
            model, (X, y, options) = models.pop(0), tests[split]
            # Past the C at which no slack is left, the model and its score stay as they are.
            if last is None or last[0] != split or not _same_model(last[1], arrays):
                model._adopt(self.training, kernel, arrays)
                last = split, arrays, self.scorer(model, X, y, **options)
            results[step, split] = last[2], arrays["status"].max(), arrays["violation"].max()
        return results

    def _held_out(self, test: NDArray[np.intp]) -> tuple[Any, Any, dict[str, Floats]]:
        options = {}
        if self.sample_weight is not None and _takes_weights(self.scorer):
            options["sample_weight"] = self.sample_weight[test]
        return take_objects(self.X, test), take_objects(self.y, test), options

    def _watch(self, done: int, total: int, violation: float) -> None:
        if self._abandoned:
            raise InterruptedError("the search was abandoned")


def _same_model(first: dict[str, Any], second: dict[str, Any]) -> bool:
    parts = "support", "intercept", "dual_coef", "sigmoids"
    return all(
        first[part].shape == second[part].shape
        and np.abs(first[part] - second[part]).max(initial=0)
        <= 1e-10 * np.abs(first[part]).max(initial=0)
        for part in parts
    )


def _takes_weights(scorer: Any) -> bool:
    if hasattr(scorer, "get_metadata_routing"):
        return "sample_weight" in scorer.get_metadata_routing().score.requests
    return "sample_weight" in inspect.signature(scorer).parameters
