//! The rows of a linear problem as vectors. Products with the linear kernel go through
//! w = Σ βⱼ xⱼ, and so take time in the nonzeros, not in rows × columns.

use super::gram::Product;
use super::{Columns, Estimate, FLOORS, Kernel, Precision, Strided};
use crate::data::{Layout, Nonzeros, PreparedRows, Size, Store};
use crate::runtime::Context;
use crate::simd::slices::{ExactSum, dot};
use crate::simd::{Real, vectorized};
use crate::{Result, memory};

/// Rows in one task of a product.
const TASK_ROWS: usize = 1024;
/// A sum over rows is cut into parts of at least this many values, and into at most so many parts.
const PART_VALUES: usize = 1 << 16;
const MOST_PARTS: usize = 64;

/// The parts into which [`Features::sum_rows`] cuts so many values, for a vector of `len` entries.
pub fn sum_parts(values: usize, len: usize) -> usize {
    // Each part costs a vector of its own, so it must hold many more values than that.
    (values / PART_VALUES.max(16 * len)).clamp(1, MOST_PARTS)
}

/// Evaluates an expression on a row's [`Line`](crate::data::Line), in whichever type it is kept.
macro_rules! with_line {
    ($features:expr, $row:expr, $line:ident => $body:expr) => {
        match &$features.prepared.store {
            Store::Single(rows) => {
                let $line = rows.row($row).line();
                $body
            }
            Store::Double(rows) => {
                let $line = rows.row($row).line();
                $body
            }
        }
    };
}

/// Rows as vectors over the layout's slots. They are kept in float32 only where that is exact.
#[derive(Clone, Copy)]
pub struct Features<'a> {
    pub prepared: &'a PreparedRows<'a>,
}

impl<'a> Features<'a> {
    pub fn new(prepared: &'a PreparedRows<'a>) -> Self {
        Self { prepared }
    }

