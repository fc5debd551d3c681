//! One binary machine: a class pair, a regression or a one-class fit.

use super::calibration::Sigmoid;
use super::formulation::Formulation;
use super::solving::Solved;
use crate::data::{gather, indices};
use crate::kernel::Gram;
use crate::runtime::Context;
use crate::solver::{Settings, Solution, Solver, Status};
use crate::{Error, Result};

/// What stands in for a margin of zero, as a share of `tol`.
const VANISHED_MARGIN: f64 = 1e-3;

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
    /// Whether this is a ν-classifier whose optimum has no margin: ν is too small for the overlap.
    pub degenerate: bool,
}

pub struct Machine {
    /// The support vectors, as indices of the Gram matrix, and their coefficients.
    pub support: Vec<u32>,
    pub coefficients: Vec<f64>,
    pub intercept: f64,
    /// For a linear kernel: the nonzeros of w, by feature.
    pub hyperplane: Vec<(u32, f64)>,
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
    /// The intercept and the margin that go with the solver's last solution.
    pub last: (f64, f64),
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
        let Solved { solution, coefficients, mut intercept, margin, .. } =
            self.solve(formulation, weights, seed.as_ref())?;
        let degenerate = solution.status == Status::Converged
            && margin <= 4.0 * solution.bound
            && matches!(formulation, Formulation::NuClassifier { .. });
        // An indefinite kernel can make the margin negative.
        let margin = if degenerate || margin <= 0.0 {
            margin.abs().max(VANISHED_MARGIN * self.settings.tol)
        } else {
            margin
        };
        let places: Vec<u32> = indices(weights.len())
            .into_iter()
            .filter(|&i| coefficients[i as usize] != 0.0)
            .collect();
        let (support, kept) = (gather(self.members, &places), gather(&coefficients, &places));
        *seed = Some((coefficients, formulation.c()));

        let mut hyperplane = Vec::new();
        if let Some(features) = self.gram.features() {
            let w = solution
                .primal
                .map_or_else(|| features.combine(&support, &kept), |primal| Ok(primal.w))?;
            intercept -= features.shift_score(&w);
            hyperplane = features.by_feature(&w)?;
            hyperplane.iter_mut().for_each(|entry| entry.1 /= margin);
        }
        let Solution { status, steps, violation, objective, .. } = solution;
        let machine = Machine {
            support,
            coefficients: kept.into_iter().map(|coefficient| coefficient / margin).collect(),
            intercept: intercept / margin,
            hyperplane,
            sigmoid: None,
            outcome: Outcome { status, steps, violation, objective, degenerate },
        };
        let finite =
            machine.coefficients.iter().chain([&machine.intercept]).all(|value| value.is_finite());
        if finite { Ok(machine) } else { Err(Error::Overflow) }
    }

    /// Fits Platt's sigmoid to out-of-fold scores.
    /// [`Self::fit`] must have just given `machine` and `seed`.
    pub fn calibrate(
        &mut self,
        (formulation, weights): (Formulation, &[f64]),
        folds: &[u8],
        machine: &mut Machine,
        seed: Option<&Seed>,
    ) -> Result<()> {
        if machine.support.is_empty() {
            machine.sigmoid = Some(Sigmoid::certain(machine.intercept));
            return Ok(());
        }
        let mut scores = self.scores();
        for fold in 0..=folds.iter().copied().max().unwrap_or(0) {
            let kept: Vec<f64> = weights
                .iter()
                .zip(folds)
                .map(|(&w, &of)| if of == fold { 0.0 } else { w })
                .collect();
            // A fold that holds a whole class keeps its in-sample scores.
            if folds.contains(&fold) && self.walkover(formulation, &kept).is_none() {
                let settings = Settings { certify: false, ..*self.settings };
                let status = self.attempt(formulation, &kept, seed, settings)?.solution.status;
                // A fold that a limit cut short spoils the probabilities, which the user must hear.
                if matches!(status, Status::OutOfSteps | Status::OutOfTime) {
                    machine.outcome.status = machine.outcome.status.max(status);
                }
                let held_out = self.scores();
                (0..scores.len())
                    .filter(|&i| folds[i] == fold)
                    .for_each(|i| scores[i] = held_out[i]);
            }
        }
        machine.sigmoid = Some(Sigmoid::fit(&scores, &self.targets, weights));
        Ok(())
    }

    /// The decision values of the last solution, on all rows.
    fn scores(&self) -> Vec<f64> {
        let (intercept, margin) = self.last;
        let margin = if margin > 0.0 { margin } else { f64::INFINITY };
        self.solver.fitted().iter().map(|fitted| (fitted.value + intercept) / margin).collect()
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
            hyperplane: Vec::new(),
            sigmoid: None,
            outcome: Outcome {
                status: Status::Converged,
                steps: 0,
                violation: 0.0,
                objective: 0.0,
                degenerate: false,
            },
        })
    }
}
