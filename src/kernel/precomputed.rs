//! What is particular to a kernel matrix that the caller computed.

use super::{Estimate, Precision};
use crate::Result;
use crate::data::{Matrix, gather};
use crate::error::require;
use crate::runtime::Context;

/// Rows whose pairs are compared for symmetry.
const SAMPLE_ROWS: usize = 128;
/// A larger difference between K and Kᵀ, relative to the largest entry, is no rounding error.
const ASYMMETRY: f64 = 1e-4;
/// Rows in one task of a product.
const TASK_ROWS: usize = 2048;

/// Checks the matrix, and returns the fastest precision that suits it.
pub fn check(kernel: &Matrix, rows: &[u32]) -> Result<Precision> {
    let (height, width) = (kernel.rows(), kernel.columns());
    require!(kernel.dense_values().is_some(), "Sparse precomputed kernels are not supported.");
    require!(
        height == width,
        "Precomputed matrix must be a square matrix. Input is a {height}x{width} matrix."
    );
    let entry = |i: &u32, j: &u32| kernel.line(*i as usize).values()[*j as usize];
    let sample = rows.iter().step_by(rows.len().div_ceil(SAMPLE_ROWS).max(1));
    let (mut largest, mut asymmetry) = (0.0f64, 0.0f64);
    for (i, j) in sample.clone().flat_map(|i| sample.clone().map(move |j| (i, j))) {
        largest = largest.max(entry(i, j).abs());
        asymmetry = asymmetry.max((entry(i, j) - entry(j, i)).abs());
    }
    require!(
        asymmetry <= ASYMMETRY * largest,
        "the kernel matrix is not symmetric: K[i, j] and K[j, i] differ by up to {asymmetry:.3e}; \
         use (K + K.T) / 2"
    );
    Ok(if (1e-12..1e12).contains(&largest) { Precision::Single } else { Precision::Double })
}

/// A product that reads each column as a row, which is contiguous.
///
/// It leans on a symmetry that was only sampled, so it claims no bound, and the certificate
/// recomputes every row.
pub fn product(
    context: &Context,
    (kernel, chosen): (&Matrix, &[u32]),
    (rows, columns): (&[u32], &[u32]),
    weights: &[f64],
    out: &mut [Estimate],
) -> Result<()> {
    let tasks = rows.chunks(TASK_ROWS).zip(out.chunks_mut(TASK_ROWS));
    context.for_each(tasks, 64 * rows.len() * columns.len(), |(rows, out)| {
        let rows = gather(chosen, rows);
        let mut sums = vec![0.0; rows.len()];
        for (&column, weight) in columns.iter().zip(weights) {
            let entries = kernel.line(chosen[column as usize] as usize).values();
            for (sum, &row) in sums.iter_mut().zip(&rows) {
                *sum += weight * entries[row as usize];
            }
        }
        for (out, value) in out.iter_mut().zip(sums) {
            *out = Estimate { value, error: f64::INFINITY };
        }
        Ok(())
    })
}
