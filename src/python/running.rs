//! Runs a job without the GIL, while signals and a progress callback are still served.

use std::ffi::c_int;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::OnceLock;

use pyo3::exceptions::{PyKeyboardInterrupt, PyMemoryError, PyRuntimeError, PyValueError};
use pyo3::prelude::*;

use crate::runtime::{self, Context, Progress, Threads};
use crate::{Error, Result};

impl From<Error> for PyErr {
    fn from(error: Error) -> Self {
        match error {
            Error::OutOfMemory(_) | Error::NoThreads(_) => {
                PyMemoryError::new_err(error.to_string())
            }
            Error::Interrupted => PyKeyboardInterrupt::new_err(()),
            _ => PyValueError::new_err(error.to_string()),
        }
    }
}

/// `n_jobs` in joblib's sense, but for `None`, which means every core allowed.
fn threads(n_jobs: Option<i64>) -> Threads {
    match n_jobs {
        None => Threads::Default,
        Some(count @ 0..) => Threads::Exactly(count as usize),
        Some(negative) => Threads::AllBut(!negative as usize),
    }
}

/// The threads that a call may use, and a rough count of its multiply-adds.
#[derive(Clone, Copy)]
pub struct Load {
    pub n_jobs: Option<i64>,
    pub work: usize,
}

/// Calls `job`, and turns a panic into a `RuntimeError`. PyO3's own exception for one is not an
/// `Exception`, so it would pass every handler that a search or a server has.
pub fn guarded<R>(job: impl FnOnce() -> Result<R>) -> PyResult<R> {
    // Nothing that the job may have left half-changed outlives it.
    let result = catch_unwind(AssertUnwindSafe(job)).map_err(|panic| {
        let text = panic
            .downcast_ref::<String>()
            .map(String::as_str)
            .or(panic.downcast_ref::<&str>().copied());
        PyRuntimeError::new_err(format!(
            "internal error in Margrave: {}",
            text.unwrap_or("unknown")
        ))
    })?;
    Ok(result?)
}

/// Panics within a job, so that the tests can see what becomes of that.
#[pyfunction]
pub fn panic_for_test(py: Python, work: usize) -> PyResult<()> {
    run(py, Load { n_jobs: None, work }, None, |_| panic!("this is a test"))
}

/// Runs `job`. An exception from a signal handler or from `watch` stops it, and is raised.
pub fn run<R: Send>(
    py: Python,
    Load { n_jobs, work }: Load,
    watch: Option<&Py<PyAny>>,
    job: impl FnOnce(&Context) -> Result<R> + Send,
) -> PyResult<R> {
    let raised = OnceLock::new();
    let watcher = |Progress { done, total, violation }| {
        let outcome = Python::try_attach(|py| {
            py.check_signals()?;
            watch.map(|watch| watch.call1(py, (done, total, violation))).transpose().map(drop)
        });
        // A daemon thread's job stops when the interpreter shuts down.
        outcome.is_some_and(|outcome| outcome.map_err(|error| raised.set(error)).is_ok())
    };
    let result = py.detach(|| guarded(|| runtime::run(threads(n_jobs), work, &watcher, job)));
    raised.into_inner().map_or(result, Err)
}

/// The threads that `n_jobs` stands for.
#[pyfunction]
pub fn thread_count(n_jobs: Option<i64>) -> usize {
    threads(n_jobs).count()
}

/// See [`runtime::trace::restart`].
#[pyfunction]
pub fn restart_trace(threads: Option<usize>) -> Vec<runtime::trace::Event> {
    runtime::trace::restart(threads)
}

/// [`runtime::trace::fork_seconds`] on two threads.
#[pyfunction]
pub fn fork_seconds(py: Python) -> PyResult<f64> {
    run(py, Load { n_jobs: Some(2), work: usize::MAX }, None, runtime::trace::fork_seconds)
}

/// For threadpoolctl, which finds libraries by their symbols.
// SAFETY: the crate's prefix keeps the name from clashing with another symbol.
#[allow(unsafe_code)]
#[unsafe(no_mangle)]
pub extern "C" fn margrave_get_num_threads() -> c_int {
    runtime::default_threads() as c_int
}

/// For threadpoolctl.
// SAFETY: the crate's prefix keeps the name from clashing with another symbol.
#[allow(unsafe_code)]
#[unsafe(no_mangle)]
pub extern "C" fn margrave_set_num_threads(limit: c_int) {
    runtime::set_thread_limit(limit.max(0) as usize);
}
