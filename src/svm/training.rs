//! Fits models: checks the input, and shares the class pairs among the threads.

use std::collections::HashMap;
use std::sync::atomic::{AtomicUsize, Ordering::Relaxed};

use super::machine::{Machine, Seed, Trainer};
use super::{Coefficients, Formulation, Model, pairs};
use crate::data::{Matrix, gather, indices};
use crate::error::require;
use crate::kernel::{Gram, Kernel, Purpose};
use crate::runtime::Context;
use crate::solver::{Settings, Solver, Workspace};
use crate::{Result, memory};

/// More classes than this are nearly always row ids, and their pairs would exhaust the memory.
pub const MOST_CLASSES: usize = 2000;
/// Up to this many rows, solving to full precision costs next to nothing.
const POLISHED_ROWS: usize = 256;
/// The memory for blocks that pairs solved side by side may use beyond the cache's budget.
const BLOCK_ALLOWANCE: usize = 32 << 20;
/// The memory that a finished pair holds, beside its coefficients.
const MACHINE_BYTES: usize = 256;

/// What is to be predicted.
#[derive(Debug, Clone, Copy)]
pub enum Targets<'a> {
    /// For the classifiers.
    Classes {
        /// Each row's class, under `count`.
        labels: &'a [u32],
        /// The number of classes.
        count: usize,
    },
    /// For the regressors.
    Values(&'a [f64]),
    /// For the one-class machine.
    Absent,
}

/// Rows, their targets, and the kernel between them.
#[derive(Debug, Clone, Copy)]
pub struct TrainingSet<'a> {
    /// The rows, or their kernel matrix.
    pub x: &'a Matrix<'a>,
    /// The kernel.
    pub kernel: Kernel,
    /// The targets.
    pub targets: Targets<'a>,
}

/// One model to fit.
#[derive(Debug, Clone, Copy)]
pub struct Run<'a> {
    /// The machine.
    pub formulation: Formulation,
    /// Each row's weight. A row of weight zero or less is absent.
    pub weights: &'a [f64],
}

/// An earlier model to start from. Any start gives the same optimum; a near one gives it sooner.
#[derive(Debug, Clone, Copy)]
pub struct Start<'a> {
    /// The row of each support vector.
    pub support: &'a [u32],
    /// Their coefficients.
    pub coefficients: &'a Coefficients,
    /// The C that it was fitted with.
    pub c: f64,
}

/// Choices that hold for all runs.
#[derive(Debug, Clone, Copy, Default)]
pub struct Options<'a> {
    /// The solver's settings. The threads share its cache budget.
    pub settings: Settings,
    /// Where the first run starts.
    pub start: Option<Start<'a>>,
    /// Each row's fold, if classifiers are to be calibrated.
    pub folds: Option<&'a [u8]>,
}

impl TrainingSet<'_> {
    /// A rough count of the multiply-adds in a fit, for [`crate::runtime::run`].
    pub fn work(&self) -> usize {
        let (rows, cost) = (self.x.rows(), self.x.row_cost() + 12);
        (rows / 8 + 16).saturating_mul(rows).saturating_mul(cost)
    }

    /// The number of classes, or one.
    fn classes(&self) -> usize {
        if let Targets::Classes { count, .. } = self.targets { count } else { 1 }
    }

    fn class_of(&self, row: u32) -> usize {
        if let Targets::Classes { labels, .. } = self.targets {
            labels[row as usize] as usize
        } else {
            0
        }
    }

    fn check_targets(&self) -> Result<()> {
        let rows = self.x.rows();
        match self.targets {
            Targets::Classes { labels, count } => {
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
            Targets::Values(values) => {
                require!(values.len() == rows, "X has {rows} rows but y has {}", values.len());
                require!(values.iter().all(|y| y.is_finite()), "Input y contains NaN or infinity");
            }
            Targets::Absent => {}
        }
        Ok(())
    }

    fn check(&self, Run { formulation, weights }: Run) -> Result<()> {
        use Formulation::*;
        formulation.validate()?;
        let suited = matches!(
            (formulation, self.targets),
            (Classifier { .. } | NuClassifier { .. }, Targets::Classes { .. })
                | (Regressor { .. } | NuRegressor { .. }, Targets::Values(_))
                | (OneClass { .. }, Targets::Absent)
        );
        require!(suited, "the targets do not suit {formulation:?}");
        require!(
            weights.len() == self.x.rows(),
            "X has {} rows but there are {} weights",
            self.x.rows(),
            weights.len()
        );
        require!(
            weights.iter().all(|weight| weight.is_finite()),
            "the weights contain NaN or infinity"
        );
        let mut masses = vec![0.0; self.classes()];
        (0..).zip(weights).for_each(|(row, weight)| masses[self.class_of(row)] += weight.max(0.0));
        masses.retain(|&mass| mass > 0.0);
        require!(!masses.is_empty(), "Invalid input - all samples have zero or negative weights.");
        require!(
            masses.len() >= self.classes().min(2),
            "Invalid input - all samples with positive weights belong to the same class."
        );
        if let NuClassifier { nu, capped: false } = formulation {
            masses.sort_by(f64::total_cmp);
            let largest = 2.0 * masses[0] / (masses[0] + masses[masses.len() - 1]);
            require!(
                nu <= largest * (1.0 + 1e-12),
                "specified nu is infeasible: these classes allow at most nu={largest}"
            );
        }
        Ok(())
    }
}

