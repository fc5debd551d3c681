//! The worker threads.
//!
//! Each calling thread keeps a private pool. So there is no lock for `fork` to copy in a held
//! state, and one caller's interrupt never waits for another caller's job.

use std::cell::RefCell;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};
use std::sync::mpsc::{RecvTimeoutError, channel};
use std::{env, process, thread};

use rayon::{ThreadPool, ThreadPoolBuilder};

use super::context::{Context, Job, WATCH_INTERVAL, Watcher};
use crate::{Error, Result};

/// Work, in multiply-adds, under which a job ends sooner on the caller's thread.
const POOL_WORK: usize = 1 << 22;
/// More threads than cores gain nothing, and thousands would exhaust the process.
const MOST_THREADS_PER_CORE: usize = 8;

/// The process-wide limit; zero for none.
static THREAD_LIMIT: AtomicUsize = AtomicUsize::new(0);

thread_local! {
    static POOL: RefCell<Option<OwnedPool>> = const { RefCell::new(None) };
}

/// How many threads a job may use.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub enum Threads {
    /// See [`default_threads`].
    #[default]
    Default,
    /// This many.
    Exactly(usize),
    /// All the cores that the process may use, but this many.
    AllBut(usize),
}

impl Threads {
    /// The number of threads.
    pub fn count(self) -> usize {
        match self {
            Self::Default => default_threads(),
            Self::Exactly(count) => count.clamp(1, MOST_THREADS_PER_CORE * cores()),
            Self::AllBut(spare) => cores().saturating_sub(spare).max(1),
        }
    }
}

/// The cores that affinity and CPU quotas allow, capped by [`set_thread_limit`] or else by
/// `OMP_NUM_THREADS`, through which joblib limits its workers.
pub fn default_threads() -> usize {
    match THREAD_LIMIT.load(Relaxed) {
        0 => threads_without_limit(),
        limit => cores().min(limit),
    }
}

/// Caps [`default_threads`] for the whole process. Zero lifts the cap, and so does the number that
/// holds without one, because that is how threadpoolctl restores an earlier state.
pub fn set_thread_limit(limit: usize) {
    THREAD_LIMIT.store(if limit == threads_without_limit() { 0 } else { limit }, Relaxed);
}

fn threads_without_limit() -> usize {
    let from_environment = || env::var("OMP_NUM_THREADS").ok()?.split(',').next()?.parse().ok();
    cores().min(from_environment().filter(|&limit| limit > 0).unwrap_or(usize::MAX))
}

fn cores() -> usize {
    thread::available_parallelism().map_or(1, usize::from)
}

/// Runs `job`, calling `watcher` on this thread meanwhile. `work` estimates its multiply-adds.
pub fn run<R: Send>(
    threads: Threads,
    work: usize,
    watcher: Watcher,
    job: impl FnOnce(&Context) -> Result<R> + Send,
) -> Result<R> {
    if work < POOL_WORK || super::trace::threads().is_some() {
        return job(&Job::on_caller(watcher).context());
    }
    // Taken out while in use, since a watcher may start another job.
    let owned = OwnedPool::with_threads(POOL.take(), threads.count())?;
    let shared = Job::in_pool();
    let (sender, receiver) = channel();
    let result = owned.pool().in_place_scope(|scope| {
        let context = shared.context();
        scope.spawn(move |_| drop(sender.send(job(&context))));
        loop {
            match receiver.recv_timeout(WATCH_INTERVAL) {
                Ok(result) => return result,
                Err(RecvTimeoutError::Timeout) => shared.consult(watcher),
                // The job panicked, and the scope is about to resume that panic.
                Err(RecvTimeoutError::Disconnected) => return Err(Error::Interrupted),
            }
        }
    });
    POOL.set(Some(owned));
    result
}

/// A pool, and the process in which its threads exist.
struct OwnedPool {
    pool: Option<ThreadPool>,
    process: u32,
}

impl OwnedPool {
    fn with_threads(previous: Option<Self>, threads: usize) -> Result<Self> {
        let fits = |owned: &Self| {
            owned.process == process::id() && owned.pool().current_num_threads() == threads
        };
        if let Some(owned) = previous.filter(fits) {
            return Ok(owned);
        }
        let builder = ThreadPoolBuilder::new().num_threads(threads);
        let pool = builder.thread_name(|index| format!("margrave-{index}")).build();
        let pool = pool.map_err(|error| Error::NoThreads(error.to_string()))?;
        Ok(Self { pool: Some(pool), process: process::id() })
    }

    fn pool(&self) -> &ThreadPool {
        self.pool.as_ref().expect("the pool is present until dropped")
    }
}

impl Drop for OwnedPool {
    fn drop(&mut self) {
        // After a fork the workers are gone, and their locks may be held for ever.
        if self.process != process::id() {
            std::mem::forget(self.pool.take());
        }
    }
}
