"""Which of a search's extra arguments go to its fits, to its splitter and to its scorer."""

import warnings
from inspect import signature
from typing import Any, NamedTuple

import sklearn
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing

# Without metadata routing, `GridSearchCV` passes the weights to its scorer from 1.7 on.
_SCORES_ARE_WEIGHTED = not sklearn.__version__.startswith("1.6.")


class Routed(NamedTuple):
    """The arguments of a search's `fit`, by their destination."""

    sample_weight: Any
    split: dict[str, Any]
    score: dict[str, Any]


def build_router(search: Any, estimator: Any, scorer: Any) -> MetadataRouter:
    """`GridSearchCV`'s routes, where `estimator` holds the requests for `fit` and `score`."""
    return (
        MetadataRouter(owner=type(search).__name__)
        .add(estimator=estimator, method_mapping=MethodMapping().add(caller="fit", callee="fit"))
        .add(splitter=search.cv, method_mapping=MethodMapping().add(caller="fit", callee="split"))
        .add(
            scorer=estimator if search.scoring is None else scorer,
            method_mapping=MethodMapping()
            .add(caller="fit", callee="score")
            .add(caller="score", callee="score"),
        )
    )


def route_fit(search: Any, scorer: Any, params: dict[str, Any]) -> Routed:
    """Shares out the arguments of `search.fit` as the installed `GridSearchCV` does."""
    params = {name: value for name, value in params.items() if value is not None}
    if sklearn.get_config()["enable_metadata_routing"]:
        routed = process_routing(search, "fit", **params)
        weights = routed.estimator.fit.get("sample_weight")
        return Routed(weights, routed.splitter.split, routed.scorer.score)
    weights, groups = params.pop("sample_weight", None), params.pop("groups", None)
    _refuse_unrouted(search, params)
    score = {}
    if weights is not None and _SCORES_ARE_WEIGHTED and _takes_weights(scorer):
        score["sample_weight"] = weights
    elif weights is not None:
        advice = "" if _SCORES_ARE_WEIGHTED else " scikit-learn 1.6 needs metadata routing for it."
        # The opening words are scikit-learn's, since users filter warnings by them.
        warnings.warn(
            f"The scoring {scorer} does not support sample_weight, so the fits are weighted and "
            f"their scores are not.{advice}",
            UserWarning,
            stacklevel=3,
        )
    return Routed(weights, {"groups": groups}, score)


def route_score(search: Any, params: dict[str, Any]) -> dict[str, Any]:
    """The scorer's share of the arguments of `search.score`."""
    params = {name: value for name, value in params.items() if value is not None}
    if sklearn.get_config()["enable_metadata_routing"]:
        return process_routing(search, "score", **params).scorer.score
    _refuse_unrouted(search, params.keys() - {"sample_weight"})
    return params


def _refuse_unrouted(search: Any, names: Any) -> None:
    if names:
        raise TypeError(
            f"{type(search).__name__} takes {sorted(names)} only with metadata routing; "
            "call sklearn.set_config(enable_metadata_routing=True)"
        )


def _takes_weights(scorer: Any) -> bool:
    # scikit-learn's scorers all have one signature, and no public way to their metric's.
    if hasattr(scorer, "_accept_sample_weight"):
        return scorer._accept_sample_weight()
    return "sample_weight" in signature(scorer).parameters
