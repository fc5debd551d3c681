//! Newton's method on the smoothed primal of a linear problem with few features.
//!
//! With scores s = p − Xw − b, let β(s) = clip(σs) and σ = 1/(D + h/width). Then
//!
//! ```text
//! ∇w = w − Xᵀβ,   ∇b = total − Σβ,   Hessian = diag(I, 0) + Σ σ x̃x̃ᵀ over the unclipped variables
//! ```
//!
//! belong to a convex function at whose minimum β is feasible with a gap of at most 2h. Each stage
//! narrows h. A step's cost and effect do not depend on how the features are scaled, nor h on C.

use super::cholesky::Cholesky;
use super::meter::Meter;
use super::projection::clip;
use super::root::{self, Sample};
use super::{Problem, Variable};
use crate::data::Line;
use crate::kernel::Features;
use crate::runtime::Context;
use crate::simd::slices::{add_scaled, dot};
use crate::simd::vectorized;
use crate::{Result, memory};

/// Past this many features, factoring the Hessian costs more than dual methods do.
const MOST_FEATURES: usize = 1024;
/// The factor by which h narrows. Larger makes fewer stages of more steps.
const NARROWING: f64 = 4.0;
/// The steps that one stage may take.
const STAGE_STEPS: usize = 100;
/// Rows in one part of a pass at least, and the bytes that the parts' Hessians may fill.
const PART_ROWS: usize = 2048;
const HESSIAN_BYTES: usize = 24 << 20;
/// The smoothing that remains in a hyperplane which stands in for a stalled dual.
const FINEST_BAND: f64 = 1e-8;

/// A linear model over the slots of the shifted rows.
#[derive(Debug, Clone, PartialEq)]
pub struct Hyperplane {
    /// The weights.
    pub w: Vec<f64>,
    /// The multiplier of each group.
    pub levels: Vec<f64>,
    /// The dual point that goes with them, feasible but for rounding.
    pub beta: Vec<f64>,
}

/// A point with a gap near `tol`, if this method suits the problem.
pub fn start(
    features: Features,
    members: &[u32],
    problem: &Problem,
    tol: f64,
    meter: &mut Meter,
) -> Result<Option<Hyperplane>> {
    // With few rows for each feature, the dual is well conditioned and small.
    let tall = members.len() >= 2 * features.layout.slots;
    let primal = Primal::new(features, members, problem).filter(|_| tall);
    primal.map_or(Ok(None), |primal| primal.solve((0.4 * tol).max(FINEST_BAND), meter))
}

/// The primal's own solution, if this method suits the problem.
pub fn polish(
    features: Features,
    members: &[u32],
    problem: &Problem,
    meter: &mut Meter,
) -> Result<Option<Hyperplane>> {
    let scale =
        problem.variables.iter().fold(0.0f64, |most, variable| most.max(variable.linear.abs()));
    let primal = Primal::new(features, members, problem).filter(|_| scale > 0.0);
    primal.map_or(Ok(None), |primal| primal.solve(FINEST_BAND * scale, meter))
}

/// β(s), and its derivative. An unclipped variable at its bound counts as inside.
#[inline(always)]
fn respond(variable: &Variable, score: f64, band: f64) -> (f64, f64) {
    let gain = 1.0 / (variable.ridge + band / variable.width());
    let beta = clip(gain * score, variable.lower, variable.upper);
    (beta, if beta == gain * score { gain } else { 0.0 })
}

struct Primal<'a> {
    features: Features<'a>,
    members: &'a [u32],
    problem: &'a Problem,
    /// w, then b for each group.
    point: Vec<f64>,
    scores: Vec<f64>,
    part_rows: usize,
}

impl<'a> Primal<'a> {
    fn new(features: Features<'a>, members: &'a [u32], problem: &'a Problem) -> Option<Self> {
        let bounded = problem.variables.iter().all(|v| v.ridge > 0.0 || v.width().is_finite());
        let size = features.layout.slots + problem.totals.len();
        let parts = (HESSIAN_BYTES / (8 * size * size)).clamp(1, 256);
        (bounded && features.layout.slots <= MOST_FEATURES).then(|| Self {
            features,
            members,
            problem,
            point: vec![0.0; size],
            scores: problem.variables.iter().map(|variable| variable.linear).collect(),
            part_rows: members.len().div_ceil(parts).max(PART_ROWS),
        })
    }

