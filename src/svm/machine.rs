//! One binary machine: a class pair, a regression or a one-class fit.

use super::calibration::Sigmoid;
use super::formulation::{Formulation, Posed, inlier_intercept};
use crate::data::{gather, indices};
use crate::error::require;
use crate::kernel::Gram;
use crate::runtime::Context;
use crate::solver::{Settings, Solution, Solver, Status};
use crate::{Error, Result};

/// A ν-classifier is solved on until its gap is at most this many `tol`s of its margin.
const MARGIN_TOLERANCES: f64 = 20.0;
/// How often, and by how much at a time, its tolerance may tighten for that.
const TIGHTENINGS: usize = 5;
const TIGHTENING: f64 = 0.01;

/// How one binary problem ended.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct Outcome {
    /// The ending.
    pub status: Status,
    /// The block-solver steps taken.
    pub steps: u64,
    /// The KKT violation, on the scale of `tol`.
    pub violation: f64,
    /// The dual objective, as minimised.
    pub objective: f64,
}

pub struct Machine {
    /// The support vectors, as indices of the Gram matrix, and their coefficients.
    pub support: Vec<u32>,
    pub coefficients: Vec<f64>,
    pub intercept: f64,
    /// For a linear kernel: the nonzeros of w, by slot.
    pub weights: Vec<(u32, f64)>,
    pub sigmoid: Option<Sigmoid>,
    pub outcome: Outcome,
}

/// Coefficients by row from which to start, and the C that they were fitted with: NaN if they
/// are those of a finished ν-classifier.
pub type Seed = (Vec<f64>, f64);

/// Fits machines on one list of rows.
pub struct Trainer<'a, 'b> {
    pub context: &'b Context<'b>,
    pub gram: &'a Gram<'a>,
    pub members: &'a [u32],
    pub targets: Vec<f64>,
    pub settings: &'b Settings,
    pub solver: Solver<'a>,
}

/// A solved program, and the decision function that it gives: (Kβ + intercept)/margin.
struct Solved {
    solution: Solution,
    coefficients: Vec<f64>,
    intercept: f64,
    margin: f64,
}

impl Trainer<'_, '_> {
    /// Fits one machine, and leaves in `seed` the start for the next.
    pub fn fit(
        &mut self,
        formulation: Formulation,
        weights: &[f64],
        seed: &mut Option<Seed>,
    ) -> Result<Machine> {
        if let Some(machine) = self.walkover(formulation, weights) {
            return Ok(machine);
        }
        let Solved { solution, coefficients, mut intercept, margin } =
            self.solve(formulation, weights, seed.as_ref())?;
        require!(
            margin > solution.violation || solution.status != Status::Converged,
            "nu is too small for these data: the classes overlap, so the margin is zero; raise nu"
        );
        let margin = if margin > 0.0 { margin } else { 1.0 };
        let places: Vec<u32> = indices(weights.len())
            .into_iter()
            .filter(|&i| coefficients[i as usize] != 0.0)
            .collect();
        let (support, kept) = (gather(self.members, &places), gather(&coefficients, &places));
        *seed = Some((coefficients, formulation.c()));

        let mut w = Vec::new();
        if let Some(features) = self.gram.features() {
            w = match solution.primal {
                Some(primal) => {
                    let levels: Vec<f64> =
                        solution.levels.iter().map(|level| level.value).collect();
                    intercept += formulation.read(&primal.levels).0 - formulation.read(&levels).0;
                    primal.w
                }
                None => features.combine(&support, &kept)?,
            };
            intercept -= features.shift_score(&w);
        }
        let Solution { status, steps, violation, objective, .. } = solution;
        let machine = Machine {
            support,
            coefficients: kept.into_iter().map(|coefficient| coefficient / margin).collect(),
            intercept: intercept / margin,
            weights: (0..)
                .zip(w)
                .filter(|entry| entry.1 != 0.0)
                .map(|(slot, w)| (slot, w / margin))
                .collect(),
            sigmoid: None,
            outcome: Outcome { status, steps, violation, objective },
        };
        let finite =
            machine.coefficients.iter().chain([&machine.intercept]).all(|value| value.is_finite());
        if finite { Ok(machine) } else { Err(Error::Overflow) }
    }

