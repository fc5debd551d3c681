//! The running product Kβ, from which every score is read. Nothing else writes to it.
//!
//! [`Scores`] holds each row's coefficient and its entry of Kβ, with a bound on that entry's error.
//! Coefficients change only through it, so it alone must keep this true:
//!
//! > The entry of each active row is K·coefficients within its bound. The entry of a shrunk row
//! > is that for the coefficients of the time when it was shrunk, and all changes since are logged.
//!
//! That also holds when a deadline cuts a product short, since its rows are then shrunk.

mod cache;
mod products;
mod shrinking;

use cache::ColumnCache;
use products::Products;
use shrinking::ActiveSet;

use crate::Result;
use crate::data::{Nonzeros, gather, indices, scattered};
use crate::kernel::{Estimate, Gram, Precision, Strided};
use crate::plan::{Plan, Work};
use crate::runtime::Context;
use crate::simd::Real;

/// An audit samples this many rows, and one more in so many, up to the most.
const FEWEST_AUDITED_ROWS: usize = 4;
const ROWS_PER_AUDITED_ROW: usize = 256;
const MOST_AUDITED_ROWS: usize = 64;
/// Under a deadline, shrunk rows are restored in parts of at least so many, and in so many parts
/// at most. What was finished in time is kept.
const RESTORED_ROWS: usize = 4096;
const RESTORED_PARTS: usize = 16;

/// Rows in one task of adding a product to the entries.
const ADDED_ROWS: usize = 4096;

/// The part of [`Scores`] that a later solver on the same rows can take over.
#[derive(Clone)]
pub struct State {
    coefficients: Vec<f64>,
    values: Vec<Estimate>,
    active: ActiveSet,
}

/// Where the matrices of a round's blocks come from.
#[derive(Clone, Copy)]
pub enum Squares {
    Cached,
    Computed(Precision),
}

/// Kβ over a list of the Gram matrix's indices, the *members*. A *row* is a place in that list.
pub struct Scores<'a> {
    gram: &'a Gram<'a>,
    members: &'a [u32],
    state: State,
    cache: ColumnCache<'a>,
    pub work: Work,
    /// The number of updates after which one is skipped, to test the audit.
    #[cfg(test)]
    pub sabotage: Option<usize>,
}

impl<'a> Scores<'a> {
    /// The scores of β = 0. `room` is memory for the cache.
    pub fn new(gram: &'a Gram<'a>, members: &'a [u32], plan: &Plan, room: &'a mut [u64]) -> Self {
        let rows = members.len();
        Self {
            gram,
            members,
            state: State::zero(rows),
            cache: ColumnCache::new(gram, members, room, plan.fills_cache(rows)),
            work: Work::default(),
            #[cfg(test)]
            sabotage: None,
        }
    }

    /// Makes a full cache an error, for one that is smaller than the plan's. Up to then, its size
    /// changes no result.
    pub fn forbid_eviction(&mut self) {
        self.cache.may_evict = false;
    }

    pub fn gram(&self) -> &'a Gram<'a> {
        self.gram
    }

