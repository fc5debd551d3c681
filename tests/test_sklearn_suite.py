import os
import re
import subprocess
import sys
from pathlib import Path


def test_scikit_learns_own_svm_tests_pass_on_our_classes(tmp_path):
    modules = [f"sklearn.svm.tests.test_{name}" for name in ("svm", "sparse", "bounds")]
    command = [sys.executable, "-m", "pytest", "-q", "-p", "sklearn_swap", "--pyargs", *modules]
    environment = os.environ | {"PYTHONPATH": str(Path(__file__).parent)}
    done = subprocess.run(command, cwd=tmp_path, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout[-5000:]
    assert int(re.search(r"(\d+) passed", done.stdout)[1]) > 200
