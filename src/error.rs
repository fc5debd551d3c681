//! The one error type. Not converging is a [`Status`](crate::Status), never an error.

/// Why a call produced no result.
#[derive(Debug, Clone, PartialEq, thiserror::Error)]
pub enum Error {
    /// An argument breaks a stated condition; the text names it.
    #[error("{0}")]
    Invalid(String),
    /// The input holds a value that is not a finite number.
    #[error("Input X contains NaN or infinity; remove or impute those values")]
    NotFinite,
    /// Kernel values, or sums of them, leave float64's range.
    #[error(
        "The dual coefficients or intercepts are not finite, because the fit overflows float64; \
         standardise the features, or lower C or a kernel's gamma or degree"
    )]
    Overflow,
    /// The hard-margin problem has no solution.
    #[error("the classes are not separable with this kernel; use a finite C")]
    NotSeparable,
    /// The dual objective falls without end.
    #[error(
        "the dual is unbounded: the {0} kernel is not positive semidefinite on these data, or the \
         classes are not separable with it; use a finite C with the default loss, or another kernel"
    )]
    Unbounded(&'static str),
    /// An allocation failed.
    #[error("could not allocate {} MB; lower cache_size or use fewer rows", .0.div_ceil(1 << 20))]
    OutOfMemory(usize),
    /// The operating system refused to start the worker threads.
    #[error("could not start worker threads ({0}); free some memory or lower n_jobs")]
    NoThreads(String),
    /// The caller's watcher asked to stop.
    #[error("interrupted")]
    Interrupted,
    /// A deadline cut a step short. A fit turns this into [`Status::OutOfTime`](crate::Status).
    #[error("out of time")]
    OutOfTime,
}

/// The result of any fallible call in this crate.
pub type Result<T> = std::result::Result<T, Error>;

/// Returns [`Error::Invalid`] with a formatted message unless the condition holds.
macro_rules! require {
    ($condition:expr, $($message:tt)+) => {
        let holds: bool = $condition;
        if !holds {
            return Err($crate::Error::Invalid(format!($($message)+)));
        }
    };
}
pub(crate) use require;
