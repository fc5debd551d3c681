//! The solver: it finds a start, runs the outer loop from there, and keeps its kernel work for
//! the next problem on the same rows.

use super::band::Leads;
use super::certificate::Level;
use super::coarse_start::{self, Start};
use super::convergence::converge;
use super::descent::Descent;
use super::iterate::Iterate;
use super::meter::{Meter, Record};
use super::pace::{BLOCK_ENTRY_BYTES, Pace};
use super::primal_newton::{self, Hyperplane};
use super::problem::MOST_GROUPS;
use super::shrinking::Rota;
use super::working_set::{Quest, Survey};
use super::{Method, Problem, Settings, Status, coordinate_descent};
use crate::Result;
use crate::data::{gather, indices};
use crate::error::require;
use crate::kernel::{ColumnCache, Estimate, Gram, Precision};
use crate::memory::{self, Buffer};
use crate::runtime::Context;

/// A start whose gap is within so many `tol`s needs no help from the linear methods.
const WARM: f64 = 100.0;
/// Under this many rows, a solve's memory is not worth checking for.
const FEW_ROWS: usize = 200;
/// The memory that a solve takes for each variable, beside the workspace.
const VARIABLE_BYTES: usize = 128;
/// The memory that it takes for packed columns and for the factor of a block.
const SCRATCH_BYTES: usize = 12 << 20;

/// A feasible point, and how good it is.
#[derive(Debug, Clone, PartialEq)]
pub struct Solution {
    /// The variables.
    pub beta: Vec<f64>,
    /// The multiplier of each group.
    pub levels: Vec<Level>,
    /// The objective.
    pub objective: f64,
    /// The gap over all rows, in float64; zero if it is negative.
    pub violation: f64,
    /// The gap with all that rounding may have hidden.
    pub bound: f64,
    /// The block-solver steps taken.
    pub steps: u64,
    /// How the solve ended.
    pub status: Status,
    /// The course of the solve, if it was asked for.
    pub history: Vec<Record>,
    /// For a linear kernel whose dual fell short: the best point of the primal, which does not
    /// cancel.
    pub primal: Option<Hyperplane>,
}

/// Large buffers that successive solvers can share.
#[derive(Default)]
pub struct Workspace {
    cache: Buffer<u64>,
    matrix: Buffer<u64>,
}

impl Workspace {
    /// The bytes that a solver over so many rows will fill at most.
    pub fn bytes(gram: &Gram, rows: usize, settings: &Settings) -> usize {
        let block = Pace::largest_block(gram, rows, settings);
        Self::cache_bytes(gram, rows, settings) + BLOCK_ENTRY_BYTES * block * block
    }

    fn cache_bytes(gram: &Gram, rows: usize, settings: &Settings) -> usize {
        ColumnCache::useful_bytes(gram, rows).min(settings.cache_bytes)
    }
}

/// Solves a series of problems over the same rows. Each reuses the kernel work of the last.
pub struct Solver<'a> {
    gram: &'a Gram<'a>,
    members: &'a [u32],
    cache: ColumnCache<'a>,
    matrix: &'a mut Buffer<u64>,
    coefficients: Vec<f64>,
    fitted: Vec<Estimate>,
    levels: Vec<f64>,
    precision: Precision,
}

impl<'a> Solver<'a> {
    /// A solver whose rows are the given `members` of the Gram matrix.
    pub fn new(
        gram: &'a Gram<'a>,
        members: &'a [u32],
        settings: &Settings,
        workspace: &'a mut Workspace,
    ) -> Result<Self> {
        require!(
            members.iter().all(|&row| (row as usize) < gram.rows().len()),
            "a member is out of range"
        );
        let values =
            workspace.cache.reuse(Workspace::cache_bytes(gram, members.len(), settings) / 8)?;
        if members.len() > FEW_ROWS {
            memory::ensure(SCRATCH_BYTES + 2 * VARIABLE_BYTES * members.len())?;
        }
        Ok(Self {
            gram,
            members,
            cache: ColumnCache::new(gram, members, values),
            matrix: &mut workspace.matrix,
            coefficients: vec![0.0; members.len()],
            fitted: vec![Estimate::default(); members.len()],
            levels: Vec::new(),
            precision: gram.fastest(),
        })
    }

