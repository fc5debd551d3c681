"""What `diagnose` returns, and how it prints."""

import reprlib
import textwrap
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from margrave._types import Floats

OUTSIDE, ON, INSIDE, MISCLASSIFIED = "outside", "on", "inside", "misclassified"

_WIDTH = 100
# How many of the pairs with the most errors a report names.
_HARDEST = 3
_MEASURES = {
    "primal_objective": "primal objective",
    "dual_objective": "dual objective",
    "duality_gap": "duality gap",
    "kkt_violation": "KKT violation",
    "margin": "margin",
    "radius_margin": "R^2 |w|^2 / n",
}


def margin_roles(margins: Floats, tol: float) -> NDArray[np.str_]:
    """The role of each of a classifier's rows, from y f(x)."""
    # However loose the fit, a row nearer to the boundary than to the margin is not on the margin.
    tol = min(tol, 0.5)
    cases = [margins > 1 + tol, margins >= 1 - tol, margins > 0]
    return np.select(cases, [OUTSIDE, ON, INSIDE], MISCLASSIFIED)


def region_roles(excess: Floats, tol: float) -> NDArray[np.str_]:
    """The role of each row, from how far it lies outside a tube or a one-class boundary."""
    return np.select([excess > tol, excess >= -tol], [OUTSIDE, ON], INSIDE)


def short(label: Any) -> str:
    """A user's label, on one line and of bounded length."""
    return reprlib.repr(label)


@dataclass(frozen=True, kw_only=True)
class PairDiagnosis:
    """One of the problems that a model solves: for a kernel classifier, one pair of classes.

    For `NuSVC` and `NuSVR`, the objectives are those of the equivalent `SVC` and `SVR`.
    `LinearSVC` and `LinearSVR` keep no dual variables, so the measures that need them are NaN.

    Attributes
    ----------
    classes : tuple
        The two labels; one label, if against the rest; all, for Crammer and Singer's problem;
        none, in regression and for `OneClassSVM`.
    rows : ndarray of int
        The problem's rows, to which `slack` and `roles` refer.
    border : str
        What `roles` refer to: the "margin", the "tube" or the one-class "boundary".
    primal_objective : float
        The penalty, such as ½‖w‖², plus the price of the slack.
    dual_objective : float
        The dual as minimised: the negative of the primal at the optimum.
    duality_gap : float
        Their sum, which bounds how far either is from its optimum.
    kkt_violation : float
        The maximal violating pair's gap, on the scale of `tol`.
    margin : float
        1/‖w‖ in feature space. For `OneClassSVM`, the boundary's distance from the origin there.
    radius_margin : float
        R²‖w‖²/n, where R is the radius of the smallest ball around the rows in feature space.
        For a hard margin, the expected error is at most of this order. NaN except for `SVC`
        and `NuSVC`.
    slack : ndarray of float
        For each row: max(0, 1 - y f(x)), or its distance outside the tube or the boundary.
    roles : ndarray of str
        For each row: "outside" the border, "on" it within `tol`, "inside" it, or "misclassified".
    """

    classes: tuple[Any, ...]
    rows: NDArray[np.intp]
    border: str
    primal_objective: float
    dual_objective: float = np.nan
    duality_gap: float = np.nan
    kkt_violation: float = np.nan
    margin: float
    radius_margin: float = np.nan
    slack: Floats
    roles: NDArray[np.str_]

    def __str__(self) -> str:
        lines = [
            f"  {title:18}{getattr(self, name):{'.8g' if name.endswith('objective') else '.4g'}}"
            for name, title in _MEASURES.items()
            if not np.isnan(getattr(self, name))
        ]
        return "\n".join([_title(self), *lines, f"  {'rows':18}{_count_roles([self])}"])


def _title(pair: PairDiagnosis) -> str:
    names = [short(label) for label in pair.classes[:2]]
    if len(pair.classes) in (1, 2):
        return " against ".join([*names, "the rest"][:2])
    return "All classes at once" if pair.classes else "The solution"


def _count_roles(pairs: list[PairDiagnosis]) -> str:
    outside, on, inside, wrong = (
        sum(np.count_nonzero(pair.roles == role) for pair in pairs)
        for role in (OUTSIDE, ON, INSIDE, MISCLASSIFIED)
    )
    text = f"{outside} outside the {pairs[0].border}, {on} on it, {inside} inside it"
    return f"{text}, {wrong} misclassified" if pairs[0].classes else text


def _overview(pairs: list[PairDiagnosis]) -> list[str]:
    """The range of each measure over many problems, and those with the most errors."""
    subject = "pairs" if len(pairs[0].classes) == 2 else "classes"
    lines = [f"{f'Over {len(pairs)} {subject}':20}{'least':>12}{'median':>12}{'most':>12}"]
    for name, title in _MEASURES.items():
        values = np.sort([getattr(pair, name) for pair in pairs])
        if not np.isnan(values).all():
            figures = values[0], np.median(values), values[-1]
            lines.append(f"  {title:18}" + "".join(f"{figure:12.4g}" for figure in figures))
    lines.append(f"  {'rows, in total':18}{_count_roles(pairs)}")
    errors = [(np.count_nonzero(pair.roles == MISCLASSIFIED), pair) for pair in pairs]
    hardest = sorted(errors, key=lambda item: -item[0])[:_HARDEST]
    lines.append(f"Each is in .pairs.{' The most errors:' if hardest[0][0] else ''}")
    return lines + [
        f"  {_title(pair)}: {count} of {len(pair.rows)} rows" for count, pair in hardest if count
    ]


def _per_pair(name: str) -> Any:
    def get(report: Diagnosis) -> Any:
        values = [getattr(pair, name) for pair in report.pairs]
        if len(values) == 1:
            return values[0]
        return np.array(values) if isinstance(values[0], float) else values

    return property(get, doc=f"`PairDiagnosis.{name}`; with several pairs, one for each.")


@dataclass(frozen=True, repr=False)
class Diagnosis:
    """The report of `diagnose`. Print it, or read its fields.

    It also has each measure of `PairDiagnosis`: the value itself for a model that solves one
    problem, and otherwise one for each.

    Attributes
    ----------
    pairs : tuple of PairDiagnosis
        In the order of `intercept_`.
    advice : tuple of str
        What to change about the data or the parameters, if anything.
    summary : str
        The model, its data, and how well it fits them.
    """

    pairs: tuple[PairDiagnosis, ...]
    advice: tuple[str, ...]
    summary: str = ""

    primal_objective = _per_pair("primal_objective")
    dual_objective = _per_pair("dual_objective")
    duality_gap = _per_pair("duality_gap")
    kkt_violation = _per_pair("kkt_violation")
    margin = _per_pair("margin")
    radius_margin = _per_pair("radius_margin")
    slack = _per_pair("slack")
    roles = _per_pair("roles")

    def __repr__(self) -> str:
        advice = [
            textwrap.fill(text, _WIDTH, initial_indent="  - ", subsequent_indent="    ")
            for text in self.advice
        ]
        details = [str(self.pairs[0])] if len(self.pairs) == 1 else _overview(list(self.pairs))
        heading = "Advice" if advice else "No advice: none of the usual faults shows."
        return "\n".join([textwrap.fill(self.summary, _WIDTH), heading, *advice, *details])
