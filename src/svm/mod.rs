//! The estimators' mathematics: each poses programs for the solvers, and reads a model off them.
//!
//! [`fit`] trains the kernel machines, one class against one. [`fit_linear`] trains the linear
//! ones, one class against the rest or all at once.

#[cfg(feature = "python")]
mod analysis;
mod assembly;
mod calibration;
mod early_stop;
mod formulation;
mod input;
mod linear_machine;
mod linear_training;
mod machine;
mod pair;
mod schedule;
mod solving;
mod training;

#[cfg(feature = "python")]
pub use analysis::{enclosing_radius_squared, solve_dual};
pub use assembly::{Fit, Outcome};
pub use formulation::{Formulation, Loss};
pub use input::{MOST_CLASSES, Run, Targets};
pub use linear_training::{
    LinearCheckpoint, LinearFit, LinearOptions, LinearSpec, fit_linear, linear_fit_work,
};
pub use training::{Checkpoint, EarlierModel, Options, fit, fit_work};
