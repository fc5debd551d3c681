//! From a formulation to a solved program, with the further solves that some cases need.

use super::Outcome;
use super::formulation::{Formulation, Posed, Scale, Seed, inlier_intercept};
use crate::data::Nonzeros;
use crate::error::require;
use crate::plan::{Goal, Status};
use crate::qp::Certificate;
use crate::runtime::Context;
use crate::solver::{Solution, Solver, Start};
use crate::{Error, Result, linear};

/// A ν-classifier is solved on until its gap is at most this many `tol`s of its margin.
const MARGIN_TOLERANCES: f64 = 20.0;
/// How often, and by how much at a time, its tolerance may tighten for that.
const TIGHTENINGS: usize = 5;
const TIGHTENING: f64 = 0.01;
/// Each tightening may take this many steps, and four times the first solve's. It goes beyond what
/// `tol` asks, and a vanishing margin would make it endless.
const TIGHTENING_STEPS: u64 = 500_000;
/// A stalled solve is rescued if its violation, with rounding, is over this share of the targets'
/// spread.
const ROUGH_VIOLATION: f64 = 0.02;
/// A row is outlying if its k(x, x) is this many times the median.
const OUTLYING: f64 = 1e4;

/// Fits machines on one list of rows.
pub struct Trainer<'a> {
    pub solver: Solver<'a>,
    /// Each row's target: ±1 for classes.
    pub targets: Vec<f64>,
}

/// What a solve starts from.
pub enum Origin<'a> {
    /// An earlier model, if there is one.
    Seed(Option<&'a Seed>),
    /// The variables at which a limit stopped this same solve, and the linear methods' state.
    Stop(Nonzeros, Option<linear::State>),
}

/// A solved program, and the decision function that it gives: (Kβ + intercept)/margin.
pub struct Solved {
    pub posed: Posed,
    pub solution: Solution,
    /// The tolerance on the program's own scale.
    pub tol: f64,
    pub coefficients: Vec<f64>,
    pub intercept: f64,
    pub margin: f64,
}

impl Solved {
    /// Takes a certificate, and reads the intercept and the margin from its levels.
    pub fn set_certificate(&mut self, mut certificate: Certificate) {
        (self.intercept, self.margin) = self.posed.read(&certificate.level_values());
        if let Formulation::OneClass { .. } = self.posed.formulation {
            let extremes = certificate.levels[0].extremes;
            self.intercept = inlier_intercept(extremes, (self.tol - certificate.gap).abs());
            certificate.gap = certificate.gap.max(self.intercept - extremes.bottom);
        }
        self.solution.certificate = certificate;
    }

    pub fn outcome(&self) -> Outcome {
        let Solution {
            status, steps, certificate: Certificate { gap, bound, objective, .. }, ..
        } = self.solution;
        let is_nu = matches!(self.posed.formulation, Formulation::NuClassifier { .. });
        let no_margin = is_nu && status == Status::Converged && self.margin <= 4.0 * bound;
        Outcome { status, steps, violation: gap, bound, objective: objective.value, no_margin }
    }

    pub fn seed(&self) -> Seed {
        Seed {
            coefficients: self.coefficients.clone(),
            scale: Scale::C(self.posed.formulation.c()),
        }
    }

    fn mass(&self) -> f64 {
        self.coefficients.iter().map(|coefficient| coefficient.abs()).sum()
    }
}

