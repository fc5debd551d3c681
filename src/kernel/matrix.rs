//! A whole kernel matrix between two sets of rows.

use super::symmetry::mirror;
use super::{Columns, Kernel, Precision, Strided, entry_cost};
use crate::data::{Layout, Matrix, PreparedRows, Rows, Storage, indices};
use crate::error::require;
use crate::memory::Buffer;
use crate::runtime::Context;
use crate::simd::Real;
use crate::{Error, Result};

/// The worst-case relative error accepted, in roundings of the output type. Typical errors are
/// hundreds of times smaller. Rows that would exceed it are computed in a finer precision.
const ACCEPTED_ROUNDINGS: f64 = 32768.0;
/// The cost of copying an entry across the diagonal, in multiply-adds.
const MIRROR_COST: usize = 128;

/// Fills `out`, row by row, with k(xᵢ, zⱼ).
pub fn kernel_matrix<T: Real>(
    context: &Context,
    kernel: Kernel,
    x: &Matrix,
    z: &Matrix,
    out: &mut [T],
) -> Result<()> {
    kernel.validate()?;
    require!(kernel != Kernel::Precomputed, "a precomputed kernel has no function to evaluate");
    let (features, others) = (x.columns(), z.columns());
    require!(features == others, "X has {features} features but Y has {others}");
    require!(out.len() == x.rows() * z.rows(), "the output needs a place for each pair of rows");
    x.check_finite(context)?;
    if out.is_empty() {
        return z.check_finite(context);
    }
    let layout = Layout::choose(context, z, &indices(z.rows()), kernel.is_rbf())?;
    let storage = if T::IS_SINGLE { Storage::Single } else { Storage::Double };
    let columns =
        PreparedRows::new(context, z, indices(z.rows()), layout, kernel.scale(), storage)?;
    let job = Job { kernel, x, columns: &columns, symmetric: std::ptr::eq(x, z) };

    // Only a column near a row matters to an RBF value, and any other kernel's error is relative
    // to the two rows' norms. So each row's own size decides whether the tile can be trusted on it.
    let largest = columns.sizes().fold(0.0f64, |most, size| most.max(size.squared_norm));
    let accepted = if largest < 1e300 { ACCEPTED_ROUNDINGS * T::ROUNDOFF } else { 0.0 };
    let in_range = Precision::holding(kernel.magnitude(largest).powi(2)) == Precision::Single;
    let mut sizes = columns.sizes();
    if T::IS_SINGLE
        && in_range
        && sizes.all(|size| Precision::Single.suffices(kernel, size, accepted))
    {
        job.fill::<T, T>(context, accepted, out)?;
    } else {
        job.fill::<f64, T>(context, accepted, out)?;
    }
    let bounded = matches!(kernel, Kernel::Rbf { .. }) || (job.symmetric && in_range);
    let finite = bounded || out.iter().all(|value| value.to_f64().is_finite());
    if finite { Ok(()) } else { Err(Error::Overflow) }
}

struct Job<'a> {
    kernel: Kernel,
    x: &'a Matrix<'a>,
    columns: &'a PreparedRows<'a>,
    symmetric: bool,
}

impl Job<'_> {
    /// Computes in `C` and stores in `T`.
    fn fill<C: Real, T: Real>(
        &self,
        context: &Context,
        accepted: f64,
        out: &mut [T],
    ) -> Result<()> {
        let (layout, width) = (&self.columns.layout, self.columns.rows.len());
        // Costly entries of a symmetric matrix are computed from the diagonal down, and mirrored.
        // Otherwise the batches are long, so that each page of the output is touched once.
        let mirrored = self.symmetric && entry_cost(layout) >= MIRROR_COST;
        let batch = match mirrored {
            true => (width / 8).clamp(128, 1024) / 128 * 128,
            false => 16 * Columns::<C>::batch(layout),
        };
        let all_rows = indices(self.x.rows());
        for columns in indices(width).chunks(batch) {
            let first = if mirrored { columns[0] as usize } else { 0 };
            let (rows, out) = (&all_rows[first..], &mut out[first * width..]);
            let selection = self.columns.select::<C>(context, columns)?;
            let packed = Columns::pack(context, self.kernel, layout, &selection.rows())?;
            let height = packed.task_rows(context.threads(), rows.len());
            let tasks = rows.chunks(height).zip(out.chunks_mut(height * width));
            context.for_each(tasks, packed.work(rows.len()), |(rows, out)| {
                let out = Strided::new(&mut out[columns[0] as usize..], width);
                self.fill_rows(context, rows, (&packed, columns), accepted, out)
            })?;
            if mirrored {
                mirror(context, Strided::new(out, width), first..first + columns.len())?;
            }
        }
        Ok(())
    }

    fn fill_rows<C: Real, T: Real>(
        &self,
        context: &Context,
        rows: &[u32],
        (packed, columns): (&Columns<C>, &[u32]),
        accepted: f64,
        Strided { values, stride }: Strided<T>,
    ) -> Result<()> {
        let Self { kernel, x, .. } = *self;
        let (kept, made);
        let prepared = if self.symmetric {
            kept = self.columns.select::<C>(&Context::default(), rows)?;
            kept.rows()
        } else {
            made = Rows::<C>::prepare(&self.columns.layout, kernel.scale(), x, rows)?;
            Vec::from_iter(made.iter()).into()
        };
        if C::IS_SINGLE == T::IS_SINGLE {
            packed.entries(&prepared, Strided::new(bytemuck::cast_slice_mut(values), stride))?;
        } else {
            let mut wide = Buffer::zeroed(rows.len() * columns.len())?;
            packed.entries(&prepared, Strided::new(&mut wide, columns.len()))?;
            for (out, wide) in values.chunks_mut(stride).zip(wide.chunks(columns.len())) {
                out.iter_mut().zip(wide).for_each(|(out, wide)| *out = T::from_f64(wide.to_f64()));
            }
        }
        let (mut widened, mut other_widened) = (Vec::new(), Vec::new());
        for ((&row, prepared), out) in rows.iter().zip(&*prepared).zip(values.chunks_mut(stride)) {
            if !Precision::of::<C>().suffices(kernel, prepared.size, accepted) {
                context.check_interrupt()?;
                let line = x.line(row as usize, &mut widened);
                for (out, &column) in out.iter_mut().zip(columns) {
                    let other = self.columns.x.line(column as usize, &mut other_widened);
                    *out = T::from_f64(kernel.exact(line, other));
                }
            }
        }
        Ok(())
    }
}
