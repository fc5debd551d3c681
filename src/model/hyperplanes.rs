//! The scores of linear models: wᵀx for each hyperplane.

use std::sync::OnceLock;

use faer::linalg::matmul::matmul;
use faer::{Accum, MatMut, MatRef, Par};

use super::pair_index;
use super::voting::tournament;
use crate::data::{Line, Matrix, SparseRows};
use crate::error::require;
use crate::simd::slices::{STRANDS, dot, dot_single};
use crate::simd::{Real, vectorized};
use crate::{Result, memory};

/// Up to this many entries, sparse weights predict faster when made dense.
const DENSE_WEIGHTS: usize = 1 << 22;
/// From this many hyperplanes and rows, a matrix product beats one dot product after another.
const PRODUCT_SIDE: usize = 4;
/// From this many classes, a tournament's few pairs beat a matrix product over all.
const TOURNAMENT_CLASSES: usize = 16;

#[derive(Debug)]
#[cfg_attr(feature = "serde", derive(serde::Serialize, serde::Deserialize))]
pub struct Hyperplanes<'a> {
    weights: Matrix<'a>,
    /// Whether `weights` has a row for each feature, or for each hyperplane. If sparse, it is so.
    by_feature: bool,
    /// For tournaments: the weights in float32, and each hyperplane's norm.
    #[cfg_attr(feature = "serde", serde(skip))]
    single: OnceLock<(Vec<f32>, Vec<f64>)>,
}

impl<'a> Hyperplanes<'a> {
    /// From a float64 matrix with a row for each feature.
    pub fn by_feature(weights: Matrix<'a>) -> Self {
        Self { weights, by_feature: true, single: OnceLock::new() }
    }

    /// From a float64 matrix with a row for each hyperplane.
    pub fn by_output(weights: Matrix<'a>) -> Result<Self> {
        if !weights.is_sparse() {
            return Ok(Self { weights, by_feature: false, single: OnceLock::new() });
        }
        // Sparse weights come from sparse rows, for each of whose values all outputs are wanted.
        let (outputs, features) = (weights.rows(), weights.columns());
        let mut entries = memory::reserved(outputs * weights.row_cost())?;
        for output in 0..outputs {
            weights
                .line(output, &mut Vec::new())
                .for_each(|k, w| entries.push((k, output as u32, w)));
        }
        if outputs * features <= DENSE_WEIGHTS {
            let mut dense = memory::zeroed(outputs * features)?;
            entries
                .into_iter()
                .for_each(|(k, output, w)| dense[k as usize * outputs + output as usize] = w);
            return Ok(Self::by_feature(Matrix::from_vec(dense, features, outputs)));
        }
        entries.sort_by_key(|entry| entry.0);
        let mut transposed = SparseRows::with_capacity(entries.len())?;
        transposed
            .starts
            .try_reserve(features)
            .map_err(|_| crate::Error::OutOfMemory(8 * features))?;
        let mut entries = entries.into_iter().peekable();
        for feature in 0..features as u32 {
            let of_feature = std::iter::from_fn(|| entries.next_if(|entry| entry.0 == feature));
            transposed.push_row(of_feature.map(|(_, output, w)| (output, w)));
        }
        Ok(Self::by_feature(transposed.into_matrix(outputs)))
    }

    pub(super) fn validated(self) -> Result<Self> {
        let weights = self.weights.validated(&Default::default())?;
        let sound = !weights.is_single() && (self.by_feature || !weights.is_sparse());
        require!(sound, "the model's weights are not in a form that it could have");
        Ok(Self { weights, ..self })
    }

    pub fn outputs(&self) -> usize {
        if self.by_feature { self.weights.columns() } else { self.weights.rows() }
    }

    pub fn features(&self) -> usize {
        if self.by_feature { self.weights.rows() } else { self.weights.columns() }
    }

