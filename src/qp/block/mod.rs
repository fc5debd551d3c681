//! The program restricted to a few variables, whose matrix H = K + D is held whole.

use std::ops::Range;

use fearless_simd::prelude::*;

use super::meter::Meter;
use super::projection::clip;
use super::{Method, active_set, projected_gradient, smo};
use crate::Result;
use crate::runtime::Context;
use crate::simd::{Real, Vector, constant, load_padded, vectorized};

/// How many times the active-set method's cost a solver that the user named may spend first.
const CHOSEN_PATIENCE: f64 = 20.0;
/// Columns in one task of a product.
const TASK_COLUMNS: usize = 512;
/// The gap to which a block is polished, relative to the size of its scores' terms.
const POLISHED: f64 = 1e-14;

/// How a block solver ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Ending {
    /// The gap is within the tolerance, or a limit of the whole solve was reached.
    Done,
    /// The solver is getting nowhere at a fair price.
    Tired,
    /// The objective falls without end along a feasible ray.
    Ray,
}

pub struct Block<'a, T> {
    /// H by rows, `stride` apart. The stride is a multiple of every vector's length.
    pub matrix: &'a [T],
    pub stride: usize,
    pub beta: Vec<f64>,
    /// The negative gradient, less any constant for each group.
    pub scores: Vec<f64>,
    pub lower: Vec<f64>,
    pub upper: Vec<f64>,
    pub groups: Vec<Range<usize>>,
}

impl<'a, T: Real> Block<'a, T> {
    /// Lowers the gap to `tolerance` with the given method, and with the active-set method
    /// once that would have been cheaper.
    pub fn solve(&mut self, method: Method, tolerance: f64, meter: &mut Meter) -> Result<Ending> {
        let patience =
            if method == Method::Auto || meter.needed_newton { 1.0 } else { CHOSEN_PATIENCE };
        let ending = match method {
            Method::Auto | Method::Smo => smo::solve(self, tolerance, patience, meter)?,
            Method::ProjectedGradient => {
                projected_gradient::accelerated(self, tolerance, patience, meter)?
            }
            Method::PlainGradient { lipschitz } => {
                return projected_gradient::plain(self, tolerance, lipschitz, meter);
            }
        };
        if ending != Ending::Tired {
            return Ok(ending);
        }
        meter.needed_newton = true;
        active_set::solve(self, tolerance, meter)
    }

    /// Takes a solved block to the exact optimum of its face.
    pub fn polish(&mut self, meter: &mut Meter) -> Result<Ending> {
        let terms: f64 = (0..self.len()).map(|i| (self.beta[i] * self.entry(i, i)).abs()).sum();
        active_set::solve(self, POLISHED * terms, meter)
    }

    #[inline(always)]
    pub fn len(&self) -> usize {
        self.beta.len()
    }

    /// A row of H, with its padding.
    #[inline(always)]
    pub fn row(&self, index: usize) -> &'a [T] {
        &self.matrix[index * self.stride..][..self.stride]
    }

    #[inline(always)]
    pub fn entry(&self, i: usize, j: usize) -> f64 {
        self.matrix[i * self.stride + j].to_f64()
    }

    /// The distance of a variable from its nearer bound.
    #[inline(always)]
    pub fn room(&self, index: usize) -> f64 {
        (self.upper[index] - self.beta[index]).min(self.beta[index] - self.lower[index])
    }

    pub fn free_count(&self) -> usize {
        (0..self.len()).filter(|&index| self.room(index) > 0.0).count()
    }

    pub fn gap(&self) -> f64 {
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
    pub fn room_along(&self, moves: &[(usize, f64)]) -> (f64, Option<usize>) {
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
    pub fn bound_toward(&self, index: usize, direction: f64) -> f64 {
        [self.lower[index], self.upper[index]][usize::from(direction > 0.0)]
    }

    /// Moves β along d by `length`, or as far as the box allows. Returns the length taken, and the
    /// variable that met its bound. The caller owes the scores the change.
    pub fn advance(&mut self, moves: &[(usize, f64)], length: f64) -> (f64, Option<usize>) {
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
    pub fn multiply(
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
