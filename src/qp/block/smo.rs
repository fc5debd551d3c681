//! Sequential minimal optimisation: move two variables of a group, in closed form.
//!
//! The first, i, has the top score among those that can rise. The second, j, is the one that can
//! fall with the greatest gain (sᵢ − sⱼ)²/(Hᵢᵢ + Hⱼⱼ − 2Hᵢⱼ), after Fan, Chen and Lin (2005).
//! Scores are kept in the matrix's precision and β in float64, so that the sums stay exact.

use fearless_simd::prelude::*;

use super::{Block, Ending, Tally};
use crate::Result;
use crate::memory::Buffer;
use crate::plan::cost;
use crate::simd::{Real, Vector, constant, lanes_at, load, splat, store, vectorized};

/// Steps between two checks of the clock and of the work spent.
const CHECK_STEPS: u64 = 64;
/// A gap that grows by this factor is running away.
const RUNAWAY: f64 = 1e12;

/// Runs until the gap is within `tolerance`, or the work reaches `patience` times what the
/// active-set method would take.
pub fn solve<T: Real>(
    block: &mut Block<T>,
    tolerance: f64,
    patience: f64,
    tally: &mut Tally,
) -> Result<Ending> {
    let (len, stride, groups) = (block.len(), block.stride, block.groups.len());
    // Scores in units of the gap, and curvatures in units of the diagonal, suit either precision.
    let unit = block.gap().max(tolerance).max(f64::MIN_POSITIVE);
    let height = (0..len).fold(f64::MIN_POSITIVE, |most, i| most.max(block.entry(i, i).abs()));
    let mut storage = Buffer::<T>::zeroed((2 + 2 * groups) * stride)?;
    let (scores, rest) = storage.split_at_mut(stride);
    let (diagonal, barriers) = rest.split_at_mut(stride);
    barriers.fill(T::from_f64(f64::INFINITY));
    let least_curvature = T::from_f64((T::ROUNDOFF * height).max(1e-30));
    let mut state = State { scores, diagonal, barriers, least_curvature, unit };
    for (group, members) in block.groups.iter().enumerate() {
        for index in members.clone() {
            state.scores[index] = T::from_f64(block.scores[index] / unit);
            state.diagonal[index] = T::from_f64(block.entry(index, index));
            state.set_barriers(block, group, index);
        }
    }
    let ending = vectorized!(simd => state.run(simd, block, tolerance, patience, tally));
    for (score, scaled) in block.scores.iter_mut().zip(state.scores) {
        *score = scaled.to_f64() * unit;
    }
    ending
}

/// The step t along eᵢ − eⱼ that minimises the objective without leaving the box.
fn pair_step(violation: f64, curvature: f64, room: f64) -> f64 {
    // t = (sᵢ − sⱼ)/(Hᵢᵢ + Hⱼⱼ − 2Hᵢⱼ); without curvature, descent continues to the bound.
    if curvature > 0.0 { (violation / curvature).min(room) } else { room }
}

struct State<'a, T> {
    scores: &'a mut [T],
    diagonal: &'a mut [T],
    /// For each group, a line for rising and a line for falling. An entry is zero if the variable
    /// is of that group and can move so, and otherwise infinity, which keeps it from being chosen.
    barriers: &'a mut [T],
    least_curvature: T,
    unit: f64,
}

