//! Kernel values: blocks of them, and their products with a vector, each with an error bound.
//!
//! [`Gram`] is all that a solver sees. Dense, sparse and precomputed data differ only below it.
//! Nothing here decides how a problem is solved: the precision, and what is kept, are arguments.

mod cells;
mod columns;
mod evaluator;
mod features;
mod function;
mod gram;
mod matrix;
mod precomputed;
mod rounding;
mod square;
mod symmetry;
mod tile;

#[cfg(feature = "python")]
pub use columns::FUNCTION_COST;
pub use columns::{Columns, entry_cost};
pub use evaluator::Evaluator;
pub use features::{Features, sum_parts};
pub use function::Kernel;
pub use gram::Gram;
pub use matrix::kernel_matrix;
pub use precomputed::Precomputed;
pub use rounding::{Estimate, FLOORS, Precision, Weights};
pub use symmetry::{MIRRORED_ROWS, Strided, by_halves};
