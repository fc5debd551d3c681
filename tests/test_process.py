"""Living in a Python process: signals, threads, forks, memory limits and SIMD levels."""

import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import margrave
import pytest
import threadpoolctl
from joblib import Parallel, delayed
from margrave import SVC, SVCCV, _margrave
from numpy.testing import assert_array_equal
from samples import blobs, curved

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="uses fork, signals or /proc")


# Each call would run for minutes, so the test ends only if the signal stops it.
@linux_only
@pytest.mark.parametrize(
    "call",
    [
        "model.set_params(C=1e6, gamma=30).fit(*curved(400_000))",
        "model.set_params(C=1e6, gamma=30, n_jobs=1).fit(*blobs(400_000, 5))",
        "SVCCV().fit(*curved(400_000))",
        "solve_dual(K, 2.0 * y - 1, 1e9, max_iter=-1, **plain)",
        "memorising.decision_function(np.zeros((30_000_000, 4)))",
    ],
)
def test_ctrl_c_stops_a_long_call_and_keeps_the_earlier_fit(run_python, call):
    output = run_python(f"""
        import os, signal, threading
        import numpy as np
        from samples import blobs, curved
        from margrave import SVC, SVCCV, kernel_matrix, solve_dual
        X, y = curved()
        model, memorising = SVC().fit(X, y), SVC(gamma=1e4).fit(*curved(20_000))
        K, plain = kernel_matrix(X), dict(solver="projected_gradient", accelerate=False)
        before = model.decision_function(X)
        signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job ignores it.
        threading.Timer(0.5, os.kill, (os.getpid(), signal.SIGINT)).start()
        try:
            {call}
        except KeyboardInterrupt:
            print((model.decision_function(X) == before).all())
    """)
    assert output == "True"


def test_the_interpreter_exits_cleanly_while_a_daemon_thread_fits(run_python):
    output = run_python("""
        import threading, time
        from samples import curved
        from margrave import SVC
        fitting = threading.Thread(target=SVC(C=1e6).fit, args=curved(400_000), daemon=True)
        fitting.start()
        time.sleep(0.3)
        print(fitting.is_alive())
    """)
    assert output == "True"


@linux_only
def test_a_forked_child_fits_in_parallel(run_python):
    output = run_python("""
        import os
        from samples import curved
        from margrave import SVC
        X, y = curved(5000)
        parent = SVC(n_jobs=2).fit(X, y)
        expected = parent.decision_function(X)
        if os.fork() == 0:
            same = (SVC(n_jobs=2).fit(X, y).decision_function(X) == expected).all()
            threads = len(os.listdir("/proc/self/task"))
            print(same, (parent.decision_function(X) == expected).all(), threads, flush=True)
            os._exit(0)
        os.wait()
    """)
    assert output == "True True 3"


def test_python_threads_get_the_serial_results():
    X, y = blobs(3000, 3)
    shared = SVC().fit(X, y)

    def work(C):
        return SVC(C=C).fit(X, y).decision_function(X) + shared.decision_function(X)

    with ThreadPoolExecutor(4) as pool:
        assert_array_equal(list(pool.map(work, range(1, 9))), [work(C) for C in range(1, 9)])


def default_threads():
    return _margrave.thread_count(None)


def test_threadpoolctl_limits_the_default_threads():
    before = default_threads()
    assert [
        pool["num_threads"]
        for pool in threadpoolctl.threadpool_info()
        if pool["user_api"] == "margrave"
    ] == [before]
    with threadpoolctl.threadpool_limits(1):
        assert (default_threads(), _margrave.thread_count(2)) == (1, 2)
    assert default_threads() == before


