//! The SIMD tile: products of rows with packed columns, then the kernel function, in registers.
//!
//! A value's bits depend only on its row and column, never on where in a block it falls.

use fearless_simd::prelude::*;

use super::{Kernel, Weights};
use crate::data::{Panel, Panels, Row};
use crate::simd::{Real, Vector, constant, lanes_at, load, math, splat, store};

/// Dense rows that share each load of a panel.
pub const STRIP_ROWS: usize = 6;
/// Panels are taken in groups of this size, which stay in L1 while the rows pass.
const GROUP_BYTES: usize = 24 << 10;

/// Receives kernel values, `N` vectors of one row at a time.
pub trait Sink<T: Real> {
    fn put<S: Simd, const N: usize>(
        &mut self,
        simd: S,
        place: (usize, usize),
        values: [Vector<T, S>; N],
    );
}

/// Stores the values, row by row.
pub struct Entries<'a, T> {
    pub out: &'a mut [T],
    pub stride: usize,
    pub columns: usize,
}

impl<T: Real> Sink<T> for Entries<'_, T> {
    #[inline(always)]
    fn put<S: Simd, const N: usize>(
        &mut self,
        simd: S,
        (row, first): (usize, usize),
        values: [Vector<T, S>; N],
    ) {
        let lanes = lanes_at::<T, S>(simd);
        let out = &mut self.out[row * self.stride..][first..self.columns];
        if out.len() >= N * lanes {
            for (index, vector) in values.into_iter().enumerate() {
                store::<T, S>(vector, out, index * lanes);
            }
        } else {
            for (part, vector) in out.chunks_mut(lanes).zip(values) {
                part.copy_from_slice(&vector.as_slice()[..part.len()]);
            }
        }
    }
}

/// Adds the weighted values, and their mass, to two vectors of running sums for each row.
pub struct Sums<'a, T> {
    pub weights: &'a [T],
    pub masses: &'a [T],
    pub relative_mass: bool,
    pub sums: &'a mut [T],
}

impl<'a, T: Real> Sums<'a, T> {
    pub fn new(kernel: Kernel, weights: &'a Weights<T>, sums: &'a mut [T]) -> Self {
        Self {
            weights: &weights.values,
            masses: &weights.masses,
            relative_mass: kernel.is_rbf(),
            sums,
        }
    }
}

impl<T: Real> Sink<T> for Sums<'_, T> {
    #[inline(always)]
    fn put<S: Simd, const N: usize>(
        &mut self,
        simd: S,
        (row, first): (usize, usize),
        values: [Vector<T, S>; N],
    ) {
        let lanes = lanes_at::<T, S>(simd);
        let sums = &mut self.sums[2 * lanes * row..][..2 * lanes];
        let weights = &self.weights[first..][..N * lanes];
        let masses = &self.masses[first..][..N * lanes];
        let (mut sum, mut mass) = (constant::<T, S>(simd, 0.0), load(simd, sums, lanes));
        for (index, value) in values.into_iter().enumerate() {
            sum = value.mul_add(load(simd, weights, index * lanes), sum);
            let part = load(simd, masses, index * lanes);
            mass = if self.relative_mass { value.mul_add(part, mass) } else { mass + part };
        }
        store::<T, S>(sum + load(simd, sums, 0), sums, 0);
        store::<T, S>(mass, sums, lanes);
    }
}

/// One block of kernel values to compute.
pub struct Tile<'a, T> {
    pub kernel: Kernel,
    pub rows: &'a [Row<'a, T>],
    pub panels: &'a Panels<T>,
    /// [`Kernel::offset`] of each column.
    pub offsets: &'a [T],
    /// See [`Panels::rare_products`].
    pub rare_products: &'a [T],
}

