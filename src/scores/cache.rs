//! Kept columns of the kernel matrix, for data whose entries cost more to compute than to read.
//!
//! The rows are cut into bands, and each band holds its part of every column, so that threads
//! write disjoint memory. A full cache evicts only columns that are not expected to be needed
//! again. Evicting the least recently used would miss every time on a cycle longer than the cache.

use fearless_simd::prelude::*;

use super::products::Products;
use crate::data::{Nonzeros, Size, gather, indices};
use crate::kernel::{
    Columns, Estimate, Evaluator, Gram, MIRRORED_ROWS, Precision, Strided, Weights, by_halves,
};
use crate::memory::Buffer;
use crate::runtime::Context;
use crate::simd::{Real, constant, lanes_at, load, prefetch, splat, store, vectorized};
use crate::{Error, Result};

/// Rows in a band.
const BAND: usize = 128;
/// Columns summed in the cache's own precision before the sum moves to float64.
const RUN: usize = 16;
/// Vectors of rows whose sums are held in registers during a run.
const HELD: usize = 4;
/// Columns computed at a time at most, which bounds each task's buffer.
const ADMITTED_COLUMNS: usize = 1024;
/// Slots in a page. Memory is first touched a page at a time, so unused slots cost none.
const PAGE: usize = 32;
const ABSENT: u32 = u32::MAX;

/// Columns over a list of rows. Both are places in `members`.
pub struct ColumnCache<'a> {
    gram: &'a Gram<'a>,
    members: &'a [u32],
    /// Whether the whole matrix is computed at once, if it fits.
    fills_at_once: bool,
    /// Otherwise, it fails when it is full.
    pub may_evict: bool,
    /// The rows that each column covers, ascending.
    rows: Vec<u32>,
    precision: Precision,
    /// As reals of that precision: by page, then by band, then by slot, and then by row.
    values: &'a mut [u64],
    /// The slots in a page.
    page: usize,
    /// The number of slots, each of which holds one column.
    capacity: usize,
    slot_of: Vec<u32>,
    column_in: Vec<u32>,
    /// Columns computed but not kept, since the rows were last set.
    spilled: usize,
}

impl<'a> ColumnCache<'a> {
    pub fn new(
        gram: &'a Gram,
        members: &'a [u32],
        values: &'a mut [u64],
        fills_at_once: bool,
    ) -> Self {
        Self {
            gram,
            members,
            fills_at_once,
            may_evict: true,
            rows: Vec::new(),
            precision: Precision::Single,
            slot_of: vec![ABSENT; if values.is_empty() { 0 } else { members.len() }],
            values,
            page: 1,
            capacity: 0,
            column_in: Vec::new(),
            spilled: 0,
        }
    }

    pub fn holds_most(&self) -> bool {
        !self.values.is_empty() && 2 * self.spilled <= self.column_in.len()
    }

    /// Sets the rows and the precision, whose type is `T`. A change forgets all columns.
    pub fn cover<T: Real>(
        &mut self,
        context: &Context,
        rows: &[u32],
        precision: Precision,
    ) -> Result<()> {
        let changed = std::mem::replace(&mut self.precision, precision) != precision;
        if self.values.is_empty() {
            return Ok(());
        }
        if changed || self.rows != rows {
            self.forget();
            self.rows = rows.to_vec();
        }
        if !self.column_in.is_empty() {
            return Ok(());
        }
        let (count, height) = (self.members.len(), self.height());
        let room = size_of_val(self.values) / size_of::<T>() / height;
        self.page = room.clamp(1, PAGE);
        self.capacity = (room - room % self.page).min(count);
        if !(self.fills_at_once && rows.len() == count) {
            return Ok(());
        } else if room < count {
            return self.require_slots(count);
        }
        let out = Strided::<T>::new(bytemuck::cast_slice_mut(self.values), height);
        self.gram.square(context, precision, self.members, out)?;
        (self.page, self.capacity) = (1, count);
        (self.column_in, self.slot_of) = (indices(count), indices(count));
        Ok(())
    }

    /// The rows of a column, with the last band's padding.
    fn height(&self) -> usize {
        self.rows.len().next_multiple_of(BAND).max(1)
    }

    /// Where a slot's first band begins. Each further band begins [`Self::band_stride`] later.
    fn start(&self, slot: usize) -> usize {
        (slot - slot % self.page) * self.height() + slot % self.page * BAND
    }

    fn band_stride(&self) -> usize {
        self.page * BAND
    }

