//! The kernel matrix of a training set, computed piece by piece and never held whole.

use super::cells::Cells;
use super::columns::COSTLY;
use super::rounding::weighted_sum;
use super::square::Square;
use super::{Columns, Estimate, Features, Kernel, Precision, precomputed};
use crate::data::{Layout, Matrix, RowStore, gather, indices};
use crate::error::require;
use crate::runtime::Context;
use crate::simd::Real;
use crate::{Error, Result, memory};

/// A solver starts in the fastest precision whose values are surely this good. The bound is far
/// above the usual error, and the certificate corrects what is left.
const STARTING_ERROR: f64 = 0.02;
/// The cost of one exact kernel term, in multiply-adds of the tile.
const EXACT_COST: usize = 64;
/// The cost of picking a precomputed entry from its row, which misses the CPU's caches.
const GATHER_COST: usize = 120;
/// Multiply-adds in one task of exact rows.
const EXACT_TASK_WORK: usize = 1 << 22;

/// Up to this many variables, one float64 block is faster than rounds of smaller ones.
const WHOLE_VARIABLES: usize = 320;
/// The same where features outnumber rows, which makes most rows support vectors.
const WIDE_WHOLE_VARIABLES: usize = 1024;

/// What the problems over a Gram matrix have in common.
#[derive(Debug, Clone, Copy)]
pub struct Purpose {
    /// Whether their coefficients sum to zero. A linear kernel is then taken about a point within
    /// the data, which changes only the intercept and spares them the cancellation.
    pub balanced: bool,
    /// The variables of the largest.
    pub variables: usize,
    /// Whether each is solved many times over, with room to keep its whole matrix in float64.
    /// Costly entries are then computed just once, in float64, and never again for a certificate.
    pub repeated: bool,
}

/// The matrix K of a kernel over chosen rows of the data. Its indices count those chosen rows.
pub struct Gram<'a> {
    kernel: Kernel,
    x: &'a Matrix<'a>,
    rows: Vec<u32>,
    /// Absent for a precomputed kernel.
    prepared: Option<(Layout, RowStore)>,
    fastest: Precision,
    cells: Option<Cells>,
    /// See [`Self::share_squares`].
    pub(super) shared: Vec<Square>,
}

impl<'a> Gram<'a> {
    /// The kernel matrix of the given rows of `x`.
    pub fn new(
        context: &Context,
        kernel: Kernel,
        x: &'a Matrix<'a>,
        rows: Vec<u32>,
        purpose: Purpose,
    ) -> Result<Self> {
        kernel.validate()?;
        require!(rows.iter().all(|&row| (row as usize) < x.rows()), "a chosen row is out of range");
        x.check_finite(context)?;
        if kernel == Kernel::Precomputed {
            let fastest = precomputed::check(x, &rows)?;
            return Ok(Self {
                kernel,
                x,
                rows,
                prepared: None,
                fastest,
                cells: None,
                shared: Vec::new(),
            });
        }
        let linear = kernel == Kernel::Linear;
        let layout = Layout::choose(x, &rows, kernel.is_rbf() || (linear && purpose.balanced))?;
        let kept = purpose.repeated && Columns::<f32>::entry_cost(&layout) >= COSTLY;
        let one_block = is_one_block(purpose.variables, layout.slots);
        // Linear scores come through w in float64, so a large block of text need not be as exact.
        let text = linear && layout.sparse && one_block && purpose.variables > WHOLE_VARIABLES;
        let double = (linear || kept || one_block) && !text;
        let store = RowStore::prepare(context, (&layout, kernel.scale()), x, &rows, !double)?;
        if !store.sizes().all(|size| kernel.magnitude(size.squared_norm).powi(2) < 1e290) {
            return Err(Error::Overflow);
        }
        let sufficient = Precision::sufficient(kernel, store.sizes(), STARTING_ERROR);
        let fastest = sufficient.max(if double { Precision::Double } else { Precision::Single });
        let local = kernel.is_rbf() && fastest < Precision::Exact;
        let cells =
            if local { Cells::find(context, &store, rows.len(), layout.slots)? } else { None };
        Ok(Self {
            kernel,
            x,
            rows,
            prepared: Some((layout, store)),
            fastest,
            cells,
            shared: Vec::new(),
        })
    }

    /// The kernel function.
    pub fn kernel(&self) -> Kernel {
        self.kernel
    }

    /// The row of the data that each index stands for.
    pub fn rows(&self) -> &[u32] {
        &self.rows
    }

