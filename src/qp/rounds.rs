//! The rounds of the outer loop, in one precision: choose a block, solve it, update, shrink.

use super::block::{Block, Ending};
use super::iterate::{Extremes, Iterate};
use super::meter::Meter;
use super::pace::{Pace, Round};
use super::shrinking::Rota;
use super::working_set::{self, Quest, Survey};
use super::{Method, Settings, Status, neighbourhood};
use crate::Result;
use crate::data::{gather, indices};
use crate::kernel::{ColumnCache, Precision};
use crate::memory::Buffer;
use crate::simd::slices::ExactSum;
use crate::simd::{MOST_LANES, Real};

/// The second polishing starts from fresh scores, and so removes the first one's rounding.
const POLISHINGS: usize = 2;
/// A look for settled rows is worth its pass once the updates have taken so many columns.
const SHRINK_COLUMNS: usize = 128;
/// Error bounds of the tile overstate the real errors by about this factor.
const PESSIMISM: f64 = 1000.0;
/// The factor assumed where a round costs more than a certificate, which then had better be early.
const HARD_PESSIMISM: f64 = 100.0;
/// The factor for the bounds that count only float64's floor.
const FLOOR_PESSIMISM: f64 = 32.0;
/// A gap that grows by this factor in an open box has no end.
const RUNAWAY: f64 = 1e15;

/// Why the rounds stopped.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Pause {
    /// The active rows meet the target.
    Reached,
    /// The gap is down to the scores' rounding errors.
    Noisy,
    /// The gap has stopped falling.
    Stuck,
    /// The objective seems to fall without end.
    Ray,
    Limit(Status),
}

pub struct Descent<'a, 'b, 'c> {
    pub iterate: Iterate<'b>,
    pub rota: Rota,
    pub meter: Meter<'c>,
    pub pace: Pace,
    pub precision: Precision,
    pub settings: &'b Settings,
    pub cache: &'b mut ColumnCache<'a>,
    pub matrix: &'b mut Buffer<u64>,
    /// Whether all variables form one block.
    pub whole: bool,
    /// The last block's variables, newest first.
    pub block: Vec<u32>,
    pub round: u32,
    /// The active rows' gap as last seen, and as first seen.
    pub gap: f64,
    pub first_gap: Option<f64>,
}

