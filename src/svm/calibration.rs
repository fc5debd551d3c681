//! From scores to probabilities: Platt's sigmoid for each pair, coupled across the pairs.

use super::pairs;
use crate::simd::slices::dot;
use crate::simd::vectorized;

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
    pub(super) const UNIT: Self = Self { a: -1.0, b: 0.0 };

    /// The sigmoid of a pair whose constant `score` tells which class has any weight.
    pub(super) fn certain(score: f64) -> Self {
        Self { a: -1.0, b: -40.0 * score }
    }

    /// The weighted maximum-likelihood fit to signs ±1, with Platt's smoothed targets.
    /// None if probability would not rise with the score.
    pub(super) fn fit(scores: &[f64], signs: &[f64], weights: &[f64]) -> Option<Self> {
        let rows = || (0..scores.len()).filter(|&i| weights[i] > 0.0);
        let count = |side: f64| rows().filter(|&i| signs[i] == side).count() as f64;
        let (high, low) = ((count(1.0) + 1.0) / (count(1.0) + 2.0), 1.0 / (count(-1.0) + 2.0));
        let mass: f64 = rows().map(|i| weights[i]).sum();
        let mean: f64 = rows().map(|i| weights[i] / mass * scores[i]).sum();
        let spread =
            rows().map(|i| weights[i] / mass * (scores[i] - mean).powi(2)).sum::<f64>().sqrt();
        let point = |i: usize| {
            [
                (scores[i] - mean) / spread,
                if signs[i] > 0.0 { high } else { low },
                weights[i] / mass,
            ]
        };
        let points: Vec<[f64; 3]> = rows().map(point).collect();
        if !spread.is_normal() {
            return None;
        }

        // Newton's method on the logit z = slope·x + offset, halving any step that does not descend.
        let (mut best, mut best_loss, mut step) = ([0.0; 2], f64::INFINITY, [0.0; 2]);
        for _ in 0..NEWTON_STEPS {
            let trial = [best[0] + step[0], best[1] + step[1]];
            let (mut loss, mut gradient, mut hessian) = (0.0, [0.0; 2], [1e-12, 0.0, 1e-12]);
            for &[x, target, weight] in &points {
                let z = trial[0] * x + trial[1];
                let tail = (-z.abs()).exp();
                let p = if z > 0.0 { 1.0 } else { tail } / (1.0 + tail);
                loss += weight * (z.max(0.0) + tail.ln_1p() - target * z);
                let (residual, bend) = (weight * (p - target), weight * p * (1.0 - p));
                gradient = [gradient[0] + residual * x, gradient[1] + residual];
                hessian = [hessian[0] + bend * x * x, hessian[1] + bend * x, hessian[2] + bend];
            }
            if loss < best_loss {
                let determinant = hessian[0] * hessian[2] - hessian[1] * hessian[1];
                (best, best_loss) = (trial, loss);
                step[0] = (hessian[1] * gradient[1] - hessian[2] * gradient[0]) / determinant;
                step[1] = (hessian[1] * gradient[0] - hessian[0] * gradient[1]) / determinant;
            } else {
                step = step.map(|part| 0.5 * part);
            }
            if step[0].abs() + step[1].abs() < 1e-6 {
                break;
            }
        }
        (best[0] > 0.0).then(|| Self { a: -best[0] / spread, b: best[0] * mean / spread - best[1] })
    }

    fn probability(self, score: f64) -> f64 {
        (1.0 / (1.0 + (self.a * score + self.b).exp()))
            .clamp(LEAST_PROBABILITY, 1.0 - LEAST_PROBABILITY)
    }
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
