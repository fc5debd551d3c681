//! The rounds of the outer loop: find the violators, select blocks, shrink, solve the blocks, and
//! apply their steps.

use super::block::{Ending, Record, Request, Step};
use super::decomposition::{self, Move, Shared};
use super::iterate::{Extremes, Iterate};
use super::selection::Selection;
use super::working_set::{Violations, Wanted, free_levels};
use crate::kernel::Precision;
use crate::memory::Buffer;
use crate::plan::tuning::{CONTINUATION_GAP, SHRINK_SHARE};
use crate::plan::{BlockPlan, Filling, Pace, Plan, Round, block_workspace, cost};
use crate::runtime::Context;
use crate::{Error, Result};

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
    /// Blocks are so slow that the solve had better start again from a smaller box.
    Slow,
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
    /// Whether the first pause may be [`Pause::Slow`].
    may_restart: bool,
    /// The bytes past which a round's blocks fail.
    room: usize,
    plan: &'a Plan,
    /// Memory for the blocks' matrices.
    matrix: &'a mut Buffer<u64>,
    selection: Selection,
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
        room: usize,
        may_restart: bool,
    ) -> Self {
        let variables = iterate.beta().len();
        let pace = Pace::new(plan, iterate.problem.rows(), variables);
        Self {
            objective: if plan.settings.history { iterate.objective().value } else { 0.0 },
            iterate,
            precision,
            steps: 0,
            history: Vec::new(),
            plan,
            pace,
            may_restart: may_restart && !plan.is_one_block(variables),
            room,
            matrix,
            selection: Selection::new(variables),
            count: 0,
            gap: f64::INFINITY,
            first_gap: None,
        }
    }

    pub fn is_one_block(&self) -> bool {
        self.plan.is_one_block(self.iterate.beta().len())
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
                self.may_restart = false;
                return Ok(pause);
            } else if self.had_better_restart(max_steps) {
                return Ok(Pause::Slow);
            }
            exact_rounds = exact_rounds.saturating_sub(1);
        }
    }

    /// Whether blocks have just proved slow, while a restart is allowed and would lose little.
    fn had_better_restart(&mut self, max_steps: u64) -> bool {
        self.pace.wants_smaller_box()
            && std::mem::take(&mut self.may_restart)
            && self.gap > CONTINUATION_GAP * self.first_gap()
            && self.steps < max_steps
    }

    fn round(
        &mut self,
        context: &Context,
        aim: Aim,
        stagnation: &mut Stagnation,
    ) -> Result<Option<Pause>> {
        context.check_interrupt()?;
        let steps_left = aim.max_steps.saturating_sub(self.steps);
        let block_plan = self.pace.next(self.iterate.scores.active().len(), steps_left);
        if block_plan.updates_all_rows {
            self.activate_in_double(context)?;
        }
        let violations = self.find_violations(context, block_plan)?;
        if self.gap <= aim.target && !aim.full_precision {
            return Ok(Some(Pause::Reached));
        }
        let obstacle = self.obstacle(&violations, aim.max_steps, stagnation.record(self.gap));
        if obstacle.is_some() {
            return Ok(obstacle);
        }
        self.selection.select(context, &self.iterate, self.precision, &violations, block_plan)?;
        if !block_plan.updates_all_rows {
            self.shrink(context, &violations.extremes)?;
        }
        let steps = self.solve_blocks(context, &violations.extremes, block_plan, aim)?;
        if steps.iter().any(|step| step.ending == Ending::Ray) {
            return Ok(Some(Pause::Ray));
        }
        let moved = self.apply(context, &steps)?;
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
        let variables = self.iterate.beta().len();
        if self.is_one_block() {
            3
        } else {
            50 + 8 * variables / self.pace.next(variables, u64::MAX).violators
        }
    }

    /// Makes all rows active, and leaves float32 for good.
    fn activate_in_double(&mut self, context: &Context) -> Result<()> {
        let scores = &mut *self.iterate.scores;
        if self.precision > Precision::Single {
            return scores.restore(context, self.precision);
        }
        self.precision = Precision::Double;
        scores.refresh(context, self.precision)
    }

    /// Finds the gap of the active rows, and the violators for the next block.
    fn find_violations(&mut self, context: &Context, block_plan: BlockPlan) -> Result<Violations> {
        self.count += 1;
        let mut wanted = None;
        if !self.is_one_block() {
            let levels = match free_levels(&self.iterate, self.selection.variables()) {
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

    /// Shrinks the settled rows, if it is time to look for them and they are many.
    fn shrink(&mut self, context: &Context, extremes: &[Extremes]) -> Result<()> {
        let cache_holds_most = self.iterate.scores.cache_holds_most();
        if !self.is_one_block() && self.pace.take_shrinking_turn(cache_holds_most) {
            let settled = self.selection.settled_rows(context, &self.iterate, extremes)?;
            if settled.len() as f64 >= SHRINK_SHARE * self.iterate.scores.active().len() as f64 {
                self.iterate.scores.shrink(&settled);
            }
        }
        Ok(())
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
            max_steps: (max_steps - self.steps) / self.selection.blocks.len() as u64,
            full_precision,
            // Only then is the block's gap the whole problem's.
            history: self.plan.settings.history && self.is_one_block(),
        }
    }

    fn solve_blocks(
        &mut self,
        context: &Context,
        extremes: &[Extremes],
        plan: BlockPlan,
        aim: Aim,
    ) -> Result<Vec<Step>> {
        // A factor needs its block in float64.
        let least = if plan.newton.is_some() { Precision::Double } else { Precision::Single };
        let precisions = [self.precision.max(least), self.precision];
        let workspace =
            |block: &Vec<u32>| block_workspace(block.len(), precisions[0], plan.newton.is_some());
        let bytes = self.selection.blocks.iter().map(workspace).sum();
        if bytes > self.room {
            return Err(Error::OutOfMemory(bytes));
        }
        let shared = Shared { precisions, extremes, request: self.request(plan, aim) };
        let solve = match precisions[0] {
            Precision::Single => decomposition::solve::<f32>,
            _ => decomposition::solve::<f64>,
        };
        self.iterate.scores.work.neighbourhoods += u64::from(plan.filling == Filling::Neighbours);
        solve(context, &mut self.iterate, &mut self.selection.blocks, self.matrix, shared)
    }

    /// Moves the iterate by the blocks' steps. Returns how many rows changed.
    fn apply(&mut self, context: &Context, steps: &[Step]) -> Result<usize> {
        let (steps_before, objective_before) = (self.steps, self.objective);
        for record in steps.iter().flat_map(|step| &step.history) {
            self.steps = steps_before + record.step;
            self.observe(objective_before + record.objective, record.violation);
        }
        let mut round = Round { gap: self.gap, blocks: steps.len(), ..Round::default() };
        for step in steps {
            self.iterate.scores.work += step.work;
            round.variables += step.beta.len();
            round.steps += step.steps;
            round.cycles += cost::block_steps(step.work, step.beta.len(), self.precision);
            round.newton_failed |= step.newton_failed;
            round.used_active_set |= step.used_active_set;
        }
        let promised: f64 = steps.iter().map(|step| step.decrease).sum();
        (self.steps, self.objective) = (steps_before + round.steps, objective_before - promised);
        self.iterate.scores.work.rounds += 1;
        self.iterate.scores.work.side_blocks += steps.len() as u64 - 1;

        let Self { iterate, selection, precision, .. } = self;
        let Move { rows, decrease } =
            decomposition::apply(context, iterate, *precision, &selection.blocks, steps)?;
        self.pace.record(Round {
            moved: rows,
            efficiency: decrease / promised,
            free: iterate.free(),
            coarse_support: if *precision == Precision::Single { iterate.support() } else { 0 },
            active_rows: iterate.scores.active().len(),
            ..round
        });
        Ok(rows)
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
