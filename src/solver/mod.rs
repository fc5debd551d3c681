//! One quadratic program, one outer loop, and interchangeable solvers for its blocks.
//!
//! Nothing here knows of labels, losses, storage or Python. [`Problem`] states the program.

mod active_set;
mod band;
mod block;
mod certificate;
mod cholesky;
mod coarse_start;
mod conjugate_gradient;
mod convergence;
mod coordinate_descent;
mod descent;
mod driver;
mod iterate;
mod meter;
mod neighbourhood;
mod pace;
mod primal_newton;
mod problem;
mod projected_gradient;
pub mod projection;
mod root;
mod settings;
mod shrinking;
mod smo;
mod working_set;

pub use certificate::Level;
pub use driver::{Solution, Solver, Workspace};
pub use meter::Record;
pub use primal_newton::Hyperplane;
pub use problem::{Problem, Variable};
pub use settings::{Method, Settings, Status};
