//! A validated matrix, dense or in compressed sparse rows, of float64 or float32 values.

use std::borrow::Cow;
use std::ops::Range;

use xxhash_rust::xxh3::Xxh3;

use super::Line;
use crate::error::require;
use crate::runtime::Context;
use crate::simd::{Real, vectorized};
use crate::{Result, memory};

/// Indices are 32 bits wide, and regression has two variables a row.
pub const MOST_ROWS: usize = 1 << 30;
/// A fit keeps a few bytes for each feature, used or not.
pub const MOST_FEATURES: usize = (1 << 31) - 1;
/// Stored entries in one task of a pass, at least and at most.
const TASK_ENTRIES: Range<usize> = 1 << 16..1 << 20;
/// Rows in one task of a pass whose cut may not depend on what is stored.
const TASK_ROWS: usize = 1 << 12;

/// Rows of features. Borrows the caller's arrays and never changes them.
#[derive(Debug, Clone, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Matrix<'a> {
    rows: usize,
    columns: usize,
    values: Values<'a>,
    pattern: Option<Pattern<'a>>,
}

#[derive(Debug, Clone, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
enum Values<'a> {
    Double(Cow<'a, [f64]>),
    Single(Cow<'a, [f32]>),
}

#[derive(Debug, Clone, PartialEq)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
struct Pattern<'a> {
    starts: Cow<'a, [i64]>,
    features: Cow<'a, [u32]>,
}

/// Compressed sparse rows being built. Row i is entries `starts[i]..starts[i + 1]`.
#[derive(Debug, Clone, PartialEq)]
pub struct SparseRows {
    pub starts: Vec<i64>,
    pub features: Vec<u32>,
    pub values: Vec<f64>,
}

impl SparseRows {
    /// No rows yet, and room for this many entries.
    pub fn with_capacity(entries: usize) -> Result<Self> {
        let (features, values) = (memory::reserved(entries)?, memory::reserved(entries)?);
        Ok(Self { starts: vec![0], features, values })
    }

    /// Appends a row, whose features ascend.
    pub fn push_row(&mut self, entries: impl IntoIterator<Item = (u32, f64)>) {
        for (feature, value) in entries {
            self.features.push(feature);
            self.values.push(value);
        }
        self.starts.push(self.values.len() as i64);
    }

    pub fn into_matrix(self, columns: usize) -> Matrix<'static> {
        let (rows, values) = (self.starts.len() - 1, Values::Double(self.values.into()));
        let pattern = Some(Pattern { starts: self.starts.into(), features: self.features.into() });
        Matrix { rows, columns, values, pattern }
    }
}

impl<'a> Values<'a> {
    fn borrowing<T: Real>(values: &'a [T]) -> Self {
        match T::IS_SINGLE {
            true => Self::Single(Cow::Borrowed(bytemuck::cast_slice(values))),
            false => Self::Double(Cow::Borrowed(bytemuck::cast_slice(values))),
        }
    }

    fn len(&self) -> usize {
        match self {
            Self::Double(values) => values.len(),
            Self::Single(values) => values.len(),
        }
    }
}

impl<'a> Matrix<'a> {
    /// A row-major matrix.
    pub fn dense<T: Real>(values: &'a [T], rows: usize, columns: usize) -> Result<Self> {
        let matrix = Self { rows, columns, values: Values::borrowing(values), pattern: None };
        matrix.validated(&Context::default())
    }

    /// A CSR matrix. Entries may be unsorted; those that share a place are summed.
    pub fn sparse<T: Real>(
        starts: &'a [i64],
        features: &'a [u32],
        values: &'a [T],
        columns: usize,
    ) -> Result<Self> {
        Self::unchecked_sparse(starts, features, values, columns).validated(&Context::default())
    }

    /// A CSR matrix of which only the sizes may be read until it is [`Self::validated`].
    pub(crate) fn unchecked_sparse<T: Real>(
        starts: &'a [i64],
        features: &'a [u32],
        values: &'a [T],
        columns: usize,
    ) -> Self {
        let pattern = Some(Pattern { starts: starts.into(), features: features.into() });
        let rows = starts.len().saturating_sub(1);
        Self { rows, columns, values: Values::borrowing(values), pattern }
    }

