//! Rows shifted, scaled and rounded for the tile.

use super::layout::UNUSED;
use super::{Layout, Line, Matrix};
use crate::runtime::Context;
use crate::simd::{Real, slices, vectorized};
use crate::{Result, memory};

/// Values in one allocation of a [`RowStore`], roughly.
const CHUNK_VALUES: usize = 1 << 14;

/// What the rounding errors of a row's kernel values depend on.
#[derive(Debug, Clone, Copy, Default)]
pub struct Size {
    pub squared_norm: f64,
    /// The number of stored values.
    pub terms: u32,
}

/// A prepared row. A dense one holds every slot, in order, and lists none.
#[derive(Clone, Copy)]
pub struct Row<'a, T> {
    pub slots: &'a [u32],
    pub values: &'a [T],
    /// How many of the values, from the first, belong to frequent slots.
    pub frequent: u32,
    pub size: Size,
}

impl<'a> Row<'a, f64> {
    /// The row as a vector over slots. Its entries do not ascend if the layout renumbers.
    #[inline(always)]
    pub fn line(&self) -> Line<'a> {
        let dense = self.slots.len() != self.values.len();
        if dense { Line::Dense(self.values) } else { Line::Sparse(self.slots, self.values) }
    }
}

/// A row's place among the values, and its [`Size`], flat to spare the padding.
#[derive(Clone, Copy)]
struct Head {
    start: usize,
    squared_norm: f64,
    frequent: u32,
    terms: u32,
}

/// A short run of prepared rows.
pub struct Rows<T> {
    heads: Vec<Head>,
    slots: Vec<u32>,
    values: Vec<T>,
}

impl<T: Real> Rows<T> {
    /// The rows `scale · (x[i] − shift)`.
    pub fn prepare(layout: &Layout, scale: f64, x: &Matrix, rows: &[u32]) -> Result<Self> {
        let room = rows.len() * layout.row_terms;
        let mut prepared = Self {
            heads: memory::reserved(rows.len())?,
            slots: memory::reserved(if layout.sparse { room } else { 0 })?,
            values: memory::reserved(room)?,
        };
        let mut scratch = Scratch::default();
        vectorized!(_ => for &row in rows {
            let line = x.line(row as usize);
            if layout.sparse {
                prepared.push_sparse(layout, scale, line, &mut scratch);
            } else {
                prepared.push_dense(layout, scale, line, &mut scratch.values);
            }
        });
        Ok(prepared)
    }

    #[inline(always)]
    fn push_dense(&mut self, layout: &Layout, scale: f64, line: Line, row: &mut Vec<f64>) {
        row.clear();
        if let (Line::Dense(values), Line::Dense(shifts)) = (line, layout.shift()) {
            row.extend(values.iter().zip(shifts).map(|(value, shift)| scale * (value - shift)));
        } else {
            row.resize(layout.slots, 0.0);
            layout.for_each_shifted(line, |feature, value| row[feature as usize] = scale * value);
        }
        let (start, squared_norm) = (self.values.len(), slices::dot(row, row));
        let terms = row.len() as u32;
        self.heads.push(Head { start, squared_norm, frequent: terms, terms });
        self.values.extend(row.iter().map(|&value| T::from_f64(value)));
    }

    #[inline(always)]
    fn push_sparse(&mut self, layout: &Layout, scale: f64, line: Line, scratch: &mut Scratch) {
        let (features, values) = scratch.nonzeros(layout, scale, line);
        let start = self.values.len();
        let mut frequent = values.len();
        if layout.renumbers() {
            features.iter_mut().for_each(|feature| *feature = layout.slot(*feature));
            let boundary = layout.frequent as u32;
            frequent = self.push_slots(features, values, 0..boundary);
            // Features that the data set lacks count toward the norm only.
            self.push_slots(features, values, boundary..UNUSED);
        } else {
            self.slots.extend_from_slice(features);
            self.values.extend(values.iter().map(|&value| T::from_f64(value)));
        }
        let terms = (self.values.len() - start) as u32;
        let squared_norm = slices::dot(values, values);
        self.heads.push(Head { start, squared_norm, frequent: frequent as u32, terms });
    }