/// Fits one model for each run. The runs share their kernel work, and each starts from the last.
pub fn fit(
    context: &Context,
    data: &TrainingSet,
    runs: &[Run],
    options: &Options,
) -> Result<Vec<Model>> {
    data.check_targets()?;
    require!(!runs.is_empty(), "there is nothing to fit");
    runs.iter().try_for_each(|&run| data.check(run))?;
    let rows = data.x.rows();
    require!(options.folds.is_none_or(|folds| folds.len() == rows), "each row needs a fold");
    let (classes, pair_count) =
        (data.classes(), (data.classes() * (data.classes() - 1) / 2).max(1));
    memory::ensure(64 * rows + MACHINE_BYTES * pair_count * runs.len())?;

    // Sorted by class, each class is a range of the Gram matrix's indices.
    let mut present = indices(rows);
    present.retain(|&row| runs.iter().any(|run| run.weights[row as usize] > 0.0));
    present.sort_by_key(|&row| data.class_of(row));
    let start_of = |class| present.partition_point(|&row| data.class_of(row) < class) as u32;
    let starts: Vec<u32> = (0..=classes).map(start_of).collect();
    let mut settings = options.settings;
    settings.polish |= present.len() <= POLISHED_ROWS;
    let mut sizes: Vec<usize> =
        starts.windows(2).map(|span| (span[1] - span[0]) as usize).collect();
    sizes.sort_unstable();
    let variables = sizes.iter().rev().take(2).sum::<usize>()
        * if let Targets::Values(_) = data.targets { 2 } else { 1 };
    let repeated = (runs.len() > 1 || options.folds.is_some())
        && 16 * variables * variables <= settings.cache_bytes;
    let purpose =
        Purpose { balanced: !matches!(data.targets, Targets::Absent), variables, repeated };
    let mut gram = Gram::new(context, data.kernel, data.x, present, purpose)?;
    gram.localise(context, &starts)?;
    let budget = settings.cache_bytes
        - gram.share_squares(context, &starts, (repeated, settings.cache_bytes / 2))?;
    // Several pairs leave room for two at a time, blocks and all.
    let block = Workspace::bytes(&gram, variables, &Settings { cache_bytes: 0, ..settings });
    let half = (budget.saturating_add(BLOCK_ALLOWANCE) / 2).saturating_sub(block);
    settings.cache_bytes =
        if pair_count == 1 { budget } else { half.clamp(budget / 3, budget / 2) };

    let job =
        Job { context, data, runs, options: Options { settings, ..*options }, gram: &gram, starts };
    let mut by_run: Vec<Vec<Machine>> =
        runs.iter().map(|_| Vec::with_capacity(pair_count)).collect();
    for machines in job.fit_pairs(budget)? {
        by_run.iter_mut().zip(machines).for_each(|(run, machine)| run.push(machine));
    }
    by_run.into_iter().map(|machines| Model::assemble(&gram, &job.starts, machines)).collect()
}

struct Job<'a> {
    context: &'a Context<'a>,
    data: &'a TrainingSet<'a>,
    runs: &'a [Run<'a>],
    options: Options<'a>,
    gram: &'a Gram<'a>,
    /// Where each class begins among the Gram matrix's indices, and where the last ends.
    starts: Vec<u32>,
}

