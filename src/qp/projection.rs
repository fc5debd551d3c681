//! Projection onto a box cut by a hyperplane, through its own dual:
//!
//! ```text
//! minimise ½‖x − v‖²   with   lower ≤ x ≤ upper,   aᵀx = total
//! ```
//!
//! The dual has the one variable λ, and x = clip(v − λa). The sum aᵀx falls as λ grows, so λ is
//! found by bisection.

use fearless_simd::prelude::*;

use super::root::{self, Sample};
use crate::Result;
use crate::runtime::Context;
use crate::simd::{Vector, constant, load_padded, slices, store_part, vectorized};

/// Entries summed in one run. Short runs keep the rounding of a long sum small.
const RUN: usize = 1 << 13;
/// A sum that misses its total by so many of its own roundings calls for a finer search.
const COARSE: f64 = 1e6;
/// Each such search gains float64's whole precision, and so many span its range.
const REFINEMENTS: usize = 40;

/// One value for each entry.
#[derive(Debug, Clone, Copy)]
pub enum Values<'a> {
    /// The same for all.
    Constant(f64),
    /// Each its own.
    Each(&'a [f64]),
}

impl Values<'_> {
    /// The value for one entry.
    #[inline(always)]
    pub fn at(self, index: usize) -> f64 {
        match self {
            Self::Constant(value) => value,
            Self::Each(values) => values[index],
        }
    }

    #[inline(always)]
    fn load<S: Simd>(self, simd: S, at: usize) -> Vector<f64, S> {
        match self {
            Self::Constant(value) => constant::<f64, S>(simd, value),
            Self::Each(values) => load_padded(simd, values, at),
        }
    }
}

/// The set {x : lower ≤ x ≤ upper, aᵀx = total}.
#[derive(Debug, Clone, Copy)]
pub struct Slice<'a> {
    /// The hyperplane's normal a.
    pub weights: Values<'a>,
    /// The box's lower bounds.
    pub lower: Values<'a>,
    /// The box's upper bounds.
    pub upper: Values<'a>,
    /// The value of aᵀx.
    pub total: f64,
}