    /// Appends the entries whose slots lie in `range`, and counts them.
    #[inline(always)]
    fn push_slots(&mut self, slots: &[u32], values: &[f64], range: std::ops::Range<u32>) -> usize {
        let start = self.values.len();
        self.slots.resize(start + slots.len(), 0);
        self.values.resize(start + slots.len(), T::default());
        let mut end = start;
        for (&slot, &value) in slots.iter().zip(values) {
            (self.slots[end], self.values[end]) = (slot, T::from_f64(value));
            end += usize::from(range.contains(&slot));
        }
        self.slots.truncate(end);
        self.values.truncate(end);
        end - start
    }

    #[inline(always)]
    pub fn row(&self, index: usize) -> Row<'_, T> {
        self.row_over(&self.values, index)
    }

    /// The same row, read from a copy of the values in any precision.
    #[inline(always)]
    fn row_over<'a, U>(&'a self, values: &'a [U], index: usize) -> Row<'a, U> {
        let Head { start, squared_norm, frequent, terms } = self.heads[index];
        let span = start..start + terms as usize;
        let slots = self.slots.get(span.clone()).unwrap_or_default();
        Row { slots, values: &values[span], frequent, size: Size { squared_norm, terms } }
    }

    pub fn all(&self) -> Vec<Row<'_, T>> {
        (0..self.heads.len()).map(|index| self.row(index)).collect()
    }
}

/// Room for one row's nonzeros.
#[derive(Default)]
struct Scratch {
    features: Vec<u32>,
    values: Vec<f64>,
}

impl Scratch {
    #[inline(always)]
    fn nonzeros(&mut self, layout: &Layout, scale: f64, line: Line) -> (&mut [u32], &[f64]) {
        let room = line.values().len() + layout.shift().values().len() + 1;
        if self.values.len() < room {
            self.features.resize(room, 0);
            self.values.resize(room, 0.0);
        }
        let (features, values) = (&mut self.features[..room], &mut self.values[..room]);
        // Every entry is written and only a nonzero is kept, which needs no branch.
        let mut kept = 0;
        layout.for_each_shifted(line, |feature, value| {
            (features[kept], values[kept]) = (feature, value);
            kept += usize::from(value != 0.0);
        });
        values[..kept].iter_mut().for_each(|value| *value *= scale);
        (&mut features[..kept], &values[..kept])
    }
}

/// All prepared rows of a data set, in float64 and on request in float32 too.
#[derive(Default)]
pub struct RowStore {
    /// Runs of rows, each with its values in float32 or with none.
    chunks: Vec<(Rows<f64>, Vec<f32>)>,
    /// A chunk has 2 to this power rows.
    chunk_bits: u32,
}

impl RowStore {
    pub fn prepare(
        context: &Context,
        (layout, scale): (&Layout, f64),
        x: &Matrix,
        rows: &[u32],
        with_single: bool,
    ) -> Result<Self> {
        memory::ensure(rows.len() * (32 + 12 * layout.row_terms))?;
        let work = 16 * rows.len() * x.row_cost();
        let chunk_bits = CHUNK_VALUES.div_ceil(layout.row_terms + 8).ilog2();
        let chunks = context.map(rows.chunks(1 << chunk_bits), work, |rows| {
            let mut double = Rows::<f64>::prepare(layout, scale, x, rows)?;
            double.slots.shrink_to_fit();
            double.values.shrink_to_fit();
            let values = if with_single { &double.values[..] } else { &[] };
            let single = values.iter().map(|&value| value as f32).collect();
            Ok((double, single))
        })?;
        Ok(Self { chunks, chunk_bits })
    }

    #[inline(always)]
    pub fn row<T: Real>(&self, index: u32) -> Row<'_, T> {
        let (rows, single) = &self.chunks[index as usize >> self.chunk_bits];
        let values = match size_of::<T>() == size_of::<f32>() {
            true => bytemuck::cast_slice(single),
            false => bytemuck::cast_slice(&rows.values),
        };
        rows.row_over(values, index as usize & ((1 << self.chunk_bits) - 1))
    }

    pub fn select<T: Real>(&self, indices: &[u32]) -> Vec<Row<'_, T>> {
        indices.iter().map(|&index| self.row(index)).collect()
    }

    pub fn sizes(&self) -> impl Iterator<Item = Size> {
        let heads = self.chunks.iter().flat_map(|(rows, _)| &rows.heads);
        heads.map(|&Head { squared_norm, terms, .. }| Size { squared_norm, terms })
    }
}
