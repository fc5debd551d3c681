//! From scores to probabilities: Platt's sigmoid for each pair, coupled across the pairs.

use fearless_simd::prelude::*;

use super::pairs;
use crate::simd::slices::dot;
use crate::simd::{constant, load_padded, math, vectorized};

/// No pair is ever surer than this, which keeps the coupling regular and logarithms finite.
const LEAST_PROBABILITY: f64 = 1e-7;
const NEWTON_STEPS: usize = 100;
const COUPLING_SWEEPS: usize = 200;
const COUPLING_TOLERANCE: f64 = 1e-9;

/// P(earlier class | score) = 1/(1 + exp(a·score + b)), with a < 0.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Sigmoid {
    /// The slope.
    pub a: f64,
    /// The offset.
    pub b: f64,
}

impl Sigmoid {
    /// The sigmoid of a pair whose constant `score` tells which class has any weight.
    pub(super) fn certain(score: f64) -> Self {
        Self { a: -1.0, b: -40.0 * score }
    }

    /// The weighted maximum-likelihood fit to signs ±1, with Platt's smoothed targets.
    ///
    /// Noise, or very few rows, can reverse the scores. The result is then the classes' shares,
    /// with a slope so slight that it only keeps the order.
    pub(super) fn fit(scores: &[f64], signs: &[f64], weights: &[f64]) -> Self {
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

    fn probability(self, score: f64) -> f64 {
        (1.0 / (1.0 + (self.a * score + self.b).exp()))
            .clamp(LEAST_PROBABILITY, 1.0 - LEAST_PROBABILITY)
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
        let p = math::tanh::<f64, S>(simd, (x * slope + offset) * 0.5) * 0.5 + 0.5;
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

/// The class probabilities p that minimise Σ (rⱼᵢpᵢ − rᵢⱼpⱼ)² with Σp = 1, where rᵢⱼ is the pair's
/// probability of class i: the second method of Wu, Lin and Weng (2004).
pub fn couple(sigmoids: &[Sigmoid], scores: &[f64], p: &mut [f64]) {
    let k = p.len();
    if let [first, second] = p {
        *first = sigmoids[0].probability(scores[0]);
        *second = 1.0 - *first;
        return;
    }
    let mut q = vec![0.0; k * k];
    // The start is the closed form of Price, Knerr, Personnaz and Dreyfus, which is often close.
    p.fill(1.0);
    for ((i, j), (sigmoid, &score)) in pairs(k).zip(sigmoids.iter().zip(scores)) {
        let r = sigmoid.probability(score);
        q[i * k + i] += (1.0 - r) * (1.0 - r);
        q[j * k + j] += r * r;
        (q[i * k + j], q[j * k + i]) = (-r * (1.0 - r), -r * (1.0 - r));
        p[i] += (1.0 - r) / r;
        p[j] += r / (1.0 - r);
    }
    p.iter_mut().for_each(|p| *p = p.recip());
    // At the optimum Qp is constant. Each sweep sets (Qp)ᵢ to pᵀQp in turn, which keeps p positive.
    vectorized!(_ => for _ in 0..COUPLING_SWEEPS {
        let sum: f64 = p.iter().sum();
        p.iter_mut().for_each(|p| *p /= sum);
        let mut level = 0.0;
        for (row, share) in q.chunks(k).zip(&*p) {
            level += share * dot(row, p);
        }
        let mut moved = 0.0f64;
        for (i, row) in q.chunks(k).enumerate() {
            let change = (level - dot(row, p)) / row[i];
            p[i] = (p[i] + change).max(f64::MIN_POSITIVE);
            moved = moved.max(change.abs());
        }
        if moved < COUPLING_TOLERANCE {
            break;
        }
    });
    let sum: f64 = p.iter().sum();
    p.iter_mut().for_each(|p| *p /= sum);
}
