//! The SIMD tile: products of rows with packed columns, then the kernel function, all within L1.
//!
//! A value's bits depend only on its row and column, never on where in a block it falls.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::strip::{STRIP_COLUMNS, STRIP_ROWS, Strip};
use super::{Kernel, Weights};
use crate::Result;
use crate::data::{Panel, Panels, Row, ranges};
use crate::memory::Buffer;
use crate::simd::{
    Real, Vector, constant, lanes_at, load, load_all, math, splat, store, store_part,
};

/// The bytes of panels that stay in L1 while the rows pass.
const L1_BYTES: usize = 24 << 10;
/// The bytes in one layer of a deep sparse panel, not all of which the rows will touch.
const LAYER_BYTES: usize = 36 << 10;
/// Layers pay for carrying the sums if a row has this many values in each.
const LAYER_TERMS: usize = 6;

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
                store_part::<T, S>(vector, part);
            }
        }
    }
}

/// Adds the weighted values, and their mass, to two vectors of running sums for each row.
pub struct Sums<'a, 'b, T> {
    weights: &'a [T],
    masses: &'a [T],
    relative_mass: bool,
    sums: &'a mut [T],
    by_column: Option<ColumnSums<'b, T>>,
}

/// The sums and masses of the transposed product, one for each column.
pub struct ColumnSums<'a, T> {
    pub row_weights: &'a Weights<T>,
    pub sums: &'a mut [T],
    pub masses: &'a mut [T],
}

impl<'a, 'b, T: Real> Sums<'a, 'b, T> {
    pub fn new(
        kernel: Kernel,
        weights: &'a Weights<T>,
        sums: &'a mut [T],
        by_column: Option<ColumnSums<'b, T>>,
    ) -> Self {
        let (weights, masses) = (&weights.values[..], &weights.masses[..]);
        Self { weights, masses, relative_mass: kernel.is_rbf(), sums, by_column }
    }
}

impl<T: Real> Sink<T> for Sums<'_, '_, T> {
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
        let factors = if self.relative_mass { values } else { [constant::<T, S>(simd, 1.0); N] };
        let [mut sum, mut mass] = [constant::<T, S>(simd, 0.0); 2];
        for index in 0..N {
            sum = values[index].mul_add(load(simd, weights, index * lanes), sum);
            mass = factors[index].mul_add(load(simd, masses, index * lanes), mass);
        }
        store::<T, S>(sum + load(simd, sums, 0), sums, 0);
        store::<T, S>(mass + load(simd, sums, lanes), sums, lanes);
        // The first test is a constant, which keeps the second out of float32's loop.
        if !T::IS_SINGLE
            && let Some(ColumnSums { row_weights, sums, masses }) = &mut self.by_column
        {
            let weight = splat(simd, row_weights.values[row]);
            let part = splat(simd, row_weights.masses[row]);
            for (index, value) in values.into_iter().enumerate() {
                let at = first + index * lanes;
                store::<T, S>(value.mul_add(weight, load(simd, sums, at)), sums, at);
                store::<T, S>(factors[index].mul_add(part, load(simd, masses, at)), masses, at);
            }
        }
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
    /// Whether each panel is passed over. It may be short or empty.
    pub skipped: &'a [bool],
}

/// Where each row stands between two layers of a sparse panel. Empty if one layer does.
pub struct Carry<T> {
    cursors: Vec<usize>,
    sums: Buffer<T>,
}

impl<T: Real> Carry<T> {
    pub fn new(panels: &Panels<T>, rows: &[Row<T>]) -> Result<Self> {
        let layers = (panels.depth * panels.width * size_of::<T>()).div_ceil(LAYER_BYTES);
        let terms: usize = rows.iter().map(|row| row.frequent as usize).sum();
        let rows = rows.len();
        if !panels.sparse || layers < 3 || rows <= STRIP_ROWS || terms < LAYER_TERMS * layers * rows
        {
            return Ok(Self { cursors: Vec::new(), sums: Buffer::default() });
        }
        Ok(Self { cursors: vec![0; rows], sums: Buffer::zeroed(rows * panels.width)? })
    }
}

