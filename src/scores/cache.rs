//! Kept columns of the kernel matrix, for data whose entries cost more to compute than to read.
//!
//! The rows are cut into bands, and each band holds its part of every column, so that threads
//! own disjoint memory. A full cache gives up only columns that are not expected to change
//! again. It does not rotate the others: against a scan longer than itself, that would miss always.

use super::symmetry::by_halves;
use super::{Columns, Estimate, Gram, Kernel, Precision, Weights};
use crate::Result;
use crate::data::{Size, gather, indices};
use crate::memory::Buffer;
use crate::runtime::Context;
use crate::simd::{Real, vectorized};

/// Rows in a band.
const BAND: usize = 128;
/// Columns summed in the cache's own precision before the sum moves to float64.
const RUN: usize = 16;
const ABSENT: u32 = u32::MAX;

/// Columns over a fixed list of rows. Rows and columns are *members*: places in a list of the
/// Gram matrix's indices.
pub struct ColumnCache<'a> {
    gram: &'a Gram<'a>,
    members: &'a [u32],
    /// The members that form the rows, ascending.
    rows: Vec<u32>,
    precision: Precision,
    /// As reals of that precision: `values[band * band_stride + slot * slot_stride + row]`
    values: &'a mut [u64],
    band_stride: usize,
    slot_stride: usize,
    capacity: usize,
    slot_of: Vec<u32>,
    owners: Vec<u32>,
    /// Columns computed but not kept, since the rows were last set.
    spilled: usize,
}

impl<'a> ColumnCache<'a> {
    /// The bytes that a cache over so many members can put to use; zero if it would not pay.
    pub fn useful_bytes(gram: &Gram, members: usize) -> usize {
        let pays = gram.is_costly() && gram.features().is_none();
        let complete = gram.suits_one_block(members) && gram.kernel() != Kernel::Precomputed;
        if pays || complete {
            members.next_multiple_of(BAND).saturating_mul(members * size_of::<f64>())
        } else {
            0
        }
    }

    pub fn new(gram: &'a Gram<'a>, members: &'a [u32], values: &'a mut [u64]) -> Self {
        let slot_of = vec![ABSENT; if values.is_empty() { 0 } else { members.len() }];
        let (rows, owners, precision) = (Vec::new(), Vec::new(), gram.fastest());
        Self {
            gram,
            members,
            rows,
            precision,
            values,
            band_stride: 0,
            slot_stride: 0,
            capacity: 0,
            slot_of,
            owners,
            spilled: 0,
        }
    }

    /// Sets the rows and the precision, whose type is `T`. A change forgets all columns.
    pub fn cover<T: Real>(&mut self, rows: &[u32], precision: Precision) {
        let changed = std::mem::replace(&mut self.precision, precision) != precision;
        if !self.values.is_empty() && (changed || self.rows != rows) {
            self.owners.drain(..).for_each(|owner| self.slot_of[owner as usize] = ABSENT);
            self.rows = rows.to_vec();
            let height = rows.len().next_multiple_of(BAND).max(1);
            self.capacity =
                (size_of_val(self.values) / size_of::<T>() / height).min(self.members.len());
            (self.band_stride, self.slot_stride, self.spilled) = (self.capacity * BAND, BAND, 0);
        }
    }

