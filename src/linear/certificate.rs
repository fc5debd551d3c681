//! The proof, in float64, that a point and its dual variables meet the conditions of
//! [`Program`](super::Program).
//!
//! On unscaled data Xᵀβ cancels so heavily that no float64 β gives w to the accuracy that the
//! scores need. So w and β are checked as a pair. Each entry of Xᵀβ may miss its condition by the
//! few roundings of its own terms, which means that it holds exactly for data within those
//! roundings of the caller's. The scores are then those of w.

use super::{Intercept, Penalty, Program};
use crate::data::Nonzeros;
use crate::qp::Extremes;
use crate::runtime::Context;
use crate::simd::Real;
use crate::simd::slices::{ExactSum, clip, dot};
use crate::{Error, Result};

/// The roundings of each term that an entry of Xᵀβ is allowed.
const TERM_ROUNDINGS: f64 = 16.0;
/// A quick bound on a score's error serves if it is under this share of `tol`.
const NEGLIGIBLE: f64 = 0.01;

pub struct Certificate {
    /// The point that was certified. Under an L2 penalty it is the given one, moved as little as
    /// makes it Xᵀβ within rounding.
    pub point: Vec<f64>,
    /// The variables' scores there.
    pub scores: Vec<f64>,
    /// The largest KKT violation.
    pub violation: f64,
    /// The same with all that rounding may have hidden.
    pub bound: f64,
}

impl Certificate {
    pub fn issue(
        context: &Context,
        program: &Program,
        point: &[f64],
        beta: &[f64],
        tol: f64,
    ) -> Result<Self> {
        let (point, stationarity) = check_weights(context, program, point, beta)?;
        let mut scores = program.scores(context, &point)?;
        for ((score, variable), beta) in scores.iter_mut().zip(program.variables).zip(beta) {
            *score -= variable.ridge * beta;
        }
        let norm = dot(&point, &point).sqrt();
        let parts = context.map(program.tasks(), 32 * beta.len(), |rows| {
            let mut gaps = Gaps::new(program);
            for row in rows {
                for v in program.of_row(row) {
                    let error = score_error(program, &point, norm, (row, v), tol);
                    let variable = &program.variables[v];
                    gaps.include(
                        scores[v],
                        error,
                        beta[v] < variable.upper,
                        beta[v] > variable.lower,
                    );
                }
                if program.coupled {
                    gaps.end_row();
                }
            }
            Ok(gaps)
        })?;
        if !scores.iter().all(|score| score.is_finite()) {
            return Err(Error::Overflow);
        }
        let [gap, bound] = parts.into_iter().fold(Gaps::new(program), Gaps::merge).largest();
        Ok(Self { point, scores, violation: gap.max(stationarity), bound: bound.max(stationarity) })
    }
}

/// By how much a weight breaks the L1 condition, given its entry of Xᵀβ.
#[inline(always)]
pub fn l1_violation(weight: f64, sum: f64) -> f64 {
    if weight == 0.0 { sum.abs() - 1.0 } else { (sum - weight.signum()).abs() }
}

