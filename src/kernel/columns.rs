//! A packed set of columns, and the two things that the tile does with it.

use super::tile::{STRIP_ROWS, Strip, Tile, strip_columns, sums};
use super::{Estimate, Kernel, Strided, Weights};
use crate::Result;
use crate::data::{Layout, Panels, Row};
use crate::memory::Buffer;
use crate::runtime::Context;
use crate::simd::{Real, lanes, vectorized};

/// Columns packed at a time. More would lengthen the float32 sums and loosen their bound.
const BATCH_COLUMNS: usize = 2048;
/// Bytes packed at a time: a share of L3.
const BATCH_BYTES: usize = 4 << 20;
/// The cost of a kernel function, in multiply-adds.
pub const FUNCTION_COST: usize = 12;
/// Multiply-adds in one task at most, which bounds the delay of an interrupt.
const TASK_WORK: usize = 1 << 28;
/// Rows in one task at most. Each task pulls all the panels into its core's cache once.
const TASK_ROWS: usize = 384;
/// Values in one task's buffer at most, where it needs one for each row and column.
const TASK_ENTRIES: usize = 1 << 17;

/// The cost of one kernel value, in multiply-adds of the dense float32 tile.
pub fn entry_cost(layout: &Layout) -> usize {
    FUNCTION_COST + layout.row_terms * if layout.sparse { 2 } else { 1 }
}

/// Columns of a kernel matrix, ready to meet any rows of the same layout.
pub struct Columns<T> {
    kernel: Kernel,
    panels: Panels<T>,
    offsets: Buffer<T>,
    entry_cost: usize,
    has_rare: bool,
}

impl<T: Real> Columns<T> {
    pub fn pack(
        context: &Context,
        kernel: Kernel,
        layout: &Layout,
        rows: &[Row<T>],
    ) -> Result<Self> {
        let panels = Panels::pack(context, layout, rows)?;
        let mut offsets = Buffer::zeroed(panels.padded)?;
        for (offset, row) in offsets.iter_mut().zip(rows) {
            *offset = T::from_f64(kernel.offset(row.size.squared_norm));
        }
        let (entry_cost, has_rare) = (entry_cost(layout), layout.slots > layout.frequent);
        Ok(Self { kernel, panels, offsets, entry_cost, has_rare })
    }

    /// How many columns to pack at a time.
    pub fn batch(layout: &Layout) -> usize {
        let fitting = BATCH_BYTES / (layout.frequent.max(1) * size_of::<T>());
        fitting.clamp(64, BATCH_COLUMNS) / 64 * 64
    }

    pub fn count(&self) -> usize {
        self.panels.count()
    }

    /// The columns in a panel.
    pub fn panel_width(&self) -> usize {
        self.panels.width
    }

    /// The multiply-adds for so many rows.
    pub fn work(&self, rows: usize) -> usize {
        rows.saturating_mul(self.panels.padded).saturating_mul(self.entry_cost)
    }

    /// How many of `rows` one task should take.
    pub fn task_rows(&self, threads: usize, rows: usize) -> usize {
        let buffered = if self.has_rare { TASK_ENTRIES / self.count().max(1) } else { usize::MAX };
        let share = rows.div_ceil(4 * threads);
        let most = share.min(TASK_ROWS).min(buffered).min(TASK_WORK / self.work(1).max(1));
        most.max(1).next_multiple_of(STRIP_ROWS)
    }

    /// Weights for [`Self::add_products`], which `may_skip` panels and so take each on its own.
    pub fn weigh(&self, weights: &[f64], may_skip: bool) -> Result<Weights<T>> {
        let (panels, columns) = (&self.panels, strip_columns(&self.panels));
        let strips = panels.padded.div_ceil(if may_skip { panels.width } else { columns });
        self.weigh_to_depth(weights, sums::depth(strips, columns / lanes::<T>()))
    }

    /// Weights for a sum of the caller's own, with this many additions in a chain.
    pub fn weigh_to_depth(&self, weights: &[f64], depth: usize) -> Result<Weights<T>> {
        Weights::new(self.kernel, &self.panels.sizes, weights, depth)
    }

    /// out(i, j) = k(rowᵢ, columnⱼ)
    pub fn entries(&self, rows: &[Row<T>], out: Strided<T>) -> Result<()> {
        let Strided { values, stride } = out;
        self.sweep(rows, &[], &mut |strip| {
            let columns = strip.columns.start..strip.columns.end.min(self.count());
            for (row, line) in strip.lines() {
                values[row * stride..][columns.clone()].copy_from_slice(&line[..columns.len()]);
            }
        })
    }

    /// outᵢ += Σⱼ wⱼ k(rowᵢ, columnⱼ), but for the panels marked as `skipped`.
    pub fn add_products(
        &self,
        rows: &[Row<T>],
        weights: &Weights<T>,
        skipped: &[bool],
        out: &mut [Estimate],
    ) -> Result<()> {
        self.add_sums(rows, weights, skipped, &mut |_| (), out)
    }

    /// [`Self::add_products`], which also returns Σᵢ vᵢ k(rowᵢ, columnⱼ) for each column, with the
    /// rows' own weights v.
    pub fn add_both_ways(
        &self,
        rows: &[Row<T>],
        weights: &Weights<T>,
        row_weights: &[f64],
        out: &mut [Estimate],
    ) -> Result<Vec<Estimate>> {
        let sizes = Vec::from_iter(rows.iter().map(|row| row.size));
        let row_weights = &Weights::<T>::new(self.kernel, &sizes, row_weights, rows.len())?;
        let mut totals = Buffer::zeroed(2 * self.panels.padded)?;
        let (sums, masses) = totals.split_at_mut(self.panels.padded);
        let by_column =
            &mut |strip: &Strip<T>| sums::add_by_column(strip, row_weights, [sums, masses]);
        self.add_sums(rows, weights, &[], by_column, out)?;
        let totals = self.panels.sizes.iter().zip(sums.iter().zip(masses));
        Ok(totals
            .map(|(&size, (sum, mass))| {
                row_weights.estimate_of_all(size, sum.to_f64(), mass.to_f64())
            })
            .collect())
    }

    /// [`Self::add_products`], which shows each strip to `also`.
    fn add_sums(
        &self,
        rows: &[Row<T>],
        weights: &Weights<T>,
        skipped: &[bool],
        also: &mut dyn FnMut(&Strip<T>),
        out: &mut [Estimate],
    ) -> Result<()> {
        let lanes = lanes::<T>();
        let mut totals = Buffer::zeroed(2 * lanes * rows.len())?;
        self.sweep(rows, skipped, &mut |strip| {
            sums::add_by_row(strip, weights, &mut totals);
            also(strip);
        })?;
        let sums = &totals[..];
        vectorized!(simd => for (index, (row, out)) in rows.iter().zip(out).enumerate() {
            use fearless_simd::prelude::*;
            let sum = crate::simd::load(simd, sums, 2 * index * lanes).reduce_sum();
            let mass = crate::simd::load(simd, sums, (2 * index + 1) * lanes).reduce_sum();
            *out += weights.estimate_of_all(row.size, sum.to_f64(), mass.to_f64());
        });
        Ok(())
    }

    fn sweep(
        &self,
        rows: &[Row<T>],
        skipped: &[bool],
        take: &mut dyn FnMut(&Strip<T>),
    ) -> Result<()> {
        let Self { kernel, panels, offsets, .. } = self;
        Tile { kernel: *kernel, rows, panels, offsets, skipped }.sweep(take)
    }
}
