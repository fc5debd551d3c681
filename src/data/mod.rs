//! The caller's data, and the forms in which kernels read it.
//!
//! A [`Matrix`] is validated input. A `Layout`, chosen from its values and never from its
//! container, turns it into `Rows`, and rows are packed into `Panels` for the SIMD tile.

mod layout;
mod matrix;
mod panels;
mod rows;
mod statistics;

pub(crate) use layout::Layout;
pub(crate) use matrix::Line;
#[cfg(feature = "python")]
pub(crate) use matrix::MOST_FEATURES;
pub use matrix::{Matrix, SparseRows};
pub(crate) use panels::{Panel, Panels};
pub(crate) use rows::{Row, RowStore, Rows, Size};
pub use statistics::weighted_variance;

/// The indices 0, 1, …, `count` − 1.
pub(crate) fn indices(count: usize) -> Vec<u32> {
    (0..count as u32).collect()
}

/// The values at the given indices.
pub(crate) fn gather<T: Copy>(values: &[T], indices: &[u32]) -> Vec<T> {
    indices.iter().map(|&index| values[index as usize]).collect()
}
