//! The bounds of a [Newton step](super::newton), met by coordinate descent on their multipliers.
//!
//! With M the inverse of the matrix on the steps that keep the sums, the step is d = M(s − λ). A
//! multiplier λᵢ is positive only if dᵢ is at its upper bound, and negative only at its lower.
//!
//! A kernel matrix couples every row to many, but its inverse couples few: the variables between
//! two rows screen one from the other. So descent on λ takes some tens of sweeps where descent on β
//! takes many thousands. Only the *watched* variables, which have been seen on or past a bound,
//! need their entries of M.

use crate::Result;
use crate::dense::{Cholesky, Panel};
use crate::memory::Buffer;
use crate::runtime::Context;
use crate::simd::slices::{add_scaled, clip, dot};
use crate::simd::vectorized;

/// Watched variables in one panel, and so in one task.
const PANEL_WIDTH: usize = 64;
/// One variable in so many may join the watched at a time. The worst ones' multipliers often bring
/// the others back into the box.
const JOINING_ONE_IN: usize = 16;
/// While variables are joining, a descent only lowers the worst violation by this factor.
const ROUGH_FALL: f64 = 0.01;
const MOST_DESCENTS: usize = 24;
/// The updates in one descent, for each watched variable.
const MOST_UPDATES: usize = 100;
/// A sweep passes over the multipliers that would gain under this share of the last sweep's best.
const SKIPPED_GAIN: f64 = 0.01;
/// Each multiplier moves this many times as far as its own optimum, which halves the sweeps.
const OVER_RELAXATION: f64 = 1.5;

/// M = A⁻¹ − Σ uuᵀ, where the vectors u take out the moves that would change a group's sum.
pub struct Inverse {
    factor: Cholesky,
    corrections: Vec<Vec<f64>>,
}

impl Inverse {
    /// From the factor of A, and each variable's group.
    pub fn new(context: &Context, factor: Cholesky, groups: &[usize]) -> Result<Self> {
        let mut inverse = Self { factor, corrections: Vec::new() };
        for group in (0..crate::qp::MOST_GROUPS).filter(|group| groups.contains(group)) {
            // With e marking the group and M as it stands, u = Me/√(eᵀMe).
            let marks: Vec<f64> = groups.iter().map(|&own| f64::from(own == group)).collect();
            let moves = inverse.apply(context, marks.clone())?;
            let length = dot(&moves, &marks).sqrt();
            inverse.corrections.push(moves.into_iter().map(|entry| entry / length).collect());
        }
        Ok(inverse)
    }

    fn apply(&self, context: &Context, mut vector: Vec<f64>) -> Result<Vec<f64>> {
        let parts: Vec<f64> = self.corrections.iter().map(|u| dot(u, &vector)).collect();
        self.factor.solve(context, &mut vector)?;
        self.corrections.iter().zip(parts).for_each(|(u, part)| add_scaled(&mut vector, -part, u));
        Ok(vector)
    }
}

pub struct Multipliers {
    inverse: Inverse,
    /// λ, for every variable.
    values: Vec<f64>,
    watched: Vec<usize>,
    panels: Vec<Panel>,
    /// M over the watched variables, by rows that are `capacity` apart.
    matrix: Buffer<f64>,
    capacity: usize,
}

impl Multipliers {
    pub fn new(inverse: Inverse, most_watched: usize) -> Self {
        let (size, matrix) = (inverse.factor.size(), Buffer::default());
        let (values, capacity) = (vec![0.0; size], most_watched.min(size));
        Self { inverse, values, watched: Vec::new(), panels: Vec::new(), matrix, capacity }
    }

    pub fn values(&self) -> &[f64] {
        &self.values
    }

    /// The step for these scores, within `accuracy` of these bounds if the descent allows. None if
    /// it is not finite.
    pub fn step(
        &mut self,
        context: &Context,
        scores: &[f64],
        [lower, upper]: [&[f64]; 2],
        accuracy: f64,
    ) -> Result<Option<Vec<f64>>> {
        let all = 0..scores.len();
        if self.watched.is_empty() {
            self.watch(
                context,
                all.clone().filter(|&i| lower[i] == 0.0 || upper[i] == 0.0).collect(),
            )?;
            // A variable that its score presses onto its bound is likely to stay there.
            for &i in &self.watched {
                let is_pressed = if scores[i] > 0.0 { upper[i] == 0.0 } else { lower[i] == 0.0 };
                self.values[i] = if is_pressed { scores[i] } else { 0.0 };
            }
        }
        let (mut descents, mut has_settled) = (0, true);
        loop {
            let rest = scores.iter().zip(&self.values).map(|(score, value)| score - value);
            let step = self.inverse.apply(context, rest.collect())?;
            let violation = |i: usize| match self.values[i] {
                0.0 => (step[i] - clip(step[i], lower[i], upper[i])).abs(),
                value => (step[i] - if value > 0.0 { upper[i] } else { lower[i] }).abs(),
            };
            let violations: Vec<f64> = all.clone().map(violation).collect();
            let mut joining: Vec<usize> =
                all.clone().filter(|&i| violations[i] > accuracy).collect();
            if !step.iter().all(|change| change.is_finite()) {
                return Ok(None);
            } else if joining.is_empty() || descents == MOST_DESCENTS || !has_settled {
                return Ok(Some(step));
            }
            joining.sort_by(|&i, &j| violations[j].total_cmp(&violations[i]));
            let rough = ROUGH_FALL * violations[joining[0]];
            joining.retain(|i| !self.watched.contains(i));
            joining.truncate((scores.len() / JOINING_ONE_IN).max(PANEL_WIDTH));
            let aim = if descents == 0 || !joining.is_empty() { rough } else { 0.0 };
            // The first step shows the multipliers' errors, and not yet what leaves the box.
            if descents > 0 && !self.watch(context, joining)? {
                return Ok(Some(step));
            }
            has_settled = self.descend(context, &step, [lower, upper], aim.max(0.5 * accuracy))?;
            descents += 1;
        }
    }