    /// Writes each hyperplane's wᵀx for a run of rows. They are not finite if a row is not.
    pub(super) fn sums(
        &self,
        x: &Matrix,
        rows: std::ops::Range<usize>,
        out: &mut [f64],
    ) -> Result<()> {
        let (outputs, features, mut widened) = (self.outputs(), self.features(), Vec::new());
        let dense = self.weights.dense_values();
        if let Some(weights) = dense.filter(|_| outputs == 1) {
            x.dots(rows, weights, out);
            return Ok(());
        } else if let Some(weights) =
            dense.filter(|_| !x.is_sparse() && outputs.min(rows.len()) >= PRODUCT_SIDE)
        {
            let copy;
            let values = match x.dense_values() {
                Some(values) => &values[rows.start * features..rows.end * features],
                None => {
                    copy = x.take(&Vec::from_iter(rows.clone().map(|row| row as u32)))?;
                    copy.dense_values().unwrap_or_default()
                }
            };
            let w = match self.by_feature {
                true => MatRef::from_column_major_slice(weights, outputs, features),
                false => MatRef::from_row_major_slice(weights, outputs, features),
            };
            let out = MatMut::from_column_major_slice_mut(out, outputs, rows.len());
            matmul(
                out,
                Accum::Replace,
                w,
                MatRef::from_column_major_slice(values, features, rows.len()),
                1.0,
                Par::Seq,
            );
            return Ok(());
        }
        vectorized!(_ => for (row, sums) in rows.zip(out.chunks_mut(outputs)) {
            let line = x.line(row, &mut widened);
            match dense {
                Some(weights) if !self.by_feature => {
                    for (output, sum) in sums.iter_mut().enumerate() {
                        *sum = line.dot(&weights[output * features..][..features]);
                    }
                }
                Some(weights) => {
                    sums.fill(0.0);
                    line.for_each(|k, x| Line::Dense(&weights[k as usize * outputs..][..outputs]).add_to(sums, x));
                }
                None => {
                    // A value that meets no weight must still show if it is not finite.
                    sums.fill(0.0 * line.values().iter().map(|x| 0.0 * x).sum::<f64>());
                    line.for_each(|k, x| self.weights.line(k as usize, &mut Vec::new()).add_to(sums, x));
                }
            }
        });
        Ok(())
    }

    /// Whether [`Self::winner`] is the quicker way to a class among so many.
    pub(super) fn suits_tournament(&self, classes: usize, x: &Matrix) -> bool {
        classes >= TOURNAMENT_CLASSES && !self.by_feature && !x.is_sparse()
    }

    /// The class that a dense row's pairs vote for. Each pair is scored in float32, and again in
    /// float64 if its error bound leaves its sign in doubt. None if a score is not finite.
    pub(super) fn winner(&self, classes: usize, intercepts: &[f64], row: &[f64]) -> Option<usize> {
        let (weights, features) = (self.weights.dense_values()?, row.len());
        let (single, norms) = self.single.get_or_init(|| {
            let norms = weights.chunks(features.max(1)).map(|w| dot(w, w).sqrt());
            (weights.iter().map(|&w| w as f32).collect(), norms.collect())
        });
        let rounded: Vec<f32> = row.iter().map(|&x| x as f32).collect();
        let norm = vectorized!(_ => dot(row, row)).sqrt();
        let roundoff = (features / STRANDS + 8 * STRANDS) as f64 * f32::ROUNDOFF;
        tournament(classes, |pair| {
            let index = pair_index(classes, pair);
            let span = index * features..(index + 1) * features;
            let quick = f64::from(vectorized!(_ => dot_single(&rounded, &single[span.clone()])))
                + intercepts[index];
            // The last terms cover the values that float32 flushes to zero.
            let error = roundoff * (norm + 1e-15) * (norms[index] + 1e-15);
            let sure = quick.is_finite() && quick.abs() > error;
            let score = if sure {
                quick
            } else {
                vectorized!(_ => dot(row, &weights[span])) + intercepts[index]
            };
            score.is_finite().then_some(score > 0.0)
        })
    }
}
