//! Symmetric matrices, of which only the lower half needs computing.

use std::ops::Range;

use crate::Result;
use crate::runtime::Context;
use crate::simd::Real;

/// Rows mirrored together, which makes each read a whole cache line or two.
const MIRRORED_ROWS: usize = 16;

/// Fills a symmetric matrix of `count` rows, each entry of which has that `cost`. `fill` gets a
/// band of rows, and owes them their columns up to the band's end. The rest is mirrored.
pub fn by_halves<T: Real>(
    context: &Context,
    out: &mut [T],
    (count, stride, cost): (usize, usize, usize),
    fill: impl Fn(Range<usize>, &mut [T]) -> Result<()> + Sync,
) -> Result<()> {
    let out = &mut out[..count * stride];
    let bands = (0..count).step_by(MIRRORED_ROWS).map(|top| top..count.min(top + MIRRORED_ROWS));
    let tasks = bands.zip(out.chunks_mut(MIRRORED_ROWS * stride));
    context.for_each(tasks, count * count * cost, |(band, out)| fill(band, out))?;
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
    mirror(context, out, stride, rows.start..middle)?;
    let (upper, lower) = out.split_at_mut((middle - rows.start) * stride);
    let halves = [(upper, rows.start..middle), (lower, middle..rows.end)];
    context.for_each(halves, 16 * rows.len() * rows.len(), |(out, rows)| {
        mirror_triangle(context, out, stride, rows)
    })
}

/// `out` holds a symmetric matrix from row `band.start` on, and the band's columns are filled
/// below the band. This fills the band's rows to the right of it.
pub fn mirror<T: Real>(
    context: &Context,
    out: &mut [T],
    stride: usize,
    band: Range<usize>,
) -> Result<()> {
    let (top, below) = out.split_at_mut(band.len() * stride);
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
