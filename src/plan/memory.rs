//! How a fit's memory is divided among its problems, and within one between the cache and the
//! blocks.
//!
//! A problem's allowance decides its blocks' sizes and which columns it keeps, so it must not
//! depend on the threads. It is enough for a hard problem, and so only a few fit side by side. Most
//! need far less. With many threads, each is first tried in a smaller [`Room`]. One that outgrows
//! its room starts again with the whole allowance, and either way has the same result.

use super::Plan;
use super::tuning::*;
use crate::kernel::{Kernel, Precision};

/// The bytes that a problem may really take, if its allowance is more.
#[derive(Debug, Clone, Copy)]
pub struct Room {
    pub cache: usize,
    pub blocks: usize,
}

impl Room {
    pub const AMPLE: Self = Self { cache: usize::MAX, blocks: usize::MAX };
}

/// The memory for solving a block of so many variables.
pub fn block_workspace(variables: usize, precision: Precision, newton: bool) -> usize {
    let entry_bytes = match precision {
        _ if newton => NEWTON_ENTRY_BYTES,
        Precision::Single => BLOCK_ENTRY_BYTES - size_of::<f32>(),
        _ => BLOCK_ENTRY_BYTES,
    };
    entry_bytes * variables * variables
}

impl Plan {
    /// How many problems so many threads should try side by side, and the room of each. None unless
    /// that is more than have their whole allowance.
    pub fn crowd(&self, threads: usize) -> Option<(usize, Room)> {
        let shape = self.profile.shape;
        let (rows, variables) = (shape.largest_rows, shape.variables());
        let size = SMO_BLOCK.max(rows / ROWS_PER_VARIABLE).min(self.largest_block(variables));
        let blocks = block_workspace(size, self.precision(variables), false);
        let columns = if self.fills_cache(rows) {
            usize::MAX
        } else {
            size_of::<f32>() * rows * rows / ROWS_PER_KEPT_COLUMN
        };
        let cache = self.cache_bytes(rows).min(columns);
        let factor = self.largest_factor().min(self.profile.features + 1);
        let linear = self.profile.kernel == Kernel::Linear;
        let factor = if linear { block_workspace(factor, Precision::Double, false) } else { 0 };

        let lanes =
            (self.memory / (blocks + cache + factor).max(1)).min(threads).min(shape.problems);
        (lanes > self.concurrent_problems).then(|| {
            let spare = self.memory / lanes - factor;
            let cache = self.cache_bytes(rows).min(spare - blocks);
            (lanes, Room { cache, blocks: spare - cache })
        })
    }

    /// Several problems leave room for two at a time at least, blocks and all.
    pub(super) fn divide_memory(&mut self, budget: usize) {
        let (shape, total) = (self.profile.shape, budget.saturating_add(BLOCK_ALLOWANCE));
        (self.memory, self.cache_share) = (total, 0);
        let beside_block = (total / 2).saturating_sub(self.workspace_bytes(shape.largest_rows));
        self.cache_share =
            if shape.problems == 1 { budget } else { beside_block.clamp(budget / 3, budget / 2) };
        let affordable = total / self.workspace_bytes(shape.largest_rows).max(1);
        self.concurrent_problems = affordable.clamp(1, shape.problems);
    }

    pub(super) fn workspace_bytes(&self, rows: usize) -> usize {
        let variables = rows * self.profile.shape.per_row;
        let (block, newton) =
            (self.largest_block(variables), self.largest_newton_block().min(variables));
        self.cache_bytes(rows)
            + (BLOCK_ENTRY_BYTES * block * block).max(NEWTON_ENTRY_BYTES * newton * newton)
    }

    /// The room for the kept columns of a problem over so many rows.
    pub fn cache_bytes(&self, rows: usize) -> usize {
        let whole_matrix = rows.next_multiple_of(128).saturating_mul(rows * size_of::<f64>());
        let used = self.keeps_columns() || self.fills_cache(rows);
        if used { whole_matrix.min(self.cache_share) } else { 0 }
    }

    /// The memory for a problem's block. Without a cache, that one's share is free for it.
    fn block_bytes(&self) -> usize {
        let spare = if self.profile.entry_cost >= CACHE_COST { 0 } else { self.cache_share };
        let alone = self.profile.shape.problems == 1;
        let modest = BLOCK_ENTRY_BYTES * MODEST_BLOCK * MODEST_BLOCK;
        if alone { spare.saturating_add(BLOCK_ALLOWANCE) } else { spare.max(modest) }
    }

    /// The most variables in a block that gets Newton steps.
    pub(super) fn largest_newton_block(&self) -> usize {
        (self.block_bytes() / NEWTON_ENTRY_BYTES).isqrt()
    }

    /// The most variables in any other block.
    pub(super) fn largest_block(&self, variables: usize) -> usize {
        let affordable = (self.block_bytes() / BLOCK_ENTRY_BYTES).isqrt();
        let wanted = (variables / ROWS_PER_VARIABLE).clamp(2 * SMO_BLOCK, LARGEST_BLOCK);
        affordable.min(wanted).min(variables)
    }

    /// The most rows in a dense factor of the linear methods.
    pub fn largest_factor(&self) -> usize {
        let share = self.settings.cache_bytes / self.profile.shape.problems.min(2);
        (share / size_of::<f64>()).isqrt().clamp(MODEST_BLOCK, LARGEST_BLOCK)
    }
}