impl<T: Real> Tile<'_, T> {
    /// Hands every value to `sink`. Each row gets its columns in ascending order.
    #[inline(always)]
    pub fn sweep<S: Simd>(&self, simd: S, sink: &mut impl Sink<T>) {
        let Panels { width, depth, padded, .. } = *self.panels;
        let group = width * (GROUP_BYTES / (width * depth * size_of::<T>()).max(1)).max(1);
        for start in (0..padded).step_by(group) {
            for row in (0..self.rows.len()).step_by(STRIP_ROWS) {
                for first in (start..padded.min(start + group)).step_by(width) {
                    let panel = self.panels.panel(first);
                    match panel.width / lanes_at::<T, S>(simd) {
                        1 => self.strip::<S, 1>(simd, row, panel, sink),
                        2 => self.strip::<S, 2>(simd, row, panel, sink),
                        4 => self.strip::<S, 4>(simd, row, panel, sink),
                        _ => self.strip::<S, 8>(simd, row, panel, sink),
                    }
                }
            }
        }
    }

    #[inline(always)]
    fn strip<S: Simd, const N: usize>(
        &self,
        simd: S,
        top: usize,
        panel: Panel<T>,
        sink: &mut impl Sink<T>,
    ) {
        let rows = &self.rows[top..self.rows.len().min(top + STRIP_ROWS)];
        if self.panels.sparse || N == 8 {
            for row in top..top + rows.len() {
                let products = self.sparse_products::<S, N>(simd, row, panel);
                sink.put(simd, (row, panel.first), self.finish(simd, row, panel, products));
            }
            return;
        }
        let mut products = [[constant::<T, S>(simd, 0.0); N]; STRIP_ROWS];
        if let Ok(rows) = rows.try_into() {
            products = dense_products::<T, S, STRIP_ROWS, N>(simd, rows, panel);
        } else {
            for (products, row) in products.iter_mut().zip(rows) {
                [*products] = dense_products::<T, S, 1, N>(simd, &[*row], panel);
            }
        }
        for (row, products) in (top..).zip(&products[..rows.len()]) {
            sink.put(simd, (row, panel.first), self.finish(simd, row, panel, *products));
        }
    }

    #[inline(always)]
    fn sparse_products<S: Simd, const N: usize>(
        &self,
        simd: S,
        row: usize,
        panel: Panel<T>,
    ) -> [Vector<T, S>; N] {
        let lanes = lanes_at::<T, S>(simd);
        let mut sums = [constant::<T, S>(simd, 0.0); N];
        if !self.rare_products.is_empty() {
            let rare = &self.rare_products[row * self.panels.padded + panel.first..][..N * lanes];
            for (index, sum) in sums.iter_mut().enumerate() {
                *sum = load(simd, rare, index * lanes);
            }
        }
        let Row { slots, values, frequent, .. } = self.rows[row];
        for (&slot, &value) in slots[..frequent as usize].iter().zip(values) {
            let start = slot as usize * N * lanes;
            let (columns, value) = (&panel.values[start..start + N * lanes], splat(simd, value));
            for (index, sum) in sums.iter_mut().enumerate() {
                *sum = value.mul_add(load(simd, columns, index * lanes), *sum);
            }
        }
        sums
    }

    /// Turns products into kernel values.
    #[inline(always)]
    fn finish<S: Simd, const N: usize>(
        &self,
        simd: S,
        row: usize,
        panel: Panel<T>,
        mut values: [Vector<T, S>; N],
    ) -> [Vector<T, S>; N] {
        let lanes = lanes_at::<T, S>(simd);
        let own = constant::<T, S>(simd, self.kernel.offset(self.rows[row].size.squared_norm));
        let offsets = &self.offsets[panel.first..][..N * lanes];
        for (index, value) in values.iter_mut().enumerate() {
            *value += own + load(simd, offsets, index * lanes);
        }
        match self.kernel {
            Kernel::Rbf { .. } => {
                for value in &mut values {
                    *value = math::exp2::<T, S>(simd, value.min(constant::<T, S>(simd, 0.0)));
                }
            }
            Kernel::Sigmoid { .. } => {
                for value in &mut values {
                    *value = math::tanh::<T, S>(simd, *value);
                }
            }
            Kernel::Polynomial { degree, .. } => {
                values = math::power::<T, S, N>(simd, values, degree)
            }
            Kernel::Linear | Kernel::Precomputed => {}
        }
        values
    }
}

#[inline(always)]
fn dense_products<T: Real, S: Simd, const R: usize, const N: usize>(
    simd: S,
    rows: &[Row<T>; R],
    panel: Panel<T>,
) -> [[Vector<T, S>; N]; R] {
    let lanes = lanes_at::<T, S>(simd);
    let depth = panel.values.len() / (N * lanes);
    let mut values = [&[][..]; R];
    for (values, row) in values.iter_mut().zip(rows) {
        *values = &row.values[..depth];
    }
    let mut sums = [[constant::<T, S>(simd, 0.0); N]; R];
    for (slot, packed) in (0..depth).zip(panel.values.chunks_exact(N * lanes)) {
        let mut columns = sums[0];
        for (index, column) in columns.iter_mut().enumerate() {
            *column = load(simd, packed, index * lanes);
        }
        for (sums, values) in sums.iter_mut().zip(values) {
            let value = splat(simd, values[slot]);
            for (sum, column) in sums.iter_mut().zip(columns) {
                *sum = value.mul_add(column, *sum);
            }
        }
    }
    sums
}