    /// Kβ for each row, at the last solution.
    pub fn fitted(&self) -> &[Estimate] {
        &self.fitted
    }

    /// Solves `problem`, from `start` if there is one, which need not be feasible.
    pub fn solve(
        &mut self,
        context: &Context,
        problem: &Problem,
        start: Option<Vec<f64>>,
        settings: &Settings,
    ) -> Result<Solution> {
        let count = problem.variables.len();
        require!(
            count == self.members.len() * problem.per_row(),
            "the problem does not fit the rows"
        );
        require!(
            start.as_ref().is_none_or(|start| start.len() == count),
            "the start does not fit the problem"
        );
        require!(
            (1..=MOST_GROUPS).contains(&problem.totals.len()),
            "a problem has one or two groups"
        );
        require!(settings.tol > 0.0, "tol must be positive; got {}", settings.tol);
        let mut meter = Meter::new(context, settings);
        let cold =
            start.as_ref().is_none_or(|beta| problem.coefficients(beta).iter().all(|&c| c == 0.0));
        let coarse = match cold && coarse_start::suits(self.gram, problem, settings) {
            true => coarse_start::find((self.gram, self.members), problem, settings, &mut meter)?,
            false => None,
        };
        let start = coarse.unwrap_or_else(|| {
            self.near(problem, start.unwrap_or_else(|| vec![0.0; count]), settings)
        });
        self.solve_from(problem, start, settings, meter)
    }

    /// A start at `beta`, with the band around the last solution's margin if there was one.
    fn near(&self, problem: &Problem, mut beta: Vec<f64>, settings: &Settings) -> Start {
        if self.levels.len() != problem.totals.len()
            || !coarse_start::suits(self.gram, problem, settings)
        {
            return Start { beta, band: None };
        }
        problem.make_feasible(&mut beta);
        let counts = (problem.count_free(&beta), beta.iter().filter(|&&beta| beta != 0.0).count());
        Start {
            band: Some(Leads::new(problem, &self.fitted, &self.levels, counts).band(&beta)),
            beta,
        }
    }

    pub(super) fn solve_from(
        &mut self,
        problem: &Problem,
        Start { mut beta, band }: Start,
        settings: &Settings,
        mut meter: Meter,
    ) -> Result<Solution> {
        let (context, count) = (meter.context, beta.len());
        let whole =
            settings.block_size.map_or(self.gram.suits_one_block(count), |size| count <= size);
        meter.sees_every_step = whole && settings.history;
        let double = whole && self.gram.features().is_none();
        let least =
            self.gram.fastest().max(if double { Precision::Double } else { Precision::Single });
        self.precision = self.precision.max(least);
        self.jump(context, problem, &mut beta)?;
        let mut primal = None;
        if !whole && settings.method == Method::Auto && meter.limit().is_none() {
            primal = self.start_linear(problem, &mut beta, settings.tol, &mut meter)?;
        }

        let iterate = Iterate::new(problem, beta, &mut self.fitted);
        meter.objective = iterate.objective().value;
        let mut rota = Rota::new(self.members.len());
        if let Some(band) = band {
            rota.shelve(&iterate, |row| !band[row as usize]);
        }
        let mut descent = Descent {
            iterate,
            rota,
            meter,
            pace: Pace::new(self.gram, count, settings),
            precision: self.precision,
            settings,
            cache: &mut self.cache,
            matrix: self.matrix,
            whole,
            block: Vec::new(),
            round: 0,
            gap: f64::INFINITY,
            first_gap: None,
        };
        let (certificate, status) = converge(&mut descent, (self.gram, self.members))?;
        let Descent { iterate: Iterate { beta, .. }, mut meter, .. } = descent;
        (self.coefficients, self.precision) = (problem.coefficients(&beta), least);
        self.levels = certificate.levels.iter().map(|level| level.value).collect();
        meter.objective = certificate.objective.value;
        meter.observe(certificate.gap);
        let primal = match self.gram.features() {
            _ if certificate.bound <= settings.tol => None,
            Some(features) if status == Status::Stalled => {
                primal_newton::polish(features, self.members, problem, &mut meter)?
            }
            _ => primal,
        };
        Ok(Solution {
            beta,
            levels: certificate.levels,
            objective: certificate.objective.value,
            violation: certificate.gap,
            bound: certificate.bound,
            steps: meter.steps,
            status,
            history: meter.history.unwrap_or_default(),
            primal,
        })
    }

