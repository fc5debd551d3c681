//! What a caller may choose about a solve, and how one can end.

use std::time::Instant;

/// The solver for each block.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Method {
    /// Whatever is fastest, with a start from the primal where the kernel is linear.
    #[default]
    Auto,
    /// Sequential minimal optimisation.
    Smo,
    /// Projected gradient with momentum, restarts and an adaptive step.
    ProjectedGradient,
    /// Projected gradient with the fixed step 1/`lipschitz`, and nothing else.
    PlainGradient {
        /// The spectral norm of K + D, or a bound on it.
        lipschitz: f64,
    },
}

/// Choices that hold for a whole solve.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Settings {
    /// The solver for each block.
    pub method: Method,
    /// The largest gap that counts as optimal.
    pub tol: f64,
    /// The most block-solver steps for one problem.
    pub max_steps: Option<u64>,
    /// When to stop improving.
    pub deadline: Option<Instant>,
    /// The variables in a block. By default it follows the number of free variables.
    pub block_size: Option<usize>,
    /// Whether settled rows are set aside.
    pub shrinking: bool,
    /// The room for kept kernel columns.
    pub cache_bytes: usize,
    /// Whether a problem of one block is solved to float64's full precision.
    pub polish: bool,
    /// Whether the gap is confirmed in float64. Only a solve that merely guides another goes
    /// without.
    pub certify: bool,
    /// Whether the objective and the violation are recorded along the way.
    pub history: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            method: Method::Auto,
            tol: 1e-3,
            max_steps: None,
            deadline: None,
            block_size: None,
            shrinking: true,
            cache_bytes: 200 << 20,
            polish: false,
            certify: true,
            history: false,
        }
    }
}

/// How a solve ended. Each ending leaves a feasible point.
#[derive(Debug, Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
pub enum Status {
    /// The gap is at most `tol` on all rows, rounding errors included.
    Converged,
    /// `max_steps` came first.
    OutOfSteps,
    /// The deadline came first.
    OutOfTime,
    /// float64 cannot reach `tol`, or cannot show that it has.
    Stalled,
}
