//! The rounds of the outer loop: find the violators, select a block, shrink, solve the block, apply its step.

use super::block::{self, Block, Ending, Record, Request, Step};
use super::iterate::{Extremes, Freedom, Iterate};
use super::neighbourhood::nearest;
use super::working_set::{Violations, Wanted, free_levels, near_margin};
use crate::Result;
use crate::data::{gather, indices};
use crate::kernel::{Precision, Strided};
use crate::memory::Buffer;
use crate::plan::tuning::{CONTINUATION_GAP, SHRINK_SHARE};
use crate::plan::{BlockPlan, Filling, Pace, Plan, Round, cost};
use crate::runtime::Context;
use crate::simd::Real;

/// Rounds that take a block to full precision. The second starts from fresh scores, and so
/// removes the rounding errors of the first.
const FULL_PRECISION_ROUNDS: usize = 2;
/// A gap that grows by this factor in an open box has no end.
const RUNAWAY: f64 = 1e15;

/// Why the rounds stopped.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Pause {
    /// The active rows meet the target.
    Reached,
    /// The gap is down to the scores' rounding errors.
    Noisy,
    /// The gap has stopped falling.
    Stuck,
    /// The objective seems to fall without end.
    Ray,
    OutOfSteps,
}

/// What a round works toward.
#[derive(Clone, Copy)]
struct Aim {
    target: f64,
    max_steps: u64,
    /// Whether the block is solved to float64's full precision, even if it meets the target.
    full_precision: bool,
}

pub struct Rounds<'a, 'gram> {
    pub iterate: Iterate<'a, 'gram>,
    pub precision: Precision,
    /// The block-solver steps so far.
    pub steps: u64,
    /// The course of the solve, if the settings ask for it.
    pub history: Vec<Record>,
    pub pace: Pace,
    plan: &'a Plan,
    /// Memory for a block's matrix.
    matrix: &'a mut Buffer<u64>,
    /// The variables of the last block, violators first.
    block: Vec<u32>,
    /// Whether each variable is in the block being selected. All clear between rounds.
    marks: Vec<bool>,
    count: u32,
    objective: f64,
    gap: f64,
    first_gap: Option<f64>,
}

impl<'a, 'gram> Rounds<'a, 'gram> {
    pub fn new(
        iterate: Iterate<'a, 'gram>,
        plan: &'a Plan,
        precision: Precision,
        matrix: &'a mut Buffer<u64>,
    ) -> Self {
        let variables = iterate.beta().len();
        Self {
            objective: if plan.settings.history { iterate.objective().value } else { 0.0 },
            iterate,
            precision,
            steps: 0,
            history: Vec::new(),
            plan,
            pace: Pace::new(plan, variables),
            matrix,
            block: Vec::new(),
            marks: vec![false; variables],
            count: 0,
            gap: f64::INFINITY,
            first_gap: None,
        }
    }

    pub fn is_one_block(&self) -> bool {
        self.plan.is_one_block(self.marks.len())
    }

    pub fn first_gap(&self) -> f64 {
        self.first_gap.unwrap_or(0.0)
    }

    /// Runs rounds until the active rows' gap is at most `target`, or there is a reason to pause.
    pub fn run(&mut self, context: &Context, target: f64, max_steps: u64) -> Result<Pause> {
        let mut stagnation = Stagnation::new(self.patience());
        let to_full_precision = self.is_one_block() && self.plan.full_precision;
        let mut exact_rounds = if to_full_precision { FULL_PRECISION_ROUNDS } else { 0 };
        loop {
            let aim = Aim { target, max_steps, full_precision: exact_rounds > 0 };
            if let Some(pause) = self.round(context, aim, &mut stagnation)? {
                return Ok(pause);
            }
            exact_rounds = exact_rounds.saturating_sub(1);
        }
    }

    /// Like [`Self::run`], but stops once blocks prove slow. Returns whether the solve had then
    /// better start again from a smaller box.
    pub fn run_until_slow(
        &mut self,
        context: &Context,
        target: f64,
        max_steps: u64,
    ) -> Result<bool> {
        let mut stagnation = Stagnation::new(self.patience());
        let aim = Aim { target, max_steps, full_precision: false };
        while !self.pace.wants_smaller_box() {
            if self.round(context, aim, &mut stagnation)?.is_some() {
                return Ok(false);
            }
        }
        Ok(self.gap > CONTINUATION_GAP * self.first_gap() && self.steps < max_steps)
    }

    fn round(
        &mut self,
        context: &Context,
        aim: Aim,
        stagnation: &mut Stagnation,
    ) -> Result<Option<Pause>> {
        context.check_interrupt()?;
        let block_plan = self.pace.next(self.iterate.scores.active().len());
        self.prepare_for_newton(context)?;
        let violations = self.find_violations(context, block_plan)?;
        if self.gap <= aim.target && !aim.full_precision {
            return Ok(Some(Pause::Reached));
        }
        let obstacle = self.obstacle(&violations, aim.max_steps, stagnation.record(self.gap));
        if obstacle.is_some() {
            return Ok(obstacle);
        }
        self.select(context, &violations, block_plan)?;
        self.shrink(&violations.extremes);

        let request = self.request(block_plan, aim);
        let (variables, step) = match self.block_precision(request) {
            Precision::Single => self.solve_block::<f32>(context, &violations.extremes, request)?,
            _ => self.solve_block::<f64>(context, &violations.extremes, request)?,
        };
        if step.ending == Ending::Ray {
            return Ok(Some(Pause::Ray));
        }
        let moved = self.apply(context, &variables, step)?;
        context.check_interrupt()?;
        let stuck = moved == 0 && self.gap > aim.target && self.steps < aim.max_steps;
        Ok(stuck.then_some(Pause::Stuck))
    }

