//! Fits a kernel machine: checks the input, prepares the rows, and solves each pair of classes.

use std::sync::Mutex;

use super::assembly::Assembly;
use super::machine::Resume;
use super::pair::Job;
use super::schedule::{Queue, Turn, solve_all};
use super::{Fit, Run, Targets};
use crate::data::{Matrix, indices};
use crate::error::require;
use crate::kernel::Kernel;
use crate::model::{Coefficients, pairs};
use crate::plan::tuning::PAIR_SECONDS;
use crate::plan::{Plan, Settings, Shape};
use crate::runtime::Context;
use crate::solver::{Classes, Setup};
use crate::{Result, memory};

/// An earlier model to start from. Any start gives the same optimum; a near one gives it sooner.
#[derive(Debug, Clone, Copy)]
pub struct EarlierModel<'a> {
    /// The row of each support vector.
    pub support: &'a [u32],
    pub coefficients: &'a Coefficients,
    /// The C that it was fitted with.
    pub c: f64,
}

/// The state of a fit that a limit stopped. A fit of the same problem goes on from it, and does
/// not solve again the pairs that were certified.
pub struct Checkpoint {
    fingerprint: u128,
    assembly: Assembly,
    unfinished: Vec<(u32, Resume)>,
}

/// Choices that hold for all runs.
#[derive(Clone, Copy, Default)]
pub struct Options<'a> {
    pub settings: Settings,
    /// Where the first run starts.
    pub earlier: Option<EarlierModel<'a>>,
    /// Whether a single run that stops early returns a checkpoint.
    pub keeps_checkpoint: bool,
    pub checkpoint: Option<&'a Checkpoint>,
    /// Each row's fold, if classifiers are to be calibrated.
    pub folds: Option<&'a [u8]>,
}

/// What [`fit`] returns.
pub struct Fits {
    /// One for each run.
    pub fits: Vec<Fit>,
    pub plan: Plan,
    pub checkpoint: Option<Checkpoint>,
}

/// A rough count of the multiply-adds in a fit, for [`crate::runtime::run`].
pub fn fit_work(x: &Matrix) -> usize {
    (x.rows() / 8 + 16).saturating_mul(x.rows()).saturating_mul(x.row_cost() + 12)
}

/// Fits one model for each run. The runs share their kernel work, and each starts from the last.
pub fn fit(
    context: &Context,
    x: &Matrix,
    kernel: Kernel,
    targets: Targets,
    runs: &[Run],
    options: &Options,
) -> Result<Fits> {
    let (whole, Options { settings, folds, .. }) =
        (Turn::of_fit(context, options.settings.max_time), *options);
    require!(!runs.is_empty(), "there is nothing to fit");
    runs.iter().try_for_each(|run| run.check(&targets, x.rows()))?;
    require!(folds.is_none_or(|folds| folds.len() == x.rows()), "each row needs a fold");
    memory::ensure(64 * x.rows())?;

    let is_present = |row: u32| runs.iter().any(|run| run.weight(&targets, row) > 0.0);
    let (rows, starts) = sort_by_class(&targets, x.rows(), is_present);
    let sizes: Vec<usize> = starts.windows(2).map(|span| (span[1] - span[0]) as usize).collect();
    let fold_count =
        folds.map_or(0, |folds| folds.iter().max().map_or(0, |&last| 1 + usize::from(last)));
    let per_row = if let Targets::Values(_) = targets { 2 } else { 1 };
    let shape = Shape::one_against_one(&sizes, per_row, runs.len() * (1 + fold_count));
    let classes =
        Classes { rows, starts: &starts, shape, balanced: !matches!(targets, Targets::Absent) };
    let setup = Setup::new(context, kernel, x, classes, &settings)?;

    let whole = whole.sooner(PAIR_SECONDS * shape.problems as f64);
    let limited = settings.max_steps.is_some() || settings.max_time.is_some();
    let mut fingerprint = None;
    if runs.len() == 1 && ((options.keeps_checkpoint && limited) || options.checkpoint.is_some()) {
        // The other settings can change the order of the rows, or how a linear state is read.
        let choices =
            format!("{:?}", (kernel, Settings { max_steps: None, max_time: None, ..settings }));
        fingerprint = Some(runs[0].fingerprint(
            context,
            x,
            &targets,
            &[choices.as_bytes(), folds.unwrap_or_default()],
        )?);
    }
    let (assemblies, queue) =
        match options.checkpoint.filter(|last| Some(last.fingerprint) == fingerprint) {
            Some(checkpoint) => checkpoint.reopen(),
            None => {
                let linear = (kernel == Kernel::Linear).then_some(x);
                let assemblies =
                    runs.iter().map(|_| Assembly::new(&starts, linear, folds.is_some()));
                (
                    assemblies.collect::<Result<_>>()?,
                    Queue { fresh: indices(shape.problems), unfinished: Vec::new() },
                )
            }
        };
    let job = Job {
        setup: &setup,
        targets,
        runs,
        options,
        whole,
        starts: &starts,
        pairs: pairs(sizes.len()).chain([(0, 0)]).map(|(i, j)| (i as u16, j as u16)).collect(),
        masses: runs.iter().map(|run| run.class_masses(&targets)).collect(),
        assemblies: Mutex::new(assemblies),
    };
    context.report(|progress| {
        progress.total = (queue.fresh.len() + queue.unfinished.len()) * runs.len()
    });
    let cost = |number: u32| (job.members(number).count() as f64).powi(2);
    let solve = |turn: Turn, number, resume, workspace: &mut _| {
        job.fit_pair(turn, number, resume, workspace)
    };
    let unfinished = solve_all(whole, &setup.plan, queue, cost, solve)?;

    let assemblies = job.assemblies.into_inner().unwrap_or_else(|poisoned| poisoned.into_inner());
    let checkpoint = fingerprint
        .filter(|_| options.keeps_checkpoint && !unfinished.is_empty())
        .map(|fingerprint| Checkpoint { fingerprint, assembly: assemblies[0].clone(), unfinished });
    let fits = assemblies.into_iter().map(|assembly| assembly.finish(setup.gram.rows()));
    Ok(Fits { fits: fits.collect::<Result<_>>()?, plan: setup.plan, checkpoint })
}

/// The rows that are present, class by class, with where each class begins and the last ends.
fn sort_by_class(
    targets: &Targets,
    rows: usize,
    is_present: impl Fn(u32) -> bool,
) -> (Vec<u32>, Vec<u32>) {
    let mut by_class = vec![Vec::new(); targets.classes()];
    (0..rows as u32)
        .filter(|&row| is_present(row))
        .for_each(|row| by_class[targets.class_of(row)].push(row));
    let mut starts = vec![0];
    by_class.iter().for_each(|class| starts.push(starts[starts.len() - 1] + class.len() as u32));
    (by_class.concat(), starts)
}

impl Checkpoint {
    /// Copies of its parts, with the counts of steps and work set back to zero.
    fn reopen(&self) -> (Vec<Assembly>, Queue<Resume>) {
        let (mut assembly, mut unfinished) = (self.assembly.clone(), self.unfinished.clone());
        assembly.work = Default::default();
        assembly.outcomes.iter_mut().for_each(|outcome| outcome.steps = 0);
        unfinished.iter_mut().for_each(|(_, resume)| resume.steps = 0);
        (vec![assembly], Queue { fresh: Vec::new(), unfinished })
    }
}
