import os
import subprocess
import sys
import textwrap
from pathlib import Path

import hypothesis
import margrave
import matplotlib
import pytest

matplotlib.use("Agg")
hypothesis.settings.register_profile(
    "seeded", derandomize=True, deadline=None, database=None, max_examples=60
)
hypothesis.settings.load_profile("seeded")


@pytest.fixture(params=["SVC", "NuSVC", "SVR", "NuSVR", "OneClassSVM"])
def estimator(request):
    """Each of the five classes."""
    return getattr(margrave, request.param)


@pytest.fixture(params=["auto", "smo", "projected_gradient"])
def solver(request):
    return request.param


@pytest.fixture
def run_python():
    """Runs code in a new interpreter, with the tests' helpers at hand, and returns its output."""

    def run(code, **variables):
        environment = os.environ | {"PYTHONPATH": str(Path(__file__).parent)} | variables
        command = [sys.executable, "-c", textwrap.dedent(code)]
        done = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=300)
        assert done.returncode == 0, done.stdout[-3000:] + done.stderr[-3000:]
        return done.stdout.strip()

    return run
