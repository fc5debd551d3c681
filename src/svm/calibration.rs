//! Platt scaling: the sigmoid that turns a machine's out-of-fold scores into probabilities.

use fearless_simd::prelude::*;

use crate::model::Sigmoid;
use crate::simd::{constant, load_padded, math, vectorized};

const NEWTON_STEPS: usize = 100;

/// One fold of a calibration.
pub struct Fold {
    /// The rows that it holds out, of those with weight.
    pub held_out: Vec<u32>,
    /// The weights of its fit, which are zero on those.
    pub weights: Vec<f64>,
    /// The folds that have yet to be fitted, this one included.
    pub remaining: usize,
}

/// The folds that hold out any row, given each row's fold and weight.
pub fn folds<'a>(fold_of: &'a [u8], weights: &'a [f64]) -> impl Iterator<Item = Fold> + 'a {
    let last = fold_of.iter().copied().max().unwrap_or(0);
    let fold = move |fold: u8| {
        let is_held = |row: usize| fold_of[row] == fold && weights[row] > 0.0;
        Fold {
            held_out: (0..weights.len())
                .filter(|&row| is_held(row))
                .map(|row| row as u32)
                .collect(),
            weights: (0..weights.len())
                .map(|row| if is_held(row) { 0.0 } else { weights[row] })
                .collect(),
            remaining: usize::from(last - fold) + 1,
        }
    };
    (0..=last).map(fold).filter(|fold| !fold.held_out.is_empty())
}

/// Scores of rows, each from a machine that was fitted without that row.
#[derive(Default)]
pub struct HeldOut {
    scores: Vec<f64>,
    signs: Vec<f64>,
    weights: Vec<f64>,
}

impl HeldOut {
    pub fn push(&mut self, score: f64, sign: f64, weight: f64) {
        self.scores.push(score);
        self.signs.push(sign);
        self.weights.push(weight);
    }

    pub fn sigmoid(&self) -> Sigmoid {
        Sigmoid::fit(&self.scores, &self.signs, &self.weights)
    }
}

impl Sigmoid {
    /// The sigmoid of a machine with one side only, whose constant `score` tells which.
    pub(super) fn certain(score: f64) -> Self {
        Self { a: -1.0, b: -40.0 * score }
    }

    /// The sigmoid that gives scores near zero the sides' shares of the weight.
    pub(super) fn of_shares(positive: f64, negative: f64) -> Self {
        let [positive, negative] =
            [positive, negative].map(|mass| mass.max(f64::MIN_POSITIVE).ln());
        Self { a: -f64::EPSILON, b: negative - positive }
    }

    /// The weighted maximum-likelihood fit to signs ±1, with Platt's smoothed targets.
    ///
    /// Noise, or very few rows, can reverse the scores. The result is then the classes' shares,
    /// with a slope so slight that it only keeps the order.
    fn fit(scores: &[f64], signs: &[f64], weights: &[f64]) -> Self {
        let rows = || (0..scores.len()).filter(|&i| weights[i] > 0.0);
        let count = |side: f64| rows().filter(|&i| signs[i] == side).count() as f64;
        let (high, low) = ((count(1.0) + 1.0) / (count(1.0) + 2.0), 1.0 / (count(-1.0) + 2.0));
        let mass: f64 = rows().map(|i| weights[i]).sum();
        let mean: f64 = rows().map(|i| weights[i] / mass * scores[i]).sum();
        let spread =
            rows().map(|i| weights[i] / mass * (scores[i] - mean).powi(2)).sum::<f64>().sqrt();
        let share: f64 =
            rows().map(|i| weights[i] / mass * if signs[i] > 0.0 { high } else { low }).sum();
        let uninformed = Self { a: -1.0 / (count(1.0) + count(-1.0)), b: (1.0 / share - 1.0).ln() };
        if !spread.is_normal() {
            return uninformed;
        }
        let column = |value: &dyn Fn(usize) -> f64| rows().map(value).collect::<Vec<f64>>();
        let points = [
            column(&|i| (scores[i] - mean) / spread),
            column(&|i| if signs[i] > 0.0 { high } else { low }),
            column(&|i| weights[i] / mass),
        ];

        // Newton's method on the logit slope·x + offset. A step that overshoots the minimum by
        // much, as the derivative at its end shows, is halved.
        let (mut best, mut step, mut descent) = ([0.0; 2], [0.0; 2], f64::INFINITY);
        for _ in 0..NEWTON_STEPS {
            let trial = [best[0] + step[0], best[1] + step[1]];
            let [by_slope, by_offset, xx, x, one] =
                vectorized!(simd => derivatives(simd, &points, trial));
            if by_slope * step[0] + by_offset * step[1] < 0.25 * descent {
                let determinant = (xx + 1e-12) * (one + 1e-12) - x * x;
                step = [
                    (x * by_offset - one * by_slope) / determinant,
                    (x * by_slope - xx * by_offset) / determinant,
                ];
                (best, descent) = (trial, -(by_slope * step[0] + by_offset * step[1]));
            } else {
                (step, descent) = (step.map(|part| 0.5 * part), 0.5 * descent);
            }
            if step[0].abs() + step[1].abs() < 1e-8 {
                break;
            }
        }
        if best[0] > 0.0 {
            Self { a: -best[0] / spread, b: best[0] * mean / spread - best[1] }
        } else {
            uninformed
        }
    }
}

/// The log loss's gradient and the three entries of its Hessian, over (x, target, weight).
#[inline(always)]
fn derivatives<S: Simd>(simd: S, points: &[Vec<f64>; 3], [slope, offset]: [f64; 2]) -> [f64; 5] {
    let (zero, one) = (constant::<f64, S>(simd, 0.0), constant::<f64, S>(simd, 1.0));
    let mut sums = [zero; 5];
    for at in (0..points[0].len()).step_by(S::f64s::LEN) {
        let (x, weight) = (load_padded(simd, &points[0], at), load_padded(simd, &points[2], at));
        // 1/(1 + e⁻ᶻ) = ½ + ½ tanh(z/2)
        let p = math::tanh::<f64, S, 1>(simd, [(x * slope + offset) * 0.5])[0] * 0.5 + 0.5;
        let (residual, bend) =
            (weight * (p - load_padded(simd, &points[1], at)), weight * p * (one - p));
        for (sum, term) in
            sums.iter_mut().zip([residual * x, residual, bend * x * x, bend * x, bend])
        {
            *sum += term;
        }
    }
    let mut totals = [0.0; 5];
    for (total, sum) in totals.iter_mut().zip(sums) {
        *total = sum.reduce_sum();
    }
    totals
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::noise;

    #[test]
    fn the_fit_recovers_the_sigmoid_that_drew_the_signs() {
        let mut held_out = HeldOut::default();
        for (score, draw) in noise(40_000, 1).into_iter().zip(noise(40_000, 2)) {
            let chance = 1.0 / (1.0 + (-3.0 * score + 0.5).exp());
            held_out.push(score, (chance - 0.5 * (draw + 1.0)).signum(), 1.0);
        }
        let Sigmoid { a, b } = held_out.sigmoid();
        assert!((a + 3.0).abs() < 0.1 && (b - 0.5).abs() < 0.05, "{a}, {b}");
    }

    #[test]
    fn each_row_with_weight_is_held_out_once() {
        let held = folds(&[0, 2, 0, 2], &[1.0, 1.0, 0.0, 3.0]).map(|fold| fold.held_out);
        assert_eq!(Vec::from_iter(held), [vec![0], vec![1, 3]]);
    }
}
