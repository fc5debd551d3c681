//! A kernel matrix that the caller computed.

use super::gram::Product;
use super::rounding::weighted_sum;
use super::{Estimate, Precision, Strided};
use crate::data::{Matrix, gather};
use crate::error::require;
use crate::runtime::Context;
use crate::simd::Real;
use crate::{Error, Result};

/// Rows whose pairs are compared for symmetry.
const SAMPLE_ROWS: usize = 128;
/// A larger difference between K and Kᵀ, relative to the largest entry, is no rounding error.
const ASYMMETRY: f64 = 1e-4;
/// The cost of picking an entry from its row, which misses the CPU's caches, in multiply-adds.
const GATHER_COST: usize = 64;
/// Rows in one task of a product by columns. Longer runs stream better; shorter ones spread better.
const LEAST_TASK_ROWS: usize = 512;
const MOST_TASK_ROWS: usize = 4096;
/// Lines of the matrix that such a product reads side by side, to keep more reads in flight.
const LINES: usize = 8;

pub struct Precomputed<'a> {
    values: &'a [f64],
    width: usize,
    /// The row and column of the matrix at each index.
    pub(super) rows: Vec<u32>,
    pub(super) least_precision: Precision,
}

impl<'a> Precomputed<'a> {
    /// The part of `kernel` over the given rows.
    pub fn new(context: &Context, kernel: &'a Matrix, rows: Vec<u32>) -> Result<Self> {
        let (height, width) = (kernel.rows(), kernel.columns());
        require!(!kernel.is_sparse(), "Sparse precomputed kernels are not supported.");
        kernel.check_finite(context)?;
        require!(
            height == width,
            "Precomputed matrix must be a square matrix. Input is a {height}x{width} matrix."
        );
        let not_double = || Error::Invalid("a precomputed kernel must be in float64".into());
        let values = kernel.dense_values().ok_or_else(not_double)?;

        let entry = |i: &u32, j: &u32| values[*i as usize * width + *j as usize];
        let sample = rows.iter().step_by(rows.len().div_ceil(SAMPLE_ROWS).max(1));
        let (mut largest, mut asymmetry) = (0.0f64, 0.0f64);
        for (i, j) in sample.clone().flat_map(|i| sample.clone().map(move |j| (i, j))) {
            largest = largest.max(entry(i, j).abs());
            asymmetry = asymmetry.max((entry(i, j) - entry(j, i)).abs());
        }
        require!(
            asymmetry <= ASYMMETRY * largest,
            "the kernel matrix is not symmetric: K[i, j] and K[j, i] differ by up to \
             {asymmetry:.3e}; use (K + K.T) / 2"
        );
        // The sample may have missed the largest entry, so it must be well within float32's range.
        let least_precision = Precision::holding(largest.powf(1.5));
        Ok(Self { values, width, rows, least_precision })
    }

    fn line(&self, index: u32) -> &'a [f64] {
        &self.values[self.rows[index as usize] as usize * self.width..][..self.width]
    }

    pub(super) fn entry(&self, row: u32, column: u32) -> f64 {
        self.line(row)[self.rows[column as usize] as usize]
    }

    pub(super) fn block<T: Real>(
        &self,
        context: &Context,
        rows: &[u32],
        columns: &[u32],
        out: Strided<T>,
    ) -> Result<()> {
        let tasks = rows.iter().zip(out.values.chunks_mut(out.stride));
        let columns = gather(&self.rows, columns);
        context.for_each(tasks, GATHER_COST * rows.len() * columns.len(), |(&row, out)| {
            let line = self.line(row);
            out.iter_mut().zip(&columns).for_each(|(out, &j)| *out = T::from_f64(line[j as usize]));
            Ok(())
        })
    }

    pub(super) fn product(
        &self,
        context: &Context,
        product: Product,
        out: &mut [Estimate],
    ) -> Result<()> {
        let Product { precision, rows, columns, weights } = product;
        if precision == Precision::Single {
            return self.product_by_columns(context, product, out);
        }
        let (work, columns) =
            (GATHER_COST * rows.len() * columns.len(), gather(&self.rows, columns));
        context.for_each(rows.chunks(16).zip(out.chunks_mut(16)), work, |(rows, out)| {
            for (&row, out) in rows.iter().zip(out) {
                *out = weighted_sum(precision, &gather(self.line(row), &columns), weights);
            }
            Ok(())
        })
    }

    /// A product that reads each column as a row, which is contiguous.
    ///
    /// That relies on a symmetry which was only sampled, so the result has no error bound, and the
    /// certificate recomputes every row.
    fn product_by_columns(
        &self,
        context: &Context,
        Product { rows, columns, weights, .. }: Product,
        out: &mut [Estimate],
    ) -> Result<()> {
        let share = rows.len().div_ceil(2 * context.threads());
        let height = share.clamp(LEAST_TASK_ROWS, MOST_TASK_ROWS);
        let tasks = rows.chunks(height).zip(out.chunks_mut(height));
        context.for_each(tasks, GATHER_COST * rows.len() * columns.len(), |(rows, out)| {
            let (rows, mut sums) = (gather(&self.rows, rows), vec![0.0; rows.len()]);
            let (columns, weights) = (columns.as_chunks::<LINES>(), weights.as_chunks::<LINES>());
            for (columns, weights) in columns.0.iter().zip(weights.0) {
                add_lines(&mut sums, &rows, columns.map(|column| self.line(column)), weights);
            }
            for (&column, &weight) in columns.1.iter().zip(weights.1) {
                add_lines(&mut sums, &rows, [self.line(column)], &[weight]);
            }
            for (out, value) in out.iter_mut().zip(sums) {
                *out = Estimate { value, error: f64::INFINITY };
            }
            Ok(())
        })
    }
}

fn add_lines<const N: usize>(
    sums: &mut [f64],
    places: &[u32],
    lines: [&[f64]; N],
    weights: &[f64; N],
) {
    let lines = lines.map(|line| &line[..lines[0].len()]);
    for (sum, &place) in sums.iter_mut().zip(places) {
        let terms = lines.iter().zip(weights).map(|(line, weight)| weight * line[place as usize]);
        *sum += terms.sum::<f64>();
    }
}