    /// With a linear kernel, methods that keep w bring `beta` close for far less than the rounds.
    fn start_linear(
        &mut self,
        problem: &Problem,
        beta: &mut Vec<f64>,
        tol: f64,
        meter: &mut Meter,
    ) -> Result<Option<Hyperplane>> {
        let Some(features) = self.gram.features() else { return Ok(None) };
        let iterate = Iterate::new(problem, beta.clone(), &mut self.fitted);
        if Survey::take(meter.context, &iterate, &indices(self.members.len()), Quest::default())?
            .gap()
            <= WARM * tol
        {
            return Ok(None);
        }
        let primal = primal_newton::start(features, self.members, problem, tol, meter)?;
        match &primal {
            Some(primal) => beta.clone_from(&primal.beta),
            None => coordinate_descent::improve(features, self.members, problem, beta, tol, meter)?,
        }
        self.jump(meter.context, problem, beta).map(|()| primal)
    }

    /// Makes `beta` feasible and moves there. What is a multiple of the old point needs no kernel
    /// work.
    fn jump(&mut self, context: &Context, problem: &Problem, beta: &mut [f64]) -> Result<()> {
        problem.make_feasible(beta);
        let coefficients = problem.coefficients(beta);
        let pairs = || coefficients.iter().zip(&self.coefficients);
        let mut ratios: Vec<f64> =
            pairs().filter(|(_, old)| **old != 0.0).map(|(new, old)| new / old).collect();
        let middle = ratios.len() / 2;
        let ratio = if ratios.is_empty() || self.gram.features().is_some() {
            0.0
        } else {
            *ratios.select_nth_unstable_by(middle, f64::total_cmp).1
        };
        let mut changes: Vec<f64> = pairs().map(|(new, old)| new - ratio * old).collect();
        let rows = indices(changes.len());
        let ignored = if ratio == 1.0 { 0.0 } else { 2.0 * f64::EPSILON };
        let differs =
            |&row: &u32| changes[row as usize].abs() > ignored * coefficients[row as usize].abs();
        let columns: Vec<u32> = rows.iter().copied().filter(differs).collect();
        changes = gather(&changes, &columns);
        let changes = match self.precision {
            Precision::Single => {
                self.cache.kept_product::<f32>(context, self.precision, (&rows, &columns), &changes)
            }
            _ => {
                self.cache.kept_product::<f64>(context, self.precision, (&rows, &columns), &changes)
            }
        }?;
        for (fitted, change) in self.fitted.iter_mut().zip(changes) {
            // The roundings that `differs` ignores are a few times float64's floor, which is part
            // of every bound, so that doubling the bound covers them.
            let growth = if ratio == 1.0 { 1.0 } else { 2.0 * ratio.abs() };
            let error = if ratio == 0.0 { 0.0 } else { fitted.error * growth };
            *fitted = Estimate { value: fitted.value * ratio, error };
            *fitted += change;
        }
        self.coefficients = coefficients;
        Ok(())
    }
}
