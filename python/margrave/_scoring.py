"""A search's scores: how they are taken, their tables, and the choice of the best candidate."""

from dataclasses import dataclass, field
from numbers import Integral
from typing import Any, NamedTuple

import numpy as np
from scipy.stats import rankdata
from sklearn.metrics import check_scoring

from margrave._types import Ending, Floats

# The name of a lone metric, as in "mean_test_score".
SINGLE = "score"
# By part ("test" or "train") and metric: a row for each candidate, and a column for each split.
Tables = dict[tuple[str, str], Floats]


class Scoring(NamedTuple):
    """How a search scores its candidates."""

    scorer: Any
    # The names of several metrics, or `SINGLE`. A callable shows its own only by what it returns.
    metrics: list[str] | None
    # "test", and "train" if the training rows are scored too.
    parts: tuple[str, ...]
    # Whether equal models have equal scores. A user's scorer might read a model's C.
    reads_only_outputs: bool
    raises_errors: bool


def build_scoring(search: Any, estimator: Any, *, raises_errors: bool) -> Scoring:
    given = search.scoring
    scorer = check_scoring(estimator, given, raise_exc=raises_errors)
    is_several = isinstance(given, list | tuple | set | dict)
    metrics = list(given) if is_several else None if callable(given) else [SINGLE]
    each = given.values() if isinstance(given, dict) else [given]
    parts = ("test", "train") if search.return_train_score else ("test",)
    return Scoring(scorer, metrics, parts, not any(map(callable, each)), raises_errors)


@dataclass
class Outcome:
    """The result of one candidate on one split. A score that failed is absent."""

    scores: dict[tuple[str, str], float] = field(default_factory=dict)
    ending: Ending = field(default_factory=Ending)
    fit_error: str | None = None
    score_error: str | None = None

    def record(self, part: str, returned: Any) -> None:
        """Keeps what a scorer returned. Among several metrics, a failure is its error's text."""
        for metric, score in by_metric(returned).items():
            if isinstance(score, str):
                self.score_error = score
            else:
                self.scores[part, metric] = float(np.asarray(score).item())


def by_metric(returned: Any) -> dict[str, Any]:
    return returned if isinstance(returned, dict) else {SINGLE: returned}


def tabulate(outcomes: list[list[Outcome]], scoring: Scoring, error_score: Any) -> Tables:
    """The scores of each candidate's outcomes, with `error_score` for those that failed."""
    returned = (metric for row in outcomes for outcome in row for _, metric in outcome.scores)
    metrics = scoring.metrics or list(dict.fromkeys(returned)) or [SINGLE]
    missing = np.nan if scoring.raises_errors else error_score
    return {
        (part, metric): np.array(
            [[outcome.scores.get((part, metric), missing) for outcome in row] for row in outcomes],
            dtype=float,
        )
        for metric in metrics
        for part in scoring.parts
    }


def deciding_metric(refit: Any, metrics: list[str]) -> str | None:
    """The metric that ranks the candidates. Among several, only `refit` can name one."""
    if metrics == [SINGLE]:
        return SINGLE
    if isinstance(refit, str) and refit in metrics:
        return refit
    if refit and not callable(refit):
        raise ValueError(
            f"For multi-metric scoring, the parameter refit must be one of {sorted(metrics)}, a "
            f"callable that picks a candidate, or False; got {refit!r}"
        )
    return None


def build_results(candidates: list[dict[str, float]], tables: Tables) -> dict[str, Any]:
    """`cv_results_`, in `GridSearchCV`'s layout."""
    results: dict[str, Any] = {"params": candidates}
    for name in candidates[0]:
        results[f"param_{name}"] = np.array([candidate[name] for candidate in candidates])
    for (part, metric), scores in tables.items():
        key, means = f"{part}_{metric}", scores.mean(axis=1)
        results |= {f"split{index}_{key}": column for index, column in enumerate(scores.T)}
        # An infinite `error_score` has no deviation.
        with np.errstate(invalid="ignore"):
            results |= {f"mean_{key}": means, f"std_{key}": scores.std(axis=1)}
        if part == "test":
            ranks = rankdata(-np.nan_to_num(means, nan=-np.inf), method="min")
            results[f"rank_{key}"] = ranks.astype(np.int32)
    return results


def choose_best(results: dict[str, Any], refit: Any, metric: str | None) -> dict[str, Any]:
    """Those of `best_index_`, `best_params_` and `best_score_` that `GridSearchCV` would set."""
    if callable(refit):
        index, best = refit(results), {}
        if not isinstance(index, Integral):
            raise TypeError(f"refit must return a candidate's index; got {index!r}")
        if not 0 <= int(index) < len(results["params"]):
            raise IndexError(f"refit returned {index}, for {len(results['params'])} candidates")
    elif metric is not None:
        index = results[f"rank_test_{metric}"].argmin()
        best = {"best_score_": float(results[f"mean_test_{metric}"][index])}
    else:
        return {}
    return best | {"best_index_": int(index), "best_params_": dict(results["params"][index])}
