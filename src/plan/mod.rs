//! The choices of method for a fit, made in one place from a [`Profile`] of the data and the
//! [`Settings`].
//!
//! The layers above take these choices as arguments. A choice rests on counted work, never on the
//! clock or the thread count, so results repeat.
//!
//! - [`Plan`] holds the choices that are made before a solve.
//! - [`Pace`] adapts the size and kind of each round's block during one.
//! - [`cost`] estimates what the methods cost. Where two compete, the usually cheaper one runs
//!   until it has spent a share of the other's estimate, so that neither can be far too slow.
//! - [`memory`] divides the memory among the problems.
//! - [`tuning`] has the constants, each with what it trades.

pub mod cost;
mod memory;
mod pace;
mod profile;
mod settings;
pub mod tuning;
mod work;

use std::fmt;

pub use memory::{Room, block_workspace};
pub use pace::{BlockPlan, Filling, Pace, Round};
pub use profile::{Profile, Shape};
pub use settings::{Goal, Method, Settings, Status};
use tuning::*;
pub use work::Work;

use crate::data::Storage;
use crate::kernel::{Kernel, Precision};

/// How a solve finds its first point.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Initialisation {
    /// The point that the caller gave, or zero.
    Given,
    /// The same, with only the rows near the last solution's margin active at first.
    Band,
    /// The decision function of a subsample.
    Subsample,
    /// The result of the methods in [`crate::linear`].
    Linear,
}

/// How the problems of one fit are solved.
#[derive(Debug, Clone, Copy)]
pub struct Plan {
    pub settings: Settings,
    pub profile: Profile,
    /// The type in which the prepared rows are kept.
    pub storage: Storage,
    /// Whether to look for cells of rows so distant that their kernel values can be skipped.
    pub cells: bool,
    /// Whether each class's block with itself is computed once for all its pairs.
    pub shared_squares: bool,
    /// Whether a problem of one block is solved to float64's full precision, whatever `tol` is.
    pub full_precision: bool,
    /// The most problems that have their whole allowance of memory side by side.
    pub concurrent_problems: usize,
    /// The bytes for the caches and blocks of all problems.
    memory: usize,
    /// The precision of the first rounds of a problem with several blocks.
    precision: Precision,
    /// One problem's share of the cache. It does not depend on the threads, so no result does.
    cache_share: usize,
}

impl Plan {
    pub fn new(profile: Profile, settings: &Settings) -> Self {
        let Profile { kernel, shape, .. } = profile;
        let mut plan = Self {
            settings: *settings,
            profile,
            storage: Storage::Double,
            cells: kernel.is_rbf() && shape.rows >= CELL_ROWS && profile.features <= CELL_FEATURES,
            shared_squares: false,
            full_precision: shape.rows <= FULL_PRECISION_ROWS,
            concurrent_problems: 1,
            memory: 0,
            precision: Precision::Double,
            cache_share: settings.cache_bytes,
        };
        // A costly matrix that many solves read is computed once, in float64, and kept.
        let whole_matrix_fits = 16 * shape.variables().pow(2) <= settings.cache_bytes;
        let kept_whole = shape.solves >= KEPT_SOLVES && whole_matrix_fits && plan.keeps_columns();
        let single = match kernel {
            // With fewer features than variables a block is singular, and float32 would drown its
            // flat directions in rounding.
            Kernel::Linear => shape.variables() > ONE_BLOCK && profile.features > shape.variables(),
            Kernel::Precomputed => true,
            _ => !kept_whole && !plan.is_one_block(shape.variables()),
        };
        if single && profile.unfit_share < UNFIT_SHARE {
            plan.precision = Precision::Single;
            plan.storage = if kernel == Kernel::Linear { Storage::Double } else { Storage::Single };
        }
        let square_bytes = shape.squared_class_sizes.saturating_mul(size_of::<f64>());
        plan.shared_squares = shape.classes > 2
            && plan.storage == Storage::Double
            && profile.entry_cost >= COPY_COST
            && (kept_whole || plan.is_one_block(shape.largest_class))
            && square_bytes <= settings.cache_bytes / 2;
        plan.divide_memory(
            settings.cache_bytes - if plan.shared_squares { square_bytes } else { 0 },
        );
        plan
    }

