//! One binary kernel machine: a class pair, a regression or a one-class fit.

use super::Outcome;
use super::calibration::{HeldOut, folds};
use super::early_stop::{Judge, NEARLY_OPTIMAL, Scores};
use super::formulation::{Formulation, Seed};
use super::schedule::Turn;
use super::solving::{Origin, Solved, Trainer};
use crate::data::{Nonzeros, gather};
use crate::kernel::Precision;
use crate::model::Sigmoid;
use crate::plan::tuning::{FALLBACK_STEPS, FALLBACK_TOL};
use crate::plan::{Goal, Status};
use crate::qp::Certificate;
use crate::runtime::Context;
use crate::{Error, Result, linear, scores};

/// What stands in for a margin of zero, as a share of `tol`.
const VANISHED_MARGIN: f64 = 1e-3;
/// The share of a calibrated machine's time that goes to the machine itself, before its folds.
pub const OWN_TIME_SHARE: f64 = 0.5;

/// A finished machine.
pub struct Machine {
    /// The coefficients, by the Gram matrix's indices.
    pub support: Nonzeros,
    pub intercept: f64,
    /// For a linear kernel: the nonzeros of w, by feature.
    pub hyperplane: Vec<(u32, f64)>,
    pub sigmoid: Option<Sigmoid>,
    pub outcome: Outcome,
}

impl Machine {
    /// The machine that scores every row alike.
    pub fn constant(intercept: f64, outcome: Outcome) -> Self {
        Self {
            support: Nonzeros::default(),
            intercept,
            hyperplane: Vec::new(),
            sigmoid: None,
            outcome,
        }
    }
}

/// A decision function over the prepared rows.
#[derive(Clone, Default)]
pub struct Function {
    support: Nonzeros,
    /// For a linear kernel, the weights of the slots, if they are not those that `support` gives.
    weights: Option<Vec<f64>>,
    intercept: f64,
}

/// Where a limit stopped a machine's solve.
#[derive(Clone, Default)]
pub struct Resume {
    /// The iterate, unless the solve has not begun.
    beta: Option<Nonzeros>,
    linear: Option<linear::State>,
    /// The best model so far.
    best: Option<Function>,
    /// The running scores, if they were worth the memory.
    pub scores: Option<scores::State>,
    /// The steps taken in this fit.
    pub steps: u64,
}

impl Resume {
    pub fn is_fresh(&self) -> bool {
        self.beta.is_none()
    }

    pub fn falling_back_on(self, fallback: Option<Function>) -> Self {
        Self { best: self.best.or(fallback), ..self }
    }
}

/// The rows' weights in one fit.
#[derive(Clone, Copy)]
pub struct Weights<'a> {
    /// For the price of slack.
    pub slack: &'a [f64],
    /// Each row's fold and its weight in the sigmoid's likelihood, if there is to be one.
    pub calibration: Option<(&'a [u8], &'a [f64])>,
}

