//! One linear problem: a class against the rest, a regression, or Crammer and Singer's.

use super::calibration::{HeldOut, folds};
use super::early_stop::{Judge, NEARLY_OPTIMAL, Scores};
use super::machine::{OWN_TIME_SHARE, Weights};
use super::schedule::Turn;
use super::{Formulation, LinearSpec, Outcome};
use crate::Result;
use crate::error::require;
use crate::kernel::Features;
use crate::linear::{self, Certificate, Intercept, Program, State};
use crate::model::Sigmoid;
use crate::plan::tuning::MOST_JUDGED_ROWS;
use crate::plan::{Goal, Plan, Status, Work};
use crate::qp::{Problem, Variable};
use crate::runtime::{Context, in_time};

/// The violation, relative to the scores, that counts as full precision.
const LEAST_VIOLATION: f64 = 1e-11;

/// What one problem predicts.
#[derive(Clone, Copy)]
pub enum Task<'a> {
    /// Signs ±1 or values, with one hyperplane.
    Separable(&'a [f64]),
    /// Each row's class among so many, with a hyperplane for each.
    Coupled(&'a [u32], usize),
}

/// A fitted problem.
#[derive(Clone)]
pub struct LinearMachine {
    /// The weights of the slots for each hyperplane in turn, and each one's intercept.
    pub weights: Vec<f64>,
    pub intercepts: Vec<f64>,
    pub sigmoids: Vec<Sigmoid>,
    pub outcome: Outcome,
    /// Where the solve ended.
    pub state: Option<State>,
}

pub struct LinearTrainer<'a> {
    pub features: Features<'a>,
    pub members: &'a [u32],
    pub plan: &'a Plan,
    pub spec: LinearSpec,
    pub formulation: Formulation,
    pub task: Task<'a>,
    pub work: Work,
}

/// The state of an earlier solve.
pub enum Earlier {
    /// Of this same problem, with the steps that it has taken in this fit.
    Same(State, u64),
    /// Of a problem that may differ.
    Similar(State),
}