    /// Whether a row's column is kept.
    pub fn holds(&self, row: u32) -> bool {
        self.slot(row).is_some()
    }

    fn require_slots(&self, slots: usize) -> Result<()> {
        let suffices = self.may_evict || slots <= self.capacity;
        if suffices { Ok(()) } else { Err(Error::OutOfMemory(size_of_val(self.values))) }
    }

    fn forget(&mut self) {
        self.column_in.drain(..).for_each(|column| self.slot_of[column as usize] = ABSENT);
        self.spilled = 0;
    }

    fn slot(&self, column: u32) -> Option<usize> {
        self.slot_of.get(column as usize).filter(|&&slot| slot != ABSENT).map(|&slot| slot as usize)
    }

    /// K over the rows `block`, which the cache must cover. Rows without a kept column should come
    /// first: the entries after the last of them are all read from the others' columns.
    pub fn square<T: Real>(&self, context: &Context, block: &[u32], out: Strided<T>) -> Result<()> {
        let missing: Vec<usize> = (0..block.len()).filter(|&i| !self.holds(block[i])).collect();
        let end = missing.last().map_or(0, |last| last + 1);
        let columns =
            gather(self.members, &block[..end.next_multiple_of(MIRRORED_ROWS).min(block.len())]);
        if missing.len() == block.len() {
            return self.gram.square(context, self.precision, &columns, out);
        }
        // The missing lines are computed at the top of `out`, and then moved to their places.
        let Strided { values: out, stride } = out;
        let (rows, top) =
            (Vec::from_iter(missing.iter().map(|&i| columns[i])), Strided::new(out, stride));
        match end {
            0 => {}
            _ if end == rows.len() => self.gram.square(context, self.precision, &columns, top)?,
            _ => self.gram.block(context, self.precision, &rows, &columns, top)?,
        }
        for (computed, &row) in missing.iter().enumerate().rev() {
            out.copy_within(computed * stride..(computed + 1) * stride, row * stride);
        }
        let place = |row: &u32| self.rows.binary_search(row).expect("a block's rows are active");
        let offset = |place: usize| place / BAND * self.band_stride() + place % BAND;
        let offsets: Vec<usize> = block.iter().map(place).map(offset).collect();
        let values: &[T] = bytemuck::cast_slice(self.values);
        let kept = |column: u32| Some(&values[self.start(self.slot(column)?)..]);
        if missing.is_empty() && offsets.iter().copied().eq(0..block.len()) {
            for (&column, out) in block.iter().zip(out.chunks_mut(stride)) {
                if let Some(kept) = kept(column) {
                    out[..block.len()].copy_from_slice(&kept[..block.len()]);
                }
            }
            return Ok(());
        }
        by_halves(context, Strided::new(out, stride), block.len(), 16, |band, out| {
            for (&column, out) in block[band.clone()].iter().zip(out.values.chunks_mut(stride)) {
                if let Some(kept) = kept(column) {
                    out.iter_mut().zip(&offsets[..band.end]).for_each(|(out, &at)| *out = kept[at]);
                }
            }
            Ok(())
        })
    }

    /// Σⱼ weightsⱼ K(row, j) for each of `rows`. It keeps as many of the columns as it can.
    pub fn product<T: Real>(
        &mut self,
        context: &Context,
        mut products: Products,
        rows: &[u32],
        weights: &Nonzeros,
        likely_to_move: &dyn Fn(u32) -> bool,
    ) -> Result<Vec<Estimate>> {
        let Products { gram, members, precision, .. } = products;
        // The error bounds of kept values are those of the tile.
        let usable = !self.values.is_empty() && precision < Precision::Exact;
        let Some(evaluator) = gram.evaluator().filter(|_| usable) else {
            return products.of(context, rows, weights);
        };
        let is_tiled = |column: u32| evaluator.is_tiled(members[column as usize], precision);
        self.cover::<T>(context, rows, precision)?;
        let mut missing = weights.indices.clone();
        missing.retain(|&column| self.slot(column).is_none() && is_tiled(column));
        self.require_slots(self.column_in.len() + missing.len())?;
        let admitted = self.make_room(missing, &weights.indices, likely_to_move);
        products.count(rows.len() * admitted.len());
        self.compute::<T>(context, evaluator, &admitted).inspect_err(|_| self.forget())?;

        let is_kept = |term: &(u32, f64)| self.slot(term.0).is_some() && is_tiled(term.0);
        let others = weights.iter().filter(|term| !is_kept(term)).collect();
        let mut sums = products.of(context, rows, &others)?;
        // In the order of their slots, the columns are read as one stream.
        let mut kept = Vec::from_iter(weights.iter().filter(is_kept));
        kept.sort_unstable_by_key(|term| self.slot(term.0));
        let kept = Nonzeros::from_iter(kept);
        products.work.cached_entries += (rows.len() * kept.len()) as u64;
        self.add_kept::<T>(context, evaluator, &kept, &mut sums)?;
        Ok(sums)
    }

