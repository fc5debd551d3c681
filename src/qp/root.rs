//! The root of a falling, piecewise linear function of one variable.
//!
//! Bisection is the guarantee. Newton steps taken inside its bracket usually end the search in a
//! few evaluations, because a step that starts on the root's own piece lands on the root.

use crate::Result;

/// After this many evaluations, every second step bisects.
const NEWTON_ONLY: usize = 24;

/// The function at one point.
#[derive(Debug, Clone, Copy, Default)]
pub struct Sample {
    pub value: f64,
    /// The rate at which the function falls there.
    pub fall: f64,
    /// A value no larger than this counts as zero.
    pub tolerance: f64,
}

/// Searches from `guess`. `steepest` bounds the rate of fall. Returns the last point and its
/// sample.
pub fn find(
    guess: f64,
    steepest: f64,
    mut evaluate: impl FnMut(f64) -> Result<Sample>,
) -> Result<(f64, Sample)> {
    let (mut left, mut right) = (f64::NEG_INFINITY, f64::INFINITY);
    let (mut point, mut stride, mut evaluations) = (guess, 0.0f64, 0);
    loop {
        let sample = evaluate(point)?;
        evaluations += 1;
        if sample.value.abs() <= sample.tolerance || sample.value.is_nan() {
            return Ok((point, sample));
        }
        *(if sample.value > 0.0 { &mut left } else { &mut right }) = point;
        let inside = |candidate: f64| left < candidate && candidate < right;
        let newton = point + sample.value / sample.fall;
        let next = if newton == point {
            point
        } else if inside(newton) && (evaluations < NEWTON_ONLY || evaluations % 2 == 0) {
            newton
        } else if (right - left).is_finite() {
            0.5 * left + 0.5 * right
        } else {
            // No bracket yet: stride outward, from the least distance that the root can have.
            let least = (sample.value.abs() / steepest).max(2.0 * f64::EPSILON * point.abs());
            stride = (8.0 * stride).max(least);
            point + stride.copysign(sample.value)
        };
        if !inside(next) {
            return Ok((point, sample));
        }
        point = next;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_root_is_found_from_a_flat_piece_on_either_side() -> Result<()> {
        let sample = |x: f64| {
            let value = (3.0 - x).clamp(-1.0, 1.0);
            Ok(Sample { value, fall: f64::from(value == 3.0 - x), tolerance: 1e-12 })
        };
        for guess in [-1e12, 0.0, 2.5, 1e12] {
            assert!((find(guess, 1.0, sample)?.0 - 3.0).abs() < 1e-12);
        }
        Ok(())
    }

    #[test]
    fn a_function_without_a_root_still_ends_the_search() -> Result<()> {
        let (_, last) = find(0.0, 1.0, |_| Ok(Sample { value: 1.0, ..Sample::default() }))?;
        assert_eq!(last.value, 1.0);
        Ok(())
    }
}
