//! The dual variables as a continuous function of their scores.
//!
//! For a hinge, β jumps from one bound to the other as its score s passes zero. A proximal term
//! (β − β₀)²/2σ around a centre β₀ spreads that jump over a `width` of scores, with
//! σ = (upper − lower)/width:
//!
//! ```text
//! β(s) = clip(offset + gain·s),   gain = 1/(D + 1/σ),   offset = gain·β₀/σ
//! ```
//!
//! Here s leaves out the term Dβ. A squared loss has an open box, so 1/σ = 0 and nothing changes,
//! unless the stage is careful.
//! In a coupled row, a level of the row's own is first taken from the scores to keep Σβ = 0.

use std::ops::Range;

use super::Program;
use super::stages::Stage;
use crate::Result;
use crate::data::{Nonzeros, ranges};
use crate::qp::Variable;
use crate::qp::root::{self, Sample};
use crate::runtime::Context;
use crate::simd::slices::{clip, dot};
use crate::simd::vectorized;

/// Variables in one task, roughly.
const TASK_VARIABLES: usize = 1024;

pub struct Smoothing<'a> {
    program: &'a Program<'a>,
    pub stage: Stage,
    pub gain: Vec<f64>,
    offset: Vec<f64>,
    // The bounds again, side by side, so that loops over them vectorise.
    lower: Vec<f64>,
    upper: Vec<f64>,
}

/// What a new β differs in from the last, and which of its variables are not clipped.
#[derive(Default)]
pub struct Response {
    pub changes: Nonzeros,
    pub free: Vec<u32>,
}

impl<'a> Smoothing<'a> {
    pub fn new(context: &Context, program: &'a Program, stage: Stage) -> Result<Self> {
        let (len, variables) = (program.variables.len(), program.variables.iter());
        let lower = context.collect(len, variables.clone().map(|v| v.lower))?;
        let upper = context.collect(len, variables.map(|v| v.upper))?;
        let (gain, offset) = (Vec::new(), Vec::new());
        let mut smoothing = Self { program, stage: Stage::bold(0.0), gain, offset, lower, upper };
        smoothing.begin(stage);
        context.check_interrupt_only()?;
        Ok(smoothing)
    }

    pub fn begin(&mut self, stage: Stage) {
        let terms = self.program.variables.iter().zip(stage.centres()).map(|(variable, centre)| {
            let stiffness = stage.stiffness(variable);
            let gain = 1.0 / (variable.ridge + stiffness);
            (gain, if gain > 0.0 { gain * stiffness * centre } else { 0.0 })
        });
        (self.gain, self.offset) = terms.unzip();
        self.stage = stage;
    }

    /// A bound on the scores of the variables that `beta` leaves free: |β − β₀|/σ at most.
    pub fn violation(&self, beta: &[f64]) -> f64 {
        let parts = self.program.variables.iter().zip(beta.iter().zip(self.stage.centres()));
        let each = parts.map(|(v, (beta, centre))| (beta - centre).abs() * self.stage.stiffness(v));
        each.fold(0.0, f64::max)
    }

    pub fn largest_gain(&self) -> f64 {
        crate::simd::slices::maximum(&self.gain)
    }

    fn tasks(&self) -> impl Iterator<Item = Range<usize>> {
        ranges(self.gain.len(), TASK_VARIABLES.next_multiple_of(self.program.per_row))
    }

    fn work(&self) -> usize {
        self.gain.len() * if self.program.coupled { 512 } else { 32 }
    }

    /// Sets `beta` to its response to the scores.
    pub fn respond(&self, context: &Context, scores: &[f64], beta: &mut [f64]) -> Result<Response> {
        let length = self.tasks().next().map_or(1, |span| span.len());
        let parts = context.map(
            self.tasks().zip(beta.chunks_mut(length)),
            self.work(),
            |(span, beta)| {
                let (scores, mut response) = (&scores[span.clone()], Response::default());
                let unclipped = vectorized!(_ => self.unclipped(span.clone(), scores, scores, 0.0));
                for ((v, beta), value) in span.zip(beta).zip(unclipped) {
                    let new = clip(value, self.lower[v], self.upper[v]);
                    response.record(v, beta, new, new == value && self.gain[v] > 0.0);
                }
                Ok(response)
            },
        )?;
        let mut response = Response::default();
        for Response { changes, free } in parts {
            context.check_interrupt_only()?;
            response.changes.indices.extend(changes.indices);
            response.changes.values.extend(changes.values);
            response.free.extend(free);
        }
        Ok(response)
    }

    /// The response if the free variables of `beta`, which are among the `candidates`, stayed free,
    /// and no others moved. A Newton step from it follows the path of minima as the width narrows.
    pub fn respond_on_face(
        &self,
        scores: &[f64],
        candidates: &[u32],
        beta: &mut [f64],
    ) -> Response {
        let (mut free, mut response) = (candidates.to_vec(), Response::default());
        free.retain(|&v| self.program.variables[v as usize].is_free(beta[v as usize]));
        for free in free.chunk_by(|a, b| self.program.row(*a) == self.program.row(*b)) {
            let mean = || free.iter().map(|&v| scores[v as usize]).sum::<f64>() / free.len() as f64;
            let level = if self.program.coupled { mean() } else { 0.0 };
            for v in free.iter().map(|&v| v as usize) {
                response.record(
                    v,
                    &mut beta[v],
                    self.offset[v] + self.gain[v] * (scores[v] - level),
                    true,
                );
            }
        }
        response
    }