impl LinearTrainer<'_> {
    pub fn fit(
        &mut self,
        turn: Turn,
        weights: Weights,
        earlier: Option<Earlier>,
    ) -> Result<LinearMachine> {
        let own_turn = turn.share(if weights.calibration.is_some() { OWN_TIME_SHARE } else { 1.0 });
        let mut machine = self.solve(own_turn, weights.slack, earlier)?;
        let Some((fold_of, likelihood_weights)) = weights.calibration else { return Ok(machine) };

        let mut held_out = Vec::from_iter(machine.intercepts.iter().map(|_| HeldOut::default()));
        for fold in folds(fold_of, weights.slack) {
            // A fold that holds a whole side keeps its in-sample scores.
            let mut of_fold = None;
            if self.only_side(&fold.weights).is_none() {
                let (turn, start) =
                    (turn.share((fold.remaining as f64).recip()), machine.state.clone());
                let status = of_fold
                    .insert(self.solve(turn, &fold.weights, start.map(Earlier::Similar))?)
                    .outcome
                    .status;
                machine.outcome.status = machine.outcome.status.max(if status.is_early() {
                    status
                } else {
                    Status::Converged
                });
            }
            for (output, held_out) in held_out.iter_mut().enumerate() {
                let scorer = of_fold.as_ref().unwrap_or(&machine);
                for (&row, sum) in
                    fold.held_out.iter().zip(self.sums(scorer, output, &fold.held_out))
                {
                    let sign = match self.task {
                        Task::Separable(signs) => signs[row as usize],
                        Task::Coupled(labels, _) => {
                            if labels[row as usize] as usize == output {
                                1.0
                            } else {
                                -1.0
                            }
                        }
                    };
                    held_out.push(
                        sum + scorer.intercepts[output],
                        sign,
                        likelihood_weights[row as usize],
                    );
                }
            }
        }
        machine.sigmoids = held_out.iter().map(HeldOut::sigmoid).collect();
        Ok(machine)
    }

    /// The side that has all the weight, if this is a class against the rest and one has.
    fn only_side(&self, weights: &[f64]) -> Option<f64> {
        let Task::Separable(signs) = self.task else { return None };
        let has = |side: f64| signs.iter().zip(weights).any(|(&y, &w)| y == side && w > 0.0);
        [1.0, -1.0].into_iter().find(|&side| self.formulation.classifies() && !has(-side))
    }

    /// A hyperplane's wᵀx on some rows.
    pub fn sums(&self, machine: &LinearMachine, output: usize, rows: &[u32]) -> Vec<f64> {
        let slots = self.features.layout().slots;
        let weights = &machine.weights[output * slots..][..slots];
        rows.iter().map(|&row| self.features.dot(self.members[row as usize], weights)).collect()
    }

    /// The program's variables, the constant taken from the targets, and the scale of the scores.
    fn pose(&self, context: &Context, weights: &[f64]) -> Result<(Problem, f64, f64)> {
        let (labels, classes) = match self.task {
            Task::Coupled(labels, classes) => (labels, classes),
            Task::Separable(targets) => {
                let posed = self.formulation.pose(
                    context,
                    targets,
                    weights,
                    self.spec.intercept == Intercept::Free,
                )?;
                require!(posed.is_finite(), "C, the weights or y leave float64's range");
                return Ok((posed.problem, posed.shift, posed.spread));
            }
        };
        // A row's own class must outscore each other by one. Its variable is the sum of theirs.
        let mut variables = crate::memory::reserved(labels.len() * classes)?;
        for (&label, weight) in labels.iter().zip(weights) {
            let price = self.formulation.c() * weight;
            require!(price.is_finite(), "C or the weights leave float64's range");
            let of_class = |class| {
                if class == label {
                    Variable::reaching(price, 1.0)
                } else {
                    Variable::reaching(-price, 0.0)
                }
            };
            variables.extend((0..classes as u32).map(of_class));
        }
        Ok((Problem { variables, paired: false, totals: vec![0.0; classes] }, 0.0, 1.0))
    }

    fn solve(
        &mut self,
        turn: Turn,
        weights: &[f64],
        earlier: Option<Earlier>,
    ) -> Result<LinearMachine> {
        let (problem, shift, spread) = self.pose(&turn.context, weights)?;
        let LinearSpec { penalty, intercept, .. } = self.spec;
        let mut program = Program {
            intercept,
            penalty,
            ..Program::separable(self.features, self.members, &problem)
        };
        if let Task::Coupled(_, classes) = self.task {
            (program.coupled, program.per_row) = (true, classes);
        }
        let suits = |state: &State| {
            state.beta.len() == problem.variables.len() && state.point.len() == program.len()
        };
        let (mut state, steps) = match earlier {
            Some(Earlier::Same(state, steps)) => (state, steps),
            Some(Earlier::Similar(state)) if suits(&state) => (state.carried_over_to(&program), 0),
            _ => (State::new(vec![0.0; problem.variables.len()]), 0),
        };
        let goal = self.plan.settings.goal().after(steps);
        let goal = Goal { tol: (spread.min(1.0) * goal.tol).max(f64::MIN_POSITIVE), ..goal };
        let mut ended =
            linear::solve(&turn.context, &program, self.plan, &mut state, goal, &mut self.work)?;
        if self.plan.full_precision && ended.status == Status::Converged {
            let finest = Goal { tol: LEAST_VIOLATION * spread, ..goal.after(ended.steps) };
            self.refine(&turn.context, &program, &mut state, &mut ended, finest)?;
        }
        self.work.solves += 1;

        let measure = || {
            in_time(Certificate::issue(
                &turn.measuring(),
                &program,
                &state.point,
                &state.beta,
                goal.tol,
            ))
        };
        let certificate = if ended.certificate.is_some() { ended.certificate } else { measure()? };
        let (violation, bound) =
            certificate.as_ref().map_or((f64::INFINITY, f64::INFINITY), |c| (c.violation, c.bound));
        let status = if bound <= goal.tol { Status::Converged } else { ended.status };
        let mut point = certificate
            .filter(|_| status == Status::Converged)
            .map_or_else(|| state.point.clone(), |c| c.point);
        let intercepts =
            (0..program.outputs()).map(|unit| program.level(&point, unit) + shift).collect();
        point.truncate(program.first_level());
        let outcome = Outcome {
            status,
            steps: steps + ended.steps,
            violation,
            bound,
            objective: f64::NAN,
            no_margin: false,
        };
        let mut machine = LinearMachine {
            weights: point,
            intercepts,
            sigmoids: Vec::new(),
            outcome,
            state: Some(state),
        };
        if let (Task::Separable(targets), true) =
            (self.task, status.is_early() && intercept != Intercept::Absent)
        {
            self.keep_best(&mut machine, targets, weights, violation <= NEARLY_OPTIMAL * spread);
        }
        Ok(machine)
    }

    /// Takes a certified solve as far as float64 allows, so that equal problems give equal models.
    /// If rounding makes that worse, the solve stays as it was.
    fn refine(
        &mut self,
        context: &Context,
        program: &Program,
        state: &mut State,
        ended: &mut linear::Outcome,
        goal: Goal,
    ) -> Result<()> {
        let bound = |outcome: &linear::Outcome| {
            outcome.certificate.as_ref().map_or(f64::INFINITY, |certificate| certificate.bound)
        };
        if bound(ended) > goal.tol {
            let mut further = state.clone();
            let refined =
                linear::solve(context, program, self.plan, &mut further, goal, &mut self.work)?;
            ended.steps += refined.steps;
            if bound(&refined) < bound(ended) {
                (*state, ended.certificate) = (further, refined.certificate);
            }
        }
        Ok(())
    }

    /// Gives a machine that stopped early its best intercept, or makes it a constant if that is
    /// better.
    fn keep_best(
        &self,
        machine: &mut LinearMachine,
        targets: &[f64],
        weights: &[f64],
        nearly_optimal: bool,
    ) {
        let judge = Judge::new(self.formulation.criterion(), targets, weights, MOST_JUDGED_ROWS);
        let scores =
            Scores { sums: self.sums(machine, 0, &judge.rows), intercept: machine.intercepts[0] };
        let choice = judge.choose(&[scores], nearly_optimal);
        machine.intercepts[0] = choice.map_or(judge.constant, |(_, intercept)| intercept);
        if choice.is_none() {
            machine.weights.fill(0.0);
        }
    }
}
