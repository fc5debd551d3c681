//! The size and kind of each round's block, adapted to how the earlier rounds went.

use super::tuning::*;
use super::{Method, Plan};
use crate::kernel::{Kernel, Precision};

/// How a round went.
#[derive(Debug, Clone, Copy, Default)]
pub struct Round {
    /// The variables in its block, and the rows whose coefficients changed.
    pub variables: usize,
    pub moved: usize,
    pub steps: u64,
    /// The gap before it.
    pub gap: f64,
    pub used_active_set: bool,
    /// The whole problem's free variables afterwards.
    pub free: usize,
    pub active_rows: usize,
}

/// What the next block is to be.
#[derive(Debug, Clone, Copy, PartialEq)]
pub struct BlockPlan {
    /// The most variables in it.
    pub size: usize,
    /// How many of them are new violators.
    pub violators: usize,
    /// Whether the others are the neighbours of the worst violator, or the last block's free ones.
    pub neighbours: bool,
    /// The share of the gap to which it is solved.
    pub gap_share: f64,
    /// The multiple of the active-set method's cost that a first-order method may spend on it.
    pub patience: f64,
}

pub struct Pace {
    plan: Plan,
    largest: usize,
    by_gradient: bool,
    last_moved: usize,
    /// Whether blocks have proved ill-conditioned.
    hard: bool,
    used_active_set: bool,
    /// The columns that updates have taken since rows were last shrunk.
    columns_since_shrinking: usize,
    crowding: Crowding,
}

impl Pace {
    pub fn new(plan: &Plan, variables: usize) -> Self {
        Self {
            plan: *plan,
            largest: plan.largest_block(variables),
            by_gradient: !matches!(plan.settings.method, Method::Auto | Method::Smo),
            last_moved: 0,
            hard: false,
            used_active_set: false,
            columns_since_shrinking: usize::MAX,
            crowding: Crowding::default(),
        }
    }

    pub fn next(&self, active_rows: usize) -> BlockPlan {
        let named = self.plan.settings.method != Method::Auto && !self.used_active_set;
        let patience = if named { NAMED_SOLVER_PATIENCE } else { 1.0 };
        let gap_share = if self.by_gradient { GRADIENT_SHARE } else { SMO_SHARE };
        if let Some(size) = self.plan.settings.block_size.map(|size| size.max(4)) {
            return BlockPlan { size, violators: size / 2, neighbours: false, gap_share, patience };
        }
        let size = match (self.hard, self.by_gradient) {
            (false, true) => GRADIENT_BLOCK,
            (false, false) => SMO_BLOCK.max(active_rows / ROWS_PER_VARIABLE),
            (true, _) => (2 * SMO_BLOCK).max(active_rows / ROWS_PER_VARIABLE),
        };
        let size = size.min(self.largest);
        let neighbours = self.plan.profile.kernel.is_rbf() && self.crowding.wants_neighbours();
        // So many violators make a block that costs about as much as the round's passes.
        let entry_cost = self.plan.profile.entry_cost.max(16) as f64;
        let balanced = (active_rows as f64 * ROW_OVERHEAD / entry_cost).sqrt() as usize;
        let most = if self.hard || neighbours { size / 8 } else { size / 2 };
        let violators = balanced.max(self.last_moved).min(most).max(FEWEST_VIOLATORS);
        BlockPlan { size, violators, neighbours, gap_share, patience }
    }

    pub fn record(&mut self, round: Round) {
        let Round { variables, moved, steps, gap, used_active_set, free, active_rows } = round;
        self.last_moved = moved;
        self.used_active_set |= used_active_set;
        // A round's own passes count as a few columns, so that small rounds shrink too.
        self.columns_since_shrinking = self.columns_since_shrinking.saturating_add(moved + 16);
        let crowded = free > self.next(active_rows).size;
        self.crowding.record(crowded.then(|| (moved as f64 / free as f64, gap)));
        let slow = self.used_active_set || steps > HARD_STEPS * variables as u64;
        self.hard |= match self.by_gradient {
            true => variables >= GRADIENT_BLOCK && self.used_active_set,
            false => variables >= SMO_BLOCK && slow,
        };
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