    /// Makes all rows active, and returns their gap.
    pub fn restore(&mut self, context: &Context) -> Result<f64> {
        if !self.iterate.scores.all_active() {
            self.iterate.scores.restore(context, self.precision)?;
            self.gap = Violations::find(context, &self.iterate, None)?.gap();
        }
        Ok(self.gap)
    }

    /// Notes the objective and the gap in the history. That replaces a note at the same step.
    pub fn observe(&mut self, objective: f64, violation: f64) {
        if self.plan.settings.history {
            self.history.pop_if(|last| last.step == self.steps);
            self.history.push(Record {
                step: self.steps,
                objective,
                violation: violation.max(0.0),
            });
        }
    }

    /// The rounds that may pass without a new least gap: enough for each variable to have had
    /// several turns in a block.
    fn patience(&self) -> usize {
        let variables = self.marks.len();
        if self.is_one_block() {
            3
        } else {
            50 + 8 * variables / self.pace.next(variables).violators
        }
    }

    /// Where a round with Newton steps costs far more than updating all rows in float64, does that
    /// from now on. Rounding errors and shrunk rows would both cost further such rounds.
    fn prepare_for_newton(&mut self, context: &Context) -> Result<()> {
        let scores = &mut *self.iterate.scores;
        if !self.pace.updates_are_cheap(scores.members().len()) {
            return Ok(());
        } else if self.precision > Precision::Single {
            return scores.restore(context, self.precision);
        }
        self.precision = Precision::Double;
        scores.refresh(context, self.precision)
    }

    /// A factor needs its block in float64.
    fn block_precision(&self, request: Request) -> Precision {
        self.precision.max(request.newton.map_or(Precision::Single, |_| Precision::Double))
    }

    /// Finds the gap of the active rows, and the violators for the next block.
    fn find_violations(&mut self, context: &Context, block_plan: BlockPlan) -> Result<Violations> {
        self.count += 1;
        let mut wanted = None;
        if !self.is_one_block() {
            let levels = match free_levels(&self.iterate, &self.block) {
                Some(levels) => levels,
                None => Violations::find(context, &self.iterate, None)?.middles(),
            };
            wanted = Some(Wanted { levels, count: block_plan.violators, round: self.count });
        }
        let violations = Violations::find(context, &self.iterate, wanted)?;
        self.gap = violations.gap();
        self.observe(self.objective, self.gap);
        context.report(|progress| progress.violation = self.gap);
        Ok(violations)
    }

    fn obstacle(
        &mut self,
        violations: &Violations,
        max_steps: u64,
        stagnant: bool,
    ) -> Option<Pause> {
        let (gap, first_gap) = (self.gap, *self.first_gap.get_or_insert(self.gap));
        let noise = self.pace.expected_error(violations.error, self.precision);
        if gap > RUNAWAY * first_gap.max(1.0) && !self.iterate.problem.is_bounded() {
            Some(Pause::Ray)
        } else if self.steps >= max_steps {
            Some(Pause::OutOfSteps)
        } else if gap > 0.0 && gap < noise && noise.is_finite() {
            Some(Pause::Noisy)
        } else {
            stagnant.then_some(Pause::Stuck)
        }
    }

    /// Chooses the next block: the violators, and then the plan's filling.
    fn select(
        &mut self,
        context: &Context,
        violations: &Violations,
        plan: BlockPlan,
    ) -> Result<()> {
        let Some(Wanted { levels, .. }) = &violations.wanted else {
            self.block = indices(self.marks.len());
            return Ok(());
        };
        let (iterate, mut others) = (&mut self.iterate, std::mem::take(&mut self.block));
        match plan.filling {
            Filling::LastBlock => others.retain(|&v| iterate.freedom(v as usize).is_free()),
            Filling::Margin => others = near_margin(iterate, levels, plan.size),
            Filling::Neighbours => {
                let (centre, room) = (violations.worst(self.count), plan.size - plan.violators);
                others = nearest(context, iterate, self.precision, levels, centre, room)?;
                iterate.scores.work.neighbourhoods += 1;
            }
        }
        let is_new = |v: &u32| !std::mem::replace(&mut self.marks[*v as usize], true);
        let candidates = violations.violators.iter().copied().chain(others);
        self.block = candidates.filter(is_new).take(plan.size).collect();
        self.block.iter().for_each(|&v| self.marks[v as usize] = false);
        Ok(())
    }

