//! The tile's engine for dense rows: the dot products of a few rows with a few panels.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::rounding::RUN_TERMS;
use crate::data::{Panel, Panels, Row};
use crate::simd::{Real, constant, lanes_at, load, load_all, splat, store};

/// Dense rows that share each load of a panel.
pub const STRIP_ROWS: usize = 6;
/// The columns of a strip at most. Its products stay in L1 beside the panels.
pub const STRIP_COLUMNS: usize = 256;

type Products<T> = [T; STRIP_COLUMNS];

#[repr(align(64))]
pub struct Strip<T> {
    pub products: [Products<T>; STRIP_ROWS],
}

impl<T: Real> Strip<T> {
    pub fn new() -> Self {
        Self { products: [[T::default(); STRIP_COLUMNS]; STRIP_ROWS] }
    }

    /// Computes the products of these rows with `columns`, which are whole panels.
    ///
    /// The sums take all but one of AVX2's registers. Inlined, they would lose one to the caller's
    /// constants, and run at two thirds of the speed.
    #[inline(never)]
    pub fn multiply<S: Simd>(
        &mut self,
        simd: S,
        rows: &[Row<T>],
        panels: &Panels<T>,
        columns: Range<usize>,
    ) {
        simd.vectorize(
            #[inline(always)]
            || match rows.as_array() {
                Some(rows) => multiply_rows(simd, rows, panels, columns, &mut self.products),
                None => {
                    for (row, products) in rows.iter().zip(&mut self.products) {
                        let out = std::array::from_mut(products);
                        multiply_rows(simd, &[*row], panels, columns.clone(), out);
                    }
                }
            },
        );
    }
}

/// Float32 sums a long row in runs, which keeps the bound on its error small.
#[inline(always)]
fn multiply_rows<T: Real, S: Simd, const R: usize>(
    simd: S,
    rows: &[Row<T>; R],
    panels: &Panels<T>,
    columns: Range<usize>,
    out: &mut [Products<T>; R],
) {
    let (depth, mut start) = (panels.depth, 0);
    loop {
        let count = if T::IS_SINGLE { RUN_TERMS.min(depth - start) } else { depth };
        let mut run = Run { start, values: [&[][..]; R] };
        for (values, row) in run.values.iter_mut().zip(rows) {
            *values = &row.values[start..][..count];
        }
        let mut first = columns.start;
        while first < columns.end {
            let (panel, at) = (panels.panel(first), first - columns.start);
            match panel.width / lanes_at::<T, S>(simd) {
                1 => run.multiply::<S, 1>(simd, panel, out, at),
                2 => run.multiply::<S, 2>(simd, panel, out, at),
                _ => run.multiply::<S, 4>(simd, panel, out, at),
            }
            first += panel.width;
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
    values: [&'a [T]; R],
}

impl<T: Real, const R: usize> Run<'_, T, R> {
    /// Adds its part of the products with a panel of `N` vectors, from column `at` of `out` on. The
    /// first run overwrites what is there.
    #[inline(always)]
    fn multiply<S: Simd, const N: usize>(
        &self,
        simd: S,
        panel: Panel<T>,
        out: &mut [Products<T>; R],
        at: usize,
    ) {
        let lanes = lanes_at::<T, S>(simd);
        let mut sums = [[constant::<T, S>(simd, 0.0); N]; R];
        let slots = panel.values[self.start * N * lanes..].chunks_exact(N * lanes);
        for (slot, packed) in (0..self.values[0].len()).zip(slots) {
            let columns: [_; N] = load_all(simd, packed);
            for (sums, values) in sums.iter_mut().zip(self.values) {
                let value = splat(simd, values[slot]);
                for (sum, column) in sums.iter_mut().zip(columns) {
                    *sum = value.mul_add(column, *sum);
                }
            }
        }
        for (out, sums) in out.iter_mut().zip(sums) {
            let out = &mut out[at..][..N * lanes];
            for (index, sum) in sums.into_iter().enumerate() {
                let total =
                    if self.start == 0 { sum } else { sum + load(simd, out, index * lanes) };
                store::<T, S>(total, out, index * lanes);
            }
        }
    }
}