    /// Checks the sizes and the indices, and sorts sparse rows in a copy if they need it.
    pub(crate) fn validated(self, context: &Context) -> Result<Self> {
        let Self { rows, columns, .. } = self;
        require!(rows <= MOST_ROWS, "{rows} rows are past the limit of {MOST_ROWS}");
        require!(columns <= MOST_FEATURES, "{columns} features are past the limit of 2^31 - 1");
        let count = self.values.len();
        let Some(Pattern { starts, features }) = &self.pattern else {
            let fits = rows.checked_mul(columns) == Some(count);
            require!(fits, "{count} values are not {rows} × {columns}");
            return Ok(self);
        };
        let stored = features.len().min(count) as i64;
        let spans = starts.first() == Some(&0) && starts.last().is_some_and(|&end| end <= stored);
        let ordered = starts.len() == rows + 1 && starts.is_sorted();
        require!(spans && ordered, "the sparse matrix has a broken index pointer");
        let ascending = context.map(self.even_ranges(), 4 * count, |rows| {
            // Rows are short, so all are read as one. Each step down must then be the start of a
            // row.
            let (first, end) = (starts[rows.start] as usize, starts[rows.end] as usize);
            let all = &features[first..end];
            let (largest, descents) = vectorized!(_ => (
                all.iter().copied().max(),
                all.iter().zip(all.iter().skip(1)).map(|(a, b)| usize::from(a >= b)).sum::<usize>(),
            ));
            let begins_lower = |span: &Range<usize>| {
                first < span.start
                    && !span.is_empty()
                    && features[span.start - 1] >= features[span.start]
            };
            require!(
                largest.is_none_or(|feature| (feature as usize) < columns),
                "the sparse matrix has a column index out of range for its {columns} columns"
            );
            Ok(descents == rows.map(|row| self.span(row)).filter(begins_lower).count())
        })?;
        if ascending.contains(&false) { self.sorted(context) } else { Ok(self) }
    }

    fn sorted(&self, context: &Context) -> Result<Self> {
        let mut sorted = SparseRows::with_capacity(self.values.len())?;
        let (mut entries, mut widened) = (Vec::new(), Vec::new());
        for rows in self.even_ranges() {
            context.check_interrupt()?;
            for row in rows {
                entries.clear();
                self.line(row, &mut widened).for_each(|k, value| entries.push((k, value)));
                entries.sort_by_key(|entry| entry.0);
                let places = entries.chunk_by(|a, b| a.0 == b.0);
                sorted.push_row(places.map(|same| (same[0].0, same.iter().map(|e| e.1).sum())));
            }
        }
        Ok(sorted.into_matrix(self.columns))
    }

    /// The products of a run of rows with a vector.
    pub(crate) fn dots(&self, rows: Range<usize>, vector: &[f64], out: &mut [f64]) {
        match &self.values {
            Values::Double(values) => self.dots_of(values, rows, vector, out),
            Values::Single(values) => self.dots_of(values, rows, vector, out),
        }
    }

    fn dots_of<T: Real>(&self, values: &[T], rows: Range<usize>, vector: &[f64], out: &mut [f64]) {
        let Some(Pattern { starts, features }) = &self.pattern else {
            let lines = values[rows.start * self.columns..].chunks(self.columns.max(1));
            return vectorized!(_ => for (out, line) in out.iter_mut().zip(lines) {
                *out = Line::Dense(line).dot(vector);
            });
        };
        for (out, ends) in out.iter_mut().zip(starts[rows.start..=rows.end].windows(2)) {
            let span = ends[0] as usize..ends[1] as usize;
            *out = Line::Sparse(&features[span.clone()], &values[span]).dot(vector);
        }
    }