    /// Renumbers the rows within each run of indices, so that neighbours lie together in memory.
    pub fn localise(&mut self, context: &Context, starts: &[u32]) -> Result<()> {
        let (Some(cells), Some((layout, store))) = (&mut self.cells, &mut self.prepared) else {
            return Ok(());
        };
        let mut order = indices(self.rows.len());
        for run in starts.windows(2) {
            order[run[0] as usize..run[1] as usize]
                .sort_by_key(|&index| cells.of_row[index as usize]);
        }
        (self.rows, cells.of_row) = (gather(&self.rows, &order), gather(&cells.of_row, &order));
        // The old rows go first, so that the two never take memory together.
        *store = RowStore::default();
        let single = self.fastest == Precision::Single;
        *store =
            RowStore::prepare(context, (layout, self.kernel.scale()), self.x, &self.rows, single)?;
        Ok(())
    }

    /// Puts indices in the order in which products over them are fastest.
    pub fn arrange(&self, members: &mut [u32]) {
        if let Some(cells) = &self.cells {
            members.sort_by_key(|&index| cells.of_row[index as usize]);
        } else if self.prepared.is_none() {
            members.sort_by_key(|&index| self.rows[index as usize]);
        }
    }

    /// The fastest precision that suits the data.
    pub fn fastest(&self) -> Precision {
        self.fastest
    }

    /// Whether a problem of so many variables is best solved as one float64 block.
    pub fn suits_one_block(&self, variables: usize) -> bool {
        is_one_block(variables, self.prepared.as_ref().map_or(0, |(layout, _)| layout.slots))
    }

    /// The cost of one entry, in multiply-adds.
    pub fn entry_cost(&self) -> usize {
        self.prepared.as_ref().map_or(GATHER_COST, |(layout, _)| Columns::<f32>::entry_cost(layout))
    }

    /// Whether an entry is cheaper to keep than to compute again.
    pub fn is_costly(&self) -> bool {
        self.entry_cost() >= COSTLY
    }

    /// The diagonal of K.
    pub fn diagonal(&self) -> Vec<f64> {
        let entry = |index: u32| {
            let mut entry = [0.0];
            self.exact_row(index, &[self.rows[index as usize]], &mut entry);
            self.features().map_or(entry[0], |rows| rows.squared_norm(index))
        };
        (0..self.rows.len() as u32).map(entry).collect()
    }

