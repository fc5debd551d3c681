//! Forks whose workers stand by for the next one.
//!
//! A solve forks thousands of times, with short serial steps in between. rayon's idle workers go to
//! sleep within microseconds, and waking one takes as long as many a fork. So a worker that has
//! just had a task goes on looking for another, for a bounded time, before it is left to sleep.

use std::cell::Cell;
use std::sync::Mutex;
use std::sync::atomic::AtomicUsize;
use std::sync::atomic::Ordering::Relaxed;
use std::time::{Duration, Instant};

use rayon::Yield;

use super::lock;
use crate::Result;

/// How long a worker looks for work after its last task. It is also the longest that one stays busy
/// after a call has returned.
const STANDBY: Duration = Duration::from_millis(2);

thread_local! {
    /// Whether this worker is within a fork or on standby, and so must not begin to stand by.
    static ENGAGED: Cell<bool> = const { Cell::new(false) };
}

/// Runs the numbered tasks in the present pool, in order and at most `lanes` at a time. The first
/// failure keeps the rest from starting.
pub fn fork(count: usize, lanes: usize, task: &(dyn Fn(usize) -> Result<()> + Sync)) -> Result<()> {
    let (next, running, outcome) = (AtomicUsize::new(0), AtomicUsize::new(0), Mutex::new(Ok(())));
    let lane = || {
        running.fetch_add(1, Relaxed);
        let take = || Some(next.fetch_add(1, Relaxed)).filter(|&index| index < count);
        if let Err(error) = std::iter::from_fn(take).try_for_each(task) {
            next.store(count, Relaxed);
            *lock(&outcome) = Err(error);
        }
        running.fetch_sub(1, Relaxed);
    };
    let helper = |_: &rayon::Scope| {
        if !engaged(lane) {
            // As a job of its own, which this fork's end does not wait for.
            rayon::spawn(stand_by);
        }
    };
    engaged(|| {
        rayon::in_place_scope(|scope| {
            (1..lanes.min(count).min(rayon::current_num_threads()))
                .for_each(|_| scope.spawn(helper));
            lane();
            look_for_work(|| running.load(Relaxed) > 0);
        });
    });
    std::mem::replace(&mut *lock(&outcome), Ok(()))
}

/// Runs `step` with this worker marked as engaged. Returns whether it already was.
fn engaged(step: impl FnOnce()) -> bool {
    let was_engaged = ENGAGED.replace(true);
    step();
    ENGAGED.set(was_engaged);
    was_engaged
}

fn stand_by() {
    if !ENGAGED.get() {
        engaged(|| look_for_work(|| true));
    }
}

/// Runs other jobs while `is_wanted`, until there has been none for the time of a standby.
fn look_for_work(is_wanted: impl Fn() -> bool) {
    let mut last_job = Instant::now();
    while is_wanted() && last_job.elapsed() < STANDBY {
        match rayon::yield_now() {
            Some(Yield::Executed) => last_job = Instant::now(),
            // On a crowded machine, another process gets the core.
            _ => std::thread::yield_now(),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::Error;

    fn in_pool(job: impl FnOnce() + Send) {
        rayon::ThreadPoolBuilder::new().num_threads(5).build().unwrap().install(job);
    }

    #[test]
    fn nested_forks_run_each_task_once_and_keep_to_their_lanes() {
        let counts: [AtomicUsize; 400] = std::array::from_fn(|_| AtomicUsize::new(0));
        let running = AtomicUsize::new(0);
        let outer = |tens: usize| {
            assert!(running.fetch_add(1, Relaxed) < 3);
            fork(10, usize::MAX, &|units| {
                counts[10 * tens + units].fetch_add(1, Relaxed);
                Ok(())
            })?;
            running.fetch_sub(1, Relaxed);
            Ok(())
        };
        in_pool(|| fork(40, 3, &outer).unwrap());
        assert!(counts.iter().all(|count| count.load(Relaxed) == 1));
    }

    #[test]
    fn a_failure_reaches_the_caller() {
        let task = |index| if index == 7 { Err(Error::Overflow) } else { Ok(()) };
        in_pool(|| assert!(matches!(fork(100, usize::MAX, &task), Err(Error::Overflow))));
    }
}