impl Descent<'_, '_, '_> {
    /// Runs rounds until the active rows' gap is at most `target`, or there is a reason to pause.
    pub fn descend(&mut self, target: f64) -> Result<Pause> {
        match self.precision {
            Precision::Single => self.rounds::<f32>(target),
            _ => self.rounds::<f64>(target),
        }
    }

    fn rounds<T: Real>(&mut self, target: f64) -> Result<Pause> {
        let (context, count) = (self.meter.context, self.iterate.beta.len());
        let patience = if self.whole { 3 } else { 50 + 8 * count / self.pace.next(count).1 };
        let mut marks = vec![false; count];
        let (mut best_gap, mut fruitless, mut changed) = (f64::INFINITY, 0, usize::MAX);
        let mut polishings = if self.whole && self.settings.polish { POLISHINGS } else { 0 };
        loop {
            self.meter.look_up()?;
            self.round += 1;
            let (size, fresh) = self.pace.next(self.rota.active.len());
            let take = |quest| Survey::take(context, &self.iterate, &self.rota.active, quest);
            let levels = match working_set::levels(&self.iterate, &self.block) {
                _ if self.whole => Vec::new(),
                Some(levels) => levels,
                None => {
                    take(Quest::default())?.extremes.iter().map(|group| group.middle()).collect()
                }
            };
            let survey = take(Quest { levels: &levels, count: fresh, round: self.round })?;
            let gap = survey.gap();
            self.gap = gap;
            self.meter.observe(gap);
            context.report(|progress| progress.violation = gap);
            fruitless = if gap < 0.99 * best_gap { 0 } else { fruitless + 1 };
            best_gap = best_gap.min(gap);
            if gap <= target && polishings == 0 {
                return Ok(Pause::Reached);
            }
            if let Some(pause) = self.obstacle(&survey, fruitless > patience) {
                return Ok(pause);
            }
            if self.whole {
                self.block = indices(count);
            } else {
                let others = self.companions(&survey, &levels, size.saturating_sub(fresh))?;
                self.block = survey.block(&others, &mut marks, size);
                if self.settings.shrinking && changed >= SHRINK_COLUMNS && !self.cache.is_paying() {
                    self.rota.shrink(&self.iterate, &survey.extremes, &self.block);
                    changed = 0;
                }
            }
            let tolerance = match self.whole {
                true => target.max(f64::EPSILON * gap),
                false => (0.5 * target).max(self.pace.share() * gap),
            };
            let steps = self.meter.steps;
            match self.improve_block::<T>(&survey.extremes, tolerance, polishings > 0)? {
                None => return Ok(Pause::Ray),
                Some(0) if gap > target && self.meter.limit().is_none() => return Ok(Pause::Stuck),
                Some(moved) => {
                    self.pace.record(Round {
                        variables: self.block.len(),
                        moved,
                        steps: self.meter.steps - steps,
                        gap,
                        needed_newton: self.meter.needed_newton,
                        free: self.iterate.free,
                        active_rows: self.rota.active.len(),
                    });
                    changed = changed.saturating_add(moved + 16);
                }
            }
            polishings = polishings.saturating_sub(1);
        }
    }

    /// The variables that join the violators in the next block: `room` neighbours of the worst, or
    /// else the last block's free variables.
    fn companions(&self, survey: &Survey, levels: &[f64], room: usize) -> Result<Vec<u32>> {
        if !self.pace.wants_neighbours() {
            let is_free = |&v: &u32| self.iterate.freedom[v as usize].is_free();
            return Ok(self.block.iter().copied().filter(is_free).collect());
        }
        neighbourhood::nearest(
            self.meter.context,
            (self.cache.gram(), self.cache.members(), self.precision),
            (&self.iterate, &self.rota.active, levels),
            survey.worst(self.round as usize),
            room,
        )
    }

    fn obstacle(&mut self, survey: &Survey, out_of_patience: bool) -> Option<Pause> {
        let gap = survey.gap();
        let first_gap = *self.first_gap.get_or_insert(gap);
        let tight = self.precision == Precision::Exact || self.cache.gram().features().is_some();
        let noise = survey.error
            / match (tight, self.pace.is_hard()) {
                (true, _) => FLOOR_PESSIMISM,
                (false, true) => HARD_PESSIMISM,
                (false, false) => PESSIMISM,
            };
        if gap > RUNAWAY * first_gap.max(1.0) && self.iterate.problem.has_open_box() {
            Some(Pause::Ray)
        } else if let Some(status) = self.meter.limit() {
            Some(Pause::Limit(status))
        } else if gap > 0.0 && gap < noise && noise.is_finite() {
            Some(Pause::Noisy)
        } else {
            out_of_patience.then_some(Pause::Stuck)
        }
    }

    /// Solves the block and updates the active rows. Returns how many rows changed; none on a ray.
    fn improve_block<T: Real>(
        &mut self,
        extremes: &[Extremes],
        tolerance: f64,
        polish: bool,
    ) -> Result<Option<usize>> {
        let Self { iterate, cache, meter, rota, .. } = self;
        let (context, problem) = (meter.context, iterate.problem);
        let mut variables = self.block.clone();
        variables.sort_unstable_by_key(|&v| (iterate.freedom[v as usize].group(), v));
        let rows: Vec<u32> = variables.iter().map(|&v| problem.row(v as usize) as u32).collect();
        cache.cover::<T>(&rota.active, self.precision);
        // A linear kernel updates through w, and needs no second copy of the block.
        let whole = self.whole || cache.gram().suits_whole_matrix(iterate.beta.len());
        if whole && cache.gram().features().is_none() {
            cache.complete::<T>(context)?;
        }

        // An odd number of vectors to a row keeps the rows from evicting one another.
        let (len, stride) = (rows.len(), (rows.len().div_ceil(MOST_LANES) | 1) * MOST_LANES);
        let matrix = self.matrix.reuse::<T>(len * stride)?;
        cache.block(context, &rows, (matrix, stride))?;
        let parts = gather(&problem.variables, &variables);
        for (index, (row, part)) in matrix.chunks_mut(stride).zip(&parts).enumerate() {
            row[index] += T::from_f64(part.ridge);
            row[len..].fill(T::default());
        }
        let start = gather(&iterate.beta, &variables);
        let end_of = |group: usize| parts.partition_point(|part| usize::from(part.group) < group);
        let centred = |(&v, part): (&u32, &super::Variable)| {
            iterate.score(v as usize) - extremes[usize::from(part.group)].middle()
        };
        let mut block = Block {
            matrix,
            stride,
            beta: start.clone(),
            scores: variables.iter().zip(&parts).map(centred).collect(),
            lower: parts.iter().map(|part| part.lower).collect(),
            upper: parts.iter().map(|part| part.upper).collect(),
            groups: (0..extremes.len()).map(|group| end_of(group)..end_of(group + 1)).collect(),
        };

        let mut ending = block.solve(self.settings.method, tolerance, meter)?;
        if polish && ending == Ending::Done {
            ending = block.polish(meter)?;
        }
        if ending == Ending::Ray || !block.beta.iter().all(|beta| beta.is_finite()) {
            return Ok(None);
        }
        if !matches!(self.settings.method, Method::PlainGradient { .. }) {
            tidy(&mut block, &start);
        }

        let mut changes = Vec::new();
        for ((&v, &row), (&new, old)) in
            variables.iter().zip(&rows).zip(block.beta.iter().zip(start))
        {
            if new != old {
                iterate.set(v as usize, new);
                changes.push((row, new - old));
            }
        }
        changes.sort_by_key(|change| change.0);
        let by_row = changes.chunk_by(|a, b| a.0 == b.0);
        let (columns, weights): (Vec<u32>, Vec<f64>) =
            by_row.map(|same| (same[0].0, same.iter().map(|change| change.1).sum::<f64>())).unzip();
        cache.admit::<T>(context, &columns, |row| iterate.has_free(row))?;
        iterate.add(&rota.active, cache.product::<T>(context, (&rota.active, &columns), &weights)?);
        Ok(Some(columns.len()))
    }
}

/// Removes what rounding left: values a hair from a bound, and the drift of each group's sum.
fn tidy<T: Real>(block: &mut Block<T>, start: &[f64]) {
    let largest = block.beta.iter().chain(start).fold(0.0f64, |most, beta| most.max(beta.abs()));
    for (beta, (&lower, &upper)) in block.beta.iter_mut().zip(block.lower.iter().zip(&block.upper))
    {
        let hair = 4.0 * f64::EPSILON * largest.min(upper - lower);
        *beta =
            [lower, upper].into_iter().find(|bound| (*beta - bound).abs() <= hair).unwrap_or(*beta);
    }
    for group in block.groups.clone() {
        let drift = ExactSum::of(group.clone().flat_map(|i| [block.beta[i], -start[i]]));
        let moved = group.filter(|&i| block.beta[i] != start[i]);
        let roomiest = moved.max_by(|&i, &j| block.room(i).total_cmp(&block.room(j)));
        if let Some(index) = roomiest.filter(|&i| block.room(i) > 2.0 * drift.abs()) {
            block.beta[index] -= drift;
        }
    }
}