impl Job<'_> {
    /// The machines of each pair. As many pairs run side by side as the cache's budget allows,
    /// and what a pair gets of it does not depend on the threads, so neither does its result.
    fn fit_pairs(&self, budget: usize) -> Result<Vec<Vec<Machine>>> {
        let classes = self.starts.len() - 1;
        let pairs: Vec<_> = if classes == 1 { vec![(0, 0)] } else { pairs(classes).collect() };
        let size = |class: usize| (self.starts[class + 1] - self.starts[class]) as usize;
        let rows = |&index: &usize| size(pairs[index].0) + size(pairs[index].1);
        let mut queue: Vec<usize> = (0..pairs.len()).collect();
        queue.sort_by_key(|index| std::cmp::Reverse(rows(index)));
        let affordable = budget.saturating_add(BLOCK_ALLOWANCE)
            / Workspace::bytes(self.gram, rows(&queue[0]), &self.options.settings);
        let lanes = self.context.threads().min(pairs.len()).min(affordable).max(1);
        self.context.report(|progress| progress.total = pairs.len() * self.runs.len());

        let next = AtomicUsize::new(0);
        let lanes = self.context.map(0..lanes, usize::MAX, |_| {
            let (mut workspace, mut done) = (Workspace::default(), Vec::new());
            while let Some(&index) = queue.get(next.fetch_add(1, Relaxed)) {
                let machines = self.fit_pair(pairs[index], &mut workspace);
                done.push((index, machines.inspect_err(|_| next.store(queue.len(), Relaxed))?));
            }
            Ok(done)
        })?;
        let mut done: Vec<_> = lanes.into_iter().flatten().collect();
        done.sort_by_key(|(index, _)| *index);
        Ok(done.into_iter().map(|(_, machines)| machines).collect())
    }

    fn fit_pair(
        &self,
        (first, second): (usize, usize),
        workspace: &mut Workspace,
    ) -> Result<Vec<Machine>> {
        let Self { context, gram, options: Options { settings, .. }, .. } = self;
        let class = |class: usize| self.starts[class]..self.starts[class + 1];
        let mut members: Vec<u32> =
            class(first).chain(class(second).filter(|_| second != first)).collect();
        gram.arrange(&mut members);
        let rows = gather(gram.rows(), &members);
        let targets = match self.data.targets {
            Targets::Values(values) => gather(values, &rows),
            _ => rows
                .iter()
                .map(|&row| if self.data.class_of(row) == first { 1.0 } else { -1.0 })
                .collect(),
        };
        let solver = Solver::new(gram, &members, settings, workspace)?;
        let mut trainer = Trainer {
            context,
            gram,
            members: &members,
            targets,
            settings,
            solver,
            last: (0.0, 1.0),
        };
        let mut seed = self.seed((first, second), &rows);
        let fit = |&Run { formulation, weights }: &Run| {
            let weights: Vec<f64> =
                rows.iter().map(|&row| weights[row as usize].max(0.0)).collect();
            let mut machine = trainer.fit(formulation, &weights, &mut seed)?;
            if let Some(folds) = self.options.folds.filter(|_| first != second) {
                let folds = gather(folds, &rows);
                trainer.calibrate((formulation, &weights), &folds, &mut machine, seed.as_ref())?;
            }
            context.report(|progress| progress.done += 1);
            Ok(machine)
        };
        self.runs.iter().map(fit).collect()
    }

    /// The earlier model's coefficients for a pair, by its rows, if it has the right shape.
    fn seed(&self, pair: (usize, usize), rows: &[u32]) -> Option<Seed> {
        let Start { support, coefficients, c } = self.options.start?;
        if coefficients.classes() != self.starts.len() - 1 || coefficients.count() != support.len()
        {
            return None;
        }
        let mut by_row: HashMap<u32, f64> = HashMap::new();
        for (columns, line) in coefficients.parts(pair) {
            by_row.extend(support[columns.clone()].iter().zip(&coefficients.line(line)[columns]));
        }
        let seed = rows.iter().map(|row| by_row.get(row).copied().unwrap_or(0.0)).collect();
        let divided = matches!(self.runs[0].formulation, Formulation::NuClassifier { .. });
        Some((seed, if divided { f64::NAN } else { c }))
    }
}
