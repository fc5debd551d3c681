//! Kernel values: blocks of them, and their products with a vector, each with an error bound.
//!
//! [`Gram`] is all that a solver sees. Dense, sparse and precomputed data differ only below it.

#[path = "../scores/cache.rs"]
mod cache;
mod cells;
mod columns;
mod function;
mod gram;
mod linear;
mod matrix;
mod precomputed;
mod rounding;
mod square;
mod symmetry;
mod tile;

pub(crate) use cache::ColumnCache;
pub(crate) use columns::Columns;
pub use function::Kernel;
pub use gram::{Gram, Purpose};
pub(crate) use linear::Features;
pub use matrix::kernel_matrix;
pub(crate) use rounding::Weights;
pub use rounding::{Estimate, Precision};
