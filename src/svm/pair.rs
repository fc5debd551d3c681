//! Fits the machines of one pair of classes. A regression or a one-class fit is a single such pair.

use std::collections::HashMap;
use std::sync::Mutex;

use super::assembly::Assembly;
use super::formulation::{Scale, Seed};
use super::machine::{Machine, Resume, Weights};
use super::schedule::Turn;
use super::solving::Trainer;
use super::training::{EarlierModel, Options};
use super::{Formulation, Outcome, Run, Targets};
use crate::Result;
use crate::data::gather;
use crate::model::Sigmoid;
use crate::plan::{Status, Work};
use crate::solver::{Setup, Solver, Workspace};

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
        let mut assemblies =
            self.assemblies.lock().unwrap_or_else(|poisoned| poisoned.into_inner());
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
            (0..self.runs.len()).for_each(|run| {
                self.enter(run, number, self.majority(run, number), Default::default())
            });
            return Ok((self.runs.len() == 1).then(Resume::default));
        }
        if resume.as_ref().is_some_and(|resume| {
            resume.steps > 0 && resume.steps >= setup.plan.settings.goal().max_steps
        }) {
            return Ok(resume);
        }
        let mut members: Vec<u32> = self.members(number).collect();
        setup.gram.arrange(&mut members);
        let rows = gather(setup.gram.rows(), &members);
        let targets = match self.targets {
            Targets::Values(values) => gather(values, &rows),
            _ => rows
                .iter()
                .map(|&row| if self.targets.class_of(row) == first { 1.0 } else { -1.0 })
                .collect(),
        };
        let mut trainer = Trainer { solver: Solver::new(setup, &members, workspace)?, targets };
        trainer.solver.scores.work.problems_with_cells =
            setup.gram.evaluator().is_some_and(|e| e.has_cells()).into();
        let mut seed = self.seed((first, second), &rows);
        let folds =
            self.options.folds.filter(|_| first != second).map(|folds| gather(folds, &rows));
        for (index, run) in self.runs.iter().enumerate() {
            let slack: Vec<f64> = rows.iter().map(|&row| run.weight(&self.targets, row)).collect();
            let likelihood = if folds.is_some() { gather(run.weights, &rows) } else { Vec::new() };
            let weights = Weights {
                slack: &slack,
                calibration: folds.as_deref().map(|folds| (folds, &likelihood[..])),
            };
            let turn = turn.share(((self.runs.len() - index) as f64).recip());
            let (machine, rest) =
                trainer.fit(turn, run.formulation, weights, &mut seed, resume.take())?;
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

    /// The constant machine of a pair for which there was no time at all.
    fn majority(&self, run: usize, number: u32) -> Machine {
        let ((first, second), masses) = (self.pair(number), &self.masses[run]);
        let [a, b] =
            [first, second].map(|class| masses[class] * self.runs[run].class_weight(class));
        let (violation, bound) = (f64::INFINITY, f64::INFINITY);
        let outcome = Outcome { status: Status::OutOfTime, violation, bound, ..Outcome::default() };
        let score = (a - b) / (a + b).max(f64::MIN_POSITIVE);
        let sigmoid = self.options.folds.map(|_| Sigmoid::of_shares(masses[first], masses[second]));
        Machine { sigmoid, ..Machine::constant(score, outcome) }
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