    pub fn members(&self) -> &'a [u32] {
        self.members
    }

    /// Each row's entry of Kβ. It lags for the shrunk rows.
    #[inline(always)]
    pub fn values(&self) -> &[Estimate] {
        &self.state.values
    }

    pub fn coefficients(&self) -> &[f64] {
        &self.state.coefficients
    }

    /// The nonzero coefficients, by the Gram matrix's indices.
    pub fn support(&self) -> Nonzeros {
        Nonzeros::of(self.coefficients()).renamed(self.members)
    }

    /// The rows whose entries are up to date, ascending.
    pub fn active(&self) -> &[u32] {
        self.state.active.rows()
    }

    pub fn all_active(&self) -> bool {
        self.active().len() == self.members.len()
    }

    /// Whether most of the columns that were computed could be kept.
    pub fn cache_holds_most(&self) -> bool {
        self.cache.holds_most()
    }

    pub fn into_state(self) -> State {
        self.state
    }

    /// Takes over the state of earlier scores over the same rows and kernel.
    pub fn adopt(&mut self, state: State) {
        assert_eq!(state.values.len(), self.members.len());
        self.state = state;
    }

    /// Gets ready for [`Self::square`] on blocks of one precision, whose type is `T`. Kept columns
    /// serve only if that is also the precision of the updates.
    pub fn prepare_squares<T: Real>(
        &mut self,
        context: &Context,
        [precision, of_updates]: [Precision; 2],
    ) -> Result<Squares> {
        if precision != of_updates {
            return Ok(Squares::Computed(precision));
        }
        self.cache.cover::<T>(context, self.state.active.rows(), precision)?;
        Ok(Squares::Cached)
    }

    /// Whether a row's line of a block is read from a kept column. Such rows had best come last.
    pub fn has_column(&self, row: u32) -> bool {
        self.cache.holds(row)
    }

    /// K over the given active rows, for a block.
    pub fn square<T: Real>(
        &self,
        context: &Context,
        squares: Squares,
        rows: &[u32],
        out: Strided<T>,
    ) -> Result<()> {
        match squares {
            Squares::Cached => self.cache.square(context, rows, out),
            Squares::Computed(precision) => {
                self.gram.square(context, precision, &gather(self.members, rows), out)
            }
        }
    }

    /// Gives some rows, which ascend, new coefficients. The cache prefers the columns of rows that
    /// are `likely_to_move` again.
    pub fn update(
        &mut self,
        context: &Context,
        precision: Precision,
        coefficients: impl IntoIterator<Item = (u32, f64)>,
        likely_to_move: impl Fn(u32) -> bool,
    ) -> Result<()> {
        let State { coefficients: all, active, values } = &mut self.state;
        let (mut changes, mut before) = (Nonzeros::default(), Vec::new());
        for (row, new) in coefficients {
            let old = std::mem::replace(&mut all[row as usize], new);
            if new != old {
                active.log(row, old);
                changes.indices.push(row);
                changes.values.push(new - old);
                before.push(old);
            }
        }
        if changes.is_empty() {
            return Ok(());
        }
        #[cfg(test)]
        if let Some(updates) = self.sabotage.take() {
            self.sabotage = updates.checked_sub(1);
            if updates == 0 {
                return Ok(());
            }
        }
        let (rows, gram, members) = (active.rows(), self.gram, self.members);
        let products = Products { gram, members, precision, work: &mut self.work };
        let product = match precision {
            Precision::Single => ColumnCache::product::<f32>,
            _ => ColumnCache::product::<f64>,
        };
        match product(&mut self.cache, context, products, rows, &changes, &likely_to_move) {
            Ok(sums) => add(context, values, rows, &sums),
            Err(error) => {
                active.shrink(|_| true);
                changes.indices.iter().zip(before).for_each(|(&row, old)| active.log(row, old));
                Err(error)
            }
        }
    }

    /// Moves to any coefficients. What is a multiple of the old ones needs no kernel work.
    ///
    /// The rows in `shrunk` are shrunk first, so one product later covers this move and those after
    /// it.
    pub fn jump(
        &mut self,
        context: &Context,
        precision: Precision,
        new: &[f64],
        shrunk: &[u32],
    ) -> Result<()> {
        if new != self.coefficients() {
            self.approach(new);
        }
        if !shrunk.is_empty() {
            self.shrink(shrunk);
        }
        self.update(context, precision, (0..).zip(new.iter().copied()), |_| false)
    }

    /// Scales the coefficients, or clears them, so that as many as possible equal the `new` ones.
    fn approach(&mut self, new: &[f64]) {
        let mut ratios: Vec<f64> = (new.iter().zip(self.coefficients()))
            .filter(|(_, old)| **old != 0.0)
            .map(|(new, old)| new / old)
            .collect();
        // A linear product costs no more from zero, and its bound is then tighter.
        let afresh = ratios.is_empty() || !self.all_active() || self.gram.features().is_some();
        let middle = ratios.len() / 2;
        let ratio =
            if afresh { 0.0 } else { *ratios.select_nth_unstable_by(middle, f64::total_cmp).1 };
        if ratio == 0.0 || !ratio.is_finite() {
            self.state = State::zero(new.len());
        } else if ratio != 1.0 {
            self.scale(ratio, new);
        }
    }

    /// Multiplies everything by `ratio`. A coefficient that then equals its `target` but for
    /// rounding becomes the target. Every bound already allows for a few such roundings of each
    /// coefficient, so doubling it covers these.
    fn scale(&mut self, ratio: f64, target: &[f64]) {
        for (coefficient, &target) in self.state.coefficients.iter_mut().zip(target) {
            let scaled = ratio * *coefficient;
            let close = (scaled - target).abs() <= 2.0 * f64::EPSILON * target.abs();
            *coefficient = if close { target } else { scaled };
        }
        for Estimate { value, error } in &mut self.state.values {
            (*value, *error) = (ratio * *value, 2.0 * ratio.abs() * *error);
        }
    }

    /// Takes the given rows, which ascend, out of the active set.
    pub fn shrink(&mut self, rows: &[u32]) {
        self.work.shrunk_rows += rows.len() as u64;
        let mut rows = rows.iter().peekable();
        self.state.active.shrink(|row| rows.next_if_eq(&&row).is_some());
    }

    /// Brings the shrunk rows up to date, and makes them active again.
    pub fn restore(&mut self, context: &Context, precision: Precision) -> Result<()> {
        let in_parts = context.deadline().is_some() && self.gram.features().is_none();
        let part = match in_parts {
            true => RESTORED_ROWS.max(self.members.len() / RESTORED_PARTS),
            false => usize::MAX,
        };
        let Self { gram, members, state: State { coefficients, values, active }, work, .. } = self;
        active.restore(coefficients, part, |rows, changes| {
            let sums = Products { gram, members, precision, work }.of(context, rows, changes)?;
            add(context, values, rows, &sums)
        })
    }

    /// Computes every entry afresh, which makes all rows active.
    pub fn refresh(&mut self, context: &Context, precision: Precision) -> Result<()> {
        let (rows, support) = (indices(self.members.len()), Nonzeros::of(self.coefficients()));
        let Self { gram, members, state, work, .. } = self;
        state.values =
            Products { gram, members, precision, work }.symmetric(context, &rows, &support)?;
        state.active = ActiveSet::all(rows.len());
        Ok(())
    }

    /// Computes the entries of some rows afresh. All rows must be active.
    ///
    /// This also audits the running entries: those of `rows`, and with `sample` those of others
    /// too. If one lies outside its own bound then none can be trusted, and all are computed
    /// afresh. Returns whether the audit passed.
    pub fn recompute(
        &mut self,
        context: &Context,
        precision: Precision,
        rows: &[u32],
        sample: bool,
    ) -> Result<bool> {
        assert!(self.all_active());
        let (count, support) = (self.members.len(), Nonzeros::of(self.coefficients()));
        let sampled = match (sample, cfg!(debug_assertions)) {
            (false, _) => 0,
            (true, true) => count,
            (true, false) => {
                MOST_AUDITED_ROWS.min(FEWEST_AUDITED_ROWS + count / ROWS_PER_AUDITED_ROW)
            }
        };
        let audited =
            [rows, &Vec::from_iter(scattered(count).take(sampled).map(|i| i as u32))].concat();
        let Self { gram, members, state: State { values, .. }, work, .. } = self;
        let fresh =
            Products { gram, members, precision, work }.symmetric(context, &audited, &support)?;
        let contradicts = |(&row, fresh): (&u32, &Estimate)| {
            let running = values[row as usize];
            (running.value - fresh.value).abs() > running.error + fresh.error
        };
        if audited.iter().zip(&fresh).any(contradicts) {
            self.refresh(context, precision)?;
            self.work.failed_audits += 1;
            return Ok(false);
        }
        rows.iter().zip(fresh).for_each(|(&row, fresh)| values[row as usize] = fresh);
        Ok(true)
    }
}

impl State {
    fn zero(rows: usize) -> Self {
        let values = vec![Estimate::default(); rows];
        Self { coefficients: vec![0.0; rows], values, active: ActiveSet::all(rows) }
    }
}

/// Adds `sums` to the entries of `rows`, which ascend. No deadline stops it halfway.
fn add(
    context: &Context,
    mut values: &mut [Estimate],
    rows: &[u32],
    sums: &[Estimate],
) -> Result<()> {
    let mut first = 0;
    let tasks = rows.chunks(ADDED_ROWS).zip(sums.chunks(ADDED_ROWS)).map(|(rows, sums)| {
        let (start, own);
        (start, first) = (first, rows[rows.len() - 1] as usize + 1);
        (own, values) = std::mem::take(&mut values).split_at_mut(first - start);
        (start, own, rows, sums)
    });
    context.until(None).for_each(tasks, 64 * rows.len(), |(start, own, rows, sums)| {
        rows.iter().zip(sums).for_each(|(&row, &sum)| own[row as usize - start] += sum);
        Ok(())
    })
}
