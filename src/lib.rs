//! Support vector machines whose optimum is certified in float64.
//!
//! ```
//! use margrave::{Matrix, Svc};
//!
//! let x = Matrix::dense(&[0.0, 0.0, 1.0, 1.0, 0.0, 1.0, 1.0, 0.0], 4, 2)?;
//! let y = ["same", "same", "odd", "odd"];
//! assert_eq!(Svc::new().c(10.0).fit(&x, &y)?.predict(&x)?, y);
//! # Ok::<(), margrave::Error>(())
//! ```
//!
//! [`Svc`], [`Svr`], [`OneClassSvm`], [`LinearSvc`] and [`LinearSvr`] each fit a [`Model`], which
//! needs nothing from the training data. With the feature `serde` it can be serialised.

// Warm starts, searches and the report of a plan are reached only from Python, and a build with
// that feature still finds dead code.
#![cfg_attr(not(feature = "python"), allow(dead_code, unused_imports))]

// Each group uses only the groups above it. `docs/architecture.md` says what each module is for.
mod error;
mod memory;
pub mod runtime;
mod simd;

mod data;

mod dense;

mod kernel;

mod plan;

mod scores;

mod qp;

mod linear;
mod model;

mod solver;

pub mod projections;
mod svm;

mod estimators;
#[cfg(feature = "python")]
mod python;
#[cfg(test)]
mod testing;

pub use data::Matrix;
pub use error::{Error, Result};
pub use estimators::{
    Classes, LinearSvc, LinearSvr, Model, Novelty, OneClassSvm, Svc, Svr, Values,
};
pub use kernel::{Kernel, kernel_matrix};
pub use linear::{Intercept, Penalty};
pub use plan::{Method, Status};
pub use runtime::{Context, Threads};
pub use simd::{Real, simd_level};
pub use svm::{Loss, Outcome};