    /// Fits Platt's sigmoid to out-of-fold scores. `seed` is what [`Self::fit`] left.
    pub fn calibrate(
        &mut self,
        formulation: Formulation,
        weights: &[f64],
        folds: &[u8],
        seed: Option<&Seed>,
    ) -> Result<Sigmoid> {
        if let Some(machine) = self.walkover(formulation, weights) {
            return Ok(Sigmoid::certain(machine.intercept));
        }
        let own_scores = self.scores(formulation, weights, seed)?;
        let mut scores = own_scores.clone();
        for fold in 0..=folds.iter().copied().max().unwrap_or(0) {
            let kept: Vec<f64> = weights
                .iter()
                .zip(folds)
                .map(|(&w, &of)| if of == fold { 0.0 } else { w })
                .collect();
            // A fold that holds a whole class keeps its in-sample scores.
            if folds.contains(&fold) && self.walkover(formulation, &kept).is_none() {
                let held_out = self.scores(formulation, &kept, seed)?;
                (0..scores.len())
                    .filter(|&i| folds[i] == fold)
                    .for_each(|i| scores[i] = held_out[i]);
            }
        }
        let fit = |scores: &[f64]| Sigmoid::fit(scores, &self.targets, weights);
        // A few rows can reverse the out-of-fold scores, and probability must rise with the score.
        Ok(fit(&scores).or_else(|| fit(&own_scores)).unwrap_or(Sigmoid::UNIT))
    }

    /// The decision values on all rows of a machine fitted with these weights.
    fn scores(
        &mut self,
        formulation: Formulation,
        weights: &[f64],
        seed: Option<&Seed>,
    ) -> Result<Vec<f64>> {
        let Solved { intercept, margin, .. } = self.solve(formulation, weights, seed)?;
        let margin = if margin > 0.0 { margin } else { f64::INFINITY };
        Ok(self.solver.fitted().iter().map(|fitted| (fitted.value + intercept) / margin).collect())
    }

    /// The constant machine of a class pair in which a class has no weight.
    fn walkover(&self, formulation: Formulation, weights: &[f64]) -> Option<Machine> {
        let present =
            |side: f64| self.targets.iter().zip(weights).any(|(&y, &w)| y == side && w > 0.0);
        let classifies = matches!(
            formulation,
            Formulation::Classifier { .. } | Formulation::NuClassifier { .. }
        );
        (classifies && !(present(1.0) && present(-1.0))).then(|| Machine {
            support: Vec::new(),
            coefficients: Vec::new(),
            intercept: f64::from(i8::from(present(1.0)) - i8::from(present(-1.0))),
            weights: Vec::new(),
            sigmoid: None,
            outcome: Outcome {
                status: Status::Converged,
                steps: 0,
                violation: 0.0,
                objective: 0.0,
            },
        })
    }

    fn solve(
        &mut self,
        formulation: Formulation,
        weights: &[f64],
        seed: Option<&Seed>,
    ) -> Result<Solved> {
        let Posed { problem, scale, shift } = formulation.pose(&self.targets, weights);
        let finite = problem.totals.iter().all(|total| total.is_finite()) && shift.is_finite();
        require!(
            finite && problem.variables.iter().all(|v| v.ridge.is_finite()),
            "C, the weights or y leave float64's range"
        );
        let mut settings =
            Settings { tol: (scale * self.settings.tol).max(f64::MIN_POSITIVE), ..*self.settings };
        let start = seed.map(|(coefficients, c)| formulation.seed(&problem, coefficients, *c));
        let mut solution = self.solver.solve(self.context, &problem, start, &settings).map_err(
            |error| match error {
                Error::NotSeparable if problem.paired => Error::Invalid(
                    "no function fits every row within epsilon; use a finite C".into(),
                ),
                other => other,
            },
        )?;
        let read = |solution: &Solution| {
            formulation.read(&Vec::from_iter(solution.levels.iter().map(|level| level.value)))
        };

        // Dividing by a small margin would blow the violation up, so such a problem is solved further.
        for _ in 0..TIGHTENINGS {
            let wanted = self.settings.tol * read(&solution).1;
            if solution.status != Status::Converged
                || solution.violation <= MARGIN_TOLERANCES * wanted.max(0.0)
            {
                break;
            }
            settings.tol = (0.5 * MARGIN_TOLERANCES * wanted).max(TIGHTENING * solution.violation);
            settings.max_steps = self.settings.max_steps.map(|most| most - solution.steps);
            let finer = self.solver.solve(
                self.context,
                &problem,
                Some(solution.beta.clone()),
                &settings,
            )?;
            let steps = solution.steps + finer.steps;
            if finer.status != Status::Converged {
                break;
            }
            solution = Solution { steps, ..finer };
        }
        let (mut intercept, margin) = read(&solution);
        if let Formulation::OneClass { .. } = formulation {
            intercept =
                inlier_intercept(solution.levels[0], (settings.tol - solution.violation).abs());
        }
        Ok(Solved {
            coefficients: problem.coefficients(&solution.beta),
            solution,
            intercept: intercept + shift,
            margin,
        })
    }
}