impl Trainer<'_> {
    /// Solves the program, and solves it again where a ν-classifier's margin is small, a
    /// ν-regressor's tube has closed, or rounding has stalled it far from the optimum.
    pub fn solve(
        &mut self,
        context: &Context,
        formulation: Formulation,
        weights: &[f64],
        origin: Origin,
        goal: Goal,
    ) -> Result<Solved> {
        let mut solved = self.attempt(context, formulation, weights, origin, goal)?;
        if let Formulation::NuClassifier { .. } = formulation {
            solved = self.tighten(context, solved, weights, goal)?;
        }
        // Where a ν-regressor's tube has closed, both sides of some rows are nonzero, and their
        // difference loses digits. The same model is that of a regressor with no tube.
        if let Formulation::NuRegressor { c, nu } = formulation {
            let allowed = c * nu * weights.iter().sum::<f64>();
            if !solved.solution.status.is_early() && solved.mass() < (1.0 - 1e-9) * allowed {
                let closed =
                    self.go_on(context, &solved, formulation.without_tube(), weights, goal)?;
                if closed.mass() <= allowed && !closed.solution.status.is_early() {
                    solved = closed;
                }
            }
        }
        let Solution { status, certificate: Certificate { bound, .. }, .. } = solved.solution;
        if status == Status::Stalled && bound > ROUGH_VIOLATION * solved.posed.spread {
            return self.rescue(context, solved, formulation, weights, goal);
        }
        Ok(solved)
    }

    /// Dividing by a small margin would magnify the violation, so such a problem is solved further.
    fn tighten(
        &mut self,
        context: &Context,
        mut solved: Solved,
        weights: &[f64],
        goal: Goal,
    ) -> Result<Solved> {
        let allowance = TIGHTENING_STEPS + 4 * solved.solution.steps;
        for _ in 0..TIGHTENINGS {
            let (gap, wanted) = (
                solved.solution.certificate.gap,
                MARGIN_TOLERANCES * goal.tol * solved.margin.max(0.0),
            );
            if solved.solution.status != Status::Converged || gap <= wanted {
                break;
            }
            let tol = (0.5 * wanted).max(TIGHTENING * gap);
            let max_steps = goal.max_steps.min(solved.solution.steps + allowance);
            let finer = self.go_on(
                context,
                &solved,
                solved.posed.formulation,
                weights,
                Goal { tol, max_steps, ..goal },
            )?;
            if finer.solution.status != Status::Converged {
                break;
            }
            solved = finer;
        }
        Ok(solved)
    }

    /// Solves from the coefficients of `solved`, within the steps that it has left.
    fn go_on(
        &mut self,
        context: &Context,
        solved: &Solved,
        formulation: Formulation,
        weights: &[f64],
        goal: Goal,
    ) -> Result<Solved> {
        let seed =
            Seed { coefficients: solved.coefficients.clone(), scale: Scale::C(formulation.c()) };
        let mut next = self.attempt(
            context,
            formulation,
            weights,
            Origin::Seed(Some(&seed)),
            goal.after(solved.solution.steps),
        )?;
        next.solution.steps += solved.solution.steps;
        Ok(next)
    }

    /// Where rounding drowns the scores, the best model is the primal's. Without that, each row's
    /// price C·w is capped so that price × k(x, x) is within what float64 can resolve, which
    /// touches only the outlying rows if there are such. The violation is measured against the
    /// prices asked for.
    fn rescue(
        &mut self,
        context: &Context,
        stalled: Solved,
        formulation: Formulation,
        weights: &[f64],
        goal: Goal,
    ) -> Result<Solved> {
        if stalled.solution.primal.is_some()
            || !formulation.has_c()
            || formulation.c().is_infinite()
        {
            return Ok(stalled);
        }
        let (gram, spread) = (&self.solver.setup.gram, stalled.posed.spread);
        let curvature = |&member: &u32| formulation.c() * gram.diagonal(member).abs();
        let curvatures = levelled(self.solver.scores.members().iter().map(curvature).collect());
        let capped = |cap: f64| {
            let capped = |(weight, curvature): (&f64, &f64)| weight * (cap / curvature).min(1.0);
            Vec::from_iter(weights.iter().zip(&curvatures).map(capped))
        };
        let cap = ROUGH_VIOLATION * spread / (f64::EPSILON * weights.iter().sum::<f64>());
        let capped_rows = curvatures.iter().filter(|&&curvature| curvature > cap).count();
        if capped_rows == 0 || !cap.is_normal() {
            return Ok(stalled);
        }
        let coarse = Goal { tol: ROUGH_VIOLATION * spread.max(1.0), ..goal };
        let mut rescued = self.attempt(
            context,
            formulation,
            &capped(cap),
            Origin::Seed(None),
            coarse.after(stalled.solution.steps),
        )?;
        rescued.solution.steps += stalled.solution.steps;
        if rescued.solution.status.is_early() {
            return Ok(stalled);
        }
        if 2 * capped_rows < weights.len() {
            // Few rows were capped. If their coefficients are small at the optimum, the true
            // problem can be finished from here.
            let whole = self.go_on(context, &rescued, formulation, weights, goal)?;
            if whole.solution.status == Status::Converged {
                return Ok(whole);
            }
        } else {
            // That cap was a worst case. The rounding that it really met shows how much more will
            // do.
            let Certificate { gap, bound, .. } = rescued.solution.certificate;
            let growth = 0.1 * coarse.tol / (bound - gap).max(1e-4 * coarse.tol);
            let next =
                self.go_on(context, &rescued, formulation, &capped(cap * growth.max(1.0)), coarse)?;
            if next.solution.status == Status::Converged {
                rescued = next;
            }
        }
        let frozen = Goal { max_steps: 0, ..goal };
        let mut measured = self.go_on(
            &context.until(None),
            &rescued,
            formulation.without_tube(),
            weights,
            frozen,
        )?;
        (measured.solution.status, measured.solution.primal) = (Status::Stalled, None);
        Ok(Solved { intercept: rescued.intercept, ..measured })
    }

    /// One run of the solver.
    pub fn attempt(
        &mut self,
        context: &Context,
        formulation: Formulation,
        weights: &[f64],
        origin: Origin,
        goal: Goal,
    ) -> Result<Solved> {
        let posed = formulation.pose(context, &self.targets, weights, true)?;
        require!(posed.is_finite(), "C, the weights or y leave float64's range");
        let (problem, tol) = (&posed.problem, posed.tolerance(goal.tol));
        let start = match origin {
            Origin::Seed(Some(seed)) => {
                Start { beta: Some(posed.start_from(seed)), ..Start::default() }
            }
            Origin::Seed(None) => Start { beta: posed.cold_start(), ..Start::default() },
            Origin::Stop(beta, linear) => Start {
                beta: Some(beta.to_dense(problem.variables.len())),
                linear,
                resumes: context.deadline().is_none(),
            },
        };
        let solution = self.solver.solve(context, problem, start, Goal { tol, ..goal });
        let semidefinite = self.solver.setup.gram.kernel().is_semidefinite();
        let solution = solution.map_err(|error| match error {
            Error::Unbounded(_) if semidefinite && formulation.classifies() => Error::NotSeparable,
            Error::Unbounded(_) if semidefinite => {
                Error::Invalid("no function fits every row within epsilon; use a finite C".into())
            }
            other => other,
        })?;
        let (coefficients, certificate) =
            (problem.coefficients(&solution.beta), solution.certificate.clone());
        let mut solved = Solved { posed, solution, tol, coefficients, intercept: 0.0, margin: 1.0 };
        solved.set_certificate(certificate);
        Ok(solved)
    }
}

/// Raises each ordinary value to the largest of them. Ordinary rows then share one cap, and so keep
/// their weights relative to one another.
fn levelled(values: Vec<f64>) -> Vec<f64> {
    let median = *values.clone().select_nth_unstable_by(values.len() / 2, f64::total_cmp).1;
    let ordinary = values.iter().copied().filter(|&value| value <= OUTLYING * median);
    let level = ordinary.fold(0.0, f64::max);
    values.into_iter().map(|value| value.max(level)).collect()
}
