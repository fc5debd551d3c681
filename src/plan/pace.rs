//! The size and kind of each round's block, adapted to how the earlier rounds went.

use super::tuning::*;
use super::{Method, Plan, cost};
use crate::kernel::{Kernel, Precision};

/// How a round went.
#[derive(Debug, Clone, Copy, Default)]
pub struct Round {
    pub blocks: usize,
    /// The fall of the objective, over the sum of those that the blocks found each for itself.
    pub efficiency: f64,
    /// The variables in its blocks, and the rows whose coefficients changed.
    pub variables: usize,
    pub moved: usize,
    pub steps: u64,
    /// What its first-order steps cost.
    pub cycles: f64,
    /// The gap before it.
    pub gap: f64,
    pub used_active_set: bool,
    pub newton_failed: bool,
    /// The whole problem's free variables afterwards.
    pub free: usize,
    /// Its support vectors, if the scores are still those of float32.
    pub coarse_support: usize,
    pub active_rows: usize,
}

/// What fills a block beside its violators.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Filling {
    /// The last block's free variables.
    LastBlock,
    /// The neighbours of the worst violator.
    Neighbours,
    /// All free variables, and the others nearest to leaving their bounds.
    Margin,
}

/// What the next blocks are to be.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct BlockPlan {
    /// How many are solved side by side.
    pub blocks: usize,
    /// The most variables in each.
    pub size: usize,
    /// The new violators in all of them.
    pub violators: usize,
    pub filling: Filling,
    /// If it is to get Newton steps, the most multipliers that they have memory for.
    pub newton: Option<usize>,
    /// Whether all rows are to be updated in float64, because rounding errors and shrunk rows would
    /// both cost further rounds with Newton steps.
    pub updates_all_rows: bool,
    /// The share of the gap to which it is solved.
    pub gap_share: f64,
    /// The multiple of the active-set method's cost that a first-order method may spend on it.
    pub patience: f64,
}

pub struct Pace {
    plan: Plan,
    rows: usize,
    largest: usize,
    by_gradient: bool,
    last_moved: usize,
    /// Whether blocks have taken many steps, so that larger ones repay.
    hard: bool,
    used_active_set: bool,
    /// The columns that updates have taken since rows were last shrunk.
    columns_since_shrinking: usize,
    crowding: Crowding,
    /// The most blocks that should be solved side by side, as far as their interaction goes.
    independent_blocks: f64,
    free: usize,
    coarse_support: usize,
    /// Whether first-order steps have proved so slow that Newton steps repay, and how often those
    /// have failed.
    ill_conditioned: bool,
    newton_failures: u32,
    wants_smaller_box: bool,
}

impl Pace {
    pub fn new(plan: &Plan, rows: usize, variables: usize) -> Self {
        Self {
            plan: *plan,
            rows,
            largest: plan.largest_block(variables),
            by_gradient: !matches!(plan.settings.method, Method::Auto | Method::Smo),
            last_moved: 0,
            hard: false,
            used_active_set: false,
            columns_since_shrinking: usize::MAX,
            crowding: Crowding::default(),
            independent_blocks: FIRST_SIDE_BLOCKS,
            free: 0,
            coarse_support: 0,
            ill_conditioned: false,
            newton_failures: 0,
            wants_smaller_box: false,
        }
    }

    pub fn next(&self, active_rows: usize, steps_left: u64) -> BlockPlan {
        let patience = self.patience();
        let gap_share = if self.by_gradient { GRADIENT_SHARE } else { SMO_SHARE };
        let usual = |size, violators| BlockPlan {
            blocks: 1,
            size,
            violators,
            filling: Filling::LastBlock,
            newton: None,
            updates_all_rows: false,
            gap_share,
            patience,
        };
        if let Some(size) = self.plan.settings.block_size.map(|size| size.max(4)) {
            return usual(size, size / 2);
        } else if self.is_ill_conditioned()
            && let Some(block) = self.newton_block(active_rows)
        {
            return block;
        }
        // The blocks share the steps that are left, and each must have one.
        let blocks = (self.side_by_side() as u64).min(steps_left) as usize;
        if blocks > 1 {
            let usual = usual(SIDE_BLOCK, blocks * SIDE_VIOLATORS);
            return BlockPlan {
                blocks,
                filling: Filling::Neighbours,
                gap_share: SIDE_SHARE,
                ..usual
            };
        }
        let size = self.single_size(active_rows);
        let neighbours = self.plan.profile.kernel.is_rbf() && self.crowding.wants_neighbours();
        let balanced = self.balanced_violators(active_rows);
        let most = if self.hard || neighbours { size / 8 } else { size / 2 };
        let violators = balanced.max(self.last_moved).min(most).max(FEWEST_VIOLATORS);
        let filling = if neighbours { Filling::Neighbours } else { Filling::LastBlock };
        BlockPlan { filling, ..usual(size, violators) }
    }

