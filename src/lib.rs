//! Support vector machines whose optimum is certified in float64.
//!
//! ```
//! use margrave::svm::{Formulation, Loss, Options, Predictor, Run, Targets, TrainingSet, fit};
//! use margrave::{Context, Kernel, Matrix};
//!
//! let x = Matrix::dense(&[0.0, 0.0, 1.0, 1.0, 0.0, 1.0, 1.0, 0.0], 4, 2)?;
//! let labels = [0, 0, 1, 1];
//! let targets = Targets::Classes { labels: &labels, count: 2 };
//! let data = TrainingSet { x: &x, kernel: Kernel::Rbf { gamma: 1.0 }, targets };
//! let formulation = Formulation::Classifier { c: 10.0, loss: Loss::Linear };
//! let run = Run { formulation, weights: &[1.0; 4] };
//!
//! // This context is serial; `margrave::runtime::run` gives one with threads.
//! let context = Context::default();
//! let model = &fit(&context, &data, &[run], &Options::default())?[0];
//! let mut predicted = [0; 4];
//! Predictor::of(model, &data)?.classes(&context, &x, &mut predicted)?;
//! assert_eq!(predicted, labels);
//! # Ok::<(), margrave::Error>(())
//! ```
//!
//! Modules depend in one direction: `python → svm → solver → kernel → data`.

pub mod data;
mod error;
pub mod kernel;
mod memory;
pub mod projections;
#[cfg(feature = "python")]
mod python;
pub mod runtime;
mod simd;
pub mod solver;
pub mod svm;

pub use data::Matrix;
pub use error::{Error, Result};
pub use kernel::Kernel;
pub use runtime::Context;
pub use simd::{Real, simd_level};
