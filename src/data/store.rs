//! The prepared rows of a whole data set: kept in one precision, and made on demand in the other.

use super::{Layout, Matrix, Row, Rows, Size, gather};
use crate::runtime::Context;
use crate::simd::Real;
use crate::{Result, memory};

/// Values in one allocation, roughly.
const CHUNK_VALUES: usize = 1 << 14;
/// How many rows ahead a loop asks for the values, which must arrive in time and then still fit L1.
const PREFETCH_STEPS: usize = 4;

/// Prepared rows in chunks, which threads can fill side by side.
pub struct Chunks<T> {
    chunks: Vec<Rows<T>>,
    /// A chunk has 2 to this power rows.
    chunk_bits: u32,
}

impl<T: Real> Chunks<T> {
    /// The rows that `make` gives for each chunk of `indices`.
    fn new(
        context: &Context,
        layout: &Layout,
        indices: &[u32],
        make: impl Fn(&[u32]) -> Result<Rows<T>> + Sync,
    ) -> Result<Self> {
        let chunk_bits = CHUNK_VALUES.div_ceil(layout.row_terms + 8).ilog2();
        let work = 16 * indices.len() * (layout.row_terms + 8);
        Ok(Self { chunks: context.map(indices.chunks(1 << chunk_bits), work, make)?, chunk_bits })
    }

    /// A row's chunk, and its place in that.
    #[inline(always)]
    fn locate(&self, index: u32) -> (&Rows<T>, usize) {
        let index = index as usize;
        (&self.chunks[index >> self.chunk_bits], index & ((1 << self.chunk_bits) - 1))
    }

    #[inline(always)]
    pub fn row(&self, index: u32) -> Row<'_, T> {
        let (chunk, place) = self.locate(index);
        chunk.row(place)
    }

    #[inline(always)]
    fn prefetch(&self, index: u32, values: bool) {
        let (chunk, place) = self.locate(index);
        chunk.prefetch(place, values);
    }
}

/// The type in which prepared rows are kept.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Storage {
    Single,
    Double,
}

/// The kept rows.
pub enum Store {
    Single(Chunks<f32>),
    Double(Chunks<f64>),
}

/// The rows `scale · (x[row] − shift)` for chosen rows of `x`. An *index* is a place among those.
pub struct PreparedRows<'a> {
    pub x: &'a Matrix<'a>,
    /// The row of `x` at each index.
    pub rows: Vec<u32>,
    pub layout: Layout,
    pub store: Store,
    scale: f64,
}

/// Some prepared rows in the type `T`.
pub enum Selection<'a, T> {
    Kept(Vec<Row<'a, T>>),
    Made(Chunks<T>),
}

impl<T: Real> Selection<'_, T> {
    pub fn rows(&self) -> std::borrow::Cow<'_, [Row<'_, T>]> {
        match self {
            Self::Kept(rows) => rows.into(),
            Self::Made(made) => made.chunks.iter().flat_map(Rows::iter).collect::<Vec<_>>().into(),
        }
    }
}

impl<'a> PreparedRows<'a> {
    /// Fails if one of the rows holds NaN or infinity.
    pub fn new(
        context: &Context,
        x: &'a Matrix<'a>,
        rows: Vec<u32>,
        layout: Layout,
        scale: f64,
        storage: Storage,
    ) -> Result<Self> {
        let value_bytes = if storage == Storage::Single { 4 } else { 8 };
        memory::ensure(rows.len() * (32 + (value_bytes + 4) * layout.row_terms))?;
        let store = match storage {
            Storage::Single => Store::Single(Chunks::new(context, &layout, &rows, |rows| {
                Rows::prepare(&layout, scale, x, rows).map(Rows::shrunk)
            })?),
            Storage::Double => Store::Double(Chunks::new(context, &layout, &rows, |rows| {
                Rows::prepare(&layout, scale, x, rows).map(Rows::shrunk)
            })?),
        };
        Ok(Self { x, rows, layout, store, scale })
    }

    /// The same rows, where index i is what `order[i]` was.
    pub fn reordered(self, context: &Context, order: &[u32]) -> Result<Self> {
        let Self { x, rows, layout, store, scale } = self;
        let storage = if let Store::Single(_) = store { Storage::Single } else { Storage::Double };
        // The old rows go first, so that the two never take memory together.
        drop(store);
        Self::new(context, x, gather(&rows, order), layout, scale, storage)
    }

    #[inline(always)]
    pub fn size(&self, index: u32) -> Size {
        match &self.store {
            Store::Single(chunks) => chunks.row(index).size,
            Store::Double(chunks) => chunks.row(index).size,
        }
    }

    /// For a loop that jumps among the rows: starts loading those that it will soon reach.
    /// `ahead` gives the index so many steps on, if the loop goes that far.
    #[inline(always)]
    pub fn prefetch(&self, ahead: impl Fn(usize) -> Option<u32>) {
        for (steps, values) in [(2 * PREFETCH_STEPS, false), (PREFETCH_STEPS, true)] {
            match (ahead(steps), &self.store) {
                (Some(index), Store::Single(chunks)) => chunks.prefetch(index, values),
                (Some(index), Store::Double(chunks)) => chunks.prefetch(index, values),
                (None, _) => {}
            }
        }
    }

    pub fn sizes(&self) -> impl Iterator<Item = Size> + Clone {
        (0..self.rows.len() as u32).map(|index| self.size(index))
    }

    /// The rows at these indices, in either type.
    pub fn select<T: Real>(&self, context: &Context, indices: &[u32]) -> Result<Selection<'_, T>> {
        let Self { x, ref layout, scale, .. } = *self;
        Ok(match (&self.store, T::IS_SINGLE) {
            (Store::Single(kept), true) => {
                Selection::Kept(indices.iter().map(|&index| kept.row(index).cast()).collect())
            }
            (Store::Double(kept), false) => {
                Selection::Kept(indices.iter().map(|&index| kept.row(index).cast()).collect())
            }
            (Store::Double(kept), true) => {
                Selection::Made(Chunks::new(context, layout, indices, |indices| {
                    Rows::rounded(indices.iter().map(|&index| kept.row(index)))
                })?)
            }
            (Store::Single(_), false) => {
                Selection::Made(Chunks::new(context, layout, indices, |indices| {
                    Rows::prepare(layout, scale, x, &gather(&self.rows, indices))
                })?)
            }
        })
    }
}