    /// With scores s − t·f, the sum Σ β·f, and the rate at which it falls as t grows.
    pub fn along(
        &self,
        context: &Context,
        scores: &[f64],
        falls: &[f64],
        t: f64,
    ) -> Result<(f64, f64)> {
        let parts = context.map(self.tasks(), self.work(), |span| {
            let (scores, falls) = (&scores[span.clone()], &falls[span.clone()]);
            Ok(vectorized!(_ => self.sum_along(span.clone(), self.unclipped(span, scores, falls, t), falls)))
        })?;
        Ok(parts.into_iter().fold((0.0, 0.0), |sum, part| (sum.0 + part.0, sum.1 + part.1)))
    }

    #[inline(always)]
    fn sum_along(&self, span: Range<usize>, mut values: Vec<f64>, falls: &[f64]) -> (f64, f64) {
        let [lower, upper, gain] =
            [&self.lower, &self.upper, &self.gain].map(|all| &all[span.clone()]);
        // Each variable's β, and its gain times its fall if it is free.
        let mut speeds = vec![0.0; span.len()];
        let inputs = lower.iter().zip(upper).zip(gain.iter().zip(falls));
        for ((beta, speed), ((&lower, &upper), (gain, fall))) in
            values.iter_mut().zip(&mut speeds).zip(inputs)
        {
            let clipped = clip(*beta, lower, upper);
            (*beta, *speed) = (clipped, if clipped == *beta { gain * fall } else { 0.0 });
        }
        let (sum, mut rate) = (dot(&values, falls), dot(&speeds, falls));
        // A coupled row's level follows the mean fall of its free variables, which slows them.
        for row in ranges(if self.program.coupled { span.len() } else { 0 }, self.program.per_row) {
            let free = row.clone().filter(|&i| lower[i] < values[i] && values[i] < upper[i]);
            let (gains, speed) =
                free.fold((0.0, 0.0), |sums, i| (sums.0 + gain[i], sums.1 + speeds[i]));
            rate -= speed * speed / f64::max(gains, f64::MIN_POSITIVE);
        }
        (sum, rate)
    }

    /// β before it is clipped, for the scores s − t·f of whole rows.
    #[inline(always)]
    fn unclipped(&self, span: Range<usize>, scores: &[f64], falls: &[f64], t: f64) -> Vec<f64> {
        let (mut values, gain) = (self.offset[span.clone()].to_vec(), &self.gain[span.clone()]);
        for ((value, gain), (score, fall)) in
            values.iter_mut().zip(gain).zip(scores.iter().zip(falls))
        {
            *value += gain * (score - t * fall);
        }
        if self.program.coupled {
            let variables = self.program.variables[span].chunks(self.program.per_row);
            for (values, variables) in values.chunks_mut(self.program.per_row).zip(variables) {
                let level = row_level(values.iter().copied().zip(variables), 0.0);
                values.iter_mut().for_each(|value| *value -= level);
            }
        }
        values
    }
}

impl Response {
    /// Gives variable `v`, whose value is `beta`, a `new` one.
    #[inline(always)]
    fn record(&mut self, v: usize, beta: &mut f64, new: f64, is_free: bool) {
        if new != *beta {
            self.changes.indices.push(v as u32);
            self.changes.values.push(new - std::mem::replace(beta, new));
        }
        if is_free {
            self.free.push(v as u32);
        }
    }
}

/// The λ for which Σ clip(value − λ) over a row's variables is `total`.
pub fn row_level<'a>(row: impl Iterator<Item = (f64, &'a Variable)> + Clone, total: f64) -> f64 {
    let sample = |level: f64| {
        let mut sample = Sample { value: -total, ..Sample::default() };
        for (value, variable) in row.clone() {
            let clipped = clip(value - level, variable.lower, variable.upper);
            sample.value += clipped;
            sample.fall += f64::from(clipped == value - level);
            sample.tolerance += f64::EPSILON * clipped.abs();
        }
        Ok(sample)
    };
    // One variable, the row's own class, is positive, and the least value is the first to go
    // negative. Between those two the sum is on the root's piece if no other variable is free.
    let (mut own, mut least) = (0.0, f64::INFINITY);
    for (value, variable) in row.clone() {
        (own, least) = if variable.upper > 0.0 { (value, least) } else { (own, least.min(value)) };
    }
    let guess = if least.is_finite() { 0.5 * (own + least) } else { own };
    root::find(guess, row.clone().count() as f64, sample).map_or(guess, |(level, _)| level)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::testing::noise;

    #[test]
    fn a_coupled_row_sums_to_its_total_at_its_level() {
        for seed in 0..50 {
            let variable = |class| Variable::reaching(if class == 0 { 0.7 } else { -0.7 }, 0.0);
            let (values, variables) = (noise(6, seed), Vec::from_iter((0..6).map(variable)));
            let row = values.iter().copied().zip(&variables);
            let level = row_level(row.clone(), 0.0);
            assert!(row.map(|(x, v)| clip(x - level, v.lower, v.upper)).sum::<f64>().abs() < 1e-14);
        }
    }
}