    /// The rows themselves, if the kernel is linear.
    pub(crate) fn features(&self) -> Option<Features<'_>> {
        let (layout, store) = self.prepared.as_ref().filter(|_| self.kernel == Kernel::Linear)?;
        Some(Features { layout, store })
    }

    /// The prepared rows, if the tile serves this precision.
    pub(super) fn tiled(&self, precision: Precision) -> Option<(&Layout, &RowStore)> {
        let serves = precision < Precision::Exact || self.kernel == Kernel::Linear;
        self.prepared.as_ref().filter(|_| serves).map(|(layout, store)| (layout, store))
    }

    /// `out[i * stride + j]` = K(rowsᵢ, columnsⱼ). `T` is `f32` only at [`Precision::Single`].
    pub fn block<T: Real>(
        &self,
        context: &Context,
        precision: Precision,
        (rows, columns): (&[u32], &[u32]),
        out: &mut [T],
        stride: usize,
    ) -> Result<()> {
        let Some((layout, store)) = self.tiled(precision) else {
            let (work, columns) =
                (rows.len() * self.exact_work(columns), gather(&self.rows, columns));
            return context.for_each(
                rows.iter().zip(out.chunks_mut(stride)),
                work,
                |(&row, out)| {
                    self.exact_row(row, &columns, out);
                    Ok(())
                },
            );
        };
        let batch = if rows.is_empty() { return Ok(()) } else { Columns::<T>::batch(layout) };
        for (index, columns) in columns.chunks(batch).enumerate() {
            let packed = Columns::pack(context, self.kernel, layout, &store.select(columns))?;
            packed.fill(context, (store, rows), &mut out[index * batch..], stride)?;
        }
        Ok(())
    }

    /// Σⱼ weightsⱼ K(rowᵢ, columnsⱼ) for each of `rows`.
    pub fn product(
        &self,
        context: &Context,
        precision: Precision,
        (rows, columns): (&[u32], &[u32]),
        weights: &[f64],
    ) -> Result<Vec<Estimate>> {
        let mut out = memory::reserved(rows.len())?;
        out.resize(rows.len(), Estimate::default());
        let span = (rows, columns);
        match (self.features(), self.tiled(precision), precision) {
            _ if columns.is_empty() || rows.is_empty() => {}
            (Some(features), ..) => {
                features.product(context, precision, span, weights, &mut out)?
            }
            (_, Some(tiled), Precision::Single) => {
                self.tile_product::<f32>(context, tiled, span, weights, &mut out)?;
            }
            (_, Some(tiled), _) => {
                self.tile_product::<f64>(context, tiled, span, weights, &mut out)?
            }
            (_, None, Precision::Single) => {
                precomputed::product(context, (self.x, &self.rows), span, weights, &mut out)?;
            }
            (_, None, _) => self.exact_product(context, precision, span, weights, &mut out)?,
        }
        Ok(out)
    }

    fn tile_product<T: Real>(
        &self,
        context: &Context,
        (layout, store): (&Layout, &RowStore),
        (rows, columns): (&[u32], &[u32]),
        weights: &[f64],
        out: &mut [Estimate],
    ) -> Result<()> {
        let precision =
            if T::ROUNDOFF > f64::ROUNDOFF { Precision::Single } else { Precision::Double };
        let batch = Columns::<T>::batch(layout);
        for (columns, weights) in columns.chunks(batch).zip(weights.chunks(batch)) {
            let packed = Columns::<T>::pack(context, self.kernel, layout, &store.select(columns))?;
            let cells = self.cells.as_ref().map(|cells| {
                (
                    cells,
                    Vec::from_iter(
                        columns.chunks(packed.panel_width()).map(|panel| cells.holding(panel)),
                    ),
                )
            });
            let passed_over = Cells::negligible(precision)
                * weights.iter().map(|weight| weight.abs()).sum::<f64>();
            let weights = packed.weigh(weights)?;
            // What a task passes over depends on its rows, which then must not depend on the
            // threads.
            let height =
                packed.task_rows(if cells.is_some() { 1 } else { context.threads() }, rows.len());
            let tasks = rows.chunks(height).zip(out.chunks_mut(height));
            context.for_each(tasks, packed.work(rows.len()), |(rows, out)| {
                let mut distant = Vec::new();
                if let Some((cells, panels)) = &cells {
                    let reached = cells.reached(rows, precision);
                    distant.extend(panels.iter().map(|panel| !panel.meets(reached)));
                    out.iter_mut().for_each(|out| out.error += passed_over);
                    if !distant.contains(&false) {
                        return Ok(());
                    }
                }
                packed.add_products(&store.select(rows), (&weights, &distant), out)
            })?;
        }
        Ok(())
    }

    fn exact_product(
        &self,
        context: &Context,
        precision: Precision,
        (rows, columns): (&[u32], &[u32]),
        weights: &[f64],
        out: &mut [Estimate],
    ) -> Result<()> {
        let row_work = self.exact_work(columns);
        let height = EXACT_TASK_WORK.div_ceil(row_work);
        let tasks = rows.chunks(height).zip(out.chunks_mut(height));
        let columns = gather(&self.rows, columns);
        context.for_each(tasks, rows.len().saturating_mul(row_work), |(rows, out)| {
            let mut values = memory::zeroed(columns.len())?;
            for (&row, out) in rows.iter().zip(out) {
                self.exact_row(row, &columns, &mut values);
                *out = weighted_sum(precision, &values, weights);
            }
            Ok(())
        })
    }

    fn exact_work(&self, columns: &[u32]) -> usize {
        EXACT_COST * columns.len() * if self.prepared.is_some() { self.x.row_cost() } else { 1 }
    }

    /// One row's values by their definition. `columns` are rows of the data, not indices.
    fn exact_row<T: Real>(&self, row: u32, columns: &[u32], out: &mut [T]) {
        let line = self.x.line(self.rows[row as usize] as usize);
        let places = out.iter_mut().zip(columns.iter().map(|&column| column as usize));
        match self.prepared {
            Some(_) => places
                .for_each(|(out, j)| *out = T::from_f64(self.kernel.exact(line, self.x.line(j)))),
            None => places.for_each(|(out, j)| *out = T::from_f64(line.values()[j])),
        }
    }
}

fn is_one_block(variables: usize, features: usize) -> bool {
    variables <= WHOLE_VARIABLES || variables <= WIDE_WHOLE_VARIABLES.min(features / 2)
}