def test_leaving_a_threadpool_limits_block_restores_no_limit(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    if default_threads() == 1:
        pytest.skip("one core cannot show a limit")
    with threadpoolctl.threadpool_limits(1):
        assert default_threads() == 1
    # The variable counts only while no limit is set, so a limit of every core would hide it.
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    assert default_threads() == 1


def test_omp_num_threads_limits_the_default_threads(run_python):
    assert (
        run_python(
            "import margrave; print(margrave._margrave.thread_count(None))", OMP_NUM_THREADS="1"
        )
        == "1"
    )


def test_joblib_workers_share_the_cores(monkeypatch):
    monkeypatch.delenv("OMP_NUM_THREADS", raising=False)
    count = delayed(lambda: margrave._margrave.thread_count(None))
    assert set(Parallel(-1)(count() for _ in range(4))) == {1}


@linux_only
def test_affinity_limits_the_default_threads(run_python):
    code = """
        import os, margrave
        os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
        print(margrave._margrave.thread_count(None))
    """
    assert run_python(code) == "1"


@linux_only
def test_a_failed_allocation_is_a_memory_error(run_python):
    output = run_python("""
        import resource
        from samples import blobs
        from margrave import SVC
        wide, tall = blobs(6000, 3, width=500), blobs(100_000, 2, width=2)
        SVC().fit(*blobs(3000, 2))
        endings = set()
        for spare in (2, 4, 8, 16, 32, 48, 64, 96, 128, 4000):
            for options, data in [({}, wide), ({}, tall), ({"kernel": "linear"}, tall)]:
                used = int(open("/proc/self/statm").read().split()[0]) * resource.getpagesize()
                resource.setrlimit(resource.RLIMIT_AS, (used + (spare << 20), -1))
                try:
                    SVC(**options).fit(*data).predict(data[0][:3000])
                    endings.add("fitted")
                except MemoryError:
                    endings.add("refused")
        print(*sorted(endings))
    """)
    assert output == "fitted refused"


@pytest.mark.parametrize("work", [0, 2**40], ids=["calling thread", "worker thread"])
def test_a_rust_panic_is_an_exception_and_later_fits_work(work):
    X, y = curved(3000)
    before = SVC().fit(X, y).dual_coef_
    with pytest.raises(RuntimeError, match="internal error in Margrave: this is a test"):
        _margrave.panic_for_test(work)
    assert_array_equal(SVC().fit(X, y).dual_coef_, before)


@pytest.mark.filterwarnings("ignore:The best candidate lies on the edge")
def test_verbose_shows_the_violation_and_the_pairs(capsys):
    SVC(verbose=True).fit(*blobs(300, 3))
    SVCCV(Cs=2, gammas=1, verbose=True).fit(*curved())
    shown = capsys.readouterr().err
    assert all(part in shown for part in ("SVC: 100%", "-> tol 0.001", "pairs 3/3", "10/10"))


@pytest.mark.parametrize("level", ["avx512", "avx2", "neon", "portable"])
def test_every_simd_level_passes_the_numerical_tests(run_python, level):
    if run_python("import margrave; print(margrave.SIMD_LEVEL)", MARGRAVE_SIMD=level) != level:
        pytest.skip(f"this CPU has no {level}")
    files = [
        str(Path(__file__).with_name(f"test_{name}.py"))
        for name in ("kernels", "optimum", "projections")
    ]
    choice = "kernels or meets_tol or votes or long_vector"
    run_python(
        f"import pytest; raise SystemExit(pytest.main(['-q', '-x', '-k', {choice!r}, *{files!r}]))",
        MARGRAVE_SIMD=level,
    )


def test_an_unknown_simd_level_is_refused(run_python):
    code = """
        try:
            import margrave
        except ValueError as error:
            print(error)
    """
    assert "MARGRAVE_SIMD must be" in run_python(code, MARGRAVE_SIMD="avx3")


def test_the_stubs_match_the_extension(run_python):
    code = f"""
        import sys
        from mypy.stubtest import main
        settings = {str(Path(__file__).parents[1] / "pyproject.toml")!r}
        sys.argv[1:] = ["margrave._margrave", "--mypy-config-file", settings]
        sys.exit(main())
    """
    assert "Success" in run_python(code)
