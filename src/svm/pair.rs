//! Fits the machines of one pair of classes. A regression or a one-class fit is a single such pair.

use std::collections::HashMap;
use std::sync::Mutex;

use super::assembly::Assembly;
use super::formulation::{Scale, Seed};
use super::machine::{Function, Machine, Resume, Weights};
use super::schedule::Turn;
use super::solving::Trainer;
use super::training::{EarlierModel, Options};
use super::{Formulation, Outcome, Run, Targets};
use crate::Result;
use crate::data::{gather, scattered};
use crate::model::Sigmoid;
use crate::plan::tuning::{FALLBACK_SHARE, FEWEST_FALLBACK_ROWS};
use crate::plan::{Plan, Room, Status, Work};
use crate::runtime::lock;
use crate::solver::{Setup, Solver, Workspace};

/// The outcome of a problem whose solve had no time to begin.
const UNMEASURED: Outcome = Outcome {
    status: Status::OutOfTime,
    steps: 0,
    violation: f64::INFINITY,
    bound: f64::INFINITY,
    objective: 0.0,
    no_margin: false,
};

/// What all the pairs of a fit share.
pub struct Job<'a> {
    pub setup: &'a Setup<'a>,
    pub targets: Targets<'a>,
    pub runs: &'a [Run<'a>],
    pub options: &'a Options<'a>,
    pub whole: Turn<'a>,
    /// Where each class begins among the Gram matrix's indices, and where the last ends.
    pub starts: &'a [u32],
    pub pairs: Vec<(u16, u16)>,
    /// For each run: its classes' weights, and its model.
    pub masses: Vec<Vec<f64>>,
    pub assemblies: Mutex<Vec<Assembly>>,
}

