//! Symmetric matrices, of which only the lower half needs computing.

use std::ops::Range;

use crate::Result;
use crate::data::ranges;
use crate::runtime::Context;
use crate::simd::Real;

/// Rows mirrored together, which makes each read a whole cache line or two.
pub const MIRRORED_ROWS: usize = 16;

/// A matrix to fill, row by row: entry (i, j) is `values[i * stride + j]`.
pub struct Strided<'a, T> {
    pub values: &'a mut [T],
    pub stride: usize,
}

impl<'a, T> Strided<'a, T> {
    pub fn new(values: &'a mut [T], stride: usize) -> Self {
        Self { values, stride }
    }
}

/// Fills a symmetric matrix of `count` rows, each entry of which has that `cost`. `fill` gets a
/// band of rows, and must fill their columns up to the band's end. The rest is mirrored.
pub fn by_halves<T: Real>(
    context: &Context,
    Strided { values, stride }: Strided<T>,
    count: usize,
    cost: usize,
    fill: impl Fn(Range<usize>, Strided<T>) -> Result<()> + Sync,
) -> Result<()> {
    let out = &mut values[..count * stride];
    let tasks = ranges(count, MIRRORED_ROWS).zip(out.chunks_mut(MIRRORED_ROWS * stride));
    context.for_each(tasks, count * count * cost, |(band, out)| {
        fill(band, Strided::new(out, stride))
    })?;
    mirror_triangle(context, out, stride, 0..count)
}

/// Mirrors all that lies under the diagonal bands of these rows, with which `out` begins.
fn mirror_triangle<T: Real>(
    context: &Context,
    out: &mut [T],
    stride: usize,
    rows: Range<usize>,
) -> Result<()> {
    if rows.len() <= MIRRORED_ROWS {
        return Ok(());
    }
    let middle = rows.start + (rows.len() / 2).next_multiple_of(MIRRORED_ROWS);
    mirror(context, Strided::new(out, stride), rows.start..middle)?;
    let (upper, lower) = out.split_at_mut((middle - rows.start) * stride);
    let halves = [(upper, rows.start..middle), (lower, middle..rows.end)];
    context.for_each(halves, 16 * rows.len() * rows.len(), |(out, rows)| {
        mirror_triangle(context, out, stride, rows)
    })
}

/// `out` holds a symmetric matrix from row `band.start` on, and the band's columns are filled
/// below the band. This fills the band's rows to the right of it.
pub fn mirror<T: Real>(context: &Context, out: Strided<T>, band: Range<usize>) -> Result<()> {
    let stride = out.stride;
    let (top, below) = out.values.split_at_mut(band.len() * stride);
    let work = 32 * band.len() * (below.len() / stride);
    context.for_each(top.chunks_mut(MIRRORED_ROWS * stride).enumerate(), work, |(part, rows)| {
        let (first, height) = (band.start + part * MIRRORED_ROWS, rows.len() / stride);
        // A small tile in between keeps both the reads and the writes contiguous.
        let mut tile = [[T::default(); MIRRORED_ROWS]; MIRRORED_ROWS];
        for (column, sources) in
            (band.end..).step_by(MIRRORED_ROWS).zip(below.chunks(MIRRORED_ROWS * stride))
        {
            for (index, source) in sources.chunks(stride).enumerate() {
                tile.iter_mut()
                    .zip(&source[first..first + height])
                    .for_each(|(line, &value)| line[index] = value);
            }
            let width = sources.len() / stride;
            rows.chunks_mut(stride).zip(&tile).for_each(|(row, line)| {
                row[column..column + width].copy_from_slice(&line[..width])
            });
        }
        Ok(())
    })
}
