//! A kernel function over the prepared rows of a data set.
//!
//! The tile expands ‖x − z‖² into ‖x‖² − 2xᵀz + ‖z‖², which cancels for a row far from the origin,
//! such as one that holds a missing-value code. Such a row is *unfit* for a coarse precision. Its
//! values are computed in the next finer one, and the other rows lose nothing.

use super::cells::Cells;
use super::gram::Product;
use super::rounding::weighted_sum;
use super::{Columns, Estimate, Kernel, Precision, Strided};
use crate::data::{PreparedRows, gather, indices, ranges};
use crate::runtime::Context;
use crate::simd::Real;
use crate::{Error, Result, memory};

/// The cost of one term of a kernel's definition, in multiply-adds of the tile.
const EXACT_COST: usize = 16;
/// Multiply-adds in one task of exact rows.
const EXACT_TASK_WORK: usize = 1 << 22;
/// Prepared rows whose norms differ by more than this have an RBF value under 2⁻¹¹⁰⁰, or zero.
const UNDERFLOW_DISTANCE: f64 = 47.0;
/// A symmetric product has about so many tasks of rows, each a multiple of so many rows. It takes
/// its columns in bands, as wide as a few tasks are high.
const SQUARE_TASKS: usize = 64;
const SQUARE_TASK_ROWS: usize = 48;
const BAND_TASKS: usize = 4;
/// A band is up to so many times √rows wide. Wider ones compute more of the diagonal twice, and narrower
/// ones prepare each row more often.
const BAND_ROOTS: usize = 10;

pub struct Evaluator<'a> {
    kernel: Kernel,
    pub prepared: PreparedRows<'a>,
    pub(super) least_precision: Precision,
    /// The coarsest precision for which each row is fit. Empty if all are fit for float32.
    fit_for: Vec<Precision>,
    cells: Option<Cells>,
}

/// Columns packed for the tile, with their indices.
pub struct Packed<'a, T> {
    pub columns: Columns<T>,
    pub indices: &'a [u32],
}

impl<'a> Evaluator<'a> {
    /// `prepared` must have the scale of [`Kernel::scale`].
    pub fn new(kernel: Kernel, prepared: PreparedRows<'a>) -> Result<Self> {
        let largest_norm = prepared.sizes().fold(0.0f64, |most, size| most.max(size.squared_norm));
        let largest_value = kernel.magnitude(largest_norm).powi(2);
        if largest_value >= 1e290 {
            return Err(Error::Overflow);
        }
        let each = || prepared.sizes().map(|size| Precision::fit_for(kernel, size));
        let any_unfit = each().any(|precision| precision > Precision::Single);
        let fit_for = if any_unfit { each().collect() } else { Vec::new() };
        let least_precision = Precision::holding(largest_value);
        Ok(Self { kernel, prepared, least_precision, fit_for, cells: None })
    }

    /// Divides the rows into [`Cells`] if most pairs of them are distant, and then renumbers the
    /// rows within each class so that neighbours lie together in memory.
    pub fn with_cells(self, context: &Context, class_starts: &[u32]) -> Result<Self> {
        let Some(mut cells) = Cells::find(context, &self.prepared)? else { return Ok(self) };
        let mut order = indices(self.prepared.rows.len());
        for class in class_starts.windows(2) {
            order[class[0] as usize..class[1] as usize].sort_by_key(|&i| cells.of_row[i as usize]);
        }
        cells.of_row = gather(&cells.of_row, &order);
        let reordered = Self::new(self.kernel, self.prepared.reordered(context, &order)?)?;
        Ok(Self { cells: Some(cells), ..reordered })
    }

    pub fn kernel(&self) -> Kernel {
        self.kernel
    }

    pub fn has_cells(&self) -> bool {
        self.cells.is_some()
    }

    pub(super) fn arrange(&self, indices: &mut [u32]) {
        if let Some(cells) = &self.cells {
            indices.sort_by_key(|&index| cells.of_row[index as usize]);
        }
    }

    pub(super) fn diagonal(&self, index: u32) -> f64 {
        self.kernel.of_self(self.prepared.size(index).squared_norm)
    }

    /// Whether the tile computes a row's values at this precision.
    #[inline]
    pub fn is_tiled(&self, index: u32, precision: Precision) -> bool {
        self.has_tile(precision) && self.fit_for.get(index as usize) <= Some(&precision)
    }

    /// The linear kernel is taken about the shifted origin, so the caller's rows do not define it.
    pub(super) fn has_tile(&self, precision: Precision) -> bool {
        precision < Precision::Exact || self.kernel == Kernel::Linear
    }

    /// The places in `indices` of the rows that are unfit for this precision.
    fn unfit(&self, indices: &[u32], precision: Precision) -> Vec<u32> {
        let places = 0..if self.fit_for.is_empty() { 0 } else { indices.len() as u32 };
        places.filter(|&place| !self.is_tiled(indices[place as usize], precision)).collect()
    }

