//! A validated matrix of float64 rows, dense or in compressed sparse rows.

use std::borrow::Cow;

use crate::error::require;
use crate::runtime::Context;
use crate::simd::{slices, vectorized};
use crate::{Error, Result, memory};

/// Indices are 32 bits wide, and regression has two variables a row.
const MOST_ROWS: usize = 1 << 30;
/// A fit keeps a few bytes for each feature, used or not.
pub const MOST_FEATURES: usize = (1 << 31) - 1;
/// Entries, zeros included, in one task of a pass over the matrix.
const TASK_ENTRIES: usize = 1 << 16;

/// Rows of features. Borrows the caller's arrays and never changes them.
#[derive(Debug, Clone)]
pub struct Matrix<'a> {
    rows: usize,
    columns: usize,
    values: Cow<'a, [f64]>,
    pattern: Option<Pattern<'a>>,
}

#[derive(Debug, Clone)]
struct Pattern<'a> {
    starts: Cow<'a, [i64]>,
    features: Cow<'a, [u32]>,
}

/// One row as the caller holds it. Sparse features ascend strictly.
#[derive(Debug, Clone, Copy)]
pub enum Line<'a> {
    Dense(&'a [f64]),
    Sparse(&'a [u32], &'a [f64]),
}

/// Compressed sparse rows, owned.
#[derive(Debug, Clone, PartialEq)]
pub struct SparseRows {
    /// Row i is entries `starts[i]..starts[i + 1]`.
    pub starts: Vec<i64>,
    /// The column of each entry.
    pub features: Vec<u32>,
    /// The value of each entry.
    pub values: Vec<f64>,
}

impl SparseRows {
    /// No rows yet, and room for this many entries.
    pub(crate) fn with_room(entries: usize) -> Result<Self> {
        let (features, values) = (memory::reserved(entries)?, memory::reserved(entries)?);
        Ok(Self { starts: vec![0], features, values })
    }

    pub(crate) fn push_row(&mut self, entries: impl IntoIterator<Item = (u32, f64)>) {
        for (feature, value) in entries {
            self.features.push(feature);
            self.values.push(value);
        }
        self.starts.push(self.values.len() as i64);
    }

    /// The matrix with these rows.
    pub fn matrix(&self, columns: usize) -> Result<Matrix<'_>> {
        Matrix::sparse(&self.starts, &self.features, &self.values, columns)
    }
}

impl<'a> Matrix<'a> {
    /// A row-major matrix.
    pub fn dense(values: &'a [f64], rows: usize, columns: usize) -> Result<Self> {
        let size = rows.checked_mul(columns);
        require!(size == Some(values.len()), "{} values are not {rows} × {columns}", values.len());
        Self { rows, columns, values: values.into(), pattern: None }.within_limits()
    }

    /// A CSR matrix. Entries may be unsorted; those that share a place are summed.
    pub fn sparse(
        starts: &'a [i64],
        features: &'a [u32],
        values: &'a [f64],
        columns: usize,
    ) -> Result<Self> {
        let stored = features.len().min(values.len()) as i64;
        let spans = starts.first() == Some(&0) && starts.last().is_some_and(|&end| end <= stored);
        require!(spans && starts.is_sorted(), "the sparse matrix has a broken index pointer");
        let pattern = Some(Pattern { starts: starts.into(), features: features.into() });
        let rows = starts.len() - 1;
        let matrix = Self { rows, columns, values: values.into(), pattern }.within_limits()?;
        let (mut largest, mut ascending) = (None, true);
        vectorized!(_ => for span in starts.windows(2) {
            let row = &features[span[0] as usize..span[1] as usize];
            let steps = row.iter().zip(row.iter().skip(1));
            let sorted = steps.fold(true, |sorted, (a, b)| sorted & (a < b));
            largest = largest.max(if sorted { row.last() } else { row.iter().max() });
            ascending &= sorted;
        });
        require!(
            largest.is_none_or(|&feature| (feature as usize) < columns),
            "the sparse matrix has a column index out of range for its {columns} columns"
        );
        if ascending { Ok(matrix) } else { matrix.sorted() }
    }

    fn within_limits(self) -> Result<Self> {
        let Self { rows, columns, .. } = self;
        require!(rows <= MOST_ROWS, "{rows} rows are past the limit of {MOST_ROWS}");
        require!(columns <= MOST_FEATURES, "{columns} features are past the limit of 2^31 - 1");
        Ok(self)
    }

    fn sorted(&self) -> Result<Self> {
        let mut sorted = SparseRows::with_room(self.values.len())?;
        let mut entries = Vec::new();
        for row in 0..self.rows {
            entries.clear();
            self.line(row).for_each(|feature, value| entries.push((feature, value)));
            entries.sort_by_key(|entry| entry.0);
            let places = entries.chunk_by(|a, b| a.0 == b.0);
            sorted.push_row(places.map(|same| (same[0].0, same.iter().map(|entry| entry.1).sum())));
        }
        let pattern = Pattern { starts: sorted.starts.into(), features: sorted.features.into() };
        Ok(Self { values: sorted.values.into(), pattern: Some(pattern), ..*self })
    }

