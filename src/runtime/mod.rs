//! Threads, interruption and progress: how a job runs, apart from what it computes.
//!
//! Work is cut into pieces whose results never depend on the thread count.

mod context;
mod pool;
mod standby;
pub(crate) mod trace;

pub use context::{Context, Progress, Watcher};
pub(crate) use context::{in_time, lock};
pub use pool::{Threads, default_threads, run, set_thread_limit};
