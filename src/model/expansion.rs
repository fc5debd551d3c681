//! The kernel expansion Σ coefficient × k(x, support vector), for all pairs at once.

use std::sync::OnceLock;

use super::Coefficients;
use crate::data::{Layout, Matrix, Row, Rows, indices};
use crate::kernel::{Columns, Estimate, Kernel, Precision, Weights};
use crate::memory::{self, Buffer};
use crate::runtime::Context;
use crate::simd::{MOST_LANES, Real, lanes};
use crate::{Error, Result};

/// A row whose kernel values the tile might get wrong by more, relatively, is computed exactly.
const SCORE_ERROR: f64 = 1e-11;
/// Kernel values that one task holds at a time, where there are several pairs to combine.
const HELD_VALUES: usize = 1 << 16;

/// Support vectors, packed in either precision on first use.
pub struct Expansion {
    kernel: Kernel,
    vectors: Matrix<'static>,
    layout: Layout,
    pub single: OnceLock<Packed<f32>>,
    pub double: OnceLock<Packed<f64>>,
}

pub struct Packed<T> {
    pub columns: Columns<T>,
    /// For each line of the coefficients.
    pub weights: Vec<Weights<T>>,
    finite: bool,
}

impl Expansion {
    pub fn new(kernel: Kernel, vectors: Matrix<'static>) -> Result<Self> {
        kernel.validate()?;
        let layout = Layout::choose(&vectors, &indices(vectors.rows()), kernel.is_rbf())?;
        Ok(Self { kernel, vectors, layout, single: OnceLock::new(), double: OnceLock::new() })
    }

    pub fn kernel(&self) -> Kernel {
        self.kernel
    }

    /// The multiply-adds for one row.
    pub fn row_work(&self) -> usize {
        self.vectors.rows() * Columns::<f32>::entry_cost(&self.layout)
    }

    /// The contents of `slot`, which this fills if need be.
    pub fn packed<'a, T: Real>(
        &self,
        context: &Context,
        slot: &'a OnceLock<Packed<T>>,
        coefficients: &Coefficients,
    ) -> Result<&'a Packed<T>> {
        if let Some(packed) = slot.get() {
            return Ok(packed);
        }
        // Packing happens outside the lock, so that an interrupt or a fork cannot leave it held.
        let all = indices(self.vectors.rows());
        let parts = context.map(all.chunks(256), 16 * self.row_work(), |rows| {
            self.prepare::<T>(&self.vectors, rows)
        })?;
        let rows: Vec<Row<T>> = parts.iter().flat_map(Rows::all).collect();
        let columns = Columns::pack(context, self.kernel, &self.layout, &rows)?;
        let longest = coefficients.class_sizes().into_iter().max().unwrap_or(0);
        let weigh = |line| match coefficients.lines() {
            1 => columns.weigh(coefficients.line(line)),
            _ => columns.weigh_to_depth(coefficients.line(line), longest / lanes::<T>() + 1),
        };
        // Float64 scores of several pairs read the coefficients as they are.
        let lines =
            if coefficients.lines() > 1 && size_of::<T>() == 8 { 0 } else { coefficients.lines() };
        let weights = (0..lines).map(weigh).collect::<Result<_>>()?;
        let finite = rows.iter().all(|row| row.size.squared_norm < 1e300);
        Ok(slot.get_or_init(|| Packed { columns, weights, finite }))
    }

    /// The given rows of `x`, ready for the tile. Fails on NaN and infinity.
    pub fn prepare<T: Real>(&self, x: &Matrix, rows: &[u32]) -> Result<Rows<T>> {
        let prepared = Rows::prepare(&self.layout, self.kernel.scale(), x, rows)?;
        let mut suspects = (0..)
            .zip(rows)
            .filter(|&(index, _)| !prepared.row(index).size.squared_norm.is_finite());
        suspects.try_for_each(|(_, &row)| x.line(row as usize).check())?;
        Ok(prepared)
    }

    /// Calls `visit` with each row's place in `rows` and its pairs' sums, in float64.
    pub fn for_each_sums(
        &self,
        (context, packed, coefficients): (&Context, &Packed<f64>, &Coefficients),
        (x, rows): (&Matrix, &[u32]),
        sums: &mut [f64],
        mut visit: impl FnMut(usize, &mut [f64]) -> Result<()>,
    ) -> Result<()> {
        let prepared = self.prepare::<f64>(x, rows)?;
        let prepared = prepared.all();
        let mut finish = |index: usize, sums: &mut [f64]| {
            // Only support vectors near a row matter to an RBF, so the row's own norm decides.
            let size = std::iter::once(prepared[index].size);
            let cancels = !packed.finite
                || Precision::sufficient(self.kernel, size, SCORE_ERROR) == Precision::Exact;
            if cancels && self.kernel.is_rbf() {
                context.check()?;
                let (line, mut values) =
                    (x.line(rows[index] as usize), memory::reserved(self.vectors.rows())?);
                values.extend(
                    (0..self.vectors.rows()).map(|j| self.kernel.exact(line, self.vectors.line(j))),
                );
                coefficients.combine(&values, sums);
            }
            if sums.iter().all(|sum| sum.is_finite()) {
                visit(index, sums)
            } else {
                Err(Error::Overflow)
            }
        };
        if let [weights] = &packed.weights[..] {
            let mut products = vec![Estimate::default(); rows.len()];
            packed.columns.add_products(&prepared, (weights, &[]), &mut products)?;
            return (0..)
                .zip(products)
                .try_for_each(|(index, product)| finish(index, &mut [product.value]));
        }
        packed.for_each_values(&self.layout, &prepared, |index, values| {
            context.check()?;
            coefficients.combine(values, sums);
            finish(index, sums)
        })
    }

    pub fn layout(&self) -> &Layout {
        &self.layout
    }
}

impl<T: Real> Packed<T> {
    /// Calls `visit` with each row's place and its kernel values, which a vector of padding
    /// follows.
    pub fn for_each_values(
        &self,
        layout: &Layout,
        rows: &[Row<T>],
        mut visit: impl FnMut(usize, &[T]) -> Result<()>,
    ) -> Result<()> {
        let stride = self.columns.count().next_multiple_of(MOST_LANES) + MOST_LANES;
        // Wide panels are costly to stream, so more rows share each pass over them.
        let height =
            (HELD_VALUES / stride).max(layout.frequent / 8).next_multiple_of(6).clamp(6, 96);
        let mut values = Buffer::zeroed(height.min(rows.len()) * stride)?;
        for (first, rows) in (0..).step_by(height).zip(rows.chunks(height)) {
            self.columns.entries(rows, &mut values, stride)?;
            (first..first + rows.len())
                .zip(values.chunks(stride))
                .try_for_each(|(index, values)| visit(index, values))?;
        }
        Ok(())
    }
}