    /// Gives slots to as many of the `missing` columns as fit, and returns those. No column that
    /// is `needed` now, or is likely to be, loses its slot.
    fn make_room(
        &mut self,
        mut missing: Vec<u32>,
        needed: &[u32],
        likely_to_move: &dyn Fn(u32) -> bool,
    ) -> Vec<u32> {
        missing.sort_by_key(|&column| !likely_to_move(column));
        let is_idle = |&slot: &usize| {
            let column = self.column_in[slot];
            !likely_to_move(column) && needed.binary_search(&column).is_err()
        };
        let used = self.column_in.len();
        let vacant = (used..self.capacity).chain((0..used).filter(is_idle));
        let slots: Vec<usize> = vacant.take(missing.len()).collect();
        self.spilled += missing.len() - slots.len();
        missing.truncate(slots.len());
        for (&slot, &column) in slots.iter().zip(&missing) {
            match self.column_in.get_mut(slot) {
                Some(old) => self.slot_of[std::mem::replace(old, column) as usize] = ABSENT,
                None => self.column_in.push(column),
            }
            self.slot_of[column as usize] = slot as u32;
        }
        missing
    }

    /// Fills the slots of these columns.
    fn compute<T: Real>(
        &mut self,
        context: &Context,
        evaluator: &Evaluator,
        columns: &[u32],
    ) -> Result<()> {
        let batch = Columns::<T>::batch(&evaluator.prepared.layout).min(ADMITTED_COLUMNS);
        for columns in columns.chunks(batch) {
            let (slots, indices) = (gather(&self.slot_of, columns), gather(self.members, columns));
            let packed = evaluator.pack::<T>(context, &indices)?;
            let (page, height, stride) = (self.page, self.height(), self.band_stride());
            let values: &mut [T] = bytemuck::cast_slice_mut(self.values);
            let mut bands = Vec::from_iter(self.rows.chunks(BAND).map(|rows| (rows, Vec::new())));
            for values in values.chunks_mut(page * height).take(self.column_in.len().div_ceil(page))
            {
                bands
                    .iter_mut()
                    .zip(values.chunks_mut(stride))
                    .for_each(|(band, part)| band.1.push(part));
            }
            context.for_each(
                bands,
                packed.columns.work(self.rows.len()),
                |(rows, mut pages)| {
                    // An odd number of cache lines to a row keeps a column's values in distinct sets.
                    let stride = slots.len().next_multiple_of(32) + 16;
                    let mut entries = Buffer::zeroed(rows.len() * stride)?;
                    let out = Strided::new(&mut entries, stride);
                    evaluator.entries(context, &gather(self.members, rows), &packed, out)?;
                    for (index, &slot) in slots.iter().enumerate() {
                        let slot = slot as usize;
                        let column = pages[slot / page][slot % page * BAND..][..BAND].iter_mut();
                        column
                            .zip(entries.chunks_exact(stride))
                            .for_each(|(out, row)| *out = row[index]);
                    }
                    Ok(())
                },
            )?;
        }
        Ok(())
    }

    /// Adds the weighted sum of kept columns to `sums`.
    fn add_kept<T: Real>(
        &self,
        context: &Context,
        evaluator: &Evaluator,
        kept: &Nonzeros,
        sums: &mut [Estimate],
    ) -> Result<()> {
        if kept.is_empty() {
            return Ok(());
        }
        let size = |&row: &u32| evaluator.prepared.size(self.members[row as usize]);
        let sizes: Vec<Size> = kept.indices.iter().map(size).collect();
        let weights = Weights::<T>::new(evaluator.kernel(), &sizes, &kept.values, RUN)?;
        let start = |&column: &u32| self.start(self.slot_of[column as usize] as usize);
        let starts: Vec<usize> = kept.indices.iter().map(start).collect();
        let values: &[T] = bytemuck::cast_slice(self.values);
        let tasks = self.rows.chunks(BAND).zip(sums.chunks_mut(BAND)).enumerate();
        context.for_each(tasks, 16 * self.rows.len() * starts.len(), |(band, (rows, out))| {
            let band = &values[band * self.band_stride()..];
            let [sums, masses] = vectorized!(simd => band_sums(simd, band, &starts, &weights));
            for (index, (row, out)) in rows.iter().zip(out).enumerate() {
                *out += weights.estimate_of_all(size(row), sums[index], masses[index]);
            }
            Ok(())
        })
    }
}

