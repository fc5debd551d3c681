"""What a fit tells its user: a progress bar while it runs, and a warning if it stops short."""

import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from math import log
from typing import Any

from sklearn.exceptions import ConvergenceWarning

from margrave._types import SolverSpec

CONVERGED, OUT_OF_ITERATIONS, OUT_OF_TIME, STALLED = range(4)


def warn_unless_converged(owner: str, status: int, violation: float, solver: SolverSpec) -> None:
    if status == CONVERGED:
        return
    reason, remedy = {
        OUT_OF_ITERATIONS: (f"terminated early (max_iter={solver.max_iter})", "raise max_iter"),
        OUT_OF_TIME: (f"ran out of time (max_time={solver.max_time})", "raise max_time"),
        STALLED: ("stalled at the limit of float64's precision", "raise tol"),
    }[status]
    warnings.warn(
        f"Solver {reason} in {owner}, with a KKT violation of {violation:.3g}, so "
        f"tol={solver.tol:g} is not certified. The model is usable. To converge, {remedy}, "
        "standardise the features or lower C.",
        ConvergenceWarning,
        stacklevel=3,
    )


def warn_of_no_margin(pairs: int) -> None:
    warnings.warn(
        f"nu is too small for these data: in {pairs} pair(s) the classes overlap so much that the "
        "margin vanishes, and the model may not tell them apart. Raise nu, or use another kernel.",
        UserWarning,
        stacklevel=3,
    )


def progress_bar(owner: str, **options: Any) -> Any:
    # Importing tqdm.auto probes for a notebook, which quiet fits should not wait for.
    from tqdm.auto import tqdm

    return tqdm(desc=owner, **options)


@contextmanager
def watch_fit(owner: str, tol: float) -> Iterator[Callable[[int, int, float], None]]:
    """A bar, and the callback that moves it as the violation falls toward `tol`."""
    layout = "{desc}: {percentage:3.0f}%|{bar}| [{elapsed}{postfix}]"
    with progress_bar(owner, total=1.0, bar_format=layout, miniters=0) as bar:
        highest = 2 * tol

        def watch(done: int, total: int, violation: float) -> None:
            nonlocal highest
            violation = max(violation, 0.0)
            highest = max(highest, violation)
            fallen = log(highest / max(violation, tol)) / log(highest / tol) if violation else 0.0
            share = min((done + fallen) / max(total, 1), 1.0)
            text = f"violation {violation:.2g} -> tol {tol:g}, pairs {done}/{total}"
            bar.set_postfix_str(text, refresh=False)
            bar.n = max(bar.n, share)
            bar.update(0)

        yield watch