/// The point to certify, and the violation of the conditions on its weights and levels.
fn check_weights(
    context: &Context,
    program: &Program,
    point: &[f64],
    beta: &[f64],
) -> Result<(Vec<f64>, f64)> {
    let add = |(sum, mass): &mut (ExactSum, f64), term: f64| {
        sum.add(term);
        *mass += term.abs();
    };
    let merge = |total: &mut (ExactSum, f64), (sum, mass)| {
        total.0.merge(sum);
        total.1 += mass;
    };
    let sums = program.accumulate(context, &Nonzeros::of(beta), add, merge)?;
    let (mut point, mut violation, first_level) = (point.to_vec(), 0.0f64, program.first_level());
    // Moving a missing part of Σβ onto one row would change a score by at most this times it.
    let leverage = std::cell::LazyCell::new(|| program.largest_squared_norm());
    for (place, (entry, (sum, mass))) in point.iter_mut().zip(sums).enumerate() {
        let (sum, rounding) = (sum.value(), TERM_ROUNDINGS * f64::ROUNDOFF * mass);
        let intercept =
            if place < first_level { Intercept::Penalised(1.0) } else { program.intercept };
        let missed = match (intercept, program.penalty) {
            (Intercept::Penalised(scale), Penalty::L2) => {
                let square = scale * scale;
                *entry = clip(*entry, square * (sum - rounding), square * (sum + rounding));
                0.0
            }
            (Intercept::Penalised(scale), Penalty::L1) => {
                l1_violation(*entry, scale * sum) - scale * rounding
            }
            (_, penalty) => {
                let missing = (sum - program.totals[place - first_level]).abs() - rounding;
                missing * if penalty == Penalty::L2 { leverage.max(1.0) } else { 1.0 }
            }
        };
        violation = violation.max(missed);
    }
    for row in beta.chunks(program.per_row).filter(|_| program.coupled) {
        let (sum, mass) = row.iter().fold((0.0, 0.0), |(sum, mass), b| (sum + b, mass + b.abs()));
        let missing = f64::abs(sum) - (TERM_ROUNDINGS + row.len() as f64) * f64::ROUNDOFF * mass;
        violation = violation.max(missing * leverage.max(1.0));
    }
    Ok((point, violation))
}

/// A bound on the rounding error of the score of a row's variable. `norm` is the point's.
#[inline(always)]
fn score_error(
    program: &Program,
    point: &[f64],
    norm: f64,
    (row, v): (usize, usize),
    tol: f64,
) -> f64 {
    let (size, unit) = (program.features.size(program.members[row]), program.unit(row, v));
    let roundoff = (f64::from(size.terms) + 4.0) * f64::ROUNDOFF;
    let constants = program.level(point, unit).abs() + program.variables[v].linear.abs();
    let quick = roundoff * (size.squared_norm.sqrt() * norm + constants);
    if quick < NEGLIGIBLE * tol {
        return quick;
    }
    let (weights, mut mass) = (&point[program.weights_of(unit)], constants);
    program
        .features
        .for_each(program.members[row], |slot, x| mass += (x * weights[slot as usize]).abs());
    roundoff * mass
}

/// The extremes of scores, as computed and as widened by their errors.
struct Gaps {
    extremes: [Extremes; 2],
    /// The largest gaps of the coupled rows that have ended.
    of_rows: [f64; 2],
}

impl Gaps {
    fn new(program: &Program) -> Self {
        // The levels are part of the scores, so those of a separable program are held against zero.
        let none = if program.coupled { Extremes::NONE } else { Extremes::NONE.including(0.0) };
        Self { extremes: [none; 2], of_rows: [0.0; 2] }
    }

    #[inline(always)]
    fn include(&mut self, score: f64, error: f64, can_rise: bool, can_fall: bool) {
        for (extremes, error) in self.extremes.iter_mut().zip([0.0, error]) {
            if can_rise & (score + error > extremes.top) {
                extremes.top = score + error;
            }
            if can_fall & (score - error < extremes.bottom) {
                extremes.bottom = score - error;
            }
        }
    }

    fn end_row(&mut self) {
        *self = Self { extremes: [Extremes::NONE; 2], of_rows: self.largest() };
    }

    fn merge(self, other: Self) -> Self {
        let join = |kind: usize| {
            let (mine, theirs) = (self.extremes[kind], other.extremes[kind]);
            Extremes { top: mine.top.max(theirs.top), bottom: mine.bottom.min(theirs.bottom) }
        };
        Self {
            extremes: [0, 1].map(join),
            of_rows: [0, 1].map(|k| self.of_rows[k].max(other.of_rows[k])),
        }
    }

    fn largest(&self) -> [f64; 2] {
        [0, 1].map(|kind| self.of_rows[kind].max(Extremes::gap(&[self.extremes[kind]])))
    }
}
