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
/// Rows in one task of a product. Longer runs stream better; shorter ones spread better.
const LEAST_TASK_ROWS: usize = 512;
const MOST_TASK_ROWS: usize = 4096;
/// Lines of the matrix that a product reads side by side.
const LINES: usize = 8;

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
    let line = |column: u32| kernel.line(chosen[column as usize] as usize).values();
    let height = rows.len().div_ceil(2 * context.threads()).clamp(LEAST_TASK_ROWS, MOST_TASK_ROWS);
    let tasks = rows.chunks(height).zip(out.chunks_mut(height));
    context.for_each(tasks, 64 * rows.len() * columns.len(), |(rows, out)| {
        let rows = gather(chosen, rows);
        let mut sums = vec![0.0; rows.len()];
        // Several lines at a time keep more reads from memory in flight.
        let ((columns, last), weights) =
            (columns.as_chunks::<LINES>(), weights.as_chunks::<LINES>());
        for (columns, weights) in columns.iter().zip(weights.0) {
            add_lines(&mut sums, &rows, columns.map(line), weights);
        }
        for (&column, &weight) in last.iter().zip(weights.1) {
            add_lines(&mut sums, &rows, [line(column)], &[weight]);
        }
        for (out, value) in out.iter_mut().zip(sums) {
            *out = Estimate { value, error: f64::INFINITY };
        }
        Ok(())
    })
}

fn add_lines<const N: usize>(
    sums: &mut [f64],
    places: &[u32],
    lines: [&[f64]; N],
    weights: &[f64; N],
) {
    let lines = lines.map(|line| &line[..lines[0].len()]);
    for (sum, &place) in sums.iter_mut().zip(places) {
        *sum += lines
            .iter()
            .zip(weights)
            .map(|(line, weight)| weight * line[place as usize])
            .sum::<f64>();
    }
}
