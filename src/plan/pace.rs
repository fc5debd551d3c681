//! The size and kind of each round's block. Counted work decides, never the clock, so that results
//! repeat.

use super::neighbourhood::Crowding;
use super::{Method, Settings};
use crate::kernel::Gram;

/// The memory for one entry of a block at most: its float64 value, and its share of a factor.
pub const BLOCK_ENTRY_BYTES: usize = 12;
/// The usual limit on a block, which then stays near L2.
const USUAL_BLOCK: usize = 1024;
/// The same for gradient methods, each step of which reads the whole block.
const GRADIENT_BLOCK: usize = 384;
/// A block is solved to this share of the gap. Solving further is wasted on the next violators.
const SMO_SHARE: f64 = 0.1;
const GRADIENT_SHARE: f64 = 0.3;
/// The limit where a costly kernel has the cache's budget. It fits the fixed memory allowance.
const MODEST_BLOCK: usize = 1536;
const LARGEST_BLOCK: usize = 4096;
/// A block may grow to one variable for so many active rows, whose update it still costs less than.
const ROWS_PER_VARIABLE: usize = 16;
/// A block that takes so many steps for each variable is ill-conditioned, and wants all free ones.
const HARD_STEPS: u64 = 8;
/// The cost of a round for each active row, apart from kernel work, in multiply-adds.
const ROW_OVERHEAD: f64 = 600.0;
const FEWEST_VIOLATORS: usize = 64;

/// How a round went.
pub struct Round {
    /// The variables in its block, and the rows that they moved.
    pub variables: usize,
    pub moved: usize,
    pub steps: u64,
    /// The gap before it.
    pub gap: f64,
    pub needed_newton: bool,
    /// The whole problem's free variables afterwards.
    pub free: usize,
    pub active_rows: usize,
}

pub struct Pace {
    /// The caller's own block size.
    fixed: Option<usize>,
    largest: usize,
    entry_cost: f64,
    by_gradient: bool,
    moved: usize,
    hard: bool,
    /// Present where blocks may be neighbourhoods.
    crowding: Option<Crowding>,
}

impl Pace {
    pub fn new(gram: &Gram, variables: usize, settings: &Settings) -> Self {
        let (fixed, largest) = (
            settings.block_size.map(|size| size.max(4)),
            Self::largest_block(gram, variables, settings),
        );
        let by_gradient = !matches!(settings.method, Method::Auto | Method::Smo);
        Self {
            fixed,
            largest,
            entry_cost: gram.entry_cost().max(16) as f64,
            by_gradient,
            moved: 0,
            hard: false,
            crowding: (gram.kernel().is_rbf() && fixed.is_none()).then(Crowding::default),
        }
    }

    pub fn largest_block(gram: &Gram, variables: usize, settings: &Settings) -> usize {
        let affordable =
            if gram.is_costly() { 0 } else { (settings.cache_bytes / BLOCK_ENTRY_BYTES).isqrt() };
        let wanted = (variables / ROWS_PER_VARIABLE).clamp(2 * USUAL_BLOCK, LARGEST_BLOCK);
        affordable.max(MODEST_BLOCK).min(wanted).min(variables)
    }

    /// The most variables in the next block, and how many of them may be new violators.
    pub fn next(&self, active_rows: usize) -> (usize, usize) {
        if let Some(size) = self.fixed {
            return (size, size / 2);
        }
        let size = match (self.hard, self.by_gradient) {
            (false, true) => GRADIENT_BLOCK,
            (false, false) => USUAL_BLOCK.max(active_rows / ROWS_PER_VARIABLE),
            (true, _) => (2 * USUAL_BLOCK).max(active_rows / ROWS_PER_VARIABLE),
        };
        let size = size.min(self.largest);
        // So many violators make a block that costs about as much as a round's other overheads.
        let balanced = (active_rows as f64 * ROW_OVERHEAD / self.entry_cost).sqrt() as usize;
        let most = if self.hard || self.wants_neighbours() { size / 8 } else { size / 2 };
        (size, balanced.max(self.moved).min(most).max(FEWEST_VIOLATORS))
    }

    /// The share of the gap to which a block is solved.
    pub fn share(&self) -> f64 {
        if self.by_gradient { GRADIENT_SHARE } else { SMO_SHARE }
    }

    /// Whether the blocks have proved ill-conditioned.
    pub fn is_hard(&self) -> bool {
        self.hard
    }

    /// Whether the next block is to be a [`neighbourhood`](super::neighbourhood).
    pub fn wants_neighbours(&self) -> bool {
        self.crowding.as_ref().is_some_and(Crowding::wants_neighbours)
    }

    pub fn record(&mut self, round: Round) {
        let Round { variables, moved, steps, gap, needed_newton, free, active_rows } = round;
        self.moved = moved;
        let crowded = free > self.next(active_rows).0;
        if let Some(crowding) = &mut self.crowding {
            crowding.record(crowded.then(|| (moved as f64 / free as f64, gap)));
        }
        self.hard |= match self.by_gradient {
            true => variables >= GRADIENT_BLOCK && needed_newton,
            false => {
                variables >= USUAL_BLOCK && (needed_newton || steps > HARD_STEPS * variables as u64)
            }
        };
    }
}