impl<T: Real> Tile<'_, T> {
    /// Hands every value to `sink`. Each row gets its columns in ascending order.
    #[inline(always)]
    pub fn sweep<S: Simd>(&self, simd: S, sink: &mut impl Sink<T>, carry: &mut Carry<T>) {
        let Panels { width, depth, padded, sparse, .. } = *self.panels;
        let group = (L1_BYTES / (width * depth * size_of::<T>()).max(1)).max(1);
        let wanted = (0..)
            .zip((0..padded).step_by(width))
            .filter(|(index, _)| self.skipped.get(*index) != Some(&true));
        let firsts: Vec<usize> = wanted.map(|(_, first)| first).collect();
        if sparse {
            return self.sparse_sweep(simd, &firsts, group, sink, carry);
        }
        let mut strip = Strip::new();
        for neighbours in firsts.chunk_by(|a, b| a + width == *b) {
            for firsts in neighbours.chunks(group.min(STRIP_COLUMNS / width)) {
                let columns = firsts[0]..padded.min(firsts[0] + firsts.len() * width);
                for rows in ranges(self.rows.len(), STRIP_ROWS) {
                    strip.multiply(simd, &self.rows[rows.clone()], self.panels, columns.clone());
                    for (row, products) in rows.zip(&strip.products) {
                        self.put_line(simd, (row, columns.start), &products[..columns.len()], sink);
                    }
                }
            }
        }
    }

    /// Finishes a row's products with consecutive columns. It takes as many vectors at a time as it
    /// can, since each one's kernel function is a long chain of dependent instructions.
    #[inline(always)]
    fn put_line<S: Simd>(
        &self,
        simd: S,
        (row, mut first): (usize, usize),
        mut products: &[T],
        sink: &mut impl Sink<T>,
    ) {
        let lanes = lanes_at::<T, S>(simd);
        while !products.is_empty() {
            let (place, vectors) = ((row, first), 1 << (products.len() / lanes).min(8).ilog2());
            match vectors {
                8 => self.put::<S, 8>(simd, place, load_all(simd, products), sink),
                4 => self.put::<S, 4>(simd, place, load_all(simd, products), sink),
                2 => self.put::<S, 2>(simd, place, load_all(simd, products), sink),
                _ => self.put::<S, 1>(simd, place, load_all(simd, products), sink),
            }
            (first, products) = (first + vectors * lanes, &products[vectors * lanes..]);
        }
    }

    #[inline(always)]
    fn put<S: Simd, const N: usize>(
        &self,
        simd: S,
        place: (usize, usize),
        products: [Vector<T, S>; N],
        sink: &mut impl Sink<T>,
    ) {
        sink.put(simd, place, self.finish(simd, place, products));
    }

    /// `group` panels fit in L1 together.
    #[inline(always)]
    fn sparse_sweep<S: Simd>(
        &self,
        simd: S,
        firsts: &[usize],
        group: usize,
        sink: &mut impl Sink<T>,
        carry: &mut Carry<T>,
    ) {
        let height = if group == 1 { self.rows.len().max(1) } else { STRIP_ROWS };
        for firsts in firsts.chunks(group) {
            for rows in ranges(self.rows.len(), height) {
                for &first in firsts {
                    let (panel, rows) = (self.panels.panel(first), rows.clone());
                    match panel.width / lanes_at::<T, S>(simd) {
                        1 => self.sparse_strip::<S, 1>(simd, rows, panel, sink, carry),
                        2 => self.sparse_strip::<S, 2>(simd, rows, panel, sink, carry),
                        4 => self.sparse_strip::<S, 4>(simd, rows, panel, sink, carry),
                        _ => self.sparse_strip::<S, 8>(simd, rows, panel, sink, carry),
                    }
                }
            }
        }
    }

    /// A deep panel is taken in layers that stay in L1, with each row's sums carried between them.
    #[inline(always)]
    fn sparse_strip<S: Simd, const N: usize>(
        &self,
        simd: S,
        places: Range<usize>,
        panel: Panel<T>,
        sink: &mut impl Sink<T>,
        carry: &mut Carry<T>,
    ) {
        let (lanes, depth) = (lanes_at::<T, S>(simd), self.panels.depth);
        let layer = if carry.cursors.is_empty() {
            depth.max(1)
        } else {
            LAYER_BYTES / (N * lanes * size_of::<T>())
        };
        let carried = &mut carry.sums[..];
        for start in (0..depth.max(1)).step_by(layer) {
            let end = depth.min(start + layer);
            let columns = &panel.values[..end * N * lanes];
            for row in places.clone() {
                let Row { slots, values, .. } = self.rows[row];
                let mut sums = [constant::<T, S>(simd, 0.0); N];
                if start > 0 {
                    sums = load_all(simd, &carried[row * N * lanes..]);
                } else if !self.rare_products.is_empty() {
                    sums = load_all(
                        simd,
                        &self.rare_products[row * self.panels.padded + panel.first..],
                    );
                }
                let mut cursor = if start > 0 { carry.cursors[row] } else { 0 };
                // Frequent slots ascend and rare ones lie past the panel, so either ends the layer.
                for (&slot, &value) in slots[cursor..].iter().zip(&values[cursor..]) {
                    let at = slot as usize * N * lanes;
                    let Some(packed) = columns.get(at..at + N * lanes) else { break };
                    let value = splat(simd, value);
                    for (index, sum) in sums.iter_mut().enumerate() {
                        *sum = value.mul_add(load(simd, packed, index * lanes), *sum);
                    }
                    cursor += 1;
                }
                if end == depth {
                    self.put(simd, (row, panel.first), sums, sink);
                } else {
                    carry.cursors[row] = cursor;
                    let carried = &mut carried[row * N * lanes..][..N * lanes];
                    for (index, sum) in sums.into_iter().enumerate() {
                        store::<T, S>(sum, carried, index * lanes);
                    }
                }
            }
        }
    }

    /// Turns products into kernel values.
    #[inline(always)]
    fn finish<S: Simd, const N: usize>(
        &self,
        simd: S,
        (row, first): (usize, usize),
        mut values: [Vector<T, S>; N],
    ) -> [Vector<T, S>; N] {
        let lanes = lanes_at::<T, S>(simd);
        let own = constant::<T, S>(simd, self.kernel.offset(self.rows[row].size.squared_norm));
        let offsets = &self.offsets[first..][..N * lanes];
        for (index, value) in values.iter_mut().enumerate() {
            *value += own + load(simd, offsets, index * lanes);
        }
        match self.kernel {
            Kernel::Rbf { .. } => {
                for value in &mut values {
                    *value = value.min(constant::<T, S>(simd, 0.0));
                }
                values = math::exp2::<T, S, N>(simd, values);
            }
            Kernel::Sigmoid { .. } => values = math::tanh::<T, S, N>(simd, values),
            Kernel::Polynomial { degree, .. } => {
                values = math::power::<T, S, N>(simd, values, degree)
            }
            Kernel::Linear | Kernel::Precomputed => {}
        }
        values
    }
}
