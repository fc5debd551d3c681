//! A block's matrix and variables, and the arithmetic that all its solvers share.

use std::ops::Range;

use fearless_simd::prelude::*;

use crate::Result;
use crate::qp::Variable;
use crate::runtime::Context;
use crate::simd::slices::clip;
use crate::simd::{MOST_LANES, Real, Vector, constant, load_padded, vectorized};

/// Columns in one task of a product.
const TASK_COLUMNS: usize = 512;

/// The program restricted to a few variables, whose matrix H = K + D is held whole.
///
/// A program without an equality gets one: a last, *slack* variable with no bounds and a row of
/// zeros takes up the sum. Its score is zero, and so the level is too.
pub struct Block<'a, T> {
    /// H by rows, `stride` apart. The stride is a multiple of every vector's length.
    matrix: &'a [T],
    pub(super) stride: usize,
    pub(super) beta: Vec<f64>,
    /// The negative gradient, less any constant for each group.
    pub(super) scores: Vec<f64>,
    pub(super) lower: Vec<f64>,
    pub(super) upper: Vec<f64>,
    pub(super) groups: Vec<Range<usize>>,
    pub(super) has_slack: bool,
}

/// The rows of the matrix for a block of so many variables, and the distance between two of them.
pub fn matrix_shape(variables: usize, has_equality: bool) -> (usize, usize) {
    let height = variables + usize::from(!has_equality);
    // An odd number of vectors to a row keeps the rows from evicting one another from the cache.
    (height, (height.div_ceil(MOST_LANES) | 1) * MOST_LANES)
}

impl<'a, T: Real> Block<'a, T> {
    /// A block with so many `equalities`, whose `variables` are sorted by group. `matrix` has the
    /// shape of [`matrix_shape`], and holds K at its top left.
    pub fn new(
        matrix: &'a mut [T],
        variables: &[Variable],
        mut beta: Vec<f64>,
        mut scores: Vec<f64>,
        equalities: usize,
    ) -> Self {
        let (count, has_slack) = (variables.len(), equalities == 0);
        let (len, stride) = matrix_shape(count, !has_slack);
        for (index, (row, variable)) in matrix.chunks_mut(stride).zip(variables).enumerate() {
            row[index] += T::from_f64(variable.ridge);
            row[count..].fill(T::default());
        }
        matrix[count * stride..].fill(T::default());
        let (mut lower, mut upper): (Vec<_>, Vec<_>) =
            variables.iter().map(|v| (v.lower, v.upper)).unzip();
        lower.resize(len, f64::NEG_INFINITY);
        upper.resize(len, f64::INFINITY);
        beta.resize(len, 0.0);
        scores.resize(len, 0.0);
        let start_of = |group: usize| match group < equalities.max(1) {
            true => variables.partition_point(|variable| usize::from(variable.group) < group),
            false => len,
        };
        let groups =
            (0..equalities.max(1)).map(|group| start_of(group)..start_of(group + 1)).collect();
        Self { matrix, stride, beta, scores, lower, upper, groups, has_slack }
    }

    #[inline(always)]
    pub(super) fn len(&self) -> usize {
        self.beta.len()
    }

    /// A row of H, with its padding.
    #[inline(always)]
    pub(super) fn row(&self, index: usize) -> &'a [T] {
        &self.matrix[index * self.stride..][..self.stride]
    }

    #[inline(always)]
    pub(super) fn entry(&self, i: usize, j: usize) -> f64 {
        self.matrix[i * self.stride + j].to_f64()
    }

    /// The distance of a variable from its nearer bound.
    #[inline(always)]
    pub(super) fn room(&self, index: usize) -> f64 {
        (self.upper[index] - self.beta[index]).min(self.beta[index] - self.lower[index])
    }

    pub(super) fn free_count(&self) -> usize {
        (0..self.len()).filter(|&index| self.room(index) > 0.0).count()
    }

    pub(super) fn gap(&self) -> f64 {
        let gaps = self.groups.iter().map(|group| vectorized!(simd => self.group_gap(simd, group)));
        gaps.fold(f64::NEG_INFINITY, f64::max)
    }

    #[inline(always)]
    fn group_gap<S: Simd>(&self, simd: S, group: &Range<usize>) -> f64 {
        let far = constant::<f64, S>(simd, f64::INFINITY);
        let (mut top, mut bottom) = (-far, far);
        // The padding is a variable fixed at zero.
        for at in group.clone().step_by(Vector::<f64, S>::LEN) {
            let beta = load_padded(simd, &self.beta[..group.end], at);
            let score = load_padded(simd, &self.scores[..group.end], at);
            let rises = beta.simd_lt(load_padded(simd, &self.upper[..group.end], at));
            let falls = beta.simd_gt(load_padded(simd, &self.lower[..group.end], at));
            top = top.max(rises.select(score, -far));
            bottom = bottom.min(falls.select(score, far));
        }
        top.reduce_max() - bottom.reduce_min()
    }

    /// The longest step along d that stays in the box, and the place in `moves` of what limits it.
    pub(super) fn room_along(&self, moves: &[(usize, f64)]) -> (f64, Option<usize>) {
        let (mut room, mut limit) = (f64::INFINITY, None);
        for (place, &(i, direction)) in moves.iter().enumerate() {
            let distance = (self.bound_toward(i, direction) - self.beta[i]).abs();
            if distance < room * direction.abs() {
                (room, limit) = (distance / direction.abs(), Some(place));
            }
        }
        (room, limit)
    }

    #[inline(always)]
    pub(super) fn bound_toward(&self, index: usize, direction: f64) -> f64 {
        [self.lower[index], self.upper[index]][usize::from(direction > 0.0)]
    }

    /// Moves β along d by `length`, or as far as the box allows. Returns the length taken, and the
    /// variable that met its bound. The scores are left for the caller to update.
    pub(super) fn advance(&mut self, moves: &[(usize, f64)], length: f64) -> (f64, Option<usize>) {
        let (room, limit) = self.room_along(moves);
        let (taken, limit) =
            (length.min(room), limit.filter(|_| room <= length).map(|place| moves[place]));
        for &(i, direction) in moves {
            self.beta[i] = clip(self.beta[i] + taken * direction, self.lower[i], self.upper[i]);
        }
        if let Some((i, direction)) = limit {
            self.beta[i] = self.bound_toward(i, direction);
        }
        (taken, limit.map(|(i, _)| i))
    }

    /// out = H·d, for d given by its nonzeros.
    pub(super) fn multiply(
        &self,
        context: &Context,
        moves: &[(usize, f64)],
        out: &mut [f64],
    ) -> Result<()> {
        let work = 2 * moves.len() * out.len();
        context.for_each(out.chunks_mut(TASK_COLUMNS).enumerate(), work, |(task, out)| {
            let len = out.len();
            let part = |row: usize| &self.row(row)[task * TASK_COLUMNS..][..len];
            out.fill(0.0);
            vectorized!(_ => {
                let (fours, rest) = moves.as_chunks::<4>();
                for &[(i, a), (j, b), (k, c), (l, d)] in fours {
                    let (i, j, k, l) = (part(i), part(j), part(k), part(l));
                    for at in 0..len {
                        out[at] += (a * i[at].to_f64() + b * j[at].to_f64())
                            + (c * k[at].to_f64() + d * l[at].to_f64());
                    }
                }
                for &(row, factor) in rest {
                    out.iter_mut().zip(part(row)).for_each(|(out, h)| *out += factor * h.to_f64());
                }
            });
            Ok(())
        })
    }
}
