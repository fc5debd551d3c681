//! The variance behind `gamma="scale"`.

use super::{Line, Matrix};
use crate::Result;
use crate::error::require;
use crate::runtime::Context;
use crate::simd::slices::{STRANDS, fold};
use crate::simd::vectorized;

/// The variance of all entries of `x`, each row counted by its weight.
///
/// It is infinite where it overflows. Dense and sparse forms of a matrix give the same bits. Rows
/// of weight zero or less are absent.
pub fn weighted_variance(context: &Context, x: &Matrix, weights: &[f64]) -> Result<f64> {
    require!(weights.len() == x.rows(), "{} weights for {} rows", weights.len(), x.rows());
    let columns = x.columns() as f64;
    let count = columns * weights.iter().map(|weight| weight.max(0.0)).sum::<f64>();
    if count == 0.0 {
        return Ok(0.0);
    }
    let mean_of = |row_sum: &(dyn Fn(Line) -> f64 + Sync)| -> Result<f64> {
        let parts = x.map_ranges(context, |rows| {
            let present = rows.filter(|&row| weights[row] > 0.0);
            Ok(present.map(|row| weights[row] * row_sum(x.line(row))).sum::<f64>())
        })?;
        Ok(parts.iter().sum::<f64>() / count)
    };
    let mean = mean_of(&|line| sum_nonzeros(line, |value| value))?;
    if !mean.is_finite() {
        return x.check_finite(context).map(|()| f64::INFINITY);
    }
    mean_of(&|line| {
        let nonzeros = vectorized!(_ => line.values().iter().filter(|&&v| v != 0.0).count());
        let zeros = columns - nonzeros as f64;
        sum_nonzeros(line, move |value| (value - mean) * (value - mean)) + zeros * mean * mean
    })
}

/// Σ term(value) over the nonzero values. A feature always adds to the same strand.
fn sum_nonzeros(line: Line, term: impl Fn(f64) -> f64) -> f64 {
    // A mask, where a branch would keep the loop from being vectorised.
    let term = move |value: f64| {
        f64::from_bits(term(value).to_bits() & u64::from(value != 0.0).wrapping_neg())
    };
    let mut strands = [0.0; STRANDS];
    match line {
        Line::Dense(values) => vectorized!(_ => {
            let (chunks, rest) = values.as_chunks::<STRANDS>();
            let mut sums = [0.0; STRANDS];
            for chunk in chunks {
                for lane in 0..STRANDS {
                    sums[lane] += term(chunk[lane]);
                }
            }
            strands = sums;
            strands.iter_mut().zip(rest).for_each(|(sum, &value)| *sum += term(value));
        }),
        Line::Sparse(..) => line.for_each(|k, value| strands[k as usize % STRANDS] += term(value)),
    }
    fold(strands)
}
