//! The gamma that suits the data's scale.

use super::{Line, Matrix};
use crate::Result;
use crate::error::require;
use crate::runtime::Context;
use crate::simd::vectorized;

/// 1/(features × variance), as scikit-learn's `gamma="scale"`; one if the data are constant.
///
/// The variance is that of all entries, with each row counted by its weight. Rows of weight zero
/// or less are absent. Dense and sparse forms of a matrix give the same bits.
pub fn scale_gamma(context: &Context, x: &Matrix, weights: &[f64]) -> Result<f64> {
    require!(weights.len() == x.rows(), "{} weights for {} rows", weights.len(), x.rows());
    let spread = x.columns() as f64 * weighted_variance(context, x, weights)?;
    require!(
        spread == 0.0 || (1e-300..f64::INFINITY).contains(&spread),
        "The dual coefficients or intercepts are not finite, because the variance of X leaves \
         float64's range and so gamma='scale' does; standardise the features"
    );
    Ok(if spread > 0.0 { 1.0 / spread } else { 1.0 })
}

/// Infinite where it overflows.
fn weighted_variance(context: &Context, x: &Matrix, weights: &[f64]) -> Result<f64> {
    let columns = x.columns() as f64;
    let count = columns * weights.iter().map(|weight| weight.max(0.0)).sum::<f64>();
    if count == 0.0 {
        return Ok(0.0);
    }
    let mean_of = |row_sum: &(dyn Fn(Line) -> f64 + Sync)| -> Result<f64> {
        let parts = x.map_ranges(context, |rows| {
            let (present, mut widened) = (rows.filter(|&row| weights[row] > 0.0), Vec::new());
            Ok(present.map(|row| weights[row] * row_sum(x.line(row, &mut widened))).sum::<f64>())
        })?;
        Ok(parts.iter().sum::<f64>() / count)
    };
    let mean = mean_of(&|line| vectorized!(_ => line.sum(|value| value)))?;
    if !mean.is_finite() {
        return x.check_finite(context).map(|()| f64::INFINITY);
    }
    // A sparse row does not store its zeros, so they are counted apart in either form.
    let square = move |value: f64| {
        let keep = u64::from(value != 0.0).wrapping_neg();
        f64::from_bits(((value - mean) * (value - mean)).to_bits() & keep)
    };
    mean_of(&|line| {
        vectorized!(_ => {
            let nonzeros = line.values().iter().filter(|&&value| value != 0.0).count();
            line.sum(square) + (columns - nonzeros as f64) * mean * mean
        })
    })
}