    /// Shrinks the rows whose variables all rest on a bound and violate nothing, if they are many.
    /// The block's rows stay active, since it is built from their scores and kept columns.
    fn shrink(&mut self, extremes: &[Extremes]) {
        if self.is_one_block()
            || self.pace.updates_are_cheap(self.iterate.scores.members().len())
            || !self.pace.take_shrinking_turn(self.iterate.scores.cache_holds_most())
        {
            return;
        }
        // A variable that can fall must score above the top, and one that can rise below the bottom.
        let settled_scores = Freedom::all().map(|case| {
            let Extremes { top, bottom } = *extremes.get(case.group()).unwrap_or(&Extremes::NONE);
            let above = if case.can_fall() { top } else { f64::NEG_INFINITY };
            (above, if case.can_rise() { bottom } else { f64::INFINITY })
        });
        let Self { iterate, marks, block, .. } = self;
        block.iter().for_each(|&v| marks[v as usize] = true);
        let is_settled = |&row: &u32| {
            iterate.problem.of_row(row).fold(true, |settled, v| {
                let (above, below) = settled_scores[iterate.freedom(v).case()];
                settled & !marks[v] & (above < iterate.score(v)) & (iterate.score(v) < below)
            })
        };
        let active = iterate.scores.active();
        let settled: Vec<u32> = active.iter().copied().filter(is_settled).collect();
        block.iter().for_each(|&v| marks[v as usize] = false);
        if settled.len() as f64 >= SHRINK_SHARE * active.len() as f64 {
            iterate.scores.shrink(&settled);
        }
    }

    fn request(&self, plan: BlockPlan, Aim { target, max_steps, full_precision }: Aim) -> Request {
        Request {
            method: self.plan.settings.method,
            newton: plan.newton,
            tolerance: match self.is_one_block() {
                true => target.max(f64::EPSILON * self.gap),
                false => (0.5 * target).max(plan.gap_share * self.gap),
            },
            patience: plan.patience,
            max_steps: max_steps - self.steps,
            full_precision,
            // Only then is the block's gap the whole problem's.
            history: self.plan.settings.history && self.is_one_block(),
        }
    }

    /// Builds the block and solves it. Returns its variables in the block's own order.
    fn solve_block<T: Real>(
        &mut self,
        context: &Context,
        extremes: &[Extremes],
        request: Request,
    ) -> Result<(Vec<u32>, Step)> {
        let precisions = [self.block_precision(request), self.precision];
        let (iterate, mut variables) = (&mut self.iterate, self.block.clone());
        variables.sort_unstable_by_key(|&v| (iterate.freedom(v as usize).group(), v));
        let problem = iterate.problem;
        let rows: Vec<u32> = variables.iter().map(|&v| problem.row(v as usize) as u32).collect();
        let (height, stride) = block::matrix_shape(rows.len(), problem.has_equality());
        let matrix = self.matrix.reuse::<T>(height * stride)?;
        iterate.scores.square(context, precisions, &rows, Strided::new(matrix, stride))?;

        // Scores near zero lose the fewest digits, and with an equality a constant is immaterial.
        let centre = |v: usize| match problem.has_equality() {
            true => extremes[iterate.freedom(v).group()].middle(),
            false => 0.0,
        };
        let scores = variables.iter().map(|&v| iterate.score(v as usize) - centre(v as usize));
        let (parts, beta) =
            (gather(&problem.variables, &variables), gather(iterate.beta(), &variables));
        let block = Block::new(matrix, &parts, beta, scores.collect(), problem.totals.len());
        Ok((variables, block.solve(context, request)?))
    }

    /// Moves the iterate by a block's step. Returns how many rows changed.
    fn apply(&mut self, context: &Context, variables: &[u32], step: Step) -> Result<usize> {
        let (steps_before, objective_before) = (self.steps, self.objective);
        for record in &step.history {
            self.steps = steps_before + record.step;
            self.observe(objective_before + record.objective, record.violation);
        }
        (self.steps, self.objective) =
            (steps_before + step.steps, objective_before - step.decrease);
        self.iterate.scores.work += step.work;
        self.iterate.scores.work.rounds += 1;

        let values = variables.iter().copied().zip(step.beta);
        let moved = self.iterate.apply(context, self.precision, values)?;
        self.pace.record(Round {
            variables: variables.len(),
            moved,
            steps: step.steps,
            cycles: cost::block_steps(step.work, variables.len(), self.precision),
            newton_failed: step.newton_failed,
            gap: self.gap,
            used_active_set: step.used_active_set,
            free: self.iterate.free(),
            active_rows: self.iterate.scores.active().len(),
        });
        Ok(moved)
    }
}

/// Counts the rounds since the gap last fell to a new low.
struct Stagnation {
    least_gap: f64,
    rounds: usize,
    patience: usize,
}

impl Stagnation {
    fn new(patience: usize) -> Self {
        Self { least_gap: f64::INFINITY, rounds: 0, patience }
    }

    /// Notes a round's gap, and returns whether patience has run out.
    fn record(&mut self, gap: f64) -> bool {
        self.rounds = if gap < 0.99 * self.least_gap { 0 } else { self.rounds + 1 };
        self.least_gap = self.least_gap.min(gap);
        self.rounds > self.patience
    }
}
