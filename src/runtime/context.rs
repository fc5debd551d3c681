//! What a running job sees of its surroundings.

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

/// Gives a job its threads, and tells it when to stop. The default is serial and never stops.
#[derive(Default)]
pub struct Context<'a> {
    parallel: bool,
    stopped: AtomicBool,
    progress: Mutex<Progress>,
    /// Present where the job occupies the caller's thread, and so must call the watcher itself.
    watcher: Option<(Watcher<'a>, Instant)>,
    watches: AtomicU64,
}

impl<'a> Context<'a> {
    pub(super) fn on_caller(watcher: Watcher<'a>) -> Self {
        Self { watcher: Some((watcher, Instant::now())), ..Self::default() }
    }

    pub(super) fn in_pool() -> Self {
        Self { parallel: true, ..Self::default() }
    }

    pub(super) fn consult(&self, watcher: Watcher) {
        if !self.stopped.load(Relaxed) && !watcher(self.report(|progress| *progress)) {
            self.stopped.store(true, Relaxed);
        }
    }

    /// Fails once the job has been interrupted.
    pub(crate) fn check(&self) -> Result<()> {
        if let Some((watcher, start)) = self.watcher {
            let due = start.elapsed().div_duration_f32(WATCH_INTERVAL) as u64;
            if due > self.watches.swap(due, Relaxed) {
                self.consult(watcher);
            }
        }
        if self.stopped.load(Relaxed) { Err(Error::Interrupted) } else { Ok(()) }
    }

    pub(crate) fn report<R>(&self, update: impl FnOnce(&mut Progress) -> R) -> R {
        update(&mut self.progress.lock().unwrap_or_else(|poisoned| poisoned.into_inner()))
    }

    pub(crate) fn threads(&self) -> usize {
        if self.parallel { rayon::current_num_threads() } else { 1 }
    }

    /// The result of `task` for each item, in order. `work` estimates the multiply-adds in all.
    pub(crate) fn map<I: Send, R: Send>(
        &self,
        items: impl IntoIterator<Item = I>,
        work: usize,
        task: impl Fn(I) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        let checked = |item| self.check().and_then(|()| task(item));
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