    /// The plan of a fit that uses only [`crate::linear`]. Its memory goes to dense factors, of
    /// which a problem holds one at a time.
    pub fn for_linear_methods(profile: Profile, settings: &Settings) -> Self {
        let mut plan = Self::new(profile, settings);
        let factor = plan.largest_factor().min(profile.features + 1).min(profile.shape.rows);
        let affordable = settings.cache_bytes / (size_of::<f64>() * factor * factor).max(1);
        plan.concurrent_problems = affordable.max(2).min(profile.shape.problems);
        plan
    }

    /// Whether a kernel value is cheaper to keep than to compute again.
    fn keeps_columns(&self) -> bool {
        self.profile.entry_cost >= CACHE_COST
            && !matches!(self.profile.kernel, Kernel::Linear | Kernel::Precomputed)
    }

    /// Whether so many variables are solved as a single block.
    pub fn is_one_block(&self, variables: usize) -> bool {
        // Where features outnumber rows, most rows are support vectors, whose columns are needed.
        // Rows that are kept in float32 would have to be made anew for each such block.
        let wide = match self.storage {
            Storage::Double => WIDE_ONE_BLOCK.min(self.profile.features / 2),
            Storage::Single => 0,
        };
        variables <= self.settings.block_size.unwrap_or(ONE_BLOCK.max(wide))
    }

    /// The precision of a problem's first rounds.
    pub fn precision(&self, variables: usize) -> Precision {
        let exact_block = self.is_one_block(variables) && self.profile.kernel != Kernel::Linear;
        if exact_block { Precision::Double } else { self.precision }
    }

    /// Whether the cache computes a problem's whole matrix at once, and not column by column.
    pub fn fills_cache(&self, rows: usize) -> bool {
        let computed = !matches!(self.profile.kernel, Kernel::Linear | Kernel::Precomputed);
        computed && (self.shared_squares || self.is_one_block(rows * self.profile.shape.per_row))
    }

    /// A history has a record for each step, and the textbook method takes only its own.
    fn allows_newton_blocks(&self) -> bool {
        let Settings { method, block_size, history, .. } = self.settings;
        block_size.is_none() && !history && !matches!(method, Method::PlainGradient { .. })
    }

    /// The start for a problem over so many rows. It is `warm` if the caller has a point other
    /// than zero, and `bounded` if every variable is.
    pub fn start(&self, rows: usize, warm: bool, bounded: bool) -> Initialisation {
        let Settings { method, shrinking, block_size, history, .. } = self.settings;
        let several_blocks = !self.is_one_block(rows * self.profile.shape.per_row);
        let unconstrained = shrinking && block_size.is_none() && !history;
        match self.profile.kernel {
            Kernel::Linear if method == Method::Auto && several_blocks => Initialisation::Linear,
            // A subsample of a precomputed kernel misses the CPU's caches on every entry.
            Kernel::Linear | Kernel::Precomputed => Initialisation::Given,
            // Kept columns make the early rounds, which a subsample would spare, nearly free.
            _ if self.keeps_columns() => Initialisation::Given,
            _ if !(unconstrained && bounded) || rows < SUBSAMPLE_ROWS => Initialisation::Given,
            _ if warm => Initialisation::Band,
            _ => Initialisation::Subsample,
        }
    }

    /// Whether a subsample's solution is a good start, given its free and bound support vectors.
    /// `depth` counts the thinnings between it and the whole problem, less one.
    pub fn subsample_pays(free: usize, bound: usize, depth: i32) -> bool {
        (free as f64) < FREE_ODDS * ODDS_GROWTH.powi(depth) * bound as f64
    }

    /// The sizes, ascending, of the samples whose models stand in for a problem of so many rows.
    pub fn fallback_sizes(rows: usize) -> impl Iterator<Item = usize> {
        let least = FEWEST_FALLBACK_ROWS.min(rows / THINNING as usize);
        let largest = least.max(rows / FALLBACK_THINNING);
        let thinner = |size: &usize| Some(size / THINNING as usize);
        let sizes = std::iter::successors(Some(largest), thinner);
        Vec::from_iter(sizes.take_while(|&size| size >= FEWEST_FALLBACK_ROWS)).into_iter().rev()
    }