    /// The size of a first-order block that is solved alone.
    fn single_size(&self, active_rows: usize) -> usize {
        let size = match (self.hard, self.by_gradient) {
            (false, true) => GRADIENT_BLOCK,
            (false, false) => SMO_BLOCK.max(active_rows / ROWS_PER_VARIABLE),
            (true, _) => (2 * SMO_BLOCK).max(active_rows / ROWS_PER_VARIABLE),
        };
        size.min(self.largest)
    }

    /// How many blocks of neighbours a round should solve side by side.
    fn side_by_side(&self) -> usize {
        // With costly entries a block's solve is a small part of its round, and in so many
        // dimensions all neighbourhoods interact.
        let is_local = self.plan.profile.kernel.is_rbf() && !self.plan.keeps_columns();
        let suits = is_local && self.crowding.is_slow() && !self.by_gradient;
        let affordable = self.largest.pow(2) / SIDE_BLOCK.pow(2);
        let blocks = affordable.min(self.free / SIDE_BLOCK).min(self.independent_blocks as usize);
        if suits && !self.plan.settings.history { blocks } else { 1 }
    }

    /// Moves the number of blocks side by side toward that at which they lose what is tolerated.
    fn record_interaction(&mut self, Round { blocks, efficiency, .. }: Round) {
        let tolerable = match blocks {
            1 => FIRST_SIDE_BLOCKS.min(SIDE_RECOVERY * self.independent_blocks),
            // n blocks lose about n − 1 times what two do.
            _ => {
                let loss = (1.0 - efficiency).max(0.0) / (blocks - 1) as f64;
                (1.0 + TOLERATED_LOSS / loss).min(2.0 * blocks as f64)
            }
        };
        self.independent_blocks = (self.independent_blocks * tolerable).sqrt();
    }

    fn patience(&self) -> f64 {
        let named = self.plan.settings.method != Method::Auto && !self.used_active_set;
        if named { NAMED_SOLVER_PATIENCE } else { 1.0 }
    }

    /// The free variables, and the bound ones that are to join them in a block.
    fn newton_size(&self, active_rows: usize) -> usize {
        let candidates = (NEWTON_CANDIDATES * self.free as f64) as usize + 2 * FEWEST_VIOLATORS;
        self.free + candidates.max(self.balanced_violators(active_rows))
    }

    /// Whether blocks are so slow that a cold start should give way to one from a smaller box.
    pub fn wants_smaller_box(&self) -> bool {
        self.wants_smaller_box
    }

    /// The block for Newton steps, if all free variables fit in one.
    fn newton_block(&self, active_rows: usize) -> Option<BlockPlan> {
        let largest = self.plan.largest_newton_block();
        let size = self.newton_size(active_rows).min(largest);
        (self.free + FEWEST_VIOLATORS <= largest).then(|| BlockPlan {
            blocks: 1,
            size,
            violators: FEWEST_VIOLATORS,
            filling: Filling::Margin,
            newton: Some((MULTIPLIER_SHARE * largest as f64) as usize),
            updates_all_rows: self.updates_are_cheap(size),
            gap_share: SMO_SHARE,
            patience: 1.0,
        })
    }

    /// So many violators make a block that costs about as much as the round's passes.
    fn balanced_violators(&self, active_rows: usize) -> usize {
        let entry_cost = self.plan.profile.entry_cost.max(16) as f64;
        (active_rows as f64 * ROW_OVERHEAD / entry_cost).sqrt() as usize
    }

    /// Whether blocks get Newton steps, as long as one holds all free variables.
    pub fn is_ill_conditioned(&self) -> bool {
        self.ill_conditioned && self.newton_failures < MOST_NEWTON_FAILURES
    }

    /// Begins with Newton steps, from a point with so many free variables.
    pub fn expect_ill_conditioning(&mut self, free: usize) {
        (self.ill_conditioned, self.hard, self.free) = (true, true, free);
    }