/// Each row's weighted sum, and its mass.
#[inline(always)]
fn band_sums<T: Real, S: Simd>(
    simd: S,
    band: &[T],
    starts: &[usize],
    weights: &Weights<T>,
) -> [[f64; BAND]; 2] {
    let (lanes, mut totals) = (lanes_at::<T, S>(simd), [[0.0; BAND]; 2]);
    let factors = weights.values.chunks(RUN).zip(weights.masses.chunks(RUN));
    for (run, (values, parts)) in (0..starts.len()).step_by(RUN).zip(factors) {
        let mut lines = [[T::default(); BAND]; 2];
        for first in (0..BAND).step_by(HELD * lanes) {
            let [mut sums, mut masses] = [[constant::<T, S>(simd, 0.0); HELD]; 2];
            for (place, (&weight, &part)) in (run..starts.len()).zip(values.iter().zip(parts)) {
                let piece = |start: &usize| &band[start + first..][..HELD * lanes];
                starts.get(place + RUN).map(piece).into_iter().for_each(prefetch);
                for index in 0..HELD {
                    let value = load(simd, piece(&starts[place]), index * lanes);
                    sums[index] = value.mul_add(splat(simd, weight), sums[index]);
                    masses[index] = value.mul_add(splat(simd, part), masses[index]);
                }
            }
            for index in 0..HELD {
                store::<T, S>(sums[index], &mut lines[0], first + index * lanes);
                store::<T, S>(masses[index], &mut lines[1], first + index * lanes);
            }
        }
        let parts = totals.as_flattened_mut().iter_mut().zip(lines.as_flattened());
        parts.for_each(|(total, part)| *total += part.to_f64());
    }
    totals
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::data::{Layout, Matrix, PreparedRows, Storage};
    use crate::kernel::Kernel;
    use crate::plan::Work;
    use crate::testing::noise;

    #[test]
    fn a_cache_that_must_evict_gives_the_products_of_none() -> Result<()> {
        let (context, kernel, all) = (Context::default(), Kernel::Rbf { gamma: 0.2 }, indices(200));
        let values = noise(200 * 8, 0);
        let x = Matrix::dense(&values, 200, 8)?;
        let layout = Layout::choose(&context, &x, &all, true)?;
        let prepared =
            PreparedRows::new(&context, &x, all.clone(), layout, kernel.scale(), Storage::Double)?;
        let gram = Gram::from(Evaluator::new(kernel, prepared)?);
        let (mut room, work) = (vec![0; 2 * BAND * 20], &mut Work::default());
        let mut cache = ColumnCache::new(&gram, &all, &mut room, false);
        for first in [0, 10, 0, 100] {
            let weights: Nonzeros = (first..first + 30).zip(noise(30, first)).collect();
            let moves = |column: u32| column < 5;
            let products =
                Products { gram: &gram, members: &all, precision: Precision::Double, work };
            let found = cache.product::<f64>(&context, products, &all, &weights, &moves)?;
            let Nonzeros { indices, values } = &weights;
            let exact = gram.product(&context, Precision::Exact, &all, indices, values)?;
            assert!(found.iter().zip(exact).all(|(a, b)| (a.value - b.value).abs() < 1e-12));
        }
        // The five columns that are likely to move keep their slots while they are not needed.
        assert_eq!(work.cached_entries, 200 * (20 + 15 + 20 + 15));
        assert!(work.double_entries < 4 * 200 * 30);

        // A block's matrix is the same wherever its rows with kept columns stand.
        let (kept, missing): (Vec<u32>, Vec<u32>) = all.iter().partition(|&&row| cache.holds(row));
        let (few, many) = (&missing[..21], &missing[..70]);
        for parts in [[few, &kept], [many, &kept], [&kept, many], [&kept, &[]]] {
            let (block, len) = (parts.concat(), parts[0].len() + parts[1].len());
            let [mut found, mut computed] = [f64::NAN, 0.0].map(|x| vec![x; len * len]);
            cache.square(&context, &block, Strided::new(&mut found, len))?;
            gram.square(&context, Precision::Double, &block, Strided::new(&mut computed, len))?;
            assert_eq!(found, computed);
        }
        Ok(())
    }
}
