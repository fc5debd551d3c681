//! Rows shifted, scaled and rounded for the tile.

use super::layout::UNUSED;
use super::{Layout, Line, Matrix};
use crate::simd::{Real, prefetch, slices, vectorized};
use crate::{Result, memory};

/// What the rounding errors of a row's kernel values depend on.
#[derive(Debug, Clone, Copy, Default)]
pub struct Size {
    pub squared_norm: f64,
    /// The number of stored values.
    pub terms: u32,
    /// Whether the row holds every slot.
    pub dense: bool,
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

impl<'a, T: Real> Row<'a, T> {
    /// The row as a vector over slots. Its entries do not ascend if the layout renumbers.
    #[inline(always)]
    pub fn line(&self) -> Line<'a, T> {
        if self.size.dense {
            Line::Dense(self.values)
        } else {
            Line::Sparse(self.slots, self.values)
        }
    }

    /// The same row under another name for its type, which generic code knows to be `T`.
    #[inline(always)]
    pub(super) fn cast<U: Real>(self) -> Row<'a, U> {
        assert_eq!(T::IS_SINGLE, U::IS_SINGLE);
        let Self { slots, values, frequent, size } = self;
        Row { slots, values: bytemuck::cast_slice(values), frequent, size }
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
    /// The rows `scale · (x[i] − shift)`. Fails if one holds NaN or infinity.
    pub fn prepare(layout: &Layout, scale: f64, x: &Matrix, rows: &[u32]) -> Result<Self> {
        let room = rows.len() * layout.row_terms;
        let mut prepared = Self {
            heads: memory::reserved(rows.len())?,
            slots: memory::reserved(if layout.sparse { room } else { 0 })?,
            values: memory::reserved(room)?,
        };
        let (mut scratch, mut widened) = (Scratch::default(), Vec::new());
        vectorized!(_ => for &row in rows {
            let line = x.line(row as usize, &mut widened);
            if layout.sparse {
                prepared.push_sparse(layout, scale, line, &mut scratch);
            } else {
                prepared.push_dense(layout, scale, line, &mut scratch.values);
            }
        });
        // A norm that is not finite comes from such a value, or from an overflow.
        for (head, &row) in prepared.heads.iter().zip(rows) {
            if !head.squared_norm.is_finite() {
                x.line(row as usize, &mut widened).check_finite()?;
            }
        }
        Ok(prepared)
    }

    /// Copies of float64 rows in this type.
    pub(super) fn rounded<'a>(rows: impl Iterator<Item = Row<'a, f64>> + Clone) -> Result<Self> {
        let room = rows.clone().map(|row| row.values.len()).sum();
        let mut copy =
            Self { heads: Vec::new(), slots: Vec::new(), values: memory::reserved(room)? };
        for Row { slots, values, frequent, size: Size { squared_norm, terms, .. } } in rows {
            copy.heads.push(Head { start: copy.values.len(), squared_norm, frequent, terms });
            copy.slots.extend_from_slice(slots);
            copy.values.extend(values.iter().map(|&value| T::from_f64(value)));
        }
        Ok(copy)
    }

    /// The same rows, without spare capacity.
    pub(super) fn shrunk(mut self) -> Self {
        self.slots.shrink_to_fit();
        self.values.shrink_to_fit();
        self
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
        let Head { start, squared_norm, frequent, terms } = self.heads[index];
        let span = start..start + terms as usize;
        let slots = self.slots.get(span.clone()).unwrap_or_default();
        let size = Size { squared_norm, terms, dense: slots.len() != span.len() };
        Row { slots, values: &self.values[span], frequent, size }
    }

    /// Starts loading what tells where a row is, or with `values` the row itself.
    #[inline(always)]
    pub fn prefetch(&self, index: usize, values: bool) {
        if values {
            let row = self.row(index);
            prefetch(row.slots);
            prefetch(row.values);
        } else {
            prefetch(&self.heads[index..=index]);
        }
    }

    pub fn iter(&self) -> impl Iterator<Item = Row<'_, T>> {
        (0..self.heads.len()).map(|index| self.row(index))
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
