"""`patch_sklearn`, `unpatch_sklearn` and `python -m margrave`."""

import pickle
import subprocess
import sys

import margrave
import pytest
import sklearn.svm
from numpy.testing import assert_array_equal
from samples import curved

X, y = curved(100)
STOCK = {name: getattr(sklearn.svm, name) for name in sklearn.svm.__all__}


@pytest.fixture
def _patched():
    margrave.patch_sklearn()
    yield
    margrave.unpatch_sklearn()


@pytest.mark.usefixtures("_patched")
def test_the_patch_replaces_all_that_margrave_has_and_one_call_undoes_two():
    margrave.patch_sklearn()
    for name, stock in STOCK.items():
        assert getattr(sklearn.svm, name) is getattr(margrave, name, stock)
    margrave.unpatch_sklearn()
    assert {name: getattr(sklearn.svm, name) for name in STOCK} == STOCK


@pytest.mark.usefixtures("_patched")
def test_conversion_gives_the_right_classes_under_the_patch(estimator):
    model = estimator().fit(X, y)
    for stock in (model.to_sklearn(), margrave.to_sklearn(model)):
        assert type(stock) is STOCK[estimator.__name__]
        assert type(margrave.from_sklearn(stock)) is estimator


@pytest.mark.usefixtures("_patched")
def test_pickles_keep_their_class_across_the_patch():
    ours, stock = sklearn.svm.SVC().fit(X, y), STOCK["SVC"]().fit(X, y)
    saved = pickle.dumps(ours)
    assert type(pickle.loads(pickle.dumps(stock))) is STOCK["SVC"]
    margrave.unpatch_sklearn()
    assert type(pickle.loads(saved)) is margrave.SVC
    assert_array_equal(pickle.loads(saved).predict(X), ours.predict(X))


PROGRAM = """
import sys
import neighbour
from sklearn.svm import SVC

print(__name__, SVC.__module__, *sys.argv[1:])
sys.exit(3)
"""


def run_margrave(folder, *arguments):
    command = [sys.executable, "-m", "margrave", *arguments]
    return subprocess.run(command, cwd=folder, capture_output=True, text=True, timeout=300)


@pytest.mark.parametrize(("folder", "program"), [(".", ["sub/job.py"]), ("sub", ["-m", "job"])])
def test_a_program_runs_patched_with_its_arguments_and_exit_code(tmp_path, folder, program):
    (tmp_path / "sub").mkdir()
    (tmp_path / "sub" / "job.py").write_text(PROGRAM)
    (tmp_path / "sub" / "neighbour.py").touch()
    done = run_margrave(tmp_path / folder, *program, "-m", "--help", "--", "x")
    assert (done.stdout.strip(), done.returncode) == ("__main__ margrave -m --help -- x", 3)


def test_a_missing_script_is_named(tmp_path):
    done = run_margrave(tmp_path, "absent.py")
    assert done.returncode == 2
    assert "no file 'absent.py'" in done.stderr


def test_another_librarys_svm_becomes_margraves(run_python):
    output = run_python("""
        import margrave
        margrave.patch_sklearn()
        from imblearn.over_sampling import SVMSMOTE
        from samples import curved
        X, _ = curved()
        sampler = SVMSMOTE(random_state=0)
        _, labels = sampler.fit_resample(X, X[:, 0] > 0.8)
        print(type(sampler.svm_estimator_) is margrave.SVC, labels.mean())
    """)
    assert output == "True 0.5"
