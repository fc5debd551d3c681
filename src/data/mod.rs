//! The caller's data, and the forms in which kernels read it.
//!
//! A [`Matrix`] is validated input. A [`Layout`], chosen from its values and never from its
//! container, turns it into [`Rows`], and rows are packed into [`Panels`] for the SIMD tile.

mod layout;
mod line;
mod matrix;
mod order;
mod panels;
mod rows;
mod statistics;
mod store;

pub use layout::Layout;
pub use line::Line;
#[cfg(feature = "python")]
pub use matrix::{MOST_FEATURES, MOST_ROWS};
pub use matrix::{Matrix, SparseRows, ranges};
pub use order::{scattered, scramble, shuffle};
pub use panels::{Panel, Panels};
pub use rows::{Row, Rows, Size};
pub use statistics::scale_gamma;
pub use store::{PreparedRows, Storage, Store};

/// The indices 0, 1, …, `count` − 1.
pub fn indices(count: usize) -> Vec<u32> {
    (0..count as u32).collect()
}

/// The values at the given indices.
pub fn gather<T: Copy>(values: &[T], indices: &[u32]) -> Vec<T> {
    indices.iter().map(|&index| values[index as usize]).collect()
}

/// The nonzeros of a vector.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Nonzeros {
    pub indices: Vec<u32>,
    pub values: Vec<f64>,
}

impl Nonzeros {
    pub fn of(vector: &[f64]) -> Self {
        (0..).zip(vector.iter().copied()).collect()
    }

    pub fn len(&self) -> usize {
        self.indices.len()
    }

    pub fn is_empty(&self) -> bool {
        self.indices.is_empty()
    }

    pub fn iter(&self) -> impl Iterator<Item = (u32, f64)> + Clone {
        self.indices.iter().copied().zip(self.values.iter().copied())
    }

    /// The same values, with each index i replaced by `names[i]`.
    pub fn renamed(mut self, names: &[u32]) -> Self {
        self.indices.iter_mut().for_each(|index| *index = names[*index as usize]);
        self
    }

    pub fn to_dense(&self, len: usize) -> Vec<f64> {
        let mut vector = vec![0.0; len];
        self.iter().for_each(|(index, value)| vector[index as usize] = value);
        vector
    }
}

impl FromIterator<(u32, f64)> for Nonzeros {
    fn from_iter<I: IntoIterator<Item = (u32, f64)>>(entries: I) -> Self {
        let (indices, values) = entries.into_iter().filter(|entry| entry.1 != 0.0).unzip();
        Self { indices, values }
    }
}
