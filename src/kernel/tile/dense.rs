//! The engine for dense rows: the dot products of a few rows with a few panels.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::Strip;
use crate::Result;
use crate::data::{Panels, Row, ranges};
use crate::kernel::rounding::RUN_TERMS;
use crate::memory::Buffer;
use crate::simd::{Real, constant, lanes_at, load, load_all, splat, store, vectorized};

/// Rows that share each load of a panel.
pub const STRIP_ROWS: usize = 6;
/// The columns of a strip at most. Its products stay in L1 beside the panels.
const STRIP_COLUMNS: usize = 256;
/// The bytes of panels that stay near the core while the rows pass.
const PANEL_BYTES: usize = 24 << 10;

type Line<T> = [T; STRIP_COLUMNS];

/// The panels in a full strip.
pub fn strip_panels<T: Real>(panels: &Panels<T>) -> usize {
    let fitting = PANEL_BYTES / (panels.width * panels.depth * size_of::<T>()).max(1);
    fitting.clamp(1, STRIP_COLUMNS / panels.width)
}

/// Hands `take` the rows' products with the panels that begin at the columns `firsts`.
pub fn sweep<T: Real>(
    rows: &[Row<T>],
    panels: &Panels<T>,
    firsts: &[usize],
    take: &mut dyn FnMut(Strip<T>),
) -> Result<()> {
    let mut values = Buffer::zeroed(STRIP_ROWS.min(rows.len()) * STRIP_COLUMNS)?;
    let neighbours = firsts.chunk_by(|a, b| a + panels.width == *b);
    for firsts in neighbours.flat_map(|firsts| firsts.chunks(strip_panels(panels))) {
        let columns = firsts[0]..panels.padded.min(firsts[0] + firsts.len() * panels.width);
        for span in ranges(rows.len(), STRIP_ROWS) {
            multiply(&rows[span.clone()], panels, &columns, values.as_chunks_mut().0);
            let (columns, values) = (columns.clone(), &mut values[..]);
            take(Strip { rows: span, columns, values, stride: STRIP_COLUMNS });
        }
    }
    Ok(())
}

fn multiply<T: Real>(
    rows: &[Row<T>],
    panels: &Panels<T>,
    columns: &Range<usize>,
    lines: &mut [Line<T>],
) {
    if let (Some(rows), Some(lines)) = (rows.as_array::<STRIP_ROWS>(), lines.as_mut_array()) {
        return vectorized!(simd => multiply_rows(simd, rows, panels, columns, lines));
    }
    for (row, line) in rows.iter().zip(lines) {
        let (row, line) = (std::array::from_ref(row), std::array::from_mut(line));
        vectorized!(simd => multiply_rows(simd, row, panels, columns, line));
    }
}

/// Float32 sums a long row in runs, which keeps the bound on its error small.
#[inline(always)]
fn multiply_rows<T: Real, S: Simd, const R: usize>(
    simd: S,
    rows: &[Row<T>; R],
    panels: &Panels<T>,
    columns: &Range<usize>,
    lines: &mut [Line<T>; R],
) {
    let (depth, mut start) = (panels.depth, 0);
    loop {
        let count = if T::IS_SINGLE { RUN_TERMS.min(depth - start) } else { depth };
        let mut run = Run { start, depth, values: [&[][..]; R] };
        for (values, row) in run.values.iter_mut().zip(rows) {
            *values = &row.values[start..][..count];
        }
        // All panels have one width, but for a narrower last one.
        let mut first = columns.start;
        while first < columns.end {
            let (width, at) = (panels.panel(first).width, first - columns.start);
            let span = at..at + ((columns.end - first) & !(width - 1));
            let packed = panels.values_from(first);
            first += span.len();
            match width / lanes_at::<T, S>(simd) {
                1 => run.multiply::<S, 1>(simd, packed, lines, span),
                2 => run.multiply::<S, 2>(simd, packed, lines, span),
                _ => run.multiply::<S, 4>(simd, packed, lines, span),
            }
        }
        start += count;
        if start == depth {
            return;
        }
    }
}

/// The values of `R` rows in the same slots, from `start` on.
struct Run<'a, T, const R: usize> {
    start: usize,
    /// The slots in all.
    depth: usize,
    values: [&'a [T]; R],
}

impl<T: Real, const R: usize> Run<'_, T, R> {
    /// Adds its part of the products with panels of `N` vectors to a `span` of the lines. The first
    /// run overwrites what is there.
    #[inline(always)]
    fn multiply<S: Simd, const N: usize>(
        &self,
        simd: S,
        panels: &[T],
        lines: &mut [Line<T>; R],
        span: Range<usize>,
    ) {
        let (lanes, count) = (lanes_at::<T, S>(simd), self.values[0].len());
        // Lengths that are plainly equal spare the inner loop its bounds checks.
        let mut rows = self.values;
        rows.iter_mut().for_each(|values| *values = &values[..count]);
        let (width, mut at, mut offset) = (N * lanes, span.start, self.start * N * lanes);
        while at < span.end && at <= STRIP_COLUMNS - width {
            let mut sums = [[constant::<T, S>(simd, 0.0); N]; R];
            let slots = panels[offset..][..count * width].chunks_exact(width);
            for (packed, slot) in slots.zip(0..count) {
                let columns: [_; N] = load_all(simd, packed);
                for (sums, values) in sums.iter_mut().zip(rows) {
                    let value = splat(simd, values[slot]);
                    for (sum, column) in sums.iter_mut().zip(columns) {
                        *sum = value.mul_add(column, *sum);
                    }
                }
            }
            if self.start > 0 {
                for (sums, line) in sums.iter_mut().zip(&*lines) {
                    for (index, sum) in sums.iter_mut().enumerate() {
                        *sum += load(simd, line, at + index * lanes);
                    }
                }
            }
            for (sums, line) in sums.into_iter().zip(&mut *lines) {
                for (index, sum) in sums.into_iter().enumerate() {
                    store::<T, S>(sum, line, at + index * lanes);
                }
            }
            (at, offset) = (at + width, offset + width * self.depth);
        }
    }
}
