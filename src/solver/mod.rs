//! One quadratic program, one outer loop, and interchangeable solvers for its blocks.
//!
//! Nothing here knows of labels, losses, storage or Python. [`Problem`] states the program.

#[path = "../qp/block/active_set.rs"]
mod active_set;
mod band;
#[path = "../qp/block/mod.rs"]
mod block;
#[path = "../qp/certificate.rs"]
mod certificate;
#[path = "../qp/block/cholesky.rs"]
mod cholesky;
#[path = "subsample.rs"]
mod coarse_start;
#[path = "../qp/block/conjugate_gradient.rs"]
mod conjugate_gradient;
#[path = "../qp/convergence.rs"]
mod convergence;
#[path = "../linear/coordinate_descent.rs"]
mod coordinate_descent;
#[path = "../qp/rounds.rs"]
mod descent;
mod driver;
#[path = "../qp/iterate.rs"]
mod iterate;
#[path = "../qp/meter.rs"]
mod meter;
#[path = "../qp/neighbourhood.rs"]
mod neighbourhood;
#[path = "../plan/pace.rs"]
mod pace;
#[path = "../linear/newton.rs"]
mod primal_newton;
#[path = "../qp/problem.rs"]
mod problem;
#[path = "../qp/block/projected_gradient.rs"]
mod projected_gradient;
#[path = "../qp/projection.rs"]
pub mod projection;
#[path = "../qp/root.rs"]
mod root;
#[path = "../plan/settings.rs"]
mod settings;
#[path = "../scores/shrinking.rs"]
mod shrinking;
#[path = "../qp/block/smo.rs"]
mod smo;
#[path = "../qp/working_set.rs"]
mod working_set;

pub use certificate::Level;
pub use driver::{Solution, Solver, Workspace};
pub use meter::Record;
pub use primal_newton::Hyperplane;
pub use problem::{Problem, Variable};
pub use settings::{Method, Settings, Status};
