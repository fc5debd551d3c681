//! What a running job sees of its surroundings: threads, interruption, a deadline and progress.

use std::sync::atomic::{AtomicBool, AtomicU64, Ordering::Relaxed};
use std::sync::{Mutex, MutexGuard};
use std::time::{Duration, Instant};

use super::{standby, trace};
use crate::{Error, Result, memory};

/// How often the watcher is called. It bounds the delay of an interrupt.
pub(super) const WATCH_INTERVAL: Duration = Duration::from_millis(25);
/// Work, in multiply-adds, under which waking another thread costs more than it gains.
const PARALLEL_WORK: usize = 1 << 20;
/// The items that a filter takes in one task, and a collection between two checks.
const FILTERED_IN_A_TASK: usize = 4096;
const COLLECTED_AT_ONCE: usize = 1 << 16;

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
    /// Whether the job runs in a pool.
    parallel: bool,
    /// The threads for which a [recorded](super::trace) job cuts its work.
    traced_threads: Option<usize>,
    interrupted: AtomicBool,
    progress: Mutex<Progress>,
    /// Present where the job occupies the caller's thread, and so must call the watcher itself.
    watcher: Option<(Watcher<'a>, Instant)>,
    intervals_watched: AtomicU64,
}

impl<'a> Job<'a> {
    pub fn on_caller(watcher: Watcher<'a>) -> Self {
        let watcher = Some((watcher, Instant::now()));
        Self { watcher, traced_threads: trace::threads(), ..Self::default() }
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
        visit(&mut lock(&self.progress))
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

    /// The same for a step that must finish even after the deadline.
    pub(crate) fn check_interrupt_only(&self) -> Result<()> {
        self.until(None).check_interrupt()
    }

    pub(crate) fn report(&self, update: impl FnOnce(&mut Progress)) {
        if let Some(job) = self.job {
            job.with_progress(update);
        }
    }

    pub(crate) fn threads(&self) -> usize {
        match self.job {
            Some(Job { parallel: true, .. }) => rayon::current_num_threads(),
            job => job.and_then(|job| job.traced_threads).unwrap_or(1),
        }
    }

    /// The result of `task` for each item, in order. `work` estimates the multiply-adds in all.
    pub(crate) fn map<I: Send, R: Send>(
        &self,
        items: impl IntoIterator<Item = I>,
        work: usize,
        task: impl Fn(I) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        let task: &(dyn Fn(I) -> Result<R> + Sync) = &task;
        let checked = |item| self.check_interrupt().and_then(|()| task(item));
        if work < PARALLEL_WORK || self.threads() == 1 {
            return items.into_iter().map(checked).collect();
        }
        let slots = Vec::from_iter(items.into_iter().map(|item| Mutex::new((Some(item), None))));
        self.fork(slots.len(), usize::MAX, &|index| {
            let (item, result) = &mut *lock(&slots[index]);
            *result = item.take().map(checked).transpose()?;
            Ok(())
        })?;
        Ok(slots.iter().filter_map(|slot| lock(slot).1.take()).collect())
    }

    /// Runs the numbered tasks in order, at most `lanes` at a time.
    ///
    /// This is not generic, so that rayon's code is compiled once and not for each caller.
    pub(crate) fn fork(
        &self,
        count: usize,
        lanes: usize,
        task: &(dyn Fn(usize) -> Result<()> + Sync),
    ) -> Result<()> {
        match self.job {
            Some(Job { traced_threads: Some(_), .. }) => trace::fork(count, lanes, task),
            Some(Job { parallel: true, .. }) if lanes.min(count) > 1 => {
                standby::fork(count, lanes, task)
            }
            _ => (0..count).try_for_each(task),
        }
    }

    /// Collects at most `len` items, and meanwhile sees an interrupt but no deadline. Just touching
    /// the memory for millions of them takes longer than an interrupt may wait.
    pub(crate) fn collect<T>(
        &self,
        len: usize,
        mut items: impl Iterator<Item = T>,
    ) -> Result<Vec<T>> {
        let mut collected = memory::reserved(len)?;
        for _ in 0..len.div_ceil(COLLECTED_AT_ONCE) {
            self.check_interrupt_only()?;
            collected.extend(items.by_ref().take(COLLECTED_AT_ONCE));
        }
        Ok(collected)
    }

    /// The indices that pass a quick test, in order.
    pub(crate) fn filter(
        &self,
        indices: &[u32],
        keeps: impl Fn(u32) -> bool + Sync,
    ) -> Result<Vec<u32>> {
        let part =
            |part: &[u32]| Ok(Vec::from_iter(part.iter().copied().filter(|&index| keeps(index))));
        Ok(self.map(indices.chunks(FILTERED_IN_A_TASK), 128 * indices.len(), part)?.concat())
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

/// Locks a mutex, even one that a panic has left. That panic is on its way to the caller.
pub(crate) fn lock<T>(mutex: &Mutex<T>) -> MutexGuard<'_, T> {
    mutex.lock().unwrap_or_else(|poisoned| poisoned.into_inner())
}