    fn solve(mut self, finest: f64, meter: &mut Meter) -> Result<Option<Hyperplane>> {
        let band = self.minimise(finest, meter)?;
        let parts = self.problem.variables.iter().zip(&self.scores);
        let beta: Vec<f64> =
            parts.map(|(variable, &score)| respond(variable, score, band).0).collect();
        let finite = self.point.iter().chain(&beta).all(|x| x.is_finite());
        let levels = self.point.split_off(self.features.layout.slots);
        Ok(finite.then_some(Hyperplane { w: self.point, levels, beta }))
    }

    /// Narrows h to `finest`, and returns the h reached.
    fn minimise(&mut self, finest: f64, meter: &mut Meter) -> Result<f64> {
        let smooth =
            self.problem.variables.iter().all(|v| v.width().is_infinite() || v.width() == 0.0);
        let total: f64 = self.problem.totals.iter().map(|total| total.abs()).sum();
        let widest = self
            .members
            .iter()
            .fold(0.0f64, |most, &row| most.max(self.features.squared_norm(row)));
        let reach = self.scores.iter().fold(total * widest, |most, score| most.max(score.abs()));
        let mut band = if smooth { finest } else { (2.0 * reach).max(finest) };
        let mut last_band = band;
        loop {
            // The last stage must end on the exact minimum, or β would not give w.
            let settled = band * if band > finest { 0.5 } else { 1e-6 };
            for _ in 0..STAGE_STEPS {
                meter.look_up()?;
                if meter.limit().is_some() {
                    return Ok(band);
                }
                meter.step(0.0);
                let (reach, length) = self.step(meter.context, last_band, band)?;
                let ordinary = std::mem::replace(&mut last_band, band) == band;
                if ordinary && (reach <= settled || length * reach <= 1e-9 * band) {
                    break;
                }
            }
            if band <= finest {
                return Ok(band);
            }
            band = (band / NARROWING).max(finest);
            meter.context.report(|progress| progress.violation = 2.0 * band);
        }
    }

    /// One Newton step. Returns the most that the full step moves a score, and the share taken.
    fn step(&mut self, context: &Context, last_band: f64, band: f64) -> Result<(f64, f64)> {
        let direction = self.direction(context, last_band, band)?;
        let (slots, problem) = (self.features.layout.slots, self.problem);
        let (change, level_changes) = direction.split_at(slots);
        let mut falls = vec![0.0; self.scores.len()];
        let part = self.part_rows * problem.per_row();
        let parts = self
            .members
            .chunks(self.part_rows)
            .zip(falls.chunks_mut(part))
            .zip(problem.variables.chunks(part));
        let reaches = context.map(parts, self.work(), |((rows, falls), variables)| {
            let mut reach = 0.0f64;
            vectorized!(_ => for (index, &row) in (0..).zip(rows) {
                let along = self.features.line(row).dot(change);
                for v in problem.of_row(index) {
                    falls[v] = along + level_changes[usize::from(variables[v].group)];
                    reach = reach.max(falls[v].abs());
                }
            });
            Ok(reach)
        })?;
        let reach = reaches.into_iter().fold(0.0, f64::max);
        if !direction.iter().all(|x| x.is_finite()) {
            return Ok((0.0, 0.0));
        }

        // The exact line search: the derivative along the step is piecewise linear.
        let stiffness = dot(change, change);
        let resistance = dot(&self.point[..slots], change) + dot(&problem.totals, level_changes);
        let (length, _) = root::find(1.0, f64::MAX, |length| {
            let parts = problem
                .variables
                .chunks(part)
                .zip(self.scores.chunks(part).zip(falls.chunks(part)));
            let sums = context.map(parts, 64 * falls.len(), |(variables, (scores, falls))| {
                let (mut push, mut curvature) = (0.0, 0.0);
                for (variable, (score, fall)) in variables.iter().zip(scores.iter().zip(falls)) {
                    let (beta, gain) = respond(variable, score - length * fall, band);
                    (push, curvature) = (push + beta * fall, curvature + gain * fall * fall);
                }
                Ok((push, curvature))
            })?;
            let value = sums.iter().map(|sum| sum.0).sum::<f64>() - resistance - length * stiffness;
            let fall = sums.iter().map(|sum| sum.1).sum::<f64>() + stiffness;
            Ok(Sample {
                value,
                fall,
                tolerance: fall * (0.05 * length.abs()).min(0.01 * band / reach),
            })
        })?;
        add_scaled(&mut self.point, length, &direction);
        vectorized!(_ => add_scaled(&mut self.scores, -length, &falls));
        Ok((reach, length.abs()))
    }