    /// Whether Newton steps on a block of this size cost more than updating all rows in float64.
    fn updates_are_cheap(&self, size: usize) -> bool {
        let changes = size + self.coarse_support / NEWTON_ROUNDS;
        self.plan.update_cycles(self.rows, changes) < cost::newton_block(size)
    }

    pub fn record(&mut self, round: Round) {
        let Round { variables, moved, steps, gap, used_active_set, free, active_rows, .. } = round;
        (self.last_moved, self.free, self.coarse_support) = (moved, free, round.coarse_support);
        self.used_active_set |= used_active_set;
        // A round's own passes count as a few columns, so that small rounds shrink too.
        self.columns_since_shrinking = self.columns_since_shrinking.saturating_add(moved + 16);
        self.record_interaction(round);
        let crowded = free > self.single_size(active_rows);
        self.crowding.record(crowded.then(|| (moved as f64 / free as f64, gap)));
        let slow = self.used_active_set || steps > HARD_STEPS * variables as u64;
        self.hard |= match self.by_gradient {
            true => variables >= GRADIENT_BLOCK && self.used_active_set,
            false => variables >= SMO_BLOCK && slow,
        };
        if self.is_ill_conditioned() {
            self.newton_failures = if round.newton_failed { self.newton_failures + 1 } else { 0 };
        }
        if slow && variables >= FEWEST_NEWTON_VARIABLES && self.plan.allows_newton_blocks() {
            let size = self.newton_size(active_rows);
            let share = round.cycles / (self.patience() * cost::newton_block(size));
            // Newton steps spare rounds for the free variables, and only add cost for the bound ones.
            self.ill_conditioned |= share * free as f64 > NEWTON_SHARE * size as f64;
            self.wants_smaller_box |=
                share > CONTINUATION_SHARE && variables >= FEWEST_CONTINUED_VARIABLES;
        }
    }

    /// Whether this round should look for rows to shrink. Shrinking empties the cache, so it
    /// waits while most columns that were computed could also be kept.
    pub fn take_shrinking_turn(&mut self, cache_holds_most: bool) -> bool {
        let due = self.plan.settings.shrinking && self.columns_since_shrinking >= SHRINK_COLUMNS;
        if due && !cache_holds_most {
            self.columns_since_shrinking = 0;
        }
        due && !cache_holds_most
    }

    /// The real error to expect of a score whose bound is `bound`.
    pub fn expected_error(&self, bound: f64, precision: Precision) -> f64 {
        let tight = precision == Precision::Exact || self.plan.profile.kernel == Kernel::Linear;
        bound
            / match (tight, self.hard) {
                (true, _) => TIGHT_BOUND_EXCESS,
                (false, true) => HARD_BOUND_EXCESS,
                (false, false) => BOUND_EXCESS,
            }
    }
}

/// The course of the *crowded* rounds, after which no block could hold all free variables.
#[derive(Default)]
struct Crowding {
    /// How often each free variable has moved in them.
    sweeps: f64,
    widest_gap: f64,
    /// How many of the latest rounds were crowded.
    streak: u32,
    slow: bool,
}

impl Crowding {
    fn is_slow(&self) -> bool {
        self.slow && self.streak > 0
    }

    fn wants_neighbours(&self) -> bool {
        self.slow && !self.streak.is_multiple_of(SCATTERED_EVERY)
    }

    /// Notes a round: if it was crowded, the share of the free variables that moved, and its gap.
    fn record(&mut self, crowded: Option<(f64, f64)>) {
        let Some((share, gap)) = crowded else {
            self.streak = 0;
            return;
        };
        self.streak += 1;
        self.sweeps += share;
        self.widest_gap = self.widest_gap.max(gap);
        let digits = (self.widest_gap / gap).log10();
        self.slow |= self.sweeps > SCATTERED_SWEEPS + SWEEPS_PER_DIGIT * digits;
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn neighbours_begin_only_where_the_gap_stops_falling() {
        let wanted_after = |fall: f64| {
            let mut crowding = Crowding::default();
            (0..20).for_each(|round| crowding.record(Some((0.5, fall.powi(round)))));
            crowding.wants_neighbours()
        };
        assert!(wanted_after(0.99));
        assert!(!wanted_after(0.5));
    }
}
