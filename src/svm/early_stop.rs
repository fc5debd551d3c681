//! The choice of a model where a limit has stopped the solve.
//!
//! A dual iterate can predict badly until late in a solve, worse than a subsample's model or even
//! a constant. So all the models at hand are scored on a sample of the rows, each also with the
//! intercept that suits it best, and the one with the least loss is kept.

use crate::data::scramble;

/// An iterate whose violation is under this share of the scores' scale is preferred to any other
/// model that beats a constant, since a sample could only tell them apart by chance.
pub const NEARLY_OPTIMAL: f64 = 0.1;

/// What a machine is judged by.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Criterion {
    /// The weight of the misclassified rows. The targets are ±1.
    Errors,
    SquaredError,
    /// Nothing; the intercept is set to reject this share of the weight.
    Rejects(f64),
}

/// A model's scores on the judged rows.
pub struct Scores {
    /// Without the intercept.
    pub sums: Vec<f64>,
    pub intercept: f64,
}

/// A sample of the rows that have weight.
pub struct Judge {
    criterion: Criterion,
    pub rows: Vec<u32>,
    /// How many rows each stands for.
    pub multiplicity: Vec<f64>,
    targets: Vec<f64>,
    /// Their weights, times that.
    weights: Vec<f64>,
    /// The weighted mean of all targets: the best constant, or for classes one on the better side.
    pub constant: f64,
}

impl Judge {
    /// A sample of about `size` rows. Each of two classes gets half, however rare it is.
    pub fn new(criterion: Criterion, targets: &[f64], weights: &[f64], size: usize) -> Self {
        let stratum =
            |row: usize| usize::from(criterion == Criterion::Errors && targets[row] > 0.0);
        let (mut counts, mut mass, mut moment) = ([0usize; 2], 0.0, 0.0);
        for row in (0..weights.len()).filter(|&row| weights[row] > 0.0) {
            counts[stratum(row)] += 1;
            (mass, moment) = (mass + weights[row], moment + weights[row] * targets[row]);
        }
        let quota =
            |own: usize| counts[own].min((size / 2).max(size.saturating_sub(counts[1 - own])));
        let (quotas, mut seen, mut taken) = ([0, 1].map(quota), [0; 2], [0; 2]);
        // Each stratum is cut into as many runs as its quota, and gives a random row of each.
        let pick = |own: usize, run: usize| {
            let [start, end] = [run, run + 1].map(|run| run * counts[own] / quotas[own].max(1));
            start + scramble(start as u32) as usize % (end - start).max(1)
        };
        let mut next = [0, 1].map(|own| pick(own, 0));
        let is_chosen = |&row: &usize| {
            let own = stratum(row);
            let chosen = seen[own] == next[own];
            seen[own] += 1;
            if chosen {
                taken[own] += 1;
                next[own] = pick(own, taken[own]);
            }
            chosen
        };
        let rows: Vec<usize> =
            (0..weights.len()).filter(|&row| weights[row] > 0.0).filter(is_chosen).collect();
        let multiplicity = |row: usize| counts[stratum(row)] as f64 / quotas[stratum(row)] as f64;
        Self {
            criterion,
            targets: rows.iter().map(|&row| targets[row]).collect(),
            weights: rows.iter().map(|&row| weights[row] * multiplicity(row)).collect(),
            multiplicity: rows.iter().map(|&row| multiplicity(row)).collect(),
            rows: rows.into_iter().map(|row| row as u32).collect(),
            constant: moment / mass,
        }
    }

    /// The best of the models and the intercept for it, or None for the constant. The solver's
    /// iterate comes last.
    pub fn choose(&self, models: &[Scores], nearly_optimal: bool) -> Option<(usize, f64)> {
        let last = models.len().checked_sub(1)?;
        if let Criterion::Rejects(_) = self.criterion {
            let choice = if nearly_optimal { last } else { last.saturating_sub(1) };
            return Some((choice, self.best_intercept(&models[choice].sums)));
        }
        let mut least = self.loss(&vec![0.0; self.rows.len()], self.constant);
        if nearly_optimal && self.loss(&models[last].sums, models[last].intercept) <= least {
            return Some((last, models[last].intercept));
        }
        // On a sample, a model must win by more than chance.
        let complete = self.multiplicity.iter().all(|&count| count == 1.0);
        let margin = if complete { 1.0 } else { 1.0 - (self.rows.len() as f64).sqrt().recip() };
        let mut best = None;
        for (index, Scores { sums, intercept }) in models.iter().enumerate() {
            for intercept in [*intercept, self.best_intercept(sums)] {
                let loss = self.loss(sums, intercept);
                if loss < margin * least {
                    (best, least) = (Some((index, intercept)), loss);
                }
            }
        }
        best
    }

