//! From scores to probabilities: a sigmoid for each score, and then one distribution over classes.

use super::pairs;
use crate::simd::slices::dot;
use crate::simd::vectorized;

/// No score is ever surer than this, which keeps the coupling regular and logarithms finite.
const LEAST_PROBABILITY: f64 = 1e-7;
const COUPLING_SWEEPS: usize = 200;
const COUPLING_TOLERANCE: f64 = 1e-9;

/// Platt's sigmoid: P(the positive side | score) = 1/(1 + exp(a·score + b)), with a < 0.
#[derive(Debug, Clone, Copy, Default, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Sigmoid {
    pub a: f64,
    pub b: f64,
}

impl Sigmoid {
    fn probability(self, score: f64) -> f64 {
        (1.0 / (1.0 + (self.a * score + self.b).exp()))
            .clamp(LEAST_PROBABILITY, 1.0 - LEAST_PROBABILITY)
    }
}

/// The class probabilities from scores of one class against the rest: each sigmoid's, over their
/// sum.
pub fn normalise(sigmoids: &[Sigmoid], scores: &[f64], p: &mut [f64]) {
    if let ([first, second], [score]) = (&mut *p, scores) {
        *second = sigmoids[0].probability(*score);
        *first = 1.0 - *second;
        return;
    }
    p.iter_mut()
        .zip(sigmoids.iter().zip(scores))
        .for_each(|(p, (s, &score))| *p = s.probability(score));
    let sum: f64 = p.iter().sum();
    p.iter_mut().for_each(|p| *p /= sum);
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

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn coupling_recovers_the_distribution_behind_consistent_pairs() {
        let truth = [0.1, 0.2, 0.3, 0.4f64];
        let scores: Vec<f64> = pairs(4).map(|(i, j)| (truth[i] / truth[j]).ln()).collect();
        let mut found = [0.0; 4];
        couple(&[Sigmoid { a: -1.0, b: 0.0 }; 6], &scores, &mut found);
        assert!(found.iter().zip(truth).all(|(found, truth)| (found - truth).abs() < 1e-8));
    }
}