impl Slice<'_> {
    /// Replaces `point` by its projection, and returns λ. The search starts at `guess`.
    ///
    /// The set must not be empty; if it is, the result is the corner nearest to the hyperplane.
    pub(crate) fn project(&self, context: &Context, point: &mut [f64], guess: f64) -> Result<f64> {
        let (mut multiplier, mut last) = self.search(context, point, guess)?;
        // A box may be narrower than the rounding of its entry, and the sum then jumps past the
        // total. Taking λa out of the point brings those entries near zero, where floats are finer.
        let mut taken = 0.0;
        for _ in 0..REFINEMENTS {
            if last.value.abs() <= COARSE * last.tolerance || !multiplier.is_normal() {
                break;
            }
            (0..).zip(&mut *point).for_each(|(i, v)| *v -= multiplier * self.weights.at(i));
            taken += multiplier;
            (multiplier, last) = self.search(context, point, 0.0)?;
        }
        // What λ is too coarse to express goes onto the free entries as a second, tiny step.
        let remainder = if last.fall > 0.0 { last.value / last.fall } else { 0.0 };
        let work = 8 * point.len();
        context.for_each(point.chunks_mut(RUN).enumerate(), work, |(run, part)| {
            vectorized!(simd => self.shift(simd, part, run * RUN, (multiplier, remainder)));
            Ok(())
        })?;
        Ok(taken + multiplier)
    }

    /// The λ that best meets the total, and the sum there.
    fn search(&self, context: &Context, point: &[f64], guess: f64) -> Result<(f64, Sample)> {
        let steepest = match self.weights {
            Values::Constant(weight) => weight * weight * point.len() as f64,
            Values::Each(weights) => vectorized!(_ => slices::dot(weights, weights)),
        };
        root::find(guess, steepest, |multiplier| {
            let runs = (0..point.len()).step_by(RUN).map(|at| at..point.len().min(at + RUN));
            let parts = context.map(runs, 8 * point.len(), |run| {
                Ok(vectorized!(simd => self.sample(simd, point, run, multiplier)))
            })?;
            Ok(parts.iter().fold(
                Sample { value: -self.total, ..Sample::default() },
                |sum, part| Sample {
                    value: sum.value + part.value,
                    fall: sum.fall + part.fall,
                    tolerance: sum.tolerance + part.tolerance,
                },
            ))
        })
    }

    /// Writes clip(v − λa) over one run of entries, which begins at entry `first`.
    #[inline(always)]
    fn shift<S: Simd>(
        &self,
        simd: S,
        run: &mut [f64],
        first: usize,
        (multiplier, remainder): (f64, f64),
    ) {
        for (at, part) in (first..).step_by(S::f64s::LEN).zip(run.chunks_mut(S::f64s::LEN)) {
            let (weight, lower, upper) =
                (self.weights.load(simd, at), self.lower.load(simd, at), self.upper.load(simd, at));
            let moved = load_padded(simd, part, 0) - weight * multiplier;
            let moved = (moved.simd_gt(lower) & moved.simd_lt(upper))
                .select(moved - weight * remainder, moved);
            store_part::<f64, S>(moved.max(lower).min(upper), part);
        }
    }

    /// aᵀx and its rate of fall, over one run of entries.
    #[inline(always)]
    fn sample<S: Simd>(
        &self,
        simd: S,
        point: &[f64],
        run: std::ops::Range<usize>,
        multiplier: f64,
    ) -> Sample {
        let zero = constant::<f64, S>(simd, 0.0);
        let lane = Vector::<f64, S>::from_fn(simd, |lane| lane as f64);
        let (mut sum, mut fall, mut mass) = (zero, zero, zero);
        for at in run.clone().step_by(Vector::<f64, S>::LEN) {
            let mut weight = self.weights.load(simd, at);
            if at + Vector::<f64, S>::LEN > run.end {
                weight = lane.simd_lt((run.end - at) as f64).select(weight, zero);
            }
            let (lower, upper) = (self.lower.load(simd, at), self.upper.load(simd, at));
            let moved = load_padded(simd, point, at) - weight * multiplier;
            let term = weight * moved.max(lower).min(upper);
            sum += term;
            mass += term.abs();
            fall += (moved.simd_gt(lower) & moved.simd_lt(upper)).select(weight * weight, zero);
        }
        let tolerance = 4.0 * f64::EPSILON * mass.reduce_sum();
        Sample { value: sum.reduce_sum(), fall: fall.reduce_sum(), tolerance }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;

    use super::*;
    use crate::testing::seeded;

    proptest! {
        #![proptest_config(seeded())]

        #[test]
        fn a_projection_meets_its_optimality_conditions(
            entries in prop::collection::vec((-5.0..5.0f64, -2.0..2.0f64, 0.0..3.0f64), 1..300),
            guess in -1e6..1e6f64,
        ) {
            let (v, a, upper): (Vec<f64>, Vec<f64>, Vec<f64>) = entries.iter().copied().collect();
            let total = a.iter().zip(&upper).map(|(a, upper)| 0.3 * a * upper).sum();
            let (weights, lower) = (Values::Each(&a), Values::Constant(0.0));
            let set = Slice { weights, lower, upper: Values::Each(&upper), total };
            let mut x = v.clone();
            let multiplier = set.project(&Context::default(), &mut x, guess)?;
            prop_assert!((a.iter().zip(&x).map(|(a, x)| a * x).sum::<f64>() - total).abs() < 1e-10);
            for (x, (v, a, upper)) in x.iter().zip(entries) {
                prop_assert!((x - (v - multiplier * a).clamp(0.0, upper)).abs() < 1e-9);
            }
        }
    }
}