    /// A float64 copy of the given rows that borrows nothing.
    pub(crate) fn take(&self, rows: &[u32]) -> Result<Matrix<'static>> {
        let entries = rows.iter().map(|&row| self.span(row as usize).len()).sum();
        let mut widened = Vec::new();
        if !self.is_sparse() {
            let mut values = memory::reserved(entries)?;
            for &row in rows {
                values.extend_from_slice(self.line(row as usize, &mut widened).values());
            }
            return Ok(Matrix::from_vec(values, rows.len(), self.columns));
        }
        let mut taken = SparseRows::with_capacity(entries)?;
        for &row in rows {
            if let Line::Sparse(features, values) = self.line(row as usize, &mut widened) {
                taken.push_row(features.iter().copied().zip(values.iter().copied()));
            }
        }
        Ok(taken.into_matrix(self.columns))
    }

    pub(crate) fn from_vec(values: Vec<f64>, rows: usize, columns: usize) -> Matrix<'static> {
        assert_eq!(values.len(), rows * columns);
        Matrix { rows, columns, values: Values::Double(values.into()), pattern: None }
    }

    /// The arrays, with float64 values. A dense matrix has no starts or features.
    #[cfg(feature = "python")]
    pub(crate) fn into_arrays(self) -> SparseRows {
        let values = match self.values {
            Values::Double(values) => values.into_owned(),
            Values::Single(values) => values.iter().map(|&value| value.into()).collect(),
        };
        let pattern = self
            .pattern
            .map(|pattern| (pattern.starts.into_owned(), pattern.features.into_owned()));
        let (starts, features) = pattern.unwrap_or_default();
        SparseRows { starts, features, values }
    }

    /// The number of rows.
    pub fn rows(&self) -> usize {
        self.rows
    }

    /// The number of features.
    pub fn columns(&self) -> usize {
        self.columns
    }

    pub(crate) fn is_sparse(&self) -> bool {
        self.pattern.is_some()
    }

    /// Whether the values are float32.
    pub(crate) fn is_single(&self) -> bool {
        matches!(self.values, Values::Single(_))
    }

    /// The values stored for an average row: the cost of reading one.
    pub(crate) fn row_cost(&self) -> usize {
        self.values.len() / self.rows.max(1) + 1
    }

    /// All values, row by row, if the matrix is dense and in float64.
    pub(crate) fn dense_values(&self) -> Option<&[f64]> {
        match (&self.values, &self.pattern) {
            (Values::Double(values), None) => Some(values),
            _ => None,
        }
    }

    /// One row. Float32 values are widened into `widened`.
    #[inline(always)]
    pub(crate) fn line<'b>(&'b self, row: usize, widened: &'b mut Vec<f64>) -> Line<'b> {
        let span = self.span(row);
        let values = match &self.values {
            Values::Double(values) => &values[span.clone()],
            Values::Single(values) => {
                widened.clear();
                widened.extend(values[span.clone()].iter().map(|&value| f64::from(value)));
                widened
            }
        };
        match &self.pattern {
            Some(pattern) => Line::Sparse(&pattern.features[span], values),
            None => Line::Dense(values),
        }
    }

    /// The places of a row's values.
    #[inline(always)]
    fn span(&self, row: usize) -> Range<usize> {
        match &self.pattern {
            Some(Pattern { starts, .. }) => starts[row] as usize..starts[row + 1] as usize,
            None => row * self.columns..(row + 1) * self.columns,
        }
    }

    /// Ranges of rows with about equal work.
    fn even_ranges(&self) -> impl Iterator<Item = Range<usize>> {
        let entries = (self.values.len() / 64).clamp(TASK_ENTRIES.start, TASK_ENTRIES.end);
        ranges(self.rows, entries.div_ceil(self.row_cost() + 16))
    }

    /// The result of `task` on each of a series of row ranges that depends on the shape alone, so
    /// that sums over them have the same bits for the dense and the sparse form of a matrix.
    pub(crate) fn map_ranges<R: Send>(
        &self,
        context: &Context,
        task: impl Fn(Range<usize>) -> Result<R> + Sync,
    ) -> Result<Vec<R>> {
        let height = (TASK_ENTRIES.start / (self.columns + 16)).max(self.rows / 64);
        context.map(ranges(self.rows, height.clamp(1, TASK_ROWS)), 4 * self.values.len(), task)
    }

    /// Fails if any value is NaN or infinite.
    pub(crate) fn check_finite(&self, context: &Context) -> Result<()> {
        context.for_each(self.even_ranges(), 4 * self.values.len(), |mut rows| {
            let mut widened = Vec::new();
            rows.try_for_each(|row| self.line(row, &mut widened).check_finite())
        })
    }

    /// Feeds the matrix, as it is stored, to a hash.
    pub(crate) fn hash(&self, context: &Context, hash: &mut Xxh3) -> Result<()> {
        let values = match &self.values {
            Values::Double(values) => bytemuck::cast_slice(values),
            Values::Single(values) => bytemuck::cast_slice(values),
        };
        let pattern = self.pattern.iter().flat_map(|Pattern { starts, features }| {
            [bytemuck::cast_slice(starts), bytemuck::cast_slice(features)]
        });
        hash.update(&self.columns.to_le_bytes());
        for bytes in pattern.chain([values]).flat_map(|bytes: &[u8]| bytes.chunks(1 << 24)) {
            context.check_interrupt()?;
            hash.update(bytes);
        }
        Ok(())
    }
}

/// 0..count, cut into ranges of `length`.
pub fn ranges(count: usize, length: usize) -> impl Iterator<Item = Range<usize>> + Clone {
    (0..count).step_by(length).map(move |start| start..count.min(start + length))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_broken_sparse_matrix_is_refused() {
        assert!(Matrix::sparse(&[0, 2], &[1, 0], &[1.0, 2.0], 2).is_ok());
        assert!(Matrix::sparse(&[0, 2], &[2, 0], &[1.0, 2.0], 2).is_err());
        assert!(Matrix::sparse(&[0, 3], &[0, 1], &[1.0, 2.0], 2).is_err());
        assert!(Matrix::sparse(&[0, 2, 1], &[0, 1], &[1.0, 2.0], 2).is_err());
        assert!(Matrix::sparse::<f64>(&[], &[], &[], 2).is_err());
    }

    #[test]
    fn unsorted_entries_are_sorted_and_duplicates_summed() -> Result<()> {
        let untidy = Matrix::sparse(&[0, 3], &[2, 0, 2], &[1.0f32, 5.0, 2.0], 3)?;
        assert_eq!(untidy, Matrix::sparse(&[0, 2], &[0, 2], &[5.0, 3.0], 3)?);
        Ok(())
    }
}
