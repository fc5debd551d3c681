//! One quadratic program, one outer loop, and interchangeable solvers for its blocks.
//!
//! [`Problem`] states the program. [`converge`] is the outer loop: it runs [`Rounds`], each of
//! which solves a [`block`] of the variables, until a [`Certificate`] proves the result. Nothing
//! here knows of labels, losses, storage or Python.

pub mod block;
mod certificate;
mod convergence;
mod decomposition;
mod iterate;
mod neighbourhood;
mod problem;
pub mod projection;
pub mod root;
mod rounds;
mod selection;
mod working_set;

pub use block::Record;
pub use certificate::Certificate;
pub use convergence::{converge, measure};
pub use iterate::{Extremes, Iterate};
pub use problem::{MOST_GROUPS, Problem, Variable};
pub use rounds::Rounds;