    /// The Newton direction. The variables inside `last_band` are taken to stay inside `band`,
    /// so the first step of a stage follows the path of minima.
    fn direction(&self, context: &Context, last_band: f64, band: f64) -> Result<Vec<f64>> {
        let (size, slots, problem) = (self.point.len(), self.features.layout.slots, self.problem);
        let parts = self.members.chunks(self.part_rows).enumerate();
        let parts = context.map(parts, self.work(), |(part, rows)| {
            // Xᵀβ and Σβ, then the Hessian's lower triangle by rows.
            let mut sums: Vec<f64> = memory::zeroed(size + size * size)?;
            let (pull, hessian) = sums.split_at_mut(size);
            for (first, rows) in (part * self.part_rows..).step_by(256).zip(rows.chunks(256)) {
                context.check()?;
                vectorized!(_ => for (index, &row) in (first as u32..).zip(rows) {
                    for v in problem.of_row(index) {
                        let (variable, score) = (&problem.variables[v], self.scores[v]);
                        let level = slots + usize::from(variable.group);
                        let (mut beta, mut gain) = respond(variable, score, last_band);
                        if gain > 0.0 {
                            gain = 1.0 / (variable.ridge + band / variable.width());
                            beta = gain * score;
                            let line = self.features.line(row);
                            add_outer_product(hessian, size, (line, level), gain);
                        }
                        if beta != 0.0 {
                            self.features.line(row).add_to(pull, beta);
                            pull[level] += beta;
                        }
                    }
                });
            }
            Ok(sums)
        })?;
        let total = parts.into_iter().reduce(|mut total, part| {
            vectorized!(_ => add_scaled(&mut total, 1.0, &part));
            total
        });
        let mut direction = total.unwrap_or_default();
        let hessian = direction.split_off(size);
        let targets = self.point[..slots].iter().chain(&problem.totals);
        direction.iter_mut().zip(targets).for_each(|(pull, target)| *pull -= target);

        let typical =
            problem.variables.iter().map(|v| respond(v, 0.0, band).1).find(|&gain| gain > 0.0);
        let mut factor = Cholesky::default();
        for (index, row) in hessian.chunks(size).enumerate() {
            context.check()?;
            // A group with no variable inside has no curvature; one typical variable lends it some.
            let least = if index < slots {
                1.0
            } else if row[index] > 0.0 {
                0.0
            } else {
                typical.unwrap_or(1.0)
            };
            let diagonal = row[index] * (1.0 + 64.0 * f64::EPSILON) + least;
            factor.push(
                row[..index].to_vec(),
                diagonal,
                (64.0 * f64::EPSILON * diagonal).max(least),
            );
        }
        factor.solve(&mut direction);
        Ok(direction)
    }

    fn work(&self) -> usize {
        32 * self.members.len() * self.features.layout.row_terms
    }
}

/// Adds gain·x̃x̃ᵀ to the lower triangle, where x̃ is the row with a one in place `level`.
#[inline(always)]
fn add_outer_product(hessian: &mut [f64], size: usize, (line, level): (Line, usize), gain: f64) {
    match line {
        Line::Dense(values) => {
            for (i, &value) in values.iter().enumerate() {
                // Whole vectors past the diagonal are cheaper than a ragged end, and are never
                // read.
                let end = (i + 1).next_multiple_of(8).min(values.len());
                add_scaled(&mut hessian[i * size..][..end], gain * value, values);
            }
        }
        Line::Sparse(slots, values) => {
            for (count, (&i, &value)) in slots.iter().zip(values).enumerate() {
                for (&j, &other) in slots[..=count].iter().zip(values) {
                    hessian[i.max(j) as usize * size + i.min(j) as usize] += gain * value * other;
                }
            }
        }
    }
    line.add_to(&mut hessian[level * size..], gain);
    hessian[level * size + level] += gain;
}
