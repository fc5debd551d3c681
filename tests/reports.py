"""The plan and the work counted, as a fit with `verbose=2` prints them."""

import io
from collections import Counter
from contextlib import redirect_stderr, redirect_stdout
from typing import NamedTuple


class Report(NamedTuple):
    plan: str
    # A kind of work that did not run counts zero.
    work: Counter

    def shows(self, path):
        """Whether these words are in the plan, or name a kind of work that ran."""
        return path in self.plan or self.work[path] > 0


def fit_and_report(model, *data):
    """Fits the model in place."""
    verbose, printed = model.verbose, io.StringIO()
    try:
        with redirect_stdout(printed), redirect_stderr(io.StringIO()):
            model.set_params(verbose=2).fit(*data)
    finally:
        model.set_params(verbose=verbose)
    _, plan, work = (line.partition(":")[2].strip() for line in printed.getvalue().splitlines())
    counts = (count.rpartition(" ") for count in work.split(", ") if count)
    return Report(plan, Counter({kind: int(number) for kind, _, number in counts}))
