//! Rows packed as the columns of a kernel block.
//!
//! A panel holds a few vectors' worth of columns, slot by slot, so that the tile multiplies one
//! value of a row into all of them at once. Rare slots go into an inverted index instead.

use super::{Layout, Row, Size};
use crate::Result;
use crate::memory::{self, Buffer};
use crate::runtime::Context;
use crate::simd::{Real, lanes};

/// Slots transposed at a time, so that the writes stay in L1.
const TRANSPOSED_SLOTS: usize = 64;
/// Columns transposed at a time, so that each write is a run.
const TRANSPOSED_COLUMNS: usize = 8;

/// Packed columns.
pub struct Panels<T> {
    pub sparse: bool,
    /// The size of each column's row.
    pub sizes: Vec<Size>,
    /// The number of columns with the last panel's padding.
    pub padded: usize,
    /// The columns in a full panel.
    pub width: usize,
    /// The slots in a panel.
    pub depth: usize,
    values: Buffer<T>,
    /// Rare slot s holds `rare_entries[rare_starts[s]..rare_starts[s + 1]]`, as (column, value).
    rare_starts: Vec<u32>,
    rare_entries: Vec<(u32, T)>,
}

/// A view of one panel: `values[slot * width + lane]` belongs to column `first + lane`.
#[derive(Clone, Copy)]
pub struct Panel<'a, T> {
    pub first: usize,
    pub width: usize,
    pub values: &'a [T],
}

impl<T: Real> Panels<T> {
    pub fn pack(context: &Context, layout: &Layout, columns: &[Row<T>]) -> Result<Self> {
        let lanes = lanes::<T>();
        // A sparse row needs eight sums in flight. Six dense rows take four vectors each, or two
        // where x86 has only 16 registers.
        let many_registers = cfg!(target_arch = "aarch64") || lanes * size_of::<T>() == 64;
        let width = lanes
            * if layout.sparse {
                8
            } else if many_registers {
                4
            } else {
                2
            };
        let rest = columns.len() % width;
        let last = if rest == 0 { 0 } else { rest.div_ceil(lanes).next_power_of_two() * lanes };
        let (padded, depth) = (columns.len() - rest + last, layout.frequent);

        let mut values = Buffer::zeroed(padded * depth)?;
        let panels = values.chunks_mut((width * depth).max(1)).zip(columns.chunks(width));
        context.for_each(panels, 32 * columns.len() * layout.row_terms, |(panel, columns)| {
            fill(panel, panel.len() / depth, columns, layout.sparse);
            Ok(())
        })?;
        let (rare_starts, rare_entries) = invert(layout, columns)?;
        let sizes = columns.iter().map(|column| column.size).collect();
        let sparse = layout.sparse;
        Ok(Self { sparse, sizes, padded, width, depth, values, rare_starts, rare_entries })
    }

    /// The number of columns.
    pub fn count(&self) -> usize {
        self.sizes.len()
    }

    /// The panel that begins at column `first`.
    #[inline(always)]
    pub fn panel(&self, first: usize) -> Panel<'_, T> {
        let width = self.width.min(self.padded - first);
        Panel { first, width, values: &self.values[first * self.depth..][..width * self.depth] }
    }

    /// The panels from the one that begins at column `first`, one after another.
    #[inline(always)]
    pub fn values_from(&self, first: usize) -> &[T] {
        &self.values[first * self.depth..]
    }

    /// The rare slots' share of each row's products, `padded` to a row; empty if there is none.
    pub fn rare_products(&self, rows: &[Row<T>]) -> Result<Vec<T>> {
        if self.rare_entries.is_empty() {
            return Ok(Vec::new());
        }
        let mut products: Vec<T> = memory::zeroed(rows.len() * self.padded)?;
        for (row, products) in rows.iter().zip(products.chunks_mut(self.padded)) {
            for (slot, value) in rare(row, self.depth) {
                let span = self.rare_starts[slot] as usize..self.rare_starts[slot + 1] as usize;
                for &(column, other) in &self.rare_entries[span] {
                    products[column as usize] += value * other;
                }
            }
        }
        Ok(products)
    }
}

fn fill<T: Real>(panel: &mut [T], width: usize, columns: &[Row<T>], sparse: bool) {
    if sparse {
        for (lane, column) in columns.iter().enumerate() {
            for (&slot, &value) in
                column.slots[..column.frequent as usize].iter().zip(column.values)
            {
                panel[slot as usize * width + lane] = value;
            }
        }
        return;
    }
    for (part, slots) in panel.chunks_mut(TRANSPOSED_SLOTS * width).enumerate() {
        let (groups, rest) = columns.as_chunks::<TRANSPOSED_COLUMNS>();
        let first = part * TRANSPOSED_SLOTS;
        for (lane, group) in (0..).step_by(TRANSPOSED_COLUMNS).zip(groups) {
            transpose(slots, width, (first, lane), group);
        }
        for (lane, column) in (columns.len() - rest.len()..).zip(rest) {
            transpose(slots, width, (first, lane), &[*column]);
        }
    }
}

/// Writes `columns`, from slot `first` on, side by side from `lane` on.
fn transpose<T: Real, const N: usize>(
    slots: &mut [T],
    width: usize,
    (first, lane): (usize, usize),
    columns: &[Row<T>; N],
) {
    let count = slots.len() / width;
    let values = columns.each_ref().map(|column| &column.values[first..][..count]);
    for (index, slot) in (0..count).zip(slots.chunks_exact_mut(width)) {
        slot[lane..][..N].copy_from_slice(&values.map(|values| values[index]));
    }
}

/// A row's rare entries, with slots counted from the first rare one.
fn rare<T: Real>(row: &Row<T>, frequent_slots: usize) -> impl Iterator<Item = (usize, T)> {
    let entries = row.slots.iter().zip(row.values).skip(row.frequent as usize);
    entries.map(move |(&slot, &value)| (slot as usize - frequent_slots, value))
}

type Index<T> = (Vec<u32>, Vec<(u32, T)>);

/// Sorts the columns' rare entries by slot, by counting.
fn invert<T: Real>(layout: &Layout, columns: &[Row<T>]) -> Result<Index<T>> {
    let total: usize =
        columns.iter().map(|column| (column.size.terms - column.frequent) as usize).sum();
    if total == 0 {
        return Ok(Index::default());
    }
    let mut starts: Vec<u32> = memory::zeroed(layout.slots - layout.frequent + 2)?;
    for column in columns {
        rare(column, layout.frequent).for_each(|(slot, _)| starts[slot + 2] += 1);
    }
    let mut sum = 0;
    for start in &mut starts {
        sum += *start;
        *start = sum;
    }
    let mut entries: Vec<(u32, T)> = memory::zeroed(total)?;
    for (index, column) in (0..).zip(columns) {
        for (slot, value) in rare(column, layout.frequent) {
            entries[starts[slot + 1] as usize] = (index, value);
            starts[slot + 1] += 1;
        }
    }
    Ok((starts, entries))
}
