//! What a fit is given beside its rows, and the checks on it.

use xxhash_rust::xxh3::Xxh3;

use super::Formulation;
use crate::Result;
use crate::data::Matrix;
use crate::error::require;
use crate::runtime::Context;

/// More classes than this are nearly always row ids, and their pairs would exhaust the memory.
pub const MOST_CLASSES: usize = 2000;

/// What is to be predicted.
#[derive(Debug, Clone, Copy)]
pub enum Targets<'a> {
    /// Each row's class, under `count`.
    Classes {
        labels: &'a [u32],
        count: usize,
    },
    Values(&'a [f64]),
    /// For the one-class machine.
    Absent,
}

/// One model to fit.
#[derive(Debug, Clone, Copy)]
pub struct Run<'a> {
    pub formulation: Formulation,
    /// Each row's weight. A row of weight zero or less is absent.
    pub weights: &'a [f64],
    /// A factor on the price of each class's slack; empty for none. Unlike the rows' weights, it
    /// says nothing about how often a class occurs, so it does not enter the probabilities.
    pub class_weights: &'a [f64],
}

impl Targets<'_> {
    /// The number of classes, or one.
    pub fn classes(&self) -> usize {
        if let Self::Classes { count, .. } = *self { count } else { 1 }
    }

    #[inline]
    pub fn class_of(&self, row: u32) -> usize {
        if let Self::Classes { labels, .. } = self { labels[row as usize] as usize } else { 0 }
    }

    fn check(&self, rows: usize) -> Result<()> {
        match *self {
            Self::Classes { labels, count } => {
                require!(labels.len() == rows, "X has {rows} rows but y has {}", labels.len());
                require!(
                    count <= MOST_CLASSES,
                    "y has {count} classes, past the limit of {MOST_CLASSES}"
                );
                require!(
                    count >= 2,
                    "The number of classes has to be greater than one; got {count} class"
                );
                require!(
                    labels.iter().all(|&label| (label as usize) < count),
                    "a label is out of range"
                );
            }
            Self::Values(values) => {
                require!(values.len() == rows, "X has {rows} rows but y has {}", values.len());
                require!(values.iter().all(|y| y.is_finite()), "Input y contains NaN or infinity");
            }
            Self::Absent => {}
        }
        Ok(())
    }
}

impl Run<'_> {
    pub fn class_weight(&self, class: usize) -> f64 {
        self.class_weights.get(class).map_or(1.0, |factor| factor.max(0.0))
    }

    /// The factor on the price of a row's slack.
    #[inline]
    pub fn weight(&self, targets: &Targets, row: u32) -> f64 {
        self.weights[row as usize].max(0.0) * self.class_weight(targets.class_of(row))
    }

    /// The total of each class's row weights.
    pub fn class_masses(&self, targets: &Targets) -> Vec<f64> {
        let mut masses = vec![0.0; targets.classes()];
        (0..).zip(self.weights).for_each(|(row, w)| masses[targets.class_of(row)] += w.max(0.0));
        masses
    }

    /// Fails unless this run can be fitted to so many rows with these targets.
    pub fn check(&self, targets: &Targets, rows: usize) -> Result<()> {
        use Formulation::*;
        let Self { formulation, weights, class_weights } = *self;
        formulation.validate()?;
        targets.check(rows)?;
        let suited = matches!(
            (formulation, targets),
            (Classifier { .. } | NuClassifier { .. }, Targets::Classes { .. })
                | (Regressor { .. } | NuRegressor { .. }, Targets::Values(_))
                | (OneClass { .. }, Targets::Absent)
        );
        require!(suited, "the targets do not suit {formulation:?}");
        require!(
            weights.len() == rows,
            "X has {rows} rows but there are {} weights",
            weights.len()
        );
        let finite = weights.iter().chain(class_weights).all(|weight| weight.is_finite());
        require!(finite, "the weights contain NaN or infinity");

        let masses = (0..).zip(self.class_masses(targets));
        let each = masses.map(|(class, mass)| (mass, mass * self.class_weight(class)));
        let (plain, weighted): (Vec<f64>, Vec<f64>) = each.filter(|mass| mass.1 > 0.0).unzip();
        let consequence = if let NuClassifier { .. } = formulation {
            ", so the specified nu is infeasible"
        } else {
            ""
        };
        require!(
            !plain.is_empty(),
            "Invalid input - all samples have zero or negative weights{consequence}."
        );
        require!(
            plain.len() >= targets.classes().min(2),
            "Invalid input - all samples with positive weights belong to the same class{consequence}."
        );
        if let NuClassifier { nu } = formulation {
            // Class weights shift the boundary, and never make a feasible ν an error. A pair that
            // they keep from reaching ν takes the largest that it can.
            let largest = largest_nu(&plain).max(largest_nu(&weighted));
            require!(
                nu <= largest * (1.0 + 1e-12),
                "specified nu is infeasible: these classes allow at most nu={largest}"
            );
        }
        Ok(())
    }

    /// A hash of everything that decides this run's solution, with `rest` for what it lacks.
    pub fn fingerprint(
        &self,
        context: &Context,
        x: &Matrix,
        targets: &Targets,
        rest: &[&[u8]],
    ) -> Result<u128> {
        let mut hash = Xxh3::new();
        x.hash(context, &mut hash)?;
        hash.update(match targets {
            Targets::Classes { labels, .. } => bytemuck::cast_slice(labels),
            Targets::Values(values) => bytemuck::cast_slice(values),
            Targets::Absent => &[],
        });
        hash.update(bytemuck::cast_slice(self.weights));
        hash.update(
            format!("{:?}", (self.formulation, self.class_weights, targets.classes())).as_bytes(),
        );
        rest.iter().for_each(|bytes| hash.update(bytes));
        Ok(hash.digest128())
    }
}

/// Each class of a pair must carry half of ν times the pair's weight.
fn largest_nu(masses: &[f64]) -> f64 {
    let least = masses.iter().copied().fold(f64::INFINITY, f64::min);
    2.0 * least / (least + masses.iter().copied().fold(0.0, f64::max))
}
