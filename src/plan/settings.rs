//! What a caller may choose about a solve, and how one can end.

use std::time::Duration;

/// The solver for each block.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
pub enum Method {
    /// Whatever is fastest. With a linear kernel, methods that keep w come first.
    #[default]
    Auto,
    /// Sequential minimal optimisation.
    Smo,
    /// Projected gradient with momentum, restarts and an adaptive step.
    ProjectedGradient,
    /// Projected gradient with the fixed step 1/`lipschitz`, and nothing else.
    PlainGradient {
        /// The spectral norm of the problem's matrix, or a bound on it.
        lipschitz: f64,
    },
}

/// Choices that hold for a whole fit.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Settings {
    pub method: Method,
    /// The largest gap that counts as optimal.
    pub tol: f64,
    /// The most steps for one problem.
    pub max_steps: Option<u64>,
    /// The time for all problems.
    pub max_time: Option<Duration>,
    /// The variables in a block. By default the plan chooses.
    pub block_size: Option<usize>,
    /// Whether rows that rest on a bound are taken out of the active set.
    pub shrinking: bool,
    /// The room for kept kernel columns.
    pub cache_bytes: usize,
    /// Whether the objective and the violation are recorded along the way.
    pub history: bool,
}

impl Default for Settings {
    fn default() -> Self {
        Self {
            method: Method::Auto,
            tol: 1e-3,
            max_steps: None,
            max_time: None,
            block_size: None,
            shrinking: true,
            cache_bytes: 200 << 20,
            history: false,
        }
    }
}

impl Settings {
    pub fn goal(&self) -> Goal {
        Goal { tol: self.tol, max_steps: self.max_steps.unwrap_or(u64::MAX), certify: true }
    }
}

/// What one solve is asked for. Its deadline is the context's.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Goal {
    pub tol: f64,
    pub max_steps: u64,
    /// Whether the gap is confirmed in float64. A solve that only guides another goes without.
    pub certify: bool,
}

impl Goal {
    /// The goal of a solve that only guides one with this goal.
    pub fn as_guide(self) -> Self {
        let tol = if self.certify { super::tuning::GUIDE_TOLS * self.tol } else { self.tol };
        Self { tol, certify: false, ..self }
    }

    /// The same goal with the steps that remain after so many.
    pub fn after(self, steps: u64) -> Self {
        Self { max_steps: self.max_steps.saturating_sub(steps), ..self }
    }
}

/// How a solve ended.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, PartialOrd, Ord)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub enum Status {
    /// The KKT violation is at most `tol` on all rows, rounding errors included.
    #[default]
    Converged,
    /// The limit on steps came first.
    OutOfSteps,
    /// The limit on time came first.
    OutOfTime,
    /// float64 cannot reach `tol`, or cannot show that it has.
    Stalled,
}

impl Status {
    /// Whether a limit stopped the solve, so that more steps or time would take it further.
    pub fn is_early(self) -> bool {
        matches!(self, Self::OutOfSteps | Self::OutOfTime)
    }
}
