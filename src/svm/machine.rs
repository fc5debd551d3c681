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
/// What stands in for a margin of zero, as a share of `tol`.
const VANISHED_MARGIN: f64 = 1e-3;
/// Scores whose violation and rounding stay within this share of the targets' spread are usable.
const USABLE: f64 = 0.02;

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

/// A solved program, and the decision function that it gives: (Kβ + intercept)/margin.
struct Solved {
    solution: Solution,
    coefficients: Vec<f64>,
    intercept: f64,
    margin: f64,
    /// See [`Posed::spread`].
    spread: f64,
}

impl Solved {
    fn mass(&self) -> f64 {
        self.coefficients.iter().map(|coefficient| coefficient.abs()).sum()
    }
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

    /// Fits Platt's sigmoid to out-of-fold scores. [`Self::fit`] must have just given `machine` and `seed`.
    pub fn calibrate(
        &mut self,
        (formulation, weights): (Formulation, &[f64]),
        folds: &[u8],
        machine: &Machine,
        seed: Option<&Seed>,
    ) -> Result<Sigmoid> {
        if machine.support.is_empty() {
            return Ok(Sigmoid::certain(machine.intercept));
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
                self.attempt(
                    formulation,
                    &kept,
                    seed,
                    Settings { certify: false, ..*self.settings },
                )?;
                let held_out = self.scores();
                (0..scores.len())
                    .filter(|&i| folds[i] == fold)
                    .for_each(|i| scores[i] = held_out[i]);
            }
        }
        Ok(Sigmoid::fit(&scores, &self.targets, weights))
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

    /// Solves the program, and mends what the solver alone cannot know to be wrong.
    fn solve(
        &mut self,
        formulation: Formulation,
        weights: &[f64],
        seed: Option<&Seed>,
    ) -> Result<Solved> {
        let mut solved = self.attempt(formulation, weights, seed, *self.settings)?;
        // Dividing by a small margin would blow the violation up, so such a problem is solved further.
        for _ in 0..TIGHTENINGS {
            let wanted = MARGIN_TOLERANCES * self.settings.tol * solved.margin.max(0.0);
            if solved.solution.status != Status::Converged || solved.solution.violation <= wanted {
                break;
            }
            let tol = (0.5 * wanted).max(TIGHTENING * solved.solution.violation);
            let finer = self.resume(&solved, (formulation, weights), tol)?;
            if finer.solution.status != Status::Converged {
                break;
            }
            solved = finer;
        }
        // Where a ν-regressor's two sides overlap, their difference loses digits that are not needed.
        if let Formulation::NuRegressor { c, nu } = formulation {
            let allowed = c * nu * weights.iter().sum::<f64>();
            if solved.mass() < (1.0 - 1e-9) * allowed {
                let tubeless =
                    self.resume(&solved, (formulation.without_tube(), weights), self.settings.tol)?;
                solved = if tubeless.mass() <= allowed { tubeless } else { solved };
            }
        }
        if solved.solution.status == Status::Stalled
            && solved.solution.bound > USABLE * solved.spread
        {
            return self.rescue(solved, formulation, weights);
        }
        Ok(solved)
    }

    /// Goes on from `solved`, within the steps that are left.
    fn resume(
        &mut self,
        solved: &Solved,
        (formulation, weights): (Formulation, &[f64]),
        tol: f64,
    ) -> Result<Solved> {
        let max_steps =
            self.settings.max_steps.map(|most| most.saturating_sub(solved.solution.steps));
        let seed = (solved.coefficients.clone(), formulation.c());
        let mut next = self.attempt(
            formulation,
            weights,
            Some(&seed),
            Settings { tol, max_steps, ..*self.settings },
        )?;
        next.solution.steps += solved.solution.steps;
        Ok(next)
    }

    /// Where rounding drowns the scores, the best model is the primal's, or else that of the largest
    /// C which float64 can still resolve. Its violation is measured against the C asked for.
    fn rescue(
        &mut self,
        mut solved: Solved,
        formulation: Formulation,
        weights: &[f64],
    ) -> Result<Solved> {
        let height =
            self.gram.diagonal().into_iter().fold(0.0f64, |most, entry| most.max(entry.abs()));
        let resolvable =
            USABLE * solved.spread / (f64::EPSILON * height * weights.iter().sum::<f64>());
        let primal = solved.solution.primal.take();
        if let Some(primal) = &primal {
            solved.coefficients =
                formulation.pose(&self.targets, weights).problem.coefficients(&primal.beta);
        } else if formulation.with_c(resolvable).c() < formulation.c() && resolvable.is_normal() {
            solved.coefficients.fill(0.0);
            solved = self.resume(
                &solved,
                (formulation.with_c(resolvable), weights),
                USABLE * solved.spread,
            )?;
        } else {
            return Ok(solved);
        }
        let (seed, frozen) = (
            (solved.coefficients, formulation.c()),
            Settings { max_steps: Some(0), ..*self.settings },
        );
        let mut measured =
            self.attempt(formulation.without_tube(), weights, Some(&seed), frozen)?;
        (measured.solution.status, measured.solution.steps) =
            (Status::Stalled, solved.solution.steps);
        measured.solution.primal = primal;
        Ok(Solved { intercept: solved.intercept, ..measured })
    }

    /// One run of the solver.
    fn attempt(
        &mut self,
        formulation: Formulation,
        weights: &[f64],
        seed: Option<&Seed>,
        mut settings: Settings,
    ) -> Result<Solved> {
        let Posed { problem, spread, shift, shortfalls } = formulation.pose(&self.targets, weights);
        let finite =
            problem.totals.iter().all(|total| total.is_finite()) && (shift + spread).is_finite();
        require!(
            finite && problem.variables.iter().all(|v| v.ridge.is_finite()),
            "C, the weights or y leave float64's range"
        );
        settings.tol = (spread.min(1.0) * settings.tol).max(f64::MIN_POSITIVE);
        let seeded = seed.map(|(coefficients, c)| formulation.seed(&problem, coefficients, *c));
        let start = seeded.or_else(|| formulation.cold_start(&problem));
        let mut solution = self.solver.solve(self.context, &problem, start, &settings).map_err(
            |error| match error {
                Error::NotSeparable if problem.paired => Error::Invalid(
                    "no function fits every row within epsilon; use a finite C".into(),
                ),
                other => other,
            },
        )?;
        let levels: Vec<f64> = solution.levels.iter().map(|level| level.value).collect();
        let (mut intercept, margin) = formulation
            .read(solution.primal.as_ref().map_or(&levels, |primal| &primal.levels), shortfalls);
        if let (Formulation::OneClass { .. }, None) = (formulation, &solution.primal) {
            intercept =
                inlier_intercept(solution.levels[0], (settings.tol - solution.violation).abs());
            solution.violation = solution.violation.max(intercept - solution.levels[0].bottom);
        }
        self.last = formulation.read(&levels, shortfalls);
        Ok(Solved {
            coefficients: problem.coefficients(&solution.beta),
            solution,
            intercept: intercept + shift,
            margin,
            spread,
        })
    }
}