    /// A copy that borrows nothing.
    pub fn to_owned(&self) -> Result<Matrix<'static>> {
        fn copy<T: Copy>(items: &[T]) -> Result<Cow<'static, [T]>> {
            let mut copy = memory::reserved(items.len())?;
            copy.extend_from_slice(items);
            Ok(copy.into())
        }
        let pattern = match &self.pattern {
            Some(old) => {
                Some(Pattern { starts: copy(&old.starts)?, features: copy(&old.features)? })
            }
            None => None,
        };
        Ok(Matrix { rows: self.rows, columns: self.columns, values: copy(&self.values)?, pattern })
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The number of features.
    pub fn columns(&self) -> usize {
        self.columns
    }

    /// The values stored for an average row: the cost of reading one.
    pub fn row_cost(&self) -> usize {
        self.values.len() / self.rows.max(1) + 1
    }

    /// All values, row by row, if the matrix is dense.
    pub(crate) fn dense_values(&self) -> Option<&[f64]> {
        self.pattern.is_none().then_some(&self.values)
    }

    #[inline]
    pub(crate) fn line(&self, row: usize) -> Line<'_> {
        let Some(Pattern { starts, features }) = &self.pattern else {
            return Line::Dense(&self.values[row * self.columns..][..self.columns]);
        };
        let span = starts[row] as usize..starts[row + 1] as usize;
        Line::Sparse(&features[span.clone()], &self.values[span])
    }

    /// The result of `task` on each of a fixed series of row ranges.
    pub(crate) fn map_ranges<R: Send>(
        &self,
        context: &Context,
        task: impl Fn(std::ops::Range<usize>) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        let height = (TASK_ENTRIES / (self.columns + 16)).max(self.rows / 64).max(1);
        let ranges = (0..self.rows).step_by(height).map(|at| at..self.rows.min(at + height));
        context.map(ranges, 4 * self.values.len(), task)
    }

    /// Fails if any value is NaN or infinite.
    pub fn check_finite(&self, context: &Context) -> Result<()> {
        let check = |mut rows: std::ops::Range<usize>| rows.try_for_each(|i| self.line(i).check());
        self.map_ranges(context, check).map(drop)
    }
}

impl<'a> Line<'a> {
    pub fn values(self) -> &'a [f64] {
        let (Self::Dense(values) | Self::Sparse(_, values)) = self;
        values
    }

    /// The value of a feature, stored or not.
    #[inline(always)]
    pub fn value(self, feature: u32) -> f64 {
        match self {
            Self::Dense(values) => values[feature as usize],
            Self::Sparse(held, values) => held.binary_search(&feature).map_or(0.0, |k| values[k]),
        }
    }

    /// Fails if any value is NaN or infinite.
    pub fn check(self) -> Result<()> {
        let values = self.values();
        let zero = vectorized!(_ => slices::sum_pairs(values, values, |value, _| 0.0 * value));
        if zero == 0.0 { Ok(()) } else { Err(Error::NotFinite) }
    }

    /// Visits the stored entries in order.
    #[inline(always)]
    pub fn for_each(self, mut visit: impl FnMut(u32, f64)) {
        match self {
            Self::Dense(values) => (0..).zip(values).for_each(|(k, &value)| visit(k, value)),
            Self::Sparse(features, values) => {
                features.iter().zip(values).for_each(|(&k, &value)| visit(k, value));
            }
        }
    }

    /// Visits, in order, each feature that either row stores, with both rows' values.
    #[inline(always)]
    pub fn for_each_with(self, other: Line, mut visit: impl FnMut(u32, f64, f64)) {
        if let (Self::Dense(a), Line::Dense(b)) = (self, other) {
            return (0..).zip(a.iter().zip(b)).for_each(|(k, (&a, &b))| visit(k, a, b));
        }
        let (mut i, mut j) = (0, 0);
        loop {
            let (mine, theirs) = (self.feature_at(i), other.feature_at(j));
            let feature = mine.min(theirs);
            if feature == u32::MAX {
                return;
            }
            let a = if mine == feature { self.values()[i] } else { 0.0 };
            let b = if theirs == feature { other.values()[j] } else { 0.0 };
            visit(feature, a, b);
            i += usize::from(mine == feature);
            j += usize::from(theirs == feature);
        }
    }

    /// The feature of a stored entry; `u32::MAX` past the last.
    #[inline(always)]
    fn feature_at(self, entry: usize) -> u32 {
        match self {
            Self::Dense(values) if entry < values.len() => entry as u32,
            Self::Sparse(features, _) if entry < features.len() => features[entry],
            _ => u32::MAX,
        }
    }

    /// The product with a dense vector.
    #[inline(always)]
    pub fn dot(self, vector: &[f64]) -> f64 {
        match self {
            Self::Dense(values) => slices::dot(values, vector),
            Self::Sparse(features, values) => {
                // Two strands halve the wait on additions.
                let mut sums = [0.0; 2];
                let ((pairs, last), values) = (features.as_chunks::<2>(), values.as_chunks::<2>());
                for (k, x) in pairs.iter().zip(values.0) {
                    sums[0] += x[0] * vector[k[0] as usize];
                    sums[1] += x[1] * vector[k[1] as usize];
                }
                let rest = last.first().map_or(0.0, |&k| values.1[0] * vector[k as usize]);
                sums[0] + sums[1] + rest
            }
        }
    }

    /// vector += factor · row
    #[inline(always)]
    pub fn add_to(self, vector: &mut [f64], factor: f64) {
        match self {
            Self::Dense(values) => slices::add_scaled(vector, factor, values),
            Self::Sparse(..) => self.for_each(|k, value| vector[k as usize] += factor * value),
        }
    }
}
