//! The engine for sparse rows: each value of a row is multiplied into its slot of one panel.
//!
//! A deep panel is taken in *layers* of slots that stay in L1 while all the rows pass.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::Strip;
use crate::Result;
use crate::data::{Panel, Panels, Row, ranges};
use crate::memory::Buffer;
use crate::simd::{Real, constant, lanes_at, load, load_all, splat, store, vectorized};

/// The rows of a strip, where the panel is one layer.
const STRIP_ROWS: usize = 16;
/// The slots in a layer, not all of which the rows will touch.
const LAYER_BYTES: usize = 28 << 10;
/// Layers pay for carrying the sums between them if a row has this many values in each.
const LAYER_TERMS: usize = 6;

/// Hands `take` the rows' products with the panels that begin at the columns `firsts`.
pub fn sweep<T: Real>(
    rows: &[Row<T>],
    panels: &Panels<T>,
    firsts: &[usize],
    take: &mut dyn FnMut(Strip<T>),
) -> Result<()> {
    let layer = (LAYER_BYTES / (panels.width * size_of::<T>())).max(1);
    let layers = panels.depth.div_ceil(layer);
    let terms: usize = rows.iter().map(|row| row.frequent as usize).sum();
    let layered =
        layers >= 3 && rows.len() > super::STRIP_ROWS && terms >= LAYER_TERMS * layers * rows.len();
    let (layer, height) = if layered { (layer, rows.len()) } else { (usize::MAX, STRIP_ROWS) };

    let rare_products = panels.rare_products(rows)?;
    let mut values = Buffer::zeroed(height.min(rows.len()) * panels.width)?;
    let mut cursors = vec![0; height.min(rows.len())];
    for panel in firsts.iter().map(|&first| panels.panel(first)) {
        for span in ranges(rows.len(), height) {
            let rare = rare_products.get(span.start * panels.padded + panel.first..);
            let rare = rare.filter(|rare| !rare.is_empty()).map(|rare| (rare, panels.padded));
            let mut pass = Pass { rows: &rows[span.clone()], panel, rare, cursors: &mut cursors };
            for start in (0..panels.depth.max(1)).step_by(layer) {
                pass.multiply(start..panels.depth.min(start.saturating_add(layer)), &mut values);
            }
            let (columns, values) = (panel.first..panel.first + panel.width, &mut values[..]);
            take(Strip { rows: span, columns, values, stride: panel.width });
        }
    }
    Ok(())
}

/// Some rows on their way through one panel.
struct Pass<'a, T> {
    rows: &'a [Row<'a, T>],
    panel: Panel<'a, T>,
    /// The [rare slots' share](Panels::rare_products) of the products, and its stride.
    rare: Option<(&'a [T], usize)>,
    /// How many of each row's values the earlier layers have taken.
    cursors: &'a mut [usize],
}

impl<T: Real> Pass<'_, T> {
    /// Adds a layer's part of the products to `lines`. The first layer overwrites what is there.
    fn multiply(&mut self, layer: Range<usize>, lines: &mut [T]) {
        vectorized!(simd => match self.panel.width / lanes_at::<T, _>(simd) {
            1 => self.multiply_vectors::<_, 1>(simd, layer, lines),
            2 => self.multiply_vectors::<_, 2>(simd, layer, lines),
            4 => self.multiply_vectors::<_, 4>(simd, layer, lines),
            _ => self.multiply_vectors::<_, 8>(simd, layer, lines),
        });
    }

    #[inline(always)]
    fn multiply_vectors<S: Simd, const N: usize>(
        &mut self,
        simd: S,
        layer: Range<usize>,
        lines: &mut [T],
    ) {
        let (lanes, rare) = (lanes_at::<T, S>(simd), self.rare);
        let columns = &self.panel.values[..layer.end * N * lanes];
        let states = lines.chunks_exact_mut(N * lanes).zip(self.cursors.iter_mut());
        for (index, (row, (line, cursor))) in self.rows.iter().zip(states).enumerate() {
            let (mut sums, mut taken) = match rare {
                _ if layer.start > 0 => (load_all(simd, line), *cursor),
                Some((rare, stride)) => (load_all(simd, &rare[index * stride..]), 0),
                None => ([constant::<T, S>(simd, 0.0); N], 0),
            };
            // Frequent slots ascend and rare ones lie past the panel, so either ends the layer.
            for (&slot, &value) in row.slots[taken..].iter().zip(&row.values[taken..]) {
                let at = slot as usize * N * lanes;
                let Some(packed) = columns.get(at..at + N * lanes) else { break };
                let value = splat(simd, value);
                for (index, sum) in sums.iter_mut().enumerate() {
                    *sum = value.mul_add(load(simd, packed, index * lanes), *sum);
                }
                taken += 1;
            }
            *cursor = taken;
            for (index, sum) in sums.into_iter().enumerate() {
                store::<T, S>(sum, line, index * lanes);
            }
        }
    }
}