    fn loss(&self, sums: &[f64], intercept: f64) -> f64 {
        let each = sums.iter().zip(&self.targets).map(|(sum, target)| match self.criterion {
            Criterion::Errors => {
                f64::from((sum + intercept).is_nan() || (sum + intercept > 0.0) != (*target > 0.0))
            }
            _ => (sum + intercept - target).powi(2),
        });
        each.zip(&self.weights).map(|(loss, weight)| loss * weight).sum()
    }

    fn best_intercept(&self, sums: &[f64]) -> f64 {
        let mass: f64 = self.weights.iter().sum();
        let mut order: Vec<usize> = (0..sums.len()).collect();
        order.sort_by(|&i, &j| sums[i].total_cmp(&sums[j]));
        // Each cut lies between two distinct sums, and has a running total of the rows below it.
        let cuts = |term: &dyn Fn(usize) -> f64| -> Vec<(f64, f64)> {
            let totals = order.windows(2).scan(0.0, |total, pair| {
                *total += term(pair[0]);
                Some((*total, sums[pair[0]], sums[pair[1]]))
            });
            totals
                .filter(|cut| cut.1 < cut.2)
                .map(|(total, low, high)| (total, 0.5 * (low + high)))
                .collect()
        };
        let below_all = sums[order[0]] - 1e-9 * sums[order[0]].abs() - f64::MIN_POSITIVE;
        match self.criterion {
            Criterion::SquaredError => {
                order.iter().map(|&i| self.weights[i] * (self.targets[i] - sums[i])).sum::<f64>()
                    / mass
            }
            Criterion::Errors => {
                let cuts = cuts(&|i| self.weights[i] * self.targets[i]);
                -cuts.into_iter().min_by(|a, b| a.0.total_cmp(&b.0)).map_or(below_all, |cut| cut.1)
            }
            Criterion::Rejects(share) => {
                let cuts = cuts(&|i| self.weights[i]);
                -cuts.into_iter().rfind(|cut| cut.0 <= share * mass).map_or(below_all, |cut| cut.1)
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn choose(criterion: Criterion, targets: &[f64], models: &[[f64; 5]]) -> Option<(usize, f64)> {
        let models: Vec<_> =
            models.iter().map(|sums| Scores { sums: sums.to_vec(), intercept: 0.0 }).collect();
        Judge::new(criterion, targets, &[1.0; 5], 100).choose(&models, false)
    }

    #[test]
    fn the_best_model_wins_with_its_best_intercept_unless_a_constant_is_as_good() {
        let (signs, rising, falling) =
            ([-1.0, -1.0, -1.0, 1.0, 1.0], [1.0, 2.0, 3.0, 4.0, 5.0], [5.0, 4.0, 3.0, 2.0, 1.0]);
        assert_eq!(choose(Criterion::Errors, &signs, &[rising, falling]), Some((0, -3.5)));
        assert_eq!(choose(Criterion::Errors, &signs, &[falling]), None);
        assert_eq!(
            choose(Criterion::SquaredError, &rising.map(|y| y + 7.0), &[falling, rising]),
            Some((1, 7.0))
        );
        assert_eq!(choose(Criterion::SquaredError, &rising, &[falling]), None);
        assert_eq!(choose(Criterion::Rejects(0.5), &signs, &[falling]), Some((0, -2.5)));
    }

    #[test]
    fn a_rare_class_is_judged_whole() {
        let targets: Vec<f64> =
            (0..1000).map(|row| if row % 100 == 0 { 1.0 } else { -1.0 }).collect();
        let judge = Judge::new(Criterion::Errors, &targets, &[1.0; 1000], 100);
        assert_eq!(judge.rows.iter().filter(|&&row| row % 100 == 0).count(), 10);
        assert!((judge.multiplicity.iter().sum::<f64>() - 1000.0).abs() < 1e-9);
    }
}