impl Job<'_> {
    fn pair(&self, number: u32) -> (usize, usize) {
        let (first, second) = self.pairs[number as usize];
        (first.into(), second.into())
    }

    pub fn members(
        &self,
        number: u32,
    ) -> std::iter::Chain<std::ops::Range<u32>, std::ops::Range<u32>> {
        let (first, second) = self.pair(number);
        let class = |class: usize| self.starts[class]..self.starts[class + 1];
        class(first).chain(if second == first { 0..0 } else { class(second) })
    }

    fn enter(&self, run: usize, number: u32, machine: Machine, work: Work) {
        self.whole.context.report(|progress| progress.done = progress.total.min(progress.done + 1));
        let mut assemblies = lock(&self.assemblies);
        assemblies[run].insert(number as usize, self.pair(number), machine);
        assemblies[run].work += work;
    }

    /// Fits a pair's machine for each run. Returns where to go on if there is one run, and a limit
    /// stopped it.
    pub fn fit_pair(
        &self,
        turn: Turn,
        number: u32,
        mut resume: Option<Resume>,
        workspace: &mut Workspace,
    ) -> Result<Option<Resume>> {
        let (setup, (first, second)) = (self.setup, self.pair(number));
        if self.pairs.len() > 2 && self.whole.context.is_late() && resume.is_none() {
            for run in 0..self.runs.len() {
                self.enter(run, number, self.stand_in(run, number, workspace)?, Work::default());
            }
            return Ok((self.runs.len() == 1).then(Resume::default));
        }
        if resume.as_ref().is_some_and(|resume| {
            resume.steps > 0 && resume.steps >= setup.plan.settings.goal().max_steps
        }) {
            return Ok(resume);
        }
        let mut fallback = None;
        if self.runs.len() == 1 && resume.as_ref().is_none_or(Resume::is_fresh) {
            fallback = self.fallback(turn, number, workspace)?;
        }
        let sample = self
            .sample_size(number)
            .filter(|_| resume.is_none())
            .map(|size| self.sample(0, number, size));
        let is_sample = sample.is_some();
        let (members, factors) = sample.unwrap_or_else(|| {
            let mut members: Vec<u32> = self.members(number).collect();
            setup.gram.arrange(&mut members);
            (members, Vec::new())
        });
        let (rows, turn) = (
            gather(setup.gram.rows(), &members),
            turn.sooner(setup.plan.closing_seconds(members.len())),
        );
        let mut trainer = self.trainer(number, &members, workspace, turn.room)?;
        trainer.solver.scores.work.problems_with_cells =
            setup.gram.evaluator().is_some_and(|e| e.has_cells()).into();
        turn.context.check_interrupt_only()?;
        let mut seed = self.seed((first, second), &rows);
        let folds =
            self.options.folds.filter(|_| first != second).map(|folds| gather(folds, &rows));
        for (index, run) in self.runs.iter().enumerate() {
            let slack = self.slack_weights(index, &members, &factors);
            let mut likelihood =
                if folds.is_some() { gather(run.weights, &rows) } else { Vec::new() };
            likelihood.iter_mut().zip(&factors).for_each(|(weight, factor)| *weight *= factor);
            let weights = Weights {
                slack: &slack,
                calibration: folds.as_deref().map(|folds| (folds, &likelihood[..])),
            };
            let turn = turn.share(((self.runs.len() - index) as f64).recip());
            let (mut machine, mut rest) = trainer.fit(
                turn,
                run.formulation,
                weights,
                &mut seed,
                resume.take().unwrap_or_default().falling_back_on(fallback.take()),
            )?;
            if is_sample {
                machine.outcome = Outcome { steps: machine.outcome.steps, ..UNMEASURED };
                rest = None;
            }
            self.enter(index, number, machine, std::mem::take(&mut trainer.solver.scores.work));
            resume = rest.filter(|_| self.runs.len() == 1);
        }
        // Only the pairs that the fit's own deadline stopped keep their scores, and they are few.
        if let Some(resume) = resume
            .as_mut()
            .filter(|_| self.whole.context.is_late() && self.options.keeps_checkpoint)
        {
            resume.scores = Some(trainer.solver.scores.into_state());
        }
        Ok(resume)
    }

    /// The size of the sample that is fitted in place of a pair, if the time is too short for all
    /// its rows. A fit that a later one may finish must begin on all of them.
    fn sample_size(&self, number: u32) -> Option<usize> {
        let Options { keeps_checkpoint, checkpoint, .. } = self.options;
        let is_final = self.runs.len() == 1 && !keeps_checkpoint && checkpoint.is_none();
        let seconds = self.whole.seconds_left().filter(|_| is_final)?;
        self.setup.plan.sample_within(seconds, self.members(number).count())
    }

    /// The members' weights in a run, times the `factors` of a sample if they are one.
    fn slack_weights(&self, run: usize, members: &[u32], factors: &[f64]) -> Vec<f64> {
        let (rows, run) = (self.setup.gram.rows(), &self.runs[run]);
        let factors = factors.iter().chain(std::iter::repeat(&1.0));
        let weight = |(&member, factor): (&u32, &f64)| {
            factor * run.weight(&self.targets, rows[member as usize])
        };
        members.iter().zip(factors).map(weight).collect()
    }

    fn trainer<'t>(
        &'t self,
        number: u32,
        members: &'t [u32],
        workspace: &'t mut Workspace,
        room: Room,
    ) -> Result<Trainer<'t>> {
        let (first, rows) = (self.pair(number).0, self.setup.gram.rows());
        let target = |&member: &u32| match self.targets {
            Targets::Values(values) => values[rows[member as usize] as usize],
            _ if member < self.starts[first + 1] => 1.0,
            _ => -1.0,
        };
        Ok(Trainer {
            solver: Solver::within(room, self.setup, members, workspace)?,
            targets: members.iter().map(target).collect(),
        })
    }

    /// About `size` of a pair's rows, half from each class, with factors on their weights that
    /// restore the classes' shares and the pair's mean weight.
    fn sample(&self, run: usize, number: u32, size: usize) -> (Vec<u32>, Vec<f64>) {
        let ((first, second), rows) = (self.pair(number), self.setup.gram.rows());
        let classes = if first == second { vec![first] } else { vec![first, second] };
        let mut members = Vec::new();
        for &class in &classes {
            let (start, end) = (self.starts[class], self.starts[class + 1]);
            let places = scattered((end - start) as usize).take(size / classes.len());
            members.extend(places.map(|place| start + place as u32));
        }
        self.setup.gram.arrange(&mut members);
        let (rows, mut masses) = (gather(rows, &members), [0.0; 2]);
        let side = |row: u32| usize::from(self.targets.class_of(row) != first);
        rows.iter()
            .for_each(|&row| masses[side(row)] += self.runs[run].weights[row as usize].max(0.0));
        let share = members.len() as f64 / self.members(number).count() as f64;
        let factor = |&row: &u32| {
            let growth = self.masses[run][self.targets.class_of(row)] / masses[side(row)];
            if growth.is_finite() { share * growth } else { 0.0 }
        };
        let factors = rows.iter().map(factor).collect();
        (members, factors)
    }

    /// Under a limit: the model of the largest sample that the steps, or a share of the time,
    /// allow. It serves if the whole solve has nothing better when it stops.
    fn fallback(
        &self,
        turn: Turn,
        number: u32,
        workspace: &mut Workspace,
    ) -> Result<Option<Function>> {
        if turn.context.deadline().is_none()
            && self.setup.plan.settings.goal().max_steps == u64::MAX
        {
            return Ok(None);
        }
        // The smallest sample is fitted even if it outlasts the turn, as one can on a busy machine.
        let (mut context, own_turn, mut best) =
            (self.whole.measuring(), turn.share(FALLBACK_SHARE), None);
        for size in Plan::fallback_sizes(self.members(number).count()) {
            let (members, factors) = self.sample(0, number, size);
            let weights = self.slack_weights(0, &members, &factors);
            let mut trainer = self.trainer(number, &members, workspace, turn.room)?;
            let Some(function) = trainer.sketch(&context, self.runs[0].formulation, &weights)?
            else {
                break;
            };
            (best, context) = (Some(function), own_turn.context);
        }
        Ok(best)
    }

    /// The machine of a pair whose turn came after the deadline: that of a few rows while the
    /// time for measuring lasts, and then a constant.
    fn stand_in(&self, run: usize, number: u32, workspace: &mut Workspace) -> Result<Machine> {
        let (constant, context) = (self.majority(run, number), self.whole.measuring());
        if context.is_late() {
            return Ok(constant);
        }
        let (members, factors) = self.sample(run, number, FEWEST_FALLBACK_ROWS);
        let weights = self.slack_weights(run, &members, &factors);
        let mut trainer = self.trainer(number, &members, workspace, Room::AMPLE)?;
        match trainer.sketch(&context, self.runs[run].formulation, &weights)? {
            Some(function) => {
                trainer.machine(&context.until(None), function, constant.sigmoid, constant.outcome)
            }
            None => Ok(constant),
        }
    }

    /// The machine that always predicts the pair's heavier class.
    fn majority(&self, run: usize, number: u32) -> Machine {
        let ((first, second), masses) = (self.pair(number), &self.masses[run]);
        let [a, b] =
            [first, second].map(|class| masses[class] * self.runs[run].class_weight(class));
        let score = (a - b) / (a + b).max(f64::MIN_POSITIVE);
        let sigmoid = self.options.folds.map(|_| Sigmoid::of_shares(masses[first], masses[second]));
        Machine { sigmoid, ..Machine::constant(score, UNMEASURED) }
    }

    /// The earlier model's coefficients for a pair, by its rows, if it has the right shape.
    fn seed(&self, pair: (usize, usize), rows: &[u32]) -> Option<Seed> {
        let EarlierModel { support, coefficients, c } = self.options.earlier?;
        let suits = coefficients.is_sound() && coefficients.classes() == self.starts.len() - 1;
        if !suits || coefficients.count() != support.len() {
            return None;
        }
        let mut by_row: HashMap<u32, f64> = HashMap::new();
        for (columns, line) in coefficients.parts(pair) {
            by_row.extend(support[columns.clone()].iter().zip(&coefficients.line(line)[columns]));
        }
        let divided = matches!(self.runs[0].formulation, Formulation::NuClassifier { .. });
        Some(Seed {
            coefficients: rows.iter().map(|row| by_row.get(row).copied().unwrap_or(0.0)).collect(),
            scale: if divided { Scale::DividedByMargin } else { Scale::C(c) },
        })
    }
}
