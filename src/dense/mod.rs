//! Dense symmetric matrices: Gram products and Cholesky factors, on faer's routines.
//!
//! faer runs serially on strips that are cut here. The strips depend on the size alone, so results
//! have the same bits on any number of threads, and an interrupt is seen between two of them.

mod cholesky;

pub use cholesky::{Cholesky, Panel};
use faer::linalg::matmul::matmul;
use faer::{Accum, MatMut, MatRef, Par};

use crate::Result;
use crate::data::ranges;
use crate::runtime::Context;

/// The rows in a strip of a factor, and the columns in one of a Gram product. Fewer make more
/// tasks, and read memory more often for the same arithmetic.
const STRIP: usize = 96;

/// A symmetric matrix, of which the entries on and below the diagonal are held, column by column.
pub struct Symmetric {
    size: usize,
    values: Vec<f64>,
}

impl Symmetric {
    /// From values that hold entry (i, j), with i ≥ j, at `j * size + i`.
    pub fn from_lower(values: Vec<f64>, size: usize) -> Self {
        assert_eq!(values.len(), size * size);
        Self { size, values }
    }

    #[inline(always)]
    pub fn entry(&self, i: usize, j: usize) -> f64 {
        self.values[i.min(j) * self.size + i.max(j)]
    }

    #[inline(always)]
    pub fn entry_mut(&mut self, i: usize, j: usize) -> &mut f64 {
        &mut self.values[i.min(j) * self.size + i.max(j)]
    }

    /// Factors a matrix whose diagonal is positive.
    pub fn factor(self, context: &Context) -> Result<Cholesky> {
        let diagonal: Vec<f64> = (0..self.size).map(|i| self.entry(i, i)).collect();
        Cholesky::new(context, &diagonal, &|j, rows, out| {
            out.copy_from_slice(&self.values[j * self.size..][rows]);
        })
    }
}

/// Adds aaᵀ to the `lower` half of a matrix for each vector a, of which `vectors` holds one after
/// another.
pub fn add_outer_products(
    context: &Context,
    lower: &mut [f64],
    size: usize,
    vectors: &[f64],
) -> Result<()> {
    if vectors.is_empty() {
        return Ok(());
    }
    let factor = MatRef::from_column_major_slice(vectors, size, vectors.len() / size);
    let strips = ranges(size, STRIP).zip(lower.chunks_mut(STRIP * size));
    context.for_each(strips, size * size * factor.ncols(), |(columns, strip)| {
        let (first, strip) =
            (columns.start, MatMut::from_column_major_slice_mut(strip, size, columns.len()));
        let (left, right) = (factor.get(first.., ..), factor.get(columns, ..).transpose());
        matmul(strip.get_mut(first.., ..), Accum::Add, left, right, 1.0, Par::Seq);
        Ok(())
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_factor_of_several_strips_solves_a_badly_scaled_system() -> Result<()> {
        let (context, size) = (Context::default(), 2 * STRIP + 9);
        let scale = |i: usize| 10f64.powi(i as i32 % 9);
        let entry = |k: usize| scale(k % size) * ((k * k) as f64).sin();
        let (mut lower, vectors) =
            (vec![0.0; size * size], Vec::from_iter((0..3 * size * size).map(entry)));
        add_outer_products(&context, &mut lower, size, &vectors)?;
        let matrix = Symmetric::from_lower(lower, size);
        let row_sum = |i| (0..size).map(|j| matrix.entry(i, j) / scale(j)).sum();
        let mut b: Vec<f64> = (0..size).map(row_sum).collect();
        matrix.factor(&context)?.solve(&context, &mut b)?;
        assert!((0..size).all(|i| (b[i] * scale(i) - 1.0).abs() < 1e-9));
        Ok(())
    }
}
