//! A whole solve of one program: prepare the kernel, find a start, and run the outer loop.
//!
//! A [`Solver`] keeps its scores and cached columns from one problem to the next, so a search's
//! candidates and a calibration's folds are further problems on the same rows. A held-out row is
//! one whose box has width zero.

mod band;
mod continuation;
mod primal;
mod setup;
mod subsample;

pub use setup::{Classes, Setup};
pub use subsample::Approximation;

use crate::Result;
use crate::data::indices;
use crate::error::require;
use crate::kernel::Precision;
use crate::linear;
use crate::memory::{self, Buffer};
use crate::plan::{self, Goal, Room, Status};
use crate::qp::{self, Certificate, Iterate, MOST_GROUPS, Problem, Record, Rounds};
use crate::runtime::{Context, in_time};
use crate::scores::Scores;

/// Under this many rows, a solve's memory is not worth checking for.
const FEW_ROWS: usize = 200;
/// The memory that a solve takes for each row, beside the workspace, and for packed columns.
const ROW_BYTES: usize = 256;
const SCRATCH_BYTES: usize = 12 << 20;

/// Where a solve begins.
#[derive(Default)]
pub struct Start {
    /// The variables, which need not be feasible. By default they are zero.
    pub beta: Option<Vec<f64>>,
    /// Where the linear methods stopped, if a limit stopped them.
    pub linear: Option<linear::State>,
    /// Whether a limit on steps stopped this same solve there.
    pub resumes: bool,
}

/// A feasible point, and how good it is.
pub struct Solution {
    pub beta: Vec<f64>,
    /// It says nothing if the deadline stopped the solve. See [`Solver::measure`].
    pub certificate: Certificate,
    pub status: Status,
    pub steps: u64,
    /// The course of the solve, if the settings ask for it.
    pub history: Vec<Record>,
    /// For a linear kernel whose dual was not certified: the weights and then the levels that the
    /// linear methods found. On unscaled data they are more accurate than the sum Xᵀβ, whose large
    /// terms cancel.
    pub primal: Option<Vec<f64>>,
    /// See [`Start::linear`].
    pub linear: Option<linear::State>,
    /// The solution of the largest subsample that was solved on the way.
    pub subsample: Option<Approximation>,
}

/// Large buffers that successive solvers can share.
#[derive(Default)]
pub struct Workspace {
    cache: Buffer<u64>,
    matrix: Buffer<u64>,
}

/// Solves a series of problems over the same rows.
pub struct Solver<'a> {
    pub setup: &'a Setup<'a>,
    pub scores: Scores<'a>,
    matrix: &'a mut Buffer<u64>,
    room: Room,
    /// The levels of the last solution.
    levels: Vec<f64>,
    /// Whether the last solve needed Newton steps, as one that starts from its solution will unless
    /// its price of slack is lower.
    ill_conditioned: bool,
    price: f64,
    /// Where the linear methods ended on the last problem.
    linear: Option<linear::State>,
}

impl<'a> Solver<'a> {
    /// A solver whose rows are the given `members` of the Gram matrix.
    pub fn new(setup: &'a Setup, members: &'a [u32], workspace: &'a mut Workspace) -> Result<Self> {
        Self::within(Room::AMPLE, setup, members, workspace)
    }

    /// The same, whose solves fail with [`Error::OutOfMemory`] if they outgrow `room`.
    pub fn within(
        room: Room,
        setup: &'a Setup,
        members: &'a [u32],
        Workspace { cache, matrix }: &'a mut Workspace,
    ) -> Result<Self> {
        if members.len() > FEW_ROWS {
            memory::ensure(SCRATCH_BYTES + ROW_BYTES * members.len())?;
        }
        let allowed = setup.plan.cache_bytes(members.len());
        let wanted = allowed.min(room.cache) / size_of::<u64>();
        cache.grow_toward(wanted);
        let granted = wanted.min(cache.len());
        let mut scores = Scores::new(&setup.gram, members, &setup.plan, &mut cache[..granted]);
        if room.cache < allowed {
            scores.forbid_eviction();
        }
        let levels = Vec::new();
        Ok(Self {
            setup,
            scores,
            matrix,
            room,
            levels,
            ill_conditioned: false,
            price: 0.0,
            linear: None,
        })
    }

