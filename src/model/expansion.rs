//! The kernel expansion Σ coefficient × k(x, support vector), for all pairs at once.

use std::sync::OnceLock;

use super::Coefficients;
use crate::Result;
use crate::data::{Layout, Matrix, Row, Rows, indices};
use crate::kernel::{Columns, Estimate, Kernel, Precision, Strided, Weights, entry_cost};
use crate::memory::{self, Buffer};
use crate::runtime::Context;
use crate::simd::{MOST_LANES, Real, lanes};

/// A row whose kernel values the tile might get wrong by more, relatively, is computed exactly.
const SCORE_ERROR: f64 = 1e-11;
/// Kernel values that one task holds at a time, where there are several pairs to combine.
const HELD_VALUES: usize = 1 << 16;

/// What is derived from the support vectors: their layout, and on first use their packed form in
/// either precision.
pub struct Expansion {
    pub kernel: Kernel,
    pub layout: Layout,
    count: usize,
    pub single: OnceLock<Packed<f32>>,
    double: OnceLock<Packed<f64>>,
}

pub struct Packed<T> {
    pub columns: Columns<T>,
    /// For each line of the coefficients.
    pub weights: Vec<Weights<T>>,
    /// Whether no support vector's norm overflows.
    finite: bool,
}

impl Expansion {
    pub fn new(kernel: Kernel, vectors: &Matrix) -> Result<Self> {
        kernel.validate()?;
        let count = vectors.rows();
        let layout =
            Layout::choose(&Context::default(), vectors, &indices(count), kernel.is_rbf())?;
        Ok(Self { kernel, layout, count, single: OnceLock::new(), double: OnceLock::new() })
    }

    /// The multiply-adds for one row.
    pub fn row_work(&self) -> usize {
        self.count * entry_cost(&self.layout)
    }

    /// The contents of `slot`, which this fills if need be.
    pub fn packed<'a, T: Real>(
        &self,
        context: &Context,
        slot: &'a OnceLock<Packed<T>>,
        vectors: &Matrix,
        coefficients: &Coefficients,
    ) -> Result<&'a Packed<T>> {
        if let Some(packed) = slot.get() {
            return Ok(packed);
        }
        // Packing happens outside the lock, so that an interrupt or a fork cannot leave it held.
        let all = indices(self.count);
        let parts = context
            .map(all.chunks(256), 16 * self.row_work(), |rows| self.prepare::<T>(vectors, rows))?;
        let rows: Vec<Row<T>> = parts.iter().flat_map(Rows::iter).collect();
        let columns = Columns::pack(context, self.kernel, &self.layout, &rows)?;
        let longest = coefficients.class_sizes().into_iter().max().unwrap_or(0);
        let weigh = |line| match coefficients.lines() {
            1 => columns.weigh(coefficients.line(line), false),
            _ => columns.weigh_to_depth(coefficients.line(line), longest / lanes::<T>() + 1),
        };
        // Float64 scores of several pairs read the coefficients as they are.
        let lines =
            if coefficients.lines() > 1 && !T::IS_SINGLE { 0 } else { coefficients.lines() };
        let weights = context.map(0..lines, 64 * lines * self.count, weigh)?;
        let finite = rows.iter().all(|row| row.size.squared_norm < 1e300);
        Ok(slot.get_or_init(|| Packed { columns, weights, finite }))
    }

    /// The given rows of `x`, ready for the tile. Fails on NaN and infinity.
    pub fn prepare<T: Real>(&self, x: &Matrix, rows: &[u32]) -> Result<Rows<T>> {
        Rows::prepare(&self.layout, self.kernel.scale(), x, rows)
    }

    pub fn scorer<'a>(
        &'a self,
        context: &Context,
        vectors: &'a Matrix,
        coefficients: &'a Coefficients,
    ) -> Result<Scorer<'a>> {
        let packed = self.packed(context, &self.double, vectors, coefficients)?;
        Ok(Scorer { expansion: self, packed, vectors, coefficients })
    }
}

/// Computes the expansion in float64.
pub struct Scorer<'a> {
    expansion: &'a Expansion,
    packed: &'a Packed<f64>,
    vectors: &'a Matrix<'a>,
    coefficients: &'a Coefficients,
}

impl Scorer<'_> {
    pub fn task_rows(&self, threads: usize, rows: usize) -> usize {
        self.packed.columns.task_rows(threads, rows)
    }

    /// Calls `visit` with each row's place in `rows` and its pairs' sums.
    pub fn for_each(
        &self,
        context: &Context,
        x: &Matrix,
        rows: &[u32],
        mut visit: impl FnMut(usize, &mut [f64]) -> Result<()>,
    ) -> Result<()> {
        let Self { expansion, packed, coefficients, .. } = *self;
        let prepared = expansion.prepare::<f64>(x, rows)?;
        let prepared = Vec::from_iter(prepared.iter());
        let mut finish = |index: usize, sums: &mut [f64]| {
            // Only support vectors near a row matter to an RBF, so the row's own norm decides.
            let accurate =
                Precision::Double.suffices(expansion.kernel, prepared[index].size, SCORE_ERROR);
            if expansion.kernel.is_rbf() && !(accurate && packed.finite) {
                context.check_interrupt()?;
                coefficients.combine(&self.exact_values(x, rows[index])?, sums);
            }
            visit(index, sums)
        };
        if let [weights] = &packed.weights[..] {
            let mut products = vec![Estimate::default(); rows.len()];
            packed.columns.add_products(&prepared, weights, &[], &mut products)?;
            return (0..)
                .zip(products)
                .try_for_each(|(index, sum)| finish(index, &mut [sum.value]));
        }
        let classes = coefficients.classes();
        let mut sums = memory::zeroed(classes * (classes - 1) / 2)?;
        packed.for_each_values(context, &expansion.layout, &prepared, |index, values| {
            coefficients.combine(values, &mut sums);
            finish(index, &mut sums)
        })
    }

    /// A row's kernel values by the definition.
    fn exact_values(&self, x: &Matrix, row: u32) -> Result<Vec<f64>> {
        let (mut widened, mut other_widened) = (Vec::new(), Vec::new());
        let (line, mut values) =
            (x.line(row as usize, &mut widened), memory::reserved(self.vectors.rows())?);
        for vector in 0..self.vectors.rows() {
            values.push(
                self.expansion.kernel.exact(line, self.vectors.line(vector, &mut other_widened)),
            );
        }
        Ok(values)
    }
}

impl<T: Real> Packed<T> {
    /// Calls `visit` with each row's place and its kernel values, which a vector of padding
    /// follows.
    pub fn for_each_values(
        &self,
        context: &Context,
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
            self.columns.entries(rows, Strided::new(&mut values, stride))?;
            for (index, values) in (first..first + rows.len()).zip(values.chunks(stride)) {
                // With thousands of classes, one row's pairs take milliseconds.
                context.check_interrupt()?;
                visit(index, values)?;
            }
        }
        Ok(())
    }
}
