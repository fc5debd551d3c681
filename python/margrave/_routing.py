"""Which of a search's extra arguments go to its fits, preprocessing, splitter and scorer."""

from annotationlib import Format
from inspect import signature
from typing import Any, NamedTuple

import sklearn
from sklearn.metrics import get_scorer
from sklearn.utils.metadata_routing import MetadataRouter, MethodMapping, process_routing

from margrave._warnings import warn

# Without metadata routing, `GridSearchCV` passes the weights to its scorer from 1.7 on.
_SCORES_ARE_WEIGHTED = not sklearn.__version__.startswith("1.6.")


class Routed(NamedTuple):
    """The arguments of a search's `fit`, by their destination."""

    sample_weight: Any
    split: dict[str, Any]
    score: dict[str, Any]
    preprocessing: dict[str, Any]


def build_router(search: Any, estimator: Any, scorer: Any) -> MetadataRouter:
    """`GridSearchCV`'s routes, where `estimator` holds the requests for `fit` and `score`."""
    router = (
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
    if search.preprocessing is not None:
        mapping = MethodMapping().add(caller="fit", callee="fit_transform")
        router.add(preprocessing=search.preprocessing, method_mapping=mapping)
    return router


def route_fit(search: Any, scorer: Any, params: dict[str, Any]) -> Routed:
    """Shares out the arguments of `search.fit` as the installed `GridSearchCV` does."""
    params = {name: value for name, value in params.items() if value is not None}
    if sklearn.get_config()["enable_metadata_routing"]:
        routed = process_routing(search, "fit", **params)
        weights = routed.estimator.fit.get("sample_weight")
        preprocessing = routed.preprocessing.fit_transform if "preprocessing" in routed else {}
        return Routed(weights, routed.splitter.split, routed.scorer.score, preprocessing)
    weights, groups = params.pop("sample_weight", None), params.pop("groups", None)
    _refuse_unrouted(search, params)
    if weights is None:
        return Routed(None, {"groups": groups}, {}, {})
    # Several metrics come as one scorer, which passes the weights on to those that take them.
    each = search.scoring.values() if isinstance(search.scoring, dict) else None
    scorers = [scorer] if each is None else [get_scorer(one) for one in each]
    unweighted = [one for one in scorers if not (_SCORES_ARE_WEIGHTED and _takes_weights(one))]
    for one in unweighted:
        advice = "" if _SCORES_ARE_WEIGHTED else " scikit-learn 1.6 needs metadata routing for it."
        # The opening words are scikit-learn's, since users filter warnings by them.
        warn(
            f"The scoring {one} does not support sample_weight, so the fits are weighted and "
            f"their scores are not.{advice}"
        )
    score = {"sample_weight": weights} if len(unweighted) < len(scorers) else {}
    return Routed(weights, {"groups": groups}, score, {})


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
    # The scorer's annotations may use names that only a type checker imports.
    return "sample_weight" in signature(scorer, annotation_format=Format.FORWARDREF).parameters