impl<T: Real> State<'_, T> {
    #[inline(always)]
    fn run<S: Simd>(
        &mut self,
        simd: S,
        block: &mut Block<T>,
        tolerance: f64,
        patience: f64,
        tally: &mut Tally,
    ) -> Result<Ending> {
        let groups = block.groups.len();
        let step_cycles = cost::smo_step(block.stride * size_of::<T>());
        let (mut group, mut settled_groups, mut steps) = (0, 0, 0);
        let mut budget = 0.0;
        let mut top = self.move_scores(simd, block, (0, 0), T::default(), group);
        loop {
            let (i, top_score) = top;
            let (j, bottom_score) = self.partner(simd, block, i, top_score, group);
            let gap = (top_score - bottom_score).to_f64();
            tally.observe(gap * self.unit);
            let mut step = 0.0;
            if gap * self.unit > tolerance {
                if tally.is_out_of_steps() {
                    return Ok(Ending::Done);
                }
                let violation = (top_score - self.scores[j]).to_f64() * self.unit;
                let curvature = block.entry(i, i) + block.entry(j, j) - 2.0 * block.entry(i, j);
                let rooms = (block.upper[i] - block.beta[i], block.beta[j] - block.lower[j]);
                step = pair_step(violation, curvature, rooms.0.min(rooms.1));
                if step == f64::INFINITY {
                    return Ok(Ending::Ray);
                }
                if gap > RUNAWAY || violation <= 0.0 || step <= 0.0 {
                    return Ok(Ending::OverBudget);
                }
                block.beta[i] = if step == rooms.0 {
                    block.upper[i]
                } else {
                    (block.beta[i] + step).min(block.upper[i])
                };
                block.beta[j] = if step == rooms.1 {
                    block.lower[j]
                } else {
                    (block.beta[j] - step).max(block.lower[j])
                };
                self.set_barriers(block, group, i);
                self.set_barriers(block, group, j);
                tally.step(step * (violation - 0.5 * step * curvature));
                (settled_groups, steps) = (0, steps + 1);
            } else {
                settled_groups += 1;
                if settled_groups == groups {
                    return Ok(Ending::Done);
                }
            }
            // The groups take turns.
            group = if group + 1 == groups { 0 } else { group + 1 };
            top = self.move_scores(simd, block, (i, j), T::from_f64(step / self.unit), group);
            if steps % CHECK_STEPS == CHECK_STEPS - 1 {
                tally.context.check_interrupt()?;
                if steps as f64 * step_cycles > budget {
                    budget = patience * cost::active_set(block.len(), block.free_count());
                    if steps as f64 * step_cycles > budget {
                        return Ok(Ending::OverBudget);
                    }
                }
            }
        }
    }

    #[inline(always)]
    fn set_barriers(&mut self, block: &Block<T>, group: usize, index: usize) {
        let barrier = |open: bool| T::from_f64(if open { 0.0 } else { f64::INFINITY });
        self.barriers[2 * group * block.stride + index] =
            barrier(block.beta[index] < block.upper[index]);
        self.barriers[(2 * group + 1) * block.stride + index] =
            barrier(block.beta[index] > block.lower[index]);
    }

    /// Applies a step to the scores, and finds the top one in `group` among those that can rise.
    #[inline(always)]
    fn move_scores<S: Simd>(
        &mut self,
        simd: S,
        block: &Block<T>,
        (i, j): (usize, usize),
        step: T,
        group: usize,
    ) -> (usize, T) {
        let lanes = lanes_at::<T, S>(simd);
        let rows = block.row(i).chunks_exact(lanes).zip(block.row(j).chunks_exact(lanes));
        let barriers = self.barriers[2 * group * block.stride..].chunks_exact(lanes);
        let (step, mut best) = (splat(simd, step), Best::<T, S>::new(simd));
        for ((scores, barriers), (row_i, row_j)) in
            self.scores.chunks_exact_mut(lanes).zip(barriers).zip(rows)
        {
            let change = load(simd, row_j, 0) - load(simd, row_i, 0);
            let score = step.mul_add(change, load(simd, scores, 0));
            store::<T, S>(score, scores, 0);
            best.offer(score - load(simd, barriers, 0));
        }
        best.winner()
    }

    /// The best partner for i, and the bottom score in `group` among those that can fall.
    #[inline(always)]
    fn partner<S: Simd>(
        &self,
        simd: S,
        block: &Block<T>,
        i: usize,
        top: T,
        group: usize,
    ) -> (usize, T) {
        let lanes = lanes_at::<T, S>(simd);
        // Only the vectors that hold the group's variables are searched.
        let members = &block.groups[group];
        let span = members.start - members.start % lanes..members.end.next_multiple_of(lanes);
        let diagonal = self.diagonal[span.clone()].chunks_exact(lanes);
        let entries = block.row(i)[span.clone()].chunks_exact(lanes).zip(diagonal);
        let barriers =
            self.barriers[(2 * group + 1) * block.stride + span.start..].chunks_exact(lanes);
        let (own, least) = (splat(simd, self.diagonal[i]), splat(simd, self.least_curvature));
        let (top, zero) = (splat(simd, top), constant::<T, S>(simd, 0.0));
        let (mut bottom, mut best) =
            (constant::<T, S>(simd, f64::INFINITY), Best::<T, S>::new(simd));
        for ((scores, barriers), (row, diagonal)) in
            self.scores[span.clone()].chunks_exact(lanes).zip(barriers).zip(entries)
        {
            let score = load(simd, scores, 0) + load(simd, barriers, 0);
            bottom = bottom.min(score);
            let violation = (top - score).max(zero);
            let curvature = load(simd, row, 0)
                .mul_add(constant::<T, S>(simd, -2.0), own + load(simd, diagonal, 0));
            best.offer(violation * violation / curvature.max(least));
        }
        (span.start + best.winner().0, bottom.reduce_min())
    }
}

/// The greatest of a stream of vectors, and its place.
struct Best<T: Real, S: Simd> {
    values: Vector<T, S>,
    places: Vector<T, S>,
    next: Vector<T, S>,
}

impl<T: Real, S: Simd> Best<T, S> {
    #[inline(always)]
    fn new(simd: S) -> Self {
        let lanes = Vector::<T, S>::from_fn(simd, |lane| T::from_f64(lane as f64));
        Self {
            values: constant::<T, S>(simd, f64::NEG_INFINITY),
            places: constant::<T, S>(simd, 0.0),
            next: lanes,
        }
    }

    #[inline(always)]
    fn offer(&mut self, values: Vector<T, S>) {
        self.places = values.simd_gt(self.values).select(self.next, self.places);
        self.values = values.max(self.values);
        self.next += T::from_f64(Vector::<T, S>::LEN as f64);
    }

    #[inline(always)]
    fn winner(self) -> (usize, T) {
        let value = self.values.reduce_max();
        let losers = self.values.simd_lt(value);
        (losers.select(self.next, self.places).reduce_min().to_f64() as usize, value)
    }
}
