//! From a formulation to a solved program, with the second attempts that some cases need.

use super::formulation::{Formulation, Posed, inlier_intercept};
use super::machine::{Seed, Trainer};
use crate::error::require;
use crate::solver::{Settings, Solution, Status};
use crate::{Error, Result};

/// A ν-classifier is solved on until its gap is at most this many `tol`s of its margin.
const MARGIN_TOLERANCES: f64 = 20.0;
/// How often, and by how much at a time, its tolerance may tighten for that.
const TIGHTENINGS: usize = 5;
const TIGHTENING: f64 = 0.01;
/// Each tightening may take this many steps, and four times the first solve's. It is a courtesy
/// beyond `tol`, and a vanishing margin would make it endless.
const TIGHTENING_STEPS: u64 = 500_000;
/// Scores whose violation and rounding stay within this share of the targets' spread are usable.
const USABLE: f64 = 0.02;

/// A solved program, and the decision function that it gives: (Kβ + intercept)/margin.
pub struct Solved {
    pub solution: Solution,
    pub coefficients: Vec<f64>,
    pub intercept: f64,
    pub margin: f64,
    /// See [`Posed::spread`].
    spread: f64,
}

impl Solved {
    fn mass(&self) -> f64 {
        self.coefficients.iter().map(|coefficient| coefficient.abs()).sum()
    }
}

impl Trainer<'_, '_> {
    /// Solves the program, and mends what the solver alone cannot know to be wrong.
    pub fn solve(
        &mut self,
        formulation: Formulation,
        weights: &[f64],
        seed: Option<&Seed>,
    ) -> Result<Solved> {
        let mut solved = self.attempt(formulation, weights, seed, *self.settings)?;
        // Dividing by a small margin would blow the violation up, so such a problem is solved
        // further.
        let allowance = TIGHTENING_STEPS + 4 * solved.solution.steps;
        for _ in 0..TIGHTENINGS {
            let wanted = MARGIN_TOLERANCES * self.settings.tol * solved.margin.max(0.0);
            if solved.solution.status != Status::Converged || solved.solution.violation <= wanted {
                break;
            }
            let tol = (0.5 * wanted).max(TIGHTENING * solved.solution.violation);
            let finer = self.resume_for(&solved, (formulation, weights), tol, allowance)?;
            if finer.solution.status != Status::Converged {
                break;
            }
            solved = finer;
        }
        // Where a ν-regressor's two sides overlap, their difference loses digits that are not
        // needed.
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
    fn resume(&mut self, solved: &Solved, run: (Formulation, &[f64]), tol: f64) -> Result<Solved> {
        self.resume_for(solved, run, tol, u64::MAX)
    }

    fn resume_for(
        &mut self,
        solved: &Solved,
        (formulation, weights): (Formulation, &[f64]),
        tol: f64,
        steps: u64,
    ) -> Result<Solved> {
        let left =
            self.settings.max_steps.unwrap_or(u64::MAX).saturating_sub(solved.solution.steps);
        let max_steps = Some(left.min(steps));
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

    /// Where rounding drowns the scores, the best model is the primal's, or else that of the
    /// largest C which float64 can still resolve. Its violation is measured against the C asked
    /// for.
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
            let tol = USABLE * solved.spread.max(1.0);
            solved = self.resume(&solved, (formulation.with_c(resolvable), weights), tol)?;
            // That C was a worst case. The rounding that it really met shows how much more will do.
            let rounding = (solved.solution.bound - solved.solution.violation).max(1e-4 * tol);
            let bolder = formulation
                .with_c((resolvable * 0.1 * tol / rounding).clamp(resolvable, formulation.c()));
            let next = self.resume(&solved, (bolder, weights), tol)?;
            solved = if next.solution.status == Status::Converged { next } else { solved };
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
    pub fn attempt(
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