    /// The number of rows in the band around a guessed margin, which is as wide as the guess's
    /// sampling error.
    pub fn band_rows(free: usize, support: usize) -> usize {
        (BAND_WIDTH * (free.max(BAND_LEAST_FREE) as f64 * support as f64).sqrt()) as usize
    }
}

impl fmt::Display for Plan {
    fn fmt(&self, out: &mut fmt::Formatter) -> fmt::Result {
        let rows = self.profile.shape.largest_rows;
        let variables = self.profile.shape.variables();
        let blocks = match self.is_one_block(variables) {
            true => "one block".into(),
            false => format!("blocks of up to {}", self.largest_block(variables)),
        };
        let precision = match self.precision(variables) {
            Precision::Single => "float32",
            _ => "float64",
        };
        let start = match self.start(rows, false, true) {
            Initialisation::Linear => "the linear methods",
            Initialisation::Subsample => "a subsample",
            Initialisation::Given | Initialisation::Band => "zero",
        };
        writeln!(out, "data: {}", self.profile)?;
        write!(out, "plan: {blocks}, first in {precision}; start from {start}; ")?;
        match self.cache_bytes(rows) {
            0 => write!(out, "no cache")?,
            bytes => write!(out, "a cache of {:.1} MB", bytes as f64 / f64::from(1 << 20))?,
        }
        write!(out, "{}", if self.shared_squares { "; shared class squares" } else { "" })?;
        let lanes = self.crowd(usize::MAX).map_or(self.concurrent_problems, |crowd| crowd.0);
        write!(out, "; up to {lanes} problems at a time")
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn plan(kernel: Kernel, class_sizes: &[usize], features: usize, settings: &Settings) -> Plan {
        let (shape, entry_cost) = (Shape::one_against_one(class_sizes, 1, 1), features + 12);
        let (row_terms, sparse, unfit_share) = (features, false, 0.0);
        let profile =
            Profile { kernel, shape, features, row_terms, sparse, entry_cost, unfit_share };
        Plan::new(profile, settings)
    }

    const RBF: Kernel = Kernel::Rbf { gamma: 1.0 };

    #[test]
    fn the_start_follows_the_kernel_and_the_size() {
        let start = |kernel, rows: usize, features, warm| {
            plan(kernel, &[rows / 2; 2], features, &Settings::default()).start(rows, warm, true)
        };
        assert_eq!(start(RBF, 100_000, 10, false), Initialisation::Subsample);
        assert_eq!(start(RBF, 100_000, 10, true), Initialisation::Band);
        assert_eq!(start(RBF, 100_000, 800, false), Initialisation::Given);
        assert_eq!(start(RBF, 1000, 10, false), Initialisation::Given);
        assert_eq!(start(Kernel::Linear, 100_000, 5000, false), Initialisation::Linear);
        assert_eq!(start(Kernel::Linear, 100, 10, false), Initialisation::Given);
    }

    #[test]
    fn problems_solved_side_by_side_stay_within_the_memory_budget() {
        for cache_bytes in [1 << 20, 200 << 20, 4000 << 20] {
            for (rows, features) in [(50, 10), (3000, 10), (3000, 800), (100_000, 800)] {
                let plan = plan(
                    RBF,
                    &[rows; 30],
                    features,
                    &Settings { cache_bytes, ..Settings::default() },
                );
                let used = plan.concurrent_problems * plan.workspace_bytes(2 * rows);
                assert!(used <= cache_bytes + BLOCK_ALLOWANCE, "{plan}");
                if let Some((lanes, Room { cache, blocks })) = plan.crowd(64) {
                    assert!(lanes * (cache + blocks) <= cache_bytes + BLOCK_ALLOWANCE, "{plan}");
                }
            }
        }
    }

    #[test]
    fn sixteen_threads_each_get_a_large_pair() {
        let plan = plan(RBF, &[8000; 10], 20, &Settings::default());
        assert_eq!(plan.crowd(16).map(|crowd| crowd.0), Some(16));
        assert!(plan.crowd(2).is_none());
    }
}
