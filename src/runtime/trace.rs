//! A record of when parallel tasks begin and end, from which `benches/replay.py` projects a job's
//! time on more cores than the machine has.
//!
//! While a thread records, its jobs cut their work for a chosen number of threads, and run it all
//! on that one thread.

use std::cell::RefCell;
use std::time::Instant;

use crate::Result;

/// Seconds since the recording began, and what happened then. A positive number opens a fork that
/// may run so many tasks at a time.
pub type Event = (f64, i64);
const TASK_BEGINS: i64 = 0;
const TASK_ENDS: i64 = -1;
const JOIN: i64 = -2;

struct Trace {
    threads: usize,
    start: Instant,
    events: Vec<Event>,
}

thread_local! {
    static TRACE: RefCell<Option<Trace>> = const { RefCell::new(None) };
}

/// Returns what this thread has recorded, and with `threads` begins a new recording.
pub fn restart(threads: Option<usize>) -> Vec<Event> {
    let trace = threads.map(|threads| Trace { threads, start: Instant::now(), events: Vec::new() });
    TRACE.replace(trace).map_or_else(Vec::new, |trace| trace.events)
}

/// The mean seconds that a fork of two tasks and its join add to the tasks' own time, with serial
/// work before each as in a solve.
#[cfg(feature = "python")]
pub fn fork_seconds(context: &super::Context) -> Result<f64> {
    const TRIALS: u32 = 2000;
    const STEP: std::time::Duration = std::time::Duration::from_micros(100);
    let work = |_| {
        let start = Instant::now();
        while start.elapsed() < STEP {}
        Ok(())
    };
    let start = Instant::now();
    for _ in 0..TRIALS {
        work(0)?;
        context.for_each(0..2, usize::MAX, work)?;
    }
    Ok((start.elapsed() / TRIALS).saturating_sub(2 * STEP).as_secs_f64())
}

/// The threads for which this thread is recording, if it is.
pub(super) fn threads() -> Option<usize> {
    TRACE.with_borrow(|trace| trace.as_ref().map(|trace| trace.threads.max(1)))
}

/// Runs a fork's tasks one after another.
pub(super) fn fork(count: usize, lanes: usize, task: &dyn Fn(usize) -> Result<()>) -> Result<()> {
    note(lanes.min(count).max(1) as i64);
    for index in 0..count {
        note(TASK_BEGINS);
        task(index)?;
        note(TASK_ENDS);
    }
    note(JOIN);
    Ok(())
}

fn note(what: i64) {
    TRACE.with_borrow_mut(|trace| {
        if let Some(Trace { start, events, .. }) = trace {
            events.push((start.elapsed().as_secs_f64(), what));
        }
    });
}