    /// Computes these variables' entries of M, as far as there is room. Returns whether there was.
    fn watch(&mut self, context: &Context, mut joining: Vec<usize>) -> Result<bool> {
        let (stride, old, old_panels) = (self.capacity, self.watched.len(), self.panels.len());
        let has_room = joining.is_empty() || old < stride;
        joining.truncate(stride - old);
        joining.sort_unstable();
        let (factor, size) = (&self.inverse.factor, self.values.len());
        let work = joining.len() * size * size;
        let new =
            context.map(joining.chunks(PANEL_WIDTH), work, |rows| factor.panel(context, rows))?;
        self.panels.extend(new);
        self.watched.extend(joining);

        let Self { panels, watched, inverse, matrix, .. } = self;
        let mut starts = vec![0];
        panels.iter().for_each(|panel| starts.push(starts[starts.len() - 1] + panel.width()));
        let pairs = (old_panels..panels.len()).flat_map(|a| (0..=a).map(move |b| (a, b)));
        let matrix = std::sync::Mutex::new(matrix.reuse::<f64>(stride * stride)?);
        context.for_each(pairs, work, |(a, b)| {
            let (rows, columns) = (starts[a]..starts[a + 1], starts[b]..starts[b + 1]);
            let mut tile = vec![0.0; rows.len() * columns.len()];
            panels[a].inverse_entries(&panels[b], &mut tile);
            for u in &inverse.corrections {
                let others: Vec<f64> = watched[columns.clone()].iter().map(|&j| u[j]).collect();
                let lines = tile.chunks_mut(columns.len()).zip(&watched[rows.clone()]);
                lines.for_each(|(line, &i)| add_scaled(line, -u[i], &others));
            }
            let mut matrix = crate::runtime::lock(&matrix);
            for (i, line) in rows.zip(tile.chunks(columns.len())) {
                for (j, &entry) in columns.clone().zip(line) {
                    (matrix[i * stride + j], matrix[j * stride + i]) = (entry, entry);
                }
            }
            Ok(())
        })?;
        Ok(has_room)
    }

    /// Moves the watched multipliers, given the step that they make now, until none would move its
    /// own entry by more than `aim`. Returns whether it got there.
    fn descend(
        &mut self,
        context: &Context,
        step: &[f64],
        [lower, upper]: [&[f64]; 2],
        aim: f64,
    ) -> Result<bool> {
        let Self { watched, values, .. } = self;
        let (matrix, stride) = (&self.matrix[..], self.capacity);
        let mut step: Vec<f64> = watched.iter().map(|&i| step[i]).collect();
        let diagonal: Vec<f64> = (0..watched.len()).map(|k| matrix[k * stride + k]).collect();
        let (mut least_gain, mut updates) = (f64::INFINITY, 0);
        while updates < MOST_UPDATES * watched.len().max(PANEL_WIDTH) {
            context.check_interrupt()?;
            let mut best_gain = 0.0f64;
            vectorized!(_ => for (k, &i) in watched.iter().enumerate() {
                // Without its own multiplier the entry would be `free`, and λ is what clips that.
                let slope = diagonal[k] / OVER_RELAXATION;
                let free = step[k] + slope * values[i];
                let clipped = clip(free, lower[i], upper[i]);
                let miss = (clipped - step[k]).abs();
                if miss > aim && slope > 0.0 {
                    let gain = miss * miss / slope;
                    best_gain = best_gain.max(gain);
                    if gain >= least_gain {
                        let old = std::mem::replace(&mut values[i], (free - clipped) / slope);
                        add_scaled(&mut step, old - values[i], &matrix[k * stride..]);
                        updates += 1;
                    }
                }
            });
            if best_gain == 0.0 {
                return Ok(true);
            }
            (least_gain, updates) = (SKIPPED_GAIN * best_gain, updates + 1);
        }
        Ok(false)
    }
}