    pub fn gram(&self) -> &Gram<'a> {
        self.gram
    }

    pub fn members(&self) -> &'a [u32] {
        self.members
    }

    /// Whether the misses so far have cost less than a fresh start on fewer rows would.
    pub fn is_paying(&self) -> bool {
        self.capacity > 0 && 2 * self.spilled <= self.owners.len()
    }

    fn slot(&self, member: u32) -> Option<usize> {
        self.slot_of.get(member as usize).filter(|&&slot| slot != ABSENT).map(|&slot| slot as usize)
    }

    /// Computes the whole matrix at once, if it fits and all members are rows.
    pub fn complete<T: Real>(&mut self, context: &Context) -> Result<()> {
        let count = self.members.len();
        if self.capacity == count && self.rows.len() == count && self.owners.len() < count {
            (self.band_stride, self.slot_stride) = (BAND, count.next_multiple_of(BAND));
            let values: &mut [T] = bytemuck::cast_slice_mut(self.values);
            self.gram.square(context, self.precision, self.members, (values, self.slot_stride))?;
            (self.owners, self.slot_of) = (indices(count), indices(count));
        }
        Ok(())
    }

    /// Computes and keeps as many of `columns`, which ascend, as fit. Members that are not
    /// `lively` give up their room.
    pub fn admit<T: Real>(
        &mut self,
        context: &Context,
        columns: &[u32],
        lively: impl Fn(u32) -> bool,
    ) -> Result<()> {
        let Some((layout, store)) = self
            .gram
            .tiled(self.precision)
            .filter(|_| self.capacity > 0 && self.gram.features().is_none())
        else {
            return Ok(());
        };
        let mut missing: Vec<u32> =
            columns.iter().copied().filter(|&j| self.slot(j).is_none()).collect();
        missing.sort_by_key(|&member| !lively(member));
        let idle = |&slot: &usize| {
            !lively(self.owners[slot]) && columns.binary_search(&self.owners[slot]).is_err()
        };
        let vacant = (self.owners.len()..self.capacity).chain((0..self.owners.len()).filter(idle));
        let slots: Vec<usize> = vacant.take(missing.len()).collect();
        self.spilled += missing.len() - slots.len();
        missing.truncate(slots.len());
        for (&slot, &member) in slots.iter().zip(&missing) {
            match self.owners.get_mut(slot) {
                Some(owner) => self.slot_of[std::mem::replace(owner, member) as usize] = ABSENT,
                None => self.owners.push(member),
            }
            self.slot_of[member as usize] = slot as u32;
        }
        let batch = Columns::<T>::batch(layout).min(1024);
        for (columns, slots) in missing.chunks(batch).zip(slots.chunks(batch)) {
            let columns = store.select(&gather(self.members, columns));
            let packed = Columns::<T>::pack(context, self.gram.kernel(), layout, &columns)?;
            let values: &mut [T] = bytemuck::cast_slice_mut(self.values);
            let bands = self.rows.chunks(BAND).zip(values.chunks_mut(self.capacity * BAND));
            context.for_each(bands, packed.work(self.rows.len()), |(rows, band)| {
                // An odd number of cache lines to a row keeps a column's values in distinct sets.
                let stride = slots.len().next_multiple_of(32) + 16;
                let mut entries = Buffer::zeroed(rows.len() * stride)?;
                let rows = gather(self.members, rows);
                packed.entries(&store.select(&rows), &mut entries, stride)?;
                for (index, slot) in slots.iter().enumerate() {
                    let column = band[slot * BAND..][..BAND].iter_mut();
                    column
                        .zip(entries.chunks_exact(stride))
                        .for_each(|(out, row)| *out = row[index]);
                }
                Ok(())
            })?;
        }
        Ok(())
    }

    /// The square block over `block`, whose members are among the rows.
    pub fn block<T: Real>(
        &self,
        context: &Context,
        block: &[u32],
        (out, stride): (&mut [T], usize),
    ) -> Result<()> {
        let columns = gather(self.members, block);
        let missing: Vec<usize> =
            (0..block.len()).filter(|&i| self.slot(block[i]).is_none()).collect();
        let rows: Vec<u32> = missing.iter().map(|&i| columns[i]).collect();
        if missing.len() == block.len() {
            return self.gram.square(context, self.precision, &columns, (out, stride));
        }
        self.gram.block(context, self.precision, (&rows, &columns), out, stride)?;
        for (computed, &row) in missing.iter().enumerate().rev() {
            out.copy_within(computed * stride..(computed + 1) * stride, row * stride);
        }
        let place = |member: &u32| self.rows.partition_point(|row| row < member);
        let offset = |place: usize| place / BAND * self.band_stride + place % BAND;
        let offsets: Vec<usize> = block.iter().map(place).map(offset).collect();
        let column = |member: u32| {
            Some(
                &bytemuck::cast_slice::<_, T>(self.values)[self.slot(member)? * self.slot_stride..],
            )
        };
        if offsets.iter().copied().eq(0..block.len()) {
            for (&member, out) in block.iter().zip(out.chunks_mut(stride)) {
                if let Some(kept) = column(member) {
                    out[..block.len()].copy_from_slice(&kept[..block.len()]);
                }
            }
            return Ok(());
        }
        by_halves(context, out, (block.len(), stride, 16), |band, out| {
            for (&member, out) in block[band.clone()].iter().zip(out.chunks_mut(stride)) {
                if let Some(kept) = column(member) {
                    out.iter_mut().zip(&offsets[..band.end]).for_each(|(out, &at)| *out = kept[at]);
                }
            }
            Ok(())
        })
    }

    /// [`Self::product`] after covering `rows` and admitting `columns`.
    pub fn kept_product<T: Real>(
        &mut self,
        context: &Context,
        precision: Precision,
        (rows, columns): (&[u32], &[u32]),
        weights: &[f64],
    ) -> Result<Vec<Estimate>> {
        self.cover::<T>(rows, precision);
        if self.gram.suits_whole_matrix(rows.len()) && !columns.is_empty() {
            self.complete::<T>(context)?;
        }
        self.admit::<T>(context, columns, |_| false)?;
        self.product::<T>(context, (rows, columns), weights)
    }

    /// [`Gram::product`] over members. `rows` must be what the cache last covered.
    pub fn product<T: Real>(
        &self,
        context: &Context,
        (rows, columns): (&[u32], &[u32]),
        weights: &[f64],
    ) -> Result<Vec<Estimate>> {
        let terms = columns.iter().copied().zip(weights.iter().copied());
        // Exact and linear products have tighter bounds than kept values could give.
        let tiled = self.gram.tiled(self.precision).filter(|_| self.gram.features().is_none());
        let (kept, missing): (Vec<_>, Vec<_>) =
            terms.partition(|term| tiled.is_some() && self.slot(term.0).is_some());
        let (columns, weights): (Vec<_>, Vec<_>) = missing.into_iter().unzip();
        let (rows, columns) = (gather(self.members, rows), gather(self.members, &columns));
        let mut out = self.gram.product(context, self.precision, (&rows, &columns), &weights)?;
        let Some((_, store)) = tiled.filter(|_| !kept.is_empty()) else {
            return Ok(out);
        };
        let (columns, weights): (Vec<_>, Vec<_>) = kept.into_iter().unzip();
        let size = |index: u32| store.row::<T>(index).size;
        let sizes: Vec<Size> = gather(self.members, &columns).into_iter().map(size).collect();
        let weights = Weights::<T>::new(self.gram.kernel(), &sizes, &weights, RUN)?;
        let slots: Vec<usize> = columns
            .iter()
            .filter_map(|&column| Some(self.slot(column)? * self.slot_stride))
            .collect();
        let relative_mass = self.gram.kernel().is_rbf();
        let bands =
            (0..).map(|band| &bytemuck::cast_slice::<_, T>(self.values)[band * self.band_stride..]);
        let tasks = rows.chunks(BAND).zip(out.chunks_mut(BAND)).zip(bands);
        context.for_each(tasks, 16 * rows.len() * slots.len(), |((rows, out), band)| {
            let sums = vectorized!(_ => band_sums(band, &slots, &weights, relative_mass));
            for (index, (&row, out)) in rows.iter().zip(out).enumerate() {
                *out += weights.estimate(size(row), sums[0][index], sums[1][index]);
            }
            Ok(())
        })?;
        Ok(out)
    }
}

/// Each row's weighted sum, and its mass.
#[inline(always)]
fn band_sums<T: Real>(
    band: &[T],
    slots: &[usize],
    weights: &Weights<T>,
    relative_mass: bool,
) -> [[f64; BAND]; 2] {
    let mut totals = [[0.0; BAND]; 2];
    let factors = weights.values.chunks(RUN).zip(weights.masses.chunks(RUN));
    for (slots, (values, masses)) in slots.chunks(RUN).zip(factors) {
        let [mut sum, mut mass] = [[T::default(); BAND]; 2];
        for (slot, (&weight, &part)) in slots.iter().zip(values.iter().zip(masses)) {
            let column = &band[*slot..][..BAND];
            for row in 0..BAND {
                sum[row] += weight * column[row];
                mass[row] += if relative_mass { part * column[row] } else { part };
            }
        }
        for row in 0..BAND {
            totals[0][row] += sum[row].to_f64();
            totals[1][row] += mass[row].to_f64();
        }
    }
    totals
}
