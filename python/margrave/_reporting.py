"""What a fit tells its user: a progress bar while it runs, and a warning if it goes wrong."""

from collections import Counter
from collections.abc import Callable, Generator
from contextlib import contextmanager
from math import inf, log
from typing import Any

import numpy as np
from sklearn.exceptions import ConvergenceWarning, FitFailedWarning

from margrave._types import Ending, Floats, SolverSpec
from margrave._warnings import warn

CONVERGED, OUT_OF_ITERATIONS, OUT_OF_TIME, STALLED = range(4)


def warn_unless_converged(
    owner: str, ending: Ending, solver: SolverSpec, is_linear: bool = False, has_C: bool = True
) -> None:
    if ending.status == CONVERGED:
        return
    reason, remedy = {
        OUT_OF_ITERATIONS: (f"terminated early (max_iter={solver.max_iter:d})", "raise max_iter"),
        OUT_OF_TIME: (f"ran out of time (max_time={solver.max_time})", "raise max_time"),
        STALLED: ("stalled, since float64's rounding hides any further progress", "raise tol"),
    }[ending.status]
    # The opening is scikit-learn's, to the space, since users filter warnings by it.
    opening = (
        f"Solver {reason}.  Consider pre-processing your data with StandardScaler or MinMaxScaler."
    )
    if is_linear and ending.status == OUT_OF_ITERATIONS:
        opening = f"Liblinear failed to converge, increase the number of iterations. {opening}"
    warn(
        f"{opening} {owner} stopped with {_describe_violation(ending, solver.tol)}, so "
        f"tol={solver.tol:g} is not certified. The model is the best that was found. To converge, "
        f"you can also {remedy}{' or lower C' if has_C else ''}.",
        ConvergenceWarning,
    )


def _describe_violation(ending: Ending, tol: float) -> str:
    """The violation, and why it does not do if it seems to."""
    status, violation, bound = ending
    if violation == inf:
        return "a KKT violation that there was no time to measure"
    text = f"a KKT violation of {violation:.3g}"
    if bound == inf and status == OUT_OF_TIME:
        return f"{text}, an estimate from a sample of the rows"
    if violation > tol:
        return text
    if bound > tol:
        return f"{text}, but rounding errors may hide one of up to {bound:.3g}"
    if status == STALLED:
        return f"{text}, but rounding errors keep it from the smaller tol that small scores need"
    return f"{text}, but in a calibration fold, or short of the smaller tol that small scores need"


def print_report(owner: str, endings: dict[str, Any]) -> None:
    """Prints the plan and the work counted, if the extension was asked for them."""
    if endings["report"] is not None:
        print(*(f"{owner} {line}" for line in endings["report"].splitlines()), sep="\n")


def warn_of_no_margin(pairs: int) -> None:
    warn(
        f"nu is too small for these data: in {pairs} pair(s) the classes overlap so much that the "
        "margin vanishes, and the model may not tell them apart. Raise nu, or use another kernel."
    )


def report_failures(
    fit_errors: list[str | None], score_errors: list[str | None], means: Floats, error_score: Any
) -> None:
    """Warns of what failed in a search, and raises if every fit did.

    Each message opens with `GridSearchCV`'s words, since users filter warnings by them.
    """
    total, failed = len(fit_errors), len(fit_errors) - fit_errors.count(None)
    if failed == total:
        raise ValueError(f"\nAll the {total} fits failed.\n{_tally(fit_errors)}")
    if failed:
        opening = f"\n{failed} fits failed out of a total of {total}.\nThey score {error_score}."
        warn(f"{opening}\n{_tally(fit_errors)}", FitFailedWarning)
    if any(score_errors):
        message = f"Scoring failed. Those scores are {error_score}.\n{_tally(score_errors)}"
        warn(message)
    if not np.isfinite(means).all():
        message = f"One or more of the test scores are non-finite: {means}"
        warn(message)


def _tally(errors: list[str | None]) -> str:
    counts = Counter(filter(None, errors))
    return "".join(f"\n{count} with this error:\n{error}" for error, count in counts.items())


def progress_bar(owner: str, **options: Any) -> Any:
    # Importing tqdm.auto probes for a notebook, which quiet fits should not wait for.
    from tqdm.auto import tqdm

    return tqdm(desc=owner, **options)


@contextmanager
def watch_fit(
    owner: str, tol: float, is_linear: bool
) -> Generator[Callable[[int, int, float], None]]:
    """A bar, and the callback that moves it as the violation falls toward `tol`."""
    layout = "{desc}: {percentage:3.0f}%|{bar}| [{elapsed}{postfix}]"
    unit = "problems" if is_linear else "pairs"
    with progress_bar(owner, total=1.0, bar_format=layout, miniters=0) as bar:
        highest = 2 * tol

        def watch(done: int, total: int, violation: float) -> None:
            nonlocal highest
            violation = max(violation, 0.0) if violation < inf else highest
            highest = max(highest, violation)
            fallen = log(highest / max(violation, tol)) / log(highest / tol) if violation else 0.0
            share = min((done + fallen) / max(total, 1), 1.0)
            text = f"violation {violation:.2g} -> tol {tol:g}, {unit} {done}/{total}"
            bar.set_postfix_str(text, refresh=False)
            bar.n = max(bar.n, share)
            bar.update(0)

        yield watch
