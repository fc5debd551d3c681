//! The SIMD tile, which computes kernel values a [`Strip`] at a time, within L1.
//!
//! An engine, [`dense`] or [`sparse`], fills the strip with dot products. One [kernel
//! function](function) turns those into values, and the caller stores or [sums] them. Each of the
//! three is a short loop of its own, which keeps its operands in registers.
//!
//! A value's bits depend only on its row and column, never on where in a block it falls.

mod dense;
mod function;
mod sparse;
pub mod sums;

use std::ops::Range;

pub use dense::STRIP_ROWS;

use super::Kernel;
use crate::Result;
use crate::data::{Panels, Row};
use crate::simd::Real;

/// Some rows by some columns, which are a whole number of vectors.
pub struct Strip<'a, T> {
    pub rows: Range<usize>,
    pub columns: Range<usize>,
    /// Row by row, `stride` apart.
    values: &'a mut [T],
    stride: usize,
}

impl<T> Strip<'_, T> {
    /// Each row's number, and its values.
    #[inline(always)]
    pub fn lines(&self) -> impl Iterator<Item = (usize, &[T])> {
        let line =
            |row| &self.values[(row - self.rows.start) * self.stride..][..self.columns.len()];
        self.rows.clone().map(move |row| (row, line(row)))
    }
}

/// One block of kernel values to compute.
pub struct Tile<'a, T> {
    pub kernel: Kernel,
    pub rows: &'a [Row<'a, T>],
    pub panels: &'a Panels<T>,
    /// [`Kernel::offset`] of each column.
    pub offsets: &'a [T],
    /// Whether each panel is passed over. It may be short or empty.
    pub skipped: &'a [bool],
}

impl<T: Real> Tile<'_, T> {
    /// Hands every value to `take`. Each row gets its columns in ascending order.
    pub fn sweep(&self, take: &mut dyn FnMut(&Strip<T>)) -> Result<()> {
        let Self { kernel, rows, panels, offsets, skipped } = *self;
        let firsts = (0..panels.padded).step_by(panels.width).enumerate();
        let wanted = firsts.filter(|(index, _)| skipped.get(*index) != Some(&true));
        let firsts: Vec<usize> = wanted.map(|(_, first)| first).collect();
        let offset = |row: &Row<T>| T::from_f64(kernel.offset(row.size.squared_norm));
        let row_offsets: Vec<T> = rows.iter().map(offset).collect();
        let finish = &mut |mut strip: Strip<T>| {
            function::apply(kernel, &mut strip, &row_offsets, offsets);
            take(&strip);
        };
        let engine = if panels.sparse { sparse::sweep } else { dense::sweep };
        engine(rows, panels, &firsts, finish)
    }
}

/// The columns in a full strip of these panels.
pub fn strip_columns<T: Real>(panels: &Panels<T>) -> usize {
    panels.width * if panels.sparse { 1 } else { dense::strip_panels(panels) }
}
