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
//! Here s leaves out the term Dβ. A squared loss has an open box, so 1/σ = 0 and nothing changes.
//! In a coupled row, a level of the row's own is first taken from the scores to keep Σβ = 0.

use std::ops::Range;

use super::Program;
use crate::Result;
use crate::data::ranges;
use crate::qp::Variable;
use crate::qp::root::{self, Sample};
use crate::runtime::Context;
use crate::simd::slices::{clip, dot, sum_pairs};
use crate::simd::vectorized;

/// Variables in one task, roughly.
const TASK_VARIABLES: usize = 4096;

pub struct Smoothing<'a> {
    program: &'a Program<'a>,
    pub width: f64,
    pub centre: Vec<f64>,
    gain: Vec<f64>,
    offset: Vec<f64>,
    // The bounds again, side by side, so that loops over them vectorise.
    lower: Vec<f64>,
    upper: Vec<f64>,
}

/// β, and its derivative by the score: the gain of each variable that is not clipped, else zero.
pub struct Response {
    pub beta: Vec<f64>,
    pub gains: Vec<f64>,
}

impl<'a> Smoothing<'a> {
    pub fn new(program: &'a Program, centre: Vec<f64>, width: f64) -> Self {
        let (lower, upper) = program.variables.iter().map(|v| (v.lower, v.upper)).unzip();
        let mut smoothing = Self {
            program,
            width,
            centre: Vec::new(),
            gain: Vec::new(),
            offset: Vec::new(),
            lower,
            upper,
        };
        smoothing.recentre(centre, width);
        smoothing
    }

    pub fn recentre(&mut self, centre: Vec<f64>, width: f64) {
        let terms = self.program.variables.iter().zip(&centre).map(|(variable, centre)| {
            let stiffness = width / variable.width();
            let gain = 1.0 / (variable.ridge + stiffness);
            (gain, if gain > 0.0 { gain * stiffness * centre } else { 0.0 })
        });
        (self.gain, self.offset) = terms.unzip();
        (self.centre, self.width) = (centre, width);
    }

    /// A bound on the scores of the variables that `beta` leaves free: |β − β₀|/σ at most.
    pub fn violation(&self, beta: &[f64]) -> f64 {
        let parts = self.program.variables.iter().zip(beta.iter().zip(&self.centre));
        let moved =
            parts.map(|(variable, (beta, centre))| (beta - centre).abs() / variable.width());
        self.width * moved.fold(0.0, f64::max)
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

    pub fn respond(&self, context: &Context, scores: &[f64]) -> Result<Response> {
        let parts = context.map(self.tasks(), self.work(), |span| {
            Ok(vectorized!(_ => self.respond_in(span.clone(), scores[span].iter().copied())))
        })?;
        let (beta, gains): (Vec<_>, Vec<_>) =
            parts.into_iter().map(|part| (part.beta, part.gains)).unzip();
        Ok(Response { beta: beta.concat(), gains: gains.concat() })
    }

    /// The response if the variables that are free at the centre stayed so, and no others moved.
    /// A Newton step from it follows the path of minima as the width narrows.
    pub fn respond_on_face(&self, scores: &[f64]) -> Response {
        let mut response = Response { beta: self.centre.clone(), gains: vec![0.0; scores.len()] };
        for row in 0..self.program.members.len() {
            let is_free = |v: &usize| self.program.variables[*v].is_free(self.centre[*v]);
            let free = || self.program.of_row(row).filter(is_free);
            let mean = || free().map(|v| scores[v]).sum::<f64>() / free().count() as f64;
            let level = if self.program.coupled { mean() } else { 0.0 };
            for v in free() {
                response.beta[v] = self.offset[v] + self.gain[v] * (scores[v] - level);
                response.gains[v] = self.gain[v];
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
            Ok(vectorized!(_ => {
                let moved = scores.iter().zip(falls).map(|(score, fall)| score - t * fall);
                let Response { beta, gains } = self.respond_in(span, moved);
                let rate = sum_pairs(&gains, falls, |gain, fall| gain * fall * fall);
                (dot(&beta, falls), rate - self.rate_lost_to_levels(&gains, falls))
            }))
        })?;
        Ok(parts.into_iter().fold((0.0, 0.0), |sum, part| (sum.0 + part.0, sum.1 + part.1)))
    }

    /// A coupled row's level follows the mean fall of its free variables, which slows them.
    fn rate_lost_to_levels(&self, gains: &[f64], falls: &[f64]) -> f64 {
        let rows = gains.chunks(self.program.per_row).zip(falls.chunks(self.program.per_row));
        let lost = |(gains, falls): (&[f64], &[f64])| {
            dot(gains, falls).powi(2) / gains.iter().sum::<f64>().max(f64::MIN_POSITIVE)
        };
        if self.program.coupled { rows.map(lost).sum() } else { 0.0 }
    }

    #[inline(always)]
    fn respond_in(&self, span: Range<usize>, scores: impl Iterator<Item = f64>) -> Response {
        let (gain, offset) = (&self.gain[span.clone()], &self.offset[span.clone()]);
        let mut beta = vec![0.0; span.len()];
        for (beta, (score, (gain, offset))) in
            beta.iter_mut().zip(scores.zip(gain.iter().zip(offset)))
        {
            *beta = offset + gain * score;
        }
        if self.program.coupled {
            let variables = self.program.variables[span.clone()].chunks(self.program.per_row);
            for (beta, variables) in beta.chunks_mut(self.program.per_row).zip(variables) {
                let level = row_level(beta.iter().copied().zip(variables), 0.0);
                beta.iter_mut().for_each(|beta| *beta -= level);
            }
        }
        let (lower, upper, mut gains) =
            (&self.lower[span.clone()], &self.upper[span], gain.to_vec());
        for ((beta, gain), (&lower, &upper)) in
            beta.iter_mut().zip(&mut gains).zip(lower.iter().zip(upper))
        {
            let clipped = clip(*beta, lower, upper);
            (*beta, *gain) = (clipped, if clipped == *beta { *gain } else { 0.0 });
        }
        Response { beta, gains }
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