impl Trainer<'_> {
    /// Fits one machine, from `resume` or else from `seed`. It leaves in `seed` the start for a
    /// similar machine, and returns where to go on if a limit stopped it.
    pub fn fit(
        &mut self,
        turn: Turn,
        formulation: Formulation,
        weights: Weights,
        seed: &mut Option<Seed>,
        resume: Resume,
    ) -> Result<(Machine, Option<Resume>)> {
        if let Some(side) = self.only_side(formulation, weights.slack) {
            let sigmoid = weights.calibration.map(|_| Sigmoid::certain(side));
            return Ok((Machine { sigmoid, ..Machine::constant(side, Outcome::default()) }, None));
        }
        let Resume { beta, linear, best, scores, steps } = resume;
        scores.into_iter().for_each(|state| self.solver.scores.adopt(state));
        let origin = beta.map_or(Origin::Seed(seed.as_ref()), |beta| Origin::Stop(beta, linear));
        let own_turn = turn.share(if weights.calibration.is_some() { OWN_TIME_SHARE } else { 1.0 });
        let goal = self.solver.setup.plan.settings.goal().after(steps);
        let mut solved = self.solve(&own_turn.context, formulation, weights.slack, origin, goal)?;
        let function =
            self.best_function(own_turn, formulation, weights.slack, &mut solved, best, true)?;
        let mut outcome = solved.outcome();
        outcome.steps += steps;
        *seed = Some(solved.seed());

        let mut sigmoid = None;
        if let Some(calibration) = weights.calibration {
            let (fitted, status) = self.calibrate(
                turn,
                formulation,
                weights.slack,
                calibration,
                &function,
                seed.as_ref(),
            )?;
            // A fold that a limit cut short spoils the probabilities, which the user must hear.
            (sigmoid, outcome.status) = (Some(fitted), outcome.status.max(status));
        }
        let resume = outcome.status.is_early().then(|| Resume {
            beta: Some(Nonzeros::of(
                solved.solution.linear.as_ref().map_or(&solved.solution.beta, |state| &state.beta),
            )),
            linear: solved.solution.linear,
            best: Some(function.clone()),
            scores: None,
            steps: outcome.steps,
        });
        Ok((self.machine(&turn.context.until(None), function, sigmoid, outcome)?, resume))
    }

    /// A rough solution, if it takes no longer than the context allows. A failure of the arithmetic
    /// is left for the whole solve to report, or not to meet.
    pub fn sketch(
        &mut self,
        context: &Context,
        formulation: Formulation,
        weights: &[f64],
    ) -> Result<Option<Function>> {
        if context.is_late()
            || self.only_side(formulation, weights).is_some()
            || weights.iter().all(|&w| w == 0.0)
        {
            return Ok(None);
        }
        let max_steps = self
            .solver
            .setup
            .plan
            .settings
            .goal()
            .max_steps
            .min(FALLBACK_STEPS * weights.len() as u64);
        let goal = Goal { tol: FALLBACK_TOL, max_steps, certify: false };
        match self.attempt(context, formulation, weights, Origin::Seed(None), goal) {
            Ok(solved) if solved.solution.status == Status::Converged => {
                Ok(Some(self.function_of(&solved, true)))
            }
            Err(error @ Error::OutOfMemory(_)) => Err(error),
            _ => Ok(None),
        }
    }

    /// The side that has all the weight, ±1, or zero if neither has any. None for other machines.
    fn only_side(&self, formulation: Formulation, weights: &[f64]) -> Option<f64> {
        let has = |side: f64| self.targets.iter().zip(weights).any(|(&y, &w)| y == side && w > 0.0);
        let one_sided = formulation.classifies() && !(has(1.0) && has(-1.0));
        one_sided.then(|| f64::from(i8::from(has(1.0)) - i8::from(has(-1.0))))
    }

    /// The function with these coefficients and weights, which have this intercept and margin.
    fn function(
        &self,
        mut support: Nonzeros,
        mut weights: Option<Vec<f64>>,
        (intercept, margin): (f64, f64),
    ) -> Function {
        // A ν-classifier's margin can vanish, and an indefinite kernel can make it negative.
        let margin =
            margin.abs().max(VANISHED_MARGIN * self.solver.setup.plan.settings.tol.min(1.0));
        support
            .values
            .iter_mut()
            .chain(weights.iter_mut().flatten())
            .for_each(|value| *value /= margin);
        Function { support, weights, intercept: intercept / margin }
    }

    /// The function of the solution's β, with the linear methods' weights if `primal` and it has
    /// them.
    fn function_of(&self, solved: &Solved, primal: bool) -> Function {
        let support = Nonzeros::of(&solved.coefficients).renamed(self.solver.scores.members());
        match solved.solution.primal.as_ref().filter(|_| primal) {
            Some(point) => {
                let (weights, levels) =
                    point.split_at(point.len() - solved.posed.problem.totals.len());
                self.function(support, Some(weights.to_vec()), solved.posed.read(levels))
            }
            None => self.function(support, None, (solved.intercept, solved.margin)),
        }
    }

    /// The solution's function, or after an early stop the best one at hand. If the time ran out
    /// before the solution was certified, this estimates its violation, or with `measures` tries
    /// to measure it.
    fn best_function(
        &mut self,
        turn: Turn,
        formulation: Formulation,
        weights: &[f64],
        solved: &mut Solved,
        earlier: Option<Function>,
        measures: bool,
    ) -> Result<Function> {
        if !solved.solution.status.is_early() {
            return Ok(self.function_of(solved, true));
        }
        let (context, members) = (turn.context.until(None), self.solver.scores.members());
        let mut functions = Vec::from_iter(earlier);
        if let Some(subsample) = solved.solution.subsample.take() {
            functions.push(self.function(
                subsample.support,
                None,
                solved.posed.read(&subsample.levels),
            ));
        }
        if solved.solution.primal.is_some() {
            functions.push(self.function_of(solved, true));
        }
        let iterate = Function {
            support: Nonzeros::of(&solved.coefficients).renamed(members),
            ..Function::default()
        };
        let size = self.judged_rows(turn, functions.iter().chain([&iterate]));
        let judge = Judge::new(formulation.criterion(), &self.targets, weights, size);
        let score = |function: &Function| {
            Ok(Scores {
                sums: self.sums(&context, function, &judge.rows)?,
                intercept: function.intercept,
            })
        };
        let mut scores = functions.iter().map(score).collect::<Result<Vec<_>>>()?;
        let fitted = self.sums(&context, &iterate, &judge.rows)?;

        if solved.solution.status == Status::OutOfTime {
            let (problem, beta) = (&solved.posed.problem, &solved.solution.beta);
            let measured = if measures {
                self.solver.measure(&turn.measuring(), problem, beta, solved.tol)?
            } else {
                None
            };
            let estimate =
                || Certificate::estimate(problem, beta, &judge.rows, &judge.multiplicity, &fitted);
            solved.set_certificate(measured.map_or_else(estimate, Ok)?);
        }
        let last = self.function_of(solved, false);
        let scale = last
            .support
            .values
            .first()
            .zip(iterate.support.values.first())
            .map_or(1.0, |(a, b)| a / b);
        scores.push(Scores {
            sums: fitted.iter().map(|sum| scale * sum).collect(),
            intercept: last.intercept,
        });
        functions.push(last);
        let nearly_optimal =
            solved.solution.certificate.gap * scale <= NEARLY_OPTIMAL * solved.posed.spread;
        Ok(match judge.choose(&scores, nearly_optimal) {
            Some((index, intercept)) => Function { intercept, ..functions.swap_remove(index) },
            None => Function { intercept: judge.constant, ..Function::default() },
        })
    }

    /// The number of rows on which there is time to score these functions.
    fn judged_rows<'f>(&self, turn: Turn, functions: impl Iterator<Item = &'f Function>) -> usize {
        let is_linear = self.solver.setup.gram.features().is_some();
        let support =
            functions.map(|function| if is_linear { 16 } else { function.support.len() }).sum();
        self.solver
            .setup
            .plan
            .judged_rows(support, turn.grace.map(|grace| 0.5 * grace.as_secs_f64()))
    }

    /// A function's scores on some rows, without its intercept.
    fn sums(&self, context: &Context, function: &Function, rows: &[u32]) -> Result<Vec<f64>> {
        let (gram, rows) = (&self.solver.setup.gram, gather(self.solver.scores.members(), rows));
        if let Some((features, weights)) = gram.features().zip(function.weights.as_ref()) {
            return Ok(rows.iter().map(|&row| features.dot(row, weights)).collect());
        }
        let Nonzeros { indices, values } = &function.support;
        let precision = self.solver.setup.plan.precision(usize::MAX).max(gram.least_precision());
        let mut sums = gram.product(context, precision, &rows, indices, values)?;
        // Large coefficients can cancel past what float32 holds.
        if sums
            .iter()
            .any(|sum| sum.error.is_finite() && sum.error > 10.0 * (1.0 + sum.value.abs()))
        {
            sums = gram.product(context, Precision::Double, &rows, indices, values)?;
        }
        Ok(sums.into_iter().map(|sum| sum.value).collect())
    }

    /// Platt's sigmoid from out-of-fold scores, and the status of a fold that a limit stopped.
    fn calibrate(
        &mut self,
        turn: Turn,
        formulation: Formulation,
        weights: &[f64],
        (fold_of, likelihood_weights): (&[u8], &[f64]),
        own: &Function,
        seed: Option<&Seed>,
    ) -> Result<(Sigmoid, Status)> {
        let (mut held_out, mut status) = (HeldOut::default(), Status::Converged);
        let goal = Goal { certify: false, ..self.solver.setup.plan.settings.goal() };
        for fold in folds(fold_of, weights) {
            let closing = self.solver.setup.plan.closing_seconds(weights.len());
            let turn = turn.share((fold.remaining as f64).recip()).sooner(closing);
            // A fold that holds a whole class keeps its in-sample scores.
            let (mut rows, mut function, mut sums) = (fold.held_out.clone(), None, None);
            if self.only_side(formulation, &fold.weights).is_none() {
                let mut solved = self.attempt(
                    &turn.context,
                    formulation,
                    &fold.weights,
                    Origin::Seed(seed),
                    goal,
                )?;
                if solved.solution.status.is_early() {
                    status = status.max(solved.solution.status);
                    let best = self.best_function(
                        turn,
                        formulation,
                        &fold.weights,
                        &mut solved,
                        None,
                        false,
                    )?;
                    let step = rows.len().div_ceil(self.judged_rows(turn, [&best].into_iter()));
                    (rows, function) = (rows.into_iter().step_by(step).collect(), Some(best));
                } else {
                    let (values, Solved { intercept, margin, .. }) =
                        (self.solver.scores.values(), solved);
                    let margin = if margin > 0.0 { margin } else { f64::INFINITY };
                    sums = Some(
                        rows.iter()
                            .map(|&row| (values[row as usize].value + intercept) / margin)
                            .collect(),
                    );
                }
            }
            let function = function.as_ref().unwrap_or(own);
            let (scores, intercept) = match sums {
                Some(scores) => (scores, 0.0),
                None => {
                    (self.sums(&turn.context.until(None), function, &rows)?, function.intercept)
                }
            };
            let multiplicity = fold.held_out.len() as f64 / rows.len() as f64;
            for (row, score) in rows.into_iter().map(|row| row as usize).zip(scores) {
                held_out.push(
                    score + intercept,
                    self.targets[row],
                    multiplicity * likelihood_weights[row],
                );
            }
        }
        Ok((held_out.sigmoid(), status))
    }

    /// The function in the caller's terms.
    pub fn machine(
        &self,
        context: &Context,
        function: Function,
        sigmoid: Option<Sigmoid>,
        outcome: Outcome,
    ) -> Result<Machine> {
        let (Function { support, weights, mut intercept }, mut hyperplane) = (function, Vec::new());
        if let Some(features) = self.solver.setup.gram.features() {
            let w = weights
                .map_or_else(|| features.combine(context, &support.indices, &support.values), Ok)?;
            intercept -= features.shift_score(&w);
            hyperplane = features.by_feature(&w)?;
        }
        let finite = support.values.iter().chain([&intercept]).all(|value| value.is_finite());
        if finite {
            Ok(Machine { support, intercept, hyperplane, sigmoid, outcome })
        } else {
            Err(Error::Overflow)
        }
    }
}