    pub fn layout(&self) -> &'a Layout {
        &self.prepared.layout
    }

    #[inline(always)]
    pub fn size(&self, row: u32) -> Size {
        self.prepared.size(row)
    }

    #[inline(always)]
    pub fn dot(&self, row: u32, vector: &[f64]) -> f64 {
        with_line!(self, row, line => line.dot(vector))
    }

    /// [`Self::dot`] for each of `rows`.
    pub fn dots(self, rows: &[u32], vector: &[f64], out: &mut [f64]) {
        vectorized!(_ => for (&row, out) in rows.iter().zip(out) {
            *out = self.dot(row, vector);
        });
    }

    /// vector += factor · row
    #[inline(always)]
    pub fn add_to(&self, row: u32, vector: &mut [f64], factor: f64) {
        with_line!(self, row, line => line.add_to(vector, factor));
    }

    /// Visits a row's stored slots and values.
    #[inline(always)]
    pub fn for_each(&self, row: u32, visit: impl FnMut(u32, f64)) {
        with_line!(self, row, line => line.for_each(visit));
    }

    /// Visits each of a row's stored values together with its slot's entry of `vector`.
    #[inline(always)]
    pub fn for_each_in<E>(&self, row: u32, vector: &mut [E], visit: impl FnMut(&mut E, f64)) {
        with_line!(self, row, line => line.for_each_in(vector, visit));
    }

    /// A sum over `count` rows, in a vector of `len` entries. `add` adds a range of the rows to a
    /// vector, and `merge` joins two entries. The parts do not depend on the threads.
    pub fn sum_rows<E: Copy + Default + Send>(
        &self,
        context: &Context,
        count: usize,
        len: usize,
        add: impl Fn(std::ops::Range<usize>, &mut [E]) -> Result<()> + Sync,
        merge: impl Fn(&mut E, E),
    ) -> Result<Vec<E>> {
        let values = count * self.layout().row_terms;
        let parts = sum_parts(values, len);
        let ranges = crate::data::ranges(count.max(1), count.div_ceil(parts).max(1));
        let parts = context.map(ranges, 16 * values, |range| {
            let mut sums = memory::filled(len, E::default())?;
            for start in range.clone().step_by(16 * TASK_ROWS) {
                context.check_interrupt()?;
                add(start..count.min(range.end).min(start + 16 * TASK_ROWS), &mut sums)?;
            }
            Ok(sums)
        })?;
        let total = parts.into_iter().reduce(|mut total, part| {
            total.iter_mut().zip(part).for_each(|(total, part)| merge(total, part));
            total
        });
        Ok(total.unwrap_or_default())
    }

    /// w = Σⱼ weightsⱼ · rowⱼ, with compensated sums, because it cancels heavily.
    pub fn combine(&self, context: &Context, rows: &[u32], weights: &[f64]) -> Result<Vec<f64>> {
        let add = |terms: std::ops::Range<usize>, sums: &mut [ExactSum]| {
            vectorized!(_ => for term in terms {
                let weight = weights[term];
                self.for_each_in(rows[term], sums, |sum, x| sum.add(weight * x));
            });
            Ok(())
        };
        let sums = self.sum_rows(context, rows.len(), self.layout().slots, add, ExactSum::merge)?;
        Ok(sums.into_iter().map(ExactSum::value).collect())
    }

    /// The products of the rows with one another: xᵢᵀxⱼ is at `j * rows.len() + i`, for i ≥ j.
    pub fn inner_products(&self, context: &Context, rows: &[u32]) -> Result<Vec<f64>> {
        let (size, selection) = (rows.len(), self.prepared.select::<f64>(context, rows)?);
        let (rows, mut lower) = (selection.rows(), memory::zeroed(size * size)?);
        for columns in crate::data::ranges(size, Columns::<f64>::batch(self.layout()).min(256)) {
            let packed =
                Columns::pack(context, Kernel::Linear, self.layout(), &rows[columns.clone()])?;
            let height = packed.task_rows(context.threads(), columns.end);
            let tasks = rows[..columns.end]
                .chunks(height)
                .zip(lower[columns.start..].chunks_mut(height * size));
            context.for_each(tasks, packed.work(columns.end), |(rows, out)| {
                packed.entries(rows, Strided::new(out, size))
            })?;
        }
        Ok(lower)
    }

    pub(super) fn product(
        &self,
        context: &Context,
        Product { precision, rows, columns, weights }: Product,
        out: &mut [Estimate],
    ) -> Result<()> {
        let w = self.combine(context, columns, weights)?;
        let (norm, mass) = (vectorized!(_ => dot(&w, &w)).sqrt(), self.mass(columns, weights));
        let tasks = rows.chunks(TASK_ROWS).zip(out.chunks_mut(TASK_ROWS));
        context.for_each(tasks, 16 * rows.len() * self.layout().row_terms, |(rows, out)| {
            vectorized!(_ => for (&row, out) in rows.iter().zip(out) {
                let Size { squared_norm, terms, .. } = self.size(row);
                let roundings = if precision == Precision::Exact { 1 } else { terms };
                let spread = FLOORS * mass + f64::from(roundings) * norm;
                let error = f64::ROUNDOFF * squared_norm.sqrt() * spread;
                *out = Estimate { value: self.dot(row, &w), error };
            });
            Ok(())
        })
    }

    /// A bound on Σⱼ |weightsⱼ|·‖xⱼ‖ over the caller's unshifted rows. Rounding each weight moves w
    /// by at most the roundoff times this.
    fn mass(&self, rows: &[u32], weights: &[f64]) -> f64 {
        let shift = self.shift_norm();
        let norm = |row: u32| self.size(row).squared_norm.sqrt() + shift;
        rows.iter().zip(weights).map(|(&row, weight)| weight.abs() * norm(row)).sum()
    }

    fn shift_norm(&self) -> f64 {
        let shifts = if self.layout().shifts() { self.layout().shift().values() } else { &[] };
        dot(shifts, shifts).sqrt()
    }

    /// The rounding error that a score has on the caller's rows beyond its bound on the shifted
    /// ones. Anyone who checks the model meets it.
    pub fn shift_error(&self, support: &Nonzeros) -> f64 {
        FLOORS * f64::ROUNDOFF * self.shift_norm() * self.mass(&support.indices, &support.values)
    }

    /// What the shift adds to w·x: subtract it from an intercept found on the shifted rows.
    pub fn shift_score(&self, w: &[f64]) -> f64 {
        let (layout, mut score) = (self.layout(), 0.0);
        if layout.shifts() {
            layout.shift().for_each(|feature, shift| {
                score += shift * w.get(layout.slot(feature) as usize).unwrap_or(&0.0);
            });
        }
        score
    }

    /// The nonzeros of a vector over slots, by the caller's features, ascending.
    pub fn by_feature(&self, w: &[f64]) -> Result<Vec<(u32, f64)>> {
        let mut entries = memory::zeroed(w.iter().filter(|&&w| w != 0.0).count() + 1)?;
        // Every entry is written and only a nonzero is kept, which needs no branch.
        let mut kept = 0;
        for (slot, &w) in (0..).zip(w) {
            entries[kept] = (self.layout().feature(slot), w);
            kept += usize::from(w != 0.0);
        }
        entries.truncate(kept);
        entries.sort_unstable_by_key(|entry| entry.0);
        Ok(entries)
    }
}
