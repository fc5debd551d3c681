//! A whole kernel matrix between two sets of rows.

use super::columns::COSTLY;
use super::symmetry::mirror;
use super::{Columns, Kernel, Precision};
use crate::data::{Layout, Matrix, RowStore, indices};
use crate::error::require;
use crate::memory::Buffer;
use crate::runtime::Context;
use crate::simd::Real;
use crate::{Error, Result};

/// The worst-case relative error accepted, in roundings of the output type. Typical errors are
/// hundreds of times smaller. Data that would exceed it is computed in a finer precision.
const ACCEPTED_ROUNDINGS: f64 = 32768.0;

/// Fills `out`, row by row, with k(xᵢ, zⱼ).
pub fn kernel_matrix<T: Real>(
    context: &Context,
    kernel: Kernel,
    (x, z): (&Matrix, &Matrix),
    out: &mut [T],
) -> Result<()> {
    kernel.validate()?;
    require!(kernel != Kernel::Precomputed, "a precomputed kernel has no function to evaluate");
    require!(
        x.columns() == z.columns(),
        "X has {} features but Y has {}",
        x.columns(),
        z.columns()
    );
    require!(out.len() == x.rows() * z.rows(), "the output needs a place for each pair of rows");
    x.check_finite(context)?;
    z.check_finite(context)?;
    if out.is_empty() {
        return Ok(());
    }
    let layout = Layout::choose(z, &indices(z.rows()), kernel.is_rbf())?;
    let single = T::ROUNDOFF > f64::ROUNDOFF;
    let prepare = |matrix: &Matrix| {
        RowStore::prepare(
            context,
            (&layout, kernel.scale()),
            matrix,
            &indices(matrix.rows()),
            single,
        )
    };
    let (rows, other) = (prepare(x)?, (!std::ptr::eq(x, z)).then(|| prepare(z)).transpose()?);
    let columns = other.as_ref().unwrap_or(&rows);
    let sizes = || rows.sizes().chain(columns.sizes());
    let precision = Precision::sufficient(kernel, sizes(), ACCEPTED_ROUNDINGS * T::ROUNDOFF);
    let job = Job { kernel, layout: &layout, rows: &rows, columns, width: z.rows() };
    match precision {
        Precision::Single if single => job.fill::<T, T>(context, out)?,
        Precision::Single | Precision::Double => job.fill::<f64, T>(context, out)?,
        Precision::Exact => {
            context.for_each(out.chunks_mut(z.rows()).enumerate(), usize::MAX, |(i, out)| {
                (0..)
                    .zip(out)
                    .for_each(|(j, out)| *out = T::from_f64(kernel.exact(x.line(i), z.line(j))));
                Ok(())
            })?
        }
    }
    let finite = |value: f64| (T::from_f64(value).to_f64()).is_finite();
    let bounded = sizes().all(|size| finite(2.0 * kernel.magnitude(size.squared_norm).powi(2)));
    if bounded || out.iter().all(|value| finite(value.to_f64())) {
        Ok(())
    } else {
        Err(Error::Overflow)
    }
}

struct Job<'a> {
    kernel: Kernel,
    layout: &'a Layout,
    rows: &'a RowStore,
    columns: &'a RowStore,
    width: usize,
}

impl Job<'_> {
    /// Computes in `C` and stores in `T`.
    fn fill<C: Real, T: Real>(&self, context: &Context, out: &mut [T]) -> Result<()> {
        let (width, rows) = (self.width, indices(out.len() / self.width));
        // Whole rows at a time touch each page of the output once.
        // Costly entries of a symmetric matrix are computed from the diagonal down, and mirrored.
        let mirrored = std::ptr::eq(self.rows, self.columns)
            && Columns::<C>::entry_cost(self.layout) >= COSTLY;
        let batch = if mirrored {
            (width / 8).clamp(128, 1024) / 128 * 128
        } else {
            16 * Columns::<C>::batch(self.layout)
        };
        for columns in indices(width).chunks(batch) {
            let first = if mirrored { columns[0] as usize } else { 0 };
            let (rows, out) = (&rows[first..], &mut out[first * width..]);
            let packed = Columns::<C>::pack(
                context,
                self.kernel,
                self.layout,
                &self.columns.select(columns),
            )?;
            let height = packed.task_rows(context.threads(), rows.len());
            let tasks = rows.chunks(height).zip(out.chunks_mut(height * width));
            context.for_each(tasks, packed.work(rows.len()), |(rows, out)| {
                let (rows, out) = (self.rows.select(rows), &mut out[columns[0] as usize..]);
                if size_of::<C>() == size_of::<T>() {
                    return packed.entries(&rows, bytemuck::cast_slice_mut(out), width);
                }
                let mut wide = Buffer::zeroed(rows.len() * columns.len())?;
                packed.entries(&rows, &mut wide, columns.len())?;
                for (out, wide) in out.chunks_mut(width).zip(wide.chunks(columns.len())) {
                    out.iter_mut()
                        .zip(wide)
                        .for_each(|(out, wide)| *out = T::from_f64(wide.to_f64()));
                }
                Ok(())
            })?;
            if mirrored {
                mirror(context, out, width, first..first + columns.len())?;
            }
        }
        Ok(())
    }
}
