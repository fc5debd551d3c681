//! What a running job sees of its surroundings: threads, interruption, a deadline and progress.

use std::sync::Mutex;
use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::time::{Duration, Instant};

use rayon::prelude::*;

use crate::{Error, Result};

/// How often the watcher is called. It bounds the delay of an interrupt.
pub(super) const WATCH_INTERVAL: Duration = Duration::from_millis(25);
/// Work, in multiply-adds, under which waking another thread costs more than it gains.
const PARALLEL_WORK: usize = 1 << 20;

/// How far a fit has come.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub struct Progress {
    /// Binary problems solved.
    pub done: usize,
    /// Binary problems in all.
    pub total: usize,
    /// The latest KKT violation of a problem being solved.
    pub violation: f64,
}

/// Called now and then on the caller's thread while a job runs. `false` interrupts the job.
pub type Watcher<'a> = &'a (dyn Fn(Progress) -> bool + Sync);

/// The state that all threads of a job share.
#[derive(Default)]
pub(super) struct Job<'a> {
    parallel: bool,
    interrupted: AtomicBool,
    progress: Mutex<Progress>,
    /// Present where the job occupies the caller's thread, and so must call the watcher itself.
    watcher: Option<(Watcher<'a>, Instant)>,
    intervals_watched: AtomicU64,
}

impl<'a> Job<'a> {
    pub fn on_caller(watcher: Watcher<'a>) -> Self {
        Self { watcher: Some((watcher, Instant::now())), ..Self::default() }
    }

    pub fn in_pool() -> Self {
        Self { parallel: true, ..Self::default() }
    }

    pub fn context(&'a self) -> Context<'a> {
        Context { job: Some(self), deadline: None }
    }

    /// Shows the progress to the watcher, which may interrupt the job.
    pub fn consult(&self, watcher: Watcher) {
        if !self.interrupted.load(Relaxed) && !watcher(self.with_progress(|progress| *progress)) {
            self.interrupted.store(true, Relaxed);
        }
    }

    fn is_interrupted(&self) -> bool {
        if let Some((watcher, start)) = self.watcher {
            let intervals = start.elapsed().div_duration_f32(WATCH_INTERVAL) as u64;
            if intervals > self.intervals_watched.swap(intervals, Relaxed) {
                self.consult(watcher);
            }
        }
        self.interrupted.load(Relaxed)
    }

    fn with_progress<R>(&self, visit: impl FnOnce(&mut Progress) -> R) -> R {
        visit(&mut self.progress.lock().unwrap_or_else(|poisoned| poisoned.into_inner()))
    }
}

/// Gives a job its threads, and tells it when to stop. The default is serial and never stops.
#[derive(Clone, Copy, Default)]
pub struct Context<'a> {
    job: Option<&'a Job<'a>>,
    deadline: Option<Instant>,
}

impl Context<'_> {
    /// The same context with another deadline, or with none.
    pub(crate) fn until(self, deadline: Option<Instant>) -> Self {
        Self { deadline, ..self }
    }

    pub(crate) fn deadline(&self) -> Option<Instant> {
        self.deadline
    }

    pub(crate) fn is_late(&self) -> bool {
        self.deadline.is_some_and(|deadline| Instant::now() >= deadline)
    }

    /// Fails once the job has been interrupted, or the deadline has passed.
    pub(crate) fn check_interrupt(&self) -> Result<()> {
        if self.job.is_some_and(Job::is_interrupted) {
            return Err(Error::Interrupted);
        }
        if self.is_late() { Err(Error::OutOfTime) } else { Ok(()) }
    }

    pub(crate) fn report(&self, update: impl FnOnce(&mut Progress)) {
        if let Some(job) = self.job {
            job.with_progress(update);
        }
    }

    pub(crate) fn threads(&self) -> usize {
        if self.job.is_some_and(|job| job.parallel) { rayon::current_num_threads() } else { 1 }
    }

    /// The result of `task` for each item, in order. `work` estimates the multiply-adds in all.
    pub(crate) fn map<I: Send, R: Send>(
        &self,
        items: impl IntoIterator<Item = I>,
        work: usize,
        task: impl Fn(I) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        let checked = |item| self.check_interrupt().and_then(|()| task(item));
        if work < PARALLEL_WORK || self.threads() == 1 {
            return items.into_iter().map(checked).collect();
        }
        // Small pieces that any thread can steal make up for a thread that wakes late.
        Vec::from_iter(items).into_par_iter().with_max_len(1).map(checked).collect()
    }

    /// Runs `task` on each item.
    pub(crate) fn for_each<I: Send>(
        &self,
        items: impl IntoIterator<Item = I>,
        work: usize,
        task: impl Fn(I) -> Result<()> + Sync,
    ) -> Result<()> {
        self.map(items, work, task).map(drop)
    }
}

/// `None` for a step that its deadline cut short. Any other error stays an error.
pub(crate) fn in_time<R>(result: Result<R>) -> Result<Option<R>> {
    match result {
        Err(Error::OutOfTime) => Ok(None),
        other => other.map(Some),
    }
}