    /// Solves `problem` until the goal is met, or the context's deadline.
    pub fn solve(
        &mut self,
        context: &Context,
        problem: &Problem,
        start: Start,
        goal: Goal,
    ) -> Result<Solution> {
        assert_eq!(problem.rows(), self.scores.members().len());
        assert!(problem.totals.len() <= MOST_GROUPS);
        require!(goal.tol > 0.0, "tol must be positive; got {}", goal.tol);
        let mut solution = Solution::at(problem, start.beta);
        solution.linear = start.linear;
        self.scores.work.solves += 1;
        let last_price = std::mem::replace(&mut self.price, problem.highest_price());
        self.ill_conditioned &= self.price >= last_price;
        context.check_interrupt_only()?;
        if start.resumes && self.setup.gram.features().is_none() {
            // Float32's rounding of the whole sum could undo all that a few more steps gain.
            problem.make_feasible(&mut solution.beta);
            let precision = self.precision(problem).max(Precision::Double);
            self.scores.jump(context, precision, &problem.coefficients(&solution.beta), &[])?;
        }
        if in_time(self.improve(context, problem, &mut solution, goal))?.is_none() {
            solution.status = Status::OutOfTime;
            problem.make_feasible(&mut solution.beta);
        }
        if solution.status == Status::Stalled {
            self.solve_primal_instead(context, problem, &mut solution, goal.tol)?;
        } else if solution.status == Status::Converged {
            solution.primal = None;
        }
        Ok(solution)
    }

    /// Certifies a solution that the deadline stopped, unless this context's deadline comes first.
    pub fn measure(
        &mut self,
        context: &Context,
        problem: &Problem,
        beta: &[f64],
        tol: f64,
    ) -> Result<Option<Certificate>> {
        let precision = self.precision(problem);
        let coefficients = problem.coefficients(beta);
        in_time(self.scores.jump(context, precision, &coefficients, &[]).and_then(|()| {
            let iterate = &mut Iterate::new(problem, beta.to_vec(), &mut self.scores);
            qp::measure(context, iterate, precision, tol)
        }))
    }

    fn precision(&self, problem: &Problem) -> Precision {
        self.setup.plan.precision(problem.variables.len()).max(self.setup.gram.least_precision())
    }

    /// Takes the solution's β to the goal.
    fn improve(
        &mut self,
        context: &Context,
        problem: &Problem,
        solution: &mut Solution,
        goal: Goal,
    ) -> Result<()> {
        let outside_band = self.start(context, problem, solution, goal)?;
        self.finish(context, problem, solution, &outside_band, goal)
    }

    /// Improves the solution's first β as the plan says. Returns the rows to shrink at once.
    fn start(
        &mut self,
        context: &Context,
        problem: &Problem,
        solution: &mut Solution,
        goal: Goal,
    ) -> Result<Vec<u32>> {
        let warm = problem.is_warm(&solution.beta);
        match self.setup.plan.start(problem.rows(), warm, problem.is_bounded()) {
            plan::Initialisation::Subsample => {
                return subsample::start(context, self, problem, solution, goal);
            }
            plan::Initialisation::Band
                if self.levels.len() == problem.groups() && self.scores.all_active() =>
            {
                problem.make_feasible(&mut solution.beta);
                return Ok(band::around_last_solution(
                    problem,
                    &solution.beta,
                    &self.scores,
                    &self.levels,
                ));
            }
            plan::Initialisation::Linear => {
                self.start_linear(context, problem, solution, warm, goal)?
            }
            plan::Initialisation::Band | plan::Initialisation::Given => {}
        }
        Ok(Vec::new())
    }

    /// Makes `beta` feasible, and brings the scores there, but for those of the `shrunk` rows.
    fn move_to(
        &mut self,
        context: &Context,
        problem: &Problem,
        beta: &mut [f64],
        shrunk: &[u32],
    ) -> Result<()> {
        problem.make_feasible(beta);
        context.check_interrupt_only()?;
        self.scores.jump(context, self.precision(problem), &problem.coefficients(beta), shrunk)
    }

    /// Runs the outer loop from the solution's β, with some rows shrunk at first. If that is a
    /// cold start and the problem proves ill-conditioned, starts again by [`continuation`].
    fn finish(
        &mut self,
        context: &Context,
        problem: &Problem,
        solution: &mut Solution,
        shrunk: &[u32],
        goal: Goal,
    ) -> Result<()> {
        let cold = !problem.is_warm(&solution.beta);
        self.ill_conditioned &= !cold;
        let first = (cold && continuation::suits(problem)).then(|| solution.beta.clone());
        let ended = self.run_rounds(context, problem, solution, shrunk, goal, first.is_some())?;
        if let Some(first) = first.filter(|_| !ended) {
            solution.beta = first;
            continuation::start(context, self, problem, solution, goal)?;
            // A guide's looser tolerance may yet be met without Newton steps.
            self.ill_conditioned |= goal.certify;
            self.run_rounds(context, problem, solution, &[], goal, false)?;
        }
        // A start with far larger values leaves its rounding in the sums. New rounds begin by
        // removing that.
        if solution.status == Status::Stalled && !problem.meets_totals(&solution.beta) {
            self.run_rounds(context, problem, solution, &[], goal, false)?;
        }
        Ok(())
    }