    pub fn pack<'c, T: Real>(&self, context: &Context, of: &'c [u32]) -> Result<Packed<'c, T>> {
        let selection = self.prepared.select(context, of)?;
        let columns =
            Columns::pack(context, self.kernel, &self.prepared.layout, &selection.rows())?;
        Ok(Packed { columns, indices: of })
    }

    /// out(i, j) = K(rowsᵢ, packed column j), as one task.
    pub fn entries<T: Real>(
        &self,
        context: &Context,
        rows: &[u32],
        packed: &Packed<T>,
        out: Strided<T>,
    ) -> Result<()> {
        let Strided { values, stride } = out;
        let selection = self.prepared.select(&Context::default(), rows)?;
        packed.columns.entries(&selection.rows(), Strided::new(values, stride))?;

        let precision = Precision::of::<T>();
        let mut redo = |places: &[u32], others: &[u32]| {
            let (rows, columns) = (gather(rows, places), gather(packed.indices, others));
            let mut finer = memory::zeroed::<f64>(rows.len() * columns.len())?;
            let out = Strided::new(&mut finer, columns.len());
            self.block(context, precision.finer(), &rows, &columns, out)?;
            for (&i, line) in places.iter().zip(finer.chunks(columns.len())) {
                for (&j, &value) in others.iter().zip(line) {
                    values[i as usize * stride + j as usize] = T::from_f64(value);
                }
            }
            Ok(())
        };
        let unfit_rows = self.unfit(rows, precision);
        if !unfit_rows.is_empty() {
            redo(&unfit_rows, &indices(packed.indices.len()))?;
        }
        let unfit_columns = self.unfit(packed.indices, precision);
        if !unfit_columns.is_empty() && unfit_rows.len() < rows.len() {
            redo(&others(rows.len(), &unfit_rows), &unfit_columns)?;
        }
        Ok(())
    }

    pub(super) fn block<T: Real>(
        &self,
        context: &Context,
        precision: Precision,
        rows: &[u32],
        columns: &[u32],
        Strided { values, stride }: Strided<T>,
    ) -> Result<()> {
        if !self.has_tile(precision) {
            let tasks = rows.iter().zip(values.chunks_mut(stride));
            return context.for_each(
                tasks,
                rows.len() * self.exact_work(columns),
                |(&row, out)| {
                    self.exact_row(row, columns, out);
                    Ok(())
                },
            );
        }
        let batch = Columns::<T>::batch(&self.prepared.layout);
        for (first, columns) in (0..).step_by(batch).zip(columns.chunks(batch)) {
            let packed = self.pack(context, columns)?;
            let height = packed.columns.task_rows(context.threads(), rows.len());
            let tasks = rows.chunks(height).zip(values[first..].chunks_mut(height * stride));
            context.for_each(tasks, packed.columns.work(rows.len()), |(rows, out)| {
                self.entries(context, rows, &packed, Strided::new(out, stride))
            })?;
        }
        Ok(())
    }

    /// Adds [`Gram::product`](super::Gram::product) to `out`.
    pub(super) fn add_product(
        &self,
        context: &Context,
        product: Product,
        out: &mut [Estimate],
    ) -> Result<()> {
        let Product { precision, rows, columns, weights } = product;
        if rows.is_empty() || columns.is_empty() {
            return Ok(());
        } else if precision == Precision::Exact {
            return self.add_exact_product(context, product, out);
        }
        let [unfit_rows, unfit_columns] = [rows, columns].map(|of| self.unfit(of, precision));
        if unfit_rows.is_empty() && unfit_columns.is_empty() {
            return match precision {
                Precision::Single => self.add_tiled_product::<f32>(context, product, out),
                _ if self.halves_square(precision, rows.len()) && rows == columns => {
                    self.add_square_product(context, rows, weights, out)
                }
                _ => self.add_tiled_product::<f64>(context, product, out),
            };
        }
        let fit_rows = others(rows.len(), &unfit_rows);
        let parts = [
            (precision, &fit_rows, &others(columns.len(), &unfit_columns)),
            (precision.finer(), &fit_rows, &unfit_columns),
            (precision.finer(), &unfit_rows, &indices(columns.len())),
        ];
        for (precision, places, terms) in parts {
            let (rows, mut sums) = (&gather(rows, places), gather(out, places));
            let (columns, weights) = (&gather(columns, terms), &gather(weights, terms));
            self.add_product(context, Product { precision, rows, columns, weights }, &mut sums)?;
            places.iter().zip(sums).for_each(|(&place, sum)| out[place as usize] = sum);
        }
        Ok(())
    }

    fn add_tiled_product<T: Real>(
        &self,
        context: &Context,
        Product { precision, rows, columns, weights }: Product,
        out: &mut [Estimate],
    ) -> Result<()> {
        let batch = Columns::<T>::batch(&self.prepared.layout);
        for (columns, weights) in columns.chunks(batch).zip(weights.chunks(batch)) {
            let packed = self.pack::<T>(context, columns)?.columns;
            let panels = columns.chunks(packed.panel_width());
            let cells = self
                .cells
                .as_ref()
                .map(|cells| (cells, Vec::from_iter(panels.map(|panel| cells.holding(panel)))));
            let skipped_at_most =
                Cells::negligible(precision) * weights.iter().map(|w| w.abs()).sum::<f64>();
            let weights = packed.weigh(weights, cells.is_some())?;
            // The panels that a task skips depend on its rows, so with cells the tasks must be the
            // same on any number of threads.
            let threads = if cells.is_some() { 1 } else { context.threads() };
            let height = packed.task_rows(threads, rows.len());
            let tasks = rows.chunks(height).zip(out.chunks_mut(height));
            context.for_each(tasks, packed.work(rows.len()), |(rows, out)| {
                let mut skipped = Vec::new();
                if let Some((cells, panels)) = &cells {
                    let reached = cells.reached(rows, precision);
                    skipped.extend(panels.iter().map(|panel| !panel.meets(reached)));
                    out.iter_mut().for_each(|out| out.error += skipped_at_most);
                    if !skipped.contains(&false) {
                        return Ok(());
                    }
                }
                let selection = self.prepared.select(&Context::default(), rows)?;
                packed.add_products(&selection.rows(), &weights, &skipped, out)
            })?;
        }
        Ok(())
    }

    pub(super) fn halves_square(&self, precision: Precision, count: usize) -> bool {
        let tiled = precision == Precision::Double && self.kernel != Kernel::Linear;
        // Cells skip more than half.
        tiled && self.cells.is_none() && count >= 2 * BAND_TASKS * SQUARE_TASK_ROWS
    }

    /// The float64 product whose rows are its columns. Each entry under the diagonal bands counts
    /// for both its row and its column.
    fn add_square_product(
        &self,
        context: &Context,
        members: &[u32],
        weights: &[f64],
        out: &mut [Estimate],
    ) -> Result<()> {
        // The tasks' column sums are added up, so the tasks must not depend on the threads.
        let widest = Columns::<f64>::batch(&self.prepared.layout);
        let width = (BAND_ROOTS * members.len().isqrt()).min(widest);
        let height = (members.len() / SQUARE_TASKS)
            .min(width / BAND_TASKS)
            .next_multiple_of(SQUARE_TASK_ROWS);
        for band in ranges(members.len(), (width / height).max(BAND_TASKS) * height) {
            let packed = self.pack::<f64>(context, &members[band.clone()])?.columns;
            let own_weights = packed.weigh(&weights[band.clone()], false)?;
            let (rows, weights) = (&members[band.start..], &weights[band.start..]);
            let tasks = ranges(rows.len(), height).zip(out[band.start..].chunks_mut(height));
            let column_sums = context.map(tasks, packed.work(rows.len()), |(span, out)| {
                let selection = self.prepared.select(&Context::default(), &rows[span.clone()])?;
                match span.start < band.len() {
                    true => packed
                        .add_products(&selection.rows(), &own_weights, &[], out)
                        .map(|()| Vec::new()),
                    false => {
                        packed.add_both_ways(&selection.rows(), &own_weights, &weights[span], out)
                    }
                }
            })?;
            for sums in column_sums {
                out[band.clone()].iter_mut().zip(sums).for_each(|(out, sum)| *out += sum);
            }
        }
        Ok(())
    }

    fn add_exact_product(
        &self,
        context: &Context,
        Product { precision, rows, columns, weights }: Product,
        out: &mut [Estimate],
    ) -> Result<()> {
        let row_work = self.exact_work(columns);
        let height = EXACT_TASK_WORK.div_ceil(row_work);
        let tasks = rows.chunks(height).zip(out.chunks_mut(height));
        context.for_each(tasks, rows.len().saturating_mul(row_work), |(rows, out)| {
            let mut values = memory::zeroed(columns.len())?;
            for (&row, out) in rows.iter().zip(out) {
                self.exact_row(row, columns, &mut values);
                *out += weighted_sum(precision, &values, weights);
            }
            Ok(())
        })
    }

    fn exact_work(&self, columns: &[u32]) -> usize {
        EXACT_COST * columns.len() * (self.prepared.x.row_cost() + 16)
    }

    /// One row's values by the kernel's definition, on the caller's own rows.
    fn exact_row<T: Real>(&self, row: u32, columns: &[u32], out: &mut [T]) {
        let PreparedRows { x, rows, .. } = &self.prepared;
        let norm = |index: u32| self.prepared.size(index).squared_norm.sqrt();
        let (mut widened, mut other_widened) = (Vec::new(), Vec::new());
        let (line, own_norm) = (x.line(rows[row as usize] as usize, &mut widened), norm(row));
        for (out, &column) in out.iter_mut().zip(columns) {
            // ‖x − z‖ ≥ |‖x‖ − ‖z‖|, less the rounding of the norms.
            let apart = (own_norm - norm(column)).abs() - 1e-9 * own_norm;
            *out = T::from_f64(if self.kernel.is_rbf() && apart > UNDERFLOW_DISTANCE {
                0.0
            } else {
                self.kernel.exact(line, x.line(rows[column as usize] as usize, &mut other_widened))
            });
        }
    }
}

/// The numbers under `count` that are not in the ascending list `taken`.
fn others(count: usize, taken: &[u32]) -> Vec<u32> {
    let mut taken = taken.iter().peekable();
    (0..count as u32).filter(|place| taken.next_if_eq(&place).is_none()).collect()
}