    /// Returns false if the rounds were given up for a restart.
    fn run_rounds(
        &mut self,
        context: &Context,
        problem: &Problem,
        solution: &mut Solution,
        shrunk: &[u32],
        goal: Goal,
        may_restart: bool,
    ) -> Result<bool> {
        self.move_to(context, problem, &mut solution.beta, shrunk)?;
        let (precision, plan) = (self.precision(problem), &self.setup.plan);
        if plan.is_one_block(problem.variables.len()) {
            self.scores.restore(context, precision)?;
        }
        let iterate = Iterate::new(problem, std::mem::take(&mut solution.beta), &mut self.scores);
        context.check_interrupt_only()?;
        let mut rounds =
            Rounds::new(iterate, plan, precision, self.matrix, self.room.blocks, may_restart);
        if self.ill_conditioned {
            rounds.pace.expect_ill_conditioning(rounds.iterate.free());
        }
        let ended = qp::converge(context, &mut rounds, goal.after(solution.steps));
        if let Ok(Some((certificate, _))) = &ended {
            rounds.observe(certificate.objective.value, certificate.gap);
        }
        solution.steps += rounds.steps;
        self.ill_conditioned = rounds.pace.is_ill_conditioned();
        (solution.history, solution.beta) = (rounds.history, rounds.iterate.into_beta());
        let Some(ending) = ended? else { return Ok(false) };
        (solution.certificate, solution.status) = ending;
        self.levels = solution.certificate.level_values();
        Ok(true)
    }
}

impl Setup<'_> {
    /// Solves one problem over all the rows.
    pub fn solve(&self, context: &Context, problem: &Problem, goal: Goal) -> Result<Solution> {
        let (members, mut workspace) = (indices(problem.rows()), Workspace::default());
        Solver::new(self, &members, &mut workspace)?.solve(context, problem, Start::default(), goal)
    }
}

impl Solution {
    /// A solve that has not begun.
    fn at(problem: &Problem, beta: Option<Vec<f64>>) -> Self {
        Self {
            beta: beta.unwrap_or_else(|| vec![0.0; problem.variables.len()]),
            certificate: Certificate::unknown(problem),
            status: Status::OutOfTime,
            steps: 0,
            history: Vec::new(),
            primal: None,
            linear: None,
            subsample: None,
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::Matrix;
    use crate::kernel::Kernel;
    use crate::plan::{Settings, Work};
    use crate::qp::Variable;
    use crate::testing::{by_definition, curved};

    const ROWS: usize = 900;

    /// Solves a classifier's program. Returns its gap by the definition, and the work.
    fn solve(kernel: Kernel, totals: Vec<f64>, sabotage: Option<usize>) -> Result<(f64, Work)> {
        let (context, settings, (values, signs)) =
            (Context::default(), Settings::default(), curved(ROWS, 4));
        let (x, members) = (Matrix::dense(&values, ROWS, 4)?, indices(ROWS));
        let setup =
            Setup::single(&context, kernel, &x, members.clone(), &settings, !totals.is_empty())?;
        let variables = signs.iter().map(|&y| Variable::reaching(10.0 * y, y)).collect();
        let (problem, mut workspace) =
            (Problem { variables, paired: false, totals }, Workspace::default());
        let mut solver = Solver::new(&setup, &members, &mut workspace)?;
        solver.scores.sabotage = sabotage;
        let solution = solver.solve(&context, &problem, Start::default(), settings.goal())?;
        assert_eq!(solution.status, Status::Converged);

        let mut extremes = qp::Extremes::initial(&problem);
        for ((x, variable), &own) in values.chunks(4).zip(&problem.variables).zip(&solution.beta) {
            let terms = values
                .chunks(4)
                .zip(&solution.beta)
                .map(|(z, beta)| beta * by_definition(kernel, x, z));
            let score = variable.linear - terms.sum::<f64>();
            extremes.top =
                if own < variable.upper { extremes.top.max(score) } else { extremes.top };
            extremes.bottom =
                if own > variable.lower { extremes.bottom.min(score) } else { extremes.bottom };
        }
        Ok((extremes.top - extremes.bottom, solver.scores.work))
    }

    #[test]
    fn a_program_is_solved_with_an_equality_and_without() -> Result<()> {
        for kernel in [Kernel::Rbf { gamma: 1.0 }, Kernel::Linear] {
            for totals in [vec![0.0], vec![]] {
                let (gap, work) = solve(kernel, totals, None)?;
                assert!(gap <= 1e-3);
                assert_eq!(work.failed_audits, 0);
            }
        }
        Ok(())
    }

    #[test]
    fn a_dropped_update_fails_the_audit_and_the_solve_still_ends_right() -> Result<()> {
        for updates_before in 0..6 {
            let (gap, work) = solve(Kernel::Rbf { gamma: 1.0 }, vec![0.0], Some(updates_before))?;
            assert!(gap <= 1e-3);
            assert_eq!(work.failed_audits, 1);
        }
        Ok(())
    }
}
